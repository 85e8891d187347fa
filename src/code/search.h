/* Where the files of a build are kept under its id: with the system's debug files, in perf's
 * build-id cache, which `perf archive` unpacks into, and in debuginfod's. */
#ifndef ZS_CODE_SEARCH_H
#define ZS_CODE_SEARCH_H

#include <limits.h>

#include "code/image.h"

enum zs_kept_file { ZS_KEPT_CODE, ZS_KEPT_DEBUG, ZS_KEPT_VDSO, ZS_KEPT_KALLSYMS };

/* Set the first three members, of which `symfs` may be NULL, and zero the rest. */
struct zs_search {
    const struct zs_build_id *id;
    enum zs_kept_file kind;
    const char *symfs;
    size_t next;
    char path[PATH_MAX];
};

/* Sets `path` to the next such file that exists. False when there are no more. */
bool zs_search_next(struct zs_search *search);

#endif
