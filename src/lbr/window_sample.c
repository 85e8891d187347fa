/* A sample's window has its true length, but nothing in it marks where the one before ended. */
#include "base/util.h"
#include "lbr/window.h"

static bool continues(const struct zs_lbr_evidence *evidence, const struct zs_lbr_anchor *before,
                      const struct zs_lbr_anchor *anchor, size_t length)
{
    size_t old_count = anchor->edge_count - length;
    if (old_count > before->edge_count)
        return false;
    for (size_t i = 0; i < old_count; i++)
        if (!zs_lbr_is_same_edge(zs_lbr_window_of(evidence, anchor)[length + i],
                                 zs_lbr_window_of(evidence, before)[i]))
            return false;
    return true;
}

/* The loop that waits for the first sample has one branch, and precedes the region. */
static bool is_waiting(const struct zs_lbr_evidence *evidence, const struct zs_lbr_anchor *anchor)
{
    const struct zs_lbr_edge *newest = zs_lbr_window_of(evidence, anchor);
    return anchor == evidence->anchors.items && newest && newest->to <= anchor->ip &&
           anchor->ip <= newest->from;
}

/* Old edges start with the newest of the window before, unless either window has lost it. */
static size_t new_by_edges(const struct zs_lbr_evidence *evidence,
                           const struct zs_lbr_anchor *before, const struct zs_lbr_anchor *anchor)
{
    if (before->kind == ZS_LBR_AT_START)
        return anchor->edge_count;
    if (!is_waiting(evidence, before) && (before->holes || anchor->holes || !before->edge_count))
        return 0;
    size_t count = 0;
    while (count < anchor->edge_count &&
           !zs_lbr_is_same_edge(zs_lbr_window_of(evidence, anchor)[count],
                                *zs_lbr_window_of(evidence, before)))
        count++;
    return count;
}

static size_t new_by_counts(const struct zs_lbr_evidence *evidence,
                            const struct zs_lbr_anchor *before, const struct zs_lbr_anchor *anchor,
                            int64_t period)
{
    if (!anchor->counted || evidence->jumps_filtered)
        return 0;
    int64_t recorded = anchor->counts.taken;
    if (evidence->frozen) {
        /* The kernel takes skid off the next period, unless the skid was a whole period. */
        bool starts_afresh =
            before->counted && before->counts.taken >= 2 * period + ZS_LBR_COUNT_SLACK;
        recorded = starts_afresh ? period - ZS_MAX(anchor->counts.far, 0) : 0;
    }
    return (size_t)ZS_MIN(ZS_MAX(recorded - ZS_LBR_COUNT_SLACK - anchor->holes, 0),
                          anchor->edge_count);
}

static unsigned blame_for(const struct zs_lbr_evidence *evidence,
                          const struct zs_lbr_anchor *anchor, int64_t period)
{
    int64_t skid = anchor->counts.taken - period, depth = evidence->depth;
    if (evidence->frozen ? skid > 0 : skid >= depth - ZS_LBR_COUNT_SLACK)
        return ZS_LBR_SKID;
    return anchor->counts.taken >= depth ? ZS_LBR_OVERFLOW : ZS_LBR_STITCH_GAP;
}

static void relate(const struct zs_lbr_evidence *evidence, struct zs_lbr_anchor *anchor,
                   size_t wrong_paths, int64_t period)
{
    const struct zs_lbr_anchor *before = &evidence->anchors.items[evidence->anchors.count - 1];
    if (!anchor->blame)
        anchor->blame = (uint16_t)blame_for(evidence, anchor, period);
    /* An interrupt whose sample was lost has still left its gap in a stack that freezes. */
    if (!anchor->counted && evidence->frozen)
        return;
    for (size_t length = 0; length <= anchor->edge_count; length++)
        anchor->lengths |= (uint64_t)continues(evidence, before, anchor, length) << length;
    /* The return from the interrupt before takes a slot, which a frozen stack still holds. */
    bool holds_return = evidence->frozen && (size_t)period + wrong_paths < evidence->depth;
    if (holds_return && anchor->holes)
        anchor->holes--;
    anchor->sure_count = (uint8_t)ZS_MAX(new_by_edges(evidence, before, anchor),
                                         new_by_counts(evidence, before, anchor, period));
}

bool zs_lbr_add_sample(struct zs_lbr_evidence *evidence, struct zs_lbr_anchor anchor,
                       const struct zs_lbr_window *window, uint64_t period)
{
    size_t wrong_paths = 0;
    anchor.first_edge = evidence->edges.count;
    for (size_t i = 0; i < window->count; i++) {
        wrong_paths += window->slots[i].wrong_path;
        if (zs_lbr_slot_is_edge(&window->slots[i]) &&
            !zs_vec_push(&evidence->edges, window->slots[i].edge))
            return false;
    }
    anchor.edge_count = (uint8_t)(evidence->edges.count - anchor.first_edge);
    anchor.holes = (uint8_t)(evidence->depth - anchor.edge_count - wrong_paths);
    if (evidence->anchors.count)
        relate(evidence, &anchor, wrong_paths, (int64_t)period);
    return zs_vec_push(&evidence->anchors, anchor);
}
