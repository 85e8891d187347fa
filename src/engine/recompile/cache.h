/* The translations of one address space, and the links between them.
 *
 * A fragment is the translation of one path: entered at the top, left by any of its branches. Every
 * branch to a program address is a site of that address's target. A site leads to the fragment if
 * there is one, and else to a stub that asks for it. Nothing is ever freed or reused, so a thread
 * may be anywhere in the cache while it changes. */
#ifndef ZS_ENGINE_RECOMPILE_CACHE_H
#define ZS_ENGINE_RECOMPILE_CACHE_H

#include "base/sparse.h"
#include "engine/recompile/routes.h"
#include "engine/recompile/select.h"
#include "engine/recompile/unit.h"

#define ZS_MAX_ARENAS 24
#define ZS_NONE UINT32_MAX

/* What the tracer needs to know of a record, by its id. */
struct zs_record_shape {
    uint16_t words;
    uint8_t instructions;
    uint8_t flow : 4; /* of the last one */
    bool takes_branch : 1;
    bool is_last : 1; /* of its path */
    uint16_t exits;   /* how often it has been sampled */
    uint16_t entries; /* and, at a path's first id, any of that path's */
};

#define ZS_SAMPLE_STRIDE 61
#define ZS_MAX_SAMPLES (ZS_SLOT_STRIDE / sizeof(uint32_t) / ZS_SAMPLE_STRIDE + 1)

/* The samples of one slot, which are counted between requests. */
struct zs_sampling {
    struct zs_code_cache *cache; /* NULL once they all are */
    size_t count, counted, found;
    struct zs_sample_pair {
        uint32_t id, next_id;
    } pairs[ZS_MAX_SAMPLES];
};

/* What all the caches of a recording share. */
struct zs_recompiler {
    ZS_VEC(struct zs_record_shape) shapes;
    bool is_scoped; /* see scope_layout.h */
    bool has_values;
    bool has_fast_loop;                           /* the loop instruction is as quick as a jump */
    struct zs_buffer *groups[ZS_DOORBELL_GROUPS]; /* lists, by the bit with which they ring */
    struct zs_decoder decoder;
    ZS_VEC(struct zs_code_cache *) idle_caches; /* oldest first; see reuse.h */
    uint64_t idle_bytes;
    struct zs_routes routes;
    struct zs_sampling sampling;
    struct zs_path path;
    struct zs_access_plan plan;
};

struct zs_target {
    uint64_t pc;
    uint64_t entry, stub; /* each may be 0 */
    struct zs_unit *unit; /* or NULL */
    uint32_t next_nearby; /* an index, plus one */
    uint32_t first_site;
    uint32_t first_id;
    uint32_t version;    /* counts the fragments that it has lost */
    uint8_t round;       /* how often its fragment has been translated again for speed */
    uint8_t noting_size; /* of a threshold: the bytes that a noted call skips */
    bool has_pad, is_callee, is_threshold;
    bool is_movable;  /* its fragment is the unit's too */
    bool is_absent;   /* it belongs to an earlier address space */
    bool fallen_into; /* other code runs into the entry without a site */
};

struct zs_link_site {
    uint64_t field;
    uint32_t next;
    uint32_t owner, owner_version; /* the fragment that it lies in, or ZS_NONE if it lasts */
    bool is_pointer;               /* `field` is a whole address, and not a displacement */
    bool is_noted;                 /* as ZS_CALL_NOTED */
};

/* A fragment that has code from a page. */
struct zs_page_user {
    uint32_t target, version;
    uint32_t next;
};

struct zs_code_cache {
    struct zs_space *space;
    struct zs_recompiler *recompiler;
    struct zs_agent agent;
    struct zs_fetcher fetcher;
    struct zs_selector selector;
    struct zs_units units;
    struct zs_arena arenas[ZS_MAX_ARENAS];
    size_t arena_count;
    struct zs_map crowded_zones; /* where no arena could be put near */

    ZS_VEC(struct zs_target) targets;
    ZS_VEC(struct zs_link_site) sites;
    ZS_VEC(struct zs_page_user) users;
    /* Indices, plus one. */
    struct zs_sparse first_nearby; /* of the targets in every few bytes of code */
    struct zs_sparse target_of_id; /* by the first id of every fragment */
    struct zs_map first_user_of_page;

    struct zs_map votes;          /* by id: see heat.c */
    unsigned rest, slots_to_skip; /* of sampling */
    ZS_VEC(struct zs_window) spare_blocks;
    uint64_t footprint;     /* while it is idle */
    uint64_t program;       /* its inode */
    bool may_have_arrivals; /* code has been mapped, for which there may be a unit */
    bool is_tied;           /* to its address space */
    bool exhausted;         /* of memory or of room; what is in the cache may be out of date */
};

void zs_code_cache_free(struct zs_code_cache *cache);

/* An arena with room for the translation of `pc`. Without an injector none is added. */
struct zs_arena *zs_code_cache_arena_for(struct zs_code_cache *cache, uint64_t pc,
                                         struct zs_injector *injector);
struct zs_arena *zs_code_cache_arena_at(struct zs_code_cache *cache, uint64_t address);

/* NULL if there is none. Pointers to targets last until the next one is added. */
struct zs_target *zs_code_cache_find(const struct zs_code_cache *cache, uint64_t pc);
bool zs_code_cache_is_translated(const struct zs_code_cache *cache, uint64_t pc);
/* Adds it if need be. ZS_NONE when out of memory. */
uint32_t zs_code_cache_target(struct zs_code_cache *cache, uint64_t pc);

/* The unit for translations of `pc` in this arena, which may be the transient one. */
struct zs_unit *zs_code_cache_unit_for(struct zs_code_cache *cache, struct zs_arena *arena,
                                       uint64_t pc);
/* Has the target move with the unit that holds its address, if there is one. */
void zs_code_cache_claim(struct zs_code_cache *cache, uint32_t index);
/* Brings back a target of an earlier address space, whose unit has been relocated. */
void zs_code_cache_restore(struct zs_code_cache *cache, uint32_t index);

/* Makes a branch in `arena` go to `pc`, now and after any change. */
void zs_code_cache_link(struct zs_code_cache *cache, struct zs_arena *arena, struct zs_code field,
                        uint64_t pc, uint32_t owner);
/* The same for a direct call. Its threshold is a target too, under a key that is no address. */
void zs_code_cache_link_call(struct zs_code_cache *cache, struct zs_arena *arena,
                             struct zs_code field, uint64_t callee, bool is_noted);
uint64_t zs_code_cache_threshold_key(const struct zs_code_cache *cache,
                                     const struct zs_arena *arena, uint64_t callee);
/* Has the target's new fragment found by its id and its pages. False when out of memory. */
bool zs_code_cache_enlist(struct zs_code_cache *cache, uint32_t index, const struct zs_path *path);
/* The target's new code is complete: lets existing code reach it. */
void zs_code_cache_publish(struct zs_code_cache *cache, uint32_t index);

void zs_code_cache_drop(struct zs_code_cache *cache, struct zs_target *target);
/* Drops the fragment that starts at `entry`, unless it is gone already. */
void zs_code_cache_drop_entry(struct zs_code_cache *cache, uint64_t entry);
/* Drops what may hold code of this range. */
void zs_code_cache_drop_range(struct zs_code_cache *cache, uint64_t start, uint64_t end);

#endif
