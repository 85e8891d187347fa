/* The sums of a survey, by location, edge, data source, page and cache line. Zeroed is empty. */
#ifndef ZS_SURVEY_HISTOGRAM_H
#define ZS_SURVEY_HISTOGRAM_H

#include "survey/access.h"

/* Of edges, of pages and of cache lines. Samples of further ones are counted in `unlisted`. */
#define ZS_HISTOGRAM_MAX_ROWS (1 << 21)

struct zs_hit {
    uint64_t samples, period;
};

/* A branch stack shows a branch falling through only as a run of code that passes over it. */
struct zs_branch_hit {
    uint64_t run_starts, run_ends; /* a run ends with its taken branch */
    uint64_t taken, not_taken;     /* seen one at a time, by IBS */
    uint64_t judged, mispredicted; /* `judged` counts those whose prediction is known */
};

struct zs_sampled_edge {
    uint32_t from, to; /* locations */
    uint64_t count, judged, mispredicted;
};

struct zs_memory_cost {
    uint64_t samples, loads, stores;
    uint64_t timed, latency; /* how many have a latency, and their sum */
    uint64_t source_known, l1_misses, from_memory, remote, modified;
    uint64_t tlb_known, l1_tlb_misses, tlb_misses;
    uint32_t max_latency;
};

/* A page or a cache line. */
struct zs_memory_block {
    uint64_t address;
    uint64_t physical;  /* as last seen, or 0 */
    uint64_t page_size; /* 0 if no sample told it */
    uint32_t pid;       /* ZS_SAMPLE_UNKNOWN for the kernel's memory */
    uint32_t cpu, lead; /* the CPU with most accesses, if one has a majority, and its lead */
    uint32_t tid;       /* of the first access */
    bool shared;        /* another thread has touched it too */
    struct zs_memory_cost cost;
};

struct zs_memory_blocks {
    ZS_VEC(struct zs_memory_block) all;
    struct zs_map by_key;
};

struct zs_histogram {
    /* By location; each may be shorter than the list of locations. */
    ZS_VEC(struct zs_hit) hits;
    ZS_VEC(struct zs_branch_hit) branches;
    ZS_VEC(struct zs_memory_cost) accesses;

    ZS_VEC(struct zs_sampled_edge) edges;
    struct zs_map edge_of_pair;
    struct zs_memory_cost sources[ZS_SOURCE_COUNT];
    struct zs_memory_blocks pages, cache_lines;
    uint64_t unlisted;
};

enum zs_prediction { ZS_PREDICTION_UNKNOWN, ZS_PREDICTION_RIGHT, ZS_PREDICTION_WRONG };

/* All of these are false or NULL when out of memory. */
bool zs_histogram_add_hit(struct zs_histogram *histogram, uint32_t location, uint64_t period);
struct zs_branch_hit *zs_histogram_branch(struct zs_histogram *histogram, uint32_t location);
bool zs_histogram_add_edge(struct zs_histogram *histogram, uint32_t from, uint32_t to,
                           enum zs_prediction prediction);
bool zs_histogram_add_access(struct zs_histogram *histogram, uint32_t location,
                             const struct zs_sample *sample,
                             const struct zs_sampled_access *access);
void zs_histogram_free(struct zs_histogram *histogram);

void zs_memory_cost_add(struct zs_memory_cost *sum, const struct zs_memory_cost *part);

#endif
