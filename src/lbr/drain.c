#include "lbr/drain.h"

#include <string.h>

#include "base/util.h"

/* The kernel never loads a counter with fewer events. */
enum { LEAST_INTERVAL = 2 };

struct drain {
    struct zs_lbr_group *group;
    struct zs_lbr_evidence *evidence;
    bool freezes;

    /* The kernel's own arithmetic, repeated to learn where each overflow fell. */
    int64_t period_left;
    uint64_t loaded_at, far_at_load;
    bool phase_lost;

    unsigned broken; /* for the next anchor */
    unsigned losses; /* over the whole ring */
    bool throttled;
    uint64_t switches, hits, snapshots;
    size_t entry_hits, exit_hits;
    size_t before_start, before_stop; /* how many anchors precede each of the group's positions */
};

/* With the freeze feature the stack stops at the overflow, while the counters run on. */
static uint64_t branches_past_overflow(const struct drain *drain, const uint64_t *counts)
{
    uint64_t interval =
        drain->phase_lost ? LEAST_INTERVAL : (uint64_t)ZS_MAX(drain->period_left, LEAST_INTERVAL);
    /* If far transfers are counted at all, the latest was the entry into the kernel. */
    interval += counts[ZS_LBR_FAR] != drain->far_at_load;
    uint64_t elapsed = counts[ZS_LBR_TAKEN] - drain->loaded_at;
    return drain->freezes && drain->group->options.period && elapsed > interval ? elapsed - interval
                                                                                : 0;
}

static void reload_period(struct drain *drain, const uint64_t *counts)
{
    int64_t period = (int64_t)drain->group->options.period;
    drain->period_left -= (int64_t)(counts[ZS_LBR_TAKEN] - drain->loaded_at);
    drain->loaded_at = counts[ZS_LBR_TAKEN];
    drain->far_at_load = counts[ZS_LBR_FAR];
    /* A task switch can reload the counter unseen, and this is how that shows. */
    drain->phase_lost |= drain->period_left <= -period || drain->period_left > 0;
    drain->period_left += period;
}

static struct zs_lbr_anchor make_anchor(struct drain *drain, enum zs_lbr_anchor_kind kind,
                                        uint64_t ip, const uint64_t counts[ZS_LBR_MEMBERS])
{
    uint64_t unrecorded = branches_past_overflow(drain, counts);
    struct zs_lbr_anchor anchor = {
        .ip = ip,
        .kind = (uint8_t)kind,
        .taken = counts[ZS_LBR_TAKEN] - counts[ZS_LBR_FAR],
        .not_taken = counts[ZS_LBR_BRANCHES] - counts[ZS_LBR_TAKEN],
        .conditional = counts[ZS_LBR_CONDITIONAL],
        .first_edge = drain->evidence->edges.count,
        .unrecorded = (uint8_t)unrecorded,
        .broken = (uint16_t)(drain->broken | (unrecorded > UINT8_MAX ? ZS_LBR_OVERFLOW : 0)),
    };
    drain->broken = drain->throttled ? ZS_LBR_THROTTLED : 0;
    return anchor;
}

/* With no window, every branch since the last anchor is unrecorded, and only the counts speak. */
static void leave_windowless(const struct drain *drain, struct zs_lbr_anchor *anchor,
                             unsigned blame)
{
    anchor->unrecorded = (uint8_t)drain->evidence->depth;
    anchor->stale_tail = true;
    anchor->blame = (uint16_t)blame;
}

static bool add_window(struct drain *drain, struct zs_lbr_anchor *anchor,
                       const struct zs_sample *sample)
{
    size_t delivered = 0;
    for (; delivered < ZS_MIN(sample->branch_count, ZS_LBR_MAX_DEPTH); delivered++) {
        struct zs_sample_branch branch = zs_sample_branch_at(sample, delivered);
        struct zs_lbr_edge edge = {branch.from, branch.to};
        if (!edge.from)
            break;
        drain->evidence->returns_leave_no_hole |= !zs_lbr_is_user_edge(edge);
        if (branch.speculation == ZS_SPECULATION_WRONG_PATH || !zs_lbr_is_user_edge(edge))
            continue;
        if (!zs_vec_push(&drain->evidence->edges, edge))
            return false;
        anchor->edge_count++;
    }
    anchor->sure_count = anchor->edge_count;
    anchor->vacant = (uint8_t)(drain->evidence->depth - ZS_MIN(delivered, drain->evidence->depth));
    return true;
}

/* When the kernel deletes entries from a snapshot, copies of the oldest one fill the tail. */
static void doubt_repeated_tail(const struct zs_lbr_evidence *evidence,
                                struct zs_lbr_anchor *anchor)
{
    anchor->stale_tail = true;
    while (anchor->sure_count > 1) {
        const struct zs_lbr_edge *oldest =
            &evidence->edges.items[anchor->first_edge + anchor->sure_count - 1];
        if (memcmp(oldest, oldest - 1, sizeof *oldest) != 0)
            break;
        anchor->sure_count--;
        anchor->vacant++;
    }
}

