#include "analysis/coverage.h"

#include <string.h>

#include "analysis/static_blocks.h"
#include "analysis/trace_profile.h"
#include "base/merge.h"
#include "base/util.h"
#include "code/names.h"

struct builder {
    const struct zs_query *query;
    struct zs_program *program;
    struct zs_profile profile;
    struct zs_coverage *coverage;

    const char *pattern; /* names the functions to start from; NULL for whole modules */
    bool follows_calls;
    bool by_inlines;  /* --function chooses instructions, in whatever function they lie */
    bool needs_lines; /* some of the chosen code has lines, so the rest is not the user's */
    uint32_t module;  /* the one being searched */
    ZS_VEC(uint32_t) chosen;
    struct zs_map is_chosen;
    size_t without_lines;
    bool has_opaque_ifunc, out_of_memory;
};

/* What the toolchain adds to every program. */
static bool is_boilerplate(const char *symbol)
{
    static const char *const names[] = {"_start",
                                        "_init",
                                        "_fini",
                                        "frame_dummy",
                                        "register_tm_clones",
                                        "deregister_tm_clones",
                                        "__do_global_dtors_aux",
                                        "_dl_relocate_static_pie",
                                        "__libc_csu_init",
                                        "__libc_csu_fini"};
    for (size_t i = 0; i < ZS_COUNT(names); i++)
        if (strcmp(symbol, names[i]) == 0)
            return true;
    return false;
}

static void choose(struct builder *builder, uint32_t function)
{
    uint64_t *known = zs_map_insert(&builder->is_chosen, function);
    if (!known || (!*known && !zs_vec_push(&builder->chosen, function)))
        builder->out_of_memory = true;
    else
        *known = true;
}

static void choose_symbol(void *context, const struct zs_symbol *symbol)
{
    struct builder *builder = context;
    choose(builder, zs_program_function_at(builder->program, builder->module, symbol->address));
}

static void choose_implementations(void *context, const struct zs_symbol *ifunc)
{
    struct builder *builder = context;
    struct zs_image *image = zs_program_image(builder->program, builder->module);
    if (!zs_image_each_implementation(image, ifunc, choose_symbol, builder))
        builder->has_opaque_ifunc = true;
}

static void choose_match(void *context, const struct zs_symbol *symbol)
{
    if (!symbol->is_ifunc)
        choose_symbol(context, symbol);
}

static void consider_symbol(void *context, const struct zs_symbol *symbol)
{
    struct builder *builder = context;
    if (!zs_name_is_plt_stub(symbol->name) &&
        (builder->pattern ? !symbol->is_ifunc && zs_name_matches(builder->pattern, symbol->name)
                          : !is_boilerplate(symbol->name)))
        choose_symbol(builder, symbol);
}

static bool ran_named_code(const struct builder *builder, uint32_t module)
{
    zs_vec_each (cost, &builder->profile.functions) {
        const struct zs_function *function = zs_program_function(builder->program, cost->function);
        if (function->module == module &&
            (!builder->pattern || zs_name_matches(builder->pattern, function->symbol)))
            return true;
    }
    return false;
}

static int search_module(struct builder *builder, uint32_t module, struct zs_error *error)
{
    const struct zs_module *found = zs_program_module(builder->program, module);
    struct zs_image *image = zs_program_image(builder->program, module);
    if (image) {
        builder->module = module;
        zs_image_each_function(image, consider_symbol, builder);
        if (!builder->pattern)
            return ZS_OK;
        builder->has_opaque_ifunc = false;
        zs_image_match(image, builder->pattern, choose_match, builder);
        zs_image_match_ifuncs(image, builder->pattern, choose_implementations, builder);
        if (builder->has_opaque_ifunc)
            return zs_program_check_opaque_ifunc(builder->program, module, builder->pattern, error);
    } else if (ran_named_code(builder, module)) {
        zs_error_set(error, ZS_ERR_NOT_FOUND,
                     "%s is missing or has changed, and only it has the code that never ran",
                     found->path);
        zs_error_advise(error, "put a copy in a folder and name that with --symfs");
        return ZS_ERR_NOT_FOUND;
    }
    return ZS_OK;
}

/* Libraries count when asked for by --module, or when the function is not in the program. */
static int search_modules(struct builder *builder, struct zs_error *error)
{
    for (int libraries = 0; libraries <= 1; libraries++) {
        if (libraries && !builder->query->module && (!builder->pattern || builder->chosen.count))
            break;
        for (uint32_t i = 0; i < zs_program_module_count(builder->program); i++) {
            const struct zs_module *module = zs_program_module(builder->program, i);
            if (module->selected && module->is_library == libraries && module->path[0] == '/')
                ZS_TRY(search_module(builder, i, error));
        }
    }
    return ZS_OK;
}

