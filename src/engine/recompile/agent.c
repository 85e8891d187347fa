#include "engine/recompile/agent.h"

#include <string.h>
#include <sys/resource.h>

#include "base/util.h"

/* About two microseconds of pause instructions. */
enum { SPINS = 100 };

static volatile struct zs_range *watched(const struct zs_agent *agent)
{
    return (volatile struct zs_range *)zs_field(&agent->control, ZS_CONTROL_WATCHED);
}

static uint32_t watch_count(const struct zs_agent *agent)
{
    uint32_t count = *zs_word(&agent->control, ZS_CONTROL_WATCH_COUNT);
    return ZS_MIN(count, (uint32_t)ZS_WATCH_CAPACITY);
}

/* Threads read the list meanwhile, so each store leaves it covering no less than before. */
void zs_agent_watch(struct zs_agent *agent, uint64_t start, uint64_t end)
{
    volatile struct zs_range *ranges = watched(agent);
    uint32_t count = watch_count(agent), free_at = count;
    for (uint32_t i = 0; i < count; i++) {
        if (ranges[i].end == 0) {
            free_at = i;
        } else if (start <= ranges[i].end && end >= ranges[i].start) {
            ranges[i].start = ZS_MIN(start, ranges[i].start);
            ranges[i].end = ZS_MAX(end, ranges[i].end);
            return;
        }
    }
    if (free_at == ZS_WATCH_CAPACITY) {
        ranges[0].start = 0;
        ranges[0].end = UINT64_MAX;
        return;
    }
    ranges[free_at].start = start;
    ranges[free_at].end = end;
    *zs_word(&agent->control, ZS_CONTROL_WATCH_COUNT) = ZS_MAX(count, free_at + 1);
}

void zs_agent_unwatch(struct zs_agent *agent, uint64_t start, uint64_t end)
{
    volatile struct zs_range *ranges = watched(agent);
    for (uint32_t i = 0, count = watch_count(agent); i < count; i++)
        if (ranges[i].start >= start && ranges[i].end <= end)
            ranges[i].end = 0;
}

int zs_agent_map(struct zs_agent *agent, struct zs_injector *injector, uint64_t address,
                 uint64_t size, bool code, struct zs_window *window, struct zs_error *error)
{
    int status =
        zs_shared_map(&agent->shared, injector, address, size, code, window, &agent->failure);
    zs_inject_end(injector); /* it may have borrowed part of the vdso, which is code to fetch */
    if (status != ZS_OK)
        return zs_fail_with(error, &agent->failure);
    const struct zs_range *added = &agent->shared.ranges.items[agent->shared.ranges.count - 1];
    zs_agent_watch(agent, added->start, added->end);
    return ZS_OK;
}

void zs_agent_set_limited(struct zs_agent *agent)
{
    agent->is_limited = true;
    if (agent->control.view)
        *zs_word(&agent->control, ZS_CONTROL_LIMITED) = true;
}

/* The kernel marks a robust mutex when its holder dies, and that is how threads find out. */
static void hold_tracer_mutex(struct zs_agent *agent)
{
    pthread_mutexattr_t attributes;
    agent->tracer = (pthread_mutex_t *)(agent->control.view + ZS_CONTROL_TRACER);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(agent->tracer, &attributes);
    pthread_mutexattr_destroy(&attributes);
    (void)pthread_mutex_trylock(agent->tracer); /* it is new, so it is free */
}

int zs_agent_open(struct zs_agent *agent, struct zs_space *space, struct zs_injector *injector,
                  struct zs_error *error)
{
    struct zs_shared *shared = &agent->shared;
    uint64_t runtime_size = zs_align_up(zs_runtime_offset(zs_runtime_end), ZS_PAGE_SIZE);
    ZS_TRY(zs_shared_open(shared, injector, error));
    ZS_TRY(zs_shared_map(shared, injector, 0, runtime_size, true, &agent->runtime, error));
    memcpy(agent->runtime.view, zs_runtime_start, zs_runtime_offset(zs_runtime_end));
    /* A lookup replaces the low bits of the table's address, so it is aligned to its size. */
    ZS_TRY(zs_shared_map(shared, injector, 0, 2 * ZS_TABLE_SIZE + ZS_CONTROL_SIZE, false,
                         &agent->data, error));
    return zs_agent_start(agent, space, injector, error);
}

int zs_agent_map_again(struct zs_agent *agent, struct zs_injector *injector, struct zs_error *error)
{
    ZS_TRY(zs_shared_map_again(&agent->shared, injector, 0, true, &agent->runtime, error));
    return zs_shared_map_again(&agent->shared, injector, 0, false, &agent->data, error);
}

int zs_agent_start(struct zs_agent *agent, struct zs_space *space, struct zs_injector *injector,
                   struct zs_error *error)
{
    struct zs_session *session = space->session;
    struct zs_shared *shared = &agent->shared;
    const struct zs_window *data = &agent->data;
    if (agent->tracer)
        pthread_mutex_unlock(agent->tracer);
    agent->table = zs_window_part(data, zs_align_up(data->address, ZS_TABLE_SIZE), ZS_TABLE_SIZE);
    agent->control =
        zs_window_part(data, data->address + data->size - ZS_CONTROL_SIZE, ZS_CONTROL_SIZE);
    memset(agent->control.view, 0, ZS_CONTROL_WATCHED);
    uint64_t *table = (uint64_t *)agent->table.view;
    uint64_t miss = zs_agent_label(agent, zs_runtime_lookup_miss);
    for (size_t i = 0; i < ZS_TABLE_COUNT; i++)
        table[i] = miss;

    uint64_t doorbell = zs_shared_map_ours(shared, injector, session->doorbell.fd);
    session->needs_polling |= !doorbell;
    *zs_field(&agent->control, ZS_CONTROL_DOORBELL) =
        doorbell ? doorbell : agent->control.address + ZS_CONTROL_SPARE_DOORBELL;
    *zs_word(&agent->control, ZS_CONTROL_SPINS) = session->has_spare_core ? SPINS : 0;
    if (zs_tracee_limit(injector->tid, RLIMIT_AS) != RLIM_INFINITY)
        zs_agent_set_limited(agent);
    hold_tracer_mutex(agent);

    ZS_TRY(zs_memory_refresh(&space->memory, error));
    zs_vec_each (mapping, &space->memory.mappings)
        if (mapping->executable || zs_shared_overlaps(shared, mapping->start, mapping->end))
            zs_agent_watch(agent, mapping->start, mapping->end);
    return ZS_OK;
}

void zs_agent_close(struct zs_agent *agent)
{
    if (agent->tracer)
        pthread_mutex_unlock(agent->tracer);
    zs_shared_close(&agent->shared);
}
