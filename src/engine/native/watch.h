/* Runs a program natively and stops each thread as it enters and leaves an outermost call of one
 * function. Calls made inside that call, recursion included, are not reported.
 *
 * The calling thread becomes the follower and reaps every child of its process. Threads, children
 * and execs are followed; one that starts inside a call is not part of that call. Between calls a
 * thread stops at each system call, which is how new code is noticed. Inside one it does not. */
#ifndef ZS_ENGINE_NATIVE_WATCH_H
#define ZS_ENGINE_NATIVE_WATCH_H

#include "engine/native/call.h"

/* A function that is unknown or was never called is ZS_ERR_NOT_FOUND, after the program has run. */
int zs_watch(const struct zs_watch_options *options, struct zs_watch_result *result,
             struct zs_error *error);

#endif
