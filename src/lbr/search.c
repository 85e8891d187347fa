#include "lbr/search.h"

#include <string.h>

#include "base/util.h"

/* A stretch with more taken branches is not examined, and a search gives up after this many runs.
 */
enum { MAX_TAKEN = 4096, MAX_STEPS = 16 * MAX_TAKEN };

/* One partial explanation. */
struct zs_lbr_walker {
    uint64_t pc;
    uint64_t taken, not_taken, conditional; /* branches still to account for */
    uint32_t length;                        /* of its trail */
    uint32_t confirmed_from;
    uint8_t edges;     /* still to match; the next is window[edges - 1] */
    uint8_t deletions; /* single entries that may still be missing */
    bool overflowed;
    bool lost_track; /* it passed an unrecorded indirect branch, so it can only cast doubt */
};

struct window {
    const struct zs_lbr_edge *edges;
    size_t count;
};

struct stretch {
    struct zs_lbr_search *search;
    const struct zs_lbr_anchor *end;
    struct window window;
    bool counted;
    size_t steps;
    enum zs_lbr_verdict verdict;

    /* The hypothesis being tried, and the extremes of those that gave the path. */
    size_t new_edges, fewest_new_edges, most_new_edges;
};

void zs_lbr_search_free(struct zs_lbr_search *search)
{
    zs_vec_free(&search->path);
    zs_vec_free(&search->findings);
    zs_vec_free(&search->trail);
    zs_vec_free(&search->pending);
}

static struct window window_of(const struct zs_lbr_evidence *evidence,
                               const struct zs_lbr_anchor *anchor)
{
    if (!anchor->edge_count)
        return (struct window){0};
    return (struct window){evidence->edges.items + anchor->first_edge, anchor->edge_count};
}

/* The kernel deletes an entry when it cannot read the code, which goes for a whole page at once. */
static bool page_is_absent(struct window window, uint64_t from)
{
    for (size_t i = 0; i < window.count; i++)
        if (window.edges[i].from / ZS_PAGE_SIZE == from / ZS_PAGE_SIZE)
            return false;
    return true;
}

static bool is_decided(const struct stretch *stretch)
{
    return stretch->verdict == ZS_LBR_UNPROVEN || stretch->verdict == ZS_LBR_OUT_OF_MEMORY;
}

static void push(struct stretch *stretch, struct zs_lbr_walker walker, uint64_t pc)
{
    walker.pc = pc;
    if (!zs_vec_push(&stretch->search->pending, walker))
        stretch->verdict = ZS_LBR_OUT_OF_MEMORY;
}

static void accept_path(struct stretch *stretch, const struct zs_lbr_walker *walker)
{
    struct zs_lbr_search *search = stretch->search;
    size_t size = search->trail.count * sizeof *search->trail.items;
    bool first = stretch->verdict == ZS_LBR_NO_PATH;
    if (walker->lost_track ||
        (!first && (search->path.count != search->trail.count ||
                    memcmp(search->path.items, search->trail.items, size) != 0))) {
        stretch->verdict = ZS_LBR_UNPROVEN;
        return;
    }
    if (first) {
        if (!zs_vec_reserve(&search->path, search->trail.count)) {
            stretch->verdict = ZS_LBR_OUT_OF_MEMORY;
            return;
        }
        memcpy(search->path.items, search->trail.items, size);
        search->path.count = search->trail.count;

        stretch->verdict = ZS_LBR_ONE_PATH;
    }
    stretch->most_new_edges = stretch->new_edges;
    if (first || walker->confirmed_from < search->confirmed_from) {
        search->confirmed_from = walker->confirmed_from;
        search->overflowed = walker->overflowed;
        stretch->fewest_new_edges = stretch->new_edges;
    }
}

static bool passes(const struct zs_insn *insns, size_t count, uint64_t ip)
{
    for (size_t i = 0; i < count; i++)
        if (insns[i].address == ip)
            return true;
    return false;
}

static bool has_arrived(const struct stretch *stretch, const struct zs_lbr_walker *walker,
                        const struct zs_insn *insns, size_t count)
{
    bool spent = walker->lost_track || !stretch->counted ||
                 (!walker->taken && !walker->not_taken && !walker->conditional);
    return !walker->edges && spent &&
           (walker->pc == stretch->end->ip || passes(insns, count, stretch->end->ip));
}

