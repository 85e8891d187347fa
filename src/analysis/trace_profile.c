/* From a tally of records to instructions, blocks, branch directions and edges. */
#include "analysis/trace_profile.h"

#include <string.h>

#include "base/large.h"
#include "base/util.h"

enum { PAIRS_AHEAD = 16 };

struct directions {
    uint64_t taken, not_taken;
};

struct counter {
    const struct zs_recording *recording;
    const struct zs_query *query;
    /* By id. A coarse profile has no directions. */
    uint64_t *entries;
    struct directions *directions;
    struct zs_profile *profile;
    bool wants_edges, out_of_memory;
};

static bool falls_through(const struct zs_trace_info *info, uint32_t from, uint32_t to)
{
    return info->insns[from].address + info->insns[from].length == info->insns[to].address;
}

static bool keeps(const struct counter *counter, uint32_t id)
{
    const struct zs_recording *recording = counter->recording;
    return zs_program_keeps(recording->program, counter->query, recording->functions[id],
                            zs_recording_address(recording, id));
}

static void count_branch(struct counter *counter, uint32_t from, uint32_t to, uint64_t count)
{
    const struct zs_recording *recording = counter->recording;
    if (recording->info->insns[from].flow == ZS_FLOW_CONDITIONAL) {
        if (falls_through(recording->info, from, to)) {
            counter->directions[from].not_taken += count;
            return;
        }
        counter->directions[from].taken += count;
    }
    if (!counter->wants_edges || (!keeps(counter, from) && !keeps(counter, to)))
        return;
    struct zs_edge edge = {zs_recording_address(recording, from),
                           zs_recording_address(recording, to),
                           count,
                           recording->functions[from],
                           recording->functions[to],
                           0,
                           0};
    counter->out_of_memory |= !zs_vec_push(&counter->profile->edges, edge);
}

static void count_transfer(struct counter *counter, uint32_t from, uint32_t to, uint64_t count)
{
    const struct zs_trace_info *info = counter->recording->info;
    bool is_insn = !(from & ZS_MARKER_BIT);
    bool branches = is_insn && zs_flow_is_branch(info->insns[from].flow);
    if (branches || !is_insn || !falls_through(info, from, to))
        counter->entries[to] += count;
    if (branches && counter->directions)
        count_branch(counter, from, to, count);
}

/* A signal that comes just after a branch hides where the branch went until its handler returns. */
struct stitcher {
    struct counter *counter;
    uint32_t thread, previous, resumed;
    ZS_VEC(uint32_t) interrupted;
};

static int stitch(void *context, uint32_t thread, const struct zs_run *run,
                  const struct zs_cursor *cursor)
{
    (void)cursor;
    struct stitcher *stitcher = context;
    const struct zs_trace_info *info = stitcher->counter->recording->info;
    if (thread != stitcher->thread) {
        stitcher->thread = thread;
        stitcher->previous = stitcher->resumed = ZS_WORD_NONE;
        stitcher->interrupted.count = 0;
    }
    uint32_t resumed = stitcher->resumed;
    stitcher->resumed = ZS_WORD_NONE;
    if (run->count) {
        if (resumed != ZS_WORD_NONE && zs_flow_is_branch(info->insns[resumed].flow))
            count_branch(stitcher->counter, resumed, run->first, 1);
        stitcher->previous = run->first + run->count - 1;
        return ZS_OK;
    }
    if (run->marker == ZS_MARKER_SIGNAL)
        stitcher->counter->out_of_memory |=
            !zs_vec_push(&stitcher->interrupted, stitcher->previous);
    else if (run->marker == ZS_MARKER_SIGRETURN && stitcher->interrupted.count)
        stitcher->resumed = stitcher->interrupted.items[--stitcher->interrupted.count];
    stitcher->previous = stitcher->resumed;
    return ZS_OK;
}

