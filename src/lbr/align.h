/* Which counts of new edges a window allows, given the windows before it. */
#ifndef ZS_LBR_ALIGN_H
#define ZS_LBR_ALIGN_H

#include "lbr/evidence.h"

/* What has been proven about one anchor. Starts as the weakest claim. */
struct zs_lbr_finding {
    uint64_t recorded; /* at most this many branches have entered the stack so far */
    uint8_t deleted;   /* at most this many of them were deleted from its window */
    uint8_t intact;    /* and none from ahead of this many of its newest edges */
};

/* The weakest claim about anchor `index`. `findings` covers the anchors before it. */
struct zs_lbr_finding zs_lbr_align_assume(const struct zs_lbr_evidence *evidence,
                                          const struct zs_lbr_finding *findings, size_t index);

/* If the window of anchor `index` has `new_edges` new edges, how many entries can be missing. */
uint8_t zs_lbr_align_deleted(const struct zs_lbr_evidence *evidence,
                             const struct zs_lbr_finding *findings, size_t index, size_t new_edges);

/* The fewest entries that must then be missing from its older part for that to be the start of the
 * window before, or -1 if it cannot be. */
int zs_lbr_align_overlap(const struct zs_lbr_evidence *evidence,
                         const struct zs_lbr_finding *findings, size_t index, size_t new_edges);

#endif
