#include "lbr/group.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/util.h"
#include "host/door.h"
#include "lbr/ladder.h"

/* AMD's core events. The first three include interrupts, exceptions and system calls. */
enum {
    RETIRED_BRANCHES = 0xC2,
    RETIRED_TAKEN_BRANCHES = 0xC4,
    RETIRED_FAR_TRANSFERS = 0xC6,
    RETIRED_CONDITIONAL_BRANCHES = 0xD1,
};

#define ALL_BRANCHES (PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY)
/* No flag leaves out direct jumps, so this names every other class. */
#define ALL_BUT_DIRECT_JUMPS                                                                       \
    (PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_IND_JUMP |             \
     PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN)

/* A sample's own ip can skid into the kernel; that of the user registers cannot. */
#define ANCHOR_FIELDS (PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER)

static struct perf_event_attr user_event(uint32_t type, uint64_t config)
{
    return (struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                    .type = type,
                                    .config = config,
                                    .read_format = PERF_FORMAT_GROUP,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
}

static bool join(struct zs_lbr_group *group, struct perf_event_attr *attr)
{
    int fd = zs_door_perf_open(attr, group->options.tid, -1, group->fd_count ? group->fds[0] : -1);
    if (fd >= 0)
        group->fds[group->fd_count++] = fd;
    return fd >= 0;
}

static int add_member(struct zs_lbr_group *group, const struct zs_host *host,
                      struct perf_event_attr attr, struct zs_error *error)
{
    return join(group, &attr) ? ZS_OK
                              : zs_host_explain_open(host, &attr, group->options.tid, errno, error);
}

static int refuse_old_kernel(const struct zs_host *host, struct zs_error *error)
{
    int status =
        zs_gate_refuse(error, ZS_GATE_KERNEL,
                       "Linux %s gives BPF no snapshot of AMD's branch stack", host->release);
    zs_error_advise(error, "boot Linux 6.10 or later");
    return status;
}

/* Before Linux 6.10, only a sampling event may switch the stack on. */
static int explain_leader(const struct zs_lbr_group *group, const struct zs_host *host, int cause,
                          struct zs_error *error)
{
    if (cause == EINVAL && !group->options.period)
        return refuse_old_kernel(host, error);
    return zs_host_explain_open(host, &group->sample_attr, group->options.tid, cause, error);
}

static int open_leader(struct zs_lbr_group *group, const struct zs_host *host,
                       struct zs_error *error)
{
    struct perf_event_attr *attr = &group->sample_attr;
    *attr = user_event(PERF_TYPE_RAW, RETIRED_TAKEN_BRANCHES);
    attr->disabled = 1;
    attr->pinned = 1; /* a multiplexed group would miss branches without a sign */
    attr->sample_period = group->options.period;
    attr->sample_type = ANCHOR_FIELDS | PERF_SAMPLE_BRANCH_STACK;
    attr->sample_regs_user = 1 << PERF_REG_X86_IP;
    attr->branch_sample_type = ALL_BUT_DIRECT_JUMPS;
    if (!group->options.branch_filter || !join(group, attr)) {
        group->options.branch_filter = false;
        attr->branch_sample_type = ALL_BRANCHES;
        if (!join(group, attr))
            return explain_leader(group, host, errno, error);
    }
    return ZS_OK;
}

static int map_ring(struct zs_lbr_group *group, struct zs_error *error)
{
    size_t size = ZS_PAGE_SIZE + group->options.data_size;
    void *mapping = zs_door_perf_map(group->fds[0], size);
    if (!mapping)
        return zs_host_explain_map(group->options.data_size, errno, error);
    int status = zs_ring_init(&group->ring, mapping, size, error);
    group->ring.page = mapping;
    return status;
}

static int add_breakpoint(struct zs_lbr_group *group, const struct zs_host *host, uint64_t address,
                          struct zs_error *error)
{
    struct perf_event_attr *attr = &group->sample_attr;
    *attr = user_event(PERF_TYPE_BREAKPOINT, 0);
    attr->disabled = 1;
    uint64_t slot = group->options.breakpoints.return_slot;
    attr->bp_type = slot ? HW_BREAKPOINT_RW : HW_BREAKPOINT_X;
    attr->bp_addr = slot ? slot : address;
    attr->bp_len = slot ? HW_BREAKPOINT_LEN_1 : sizeof(long);
    attr->sample_period = 1;
    attr->sample_type = ANCHOR_FIELDS;
    attr->sample_regs_user = 1 << PERF_REG_X86_IP;
    ZS_TRY(add_member(group, host, *attr, error));

    int fd = group->fds[group->fd_count - 1];
    unsigned long program = (unsigned long)group->options.snapshot->program_fd;
    if (zs_door_perf_ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, (unsigned long)group->fds[0]) < 0 ||
        zs_door_perf_ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0 ||
        zs_door_perf_ioctl(fd, PERF_EVENT_IOC_REFRESH, ZS_LBR_BREAKPOINT_HITS) < 0) {
        int status =
            zs_gate_refuse(error, ZS_GATE_KERNEL,
                           "Linux %s does not run BPF programs on breakpoints", host->release);
        zs_error_advise(error, "boot a kernel with CONFIG_BPF_EVENTS");
        return status;
    }
    return ZS_OK;
}

