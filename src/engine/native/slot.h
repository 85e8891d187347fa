/* Seeing a call end from the stack slot of its return address, which `ret` reads and which is
 * overwritten once the call has been unwound. So recursion costs nothing. */
#ifndef ZS_ENGINE_NATIVE_SLOT_H
#define ZS_ENGINE_NATIVE_SLOT_H

#include "engine/native/call.h"
#include "follow/session.h"

struct zs_slot {
    uint64_t address, return_address;
    bool popped; /* the function took the address off the stack and went on, as vfork does */
};

/* Of a task at a function's first instruction. */
struct zs_slot zs_slot_at(const struct zs_task *task, uint64_t stack_pointer);
/* Takes the first two registers. */
struct zs_breakpoints zs_slot_breakpoints(const struct zs_slot *slot);
/* At a trap of those: whether the call is over, and how. */
bool zs_slot_is_left(struct zs_slot *slot, const struct zs_task *task,
                     const struct user_regs_struct *registers, enum zs_watch_end *end);

#endif
