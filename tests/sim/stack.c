/* The branch stack's hardware, and the driver's pass over it. */
#include <string.h>

#include "base/util.h"
#include "check.h"
#include "sim/branch.h"

static uint64_t random_state;
static struct sim_faults faults;

void sim_stack_boot(void)
{
    random_state = (uint64_t)sim_option("seed", 1);
    faults = (struct sim_faults){.least_skid = sim_option("skid", -1) < 0 ? 10 : 0,
                                 .skid = sim_option("skid", 300),
                                 .tick = sim_option("tick", 3000000),
                                 .far = sim_option("far", 1),
                                 .miscount = sim_option("miscount", 1),
                                 .relock = sim_option("relock", 300),
                                 .recount = sim_option("recount", 0),
                                 .wrong_path = sim_option("wrong_path", 0),
                                 .erratum = sim_option("erratum", 0),
                                 .task_switch = sim_option("switch", 0),
                                 .interrupt = sim_option("interrupt", 0),
                                 .forget = sim_option("forget", 0)};
}

const struct sim_faults *sim_faults(void)
{
    return &faults;
}

uint64_t sim_random(uint64_t limit)
{
    return zs_random(&random_state) % limit;
}

bool sim_chance(int64_t in_thousand)
{
    return in_thousand && (int64_t)sim_random(1000) < in_thousand;
}

void sim_stack_push(struct sim_stack *stack, enum sim_select class, struct sim_slot slot)
{
    if (stack->frozen || stack->select & (class | SIM_NO_USER))
        return;
    if (!slot.reported_from)
        slot.reported_from = slot.from;
    memmove(stack->slots + 1, stack->slots, (SIM_MAX_DEPTH - 1) * sizeof slot);
    stack->slots[0] = slot;
}

/* Register forms of test, cmp, sub, and dec, after an optional REX prefix. */
static bool can_fuse(const struct zs_insn *insn)
{
    uint8_t opcode = insn->bytes[(insn->bytes[0] & 0xF0) == 0x40];
    return insn->flow == ZS_FLOW_NEXT &&
           (opcode == 0x85 || opcode == 0x39 || opcode == 0x83 || opcode == 0xFF || opcode == 0xF7);
}

bool sim_stack_retire(struct sim_stack *stack, const struct zs_insn *insn, uint64_t next)
{
    static const enum sim_select classes[] = {
        [ZS_FLOW_CONDITIONAL] = SIM_NO_CONDITIONAL,
        [ZS_FLOW_JUMP] = SIM_NO_JUMP,
        [ZS_FLOW_INDIRECT_JUMP] = SIM_NO_INDIRECT_JUMP,
        [ZS_FLOW_CALL] = SIM_NO_CALL,
        [ZS_FLOW_INDIRECT_CALL] = SIM_NO_INDIRECT_CALL,
        [ZS_FLOW_RETURN] = SIM_NO_RETURN,
        [ZS_FLOW_FAR] = SIM_NO_FAR,
    };
    bool conditional = insn->flow == ZS_FLOW_CONDITIONAL;
    uint64_t fused = conditional ? stack->fusible : 0;
    stack->fusible = can_fuse(insn) ? insn->address : 0;
    if (!zs_flow_is_branch(insn->flow))
        return false;
    /* The worst kind of wrong-path entry is one that the code could really have taken. */
    if (conditional && sim_chance(faults.wrong_path))
        sim_stack_push(stack, SIM_NO_CONDITIONAL,
                       (struct sim_slot){insn->address, insn->target, .speculative = true});
    if (sim_chance(faults.erratum))
        sim_stack_push(stack, SIM_NO_CONDITIONAL,
                       (struct sim_slot){insn->address - 1, insn->address, .valid = true,
                                         .speculative = true, .bad = true});
    if (conditional && next == zs_insn_end(insn))
        return false;
    if (!conditional || !sim_chance(faults.forget))
        sim_stack_push(stack, classes[insn->flow],
                       (struct sim_slot){insn->address, next, fused, .valid = true,
                                         .speculative = sim_random(2)});
    return true;
}

static void mark_deletions(struct perf_branch_entry *entries, size_t count)
{
    uint64_t page = count && sim_chance(sim_option("evict", 0))
                        ? entries[sim_random(count)].from / ZS_PAGE_SIZE
                        : 0;
    if (count && sim_chance(sim_option("delete", 0)))
        entries[sim_random(count)].from = 0;
    bool keeps_kernel = sim_option("kernel_entries", 0);
    for (size_t i = 0; i < count; i++)
        if (entries[i].from / ZS_PAGE_SIZE == page ||
            ((int64_t)entries[i].from < 0 && !keeps_kernel))
            entries[i].from = 0;
}

size_t sim_stack_read(const struct sim_stack *stack, struct perf_branch_entry *entries)
{
    size_t count = 0;
    for (size_t i = 0; i < sim_machine()->branch_depth; i++) {
        const struct sim_slot *slot = &stack->slots[i];
        if ((slot->valid || slot->speculative) && !slot->bad)
            entries[count++] = (struct perf_branch_entry){
                slot->from, slot->to, .predicted = 1, .spec = slot->valid * 2 + slot->speculative};
    }
    mark_deletions(entries, count);
    /* Closing up leaves copies of the last entry behind it. */
    for (size_t i = 0; i < count;) {
        if (entries[i].from)
            i++;
        else
            memmove(entries + i, entries + i + 1, (--count - i) * sizeof *entries);
    }
    return count;
}
