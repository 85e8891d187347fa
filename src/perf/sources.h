/* What zenscope's recorder found out about mapped code while its processes lived, and a reader
 * cannot find out later. It is a feature section of our own, which perf passes over. */
#ifndef ZS_PERF_SOURCES_H
#define ZS_PERF_SOURCES_H

#include "base/map.h"
#include "perf/record.h"

/* A file, or the generated code of one process. */
struct zs_code_source {
    char *path;   /* as its mappings give it; empty for generated code */
    uint64_t key; /* see zs_code_source_key(); for generated code, the pid */
    /* A file that is overwritten keeps its key, so this says from when it was this one, in the
     * recording's time. For generated code, when the process started, in nanoseconds since 1970. */
    uint64_t since;
    struct zs_build_id identity; /* empty if the file could not be found */

    /* Those that were sampled, if a reader could not find them by itself. */
    struct zs_symtab names;
    uint64_t bias; /* added to an offset in the file, gives its address in `names` */
    bool is_timed; /* their `since` is in the recording's time */

    struct zs_image *image;          /* held only by the recorder; or NULL */
    struct zs_code_source *namesake; /* an earlier one with this path and key */
};

/* A zeroed one is empty. */
struct zs_code_sources {
    ZS_VEC(struct zs_code_source *) all;
    struct zs_map by_hash;
};

/* Tells apart the files that have had one path. */
uint64_t zs_code_source_key(const struct zs_mmap_record *mapping);

/* NULL when out of memory. */
struct zs_code_source *zs_code_sources_add(struct zs_code_sources *sources, const char *path,
                                           uint64_t key, uint64_t since);
/* The latest as of `time`, or else the earliest; or NULL. */
struct zs_code_source *zs_code_sources_find(const struct zs_code_sources *sources, const char *path,
                                            uint64_t key, uint64_t time);
void zs_code_sources_free(struct zs_code_sources *sources);

#endif
