/* The tracer's main loop: waits for stops and requests, and decides when the recording ends. */
#ifndef ZS_FOLLOW_LOOP_H
#define ZS_FOLLOW_LOOP_H

#include "follow/session.h"

/* Returns once no task is left and, if the root was launched, once that has ended. */
void zs_session_run(struct zs_session *session);

#endif
