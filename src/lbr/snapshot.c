#include "lbr/snapshot.h"

#include <errno.h>
#include <linux/bpf.h>
#include <string.h>

#include "base/util.h"
#include "host/door.h"
#include "perf/scan.h"

/* The map's value is a count of hits, then the slots. A slot is the helper's result, then entries.
 */
enum { WORD = sizeof(uint64_t) };

static struct bpf_insn instruction(int code, unsigned to, unsigned from, int offset, int constant)
{
    return (struct bpf_insn){(uint8_t)code, to & 0xF, from & 0xF, (int16_t)offset, constant};
}

static struct bpf_insn with_constant(int operation, unsigned to, int constant)
{
    return instruction(BPF_ALU64 | operation | BPF_K, to, 0, 0, constant);
}

static struct bpf_insn with_register(int operation, unsigned to, unsigned from)
{
    return instruction(BPF_ALU64 | operation | BPF_X, to, from, 0, 0);
}

static struct bpf_insn load(unsigned to, unsigned base, int offset)
{
    return instruction(BPF_LDX | BPF_MEM | BPF_DW, to, base, offset, 0);
}

static struct bpf_insn store(unsigned base, int offset, unsigned from)
{
    return instruction(BPF_STX | BPF_MEM | BPF_DW, base, from, offset, 0);
}

static struct bpf_insn control(int operation, int constant)
{
    return instruction(BPF_JMP | operation, 0, 0, 0, constant);
}

/* Takes two instructions, of which the second holds the offset into the value. */
#define ADDRESS_OF_VALUE(to, map_fd)                                                               \
    instruction(BPF_LD | BPF_DW | BPF_IMM, (to), BPF_PSEUDO_MAP_VALUE, 0, (map_fd)),               \
        instruction(0, 0, 0, 0, 0)

static int load_program(const struct zs_lbr_snapshot *snapshot, char *log, size_t log_size)
{
    enum { RESULT = BPF_REG_0, BUFFER, SIZE, FLAGS, SLOT = BPF_REG_6, HITS };
    enum { KEEP_SAMPLE = 1 };
    const struct bpf_insn program[] = {
        ADDRESS_OF_VALUE(SLOT, snapshot->map_fd),
        load(HITS, SLOT, 0),
        with_register(BPF_MOV, RESULT, HITS),
        with_constant(BPF_ADD, RESULT, 1),
        store(SLOT, 0, RESULT),

        with_constant(BPF_AND, HITS, ZS_LBR_SNAPSHOT_SLOTS - 1),
        with_constant(BPF_MUL, HITS, (int)snapshot->slot_size),
        with_register(BPF_ADD, SLOT, HITS),
        with_constant(BPF_ADD, SLOT, WORD),

        with_register(BPF_MOV, BUFFER, SLOT),
        with_constant(BPF_ADD, BUFFER, WORD),
        with_constant(BPF_MOV, SIZE, (int)snapshot->slot_size - WORD),
        with_constant(BPF_MOV, FLAGS, 0),
        control(BPF_CALL, BPF_FUNC_get_branch_snapshot),
        store(SLOT, 0, RESULT),

        with_constant(BPF_MOV, RESULT, KEEP_SAMPLE),
        control(BPF_EXIT, 0),
    };
    return zs_door_bpf_load(program, ZS_COUNT(program), log, log_size);
}

static int explain_refusal(const struct zs_host *host, int cause, const char *log,
                           struct zs_error *error)
{
    int status;
    bool denied = cause == EPERM || cause == EACCES;
    if (denied && !(host->cap_bpf && host->cap_perfmon)) {
        status = zs_gate_refuse(error, ZS_GATE_PRIVILEGE,
                                "the snapshot's BPF program needs CAP_BPF and CAP_PERFMON");
        zs_error_advise(error, "run with sudo, or give the program those two capabilities");
    } else if (denied && !log[0]) {
        status = zs_gate_refuse(error, host->seccomp ? ZS_GATE_SECCOMP : ZS_GATE_PRIVILEGE,
                                "a filter or a security policy refuses the bpf system call");
        zs_error_advise(error, "allow it (Docker: --cap-add BPF --cap-add PERFMON)");
#ifndef ZS_HAVE_LIBBPF
    } else if (cause == ENOSYS) {
        status = zs_gate_refuse(error, ZS_GATE_BUILD, "this build has no libbpf");
        zs_error_advise(error, "install libbpf-dev and build again");
#endif
    } else {
        status = zs_gate_refuse(error, ZS_GATE_KERNEL,
                                "Linux %s refuses the snapshot's BPF program (error %d)",
                                host->release, cause);
        zs_error_advise(error, "boot Linux 6.10 or later with CONFIG_BPF_EVENTS");
    }
    return status;
}

static size_t value_size(const struct zs_lbr_snapshot *snapshot)
{
    return WORD + ZS_LBR_SNAPSHOT_SLOTS * snapshot->slot_size;
}

int zs_lbr_snapshot_load(struct zs_lbr_snapshot *snapshot, const struct zs_host *host,
                         unsigned depth, struct zs_error *error)
{
    *snapshot =
        (struct zs_lbr_snapshot){.map_fd = -1,
                                 .program_fd = -1,
                                 .slot_size = WORD + depth * sizeof(struct perf_branch_entry)};
    char log[4096] = "";
    snapshot->map_fd = zs_door_bpf_map((uint32_t)value_size(snapshot));
    if (snapshot->map_fd >= 0)
        snapshot->program_fd = load_program(snapshot, log, sizeof log);
    if (snapshot->program_fd < 0)
        return explain_refusal(host, errno, log, error);
    snapshot->value = calloc(1, value_size(snapshot));
    return snapshot->value ? ZS_OK : zs_fail_memory(error);
}

void zs_lbr_snapshot_close(struct zs_lbr_snapshot *snapshot)
{
    zs_door_close(snapshot->program_fd);
    zs_door_close(snapshot->map_fd);
    free(snapshot->value);
    *snapshot = ZS_LBR_NO_SNAPSHOT;
}

int zs_lbr_snapshot_fetch(struct zs_lbr_snapshot *snapshot, uint64_t *hits, struct zs_error *error)
{
    if (zs_door_bpf_lookup(snapshot->map_fd, snapshot->value) < 0)
        return zs_fail_errno(error, "cannot read the branch snapshots");
    *hits = zs_load_u64(snapshot->value);
    return ZS_OK;
}

int64_t zs_lbr_snapshot_window(const struct zs_lbr_snapshot *snapshot, uint64_t hit,
                               const uint8_t **entries)
{
    const uint8_t *slot =
        snapshot->value + WORD + hit % ZS_LBR_SNAPSHOT_SLOTS * snapshot->slot_size;
    int64_t bytes = (int64_t)zs_load_u64(slot);
    *entries = slot + WORD;
    return bytes < 0 ? bytes : bytes / (int64_t)sizeof(struct perf_branch_entry);
}
