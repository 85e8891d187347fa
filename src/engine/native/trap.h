/* A trap unblocks SIGTRAP and, if it was blocked or ignored, resets its handler. This undoes both.
 */
#ifndef ZS_ENGINE_NATIVE_TRAP_H
#define ZS_ENGINE_NATIVE_TRAP_H

#include "follow/session.h"

/* The kernel's struct sigaction. */
struct zs_trap_action {
    uint64_t handler, flags, restorer, mask;
};

/* Asks the process for its action. */
void zs_trap_action_fetch(struct zs_trap_action *action, struct zs_injector *injector);
/* Takes on the action that a task has just set, if that is why it stopped. */
void zs_trap_action_observe(struct zs_trap_action *action, const struct zs_task *task,
                            const struct user_regs_struct *registers);
/* At a trap of ours. `blocked` is the task's signal mask as last seen. */
void zs_trap_mend(struct zs_task *task, struct zs_trap_action action, uint64_t blocked);

#endif
