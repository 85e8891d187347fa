/* A saved trace, open for the public interface. */
#ifndef ZS_API_REPLAY_H
#define ZS_API_REPLAY_H

#include <zenscope/replay.h>

#include "analysis/stacks.h"

struct zs_replay {
    char *path, *symfs;
    struct zs_input input;
    struct zs_notes notes;
    struct zs_query query;
    struct zs_traces traces; /* just one */

    struct zs_replay_summary summary;
    struct zs_replay_function *functions; /* by the program's number */
    const struct zs_replay_function **ranked;

    /* For playbacks, from the first. */
    struct zs_stacks *stacks;
    struct zs_replay_instruction *instructions; /* by id */
};

#endif
