/* Paths as a file stores them, and the writer's table of them. */
#ifndef ZS_TRACE_PATH_H
#define ZS_TRACE_PATH_H

#include "base/map.h"
#include "code/access.h"
#include "trace/bytes.h"
#include "trace/types.h"

struct zs_path_insn {
    uint64_t address;
    const uint8_t *bytes; /* in the span that was decoded */
    uint32_t module;
    uint16_t values_through;
    uint8_t length, flow;
};

struct zs_decoded_path {
    uint32_t first, count;
    uint32_t recipe_count;
    struct zs_path_insn insns[UINT8_MAX];
    struct zs_recipe recipes[ZS_PLAN_MAX_INSNS * ZS_INSN_MAX_RECIPES];
};

/* False unless the path makes sense, its recipes included. */
bool zs_path_decode(struct zs_byte_span *span, bool memory, struct zs_decoded_path *path);

struct zs_stored_path {
    struct zs_stored_path *next;
    uint32_t first;
    uint16_t size;
    uint8_t count;
    bool in_file;
    /* All but the count and the first id. With a plan, it ends with a byte for each instruction:
     * its values. */
    uint8_t encoded[];
};

/* Appends what zs_path_decode() takes. */
void zs_path_put(const struct zs_stored_path *path, struct zs_bytes *out);
/* Leaves out the plan. */
bool zs_path_decode_stored(const struct zs_stored_path *stored, struct zs_decoded_path *path);

/* Where an instruction is stored: in this module, at its run-time address less `shift`. */
struct zs_path_home {
    uint32_t module;
    uint64_t shift;
};

struct zs_path_source {
    const struct zs_insn *insns;
    const struct zs_path_home *homes; /* one for each instruction */
    size_t count;
    const struct zs_access_plan *plan; /* or NULL */
    uint64_t variant;                  /* equal paths are one, unless they differ in this */
};

#define ZS_PATH_IDS_PER_HINT 16
#define ZS_PATH_HINTS_PER_PAGE 4096

/* One thread adds. Others may look up ids that were added before they last synchronised with it,
 * since nothing ever moves. A zeroed one is empty. */
struct zs_path_store {
    uint32_t id_count;
    struct zs_stored_path *oldest, *newest;
    /* The path of every so many ids, from which `next` leads to the rest. */
    struct zs_stored_path **hints[ZS_TRACE_MAX_IDS / ZS_PATH_IDS_PER_HINT / ZS_PATH_HINTS_PER_PAGE];
    struct zs_path_slab *slab;
    size_t slab_used;
    struct zs_map by_content; /* first ids, by a hash of the path and its variant */
};

/* Finds or adds the path, and gives its first id. Returns ZS_OK, ZS_ERR_MEMORY, or ZS_ERR_LIMIT if
 * the ids have run out. */
int zs_path_store_intern(struct zs_path_store *store, const struct zs_path_source *source,
                         uint32_t *first);
struct zs_stored_path *zs_path_store_find(const struct zs_path_store *store, uint32_t id);
/* How many values follow the record `id`. Only for paths with a plan. */
uint32_t zs_path_store_values(const struct zs_path_store *store, uint32_t id);
void zs_path_store_free(struct zs_path_store *store);

#endif
