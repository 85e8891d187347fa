/* A snapshot always comes back at full length. Where the kernel deleted entries, such as the return
 * from each interrupt, copies of the oldest fill the tail; if it deleted the oldest, that stays
 * with no source. Where it skipped a slot, the tail is that of the snapshot before.
 *
 * In return, a snapshot shows where its stretch began: the breakpoint there fires every time, so
 * the newest edge that passes it is the one. */
#include "base/util.h"
#include "lbr/window.h"

/* The most slots that are taken for leftovers because they equal those of the snapshot before. */
enum { MOST_STALE = 3 };

struct hit {
    const struct zs_lbr_slot *slots;
    size_t count;
    size_t fresh;  /* the slots from here on may be left over */
    size_t oldest; /* the slots after this one may be copies of it */
    const struct zs_lbr_breakpoints *breakpoints;
    const struct zs_lbr_anchor *before; /* NULL for the first */
    size_t arrival; /* at an entry, the slots up to the edge that led to it; else 0 */
};

static bool repeats(const struct hit *hit, size_t i)
{
    return zs_lbr_is_same_edge(hit->slots[i].edge, hit->slots[i - 1].edge);
}

static void find_tail(struct hit *hit, const struct zs_lbr_window *earlier)
{
    hit->fresh = hit->count;
    while (
        earlier->count == hit->count && hit->fresh > 1 && hit->count - hit->fresh < MOST_STALE &&
        zs_lbr_is_same_edge(hit->slots[hit->fresh - 1].edge, earlier->slots[hit->fresh - 1].edge))
        hit->fresh--;
    size_t end = 1;
    while (end < hit->count && (hit->slots[end - 1].edge.from || repeats(hit, end)))
        end++;
    hit->count = end;
    hit->fresh = ZS_MIN(hit->fresh, end);
    for (hit->oldest = hit->fresh - 1; hit->oldest && repeats(hit, hit->oldest);)
        hit->oldest--;
}

static size_t edges_within(const struct hit *hit, size_t slots)
{
    size_t count = 0;
    for (size_t i = 0; i < slots; i++)
        count += zs_lbr_slot_is_edge(&hit->slots[i]);
    return count;
}

static bool enters_region(const struct zs_lbr_breakpoints *breakpoints,
                          const struct zs_lbr_slot *slot)
{
    if (!zs_lbr_slot_is_edge(slot) || slot->edge.to != breakpoints->base)
        return false;
    return breakpoints->call_site ? slot->edge.from == breakpoints->call_site
                                  : slot->edge.from - breakpoints->base >= breakpoints->size;
}

/* A stopped thread resumes by a return from the kernel. But in a loop through the same address, so
 * could an interrupt. */
static bool resumes_thread(const struct hit *hit, const struct zs_lbr_slot *slot)
{
    for (size_t i = 0; i < hit->count; i++)
        if (zs_lbr_slot_is_edge(&hit->slots[i]) && hit->slots[i].edge.to == hit->before->ip)
            return false;
    return slot->edge.to == hit->before->ip;
}

/* How many slots the stretch has if it began at slot `i`, or -1. */
static int begins_at(const struct hit *hit, size_t i)
{
    const struct zs_lbr_slot *slot = &hit->slots[i];
    if (!hit->before || slot->wrong_path)
        return -1;
    switch (hit->before->kind) {
    case ZS_LBR_AT_ENTRY:
        return slot->edge.to == hit->before->ip && i >= hit->arrival ? (int)i : -1;
    case ZS_LBR_AT_EXIT:
        return slot->edge.from == hit->before->ip ? (int)i + 1 : -1;
    case ZS_LBR_AT_START:
        return resumes_thread(hit, slot) ? (int)i : -1;
    default:
        return -1;
    }
}

/* Whether the edge in slot `i` passed a breakpoint, whose return from the kernel left a hole. */
static bool explains_hole(const struct hit *hit, size_t i)
{
    const struct zs_lbr_slot *slot = &hit->slots[i];
    if (!zs_lbr_slot_is_edge(slot))
        return false;
    if (hit->breakpoints->watches_entry && slot->edge.to == hit->breakpoints->base)
        return i >= hit->arrival;
    bool return_is_older =
        i + 1 < hit->oldest || (i < hit->oldest && zs_lbr_slot_is_edge(&hit->slots[hit->oldest]));
    return return_is_older && zs_lbr_is_exit(hit->breakpoints, slot->edge.from);
}

