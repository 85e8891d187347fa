/* Puts the records of several rings into order of time, holding no more than two passes' worth. */
#ifndef ZS_PERF_ORDER_H
#define ZS_PERF_ORDER_H

#include "perf/meta.h"

/* With no end of a round in this many bytes, the older half of the queue is let go. */
#define ZS_ORDER_MAX_BYTES (64 << 20)

struct zs_perf_item {
    struct zs_record record;
    uint64_t position; /* in the file; for a compressed record, that of its container */
    uint32_t event;    /* an index into zs_meta.events, or ZS_NO_EVENT */
};

/* Returns a status. The item is good only during the call. */
typedef int zs_perf_visit(void *context, const struct zs_perf_item *item, struct zs_error *error);

struct zs_order_entry {
    uint64_t time;
    uint32_t at; /* in the queue's bytes, where the position is stored and then the record */
    uint32_t event;
};

/* Set the first three fields and zero the rest. */
struct zs_order {
    const struct zs_meta *meta;
    zs_perf_visit *visit;
    void *context;
    uint64_t late; /* records that a full queue may have put on the wrong side of a mapping */

    ZS_VEC(struct zs_order_entry) entries, spare_entries;
    ZS_VEC(uint8_t) bytes, spare_bytes;
    uint64_t newest, safe;        /* the latest time so far, and that at the last round's end */
    uint64_t forced, forced_side; /* the latest time let go early; the same for non-samples */
};

/* Queues a copy of a record. One with no time is visited at once; FINISHED_ROUND also lets go of
 * the records that nothing can precede any more. */
int zs_order_push(struct zs_order *order, const struct zs_record *record, uint64_t position,
                  struct zs_error *error);
/* Lets go of all the rest. */
int zs_order_finish(struct zs_order *order, struct zs_error *error);
void zs_order_free(struct zs_order *order);

#endif
