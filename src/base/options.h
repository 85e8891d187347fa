/* Public option structures start with their own size, so that they can grow. */
#ifndef ZS_BASE_OPTIONS_H
#define ZS_BASE_OPTIONS_H

#include <stddef.h>

#include "base/error.h"

/* Copies the caller's `given` into our `size` bytes at `options`; fields that it lacks become zero.
 * ZS_ERR_ARGUMENT for NULL, an absurd size, or a field of a later version that is not zero. */
int zs_options_copy(void *options, size_t size, const void *given, struct zs_error *error);

#endif
