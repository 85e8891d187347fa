/* How a list of events will be counted here. A command runs only once, so all that can go wrong is
 * found first, by trying the events on the calling thread. */
#ifndef ZS_COUNTER_PLAN_H
#define ZS_COUNTER_PLAN_H

#include "counter/group.h"
#include "counter/value.h"

struct zs_plan_event {
    struct zs_event event;
    char *reason;           /* why it will have no value; NULL if it will be counted */
    uint32_t status;        /* what it reads as, if there is a reason */
    uint16_t group, member; /* otherwise, where it is counted */
};

struct zs_plan_group {
    size_t count;
    uint16_t events[ZS_GROUP_MAX];
    bool allows_rdpmc; /* each event is on a general counter of the core */
};

struct zs_count_plan {
    ZS_VEC(struct zs_plan_event) events;
    ZS_VEC(struct zs_plan_group) groups;
    ZS_VEC(char *) notes;
    char remedy[sizeof((struct zs_error *)0)->remedy]; /* for the first reason that had one */
};

/* Fails as zs_counters_open() does. Free the plan even then. */
int zs_count_plan_make(struct zs_count_plan *plan, const char *events, struct zs_error *error);
void zs_count_plan_free(struct zs_count_plan *plan);

/* Settles one value for each event; see zs_counter_settle(). */
static inline void zs_count_plan_settle(const struct zs_count_plan *plan,
                                        struct zs_counter_value *values, bool was_on)
{
    for (size_t i = 0; i < plan->events.count; i++) {
        const struct zs_plan_event *planned = &plan->events.items[i];
        if (planned->reason)
            values[i] =
                (struct zs_counter_value){.value = ZS_COUNTER_NO_VALUE, .status = planned->status};
        else
            zs_counter_settle(&values[i], was_on);
    }
}

#endif
