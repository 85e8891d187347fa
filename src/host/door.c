#include "host/door.h"

#include <cpuid.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <x86gprintrin.h>

#ifdef ZS_HAVE_LIBBPF
#include <bpf/bpf.h>
#endif

struct zs_cpuid zs_door_cpuid(uint32_t leaf, uint32_t subleaf)
{
    struct zs_cpuid result = {0};
    __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
    return result;
}

ssize_t zs_door_read_file(const char *path, char *buffer, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, buffer, size));
    zs_door_close(fd);
    return length;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

int zs_door_list(const char *path, void (*visit)(void *context, const char *name), void *context)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, by_name);
    if (count < 0)
        return -1;
    for (int i = 0; i < count; i++) {
        visit(context, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return 0;
}

uint64_t zs_door_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return (uint64_t)sets[1].effective << 32 | sets[0].effective;
}

int zs_door_seccomp_mode(void)
{
    int mode = prctl(PR_GET_SECCOMP);
    return mode < 0 ? 0 : mode;
}

long zs_door_task_switches(pid_t tid)
{
    static const char key[] = "voluntary_ctxt_switches:"; /* and nonvoluntary_ */
    char path[32], text[8192] = "";
    snprintf(path, sizeof path, "/proc/%d/status", (int)tid);
    if (zs_door_read_file(path, text, sizeof text - 1) < 0 || !strstr(text, key))
        return -1;
    long total = 0;
    for (char *at = text; (at = strstr(at, key));)
        total += strtol(at + strlen(key), &at, 10);
    return total;
}

int zs_door_perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd)
{
    return (int)syscall(SYS_perf_event_open, attr, pid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);
}

int zs_door_perf_ioctl(int fd, unsigned long request, unsigned long argument)
{
    return ioctl(fd, request, argument);
}

ssize_t zs_door_perf_read(int fd, void *buffer, size_t size)
{
    return read(fd, buffer, size);
}

void *zs_door_perf_map(int fd, size_t size)
{
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

void zs_door_perf_unmap(void *mapping, size_t size)
{
    munmap(mapping, size);
}

int zs_door_poll(struct pollfd *fds, size_t count, int timeout_ms)
{
    return poll(fds, count, timeout_ms);
}

void zs_door_close(int fd)
{
    int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
}

uint64_t zs_door_rdpmc(uint32_t counter)
{
    return __rdpmc((int)counter);
}

uint64_t zs_door_rdtsc(void)
{
    return __rdtsc();
}

#ifdef ZS_HAVE_LIBBPF

/* libbpf sets errno as well as returning it negated. */
static int from_libbpf(int result)
{
    return result < 0 ? -1 : result;
}

int zs_door_bpf_map(uint32_t value_size)
{
    return from_libbpf(
        bpf_map_create(BPF_MAP_TYPE_ARRAY, "zenscope", sizeof(uint32_t), value_size, 1, NULL));
}

int zs_door_bpf_load(const struct bpf_insn *insns, size_t count, char *log, size_t log_size)
{
    struct bpf_prog_load_opts options = {.sz = sizeof options, .log_size = (uint32_t)log_size};
    options.log_buf = log;
    /* The kernel offers its tracing helpers only to programs under a GPL-compatible licence. */
    return from_libbpf(bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "zenscope", "Dual MIT/GPL", insns,
                                     count, &options));
}

int zs_door_bpf_lookup(int map_fd, void *value)
{
    uint32_t key = 0;
    return from_libbpf(bpf_map_lookup_elem(map_fd, &key, value));
}

#else

static int without_libbpf(void)
{
    errno = ENOSYS;
    return -1;
}

int zs_door_bpf_map(uint32_t value_size)
{
    (void)value_size;
    return without_libbpf();
}

int zs_door_bpf_load(const struct bpf_insn *insns, size_t count, char *log, size_t log_size)
{
    (void)insns, (void)count, (void)log, (void)log_size;
    return without_libbpf();
}

int zs_door_bpf_lookup(int map_fd, void *value)
{
    (void)map_fd, (void)value;
    return without_libbpf();
}

#endif

int zs_door_msr_open(int cpu)
{
    char path[32];
    snprintf(path, sizeof path, "/dev/cpu/%d/msr", cpu);
    return open(path, O_RDWR | O_CLOEXEC);
}

int zs_door_msr_read(int fd, uint32_t msr, uint64_t *value)
{
    return pread(fd, value, sizeof *value, msr) < 0 ? -1 : 0;
}

__attribute__((no_sanitize("address", "undefined"))) int zs_door_msr_write(int fd, uint32_t msr,
                                                                           uint64_t value)
{
    register uint64_t offset __asm__("r10") = msr;
    long result = SYS_pwrite64;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"((long)fd), "S"(&value), "d"(sizeof value), "r"(offset)
                     : "rcx", "r11", "memory");
    if (result >= 0)
        return 0;
    errno = (int)-result;
    return -1;
}
