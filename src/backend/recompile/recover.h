/* Leads from a thread that has stopped anywhere in our code back to the program's own state, at an
 * instruction boundary. It never has to run the thread to get there. */
#ifndef ZS_BACKEND_RECOMPILE_RECOVER_H
#define ZS_BACKEND_RECOMPILE_RECOVER_H

#include "backend/recompile/lane.h"

/* Rewrites `registers`, and passes all that the thread has run to the trace. False if the thread
 * is not where our code can have put it. */
bool zs_recover(struct zs_cache *cache, struct zs_lane *lane, struct user_regs_struct *registers);

#endif
