/* Modules, functions and their names. */
#include "analysis/program_private.h"

#include <string.h>

#include "code/names.h"

#define UNKNOWN_NAME "[unknown]"

enum { MOST_IMAGE_NOTES = 5 };

const char *zs_program_intern(struct zs_program *program, const char *text)
{
    const char *stored = text ? zs_intern(&program->texts, text) : NULL;
    if (stored || !text)
        return stored;
    program->out_of_memory = true;
    return UNKNOWN_NAME;
}

static uint32_t lack_memory(struct zs_program *program)
{
    program->out_of_memory = true;
    return ZS_UNKNOWN;
}

static uint32_t add_function(struct zs_program *program, uint32_t module,
                             const struct zs_symbol *symbol)
{
    struct zs_function *function = malloc(sizeof *function);
    if (!function || !zs_vec_push(&program->functions, function)) {
        free(function);
        return lack_memory(program);
    }
    *function = (struct zs_function){
        .symbol = zs_program_intern(program, symbol->name),
        .module = module,
        .address = symbol->address,
        .size = symbol->size,
        .named = zs_program_names(program, module, symbol),
    };
    return (uint32_t)program->functions.count - 1;
}

struct zs_program *zs_program_new(const struct zs_query *query)
{
    struct zs_program *program = calloc(1, sizeof *program);
    if (!program)
        return NULL;
    program->query = query;
    zs_program_add_module(program, UNKNOWN_NAME, NULL);
    if (!program->out_of_memory)
        add_function(program, ZS_UNKNOWN, &(struct zs_symbol){.name = UNKNOWN_NAME});
    if (!program->out_of_memory)
        return program;
    zs_program_free(program);
    return NULL;
}

void zs_program_free(struct zs_program *program)
{
    if (!program)
        return;
    zs_vec_each (item, &program->modules) {
        struct zs_module_state *module = *item;
        zs_image_close(module->image);
        zs_vec_free(&module->symbols);
        zs_spans_free(&module->spans);
        zs_map_free(&module->functions);
        zs_map_free(&module->implementations);
        free(module);
    }
    zs_vec_each (function, &program->functions)
        free(*function);
    zs_vec_free(&program->modules);
    zs_vec_free(&program->functions);
    zs_program_free_sources(program);
    zs_map_free(&program->spellings);
    zs_map_free(&program->matches);
    zs_intern_free(&program->texts);
    free(program);
}

