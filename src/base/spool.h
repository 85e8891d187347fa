/* Makes any input one in which a reader can seek. */
#ifndef ZS_BASE_SPOOL_H
#define ZS_BASE_SPOOL_H

#include <stddef.h>

#include "base/error.h"

#define ZS_SPOOL_HEAD 256

/* Sets `seekable` to a new descriptor: of the same file if `fd` is a regular one, and otherwise of
 * an unnamed temporary copy, at offset 0. First `check` sees the input's first ZS_SPOOL_HEAD bytes,
 * or all if there are fewer, and may refuse it: input of another kind may be endless. */
int zs_spool(int fd, const char *name,
             int (*check)(void *context, const char *head, size_t size, struct zs_error *error),
             void *context, int *seekable, struct zs_error *error);

#endif
