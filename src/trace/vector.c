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
