/* The kinds of events and annotations, and what their values mean. Trace files store these numbers.
 * A new kind, or a new value after the others, needs no new version of the format: a reader skips
 * kinds and values that it does not know, and takes missing values as 0. */
#ifndef ZS_TRACE_KINDS_H
#define ZS_TRACE_KINDS_H

#include <stdint.h>

/* A time is a value of the time-stamp counter. With this bit, it and the duration that follows it
 * are in nanoseconds of CLOCK_MONOTONIC. trace/clock.h converts both kinds. */
#define ZS_TIME_IN_NS (UINT64_C(1) << 63)

/* An event lies between two records of a thread. */
enum zs_event_kind {
    ZS_EVENT_STACK = 0,   /* a change of stack: a struct zs_switch of trace/contexts.h */
    ZS_EVENT_TIME = 1,    /* the time */
    ZS_EVENT_SYSCALL = 2, /* after its instruction; see below */
    ZS_EVENT_PAUSE = 3,   /* the thread waited for the tracer: the start, the duration */
    ZS_EVENT_PREEMPTED =
        4, /* it could have run, but had no CPU: the same, then 1 if a signal stopped it */
    ZS_EVENT_TICK = 5, /* never stored: a time that the packer keeps only where the pace changes */
    ZS_EVENT_KERNEL_WRITE = 6, /* address, size */
};

/* The values of ZS_EVENT_SYSCALL. It has six arguments in a trace with data addresses, and else two
 * for a futex and none for the rest. A call that is interrupted and restarted has two events. */
enum {
    ZS_SYSCALL_START,
    ZS_SYSCALL_DURATION,
    ZS_SYSCALL_NUMBER,
    ZS_SYSCALL_RESULT,
    ZS_SYSCALL_ARGUMENTS,
    ZS_SYSCALL_FUTEX_VALUES = ZS_SYSCALL_ARGUMENTS + 2,
    ZS_SYSCALL_MAX_VALUES = ZS_SYSCALL_ARGUMENTS + 6,
};

/* An annotation has no place in any thread's history, so a ring never drops one. */
enum zs_annotation_kind {
    ZS_ANNOTATION_CLOCK = 0,  /* a time, CLOCK_MONOTONIC then, and whether the counter has failed */
    ZS_ANNOTATION_REGION = 1, /* the address and size of the only code that was recorded */
    /* With data addresses: a program starts. The text is a hash of its environment. */
    ZS_ANNOTATION_START = 7,
    ZS_ANNOTATION_NOTE = 8, /* the text says what part of the run was asked for */
    /* Only the slow calls were kept. Their times are in nanoseconds, less the tracer's pauses. */
    ZS_ANNOTATION_FAST_CALLS = 9,
    ZS_ANNOTATION_CALL_TIMES = 10, /* of all: the median, and percentiles 90, 99 and 99.9 */
    ZS_ANNOTATION_CALL_RANK = 11, /* a kept call's first time; the dropped ones that began before */
    /* Of the system call that a thread was in when tracing began, outermost first. */
    ZS_ANNOTATION_FIRST_FRAME = 12,
};

/* The address is as objdump shows it. */
enum zs_first_frame_value { ZS_FRAME_THREAD, ZS_FRAME_MODULE, ZS_FRAME_ADDRESS };

enum zs_fast_calls_value {
    ZS_FAST_THRESHOLD_NS,
    ZS_FAST_CALLS, /* that were dropped, and then their totals */
    ZS_FAST_INSTRUCTIONS,
    ZS_FAST_WALL_NS,
    ZS_FAST_KEPT_CALLS, /* kept before they proved slow: suspended, crashed or too large */
    ZS_FAST_RANKS_ARE_ESTIMATES,
};

enum zs_start_value {
    ZS_START_SPACE,
    ZS_START_STACK,        /* rsp, once the tracer has aligned it */
    ZS_START_KERNEL_STACK, /* rsp, as the kernel left it */
    ZS_START_STRINGS,      /* of the arguments and then of the environment */
    ZS_START_STRINGS_END,
    ZS_START_HEAP,
};

#endif
