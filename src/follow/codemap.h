/* The code of one address space: which module each address belongs to, whether it can change
 * without a system call, and where the chosen function starts. */
#ifndef ZS_FOLLOW_CODEMAP_H
#define ZS_FOLLOW_CODEMAP_H

#include "follow/generated_code.h"
#include "follow/modules.h"

struct zs_range {
    uint64_t start, end;
};

static inline bool zs_range_has(struct zs_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

static inline bool zs_range_overlaps(struct zs_range range, uint64_t start, uint64_t end)
{
    return start < range.end && end > range.start;
}

struct zs_region {
    struct zs_range range;
    uint32_t module;
    uint64_t bias;
    struct zs_module_file *file;
    bool unreadable;
    bool changeable; /* anything but a private, read-only mapping of an ELF file */
};

struct zs_codemap {
    struct zs_modules *modules;
    struct zs_memory *memory;
    pid_t pid;
    bool stale; /* the mappings must be read again */
    struct zs_loads loads;
    struct zs_generated_code generated;
    ZS_VEC(struct zs_region) regions;
    size_t last_region;
    struct zs_map landmarks; /* enum zs_landmark, by address */
    ZS_VEC(struct zs_range) resolvers;
    struct zs_map stop_points; /* a set */
    uint64_t landmark_changes; /* stop points count too */
};

int zs_codemap_init(struct zs_codemap *map, struct zs_modules *modules, struct zs_memory *memory,
                    pid_t pid, struct zs_error *error);
void zs_codemap_free(struct zs_codemap *map);

/* Reads the mappings again, if they may have changed. */
void zs_codemap_refresh(struct zs_codemap *map);
/* False if `address` is not executable. */
bool zs_codemap_find(struct zs_codemap *map, uint64_t address, struct zs_region *region);
/* Meets every module that is mapped, and not only those that have run. The program comes first. */
void zs_codemap_load_all(struct zs_codemap *map);
void zs_codemap_forget(struct zs_codemap *map, uint64_t start, uint64_t end, bool unmapped);
/* Tells that the code at `address` has changed under its translation. Returns the range, perhaps
 * empty, whose code needs new ids even where it is the same, since it may have another name now. */
struct zs_range zs_codemap_note_change(struct zs_codemap *map, uint64_t address);
/* Forgets what was unmapped by system calls that the follower has not seen. */
void zs_codemap_forget_vanished(struct zs_codemap *map);

bool zs_codemap_find_stop_point(struct zs_codemap *map, uint64_t address);

static inline bool zs_codemap_is_stop_point(struct zs_codemap *map, uint64_t address)
{
    return (map->modules->stop_names || map->stop_points.count > 0) &&
           zs_codemap_find_stop_point(map, address);
}

bool zs_codemap_add_landmark(struct zs_codemap *map, uint64_t address, enum zs_landmark kind);
/* Replaces a resolver with the function that it chose. */
void zs_codemap_resolve(struct zs_codemap *map, uint64_t resolver, uint64_t function);
/* After a fork: the child will not run the resolvers again, nor name its generated code. */
void zs_codemap_inherit(struct zs_codemap *map, const struct zs_codemap *parent);
/* Whether `insn` returns the chosen function's address in rax. */
bool zs_codemap_ends_resolver(const struct zs_codemap *map, const struct zs_insn *insn);

static inline enum zs_landmark zs_codemap_landmark(const struct zs_codemap *map, uint64_t address)
{
    const uint64_t *kind = map->landmarks.count ? zs_map_find(&map->landmarks, address) : NULL;
    return kind ? (enum zs_landmark)(*kind) : ZS_LANDMARK_NONE;
}

/* Sets each instruction's `probe`. */
void zs_codemap_place_probes(struct zs_codemap *map, struct zs_insn *insns, size_t count);

/* Why no engine can follow a thread past `insn`, to complete "because it ...", or NULL. */
const char *zs_codemap_obstacle(const struct zs_codemap *map, const struct zs_insn *insn);

#endif
