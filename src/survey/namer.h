/* Names for sampled code that has no ELF file: the kernel's from kallsyms, JIT code's from perf map
 * files, and the vdso's. Each is used only if it is known to belong to the recording. */
#ifndef ZS_SURVEY_NAMER_H
#define ZS_SURVEY_NAMER_H

#include "code/spans.h"
#include "survey/places.h"

struct zs_name_table {
    ZS_VEC(struct zs_symbol) symbols;
    struct zs_spans spans;
    char *text;            /* which the names point into, */
    struct zs_image *vdso; /* or else this */
    bool loaded;
};

/* Set `symfs`, which may be NULL, and zero the rest. */
struct zs_namer {
    const char *symfs;
    struct zs_name_table kernel, vdso;
    struct zs_map jit_of_pid;
};

struct zs_naming {
    const struct zs_name_table *table; /* NULL if there are no names */
    uint64_t shift;                    /* added to an offset, gives its address in the table */
    char problem[320];                 /* why there are none, and what to do; may be empty */
};

/* For a module of any origin but ZS_ORIGIN_FILE. The table lasts as long as the namer. */
int zs_namer_look_up(struct zs_namer *namer, const struct zs_places *places, uint32_t module,
                     struct zs_naming *naming, struct zs_error *error);
void zs_namer_free(struct zs_namer *namer);

const struct zs_symbol *zs_name_table_find(const struct zs_name_table *table, uint64_t address);

#endif
