/* Finds the path between two anchors, and proves that no other fits.
 *
 * A window does not say how many of its edges are new, and in a loop its overlap with the one
 * before does not either. Nor does it hold every branch: the kernel deletes entries without a mark,
 * a task switch clears the old ones, and a frozen stack misses those that retire before the
 * interrupt arrives. So every count of new edges that align.h allows is tried, with every such
 * omission, against the counted numbers of taken and not-taken branches. Exactly one path must
 * remain. */
#ifndef ZS_LBR_SEARCH_H
#define ZS_LBR_SEARCH_H

#include "lbr/align.h"
#include "lbr/code.h"

enum zs_lbr_verdict { ZS_LBR_NO_PATH, ZS_LBR_ONE_PATH, ZS_LBR_UNPROVEN, ZS_LBR_OUT_OF_MEMORY };

struct zs_lbr_walker;

/* Set the first two fields and zero the rest. Give it the stretches of one capture in order. */
struct zs_lbr_search {
    struct zs_lbr_code *code;
    const struct zs_lbr_evidence *evidence;

    /* The one path, as indices of runs. The last runs only as far as the anchor. */
    ZS_VEC(uint32_t) path;
    /* Runs before this one rest on the counts alone, with branches that no window confirms. */
    size_t confirmed_from;
    bool overflowed; /* those branches are older than the window, not deleted from it */

    ZS_VEC(struct zs_lbr_finding) findings; /* by anchor */
    ZS_VEC(uint32_t) trail;
    ZS_VEC(struct zs_lbr_walker) pending;
};

void zs_lbr_search_free(struct zs_lbr_search *search);

/* The stretch from anchor `index` - 1 to anchor `index`. */
enum zs_lbr_verdict zs_lbr_search_stretch(struct zs_lbr_search *search, size_t index);

#endif
