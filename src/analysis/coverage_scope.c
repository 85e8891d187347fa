#include "analysis/coverage_scope.h"

#include <string.h>

#include "base/util.h"
#include "code/names.h"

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

static void choose(struct zs_coverage_scope *scope, uint32_t function)
{
    uint64_t *known = zs_map_insert(&scope->is_chosen, function);
    if (!known || (!*known && !zs_vec_push(&scope->chosen, function)))
        scope->out_of_memory = true;
    else
        *known = true;
}

static void choose_symbol(void *context, const struct zs_symbol *symbol)
{
    struct zs_coverage_scope *scope = context;
    choose(scope, zs_program_function_at(scope->program, scope->module, symbol->address));
}

static void choose_implementations(void *context, const struct zs_symbol *ifunc)
{
    struct zs_coverage_scope *scope = context;
    struct zs_image *image = zs_program_image(scope->program, scope->module);
    if (!zs_image_each_implementation(image, ifunc, choose_symbol, scope))
        scope->has_opaque_ifunc = true;
}

static void choose_match(void *context, const struct zs_symbol *symbol)
{
    if (!symbol->is_ifunc)
        choose_symbol(context, symbol);
}

static void consider_symbol(void *context, const struct zs_symbol *symbol)
{
    struct zs_coverage_scope *scope = context;
    if (!zs_name_is_plt_stub(symbol->name) &&
        (scope->pattern ? !symbol->is_ifunc && zs_name_matches(scope->pattern, symbol->name)
                        : !is_boilerplate(symbol->name)))
        choose_symbol(scope, symbol);
}

static bool ran_named_code(const struct zs_coverage_scope *scope, uint32_t module)
{
    zs_vec_each (cost, &scope->profile->functions) {
        const struct zs_function *function = zs_program_function(scope->program, cost->function);
        if (function->module == module &&
            (!scope->pattern || zs_name_matches(scope->pattern, function->symbol)))
            return true;
    }
    return false;
}

static int refuse_module(const struct zs_module *module, struct zs_error *error)
{
    if (module->path[0] != '/')
        return zs_fail(
            error, ZS_ERR_NOT_FOUND,
            "the traced code is in no file, and only a file has the code that never ran");
    zs_error_set(error, ZS_ERR_NOT_FOUND,
                 "%s is missing or has changed, and only it has the code that never ran",
                 module->path);
    zs_error_advise(error, "put a copy in a folder and name that with --symfs");
    return ZS_ERR_NOT_FOUND;
}

static int search_module(struct zs_coverage_scope *scope, uint32_t module, struct zs_error *error)
{
    const struct zs_module *found = zs_program_module(scope->program, module);
    struct zs_image *image = zs_program_image(scope->program, module);
    if (image) {
        scope->module = module;
        zs_image_each_function(image, consider_symbol, scope);
        if (!scope->pattern)
            return ZS_OK;
        scope->has_opaque_ifunc = false;
        zs_image_match(image, scope->pattern, choose_match, scope);
        zs_image_match_ifuncs(image, scope->pattern, choose_implementations, scope);
        if (scope->has_opaque_ifunc)
            return zs_program_check_opaque_ifunc(scope->program, module, scope->pattern, error);
    } else if (ran_named_code(scope, module)) {
        return refuse_module(found, error);
    }
    return ZS_OK;
}

/* A library counts if the query asks for it or its files, or if the function is not in a program.
 */
static bool counts_library(const struct zs_coverage_scope *scope, uint32_t module, bool is_found)
{
    if (scope->query->module || (scope->pattern && !is_found))
        return true;
    return !scope->pattern && scope->query->sources.count &&
           zs_program_has_kept_file(scope->program, module);
}

static int search_modules(struct zs_coverage_scope *scope, struct zs_error *error)
{
    for (int libraries = 0; libraries <= 1; libraries++) {
        bool is_found = scope->chosen.count > 0;
        for (uint32_t i = 0; i < zs_program_module_count(scope->program); i++) {
            const struct zs_module *module = zs_program_module(scope->program, i);
            if (!module->selected || module->is_library != libraries || module->path[0] != '/')
                continue;
            if (!libraries || counts_library(scope, i, is_found))
                ZS_TRY(search_module(scope, i, error));
        }
    }
    return ZS_OK;
}

