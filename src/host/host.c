#include "host/host.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>

#include "host/door.h"
#include "host/sysfs.h"

/* Only the initial namespace maps all user ids. */
static bool in_user_namespace(void)
{
    char map[256];
    return zs_sysfs_text(map, sizeof map, "/proc/self/uid_map") && !strstr(map, " 4294967295");
}

static void probe_privilege(struct zs_host *host)
{
    uint64_t held = in_user_namespace() ? 0 : zs_door_capabilities();
    host->cap_sys_admin = held >> CAP_SYS_ADMIN & 1;
    host->cap_sys_rawio = held >> CAP_SYS_RAWIO & 1;
    host->cap_perfmon = host->cap_sys_admin || held >> CAP_PERFMON & 1;
    host->cap_bpf = host->cap_sys_admin || held >> CAP_BPF & 1;
    host->seccomp = zs_door_seccomp_mode() != 0;
    int64_t paranoid = zs_sysfs_number(INT64_MIN, ZS_SYSCTL_KERNEL "/perf_event_paranoid");
    host->has_perf_events = paranoid != INT64_MIN;
    host->paranoid = host->has_perf_events ? (int)paranoid : 0;
}

static void probe_kernel(struct zs_host *host)
{
    zs_sysfs_text(host->release, sizeof host->release, ZS_SYSCTL_KERNEL "/osrelease");
    char *rest;
    int major = (int)strtol(host->release, &rest, 10);
    host->kernel = ZS_KERNEL(major, *rest == '.' ? (int)strtol(rest + 1, NULL, 10) : 0);
    host->nmi_watchdog = zs_sysfs_number(0, ZS_SYSCTL_KERNEL "/nmi_watchdog") != 0;
}

void zs_host_probe(struct zs_host *host)
{
    *host = (struct zs_host){0};
    zs_cpu_detect(&host->cpu);
    probe_kernel(host);
    probe_privilege(host);
    host->core_pmu = zs_sysfs_exists(ZS_SYSFS_PMUS "/cpu/type")        ? "cpu"
                     : zs_sysfs_exists(ZS_SYSFS_PMUS "/cpu_core/type") ? "cpu_core"
                                                                       : NULL;
    if (!host->core_pmu)
        return;
    host->branch_depth =
        (unsigned)zs_sysfs_number(0, ZS_SYSFS_PMUS "/%s/caps/branches", host->core_pmu);
    host->has_brs = zs_sysfs_exists(ZS_SYSFS_PMUS "/cpu/events/branch-brs");
}
