/* The files whose code a recording has met, and where the chosen function is in each. */
#ifndef ZS_FOLLOW_MODULES_H
#define ZS_FOLLOW_MODULES_H

#include "base/map.h"
#include "code/allocator.h"
#include "code/switch_site.h"
#include "code/unwind.h"
#include "process/memory.h"
#include "trace/writer.h"

/* What starts at an address. */
enum zs_landmark {
    ZS_LANDMARK_NONE,
    ZS_LANDMARK_ENTRY,    /* the chosen function */
    ZS_LANDMARK_RESOLVER, /* code that returns the chosen function's address */
};

struct zs_file_landmark {
    uint64_t address, size;
    enum zs_landmark kind;
};

struct zs_module_file {
    char *path;
    uint64_t device, inode;
    int64_t changed_ns;
    struct zs_image *image;         /* NULL unless it is an ELF file */
    struct zs_unwind_table *unwind; /* NULL until it is needed */
    ZS_VEC(struct zs_file_landmark) landmarks;
    ZS_VEC(uint64_t) stop_points;
    struct zs_go_runtime go;
    struct zs_allocator allocator; /* sought only for a trace with data addresses */
    /* The trace's modules for it, which all address spaces share: the first for the first place at
     * which a space has the file, and so on. */
    ZS_VEC(uint32_t) modules;
};

struct zs_modules {
    struct zs_writer *writer; /* NULL while nothing is recorded */
    const char *function;     /* or NULL */
    uint64_t entry;           /* or 0 */
    /* Where the follower wants a thread stopped: at these functions, and at this address. */
    const char *const *stop_names; /* ends with NULL; may be NULL */
    uint64_t stop_address;
    ZS_VEC(struct zs_module_file *) files;
    uint32_t space_count;
    char twin[ZS_TWIN_TEXT]; /* says that the function shares its code with another; or empty */
    bool has_go, matched, matched_stop, out_of_memory;
};

struct zs_loaded_module {
    struct zs_module_file *file;
    uint32_t index; /* as the writer knows it at this bias */
    uint64_t bias;
};

/* What one address space has loaded, now or earlier. */
struct zs_loads {
    uint32_t space; /* its number in the trace */
    ZS_VEC(struct zs_loaded_module) all;
};

/* Identifies what an executable mapping of process `pid` holds. False when out of memory. */
bool zs_modules_load(struct zs_modules *modules, struct zs_loads *loads,
                     const struct zs_memory *memory, pid_t pid, const struct zs_mapping *mapping,
                     struct zs_loaded_module *loaded);
/* Says why the chosen function was never entered. */
int zs_modules_explain_no_call(const struct zs_modules *modules, struct zs_error *error);
/* Says why no file has a function of this name. */
void zs_modules_explain_no_match(const struct zs_modules *modules, const char *name,
                                 struct zs_error *error);
void zs_modules_free(struct zs_modules *modules);

#endif
