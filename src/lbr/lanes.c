#include "lbr/lanes.h"

#include "base/util.h"
#include "lbr/msr.h"
#include "lbr/skid.h"

const char *zs_lbr_lane_name(enum zs_lbr_lane lane)
{
    return lane == ZS_LBR_SNAPSHOT ? "lbr-snapshot" : lane == ZS_LBR_MSR ? "lbr-msr" : "lbr";
}

static int apply_levers(struct zs_lbr_lanes *lanes, struct zs_error *error)
{
    struct zs_lbr_options *options = &lanes->options;
    if (options->data_size > ZS_LBR_MAX_DATA_SIZE)
        return zs_fail(error, ZS_ERR_ARGUMENT, "data_size is above its limit of 1 GiB");
    uint64_t wanted = options->data_size ? options->data_size : ZS_LBR_DEFAULT_DATA_SIZE;
    for (options->data_size = ZS_PAGE_SIZE; options->data_size < wanted;)
        options->data_size *= 2;

    lanes->host.branch_depth = ZS_MIN(lanes->host.branch_depth, ZS_LBR_MAX_DEPTH);
    options->period = ZS_MIN(options->period, zs_lbr_longest_period(lanes->host.branch_depth));
    return ZS_OK;
}

static int try_group(const struct zs_lbr_lanes *lanes, uint64_t period, struct zs_error *error)
{
    struct zs_lbr_group group;
    struct zs_lbr_group_options options = {.period = period, .data_size = lanes->options.data_size};
    ZS_TRY(zs_lbr_group_open(&group, &lanes->host, &options, error));
    zs_lbr_group_close(&group, false);
    return ZS_OK;
}

/* The kernel's age is asked first, since no privilege would make up for it. */
static int try_snapshot(struct zs_lbr_lanes *lanes, struct zs_error *error)
{
    ZS_TRY(try_group(lanes, 0, error));
    ZS_TRY(zs_lbr_snapshot_load(&lanes->snapshot, &lanes->host, lanes->host.branch_depth, error));
    return zs_lbr_group_try_snapshot(&lanes->snapshot, &lanes->host, error);
}

static int open_without_snapshot(struct zs_lbr_lanes *lanes, const struct zs_lbr_options *options,
                                 struct zs_error *error)
{
    *lanes = (struct zs_lbr_lanes){.options = *options, .snapshot = ZS_LBR_NO_SNAPSHOT};
    zs_host_probe(&lanes->host);
    ZS_TRY(apply_levers(lanes, error));
    if (options->lane == ZS_LBR_MSR)
        return zs_lbr_msr_available(&lanes->host, error);
    ZS_TRY(zs_host_offers(&lanes->host, ZS_FACILITY_LBR, error));
    return try_group(lanes, ZS_LBR_LEAST_PERIOD, error);
}

int zs_lbr_lanes_open(struct zs_lbr_lanes *lanes, const struct zs_lbr_options *options,
                      struct zs_error *error)
{
    ZS_TRY(open_without_snapshot(lanes, options, error));
    if (zs_lbr_prefers_snapshot(options))
        lanes->can_snapshot = try_snapshot(lanes, NULL) == ZS_OK;
    return ZS_OK;
}

void zs_lbr_lanes_close(struct zs_lbr_lanes *lanes)
{
    zs_lbr_snapshot_close(&lanes->snapshot);
}

int zs_lbr_available(enum zs_lbr_lane lane, struct zs_error *error)
{
    struct zs_lbr_lanes lanes;
    struct zs_lbr_options options = {.lane = lane, .data_size = ZS_PAGE_SIZE};
    int status = open_without_snapshot(&lanes, &options, error);
    if (status == ZS_OK && lane == ZS_LBR_SNAPSHOT)
        status = try_snapshot(&lanes, error);
    zs_lbr_lanes_close(&lanes);
    return status;
}

int zs_lbr_lanes_arm_snapshots(const struct zs_lbr_lanes *lanes, struct zs_lbr_group *group,
                               pid_t tid, struct zs_lbr_snapshot *snapshot,
                               const struct zs_lbr_breakpoints *breakpoints, struct zs_error *error)
{
    struct zs_lbr_group_options options = {.tid = tid,
                                           .data_size = lanes->options.data_size,
                                           .branch_filter = lanes->options.branch_filter,
                                           .snapshot = snapshot,
                                           .breakpoints = *breakpoints};
    return zs_lbr_group_open(group, &lanes->host, &options, error);
}

/* One sample nearly always shows a freeze. It takes more to believe that there is none. */
static int learn_skid(struct zs_lbr_lanes *lanes, struct zs_error *error)
{
    enum { ENOUGH_SAMPLES = 8 };
    struct zs_lbr_skid skid = {0};
    if (lanes->host.cpu.features & ZS_CPU_LBR_FREEZE) {
        ZS_TRY(zs_lbr_measure_skid(&lanes->host, 1, &skid, error));
        if (!skid.frozen)
            ZS_TRY(zs_lbr_measure_skid(&lanes->host, ENOUGH_SAMPLES, &skid, error));
    }
    lanes->knows_skid = true;
    lanes->frozen = skid.frozen;
    return ZS_OK;
}

/* A frozen stack holds nothing past the overflow, so that had best come late. One that runs on
 * gives the most overlap if it comes early. */
int zs_lbr_lanes_arm_sampling(struct zs_lbr_lanes *lanes, struct zs_lbr_group *group, pid_t tid,
                              struct zs_error *error)
{
    if (!lanes->knows_skid)
        ZS_TRY(learn_skid(lanes, error));
    uint64_t period = lanes->options.period;
    if (!period && lanes->frozen)
        period = zs_lbr_longest_period(lanes->host.branch_depth);
    struct zs_lbr_group_options options = {.tid = tid,
                                           .data_size = lanes->options.data_size,
                                           .branch_filter = lanes->options.branch_filter,
                                           .period = ZS_MAX(period, ZS_LBR_LEAST_PERIOD),
                                           .frozen = lanes->frozen};
    return zs_lbr_group_open(group, &lanes->host, &options, error);
}
