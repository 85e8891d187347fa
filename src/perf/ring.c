#include "perf/ring.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/util.h"

int zs_ring_init(struct zs_ring *ring, void *mapping, size_t mapping_size, struct zs_error *error)
{
    uint64_t size = mapping_size - ZS_PAGE_SIZE;
    if (mapping_size <= ZS_PAGE_SIZE || size & (size - 1))
        return zs_fail(error, ZS_ERR_ARGUMENT, "a ring of %zu bytes is not 1 + 2^n pages",
                       mapping_size);
    *ring = (struct zs_ring){
        .page = mapping,
        .data = (const uint8_t *)mapping + ZS_PAGE_SIZE,
        .size = size,
        .joined = malloc(ZS_RECORD_MAX_SIZE),
    };
    ring->head = ring->tail = ring->page->data_tail;
    return ring->joined ? ZS_OK : zs_fail_memory(error);
}

void zs_ring_free(struct zs_ring *ring)
{
    free(ring->joined);
    *ring = (struct zs_ring){0};
}

uint64_t zs_ring_begin(struct zs_ring *ring)
{
    /* Pairs with the kernel's barrier between writing a record and moving the head. */
    ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    return ring->size - ZS_MIN(ring->head - ring->tail, ring->size);
}

int zs_ring_next(struct zs_ring *ring, struct zs_record *record, struct zs_error *error)
{
    uint64_t waiting = ring->head - ring->tail;
    if (!waiting)
        return 0;
    /* Sizes are multiples of the header's, so a header never wraps. */
    uint64_t at = ring->tail & (ring->size - 1);
    *record = zs_record_at(ring->data + at);
    if (!record->size || record->size % ZS_RECORD_HEADER_SIZE || record->size > waiting ||
        waiting > ring->size)
        return zs_fail(error, ZS_ERR_FORMAT,
                       "the kernel's ring holds a record of %u bytes where %" PRIu64 " are waiting",
                       record->size, waiting);
    uint64_t before_end = ring->size - at;
    if (record->size > before_end) {
        memcpy(ring->joined, record->bytes, before_end);
        memcpy(ring->joined + before_end, ring->data, record->size - before_end);
        record->bytes = ring->joined;
    }
    ring->tail += record->size;
    return 1;
}

void zs_ring_end(struct zs_ring *ring)
{
    /* All reads of the records must be done before the kernel may overwrite them. */
    __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
}
