/* Everything in a trace but its history, from the items of its frames of facts. */
#ifndef ZS_TRACE_FACTS_H
#define ZS_TRACE_FACTS_H

#include "base/vec.h"
#include "trace/format.h"
#include "trace/info.h"

/* With `memory`, for each id and one more. */
struct zs_insn_plan {
    uint32_t first_recipe;
    uint32_t values_through;
};

/* A zeroed one is empty. */
struct zs_facts {
    struct zs_trace_info info;
    ZS_VEC(char *) strings;
    ZS_VEC(const char *) command;
    ZS_VEC(struct zs_trace_reason) reasons;
    ZS_VEC(struct zs_trace_crash) crashes, faults;
    ZS_VEC(struct zs_reader_thread) threads;
    ZS_VEC(struct zs_reader_module) modules;
    ZS_VEC(struct zs_trace_load) loads;
    ZS_VEC(struct zs_annotation) annotations;
    ZS_VEC(struct zs_defined_path) paths;
    ZS_VEC(uint32_t)
    path_hints; /* for every so many stored ids: the last path that starts by then */
    ZS_VEC(struct zs_trace_insn) insns;
    ZS_VEC(struct zs_insn_plan) plans;
    ZS_VEC(struct zs_recipe) recipes;
    struct zs_bytes code;
};

/* These return ZS_OK, ZS_ERR_FORMAT or ZS_ERR_MEMORY. */
int zs_facts_read(struct zs_facts *facts, struct zs_byte_span items);
int zs_facts_add_reason(struct zs_facts *facts, const char *name, const char *text);
/* Call after the last of those. It completes `info`. */
int zs_facts_seal(struct zs_facts *facts);

#define ZS_IDS_PER_PATH_HINT 16

static inline const uint32_t *zs_facts_path_hint(const struct zs_facts *facts, uint32_t stored)
{
    size_t hint = stored / ZS_IDS_PER_PATH_HINT;
    return hint < facts->path_hints.count ? &facts->path_hints.items[hint] : NULL;
}

/* Where the search for a stored id starts, so that it can be fetched ahead. NULL if it has no path.
 */
static inline const struct zs_defined_path *zs_facts_path_near(const struct zs_facts *facts,
                                                               uint32_t stored)
{
    const uint32_t *hint = zs_facts_path_hint(facts, stored);
    return hint ? &facts->paths.items[*hint] : NULL;
}

/* The path of an id that a chunk stores, or NULL. */
const struct zs_defined_path *zs_facts_path_of(const struct zs_facts *facts, uint32_t stored);

static inline const struct zs_recipe *zs_facts_recipes(const struct zs_facts *facts, uint32_t id,
                                                       size_t *count)
{
    const struct zs_insn_plan *plan = facts->info.memory ? &facts->plans.items[id] : NULL;
    *count = plan ? plan[1].first_recipe - plan[0].first_recipe : 0;
    return *count ? &facts->recipes.items[plan->first_recipe] : NULL;
}

void zs_facts_free(struct zs_facts *facts);

#endif
