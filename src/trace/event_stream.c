#include "trace/event_stream.h"

#include <string.h>

enum { KIND_SHIFT = 4 }; /* the count of values is below the kind */

void zs_event_stream_put(struct zs_event_stream *stream, uint32_t words_before, uint32_t header,
                         const void *values, struct zs_bytes *out)
{
    unsigned count = zs_word_event_values(header);
    uint8_t *at = zs_bytes_reserve(out, (2 + (size_t)count) * ZS_NUMBER_MAX_SIZE);
    if (!at)
        return;
    stream->kind = (uint8_t)zs_word_event_kind(header);
    at = zs_number_encode(at, words_before - stream->words_before);
    at = zs_number_encode(at, (unsigned)stream->kind << KIND_SHIFT | count);
    stream->words_before = words_before;
    uint64_t *latest = stream->latest[stream->kind];
    for (unsigned i = 0; i < count; i++) {
        uint64_t value;
        memcpy(&value, (const uint8_t *)values + i * sizeof value, sizeof value);
        at = zs_number_encode(at, zs_zigzag(value - latest[i]));
        latest[i] = value;
    }
    memset(latest + count, 0, (ZS_EVENT_MAX_VALUES - count) * sizeof *latest);
    out->count = (size_t)(at - out->items);
}

void zs_event_stream_take(struct zs_event_stream *stream, uint32_t word_count,
                          struct zs_byte_span *in)
{
    stream->words_before += (uint32_t)zs_span_number(in, word_count - stream->words_before);
    unsigned head = (unsigned)zs_span_number(in, (ZS_EVENT_KINDS << KIND_SHIFT) - 1);
    unsigned count = head & ZS_EVENT_MAX_VALUES;
    stream->kind = (uint8_t)(head >> KIND_SHIFT);
    uint64_t *latest = stream->latest[stream->kind];
    for (unsigned i = 0; i < count; i++)
        latest[i] += zs_unzigzag(zs_span_number(in, UINT64_MAX));
    memset(latest + count, 0, (ZS_EVENT_MAX_VALUES - count) * sizeof *latest);
}
