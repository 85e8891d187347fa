/* The threads of another process. */
#ifndef ZS_PROCESS_THREADS_H
#define ZS_PROCESS_THREADS_H

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

struct zs_tids {
    ZS_VEC(pid_t) ids; /* ascending */
};

/* Replaces the list. ZS_ERR_NOT_FOUND if there is no such process. */
int zs_tids_list(pid_t pid, struct zs_tids *tids, struct zs_error *error);
bool zs_tids_are_among(const struct zs_tids *part, const struct zs_tids *whole);

#endif
