/* The kinds of events and annotations, and what their values mean. Trace files store these numbers.
 * A new kind, or a new value after the others, needs no new version of the format: a reader skips
 * kinds and values that it does not know, and takes missing values as 0. */
#ifndef ZS_TRACE_KINDS_H
#define ZS_TRACE_KINDS_H

#include <stdint.h>

/* An event lies between two records of a thread. Times are in ticks of the trace's clock. */
enum zs_event_kind {
    ZS_EVENT_STACK = 0,        /* rsp was loaded from elsewhere: the old rsp, the new, its owner */
    ZS_EVENT_TIME = 1,         /* the time */
    ZS_EVENT_SYSCALL = 2,      /* its start, duration, number and result, then arguments */
    ZS_EVENT_PAUSE = 3,        /* the thread waited for the tracer: the start, the duration */
    ZS_EVENT_ALLOCATE = 4,     /* address, size */
    ZS_EVENT_RELEASE = 5,      /* address, size or 0 */
    ZS_EVENT_KERNEL_WRITE = 6, /* address, size */
};

/* An annotation has no place in any thread's history, so a ring never drops one. */
enum zs_annotation_kind {
    ZS_ANNOTATION_CLOCK = 0,  /* ticks, and CLOCK_MONOTONIC in nanoseconds at that moment */
    ZS_ANNOTATION_REGION = 1, /* the address and size of the only code that was recorded */
};

#endif
