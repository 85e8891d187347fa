#include "lbr/lanes.h"

#include "base/util.h"
#include "lbr/msr.h"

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

    /* The return from each interrupt takes one slot. */
    lanes->host.branch_depth = ZS_MIN(lanes->host.branch_depth, ZS_LBR_MAX_DEPTH);
    uint64_t longest = ZS_MAX(lanes->host.branch_depth, 2) - 1;
    options->period = ZS_MIN(ZS_MAX(options->period, 1), longest);
    return ZS_OK;
}

static int try_snapshot(struct zs_lbr_lanes *lanes, struct zs_error *error)
{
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
    struct zs_lbr_group group;
    ZS_TRY(zs_lbr_lanes_arm(lanes, &group, 0, (struct zs_lbr_snapshots){0}, error));
    zs_lbr_group_close(&group, false);
    return ZS_OK;
}

int zs_lbr_lanes_open(struct zs_lbr_lanes *lanes, const struct zs_lbr_options *options,
                      struct zs_error *error)
{
    ZS_TRY(open_without_snapshot(lanes, options, error));
    if (options->lane == ZS_LBR_AUTO || options->lane == ZS_LBR_SNAPSHOT)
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

int zs_lbr_lanes_arm(const struct zs_lbr_lanes *lanes, struct zs_lbr_group *group, pid_t tid,
                     struct zs_lbr_snapshots snapshots, struct zs_error *error)
{
    const struct zs_lbr_group_options sampled = {.tid = tid,
                                                 .period = lanes->options.period,
                                                 .data_size = lanes->options.data_size,
                                                 .branch_filter = lanes->options.branch_filter};
    if (snapshots.program) {
        struct zs_lbr_group_options options = sampled;
        options.snapshots = snapshots;
        if (lanes->options.lane == ZS_LBR_SNAPSHOT)
            options.period = 0;
        if (zs_lbr_group_open(group, &lanes->host, &options, NULL) == ZS_OK)
            return ZS_OK;
    }
    return zs_lbr_group_open(group, &lanes->host, &sampled, error);
}
