#include "analysis/profile.h"

#include <string.h>

#include "base/merge.h"
#include "base/search.h"
#include "base/util.h"

static int by_place(const void *left, const void *right)
{
    const struct zs_site *a = left, *b = right;
    if (a->function != b->function)
        return ZS_COMPARE(a->function, b->function);
    if (a->address != b->address)
        return ZS_COMPARE(a->address, b->address);
    return a->length != b->length ? ZS_COMPARE(a->length, b->length)
                                  : memcmp(a->bytes, b->bytes, a->length);
}

static void filter_sites(struct zs_profile *profile, const struct zs_query *query)
{
    size_t kept = 0;
    zs_vec_each (site, &profile->sites) {
        if (site->function == ZS_UNKNOWN)
            site->function = zs_program_function_at(profile->program, site->module, site->address);
        if (zs_program_keeps(profile->program, query, site->function, site->address))
            profile->sites.items[kept++] = *site;
    }
    profile->sites.count = kept;
}

static void add_site(void *kept, const void *other)
{
    struct zs_site *sum = kept;
    const struct zs_site *more = other;
    sum->count += more->count;
    sum->entries += more->entries;
    sum->taken += more->taken;
    sum->not_taken += more->not_taken;
}

static int by_ends(const void *left, const void *right)
{
    const struct zs_edge *a = left, *b = right;
    if (a->from_function != b->from_function)
        return ZS_COMPARE(a->from_function, b->from_function);
    if (a->from != b->from)
        return ZS_COMPARE(a->from, b->from);
    return a->to != b->to ? ZS_COMPARE(a->to, b->to) : ZS_COMPARE(a->to_function, b->to_function);
}

static void add_edge(void *kept, const void *other)
{
    struct zs_edge *sum = kept;
    const struct zs_edge *more = other;
    sum->count += more->count;
    sum->judged += more->judged;
    sum->mispredicted += more->mispredicted;
}

void zs_profile_merge_sites_from(struct zs_profile *profile, size_t first)
{
    struct zs_site *sites = profile->sites.items;
    if (profile->sites.count > first)
        profile->sites.count = first + zs_merge(sites + first, profile->sites.count - first,
                                                sizeof *sites, by_place, add_site);
}

void zs_profile_merge(struct zs_profile *profile)
{
    zs_vec_merge(&profile->sites, by_place, add_site);
    zs_vec_merge(&profile->edges, by_ends, add_edge);
}

static int costliest_first(const void *left, const void *right, void *program)
{
    const struct zs_function_cost *a = left, *b = right;
    if (a->own != b->own)
        return ZS_COMPARE(b->own, a->own);
    int order = strcmp(zs_program_function(program, a->function)->symbol,
                       zs_program_function(program, b->function)->symbol);
    return order ? order : ZS_COMPARE(a->function, b->function);
}

static bool rank_functions(struct zs_profile *profile)
{
    struct zs_function_cost *cost = NULL;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct zs_site *site = &profile->sites.items[i];
        if (!cost || cost->function != site->function) {
            struct zs_function_cost next = {.function = site->function, .first_site = i};
            if (!zs_vec_push(&profile->functions, next))
                return false;
            cost = &profile->functions.items[profile->functions.count - 1];
        }
        cost->own += site->count;
        cost->site_count++;
        profile->total += site->count;
    }
    if (cost)
        qsort_r(profile->functions.items, profile->functions.count, sizeof *cost, costliest_first,
                profile->program);
    return true;
}

static int most_inclusive_first(const void *left, const void *right, void *context)
{
    const struct zs_profile *profile = context;
    const struct zs_function_cost *a = left, *b = right;
    const struct zs_call_total *totals = profile->tree.totals.items;
    int order = ZS_COMPARE(totals[b->function].inclusive, totals[a->function].inclusive);
    return order ? order : costliest_first(a, b, profile->program);
}

/* They come after all that have a cost of their own. */
static bool rank_mere_callers(struct zs_profile *profile, const struct zs_query *query)
{
    size_t first = profile->functions.count;
    for (uint32_t id = 0; id < zs_program_function_count(profile->program); id++) {
        uint64_t entry = zs_program_function(profile->program, id)->address;
        if (profile->tree.totals.items[id].inclusive && !zs_profile_site_at(profile, id, 0) &&
            zs_program_keeps(profile->program, query, id, entry) &&
            !zs_vec_push(&profile->functions, (struct zs_function_cost){.function = id}))
            return false;
    }
    if (profile->functions.count > first)
        qsort_r(profile->functions.items + first, profile->functions.count - first,
                sizeof *profile->functions.items, most_inclusive_first, profile);
    return true;
}

