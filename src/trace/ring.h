/* Keeps the newest chunks of each thread in memory. A zeroed one, given a size, is empty. */
#ifndef ZS_TRACE_RING_H
#define ZS_TRACE_RING_H

#include "trace/output.h"

struct zs_ring_thread {
    struct zs_ring_chunk *oldest, *newest;
    uint64_t bytes, dropped_instructions;
};

struct zs_trace_ring {
    uint64_t size; /* of each thread */
    ZS_VEC(struct zs_ring_thread) threads;
    uint64_t instructions; /* that it holds */
    bool dropped;
};

/* Chunks no longer than this let a ring of `size` bytes forget a small part at a time. */
size_t zs_trace_ring_chunk_words(uint64_t size);
/* Copies a frame and its payload. False when out of memory. */
bool zs_trace_ring_add(struct zs_trace_ring *ring, uint32_t space, const uint8_t *frame);
void zs_trace_ring_write(const struct zs_trace_ring *ring, struct zs_trace_output *output);
void zs_trace_ring_free(struct zs_trace_ring *ring);

#endif