static bool has_lines(const struct builder *builder, uint32_t function)
{
    const struct zs_function *found = zs_program_function(builder->program, function);
    return zs_program_has_lines(builder->program, found->module, found->address);
}

static void follow_call(struct builder *builder, const struct zs_listing_row *row)
{
    uint32_t callee = zs_program_function_at(builder->program, row->site.module, row->target);
    if (!zs_name_is_plt_stub(zs_program_function(builder->program, callee)->symbol))
        choose(builder, callee);
}

static void add_row(struct builder *builder, const struct zs_listing_row *row, bool starts_block,
                    struct zs_covered_function *function)
{
    struct zs_coverage *coverage = builder->coverage;
    const struct zs_site *site = &row->site;
    if (starts_block) {
        struct zs_covered_block block = {site->address, site->count, site->function, 0, row->frame};
        builder->out_of_memory |= !zs_vec_push(&coverage->blocks, block);
        function->blocks++;
        function->blocks_run += site->count > 0;
    }
    if (!builder->out_of_memory)
        coverage->blocks.items[coverage->blocks.count - 1].instructions++;
    /* A branch to the next instruction has only one way to go. */
    if (row->flow == ZS_FLOW_CONDITIONAL && row->target != site->address + site->length) {
        struct zs_covered_branch branch = {site->address, row->target,     site->count,
                                           site->taken,   site->not_taken, site->function,
                                           row->frame};
        builder->out_of_memory |= !zs_vec_push(&coverage->branches, branch);
        function->directions += 2;
        function->directions_run += (uint64_t)(site->taken > 0) + (site->not_taken > 0);
    }
    if (row->frame.file) {
        struct zs_covered_line line = {row->frame.file, row->frame.line, site->count};
        builder->out_of_memory |= !zs_vec_push(&coverage->lines, line);
    }
    if (builder->follows_calls && row->callee)
        follow_call(builder, row);
}

static void add_function(struct builder *builder, uint32_t id, const struct zs_listing *listing,
                         uint8_t *roles)
{
    const struct zs_function *whole = zs_program_function(builder->program, id);
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t depth = zs_program_frames_at(builder->program, whole->module, whole->address, frames);
    struct zs_covered_function function = {
        .function = id, .frame = frames[depth - 1], .count = listing->rows.items->site.count};
    zs_listing_find_blocks(listing, zs_program_image(builder->program, whole->module), roles);
    bool starts_block = false;
    for (size_t i = 0; i < listing->rows.count && !builder->out_of_memory; i++) {
        const struct zs_listing_row *row = &listing->rows.items[i];
        starts_block |= roles[i] == ZS_ROW_LEADER;
        if (roles[i] == ZS_ROW_PADDING ||
            (builder->by_inlines &&
             !zs_program_keeps(builder->program, builder->query, id, row->site.address)))
            continue;
        add_row(builder, row, starts_block, &function);
        starts_block = false;
    }
    builder->out_of_memory |=
        function.blocks && !zs_vec_push(&builder->coverage->functions, function);
}

static int cover_function(struct builder *builder, uint32_t id, struct zs_error *error)
{
    const struct zs_profile *profile = &builder->profile;
    struct zs_function_cost cost = {.function = id};
    const struct zs_site *site = zs_profile_site_at(profile, id, 0);
    if (site)
        cost.first_site = (size_t)(site - profile->sites.items);
    while (site && cost.first_site + cost.site_count < profile->sites.count &&
           site[cost.site_count].function == id)
        cost.site_count++;
    struct zs_listing listing;
    int status = zs_listing_build(profile, &cost, &listing, error);
    uint8_t *roles = malloc(listing.rows.count + 1);
    builder->out_of_memory |= !roles;
    if (status == ZS_OK && roles && listing.rows.count)
        add_function(builder, id, &listing, roles);
    free(roles);
    zs_vec_free(&listing.rows);
    return builder->out_of_memory ? zs_fail_memory(error) : status;
}

