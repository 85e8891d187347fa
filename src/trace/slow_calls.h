/* Keeps only the slow calls of a trace that is limited to a function, and the totals of the rest.
 *
 * A call's words are held until it has either lasted long enough, the tracer's pauses apart, or
 * returned. All that lies between calls is dropped. */
#ifndef ZS_TRACE_SLOW_CALLS_H
#define ZS_TRACE_SLOW_CALLS_H

#include "trace/path.h"

struct zs_slow_calls_options {
    uint64_t threshold_ns;
    const struct zs_path_store *paths;
    bool memory;
    void (*keep)(void *context, uint32_t thread, const uint32_t *words, size_t count);
    void (*annotate)(void *context, const struct zs_annotation *annotation);
    void *context;
};

struct zs_slow_calls;

/* NULL when out of memory. */
struct zs_slow_calls *zs_slow_calls_new(const struct zs_slow_calls_options *options);
void zs_slow_calls_delete(struct zs_slow_calls *calls);

/* Learns the clock's rate from the annotations that give it. */
void zs_slow_calls_observe(struct zs_slow_calls *calls, const struct zs_annotation *annotation);
/* Takes whole records, markers and events. False when out of memory. */
bool zs_slow_calls_add(struct zs_slow_calls *calls, uint32_t thread, const uint32_t *words,
                       size_t count);
/* The thread has crashed, so the call that it is in is kept however short. */
void zs_slow_calls_spare(struct zs_slow_calls *calls, uint32_t thread);
bool zs_slow_calls_end_thread(struct zs_slow_calls *calls, uint32_t thread);
/* After the last thread has ended: annotates the trace, and returns how many calls were dropped. */
uint64_t zs_slow_calls_finish(struct zs_slow_calls *calls);

#endif
