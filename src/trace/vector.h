/* Passes over arrays of words, in SSE2. */
#ifndef ZS_TRACE_VECTOR_H
#define ZS_TRACE_VECTOR_H

#include <emmintrin.h>

#include "trace/format.h"

static inline __m128i zs_load_vector(const void *bytes)
{
    return _mm_loadu_si128(bytes);
}

#define ZS_SHORT_COPY 32

/* zs_repeat_bytes() in words. It may overwrite ZS_SHORT_COPY of them. */
static inline void zs_repeat_words(uint32_t *at, size_t distance, size_t length)
{
    enum { PARTS = ZS_SHORT_COPY * sizeof *at / sizeof(__m128i) };
    if (length > ZS_SHORT_COPY || length > distance) {
        zs_repeat_bytes(at, distance * sizeof *at, length * sizeof *at);
        return;
    }
    __m128i parts[PARTS];
#pragma GCC unroll 8
    for (size_t i = 0; i < PARTS; i++)
        parts[i] = _mm_loadu_si128((const __m128i *)(at - distance) + i);
#pragma GCC unroll 8
    for (size_t i = 0; i < PARTS; i++)
        _mm_storeu_si128((__m128i *)at + i, parts[i]);
}

/* How many words come before the first that has both of ZS_EVENT_BITS. */
size_t zs_words_before_event(const uint32_t *words, size_t count);

#endif
