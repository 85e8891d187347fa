/* Whether a thread is inside a call of the chosen function, judged from its stack pointer. */
#ifndef ZS_FOLLOW_SCOPE_H
#define ZS_FOLLOW_SCOPE_H

#include "follow/codemap.h"

struct zs_scope {
    bool active;
    uint8_t last_flow;         /* of the latest instruction; for the caller to keep up to date */
    uint64_t entry_sp;         /* where the outermost call's return address is */
    uint64_t switch_sp;        /* the same for a swapcontext that has not returned, or 0 */
    struct zs_range alternate; /* the signal stack */
};

enum zs_scope_change { ZS_SCOPE_LEFT = 1, ZS_SCOPE_ENTERED = 2 };

unsigned zs_scope_decide(struct zs_scope *scope, struct zs_memory *memory,
                         enum zs_landmark landmark, uint64_t sp);

/* The thread is at `landmark` with this stack pointer. Call it at least wherever control arrives by
 * a return or an indirect jump, and at each landmark. Returns zs_scope_change bits. */
static inline unsigned zs_scope_observe(struct zs_scope *scope, struct zs_memory *memory,
                                        enum zs_landmark landmark, uint64_t sp)
{
    bool ordinary = !scope->active ? landmark != ZS_LANDMARK_ENTRY
                                   : sp <= scope->entry_sp && landmark != ZS_LANDMARK_SWITCH &&
                                         !(scope->switch_sp | scope->alternate.end);
    return ordinary ? 0 : zs_scope_decide(scope, memory, landmark, sp);
}

/* A signal handler is about to run with this stack pointer. */
void zs_scope_enter_handler(struct zs_scope *scope, const struct zs_memory *memory, uint64_t sp);

#endif
