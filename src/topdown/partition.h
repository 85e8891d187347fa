/* The slot partition. Every source of top-down figures fills a struct zs_slots, and this turns it
 * into shares that add up and a first hypothesis. Pure: no allocation and no machine state.
 * Throughout, NAN is a figure that the evidence does not give. */
#ifndef ZS_TOPDOWN_PARTITION_H
#define ZS_TOPDOWN_PARTITION_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum zs_bucket {
    ZS_BUCKET_NONE = -1,
    ZS_BUCKET_RETIRING,
    ZS_BUCKET_FRONTEND,
    ZS_BUCKET_BAD_SPECULATION,
    ZS_BUCKET_BACKEND,
    ZS_BUCKET_SMT_CONTENTION,
    /* Level 2: two children for each of the first four, in the same order. */
    ZS_BUCKET_FASTPATH,
    ZS_BUCKET_MICROCODE,
    ZS_BUCKET_FRONTEND_LATENCY,
    ZS_BUCKET_FRONTEND_BANDWIDTH,
    ZS_BUCKET_MISPREDICTS,
    ZS_BUCKET_RESTARTS,
    ZS_BUCKET_CORE,
    ZS_BUCKET_MEMORY,
    ZS_BUCKET_COUNT,
};

#define ZS_LEVEL1_COUNT ZS_BUCKET_FASTPATH

enum zs_slots_evidence { ZS_SLOTS_COUNTED, ZS_SLOTS_MODELLED, ZS_SLOTS_GIVEN };

/* Counts that miss their total by more than this share of slots contradict each other. */
#define ZS_SLOTS_TOLERANCE 0.05

#define ZS_SLOTS_MAX_STALLS 12
#define ZS_SLOTS_MAX_NOTES 16
#define ZS_SLOTS_NOTE_SIZE 320

/* Cycles in which something stalled. Two causes can hold in one cycle, so these are not shares. */
struct zs_stall {
    const char *name, *description; /* static */
    double percent_of_cycles;
};

struct zs_slots {
    enum zs_slots_evidence evidence;
    char source[96]; /* for people: "Zen 4 counters" */
    double width, cycles, instructions;
    double total; /* slots, where they were counted; otherwise width x cycles is used */
    /* Fractions of all slots. A parent may be left unknown if both children are given, and one
     * child if the parent and the other are. */
    double share[ZS_BUCKET_COUNT];
    bool has_smt_bucket; /* the source sets slots aside for the sibling thread, as AMD's does */
    double modelled_cycles, model_error_percent;
    const char *experiments[ZS_BUCKET_COUNT]; /* static, in place of the usual ones; or NULL */
    bool truncated; /* the figures cover less than was asked for; a note says why */

    struct zs_stall stalls[ZS_SLOTS_MAX_STALLS];
    size_t stall_count;
    char notes[ZS_SLOTS_MAX_NOTES][ZS_SLOTS_NOTE_SIZE]; /* sentences for the reader */
    size_t note_count;
};

struct zs_topdown {
    struct zs_slots slots; /* as fed, with what follows from it filled in and notes added */
    /* Whole tenths of a percent, by largest remainder: the known level 1 buckets and `unattributed`
     * sum to 100.0, and children to their parent. */
    double percent[ZS_BUCKET_COUNT];
    double unattributed; /* what no known bucket claims; negative if they claim too much */
    bool partial;        /* a level 1 bucket was not measured, so `unattributed` includes it */
    bool consistent;
    enum zs_bucket hypothesis;
    double ipc, cpi, ops_per_cycle;
    /* Upper bounds, if every slot of the hypothesis's stall retired instead. */
    double speedup_ceiling, ipc_ceiling, headroom;
    /* Fused instructions share a slot, so the most IPC that the core allows this code is not quite
     * its width. An error in the shares can take `ipc_ceiling` past even that. */
    double instructions_per_op, ipc_limit;
};

/* Makes every figure unknown. */
void zs_slots_init(struct zs_slots *slots, enum zs_slots_evidence evidence);
/* Adds a note, unless it is there already. */
void zs_slots_note(struct zs_slots *slots, const char *format, ...) ZS_PRINTF(2);

/* ZS_ERR_ARGUMENT for an infinite figure, or a width or cycle count that is not positive. Figures
 * that contradict each other are a result, not an error. */
int zs_topdown_partition(const struct zs_slots *slots, struct zs_topdown *result,
                         struct zs_error *error);

/* Its JSON key; NULL for ZS_BUCKET_NONE. */
const char *zs_bucket_name(enum zs_bucket bucket);
/* ZS_BUCKET_NONE at level 1. */
enum zs_bucket zs_bucket_parent(enum zs_bucket bucket);
/* The first of its two children, or ZS_BUCKET_NONE. */
enum zs_bucket zs_bucket_first_child(enum zs_bucket bucket);
/* What its slots were spent on, in a few words. */
const char *zs_bucket_meaning(enum zs_bucket bucket);
/* An experiment that moves only this cause, for a bucket that can be a hypothesis; else NULL. */
const char *zs_bucket_experiment(enum zs_bucket bucket);

#endif