static bool hides_branch(const struct zs_trace_info *info, const struct zs_pair *pair)
{
    return (pair->first & ~(uint32_t)UINT8_MAX) == zs_marker_word(ZS_MARKER_SIGNAL, 0) &&
           !(pair->previous & ZS_MARKER_BIT) && zs_flow_is_branch(info->insns[pair->previous].flow);
}

static void fetch_ahead(const struct counter *counter, const struct zs_pair *pair)
{
    const struct zs_trace_insn *insns = counter->recording->info->insns;
    if (!zs_word_is_marker(pair->first))
        __builtin_prefetch(&counter->entries[pair->first]);
    if (zs_word_is_marker(pair->first | pair->previous))
        return;
    __builtin_prefetch(&insns[pair->previous]);
    __builtin_prefetch(&insns[pair->first]);
}

static int count_flows(struct counter *counter, const struct zs_tally *tally,
                       struct zs_error *error)
{
    const struct zs_trace_info *info = counter->recording->info;
    for (uint32_t id = 0; id < info->insn_count; id++)
        if (tally->counts[id] > tally->stops[id])
            count_transfer(counter, id, id + 1, tally->counts[id] - tally->stops[id]);
    bool hidden = false;
    for (const struct zs_pair *pair = tally->pairs; pair != tally->pairs + tally->pair_count;
         pair++) {
        fetch_ahead(counter,
                    pair + ZS_MIN(PAIRS_AHEAD, tally->pairs + tally->pair_count - 1 - pair));
        if (pair->first & ZS_MARKER_BIT)
            hidden |= hides_branch(info, pair);
        else
            count_transfer(counter, pair->previous, pair->first, pair->count);
    }
    if (!hidden || !counter->wants_edges)
        return ZS_OK;
    struct stitcher stitcher = {.counter = counter, .thread = ZS_ALL_THREADS};
    int status =
        zs_recording_each_run(counter->recording, counter->query, stitch, &stitcher, error);
    zs_vec_free(&stitcher.interrupted);
    return status;
}

static void add_site(struct counter *counter, uint32_t id, uint64_t cost)
{
    const struct zs_recording *recording = counter->recording;
    struct directions directions =
        counter->directions ? counter->directions[id] : (struct directions){0};
    struct zs_site site = {
        .address = zs_recording_address(recording, id),
        .module = zs_recording_module(recording, id),
        .function = recording->functions[id],
        .count = cost,
        .entries = counter->entries[id],
        .taken = directions.taken,
        .not_taken = directions.not_taken,
        .length = recording->info->insns[id].length,
    };
    memcpy(site.bytes, zs_trace_insn_bytes(recording->info, id), site.length);
    counter->out_of_memory |= !zs_vec_push(&counter->profile->sites, site);
}

/* Ids in a row that ran, and belong to one function. */
struct stretch {
    uint32_t function, first, end;
};

static int by_function(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    return ZS_COMPARE(a->function, b->function);
}

static void add_stretch(struct counter *counter, const struct stretch *stretch,
                        const uint64_t *costs)
{
    for (uint32_t first = stretch->first, end; first < stretch->end; first = end) {
        uint64_t cost = costs[first];
        for (end = first + 1; !counter->directions && end < stretch->end && !counter->entries[end];
             end++)
            cost += costs[end];
        add_site(counter, first, cost);
    }
}

/* An instruction is in many paths. Merging them a function at a time keeps that in the cache. */
static void add_sites(struct counter *counter, const struct zs_tally *tally, const uint64_t *costs)
{
    const uint32_t *functions = counter->recording->functions;
    ZS_VEC(struct stretch) stretches = {0};
    for (uint32_t id = 0, count = counter->recording->info->insn_count; id < count;) {
        struct stretch stretch = {functions[id], id, id};
        while (stretch.end < count && tally->counts[stretch.end] &&
               functions[stretch.end] == stretch.function)
            stretch.end++;
        if (stretch.end > id)
            counter->out_of_memory |= !zs_vec_push(&stretches, stretch);
        id = ZS_MAX(stretch.end, id + 1);
    }
    zs_vec_sort(&stretches, by_function);
    size_t unmerged = counter->profile->sites.count;
    for (size_t i = 0; i < stretches.count; i++) {
        const struct stretch *stretch = &stretches.items[i];
        add_stretch(counter, stretch, costs);
        if (i + 1 < stretches.count && stretch[1].function == stretch->function)
            continue;
        zs_profile_merge_sites_from(counter->profile, unmerged);
        unmerged = counter->profile->sites.count;
    }
    zs_vec_free(&stretches);
}