int zs_program_status(const struct zs_program *program, struct zs_error *error)
{
    return program->out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

uint32_t zs_program_add_module(struct zs_program *program, const char *path,
                               const struct zs_build_id *build_id)
{
    struct zs_module wanted = {.path = zs_program_intern(program, path)};
    wanted.name = zs_program_intern(program, basename(path));
    if (build_id)
        wanted.build_id = *build_id;
    for (uint32_t i = 0; i < program->modules.count; i++) {
        const struct zs_module *known = &program->modules.items[i]->module;
        if (known->name == wanted.name && zs_build_id_equal(&known->build_id, &wanted.build_id) &&
            (wanted.build_id.size || known->path == wanted.path))
            return i;
    }
    wanted.is_library = path[0] != '/' || zs_module_is_library(wanted.name);
    wanted.selected = !program->query->module ||
                      zs_module_matches(program->query->module, wanted.name, wanted.path);
    struct zs_module_state *module = calloc(1, sizeof *module);
    if (!module || !zs_vec_push(&program->modules, module)) {
        free(module);
        return lack_memory(program);
    }
    module->module = wanted;
    return (uint32_t)program->modules.count - 1;
}

void zs_program_add_symbol(struct zs_program *program, uint32_t module,
                           const struct zs_symbol *symbol)
{
    struct zs_module_state *state = program->modules.items[module];
    struct zs_symbol copy = *symbol;
    copy.name = zs_program_intern(program, symbol->name);
    /* Each of many traces of one program brings the same names again. */
    const uint64_t *known = zs_map_find(&state->functions, copy.address);
    if (known && program->functions.items[*known]->symbol == copy.name &&
        program->functions.items[*known]->size == copy.size)
        return;
    if (!zs_vec_push(&state->symbols, copy) ||
        !zs_spans_add(&state->spans, copy.address, copy.address + copy.size,
                      state->symbols.count - 1))
        program->out_of_memory = true;
    state->spans_indexed = false;
}

void zs_program_reject_image(struct zs_program *program, uint32_t module)
{
    struct zs_module_state *state = program->modules.items[module];
    zs_image_close(state->image);
    state->image = NULL;
    state->image_sought = true;
    state->problem =
        zs_intern_format(&program->texts, "%s has changed since the recording", state->module.path);
}

uint32_t zs_program_module_count(const struct zs_program *program)
{
    return (uint32_t)program->modules.count;
}

uint32_t zs_program_function_count(const struct zs_program *program)
{
    return (uint32_t)program->functions.count;
}

const struct zs_module *zs_program_module(const struct zs_program *program, uint32_t module)
{
    return &program->modules.items[module]->module;
}

const struct zs_function *zs_program_function(const struct zs_program *program, uint32_t function)
{
    return program->functions.items[function];
}

struct zs_image *zs_program_image_quietly(struct zs_program *program, uint32_t module)
{
    struct zs_module_state *state = program->modules.items[module];
    struct zs_error cause;
    if (!state->image_sought && state->module.path[0] == '/' &&
        zs_image_open_recorded(state->module.path, &state->module.build_id, program->query->symfs,
                               &state->image, &cause) != ZS_OK)
        state->problem = zs_program_intern(program, cause.message);
    state->image_sought = true;
    return state->image;
}

struct zs_image *zs_program_image(struct zs_program *program, uint32_t module)
{
    struct zs_module_state *state = program->modules.items[module];
    struct zs_notes *notes = program->query->notes;
    if (zs_program_image_quietly(program, module) || !state->problem || !notes)
        return state->image;
    if (program->image_notes++ < MOST_IMAGE_NOTES)
        zs_note(notes, "%s, so its symbols and source lines are not used; --symfs DIR names a copy",
                state->problem);
    else
        zs_note(notes, "more modules are missing or have changed");
    state->problem = NULL;
    return NULL;
}

static const struct zs_symbol *symbol_at(struct zs_program *program, uint32_t module,
                                         uint64_t address)
{
    struct zs_module_state *state = program->modules.items[module];
    if (!state->spans_indexed)
        zs_spans_index(&state->spans);
    state->spans_indexed = true;
    const struct zs_span *span = zs_spans_find(&state->spans, address);
    const struct zs_symbol *added = span ? &state->symbols.items[span->item] : NULL;
    if (added && !zs_name_is_made_up(added->name))
        return added;
    /* Debug symbols may have been installed since the recording. */
    struct zs_image *image = state->symbols.count ? zs_program_image_quietly(program, module)
                                                  : zs_program_image(program, module);
    const struct zs_symbol *found = image ? zs_image_symbol_at(image, address) : NULL;
    return found ? found : added;
}

uint32_t zs_program_function_at(struct zs_program *program, uint32_t module, uint64_t address)
{
    struct zs_module_state *state = program->modules.items[module];
    const struct zs_symbol *symbol = symbol_at(program, module, address);
    if (!symbol) {
        if (module != ZS_UNKNOWN && state->unnamed == ZS_UNKNOWN)
            state->unnamed =
                add_function(program, module, &(struct zs_symbol){.name = UNKNOWN_NAME});
        return state->unnamed;
    }
    uint64_t *function = zs_map_insert(&state->functions, symbol->address);
    if (!function)
        return lack_memory(program);
    if (*function == ZS_UNKNOWN)
        *function = add_function(program, module, symbol);
    return (uint32_t)*function;
}

/* `symbol` is interned, and so aligned: its lowest bit is free to tell the two spellings apart. */
static const char *spell(struct zs_program *program, const char *symbol, bool fold)
{
    uint64_t *known = zs_map_insert(&program->spellings, (uintptr_t)symbol | fold);
    if (known && !*known) {
        char *full = zs_name_demangle(symbol);
        char *folded = full && fold ? zs_name_fold(full) : NULL;
        *known = (uintptr_t)zs_program_intern(program, folded ? folded : full);
        free(folded);
        free(full);
    }
    return known && *known ? (const char *)(uintptr_t)*known : symbol;
}

const char *zs_program_name(struct zs_program *program, uint32_t function)
{
    return spell(program, program->functions.items[function]->symbol, program->query->fold_names);
}

const char *zs_program_spell(struct zs_program *program, const char *symbol)
{
    return spell(program, zs_program_intern(program, symbol ? symbol : UNKNOWN_NAME),
                 program->query->fold_names);
}

const char *zs_program_full_name(struct zs_program *program, uint32_t function)
{
    return spell(program, program->functions.items[function]->symbol, false);
}

const char *zs_program_module_name(const struct zs_program *program, uint32_t function)
{
    return zs_program_module(program, zs_program_function(program, function)->module)->name;
}
