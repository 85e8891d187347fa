#include "follow/scope.h"

#include <signal.h>
#include <sys/ucontext.h>

#include "base/util.h"

enum { RETURN_ADDRESS_SIZE = 8, LARGEST_STACK = 1 << 30, SWITCH_FRAMES = 2048 };

unsigned zs_scope_enter(struct zs_scope *scope, uint64_t sp)
{
    if (scope->active)
        return 0;
    scope->active = true;
    scope->entry_sp = sp;
    scope->visit_sp = 0;
    scope->is_unwinding = false;
    return ZS_SCOPE_ENTERED;
}

static unsigned leave(struct zs_scope *scope)
{
    unsigned change = scope->active ? ZS_SCOPE_LEFT : 0;
    scope->active = false;
    return change;
}

static bool is_same_stack(struct zs_memory *memory, uint64_t low, uint64_t high)
{
    const struct zs_mapping *mapping = zs_memory_mapping_at(memory, low);
    if ((!mapping || high > mapping->end) && zs_memory_refresh(memory, NULL) == ZS_OK)
        mapping = zs_memory_mapping_at(memory, low);
    return !mapping || high <= mapping->end;
}

static bool has_left(const struct zs_scope *scope, struct zs_memory *memory, uint64_t sp)
{
    bool began_on_alternate = zs_range_has(scope->alternate, scope->entry_sp);
    if (began_on_alternate != zs_range_has(scope->alternate, sp))
        return began_on_alternate;
    if (sp <= scope->entry_sp)
        return false;
    if (sp == scope->entry_sp + RETURN_ADDRESS_SIZE || scope->is_unwinding)
        return true;
    /* Go has its system stacks in one mapping with the others, and unwinds only by a switch. */
    return !scope->is_go && is_same_stack(memory, scope->entry_sp, sp);
}

unsigned zs_scope_judge_return(struct zs_scope *scope, struct zs_memory *memory, uint64_t sp)
{
    return has_left(scope, memory, sp) ? leave(scope) : 0;
}

static bool is_under(uint64_t entry_sp, uint64_t sp)
{
    return entry_sp + RETURN_ADDRESS_SIZE - sp < LARGEST_STACK;
}

/* A function of C that has called back into Go is on a stack that never moves. */
static void follow_move(struct zs_scope *scope, uint64_t old_sp, uint64_t new_sp)
{
    if (is_under(scope->entry_sp, old_sp))
        scope->entry_sp += new_sp - old_sp;
}

static unsigned stay(struct zs_scope *scope, const struct zs_switch *change)
{
    switch (change->kind) {
    case ZS_SWITCH_EXIT:
        return leave(scope);
    case ZS_SWITCH_COPY:
        return scope->active ? ZS_SCOPE_LOST : 0;
    case ZS_SWITCH_RECOVER:
        scope->is_recovering = true;
        return 0;
    case ZS_SWITCH_VISIT:
        scope->visit_sp = change->from;
        return 0;
    case ZS_SWITCH_RETURN:
        if (scope->visit_sp)
            follow_move(scope, scope->visit_sp, change->to);
        scope->visit_sp = 0;
        return 0;
    default:
        scope->is_unwinding = change->to > scope->entry_sp + RETURN_ADDRESS_SIZE;
        return 0;
    }
}

static unsigned suspend(struct zs_scope *scope, struct zs_suspensions *suspensions,
                        const struct zs_switch *change)
{
    if (change->kind == ZS_SWITCH_RESUME)
        return leave(scope);
    uint64_t call = scope->active ? scope->entry_sp : 0;
    suspensions->calls += call != 0;
    suspensions->has_had_calls |= call != 0;
    suspensions->calls -= zs_contexts_put(&suspensions->contexts, change, scope->top, call) != 0;
    scope->active = false;
    if (!call)
        return 0;
    /* It will be known by this stack pointer, which had better be the one that was saved. */
    bool is_known = change->kind == ZS_SWITCH_PARK || is_under(call, change->from);
    return ZS_SCOPE_SWITCHED |
           (is_known && !suspensions->contexts.out_of_memory ? 0 : ZS_SCOPE_LOST);
}

