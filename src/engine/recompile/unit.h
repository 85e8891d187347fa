/* A unit is the translations of one mapping of a file's code, with what it takes to move them to
 * another address space, where both that code and their arena lie elsewhere. */
#ifndef ZS_ENGINE_RECOMPILE_UNIT_H
#define ZS_ENGINE_RECOMPILE_UNIT_H

#include "engine/recompile/arena.h"
#include "engine/recompile/fetch.h"

/* How a field in the arena depends on an address of the unit's code. */
enum zs_relocation_kind {
    ZS_RELOCATE_DISTANCE, /* 32 bits */
    ZS_RELOCATE_ADDRESS,  /* 64 bits */
    ZS_RELOCATE_NEGATED,  /* 64 bits: a constant less the address */
    ZS_RELOCATION_KINDS
};

struct zs_unit_pad {
    uint32_t target;
    uint32_t offset, next_offset; /* in the arena: its own, and that of its link in the chain */
};

/* One whose `arena` is NULL holds translations that last only as long as their address space. */
struct zs_unit {
    struct zs_origin origin;
    struct zs_range range;
    struct zs_arena *arena;
    uint64_t arena_address; /* when the fields were last right */
    uint64_t inode, bias;
    uint32_t module; /* as the trace numbers it */
    bool is_lost;    /* for good */

    ZS_VEC(uint32_t) fields[ZS_RELOCATION_KINDS]; /* by offset in the arena */
    ZS_VEC(uint32_t) targets;
    ZS_VEC(struct zs_unit_pad) pads;
    struct zs_page_copies pages; /* while it is not present */
};

/* A zeroed one is empty. */
struct zs_units {
    ZS_VEC(struct zs_unit *) all;
    struct zs_unit *transient; /* for all that belongs to no other */
    bool has_transient_code;
    struct zs_unit *latest;
};

void zs_units_free(struct zs_units *units);
/* NULL when out of memory. */
struct zs_unit *zs_units_add(struct zs_units *units, struct zs_unit unit);
struct zs_unit *zs_units_search(struct zs_units *units, uint64_t pc);
/* The program has changed what is mapped in this range. */
void zs_units_lose(struct zs_units *units, uint64_t start, uint64_t end);

/* The present one whose code has `pc`, or NULL. */
static inline struct zs_unit *zs_units_at(struct zs_units *units, uint64_t pc)
{
    return units->latest && zs_range_has(units->latest->range, pc) ? units->latest
                                                                   : zs_units_search(units, pc);
}

static inline struct zs_unit *zs_units_transient(struct zs_units *units)
{
    units->has_transient_code = true;
    return units->transient;
}

/* Notes the field that starts at `address`. */
static inline void zs_unit_note(struct zs_unit *unit, enum zs_relocation_kind kind,
                                uint64_t address)
{
    if (unit->arena)
        unit->is_lost |=
            !zs_vec_push(&unit->fields[kind], (uint32_t)(address - unit->arena_address));
}

/* zs_arena_add_stub(), for a `pc` of the unit's. */
uint64_t zs_unit_add_stub(struct zs_unit *unit, struct zs_arena *arena, unsigned kind, uint64_t pc,
                          uint64_t resume);
/* Makes the fields right for code that starts at `start`. False if they cannot be. */
bool zs_unit_relocate(struct zs_unit *unit, uint64_t start);

#endif
