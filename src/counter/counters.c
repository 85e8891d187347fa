/* The public interface. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "base/sized.h"
#include "base/util.h"
#include "counter/set.h"

#define ALL_FLAGS                                                                                  \
    (ZS_COUNTERS_PROCESS | ZS_COUNTERS_CHILDREN | ZS_COUNTERS_DISABLED | ZS_COUNTERS_ON_EXEC)

/* A fork does not copy perf mappings, so this lives in a page that a fork wipes. */
struct mapper {
    bool has_pages, counts_itself;
    pthread_t thread;
};

struct zs_counters {
    struct zs_count_plan plan;
    struct zs_counter_set set;
    struct mapper *mapper; /* NULL if the events cannot be mapped */
    bool has_periods, has_begun, was_on_at_begin;
    struct zs_counter_value *at_begin;
};

static struct mapper *new_mapper(void)
{
    void *page =
        mmap(NULL, ZS_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    if (madvise(page, ZS_PAGE_SIZE, MADV_WIPEONFORK) == 0)
        return page;
    munmap(page, ZS_PAGE_SIZE);
    return NULL;
}

static int map_pages(struct zs_counters *counters, bool counts_itself, struct zs_error *error)
{
    counters->mapper = new_mapper();
    if (!counters->mapper)
        return zs_fail_errno(error, "cannot map a page for the counters");
    *counters->mapper = (struct mapper){true, counts_itself, pthread_self()};
    for (size_t i = 0; i < counters->set.groups.count; i++) {
        struct zs_group *group = &counters->set.groups.items[i];
        for (size_t member = 0; member < group->count; member++) {
            counters->has_periods |= group->members[member].has_period;
            if (group->members[member].has_period)
                ZS_TRY(zs_group_map(group, member, error));
            else if (counts_itself && counters->plan.groups.items[i].allows_rdpmc)
                zs_group_map(group, member, NULL); /* read() serves if this fails */
        }
    }
    return ZS_OK;
}

static int open_into(struct zs_counters *counters, const struct zs_counters_options *options,
                     struct zs_error *error)
{
    uint32_t flags = options->flags;
    ZS_TRY(zs_count_plan_make(&counters->plan, options->events, error));
    counters->at_begin = calloc(counters->plan.events.count, sizeof *counters->at_begin);
    if (!counters->at_begin)
        return zs_fail_memory(error);
    ZS_TRY(zs_counter_set_open(&counters->set, &counters->plan, options->pid,
                               flags | ZS_COUNTERS_DISABLED, error));
    if (!(flags & (ZS_COUNTERS_PROCESS | ZS_COUNTERS_CHILDREN)))
        ZS_TRY(map_pages(counters, options->pid == 0, error));
    if (flags & (ZS_COUNTERS_DISABLED | ZS_COUNTERS_ON_EXEC))
        return ZS_OK;
    return zs_counters_enable(counters, error);
}

int zs_counters_open(const struct zs_counters_options *given, struct zs_counters **result,
                     struct zs_error *error)
{
    struct zs_counters_options options;
    if (!given || !result)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the options and the result must not be NULL");
    *result = NULL;
    ZS_TRY(zs_sized_read(&options, sizeof options, given, error));
    if (!options.events || options.pid < 0 || options.flags & ~(uint32_t)ALL_FLAGS)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the options have %s",
                       !options.events   ? "no events"
                       : options.pid < 0 ? "a negative pid"
                                         : "an unknown flag");
    struct zs_counters *counters = calloc(1, sizeof *counters);
    int status = counters ? open_into(counters, &options, error) : zs_fail_memory(error);
    if (status < 0)
        zs_counters_close(counters);
    else
        *result = counters;
    return status;
}

static bool has_pages(const struct zs_counters *counters)
{
    return counters->mapper && counters->mapper->has_pages;
}

void zs_counters_close(struct zs_counters *counters)
{
    if (!counters)
        return;
    /* In a forked child, something else may be at those addresses by now. */
    zs_vec_each (group, &counters->set.groups)
        for (size_t i = 0; i < group->count && !has_pages(counters); i++)
            group->members[i].page = NULL;
    zs_counter_set_close(&counters->set);
    if (counters->mapper)
        munmap(counters->mapper, ZS_PAGE_SIZE);
    zs_count_plan_free(&counters->plan);
    free(counters->at_begin);
    free(counters);
}

