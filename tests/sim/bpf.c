/* BPF: array maps, and an interpreter for the few instructions that a snapshot program needs. */
#include <linux/bpf.h>
#include <string.h>

#include "base/util.h"
#include "sim/branch.h"
#include "sim/internal.h"

/* A map's value, or a program's instructions. */
static struct {
    void *bytes;
    size_t size;
} objects[SIM_MAX_FDS];
static size_t open_count;

static int new_object(const void *bytes, size_t size)
{
    SIM_LOCKED;
    if (sim_option("seccomp", 0) || !sim_machine()->root)
        return sim_fail(EPERM);
    int fd = sim_new_fd();
    if (fd < 0)
        return -1;
    objects[fd].bytes = calloc(1, size);
    objects[fd].size = size;
    open_count++;
    if (bytes)
        memcpy(objects[fd].bytes, bytes, size);
    return fd;
}

int zs_door_bpf_map(uint32_t value_size)
{
    return new_object(NULL, value_size);
}

int zs_door_bpf_load(const struct bpf_insn *insns, size_t count, char *log, size_t log_size)
{
    memset(log, 0, log_size);
    return new_object(insns, count * sizeof *insns);
}

int zs_door_bpf_lookup(int map_fd, void *value)
{
    SIM_LOCKED;
    memcpy(value, objects[map_fd].bytes, objects[map_fd].size);
    return 0;
}

void sim_bpf_close(int fd)
{
    if (fd >= SIM_MAX_FDS)
        return;
    open_count -= objects[fd].bytes != NULL;
    free(objects[fd].bytes);
    objects[fd].bytes = NULL;
}

void sim_bpf_boot(void)
{
    for (int fd = 0; open_count && fd < SIM_MAX_FDS; fd++)
        if (objects[fd].bytes)
            zs_door_close(fd);
}

size_t sim_bpf_open_count(void)
{
    return open_count;
}

static int64_t get_branch_snapshot(const uint64_t *registers,
                                   const struct perf_branch_entry *entries, size_t count)
{
    count = ZS_MIN(count, registers[BPF_REG_2] / sizeof *entries);
    if (registers[BPF_REG_3])
        return -EINVAL;
    if (!count || sim_machine()->kernel < ZS_KERNEL(6, 10))
        return -ENOENT;
    memcpy((void *)registers[BPF_REG_1], entries, count * sizeof *entries);
    return (int64_t)(count * sizeof *entries);
}

static uint64_t arithmetic(unsigned operation, uint64_t left, uint64_t right)
{
    switch (operation) {
    case BPF_MOV:
        return right;
    case BPF_ADD:
        return left + right;
    case BPF_AND:
        return left & right;
    case BPF_MUL:
        return left * right;
    default:
        abort();
    }
}

bool sim_bpf_run(int program_fd, const struct perf_branch_entry *entries, size_t count)
{
    uint64_t registers[MAX_BPF_REG] = {0};
    for (const struct bpf_insn *insn = objects[program_fd].bytes;; insn++) {
        uint64_t *to = &registers[insn->dst_reg], from = registers[insn->src_reg];
        if (BPF_CLASS(insn->code) == BPF_ALU64) {
            *to = arithmetic(BPF_OP(insn->code), *to,
                             BPF_SRC(insn->code) == BPF_X ? from : (uint64_t)insn->imm);
        } else if (BPF_CLASS(insn->code) == BPF_LD && insn->src_reg == BPF_PSEUDO_MAP_VALUE) {
            *to = (uintptr_t)objects[insn->imm].bytes + (uint64_t)insn[1].imm;
            insn++;
        } else if (BPF_CLASS(insn->code) == BPF_LDX) {
            *to = *(uint64_t *)(from + (uint64_t)insn->off);
        } else if (BPF_CLASS(insn->code) == BPF_STX) {
            *(uint64_t *)(*to + (uint64_t)insn->off) = from;
        } else if (insn->code == (BPF_JMP | BPF_CALL) &&
                   insn->imm == BPF_FUNC_get_branch_snapshot) {
            registers[BPF_REG_0] = (uint64_t)get_branch_snapshot(registers, entries, count);
        } else if (insn->code == (BPF_JMP | BPF_EXIT)) {
            return registers[BPF_REG_0];
        } else {
            abort();
        }
    }
}
