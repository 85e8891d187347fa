/* Leads from a thread that has stopped anywhere in our code back to the program's own state, at an
 * instruction boundary. It never has to run the thread to get there. */
#ifndef ZS_ENGINE_RECOMPILE_RECOVER_H
#define ZS_ENGINE_RECOMPILE_RECOVER_H

#include "engine/recompile/buffer.h"

/* Rewrites `registers`, and passes all that the thread has run to the trace. False if the thread
 * is not where our code can have put it. */
bool zs_recover(struct zs_code_cache *cache, struct zs_buffer *buffer,
                struct user_regs_struct *registers);

#endif
