/* --function and --module: what they keep, and why they keep nothing. */
#include <fnmatch.h>
#include <string.h>

#include "analysis/program_private.h"
#include "base/prefix.h"
#include "code/names.h"

#define NAME_THE_IMPLEMENTATION                                                                    \
    "give --function the name of the implementation, which is among the functions if it ran"

enum { MOST_ALIAS_NOTES = 3 };

enum match { MATCH_UNTRIED, MATCH_NO, MATCH_YES };

bool zs_module_matches(const char *pattern, const char *name, const char *path)
{
    size_t length = strlen(pattern);
    if (strncmp(pattern, name, length) == 0 &&
        (!name[length] || zs_starts_with(name + length, ".so")))
        return true;
    if (!strchr(pattern, '/'))
        return fnmatch(pattern, name, 0) == 0;
    char *resolved = realpath(pattern, NULL);
    bool same_file = resolved && strcmp(resolved, path) == 0;
    free(resolved);
    return same_file || strcmp(pattern, path) == 0 || fnmatch(pattern, path, 0) == 0;
}

bool zs_module_is_library(const char *name)
{
    return name[0] == '[' || fnmatch("*.so", name, 0) == 0 || fnmatch("*.so.[0-9]*", name, 0) == 0;
}

bool zs_module_is_loader(const char *name)
{
    return fnmatch("ld-linux*", name, 0) == 0 || strcmp(name, "ld.so") == 0;
}

struct ifunc_search {
    struct zs_program *program;
    struct zs_module_state *state;
};

static void add_implementation(void *context, const struct zs_symbol *symbol)
{
    struct ifunc_search *search = context;
    if (!zs_map_insert(&search->state->implementations, symbol->address))
        search->program->out_of_memory = true;
}

static void add_ifunc(void *context, const struct zs_symbol *symbol)
{
    struct ifunc_search *search = context;
    if (!zs_image_each_implementation(search->state->image, symbol, add_implementation, search))
        search->state->has_opaque_ifunc = true;
}

static const char *match_aliases(struct zs_program *program, const char *pattern,
                                 const struct zs_symtab *table, const struct zs_symbol *best)
{
    char text[ZS_TWIN_TEXT];
    const struct zs_symbol *match = zs_match_alias(table, best, pattern);
    if (match && program->alias_notes < MOST_ALIAS_NOTES &&
        zs_match_describe_twin(table, match, pattern, text)) {
        zs_note(program->query->notes, "%s", text);
        program->alias_notes++;
    }
    return match ? match->name : NULL;
}

const char *zs_program_match(struct zs_program *program, uint32_t module,
                             const struct zs_symtab *table, const struct zs_symbol *symbol)
{
    const char *pattern = program->query->function;
    struct zs_module_state *state = program->modules.items[module];
    if (!pattern) {
        const char *traced = table && program->traced_function
                                 ? match_aliases(program, program->traced_function, table, symbol)
                                 : NULL;
        return traced ? traced : symbol->name;
    }
    if (!state->ifuncs_sought && zs_program_image_quietly(program, module))
        zs_image_match_ifuncs(state->image, pattern, add_ifunc,
                              &(struct ifunc_search){program, state});
    state->ifuncs_sought = true;
    if (zs_map_find(&state->implementations, symbol->address))
        return symbol->name;
    const struct zs_symtab *own = state->image ? zs_image_functions(state->image) : NULL;
    const struct zs_symbol *in_file = own ? zs_symtab_find(own, symbol->address) : NULL;
    const char *match = NULL;
    if (symbol->size && in_file && in_file->address == symbol->address)
        match = match_aliases(program, pattern, own, in_file);
    if (!match && table)
        match = match_aliases(program, pattern, table, symbol);
    if (match || !zs_name_matches(pattern, symbol->name))
        return match;
    state->has_opaque_ifunc |= symbol->is_ifunc && !state->image;
    return symbol->is_ifunc ? NULL : symbol->name;
}

size_t zs_program_named_depth(struct zs_program *program, const struct zs_source_frame *frames,
                              size_t count)
{
    for (size_t depth = count - 1; depth > 0; depth--) {
        const char *name = frames[depth - 1].function;
        uint64_t *match = zs_map_insert(&program->matches, (uintptr_t)name);
        if (!match) {
            program->out_of_memory = true;
            break;
        }
        if (*match == MATCH_UNTRIED)
            *match = zs_name_matches(program->query->function, name) ? MATCH_YES : MATCH_NO;
        if (*match == MATCH_YES)
            return depth;
    }
    return 0;
}

bool zs_program_names_inlined_code(struct zs_program *program, uint32_t module, uint64_t address)
{
    if (!program->query->function || !program->query->inlines)
        return false;
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t count = zs_program_frames_at(program, module, address, frames);
    return zs_program_named_depth(program, frames, count) > 0;
}

bool zs_program_selects(struct zs_program *program, uint32_t function)
{
    const struct zs_function *found = zs_program_function(program, function);
    return zs_program_module(program, found->module)->selected &&
           zs_program_is_in_sources(program, found->module, found->address);
}

