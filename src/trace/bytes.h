/* The numbers and strings of the trace format, written to and read from memory. A failure sticks
 * to the buffer or the span, so that a caller checks once, after a whole item. */
#ifndef ZS_TRACE_BYTES_H
#define ZS_TRACE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ZS_NUMBER_MAX_SIZE 10

/* A zeroed one is empty. */
struct zs_bytes {
    uint8_t *items;
    size_t count, capacity;
    bool failed; /* out of memory */
};

/* Makes room after the last byte, without counting it. NULL on failure. */
uint8_t *zs_bytes_reserve(struct zs_bytes *bytes, size_t size);
void zs_bytes_put(struct zs_bytes *bytes, const void *data, size_t size);
void zs_bytes_put_number(struct zs_bytes *bytes, uint64_t number);
void zs_bytes_put_string(struct zs_bytes *bytes, const char *string);
void zs_bytes_free(struct zs_bytes *bytes);

/* Fills `size` bytes at `at` by continuing the `distance` bytes before it, over and over. */
void zs_repeat_bytes(void *at, size_t distance, size_t size);

/* LEB128. Returns the end of what it wrote. */
static inline uint8_t *zs_number_encode(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

/* Moves the sign of a difference to the lowest bit, so that a small one is a small number. */
static inline uint64_t zs_zigzag(uint64_t difference)
{
    return difference << 1 ^ (uint64_t)((int64_t)difference >> 63);
}

static inline uint64_t zs_unzigzag(uint64_t number)
{
    return number >> 1 ^ -(number & 1);
}

struct zs_byte_span {
    const uint8_t *at, *end;
    bool failed; /* it ended early or held a bad value; it is then empty, and yields zeros */
};

static inline struct zs_byte_span zs_span_of(const uint8_t *data, size_t size)
{
    return (struct zs_byte_span){.at = data, .end = size ? data + size : data};
}

static inline void zs_span_fail(struct zs_byte_span *span)
{
    span->at = span->end;
    span->failed = true;
}

/* NULL on failure. */
static inline const uint8_t *zs_span_take(struct zs_byte_span *span, size_t size)
{
    if (span->failed || size > (size_t)(span->end - span->at)) {
        zs_span_fail(span);
        return NULL;
    }
    const uint8_t *start = span->at;
    span->at += size;
    return start;
}

/* A number above `most` is a failure. */
uint64_t zs_span_number(struct zs_byte_span *span, uint64_t most);
/* Points into the span. "" on failure. */
const char *zs_span_string(struct zs_byte_span *span);

#endif
