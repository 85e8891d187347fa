#include "lbr/align.h"

#include "base/util.h"

static const struct zs_lbr_edge *edge_of(const struct zs_lbr_evidence *evidence,
                                         const struct zs_lbr_anchor *anchor, size_t age)
{
    return &evidence->edges.items[anchor->first_edge + age];
}

static bool is_same(const struct zs_lbr_edge *a, const struct zs_lbr_edge *b)
{
    return a->from == b->from && a->to == b->to;
}

/* Early in a capture, most vacant slots have never been filled. */
static size_t once_filled(const struct zs_lbr_anchor *anchor, uint64_t recorded, size_t slots)
{
    return anchor->stale_tail || recorded < anchor->edge_count
               ? slots
               : ZS_MIN(slots, recorded - anchor->edge_count);
}

/* Nothing can be missing ahead of the first anchor's newest edge if that is the first arrival at
 * the entry, or a trip of the loop that waits for a sample before the region. */
static bool starts_intact(const struct zs_lbr_evidence *evidence)
{
    const struct zs_lbr_anchor *first = evidence->anchors.items;
    if (!first->edge_count || evidence->open_start)
        return false;
    const struct zs_lbr_edge *newest = edge_of(evidence, first, 0);
    return first->kind == ZS_LBR_AT_ENTRY
               ? newest->to == first->ip
               : first->kind == ZS_LBR_AT_INTERRUPT && newest->to <= first->ip &&
                     first->ip <= newest->from;
}

struct zs_lbr_finding zs_lbr_align_assume(const struct zs_lbr_evidence *evidence,
                                          const struct zs_lbr_finding *findings, size_t index)
{
    enum { MORE_THAN_A_WINDOW = 2 * ZS_LBR_MAX_DEPTH };
    const struct zs_lbr_anchor *anchor = &evidence->anchors.items[index];
    if (anchor->kind == ZS_LBR_AT_START)
        return (struct zs_lbr_finding){0};
    uint64_t taken = anchor->taken - (index ? anchor[-1].taken : 0);
    struct zs_lbr_finding finding = {
        .recorded = (index ? findings[index - 1].recorded : 0) +
                    (anchor->broken ? MORE_THAN_A_WINDOW : ZS_MIN(taken, UINT32_MAX))};
    finding.deleted = anchor->stale_tail
                          ? ZS_LBR_MAX_DEPTH
                          : (uint8_t)once_filled(anchor, finding.recorded, anchor->vacant);
    finding.intact = index == 0 && starts_intact(evidence);
    return finding;
}

uint8_t zs_lbr_align_deleted(const struct zs_lbr_evidence *evidence,
                             const struct zs_lbr_finding *findings, size_t index, size_t new_edges)
{
    const struct zs_lbr_anchor *anchor = &evidence->anchors.items[index];
    /* With nothing older on the stack, a deletion leaves a copy of the oldest edge behind it. */
    if (anchor[-1].kind == ZS_LBR_AT_START && new_edges && new_edges < anchor->edge_count &&
        !is_same(edge_of(evidence, anchor, new_edges), edge_of(evidence, anchor, new_edges - 1)))
        return 0;
    size_t slots = anchor->vacant;
    size_t old_edges = anchor->sure_count - ZS_MIN(new_edges, anchor->sure_count);
    /* The return from each earlier anchor that the window reaches past explains one vacant slot. */
    for (size_t i = index; !evidence->returns_leave_no_hole && slots && i-- > 0; slots--)
        if (findings[index - 1].recorded - findings[i].recorded >= old_edges)
            break;
    return (uint8_t)once_filled(anchor, findings[index].recorded, slots);
}

/* A snapshot's tail cannot be compared. But the branch that first entered the region ends its new
 * edges. */
static bool fits_snapshot(const struct zs_lbr_evidence *evidence,
                          const struct zs_lbr_finding *findings, size_t index, size_t new_edges)
{
    const struct zs_lbr_anchor *now = &evidence->anchors.items[index];
    bool from_entry = index == 1 && now[-1].kind == ZS_LBR_AT_ENTRY && findings[0].intact;
    for (size_t i = 0; from_entry && i < now->edge_count; i++)
        if (is_same(edge_of(evidence, now, i), edge_of(evidence, now - 1, 0)))
            return new_edges == i;
    return true;
}

int zs_lbr_align_overlap(const struct zs_lbr_evidence *evidence,
                         const struct zs_lbr_finding *findings, size_t index, size_t new_edges)
{
    const struct zs_lbr_anchor *now = &evidence->anchors.items[index], *before = now - 1;
    const struct zs_lbr_finding *known = &findings[index - 1];
    if (now->stale_tail)
        return fits_snapshot(evidence, findings, index, new_edges) ? 0 : -1;
    /* shared[j]: the most edges that the old ones so far can have in common with the newest j of
     * the window before, or less than zero if they cannot be lined up. */
    enum { IMPOSSIBLE = -2 * ZS_LBR_MAX_DEPTH };
    int shared[ZS_LBR_MAX_DEPTH + 1] = {0}, count = before->edge_count;
    for (size_t i = new_edges; i < now->edge_count; i++) {
        int diagonal = IMPOSSIBLE, left = IMPOSSIBLE;
        for (int j = 0; j <= count; j++) {
            int above = shared[j], best = ZS_MAX(left, j >= known->intact ? above : IMPOSSIBLE);
            if (j && is_same(edge_of(evidence, now, i), edge_of(evidence, before, (size_t)j - 1)))
                best = ZS_MAX(best, diagonal + 1);
            shared[j] = left = best;
            diagonal = above;
        }
    }
    int old_edges = now->edge_count - (int)new_edges, fewest = -1;
    for (int j = 0; j <= count; j++)
        if (shared[j] >= 0 && old_edges - shared[j] <= known->deleted &&
            (fewest < 0 || j - shared[j] < fewest))
            fewest = j - shared[j];
    return fewest;
}
