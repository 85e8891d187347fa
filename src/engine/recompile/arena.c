#include "engine/recompile/arena.h"

#include <string.h>

#include "base/util.h"

#define MIB (UINT64_C(1) << 20)
#define ARENA_SIZE (64 * MIB)
#define COLD_START (12 * MIB)
#define STUBS_START (42 * MIB)
#define LITERALS_START (62 * MIB)
#define NEAR (1536 * MIB)
#define NEAR_BELOW (1024 * MIB) /* so that the rest of the module is near too */

/* Stubs are also needed when code is dropped or linked, so translation leaves some over. */
#define STUB_RESERVE (6 * MIB)
enum { PATH_MAX_CODE = 1 << 20, PATH_MAX_LITERALS = 1024, PATH_MAX_MARKS = 1 << 15 };

/* A program with less code than this is better off without clearing a huge page. */
enum { HUGE_PAGE_THRESHOLD = 512 * 1024 };

_Static_assert(sizeof(struct zs_call) == ZS_STUB_SIZE - ZS_STUB_CALL &&
                   offsetof(struct zs_call, resume) == ZS_CALL_RESUME &&
                   offsetof(struct zs_call, kind) == ZS_CALL_KIND,
               "a call has the layout that the runtime reads");

static struct zs_code position(const struct zs_arena *arena, uint64_t offset)
{
    return (struct zs_code){arena->window.view + offset, arena->window.address + offset};
}

static uint64_t offset_of(const struct zs_arena *arena, uint64_t address)
{
    return address - arena->window.address;
}

static void open_section(struct zs_arena *arena, unsigned index, uint64_t start, uint64_t end)
{
    uint64_t address = zs_align_up(arena->window.address + start, ZS_HUGE_PAGE_SIZE);
    arena->sections[index] = (struct zs_section){.code = position(arena, offset_of(arena, address)),
                                                 .start = address,
                                                 .end = arena->window.address + end,
                                                 .next_huge_page = address};
}

static uint64_t place_near(const struct zs_agent *agent, const struct zs_memory *memory,
                           uint64_t near)
{
    struct zs_range reach = {near - ZS_MIN(near, NEAR_BELOW), near + NEAR};
    return zs_shared_choose_place(&agent->shared, memory, reach,
                                  ARENA_SIZE + ZS_PAGE_SIZE + ZS_HUGE_PAGE_SIZE);
}

int zs_arena_open(struct zs_arena *arena, struct zs_agent *agent, struct zs_memory *memory,
                  struct zs_injector *injector, uint64_t near, struct zs_error *error)
{
    *arena = (struct zs_arena){0};
    ZS_TRY(zs_memory_refresh(memory, error));
    uint64_t place = place_near(agent, memory, near);
    ZS_TRY(zs_agent_map(agent, injector, place, ARENA_SIZE, true, &arena->window, error));
    open_section(arena, ZS_HOT, 0, COLD_START);
    open_section(arena, ZS_COLD, COLD_START, STUBS_START);
    arena->stubs = position(arena, STUBS_START);
    arena->literals = position(arena, LITERALS_START);
    return ZS_OK;
}

int zs_arena_reopen(struct zs_arena *arena, struct zs_agent *agent, struct zs_injector *injector,
                    uint64_t near, struct zs_error *error)
{
    uint64_t former = arena->window.address, place = place_near(agent, injector->memory, near);
    ZS_TRY(zs_shared_map_again(&agent->shared, injector, place, true, &arena->window, error));
    uint64_t change = arena->window.address - former;
    for (struct zs_section *at = arena->sections; at < arena->sections + ZS_SECTIONS; at++) {
        at->code.address += change;
        at->start += change;
        at->end += change;
        at->next_huge_page += change;
    }
    arena->stubs.address += change;
    arena->literals.address += change;
    return ZS_OK;
}

void zs_arena_close(struct zs_arena *arena)
{
    for (size_t i = 0; i < ZS_SECTIONS; i++)
        zs_marks_free(&arena->sections[i].marks);
}

bool zs_arena_is_near(const struct zs_arena *arena, uint64_t address)
{
    uint64_t start = arena->window.address;
    return (address > start ? address - start : start - address) <= NEAR;
}

void zs_arena_use_huge_pages(struct zs_arena *arena)
{
    for (size_t i = 0; i < ZS_SECTIONS; i++) {
        struct zs_section *section = &arena->sections[i];
        if (section->code.address > section->next_huge_page + HUGE_PAGE_THRESHOLD) {
            zs_window_use_huge_page(&arena->window, section->next_huge_page);
            section->next_huge_page += ZS_HUGE_PAGE_SIZE;
        }
    }
}

static bool is_roomy(uint64_t start, uint64_t next, uint64_t end)
{
    return next <= end - (end - start) / 4;
}

