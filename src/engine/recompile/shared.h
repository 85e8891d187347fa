/* Memory that is mapped both in a traced process and here. The process is left with no descriptor
 * for it, and does not pass it on to its children. */
#ifndef ZS_ENGINE_RECOMPILE_SHARED_H
#define ZS_ENGINE_RECOMPILE_SHARED_H

#include "follow/codemap.h"
#include "process/inject.h"

#define ZS_HUGE_PAGE_SIZE (UINT64_C(2) << 20)

struct zs_window {
    uint8_t *view; /* followed by a page of private memory */
    uint64_t address, size;
    uint64_t offset; /* in the file */
};

struct zs_shared {
    int fd;
    uint64_t gadget;
    uint64_t their_fd;                /* while it is being opened again */
    uint64_t used, size;              /* of the file */
    uint64_t anchor;                  /* the process's mapping of the page at `used` */
    uint64_t lowest;                  /* windows with no place of their own go below this */
    ZS_VEC(struct zs_window) windows; /* our own mappings */
    ZS_VEC(struct zs_range) ranges;   /* all that we have mapped in the process */
};

/* zs_shared_close() may follow a failure too. */
int zs_shared_open(struct zs_shared *shared, struct zs_injector *injector, struct zs_error *error);
void zs_shared_close(struct zs_shared *shared);

/* A place for `size` bytes within `reach`, as far from the program's mappings as may be: what it
 * frees it may want again, and its heap and its mappings grow. 0 if there is none. */
uint64_t zs_shared_choose_place(const struct zs_shared *shared, const struct zs_memory *memory,
                                struct zs_range reach, uint64_t size);
/* Adds a window, at or just above `address` unless that is 0. It is code or else data for the
 * process. */
int zs_shared_map(struct zs_shared *shared, struct zs_injector *injector, uint64_t address,
                  uint64_t size, bool code, struct zs_window *window, struct zs_error *error);
/* Lets a process have the memory of one that has ended. Each window that it needs is mapped between
 * these two; the second follows a failure too, if the first has succeeded. */
int zs_shared_reopen_begin(struct zs_shared *shared, struct zs_injector *injector,
                           struct zs_error *error);
int zs_shared_map_again(struct zs_shared *shared, struct zs_injector *injector, uint64_t address,
                        bool code, struct zs_window *window, struct zs_error *error);
int zs_shared_reopen_end(struct zs_shared *shared, struct zs_injector *injector,
                         struct zs_error *error);
/* The bytes that are in use. */
uint64_t zs_shared_footprint(const struct zs_shared *shared);
/* Maps a page of one of our own descriptors. Returns 0 if the process is not allowed to. */
uint64_t zs_shared_map_ours(struct zs_shared *shared, struct zs_injector *injector, int fd);
/* Takes it all out of the process again. */
void zs_shared_unmap(struct zs_shared *shared, struct zs_injector *injector);

static inline struct zs_window zs_window_part(const struct zs_window *whole, uint64_t address,
                                              uint64_t size)
{
    uint64_t into = address - whole->address;
    return (struct zs_window){whole->view + into, address, size, whole->offset + into};
}

/* Asks for a huge page at this aligned address of a large window. The kernel may decline. */
void zs_window_use_huge_page(const struct zs_window *window, uint64_t address);

bool zs_shared_overlaps(const struct zs_shared *shared, uint64_t start, uint64_t end);

#endif