/* The oldest slot hides nothing that is newer, whatever it holds. */
static uint8_t count_holes(const struct hit *hit)
{
    int holes = 0;
    for (size_t i = 0; i < hit->count; i++) {
        if (i > hit->oldest)
            holes += repeats(hit, i);
        else
            holes += (i < hit->oldest && !zs_lbr_is_user_edge(hit->slots[i].edge)) -
                     explains_hole(hit, i);
    }
    return (uint8_t)ZS_MAX(holes, 0);
}

static void bound(struct zs_lbr_anchor *anchor, size_t length)
{
    anchor->bounded = true;
    anchor->sure_count = (uint8_t)length;
    anchor->lengths = UINT64_C(1) << length;
    anchor->blame = ZS_LBR_STITCH_GAP;
}

static void leave_unbounded(const struct hit *hit, bool jumps_filtered,
                            struct zs_lbr_anchor *anchor)
{
    /* With no entry into the kernel but its own, a full window has no room for copies. */
    bool all_real = hit->fresh == anchor->edge_count && anchor->counts.far == 1;
    anchor->lengths = all_real ? UINT64_C(1) << anchor->edge_count
                               : UINT64_MAX >> (ZS_LBR_MAX_DEPTH - anchor->edge_count);
    anchor->blame = ZS_LBR_OVERFLOW;
    /* Had the boundary been deleted, older edges would pass for new ones. */
    bool may_reach_back =
        anchor->holes && hit->before &&
        (jumps_filtered || anchor->counts.taken < (int64_t)hit->count + ZS_LBR_COUNT_SLACK);
    anchor->sure_count = may_reach_back ? 0 : (uint8_t)edges_within(hit, hit->oldest + 1);
}

static bool has_come_before(const struct zs_lbr_evidence *evidence,
                            const struct zs_lbr_anchor *anchor)
{
    const struct zs_lbr_anchor *first = evidence->anchors.items;
    while (first->ip != anchor->ip)
        first++;
    return first != anchor;
}

/* Returns true if the stretch begins at the region's entry, where no breakpoint has marked it. */
static bool find_boundary(const struct zs_lbr_evidence *evidence, const struct hit *hit,
                          struct zs_lbr_anchor *anchor)
{
    for (size_t i = 0; i < hit->fresh; i++) {
        bool enters =
            !hit->breakpoints->watches_entry && enters_region(hit->breakpoints, &hit->slots[i]);
        int slots = enters ? (int)i : begins_at(hit, i);
        if (slots >= 0) {
            bound(anchor, edges_within(hit, (size_t)slots));
            anchor->recurs = hit->before && (enters || has_come_before(evidence, hit->before));
            return enters;
        }
    }
    leave_unbounded(hit, evidence->jumps_filtered, anchor);
    return false;
}

bool zs_lbr_add_hit(struct zs_lbr_evidence *evidence, struct zs_lbr_anchor anchor,
                    const struct zs_lbr_window *window, const struct zs_lbr_window *earlier,
                    const struct zs_lbr_breakpoints *breakpoints)
{
    size_t known = evidence->anchors.count;
    struct hit hit = {.slots = window->slots,
                      .count = window->count,
                      .breakpoints = breakpoints,
                      .before = known ? &evidence->anchors.items[known - 1] : NULL};
    find_tail(&hit, earlier);
    while (anchor.kind == ZS_LBR_AT_ENTRY && hit.arrival < hit.count &&
           !edges_within(&hit, hit.arrival))
        hit.arrival++;
    anchor.first_edge = evidence->edges.count;
    anchor.edge_count = (uint8_t)edges_within(&hit, hit.count);
    anchor.holes = count_holes(&hit);
    for (size_t i = 0; i < hit.count; i++)
        if (zs_lbr_slot_is_edge(&hit.slots[i]) && !zs_vec_push(&evidence->edges, hit.slots[i].edge))
            return false;

    if (find_boundary(evidence, &hit, &anchor)) {
        struct zs_lbr_anchor entry = {
            .ip = breakpoints->base, .kind = ZS_LBR_AT_ENTRY, .blame = ZS_LBR_OVERFLOW};
        anchor.counted = false;
        if (!zs_vec_push(&evidence->anchors, entry))
            return false;
    }
    return zs_vec_push(&evidence->anchors, anchor);
}
