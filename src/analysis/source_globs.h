/* Globs that choose source files.
 *
 * `*` matches slashes too, and a folder stands for all that is in it. A glob that starts with a
 * folder that exists here, such as `src/` or `../lib`, means that folder. Any other relative one is
 * matched against the end of a path, so `main.rs` is every file of that name. */
#ifndef ZS_ANALYSIS_SOURCE_GLOBS_H
#define ZS_ANALYSIS_SOURCE_GLOBS_H

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"

struct zs_source_glob {
    const char *text; /* as it was given */
    char *pattern;    /* for fnmatch() */
    char *anchored;   /* the same from the root, if its folder exists; or NULL */
    bool has_matched;
};

struct zs_source_globs {
    ZS_VEC(struct zs_source_glob) all;
    struct zs_map answers; /* by the address of a file's name */
};

/* Whether it lies where compilers keep their headers and standard libraries. */
bool zs_is_toolchain_file(const char *file);

/* `text` must outlive them. False when out of memory. */
bool zs_source_globs_add(struct zs_source_globs *globs, const char *text);
/* Whether any matches. `file` may be NULL; it must outlive them, so intern it. */
bool zs_source_globs_match(struct zs_source_globs *globs, const char *file);
/* Fails, with near matches, if a glob has matched none of the files that were tried. */
int zs_source_globs_check(const struct zs_source_globs *globs, struct zs_error *error);
void zs_source_globs_free(struct zs_source_globs *globs);

#endif
