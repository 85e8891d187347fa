/* The engine that runs threads natively, between breakpoints. It records no instructions. */
#ifndef ZS_ENGINE_NATIVE_ENGINE_H
#define ZS_ENGINE_NATIVE_ENGINE_H

#include "engine/native/call.h"
#include "follow/session.h"

/* The session's `engine_state`, which stays the caller's. */
struct zs_native {
    const struct zs_watch_options *options;
    struct zs_watch_result result;
    bool is_glob, has_entered;
    bool has_met_other_stack; /* a call began on one that is not its thread's own */
};

/* Makes it the session's engine, to stop at `function` or, if that is NULL, at each thread's ends.
 * If the session has a sequel, the first call hands over to that. */
void zs_native_install(struct zs_native *native, struct zs_session *session, const char *function);

#endif