static void resume(struct zs_scope *scope, const struct zs_switch *change,
                   const struct zs_context *context)
{
    zs_scope_enter(scope, context->value);
    if (change->kind == ZS_SWITCH_RESUME && !scope->is_recovering)
        follow_move(scope, context->sp + RETURN_ADDRESS_SIZE, change->to);
    scope->is_unwinding = change->to > scope->entry_sp + RETURN_ADDRESS_SIZE &&
                          change->to - scope->entry_sp < LARGEST_STACK;
}

/* Whether a stack pointer that matches no suspended call still lies among the frames of one. */
static bool is_near_miss(const struct zs_suspensions *suspensions, const struct zs_switch *change)
{
    if (!suspensions->calls || zs_switch_is_go(change->kind))
        return false;
    const struct zs_context *near =
        zs_contexts_below(&suspensions->contexts, change->to, SWITCH_FRAMES);
    return near && change->to <= near->value;
}

unsigned zs_scope_switch(struct zs_scope *scope, struct zs_suspensions *suspensions,
                         struct zs_switch *change)
{
    scope->is_go |= zs_switch_is_go(change->kind);
    struct zs_context arrived;
    bool in_handler = zs_range_has(scope->alternate, change->from);
    enum zs_arrival arrival =
        zs_contexts_take(&suspensions->contexts, change, scope->top, in_handler, &arrived);
    if (arrival == ZS_ARRIVAL_SAME)
        return stay(scope, change);

    /* A goroutine has a name. Another call is named by its place, which then does not move. */
    struct zs_switch calls = {.kind = ZS_SWITCH_CALLS, .sequence = change->sequence};
    unsigned result =
        arrival == ZS_ARRIVAL_OTHER && is_near_miss(suspensions, change) ? ZS_SCOPE_LOST : 0;
    if (arrival == ZS_ARRIVAL_SHARED && suspensions->has_had_calls)
        result = ZS_SCOPE_LOST;
    result |= suspend(scope, suspensions, change);
    if (result & ZS_SCOPE_SWITCHED)
        calls.from = change->owner ? change->owner : scope->entry_sp;
    if (arrived.value) {
        suspensions->calls--;
        resume(scope, change, &arrived);
        calls.to = change->owner ? change->owner : arrived.value;
        calls.owner = arrived.sequence;
        result |= ZS_SCOPE_SWITCHED;
    }
    scope->top = arrived.top;
    scope->is_recovering = false;
    *change = calls;
    return result;
}

void zs_scope_enter_handler(struct zs_scope *scope, const struct zs_memory *memory, uint64_t sp,
                            uint64_t interrupted_sp)
{
    stack_t stack;
    uint64_t address = sp + RETURN_ADDRESS_SIZE + offsetof(ucontext_t, uc_stack);
    scope->last_flow = ZS_FLOW_NEXT;
    scope->handlers[scope->handler_count++ % ZS_SCOPE_HANDLERS] =
        (struct zs_scope_handler){sp, interrupted_sp};
    if (zs_memory_read(memory, address, &stack, sizeof stack) != sizeof stack)
        return;
    struct zs_range range = {(uint64_t)stack.ss_sp, (uint64_t)stack.ss_sp + stack.ss_size};
    if (zs_range_has(range, sp))
        scope->alternate = range;
}

unsigned zs_scope_leave_handler(const struct zs_scope *scope, uint64_t sp, uint64_t resumed_sp)
{
    /* Runtimes push a call onto the context that they interrupt. A frame has the vector registers.
     */
    enum { PUSHED = 512, LARGEST_FRAME = 16384 };
    if (!scope->active)
        return 0;
    for (unsigned age = 1; age <= ZS_SCOPE_HANDLERS; age++) {
        const struct zs_scope_handler *handler =
            &scope->handlers[(scope->handler_count - age) % ZS_SCOPE_HANDLERS];
        if (handler->sp + RETURN_ADDRESS_SIZE != sp)
            continue;
        bool is_in_call =
            resumed_sp + PUSHED > handler->interrupted_sp &&
            resumed_sp <= ZS_MAX(scope->entry_sp, handler->interrupted_sp) + RETURN_ADDRESS_SIZE;
        return is_in_call ? 0 : ZS_SCOPE_LOST;
    }
    return zs_range_has(scope->alternate, sp) || resumed_sp - sp < LARGEST_FRAME ? 0
                                                                                 : ZS_SCOPE_LOST;
}
