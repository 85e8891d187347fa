/* Names for sampled code that has no ELF file: the kernel's from kallsyms, JIT code's from perf map
 * files, and the vdso's. Each is used only if it is known to belong to the recording. */
#ifndef ZS_SURVEY_NAMER_H
#define ZS_SURVEY_NAMER_H

#include <pthread.h>
#include <stdatomic.h>

#include "code/spans.h"
#include "survey/places.h"

struct zs_name_table {
    ZS_VEC(struct zs_symbol) symbols;
    struct zs_spans spans; /* empty for the kernel, whose symbols are sorted and never nest */
    char *text;            /* which the names point into, */
    struct zs_image *vdso; /* or else this */
    bool loaded;
};

/* Set `symfs`, which may be NULL, and zero the rest. */
struct zs_namer {
    const char *symfs;
    struct zs_name_table kernel, vdso;
    struct zs_map jit_of_pid;

    pthread_t loader; /* of `kernel`, while `loading` */
    bool loading;
    atomic_bool unwanted;
    struct zs_error load_error;
};

struct zs_naming {
    const struct zs_name_table *table; /* NULL if there are no names */
    uint64_t shift;                    /* added to an offset, gives its address in the table */
    char problem[320];                 /* why there are none, and what to do; may be empty */
};

/* The kernel takes longer to list its symbols than most recordings take to read. This starts on it
 * in the background, if the recording looks as if it will need them. */
void zs_namer_anticipate(struct zs_namer *namer, const struct zs_meta *meta);

/* For a module of any origin but ZS_ORIGIN_FILE. The table lasts as long as the namer. */
int zs_namer_look_up(struct zs_namer *namer, const struct zs_places *places, uint32_t module,
                     struct zs_naming *naming, struct zs_error *error);
void zs_namer_free(struct zs_namer *namer);

const struct zs_symbol *zs_name_table_find(const struct zs_name_table *table, uint64_t address);

#endif
