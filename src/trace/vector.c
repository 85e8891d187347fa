#include "trace/vector.h"

#include <string.h>

size_t zs_common_words(const uint32_t *a, const uint32_t *b, size_t most)
{
    size_t same = 0;
    for (; same + 16 <= most; same += 16) {
        __m128i differ = _mm_setzero_si128();
#pragma GCC unroll 4
        for (size_t i = same; i < same + 16; i += 4)
            differ =
                _mm_or_si128(differ, _mm_xor_si128(zs_load_vector(a + i), zs_load_vector(b + i)));
        if (_mm_movemask_epi8(_mm_cmpeq_epi8(differ, _mm_setzero_si128())) != 0xffff)
            break;
    }
    while (same < most && a[same] == b[same])
        same++;
    return same;
}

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

uint32_t zs_add_up_bytes(uint8_t *bytes, size_t count)
{
    const __m128i zero = _mm_setzero_si128();
    __m128i sums = zero;
    memset(bytes + count, 0, ZS_VECTOR_BYTES);
    for (size_t i = 0; i < count; i += ZS_VECTOR_BYTES)
        sums = _mm_add_epi64(sums, _mm_sad_epu8(zs_load_vector(bytes + i), zero));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi64(sums, _mm_srli_si128(sums, 8)));
}

/* Turns two doubled symbols, a byte each, into the two halves of the low byte. */
static inline __m128i join_symbols(__m128i pairs)
{
    __m128i joined = _mm_or_si128(_mm_srli_epi16(pairs, 1), _mm_srli_epi16(pairs, 5));
    return _mm_and_si128(joined, _mm_set1_epi16(0xff));
}

size_t zs_pair_symbols(uint8_t *symbols, size_t count)
{
    memset(symbols + count, 0, 2 * ZS_VECTOR_BYTES);
    for (size_t i = 0; i < count; i += 2 * ZS_VECTOR_BYTES) {
        __m128i low = join_symbols(zs_load_vector(symbols + i));
        __m128i high = join_symbols(zs_load_vector(symbols + i + ZS_VECTOR_BYTES));
        _mm_storeu_si128((void *)(symbols + i / 2), _mm_packus_epi16(low, high));
    }
    return (count + 1) / 2;
}
