#include "code/source.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/prefix.h"
#include "code/image_private.h"
#include "code/names.h"

enum {
    DEEPEST_ENTRY = 512,
    OPTIMISED_ONE_IN = 4, /* optimised code has more of its variables in registers than this */
};

/* A function with code of its own, or one inlined copy. */
struct scope {
    Dwarf_Die die;
    size_t caller; /* 1 + the index of the scope that it was inlined into, or 0 */
};

struct unit {
    Dwarf_Die die;
    Dwarf_Die entries; /* the same, unless the unit is split off into a .dwo file */
    bool indexed, lacks_entries;
    bool describes_calls;           /* as clang does only when it optimises */
    size_t variables, in_registers; /* of those that have a location */
    ZS_VEC(struct scope) scopes;
    struct zs_spans spans;
};

/* Built from the units themselves, because not every compiler writes .debug_aranges. */
struct zs_source_index {
    ZS_VEC(struct unit) units;
    struct zs_spans spans;
    struct zs_map full_paths; /* by the address of libdw's name for the file */
};

static void add_ranges(struct zs_spans *spans, Dwarf_Die *die, size_t item)
{
    Dwarf_Addr base, start, end;
    /* The linker leaves the ranges of discarded functions at address 0. */
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start)
            zs_spans_add(spans, start, end, item);
}

static struct zs_source_index *index_of(struct zs_image *image)
{
    if (image->source)
        return image->source;
    struct zs_source_index *index = image->source = calloc(1, sizeof *index);
    Dwarf *dwarf = zs_image_dwarf(image);
    if (!index || !dwarf)
        return index;
    struct unit unit = {0};
    uint8_t type;
    for (Dwarf_CU *at = NULL;
         dwarf_get_units(dwarf, at, &at, NULL, &type, &unit.die, &unit.entries) == 0;) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        unit.lacks_entries = type == DW_UT_skeleton && !unit.entries.addr;
        if (!unit.entries.addr)
            unit.entries = unit.die;
        if (zs_vec_push(&index->units, unit))
            add_ranges(&index->spans, &unit.die, index->units.count - 1);
    }
    zs_spans_index(&index->spans);
    return index;
}

void zs_source_index_free(struct zs_source_index *index)
{
    if (!index)
        return;
    zs_vec_each (unit, &index->units) {
        zs_vec_free(&unit->scopes);
        zs_spans_free(&unit->spans);
    }
    zs_vec_free(&index->units);
    zs_spans_free(&index->spans);
    zs_map_free(&index->full_paths);
    free(index);
}

/* A discarded function lies at address 0, or with gold at its offset in the discarded section,
 * which may be in the middle of a live one. What was inlined into it lies further on. */
static bool is_discarded(struct zs_image *image, Dwarf_Die *function)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;) {
        const struct zs_symbol *symbol = zs_symtab_find(zs_image_functions(image), start);
        if (start && start < end && (!symbol || symbol->address == start || symbol->is_unsized))
            return false;
    }
    return true;
}

static void count_variable(struct unit *unit, Dwarf_Die *variable)
{
    Dwarf_Attribute location;
    Dwarf_Block block;
    if (!dwarf_attr(variable, DW_AT_location, &location))
        return;
    unit->variables++;
    bool moves = dwarf_formblock(&location, &block) != 0;
    unit->in_registers +=
        moves || (block.length && block.data[0] >= DW_OP_reg0 && block.data[0] <= DW_OP_reg31);
}

