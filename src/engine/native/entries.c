#include "engine/native/entries.h"

enum { INT3 = 0xcc };

void zs_entries_plant_one(struct zs_entries *entries, uint64_t address, bool planted)
{
    const struct zs_memory *memory = entries->code->memory;
    uint8_t byte = 0;
    if (!entries->uses_int3 || !zs_memory_read(memory, address, &byte, 1) ||
        (byte == INT3) == planted)
        return;
    uint64_t *covered = planted ? zs_map_insert(&entries->covered, address)
                                : zs_map_find(&entries->covered, address);
    entries->code->modules->out_of_memory |= planted && !covered;
    if (!covered)
        return;
    if (planted)
        *covered = byte;
    byte = planted ? INT3 : (uint8_t)*covered;
    zs_memory_write(memory, address, &byte, 1);
}

static void plant_all(struct zs_entries *entries)
{
    zs_map_each (landmark, &entries->code->landmarks)
        if (zs_landmark_is_entry(landmark->value))
            zs_entries_plant_one(entries, landmark->key, entries->planted);
}

void zs_entries_plant(struct zs_entries *entries, bool planted)
{
    if (!entries->uses_int3 || entries->planted == planted)
        return;
    entries->planted = planted;
    plant_all(entries);
}

bool zs_entries_update(struct zs_entries *entries)
{
    if (entries->version == entries->code->landmark_changes)
        return false;
    entries->version = entries->code->landmark_changes;
    entries->breakpoints.count = 0;
    zs_map_each (landmark, &entries->code->landmarks)
        if (zs_landmark_is_entry(landmark->value))
            entries->uses_int3 |=
                !zs_breakpoints_add(&entries->breakpoints, landmark->key, ZS_ON_EXECUTE);
    if (entries->uses_int3)
        entries->breakpoints.count = 0;
    plant_all(entries);
    return true;
}

void zs_entries_inherit(struct zs_entries *entries, const struct zs_entries *parent)
{
    entries->uses_int3 = parent->uses_int3;
    zs_map_each (entry, &parent->covered) {
        uint64_t *covered = zs_map_insert(&entries->covered, entry->key);
        if (covered)
            *covered = entry->value;
    }
    /* The parent's may have changed since the fork, so start from a known state. */
    plant_all(entries);
}

void zs_entries_free(struct zs_entries *entries)
{
    zs_entries_plant(entries, false);
    zs_map_free(&entries->covered);
}