static int cover_chosen(struct builder *builder, struct zs_error *error)
{
    size_t asked_for = builder->pattern ? builder->chosen.count : 0;
    zs_vec_each (function, &builder->chosen)
        builder->needs_lines |= has_lines(builder, *function);
    /* Following calls adds to the list meanwhile. */
    for (size_t i = 0; i < builder->chosen.count; i++) {
        uint32_t function = builder->chosen.items[i];
        if (i >= asked_for && builder->needs_lines && !has_lines(builder, function))
            builder->without_lines++;
        else
            ZS_TRY(cover_function(builder, function, error));
    }
    if (builder->without_lines && builder->query->notes)
        zs_note(builder->query->notes,
                "%zu functions without line information are left out; --function or "
                "--module selects them",
                builder->without_lines);
    return builder->out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

static int by_file_and_line(const void *left, const void *right)
{
    const struct zs_covered_line *a = left, *b = right;
    return a->file != b->file ? strcmp(a->file, b->file) : ZS_COMPARE(a->line, b->line);
}

static void keep_most_run(void *kept, const void *other)
{
    struct zs_covered_line *sum = kept;
    const struct zs_covered_line *more = other;
    sum->count = ZS_MAX(sum->count, more->count);
}

static void total(struct zs_coverage *coverage)
{
    zs_vec_each (function, &coverage->functions) {
        coverage->blocks_run += function->blocks_run;
        coverage->directions_run += function->directions_run;
        coverage->functions_run += function->blocks_run > 0;
    }
    zs_vec_merge(&coverage->lines, by_file_and_line, keep_most_run);
    zs_vec_each (line, &coverage->lines)
        coverage->lines_run += line->count > 0;
}

/* A function can be both inlined at every call and kept whole, which is then dead code. */
static void note_inlined_copy(struct builder *builder)
{
    struct zs_map unrun = {0}, modules = {0}; /* names are interned, so their addresses will do */
    zs_vec_each (covered, &builder->coverage->functions) {
        const struct zs_function *function =
            zs_program_function(builder->program, covered->function);
        if (!covered->blocks_run && zs_map_insert(&modules, function->module))
            zs_map_insert(&unrun, (uintptr_t)function->symbol);
    }
    const char *found = NULL;
    for (size_t at = 0; !found && at < builder->profile.sites.count; at++) {
        const struct zs_site *site = &builder->profile.sites.items[at];
        struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
        size_t depth =
            zs_map_find(&modules, site->module)
                ? zs_program_frames_at(builder->program, site->module, site->address, frames)
                : 0;
        for (size_t i = 0; i + 1 < depth; i++)
            found = zs_map_find(&unrun, (uintptr_t)frames[i].function) ? frames[i].function : found;
    }
    if (found)
        zs_note(builder->query->notes,
                "%s ran only where it was inlined, so its own copy counts as missed; the "
                "count of lines, and --inlines with --function, take in the inlined code",
                zs_program_spell(builder->program, found));
    zs_map_free(&unrun);
    zs_map_free(&modules);
}

/* The function that every trace was limited to, or NULL. */
static const char *common_limit(const struct zs_traces *traces, const struct zs_query *query)
{
    const char *first = traces->all->info->function;
    bool common = first, limited = false;
    for (size_t i = 0; i < traces->count; i++) {
        const char *function = traces->all[i].info->function;
        limited |= function != NULL;
        common = common && function && strcmp(function, first) == 0;
    }
    if (common && !query->function && !query->module)
        return first;
    if (limited && query->notes && !(common && query->function && !strcmp(first, query->function)))
        zs_note(query->notes, "a trace of one function misses what ran outside its calls");
    return NULL;
}

static int build(struct builder *builder, const struct zs_traces *traces, struct zs_error *error)
{
    const struct zs_query *query = builder->query;
    struct zs_query unfiltered = *query;
    unfiltered.function = unfiltered.module = NULL;
    ZS_TRY(zs_traces_profile(traces, &unfiltered, ZS_PROFILE_EDGES, &builder->profile, error));
    const char *limit = common_limit(traces, query);
    builder->by_inlines = query->function && query->inlines && !query->callees;
    builder->pattern = limit || builder->by_inlines ? limit : query->function;
    builder->follows_calls = limit || (query->function && query->callees);
    ZS_TRY(search_modules(builder, error));
    ZS_TRY(cover_chosen(builder, error));
    if (query->function && !builder->coverage->blocks.count) {
        ZS_TRY(zs_program_check_function(builder->program, error));
        return zs_fail(error, ZS_ERR_NOT_FOUND, "function '%s' is not in the chosen modules",
                       query->function);
    }
    if (query->notes)
        note_inlined_copy(builder);
    total(builder->coverage);
    return zs_program_status(builder->program, error);
}

int zs_coverage_build(const struct zs_traces *traces, const struct zs_query *query,
                      struct zs_coverage *coverage, struct zs_error *error)
{
    *coverage = (struct zs_coverage){.program = traces->program};
    struct builder builder = {.query = query, .program = traces->program, .coverage = coverage};
    int status = build(&builder, traces, error);
    zs_profile_free(&builder.profile);
    zs_vec_free(&builder.chosen);
    zs_map_free(&builder.is_chosen);
    return status;
}

void zs_coverage_free(struct zs_coverage *coverage)
{
    zs_vec_free(&coverage->functions);
    zs_vec_free(&coverage->blocks);
    zs_vec_free(&coverage->branches);
    zs_vec_free(&coverage->lines);
}