static void add_scopes(struct zs_image *image, struct unit *unit, Dwarf_Die *parent, size_t caller,
                       unsigned depth)
{
    Dwarf_Die die;
    if (depth == DEEPEST_ENTRY || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        size_t inner = caller;
        if (caller && (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter))
            count_variable(unit, &die);
        unit->describes_calls |=
            tag == DW_TAG_subprogram && (dwarf_hasattr(&die, DW_AT_call_all_calls) ||
                                         dwarf_hasattr(&die, DW_AT_GNU_all_call_sites));
        bool has_code = dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges);
        if (tag == DW_TAG_subprogram && (!has_code || is_discarded(image, &die))) {
            inner = 0;
        } else if (tag == DW_TAG_subprogram ||
                   (tag == DW_TAG_inlined_subroutine && has_code && caller)) {
            struct scope scope = {die, tag == DW_TAG_subprogram ? 0 : caller};
            if (!zs_vec_push(&unit->scopes, scope))
                return;
            inner = unit->scopes.count;
            add_ranges(&unit->spans, &die, inner - 1);
        }
        add_scopes(image, unit, &die, inner, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void index_unit(struct zs_image *image, struct unit *unit)
{
    if (unit->indexed)
        return;
    unit->indexed = true;
    if (unit->lacks_entries)
        zs_dwarf_explain_skeleton(image, &unit->die);
    add_scopes(image, unit, &unit->entries, 0, 0);
    zs_spans_index(&unit->spans);
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *function_name(Dwarf_Die *die)
{
    /* In C the linkage name is an internal alias, such as glibc's __GI_ names. */
    const char *linkage = text_attribute(die, DW_AT_linkage_name);
    bool mangled = linkage && linkage[0] == '_' && linkage[1] != '_';
    return mangled ? linkage : text_attribute(die, DW_AT_name);
}

static const char *full_path(struct zs_image *image, struct unit *unit, const char *file)
{
    uint64_t *known = file ? zs_map_insert(&image->source->full_paths, (uintptr_t)file) : NULL;
    if (!known)
        return file;
    if (!*known) {
        const char *folder = text_attribute(&unit->die, DW_AT_comp_dir);
        bool complete = file[0] == '/' || !folder || zs_starts_with(file, folder);
        *known = (uintptr_t)(complete ? zs_intern(&image->texts, file)
                                      : zs_intern_format(&image->texts, "%s/%s", folder,
                                                         file + (strncmp(file, "./", 2) ? 0 : 2)));
    }
    return (const char *)(uintptr_t)*known;
}

static struct zs_source_frame line_at(struct zs_image *image, struct unit *unit, uint64_t address)
{
    Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
    int number;
    if (!line || dwarf_lineno(line, &number) != 0 || number <= 0)
        return (struct zs_source_frame){0};
    return (struct zs_source_frame){.file = full_path(image, unit, dwarf_linesrc(line, NULL, NULL)),
                                    .line = (uint32_t)number};
}

static struct zs_source_frame call_site(struct zs_image *image, struct unit *unit, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(die, DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(die, DW_AT_call_line, &attribute), &line) != 0 ||
        dwarf_getsrcfiles(&unit->die, &files, NULL) != 0)
        return (struct zs_source_frame){0};
    return (struct zs_source_frame){
        .file = full_path(image, unit, dwarf_filesrc(files, file, NULL, NULL)),
        .line = (uint32_t)line};
}

size_t zs_source_frames_at(struct zs_image *image, uint64_t address,
                           struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES])
{
    struct zs_source_index *index = index_of(image);
    const struct zs_span *span = index ? zs_spans_find(&index->spans, address) : NULL;
    if (!span || !index->units.items)
        return zs_go_frames_at(image, address, frames);
    struct unit *unit = &index->units.items[span->item];
    index_unit(image, unit);
    frames[0] = line_at(image, unit, address);
    span = zs_spans_find(&unit->spans, address);
    if (!span)
        return frames[0].file ? 1 : 0;
    size_t last = 0;
    for (struct scope *scope = &unit->scopes.items[span->item];;) {
        frames[last].function = function_name(&scope->die);
        if (!scope->caller)
            return last + 1;
        int declared;
        if (dwarf_decl_line(&scope->die, &declared) == 0)
            frames[last].declared = (uint32_t)declared;
        last += last + 1 < ZS_SOURCE_MAX_FRAMES;
        frames[last] = call_site(image, unit, &scope->die);
        scope = &unit->scopes.items[scope->caller - 1];
    }
}

void zs_source_each_file(struct zs_image *image, void (*visit)(void *context, const char *file),
                         void *context)
{
    struct zs_source_index *index = index_of(image);
    if (!index)
        return;
    zs_vec_each (unit, &index->units) {
        Dwarf_Files *files;
        size_t count;
        if (dwarf_getsrcfiles(&unit->die, &files, &count) != 0)
            continue;
        for (size_t i = 0; i < count; i++)
            visit(context, full_path(image, unit, dwarf_filesrc(files, i, NULL, NULL)));
    }
}

/* gcc and Go record their options. Without optimisation, the others keep nearly every variable at
 * one place in memory. */
enum zs_optimisation zs_source_optimisation(struct zs_image *image, uint64_t address)
{
    struct zs_source_index *index = index_of(image);
    const struct zs_span *span = index ? zs_spans_find(&index->spans, address) : NULL;
    if (!span || !index->units.items)
        return ZS_UNOPTIMISED;
    struct unit *unit = &index->units.items[span->item];
    const char *producer = text_attribute(&unit->entries, DW_AT_producer), *level = NULL;
    if (!producer)
        producer = "";
    if (strstr(producer, "Go cmd/compile"))
        return strstr(producer, " -N") ? ZS_UNOPTIMISED : ZS_OPTIMISED;
    for (const char *at = producer; (at = strstr(at, " -O")); at++)
        level = at + strlen(" -O");
    if (level || zs_starts_with(producer, "GNU AS") || strstr(producer, " -g"))
        return level && *level != '0' ? ZS_OPTIMISED : ZS_UNOPTIMISED;
    index_unit(image, unit);
    if (unit->variables)
        return unit->in_registers * OPTIMISED_ONE_IN > unit->variables ? ZS_OPTIMISED
                                                                       : ZS_UNOPTIMISED;
    return unit->describes_calls ? ZS_OPTIMISED : ZS_PERHAPS_OPTIMISED;
}

const char *zs_source_find_inlined(struct zs_image *image, const char *pattern)
{
    struct zs_source_index *index = index_of(image);
    if (!index)
        return NULL;
    /* A function with internal linkage has only its unqualified name in the debug information. */
    const char *qualifier = strrchr(pattern, ':');
    zs_vec_each (unit, &index->units) {
        index_unit(image, unit);
        zs_vec_each (scope, &unit->scopes) {
            const char *name = scope->caller ? function_name(&scope->die) : NULL;
            if (!name ||
                !(zs_name_matches(pattern, name) || (qualifier && !strcmp(qualifier + 1, name))))
                continue;
            struct scope *host = scope;
            while (host->caller)
                host = &unit->scopes.items[host->caller - 1];
            if ((name = function_name(&host->die)))
                return name;
        }
    }
    return NULL;
}
