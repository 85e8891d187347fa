/* Counting the records of one or more recordings, from a file or as they are made. */
#ifndef ZS_SURVEY_AGGREGATOR_H
#define ZS_SURVEY_AGGREGATOR_H

#include "perf/file.h"
#include "survey/histogram.h"
#include "survey/unwinder.h"

#define ZS_ANY_THREAD UINT32_MAX

/* What to work out beyond each sample's own location. */
enum zs_aggregator_part {
    ZS_AGGREGATOR_STACKS = 1 << 0,
    ZS_AGGREGATOR_BRANCHES = 1 << 1,
    ZS_AGGREGATOR_MEMORY = 1 << 2,
    ZS_AGGREGATOR_CHAIN_ENDS = 1 << 3, /* whether stacks are whole; comes with them too */
};

struct zs_observation {
    const struct zs_sample *sample;
    /* Locations from the sample's own outwards; only that one without ZS_AGGREGATOR_STACKS. A
     * caller's is the last byte of its call. */
    const uint32_t *frames;
    size_t frame_count;
    uint32_t thread; /* counted from 0 */
};

struct zs_aggregator_options {
    unsigned parts;    /* enum zs_aggregator_part */
    uint32_t thread;   /* or ZS_ANY_THREAD */
    const char *event; /* a name, with or without its terms and modifiers; or NULL for all */
    const char *symfs; /* where to look first for the unwind tables; or NULL */
    /* May be NULL. Returns 1 to count the sample, 0 to leave it out, or a status. */
    int (*observe)(void *context, const struct zs_observation *observation, struct zs_error *error);
    /* May be NULL. Told of the access of each sample that counts. False when out of memory. */
    bool (*observe_access)(void *context, const struct zs_observation *observation,
                           const struct zs_sampled_access *access);
    void *context;
};

struct zs_aggregator_event {
    const char *name;
    struct perf_event_attr attr;
    struct zs_ibs_event ibs;
    const char *discarding_term; /* see zs_ibs_discarding_term() */
    bool selected;
    uint64_t samples, period; /* whatever the options leave out */
};

/* Set `options` and zero the rest. */
struct zs_aggregator {
    struct zs_aggregator_options options;
    struct zs_places places;
    struct zs_histogram histogram;

    ZS_VEC(struct zs_aggregator_event) events; /* those of each recording in turn */
    uint64_t samples, counted;                 /* all of them; those that the options let through */
    uint64_t lost;                             /* records that the kernel dropped */
    uint64_t gaps;                             /* losses of unknown size */
    uint64_t throttles;
    bool has_hardware_trace; /* such as Intel PT, which is not decoded */
    uint64_t offered;        /* of the chosen event and thread */
    uint64_t strays;         /* samples of no known event, which are in no other figure */
    uint64_t first_time, last_time;
    uint64_t with_chain, with_branches, with_access, undecoded; /* of the counted samples */
    uint64_t wrong_path, broken_runs;                           /* of branch stack entries */
    struct zs_chain_ends chain_ends;                            /* of the offered samples */
    bool has_unwound_chains;

    /* Of the current recording. */
    size_t first_event;
    uint64_t lost_in_ring, lost_by_count;
    ZS_VEC(uint32_t) frames;
    struct zs_unwinder unwinder;
};

/* Between these two, give each record in order of time to zs_aggregator_visit(), whose context is
 * the aggregator. */
int zs_aggregator_begin(struct zs_aggregator *aggregator, const struct zs_meta *meta,
                        struct zs_error *error);
int zs_aggregator_visit(void *context, const struct zs_perf_item *item, struct zs_error *error);
int zs_aggregator_end(struct zs_aggregator *aggregator, struct zs_error *error);

/* All three, for a file that has been opened. */
int zs_aggregator_read(struct zs_aggregator *aggregator, struct zs_perf_file *file,
                       struct zs_error *error);
/* Fails, saying why, if the options have let no sample through. */
int zs_aggregator_check_not_empty(const struct zs_aggregator *aggregator, struct zs_error *error);
void zs_aggregator_free(struct zs_aggregator *aggregator);

/* The warning for an event that has a discarding term. */
#define ZS_SKEW_TEXT_SIZE 640
void zs_aggregator_describe_skew(const char *event, const char *term,
                                 const struct perf_event_attr *attr, char text[ZS_SKEW_TEXT_SIZE]);

#endif
