/* /dev/cpu/N/msr, for the registers of the branch stack. All CPUs share one set. */
#include <string.h>

#include "base/util.h"
#include "sim/branch.h"
#include "sim/internal.h"

#define DEBUG_CONTROL 0x1D9u
#define SELECT 0xC000010Eu
#define EXTENSION 0xC000010Fu
#define ENTRIES 0xC0010300u
#define ADDRESS_MASK ((UINT64_C(1) << 58) - 1)
enum { ENABLE = 1 << 6, FREEZE = 1 << 11, BAD_BIT = 61, SPECULATIVE_BIT = 62, VALID_BIT = 63 };

static struct sim_stack stack;
static uint64_t debug_control, extension;
static bool is_open[SIM_MAX_FDS];

void sim_msr_boot(void)
{
    /* An earlier user has left its settings and entries behind. */
    stack = (struct sim_stack){.select = SIM_NO_USER};
    for (uint64_t i = 0; i < SIM_MAX_DEPTH; i++)
        stack.slots[i] = (struct sim_slot){0x5000 + i, 0x6000 + i, 0x5000 + i, .valid = true};
    debug_control = FREEZE;
    extension = sim_option("msr_busy", 0) ? ENABLE : 0;
}

bool sim_msr_is_recording(void)
{
    return extension & ENABLE && !sim_option("msr_busy", 0);
}

void sim_msr_retire(const struct zs_insn *insn, uint64_t next)
{
    sim_stack_retire(&stack, insn, next);
}

/* Another thread runs the same code, so its entries look like ours. */
void sim_msr_task_switch(void)
{
    sim_stack_push(&stack, SIM_NO_CONDITIONAL, stack.slots[0]);
}

static uint64_t *control_register(uint32_t msr)
{
    return msr == DEBUG_CONTROL ? &debug_control : msr == EXTENSION ? &extension : NULL;
}

static bool read_register(uint32_t msr, uint64_t *value)
{
    uint32_t index = msr - ENTRIES;
    if (control_register(msr)) {
        *value = *control_register(msr);
    } else if (msr == SELECT) {
        *value = stack.select;
    } else if (index < 2 * sim_option("depth", 16)) {
        const struct sim_slot *slot = &stack.slots[index / 2];
        *value = index % 2 ? (slot->to & ADDRESS_MASK) | (uint64_t)slot->bad << BAD_BIT |
                                 (uint64_t)slot->speculative << SPECULATIVE_BIT |
                                 (uint64_t)slot->valid << VALID_BIT
                           : slot->reported_from & ADDRESS_MASK;
    } else {
        return false;
    }
    return true;
}

uint64_t sim_msr_digest(void)
{
    uint64_t digest = debug_control << 32 ^ extension << 16 ^ stack.select, value;
    for (uint32_t msr = ENTRIES; read_register(msr, &value); msr++)
        digest = digest * 1000003 + value;
    return digest;
}

int zs_door_msr_open(int cpu)
{
    (void)cpu;
    if (sim_option("no_msr", 0))
        return sim_fail(ENOENT);
    int fd = sim_machine()->root ? sim_new_fd() : sim_fail(EACCES);
    if (fd >= 0)
        is_open[fd] = true;
    return fd;
}

void sim_msr_close(int fd)
{
    if (fd < SIM_MAX_FDS)
        is_open[fd] = false;
}

int zs_door_msr_read(int fd, uint32_t msr, uint64_t *value)
{
    SIM_LOCKED;
    return !is_open[fd] ? sim_fail(EBADF) : read_register(msr, value) ? 0 : sim_fail(EIO);
}

static void write_entry(uint32_t index, uint64_t value)
{
    struct sim_slot *slot = &stack.slots[index / 2];
    if (index % 2 == 0) {
        slot->from = slot->reported_from = value;
        return;
    }
    slot->to = value & ADDRESS_MASK;
    slot->bad = value >> BAD_BIT & 1;
    slot->speculative = value >> SPECULATIVE_BIT & 1;
    slot->valid = value >> VALID_BIT;
}

__attribute__((noinline)) static int write_register(int fd, uint32_t msr, uint64_t value)
{
    SIM_LOCKED;
    uint64_t old;
    if (zs_door_msr_read(fd, msr, &old) < 0)
        return -1;
    if (sim_option("lockdown", 0))
        return sim_fail(EPERM);
    if (control_register(msr))
        *control_register(msr) = value;
    else if (msr == SELECT)
        stack.select = (unsigned)value;
    else
        write_entry(msr - ENTRIES, value);
    return 0;
}

int zs_door_msr_write(int fd, uint32_t msr, uint64_t value)
{
    return sim_return_to_user(write_register(fd, msr, value));
}
