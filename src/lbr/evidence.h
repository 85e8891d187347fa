/* What a capture hands to reconstruction: anchors along the run, each with a window of the branch
 * stack. Plain data, so that reconstruction needs no hardware. */
#ifndef ZS_LBR_EVIDENCE_H
#define ZS_LBR_EVIDENCE_H

#include <stdint.h>

#include "base/vec.h"

/* CPUID gives the depth in six bits. */
#define ZS_LBR_MAX_DEPTH 63

/* Why a trace is incomplete. Sets of them are bit masks. */
enum zs_lbr_reason {
    ZS_LBR_OVERFLOW = 1 << 0,
    ZS_LBR_STITCH_GAP = 1 << 1,
    ZS_LBR_LOST = 1 << 2,
    ZS_LBR_RING_FULL = 1 << 3,
    ZS_LBR_THROTTLED = 1 << 4,
    ZS_LBR_NO_SAMPLE = 1 << 5,
    ZS_LBR_NO_EXIT = 1 << 6,
    ZS_LBR_PREEMPTED = 1 << 7,
    ZS_LBR_CODE_CHANGED = 1 << 8,
    ZS_LBR_WRONG_THREAD = 1 << 9,
};

/* A taken branch between user addresses that retired. */
struct zs_lbr_edge {
    uint64_t from, to;
};

enum zs_lbr_anchor_kind {
    ZS_LBR_AT_START, /* recording began here, with an empty stack */
    ZS_LBR_AT_INTERRUPT,
    ZS_LBR_AT_ENTRY,  /* the breakpoint on a region's first instruction */
    ZS_LBR_AT_EXIT,   /* the breakpoint on its exit */
    ZS_LBR_AT_RETURN, /* a return has just landed here */
    ZS_LBR_AT_EDGE,   /* the target of the window's one edge; nothing was counted */
};

/* A point at which the thread's position is known. */
struct zs_lbr_anchor {
    uint64_t ip;               /* of the next instruction to run */
    uint64_t taken, not_taken; /* near branches, since the capture began */
    uint64_t conditional;      /* of both */
    size_t first_edge;         /* its window in `edges`, newest first */
    uint8_t edge_count;
    uint8_t sure_count; /* the edges after this many may be filler */
    uint8_t vacant;     /* at most this many slots were empty or had their entry deleted */
    uint8_t unrecorded; /* at most this many of the latest taken branches are not in the window */
    uint8_t kind;       /* enum zs_lbr_anchor_kind */
    bool stale_tail;    /* beyond the edges since the anchor before, the window means nothing */
    uint16_t broken;    /* reasons that void the evidence since the anchor before */
    uint16_t blame;     /* the reason to give if that evidence does not suffice, or 0 */
};

struct zs_lbr_evidence {
    ZS_VEC(struct zs_lbr_anchor) anchors;
    ZS_VEC(struct zs_lbr_edge) edges;
    unsigned depth;
    bool jumps_filtered;
    bool returns_leave_no_hole; /* this kernel does not delete the return from an interrupt */
    /* Reasons why the run may go on before the first anchor, and after the last. */
    unsigned open_start, open_end;
    bool ends_at_exit; /* the instruction at the last anchor ran too */
};

static inline void zs_lbr_evidence_free(struct zs_lbr_evidence *evidence)
{
    zs_vec_free(&evidence->anchors);
    zs_vec_free(&evidence->edges);
}

/* Kernel addresses have the top bit set. */
static inline bool zs_lbr_is_user_edge(struct zs_lbr_edge edge)
{
    return (int64_t)edge.from > 0 && (int64_t)edge.to > 0;
}

#endif
