/* Hands a thread's time between the tracer and the runtime, whose side is in runtime_stamps.inc. */
#ifndef ZS_ENGINE_RECOMPILE_STAMPS_H
#define ZS_ENGINE_RECOMPILE_STAMPS_H

#include "engine/recompile/agent.h"
#include "follow/session.h"

/* Call once for a thread, with its new block. */
void zs_stamps_prepare(struct zs_task *task, const struct zs_window *block,
                       struct zs_injector *injector);
/* The registers are about to enter a translation of `pc`. Sends them through the runtime first,
 * which ends the pause when the thread really runs. */
void zs_stamps_enter(struct zs_task *task, const struct zs_window *block, uint64_t pc,
                     struct user_regs_struct *registers);
/* The thread has stopped, its records have been taken, and it has its own registers. Ends the event
 * that it was in, unless that `is_in_slot` already, and begins a pause. */
void zs_stamps_halt(struct zs_task *task, const struct zs_window *block, bool is_in_slot,
                    const struct user_regs_struct *registers);

#endif
