/* A set of strings, each stored once, so that equal texts have equal pointers. A zeroed one is
 * empty. */
#ifndef ZS_BASE_INTERN_H
#define ZS_BASE_INTERN_H

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"

struct zs_intern {
    struct zs_map by_hash;
    ZS_VEC(char *) texts;
};

/* The stored copy, good until the set is freed, or NULL when out of memory. */
const char *zs_intern(struct zs_intern *set, const char *text);
const char *zs_intern_format(struct zs_intern *set, const char *format, ...) ZS_PRINTF(2);
void zs_intern_free(struct zs_intern *set);

#endif
