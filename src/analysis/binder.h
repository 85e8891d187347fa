/* Binds the locations of a survey to the modules, addresses and functions of a program. */
#ifndef ZS_ANALYSIS_BINDER_H
#define ZS_ANALYSIS_BINDER_H

#include "analysis/program.h"
#include "survey/namer.h"

struct zs_binding {
    uint64_t address;
    uint32_t module, function;
    bool bound;
    bool has_map; /* it is generated code, of a process that has named some */
};

struct zs_bound_module {
    bool bound, has_map;
    uint32_t module;
    struct zs_image *image;
    uint64_t shift;
    const struct zs_symtab *untimed; /* its generated code, if the last name must do; or NULL */
};

/* Set the first three members and `namer.symfs`, and zero the rest. The program borrows the namer's
 * tables, so it can look nothing up once the binder is freed. */
struct zs_binder {
    struct zs_program *program;
    const struct zs_places *places;
    struct zs_notes *notes; /* may be NULL */
    struct zs_namer namer;

    ZS_VEC(struct zs_binding) bindings; /* by location */
    ZS_VEC(struct zs_bound_module) modules;
    unsigned jit_notes;
};

/* Binds every location so far. */
int zs_binder_bind_all(struct zs_binder *binder, struct zs_error *error);
/* Makes `bindings.items[location]` valid. */
int zs_binder_bind(struct zs_binder *binder, uint32_t location, struct zs_error *error);
void zs_binder_free(struct zs_binder *binder);

#endif
