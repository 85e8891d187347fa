/* The only way to CPUID, sysfs, perf_event, rdpmc, BPF and MSRs.
 *
 * Each door does what the instruction or system call of its name does, and fails as that does: with
 * -1 (NULL for a mapping) and errno. Tests link a simulated kernel in place of door.c, so that file
 * holds nothing else, and a descriptor that came through a door goes only to other doors. */
#ifndef ZS_HOST_DOOR_H
#define ZS_HOST_DOOR_H

#include <linux/perf_event.h>
#include <poll.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct zs_cpuid {
    uint32_t eax, ebx, ecx, edx;
};

/* All zero for a leaf that the CPU does not have. */
struct zs_cpuid zs_door_cpuid(uint32_t leaf, uint32_t subleaf);

/* Reads up to `size` bytes from the start of a file under /sys or /proc. See host/sysfs.h. */
ssize_t zs_door_read_file(const char *path, char *buffer, size_t size);
/* Visits the names in a directory in byte order, without those that begin with a dot. */
int zs_door_list(const char *path, void (*visit)(void *context, const char *name), void *context);

/* Bit n is capability n of the effective set, in the caller's own user namespace. */
uint64_t zs_door_capabilities(void);
/* 0 if no seccomp filter watches the caller. */
int zs_door_seccomp_mode(void);

/* How often thread `tid` has left a CPU, or -1. */
long zs_door_task_switches(pid_t tid);

/* The descriptor is closed on exec. */
int zs_door_perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd);
int zs_door_perf_ioctl(int fd, unsigned long request, unsigned long argument);
ssize_t zs_door_perf_read(int fd, void *buffer, size_t size);
/* Shared and writable, so the kernel respects data_tail. `size` includes the first page. */
void *zs_door_perf_map(int fd, size_t size);
void zs_door_perf_unmap(void *mapping, size_t size);
/* `fds` may mix perf descriptors with others. */
int zs_door_poll(struct pollfd *fds, size_t count, int timeout_ms);
/* For perf, BPF and MSR descriptors. Ignores a negative one. */
void zs_door_close(int fd);

/* Raises SIGSEGV unless the event's user page allows it. */
uint64_t zs_door_rdpmc(uint32_t counter);
uint64_t zs_door_rdtsc(void);

/* These fail with ENOSYS in a build without libbpf. The map is an array of one value. The program
 * is of the perf_event type; `log` receives the verifier's complaint. */
struct bpf_insn;
int zs_door_bpf_map(uint32_t value_size);
int zs_door_bpf_load(const struct bpf_insn *insns, size_t count, char *log, size_t log_size);
int zs_door_bpf_lookup(int map_fd, void *value);

int zs_door_msr_open(int cpu);
int zs_door_msr_read(int fd, uint32_t msr, uint64_t *value);
/* Takes no branch between its entry and the kernel, since a running branch stack would record it.
 */
int zs_door_msr_write(int fd, uint32_t msr, uint64_t value);

#endif
