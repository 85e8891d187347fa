/* A recording, opened and told by its first bytes. */
#ifndef ZS_ANALYSIS_INPUT_H
#define ZS_ANALYSIS_INPUT_H

#include "base/error.h"

enum zs_input_kind { ZS_INPUT_TRACE, ZS_INPUT_SURVEY, ZS_INPUT_JSON };

struct zs_input {
    const char *path; /* as it was given */
    const char *name; /* for messages */
    int fd;           /* a regular file, at offset 0; a pipe has been copied to one */
    enum zs_input_kind kind;
};

/* `path` may be "-". ZS_ERR_FORMAT if the file is of none of the kinds. */
int zs_input_open(const char *path, struct zs_input *input, struct zs_error *error);
void zs_input_close(struct zs_input *input);

#endif
