/* Picks the function names nearest to one that was not found. */
#ifndef ZS_CODE_SUGGEST_H
#define ZS_CODE_SUGGEST_H

#include <stddef.h>

#include "base/error.h"

enum { ZS_SUGGESTIONS = 3, ZS_SUGGESTION_SIZE = 72 };

/* Set `wanted` and zero the rest. */
struct zs_suggestions {
    const char *wanted;
    size_t count;
    struct zs_suggestion {
        size_t distance;
        char name[ZS_SUGGESTION_SIZE];
    } best[ZS_SUGGESTIONS];
};

/* Of equally near symbols, the one offered first wins. */
void zs_suggestions_offer(struct zs_suggestions *suggestions, const char *symbol);
/* Replaces the remedy of `error` with them, if there are any. */
void zs_suggestions_advise(const struct zs_suggestions *suggestions, struct zs_error *error);

#endif
