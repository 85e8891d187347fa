#include "survey/taps.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "base/util.h"
#include "host/door.h"

enum { MIN_RING_SIZE = 4 * ZS_PAGE_SIZE, DUMPS_IN_RING = 128, USEFUL_DUMP = 16 << 10 };

static int map_ring(struct zs_taps *taps, struct zs_tap_ring *ring, int fd, size_t size,
                    struct zs_error *error)
{
    if (!(ring->mapping = zs_door_perf_map(fd, size + ZS_PAGE_SIZE))) {
        taps->ring_refused = errno == EPERM || errno == ENOMEM;
        return zs_host_explain_map(size, errno, error);
    }
    ring->fd = fd;
    return zs_ring_init(&ring->ring, ring->mapping, size + ZS_PAGE_SIZE, error);
}

static int attach(struct zs_taps *taps, struct zs_tap tap, size_t ring_size, struct zs_error *error)
{
    struct zs_tap_ring *ring = &taps->rings.items[tap.ring];
    int identified = zs_door_perf_ioctl(tap.fd, PERF_EVENT_IOC_ID, (uintptr_t)&tap.id);
    if (!zs_vec_push(&taps->all, tap)) {
        zs_door_close(tap.fd);
        return zs_fail_memory(error);
    }
    if (identified < 0)
        return zs_fail_errno(error, "cannot get an event's id");
    if (!ring->mapping) {
        ring->watched = taps->all.count - 1;
        return map_ring(taps, ring, tap.fd, ring_size, error);
    }
    if (zs_door_perf_ioctl(tap.fd, PERF_EVENT_IOC_SET_OUTPUT, (unsigned long)ring->fd) < 0)
        return zs_fail_errno(error, "cannot let two events share a ring");
    return ZS_OK;
}

static bool contains(const struct zs_numbers *numbers, int wanted)
{
    zs_vec_each (number, &numbers->all)
        if (*number == wanted)
            return true;
    return false;
}

/* A sample takes the room of its whole copy of the stack, however little of that is filled. */
static void fit_to_ring(struct perf_event_attr *attr, size_t ring_size)
{
    if (!(attr->sample_type & PERF_SAMPLE_STACK_USER))
        return;
    size_t least = ZS_MIN(ring_size / 8, USEFUL_DUMP);
    size_t size = ZS_MAX(ring_size / DUMPS_IN_RING, least);
    attr->sample_stack_user = (uint32_t)ZS_MIN(attr->sample_stack_user, size);
    attr->watermark = 1;
    attr->wakeup_watermark = (uint32_t)(ring_size / 4);
}

static int open_events(struct zs_taps *taps, const struct zs_taps_request *request, pid_t tid,
                       uint32_t ring, struct zs_error *error)
{
    int cpu = request->cpus->all.items[ring], leader = -1;
    size_t count = request->list->events.count;
    for (size_t i = contains(request->sampled_cpus, cpu) ? 0 : count - 1; i < count; i++) {
        const struct zs_event *event = &request->list->events.items[i];
        struct perf_event_attr attr = event->attr;
        fit_to_ring(&attr, request->ring_size);
        int fd = zs_door_perf_open(&attr, tid, cpu, event->follows ? leader : -1);
        if (fd < 0 && errno == ESRCH)
            return ZS_OK;
        if (fd < 0 && errno == EINVAL && event->follows)
            return zs_fail(error, ZS_ERR_ARGUMENT, "%s cannot be in one group with %s", event->name,
                           event[-1].name);
        if (fd < 0)
            return zs_event_explain(event, tid, errno, error);
        if (!event->follows)
            leader = fd;
        ZS_TRY(attach(taps, (struct zs_tap){fd, (uint32_t)i, ring, 0}, request->ring_size, error));
    }
    return ZS_OK;
}

static int open_all(struct zs_taps *taps, const struct zs_taps_request *request,
                    struct zs_error *error)
{
    size_t count = request->cpus->all.count;
    if (!(taps->polled = calloc(count + 1, sizeof *taps->polled)))
        return zs_fail_memory(error);
    while (taps->rings.count < count)
        if (!zs_vec_push(&taps->rings, (struct zs_tap_ring){.watched = SIZE_MAX}))
            return zs_fail_memory(error);
    zs_vec_each (tid, &request->threads->ids)
        for (uint32_t ring = 0; ring < count; ring++)
            ZS_TRY(open_events(taps, request, *tid, ring, error));
    return taps->all.count ? ZS_OK : zs_fail(error, ZS_ERR_NOT_FOUND, "the process has ended");
}

