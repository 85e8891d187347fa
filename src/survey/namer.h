/* Names for a sampled module: its file's or those that the recorder kept of it, the kernel's from
 * kallsyms, generated code's from its runtime, and the vdso's. Each is used only if it is known to
 * belong to the recording. */
#ifndef ZS_SURVEY_NAMER_H
#define ZS_SURVEY_NAMER_H

#include <pthread.h>
#include <stdatomic.h>

#include "survey/places.h"

/* Set `symfs`, which may be NULL, and zero the rest. */
struct zs_namer {
    const char *symfs;
    ZS_VEC(struct zs_symtab *) tables;
    struct zs_map kernel_tables; /* by the number of a recorded kernel's module */
    struct zs_image *vdso;       /* this machine's */

    struct zs_symtab running_kernel;
    pthread_t loader; /* of that, while `loading` */
    bool loading, loaded;
    atomic_bool unwanted;
    struct zs_error load_error;
};

struct zs_naming {
    const struct zs_symtab *table; /* or NULL */
    uint64_t shift;                /* added to an offset, gives its address in the table */
    struct zs_image *image;        /* or NULL; the caller's to close */
    char problem[320];             /* why there are no names, and what to do; may be empty */
};

/* The kernel takes longer to list its symbols than most recordings take to read. This starts on it
 * in the background, if the recording looks as if it will need them. */
void zs_namer_anticipate(struct zs_namer *namer, const struct zs_meta *meta);

/* Call once for a module. The table lasts as long as the namer. */
int zs_namer_look_up(struct zs_namer *namer, const struct zs_places *places, uint32_t module,
                     struct zs_naming *naming, struct zs_error *error);
void zs_namer_free(struct zs_namer *namer);

#endif
