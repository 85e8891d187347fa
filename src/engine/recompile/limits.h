/* The code cache counts against the program's limits on address space and on locked memory. Where
 * that would change what the program can do, it has to be let go. */
#ifndef ZS_ENGINE_RECOMPILE_LIMITS_H
#define ZS_ENGINE_RECOMPILE_LIMITS_H

#include "follow/session.h"

/* Each returns a cause, to complete "because it ...", or NULL. */

/* For the system call in `task->before`. */
const char *zs_limits_vet_syscall(struct zs_task *task);
/* Before a task runs: its stack must be able to grow, which takes no system call. */
const char *zs_limits_vet_stack(struct zs_task *task);
/* For a stack that outgrew that room, and would have grown further but for our memory. */
const char *zs_limits_vet_fault(struct zs_task *task, const siginfo_t *signal);

#endif
