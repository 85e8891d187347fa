/* The native engine follows threads. While a goroutine or coroutine is suspended, what its thread
 * runs counts as its own, and a call whose stack has moved is not seen to return. */
#ifndef ZS_ENGINE_NATIVE_OTHER_STACKS_H
#define ZS_ENGINE_NATIVE_OTHER_STACKS_H

#include "engine/native/call.h"
#include "follow/session.h"

bool zs_task_is_on_own_stack(const struct zs_task *task, const struct user_regs_struct *registers);

/* `has_met_one`: a call began on a stack that was not its thread's own. */
struct zs_other_stacks zs_other_stacks_judge(const struct zs_modules *modules, bool has_met_one);

#endif
