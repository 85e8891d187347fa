/* Which functions a coverage is of.
 *
 * Those that the query selects. If it selects none: the function or the region that the traces were
 * limited to, with those of its module that it can call; or else the program's own functions. */
#ifndef ZS_ANALYSIS_COVERAGE_SCOPE_H
#define ZS_ANALYSIS_COVERAGE_SCOPE_H

#include "analysis/profile.h"
#include "analysis/recording.h"

struct zs_code_range {
    uint32_t module;
    uint64_t address, size;
};

struct zs_coverage_scope {
    const struct zs_query *query;
    struct zs_program *program;
    const struct zs_profile *profile;

    ZS_VEC(uint32_t) chosen;
    size_t asked_for;   /* so many of the first were asked for by name */
    bool follows_calls; /* what they call is to be chosen too */
    bool by_inlines;    /* the query's function chooses instructions, wherever they lie */
    bool out_of_memory;

    const char *pattern; /* names the functions to start from; NULL for whole modules */
    ZS_VEC(struct zs_code_range) regions; /* of traces that the library made */
    uint32_t module;                      /* the one being searched */
    struct zs_map is_chosen;
    bool has_opaque_ifunc;
};

/* `profile` is of all that ran in the traces. Free the scope even if this fails. */
int zs_coverage_scope_init(struct zs_coverage_scope *scope, const struct zs_traces *traces,
                           const struct zs_profile *profile, struct zs_error *error);
void zs_coverage_scope_free(struct zs_coverage_scope *scope);

/* Adds the function that a chosen one calls at `target`, if the scope follows calls. */
void zs_coverage_scope_follow(struct zs_coverage_scope *scope, uint32_t module, uint64_t target);
/* Whether an instruction of a chosen function counts. */
bool zs_coverage_scope_has(const struct zs_coverage_scope *scope, const struct zs_site *site);

#endif
