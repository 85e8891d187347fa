/* What the files of the simulated kernel's core share. */
#ifndef ZS_TESTS_SIM_INTERNAL_H
#define ZS_TESTS_SIM_INTERNAL_H

#include <errno.h>

#include "sim/sim.h"

#define SIM_MAX_FDS 4096

static inline int sim_fail(int cause)
{
    errno = cause;
    return -1;
}

/* A real descriptor that stands for a simulated one, so that numbers never collide. */
int sim_new_fd(void);
/* The registered PMUs by falling priority, ending with NULL. */
const struct sim_pmu *const *sim_pmus(void);
/* NULL if the descriptor is not a simulated event. */
struct sim_event *sim_event_of(int fd);

void sim_reset_events(void);
/* The checks of perf_event_open before and after it looks for the PMU: 0 or an errno. */
int sim_check_early(struct perf_event_attr *attr, pid_t pid, int cpu);
int sim_check_core(const struct perf_event_attr *attr);
int sim_check_late(const struct sim_event *event);

/* Writes the words that read() returns, and says how many there are. */
#define SIM_MAX_READ_WORDS 256
size_t sim_read_values(struct sim_event *event, uint64_t *words);

void sim_ring_detach(struct sim_event *event);
int sim_ring_share(struct sim_event *event, struct sim_event *owner);
bool sim_ring_take_wakeup(struct sim_event *event);
size_t sim_ring_count(void);
void sim_reset_rings(void);

/* Close a BPF or MSR descriptor, if `fd` is one. */
void sim_bpf_close(int fd);
void sim_msr_close(int fd);
/* The last step of a door that may have switched a branch stack on. */
int sim_return_to_user(int result);

/* The doors may be used from several threads. The lock is recursive. */
int sim_lock(void);
void sim_unlock(const int *held);
#define SIM_LOCKED __attribute__((cleanup(sim_unlock), unused)) int sim_held = sim_lock()

#endif
