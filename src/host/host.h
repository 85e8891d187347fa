/* What this machine offers the calling process, and which gate refuses the rest. */
#ifndef ZS_HOST_HOST_H
#define ZS_HOST_HOST_H

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/error.h"
#include "host/cpu.h"

#define ZS_KERNEL(major, minor) ((major)*1000 + (minor))

struct zs_host {
    struct zs_cpu cpu;
    char release[65];
    int kernel; /* ZS_KERNEL(). For explaining a refusal: features are probed, not inferred */

    bool has_perf_events, nmi_watchdog, seccomp;
    int paranoid;
    /* Capabilities as the kernel counts them here, which it does not inside a user namespace.
     * CAP_SYS_ADMIN implies the first two. */
    bool cap_perfmon, cap_bpf, cap_sys_admin, cap_sys_rawio;

    const char *core_pmu;  /* its name in sysfs, "cpu" or "cpu_core"; NULL if there is none */
    unsigned branch_depth; /* of the branch stack that a driver serves, or 0 */
    bool has_brs;          /* that stack is Zen 3's, which restarts at each sample */
};

void zs_host_probe(struct zs_host *host);

enum zs_gate {
    ZS_GATE_SILICON,
    ZS_GATE_HYPERVISOR,
    ZS_GATE_KERNEL,
    ZS_GATE_PRIVILEGE,
    ZS_GATE_SECCOMP,
    ZS_GATE_BUILD,
};

/* Sets the message "GATE: text"; add the fix with zs_error_advise(). Returns ZS_ERR_PERMISSION for
 * privilege and seccomp, else ZS_ERR_UNAVAILABLE. */
int zs_gate_refuse(struct zs_error *error, enum zs_gate gate, const char *format, ...) ZS_PRINTF(3);

/* A message from its gate on, without what callers put in front; or all of it, if it names none. */
const char *zs_gate_find(const char *message);

enum zs_facility { ZS_FACILITY_COUNTERS, ZS_FACILITY_IBS, ZS_FACILITY_LBR, ZS_FACILITY_BRS };

/* ZS_OK if the silicon, the hypervisor and the kernel offer it, whatever the caller's privilege.
 * Otherwise the first of them that does not, with the fix. */
int zs_host_offers(const struct zs_host *host, enum zs_facility facility, struct zs_error *error);

/* Says why perf_event_open failed with errno `cause`: the gate and the smallest fix. Missing
 * hardware goes before missing privilege, since raising the privilege would then not help. Always
 * negative: ZS_ERR_UNAVAILABLE, ZS_ERR_PERMISSION, ZS_ERR_NOT_FOUND (the process is gone),
 * ZS_ERR_LIMIT (descriptors), ZS_ERR_ARGUMENT (EINVAL) or ZS_ERR_SYSTEM. */
int zs_host_explain_open(const struct zs_host *host, const struct perf_event_attr *attr, pid_t pid,
                         int cause, struct zs_error *error);
/* The same for a ring of `size` bytes that could not be mapped. */
int zs_host_explain_map(size_t size, int cause, struct zs_error *error);

#endif
