/* A simulated kernel, linked into tests in place of src/host/door.c.
 *
 * A machine is a list of words, given to sim_boot() or, for zenscope-sim, in $ZS_SIM:
 *
 *     zen2 zen3 zen4 zen5 zen6 skylake icelake goldencove      the CPU; zen5 by default
 *     family=N model=N       another identity for the same hardware
 *     kernel=6.12            paranoid=2        watchdog=0
 *     user | perfmon | root  the caller's capabilities; user by default
 *     userns                 they hold only inside a user namespace
 *     guest                  under a hypervisor, with counters but no IBS or branch stack
 *     nopmu                  no core PMU either
 *     seccomp                a filter answers perf_event_open with EPERM
 *     brs=0 freeze=0         leave out that feature
 *     rate=N hz=N            kernel.perf_event_max_sample_rate, and ticks a second
 *     mlock=KB               all that a user may lock for rings
 *
 * as in "zen4,kernel=6.14,root". Any other word is for a PMU to read with sim_option(). */
#ifndef ZS_TESTS_SIM_H
#define ZS_TESTS_SIM_H

#include <stdbool.h>

#include "host/door.h"
#include "host/host.h"

struct sim_machine {
    enum zs_generation generation;
    bool amd, guest, has_pmu, has_ibs, has_lbr, has_brs, has_freeze, watchdog;
    uint32_t family, model, ibs_caps;
    unsigned counters, branch_depth;
    int kernel; /* ZS_KERNEL() */
    int paranoid;
    bool perfmon, root;
};

/* Closes every simulated descriptor and starts afresh. */
void sim_boot(const char *words);
/* Boots from $ZS_SIM if nothing has booted yet. */
const struct sim_machine *sim_machine(void);
/* The N of "name=N", 1 for a bare "name", else `otherwise`. The last mention wins. */
int64_t sim_option(const char *name, int64_t otherwise);
/* Adds or replaces a file of /sys or /proc, newline added; NULL removes it. The path is a format.
 * Files that the simulation does not cover, such as the list of CPUs, are the real ones. */
void sim_file(const char *text, const char *path, ...) ZS_PRINTF(2);
/* Simulated descriptors and mappings that are still open, to find leaks. */
size_t sim_open_count(void);

struct sim_ring;

struct sim_event {
    struct perf_event_attr attr;
    const struct sim_pmu *pmu;
    void *state; /* the PMU's own */
    int fd, cpu;
    pid_t pid; /* never 0: the caller's thread id stands in for it */
    uint64_t id;
    struct sim_event *leader;  /* itself, if it leads */
    struct sim_event *sibling; /* the next member of the group */
    bool enabled;              /* its own switch; see sim_is_active() */

    /* What read() reports. The PMU keeps them up to date. */
    uint64_t count, time_enabled, time_running;
    bool failed; /* pinned and not placed: read() returns 0 */

    struct perf_event_mmap_page *page; /* NULL until it is mapped */
    struct sim_ring *ring;             /* its own, or the one that SET_OUTPUT chose */
    uint64_t lost, interrupts;
    uint64_t time; /* of the records that sim_write_record() makes; 0 for the present */
    bool throttled;
    int bpf_fd;         /* the attached program, or -1 */
    uint64_t hits_left; /* from PERF_EVENT_IOC_REFRESH, or 0 for no limit */
};

/* A PMU is a file in this folder that fills in one of these and names it in SIM_PMU(). An event
 * goes to the claimant of highest priority, after the checks that all PMUs share: sizes, privilege,
 * groups, and for core events the PMU's presence and the branch filter. With no claimant, software
 * and breakpoint events go to the real kernel and others get ENOENT. Only `claims` is required. */
struct sim_pmu {
    int priority;
    void (*boot)(void); /* resets its state and adds its files with sim_file() */
    bool (*claims)(const struct perf_event_attr *attr, const struct sim_event *leader_or_null);
    int (*open)(struct sim_event *event);    /* 0 or an errno; it is not in its group's list yet */
    void (*start)(struct sim_event *event);  /* it became active; enable_on_exec does so at open */
    void (*stop)(struct sim_event *event);   /* it ceased to be */
    void (*update)(struct sim_event *event); /* before each read, reset, stop and poll; after map */
    void (*close)(struct sim_event *event);
    bool (*rdpmc)(uint32_t counter, uint64_t *value); /* if none answers, SIGSEGV is raised */
    bool (*rdtsc)(uint64_t *value);                   /* if none answers, the real one */
};

void sim_register(const struct sim_pmu *pmu);
#define SIM_PMU(pmu)                                                                               \
    __attribute__((constructor)) static void register_##pmu(void)                                  \
    {                                                                                              \
        sim_register(&(pmu));                                                                      \
    }

bool sim_is_core(const struct perf_event_attr *attr); /* HARDWARE, HW_CACHE or RAW */
bool sim_is_active(const struct sim_event *event);    /* it and its leader are enabled */
/* The open event after `previous`, or the first if that is NULL. */
struct sim_event *sim_next_event(const struct sim_event *previous);

/* The fields of a sample. Those that attr.sample_type leaves out are ignored; ids, the values of
 * PERF_SAMPLE_READ, and a pid, tid, time or period of 0 are filled in. */
struct sim_sample {
    uint16_t misc; /* 0 means PERF_RECORD_MISC_USER */
    uint32_t pid, tid, cpu;
    uint64_t ip, time, addr, period, weight, data_src, phys_addr;
    const uint64_t *callchain;
    size_t callchain_count;
    const void *raw;
    uint32_t raw_size;
    const struct perf_branch_entry *branches;
    size_t branch_count;
};

/* These write to the event's ring as the kernel does: a record that does not fit is dropped, and
 * LOST appears only ahead of a later one that fits. False if it was dropped. */
bool sim_write_sample(struct sim_event *event, const struct sim_sample *sample);
/* Any other record. Pads `body` to 8 bytes and appends the sample_id_all fields. */
bool sim_write_record(struct sim_event *event, uint32_t type, uint16_t misc, const void *body,
                      size_t size);
/* Drops the next `count` records, as if the reader had been slow. */
void sim_drop_records(struct sim_event *event, unsigned count);

/* Call at each overflow, before writing its sample. Past rate / hz of them in one tick, it writes
 * THROTTLE and sets `throttled`: the PMU then neither counts nor samples until sim_tick(). */
void sim_interrupt(struct sim_event *event);
void sim_tick(struct sim_event *event);

#endif
