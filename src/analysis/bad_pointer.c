#include "analysis/bad_pointer.h"

#include <signal.h>

#include "analysis/memory_facts.h"
#include "analysis/syscall_effects.h"
#include "base/util.h"
#include "code/operands.h"

/* rbp may point anywhere. Further than this from rsp, it is not taken to point at a frame. */
#define FRAME_REACH (UINT64_C(8) << 20)
/* This far from a likely base, the index is the first suspect. */
#define WILD_OFFSET (UINT64_C(64) << 20)
enum { ADDRESS_BITS = 47, LOWEST_ADDRESS = 1 << 16 };

/* An instruction, or a write by the kernel. */
struct step {
    uint64_t read, written;
    uint32_t written_size;
    uint32_t id;     /* or ZS_NO_INSN */
    uint32_t offset; /* of its position in the window */
    uint8_t read_size;
};

struct trail {
    const struct zs_recording *recording;
    const struct zs_trace_crash *crash;
    ZS_VEC(struct step) steps; /* oldest first */
    uint64_t first_position;
    uint64_t freeing, freeing_sp; /* the outermost free() that has not returned */
    struct zs_history_target *target;
    bool out_of_memory;
};

static void watch_free(struct trail *trail, const struct zs_cursor *cursor, const struct step *step)
{
    size_t count;
    const struct zs_recipe *recipes = zs_reader_recipes(trail->recording->reader, step->id, &count);
    for (size_t i = 0; i < count; i++) {
        if (recipes[i].kind != ZS_RECIPE_ENTRY || trail->freeing_sp ||
            (recipes[i].period != ZS_PROBE_FREE && recipes[i].period != ZS_PROBE_REALLOC))
            continue;
        const uint64_t *values = zs_cursor_values(cursor) + recipes[i].base;
        trail->freeing = values[ZS_ENTRY_ARGUMENTS];
        trail->freeing_sp = values[ZS_ENTRY_SP];
    }
    if (trail->recording->info->insns[step->id].flow == ZS_FLOW_RETURN &&
        step->read >= trail->freeing_sp)
        trail->freeing = trail->freeing_sp = 0;
}

static void add_instruction(struct trail *trail, const struct zs_cursor *cursor, uint32_t id,
                            uint64_t position)
{
    struct step step = {.id = id, .offset = (uint32_t)(position - trail->first_position)};
    struct zs_access accesses[ZS_ACCESS_MAX];
    for (size_t i = zs_cursor_accesses(cursor, id, accesses); i-- > 0;) {
        if (accesses[i].reads) {
            step.read = accesses[i].address;
            step.read_size = (uint8_t)ZS_MIN(accesses[i].size, sizeof(uint64_t));
        }
        if (accesses[i].writes) {
            step.written = accesses[i].address;
            step.written_size = (uint32_t)ZS_MIN(accesses[i].size, UINT32_MAX);
        }
    }
    watch_free(trail, cursor, &step);
    trail->out_of_memory |= !zs_vec_push(&trail->steps, step);
}

static void add_event(struct trail *trail, const struct zs_cursor *cursor, unsigned kind)
{
    struct zs_effect effects[ZS_EVENT_MAX_EFFECTS];
    if (!zs_event_effects(kind, zs_cursor_event(cursor), effects) ||
        effects->kind != ZS_EFFECT_WRITE)
        return;
    struct step step = {.written = effects->address,
                        .written_size = (uint32_t)ZS_MIN(effects->size, UINT32_MAX),
                        .id = ZS_NO_INSN};
    trail->out_of_memory |= !zs_vec_push(&trail->steps, step);
}

/* Registers cannot be followed across a marker, so the steps start again there. */
static int read_steps(struct trail *trail, uint64_t end, struct zs_error *error)
{
    uint64_t length = trail->recording->info->threads[trail->crash->thread].instructions;
    struct zs_cursor *cursor;
    trail->first_position = end - ZS_MIN(end, ZS_BAD_POINTER_REACH);
    ZS_TRY(zs_recording_event_cursor(trail->recording, trail->crash->thread,
                                     length - trail->first_position, ZS_EFFECT_EVENTS, &cursor,
                                     error));
    int status;
    bool marked = false;
    for (struct zs_run run; (status = zs_cursor_next(cursor, &run, error)) > 0;) {
        if (run.count && run.position >= end) {
            status = ZS_OK;
            break;
        }
        if (marked && run.count)
            trail->steps.count = 0;
        for (uint32_t i = 0; i < run.count; i++)
            add_instruction(trail, cursor, run.first + i, run.position + i);
        if (!run.count && run.marker == ZS_MARKER_EVENT)
            add_event(trail, cursor, run.argument);
        else
            marked = !run.count;
    }
    zs_cursor_close(cursor);
    return trail->out_of_memory ? zs_fail_memory(error) : status;
}

