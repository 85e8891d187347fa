/* The stream that holds a chunk's events, apart from its words. */
#ifndef ZS_TRACE_EVENT_STREAM_H
#define ZS_TRACE_EVENT_STREAM_H

#include "trace/bytes.h"
#include "trace/types.h"

/* What the encoder and the decoder both remember of a chunk so far. Zero it for each chunk. */
struct zs_event_stream {
    uint32_t words_before; /* the latest event */
    uint8_t kind;
    uint64_t latest[ZS_EVENT_KINDS][ZS_EVENT_MAX_VALUES];
};

/* An event that has been taken out of a chunk's words. */
struct zs_lifted_event {
    uint32_t words_before, instructions_before, header;
    const uint32_t *values;
};

/* Appends the stream. Changes the events. */
void zs_event_stream_write(struct zs_lifted_event *events, size_t count, struct zs_bytes *out);
/* Makes the next event the latest. One that lies beyond `word_count` words fails the span. */
void zs_event_stream_take(struct zs_event_stream *stream, uint32_t word_count,
                          struct zs_byte_span *in);

#endif
