/* The things that ops compete for. The model visits ops in program order, but they execute in
 * another, so each of these answers for any time and not only for the present. */
#ifndef ZS_MODEL_RESOURCE_H
#define ZS_MODEL_RESOURCE_H

#include <stdbool.h>
#include <stdint.h>

/* Unlike fmax(), it is one instruction: no time here is ever NAN. */
static inline double zs_later(double a, double b)
{
    return a > b ? a : b;
}

#define ZS_UNIT_HORIZON 512
#define ZS_QUEUE_MAX 2048

/* A group of execution units, as a calendar of how much of each cycle is spoken for. */
struct zs_unit {
    struct zs_booking {
        uint32_t cycle;
        float used;
    } bookings[ZS_UNIT_HORIZON];
    int64_t full_from, full_until; /* saves searching the same backlog again */
};

static inline float *zs_unit_used(struct zs_unit *unit, int64_t cycle)
{
    struct zs_booking *booking = &unit->bookings[(uint64_t)cycle % ZS_UNIT_HORIZON];
    if (booking->cycle != (uint32_t)cycle)
        *booking = (struct zs_booking){.cycle = (uint32_t)cycle};
    return &booking->used;
}

/* Books `cycles` of the whole group, and returns the earliest start from `ready` on. */
static inline double zs_unit_book(struct zs_unit *unit, double ready, float cycles)
{
    const float full = 0.999F;
    int64_t wanted = (int64_t)ready, cycle = wanted;
    float *used = zs_unit_used(unit, cycle);
    if (*used >= full) {
        if (cycle >= unit->full_from && cycle < unit->full_until)
            cycle = unit->full_until;
        else
            unit->full_from = cycle;
        while (*(used = zs_unit_used(unit, cycle)) >= full)
            cycle++;
        unit->full_until = cycle;
        ready = (double)cycle;
    }
    for (*used += cycles; *used > 1;) {
        float excess = *used - 1;
        *used = 1;
        used = zs_unit_used(unit, ++cycle);
        *used += excess;
    }
    return ready;
}

/* Entries that are given back in the order in which they were taken. */
struct zs_queue {
    double freed[ZS_QUEUE_MAX];
    uint32_t size, next;
};

/* When the next entry can be taken. */
static inline double zs_queue_opening(const struct zs_queue *queue)
{
    return queue->freed[queue->next];
}

static inline void zs_queue_take(struct zs_queue *queue, double until)
{
    queue->freed[queue->next] = until;
    queue->next = queue->next + 1 == queue->size ? 0 : queue->next + 1;
}

/* Entries that are given back in any order: a heap with the earliest on top. */
struct zs_pool {
    double freed[ZS_QUEUE_MAX];
    uint32_t size;
};

static inline double zs_pool_opening(const struct zs_pool *pool)
{
    return pool->freed[0];
}

static inline void zs_pool_take(struct zs_pool *pool, double until)
{
    uint32_t at = 0;
    for (uint32_t child = 1; child < pool->size; child = 2 * at + 1) {
        child += (child + 1 < pool->size) & (pool->freed[child + 1] < pool->freed[child]);
        if (pool->freed[child] >= until)
            break;
        pool->freed[at] = pool->freed[child];
        at = child;
    }
    pool->freed[at] = until;
}

#endif