static struct zs_operands operands_of(const struct trail *trail, const struct step *step)
{
    const struct zs_trace_info *info = trail->recording->info;
    struct zs_operands operands = {0};
    if (step->id != ZS_NO_INSN)
        zs_operands_decode(zs_trace_insn_bytes(info, step->id), info->insns[step->id].length,
                           &operands);
    return operands;
}

static bool changes(const struct trail *trail, const struct step *step, uint8_t reg)
{
    const struct zs_trace_info *info = trail->recording->info;
    struct zs_insn insn;
    if (step->id == ZS_NO_INSN ||
        zs_insn_decode(zs_trace_insn_bytes(info, step->id), info->insns[step->id].length, 0, &insn))
        return false;
    return (insn.gprs_written >> reg & 1) || (insn.flow == ZS_FLOW_SYSCALL && reg == ZS_RAX);
}

/* These two go back from step `*at`, which they leave at the step found. NULL if there is none. */
static const struct step *last_change(const struct trail *trail, size_t *at, uint8_t reg)
{
    while (*at > 0)
        if (changes(trail, &trail->steps.items[--*at], reg))
            return &trail->steps.items[*at];
    return NULL;
}

static const struct step *last_write(const struct trail *trail, size_t *at, uint64_t address)
{
    while (*at > 0) {
        const struct step *step = &trail->steps.items[--*at];
        if (step->written < address + sizeof address &&
            step->written + step->written_size > address)
            return step;
    }
    return NULL;
}

static void aim_at_read(struct trail *trail, const struct step *step)
{
    trail->target->address = step->read;
    trail->target->size = step->read_size;
    trail->target->has_read = true;
    trail->target->position = trail->first_position + step->offset;
}

/* The register that was put in the slot which step `*at` reads, if that is all that happened. */
static uint8_t spilled_register(const struct trail *trail, size_t *at)
{
    uint64_t slot = trail->steps.items[*at].read, sp = trail->crash->gprs[ZS_RSP];
    if (ZS_MIN(slot - sp, sp - slot) > FRAME_REACH)
        return ZS_NO_REGISTER;
    const struct step *write = last_write(trail, at, slot);
    if (!write || write->written != slot)
        return ZS_NO_REGISTER;
    struct zs_operands store = operands_of(trail, write);
    return store.movement == ZS_MOVES_STORE && store.in_frame ? store.from : ZS_NO_REGISTER;
}

/* Aims at the earliest load on the way to what `reg` held before step `at`. */
static void follow_register(struct trail *trail, size_t at, uint8_t reg)
{
    while (reg != ZS_NO_REGISTER && reg != ZS_RSP) {
        const struct step *step = last_change(trail, &at, reg);
        struct zs_operands operands = step ? operands_of(trail, step) : (struct zs_operands){0};
        if (operands.movement == ZS_MOVES_OTHER || operands.to != reg)
            return;
        reg = operands.from;
        if (operands.movement == ZS_MOVES_LOAD) {
            aim_at_read(trail, step);
            reg = spilled_register(trail, &at);
        }
    }
}

/* The last step was a branch to where there is no code. */
static void follow_branch(struct trail *trail)
{
    size_t at = trail->steps.count - 1;
    struct zs_operands operands = operands_of(trail, &trail->steps.items[at]);
    uint8_t reg = operands.from;
    if (operands.movement == ZS_MOVES_LOAD) {
        aim_at_read(trail, &trail->steps.items[at]);
        reg = spilled_register(trail, &at);
    }
    follow_register(trail, at, reg);
}

bool zs_may_be_address(uint64_t value)
{
    return value >= LOWEST_ADDRESS && value >> ADDRESS_BITS == 0;
}

static uint64_t address_of(const struct zs_trace_crash *crash,
                           const struct zs_memory_operand *memory)
{
    uint64_t base = memory->base == ZS_NO_REGISTER ? 0 : crash->gprs[memory->base];
    uint64_t index = memory->index == ZS_NO_REGISTER ? 0 : crash->gprs[memory->index];
    return base + index * memory->scale + memory->displacement;
}

