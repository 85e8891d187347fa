/* Compares two traces instruction by instruction, each thread with the one of the same number. */
#ifndef ZS_ANALYSIS_LOCKSTEP_H
#define ZS_ANALYSIS_LOCKSTEP_H

#include "analysis/recording.h"

enum zs_sameness { ZS_SAME_PATH, ZS_SAME_ADDRESSES };

enum zs_divergence_kind {
    ZS_DIVERGENCE_NONE,
    ZS_DIVERGENCE_PATH,    /* other instructions came next, or one thread ended */
    ZS_DIVERGENCE_ADDRESS, /* the same instruction touched other memory */
};

#define ZS_NO_ID UINT32_MAX

struct zs_divergence {
    enum zs_divergence_kind kind;
    uint32_t thread;
    uint64_t position; /* how many of the thread's compared instructions came before */
    uint32_t previous; /* the last of those, in the first trace; or ZS_NO_ID */
    uint32_t ids[2];   /* the instruction in each trace; or ZS_NO_ID where it has ended */
    struct zs_access accesses[2]; /* of size 0 where there is none */
};

struct zs_comparison {
    struct zs_divergence first;
    uint64_t instructions; /* compared, and found alike */
};

/* `traces` holds two. --function takes in all that the function calls. */
int zs_traces_compare(const struct zs_traces *traces, const struct zs_query *query,
                      enum zs_sameness sameness, struct zs_comparison *comparison,
                      struct zs_error *error);

#endif
