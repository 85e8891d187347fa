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

static uint32_t sum_halves(__m128i sums)
{
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi64(sums, _mm_srli_si128(sums, 8)));
}

void zs_add_up_weights(uint8_t *weights, size_t count, struct zs_file_frame *frame)
{
    const __m128i zero = _mm_setzero_si128(), call = _mm_set1_epi8((char)ZS_WEIGHT_CALL);
    __m128i all = zero, calls = zero;
    memset(weights + count, 0, ZS_VECTOR_BYTES);
    for (size_t i = 0; i < count; i += ZS_VECTOR_BYTES) {
        __m128i some = zs_load_vector(weights + i);
        all = _mm_add_epi64(all, _mm_sad_epu8(some, zero));
        calls = _mm_add_epi64(calls, _mm_sad_epu8(_mm_and_si128(some, call), zero));
    }
    frame->instructions = sum_halves(all) - sum_halves(calls);
    frame->calls = sum_halves(calls) / ZS_WEIGHT_CALL;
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
