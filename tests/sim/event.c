/* Simulated perf descriptors: opening, switching, reading, polling and closing. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <x86gprintrin.h>

#include "base/util.h"
#include "sim/branch.h"
#include "sim/internal.h"

static struct sim_event *events[SIM_MAX_FDS];
static int fd_limit; /* above every descriptor that an event has had */
static uint64_t last_id;

int sim_new_fd(void)
{
    int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (fd < SIM_MAX_FDS)
        return fd;
    close(fd);
    return sim_fail(EMFILE);
}

struct sim_event *sim_event_of(int fd)
{
    return fd >= 0 && fd < SIM_MAX_FDS ? events[fd] : NULL;
}

struct sim_event *sim_next_event(const struct sim_event *previous)
{
    for (int fd = previous ? previous->fd + 1 : 0; fd < fd_limit; fd++)
        if (events[fd])
            return events[fd];
    return NULL;
}

size_t sim_open_count(void)
{
    size_t count = sim_ring_count() + sim_bpf_open_count();
    for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event))
        count++;
    return count;
}

bool sim_is_active(const struct sim_event *event)
{
    return event->enabled && event->leader->enabled;
}

static void notify(void (*hook)(struct sim_event *), struct sim_event *event)
{
    if (hook)
        hook(event);
}

/* Switching a leader starts or stops its enabled members too. */
static void set_enabled(struct sim_event *event, bool enabled)
{
    if (event->enabled == enabled)
        return;
    struct sim_event *end = event->leader == event ? NULL : event->sibling;
    for (struct sim_event *e = event; e != end; e = e->sibling)
        if (sim_is_active(e))
            notify(e->pmu->update, e);
    event->enabled = enabled;
    for (struct sim_event *e = event; e != end; e = e->sibling)
        if (e == event ? e == e->leader || e->leader->enabled : e->enabled)
            notify(enabled ? e->pmu->start : e->pmu->stop, e);
}

static const struct sim_pmu *claimant(const struct perf_event_attr *attr,
                                      const struct sim_event *leader)
{
    const struct sim_pmu *const *pmu = sim_pmus();
    while (*pmu && !(*pmu)->claims(attr, leader))
        pmu++;
    return *pmu;
}

static int install(const struct sim_event *draft, struct sim_event *leader)
{
    struct sim_event *event = malloc(sizeof *event);
    *event = *draft;
    event->leader = leader ? leader : event;
    event->id = ++last_id;
    event->fd = sim_new_fd();
    int cause = event->fd < 0 ? errno : event->pmu->open ? event->pmu->open(event) : 0;
    if (!cause && (cause = sim_check_late(event)) != 0)
        notify(event->pmu->close, event);
    if (cause) {
        close(event->fd);
        free(event);
        return sim_fail(cause);
    }
    while (leader && leader->sibling)
        leader = leader->sibling;
    if (leader)
        leader->sibling = event;
    events[event->fd] = event;
    fd_limit = ZS_MAX(fd_limit, event->fd + 1);
    set_enabled(event, !event->attr.disabled || event->attr.enable_on_exec);
    return event->fd;
}

int zs_door_perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd)
{
    SIM_LOCKED;
    struct sim_event draft = {.attr = *attr, .pid = pid ? pid : gettid(), .cpu = cpu, .bpf_fd = -1};
    int cause = sim_check_early(&draft.attr, pid, cpu);
    if (!cause && sim_is_core(attr))
        cause = sim_check_core(&draft.attr);
    if (cause)
        return sim_fail(cause);
    struct sim_event *leader = sim_event_of(group_fd);
    draft.pmu = claimant(&draft.attr, leader);
    if (draft.pmu)
        return group_fd != -1 && !leader ? sim_fail(EBADF) : install(&draft, leader);
    if (attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_BREAKPOINT)
        return sim_fail(ENOENT);
    /* The simulated privilege must never open a real event on a whole CPU. */
    if (pid == -1)
        return sim_fail(EACCES);
    return (int)syscall(SYS_perf_event_open, attr, pid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);
}

static void control(struct sim_event *event, unsigned long request)
{
    if (request == PERF_EVENT_IOC_RESET) {
        notify(event->pmu->update, event);
        event->count = 0;
    } else {
        set_enabled(event, request == PERF_EVENT_IOC_ENABLE);
    }
}

static int event_ioctl(struct sim_event *event, unsigned long request, unsigned long argument)
{
    SIM_LOCKED;
    switch (request) {
    case PERF_EVENT_IOC_ENABLE:
    case PERF_EVENT_IOC_DISABLE:
    case PERF_EVENT_IOC_RESET:
        if (argument & PERF_IOC_FLAG_GROUP)
            for (struct sim_event *e = event->leader; e; e = e->sibling)
                control(e, request);
        else
            control(event, request);
        return 0;
    case PERF_EVENT_IOC_REFRESH:
        event->hits_left += argument;
        set_enabled(event, true);
        return 0;
    case PERF_EVENT_IOC_ID:
        *(uint64_t *)argument = event->id;
        return 0;
    case PERF_EVENT_IOC_PERIOD:
        event->attr.sample_period = *(const uint64_t *)argument;
        return 0;
    case PERF_EVENT_IOC_SET_OUTPUT:
        return sim_ring_share(event, sim_event_of((int)argument));
    case PERF_EVENT_IOC_SET_BPF:
        if (sim_option("no_bpf_attach", 0))
            return sim_fail(EINVAL);
        event->bpf_fd = (int)argument;
        return 0;
    default:
        return sim_fail(ENOTTY);
    }
}

