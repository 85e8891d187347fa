#include "trace/vector.h"

#include <string.h>

size_t zs_words_before_event(const uint32_t *words, size_t count)
{
    enum { STEP = 32 };
    size_t at = 0;
    for (; at + STEP <= count; at += STEP) {
        __m128i any = _mm_setzero_si128();
#pragma GCC unroll 8
        for (size_t i = at; i < at + STEP; i += 4)
            any = _mm_or_si128(any, zs_load_vector(words + i));
        /* Of sound words, only a header has the second of those bits. */
        if (_mm_movemask_ps(_mm_castsi128_ps(_mm_and_si128(any, _mm_slli_epi32(any, 1)))))
            break;
    }
    while (at < count && words[at] < ZS_EVENT_BITS)
        at++;
    return at;
}

uint32_t zs_add_up_bytes(const uint8_t *bytes, size_t count)
{
    const __m128i zero = _mm_setzero_si128();
    __m128i sums = zero;
    size_t at = 0;
    for (; at + ZS_VECTOR_BYTES <= count; at += ZS_VECTOR_BYTES)
        sums = _mm_add_epi64(sums, _mm_sad_epu8(zs_load_vector(bytes + at), zero));
    uint32_t sum = (uint32_t)_mm_cvtsi128_si32(_mm_add_epi64(sums, _mm_srli_si128(sums, 8)));
    for (; at < count; at++)
        sum += bytes[at];
    return sum;
}
