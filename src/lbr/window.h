/* Reads one window of the branch stack as the kernel delivers it, and says what it proves: which of
 * its edges are new, and whether any may be missing. */
#ifndef ZS_LBR_WINDOW_H
#define ZS_LBR_WINDOW_H

#include "lbr/evidence.h"
#include "lbr/exits.h"

struct zs_lbr_slot {
    struct zs_lbr_edge edge;
    bool wrong_path;
};

/* Newest first. */
struct zs_lbr_window {
    struct zs_lbr_slot slots[ZS_LBR_MAX_DEPTH];
    size_t count;
};

static inline bool zs_lbr_slot_is_edge(const struct zs_lbr_slot *slot)
{
    return !slot->wrong_path && zs_lbr_is_user_edge(slot->edge);
}

/* Each of these adds `anchor` to the evidence, with its window. The caller has set its position,
 * kind and counts, and its blame if records were lost before it. False when out of memory. */

bool zs_lbr_add_sample(struct zs_lbr_evidence *evidence, struct zs_lbr_anchor anchor,
                       const struct zs_lbr_window *window, uint64_t period);

/* `earlier` is the snapshot before this one, whose entries the kernel may have left in it. */
bool zs_lbr_add_hit(struct zs_lbr_evidence *evidence, struct zs_lbr_anchor anchor,
                    const struct zs_lbr_window *window, const struct zs_lbr_window *earlier,
                    const struct zs_lbr_breakpoints *breakpoints);

#endif
