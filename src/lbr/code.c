#include "lbr/code.h"

#include <string.h>

enum { RUN_BYTES = 256 };

void zs_lbr_code_free(struct zs_lbr_code *code)
{
    zs_vec_free(&code->insns);
    zs_vec_free(&code->runs);
    zs_map_free(&code->run_at);
}

/* By a prefix, or as an exchange with memory always is. */
static bool is_locked(const struct zs_insn *insn)
{
    enum { LOCK = 0xF0, REX = 0x40, EXCHANGE = 0x86 };
    static const uint8_t prefixes[] = {0x26, 0x2E, 0x36, 0x3E, 0x64, 0x65, 0x66, 0x67, 0xF2, 0xF3};
    const uint8_t *byte = insn->bytes;
    while (memchr(prefixes, *byte, sizeof prefixes) || (*byte & 0xF0) == REX)
        byte++;
    return *byte == LOCK || ((*byte & ~1) == EXCHANGE && insn->traits & ZS_INSN_STORES);
}

/* A run with no branch in its first RUN_BYTES ends there, and the next one carries on. */
static bool decode_run(struct zs_lbr_code *code, struct zs_lbr_run *run)
{
    uint8_t bytes[RUN_BYTES + ZS_INSN_MAX_LENGTH];
    size_t size = code->read(code->context, run->start, bytes, sizeof bytes);
    for (size_t at = 0; at < RUN_BYTES;) {
        struct zs_insn insn;
        if (at >= size ||
            zs_insn_decode(bytes + at, size - at, run->start + at, &insn) != ZS_DECODE_OK) {
            run->dead_end = true;
            break;
        }
        if (!zs_vec_push(&code->insns, insn))
            return false;
        run->count++;
        run->system_calls += insn.flow == ZS_FLOW_SYSCALL;
        run->locks |= is_locked(&insn);
        run->dead_end =
            insn.flow == ZS_FLOW_FAR || insn.traits & (ZS_INSN_TRAPS | ZS_INSN_TRANSACTION);
        if (run->dead_end || zs_flow_is_branch(insn.flow))
            break;
        at += insn.length;
    }
    return true;
}

int64_t zs_lbr_code_run(struct zs_lbr_code *code, uint64_t address)
{
    const uint64_t *known = zs_map_find(&code->run_at, address);
    if (known)
        return (int64_t)*known;
    struct zs_lbr_run run = {.first = (uint32_t)code->insns.count, .start = address};
    if (!decode_run(code, &run) || !zs_vec_push(&code->runs, run))
        return -1;
    uint64_t *slot = zs_map_insert(&code->run_at, address);
    if (!slot)
        return -1;
    *slot = code->runs.count - 1;
    return (int64_t)*slot;
}
