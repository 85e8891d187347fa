#include "lbr/code.h"

enum { RUN_BYTES = 256 };

void zs_lbr_code_free(struct zs_lbr_code *code)
{
    zs_vec_free(&code->insns);
    zs_vec_free(&code->runs);
    zs_map_free(&code->run_at);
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

struct exit_search {
    uint64_t base, size, exit;
    ZS_VEC(uint64_t) pending;
    struct zs_map seen;
};

static bool follow(struct exit_search *search, uint64_t address)
{
    if (address - search->base >= search->size)
        return false;
    uint64_t *seen = zs_map_insert(&search->seen, address);
    return seen && ((*seen)++ || zs_vec_push(&search->pending, address));
}

static bool note_exit(struct exit_search *search, uint64_t address)
{
    bool only = !search->exit || search->exit == address;
    search->exit = address;
    return only && address - search->base < search->size;
}

static bool follow_successors(struct exit_search *search, const struct zs_insn *insn)
{
    bool stays = insn->target - search->base < search->size;
    switch (insn->flow) {
    case ZS_FLOW_RETURN:
        return note_exit(search, insn->address);
    case ZS_FLOW_JUMP:
        return stays ? follow(search, insn->target) : note_exit(search, insn->address);
    case ZS_FLOW_CONDITIONAL:
        return follow(search, insn->target) && follow(search, zs_insn_end(insn));
    case ZS_FLOW_CALL:
        return (!stays || follow(search, insn->target)) && follow(search, zs_insn_end(insn));
    case ZS_FLOW_INDIRECT_JUMP:
        return false;
    default:
        return follow(search, zs_insn_end(insn));
    }
}

bool zs_lbr_code_single_exit(struct zs_lbr_code *code, uint64_t base, uint64_t size, uint64_t *exit)
{
    struct exit_search search = {.base = base, .size = size};
    bool single = follow(&search, base);
    while (single && search.pending.count) {
        int64_t index = zs_lbr_code_run(code, search.pending.items[--search.pending.count]);
        const struct zs_lbr_run *run = index < 0 ? NULL : &code->runs.items[index];
        const struct zs_insn *last =
            run && run->count ? &code->insns.items[run->first + run->count - 1] : NULL;
        if (last && !run->dead_end)
            single = follow_successors(&search, last);
        else
            single = last && last->traits & ZS_INSN_TRAPS;
    }
    zs_vec_free(&search.pending);
    zs_map_free(&search.seen);
    *exit = search.exit;
    return single && search.exit;
}
