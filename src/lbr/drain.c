#include "lbr/drain.h"

#include <string.h>

#include "base/util.h"
#include "lbr/window.h"

struct drain {
    struct zs_lbr_group *group;
    struct zs_lbr_evidence *evidence;
    uint64_t counts[ZS_LBR_MEMBERS]; /* at the last anchor */
    unsigned broken;                 /* why records are missing since then */
    bool throttled;

    uint64_t hits, hits_read; /* since the snapshot program was loaded */
    unsigned cut;             /* why later hits cannot be used */

    size_t before_start, before_stop; /* how many anchors precede each of the group's positions */
};

static struct zs_lbr_anchor make_anchor(struct drain *drain, enum zs_lbr_anchor_kind kind,
                                        uint64_t ip, const uint64_t counts[ZS_LBR_MEMBERS])
{
    int64_t since[ZS_LBR_MEMBERS];
    for (size_t i = 0; i < ZS_LBR_MEMBERS; i++)
        since[i] = (int64_t)(counts[i] - drain->counts[i]);
    struct zs_lbr_anchor anchor = {
        .ip = ip,
        .kind = (uint8_t)kind,
        .counts = {.taken = since[ZS_LBR_TAKEN] - since[ZS_LBR_FAR],
                   .branches = since[ZS_LBR_BRANCHES] - since[ZS_LBR_FAR],
                   .conditional = since[ZS_LBR_CONDITIONAL],
                   .far = since[ZS_LBR_FAR]},
        .counted = !drain->broken && drain->evidence->anchors.count,
        .blame = (uint16_t)drain->broken,
    };
    memcpy(drain->counts, counts, sizeof drain->counts);
    drain->broken = drain->throttled ? ZS_LBR_THROTTLED : 0;
    return anchor;
}

static struct zs_lbr_window window_of(const struct zs_sample *sample, unsigned depth)
{
    struct zs_lbr_window window = {.count = ZS_MIN(sample->branch_count, depth)};
    for (size_t i = 0; i < window.count; i++) {
        struct zs_sample_branch branch = zs_sample_branch_at(sample, i);
        window.slots[i] = (struct zs_lbr_slot){{branch.from, branch.to},
                                               branch.speculation == ZS_SPECULATION_WRONG_PATH};
    }
    return window;
}

static struct zs_lbr_window snapshot_of(const struct drain *drain, uint64_t hit)
{
    struct zs_sample sample = {0};
    int64_t count = zs_lbr_snapshot_window(drain->group->options.snapshot, hit, &sample.branches);
    sample.branch_count = (uint32_t)ZS_MAX(count, 0);
    return window_of(&sample, drain->evidence->depth);
}

/* Counts alone are asked for no more than a window would hold. */
static bool add_windowless(struct zs_lbr_evidence *evidence, struct zs_lbr_anchor anchor,
                           unsigned blame)
{
    anchor.windowless = true;
    anchor.lengths = 1 << 0;
    anchor.counted &= anchor.counts.taken <= evidence->depth;
    anchor.blame = anchor.blame ? anchor.blame : (uint16_t)blame;
    return zs_vec_push(&evidence->anchors, anchor);
}

static enum zs_lbr_anchor_kind kind_of_hit(const struct zs_lbr_breakpoints *breakpoints,
                                           uint64_t ip)
{
    if (zs_lbr_is_exit(breakpoints, ip))
        return ZS_LBR_AT_EXIT;
    if (ip == breakpoints->return_address)
        return ZS_LBR_AT_RETURN;
    return ip == breakpoints->base ? ZS_LBR_AT_ENTRY : ZS_LBR_AT_POINT;
}

static bool has_spent_breakpoint(const struct zs_lbr_group *group, const uint64_t *counts)
{
    for (size_t i = ZS_LBR_FIRST_BREAKPOINT; i < group->fd_count; i++)
        if (counts[i] >= ZS_LBR_BREAKPOINT_HITS)
            return true;
    return false;
}

/* Hits are told from their windows by order, and the boundaries in a window rest on every hit being
 * seen. So nothing is used after a record is lost, or once a breakpoint has been stopped. */
