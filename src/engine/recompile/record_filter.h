/* Passes a thread's records to the trace, keeping only those inside the chosen function and within
 * the limit. Translated code records everything, so that it never has to stop at either edge. */
#ifndef ZS_ENGINE_RECOMPILE_RECORD_FILTER_H
#define ZS_ENGINE_RECOMPILE_RECORD_FILTER_H

#include "follow/session.h"

/* Returns how many words are left. */
size_t zs_record_filter_in_place(struct zs_task *task, uint32_t *words, size_t count);
/* The same, and copies those to the trace. */
void zs_record_filter(struct zs_task *task, uint32_t *words, size_t count);
/* The thread has stopped with this stack pointer, perhaps just after it left the function. */
void zs_record_filter_settle(struct zs_task *task, uint64_t sp);
void zs_record_filter_report_damage(struct zs_task *task);

#endif
