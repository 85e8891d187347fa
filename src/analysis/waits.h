/* The time that threads spent in system calls, by stack, and who ended each wait on a futex. */
#ifndef ZS_ANALYSIS_WAITS_H
#define ZS_ANALYSIS_WAITS_H

#include "analysis/stack_table.h"
#include "analysis/timekeeper.h"

#define ZS_NO_WAKER UINT32_MAX

/* The calls of one kind from one stack, that were ended from one stack. */
struct zs_wait {
    uint32_t syscall, stack;
    uint32_t waker_stack; /* or ZS_NO_WAKER; empty if the waker was outside the traced function */
    uint64_t count, wall_ns;
    bool has_other_locks;

    /* Of the longest. */
    uint64_t longest_ns;
    uint32_t thread, waker_thread;
    uint32_t space;
    uint64_t lock; /* the futex's address, or 0 */
};

struct zs_wakeup {
    uint32_t waker, waiter;  /* threads */
    uint64_t sent, received; /* when the waker's call began, and when the waiter's ended */
    uint64_t waited_ns;
};

struct zs_waits {
    ZS_VEC(struct zs_wait) all; /* longest total first */
    ZS_VEC(struct zs_wakeup) wakeups;
    uint64_t ns[ZS_ACTIVITIES]; /* of all that the query keeps */
    struct zs_stack_table stacks;
};

/* The query chooses the waiters, and any thread may be a waker. Free them even if this fails. */
int zs_waits_find(struct zs_waits *waits, const struct zs_recording *recording,
                  const struct zs_query *query, struct zs_error *error);
void zs_waits_free(struct zs_waits *waits);

/* The variable that holds a wait's lock, or NULL; and how far into it that is. */
const struct zs_symbol *zs_wait_lock(const struct zs_wait *wait,
                                     const struct zs_recording *recording, uint64_t *offset);

#endif
