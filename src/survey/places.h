/* Where a sampled address lies. Follows a recording's mappings, forks and execs, and gives each
 * module, thread and place in a module a number. */
#ifndef ZS_SURVEY_PLACES_H
#define ZS_SURVEY_PLACES_H

#include "base/intern.h"
#include "perf/order.h"
#include "survey/maps.h"

#define ZS_PLACES_MAX_LOCATIONS (1 << 22)
#define ZS_PLACES_MAX_MODULES (1 << 19)
#define ZS_PLACES_MAX_TASKS (1 << 22)

enum zs_origin {
    ZS_ORIGIN_UNKNOWN, /* no mapping covers it */
    ZS_ORIGIN_FILE,
    ZS_ORIGIN_VDSO,
    ZS_ORIGIN_ANONYMOUS, /* JIT code, one module a process */
    ZS_ORIGIN_KERNEL,
    ZS_ORIGIN_KERNEL_MODULE, /* or a BPF program */
};

struct zs_sampled_module {
    enum zs_origin origin;
    const char *path; /* or a name in brackets */
    struct zs_build_id build_id;
    uint64_t inode;                      /* of a file whose identity is not known; or 0 */
    const struct zs_code_source *source; /* what our recorder found out; or NULL */
    const char *jitdump; /* the path of the one that names anonymous code; or NULL */
    uint32_t pid;        /* of anonymous code; for a file, the first process that mapped it */
    uint32_t kernel;     /* for a part of the kernel, the module of the kernel itself */
    /* The kernel names a symbol and its address, which tell where it was loaded. 0 if hidden. */
    const char *anchor;
    uint64_t anchor_address;
    /* Of the recording machine; NULL if it does not say. */
    const char *hostname, *os_release;
    double recorded;     /* see zs_meta.written */
    bool has_moved_text; /* anonymous memory that took the place of its code counts as that */
    bool settled;        /* the build id and the machine have been filled in */
    struct zs_map location_of_offset;
};

struct zs_location {
    uint64_t offset; /* in the file or the vdso; for other code, the run-time address */
    uint32_t module;
    uint64_t time; /* of a sample, where that tells which generated code it was; or UINT64_MAX */
};

struct zs_sampled_thread {
    uint32_t pid, tid;
    uint32_t process;
    const char *name; /* the latest; or NULL */
    uint64_t samples;
};

struct zs_sampled_process {
    struct zs_maps space;
    uint32_t version; /* changes with the mappings, and differs between processes */
    uint32_t program; /* the first file that it mapped, or 0 */
};

#define ZS_PLACES_CACHE_BITS 14
/* Two processes stand for the kernel, and for code that no recorded mapping can cover. */
#define ZS_KERNEL_PROCESS 0
#define ZS_FOREIGN_PROCESS 1

struct zs_places {
    ZS_VEC(struct zs_sampled_module) modules;
    ZS_VEC(struct zs_location) locations;
    ZS_VEC(struct zs_sampled_thread) threads; /* in order of creation */
    struct zs_intern texts;
    struct zs_code_sources sources; /* of the recordings that have been closed */

    /* The rest is of the current recording. */
    const struct zs_meta *meta;
    uint64_t time; /* of the sample whose addresses are located; for the caller to set */
    ZS_VEC(struct zs_sampled_process) processes;
    struct zs_maps_pool pool;
    struct zs_map process_of_pid, thread_of_tid, module_of_key, binary_of_path;
    size_t binaries_indexed;
    uint32_t versions, unknown_module, kernel_module;
    struct zs_places_cached {
        uint64_t address;
        uint32_t version, location;
    } * cache;
};

/* Starts a recording, on zeroed places or after another. `meta` must last until the next. */
int zs_places_begin(struct zs_places *places, const struct zs_meta *meta, struct zs_error *error);
/* Takes over what the modules point to, so that they outlast `meta`. */
int zs_places_adopt(struct zs_places *places, struct zs_meta *meta, struct zs_error *error);
void zs_places_free(struct zs_places *places);

/* Takes note of a record that maps code or changes a task, and ignores the others. */
int zs_places_apply(struct zs_places *places, const struct zs_perf_item *item,
                    struct zs_error *error);

/* These give a number, which they add if it is new. */
int zs_places_thread(struct zs_places *places, uint32_t pid, uint32_t tid, uint32_t *thread,
                     struct zs_error *error);
int zs_places_locate(struct zs_places *places, uint32_t process, uint64_t address,
                     uint32_t *location, struct zs_error *error);

/* The file of a module, or NULL if none can be found that is known to be the recorded one. */
struct zs_image *zs_sampled_module_open(const struct zs_sampled_module *module, const char *symfs);

#endif
