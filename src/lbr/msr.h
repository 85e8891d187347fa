/* One window of the branch stack, read straight from its registers with no interrupt.
 *
 * The kernel does not know of this user and clears nothing on a task switch. So the thread is
 * pinned, and a window counts only if the thread had the CPU to itself. */
#ifndef ZS_LBR_MSR_H
#define ZS_LBR_MSR_H

#include <sched.h>

#include "host/door.h"
#include "host/host.h"
#include "lbr/evidence.h"

#define ZS_MSR_DEBUG_EXTENSION UINT32_C(0xC000010F)
#define ZS_MSR_LBR_ENABLE (UINT64_C(1) << 6)

struct zs_lbr_msr {
    bool open, pinned, jumps_filtered;
    int fd;
    pid_t tid;
    cpu_set_t affinity;
    unsigned depth, address_bits;
    uint64_t control; /* ZS_MSR_DEBUG_EXTENSION, with the stack off */
    int write_result; /* of the last start or stop */
    size_t saved_count;
    struct {
        uint32_t number;
        uint64_t value;
    } saved[3 + 2 * ZS_LBR_MAX_DEPTH];
};

/* Opens the device and reads one register. */
int zs_lbr_msr_available(const struct zs_host *host, struct zs_error *error);

/* Pins thread `tid` to `cpu`, saves the registers, and leaves the stack empty and off. After a
 * failure everything is as it was. */
int zs_lbr_msr_open(struct zs_lbr_msr *msr, const struct zs_host *host, pid_t tid, int cpu,
                    bool branch_filter, struct zs_error *error);
/* Restores every register and the thread's affinity. Safe on a zeroed one. A forked child restores
 * only its own affinity, since its parent is still recording. */
void zs_lbr_msr_close(struct zs_lbr_msr *msr, bool in_child);

/* Inline and unconditional, since each branch taken here would use up a slot. */
static inline void zs_lbr_msr_switch(struct zs_lbr_msr *msr, uint64_t enable)
{
    msr->write_result |= zs_door_msr_write(msr->fd, ZS_MSR_DEBUG_EXTENSION, msr->control | enable);
}

/* Reads the stopped stack. For the calling thread `start` and `end` are 0; for another they are
 * where it stood when the stack was switched on, and where a return then brought it. */
int zs_lbr_msr_read(const struct zs_lbr_msr *msr, uint64_t start, uint64_t end,
                    struct zs_lbr_evidence *evidence, struct zs_error *error);

#endif
