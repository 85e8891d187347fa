#include "counter/group.h"

#include <errno.h>
#include <stdatomic.h>

#include <zenscope/counter.h>

#include "base/util.h"
#include "host/host.h"

#define REREADS 1000
#define REREAD_PAUSE_NS 100000

int zs_group_add(struct zs_group *group, struct zs_event *event, struct zs_error *error)
{
    bool leads = group->count == 0;
    struct zs_event opened = *event;
    struct perf_event_attr *attr = &opened.attr;
    attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
                        (group->is_single ? 0 : PERF_FORMAT_GROUP);
    attr->disabled = leads;
    attr->enable_on_exec = leads && group->flags & ZS_COUNTERS_ON_EXEC;
    attr->inherit = (group->flags & ZS_COUNTERS_CHILDREN) != 0;
    attr->wakeup_events = attr->sample_period != 0;
    int fd;
    ZS_TRY(zs_event_open(&opened, group->pid, -1, leads ? -1 : group->members[0].fd, &fd, error));
    group->members[group->count++] = (struct zs_group_member){fd, attr->sample_period != 0, NULL};
    event->attr.exclude_kernel = attr->exclude_kernel;
    event->attr.exclude_hv = attr->exclude_hv;
    return ZS_OK;
}

/* Wakeups come from a ring, so an event with a period needs a page for one. */
static size_t mapping_size(const struct zs_group_member *member)
{
    return ZS_PAGE_SIZE * (member->has_period ? 2 : 1);
}

void zs_group_drop_last(struct zs_group *group)
{
    struct zs_group_member *member = &group->members[--group->count];
    if (member->page)
        zs_door_perf_unmap(member->page, mapping_size(member));
    zs_door_close(member->fd);
}

void zs_group_close(struct zs_group *group)
{
    while (group->count)
        zs_group_drop_last(group);
}

int zs_group_switch(const struct zs_group *group, bool enabled, struct zs_error *error)
{
    unsigned long request = enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
    if (group->count && zs_door_perf_ioctl(group->members[0].fd, request, 0) < 0)
        return zs_fail_errno(error, "cannot %s the counters", enabled ? "enable" : "disable");
    return ZS_OK;
}

int zs_group_map(struct zs_group *group, size_t index, struct zs_error *error)
{
    struct zs_group_member *member = &group->members[index];
    if (!member->page)
        member->page = zs_door_perf_map(member->fd, mapping_size(member));
    return member->page ? ZS_OK : zs_host_explain_map(mapping_size(member), errno, error);
}

void zs_group_acknowledge(const struct zs_group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        struct perf_event_mmap_page *page = group->members[i].page;
        if (page && group->members[i].has_period)
            __atomic_store_n(&page->data_tail, __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE),
                             __ATOMIC_RELEASE);
    }
}

int zs_group_reread(const struct zs_group *group, ssize_t size, struct zs_group_reading *reading,
                    struct zs_error *error)
{
    /* For a moment while a child is being started or torn down, its copy of the group differs. */
    for (int tries = 0; size < 0 && errno == ECHILD && tries < REREADS; tries++) {
        nanosleep(&(struct timespec){.tv_nsec = REREAD_PAUSE_NS}, NULL);
        size = zs_door_perf_read(group->members[0].fd, reading, sizeof *reading);
    }
    if (size < 0)
        return zs_fail_errno(error, "cannot read the counters");
    if (size == 0) /* time passes, and none of it running */
        *reading = (struct zs_group_reading){.enabled_ns = zs_now_ns()};
    return ZS_OK;
}

static uint64_t nanoseconds_since_written(const volatile struct perf_event_mmap_page *page)
{
    uint64_t tsc = zs_door_rdtsc(), multiplier = page->time_mult;
    unsigned shift = page->time_shift;
    uint64_t remainder = tsc & ((UINT64_C(1) << shift) - 1);
    return page->time_offset + (tsc >> shift) * multiplier + (remainder * multiplier >> shift);
}

/* The kernel rewrites the page, and bumps its lock, whenever it moves the event: on this very
 * thread, in an interrupt. So compiler barriers are enough. Without cap_user_time the page's times
 * are stale, and a multiplexed count could not be scaled. */
static bool read_page(const volatile struct perf_event_mmap_page *page, size_t member,
                      struct zs_group_reading *reading)
{
    uint32_t lock;
    do {
        lock = page->lock;
        atomic_signal_fence(memory_order_seq_cst);
        uint32_t index = page->index;
        if (!index || !page->cap_user_rdpmc || !page->cap_user_time)
            return false;
        if (member == 0) {
            uint64_t since = nanoseconds_since_written(page);
            reading->enabled_ns = page->time_enabled + since;
            reading->running_ns = page->time_running + since;
        }
        unsigned unused_bits = 64U - page->pmc_width;
        int64_t counter = (int64_t)(zs_door_rdpmc(index - 1) << unused_bits) >> unused_bits;
        reading->raw[member] = (uint64_t)page->offset + (uint64_t)counter;
        atomic_signal_fence(memory_order_seq_cst);
    } while (page->lock != lock);
    return true;
}

bool zs_group_read_in_user_space(const struct zs_group *group, struct zs_group_reading *reading)
{
    for (size_t i = 0; i < group->count; i++)
        if (!group->members[i].page || !read_page(group->members[i].page, i, reading))
            return false;
    return true;
}
