#include "engine/recompile/recover.h"

#include <string.h>

#include "engine/recompile/record_filter.h"
#include "engine/recompile/rewrite.h"
#include "engine/recompile/switch.h"

/* In rflags: what lahf copies to ah, and what seto copies to al. */
enum { LAHF_FLAGS = 0xd5, OVERFLOW_FLAG = 0x800 };

struct recovery {
    struct zs_code_cache *cache;
    struct zs_buffer *buffer;
    struct user_regs_struct *registers;
    struct zs_mark mark;
    bool changing_slot, indirect;
};

static uint64_t saved(const struct recovery *recovery, size_t field)
{
    return *zs_field(&recovery->buffer->block, field);
}

/* A call that has not been answered can be dropped: the thread will make it again. */
static bool locate_call(struct recovery *recovery, uint64_t address, bool spilled)
{
    struct zs_call call;
    if (zs_memory_read(&recovery->cache->space->memory, address, &call, sizeof call) != sizeof call)
        return false;
    recovery->mark = (struct zs_mark){.pc = call.pc, .phase = ZS_PHASE_CLOSED};
    if (call.kind >= ZS_KIND_FULL) {
        uint64_t resume = address + (uint64_t)(int64_t)call.resume;
        struct zs_arena *arena = zs_code_cache_arena_at(recovery->cache, resume);
        if (!arena || !zs_arena_state_at(arena, resume, &recovery->mark))
            return false;
    }
    recovery->mark.flags = spilled ? ZS_MARK_SPILLED_RCX : 0;
    recovery->indirect = call.kind == ZS_KIND_INDIRECT || call.kind == ZS_KIND_ROSE;
    recovery->changing_slot = call.kind == ZS_KIND_FULL;
    if (call.kind == ZS_KIND_SYSCALL &&
        *zs_word(&recovery->buffer->block, ZS_BLOCK_REQUEST) != ZS_REQUEST_NONE)
        recovery->buffer->wants_syscall_at = call.pc;
    return true;
}

static void restore_flags(struct user_regs_struct *registers, uint64_t ax)
{
    bool overflow = (uint8_t)ax == 1 || (uint8_t)ax == ZS_RESTORED_OVERFLOW;
    registers->eflags &= ~(uint64_t)(LAHF_FLAGS | OVERFLOW_FLAG);
    registers->eflags |= (ax >> 8 & LAHF_FLAGS) | (overflow ? OVERFLOW_FLAG : 0);
}

static void unwind_frame(struct recovery *recovery, bool with_flags)
{
    struct user_regs_struct *registers = recovery->registers;
    registers->rax = saved(recovery, ZS_BLOCK_RAX);
    registers->rdx = saved(recovery, ZS_BLOCK_RDX);
    registers->rsi = saved(recovery, ZS_BLOCK_RSI);
    registers->rdi = saved(recovery, ZS_BLOCK_RDI);
    registers->r8 = saved(recovery, ZS_BLOCK_R8);
    registers->r9 = saved(recovery, ZS_BLOCK_R9);
    registers->r10 = saved(recovery, ZS_BLOCK_R10);
    registers->r11 = saved(recovery, ZS_BLOCK_CURSOR);
    registers->rcx = saved(recovery, ZS_BLOCK_CALL);
    registers->orig_rax = ZS_NO_SYSCALL; /* any that it is in is ours */
    if (with_flags)
        restore_flags(registers, saved(recovery, ZS_BLOCK_FLAGS));
}

static bool locate_in_runtime(struct recovery *recovery, uint64_t offset)
{
    if (offset < zs_runtime_offset(zs_runtime_callout)) {
        bool returning = offset >= zs_runtime_offset(zs_runtime_return_pushed) &&
                         offset < zs_runtime_offset(zs_runtime_lookup);
        bool returned = returning && offset >= zs_runtime_offset(zs_runtime_return_miss);
        recovery->mark = (struct zs_mark){
            .phase = ZS_PHASE_DYNAMIC,
            .flags = (returned ? 0 : ZS_MARK_SPILLED_RCX) | (returning ? ZS_MARK_OWES_POPPED : 0),
            .stack_fix = returning && !returned ? (int8_t)sizeof(uint64_t) : 0};
        return true;
    }
    if (offset >= zs_runtime_offset(zs_runtime_registers_saved))
        unwind_frame(recovery, offset >= zs_runtime_offset(zs_runtime_flags_saved));
    return locate_call(recovery, recovery->registers->rcx, true);
}

