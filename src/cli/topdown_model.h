/* topdown without counters: trace the target once, time it natively, and run the trace through the
 * pipeline model. */
#ifndef ZS_CLI_TOPDOWN_MODEL_H
#define ZS_CLI_TOPDOWN_MODEL_H

#include "cli/command.h"

/* `function` may be NULL. */
int zs_topdown_model(struct zs_invocation *call, const char *function, struct zs_error *error);

#endif
