#include "lbr/stitch.h"

#include "lbr/search.h"

struct stitcher {
    const struct zs_lbr_evidence *evidence;
    const struct zs_lbr_sink *sink;
    struct zs_lbr_search search;
    struct zs_lbr_returns returns;
    bool is_ahead; /* the instruction at the last anchor has been written */
};

static void write_step(struct stitcher *stitcher, const struct zs_insn *insn)
{
    if (!stitcher->is_ahead)
        stitcher->sink->step(stitcher->sink->context, insn);
    stitcher->is_ahead = false;
    zs_lbr_returns_track(&stitcher->returns, insn);
}

static void write_gap(struct stitcher *stitcher, unsigned reasons)
{
    stitcher->sink->gap(stitcher->sink->context, reasons);
    stitcher->is_ahead = false;
    stitcher->returns.count = 0;
}

static const struct zs_lbr_run *run_on_path(const struct stitcher *stitcher, size_t i)
{
    return &stitcher->search.code->runs.items[stitcher->search.path.items[i]];
}

/* Writes the first `count` runs of the path, and the last of them only up to `end`. */
static void write_runs(struct stitcher *stitcher, size_t count, uint64_t end)
{
    for (size_t i = 0; i < count; i++) {
        const struct zs_lbr_run *run = run_on_path(stitcher, i);
        for (size_t n = 0; n < run->count; n++) {
            const struct zs_insn *insn = &stitcher->search.code->insns.items[run->first + n];
            if (i == count - 1 && insn->address == end)
                return;
            write_step(stitcher, insn);
        }
    }
}

static struct zs_lbr_query query_for(const struct stitcher *stitcher,
                                     const struct zs_lbr_anchor *end, uint64_t from)
{
    return (struct zs_lbr_query){.from = from,
                                 .to = end->ip,
                                 .may_pass_end =
                                     end->kind == ZS_LBR_AT_SAMPLE || end->kind == ZS_LBR_AT_POINT,
                                 .edges = zs_lbr_window_of(stitcher->evidence, end),
                                 .lengths = end->lengths};
}

/* The return from each system call leaves a hole. */
static bool is_proven_by_edges(struct stitcher *stitcher, const struct zs_lbr_anchor *end)
{
    struct zs_lbr_query query = query_for(stitcher, end, end[-1].ip);
    return end->bounded && zs_lbr_search(&stitcher->search, &query) == ZS_LBR_ONE_PATH &&
           end->holes <= stitcher->search.system_calls;
}

/* The kernel deletes from its copy and not from the stack, so a lost edge is back in the next
 * sample. With no such sample there is only the count of taken branches to go by. */
static size_t edges_seen_twice(const struct zs_lbr_evidence *evidence,
                               const struct zs_lbr_anchor *anchor)
{
    const struct zs_lbr_anchor *next = anchor + 1;
    if (next == evidence->anchors.items + evidence->anchors.count || next->kind != ZS_LBR_AT_SAMPLE)
        return SIZE_MAX;
    return next->lengths ? next->edge_count - (size_t)__builtin_ctzll(next->lengths) : 0;
}

static bool is_proven_with_counts(struct stitcher *stitcher, const struct zs_lbr_anchor *end)
{
    struct zs_lbr_query query = query_for(stitcher, end, end[-1].ip);
    query.counts = &end->counts;
    query.wary = end->kind != ZS_LBR_AT_SAMPLE && !end->windowless;
    query.lagging = end->kind == ZS_LBR_AT_SAMPLE && stitcher->evidence->frozen;
    query.has_holes = end->holes;
    query.trusted = edges_seen_twice(stitcher->evidence, end);
    bool has_room = end[-1].kind == ZS_LBR_AT_START &&
                    end->counts.taken + ZS_LBR_COUNT_SLACK < stitcher->evidence->depth;
    query.full = end->bounded || has_room ? 0 : end->edge_count;
    query.unrecorded = end->windowless ? &stitcher->returns : NULL;
    stitcher->search.path.count = 0;
    return end->counted && zs_lbr_search(&stitcher->search, &query) == ZS_LBR_ONE_PATH;
}

