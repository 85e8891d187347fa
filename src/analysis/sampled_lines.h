/* What each thread's samples did to each cache line. */
#ifndef ZS_ANALYSIS_SAMPLED_LINES_H
#define ZS_ANALYSIS_SAMPLED_LINES_H

#include "analysis/binder.h"
#include "analysis/stack_table.h"
#include "survey/aggregator.h"

struct zs_line_user {
    uint64_t line;
    uint32_t pid, thread;
    uint64_t read_bytes, written_bytes;
    uint64_t reads, writes;
    uint64_t from_cache, modified; /* the loads that a cache beyond L2 served; and had modified */
    uint64_t fetched_bytes;        /* of those */

    /* Its most usual access, by Boyer and Moore's vote. */
    uint64_t address, lead;
    uint32_t location, stack;
};

/* A zeroed one is empty. */
struct zs_sampled_lines {
    ZS_VEC(struct zs_line_user) users;
    struct zs_map by_key;
    struct zs_map biases; /* by pid << 32 | the program's module */
    struct zs_stack_table stacks;
    uint64_t accesses, with_source, unlisted;
};

/* The observation's frames must be bound. False when out of memory. */
bool zs_sampled_lines_add(struct zs_sampled_lines *lines, const struct zs_binder *binder,
                          const struct zs_observation *seen,
                          const struct zs_sampled_access *access);
void zs_sampled_lines_free(struct zs_sampled_lines *lines);

#endif
