/* Turns a refusal into the gate that made it and the smallest fix. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/prefix.h"
#include "base/util.h"
#include "host/host.h"
#include "host/sysfs.h"

static const char *const gate_labels[] = {
    "silicon: ", "hypervisor: ", "kernel: ", "privilege: ", "seccomp: ", "build: "};

const char *zs_gate_find(const char *message)
{
    for (const char *at = message; *at; at++)
        for (size_t i = 0; i < ZS_COUNT(gate_labels); i++)
            if (zs_starts_with(at, gate_labels[i]))
                return at;
    return message;
}

int zs_gate_refuse(struct zs_error *error, enum zs_gate gate, const char *format, ...)
{
    char text[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bool denied = gate == ZS_GATE_PRIVILEGE || gate == ZS_GATE_SECCOMP;
    return zs_fail(error, denied ? ZS_ERR_PERMISSION : ZS_ERR_UNAVAILABLE, "%s%s",
                   gate_labels[gate], text);
}

static int advised(int status, struct zs_error *error, const char *remedy)
{
    zs_error_advise(error, "%s", remedy);
    return status;
}

static bool is_guest(const struct zs_host *host)
{
    return host->cpu.features & ZS_CPU_HYPERVISOR;
}

static int offers_counters(const struct zs_host *host, struct zs_error *error)
{
    if (host->core_pmu)
        return ZS_OK;
    if (is_guest(host))
        return advised(
            zs_gate_refuse(error, ZS_GATE_HYPERVISOR, "this virtual machine is given no PMU"),
            error,
            "turn on the virtual PMU (QEMU: -cpu host,pmu=on), or use an instance type that has "
            "one");
    return advised(
        zs_gate_refuse(error, ZS_GATE_KERNEL, "Linux %s has no driver for this CPU's counters",
                       host->release),
        error, "boot a newer kernel; `dmesg | grep 'Performance Events'` says what this one found");
}

/* One of AMD's facilities beyond plain counters. */
struct amd_facility {
    const char *name, *silicon, *kernel;
    enum zs_generation first, last;
    enum zs_cpu_feature feature;
};

static int refuse_amd(const struct zs_host *host, const struct amd_facility *facility,
                      struct zs_error *error)
{
    const struct zs_cpu *cpu = &host->cpu;
    bool expected =
        zs_cpu_is_zen_from(cpu, facility->first) && cpu->facts->generation <= facility->last;
    int status;
    if (cpu->features & facility->feature) {
        if (is_guest(host) && !host->core_pmu)
            return offers_counters(host, error);
        status =
            zs_gate_refuse(error, ZS_GATE_KERNEL, "the CPU has %s, but Linux %s does not drive it",
                           facility->name, host->release);
        zs_error_advise(error, "boot %s", facility->kernel);
    } else if (expected && is_guest(host)) {
        status = zs_gate_refuse(error, ZS_GATE_HYPERVISOR, "this virtual machine is not given %s",
                                facility->name);
        zs_error_advise(error, "run on bare metal");
    } else if (expected) {
        status = zs_gate_refuse(error, ZS_GATE_SILICON, "this %s part does not report %s",
                                cpu->facts->title, facility->name);
        zs_error_advise(error, "look for a firmware setting that enables it, or use another part");
    } else {
        status = zs_gate_refuse(error, ZS_GATE_SILICON, "%s needs %s, and this is %s",
                                facility->name, facility->silicon, cpu->facts->title);
        zs_error_advise(error, "run on %s, on bare metal", facility->silicon);
    }
    return status;
}

static int offers_perf_events(const struct zs_host *host, struct zs_error *error)
{
    if (host->has_perf_events)
        return ZS_OK;
    return advised(zs_gate_refuse(error, ZS_GATE_KERNEL, "this kernel has no perf events"), error,
                   "use a kernel with CONFIG_PERF_EVENTS, outside sandboxes such as gVisor");
}

int zs_host_offers(const struct zs_host *host, enum zs_facility facility, struct zs_error *error)
{
    static const struct amd_facility ibs = {
        "IBS",       "AMD Zen",          "a kernel with CONFIG_CPU_SUP_AMD",
        ZS_CPU_ZEN1, ZS_CPU_GENERATIONS, ZS_CPU_IBS};
    static const struct amd_facility lbr = {"the branch stack (LbrExtV2)",
                                            "AMD Zen 4 or later",
                                            "Linux 6.1 or later",
                                            ZS_CPU_ZEN4,
                                            ZS_CPU_GENERATIONS,
                                            ZS_CPU_LBR_V2};
    static const struct amd_facility brs = {"branch sampling (BRS)",
                                            "AMD Zen 3",
                                            "Linux 5.19 or later with CONFIG_PERF_EVENTS_AMD_BRS",
                                            ZS_CPU_ZEN3,
                                            ZS_CPU_ZEN3,
                                            ZS_CPU_BRS};
    ZS_TRY(offers_perf_events(host, error));
    switch (facility) {
    case ZS_FACILITY_IBS:
        return zs_sysfs_exists(ZS_SYSFS_PMUS "/ibs_op/type") ? ZS_OK
                                                             : refuse_amd(host, &ibs, error);
    case ZS_FACILITY_LBR:
        return host->cpu.vendor == ZS_VENDOR_AMD && host->branch_depth && !host->has_brs
                   ? ZS_OK
                   : refuse_amd(host, &lbr, error);
    case ZS_FACILITY_BRS:
        return host->has_brs ? ZS_OK : refuse_amd(host, &brs, error);
    default:
        return offers_counters(host, error);
    }
}

