/* An output file that is never left half replaced: it is written beside its place and renamed over
 * it. Devices, pipes and "-" are written through. Symbolic links and the file's mode are kept. */
#ifndef ZS_CLI_OUTPUT_H
#define ZS_CLI_OUTPUT_H

#include <stdio.h>

#include "base/error.h"

/* Write to `file` or to `fd`, not both, and close neither. A zeroed one is closed. */
struct zs_output {
    const char *name; /* as the user gave it */
    FILE *file;
    int fd; /* close-on-exec; readable and seekable too, unless written through */
    char *temporary, *destination; /* NULL when written through */
};

int zs_output_open(struct zs_output *output, const char *name, struct zs_error *error);
/* Both close it, and do nothing to one that is closed. */
int zs_output_commit(struct zs_output *output, struct zs_error *error);
void zs_output_discard(struct zs_output *output);

#endif