/* The name of a region is its caller's choice, and need be that of no function. */
static void add_regions(struct zs_coverage_scope *scope, const struct zs_recording *recording)
{
    const struct zs_trace_info *info = recording->info;
    for (size_t i = 0; i < info->annotation_count; i++) {
        const struct zs_annotation *region = &info->annotations[i];
        for (uint32_t m = 0; region->kind == ZS_ANNOTATION_REGION && m < info->module_count; m++) {
            struct zs_code_range range = {recording->modules[m],
                                          region->values[0] - info->modules[m].module.bias,
                                          region->values[1]};
            scope->out_of_memory |= !zs_vec_push(&scope->regions, range);
        }
    }
}

/* An attachment has no command either. Version 1 marks no region, but its name may give it away. */
static bool is_from_library(const struct zs_recording *recording, const struct zs_profile *profile)
{
    const struct zs_trace_info *info = recording->info;
    for (size_t i = 0; i < info->annotation_count; i++)
        if (info->annotations[i].kind == ZS_ANNOTATION_REGION)
            return true;
    if (info->version > 1 || !info->function || info->command[0])
        return false;
    zs_vec_each (cost, &profile->functions)
        if (zs_name_matches(info->function,
                            zs_program_function(profile->program, cost->function)->symbol))
            return false;
    return true;
}

static int choose_what_ran(struct zs_coverage_scope *scope, struct zs_error *error)
{
    zs_vec_each (cost, &scope->profile->functions) {
        const struct zs_function *function = zs_program_function(scope->program, cost->function);
        const struct zs_module *module = zs_program_module(scope->program, function->module);
        if (!zs_program_image(scope->program, function->module))
            return refuse_module(module, error);
        if (module->selected && !zs_name_is_plt_stub(function->symbol))
            choose(scope, cost->function);
    }
    return ZS_OK;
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
    if (limited && !(common && query->function && !strcmp(first, query->function)))
        zs_note(query->notes, "a trace of one function misses what ran outside its calls");
    return NULL;
}

int zs_coverage_scope_init(struct zs_coverage_scope *scope, const struct zs_traces *traces,
                           const struct zs_profile *profile, struct zs_error *error)
{
    const struct zs_query *query = zs_program_query(traces->program);
    *scope = (struct zs_coverage_scope){.query = query,
                                        .program = traces->program,
                                        .profile = profile,
                                        .by_inlines =
                                            query->function && query->inlines && !query->callees};
    bool of_regions = !query->function;
    for (size_t i = 0; i < traces->count; i++)
        of_regions &= is_from_library(&traces->all[i], profile);
    if (of_regions) {
        for (size_t i = 0; i < traces->count; i++)
            add_regions(scope, &traces->all[i]);
        scope->follows_calls = scope->regions.count > 0;
        ZS_TRY(choose_what_ran(scope, error));
    } else {
        const char *limit = common_limit(traces, query);
        scope->pattern = limit || scope->by_inlines ? limit : query->function;
        scope->follows_calls = limit || (query->function && query->callees);
        ZS_TRY(search_modules(scope, error));
    }
    scope->asked_for = of_regions || scope->pattern ? scope->chosen.count : 0;
    return scope->out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

void zs_coverage_scope_free(struct zs_coverage_scope *scope)
{
    zs_vec_free(&scope->chosen);
    zs_vec_free(&scope->regions);
    zs_map_free(&scope->is_chosen);
}

static bool is_recorded(const struct zs_coverage_scope *scope, uint32_t module, uint64_t address)
{
    zs_vec_each (region, &scope->regions)
        if (region->module == module && address - region->address < region->size)
            return true;
    return !scope->regions.count;
}

void zs_coverage_scope_follow(struct zs_coverage_scope *scope, uint32_t module, uint64_t target)
{
    if (!scope->follows_calls || !is_recorded(scope, module, target))
        return;
    uint32_t callee = zs_program_function_at(scope->program, module, target);
    if (!zs_name_is_plt_stub(zs_program_function(scope->program, callee)->symbol))
        choose(scope, callee);
}

bool zs_coverage_scope_has(const struct zs_coverage_scope *scope, const struct zs_site *site)
{
    if (!is_recorded(scope, site->module, site->address))
        return false;
    if (scope->by_inlines)
        return zs_program_keeps(scope->program, scope->query, site->function, site->address);
    return zs_program_is_in_sources(scope->program, site->module, site->address);
}
