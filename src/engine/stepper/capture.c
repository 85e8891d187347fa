#include "engine/stepper/capture.h"

#include <elf.h>
#include <string.h>
#include <sys/uio.h>

#include "host/door.h"

/* The XSAVE area, as ptrace gives it: registers that are in their initial state read as zero. */
enum { XSAVE_LEAF = 0xd, XSAVE_SIZE = 4096, XMM_OFFSET = 160, LOW_REGISTERS = 16 };
enum component { YMM_HIGH = 2, OPMASK = 5, ZMM_HIGH = 6, ZMM_UPPER_REGISTERS = 7 };
enum { XMM_SIZE = 16, YMM_SIZE = 32, ZMM_SIZE = 64 };

static size_t offset_of(enum component component)
{
    return zs_door_cpuid(XSAVE_LEAF, component).ebx;
}

static void copy_part(uint8_t *to, const uint8_t *area, size_t base, size_t number, size_t size)
{
    if (base + (number + 1) * size <= XSAVE_SIZE)
        memcpy(to, area + base + number * size, size);
}

static bool capture_extended(pid_t tid, const struct zs_capture *capture, uint64_t *values)
{
    uint8_t area[XSAVE_SIZE] = {0}, bytes[ZMM_SIZE] = {0};
    struct iovec buffer = {area, sizeof area};
    size_t size = capture->values * sizeof *values;
    if (ptrace(PTRACE_GETREGSET, tid, (long)NT_X86_XSTATE, &buffer) != 0)
        return false;
    if (capture->kind == ZS_CAPTURE_MASK) {
        copy_part(bytes, area, offset_of(OPMASK), capture->reg, sizeof *values);
    } else if (capture->reg >= LOW_REGISTERS) {
        copy_part(bytes, area, offset_of(ZMM_UPPER_REGISTERS), capture->reg % LOW_REGISTERS,
                  ZMM_SIZE);
    } else {
        copy_part(bytes, area, XMM_OFFSET, capture->reg, XMM_SIZE);
        if (size > XMM_SIZE)
            copy_part(bytes + XMM_SIZE, area, offset_of(YMM_HIGH), capture->reg, XMM_SIZE);
        if (size > YMM_SIZE)
            copy_part(bytes + YMM_SIZE, area, offset_of(ZMM_HIGH), capture->reg, YMM_SIZE);
    }
    memcpy(values, bytes, size);
    return true;
}

bool zs_capture_values(pid_t tid, struct user_regs_struct *registers,
                       const struct zs_access_plan *plan, bool after, uint64_t *values)
{
    for (size_t i = 0; i < plan->capture_count; values += plan->captures[i++].values) {
        const struct zs_capture *capture = &plan->captures[i];
        if (capture->after != after)
            continue;
        if (capture->kind == ZS_CAPTURE_GPR)
            *values = *zs_register(registers, capture->reg);
        else if (capture->kind == ZS_CAPTURE_FS_BASE)
            *values = registers->fs_base;
        else if (capture->kind == ZS_CAPTURE_GS_BASE)
            *values = registers->gs_base;
        else if (capture->kind == ZS_CAPTURE_CLOCK)
            *values = zs_door_rdtsc();
        else if (!capture_extended(tid, capture, values))
            return false;
    }
    return true;
}
