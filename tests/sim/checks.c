/* The checks of perf_event_open that all PMUs share, in the kernel's order. */
#include <signal.h>
#include <sys/sysinfo.h>

#include "sim/internal.h"

bool sim_is_core(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
           attr->type == PERF_TYPE_RAW;
}

static bool allowed_at(int paranoid)
{
    return sim_machine()->paranoid <= paranoid || sim_machine()->perfmon;
}

static int check_branch_request(struct perf_event_attr *attr)
{
    enum { KNOWN_BITS = 20 };
    uint64_t mask = attr->branch_sample_type;
    if (mask >> KNOWN_BITS || !(mask & ~(uint64_t)PERF_SAMPLE_BRANCH_PLM_ALL))
        return EINVAL;
    if (!(mask & PERF_SAMPLE_BRANCH_PLM_ALL))
        mask |= (attr->exclude_user ? 0 : PERF_SAMPLE_BRANCH_USER) |
                (attr->exclude_kernel ? 0 : PERF_SAMPLE_BRANCH_KERNEL) |
                (attr->exclude_hv ? 0 : PERF_SAMPLE_BRANCH_HV);
    attr->branch_sample_type = mask;
    return mask & (PERF_SAMPLE_BRANCH_KERNEL | PERF_SAMPLE_BRANCH_HV) && !allowed_at(1) ? EACCES
                                                                                        : 0;
}

static bool has_invalid_fields(const struct perf_event_attr *attr)
{
    const struct sim_machine *machine = sim_machine();
    uint64_t formats = machine->kernel >= ZS_KERNEL(6, 0) ? PERF_FORMAT_MAX : PERF_FORMAT_LOST;
    uint64_t type = attr->sample_type;
    bool inherited_read = attr->inherit && type & PERF_SAMPLE_READ;
    return attr->__reserved_1 || attr->read_format >= formats || type >= PERF_SAMPLE_MAX ||
           (type & PERF_SAMPLE_WEIGHT && type & PERF_SAMPLE_WEIGHT_STRUCT) ||
           (type & PERF_SAMPLE_REGS_USER && !attr->sample_regs_user) ||
           (attr->enable_on_exec && attr->remove_on_exec) ||
           (inherited_read && (machine->kernel < ZS_KERNEL(6, 12) || !(type & PERF_SAMPLE_TID)));
}

int sim_check_early(struct perf_event_attr *attr, pid_t pid, int cpu)
{
    const struct sim_machine *machine = sim_machine();
    if (sim_option("seccomp", 0))
        return EPERM;
    if (machine->paranoid >= 3 && !machine->root)
        return EACCES;
    if (attr->size && attr->size < PERF_ATTR_SIZE_VER0)
        return E2BIG;
    if (has_invalid_fields(attr))
        return EINVAL;
    int cause = attr->sample_type & PERF_SAMPLE_BRANCH_STACK ? check_branch_request(attr) : 0;
    if (cause)
        return cause;
    if ((!attr->exclude_kernel || attr->sample_type & PERF_SAMPLE_PHYS_ADDR ||
         (attr->sample_type & PERF_SAMPLE_CALLCHAIN && !attr->exclude_callchain_kernel)) &&
        !allowed_at(1))
        return EACCES;
    if (attr->freq && attr->sample_freq > (uint64_t)sim_option("rate", 100000))
        return EINVAL;
    if (pid > 0 && kill(pid, 0) < 0 && errno == ESRCH)
        return ESRCH;
    return (pid == -1 && cpu == -1) || cpu < -1 || cpu >= get_nprocs_conf() ? EINVAL : 0;
}

static int check_brs(const struct perf_event_attr *attr)
{
    enum { TAKEN_BRANCHES = 0xC4 };
    uint64_t filter = attr->branch_sample_type & ~(uint64_t)PERF_SAMPLE_BRANCH_PLM_ALL;
    bool valid = attr->type == PERF_TYPE_RAW && attr->config == TAKEN_BRANCHES && !attr->freq &&
                 attr->sample_period > sim_machine()->branch_depth &&
                 filter == PERF_SAMPLE_BRANCH_ANY;
    return valid ? 0 : EINVAL;
}

int sim_check_core(const struct perf_event_attr *attr)
{
    const uint64_t not_on_amd = PERF_SAMPLE_BRANCH_ABORT_TX | PERF_SAMPLE_BRANCH_IN_TX |
                                PERF_SAMPLE_BRANCH_NO_TX | PERF_SAMPLE_BRANCH_CALL_STACK |
                                PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_NO_CYCLES;
    const struct sim_machine *machine = sim_machine();
    if (!machine->has_pmu)
        return ENOENT;
    if (!(attr->sample_type & PERF_SAMPLE_BRANCH_STACK))
        return 0;
    if (!machine->branch_depth || (machine->amd && attr->precise_ip))
        return EOPNOTSUPP;
    if (machine->has_brs)
        return check_brs(attr);
    if (machine->has_lbr && !attr->sample_period && machine->kernel < ZS_KERNEL(6, 10))
        return EINVAL;
    return machine->amd && attr->branch_sample_type & not_on_amd ? EOPNOTSUPP : 0;
}

int sim_check_late(const struct sim_event *event)
{
    const struct sim_event *leader = event->leader;
    if (event->pid == -1 && !allowed_at(0))
        return EACCES;
    if (leader == event)
        return 0;
    bool matches = leader->leader == leader && leader->pid == event->pid &&
                   leader->cpu == event->cpu && leader->attr.inherit == event->attr.inherit &&
                   leader->attr.use_clockid == event->attr.use_clockid;
    return matches && !event->attr.pinned && !event->attr.exclusive ? 0 : EINVAL;
}
