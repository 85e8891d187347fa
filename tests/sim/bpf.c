/* A machine that has neither BPF nor the MSR device. */
#include "sim/internal.h"

int zs_door_bpf_map(uint32_t value_size)
{
    (void)value_size;
    return sim_fail(ENOSYS);
}
int zs_door_bpf_load(const struct bpf_insn *insns, size_t count, char *log, size_t log_size)
{
    (void)insns, (void)count, (void)log, (void)log_size;
    return sim_fail(ENOSYS);
}
int zs_door_bpf_lookup(int map_fd, void *value)
{
    (void)map_fd, (void)value;
    return sim_fail(ENOSYS);
}
int zs_door_msr_open(int cpu)
{
    (void)cpu;
    return sim_fail(ENOENT);
}
int zs_door_msr_read(int fd, uint32_t msr, uint64_t *value)
{
    (void)fd, (void)msr, (void)value;
    return sim_fail(EBADF);
}
int zs_door_msr_write(int fd, uint32_t msr, uint64_t value)
{
    (void)fd, (void)msr, (void)value;
    return sim_fail(EBADF);
}
void sim_bpf_close(int fd)
{
    (void)fd;
}
void sim_msr_close(int fd)
{
    (void)fd;
}
void sim_return_to_user(void)
{
}
