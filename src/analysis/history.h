/* All that happened at some addresses, across the threads of a trace with data addresses.
 *
 * Repeats are folded in two ways. What repeats at once is one row. And a long stretch of things
 * that have all happened before, in whatever order, has one row for each, in the order of the last
 * time that it happened there. So the first time of each thing is in place, and so is the last
 * writer. */
#ifndef ZS_ANALYSIS_HISTORY_H
#define ZS_ANALYSIS_HISTORY_H

#include "analysis/data_walk.h"

#define ZS_ANY_SPACE UINT32_MAX

struct zs_history_target {
    uint32_t module; /* the program's, if `address` is as objdump shows it; else ZS_UNKNOWN */
    uint32_t space;  /* or ZS_ANY_SPACE */
    uint64_t address, size;
    /* The read to account for, if any. */
    bool has_read;
    uint32_t thread;
    uint64_t position;
};

/* `text` is an address, a global's name, or either with +OFFSET. A name alone is the whole global.
 */
int zs_history_target_parse(const struct zs_recording *recording, const char *text,
                            struct zs_notes *notes, struct zs_history_target *target,
                            struct zs_error *error);

/* One thread doing one thing, at one instruction under one stack. */
struct zs_history_row {
    enum zs_action action;
    uint32_t space, stack, id;
    uint64_t count;
    uint64_t first_position, position; /* of the first time and the last */
    struct zs_moment moment;           /* of the last time */
    uint64_t address, size;            /* the last time */
    struct zs_object object;           /* at the target, the last time */
    uint64_t target;                   /* its run-time address */
    bool after_free; /* the last time, by other than the allocator's own bookkeeping */
    bool in_loop;    /* its times are mixed with those of the rows around it */
    bool ordered;    /* it is known to follow the row above, and each time what came just before */
};

struct zs_history {
    ZS_VEC(struct zs_history_row) rows; /* oldest first */
    struct zs_stack_table stacks;
    uint64_t counts[ZS_ACTIONS];

    /* As of the target's read, or else of the end. Each has a count of 0 if there was none.
     * `ordered` says whether the read is known to follow it. These ignore the filters. Even then,
     * `read` has the object and address of a target that is in one space. */
    struct zs_history_row read, last_write, last_free;
    bool has_rival_write; /* another thread's, which for all that is known was the last instead */
};

/* Notes what the trace cannot have seen. Free the history even if this fails. */
int zs_history_build(const struct zs_recording *recording, const struct zs_query *query,
                     const struct zs_history_target *target, struct zs_history *history,
                     struct zs_error *error);
void zs_history_free(struct zs_history *history);

#endif
