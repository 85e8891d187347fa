/* The packer's passes over whole arrays, in SSE2. */
#ifndef ZS_TRACE_VECTOR_H
#define ZS_TRACE_VECTOR_H

#include <emmintrin.h>

#include "trace/format.h"

#define ZS_VECTOR_BYTES sizeof(__m128i)

static inline __m128i zs_load_vector(const void *bytes)
{
    return _mm_loadu_si128(bytes);
}

/* How many words at the start of `a` and `b` are equal. */
size_t zs_common_words(const uint32_t *a, const uint32_t *b, size_t most);
/* How many words come before the first that has both of ZS_EVENT_BITS. */
size_t zs_words_before_event(const uint32_t *words, size_t count);
/* Overwrites one vector past the bytes. */
uint32_t zs_add_up_bytes(uint8_t *bytes, size_t count);
/* Puts two doubled symbols in each byte, in place, and returns how many bytes that makes.
 * Overwrites two vectors past them. */
size_t zs_pair_symbols(uint8_t *symbols, size_t count);

#endif
