/* The reader's side of a perf ring buffer. Mapping and unmapping it are the caller's business. */
#ifndef ZS_PERF_RING_H
#define ZS_PERF_RING_H

#include "base/error.h"
#include "perf/record.h"

struct zs_ring {
    struct perf_event_mmap_page *page;
    const uint8_t *data;
    uint64_t size;       /* of `data`; a power of two */
    uint64_t head, tail; /* the stretch being read; both only grow */
    uint8_t *joined;     /* room for a record that wraps round the end */
};

/* `mapping` is the whole writable mapping: the control page, then 2^n pages of data. */
int zs_ring_init(struct zs_ring *ring, void *mapping, size_t mapping_size, struct zs_error *error);
/* Safe on a zeroed ring. */
void zs_ring_free(struct zs_ring *ring);

/* Starts a pass over what the kernel has written so far, and returns the room that was left. The
 * kernel drops records from a full ring without a word until a later one fits, so less room than
 * one largest record means possible loss. */
uint64_t zs_ring_begin(struct zs_ring *ring);

/* 1 with the next record of the pass, 0 at its end, or ZS_ERR_FORMAT. The record's bytes are good
 * until the next call on the ring. */
int zs_ring_next(struct zs_ring *ring, struct zs_record *record, struct zs_error *error);

/* Gives the space of the records read so far back to the kernel. */
void zs_ring_end(struct zs_ring *ring);

#endif
