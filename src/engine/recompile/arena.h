/* A stretch of the code cache. */
#ifndef ZS_ENGINE_RECOMPILE_ARENA_H
#define ZS_ENGINE_RECOMPILE_ARENA_H

#include "engine/recompile/agent.h"
#include "engine/recompile/emit.h"
#include "engine/recompile/marks.h"

/* A stub spills rcx, points it at its call, and jumps to the runtime. */
enum { ZS_STUB_SIZE = 40, ZS_STUB_SPILLED = 9, ZS_STUB_CALL = 24 };

struct zs_call {
    uint64_t pc;
    int32_t resume;
    uint32_t kind;
};

/* A part of an arena that holds fragments. */
struct zs_section {
    struct zs_code code; /* the next free byte */
    uint64_t start, end, next_huge_page;
    struct zs_marks marks;
};

/* Hot code lies together, so that it takes few cache lines and pages. */
enum { ZS_HOT, ZS_COLD, ZS_SECTIONS };

struct zs_arena {
    struct zs_window window;
    struct zs_section sections[ZS_SECTIONS];
    struct zs_code stubs, literals; /* the next free byte of each part */
};

/* Maps a new arena, within reach of `near` if there is room for it there. */
int zs_arena_open(struct zs_arena *arena, struct zs_agent *agent, struct zs_memory *memory,
                  struct zs_injector *injector, uint64_t near, struct zs_error *error);
/* Maps it in another address space, as zs_arena_open() would. */
int zs_arena_reopen(struct zs_arena *arena, struct zs_agent *agent, struct zs_injector *injector,
                    uint64_t near, struct zs_error *error);
void zs_arena_close(struct zs_arena *arena);

/* Whether it is close enough to code at `address` to reach what that usually refers to. */
bool zs_arena_is_near(const struct zs_arena *arena, uint64_t address);
/* Whether a quarter of each part is left. */
bool zs_arena_is_roomy(const struct zs_arena *arena);
/* Whether the largest path would fit, with all that goes with it. */
bool zs_arena_has_room(struct zs_arena *arena);

/* Call it as the code grows: large programs spend much of their time on instruction TLB misses. */
void zs_arena_use_huge_pages(struct zs_arena *arena);

/* Returns the stub's address, or 0 if there is no room. `resume` may be 0. */
uint64_t zs_arena_add_stub(struct zs_arena *arena, unsigned kind, uint64_t pc, uint64_t resume);
/* A stub that jumps through `*pointer`, on the way to `pc`. */
uint64_t zs_arena_add_bridge(struct zs_arena *arena, uint64_t pc, struct zs_code *pointer);
struct zs_operand zs_arena_add_literal(struct zs_arena *arena, uint64_t value);
static inline struct zs_code zs_arena_code_at(const struct zs_arena *arena, uint64_t address)
{
    return (struct zs_code){arena->window.view + (address - arena->window.address), address};
}

/* The mark holds from the next byte of code. */
static inline void zs_section_add_mark(struct zs_section *section, const struct zs_mark *mark,
                                       const struct zs_origin *origin)
{
    zs_marks_add(&section->marks, mark, (uint32_t)(section->code.address - section->start), origin);
}

/* zs_marks_find_pc() in each section. */
bool zs_arena_find_pc(const struct zs_arena *arena, uint32_t first_id, uint8_t executed,
                      uint64_t *pc);

/* The start of the stub that holds `address`, or 0. */
uint64_t zs_arena_stub_at(const struct zs_arena *arena, uint64_t address);
/* The state at `address`, with what `copied` stands for worked out. False if it is not code. */
bool zs_arena_state_at(const struct zs_arena *arena, uint64_t address, struct zs_mark *mark);

#endif
