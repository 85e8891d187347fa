/* The last look before a system call or an exit takes away what translations rest on. */
#ifndef ZS_ENGINE_RECOMPILE_VET_H
#define ZS_ENGINE_RECOMPILE_VET_H

#include "follow/session.h"

/* The engine's `object_to_syscall`. */
const char *zs_vet_syscall(struct zs_task *task);
/* Truncates the trace if code in this range has changed without our seeing it. */
void zs_vet_code(const struct zs_task *task, uint64_t start, uint64_t end);

#endif