/* From `pc` through the edge that has `left - 1` newer ones, or with none left to the anchor. */
static struct zs_lbr_query segment_of(const struct stitcher *stitcher,
                                      const struct zs_lbr_anchor *end, uint64_t pc, size_t left)
{
    struct zs_lbr_query query = query_for(stitcher, end, pc);
    query.lengths = 1 << 0;
    if (left == 0)
        return query;
    const struct zs_lbr_edge *edge = &query.edges[left - 1];
    return (struct zs_lbr_query){.from = pc, .to = edge->to, .edges = edge, .lengths = 1 << 1};
}

/* Counts cannot tell, since what was pushed out of the window can make up for a deleted edge. One
 * of the tail's own does no harm: its copy stands in for it. */
static bool has_room_for_deletion(struct stitcher *stitcher, const struct zs_lbr_anchor *end)
{
    const struct zs_lbr_edge *edges = zs_lbr_window_of(stitcher->evidence, end);
    bool is_in_tail = true;
    for (size_t left = end->edge_count; left-- > 0;) {
        is_in_tail &= zs_lbr_is_same_edge(edges[left], edges[end->edge_count - 1]);
        struct zs_lbr_query query = segment_of(stitcher, end, edges[left].to, left);
        query.has_holes = true;
        query.spared = is_in_tail ? &edges[left] : NULL;
        if (zs_lbr_search(&stitcher->search, &query) != ZS_LBR_ONE_PATH)
            return true;
    }
    return false;
}

/* Equal edges at a snapshot's tail may be copies, unless their loop ran far longer, the thread
 * entered the kernel only for the snapshot, and no other edge can have been deleted. */
static bool is_end_of_long_loop(struct stitcher *stitcher, const struct zs_lbr_anchor *end)
{
    if (!end->counted || end->counts.far != 1 || end->kind == ZS_LBR_AT_SAMPLE || end->bounded)
        return false;
    struct zs_lbr_query query = query_for(stitcher, end, end[-1].ip);
    query.lengths = UINT64_C(1) << end->edge_count;
    query.counts = &end->counts;
    query.laps = true;
    return zs_lbr_search(&stitcher->search, &query) == ZS_LBR_ONE_PATH &&
           !has_room_for_deletion(stitcher, end);
}

/* From one edge to the next. If an edge may be missing, all that is sure is the first run. */
static void salvage_segment(struct stitcher *stitcher, const struct zs_lbr_query *query,
                            bool intact, unsigned blame)
{
    enum zs_lbr_verdict verdict = zs_lbr_search(&stitcher->search, query);
    size_t count = stitcher->search.path.count;
    if (verdict == ZS_LBR_ONE_PATH && (intact || count == 1)) {
        write_runs(stitcher, count, query->to);
        if (intact)
            return;
    } else if (count) {
        write_runs(stitcher, 1, 0);
    }
    write_gap(stitcher, blame);
}

static void salvage_window(struct stitcher *stitcher, const struct zs_lbr_anchor *end)
{
    bool all_real = end->holes && is_end_of_long_loop(stitcher, end);
    bool intact = all_real || !end->holes;
    size_t left = all_real ? end->edge_count : end->sure_count;
    const struct zs_lbr_edge *edges = zs_lbr_window_of(stitcher->evidence, end);
    bool is_lost = end->bounded ? end->recurs && !intact : !left;
    if (is_lost || !end->bounded)
        write_gap(stitcher, end->blame);
    if (is_lost)
        return;
    uint64_t pc = end->bounded ? end[-1].ip : edges[--left].to;
    for (; left > 0; pc = edges[--left].to) {
        struct zs_lbr_query query = segment_of(stitcher, end, pc, left);
        salvage_segment(stitcher, &query, intact, end->blame);
    }
    struct zs_lbr_query last = segment_of(stitcher, end, pc, 0);
    if (end->kind == ZS_LBR_AT_SAMPLE)
        write_gap(stitcher, end->blame);
    else
        salvage_segment(stitcher, &last, intact, end->blame);
}