bool zs_program_keeps(struct zs_program *program, const struct zs_query *query, uint32_t function,
                      uint64_t address)
{
    const struct zs_function *found = zs_program_function(program, function);
    if (query->module && !zs_program_module(program, found->module)->selected)
        return false;
    if (query->sources.count && !zs_program_is_in_sources(program, found->module, address))
        return false;
    return !query->function || found->named ||
           zs_program_names_inlined_code(program, found->module, address) || query->callees;
}

int zs_program_check_module(struct zs_program *program, struct zs_error *error)
{
    struct zs_near near = {.wanted = program->query->module};
    if (!near.wanted)
        return ZS_OK;
    zs_vec_each (state, &program->modules) {
        if ((*state)->module.selected)
            return ZS_OK;
        zs_near_offer(&near, (*state)->module.name);
    }
    zs_error_set(error, ZS_ERR_NOT_FOUND, "no module in the recording is named '%s'", near.wanted);
    if (!zs_near_advise(&near, error))
        zs_error_advise(error, "a report of the functions shows their modules");
    return ZS_ERR_NOT_FOUND;
}

static void note_match(void *context, const struct zs_symbol *symbol)
{
    (void)symbol;
    *(bool *)context = true;
}

/* Fills `images`, programs before libraries, and says whether one of them defines the function. */
static bool search_images(struct zs_program *program, struct zs_image **images, size_t *count)
{
    bool defined = false;
    for (int libraries = 0; libraries <= 1; libraries++) {
        for (uint32_t i = 0; i < program->modules.count; i++) {
            if (zs_program_module(program, i)->is_library != libraries)
                continue;
            struct zs_image *image = zs_program_image_quietly(program, i);
            if (!image)
                continue;
            images[(*count)++] = image;
            zs_image_match(image, program->query->function, note_match, &defined);
        }
    }
    return defined;
}

static int explain_unknown(struct zs_program *program, struct zs_error *error)
{
    const char *pattern = program->query->function;
    struct zs_image **images = calloc(program->modules.count + 1, sizeof *images);
    if (!images)
        return zs_fail_memory(error);
    size_t count = 0;
    bool defined = search_images(program, images, &count);
    bool is_ifunc = false;
    for (size_t i = 0; i < count; i++)
        zs_image_match_ifuncs(images[i], pattern, note_match, &is_ifunc);
    if (is_ifunc) {
        zs_error_set(error, ZS_ERR_NOT_FOUND,
                     "function '%s' is an IFUNC, and no implementation that its resolver names is "
                     "in the recording",
                     pattern);
        zs_error_advise(error, NAME_THE_IMPLEMENTATION);
    } else if (defined && program->query->inputs &&
               program->query->inputs->kind == ZS_INPUT_SURVEY) {
        zs_error_set(error, ZS_ERR_NOT_FOUND,
                     "function '%s' has no samples, though it may have run", pattern);
        zs_error_advise(error, "%ssample for longer or more often, or trace it",
                        program->query->callees ? "" : "add --callees to take in what it calls, ");
    } else if (defined) {
        zs_error_set(error, ZS_ERR_NOT_FOUND, "function '%s' was never called in the recording",
                     pattern);
        zs_error_advise(error,
                        "a report of the functions lists those that were; add --inlines to take in "
                        "inlined copies");
    } else {
        zs_image_explain_no_match(images, count, pattern, error);
        struct zs_near near = {.wanted = pattern};
        zs_vec_each (function, &program->functions)
            zs_name_offer(&near, (*function)->symbol);
        if (!error || !strstr(error->message, "only inlined"))
            zs_near_advise(&near, error);
        else if (!program->query->inlines)
            zs_error_advise(error, "add --inlines to select its inlined copies");
    }
    free(images);
    return ZS_ERR_NOT_FOUND;
}

int zs_program_check_opaque_ifunc(const struct zs_program *program, uint32_t module,
                                  const char *pattern, struct zs_error *error)
{
    const struct zs_module_state *state = program->modules.items[module];
    /* A glob may match the implementations by their own names. */
    if (strpbrk(pattern, "*?")) {
        if (program->query->notes)
            zs_note(program->query->notes,
                    "'%s' matches an IFUNC of %s whose implementations cannot be found, so "
                    "they count only if it matches them too",
                    pattern, state->module.name);
        return ZS_OK;
    }
    zs_error_set(error, ZS_ERR_NOT_FOUND,
                 "'%s' names an IFUNC of %s whose implementations cannot be found, since %s",
                 pattern, state->module.name,
                 state->image ? "its resolver does not name them"
                              : "that file is missing or has changed");
    zs_error_advise(error, NAME_THE_IMPLEMENTATION);
    return ZS_ERR_NOT_FOUND;
}

int zs_program_check_function(struct zs_program *program, struct zs_error *error)
{
    if (!program->query->function)
        return ZS_OK;
    /* A namesake elsewhere, such as the loader's own strlen, must not stand in for it. */
    for (uint32_t i = 0; i < program->modules.count; i++)
        if (program->modules.items[i]->has_opaque_ifunc && zs_program_module(program, i)->selected)
            ZS_TRY(zs_program_check_opaque_ifunc(program, i, program->query->function, error));
    zs_vec_each (function, &program->functions)
        if ((*function)->named)
            return ZS_OK;
    zs_map_each (entry, &program->matches)
        if (entry->value == MATCH_YES)
            return ZS_OK;
    return explain_unknown(program, error);
}
