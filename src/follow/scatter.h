/* System calls that write through a list of buffers, which only the tracer can look into. */
#ifndef ZS_FOLLOW_SCATTER_H
#define ZS_FOLLOW_SCATTER_H

#include "follow/session.h"

/* For a trace with data addresses, records where the call in `task->before` put its data. */
void zs_scatter_record(struct zs_task *task, uint64_t result);

#endif
