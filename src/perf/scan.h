/* Bounded reading of unaligned little-endian fields. Reading past the end gives zeros and sets
 * `overrun`, so a parser takes all its fields and checks once. */
#ifndef ZS_PERF_SCAN_H
#define ZS_PERF_SCAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct zs_scan {
    const uint8_t *at;
    size_t left;
    bool overrun;
};

static inline uint64_t zs_load_u64(const uint8_t *bytes)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint32_t zs_load_u32(const uint8_t *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* Steps over `count` items and returns the first, or NULL if they are not all there. */
static inline const uint8_t *zs_scan_take(struct zs_scan *scan, uint64_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > scan->left) {
        scan->overrun = true;
        scan->left = 0;
        return NULL;
    }
    const uint8_t *first = scan->at;
    scan->at += bytes;
    scan->left -= bytes;
    return first;
}

static inline uint64_t zs_scan_u64(struct zs_scan *scan)
{
    const uint8_t *bytes = zs_scan_take(scan, 1, sizeof(uint64_t));
    return bytes ? zs_load_u64(bytes) : 0;
}

static inline uint32_t zs_scan_u32(struct zs_scan *scan)
{
    const uint8_t *bytes = zs_scan_take(scan, 1, sizeof(uint32_t));
    return bytes ? zs_load_u32(bytes) : 0;
}

/* Takes a field of `size` bytes that holds terminated text. */
static inline const char *zs_scan_text(struct zs_scan *scan, size_t size)
{
    const uint8_t *bytes = zs_scan_take(scan, size, 1);
    if (bytes && memchr(bytes, 0, size))
        return (const char *)bytes;
    scan->overrun = true;
    return "";
}

#endif
