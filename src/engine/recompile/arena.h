/* A stretch of the code cache, with the marks that lead from each of its addresses back to a state
 * of the program. */
#ifndef ZS_ENGINE_RECOMPILE_ARENA_H
#define ZS_ENGINE_RECOMPILE_ARENA_H

#include "engine/recompile/agent.h"
#include "engine/recompile/emit.h"

enum zs_phase {
    ZS_PHASE_OPEN,    /* `executed` instructions of the path have run, and `pc` is next */
    ZS_PHASE_CLOSED,  /* the record is complete and ends at the cursor's word; `pc` is next */
    ZS_PHASE_DYNAMIC, /* the same, with the next address in r10 */
    ZS_PHASE_UNDO,    /* the same, but its last instruction, at `pc`, has not taken effect */
};

enum zs_mark_flag {
    ZS_MARK_APP_R11 = 1 << 0, /* r11 is the program's, and the cursor is in the block */
    ZS_MARK_SPILLED_RCX = 1 << 1,
    ZS_MARK_APP_R10 = 1 << 2,       /* r10 is the program's, and newer than the block's */
    ZS_MARK_SPILLED_BASE = 1 << 3,  /* which is `reg` */
    ZS_MARK_AFTER_SYSCALL = 1 << 4, /* rcx should be `pc` */
    ZS_MARK_OWES_VALUE = 1 << 5,    /* the record's last value should be `reg` */
    ZS_MARK_OWES_POPPED = 1 << 6,   /* r10 belongs just below the stack pointer */
    ZS_MARK_OWES_RETURN = 1 << 7, /* on top of the stack: r10, or `pc` if r10 is the next address */
    ZS_MARK_READS_CODE = 1 << 8,  /* any load here is ours */
};

/* Holds from `offset` in its section to the next mark. */
struct zs_mark {
    uint64_t pc;
    uint32_t offset;
    uint32_t first_id;
    uint16_t copied; /* it starts with this many bytes of the program's own instructions */
    uint16_t flags;
    uint8_t executed;
    uint8_t phase;
    uint8_t reg;
    int8_t stack_fix; /* to add to rsp, before what is owed */
};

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
    ZS_VEC(struct zs_mark) marks;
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
void zs_arena_close(struct zs_arena *arena);

/* Whether it is close enough to code at `address` to reach what that usually refers to. */
bool zs_arena_is_near(const struct zs_arena *arena, uint64_t address);
/* Whether the largest path would fit, with all that goes with it. */
bool zs_arena_has_room(struct zs_arena *arena);

/* Call it as the code grows: large programs spend much of their time on instruction TLB misses. */
void zs_arena_use_huge_pages(struct zs_arena *arena);

/* Returns the stub's address, or 0 if there is no room. `resume` may be 0. */
uint64_t zs_arena_add_stub(struct zs_arena *arena, unsigned kind, uint64_t pc, uint64_t resume);
/* A stub that jumps through `*pointer`, on the way to `pc`. */
uint64_t zs_arena_add_bridge(struct zs_arena *arena, uint64_t pc, struct zs_code *pointer);
struct zs_operand zs_arena_add_literal(struct zs_arena *arena, uint64_t value);
/* The mark holds from the next byte of code. */
void zs_section_add_mark(struct zs_section *section, struct zs_mark mark);

/* Finds where a path is after `executed` instructions, if it has a mark there. This is slow. */
bool zs_arena_find_pc(const struct zs_arena *arena, uint32_t first_id, uint8_t executed,
                      uint64_t *pc);

/* The start of the stub that holds `address`, or 0. */
uint64_t zs_arena_stub_at(const struct zs_arena *arena, uint64_t address);
/* The state at `address`, with what `copied` stands for worked out. False if it is not code. */
bool zs_arena_state_at(const struct zs_arena *arena, uint64_t address, struct zs_mark *mark);

#endif
