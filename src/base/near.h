/* Near matches for a mistyped name, for "did you mean".
 *
 *     struct zs_near near = {.wanted = typed};
 *     for (each name) zs_near_offer(&near, name);
 *     zs_error_set(error, ZS_ERR_NOT_FOUND, "no event is named '%s'", typed);
 *     zs_near_advise(&near, error); */
#ifndef ZS_BASE_NEAR_H
#define ZS_BASE_NEAR_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define ZS_NEAR_MATCHES 3
#define ZS_NEAR_LENGTH 127 /* longer names are never near anything */

struct zs_near {
    const char *wanted;
    size_t count;
    struct {
        char name[ZS_NEAR_LENGTH + 1];
        size_t distance;
    } best[ZS_NEAR_MATCHES]; /* nearest first */
};

/* Keeps a copy of `name` if it is a few edits from the wanted one or contains it, in any case. */
void zs_near_offer(struct zs_near *near, const char *name);
/* Sets the remedy to "did you mean 'a' or 'b'?". False, with `error` alone, if nothing was near. */
bool zs_near_advise(const struct zs_near *near, struct zs_error *error);

#endif
