#include "engine/native/slot.h"

#include <string.h>

enum { ACCESS_REGISTER, WRITE_REGISTER };

struct zs_slot zs_slot_at(const struct zs_task *task, uint64_t stack_pointer)
{
    struct zs_slot slot = {.address = stack_pointer};
    zs_memory_read(&task->space->memory, stack_pointer, &slot.return_address,
                   sizeof slot.return_address);
    return slot;
}

struct zs_breakpoints zs_slot_breakpoints(const struct zs_slot *slot)
{
    return (struct zs_breakpoints){.count = 2,
                                   .items = {[ACCESS_REGISTER] = {slot->address, ZS_ON_ACCESS},
                                             [WRITE_REGISTER] = {slot->address, ZS_ON_WRITE}}};
}

/* Compilers write a full fence as `lock or $0, (%rsp)` or `lock add`, which stores to the slot. */
static bool follows_fence(const struct zs_memory *memory, uint64_t rip)
{
    static const uint8_t or_zero[] = {0x83, 0x0c, 0x24, 0x00},
                         add_zero[] = {0x83, 0x04, 0x24, 0x00};
    uint8_t bytes[sizeof or_zero];
    return zs_memory_read(memory, rip - sizeof bytes, bytes, sizeof bytes) == sizeof bytes &&
           (memcmp(bytes, or_zero, sizeof bytes) == 0 ||
            memcmp(bytes, add_zero, sizeof bytes) == 0);
}

bool zs_slot_is_left(struct zs_slot *slot, const struct zs_task *task,
                     const struct user_regs_struct *registers, enum zs_watch_end *end)
{
    *end = ZS_WATCH_RETURNED;
    if (registers->rip == slot->return_address && registers->rsp > slot->address)
        return true;
    *end = ZS_WATCH_UNWOUND;
    bool written = zs_breakpoints_were_hit(task->tid, WRITE_REGISTER);
    bool pushed_back = slot->popped && registers->rsp == slot->address;
    slot->popped = !written && registers->rsp == slot->address + sizeof slot->return_address;
    return written && !pushed_back && !follows_fence(&task->space->memory, registers->rip);
}
