/* What a capture hands to reconstruction: anchors along the run, each with a window of the branch
 * stack. Plain data, so that reconstruction needs no hardware. */
#ifndef ZS_LBR_EVIDENCE_H
#define ZS_LBR_EVIDENCE_H

#include <stdint.h>

#include "base/vec.h"

/* CPUID gives the depth in six bits. */
#define ZS_LBR_MAX_DEPTH 63
/* How far a count may be off between two readings. */
#define ZS_LBR_COUNT_SLACK 3

/* For code that runs while the stack records, where a sanitizer's checks would use up slots. */
#define ZS_LBR_UNCHECKED __attribute__((no_sanitize("address", "undefined")))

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
    ZS_LBR_SKID = 1 << 10,
};

/* A taken branch between user addresses that retired. */
struct zs_lbr_edge {
    uint64_t from, to;
};

/* Of the program's own near branches, but for `far`: interrupts, faults and system calls. */
struct zs_lbr_counts {
    int64_t taken, branches, conditional, far;
};

enum zs_lbr_anchor_kind {
    ZS_LBR_AT_START,  /* recording began here, with an empty stack */
    ZS_LBR_AT_SAMPLE, /* a counter's interrupt */
    ZS_LBR_AT_ENTRY,  /* the first instruction of a region */
    ZS_LBR_AT_EXIT,   /* an instruction that can leave it */
    ZS_LBR_AT_RETURN, /* the routine has just returned to here */
    ZS_LBR_AT_POINT,  /* anywhere else */
};

/* A point at which the thread's position is known. The stretch of an anchor is the run from the
 * anchor before, and the edges of that stretch are new. */
struct zs_lbr_anchor {
    uint64_t ip;                 /* of the next instruction to run */
    struct zs_lbr_counts counts; /* of its stretch, if `counted` */
    size_t first_edge;           /* its window in `edges`, newest first */
    uint64_t lengths;            /* bit n: exactly n edges of the window may be new */
    uint8_t edge_count;
    uint8_t sure_count; /* at least this many are new, and no copies or leftovers */
    uint8_t holes; /* slots that held no edge and that no anchor explains; each may hide some */
    uint8_t kind;  /* enum zs_lbr_anchor_kind */
    bool bounded;  /* the window shows where the stretch began, so `sure_count` is its length */
    bool recurs;   /* had that edge been deleted, an older one would look the same */
    bool counted;
    bool windowless; /* only the counts speak */
    uint16_t blame;  /* the reasons to give if the stretch cannot be proven */
};

struct zs_lbr_evidence {
    ZS_VEC(struct zs_lbr_anchor) anchors;
    ZS_VEC(struct zs_lbr_edge) edges;
    unsigned depth;
    bool jumps_filtered;
    bool frozen;             /* a sample's window ends at the overflow, before its anchor */
    uint64_t return_address; /* of the call that starts at the first anchor, or 0 */
    /* Reasons why the run may go on before the first anchor, and after the last. */
    unsigned open_start, open_end;
};

static inline void zs_lbr_evidence_free(struct zs_lbr_evidence *evidence)
{
    zs_vec_free(&evidence->anchors);
    zs_vec_free(&evidence->edges);
}

static inline const struct zs_lbr_edge *zs_lbr_window_of(const struct zs_lbr_evidence *evidence,
                                                         const struct zs_lbr_anchor *anchor)
{
    return anchor->edge_count ? evidence->edges.items + anchor->first_edge : NULL;
}

/* Kernel addresses have the top bit set. */
static inline bool zs_lbr_is_user_edge(struct zs_lbr_edge edge)
{
    return (int64_t)edge.from > 0 && (int64_t)edge.to > 0;
}

static inline bool zs_lbr_is_same_edge(struct zs_lbr_edge a, struct zs_lbr_edge b)
{
    return a.from == b.from && a.to == b.to;
}

#endif
