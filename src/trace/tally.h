/* Counts a trace on every core, without visiting each instruction.
 *
 * The result says how often each word (a record or a marker, see trace/types.h) followed each other
 * word on the same thread. Control that moves between two instructions either stays inside a record
 * (id to id + 1) or is such a pair, so block entries, branch directions and edges all follow. */
#ifndef ZS_TRACE_TALLY_H
#define ZS_TRACE_TALLY_H

#include "trace/pairs.h"
#include "trace/reader.h"

#define ZS_ALL_THREADS UINT32_MAX

struct zs_tally_options {
    uint32_t thread;             /* or ZS_ALL_THREADS */
    uint64_t last;               /* count only each thread's last so many instructions; 0 for all */
    struct zs_progress progress; /* of instructions; called on the calling thread */
    bool without_edges; /* quicker: where `previous` is a branch, it may be ZS_WORD_NONE instead */
};

struct zs_tally {
    struct zs_pair *pairs; /* in no order */
    size_t pair_count;
    uint64_t *counts; /* by id: how often the instruction ran */
    uint64_t *stops;  /* by id: how often a record ended with it. Otherwise id + 1 came next. */
    uint64_t instructions;
};

int zs_tally_count(const struct zs_reader *reader, const struct zs_tally_options *options,
                   struct zs_tally *tally, struct zs_error *error);
void zs_tally_free(struct zs_tally *tally);

#endif
