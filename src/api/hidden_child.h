/* A forked process that the caller's own code cannot notice.
 *
 * Only fork() leaves the C library usable in the child of a threaded process, but its child signals
 * its end and shows up in wait(). So a keeper stands between: a clone that shares our memory and
 * has no exit signal, which forks on our behalf and then waits. */
#ifndef ZS_API_HIDDEN_CHILD_H
#define ZS_API_HIDDEN_CHILD_H

#include <sys/types.h>

#include "base/error.h"

#define ZS_HIDDEN_CHILD_NAME "zenscope-helper"

struct zs_hidden_child {
    pid_t pid, keeper;
    void *stack;
};

/* The new process calls `run` and ends. It has default signal handling, a process group of its own,
 * and no descriptors but standard error and `fd`. */
int zs_hidden_child_start(struct zs_hidden_child *hidden_child, void (*run)(int fd), int fd,
                          struct zs_error *error);
/* Waits until both have ended. In a forked child of the caller it only frees memory. */
void zs_hidden_child_join(struct zs_hidden_child *hidden_child);

#endif