static bool is_direct(const struct zs_insn *branch)
{
    return branch->flow == ZS_FLOW_CONDITIONAL || branch->flow == ZS_FLOW_JUMP ||
           branch->flow == ZS_FLOW_CALL;
}

/* The registers report a fused compare and branch at the address of the compare. */
static bool matches(struct zs_lbr_edge edge, const struct zs_insn *insns, size_t count)
{
    const struct zs_insn *branch = &insns[count - 1];
    bool fused =
        branch->flow == ZS_FLOW_CONDITIONAL && count > 1 && edge.from == branch[-1].address;
    return (edge.from == branch->address || fused) &&
           (!is_direct(branch) || edge.to == branch->target);
}

/* Whether `branch` can have been taken and yet be absent from the window. */
static bool may_be_absent(const struct stretch *stretch, struct zs_lbr_walker *walker,
                          const struct zs_insn *branch)
{
    if (stretch->search->evidence->jumps_filtered && branch->flow == ZS_FLOW_JUMP)
        return true;
    if (!stretch->counted)
        return false;
    if (!walker->edges && walker->taken <= stretch->end->unrecorded)
        return true;
    walker->confirmed_from = walker->length;
    /* Doubting all of the filler covers doubting part of it. */
    bool all_new = stretch->new_edges == stretch->window.count ||
                   stretch->new_edges == stretch->end->sure_count;
    walker->overflowed = all_new && walker->edges == stretch->new_edges;
    if (walker->overflowed)
        return true;
    /* A stale tail hides vacant slots, so there only the pages that are missing say what was
     * deleted. */
    if (stretch->end->stale_tail && page_is_absent(stretch->window, branch->address))
        return true;
    if (!is_direct(branch))
        return !stretch->end->stale_tail && walker->deletions-- > 0;
    /* If the next edge is this very branch, deleting it explains nothing that matching it does not.
     */
    bool is_next =
        walker->edges && stretch->window.edges[walker->edges - 1].from == branch->address;
    return !is_next && walker->deletions-- > 0;
}

static void take_unrecorded(struct stretch *stretch, struct zs_lbr_walker walker,
                            const struct zs_insn *branch)
{
    if (walker.taken <= walker.edges || !may_be_absent(stretch, &walker, branch))
        return;
    walker.taken--;
    if (is_direct(branch)) {
        push(stretch, walker, branch->target);
    } else if (!walker.taken && branch->flow == ZS_FLOW_RETURN &&
               stretch->end->kind == ZS_LBR_AT_RETURN) {
        push(stretch, walker, stretch->end->ip);
    } else if (!walker.edges) {
        stretch->verdict = ZS_LBR_UNPROVEN;
    } else {
        /* It could have gone anywhere, so pick it up again at the next edge. */
        walker.lost_track = true;
        walker.taken--;
        walker.edges--;
        push(stretch, walker, stretch->window.edges[walker.edges].to);
    }
}

static void branch_out(struct stretch *stretch, struct zs_lbr_walker walker,
                       const struct zs_insn *insns, size_t count)
{
    const struct zs_insn *last = &insns[count - 1];
    if (!zs_flow_is_branch(last->flow)) {
        push(stretch, walker, zs_insn_end(last));
        return;
    }
    if (last->flow == ZS_FLOW_CONDITIONAL && walker.conditional-- == 0)
        return;

    if (last->flow == ZS_FLOW_CONDITIONAL && walker.not_taken) {
        struct zs_lbr_walker past = walker;
        past.not_taken--;
        push(stretch, past, zs_insn_end(last));
    }
    /* The conditional branches that remain must cover those still to be not taken. */
    if (last->flow == ZS_FLOW_CONDITIONAL && stretch->counted &&
        walker.conditional < walker.not_taken)
        return;
    take_unrecorded(stretch, walker, last);
    if (walker.edges && matches(stretch->window.edges[walker.edges - 1], insns, count)) {
        walker.taken--;
        walker.edges--;
        push(stretch, walker, stretch->window.edges[walker.edges].to);
    }
}

