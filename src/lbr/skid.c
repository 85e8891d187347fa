#include "lbr/skid.h"

#include "base/util.h"
#include "lbr/drain.h"
#include "lbr/ladder.h"

/* rr allows for a skid of 10,000 branches on Zen. */
enum { MOST_SAMPLES = 32, MOST_SKID = 10000, RUNGS = 16, RING_SIZE = 32 << 10 };

static bool is_on_ladder(uint64_t address)
{
    return (uintptr_t)zs_lbr_ladder_end - address <= RUNGS * ZS_LBR_RUNG_SIZE;
}

/* One missing rung could be an entry that the kernel deleted. */
static bool lags(const struct zs_lbr_evidence *evidence, const struct zs_lbr_anchor *anchor)
{
    const struct zs_lbr_edge *newest = zs_lbr_window_of(evidence, anchor);
    return newest && is_on_ladder(anchor->ip) && is_on_ladder(newest->to) &&
           anchor->ip - newest->to > ZS_LBR_RUNG_SIZE;
}

static int compare_numbers(const void *left, const void *right)
{
    return ZS_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static struct zs_lbr_skid summarize(const struct zs_lbr_evidence *evidence)
{
    struct zs_lbr_skid skid = {0};
    uint64_t skids[MOST_SAMPLES];
    zs_vec_each (anchor, &evidence->anchors) {
        skid.frozen |= lags(evidence, anchor);
        if (anchor->counted && skid.samples < MOST_SAMPLES)
            skids[skid.samples++] = (uint64_t)ZS_MAX(anchor->counts.taken - ZS_LBR_LEAST_PERIOD, 0);
    }
    if (!skid.samples)
        return skid;
    qsort(skids, skid.samples, sizeof skids[0], compare_numbers);
    skid.least = skids[0];
    skid.median = skids[skid.samples / 2];
    skid.most = skids[skid.samples - 1];
    return skid;
}

int zs_lbr_measure_skid(const struct zs_host *host, unsigned samples, struct zs_lbr_skid *skid,
                        struct zs_error *error)
{
    struct zs_lbr_group group;
    struct zs_lbr_group_options options = {.period = ZS_LBR_LEAST_PERIOD, .data_size = RING_SIZE};
    ZS_TRY(zs_lbr_group_open(&group, host, &options, error));
    samples = ZS_MIN(samples, MOST_SAMPLES);
    uint64_t bytes = samples * group.depth * sizeof(struct perf_branch_entry);
    zs_lbr_group_enable(&group);
    for (unsigned taken = 0; taken < samples * MOST_SKID && zs_lbr_group_head(&group) < bytes;
         taken += RUNGS)
        zs_lbr_ladder_run(RUNGS);
    zs_lbr_group_disable(&group);

    struct zs_lbr_evidence evidence;
    int status = zs_lbr_drain_own(&group, &evidence, error);
    *skid = summarize(&evidence);
    zs_lbr_evidence_free(&evidence);
    zs_lbr_group_close(&group, false);
    return status;
}
