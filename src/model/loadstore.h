/* When loads get their data and stores leave the core: forwarding, misses and bandwidth. */
#ifndef ZS_MODEL_LOADSTORE_H
#define ZS_MODEL_LOADSTORE_H

#include "base/util.h"
#include "model/hierarchy.h"
#include "model/resource.h"
#include "model/step.h"

#define ZS_STORE_BYTES 65536
#define ZS_HABITS 1024

struct zs_store {
    uint64_t address, end;
    double data, commit;
    const struct zs_op *op;
    uint32_t habit; /* of the instruction that made it */
};

struct zs_loadstore {
    const struct zs_machine *machine;
    struct zs_hierarchy *hierarchy;
    struct zs_unit load_unit;
    struct zs_pool misses[2][ZS_LEVELS]; /* of loads, and of stores */
    double streams[ZS_LEVELS]; /* when each level has delivered all that was prefetched from it */
    double sets[ZS_PAGE_SIZE / ZS_LINE_BYTES]; /* when each set of the first level can miss again */
    double walks;                              /* when the next page walk can start */
    double addresses_known, last_commit;

    /* The latest stores, and for each byte, by the low bits of its address, which one wrote it. */
    struct zs_store stores[UINT8_MAX + 1];
    uint8_t writers[ZS_STORE_BYTES], latest;
    double line_commits[ZS_STORE_BYTES /
                        ZS_LINE_BYTES]; /* of the latest store to each line of those */

    /* By instruction: what it met the last time, which is what the core expects of it. */
    struct zs_habit {
        bool forwarded;
        unsigned wariness;
        uint32_t feared;      /* of a load that is wary: the habit of the store that it met */
        double address_known; /* of a store */
        uint8_t latest;       /* of a store: where it is in `stores` */
        uint64_t string_size;
    } habits[ZS_HABITS];

    uint64_t string_lines;  /* that have been looked up for `rep` instructions */
    struct zs_string_cost { /* of the latest that was, by the logarithm of its length */
        double cycles, misses[ZS_DRAM];
    } string_costs[2][64];
};

struct zs_arrival {
    double time;
    bool missed;  /* it is later than a hit in the first level would be */
    bool starved; /* it was prefetched, and is late for lack of bandwidth */
};

/* `unit` starts zeroed. */
void zs_loadstore_init(struct zs_loadstore *unit, const struct zs_machine *machine,
                       struct zs_hierarchy *hierarchy);

struct zs_load_times {
    double dispatch;
    double issue;      /* starts as the time of the address */
    double head_start; /* if it misses, that has been under way for so long by then */
};

struct zs_arrival zs_loadstore_load(struct zs_loadstore *unit, const struct zs_step *step,
                                    const struct zs_access *access, struct zs_load_times *times);

struct zs_store_times {
    double dispatch, address, data, retire;
};

/* Returns when the store is written to the cache. */
struct zs_arrival zs_loadstore_store(struct zs_loadstore *unit, const struct zs_step *step,
                                     const struct zs_access *access, struct zs_store_times times);

/* A whole `rep` instruction that starts at `start`. */
struct zs_arrival zs_loadstore_string(struct zs_loadstore *unit, const struct zs_step *step,
                                      double start);

/* Updates what is cached, and takes no time. */
void zs_loadstore_warm(struct zs_loadstore *unit, const struct zs_step *step);

#endif
