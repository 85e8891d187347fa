/* Puts times to a walk of one thread's stack.
 *
 * System calls, the tracer's pauses and preemptions have times of their own. Instructions share
 * the time between two of those, or of the stamps, in equal parts. Times are in nanoseconds since
 * the trace began, and never go back. */
#ifndef ZS_ANALYSIS_TIMEKEEPER_H
#define ZS_ANALYSIS_TIMEKEEPER_H

#include "analysis/stacks.h"
#include "trace/clock.h"

enum zs_activity {
    ZS_COMPUTING, /* which tracing stretches */
    ZS_IN_SYSCALL,
    ZS_PREEMPTED,
    ZS_STOPPED,   /* by a signal */
    ZS_PAUSED,    /* for the tracer, which is no part of the program */
    ZS_SUSPENDED, /* of a call and never of a thread: another goroutine or coroutine runs */
    ZS_ACTIVITIES
};

/* What a run, marker or event stands for. */
struct zs_lapse {
    uint64_t start, ns;
    enum zs_activity activity;
    uint32_t syscall; /* its number, with ZS_IN_SYSCALL; else 0 */
};

struct zs_timekeeper {
    /* For the visitor. */
    uint64_t now;          /* in `enter` and `leave` */
    struct zs_lapse lapse; /* in `run`, which also gets the events that take time,
                              and with no cursor each suspension of a chosen call */

    const struct zs_stack_visitor *visitor;
    struct zs_error *error;
    const struct zs_recording *recording;
    uint64_t first_wait_ns; /* in system calls before the first instruction */
    uint64_t suspended_at;  /* the position of the latest */
    struct zs_trace_clock clock;
    struct zs_cursor *ahead;
    struct zs_moment {
        uint64_t position, start, end;
    } before, after; /* the events around the instructions at hand */
    double pace;     /* between them */
};

/* Fails, with the cause, if the trace has no clock; `purpose` is what needs one. Notes what makes
 * its times less than they seem. */
int zs_recording_check_clock(const struct zs_recording *recording, const struct zs_query *query,
                             const char *purpose, struct zs_error *error);

/* As zs_stacks_walk(), and keeps `keeper` up to date. */
int zs_timekeeper_walk(struct zs_timekeeper *keeper, struct zs_stacks *stacks, uint32_t thread,
                       uint64_t last, const struct zs_stack_visitor *visitor,
                       struct zs_error *error);

/* Walks the threads and instructions that the query keeps, with `thread` at the one at hand.
 * `keeper` may be NULL, for a walk without times. */
int zs_recording_walk(const struct zs_recording *recording, const struct zs_query *query,
                      struct zs_timekeeper *keeper, const struct zs_stack_visitor *visitor,
                      uint32_t *thread, struct zs_error *error);

/* The same over all of every thread, whatever call has been chosen. */
int zs_recording_walk_whole(const struct zs_recording *recording, struct zs_timekeeper *keeper,
                            const struct zs_stack_visitor *visitor, uint32_t *thread,
                            struct zs_error *error);

#define ZS_ACTIVITY_NAME_SIZE 24

/* The name of the system call, or "computing", "preempted" and so on. It may lie in `text`. */
const char *zs_activity_name(enum zs_activity activity, uint32_t syscall,
                             char text[ZS_ACTIVITY_NAME_SIZE]);

#endif
