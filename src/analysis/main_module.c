#include "analysis/main_module.h"

struct candidate {
    uint64_t weight;
    bool has_lines;
};

struct scales {
    struct zs_program *program;
    struct candidate *candidates; /* by module */
    bool takes_libraries;
};

static void weigh(const struct scales *scales, uint32_t function, uint64_t address, uint64_t count)
{
    struct zs_program *program = scales->program;
    uint32_t number = zs_program_function(program, function)->module;
    const struct zs_module *module = zs_program_module(program, number);
    if (!module->selected || (module->is_library && !scales->takes_libraries) ||
        !zs_program_is_in_sources(program, number, address))
        return;
    struct candidate *candidate = &scales->candidates[module->identity];
    candidate->weight += count;
    candidate->has_lines = candidate->has_lines || zs_program_has_lines(program, number, address);
}

static void weigh_profile(const struct scales *scales, const struct zs_profile *profile)
{
    zs_vec_each (edge, &profile->edges) {
        weigh(scales, edge->from_function, edge->from, edge->count);
        weigh(scales, edge->to_function, edge->to, edge->count);
    }
    /* What was inlined from the chosen files may have no branch. */
    if (zs_program_query(scales->program)->sources.count)
        zs_vec_each (site, &profile->sites)
            weigh(scales, site->function, site->address, site->count);
}

/* A shell or a launcher may be busier than the program, but it is seldom built with -g. */
static uint32_t best_except(const struct candidate *candidates, uint32_t count, uint32_t except)
{
    uint32_t best = ZS_UNKNOWN;
    for (uint32_t i = 1; i < count; i++) {
        const struct candidate *ours = &candidates[i], *theirs = &candidates[best];
        if (i == except || !ours->weight)
            continue;
        if (best == ZS_UNKNOWN || ours->has_lines > theirs->has_lines ||
            (ours->has_lines == theirs->has_lines && ours->weight > theirs->weight))
            best = i;
    }
    return best;
}

static int check_choice(struct zs_program *program, const struct candidate *candidates,
                        const struct zs_main_module *found, struct zs_error *error)
{
    const char *pattern = zs_program_query(program)->module;
    const char *name = zs_program_module(program, found->module)->name;
    if (found->module == ZS_UNKNOWN && zs_program_query(program)->sources.count)
        return zs_fail(error, ZS_ERR_NOT_FOUND,
                       "those source files did not run in the chosen part of the recording");
    if (found->module == ZS_UNKNOWN && pattern)
        return zs_fail(error, ZS_ERR_NOT_FOUND,
                       "module '%s' did not run in the chosen part of the recording", pattern);
    if (found->module == ZS_UNKNOWN) {
        zs_error_set(error, ZS_ERR_NOT_FOUND,
                     "the main program did not run in the chosen part of the recording");
        zs_error_advise(error, "name a library with --module");
        return ZS_ERR_NOT_FOUND;
    }
    for (uint32_t i = 1; i < zs_program_module_count(program); i++) {
        if (i == found->module || !candidates[i].weight ||
            zs_program_module(program, i)->name != name)
            continue;
        zs_error_set(error, ZS_ERR_FORMAT, "different builds of %s ran (the build ids differ)",
                     name);
        zs_error_advise(error, "record one build, or give its whole path to --module");
        return ZS_ERR_FORMAT;
    }
    if (pattern && found->rival != ZS_UNKNOWN)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--module '%s' names both %s and %s, and this format holds one module",
                       pattern, name, zs_program_module(program, found->rival)->name);
    return ZS_OK;
}

int zs_profile_main_module(const struct zs_profile *profile, struct zs_main_module *found,
                           struct zs_error *error)
{
    struct zs_program *program = profile->program;
    uint32_t count = zs_program_module_count(program);
    struct candidate *candidates = calloc(count, sizeof *candidates);
    if (!candidates)
        return zs_fail_memory(error);
    const struct zs_query *query = zs_program_query(program);
    weigh_profile(&(struct scales){program, candidates, .takes_libraries = query->module}, profile);
    if (query->sources.count && best_except(candidates, count, ZS_UNKNOWN) == ZS_UNKNOWN)
        weigh_profile(&(struct scales){program, candidates, .takes_libraries = true}, profile);
    found->module = best_except(candidates, count, ZS_UNKNOWN);
    found->rival = best_except(candidates, count, found->module);
    found->has_lines = candidates[found->module].has_lines;
    int status = check_choice(program, candidates, found, error);
    free(candidates);
    return status;
}