size_t zs_counters_count(const struct zs_counters *counters)
{
    return counters->plan.events.count;
}

const char *zs_counters_name(const struct zs_counters *counters, size_t index)
{
    return index < counters->plan.events.count ? counters->plan.events.items[index].event.name
                                               : NULL;
}

const char *zs_counters_reason(const struct zs_counters *counters, size_t index)
{
    return index < counters->plan.events.count ? counters->plan.events.items[index].reason : NULL;
}

const char *zs_counters_note(const struct zs_counters *counters, size_t index)
{
    if (index == counters->plan.notes.count && counters->set.may_miss_threads)
        return "The process was starting threads all the while, and some may not be counted.";
    return index < counters->plan.notes.count ? counters->plan.notes.items[index] : NULL;
}

int zs_counters_enable(struct zs_counters *counters, struct zs_error *error)
{
    return zs_counter_set_switch(&counters->set, true, error);
}

int zs_counters_disable(struct zs_counters *counters, struct zs_error *error)
{
    return zs_counter_set_switch(&counters->set, false, error);
}

__attribute__((always_inline)) static inline int read_totals(struct zs_counters *counters,
                                                             struct zs_counter_value *values,
                                                             size_t count, struct zs_error *error)
{
    if (!values || count < counters->plan.events.count)
        return zs_fail(error, ZS_ERR_ARGUMENT, "there are %zu events, and room for %zu values",
                       counters->plan.events.count, values ? count : 0);
    if (counters->has_periods && has_pages(counters))
        zs_vec_each (group, &counters->set.groups)
            zs_group_acknowledge(group);
    const struct mapper *mapper = counters->mapper;
    bool on_own_thread =
        mapper && mapper->counts_itself && pthread_equal(mapper->thread, pthread_self());
    return zs_counter_set_read(&counters->set, on_own_thread, values, error);
}

int zs_counters_read(struct zs_counters *counters, struct zs_counter_value *values, size_t count,
                     struct zs_error *error)
{
    ZS_TRY(read_totals(counters, values, count, error));
    zs_count_plan_settle(&counters->plan, values, counters->set.is_enabled);
    return ZS_OK;
}

int zs_counters_begin(struct zs_counters *counters, struct zs_error *error)
{
    counters->has_begun = false;
    ZS_TRY(read_totals(counters, counters->at_begin, counters->plan.events.count, error));
    counters->has_begun = true;
    counters->was_on_at_begin = counters->set.is_enabled;
    return ZS_OK;
}

int zs_counters_end(struct zs_counters *counters, struct zs_counter_value *values, size_t count,
                    struct zs_error *error)
{
    if (!counters->has_begun)
        return zs_fail(error, ZS_ERR_STATE, "zs_counters_end() needs a zs_counters_begin() first");
    ZS_TRY(read_totals(counters, values, count, error));
    zs_vec_each (group, &counters->plan.groups)
        for (size_t i = 0; i < group->count; i++)
            zs_counter_subtract(&values[group->events[i]], &counters->at_begin[group->events[i]]);
    zs_count_plan_settle(&counters->plan, values,
                         counters->was_on_at_begin && counters->set.is_enabled);
    return ZS_OK;
}

int zs_counters_fd(struct zs_counters *counters, size_t index, struct zs_error *error)
{
    if (index >= counters->plan.events.count)
        return zs_fail(error, ZS_ERR_ARGUMENT, "there is no event number %zu", index);
    const struct zs_plan_event *planned = &counters->plan.events.items[index];
    if (planned->reason)
        return zs_fail(error, ZS_ERR_UNAVAILABLE, "%s is not counted: %s", planned->event.name,
                       planned->reason);
    if (!has_pages(counters))
        return zs_fail(error, ZS_ERR_STATE,
                       "only the counters of a single thread can be polled, by their own process");
    /* With no page mapped, poll() would report a hang-up at once. */
    struct zs_group *group = &counters->set.groups.items[planned->group];
    ZS_TRY(zs_group_map(group, planned->member, error));
    return group->members[planned->member].fd;
}
