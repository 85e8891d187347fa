#include "counter/set.h"

#include <unistd.h>

#include "process/threads.h"

#define ATTACH_ATTEMPTS 8

static void close_from(struct zs_counter_set *set, size_t first)
{
    while (set->groups.count > first)
        zs_group_close(&set->groups.items[--set->groups.count]);
}

static int open_thread(struct zs_counter_set *set, pid_t tid, uint32_t flags,
                       struct zs_error *error)
{
    const struct zs_count_plan *plan = set->plan;
    if (!zs_vec_reserve(&set->groups, plan->groups.count))
        return zs_fail_memory(error);
    zs_vec_each (planned, &plan->groups) {
        struct zs_group *group = &set->groups.items[set->groups.count++];
        *group = (struct zs_group){.pid = tid, .flags = flags, .is_single = planned->count == 1};
        for (size_t i = 0; i < planned->count; i++) {
            struct zs_event event = plan->events.items[planned->events[i]].event;
            ZS_TRY(zs_group_add(group, &event, error));
        }
    }
    return ZS_OK;
}

static int open_threads(struct zs_counter_set *set, const struct zs_tids *tids, uint32_t flags,
                        struct zs_error *error)
{
    struct zs_error why;
    int status = ZS_OK;
    zs_vec_each (tid, &tids->ids) {
        size_t before = set->groups.count;
        status = open_thread(set, *tid, flags, &why);
        if (status == ZS_ERR_NOT_FOUND)
            close_from(set, before); /* it has just ended */
        else if (status < 0)
            break;
    }
    if (status == ZS_ERR_NOT_FOUND && set->groups.count)
        status = ZS_OK;
    if (status < 0 && error)
        *error = why;
    return status;
}

/* A thread that starts meanwhile may or may not have inherited the events, and nothing says which.
 * So start again until none has. */
static int open_process(struct zs_counter_set *set, pid_t pid, uint32_t flags,
                        struct zs_error *error)
{
    struct zs_tids before = {0}, after = {0};
    int status = ZS_OK;
    set->may_miss_threads = true;
    for (int attempt = 0; attempt < ATTACH_ATTEMPTS && set->may_miss_threads; attempt++) {
        close_from(set, 0);
        if ((status = zs_tids_list(pid, &before, error)) < 0 ||
            (status = open_threads(set, &before, flags, error)) < 0)
            break;
        set->may_miss_threads =
            zs_tids_list(pid, &after, NULL) == ZS_OK && !zs_tids_are_among(&after, &before);
    }
    zs_vec_free(&before.ids);
    zs_vec_free(&after.ids);
    return status;
}

int zs_counter_set_open(struct zs_counter_set *set, const struct zs_count_plan *plan, pid_t pid,
                        uint32_t flags, struct zs_error *error)
{
    *set = (struct zs_counter_set){.plan = plan};
    ZS_TRY(flags & ZS_COUNTERS_PROCESS ? open_process(set, pid ? pid : getpid(), flags, error)
                                       : open_thread(set, pid, flags, error));
    if (flags & (ZS_COUNTERS_DISABLED | ZS_COUNTERS_ON_EXEC))
        return ZS_OK;
    return zs_counter_set_switch(set, true, error);
}

void zs_counter_set_close(struct zs_counter_set *set)
{
    close_from(set, 0);
    zs_vec_free(&set->groups);
}

int zs_counter_set_switch(struct zs_counter_set *set, bool enabled, struct zs_error *error)
{
    zs_vec_each (group, &set->groups)
        ZS_TRY(zs_group_switch(group, enabled, error));
    set->is_enabled = enabled;
    return ZS_OK;
}