/* Leaves out the frames of other modules, so that a callback hangs from its nearest caller here. */
static bool keep_selected_modules(struct zs_profile *profile)
{
    struct zs_calltree *whole = &profile->tree;
    struct zs_calltree kept = {.by_site = whole->by_site,
                               .joins_neighbours = whole->joins_neighbours,
                               .overflowed = whole->overflowed};
    uint32_t *places = calloc(whole->nodes.count + 1, sizeof *places);
    bool fits = places;
    for (size_t i = 1; fits && i < whole->nodes.count; i++) {
        const struct zs_call_node *node = &whole->nodes.items[i];
        uint32_t module = zs_program_function(profile->program, node->function)->module;
        places[i] = places[node->parent];
        if (!zs_program_module(profile->program, module)->selected)
            continue;
        places[i] = zs_calltree_descend(&kept, places[i], node);
        if (!(fits = places[i] != UINT32_MAX))
            break;
        struct zs_call_node *place = &kept.nodes.items[places[i]];
        place->own += node->own;
        place->calls += node->calls;
        place->recursions += node->recursions;
        place->unwound += node->unwound;
    }
    free(places);
    kept.totals = whole->totals;
    whole->totals.items = NULL;
    zs_calltree_free(whole);
    *whole = kept;
    return fits;
}

int zs_profile_finish(struct zs_profile *profile, const struct zs_query *query,
                      struct zs_error *error)
{
    profile->selects_inlines = query->function && query->inlines;
    profile->selects_sources = query->sources.count > 0;
    filter_sites(profile, query);
    zs_profile_merge(profile);
    if (!rank_functions(profile) || (query->module && !keep_selected_modules(profile)) ||
        !zs_calltree_finish(&profile->tree, zs_program_function_count(profile->program)))
        return zs_fail_memory(error);
    if (profile->ranks_mere_callers && !rank_mere_callers(profile, query))
        return zs_fail_memory(error);
    ZS_TRY(zs_program_status(profile->program, error));
    if (profile->tree.overflowed && query->notes)
        zs_note(query->notes,
                "the call tree is past its limit of %d levels or %u nodes, so some callees "
                "count as part of their callers",
                ZS_CALLTREE_MAX_DEPTH, ZS_CALLTREE_MAX_NODES);
    if (query->module)
        ZS_TRY(zs_program_check_module(profile->program, error));
    if (query->sources.count)
        ZS_TRY(zs_program_check_sources(profile->program, error));
    bool has_callers = profile->ranks_mere_callers && profile->functions.count;
    if (profile->total || has_callers || (!query->function && !query->sources.count))
        return ZS_OK;
    ZS_TRY(zs_program_check_function(profile->program, error));
    if (!query->function)
        return zs_fail(error, ZS_ERR_NOT_FOUND,
                       "those source files have no %s in the chosen part of the recording",
                       profile->unit);
    return zs_fail(error, ZS_ERR_NOT_FOUND,
                   "function '%s' has no %s in the chosen part of the recording", query->function,
                   profile->unit);
}

void zs_profile_free(struct zs_profile *profile)
{
    zs_vec_free(&profile->sites);
    zs_vec_free(&profile->edges);
    zs_vec_free(&profile->functions);
    zs_calltree_free(&profile->tree);
}

static bool is_before(const void *site, const void *wanted)
{
    return by_place(site, wanted) < 0;
}

const struct zs_site *zs_profile_site_at(const struct zs_profile *profile, uint32_t function,
                                         uint64_t address)
{
    const struct zs_site wanted = {.function = function, .address = address};
    size_t low = zs_vec_count_before(&profile->sites, is_before, &wanted);
    bool found = low < profile->sites.count && profile->sites.items[low].function == function;
    return found ? &profile->sites.items[low] : NULL;
}

double zs_profile_share(const struct zs_profile *profile, uint64_t count)
{
    return profile->total ? 100.0 * (double)count / (double)profile->total : 0;
}
