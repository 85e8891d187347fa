#include "trace/event_stream.h"

#include <string.h>

#include "trace/clock.h"
#include "trace/ticks.h"

enum { KIND_SHIFT = 4 }; /* the count of values is below the kind */

static uint64_t value_of(const struct zs_lifted_event *event, size_t index)
{
    uint64_t value = 0;
    if (index < zs_word_event_values(event->header))
        memcpy(&value, event->values + 2 * index, sizeof value);
    return value;
}

static void put_event(struct zs_event_stream *stream, const struct zs_lifted_event *event,
                      struct zs_bytes *out)
{
    unsigned count = zs_word_event_values(event->header);
    uint8_t *at = zs_bytes_reserve(out, (2 + (size_t)count) * ZS_NUMBER_MAX_SIZE);
    if (!at)
        return;
    stream->kind = (uint8_t)zs_word_event_kind(event->header);
    at = zs_number_encode(at, event->words_before - stream->words_before);
    at = zs_number_encode(at, (unsigned)stream->kind << KIND_SHIFT | count);
    stream->words_before = event->words_before;
    uint64_t *latest = stream->latest[stream->kind];
    for (unsigned i = 0; i < count; i++) {
        uint64_t value = value_of(event, i);
        at = zs_number_encode(at, zs_zigzag(value - latest[i]));
        latest[i] = value;
    }
    memset(latest + count, 0, (ZS_EVENT_MAX_VALUES - count) * sizeof *latest);
    out->count = (size_t)(at - out->items);
}

/* Turns the ticks that are worth keeping into times. */
static void choose_ticks(struct zs_lifted_event *events, size_t count)
{
    struct zs_tick_filter filter = {0};
    struct zs_lifted_event *candidate = NULL;
    for (struct zs_lifted_event *event = events; event < events + count; event++) {
        enum zs_event_kind kind = zs_word_event_kind(event->header);
        bool is_tick = kind == ZS_EVENT_TICK;
        if (!is_tick && !(ZS_TIMED_EVENTS >> kind & 1))
            continue;
        struct zs_tick start = {event->instructions_before, value_of(event, 0)};
        bool keep = is_tick
                        ? zs_tick_filter_offer(&filter, start)
                        : zs_tick_filter_anchor(&filter, start, start.time + value_of(event, 1));
        if (keep && candidate)
            candidate->header =
                zs_event_word(ZS_EVENT_TIME, zs_word_event_values(candidate->header));
        candidate = is_tick ? event : NULL;
    }
    if (candidate)
        candidate->header = zs_event_word(ZS_EVENT_TIME, zs_word_event_values(candidate->header));
}

void zs_event_stream_write(struct zs_lifted_event *events, size_t count, struct zs_bytes *out)
{
    struct zs_event_stream stream = {0};
    choose_ticks(events, count);
    for (size_t i = 0; i < count; i++)
        if (zs_word_event_kind(events[i].header) != ZS_EVENT_TICK)
            put_event(&stream, &events[i], out);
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
