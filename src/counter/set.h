/* A plan's events, open on one thread or on all those of a process. */
#ifndef ZS_COUNTER_SET_H
#define ZS_COUNTER_SET_H

#include "counter/plan.h"

struct zs_counter_set {
    const struct zs_count_plan *plan; /* borrowed */
    ZS_VEC(struct zs_group) groups;   /* the plan's, once for each thread */
    bool is_enabled;
    bool may_miss_threads; /* the process kept starting threads while they were being opened */
};

/* `flags` are enum zs_counters_flag. Close the set even if this fails. */
int zs_counter_set_open(struct zs_counter_set *set, const struct zs_count_plan *plan, pid_t pid,
                        uint32_t flags, struct zs_error *error);
void zs_counter_set_close(struct zs_counter_set *set);
int zs_counter_set_switch(struct zs_counter_set *set, bool enabled, struct zs_error *error);

/* One total for each event of the plan, not yet settled. `on_own_thread` allows rdpmc. */
__attribute__((always_inline)) static inline int
zs_counter_set_read(const struct zs_counter_set *set, bool on_own_thread,
                    struct zs_counter_value *values, struct zs_error *error)
{
    const struct zs_count_plan *plan = set->plan;
    const struct zs_plan_group *planned = plan->groups.items;
    for (size_t i = 0; i < set->groups.count; i++) {
        const struct zs_group *group = &set->groups.items[i];
        struct zs_group_reading reading;
        if (!on_own_thread || !planned->allows_rdpmc ||
            !zs_group_read_in_user_space(group, &reading))
            ZS_TRY(zs_group_read(group, &reading, error));
        for (size_t member = 0; member < group->count; member++) {
            struct zs_counter_value part = {.raw = reading.raw[member],
                                            .enabled_ns = reading.enabled_ns,
                                            .running_ns = reading.running_ns};
            if (i < plan->groups.count)
                values[planned->events[member]] = part;
            else
                zs_counter_add(&values[planned->events[member]], &part);
        }
        if (++planned == plan->groups.items + plan->groups.count)
            planned = plan->groups.items;
    }
    return ZS_OK;
}

#endif