bool zs_arena_is_roomy(const struct zs_arena *arena)
{
    for (const struct zs_section *at = arena->sections; at < arena->sections + ZS_SECTIONS; at++)
        if (!is_roomy(at->start, at->code.address, at->end))
            return false;
    return is_roomy(STUBS_START, offset_of(arena, arena->stubs.address) + STUB_RESERVE / 2,
                    LITERALS_START) &&
           is_roomy(LITERALS_START, offset_of(arena, arena->literals.address), ARENA_SIZE);
}

bool zs_arena_has_room(struct zs_arena *arena)
{
    for (size_t i = 0; i < ZS_SECTIONS; i++) {
        struct zs_section *section = &arena->sections[i];
        if (section->code.address + PATH_MAX_CODE > section->end ||
            !zs_marks_reserve(&section->marks, PATH_MAX_MARKS))
            return false;
    }
    return offset_of(arena, arena->stubs.address) + STUB_RESERVE <= LITERALS_START &&
           offset_of(arena, arena->literals.address) + PATH_MAX_LITERALS <= ARENA_SIZE;
}

static bool start_stub(struct zs_arena *arena, unsigned kind, uint64_t pc, uint64_t resume,
                       struct zs_code *stub)
{
    uint64_t offset = offset_of(arena, arena->stubs.address);
    if (offset + ZS_STUB_SIZE > LITERALS_START)
        return false;
    *stub = arena->stubs;
    struct zs_call call = {pc, resume ? (int32_t)(resume - (stub->address + ZS_STUB_CALL)) : 0,
                           kind};
    memcpy(stub->at + ZS_STUB_CALL, &call, sizeof call);
    arena->stubs = position(arena, offset + ZS_STUB_SIZE);
    return true;
}

uint64_t zs_arena_add_stub(struct zs_arena *arena, unsigned kind, uint64_t pc, uint64_t resume)
{
    struct zs_code code;
    if (!start_stub(arena, kind, pc, resume, &code))
        return 0;
    uint64_t stub = code.address;
    zs_emit_store(&code, zs_block(ZS_BLOCK_SPILL_RCX), ZS_RCX);
    zs_emit_lea(&code, ZS_RCX, zs_at(ZS_RIP, (int64_t)(stub + ZS_STUB_CALL)));
    zs_emit_jump_through(&code, zs_block(ZS_BLOCK_CALLOUT));
    return stub;
}

uint64_t zs_arena_add_bridge(struct zs_arena *arena, uint64_t pc, struct zs_code *pointer)
{
    struct zs_code code;
    if (!start_stub(arena, ZS_KIND_MISS, pc, 0, &code))
        return 0;
    uint64_t stub = code.address;
    *pointer = position(arena, offset_of(arena, stub) + ZS_STUB_CALL - sizeof(uint64_t));
    zs_emit_jump_through(&code, zs_at(ZS_RIP, (int64_t)pointer->address));
    return stub;
}

struct zs_operand zs_arena_add_literal(struct zs_arena *arena, uint64_t value)
{
    struct zs_operand operand = zs_at(ZS_RIP, (int64_t)arena->literals.address);
    zs_emit_bytes(&arena->literals, &value, sizeof value);
    return operand;
}

bool zs_arena_find_pc(const struct zs_arena *arena, uint32_t first_id, uint8_t executed,
                      uint64_t *pc)
{
    for (size_t i = 0; i < ZS_SECTIONS; i++)
        if (zs_marks_find_pc(&arena->sections[i].marks, first_id, executed, pc))
            return true;
    return false;
}

uint64_t zs_arena_stub_at(const struct zs_arena *arena, uint64_t address)
{
    uint64_t offset = offset_of(arena, address);
    if (offset < STUBS_START || address >= arena->stubs.address)
        return 0;
    return address - (offset - STUBS_START) % ZS_STUB_SIZE;
}

bool zs_arena_state_at(const struct zs_arena *arena, uint64_t address, struct zs_mark *mark)
{
    const struct zs_section *section = &arena->sections[ZS_COLD];
    if (address < section->start)
        section = &arena->sections[ZS_HOT];
    if (address < section->start || address >= section->code.address)
        return false;
    uint64_t offset = address - section->start;
    const uint8_t *bytes = position(arena, offset_of(arena, section->start)).at;
    *mark = zs_marks_at(&section->marks, (uint32_t)offset);
    uint64_t end = ZS_MIN(offset, mark->offset + mark->copied);
    struct zs_insn insn;
    for (uint64_t at = mark->offset; at < end; at += insn.length) {
        if (zs_insn_decode(bytes + at, ZS_INSN_MAX_LENGTH, 0, &insn) != ZS_DECODE_OK)
            return false;
        mark->pc += insn.length;
        mark->executed++;
    }
    return true;
}
