/* Compares two traces instruction by instruction, each thread with the one of the same number.
 * Where their paths part, it goes on from where they meet again. */
#ifndef ZS_ANALYSIS_LOCKSTEP_H
#define ZS_ANALYSIS_LOCKSTEP_H

#include "analysis/stack_table.h"

enum zs_sameness { ZS_SAME_PATH, ZS_SAME_ADDRESSES };

/* In order of how much an observer could tell. */
enum zs_divergence_kind {
    ZS_DIVERGENCE_BYTE, /* the same instruction touched another part of the same cache line */
    ZS_DIVERGENCE_LINE, /* or another line */
    ZS_DIVERGENCE_PATH, /* other instructions came next, or one thread ended */
    ZS_DIVERGENCE_KINDS
};

#define ZS_LOCKSTEP_MAX_PLACES 100000

/* An instruction that did not do alike under one stack, as of the first time. */
struct zs_divergence {
    enum zs_divergence_kind kind, worst; /* that time, and of all times */
    uint64_t count;
    uint32_t thread, stack;
    uint64_t alike;    /* how many of the thread's instructions were compared before */
    uint32_t previous; /* the last of those, in the first trace; or ZS_NO_INSN */
    uint32_t ids[2];   /* the instruction in each trace; or ZS_NO_INSN where it has ended */
    uint32_t spaces[2];
    struct zs_access accesses[2]; /* of size 0 where there is none */
};

/* Instructions that can leak what a trace does not hold. */
enum zs_blind_kind { ZS_BLIND_NONE, ZS_BLIND_DIVISION, ZS_BLIND_PREFETCH };

struct zs_blind_spot {
    enum zs_blind_kind kind;
    uint32_t side, id;
    uint64_t count;
};

struct zs_lockstep {
    ZS_VEC(struct zs_divergence) places;      /* in order of thread and time */
    ZS_VEC(struct zs_blind_spot) blind_spots; /* those that ran, with ZS_SAME_ADDRESSES */
    struct zs_stack_table stacks;
    uint64_t instructions; /* compared */
    uint64_t passed_over;  /* in both traces, while their paths were apart */
};

/* `traces` holds two. --function takes in all that the function calls. Free the comparison even if
 * this fails. */
int zs_traces_compare(const struct zs_traces *traces, const struct zs_query *query,
                      enum zs_sameness sameness, struct zs_lockstep *comparison,
                      struct zs_error *error);
void zs_lockstep_free(struct zs_lockstep *comparison);

#endif
