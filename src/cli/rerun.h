/* Running a command again on the same input.
 *
 * The first run is the user's: it inherits the standard streams. What it reads from a pipe is
 * copied on the way, so a pipe that is never closed holds nothing up. */
#ifndef ZS_CLI_RERUN_H
#define ZS_CLI_RERUN_H

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

#include "process/child.h"

struct zs_rerun {
    FILE *output, *errors; /* what the latest later run wrote */

    enum { ZS_REPEAT_DEVICE, ZS_REPEAT_TERMINAL, ZS_REPEAT_FILE, ZS_REPEAT_PIPE } kind;
    off_t start;
    FILE *copy;
    int source, feed, stop, copy_errno;
    bool copying, copied_all;
    pthread_t copier;
};

/* Call before the first run, and zs_rerun_end() afterwards even if it fails. */
int zs_rerun_begin(struct zs_rerun *rerun, struct zs_error *error);
/* The streams of a later run: the input from its start, and empty files for its output. */
int zs_rerun_next(struct zs_rerun *rerun, struct zs_child_streams *streams, struct zs_error *error);
/* Empties the output files, for a first run whose output is wanted in them too. */
int zs_rerun_first(struct zs_rerun *rerun, struct zs_child_streams *streams,
                   struct zs_error *error);
/* Whether the latest run reached the end of a copy that holds only the start of the pipe. */
bool zs_rerun_ran_dry(const struct zs_rerun *rerun);
void zs_rerun_end(struct zs_rerun *rerun);

/* An unnamed, close-on-exec file in $TMPDIR, or else in /var/tmp or /tmp. */
int zs_scratch_file(FILE **file, struct zs_error *error);

#endif
