#include "lbr/msr.h"

#include <errno.h>

#include "base/util.h"

#define MSR_DEBUG_CONTROL UINT32_C(0x1D9)
#define MSR_LBR_SELECT UINT32_C(0xC000010E)
/* Pairs of from and to, newest first. */
#define MSR_LBR_ENTRIES UINT32_C(0xC0010300)

#define FREEZE_ON_INTERRUPT (UINT64_C(1) << 11)
#define ENTRY_BAD (UINT64_C(1) << 61) /* erratum 1452 */
#define ENTRY_SPECULATIVE (UINT64_C(1) << 62)
#define ENTRY_VALID (UINT64_C(1) << 63)

enum { SUPPRESS_KERNEL = 1 << 0, SUPPRESS_DIRECT_JUMPS = 1 << 7, SUPPRESS_FAR = 1 << 8 };

static int explain_device(const struct zs_host *host, int cause, struct zs_error *error)
{
    int status;
    if (cause == EACCES || cause == EPERM) {
        status = zs_gate_refuse(error, ZS_GATE_PRIVILEGE,
                                "/dev/cpu/N/msr needs CAP_SYS_RAWIO and access to the file");
        zs_error_advise(error, host->cap_sys_rawio ? "give this process access to the device"
                                                   : "run with sudo");
    } else {
        status = zs_gate_refuse(error, ZS_GATE_KERNEL, "there is no /dev/cpu/N/msr");
        zs_error_advise(error, "sudo modprobe msr");
    }
    return status;
}

static int open_device(struct zs_lbr_msr *msr, const struct zs_host *host, int cpu,
                       struct zs_error *error)
{
    /* The registers work without the kernel's driver. */
    if (!(host->cpu.features & ZS_CPU_LBR_V2))
        ZS_TRY(zs_host_offers(host, ZS_FACILITY_LBR, error));
    msr->fd = zs_door_msr_open(cpu);
    if (msr->fd < 0)
        return explain_device(host, errno, error);
    msr->open = true;
    if (zs_door_msr_read(msr->fd, ZS_MSR_DEBUG_EXTENSION, &msr->control) < 0) {
        int status = zs_gate_refuse(
            error, host->cpu.features & ZS_CPU_HYPERVISOR ? ZS_GATE_HYPERVISOR : ZS_GATE_SILICON,
            "the branch stack's registers cannot be read");
        zs_error_advise(error, "use the lbr backend");
        return status;
    }
    if (msr->control & ZS_MSR_LBR_ENABLE) {
        int status = zs_gate_refuse(error, ZS_GATE_KERNEL,
                                    "another program is using the branch stack of CPU %d", cpu);
        zs_error_advise(error, "stop it, or use the lbr backend, which shares the stack");
        return status;
    }
    return ZS_OK;
}

int zs_lbr_msr_available(const struct zs_host *host, struct zs_error *error)
{
    struct zs_lbr_msr msr = {0};
    int status = open_device(&msr, host, sched_getcpu(), error);
    zs_lbr_msr_close(&msr, false);
    return status;
}

static int pin(struct zs_lbr_msr *msr, int cpu, struct zs_error *error)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    if (sched_getaffinity(msr->tid, sizeof msr->affinity, &msr->affinity) < 0 ||
        sched_setaffinity(msr->tid, sizeof only, &only) < 0)
        return zs_fail_errno(error, "cannot pin the thread to CPU %d", cpu);
    msr->pinned = true;
    return ZS_OK;
}

/* Sets a register to (its value & keep) | set, and remembers how to undo that. */
static int change(struct zs_lbr_msr *msr, uint32_t number, uint64_t keep, uint64_t set,
                  struct zs_error *error)
{
    uint64_t old;
    if (zs_door_msr_read(msr->fd, number, &old) < 0)
        return zs_fail_errno(error, "cannot read MSR 0x%x", number);
    if (zs_door_msr_write(msr->fd, number, (old & keep) | set) < 0) {
        if (errno != EPERM)
            return zs_fail_errno(error, "cannot write MSR 0x%x", number);
        int status = zs_gate_refuse(error, ZS_GATE_KERNEL,
                                    "lockdown or msr.allow_writes=off forbids writing MSRs");
        zs_error_advise(error, "use the lbr backend, or boot without that setting");
        return status;
    }
    msr->saved[msr->saved_count].number = number;
    msr->saved[msr->saved_count++].value = old;
    return ZS_OK;
}

