/* Counting events with perf_event.
 *
 *     struct zs_counters_options options = {.size = sizeof options,
 *                                           .events = "{cycles,instructions},page-faults"};
 *     struct zs_counters *counters;
 *     struct zs_counter_value values[3];
 *     if (zs_counters_open(&options, &counters, &error) < 0) ...
 *     zs_counters_begin(counters, &error);
 *     work();
 *     zs_counters_end(counters, values, 3, &error);
 *     zs_counters_close(counters);
 *
 * One thread at a time may use a set of counters; different sets are independent. After a fork the
 * child may read or close its copy, which goes on counting what the parent's counts. */
#ifndef ZENSCOPE_COUNTER_H
#define ZENSCOPE_COUNTER_H

#include <stddef.h>
#include <stdint.h>

#include <zenscope/error.h>

enum zs_counter_status {
    ZS_COUNTER_COUNTED = 0,      /* it was on a counter the whole time */
    ZS_COUNTER_SCALED = 1,       /* it took turns with others, and `value` is an estimate */
    ZS_COUNTER_NOT_COUNTED = 2,  /* it never ran, or what it counts cannot be believed */
    ZS_COUNTER_NOT_SUPPORTED = 3 /* this machine has no such event */
};

/* What `value` holds under the last two statuses, so that it cannot pass for a count of zero. */
#define ZS_COUNTER_NO_VALUE UINT64_MAX

/* The size of this structure never changes. Clock events count nanoseconds. */
struct zs_counter_value {
    uint64_t value; /* raw x enabled_ns / running_ns */
    uint64_t raw;
    uint64_t enabled_ns, running_ns; /* a thread's time passes only while it is on a CPU */
    uint32_t status;                 /* an enum zs_counter_status */
    uint32_t reserved;
};

enum zs_counters_flag {
    ZS_COUNTERS_PROCESS = 1 << 0,  /* every thread that the process of `pid` has now */
    ZS_COUNTERS_CHILDREN = 1 << 1, /* also the threads and processes that it starts later */
    ZS_COUNTERS_DISABLED = 1 << 2, /* start at zs_counters_enable(), not at once */
    ZS_COUNTERS_ON_EXEC = 1 << 3   /* start at its next exec */
};

struct zs_counters_options {
    size_t size;        /* sizeof(struct zs_counters_options) */
    const char *events; /* in perf's syntax: names, rHEX, pmu/terms/, :modifiers, {groups} */
    int32_t pid;        /* a thread's id, or 0 for the calling thread */
    uint32_t flags;     /* enum zs_counters_flag */
};

struct zs_counters;

/* The caller closes `*counters`. An event that the machine lacks is no failure: it reads as
 * ZS_COUNTER_NOT_SUPPORTED. A group that could never run whole is split, and if the kernel may not
 * be counted, user mode alone is; zs_counters_note() tells of both.
 *   ZS_ERR_ARGUMENT     bad options or syntax, or attributes that the kernel rejects
 *   ZS_ERR_NOT_FOUND    an unknown event (the remedy lists near matches) or process
 *   ZS_ERR_UNAVAILABLE  pmu/terms/ names a PMU or term that this machine lacks
 *   ZS_ERR_PERMISSION   the message names the gate, and the remedy the smallest fix
 *   ZS_ERR_LIMIT        over 1024 events, or out of descriptors */
ZS_API int zs_counters_open(const struct zs_counters_options *options,
                            struct zs_counters **counters, struct zs_error *error);
/* Takes NULL too. */
ZS_API void zs_counters_close(struct zs_counters *counters);

/* Events are numbered from 0 in the order in which they were named. The texts below belong to
 * `counters`, and are NULL for an index out of range. */
ZS_API size_t zs_counters_count(const struct zs_counters *counters);
ZS_API const char *zs_counters_name(const struct zs_counters *counters, size_t index);
/* Why the event will never have a value, or NULL if it can have one. */
ZS_API const char *zs_counters_reason(const struct zs_counters *counters, size_t index);
/* Sentences on how counting differs from what was asked. They have indices of their own. */
ZS_API const char *zs_counters_note(const struct zs_counters *counters, size_t index);

/* Counts are kept while disabled. Both fail only with ZS_ERR_SYSTEM. */
ZS_API int zs_counters_enable(struct zs_counters *counters, struct zs_error *error);
ZS_API int zs_counters_disable(struct zs_counters *counters, struct zs_error *error);

/* The totals so far, into `values`, which has room for `count`: ZS_ERR_ARGUMENT if that is less
 * than zs_counters_count(). A thread that counts itself alone reads hardware events with rdpmc,
 * without a system call, whenever the kernel allows it; all else takes one read() for each group.
 */
ZS_API int zs_counters_read(struct zs_counters *counters, struct zs_counter_value *values,
                            size_t count, struct zs_error *error);

/* zs_counters_end() gives what happened since the last zs_counters_begin(), scaled by the times of
 * that stretch alone. It fails as reading does, and with ZS_ERR_STATE if there was no begin. */
ZS_API int zs_counters_begin(struct zs_counters *counters, struct zs_error *error);
ZS_API int zs_counters_end(struct zs_counters *counters, struct zs_counter_value *values,
                           size_t count, struct zs_error *error);

/* Returns the event's descriptor, ready for poll() or epoll, or a negative status. It stays ours.
 * POLLHUP comes when the thread has ended. An event with a period, as in
 * "task-clock/period=1000000/", also gives POLLIN each time that so many have been counted; answer
 * it with zs_counters_read(). ZS_ERR_STATE with ZS_COUNTERS_PROCESS or ZS_COUNTERS_CHILDREN, which
 * the kernel cannot poll as one; ZS_ERR_UNAVAILABLE for an event that has a reason. */
ZS_API int zs_counters_fd(struct zs_counters *counters, size_t index, struct zs_error *error);

#endif
