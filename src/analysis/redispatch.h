/* Brings two runs of an interpreter back into step. Control flow cannot: every operation ends at
 * the same dispatch, however many more of them one run has made. So their targets are matched, as a
 * diff of text matches lines. */
#ifndef ZS_ANALYSIS_REDISPATCH_H
#define ZS_ANALYSIS_REDISPATCH_H

#include "analysis/flow_order.h"
#include "analysis/story.h"

/* The most stretches that are read ahead in a story. */
#define ZS_LOOKAHEAD (UINT64_C(1) << 20)

enum zs_redispatch { ZS_REDISPATCH_FOUND, ZS_REDISPATCH_TOO_FAR, ZS_REDISPATCH_NO_MEMORY };

/* Both stories start at a target of the indirect jump `node`, in one frame. Finds how many times
 * each must pass that jump before they go on alike, or else leave the frame. `credit` bounds the
 * stretches that are read, and is reduced by them. */
enum zs_redispatch zs_redispatch(struct zs_story *const stories[2],
                                 const struct zs_flow_order *order, uint32_t node, uint64_t *credit,
                                 size_t passes[2]);

#endif
