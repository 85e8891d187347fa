/* The packer's passes over whole arrays, in SSE2. */
#ifndef ZS_TRACE_VECTOR_H
#define ZS_TRACE_VECTOR_H

#include <emmintrin.h>

#include "trace/format.h"

#define ZS_VECTOR_BYTES sizeof(__m128i)

/* A word's weight is its instructions, or this for ZS_MARKER_ENTER. */
#define ZS_WEIGHT_CALL 0x80

static inline __m128i zs_load_vector(const void *bytes)
{
    return _mm_loadu_si128(bytes);
}

/* How many words at the start of `a` and `b` are equal. */
size_t zs_common_words(const uint32_t *a, const uint32_t *b, size_t most);
/* Sets the frame's totals. Overwrites one vector past the weights. */
void zs_add_up_weights(uint8_t *weights, size_t count, struct zs_file_frame *frame);
/* Puts two doubled symbols in each byte, in place, and returns how many bytes that makes.
 * Overwrites two vectors past them. */
size_t zs_pair_symbols(uint8_t *symbols, size_t count);

#endif
