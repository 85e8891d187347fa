/* Visits all that happened to memory in a trace, in the order of analysis/interleaving.h, and keeps
 * its objects up to date meanwhile. */
#ifndef ZS_ANALYSIS_DATA_WALK_H
#define ZS_ANALYSIS_DATA_WALK_H

#include "analysis/data_steps.h"
#include "analysis/objects.h"
#include "analysis/stack_table.h"

enum zs_action {
    ZS_ACTION_READ,
    ZS_ACTION_WRITE, /* it may have read too */
    ZS_ACTION_KERNEL_WRITE,
    ZS_ACTION_ALLOCATE, /* at the allocator's return, or the system call */
    ZS_ACTION_FREE,     /* at its entry; of one byte, if the block is not known */
    ZS_ACTIONS
};

/* By enum zs_action. */
extern const char *const zs_action_names[];

struct zs_touch {
    enum zs_action action;
    uint64_t address, size;
    uint32_t space, id;
    uint64_t position;
    struct zs_moment moment;
    struct zs_tracker *tracker;
    bool by_allocator; /* within a call of one */
    const struct zs_allocation
        *origin; /* for the `stack` and `site` of an allocator's call; or NULL */
};

struct zs_data_walk {
    /* The caller sets these, and zeroes the rest. */
    const struct zs_recording *recording;
    const struct zs_query *query;
    struct zs_stack_table *stacks;
    void (*visit)(void *context, const struct zs_touch *touch);
    /* May be NULL. Hears of lines that visits will soon touch. */
    void (*foresee)(void *context, const struct zs_cold_line *lines, size_t count);
    /* May be NULL. Hears that no thread is left in an address space. */
    void (*forget)(void *context, uint32_t space);
    void *context;
    uint64_t budget; /* for `instructions`, or 0 */

    uint64_t instructions; /* since a second thread began */
    struct zs_objects objects;
    bool saw_allocator;
};

/* Free the walk even if this fails. Until then, `objects` are as the trace left them. */
int zs_data_walk_run(struct zs_data_walk *walk, struct zs_error *error);
void zs_data_walk_free(struct zs_data_walk *walk);

/* During a visit: whether the touch passes the query's filters. */
bool zs_data_walk_keeps(const struct zs_data_walk *walk, const struct zs_touch *touch);

static inline uint32_t zs_touch_stack(const struct zs_touch *touch)
{
    return touch->origin ? touch->origin->stack : zs_tracker_stack(touch->tracker);
}

#endif
