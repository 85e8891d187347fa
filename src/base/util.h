/* Arithmetic and clock helpers too small for a file each. */
#ifndef ZS_BASE_UTIL_H
#define ZS_BASE_UTIL_H

#include <stdint.h>
#include <time.h>

#define ZS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ZS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define ZS_MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for qsort. */
#define ZS_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define ZS_PAGE_SIZE UINT64_C(4096)
#define ZS_CACHE_LINE_SIZE 64

/* `unit` is a power of two. */
static inline uint64_t zs_align_down(uint64_t value, uint64_t unit)
{
    return value & ~(unit - 1);
}

static inline uint64_t zs_align_up(uint64_t value, uint64_t unit)
{
    return zs_align_down(value + unit - 1, unit);
}

static inline double zs_seconds_of(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Since 1970, by the clock that files' times follow. */
static inline double zs_wall_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return zs_seconds_of(now);
}

/* The monotonic clock. */
static inline uint64_t zs_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
