/* The two IBS PMUs: their sysfs files, the attributes that each kernel accepts, and their
 * registers. Bits are spelled out here from the register tables, apart from the product's own
 * definitions. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "host/sysfs.h"
#include "sim/sampling.h"

#define BIT(n) (UINT64_C(1) << (n))

enum { FETCH_TYPE = 10, OP_TYPE = 11, LATEST_KERNEL = ZS_KERNEL(7, 1), MISS_LATENCY = 300 };

enum capability {
    CAP_ANY = 0,
    CAP_COUNT_OPS = 4,
    CAP_BRANCH_TARGET = 5,
    CAP_FETCH_EXTENDED = 9,
    CAP_OP_DATA4 = 10,
    CAP_ZEN4 = 11,
    CAP_LOAD_LATENCY = 12,
    CAP_FETCH_LATENCY = 14,
    CAP_PRIVILEGE_FILTER = 15,
    CAP_STREAMING = 16,
    CAP_PAGE_SIZE = 19,
};

#define OP_L3_MISS_ONLY BIT(16)
#define OP_COUNTS_OPS BIT(19)
#define OP_ENABLED_AND_VALID (BIT(17) | BIT(18))
#define OP_TAKEN BIT(35)
#define OP_BRANCH BIT(37)
#define OP_LOAD BIT(0)
#define OP_STORE BIT(1)
#define OP_MISSES (BIT(7) | BIT(20))
#define OP_ADDRESSES_VALID (BIT(17) | BIT(18))
#define OP_FROM_DRAM 3
#define FETCH_RANDOMIZED BIT(57)
#define FETCH_L3_MISS_ONLY BIT(59)
#define FETCH_COMPLETE (BIT(48) | BIT(49) | BIT(50))
#define SOFTWARE_FILTER BIT(0)

static bool has(enum capability capability, int kernel)
{
    return sim_machine()->ibs_caps & BIT(capability) && sim_machine()->kernel >= kernel;
}

static void boot(void)
{
    static const struct {
        const char *path, *text;
        enum capability capability;
        int kernel;
    } files[] = {
        {"ibs_fetch/type", "10", CAP_ANY, 0},
        {"ibs_fetch/format/rand_en", "config:57", CAP_ANY, 0},
        {"ibs_fetch/format/l3missonly", "config:59", CAP_ZEN4, ZS_KERNEL(5, 19)},
        {"ibs_fetch/format/swfilt", "config2:0", CAP_ANY, ZS_KERNEL(6, 14)},
        {"ibs_fetch/format/fetchlat", "config1:0-10", CAP_FETCH_LATENCY, LATEST_KERNEL},
        {"ibs_fetch/caps/zen4_ibs_extensions", "1", CAP_ZEN4, ZS_KERNEL(5, 19)},
        {"ibs_fetch/caps/fetchlat", "1", CAP_FETCH_LATENCY, LATEST_KERNEL},
        {"ibs_op/type", "11", CAP_ANY, 0},
        {"ibs_op/format/cnt_ctl", "config:19", CAP_COUNT_OPS, 0},
        {"ibs_op/format/l3missonly", "config:16", CAP_ZEN4, ZS_KERNEL(5, 19)},
        {"ibs_op/format/swfilt", "config2:0", CAP_ANY, ZS_KERNEL(6, 14)},
        {"ibs_op/format/ldlat", "config1:0-11", CAP_LOAD_LATENCY, ZS_KERNEL(6, 15)},
        {"ibs_op/format/strmst", "config1:12", CAP_STREAMING, LATEST_KERNEL},
        {"ibs_op/caps/zen4_ibs_extensions", "1", CAP_ZEN4, ZS_KERNEL(5, 19)},
        {"ibs_op/caps/ldlat", "1", CAP_LOAD_LATENCY, ZS_KERNEL(6, 15)},
        {"ibs_op/caps/dtlb_pgsize", "1", CAP_PAGE_SIZE, ZS_KERNEL(6, 15)},
        {"ibs_op/caps/strmst", "1", CAP_STREAMING, LATEST_KERNEL},
        {"ibs_op/caps/rmtsocket", "1", CAP_STREAMING, LATEST_KERNEL},
    };
    for (size_t i = 0; i < ZS_COUNT(files); i++)
        if (has(files[i].capability, files[i].kernel))
            sim_file(files[i].text, ZS_SYSFS_PMUS "/%s", files[i].path);
}

static bool claims(const struct perf_event_attr *attr, const struct sim_event *leader)
{
    (void)leader;
    return sim_machine()->has_ibs && (attr->type == OP_TYPE || attr->type == FETCH_TYPE);
}

static bool accepts_filters(const struct perf_event_attr *attr)
{
    bool by_privilege = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv;
    bool can_filter = has(CAP_PRIVILEGE_FILTER, LATEST_KERNEL) ||
                      (has(CAP_ANY, ZS_KERNEL(6, 14)) && attr->config2 & SOFTWARE_FILTER);
    uint64_t latency = attr->config1 & 0xfff;
    bool checks_latency = attr->type == OP_TYPE && has(CAP_LOAD_LATENCY, ZS_KERNEL(6, 15));
    return !attr->exclude_guest && !attr->exclude_host && !attr->exclude_idle &&
           (!by_privilege || can_filter) &&
           (!checks_latency || !latency || (latency >= 128 && latency <= 2048));
}

static bool accepts_config(const struct perf_event_attr *attr)
{
    bool is_op = attr->type == OP_TYPE;
    uint64_t known = is_op ? OP_COUNTS_OPS : FETCH_RANDOMIZED;
    if (has(CAP_ZEN4, ZS_KERNEL(5, 19)))
        known |= is_op ? OP_L3_MISS_ONLY : FETCH_L3_MISS_ONLY;
    uint64_t least = has(CAP_ANY, ZS_KERNEL(6, 15)) && !attr->freq ? (is_op ? 144 : 16) : 1;
    return !(attr->config & ~known) && attr->sample_period >= least;
}

static bool accepts_group(const struct sim_event *event)
{
    for (const struct sim_event *other = event->leader; other && other != event;
         other = other->sibling)
        if (other->attr.type == event->attr.type || sim_is_core(&other->attr))
            return false;
    return true;
}

static void put_registers(const uint64_t *registers, size_t count, struct sim_sample *sample,
                          struct sim_payload *payload)
{
    uint32_t capabilities = sim_machine()->ibs_caps;
    memcpy(payload->raw, &capabilities, sizeof capabilities);
    memcpy(payload->raw + sizeof capabilities, registers, count * sizeof *registers);
    sample->raw = payload->raw;
    sample->raw_size = (uint32_t)(sizeof capabilities + count * sizeof *registers);
    sample->misc = PERF_RECORD_MISC_USER | PERF_RECORD_MISC_EXACT_IP;
}

/* Loads hit L1, except under a filter, which keeps only loads and has them all come from DRAM. */
static bool dress_op(const struct sim_event *event, const struct sim_op *op,
                     struct sim_sample *sample, struct sim_payload *payload)
{
    bool filtered = event->attr.config & OP_L3_MISS_ONLY || event->attr.config1;
    /* A fused pair may be reported at either address. */
    uint64_t address = op->compare && event->interrupts % 2 ? op->compare : op->address;
    const uint64_t registers[9] = {
        event->attr.config | OP_ENABLED_AND_VALID,
        address,
        (op->is_branch ? OP_BRANCH : 0) | (op->taken ? OP_TAKEN : 0),
        filtered ? OP_FROM_DRAM : 0,
        (op->load ? OP_LOAD : 0) | (op->store ? OP_STORE : 0) |
            (op->data ? OP_ADDRESSES_VALID : 0) |
            (filtered ? OP_MISSES | (uint64_t)MISS_LATENCY << 32 : 0),
        op->data,
        sim_machine()->perfmon ? op->data % BIT(30) : 0,
        op->target,
    };
    sample->ip = address;
    sample->addr = op->data;
    put_registers(registers, 7u + has(CAP_BRANCH_TARGET, 0) + has(CAP_OP_DATA4, 0), sample,
                  payload);
    return !filtered || op->load;
}

static bool dress_fetch(const struct sim_event *event, const struct sim_op *op,
                        struct sim_sample *sample, struct sim_payload *payload)
{
    const uint64_t registers[4] = {event->attr.config | FETCH_COMPLETE, op->address};
    sample->ip = op->address;
    put_registers(registers, 3u + has(CAP_FETCH_EXTENDED, 0), sample, payload);
    return true;
}

static int open_unit(struct sim_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        return EOPNOTSUPP;
    if (!accepts_filters(attr) || !accepts_config(attr) || !accepts_group(event) ||
        (event->pid != -1 && sim_machine()->kernel < ZS_KERNEL(6, 2)))
        return EINVAL;
    return sim_sampling_open(event, attr->type == OP_TYPE ? dress_op : dress_fetch);
}

static const struct sim_pmu ibs = {
    .priority = 10,
    .boot = boot,
    .claims = claims,
    .open = open_unit,
    .start = sim_sampling_start,
    .stop = sim_sampling_stop,
    .update = sim_sampling_update,
    .close = sim_sampling_close,
};
SIM_PMU(ibs)
