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
int zs_counter_set_read(const struct zs_counter_set *set, bool on_own_thread,
                        struct zs_counter_value *values, struct zs_error *error);

#endif
