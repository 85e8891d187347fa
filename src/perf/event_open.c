#include <errno.h>

#include "host/door.h"
#include "host/host.h"
#include "perf/event.h"

int zs_event_explain(const struct zs_event *event, pid_t pid, int number, struct zs_error *error)
{
    struct zs_host host;
    struct zs_error why;
    zs_host_probe(&host);
    int status =
        event->unsupported
            ? zs_gate_refuse(&why, ZS_GATE_SILICON, "%s has no such event",
                             host.cpu.facts->generation ? host.cpu.facts->title : "this CPU")
            : zs_host_explain_open(&host, &event->attr, pid, number, &why);
    zs_error_set(error, status, "cannot open %s: %s", event->name, why.message);
    zs_error_advise(error, "%s", why.remedy);
    errno = number;
    return status;
}

static int open_precisely(struct perf_event_attr *attr, bool may_lower, pid_t pid, int cpu,
                          int group_fd)
{
    for (;; attr->precise_ip--) {
        int fd = zs_door_perf_open(attr, pid, cpu, group_fd);
        if (fd >= 0 || !may_lower || !attr->precise_ip || errno == EACCES)
            return fd;
    }
}

int zs_event_open(struct zs_event *event, pid_t pid, int cpu, int group_fd, int *fd,
                  struct zs_error *error)
{
    *fd = -1;
    if (event->unsupported)
        return zs_event_explain(event, pid, ENOENT, error);
    struct zs_event tried = *event;
    *fd = open_precisely(&tried.attr, event->max_precise, pid, cpu, group_fd);
    if (*fd < 0 && errno == EACCES && !event->has_privilege && !event->attr.exclude_kernel) {
        tried.attr.exclude_kernel = tried.attr.exclude_hv = 1;
        *fd = open_precisely(&tried.attr, event->max_precise, pid, cpu, group_fd);
        /* Many add-on PMUs cannot tell the modes apart, and then privilege is the gate. */
        if (*fd < 0 && errno == EINVAL && event->attr.type >= PERF_TYPE_MAX)
            return zs_event_explain(event, pid, EACCES, error);
    }
    if (*fd < 0)
        return zs_event_explain(&tried, pid, errno, error);
    *event = tried;
    return ZS_OK;
}