static bool add_hit(struct drain *drain, uint64_t ip, const uint64_t counts[ZS_LBR_MEMBERS])
{
    const struct zs_lbr_breakpoints *breakpoints = &drain->group->options.breakpoints;
    if (!drain->cut)
        drain->cut = drain->hits_read < drain->hits ? drain->broken : ZS_LBR_LOST;
    if (drain->cut)
        return true;
    drain->cut = has_spent_breakpoint(drain->group, counts) ? ZS_LBR_OVERFLOW : 0;
    uint64_t hit = drain->hits_read++;
    bool switched = counts[ZS_LBR_SWITCHES] != drain->counts[ZS_LBR_SWITCHES];
    struct zs_lbr_anchor anchor = make_anchor(drain, kind_of_hit(breakpoints, ip), ip, counts);
    struct zs_lbr_window window = snapshot_of(drain, hit), earlier = snapshot_of(drain, hit - 1);
    if (window.count && !switched)
        return zs_lbr_add_hit(drain->evidence, anchor, &window, &earlier, breakpoints);
    anchor.counted = false;
    return add_windowless(drain->evidence, anchor, switched ? ZS_LBR_PREEMPTED : ZS_LBR_NO_EXIT);
}

static int add_sample(struct drain *drain, const struct zs_record *record, struct zs_error *error)
{
    const struct zs_lbr_group *group = drain->group;
    struct zs_sample sample;
    if (!zs_sample_parse(&group->sample_attr, record, &sample) || !sample.user_registers ||
        sample.read_count != group->fd_count)
        return zs_fail(error, ZS_ERR_FORMAT,
                       "the kernel wrote a branch sample that is not as asked");
    uint64_t ip = zs_load_u64(sample.user_registers), counts[ZS_LBR_MEMBERS] = {0};
    for (size_t i = 0; i < sample.read_count; i++)
        counts[i] = zs_sample_counter(&sample, i);
    if (group->options.snapshot)
        return add_hit(drain, ip, counts) ? ZS_OK : zs_fail_memory(error);

    struct zs_lbr_anchor anchor = make_anchor(drain, ZS_LBR_AT_SAMPLE, ip, counts);
    struct zs_lbr_window window = window_of(&sample, drain->evidence->depth);
    return zs_lbr_add_sample(drain->evidence, anchor, &window, group->options.period)
               ? ZS_OK
               : zs_fail_memory(error);
}

static int add_record(struct drain *drain, const struct zs_record *record, struct zs_error *error)
{
    if (record->type == PERF_RECORD_SAMPLE)
        return add_sample(drain, record, error);
    if (record->type == PERF_RECORD_LOST)
        drain->broken |= ZS_LBR_LOST;
    /* A throttled counter stands still, and on newer kernels so does the rest of its group. */
    if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE) {
        drain->throttled = record->type == PERF_RECORD_THROTTLE;
        drain->broken |= ZS_LBR_THROTTLED;
    }
    return ZS_OK;
}

static size_t largest_record(const struct zs_lbr_group *group)
{
    enum { OTHER_WORDS = 5, LOST_RECORD_WORDS = 3 }; /* header, two lengths, ABI and ip */
    size_t entries = group->options.snapshot ? 0 : group->depth;
    return (OTHER_WORDS + LOST_RECORD_WORDS + group->fd_count) * sizeof(uint64_t) +
           entries * sizeof(struct perf_branch_entry);
}

static int read_ring(struct drain *drain, struct zs_error *error)
{
    struct zs_lbr_group *group = drain->group;
    if (group->options.snapshot)
        ZS_TRY(zs_lbr_snapshot_fetch(group->options.snapshot, &drain->hits, error));
    uint64_t room = zs_ring_begin(&group->ring), position = 0;
    struct zs_record record;
    int status;
    while ((status = zs_ring_next(&group->ring, &record, error)) > 0) {
        ZS_TRY(add_record(drain, &record, error));
        if (position < group->start_position)
            drain->before_start = drain->evidence->anchors.count;
        if (position < group->stop_position)
            drain->before_stop = drain->evidence->anchors.count;
        position += record.size;
    }
    /* LOST is written only ahead of a later record, so a ring that stayed full never shows one. */
    if (room <= largest_record(group))
        drain->broken |= ZS_LBR_RING_FULL;
    if (!drain->cut && drain->hits_read < drain->hits)
        drain->broken |= drain->broken ? 0 : ZS_LBR_LOST;
    drain->broken |= drain->cut;
    return status;
}

