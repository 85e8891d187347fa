/* Finding the functions that --function names, and saying why there are none. */
#include <stdio.h>
#include <string.h>

#include "base/near.h"
#include "code/image_private.h"
#include "code/names.h"
#include "code/switch_site.h"

/* Go's main.cold and main.eh are functions in their own right. */
bool zs_image_is_part(struct zs_image *image, const char *name, uint64_t address)
{
    return zs_name_is_cold_part(name) && !(image && zs_image_is_go_at(image, address));
}

static void match_table(struct zs_image *image, const struct zs_symtab *table, const char *pattern,
                        void (*visit)(void *context, const struct zs_symbol *symbol), void *context)
{
    const struct zs_symbol *last = NULL;
    zs_vec_each (symbol, &table->symbols) {
        /* A label inside a function is an entry only for someone who asks for just that. */
        bool is_inner_label = symbol->is_label && !symbol->size;
        if ((last && last->address == symbol->address) ||
            (is_inner_label ? strcmp(pattern, symbol->name) != 0
                            : !zs_name_matches(pattern, symbol->name)) ||
            zs_image_is_part(image, symbol->name, symbol->address) ||
            zs_name_is_plt_stub(symbol->name))
            continue;
        visit(context, symbol);
        last = symbol;
    }
}

void zs_image_match(struct zs_image *image, const char *pattern,
                    void (*visit)(void *context, const struct zs_symbol *symbol), void *context)
{
    match_table(image, zs_image_functions(image), pattern, visit, context);
    if (zs_name_is_made_up(pattern))
        match_table(image, zs_image_inferred_functions(image), pattern, visit, context);
}

const struct zs_symbol *zs_match_alias(const struct zs_symtab *table, const struct zs_symbol *best,
                                       const char *pattern)
{
    while (best && (best->is_ifunc || !zs_name_matches(pattern, best->name)))
        best = zs_symtab_alias(table, best);
    return best;
}

/* A C library has its own names for its functions, and a constructor has two that read the same. */
static bool describe_pair(const char *wanted, const char *other, char text[ZS_TWIN_TEXT])
{
    char *ours = zs_name_demangle(wanted), *theirs = zs_name_demangle(other);
    bool differ = ours && theirs && theirs[0] != '_' && strcmp(ours, theirs) != 0;
    if (differ)
        snprintf(text, ZS_TWIN_TEXT,
                 "%.200s and %.200s are one piece of code, as aliases or folded by the linker, so "
                 "calls by either name count",
                 ours, theirs);
    free(ours);
    free(theirs);
    return differ;
}

bool zs_match_describe_twin(const struct zs_symtab *table, const struct zs_symbol *match,
                            const char *pattern, char text[ZS_TWIN_TEXT])
{
    const struct zs_symbol *twin = zs_symtab_find_at(table, match->address, match->since);
    for (; twin && twin->address == match->address; twin = zs_symtab_alias(table, twin))
        if (!twin->is_label && !zs_name_matches(pattern, twin->name) &&
            describe_pair(match->name, twin->name, text))
            return true;
    return false;
}

static bool explain_inlined(struct zs_image *image, const char *pattern, struct zs_error *error)
{
    const char *host = zs_source_find_inlined(image, pattern);
    if (!host)
        return false;
    char *name = zs_name_bare(host);
    zs_error_set(error, ZS_ERR_NOT_FOUND, "function '%s' was only inlined, so it has no entry",
                 pattern);
    zs_error_advise(error, "use its caller '%s', or mark it __attribute__((noinline))",
                    name ? name : host);
    free(name);
    return true;
}

void zs_image_explain_no_match(struct zs_image *const *images, size_t count, const char *pattern,
                               struct zs_error *error)
{
    struct zs_near near = {.wanted = pattern};
    for (size_t i = 0; i < count; i++) {
        if (!images[i])
            continue;
        zs_vec_each (symbol, &zs_image_functions(images[i])->symbols)
            zs_name_offer(&near, symbol->name);
        /* Unpacking the debug files of system libraries would take longer than the run. */
        if ((i == 0 || !images[i]->debug_file.elf) && explain_inlined(images[i], pattern, error))
            return;
    }
    if (count && images[0] && !images[0]->has_all_names) {
        zs_error_set(error, ZS_ERR_NOT_FOUND,
                     "unknown function '%s': %s is stripped of its symbols", pattern,
                     images[0]->file.path ? basename(images[0]->file.path) : "the program");
        zs_error_advise(error, "install its debug symbols, or leave out --function");
    } else {
        zs_error_set(error, ZS_ERR_NOT_FOUND,
                     "unknown function '%s': no such symbol in the program or its libraries",
                     pattern);
        zs_error_advise(error, "if it was inlined, mark it __attribute__((noinline))");
    }
    zs_near_advise(&near, error);
}