static void advance(struct stretch *stretch, struct zs_lbr_walker walker)
{
    struct zs_lbr_search *search = stretch->search;
    int64_t index = zs_lbr_code_run(search->code, walker.pc);
    search->trail.count = walker.length++;
    if (index < 0 || !zs_vec_push(&search->trail, (uint32_t)index)) {
        stretch->verdict = ZS_LBR_OUT_OF_MEMORY;
        return;
    }
    const struct zs_lbr_run *run = &search->code->runs.items[index];
    const struct zs_insn *insns = run->count ? search->code->insns.items + run->first : NULL;
    if (has_arrived(stretch, &walker, insns, run->count))
        accept_path(stretch, &walker);
    else if (insns && !run->dead_end)
        branch_out(stretch, walker, insns, run->count);
}

static void try_hypothesis(struct stretch *stretch, struct zs_lbr_walker start)
{
    struct zs_lbr_search *search = stretch->search;
    search->pending.count = 0;
    start.edges = (uint8_t)stretch->new_edges;
    push(stretch, start, start.pc);
    while (search->pending.count && !is_decided(stretch)) {
        if (++stretch->steps > MAX_STEPS)
            stretch->verdict = ZS_LBR_UNPROVEN;
        else
            advance(stretch, search->pending.items[--search->pending.count]);
    }
}

static bool extend_findings(struct zs_lbr_search *search, size_t index)
{
    while (search->findings.count <= index) {
        struct zs_lbr_finding finding =
            zs_lbr_align_assume(search->evidence, search->findings.items, search->findings.count);
        if (!zs_vec_push(&search->findings, finding))
            return false;
    }
    return true;
}

static void try_alignments(struct stretch *stretch, struct zs_lbr_walker walker, size_t index)
{
    const struct zs_lbr_evidence *evidence = stretch->search->evidence;
    const struct zs_lbr_finding *findings = stretch->search->findings.items;
    for (size_t count = 0; count <= ZS_MIN(stretch->window.count, walker.taken); count++) {
        int from_old = zs_lbr_align_overlap(evidence, findings, index, count);
        stretch->new_edges = count;
        int deleted = zs_lbr_align_deleted(evidence, findings, index, count);
        walker.deletions = (uint8_t)(deleted - from_old);
        if (from_old >= 0 && from_old <= deleted)
            try_hypothesis(stretch, walker);
    }
}

/* What the one path says about its window narrows the alignments of the next. */
static void learn(const struct stretch *stretch, size_t index)
{
    const struct zs_lbr_search *search = stretch->search;
    struct zs_lbr_finding *finding = &search->findings.items[index];
    for (size_t i = 0; search->evidence->jumps_filtered && i + 1 < search->path.count; i++) {
        const struct zs_lbr_run *run = &search->code->runs.items[search->path.items[i]];
        finding->recorded -=
            search->code->insns.items[run->first + run->count - 1].flow == ZS_FLOW_JUMP;
    }
    if (!stretch->end->stale_tail)
        finding->deleted = zs_lbr_align_deleted(search->evidence, search->findings.items, index,
                                                stretch->most_new_edges);
    if (!search->confirmed_from)
        finding->intact = (uint8_t)stretch->fewest_new_edges;
}

enum zs_lbr_verdict zs_lbr_search_stretch(struct zs_lbr_search *search, size_t index)
{
    const struct zs_lbr_anchor *end = &search->evidence->anchors.items[index], *start = end - 1;
    struct stretch stretch = {.search = search,
                              .end = end,
                              .window = window_of(search->evidence, end),
                              .counted = end->kind != ZS_LBR_AT_EDGE};
    struct zs_lbr_walker walker = {
        .pc = start->ip, .taken = UINT64_MAX, .not_taken = UINT64_MAX, .conditional = UINT64_MAX};
    search->path.count = 0;
    if (!stretch.counted) {
        stretch.new_edges = stretch.window.count;
        try_hypothesis(&stretch, walker);
        return stretch.verdict;
    }

    walker.taken = end->taken - start->taken;
    walker.not_taken = end->not_taken - start->not_taken;
    walker.conditional = end->conditional - start->conditional;
    if (walker.taken > MAX_TAKEN)
        return ZS_LBR_UNPROVEN;
    if (!extend_findings(search, index))
        return ZS_LBR_OUT_OF_MEMORY;
    try_alignments(&stretch, walker, index);
    if (stretch.verdict == ZS_LBR_ONE_PATH)
        learn(&stretch, index);
    return stretch.verdict;
}