/* A fault that names no address is about one that cannot exist, or else about alignment. */
static uint64_t unlikelihood(const struct zs_trace_crash *crash,
                             const struct zs_memory_operand *memory)
{
    uint64_t address = address_of(crash, memory);
    if (!crash->has_fault_address)
        return address >> ADDRESS_BITS == 0;
    return ZS_MIN(address - crash->fault_address, crash->fault_address - address);
}

static bool has_wild_index(const struct zs_trace_crash *crash,
                           const struct zs_memory_operand *memory)
{
    if (memory->base == ZS_NO_REGISTER || memory->index == ZS_NO_REGISTER || memory->scale < 2)
        return false;
    uint64_t offset = crash->gprs[memory->index] * memory->scale;
    return zs_may_be_address(crash->gprs[memory->base]) && ZS_MIN(offset, -offset) >= WILD_OFFSET;
}

static void follow_instruction(struct trail *trail)
{
    const struct zs_trace_crash *crash = trail->crash;
    size_t size = 0;
    const uint8_t *code = zs_crash_code(trail->recording, crash, &size);
    struct zs_operands operands;
    struct zs_insn insn;
    if (zs_insn_decode(code, size, crash->rip, &insn) || !zs_operands_decode(code, size, &operands))
        return;
    const struct zs_memory_operand *memory = operands.memory;
    if (operands.memory_count > 1 && unlikelihood(crash, memory + 1) < unlikelihood(crash, memory))
        memory++;
    /* A branch to what cannot be an address faults itself, with its own operand in order. */
    if (zs_flow_is_branch(insn.flow) && !crash->has_fault_address &&
        (!operands.memory_count || unlikelihood(crash, memory))) {
        if (operands.movement == ZS_MOVES_REGISTER) {
            follow_register(trail, trail->steps.count, operands.from);
            return;
        }
        struct step read = {.read =
                                insn.rip_offset ? insn.target : address_of(crash, operands.memory),
                            .read_size = sizeof(uint64_t),
                            .offset = ZS_BAD_POINTER_REACH};
        aim_at_read(trail, &read);
        return;
    }
    if (!operands.memory_count)
        return;
    if (has_wild_index(crash, memory))
        follow_register(trail, trail->steps.count, memory->index);
    if (!trail->target->has_read)
        follow_register(trail, trail->steps.count, memory->base);
    if (!trail->target->has_read && memory->base != ZS_RSP)
        follow_register(trail, trail->steps.count, memory->index);
}

static int conclude(const struct trail *trail, enum zs_pointer_origin *origin,
                    struct zs_error *error)
{
    const struct zs_trace_crash *crash = trail->crash;
    bool by_memory = crash->signal == SIGSEGV || crash->signal == SIGBUS;
    if (trail->target->has_read) {
        *origin = ZS_POINTER_LOADED;
    } else if (trail->freeing) {
        *origin = ZS_POINTER_FREED;
        trail->target->address = trail->freeing;
    } else if (by_memory && crash->has_fault_address) {
        *origin = ZS_POINTER_COMPUTED;
        trail->target->address = crash->fault_address;
    } else {
        zs_error_set(error, ZS_ERR_NOT_FOUND,
                     "the crash has no faulting pointer that can be followed");
        zs_error_advise(error, "give --address an address from `--view crash`, or a global's name");
        return ZS_ERR_NOT_FOUND;
    }
    return ZS_OK;
}

int zs_bad_pointer_follow(const struct zs_recording *recording, const struct zs_fault *fault,
                          struct zs_history_target *target, enum zs_pointer_origin *origin,
                          struct zs_error *error)
{
    const struct zs_trace_crash *crash = &fault->signal;
    ZS_TRY(zs_recording_need_memory(recording, error));
    *target =
        (struct zs_history_target){.space = recording->info->threads[crash->thread].last_space,
                                   .size = 1,
                                   .thread = crash->thread};
    struct trail trail = {.recording = recording, .crash = crash, .target = target};
    int status = read_steps(&trail, fault->position, error);
    bool is_fault = (crash->signal == SIGSEGV || crash->signal == SIGBUS) && crash->code > 0;
    if (status == ZS_OK && is_fault && crash->has_registers && trail.steps.count) {
        if (crash->has_fault_address && crash->fault_address == crash->rip)
            follow_branch(&trail);
        else
            follow_instruction(&trail);
    }
    if (status == ZS_OK)
        status = conclude(&trail, origin, error);
    zs_vec_free(&trail.steps);
    return status;
}
