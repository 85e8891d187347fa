/* How the entries of the watched function are caught in one address space: by each thread's debug
 * registers, or by an int3 on each if there are more of them than that. */
#ifndef ZS_ENGINE_NATIVE_ENTRIES_H
#define ZS_ENGINE_NATIVE_ENTRIES_H

#include "follow/codemap.h"
#include "process/breakpoints.h"

/* Set `code` and zero the rest. */
struct zs_entries {
    const struct zs_codemap *code;
    uint64_t version;                  /* the code map's `landmark_changes`, as last seen */
    struct zs_breakpoints breakpoints; /* none once it uses int3 */
    bool uses_int3, planted;
    /* By address, what an int3 covers or covered. One that has been hit must still be known. */
    struct zs_map covered;
};

static inline bool zs_landmark_is_entry(uint64_t kind)
{
    return kind == ZS_LANDMARK_ENTRY || kind == ZS_LANDMARK_RESOLVER;
}

/* Catches up with the code map. Returns whether that had changed. */
bool zs_entries_update(struct zs_entries *entries);
/* For a forked child, whose memory is a copy. */
void zs_entries_inherit(struct zs_entries *entries, const struct zs_entries *parent);
void zs_entries_free(struct zs_entries *entries);

/* These do nothing unless it uses int3. */
void zs_entries_plant(struct zs_entries *entries, bool planted);
void zs_entries_plant_one(struct zs_entries *entries, uint64_t address, bool planted);

#endif
