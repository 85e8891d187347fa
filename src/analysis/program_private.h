/* What the files that implement analysis/program.h share. */
#ifndef ZS_ANALYSIS_PROGRAM_PRIVATE_H
#define ZS_ANALYSIS_PROGRAM_PRIVATE_H

#include "analysis/program.h"
#include "analysis/source_globs.h"
#include "base/intern.h"

struct zs_module_state {
    struct zs_module module;
    ZS_VEC(const struct zs_symtab *) tables; /* each of several recordings lends one */
    bool is_generated;
    uint64_t time;              /* at which the tables are read */
    struct zs_map past_modules; /* see zs_program_module_at(); by their time */
    struct zs_map functions;    /* by address */
    uint32_t unnamed;           /* the function that stands for the rest, or ZS_UNKNOWN so far */

    bool image_sought;
    struct zs_image *image;
    const char *problem;       /* why there is no image, until that has been noted */
    const char *image_problem; /* the image's own, as last noted */

    bool ifuncs_sought;
    struct zs_map implementations; /* the addresses of those of the IFUNCs that --function names */
    bool has_opaque_ifunc;         /* one of those IFUNCs has none that could be found */
};

struct zs_source_file {
    ZS_VEC(char *) lines; /* none if the file cannot be used */
};

struct zs_program {
    const struct zs_query *query;
    const char *traced_function; /* which picks among aliases where --function is not given */
    bool out_of_memory;
    ZS_VEC(struct zs_module_state *) modules;
    ZS_VEC(struct zs_function *) functions;
    uint32_t nameless_generated_module; /* for what no process has a name for */
    struct zs_intern texts;
    /* These are keyed by the address of an interned text. */
    struct zs_map spellings, matches, source_files, generated_functions;
    struct zs_map inlined_functions; /* by module, line and name, as one such text */
    struct zs_source_globs globs;
    struct zs_map in_sources; /* by zs_place_key(): whether the globs keep the code there */
    size_t image_notes, source_notes, alias_notes;
};

/* Never NULL unless `text` is. */
const char *zs_program_intern(struct zs_program *program, const char *text);
/* As zs_program_image(), without a note if there is none. */
struct zs_image *zs_program_image_quietly(struct zs_program *program, uint32_t module);
/* Notes what of the module's image has turned out to be unreadable. */
void zs_program_note_image(struct zs_program *program, uint32_t module);
/* The one among the names of the function by which --function names it, or NULL. `symbol` is the
 * best, and in `table` unless that is NULL. An IFUNC's name means its implementations, not its
 * resolver. */
const char *zs_program_match(struct zs_program *program, uint32_t module,
                             const struct zs_symtab *table, const struct zs_symbol *symbol);
void zs_program_free_sources(struct zs_program *program);

#endif
