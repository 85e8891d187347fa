/* Modules, functions and their names. */
#include "analysis/program_private.h"

#include <string.h>

#include "base/util.h"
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

static uint32_t keep_function(struct zs_program *program, struct zs_function function)
{
    struct zs_function *kept = malloc(sizeof *kept);
    if (!kept || !zs_vec_push(&program->functions, kept)) {
        free(kept);
        return lack_memory(program);
    }
    *kept = function;
    return (uint32_t)program->functions.count - 1;
}

static uint32_t add_function(struct zs_program *program, uint32_t module,
                             const struct zs_symtab *table, const struct zs_symbol *symbol)
{
    const char *match = zs_program_match(program, module, table, symbol);
    const char *name = zs_program_intern(program, match ? match : symbol->name);
    return keep_function(
        program, (struct zs_function){name, module, symbol->address, symbol->size, .named = match});
}

struct zs_program *zs_program_new(const struct zs_query *query)
{
    struct zs_program *program = calloc(1, sizeof *program);
    if (!program)
        return NULL;
    program->query = query;
    zs_vec_each (glob, &query->sources)
        program->out_of_memory |= !zs_source_globs_add(&program->globs, *glob);
    zs_program_add_module(program, UNKNOWN_NAME, NULL);
    if (!program->out_of_memory)
        add_function(program, ZS_UNKNOWN, NULL, &(struct zs_symbol){.name = UNKNOWN_NAME});
    if (!program->out_of_memory)
        return program;
    zs_program_delete(program);
    return NULL;
}

void zs_program_delete(struct zs_program *program)
{
    if (!program)
        return;
    zs_vec_each (item, &program->modules) {
        struct zs_module_state *module = *item;
        zs_image_close(module->image);
        zs_vec_free(&module->tables);
        zs_map_free(&module->past_modules);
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
    zs_map_free(&program->inlined_functions);
    zs_map_free(&program->in_sources);
    zs_source_globs_free(&program->globs);
    zs_map_free(&program->generated_functions);
    zs_intern_free(&program->texts);
    free(program);
}

const struct zs_query *zs_program_query(const struct zs_program *program)
{
    return program->query;
}

int zs_program_status(const struct zs_program *program, struct zs_error *error)
{
    return program->out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

static uint32_t identity_of(const struct zs_program *program, const struct zs_module *module)
{
    for (uint32_t i = 0; i < program->modules.count; i++) {
        const struct zs_module *known = &program->modules.items[i]->module;
        if (zs_build_id_equal(&known->build_id, &module->build_id) &&
            (module->build_id.size || known->path == module->path))
            return i;
    }
    return (uint32_t)program->modules.count;
}

static uint32_t add_module(struct zs_program *program, struct zs_module_state state)
{
    struct zs_module *module = &state.module;
    module->identity = identity_of(program, module);
    module->is_library = module->path[0] != '/' || zs_module_is_library(module->name);
    module->selected = !program->query->module ||
                       zs_module_matches(program->query->module, module->name, module->path);
    struct zs_module_state *added = malloc(sizeof *added);
    if (!added || !zs_vec_push(&program->modules, added)) {
        free(added);
        return lack_memory(program);
    }
    *added = state;
    return (uint32_t)program->modules.count - 1;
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
            (wanted.build_id.size || known->path == wanted.path) &&
            !program->modules.items[i]->is_generated)
            return i;
    }
    return add_module(program, (struct zs_module_state){wanted, .time = UINT64_MAX});
}

uint32_t zs_program_add_generated_module(struct zs_program *program)
{
    const char *name = zs_program_intern(program, "[anon]");
    if (program->nameless_generated_module == ZS_UNKNOWN)
        program->nameless_generated_module = zs_program_add_module(program, name, NULL);
    return add_module(program, (struct zs_module_state){{.path = name, .name = name},
                                                        .is_generated = true,
                                                        .time = UINT64_MAX});
}

uint32_t zs_program_module_at(struct zs_program *program, uint32_t module, uint64_t address,
                              uint64_t time)
{
    struct zs_module_state *state = program->modules.items[module];
    if (!state->is_generated || !state->tables.count)
        return module;
    const struct zs_symtab *table = state->tables.items[0];
    const struct zs_symbol *then = zs_symtab_find_at(table, address, time);
    if (!then || strcmp(then->name, zs_symtab_find(table, address)->name) == 0)
        return module;
    uint64_t *past = zs_map_insert(&state->past_modules, then->since);
    if (!past)
        return lack_memory(program);
    if (*past == ZS_UNKNOWN && (*past = zs_program_add_generated_module(program)) != ZS_UNKNOWN) {
        program->modules.items[*past]->time = then->since;
        zs_program_lend_symbols(program, (uint32_t)*past, table);
    }
    return (uint32_t)*past;
}

void zs_program_lend_symbols(struct zs_program *program, uint32_t module,
                             const struct zs_symtab *table)
{
    struct zs_module_state *state = program->modules.items[module];
    if (table->symbols.count && !zs_vec_push(&state->tables, table))
        program->out_of_memory = true;
}

