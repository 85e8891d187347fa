/* Samples by the wall clock: of every thread at every tick, whether it runs or waits.
 *
 * No thread is stopped, and nothing needs privilege. /proc tells where a waiting thread is, and its
 * stack holds still meanwhile. The time for which a thread runs, or waits for a CPU, goes to its
 * samples of the timer; those are not stored themselves. */
#ifndef ZS_SURVEY_WALL_H
#define ZS_SURVEY_WALL_H

#include "survey/stack_dumps.h"

/* The name of the event in the file. Its periods are nanoseconds. */
#define ZS_WALL_EVENT "wall-clock"
#define ZS_WALL_MAX_FREQUENCY 1000
#define ZS_WALL_FIELDS                                                                             \
    (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD |                    \
     PERF_SAMPLE_CALLCHAIN)

/* Set the first four fields and zero the rest. */
struct zs_wall {
    struct zs_stack_dumps *dumps; /* whose samples have ZS_WALL_FIELDS and the monotonic clock */
    uint64_t period;
    zs_record_sink *sink;
    void *context;

    uint64_t running_ns, waiting_ns;
    uint64_t unreadable_ns;          /* of threads whose state this user may not see */
    uint64_t stackless_ns;           /* of threads that ran, but never long enough for the timer */
    uint64_t elapsed_ns, crowded_ns; /* the second: while the ticks had to wait for a CPU */
    struct zs_chain_ends ends;

    ZS_VEC(struct zs_wall_thread) threads;
    struct zs_map thread_of_tid;
    size_t threads_seen; /* of the places' */
    uint64_t last_tick, next_tick;
    uint64_t delay_ns, recent_delay_ns; /* our own waits for a CPU: all, and a fading sum */
    bool is_crowded;
    uint8_t room[ZS_RECORD_MAX_SIZE];
};

/* Fails, with the remedy, unless this user may see where the process waits. */
int zs_wall_check_access(pid_t tid, struct zs_error *error);

/* A sink for the records that leave `dumps`. Its context is the wall. */
int zs_wall_take(void *context, const struct zs_record *record, struct zs_error *error);
/* How long until the next tick. */
int zs_wall_timeout_ms(const struct zs_wall *wall);
/* Samples every thread if that is due. Call it just after draining the rings. */
int zs_wall_tick(struct zs_wall *wall, struct zs_error *error);
int zs_wall_finish(struct zs_wall *wall, struct zs_error *error);
void zs_wall_free(struct zs_wall *wall);

#endif
