/* A thread's block, and the way of its records from the slots to the trace. */
#ifndef ZS_BACKEND_RECOMPILE_LANE_H
#define ZS_BACKEND_RECOMPILE_LANE_H

#include "backend/recompile/cache.h"

struct zs_lane {
    struct zs_task *task;
    struct zs_window block;
    uint64_t return_miss; /* the runtime's, which is right for any return */
    uint32_t collected;   /* slots taken from it so far */
    _Atomic uint32_t lent;
    struct zs_loan {
        struct zs_lane *lane;
        uint32_t sequence;
    } loans[ZS_SLOT_COUNT];

    uint64_t wants_syscall_at; /* it asked to make this one in place, or 0 */
    uint64_t faults_at;        /* this branch must run in place, or 0 */
    uint32_t syscall_id;
    uint64_t syscall_sp;
};

int zs_lane_open(struct zs_lane *lane, struct zs_task *task, struct zs_cache *cache,
                 struct zs_injector *injector, struct zs_error *error);
void zs_lane_close(struct zs_lane *lane, struct zs_cache *cache);

/* Readies the current slot of a stopped thread, and returns the address of its first word. */
uint64_t zs_lane_rewind(struct zs_lane *lane);
/* Takes the slots that the thread has filled. Returns whether there were any. */
bool zs_lane_collect(struct zs_lane *lane);
/* Our view of `words` words at `address`, if they lie in the current slot, or else NULL. */
const uint32_t *zs_lane_view(const struct zs_lane *lane, uint64_t address, size_t words);
/* Takes the current slot of a stopped thread up to `end`, which lies in it. */
void zs_lane_collect_up_to(struct zs_lane *lane, uint64_t end);

void zs_lane_answer(struct zs_lane *lane);

#endif
