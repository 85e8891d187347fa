/* Starting a command, held just before its exec so that counters or a tracer can be set on it.
 *
 *     struct zs_child child;
 *     ZS_TRY(zs_child_start(&child, argv, NULL, error));
 *     int status = attach_to(child.pid, error);
 *     if (status == ZS_OK) status = zs_child_release(&child, error);
 *     if (status == ZS_OK) status = zs_child_wait(&child, &wait_status, error);
 *     zs_child_close(&child);
 *
 * The program inherits the caller's signal mask, ignored signals, environment and descriptors. So
 * block signals only after starting it, ignore none, and open everything close-on-exec. */
#ifndef ZS_PROCESS_CHILD_H
#define ZS_PROCESS_CHILD_H

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"

#define ZS_CHILD_INHERIT (-1)
#define ZS_CHILD_NULL (-2) /* /dev/null */

/* Each is one of the above, or a descriptor to copy. */
struct zs_child_streams {
    int input, output, errors;
};

struct zs_child {
    pid_t pid;   /* 0 once it has been reaped; whoever reaps it by hand must set this */
    int channel; /* carries the release one way and exec's errno the other */
    const char *program;
    bool sigchld_was_ignored;
    struct rusage usage; /* once it has been waited for */
};

/* `argv` must outlive the child, and its first word is looked up on PATH. `streams` may be NULL. */
int zs_child_start(struct zs_child *child, char *const *argv,
                   const struct zs_child_streams *streams, struct zs_error *error);

/* Lets it exec, and returns once it has: zs_child_go(), then zs_child_check_exec(). */
int zs_child_release(struct zs_child *child, struct zs_error *error);

/* The two halves, for a tracer, which must handle the child's stops in between. The check blocks
 * until the child has made its exec or ended, and fails with ZS_ERR_NO_PROGRAM or
 * ZS_ERR_CANNOT_RUN. */
int zs_child_go(struct zs_child *child, struct zs_error *error);
int zs_child_check_exec(struct zs_child *child, struct zs_error *error);

/* Blocks until it ends, through any signals. */
int zs_child_wait(struct zs_child *child, int *wait_status, struct zs_error *error);
/* The same without blocking: 1 if it has ended, 0 if not yet, or a negative status. */
int zs_child_poll(struct zs_child *child, int *wait_status, struct zs_error *error);

/* Kills and reaps the child if it has not been reaped. Follows every successful start. */
void zs_child_close(struct zs_child *child);

#endif