static bool locate(struct recovery *recovery)
{
    uint64_t rip = recovery->registers->rip;
    const struct zs_window *runtime = &recovery->cache->agent.runtime;
    if (rip - runtime->address < runtime->size)
        return locate_in_runtime(recovery, rip - runtime->address);
    struct zs_arena *arena = zs_code_cache_arena_at(recovery->cache, rip);
    if (!arena)
        return false;
    uint64_t stub = zs_arena_stub_at(arena, rip);
    return stub ? locate_call(recovery, stub + ZS_STUB_CALL, rip > stub)
                : zs_arena_state_at(arena, rip, &recovery->mark);
}

/* A mark that names no register stands for the two that rdtsc writes. */
static void restore_borrowed(struct recovery *recovery)
{
    struct user_regs_struct *registers = recovery->registers;
    if (recovery->mark.reg != ZS_NO_GPR) {
        *zs_register(registers, recovery->mark.reg) = saved(recovery, ZS_BLOCK_SPILL_BASE);
        return;
    }
    registers->rax = saved(recovery, ZS_BLOCK_RAX);
    registers->rdx = saved(recovery, ZS_BLOCK_RDX);
}

/* Returns the cursor. */
static uint64_t restore_registers(struct recovery *recovery)
{
    const struct zs_mark *mark = &recovery->mark;
    const struct zs_memory *memory = &recovery->cache->space->memory;
    struct user_regs_struct *registers = recovery->registers;
    uint64_t cursor = saved(recovery, ZS_BLOCK_CURSOR);
    if (!(mark->flags & ZS_MARK_APP_R11)) {
        cursor = registers->r11;
        registers->r11 = saved(recovery, ZS_BLOCK_APP_R11);
    }
    uint64_t back = mark->phase == ZS_PHASE_DYNAMIC ? mark->pc : registers->r10;
    registers->rip = mark->phase == ZS_PHASE_DYNAMIC ? registers->r10 : mark->pc;
    registers->rsp = (uint64_t)((int64_t)registers->rsp + mark->stack_fix);
    if (mark->flags & ZS_MARK_OWES_POPPED)
        zs_memory_write(memory, registers->rsp - sizeof mark->pc, &registers->r10, sizeof mark->pc);
    if (mark->flags & ZS_MARK_OWES_RETURN)
        zs_memory_write(memory, registers->rsp, &back, sizeof back);
    if (mark->flags & ZS_MARK_SPILLED_RCX)
        registers->rcx = saved(recovery, ZS_BLOCK_SPILL_RCX);
    if (!(mark->flags & ZS_MARK_APP_R10))
        registers->r10 = saved(recovery, ZS_BLOCK_APP_R10);
    if (mark->flags & ZS_MARK_FLAGS_IN_AX)
        restore_flags(registers, registers->rax);
    if (mark->flags & ZS_MARK_SPILLED_BASE)
        restore_borrowed(recovery);
    if (mark->flags & ZS_MARK_AFTER_SYSCALL)
        registers->rcx = mark->pc;
    return cursor;
}

/* Turns a record that was completed ahead of its last instruction back into one under way. */
static bool reopen(struct recovery *recovery, uint64_t *cursor)
{
    const struct zs_recompiler *recompiler = recovery->cache->recompiler;
    const uint32_t *word = zs_buffer_view(recovery->buffer, *cursor, 1);
    if (!word)
        return false;
    uint32_t id = recompiler->has_values ? (uint32_t)saved(recovery, ZS_BLOCK_LAST_ID) : *word;
    if (id >= recompiler->shapes.count)
        return false;
    struct zs_record_shape shape = recompiler->shapes.items[id];
    *cursor -= (shape.words - 1U) * sizeof id;
    recovery->mark.executed = (uint8_t)(shape.instructions - 1);
    recovery->mark.first_id = id - recovery->mark.executed;
    return true;
}

static bool collect_open(struct recovery *recovery, uint64_t cursor)
{
    struct zs_buffer *buffer = recovery->buffer;
    const struct zs_mark *mark = &recovery->mark;
    uint32_t record[1 + 2 * ZS_PLAN_MAX_INSNS * ZS_INSN_MAX_VALUES];
    record[0] = mark->first_id + mark->executed - 1;
    size_t words = mark->executed ? recovery->cache->recompiler->shapes.items[record[0]].words : 0;
    const uint32_t *begun = zs_buffer_view(buffer, cursor, words);
    uint64_t after_switch = begun && words
                                ? zs_switch_complete(recovery->cache, &buffer->block, record[0],
                                                     cursor, recovery->registers)
                                : 0;
    if (after_switch) {
        if (!zs_buffer_view(buffer, after_switch, 0))
            return false;
        zs_buffer_collect_up_to(buffer, after_switch);
        return true;
    }
    if (begun) {
        zs_buffer_collect_up_to(buffer, cursor);
    } else if (!recovery->changing_slot || words > 1) {
        return false;
    } /* Else its slot has been handed over, and the cursor has yet to follow. */
    if (words > 1)
        memcpy(record + 1, begun + 1, (words - 1) * sizeof *record);
    if (words > 1 && (mark->flags & ZS_MARK_OWES_VALUE))
        memcpy(record + words - 2, zs_register(recovery->registers, mark->reg), sizeof(uint64_t));
    zs_record_filter(buffer->task, record, words);
    return true;
}

