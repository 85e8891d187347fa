/* Passes a thread's records to the trace, keeping only those inside the chosen function and within
 * the limit. Translated code records everything, so that it never has to stop at either edge. */
#ifndef ZS_ENGINE_RECOMPILE_RECORD_FILTER_H
#define ZS_ENGINE_RECOMPILE_RECORD_FILTER_H

#include "engine/recompile/shared.h"
#include "follow/session.h"

/* How far the filtering of some words has come. It works in place. */
struct zs_filter_pass {
    size_t read, kept;
    uint64_t horizon; /* other threads' switches with a lower sequence have all been applied */
};

/* Goes on up to `count` words and returns 0; or stops at a switch that is not below the horizon,
 * and returns its sequence. */
uint64_t zs_record_filter_advance(struct zs_task *task, uint32_t *words, size_t count,
                                  struct zs_filter_pass *pass);
/* Filters words that hold no switch, and copies what is left to the trace. */
void zs_record_filter(struct zs_task *task, uint32_t *words, size_t count);
/* Before a stopped thread goes on: tells it the scope that it is in. */
void zs_record_filter_tell_thread(const struct zs_task *task, const struct zs_window *block);
/* The thread has stopped with this stack pointer, just after a return or an indirect jump. */
void zs_record_filter_settle(struct zs_task *task, uint64_t sp);
void zs_record_filter_report_damage(struct zs_task *task);

#endif