static void stitch_stretch(struct stitcher *stitcher, const struct zs_lbr_anchor *end)
{
    if (is_proven_by_edges(stitcher, end) || is_proven_with_counts(stitcher, end)) {
        write_runs(stitcher, stitcher->search.path.count, end->ip);
    } else if (end->windowless) {
        write_runs(stitcher, stitcher->search.path.count, 0);
        write_gap(stitcher, end->blame);
    } else {
        salvage_window(stitcher, end);
    }
}

/* A breakpoint fires before its instruction, so its own window does not hold the exit. */
static void write_exit(struct stitcher *stitcher, uint64_t address)
{
    struct zs_lbr_code *code = stitcher->search.code;
    int64_t index = zs_lbr_code_run(code, address);
    stitcher->search.out_of_memory |= index < 0;
    if (index < 0 || !code->runs.items[index].count) {
        write_gap(stitcher, ZS_LBR_CODE_CHANGED);
        return;
    }
    stitcher->sink->step(stitcher->sink->context,
                         &code->insns.items[code->runs.items[index].first]);
    stitcher->is_ahead = true;
}

static bool has_left(struct stitcher *stitcher, const struct zs_lbr_anchor *anchor)
{
    if (anchor->kind != ZS_LBR_AT_EXIT || !stitcher->sink->leave(stitcher->sink->context))
        return false;
    stitcher->is_ahead = false;
    return true;
}

static void stitch_anchor(struct stitcher *stitcher, const struct zs_lbr_anchor *anchor)
{
    bool is_first = anchor == stitcher->evidence->anchors.items;
    bool from_outside = anchor->kind == ZS_LBR_AT_ENTRY || anchor->kind == ZS_LBR_AT_RETURN;
    if (is_first && (anchor->kind == ZS_LBR_AT_EXIT || anchor->kind == ZS_LBR_AT_RETURN))
        salvage_window(stitcher, anchor);
    else if (!is_first && !(from_outside && has_left(stitcher, anchor - 1)))
        stitch_stretch(stitcher, anchor);
    if (anchor->kind == ZS_LBR_AT_EXIT)
        write_exit(stitcher, anchor->ip);
}

static void finish(struct stitcher *stitcher)
{
    const struct zs_lbr_evidence *evidence = stitcher->evidence;
    const struct zs_lbr_anchor *last =
        evidence->anchors.count ? &evidence->anchors.items[evidence->anchors.count - 1] : NULL;
    bool is_in_region = last && (last->kind == ZS_LBR_AT_ENTRY || last->kind == ZS_LBR_AT_EXIT);
    if (evidence->open_end)
        write_gap(stitcher, evidence->open_end);
    else if (is_in_region && !has_left(stitcher, last))
        write_gap(stitcher, ZS_LBR_NO_EXIT);
}

int zs_lbr_stitch(const struct zs_lbr_evidence *evidence, struct zs_lbr_code *code,
                  const struct zs_lbr_sink *sink, struct zs_error *error)
{
    struct stitcher stitcher = {
        .evidence = evidence,
        .sink = sink,
        .search = {.code = code, .jumps_filtered = evidence->jumps_filtered},
        .returns = {{evidence->return_address}, evidence->return_address != 0}};
    if (evidence->open_start)
        write_gap(&stitcher, evidence->open_start);
    zs_vec_each (anchor, &evidence->anchors)
        stitch_anchor(&stitcher, anchor);
    finish(&stitcher);
    zs_lbr_search_free(&stitcher.search);
    return stitcher.search.out_of_memory ? zs_fail_memory(error) : ZS_OK;
}