static bool is_canonical(uint64_t address)
{
    enum { ADDRESS_BITS = 48 };
    return (address + (UINT64_C(1) << (ADDRESS_BITS - 1))) >> ADDRESS_BITS == 0;
}

/* A branch to what is not an address does not retire: it faults itself, as after a stack smash. */
static bool undo_branch(struct recovery *recovery)
{
    struct zs_code_cache *cache = recovery->cache;
    struct user_regs_struct *registers = recovery->registers;
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
    struct zs_insn branch;
    uint64_t pc = 0;
    for (size_t i = 0; i < cache->arena_count; i++)
        if (zs_arena_find_pc(&cache->arenas[i], recovery->mark.first_id, recovery->mark.executed,
                             &pc))
            break;
    size_t size = zs_memory_read(&cache->space->memory, pc, bytes, sizeof bytes);
    if (zs_insn_decode(bytes, size, pc, &branch) != ZS_DECODE_OK)
        return false;
    if (branch.flow == ZS_FLOW_RETURN)
        registers->rsp -= sizeof pc + zs_insn_popped_bytes(&branch);
    else if (branch.flow == ZS_FLOW_INDIRECT_CALL)
        registers->rsp += sizeof pc;
    registers->rip = recovery->buffer->faults_at = pc;
    return true;
}

/* `stopped_at` is in the cache, and the registers are the program's. */
static void keep_repeat(struct recovery *recovery, uint64_t stopped_at, uint64_t cursor)
{
    enum { BEFORE_AND_AFTER = 4 }; /* the words of its last two values */
    struct zs_code_cache *cache = recovery->cache;
    struct zs_buffer *buffer = recovery->buffer;
    if (buffer->resumed.moved && zs_repeat_is_at(&buffer->resumed, recovery->registers)) {
        zs_repeats_add(&cache->space->repeats, buffer->resumed);
        buffer->resumed.moved = 0;
        return;
    }
    zs_buffer_mend_resumed(buffer);
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
    struct zs_insn insn;
    size_t size = zs_memory_read(&cache->space->memory, stopped_at, bytes, sizeof bytes);
    if (zs_insn_decode(bytes, size, 0, &insn) != ZS_DECODE_OK || !(insn.traits & ZS_INSN_REPEATS))
        return;
    uint32_t id = recovery->mark.first_id + recovery->mark.executed;
    size_t words = cache->recompiler->shapes.items[id].words;
    const uint32_t *record = zs_buffer_view(buffer, cursor, words);
    uint64_t start;
    if (!record || words <= BEFORE_AND_AFTER)
        return;
    memcpy(&start, record + words - BEFORE_AND_AFTER, sizeof start);
    zs_repeats_suspend(&cache->space->repeats, buffer->task->tid, recovery->registers, &insn,
                       start);
}

bool zs_recover(struct zs_code_cache *cache, struct zs_buffer *buffer,
                struct user_regs_struct *registers)
{
    struct recovery recovery = {.cache = cache, .buffer = buffer, .registers = registers};
    zs_buffer_collect(buffer);
    if (!locate(&recovery))
        return false;
    uint64_t stopped_at = registers->rip, cursor = restore_registers(&recovery);
    if (cache->space->session->options->memory)
        keep_repeat(&recovery, stopped_at, cursor);
    if (recovery.mark.phase == ZS_PHASE_OPEN)
        return collect_open(&recovery, cursor);
    if (recovery.mark.phase == ZS_PHASE_UNDO)
        return reopen(&recovery, &cursor) && collect_open(&recovery, cursor);
    bool has_branched = recovery.indirect || recovery.mark.phase == ZS_PHASE_DYNAMIC;
    if (has_branched && !is_canonical(registers->rip))
        return reopen(&recovery, &cursor) && undo_branch(&recovery) &&
               collect_open(&recovery, cursor);
    if (!zs_buffer_view(buffer, cursor + sizeof(uint32_t), 0))
        return false;
    zs_buffer_collect_up_to(buffer, cursor + sizeof(uint32_t));
    if (has_branched)
        zs_record_filter_settle(buffer->task, registers->rsp);
    return true;
}
