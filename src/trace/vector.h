/* The passes over arrays of words that packing and unpacking make, in SSE2. */
#ifndef ZS_TRACE_VECTOR_H
#define ZS_TRACE_VECTOR_H

#include <emmintrin.h>

#include "trace/format.h"

#define ZS_VECTOR_BYTES sizeof(__m128i)

static inline __m128i zs_load_vector(const void *bytes)
{
    return _mm_loadu_si128(bytes);
}

/* A bit for each of 16 words that is the same in `a` and `b`. */
static inline unsigned zs_equal_words(const uint32_t *a, const uint32_t *b)
{
    __m128i equal[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        equal[i] = _mm_cmpeq_epi32(zs_load_vector(a + 4 * i), zs_load_vector(b + 4 * i));
    return (unsigned)_mm_movemask_epi8(
        _mm_packs_epi16(_mm_packs_epi32(equal[0], equal[1]), _mm_packs_epi32(equal[2], equal[3])));
}

/* How many words at the start of `a` and `b` are equal. Most answers take one step, and so no
 * branch that is hard to predict. */
static inline size_t zs_common_words(const uint32_t *a, const uint32_t *b, size_t most)
{
    enum { HALF = 16, STEP = 2 * HALF };
    size_t same = 0;
    for (; same + STEP <= most; same += STEP) {
        uint32_t differ = ~(zs_equal_words(a + same, b + same) |
                            zs_equal_words(a + same + HALF, b + same + HALF) << HALF);
        if (differ)
            return same + (size_t)__builtin_ctz(differ);
    }
    while (same < most && a[same] == b[same])
        same++;
    return same;
}

#define ZS_SHORT_COPY 32

/* zs_repeat_bytes() in elements of up to 4 bytes. It may overwrite ZS_SHORT_COPY of them. */
static inline void zs_repeat_elements(void *at, size_t distance, size_t length, size_t size)
{
    if (length > ZS_SHORT_COPY || length > distance) {
        zs_repeat_bytes(at, distance * size, length * size);
        return;
    }
    __m128i *to = at;
    const __m128i *from = (const __m128i *)((uint8_t *)at - distance * size);
    __m128i parts[ZS_SHORT_COPY * sizeof(uint32_t) / ZS_VECTOR_BYTES];
#pragma GCC unroll 8
    for (size_t i = 0; i < ZS_SHORT_COPY * size / ZS_VECTOR_BYTES; i++)
        parts[i] = _mm_loadu_si128(from + i);
#pragma GCC unroll 8
    for (size_t i = 0; i < ZS_SHORT_COPY * size / ZS_VECTOR_BYTES; i++)
        _mm_storeu_si128(to + i, parts[i]);
}

/* How many words come before the first that has both of ZS_EVENT_BITS. */
size_t zs_words_before_event(const uint32_t *words, size_t count);
uint32_t zs_add_up_bytes(const uint8_t *bytes, size_t count);

#endif
