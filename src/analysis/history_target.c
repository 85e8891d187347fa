/* Finds the memory that --address names. */
#include "analysis/history.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "code/names.h"

struct search {
    const struct zs_recording *recording;
    const char *name;
    struct zs_near near;
    const struct zs_symbol *found;
    uint32_t module;
    size_t others;
    bool is_thread_local;
};

/* Decimal, or hexadecimal after 0x. */
static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)*text) && !*end && errno == 0;
}

static void search_module(struct search *search, uint32_t module)
{
    struct zs_program *program = search->recording->program;
    struct zs_image *image = zs_program_image(program, module);
    if (!image)
        return;
    zs_vec_each (symbol, &zs_image_thread_variables(image)->symbols)
        search->is_thread_local |= zs_name_matches(search->name, symbol->name);
    const struct zs_symbol *previous = NULL;
    zs_vec_each (symbol, &zs_image_variables(image)->symbols) {
        if (!zs_name_matches(search->name, symbol->name)) {
            zs_name_offer(&search->near, symbol->name);
            continue;
        }
        if (previous && previous->address == symbol->address)
            continue;
        previous = symbol;
        search->others += search->found != NULL;
        if (!search->found) {
            search->found = symbol;
            search->module = module;
        }
    }
}

/* A program's own globals come first, since they hide those of its libraries. */
static int find_global(struct search *search, struct zs_error *error)
{
    const struct zs_program *program = search->recording->program;
    for (int libraries = 0; libraries <= 1 && !search->found && !search->is_thread_local;
         libraries++)
        for (uint32_t module = 1; module < zs_program_module_count(program); module++)
            if (zs_program_module(program, module)->is_library == libraries)
                search_module(search, module);
    if (search->found)
        return ZS_OK;
    if (search->is_thread_local) {
        zs_error_set(error, ZS_ERR_NOT_FOUND,
                     "'%s' is thread-local, so it has an address in each thread", search->name);
        zs_error_advise(error, "give one of those; `--view memory --by object` lists them");
        return ZS_ERR_NOT_FOUND;
    }
    zs_error_set(error, ZS_ERR_NOT_FOUND, "no global is named '%s' in the program or its libraries",
                 search->name);
    zs_error_advise(error, "--address takes 0x1a2b, a global's name, NAME+OFFSET, or crash");
    zs_near_advise(&search->near, error);
    return ZS_ERR_NOT_FOUND;
}

/* Nothing is mapped as low as the addresses that objdump shows for a relocatable program. */
static void relocate(const struct zs_recording *recording, struct zs_notes *notes,
                     struct zs_history_target *target)
{
    for (uint32_t i = 0; i < recording->info->module_count; i++) {
        const struct zs_module *module =
            zs_program_module(recording->program, recording->modules[i]);
        if (module->is_library)
            continue;
        const struct zs_image *image = zs_program_image(recording->program, recording->modules[i]);
        if (image && recording->info->modules[i].module.bias &&
            target->address < zs_image_extent(image).size) {
            target->module = recording->modules[i];
            zs_note(notes, "0x%" PRIx64 " is taken as objdump shows it for %s", target->address,
                    module->name);
            return;
        }
    }
}

static int parse_base(const struct zs_recording *recording, const char *text,
                      struct zs_notes *notes, struct zs_history_target *target,
                      struct zs_error *error)
{
    if (isdigit((unsigned char)*text) || !*text) {
        if (!parse_number(text, &target->address)) {
            zs_error_set(error, ZS_ERR_ARGUMENT, "'%s' is not an address", text);
            zs_error_advise(error, "write it as in 0x7f3a00001a20");
            return ZS_ERR_ARGUMENT;
        }
        relocate(recording, notes, target);
        return ZS_OK;
    }
    struct search search = {.recording = recording, .name = text, .near = {.wanted = text}};
    ZS_TRY(find_global(&search, error));
    target->module = search.module;
    target->address = search.found->address;
    target->size = ZS_MAX(search.found->size, 1);
    if (search.others)
        zs_note(notes, "%zu globals match '%s'; this is %s, at 0x%" PRIx64 " in %s",
                search.others + 1, text, search.found->name, target->address,
                zs_program_module(recording->program, search.module)->name);
    return ZS_OK;
}

int zs_history_target_parse(const struct zs_recording *recording, const char *text,
                            struct zs_notes *notes, struct zs_history_target *target,
                            struct zs_error *error)
{
    *target = (struct zs_history_target){.space = ZS_ANY_SPACE, .size = 1};
    const char *plus = strrchr(text, '+');
    uint64_t offset = 0;
    bool has_offset = plus && parse_number(plus + 1, &offset);
    char *base = strndup(text, has_offset ? (size_t)(plus - text) : strlen(text));
    if (!base)
        return zs_fail_memory(error);
    int status = parse_base(recording, base, notes, target, error);
    free(base);
    if (has_offset) {
        target->address += offset;
        target->size = 1;
    }
    return status;
}