static struct drain begin_drain(struct zs_lbr_group *group, struct zs_lbr_evidence *evidence)
{
    *evidence = (struct zs_lbr_evidence){.depth = group->depth,
                                         .jumps_filtered = group->options.branch_filter,
                                         .frozen = group->options.frozen};
    return (struct drain){.group = group, .evidence = evidence, .hits_read = group->first_hit};
}

/* Keeps the anchors from the last before the region to the first after it. */
static void span_samples(const struct drain *drain)
{
    struct zs_lbr_evidence *evidence = drain->evidence;
    size_t count = evidence->anchors.count;
    if (!drain->before_start) {
        unsigned broken = count ? evidence->anchors.items[0].blame : drain->broken;
        evidence->open_start = broken ? broken : ZS_LBR_NO_SAMPLE;
    }
    if (drain->before_stop == count && count)
        evidence->open_end = drain->broken ? drain->broken : ZS_LBR_NO_EXIT;
    size_t first = drain->before_start ? drain->before_start - 1 : 0;
    evidence->anchors.count = ZS_MIN(drain->before_stop + 1, count) - first;
    if (first)
        memmove(evidence->anchors.items, evidence->anchors.items + first,
                evidence->anchors.count * sizeof *evidence->anchors.items);
}

static void span_hits(const struct drain *drain)
{
    struct zs_lbr_evidence *evidence = drain->evidence;
    uint64_t counts[ZS_LBR_MEMBERS];
    evidence->open_end = drain->broken;
    /* A group that was evicted has stopped its breakpoints too. */
    if (!zs_lbr_group_read(drain->group, counts) ||
        (!evidence->anchors.count && drain->group->options.breakpoints.call_site))
        evidence->open_end |= ZS_LBR_NO_EXIT;
}

int zs_lbr_drain_own(struct zs_lbr_group *group, struct zs_lbr_evidence *evidence,
                     struct zs_error *error)
{
    struct drain drain = begin_drain(group, evidence);
    ZS_TRY(read_ring(&drain, error));
    if (group->options.snapshot)
        span_hits(&drain);
    else
        span_samples(&drain);
    return ZS_OK;
}

int zs_lbr_drain_stopped(struct zs_lbr_group *group, struct zs_lbr_stops stops,
                         struct zs_lbr_evidence *evidence, struct zs_error *error)
{
    struct drain drain = begin_drain(group, evidence);
    evidence->return_address = stops.return_address;
    if (!zs_vec_push(&evidence->anchors, (struct zs_lbr_anchor){.ip = stops.start}))
        return zs_fail_memory(error);
    ZS_TRY(read_ring(&drain, error));

    uint64_t counts[ZS_LBR_MEMBERS];
    if (!stops.end || !zs_lbr_group_read(group, counts)) {
        evidence->open_end = drain.broken ? drain.broken : ZS_LBR_NO_EXIT;
        return ZS_OK;
    }
    if (evidence->anchors.items[evidence->anchors.count - 1].kind == ZS_LBR_AT_RETURN)
        return ZS_OK;
    /* The stop was a task switch, which cleared the stack. */
    struct zs_lbr_anchor last =
        make_anchor(&drain, stops.end == stops.return_address ? ZS_LBR_AT_RETURN : ZS_LBR_AT_POINT,
                    stops.end, counts);
    unsigned blame = evidence->anchors.count > 1 ? ZS_LBR_NO_EXIT : ZS_LBR_NO_SAMPLE;
    return add_windowless(evidence, last, blame) ? ZS_OK : zs_fail_memory(error);
}
