/* What a recorded system call did to a futex. */
#ifndef ZS_TRACE_FUTEX_H
#define ZS_TRACE_FUTEX_H

#include <linux/futex.h>
#include <sys/syscall.h>

#include "trace/kinds.h"

enum zs_futex_role { ZS_FUTEX_NONE, ZS_FUTEX_WAITER, ZS_FUTEX_WAKER };

enum { ZS_FUTEX_ADDRESS = ZS_SYSCALL_ARGUMENTS, ZS_FUTEX_OPERATION };

/* `call` has the values of a ZS_EVENT_SYSCALL. A call that woke nobody has no role. */
static inline enum zs_futex_role zs_futex_role_of(const uint64_t *call)
{
    enum { LOCK_PI2 = 13 };
    int64_t result = (int64_t)call[ZS_SYSCALL_RESULT];
    if (call[ZS_SYSCALL_NUMBER] != SYS_futex)
        return ZS_FUTEX_NONE;
    switch ((int)call[ZS_FUTEX_OPERATION] & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_LOCK_PI:
    case LOCK_PI2:
        return ZS_FUTEX_WAITER;
    case FUTEX_UNLOCK_PI:
        return result == 0 ? ZS_FUTEX_WAKER : ZS_FUTEX_NONE;
    default:
        return result > 0 ? ZS_FUTEX_WAKER : ZS_FUTEX_NONE;
    }
}

#endif
