#include "process/breakpoints.h"

#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

enum { DEBUG_STATUS = 6, DEBUG_CONTROL = 7, FIRST_TRIGGER_BIT = 16 };

static size_t offset_of(size_t number)
{
    return offsetof(struct user, u_debugreg) + number * sizeof(uint64_t);
}

static uint64_t control_of(const struct zs_breakpoints *breakpoints)
{
    uint64_t control = 0;
    for (size_t i = 0; i < breakpoints->count; i++)
        control |= UINT64_C(1) << 2 * i | (uint64_t)breakpoints->items[i].trigger
                                              << (FIRST_TRIGGER_BIT + 4 * i);
    return control;
}

bool zs_breakpoints_add(struct zs_breakpoints *breakpoints, uint64_t address,
                        enum zs_trigger trigger)
{
    if (breakpoints->count == ZS_BREAKPOINT_COUNT)
        return false;
    breakpoints->items[breakpoints->count++] = (struct zs_breakpoint){address, trigger};
    return true;
}

bool zs_breakpoints_set(struct zs_breakpoints *current, pid_t tid,
                        const struct zs_breakpoints *wanted)
{
    static const struct zs_breakpoints none;
    wanted = wanted ? wanted : &none;
    for (size_t i = 0; i < wanted->count; i++) {
        uint64_t address = wanted->items[i].address;
        if ((i >= current->count || current->items[i].address != address) &&
            ptrace(PTRACE_POKEUSER, tid, offset_of(i), address) != 0)
            return false;
        current->items[i].address = address;
    }
    if (control_of(current) != control_of(wanted) &&
        ptrace(PTRACE_POKEUSER, tid, offset_of(DEBUG_CONTROL), control_of(wanted)) != 0)
        return false;
    *current = *wanted;
    return true;
}

bool zs_breakpoints_were_hit(pid_t tid, unsigned number)
{
    long hits = ptrace(PTRACE_PEEKUSER, tid, offset_of(DEBUG_STATUS), NULL);
    return hits != -1 && (hits >> number & 1);
}
