/* Passes a thread's records to the trace, keeping only those inside the chosen function and within
 * the limit. Translated code records everything, so that it never has to stop at either edge. */
#ifndef ZS_BACKEND_RECOMPILE_SIEVE_H
#define ZS_BACKEND_RECOMPILE_SIEVE_H

#include "backend/follow/session.h"

/* Returns how many words are left. */
size_t zs_sieve_in_place(struct zs_task *task, uint32_t *words, size_t count);
/* The same, and copies those to the trace. */
void zs_sieve(struct zs_task *task, uint32_t *words, size_t count);
/* The thread has stopped with this stack pointer, perhaps just after it left the function. */
void zs_sieve_settle(struct zs_task *task, uint64_t sp);
void zs_sieve_report_damage(struct zs_task *task);

#endif
