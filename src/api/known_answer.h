/* Holds a backend to a routine whose path follows from its argument. */
#ifndef ZS_API_KNOWN_ANSWER_H
#define ZS_API_KNOWN_ANSWER_H

#include <zenscope/trace.h>

/* At two taken branches a trip, the first fits one window of the branch stack, and the second needs
 * several but stays under the kernel's default limit on interrupts. */
enum { ZS_KNOWN_WINDOW_TRIPS = 3, ZS_KNOWN_STITCHED_TRIPS = 40, ZS_KNOWN_MOST_TRIPS = 200 };

struct zs_known_answer {
    enum zs_backend backend; /* that made the trace */
    bool complete;
    uint64_t listed, expected; /* instructions */
    char reason[32];           /* the first, if it is truncated */
};

/* Traces until a trace is complete, `attempts` times at most, and describes the last. A wrong trace
 * is ZS_ERR_INTERNAL; one that is truncated and lists only what ran is no error. */
int zs_known_answer_trace(const struct zs_tracer_options *options, long trips, int attempts,
                          struct zs_known_answer *answer, struct zs_error *error);

#endif