/* The rings share what a user may lock, so they all shrink together. */
int zs_taps_open(struct zs_taps *taps, const struct zs_taps_request *request,
                 struct zs_error *error)
{
    for (struct zs_taps_request smaller = *request;; smaller.ring_size /= 2) {
        int status = open_all(taps, &smaller, error);
        if (!taps->ring_refused || smaller.ring_size <= MIN_RING_SIZE)
            return status;
        zs_taps_close(taps);
    }
}

void zs_taps_close(struct zs_taps *taps)
{
    zs_vec_each (ring, &taps->rings) {
        if (ring->mapping)
            zs_door_perf_unmap(ring->mapping, ring->ring.size + ZS_PAGE_SIZE);
        zs_ring_free(&ring->ring);
    }
    zs_vec_each (tap, &taps->all)
        zs_door_close(tap->fd);
    zs_vec_free(&taps->rings);
    zs_vec_free(&taps->all);
    free(taps->polled);
    memset(taps, 0, sizeof *taps);
}

void zs_taps_switch(const struct zs_taps *taps, bool on)
{
    zs_vec_each (tap, &taps->all)
        zs_door_perf_ioctl(tap->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* Any event of a ring wakes for it, but that of a thread which has ended only hangs up. */
static void watch_next_tap(struct zs_taps *taps, size_t ring)
{
    size_t *watched = &taps->rings.items[ring].watched;
    do
        ++*watched;
    while (*watched < taps->all.count && taps->all.items[*watched].ring != ring);
}

int zs_taps_wait(struct zs_taps *taps, int other_fd, int timeout_ms, struct zs_error *error)
{
    size_t count = taps->rings.count;
    for (size_t i = 0; i < count; i++) {
        size_t watched = taps->rings.items[i].watched;
        taps->polled[i] = (struct pollfd){
            watched < taps->all.count ? taps->all.items[watched].fd : -1, POLLIN, 0};
    }
    taps->polled[count] = (struct pollfd){other_fd, POLLIN, 0};
    if (zs_door_poll(taps->polled, count + 1, timeout_ms) < 0)
        return errno == EINTR ? 0 : zs_fail_errno(error, "cannot wait for samples");
    for (size_t i = 0; i < count; i++)
        if (taps->polled[i].revents & (POLLHUP | POLLERR))
            watch_next_tap(taps, i);
    return taps->polled[count].revents != 0;
}

bool zs_taps_all_hung_up(const struct zs_taps *taps)
{
    zs_vec_each (ring, &taps->rings)
        if (ring->watched < taps->all.count)
            return false;
    return true;
}

int zs_taps_drain(struct zs_taps *taps,
                  int (*visit)(void *context, const struct zs_record *record,
                               struct zs_error *error),
                  void *context, struct zs_error *error)
{
    bool any = false;
    zs_vec_each (ring, &taps->rings) {
        uint64_t room = ring->mapping ? zs_ring_begin(&ring->ring) : 0;
        if (room == ring->ring.size)
            continue;
        struct zs_record record;
        int got;
        while ((got = zs_ring_next(&ring->ring, &record, error)) > 0) {
            taps->largest_record = ZS_MAX(taps->largest_record, record.size);
            ZS_TRY(visit(context, &record, error));
        }
        ZS_TRY(got);
        zs_ring_end(&ring->ring);
        ring->was_full = room < taps->largest_record;
        any = true;
    }
    return any;
}

bool zs_taps_count_lost(const struct zs_taps *taps, uint64_t *lost)
{
    *lost = 0;
    zs_vec_each (tap, &taps->all) {
        struct {
            uint64_t value, lost;
        } reading;
        if (zs_door_perf_read(tap->fd, &reading, sizeof reading) != sizeof reading)
            return false;
        *lost += reading.lost;
    }
    return true;
}

bool zs_taps_ended_full(const struct zs_taps *taps)
{
    zs_vec_each (ring, &taps->rings)
        if (ring->was_full)
            return true;
    return false;
}
