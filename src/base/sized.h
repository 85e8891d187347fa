/* Public structures that start with their own size, so that they can grow between versions. */
#ifndef ZS_BASE_SIZED_H
#define ZS_BASE_SIZED_H

#include <stddef.h>

#include "base/error.h"

/* Copies the caller's options into ours. Fields that it lacks are zero, and those that we lack
 * must be. NULL stands for all zeros. */
int zs_sized_read(void *ours, size_t our_size, const void *theirs, struct zs_error *error);
/* Fills as much of the caller's structure as it has, and leaves its size alone. */
int zs_sized_write(void *theirs, const void *ours, size_t our_size, struct zs_error *error);

#endif