void zs_program_give_image(struct zs_program *program, uint32_t module, struct zs_image *image)
{
    struct zs_module_state *state = program->modules.items[module];
    if (state->image)
        zs_image_close(image);
    else
        state->image = image;
    state->image_sought = true;
    state->problem = NULL;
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

void zs_program_note_image(struct zs_program *program, uint32_t module)
{
    struct zs_module_state *state = program->modules.items[module];
    const char *problem = state->image ? zs_image_problem(state->image) : NULL;
    if (problem == state->image_problem)
        return;
    state->image_problem = problem;
    if (problem && program->image_notes++ < MOST_IMAGE_NOTES)
        zs_note(program->query->notes, "%s: %s", state->module.name, problem);
    else
        zs_note(program->query->notes, "more modules have debug information that cannot be read");
}

static void lower(uint64_t *bound, uint64_t to)
{
    *bound = ZS_MIN(*bound, to);
}

/* Sets `*table` to the lent one that has the symbol, if it is in one. Unless `until` is NULL,
 * lowers it to an address up to which the answer is the same. */
static const struct zs_symbol *symbol_at(struct zs_program *program, uint32_t module,
                                         uint64_t address, const struct zs_symtab **table,
                                         uint64_t *until)
{
    struct zs_module_state *state = program->modules.items[module];
    const struct zs_symbol *lent = NULL;
    /* A trace's own table, the newest while it is being joined, has all that ran in it. */
    for (size_t i = state->tables.count; !lent && i-- > 0;) {
        *table = state->tables.items[i];
        lent = zs_symtab_find_at(*table, address, state->time);
        if (until)
            lower(until, zs_symtab_same_until(*table, address));
    }
    if (lent && !zs_name_is_made_up(lent->name))
        return lent;
    *table = NULL;
    /* Debug symbols may have been installed since the recording. */
    struct zs_image *image = state->tables.count ? zs_program_image_quietly(program, module)
                                                 : zs_program_image(program, module);
    const struct zs_symbol *found = image ? zs_image_symbol_at(image, address) : NULL;
    if (image && until)
        lower(until, zs_image_same_symbol_until(image, address));
    zs_program_note_image(program, module);
    return found ? found : lent;
}

static uint32_t function_at(struct zs_program *program, uint32_t module, uint64_t address,
                            uint64_t *until)
{
    struct zs_module_state *state = program->modules.items[module];
    const struct zs_symtab *table = NULL;
    const struct zs_symbol *symbol = symbol_at(program, module, address, &table, until);
    if (!symbol) {
        if (state->is_generated)
            return function_at(program, program->nameless_generated_module, address, until);
        if (module != ZS_UNKNOWN && state->unnamed == ZS_UNKNOWN)
            state->unnamed =
                add_function(program, module, NULL, &(struct zs_symbol){.name = UNKNOWN_NAME});
        return state->unnamed;
    }
    uint64_t *function = state->is_generated
                             ? zs_map_insert(&program->generated_functions,
                                             (uintptr_t)zs_program_intern(program, symbol->name))
                             : zs_map_insert(&state->functions, symbol->address);
    if (!function)
        return lack_memory(program);
    if (*function == ZS_UNKNOWN)
        *function = add_function(program, module, table, symbol);
    return (uint32_t)*function;
}

uint32_t zs_program_function_at(struct zs_program *program, uint32_t module, uint64_t address)
{
    return function_at(program, module, address, NULL);
}

uint32_t zs_program_function_from(struct zs_program *program, uint32_t module, uint64_t address,
                                  uint64_t *until)
{
    *until = UINT64_MAX;
    return function_at(program, module, address, until);
}

uint32_t zs_program_inlined_function(struct zs_program *program, uint32_t module, uint64_t address,
                                     const struct zs_source_frame *frame)
{
    /* Lambdas and closures share their names. */
    const char *key =
        zs_intern_format(&program->texts, "%u:%u:%s", module, frame->declared, frame->function);
    uint64_t *known = key ? zs_map_insert(&program->inlined_functions, (uintptr_t)key) : NULL;
    if (!known)
        return lack_memory(program);
    if (*known != ZS_UNKNOWN)
        return (uint32_t)*known;
    const char *pattern = program->query->function;
    bool named = !pattern || (program->query->inlines && zs_name_matches(pattern, frame->function));
    *known =
        keep_function(program, (struct zs_function){frame->function, module, address, .size = 1,
                                                    .is_inlined = true, .named = named});
    return (uint32_t)*known;
}

bool zs_program_is_entry(const struct zs_program *program, uint32_t function, uint32_t module,
                         uint64_t address)
{
    const struct zs_module_state *state = program->modules.items[module];
    const struct zs_function *found = program->functions.items[function];
    if (!found->size || !state->is_generated)
        return found->size && found->address == address;
    const struct zs_symbol *tier = zs_symtab_find_at(state->tables.items[0], address, state->time);
    return tier && tier->address == address;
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
