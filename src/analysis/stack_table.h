/* Call stacks under one number each, and a thread's place among them as it is walked. */
#ifndef ZS_ANALYSIS_STACK_TABLE_H
#define ZS_ANALYSIS_STACK_TABLE_H

#include "analysis/stacks.h"
#include "base/intern.h"

#define ZS_EMPTY_STACK 0
/* A stack's text keeps this many of its innermost frames, after "...". */
#define ZS_STACK_TEXT_FRAMES 256

struct zs_stack_node {
    uint32_t caller; /* the stack without this frame */
    uint32_t function;
};

/* A zeroed one is empty. Running out of memory sticks, and gives shorter stacks meanwhile. */
struct zs_stack_table {
    ZS_VEC(struct zs_stack_node) nodes; /* by stack, less one */
    struct zs_map callees;
    struct zs_intern texts;
    bool out_of_memory;
};

/* The stack with `function` called from `caller`. */
uint32_t zs_stack_table_add(struct zs_stack_table *table, uint32_t caller, uint32_t function);
/* Function names, outermost first, joined by ';'. Good until the table is freed. */
const char *zs_stack_table_text(struct zs_stack_table *table, struct zs_program *program,
                                uint32_t stack);
void zs_stack_table_free(struct zs_stack_table *table);

/* The innermost frame of a stack that is not empty. */
static inline const struct zs_stack_node *zs_stack_top(const struct zs_stack_table *table,
                                                       uint32_t stack)
{
    return &table->nodes.items[stack - 1];
}

/* One thread's history, with its frames at hand. Only the stacks that are asked for get numbers, so
 * the table does not grow with the calls. */
struct zs_tracker {
    struct zs_stack_table *table;
    struct zs_cursor *cursor;
    struct zs_walker *walker;       /* for zs_walker_next() */
    ZS_VEC(struct zs_frame) frames; /* outermost first */
    size_t numbered;                /* so many of them have their stack as their tag */
    uint32_t depth;                 /* the frames that are not tail calls */
};

/* Takes over `cursor`. The tracker must not move. Close it even if this fails. */
int zs_tracker_open(struct zs_tracker *tracker, const struct zs_stacks *stacks,
                    struct zs_cursor *cursor, struct zs_stack_table *table, struct zs_error *error);
void zs_tracker_close(struct zs_tracker *tracker);
/* For a tracker that has only its table, and follows a walk of the caller's. */
struct zs_stack_visitor zs_tracker_visitor(struct zs_tracker *tracker);
void zs_tracker_enter(struct zs_tracker *tracker, const struct zs_frame *frame);
void zs_tracker_leave(struct zs_tracker *tracker, enum zs_call_kind kind);

/* The stack of the outermost `count` frames. */
uint32_t zs_tracker_outer_stack(struct zs_tracker *tracker, size_t count);

static inline uint32_t zs_tracker_stack(struct zs_tracker *tracker)
{
    return zs_tracker_outer_stack(tracker, tracker->frames.count);
}

#endif
