/* What lies at a data address, as of one point in a trace's history. */
#ifndef ZS_ANALYSIS_OBJECTS_H
#define ZS_ANALYSIS_OBJECTS_H

#include "analysis/blocks.h"
#include "analysis/recording.h"
#include "base/intern.h"

enum zs_object_kind {
    ZS_OBJECT_UNKNOWN,
    ZS_OBJECT_GLOBAL,
    ZS_OBJECT_MODULE, /* a part of one that no symbol covers */
    ZS_OBJECT_HEAP,
    ZS_OBJECT_MAPPING,
    ZS_OBJECT_STACK,
    ZS_OBJECT_LOCAL_STORAGE,
    ZS_OBJECT_ARGUMENTS,
};

/* By enum zs_object_kind. */
extern const char *const zs_object_kind_names[];

struct zs_bounds {
    uint64_t start, end;
};

struct zs_object {
    struct zs_bounds bounds; /* addresses that are sure to have the same object; may be empty */
    uint64_t base;           /* from which offsets count: a stack's top, or a thread's FS base */
    uint64_t size;           /* 0 if it is not known */
    const char *symbol;      /* of a global, or of a variable in local storage; else NULL */
    uint32_t owner;          /* the module, the thread, or the function that allocated it */
    uint32_t stack;          /* that allocated a block */
    uint32_t site_module;    /* of the owner's call, or ZS_UNKNOWN */
    uint64_t site;           /* as objdump shows it */
    uint8_t kind;            /* enum zs_object_kind */
    bool freed;
};

struct zs_thread_areas {
    uint32_t space;
    struct zs_bounds stack; /* as far as it is known */
    uint64_t stack_top, fs_base;
    bool stack_is_whole;
};

struct zs_loaded_image {
    struct zs_bounds extent;
    uint64_t bias;
    uint32_t module; /* the program's number */
};

struct zs_space_objects {
    uint32_t living; /* of its threads */
    struct zs_blocks heap, mappings;
    ZS_VEC(uint32_t) threads;
    ZS_VEC(struct zs_loaded_image) images; /* read on first use, with the three below */
    bool has_images;
    const uint64_t *start; /* see zs_recording_start() */
    uint64_t local_storage_size;
};

struct zs_objects {
    const struct zs_recording *recording;
    struct zs_map spaces; /* a struct zs_space_objects * by number */
    struct zs_thread_areas *threads;
    uint64_t changes; /* that may give an address another object */
    bool out_of_memory;
};

/* False when out of memory. Free it either way. */
bool zs_objects_init(struct zs_objects *objects, const struct zs_recording *recording);
void zs_objects_free(struct zs_objects *objects);

/* NULL when out of memory. */
struct zs_space_objects *zs_objects_space(struct zs_objects *objects, uint32_t space);
/* The thread runs in `space` from now on. */
void zs_objects_enter(struct zs_objects *objects, uint32_t thread, uint32_t space);
/* A call of the thread put its return address at `slot`, outside what is known of its stack. */
void zs_objects_extend_stack(struct zs_objects *objects, uint32_t thread, uint64_t slot);

struct zs_object zs_objects_find(struct zs_objects *objects, uint32_t space, uint64_t address);

/* "counters", "make_node" or "thread 1 stack". NULL when out of memory, as with the next. */
const char *zs_object_name(const struct zs_object *object, struct zs_program *program,
                           struct zs_intern *texts);
/* The same with the offset of `address`; or the plain address. */
const char *zs_object_name_at(const struct zs_object *object, uint64_t address,
                              struct zs_program *program, struct zs_intern *texts);

/* "file.c:12" for a block whose call has a line; else NULL. */
const char *zs_object_allocated_at(const struct zs_object *object, struct zs_program *program);

/* The global or the part of a module at an address as objdump shows it, counted from `bias`. */
struct zs_object zs_object_in_module(struct zs_program *program, uint32_t module, uint64_t bias,
                                     uint64_t address);

#endif
