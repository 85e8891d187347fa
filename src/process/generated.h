/* The files in which a process's runtime names the code that it generates, as that process sees
 * them. They stay within reach when it has ended, even if its container has too. */
#ifndef ZS_PROCESS_GENERATED_H
#define ZS_PROCESS_GENERATED_H

#include "code/listing.h"
#include "process/memory.h"

struct zs_generated {
    pid_t pid;
    char map_path[32]; /* by the pid that the process knows itself by */
    int folder_fd;     /* its /tmp, or -1 if that is ours */
    uid_t owner;       /* -1 if unknown */
    double started;    /* in seconds since 1970: an older map was left by another process */
    FILE *jitdump;     /* or NULL */
};

/* The first is for a process that is gone: it is taken to have shared our view, and to be younger
 * than `started`. The second falls back on that. */
struct zs_generated zs_generated_assume(pid_t pid, double started);
struct zs_generated zs_generated_open(pid_t pid, double started);
void zs_generated_close(struct zs_generated *generated);

/* Takes note of a mapping if it is how the runtime announces its jitdump. */
void zs_generated_offer(struct zs_generated *generated, const struct zs_mapping *mapping);
/* How long the perf map is by now. */
uint64_t zs_generated_map_size(const struct zs_generated *generated);

/* Fills an empty table from the jitdump if that has names, and sets `is_timed`; or else from the
 * perf map. */
int zs_generated_read(const struct zs_generated *generated, struct zs_symtab *table, bool *is_timed,
                      struct zs_error *error);

#endif