static int count_recording(const struct zs_recording *recording, const struct zs_query *query,
                           unsigned parts, struct zs_profile *profile, struct zs_error *error)
{
    /* These filters go by the instruction. */
    bool is_coarse = parts & ZS_PROFILE_COARSE && !query->sources.count && !query->inlines;
    struct zs_tally_options options = {query->thread, query->last, query->progress, is_coarse};
    struct zs_tally tally = {0};
    ZS_TRY((query->function && query->callees) || query->has_call
               ? zs_recording_tally_callees(recording, query, &tally, error)
               : zs_tally_count(recording->reader, &options, &tally, error));
    struct counter counter = {.recording = recording,
                              .query = query,
                              .profile = profile,
                              .wants_edges = parts & ZS_PROFILE_EDGES};
    size_t ids = (size_t)recording->info->insn_count + 1;
    counter.entries = zs_large(calloc(ids, sizeof *counter.entries), ids * sizeof *counter.entries);
    if (!is_coarse)
        counter.directions =
            zs_large(calloc(ids, sizeof *counter.directions), ids * sizeof *counter.directions);
    int status = counter.entries && (is_coarse || counter.directions)
                     ? count_flows(&counter, &tally, error)
                     : zs_fail_memory(error);
    uint64_t *costs = tally.counts;
    if (status == ZS_OK && query->wall) {
        /* The flows have been counted, so the stops are spent. */
        costs = memset(tally.stops, 0, ids * sizeof *costs);
        status = zs_recording_weigh(recording, query, costs, error);
    }
    if (status == ZS_OK)
        add_sites(&counter, &tally, costs);
    free(counter.entries);
    free(counter.directions);
    zs_tally_free(&tally);
    return counter.out_of_memory ? zs_fail_memory(error) : status;
}

int zs_traces_check_sources(const struct zs_traces *traces, struct zs_error *error)
{
    if (!zs_program_query(traces->program)->sources.count)
        return ZS_OK;
    for (const struct zs_recording *one = traces->all; one < traces->all + traces->count; one++)
        for (uint32_t id = 0; id < one->info->insn_count; id++)
            zs_program_is_in_sources(traces->program, zs_recording_module(one, id),
                                     zs_recording_address(one, id));
    return zs_program_check_sources(traces->program, error);
}

int zs_traces_profile(const struct zs_traces *traces, const struct zs_query *query, unsigned parts,
                      struct zs_profile *profile, struct zs_error *error)
{
    *profile = (struct zs_profile){
        .program = traces->program,
        .evidence = ZS_EVIDENCE_EXACT,
        .unit = query->wall ? "wall_ns" : "instructions",
        .has_tree = parts & ZS_PROFILE_TREE,
        .tree.by_site = parts & (ZS_PROFILE_CALL_SITES | ZS_PROFILE_CALL_ORDER),
        .tree.joins_neighbours = parts & ZS_PROFILE_CALL_ORDER,
    };
    bool with_inlines = query->inlines && parts & ZS_PROFILE_INLINED_CALLS;
    for (size_t i = 0, merged = 0; i < traces->count; i++) {
        if (profile->sites.count > 2 * merged) {
            zs_profile_merge(profile);
            merged = profile->sites.count;
        }
        ZS_TRY(count_recording(&traces->all[i], query, parts, profile, error));
        if (profile->has_tree)
            ZS_TRY(zs_recording_grow_tree(&traces->all[i], query, with_inlines, &profile->tree,
                                          error));
    }
    return zs_profile_finish(profile, query, error);
}
