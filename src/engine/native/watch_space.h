/* Where the watched function is in one address space. */
#ifndef ZS_ENGINE_NATIVE_WATCH_SPACE_H
#define ZS_ENGINE_NATIVE_WATCH_SPACE_H

#include "code/image.h"
#include "process/memory.h"

struct zs_watch_file {
    uint64_t device, inode;
    ZS_VEC(struct zs_symbol) matches;
};

/* Each file is searched once, however many processes map it. */
struct zs_watch_files {
    const char *function;
    ZS_VEC(struct zs_watch_file) files;
    ZS_VEC(struct zs_image *) images; /* one for each file */
    bool matched;
};

struct zs_watch_entry {
    uint64_t address, inode;
    bool is_resolver;
    uint8_t first_byte;
};

/* The kernel's struct sigaction. */
struct zs_watch_action {
    uint64_t handler, flags, restorer, mask;
};

struct zs_watch_space {
    struct zs_memory memory;
    ZS_VEC(struct zs_watch_entry) entries; /* by address */
    ZS_VEC(struct zs_mapping) searched;    /* without their paths */
    uint64_t version;                      /* changes with the entries */
    /* There have been more entries than debug registers, so each starts with an int3 while
     * `planted`. This never reverts, so that an int3 already hit is still known as ours. */
    bool uses_int3, planted;
    int statm_fd;
    uint64_t pages; /* of address space, at the last search */

    size_t threads, threads_outside;
    bool needs_setup; /* it was running before we came */
    struct zs_watch_action trap_action;
};

/* A copy of `parent`, for a forked child; or, if that is NULL, one that has yet to be searched. */
int zs_watch_space_new(pid_t pid, const struct zs_watch_space *parent,
                       struct zs_watch_space **result, struct zs_error *error);
void zs_watch_space_free(struct zs_watch_space *space);

/* Drops entries that were unmapped and finds those of new executable mappings. */
int zs_watch_space_search(struct zs_watch_space *space, pid_t pid, struct zs_watch_files *files,
                          struct zs_error *error);
/* A cheap hint that something was mapped or unmapped since the last search. */
bool zs_watch_space_has_grown(const struct zs_watch_space *space);

struct zs_watch_entry *zs_watch_space_entry(const struct zs_watch_space *space, uint64_t address);
bool zs_watch_space_has_entry_in(const struct zs_watch_space *space, uint64_t start, uint64_t size);
/* Replaces a resolver with the function that it chose. */
int zs_watch_space_resolve(struct zs_watch_space *space, uint64_t resolver, uint64_t target,
                           struct zs_error *error);

/* Both do nothing unless the space uses int3. */
bool zs_watch_space_plant(struct zs_watch_space *space, bool planted);
bool zs_watch_entry_plant(const struct zs_watch_space *space, const struct zs_watch_entry *entry,
                          bool planted);

/* Says why there was no call, as ZS_ERR_NOT_FOUND. */
int zs_watch_files_explain(const struct zs_watch_files *files, struct zs_error *error);
void zs_watch_files_free(struct zs_watch_files *files);

#endif
