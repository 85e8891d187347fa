/* Finds the path between two points, and proves that no other fits.
 *
 * Edges alone fix a path if it is known which of them belong to it and that none is missing. Where
 * that is not known, counts choose among the candidates. But counts can be off by a few, so a path
 * is proven only if it fits them exactly and no other comes close. */
#ifndef ZS_LBR_SEARCH_H
#define ZS_LBR_SEARCH_H

#include "lbr/code.h"
#include "lbr/evidence.h"

/* The innermost return addresses, as far as they are known. */
struct zs_lbr_returns {
    uint64_t addresses[8];
    size_t count;
};

/* Notes that `insn` ran. */
void zs_lbr_returns_track(struct zs_lbr_returns *returns, const struct zs_insn *insn);

struct zs_lbr_query {
    uint64_t from, to;
    bool may_pass_end; /* nothing stopped the thread the first time that it came to `to` */
    const struct zs_lbr_edge *edges;  /* newest first */
    uint64_t lengths;                 /* bit n: the path may have the newest n of them */
    bool has_holes;                   /* an edge may have been deleted from among them */
    const struct zs_lbr_edge *spared; /* or NULL; but not this one */

    /* The rest needs counts. */
    const struct zs_lbr_counts *counts;
    bool wary;      /* all the counts may be off at once, and not only around a lock */
    bool lagging;   /* branches after the newest edge may be missing */
    size_t trusted; /* a count may have hidden a deleted edge, beyond this many of the newest */
    size_t full;    /* if not 0, a path with this many edges may have had more, now pushed out */
    const struct zs_lbr_returns *unrecorded; /* with these at the start, no branch has an edge */
    bool laps; /* ask only whether the oldest edge was taken several times more, before the rest */
};

enum zs_lbr_verdict { ZS_LBR_NO_PATH, ZS_LBR_ONE_PATH, ZS_LBR_UNPROVEN };

struct zs_lbr_walker;

/* Set the first two fields and zero the rest. */
struct zs_lbr_search {
    struct zs_lbr_code *code;
    bool jumps_filtered;

    /* As indices of runs: the one path, whose last run goes only as far as the end; or, if it is
     * unproven, the whole runs that all candidates begin with. */
    ZS_VEC(uint32_t) path;
    size_t system_calls; /* on the one path, where no branch could have gone round them */
    bool out_of_memory;

    ZS_VEC(uint32_t) trail;
    ZS_VEC(struct zs_lbr_walker) pending;
};

void zs_lbr_search_free(struct zs_lbr_search *search);
enum zs_lbr_verdict zs_lbr_search(struct zs_lbr_search *search, const struct zs_lbr_query *query);

#endif
