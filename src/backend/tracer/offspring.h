/* A forked process that the caller's own code cannot notice.
 *
 * Only fork() leaves the C library usable in the child of a threaded process, but its child signals
 * its end and shows up in wait(). So a keeper stands between: a clone that shares our memory and
 * has no exit signal, which forks on our behalf and then waits. */
#ifndef ZS_BACKEND_TRACER_OFFSPRING_H
#define ZS_BACKEND_TRACER_OFFSPRING_H

#include <sys/types.h>

#include "base/error.h"

#define ZS_OFFSPRING_NAME "zenscope-helper"

struct zs_offspring {
    pid_t pid, keeper;
    void *stack;
};

/* The new process calls `run` and ends. It has default signal handling, a process group of its own,
 * and no descriptors but standard error and `fd`. */
int zs_offspring_start(struct zs_offspring *offspring, void (*run)(int fd), int fd,
                       struct zs_error *error);
/* Waits until both have ended. In a forked child of the caller it only frees memory. */
void zs_offspring_join(struct zs_offspring *offspring);

#endif
