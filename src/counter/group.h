/* The descriptors of one group of events on one thread. The kernel runs it whole or not at all. */
#ifndef ZS_COUNTER_GROUP_H
#define ZS_COUNTER_GROUP_H

#include "host/door.h"
#include "perf/event.h"

#define ZS_GROUP_MAX 32

/* Set the first three members and zero the rest. */
struct zs_group {
    pid_t pid;
    uint32_t flags; /* ZS_COUNTERS_CHILDREN and ZS_COUNTERS_ON_EXEC */
    bool is_single; /* it will have one event, which is then cheaper to read */
    size_t count;
    struct zs_group_member {
        int fd;
        bool has_period;
        struct perf_event_mmap_page *page; /* or NULL */
    } members[ZS_GROUP_MAX];
};

/* As read() gives it for a group. */
struct zs_group_reading {
    uint64_t count, enabled_ns, running_ns;
    uint64_t raw[ZS_GROUP_MAX];
};

/* Opens the next event; the group starts disabled. Leaves in `event` the modes that it counts. */
int zs_group_add(struct zs_group *group, struct zs_event *event, struct zs_error *error);
void zs_group_drop_last(struct zs_group *group);
void zs_group_close(struct zs_group *group);

int zs_group_switch(const struct zs_group *group, bool enabled, struct zs_error *error);

/* Maps a member's user page, which rdpmc and poll() both need. */
int zs_group_map(struct zs_group *group, size_t index, struct zs_error *error);
/* Empties the rings of members that have a period, so that they go on waking poll(). */
void zs_group_acknowledge(const struct zs_group *group);

/* Deals with a read() that gave `size`, which is not above 0. */
int zs_group_reread(const struct zs_group *group, ssize_t size, struct zs_group_reading *reading,
                    struct zs_error *error);

/* Through the leader's descriptor. A pinned group that lost its place reads as never having run.
 * This and its callers are inline: a system call leaves the return predictor empty, so each frame
 * above it costs a misprediction. */
static inline int zs_group_read(const struct zs_group *group, struct zs_group_reading *reading,
                                struct zs_error *error)
{
    ssize_t size = zs_door_perf_read(group->members[0].fd, reading, sizeof *reading);
    if (size <= 0)
        ZS_TRY(zs_group_reread(group, size, reading, error));
    if (group->is_single)
        reading->raw[0] = reading->count; /* that form has the value first */
    return ZS_OK;
}

/* With rdpmc, on the counted thread only. False if that is not possible just now. */
bool zs_group_read_in_user_space(const struct zs_group *group, struct zs_group_reading *reading);

#endif