static int prepare(struct zs_lbr_msr *msr, const struct zs_host *host, int cpu,
                   struct zs_error *error)
{
    ZS_TRY(pin(msr, cpu, error));
    ZS_TRY(open_device(msr, host, cpu, error));
    uint64_t select =
        SUPPRESS_KERNEL | SUPPRESS_FAR | (msr->jumps_filtered ? SUPPRESS_DIRECT_JUMPS : 0);
    ZS_TRY(change(msr, MSR_LBR_SELECT, 0, select, error));
    /* Otherwise the watchdog's interrupt would leave a hole in the window. */
    ZS_TRY(change(msr, MSR_DEBUG_CONTROL, ~FREEZE_ON_INTERRUPT, 0, error));
    /* An empty slot then proves that nothing was pushed out. */
    for (uint32_t i = 0; i < 2 * msr->depth; i++)
        ZS_TRY(change(msr, MSR_LBR_ENTRIES + i, 0, 0, error));
    return change(msr, ZS_MSR_DEBUG_EXTENSION, UINT64_MAX, 0, error);
}

int zs_lbr_msr_open(struct zs_lbr_msr *msr, const struct zs_host *host, pid_t tid, int cpu,
                    bool branch_filter, struct zs_error *error)
{
    *msr = (struct zs_lbr_msr){.tid = tid,
                               .jumps_filtered = branch_filter,
                               .depth = host->cpu.lbr_depth,
                               .address_bits = host->cpu.address_bits};
    int status = prepare(msr, host, cpu, error);
    if (status != ZS_OK)
        zs_lbr_msr_close(msr, false);
    return status;
}

void zs_lbr_msr_close(struct zs_lbr_msr *msr, bool in_child)
{
    /* In reverse, so that the stack is off before its entries go back. */
    for (size_t i = in_child ? 0 : msr->saved_count; i-- > 0;)
        zs_door_msr_write(msr->fd, msr->saved[i].number, msr->saved[i].value);
    if (msr->open)
        zs_door_close(msr->fd);
    if (msr->pinned)
        sched_setaffinity(in_child ? 0 : msr->tid, sizeof msr->affinity, &msr->affinity);
    *msr = (struct zs_lbr_msr){0};
}

static uint64_t address_in(const struct zs_lbr_msr *msr, uint64_t value)
{
    unsigned unused = 64 - msr->address_bits;
    return (uint64_t)((int64_t)(value << unused) >> unused);
}

/* The window is one stretch: from `start`, or else from its oldest edge, to the first edge that
 * leads to `end`, or else to its newest. An entry that is marked bad was no branch. */
static bool add_edges(const struct zs_lbr_msr *msr, const uint64_t *registers, uint64_t start,
                      uint64_t end, struct zs_lbr_evidence *evidence)
{
    for (size_t slot = 0; slot < msr->depth; slot++) {
        uint64_t to = registers[2 * slot + 1];
        struct zs_lbr_edge edge = {address_in(msr, registers[2 * slot]), address_in(msr, to)};
        if (to & ENTRY_BAD || !(to & ENTRY_VALID) || !zs_lbr_is_user_edge(edge))
            continue;
        if (edge.to == end)
            evidence->edges.count = 0;
        if (!zs_vec_push(&evidence->edges, edge))
            return false;
    }
    size_t count = evidence->edges.count;
    if (!count || (end && evidence->edges.items[0].to != end))
        evidence->open_end = ZS_LBR_NO_EXIT;
    if (!count)
        return true;
    struct zs_lbr_anchor first = {.ip = start ? start : evidence->edges.items[--count].to};
    struct zs_lbr_anchor last = {.ip = evidence->edges.items[0].to,
                                 .kind = ZS_LBR_AT_RETURN,
                                 .lengths = UINT64_C(1) << count,
                                 .edge_count = (uint8_t)count,
                                 .sure_count = (uint8_t)count,
                                 .bounded = true,
                                 .blame = ZS_LBR_STITCH_GAP};
    return zs_vec_push(&evidence->anchors, first) && zs_vec_push(&evidence->anchors, last);
}

int zs_lbr_msr_read(const struct zs_lbr_msr *msr, uint64_t start, uint64_t end,
                    struct zs_lbr_evidence *evidence, struct zs_error *error)
{
    *evidence =
        (struct zs_lbr_evidence){.depth = msr->depth, .jumps_filtered = msr->jumps_filtered};
    if (msr->write_result < 0)
        return zs_fail(error, ZS_ERR_SYSTEM, "cannot switch the branch stack on or off");
    uint64_t registers[2 * ZS_LBR_MAX_DEPTH] = {0};
    bool has_empty_slot = false;
    for (uint32_t i = 0; i < 2 * msr->depth; i++) {
        if (zs_door_msr_read(msr->fd, MSR_LBR_ENTRIES + i, &registers[i]) < 0)
            return zs_fail_errno(error, "cannot read the branch stack");
        has_empty_slot |= i % 2 && !(registers[i] & (ENTRY_VALID | ENTRY_SPECULATIVE | ENTRY_BAD));
    }
    if (!has_empty_slot)
        evidence->open_start = ZS_LBR_OVERFLOW;
    /* Other tasks may run once another process has stopped, and a full window could be theirs. */
    if (start && !has_empty_slot)
        return ZS_OK;
    return add_edges(msr, registers, start, end, evidence) ? ZS_OK : zs_fail_memory(error);
}
