/* Whether a thread is inside a call of the chosen function, judged from its stack pointer.
 *
 * A call belongs to the context that made it. It is suspended with that context, and goes on with
 * it on whichever thread resumes it. */
#ifndef ZS_FOLLOW_SCOPE_H
#define ZS_FOLLOW_SCOPE_H

#include "follow/codemap.h"
#include "trace/contexts.h"

/* What the threads of an address space share. A zeroed one has nothing suspended. */
struct zs_suspensions {
    struct zs_contexts contexts; /* the value of each is the `entry_sp` of its call, or 0 */
    size_t calls;                /* how many have one */
    bool has_had_calls;
    uint64_t sequence; /* of the latest switch, where the tracer counts them */
};

#define ZS_SCOPE_HANDLERS 4

struct zs_scope {
    bool active;
    uint64_t entry_sp; /* where the outermost call's return address is */

    uint8_t last_flow;         /* of the latest instruction; for zs_scope_observe() */
    struct zs_range alternate; /* the signal stack */
    uint64_t top;              /* of its context */
    uint64_t visit_sp;         /* where a goroutine left for the system stack, or 0 */
    bool is_unwinding;         /* a switch has put rsp above the call, and the jump is to come */
    bool is_recovering;
    bool is_go; /* the thread has switched in its runtime */

    /* The latest handlers: where each began, and the stack pointer that it interrupted. */
    struct zs_scope_handler {
        uint64_t sp, interrupted_sp;
    } handlers[ZS_SCOPE_HANDLERS];
    unsigned handler_count;
};

enum zs_scope_change {
    ZS_SCOPE_LEFT = 1,
    ZS_SCOPE_ENTERED = 2,
    ZS_SCOPE_SWITCHED = 4, /* a call was suspended, or went on, or both */
    ZS_SCOPE_LOST = 8,     /* a suspended call may go on unseen */
};

/* These three must be told in the order in which things happened, and the last in the order of the
 * sequence among threads too. Each returns zs_scope_change bits. */

/* The thread is at the function's entry. */
unsigned zs_scope_enter(struct zs_scope *scope, uint64_t sp);

unsigned zs_scope_judge_return(struct zs_scope *scope, struct zs_memory *memory, uint64_t sp);
/* A return or an indirect jump has left this stack pointer. */
static inline unsigned zs_scope_return(struct zs_scope *scope, struct zs_memory *memory,
                                       uint64_t sp)
{
    bool matters = scope->active && (sp > scope->entry_sp || scope->alternate.end);
    return matters ? zs_scope_judge_return(scope, memory, sp) : 0;
}

/* The first two, for a caller that keeps `last_flow` up to date and tells of each place to which
 * control comes. A function may pop its return address and carry on, as vfork does. */
static inline unsigned zs_scope_observe(struct zs_scope *scope, struct zs_memory *memory,
                                        enum zs_landmark landmark, uint64_t sp)
{
    bool may_end = scope->last_flow == ZS_FLOW_RETURN || scope->last_flow == ZS_FLOW_INDIRECT_JUMP;
    unsigned change = may_end ? zs_scope_return(scope, memory, sp) : 0;
    return landmark == ZS_LANDMARK_ENTRY ? change | zs_scope_enter(scope, sp) : change;
}

/* With ZS_SCOPE_SWITCHED, `change` becomes the event that says so in the trace. */
unsigned zs_scope_switch(struct zs_scope *scope, struct zs_suspensions *suspensions,
                         struct zs_switch *change);

/* A signal handler is about to run with this stack pointer. */
void zs_scope_enter_handler(struct zs_scope *scope, const struct zs_memory *memory, uint64_t sp,
                            uint64_t interrupted_sp);
/* A sigreturn at `sp` has gone on at `resumed_sp`. Returns ZS_SCOPE_LOST if that took a call off
 * its stack, and else 0. */
unsigned zs_scope_leave_handler(const struct zs_scope *scope, uint64_t sp, uint64_t resumed_sp);

#endif
