#include "engine/recompile/unit.h"

#include <string.h>

void zs_units_free(struct zs_units *units)
{
    zs_vec_each (at, &units->all) {
        struct zs_unit *unit = *at;
        for (size_t kind = 0; kind < ZS_RELOCATION_KINDS; kind++)
            zs_vec_free(&unit->fields[kind]);
        zs_vec_free(&unit->targets);
        zs_vec_free(&unit->pads);
        zs_page_copies_free(&unit->pages);
        free(unit);
    }
    zs_vec_free(&units->all);
}

struct zs_unit *zs_units_add(struct zs_units *units, struct zs_unit unit)
{
    struct zs_unit *added = zs_vec_reserve(&units->all, 1) ? malloc(sizeof *added) : NULL;
    if (!added)
        return NULL;
    zs_units_lose(units, unit.range.start, unit.range.end);
    *added = unit;
    added->origin.is_present = true;
    return units->all.items[units->all.count++] = added;
}

struct zs_unit *zs_units_search(struct zs_units *units, uint64_t pc)
{
    zs_vec_each (unit, &units->all)
        if (zs_range_has((*unit)->range, pc) && (*unit)->origin.is_present)
            return units->latest = *unit;
    return NULL;
}

void zs_units_lose(struct zs_units *units, uint64_t start, uint64_t end)
{
    units->latest = NULL;
    zs_vec_each (at, &units->all) {
        struct zs_unit *unit = *at;
        if (!unit->origin.is_present || !zs_range_overlaps(unit->range, start, end))
            continue;
        /* Its marks stay good for threads that are still in its fragments. */
        unit->is_lost = true;
        unit->range = (struct zs_range){0};
    }
}

uint64_t zs_unit_add_stub(struct zs_unit *unit, struct zs_arena *arena, unsigned kind, uint64_t pc,
                          uint64_t resume)
{
    uint64_t stub = zs_arena_add_stub(arena, kind, pc, resume);
    if (stub && unit && unit->arena == arena)
        zs_unit_note(unit, ZS_RELOCATE_ADDRESS, stub + ZS_STUB_CALL + ZS_CALL_PC);
    return stub;
}

static bool move_distances(const struct zs_unit *unit, int64_t change)
{
    zs_vec_each (offset, &unit->fields[ZS_RELOCATE_DISTANCE]) {
        int32_t distance;
        memcpy(&distance, unit->arena->window.view + *offset, sizeof distance);
        if (__builtin_add_overflow(distance, change, &distance))
            return false;
        memcpy(unit->arena->window.view + *offset, &distance, sizeof distance);
    }
    return true;
}

static void move_addresses(const struct zs_unit *unit, enum zs_relocation_kind kind,
                           uint64_t change)
{
    zs_vec_each (offset, &unit->fields[kind]) {
        uint64_t address;
        memcpy(&address, unit->arena->window.view + *offset, sizeof address);
        address += change;
        memcpy(unit->arena->window.view + *offset, &address, sizeof address);
    }
}

bool zs_unit_relocate(struct zs_unit *unit, uint64_t start)
{
    /* Low addresses are written in fewer bits, which are not noted. */
    const uint64_t lowest_movable = UINT64_C(8) << 30;
    uint64_t change = start - unit->range.start;
    uint64_t relative = change - (unit->arena->window.address - unit->arena_address);
    if ((change && unit->range.start < lowest_movable) ||
        (relative && !move_distances(unit, (int64_t)relative)))
        return false;
    if (change) {
        move_addresses(unit, ZS_RELOCATE_ADDRESS, change);
        move_addresses(unit, ZS_RELOCATE_NEGATED, -change);
    }
    unit->origin.shift += change;
    unit->bias += change;
    unit->range = (struct zs_range){start, unit->range.end + change};
    unit->arena_address = unit->arena->window.address;
    return true;
}