static int add_snapshots(struct zs_lbr_group *group, const struct zs_host *host,
                         struct zs_error *error)
{
    const struct zs_lbr_group_options *options = &group->options;
    struct perf_event_attr switches =
        user_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
    switches.exclude_kernel = 0;
    ZS_TRY(add_member(group, host, switches, error));
    const struct zs_lbr_breakpoints *breakpoints = &options->breakpoints;
    if (breakpoints->watches_entry)
        ZS_TRY(add_breakpoint(group, host, breakpoints->base, error));
    for (size_t i = 0; i < breakpoints->exit_count; i++)
        ZS_TRY(add_breakpoint(group, host, breakpoints->exits[i], error));
    if (breakpoints->watches_return)
        ZS_TRY(add_breakpoint(group, host, breakpoints->return_address, error));
    return zs_lbr_snapshot_fetch(options->snapshot, &group->first_hit, error);
}

static int open_members(struct zs_lbr_group *group, const struct zs_host *host,
                        struct zs_error *error)
{
    ZS_TRY(open_leader(group, host, error));
    ZS_TRY(add_member(group, host, user_event(PERF_TYPE_RAW, RETIRED_FAR_TRANSFERS), error));
    ZS_TRY(add_member(group, host, user_event(PERF_TYPE_RAW, RETIRED_BRANCHES), error));
    ZS_TRY(add_member(group, host, user_event(PERF_TYPE_RAW, RETIRED_CONDITIONAL_BRANCHES), error));
    ZS_TRY(map_ring(group, error));
    return group->options.snapshot ? add_snapshots(group, host, error) : ZS_OK;
}

int zs_lbr_group_open(struct zs_lbr_group *group, const struct zs_host *host,
                      const struct zs_lbr_group_options *options, struct zs_error *error)
{
    *group = (struct zs_lbr_group){.options = *options,
                                   .depth = ZS_MIN(host->branch_depth, ZS_LBR_MAX_DEPTH),
                                   .stop_position = UINT64_MAX};
    int status = open_members(group, host, error);
    if (status != ZS_OK)
        zs_lbr_group_close(group, false);
    return status;
}

void zs_lbr_group_close(struct zs_lbr_group *group, bool in_child)
{
    if (group->ring.page && !in_child)
        zs_door_perf_unmap(group->ring.page, ZS_PAGE_SIZE + group->options.data_size);
    zs_ring_free(&group->ring);
    while (group->fd_count)
        zs_door_close(group->fds[--group->fd_count]);
    *group = (struct zs_lbr_group){0};
}

/* Skid is a time, so slow trips let the interrupt arrive before another branch is taken: 16 pauses
 * last about a thousand cycles on Zen. Bounded, because a throttled event or a full ring never
 * answers. Written out, since each further taken branch would cost a slot. The three that are never
 * taken make a trip count unlike one of the routine's loops. */
ZS_LBR_UNCHECKED static inline __attribute__((always_inline)) uint64_t
branch_until_sample(const struct zs_lbr_group *group, uint64_t head)
{
    uint64_t trips = ZS_LBR_MAX_DEPTH;
    __asm__ volatile("1: .rept 16; pause; .endr; .rept 3; jrcxz 2f; .endr;"
                     "cmp %[head], %[now]; loope 1b; 2:"
                     : "+c"(trips)
                     : [head] "r"(head), [now] "m"(group->ring.page->data_head)
                     : "cc", "memory");
    return zs_lbr_group_head(group);
}

void zs_lbr_group_enable(struct zs_lbr_group *group)
{
    zs_door_perf_ioctl(group->fds[0], PERF_EVENT_IOC_ENABLE, 0);
}

void zs_lbr_group_disable(struct zs_lbr_group *group)
{
    zs_door_perf_ioctl(group->fds[0], PERF_EVENT_IOC_DISABLE, 0);
}

ZS_LBR_UNCHECKED void zs_lbr_group_start(struct zs_lbr_group *group)
{
    zs_lbr_group_enable(group);
    if (group->options.period)
        group->start_position = branch_until_sample(group, zs_lbr_group_head(group));
    else
        zs_lbr_ladder_run(group->depth);
}

ZS_LBR_UNCHECKED void zs_lbr_group_stop(struct zs_lbr_group *group)
{
    group->stop_position = zs_lbr_group_head(group);
    if (__builtin_expect(group->options.period != 0, 1))
        branch_until_sample(group, group->stop_position);
    zs_lbr_group_disable(group);
}

bool zs_lbr_group_read(const struct zs_lbr_group *group, uint64_t counts[ZS_LBR_MEMBERS])
{
    uint64_t words[1 + ZS_LBR_MEMBERS] = {0};
    ssize_t size = zs_door_perf_read(group->fds[0], words, sizeof words);
    memcpy(counts, words + 1, sizeof words - sizeof words[0]);
    return size > 0;
}

int zs_lbr_group_try_snapshot(struct zs_lbr_snapshot *snapshot, const struct zs_host *host,
                              struct zs_error *error)
{
    struct zs_lbr_group_options options = {
        .data_size = ZS_PAGE_SIZE,
        .snapshot = snapshot,
        .breakpoints = {.exits = {(uintptr_t)zs_lbr_ladder_end}, .exit_count = 1}};
    struct zs_lbr_group group;
    ZS_TRY(zs_lbr_group_open(&group, host, &options, error));
    zs_lbr_group_start(&group);
    zs_lbr_group_stop(&group);
    uint64_t hit = group.first_hit, hits;
    zs_lbr_group_close(&group, false);

    ZS_TRY(zs_lbr_snapshot_fetch(snapshot, &hits, error));
    const uint8_t *entries;
    bool came_back = hits > hit && zs_lbr_snapshot_window(snapshot, hit, &entries) > 0;
    return came_back ? ZS_OK : refuse_old_kernel(host, error);
}