int zs_door_perf_ioctl(int fd, unsigned long request, unsigned long argument)
{
    struct sim_event *event = sim_event_of(fd);
    int result = event ? event_ioctl(event, request, argument) : ioctl(fd, request, argument);
    return sim_return_to_user(result);
}

size_t sim_read_values(struct sim_event *event, uint64_t *words)
{
    uint64_t format = event->attr.read_format;
    bool group = format & PERF_FORMAT_GROUP;
    struct sim_event *first = group ? event->leader : event;
    size_t count = 1;
    words[0] = group ? 0 : event->count;
    if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        words[count++] = first->time_enabled;
    if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        words[count++] = first->time_running;
    for (struct sim_event *e = first; e; e = group ? e->sibling : NULL) {
        if (group) {
            words[0]++;
            words[count++] = e->count;
        }
        if (format & PERF_FORMAT_ID)
            words[count++] = e->id;
        if (format & PERF_FORMAT_LOST)
            words[count++] = e->lost;
    }
    return count;
}

ssize_t zs_door_perf_read(int fd, void *buffer, size_t size)
{
    SIM_LOCKED;
    struct sim_event *event = sim_event_of(fd);
    if (!event)
        return read(fd, buffer, size);
    for (struct sim_event *e = event->leader; e; e = e->sibling)
        notify(e->pmu->update, e);
    if (event->failed)
        return 0;
    uint64_t words[SIM_MAX_READ_WORDS];
    size_t length = sim_read_values(event, words) * sizeof words[0];
    if (length > size)
        return sim_fail(ENOSPC);
    memcpy(buffer, words, length);
    return (ssize_t)length;
}

static bool has_exited(pid_t pid)
{
    char path[32], text[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    if (zs_door_read_file(path, text, sizeof text - 1) <= 0)
        return true;
    return strrchr(text, ')')[2] == 'Z';
}

/* What poll() would say of a simulated event now. */
static short event_readiness(struct sim_event *event)
{
    SIM_LOCKED;
    notify(event->pmu->update, event);
    if (!event->ring || (event->pid > 0 && has_exited(event->pid)))
        return POLLHUP;
    return sim_ring_take_wakeup(event) ? POLLIN : 0;
}

static int poll_once(struct pollfd *fds, size_t count)
{
    int ready = 0;
    for (size_t i = 0; i < count; i++) {
        struct sim_event *event = sim_event_of(fds[i].fd);
        if (event)
            fds[i].revents = event_readiness(event);
        else if (poll(&fds[i], 1, 0) < 0)
            return -1;
        ready += fds[i].revents != 0;
    }
    return ready;
}

int zs_door_poll(struct pollfd *fds, size_t count, int timeout_ms)
{
    for (int waited = 0;; waited++) {
        int ready = poll_once(fds, count);
        if (ready || waited == timeout_ms)
            return ready;
        if (poll(NULL, 0, 1) < 0)
            return -1;
    }
}

static void close_event(struct sim_event *event)
{
    set_enabled(event, false);
    notify(event->pmu->close, event);
    sim_ring_detach(event);
    if (event->leader != event) {
        struct sim_event *before = event->leader;
        while (before->sibling != event)
            before = before->sibling;
        before->sibling = event->sibling;
    }
    for (struct sim_event *e = event->leader == event ? event->sibling : NULL, *next; e; e = next) {
        next = e->sibling;
        e->leader = e;
        e->sibling = NULL;
        e->enabled = false;
    }
    events[event->fd] = NULL;
    free(event);
}

void zs_door_close(int fd)
{
    SIM_LOCKED;
    int cause = errno;
    if (fd < 0)
        return;
    if (sim_event_of(fd))
        close_event(events[fd]);
    sim_bpf_close(fd);
    sim_msr_close(fd);
    close(fd);
    errno = cause;
}

void sim_reset_events(void)
{
    for (struct sim_event *event; (event = sim_next_event(NULL));)
        zs_door_close(event->fd);
}

uint64_t zs_door_rdpmc(uint32_t counter)
{
    SIM_LOCKED;
    uint64_t value = 0;
    for (const struct sim_pmu *const *pmu = sim_pmus(); *pmu; pmu++)
        if ((*pmu)->rdpmc && (*pmu)->rdpmc(counter, &value))
            return value;
    raise(SIGSEGV);
    return value;
}

uint64_t zs_door_rdtsc(void)
{
    uint64_t value;
    for (const struct sim_pmu *const *pmu = sim_pmus(); *pmu; pmu++)
        if ((*pmu)->rdtsc && (*pmu)->rdtsc(&value))
            return value;
    return __rdtsc();
}
