#include "trace/synthetic.h"

#include <sys/mman.h>
#include <unistd.h>

void synthetic_open(struct synthetic *trace, uint64_t seed, bool memory, uint64_t ring_bytes)
{
    struct zs_error error;
    *trace = (struct synthetic){.fd = memfd_create("trace", 0), .memory = memory, .random = seed};
    struct zs_writer_options options = {
        .fd = trace->fd, .name = "synthetic", .memory = memory, .ring_bytes = ring_bytes};
    assert_ok(zs_writer_open(&options, &trace->writer, &error));
    zs_writer_begin(trace->writer, "test");
    zs_writer_add_module(trace->writer, &(struct zs_trace_module){.path = "[anon]"}, NULL);
    for (int i = 0; i < SYNTHETIC_THREADS; i++)
        zs_writer_add_thread(trace->writer, &(struct zs_trace_thread){.pid = 7, .tid = 7 + i});
}

void synthetic_add_paths(struct synthetic *trace, size_t count)
{
    static struct zs_access_plan plan;
    struct zs_insn insns[UINT8_MAX];
    size_t longest = trace->memory ? ZS_PLAN_MAX_INSNS : UINT8_MAX;
    for (; count > 0; count--) {
        uint32_t first = (uint32_t)trace->first_of.count;
        size_t length = 1 + zs_random(&trace->random) % (count % 16 ? 6 : longest);
        for (uint32_t i = 0, id = first; i < length; i++, id++) {
            insns[i] = (struct zs_insn){
                .address = synthetic_address(id), .bytes = {0x8a, 0x88}, .length = 6};
            if (!trace->memory && id % 3 == 0)
                insns[i].flow = ZS_FLOW_CONDITIONAL;
            memcpy(insns[i].bytes + 2, &id, sizeof id);
            assert_true(zs_vec_push(&trace->first_of, first));
        }
        if (trace->memory)
            zs_access_plan_build(insns, length, &plan);
        struct zs_writer_path path = {
            .insns = insns, .count = length, .plan = trace->memory ? &plan : NULL};
        assert_int_equal(zs_writer_intern_path(trace->writer, &path), first);
    }
}

static uint32_t next_word(struct synthetic *trace, const struct history *history, unsigned style,
                          size_t period)
{
    uint64_t random = zs_random(&trace->random);
    if (style < 2 && period <= history->count)
        return history->items[history->count - period].word;
    if (random % 97 == 0)
        return zs_marker_word((random >> 8) % (ZS_MARKER_GAP + 1), (uint8_t)(random >> 16));
    uint64_t previous = history->count ? history->items[history->count - 1].word : 0;
    uint64_t choices = style == 2 ? 2 : style == 3 ? 12 : UINT32_MAX;
    return (uint32_t)((previous * 31 + (random >> 24) % choices) % trace->first_of.count);
}

void synthetic_run(struct synthetic *trace, uint32_t thread, size_t count)
{
    struct history *history = &trace->threads[thread];
    size_t from = history->count;
    while (history->count < from + count) {
        unsigned style = zs_random(&trace->random) % 5;
        size_t period = 1 + zs_random(&trace->random) % (style == 0 ? 5 : 3000);
        size_t length = 1 + zs_random(&trace->random) % 5000;
        for (; length > 0 && history->count < from + count; length--) {
            struct event event = {.word = next_word(trace, history, style, period)};
            event.value = zs_random(&trace->random) >> (style == 4 ? length % 64 : 56);
            if (!zs_vec_push(history, event))
                fail();
        }
    }
    synthetic_send(trace, thread, from);
}

/* The header of the event that comes before word `index`, or 0. Gives its values, then zeros. */
static uint32_t event_before(const struct synthetic *trace, size_t index,
                             uint64_t values[ZS_EVENT_MAX_VALUES])
{
    uint64_t random = index;
    if (!trace->event_interval || zs_random(&random) % trace->event_interval)
        return 0;
    unsigned count = zs_random(&random) % (ZS_EVENT_MAX_VALUES + 1);
    for (unsigned i = 0; i < ZS_EVENT_MAX_VALUES; i++)
        values[i] = i < count ? zs_random(&random) >> index % 64 : 0;
    enum zs_event_kind kind = zs_random(&random) % ZS_EVENT_KINDS;
    return zs_event_word(kind == ZS_EVENT_TICK ? ZS_EVENT_TIME : kind, count);
}

