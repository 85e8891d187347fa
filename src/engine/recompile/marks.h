/* Marks lead from each address of translated code back to a state of the program. There are
 * millions, and few are ever read, so each is stored in one word, as seen from an anchor. */
#ifndef ZS_ENGINE_RECOMPILE_MARKS_H
#define ZS_ENGINE_RECOMPILE_MARKS_H

#include <stdint.h>

#include "base/vec.h"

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
    ZS_MARK_FLAGS_IN_AX = 1 << 8, /* while we compare code; rax is spilled */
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
    int8_t stack_fix; /* at most a slot, to add to rsp, before what is owed */
};

/* What the addresses in a mark are relative to, since the program's code may move under it. */
struct zs_origin {
    uint64_t shift;
    bool is_present; /* that code is in the address space now */
};

struct zs_mark_anchor {
    const struct zs_origin *origin;
    uint64_t pc;
    uint32_t offset, first_id;
    uint32_t first; /* of its marks */
};

/* A zeroed one is empty. */
struct zs_marks {
    struct zs_mark newest;          /* which may still change, and is not stored yet */
    const struct zs_origin *origin; /* of that; NULL if there is none */
    ZS_VEC(uint64_t) stored;
    ZS_VEC(struct zs_mark_anchor) anchors;
};

/* Makes room for so many more. False when out of memory. */
bool zs_marks_reserve(struct zs_marks *marks, size_t count);
/* Offsets never go down. It replaces a mark at the same one. */
void zs_marks_add(struct zs_marks *marks, const struct zs_mark *mark, uint32_t offset,
                  const struct zs_origin *origin);
/* The last one at or before `offset`. */
struct zs_mark zs_marks_at(const struct zs_marks *marks, uint32_t offset);
/* Finds where a present path is after `executed` instructions, if it has a mark there. This is
 * slow. */
bool zs_marks_find_pc(const struct zs_marks *marks, uint32_t first_id, uint8_t executed,
                      uint64_t *pc);
void zs_marks_free(struct zs_marks *marks);

#endif