static bool add_snapshot(struct drain *drain, struct zs_lbr_anchor *anchor, uint64_t switches)
{
    uint64_t hit = drain->group->first_hit + drain->snapshots++;
    struct zs_sample window = {0};
    int64_t count =
        zs_lbr_snapshot_window(drain->group->options.snapshots.program, hit, &window.branches);
    /* After a switch, entries of an earlier snapshot follow the few new ones without a mark. */
    if (switches != drain->switches) {
        leave_windowless(drain, anchor, ZS_LBR_PREEMPTED);
    } else if (count <= 0 || drain->losses || hit >= drain->hits) {
        leave_windowless(drain, anchor, drain->losses ? drain->losses : ZS_LBR_NO_EXIT);
    } else {
        window.branch_count = (uint32_t)count;
        if (!add_window(drain, anchor, &window))
            return false;
        doubt_repeated_tail(drain->evidence, anchor);
    }
    return true;
}

static int add_sample(struct drain *drain, const struct zs_record *record, struct zs_error *error)
{
    const struct zs_lbr_group *group = drain->group;
    bool interrupt = zs_record_event_id(&group->sample_attr, record) == group->leader_id;
    struct zs_sample sample;
    if (!zs_sample_parse(interrupt ? &group->sample_attr : &group->breakpoint_attr, record,
                         &sample) ||
        !sample.user_registers || sample.read_count != group->fd_count)
        return zs_fail(error, ZS_ERR_FORMAT,
                       "the kernel wrote a branch sample that is not as asked");
    uint64_t ip = zs_load_u64(sample.user_registers), counts[ZS_LBR_MEMBERS] = {0};
    for (size_t i = 0; i < sample.read_count; i++)
        counts[i] = zs_sample_counter(&sample, i);

    enum zs_lbr_anchor_kind kind = interrupt                             ? ZS_LBR_AT_INTERRUPT
                                   : ip == group->options.snapshots.exit ? ZS_LBR_AT_EXIT
                                                                         : ZS_LBR_AT_ENTRY;
    struct zs_lbr_anchor anchor = make_anchor(drain, kind, ip, counts);
    bool fits = interrupt ? add_window(drain, &anchor, &sample)
                          : add_snapshot(drain, &anchor, counts[ZS_LBR_SWITCHES]);
    if (interrupt) {
        reload_period(drain, counts);
        drain->evidence->returns_leave_no_hole |= !anchor.vacant;
    }
    drain->switches = counts[ZS_LBR_SWITCHES];
    drain->entry_hits += kind == ZS_LBR_AT_ENTRY;
    drain->exit_hits += kind == ZS_LBR_AT_EXIT;
    return fits && zs_vec_push(&drain->evidence->anchors, anchor) ? ZS_OK : zs_fail_memory(error);
}

static int add_record(struct drain *drain, const struct zs_record *record, struct zs_error *error)
{
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        return add_sample(drain, record, error);
    case PERF_RECORD_LOST:
        drain->losses |= ZS_LBR_LOST;
        drain->broken |= ZS_LBR_LOST;
        break;
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
        /* A throttled counter stands still, so counts mean nothing across the pause. */
        drain->throttled = record->type == PERF_RECORD_THROTTLE;
        drain->broken |= ZS_LBR_THROTTLED;
        break;
    default:
        return ZS_OK;
    }
    drain->phase_lost = true;
    return ZS_OK;
}

static size_t largest_record(const struct drain *drain)
{
    enum { OTHER_WORDS = 6, LOST_RECORD_WORDS = 3 }; /* header, id, two lengths, ABI and ip */
    return (OTHER_WORDS + LOST_RECORD_WORDS + drain->group->fd_count) * sizeof(uint64_t) +
           drain->evidence->depth * sizeof(struct perf_branch_entry);
}

static int read_ring(struct drain *drain, struct zs_error *error)
{
    struct zs_lbr_group *group = drain->group;
    if (group->options.snapshots.program)
        ZS_TRY(zs_lbr_snapshot_fetch(group->options.snapshots.program, &drain->hits, error));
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
    if (room <= largest_record(drain)) {
        drain->losses |= ZS_LBR_RING_FULL;
        drain->broken |= ZS_LBR_RING_FULL;
    }
    return status;
}

static struct drain begin_drain(struct zs_lbr_group *group, const struct zs_host *host,
                                struct zs_lbr_evidence *evidence)
{
    *evidence = (struct zs_lbr_evidence){.depth = host->branch_depth,
                                         .jumps_filtered = group->options.branch_filter};
    return (struct drain){.group = group,
                          .evidence = evidence,
                          .freezes = host->cpu.features & ZS_CPU_LBR_FREEZE,
                          .period_left = (int64_t)group->options.period};
}

