/* Which way a hot path goes depends on samples, so each process would find one of its own, and a
 * trace of many would store them all. Instead, what the first selection for a place was told is
 * taped, and later ones are told the same. It is only advice: each path is made afresh from the
 * process's own code. */
#ifndef ZS_ENGINE_RECOMPILE_ROUTES_H
#define ZS_ENGINE_RECOMPILE_ROUTES_H

#include "engine/recompile/select.h"

/* A zeroed one is empty. */
struct zs_routes {
    struct zs_map start_of_place; /* on the tape, plus one */
    ZS_VEC(uint32_t) tape;
};

/* As zs_select_path(), for a fragment's translation number `round`. */
bool zs_routes_select(struct zs_routes *routes, const struct zs_memory *memory,
                      const struct zs_selector *selector, uint64_t pc, unsigned round,
                      struct zs_guide *guide, struct zs_path *path);
void zs_routes_free(struct zs_routes *routes);

#endif
