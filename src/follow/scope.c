#include "follow/scope.h"

#include <signal.h>
#include <sys/ucontext.h>

enum { RETURN_ADDRESS_SIZE = 8 };

static bool is_same_stack(struct zs_memory *memory, uint64_t low, uint64_t high)
{
    const struct zs_mapping *mapping = zs_memory_mapping_at(memory, low);
    if ((!mapping || high > mapping->end) && zs_memory_refresh(memory, NULL) == ZS_OK)
        mapping = zs_memory_mapping_at(memory, low);
    return !mapping || high <= mapping->end;
}

static bool has_left(struct zs_scope *scope, struct zs_memory *memory, uint64_t sp)
{
    /* A function may pop its return address and carry on, as vfork does. */
    if (scope->last_flow != ZS_FLOW_RETURN && scope->last_flow != ZS_FLOW_INDIRECT_JUMP)
        return false;
    if (scope->switch_sp) {
        if (sp != scope->switch_sp + RETURN_ADDRESS_SIZE)
            return false;
        scope->switch_sp = 0;
    }
    bool began_on_alternate = zs_range_has(scope->alternate, scope->entry_sp);
    if (began_on_alternate != zs_range_has(scope->alternate, sp))
        return began_on_alternate;
    return sp > scope->entry_sp && (sp == scope->entry_sp + RETURN_ADDRESS_SIZE ||
                                    is_same_stack(memory, scope->entry_sp, sp));
}

unsigned zs_scope_decide(struct zs_scope *scope, struct zs_memory *memory,
                         enum zs_landmark landmark, uint64_t sp)
{
    unsigned change = 0;
    if (scope->active && has_left(scope, memory, sp)) {
        scope->active = false;
        change |= ZS_SCOPE_LEFT;
    }
    if (!scope->active && landmark == ZS_LANDMARK_ENTRY) {
        scope->active = true;
        scope->entry_sp = sp;
        scope->switch_sp = 0;
        change |= ZS_SCOPE_ENTERED;
    }
    if (scope->active && landmark == ZS_LANDMARK_SWITCH && !scope->switch_sp)
        scope->switch_sp = sp;
    return change;
}

void zs_scope_enter_handler(struct zs_scope *scope, const struct zs_memory *memory, uint64_t sp)
{
    stack_t stack;
    uint64_t address = sp + RETURN_ADDRESS_SIZE + offsetof(ucontext_t, uc_stack);
    scope->last_flow = ZS_FLOW_NEXT;
    if (zs_memory_read(memory, address, &stack, sizeof stack) != sizeof stack)
        return;
    struct zs_range range = {(uint64_t)stack.ss_sp, (uint64_t)stack.ss_sp + stack.ss_size};
    if (zs_range_has(range, sp))
        scope->alternate = range;
}