static void keep_anchors(struct zs_lbr_evidence *evidence, size_t first, size_t end)
{
    if (first < end)
        memmove(evidence->anchors.items, evidence->anchors.items + first,
                (end - first) * sizeof *evidence->anchors.items);
    evidence->anchors.count = first < end ? end - first : 0;
}

/* The breakpoints bound the region exactly, provided that none of their hits went unseen. */
static bool span_breakpoints(struct drain *drain)
{
    struct zs_lbr_evidence *evidence = drain->evidence;
    const struct zs_lbr_anchor *anchors = evidence->anchors.items;
    size_t first = 0, end = evidence->anchors.count;
    while (first < end && anchors[first].kind == ZS_LBR_AT_INTERRUPT)
        first++;
    while (first < end && anchors[end - 1].kind == ZS_LBR_AT_INTERRUPT)
        end--;
    if (first == end || anchors[first].ip != drain->group->options.snapshots.entry ||
        anchors[end - 1].kind != ZS_LBR_AT_EXIT ||
        drain->hits - drain->group->first_hit != drain->snapshots ||
        ZS_MAX(drain->entry_hits, drain->exit_hits) >= ZS_LBR_BREAKPOINT_HITS)
        return false;
    keep_anchors(evidence, first, end);
    evidence->ends_at_exit = true;
    return true;
}

static void span_samples(struct drain *drain)
{
    struct zs_lbr_evidence *evidence = drain->evidence;
    size_t count = evidence->anchors.count;
    if (!drain->before_start) {
        unsigned broken = count ? evidence->anchors.items[0].broken : drain->broken;
        evidence->open_start = broken ? broken : ZS_LBR_NO_SAMPLE;
    }
    if (drain->before_stop == count && count)
        evidence->open_end = drain->broken ? drain->broken : ZS_LBR_NO_EXIT;
    keep_anchors(evidence, drain->before_start ? drain->before_start - 1 : 0,
                 ZS_MIN(drain->before_stop + 1, count));
}

/* Snapshots alone, which do not bound the region. */
static void span_what_there_is(struct drain *drain)
{
    struct zs_lbr_evidence *evidence = drain->evidence;
    if (!evidence->anchors.count ||
        evidence->anchors.items[0].ip != drain->group->options.snapshots.entry)
        evidence->open_start = drain->losses ? drain->losses : ZS_LBR_NO_SAMPLE;
    if (ZS_MAX(drain->entry_hits, drain->exit_hits) >= ZS_LBR_BREAKPOINT_HITS)
        evidence->open_end = ZS_LBR_OVERFLOW;
    else if (evidence->anchors.count)
        evidence->open_end = drain->losses ? drain->losses : ZS_LBR_NO_EXIT;
}

int zs_lbr_drain_own(struct zs_lbr_group *group, const struct zs_host *host,
                     struct zs_lbr_evidence *evidence, struct zs_error *error)
{
    struct drain drain = begin_drain(group, host, evidence);
    ZS_TRY(read_ring(&drain, error));
    uint64_t counts[ZS_LBR_MEMBERS];
    /* A group that was evicted has stopped its breakpoints too. */
    if (group->options.snapshots.program && zs_lbr_group_read(group, counts) &&
        span_breakpoints(&drain))
        return ZS_OK;
    if (group->options.period)
        span_samples(&drain);
    else
        span_what_there_is(&drain);
    return ZS_OK;
}

int zs_lbr_drain_stopped(struct zs_lbr_group *group, const struct zs_host *host, uint64_t start,
                         uint64_t end, bool returned, struct zs_lbr_evidence *evidence,
                         struct zs_error *error)
{
    struct drain drain = begin_drain(group, host, evidence);
    if (!zs_vec_push(&evidence->anchors, (struct zs_lbr_anchor){.ip = start}))
        return zs_fail_memory(error);
    ZS_TRY(read_ring(&drain, error));
    /* Here the breakpoint is on the return address. */
    zs_vec_each (anchor, &evidence->anchors)
        if (anchor->kind == ZS_LBR_AT_EXIT)
            anchor->kind = ZS_LBR_AT_RETURN;

    uint64_t counts[ZS_LBR_MEMBERS];
    if (!end || !zs_lbr_group_read(group, counts)) {
        evidence->open_end = drain.broken ? drain.broken : ZS_LBR_NO_EXIT;
        return ZS_OK;
    }
    /* The stop was a task switch, which cleared the stack. */
    struct zs_lbr_anchor last =
        make_anchor(&drain, returned ? ZS_LBR_AT_RETURN : ZS_LBR_AT_INTERRUPT, end, counts);
    leave_windowless(&drain, &last,
                     evidence->anchors.count > 1 ? ZS_LBR_NO_EXIT : ZS_LBR_NO_SAMPLE);
    return zs_vec_push(&evidence->anchors, last) ? ZS_OK : zs_fail_memory(error);
}
