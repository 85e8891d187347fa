/* The clock that all threads and processes of a trace share. */
#ifndef ZS_TRACE_CLOCK_H
#define ZS_TRACE_CLOCK_H

#include "trace/info.h"

struct zs_trace_clock {
    bool exists;
    bool has_failed; /* the kernel stopped trusting the time-stamp counter during the recording */
    uint64_t first_tick;
    uint64_t first_ns;  /* CLOCK_MONOTONIC when the trace began */
    uint64_t end_ns;    /* its last reading, from that beginning */
    double ns_per_tick; /* 0 if the counter was not trusted, and so not used */
};

struct zs_trace_clock zs_trace_clock_of(const struct zs_trace_info *info);
/* The same bit by bit, from a zeroed clock. It ignores annotations of other kinds. */
void zs_trace_clock_observe(struct zs_trace_clock *clock, const struct zs_annotation *annotation);

/* The time of an event, in nanoseconds since the trace began. */
uint64_t zs_trace_clock_ns(const struct zs_trace_clock *clock, uint64_t time);

/* The kinds whose first value is a time and whose second is a duration, or 0. */
#define ZS_TIMED_EVENTS                                                                            \
    (UINT64_C(1) << ZS_EVENT_TIME | UINT64_C(1) << ZS_EVENT_SYSCALL |                              \
     UINT64_C(1) << ZS_EVENT_PAUSE | UINT64_C(1) << ZS_EVENT_PREEMPTED)

#endif
