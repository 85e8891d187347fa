/* The commands that --vary NAME=A,B,... makes of one command with {NAME} in it. */
#ifndef ZS_CLI_VARIANTS_H
#define ZS_CLI_VARIANTS_H

#include "model/experiment.h"

struct zs_variants {
    char *name; /* the values lie in the same block */
    char *placeholder;
    size_t count;
    struct zs_variant_command {
        const char *value;
        char **command; /* ended by NULL */
        char *function; /* or NULL */
    } all[ZS_EXPERIMENT_MAX_VARIANTS];
};

/* `function` may be NULL, and may hold {NAME} too. Free the result even if this fails. */
int zs_variants_make(struct zs_variants *variants, const char *vary, char *const *command,
                     const char *function, struct zs_error *error);
void zs_variants_free(struct zs_variants *variants);

#endif
