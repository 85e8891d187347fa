#include "follow/repeat.h"

#include <string.h>

#include "base/util.h"
#include "code/access.h"

void zs_repeats_add(struct zs_repeats *repeats, struct zs_repeat repeat)
{
    if (repeats->count == ZS_COUNT(repeats->waiting))
        repeats->overflowed = true;
    else
        repeats->waiting[repeats->count++] = repeat;
}

void zs_repeats_suspend(struct zs_repeats *repeats, pid_t tid, struct user_regs_struct *registers,
                        const struct zs_insn *insn, uint64_t start)
{
    struct zs_access_plan plan;
    struct zs_repeat repeat = {
        registers->rip, registers->rcx, registers->rsi, registers->rdi, 0, 0};
    zs_access_plan_build(insn, 1, &plan);
    for (size_t i = 0, value = 0; i < plan.capture_count; value += plan.captures[i++].values) {
        const struct zs_capture *capture = &plan.captures[i];
        if (capture->kind != ZS_CAPTURE_GPR)
            continue;
        if (capture->after)
            repeat.moved = *zs_register(registers, capture->reg) - start;
        else
            repeat.pointers |= 1U << value;
    }
    if (repeat.moved != 0 && !zs_tracee_is_exiting(tid))
        zs_repeats_add(repeats, repeat);
}

bool zs_repeat_is_at(const struct zs_repeat *repeat, const struct user_regs_struct *registers)
{
    return repeat->rip == registers->rip && repeat->rcx == registers->rcx &&
           repeat->rsi == registers->rsi && repeat->rdi == registers->rdi;
}

struct zs_repeat zs_repeats_resume(struct zs_repeats *repeats,
                                   const struct user_regs_struct *registers)
{
    for (size_t i = 0; i < repeats->count; i++) {
        struct zs_repeat found = repeats->waiting[i];
        if (!zs_repeat_is_at(&found, registers))
            continue;
        repeats->waiting[i] = repeats->waiting[--repeats->count];
        return found;
    }
    return (struct zs_repeat){0};
}

bool zs_repeats_have_losses(const struct zs_repeats *repeats)
{
    return repeats->count > 0 || repeats->overflowed;
}

void zs_repeat_rewind(const struct zs_repeat *repeat, void *values)
{
    for (uint32_t left = repeat->pointers; left; left &= left - 1) {
        uint64_t value;
        uint8_t *at = (uint8_t *)values + (size_t)__builtin_ctz(left) * sizeof value;
        memcpy(&value, at, sizeof value);
        value -= repeat->moved;
        memcpy(at, &value, sizeof value);
    }
}