void synthetic_send(struct synthetic *trace, uint32_t thread, size_t from)
{
    const struct history *history = &trace->threads[thread];
    size_t most = 3 + (trace->event_interval ? 1 + 2 * ZS_EVENT_MAX_VALUES : 0);
    uint32_t *words = malloc((history->count - from) * most * sizeof *words + 1), *at = words;
    for (const struct event *event = history->items + from; event < history->items + history->count;
         event++) {
        uint64_t values[ZS_EVENT_MAX_VALUES];
        uint32_t header = event_before(trace, (size_t)(event - history->items), values);
        if (header) {
            *at = header;
            memcpy(at + 1, values, zs_word_event_values(header) * sizeof *values);
            at += zs_word_event_size(header);
        }
        *at++ = event->word;
        if (trace->memory && !zs_word_is_marker(event->word)) {
            memcpy(at, &event->value, sizeof event->value);
            at += 2;
        }
    }
    if (zs_random(&trace->random) % 3) {
        zs_writer_lend(trace->writer, thread, words, (size_t)(at - words), free, words);
        return;
    }
    zs_writer_append(trace->writer, thread, words, (size_t)(at - words));
    free(words);
}

struct zs_reader *synthetic_finish(struct synthetic *trace)
{
    struct zs_error error;
    struct zs_reader *reader;
    assert_ok(zs_writer_finish(trace->writer, &error));
    assert_ok(zs_reader_open_fd(trace->fd, "synthetic", &reader, &error));
    struct zs_writer_totals totals = zs_writer_totals(trace->writer);
    assert_int_equal(totals.instructions, zs_reader_info(reader)->instructions);
    assert_int_equal(totals.bytes, zs_reader_info(reader)->file_bytes);
    return reader;
}

void synthetic_free(struct synthetic *trace)
{
    zs_writer_close(trace->writer);
    close(trace->fd);
    zs_vec_free(&trace->first_of);
    for (int i = 0; i < SYNTHETIC_THREADS; i++)
        zs_vec_free(&trace->threads[i]);
}

uint32_t synthetic_length(const struct synthetic *trace, uint32_t word)
{
    return zs_word_is_marker(word) ? 0 : word - trace->first_of.items[word] + 1;
}

uint64_t synthetic_instructions(const struct synthetic *trace, uint32_t thread)
{
    uint64_t sum = 0;
    zs_vec_each (event, &trace->threads[thread])
        sum += synthetic_length(trace, event->word);
    return sum;
}

static bool is_event(const struct synthetic *trace, const struct zs_reader *reader,
                     const struct zs_cursor *cursor, struct zs_run run, struct event event)
{
    if (run.count == 0)
        return zs_marker_word(run.marker, run.argument) == event.word;
    const struct zs_trace_info *info = zs_reader_info(reader);
    uint32_t last = run.first + run.count - 1, displacement;
    memcpy(&displacement, zs_trace_insn_bytes(info, last) + 2, sizeof displacement);
    struct zs_access accesses[ZS_ACCESS_MAX];
    return info->insns[last].address == synthetic_address(event.word) &&
           displacement == event.word &&
           zs_cursor_accesses(cursor, last, accesses) == trace->memory &&
           (!trace->memory || accesses[0].address == event.value + event.word);
}

size_t synthetic_compare(const struct synthetic *trace, uint32_t thread,
                         const struct zs_reader *reader, struct zs_cursor *cursor, size_t from,
                         uint32_t skip)
{
    const struct history *history = &trace->threads[thread];
    struct zs_run run;
    int more;
    for (; (more = zs_cursor_next(cursor, &run, NULL)) > 0; from++, skip = 0) {
        uint64_t values[ZS_EVENT_MAX_VALUES];
        uint32_t header = skip ? 0 : event_before(trace, from, values);
        if (header) {
            assert_true(run.count == 0 && run.marker == ZS_MARKER_EVENT);
            assert_int_equal(run.argument, zs_word_event_kind(header));
            assert_memory_equal(zs_cursor_event(cursor), values, sizeof values);
            assert_int_equal(zs_cursor_next(cursor, &run, NULL), 1);
        }
        if (from >= history->count ||
            run.count != synthetic_length(trace, history->items[from].word) - skip ||
            !is_event(trace, reader, cursor, run, history->items[from]))
            fail_msg("thread %u differs at word %zu", thread, from);
    }
    assert_int_equal(more, 0);
    return from;
}