static int offers_hardware_for(const struct zs_host *host, const struct perf_event_attr *attr,
                               struct zs_error *error)
{
    ZS_TRY(offers_perf_events(host, error));
    if (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE &&
        attr->type != PERF_TYPE_RAW)
        return ZS_OK;
    ZS_TRY(offers_counters(host, error));
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK && !host->branch_depth)
        return zs_host_offers(
            host, host->cpu.facts->generation == ZS_CPU_ZEN3 ? ZS_FACILITY_BRS : ZS_FACILITY_LBR,
            error);
    return ZS_OK;
}

/* The highest perf_event_paranoid that lets a plain user open the event, and what sets it. */
static int paranoid_limit(const struct perf_event_attr *attr, pid_t pid, const char **activity)
{
    if (pid == -1) {
        *activity = "watching whole CPUs";
        return 0;
    }
    if (!attr->exclude_kernel || attr->sample_type & PERF_SAMPLE_PHYS_ADDR ||
        (attr->sample_type & PERF_SAMPLE_BRANCH_STACK &&
         attr->branch_sample_type & (PERF_SAMPLE_BRANCH_KERNEL | PERF_SAMPLE_BRANCH_HV))) {
        *activity = "events that see the kernel";
        return 1;
    }
    *activity = "all perf events";
    return 2;
}

static int explain_denial(const struct zs_host *host, const struct perf_event_attr *attr, pid_t pid,
                          int cause, struct zs_error *error)
{
    enum { DEBIAN_LEVEL = 3 }; /* which CAP_PERFMON does not pass */
    if (cause != EACCES && host->seccomp)
        return advised(
            zs_gate_refuse(error, ZS_GATE_SECCOMP, "a system call filter refuses perf_event_open"),
            error, "allow it in the filter (Docker: --cap-add PERFMON)");
    const char *activity;
    int limit = paranoid_limit(attr, pid, &activity);
    bool exempt = host->paranoid >= DEBIAN_LEVEL ? host->cap_sys_admin : host->cap_perfmon;
    if (host->paranoid > limit && !exempt) {
        int status = zs_gate_refuse(error, ZS_GATE_PRIVILEGE,
                                    "kernel.perf_event_paranoid is %d, which forbids %s",
                                    host->paranoid, activity);
        zs_error_advise(error, "sudo sysctl kernel.perf_event_paranoid=%d",
                        host->cap_perfmon ? DEBIAN_LEVEL - 1 : limit);
        return status;
    }
    if (pid > 0 && !host->cap_perfmon)
        return advised(zs_gate_refuse(error, ZS_GATE_PRIVILEGE,
                                      "this user may not inspect process %d", (int)pid),
                       error, "run as its owner, or with CAP_PERFMON");
    return advised(zs_gate_refuse(error, ZS_GATE_PRIVILEGE,
                                  "a security module or kernel lockdown refuses perf_event_open"),
                   error, "look for the denial in the audit log or in dmesg");
}

int zs_host_explain_open(const struct zs_host *host, const struct perf_event_attr *attr, pid_t pid,
                         int cause, struct zs_error *error)
{
    ZS_TRY(offers_hardware_for(host, attr, error));
    switch (cause) {
    case EACCES:
    case EPERM:
        return explain_denial(host, attr, pid, cause, error);
    case ENOSYS:
        if (host->seccomp)
            return explain_denial(host, attr, pid, cause, error);
        break;
    case ENOENT:
        return zs_gate_refuse(error, ZS_GATE_SILICON, "this CPU has no such event");
    case EOPNOTSUPP:
        return zs_gate_refuse(error, is_guest(host) ? ZS_GATE_HYPERVISOR : ZS_GATE_SILICON,
                              "this PMU lacks the sampling, precision or branch filter asked for");
    case E2BIG:
        return advised(zs_gate_refuse(error, ZS_GATE_KERNEL, "Linux %s is too old for this event",
                                      host->release),
                       error, "boot a newer kernel");
    case EBUSY:
        return advised(zs_gate_refuse(error, ZS_GATE_KERNEL, "another program holds the PMU"),
                       error, "stop the other profiler");
    case ENOSPC:
        return advised(zs_gate_refuse(error, ZS_GATE_SILICON, "no breakpoint register is free"),
                       error, "remove a debugger's hardware breakpoints");
    case ESRCH:
        return zs_fail(error, ZS_ERR_NOT_FOUND, "there is no process %d", (int)pid);
    case EMFILE:
        return advised(zs_fail(error, ZS_ERR_LIMIT, "out of file descriptors for perf events"),
                       error, "raise the limit with `ulimit -n`");
    case EINVAL:
        return zs_fail(error, ZS_ERR_ARGUMENT, "the kernel does not accept the event's settings");
    default:
        break;
    }
    errno = cause;
    return zs_fail_errno(error, "perf_event_open");
}

int zs_host_explain_map(size_t size, int cause, struct zs_error *error)
{
    if (cause == EPERM)
        return advised(
            zs_gate_refuse(error, ZS_GATE_PRIVILEGE,
                           "a ring of %zu KiB is more than this user may lock in memory",
                           size / 1024),
            error, "ask for a smaller ring, or raise kernel.perf_event_mlock_kb or `ulimit -l`");
    errno = cause;
    return zs_fail_errno(error, "cannot map a ring of %zu KiB", size / 1024);
}
