/* What is written is what is replayed, sought and counted. */
#include "base/map.h"
#include "trace/format.h"
#include "trace/synthetic.h"
#include "trace/tally.h"

static void compare_thread(const struct synthetic *trace, const struct zs_reader *reader,
                           uint32_t thread, size_t from)
{
    struct zs_error error;
    struct zs_cursor *cursor;
    assert_ok(zs_cursor_open(reader, thread, &cursor, &error));
    zs_cursor_want_events(cursor, trace->event_interval ? ZS_ALL_EVENTS : 0);
    assert_int_equal(synthetic_compare(trace, thread, reader, cursor, from, 0),
                     trace->threads[thread].count);
    zs_cursor_close(cursor);
}

/* The index of the word that comes after `position` instructions, and how far into it that is. */
static size_t locate(const struct synthetic *trace, uint32_t thread, uint64_t position,
                     uint32_t *skip)
{
    const struct history *history = &trace->threads[thread];
    size_t index = 0;
    for (; position > 0 && index < history->count; index++) {
        uint32_t length = synthetic_length(trace, history->items[index].word);
        if (length > position)
            break;
        position -= length;
    }
    *skip = (uint32_t)position;
    return index;
}

static void compare_seeks(struct synthetic *trace, const struct zs_reader *reader, uint32_t thread)
{
    struct zs_error error;
    struct zs_cursor *cursor;
    uint64_t total = synthetic_instructions(trace, thread);
    const uint64_t positions[] = {total + 5, zs_random(&trace->random) % (total + 1),
                                  total - total / 1000, total};
    assert_ok(zs_cursor_open(reader, thread, &cursor, &error));
    zs_cursor_want_events(cursor, ZS_ALL_EVENTS);
    for (size_t i = 0; i < sizeof positions / sizeof *positions; i++) {
        uint32_t skip;
        size_t index = locate(trace, thread, positions[i] < total ? positions[i] : total, &skip);
        assert_ok(zs_cursor_seek(cursor, positions[i], &error));
        assert_int_equal(synthetic_compare(trace, thread, reader, cursor, index, skip),
                         trace->threads[thread].count);
    }
    zs_cursor_close(cursor);
}

static uint32_t as_written(const struct zs_trace_info *info, uint32_t word)
{
    return zs_word_is_marker(word)
               ? word
               : (uint32_t)((info->insns[word].address - synthetic_address(0)) / 6);
}

static void compare_order(const struct synthetic *trace, const struct zs_trace_info *info,
                          uint32_t thread, const struct zs_tally *tally)
{
    struct zs_map orders = {0};
    for (const struct zs_pair *pair = tally->pairs; pair < tally->pairs + tally->pair_count; pair++)
        *zs_map_insert(&orders, (uint64_t)as_written(info, pair->previous) << 32 |
                                    as_written(info, pair->last)) = pair->order + 1;
    uint64_t previous = ZS_WORD_NONE, latest = 0;
    zs_vec_each (event, &trace->threads[thread]) {
        uint64_t *order = zs_map_find(&orders, previous << 32 | event->word);
        assert_true(*order == 0 || *order > latest);
        latest = *order ? *order : latest;
        *order = 0;
        previous = event->word;
    }
    zs_map_free(&orders);
}

static void compare_without_edges(const struct zs_reader *reader, struct zs_tally_options options,
                                  const struct zs_tally *whole)
{
    const struct zs_trace_info *info = zs_reader_info(reader);
    struct zs_error error;
    struct zs_tally merged;
    struct zs_map pairs = {0};
    options.without_edges = true;
    assert_ok(zs_tally_count(reader, &options, &merged, &error));
    assert_memory_equal(merged.counts, whole->counts, info->insn_count * sizeof *whole->counts);
    const struct zs_tally *both[] = {whole, &merged};
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < both[side]->pair_count; i++) {
            const struct zs_pair *pair = &both[side]->pairs[i];
            uint64_t previous = pair->previous;
            if (!zs_word_is_marker(pair->previous) && zs_flow_is_branch(info->insns[previous].flow))
                previous = ZS_WORD_NONE;
            *zs_map_insert(&pairs, previous << 32 | pair->last) +=
                side ? -pair->count : pair->count;
        }
    }
    zs_map_each (entry, &pairs)
        assert_int_equal(entry->value, 0);
    zs_map_free(&pairs);
    zs_tally_free(&merged);
}

static void compare_tally(const struct synthetic *trace, const struct zs_reader *reader,
                          uint32_t wanted, uint64_t last)
{
    struct zs_map pairs = {0};
    uint64_t *counts = calloc(trace->first_of.count, sizeof *counts), instructions = 0;
    for (uint32_t thread = 0; thread < SYNTHETIC_THREADS; thread++) {
        if (wanted != ZS_ALL_THREADS && wanted != thread)
            continue;
        uint64_t total = synthetic_instructions(trace, thread), previous = ZS_WORD_NONE;
        uint32_t skip;
        size_t index = locate(trace, thread, last && last < total ? total - last : 0, &skip);
        for (; index < trace->threads[thread].count; index++, skip = 0) {
            uint32_t word = trace->threads[thread].items[index].word;
            ++*zs_map_insert(&pairs, previous << 32 | word);
            for (uint32_t i = skip; i < synthetic_length(trace, word); i++, instructions++)
                counts[trace->first_of.items[word] + i]++;
            previous = word;
        }
    }

    const struct zs_trace_info *info = zs_reader_info(reader);
    struct zs_error error;
    struct zs_tally tally;
    struct zs_tally_options options = {.thread = wanted, .last = last};
    assert_ok(zs_tally_count(reader, &options, &tally, &error));
    assert_int_equal(tally.instructions, instructions);
    for (uint32_t id = 0; id < info->insn_count; id++)
        assert_int_equal(tally.counts[id], counts[as_written(info, id)]);
    for (const struct zs_pair *pair = tally.pairs; pair < tally.pairs + tally.pair_count; pair++)
        *zs_map_insert(&pairs, (uint64_t)as_written(info, pair->previous) << 32 |
                                   as_written(info, pair->last)) -= pair->count;
    zs_map_each (entry, &pairs)
        assert_int_equal(entry->value, 0);
    if (wanted != ZS_ALL_THREADS && last == 0)
        compare_order(trace, info, wanted, &tally);
    compare_without_edges(reader, options, &tally);
    zs_tally_free(&tally);
    zs_map_free(&pairs);
    free(counts);
}

static void round_trip(uint64_t seed, bool memory, size_t paths, size_t batches, size_t most_words)
{
    struct synthetic trace;
    const unsigned event_intervals[] = {0, 1, 7, 0, 3000};
    synthetic_open(&trace, seed, memory, 0);
    trace.event_interval = event_intervals[seed % 5];
    for (size_t i = 0; i < batches; i++) {
        synthetic_add_paths(&trace, 1 + paths / batches);
        synthetic_run(&trace, zs_random(&trace.random) % SYNTHETIC_THREADS,
                      1 + zs_random(&trace.random) % (i % 2 ? 300 : most_words));
    }
    struct zs_reader *reader = synthetic_finish(&trace);
    assert_false(zs_reader_info(reader)->truncated);
    uint64_t calls = 0;
    for (uint32_t thread = 0; thread < SYNTHETIC_THREADS; thread++) {
        compare_thread(&trace, reader, thread, 0);
        compare_seeks(&trace, reader, thread);
        zs_vec_each (event, &trace.threads[thread])
            calls += event->word >> 8 == zs_marker_word(ZS_MARKER_ENTER, 0) >> 8;
    }
    assert_int_equal(zs_reader_info(reader)->calls, calls);
    compare_tally(&trace, reader, ZS_ALL_THREADS, 0);
    compare_tally(&trace, reader, ZS_ALL_THREADS, 1 + zs_random(&trace.random) % most_words);
    compare_tally(&trace, reader, 1, 1);
    compare_tally(&trace, reader, 2, 0);
    trace.event_interval = 0; /* a cursor that wants no events sees none */
    compare_thread(&trace, reader, 0, 0);
    zs_reader_close(reader);
    synthetic_free(&trace);
}

static void short_histories_round_trip(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 20; seed++)
        round_trip(seed, seed % 2, seed * 3, 6, seed * seed * 20);
}

static void long_histories_round_trip(void **state)
{
    (void)state;
    round_trip(104, false, 20, 60, 60000);
    round_trip(102, true, 300, 4, 2 * ZS_CHUNK_WORDS);
}

/* Few words with few successors, but now and then a new successor. */
static void few_words_with_changing_successors_round_trip(void **state)
{
    (void)state;
    struct synthetic trace;
    synthetic_open(&trace, 1, false, 0);
    synthetic_add_paths(&trace, 20);
    for (size_t i = 0; i < 3 * ZS_CHUNK_WORDS; i++) {
        uint64_t random = zs_random(&trace.random);
        struct event event = {.word = (uint32_t)((random >> 32) % (random % 3000 ? 2 : 20))};
        assert_true(zs_vec_push(&trace.threads[0], event));
    }
    synthetic_send(&trace, 0, 0);
    struct zs_reader *reader = synthetic_finish(&trace);
    compare_thread(&trace, reader, 0, 0);
    zs_reader_close(reader);
    synthetic_free(&trace);
}

/* No word says what comes next here, so the repeats are far copies. */
static void a_long_loop_over_few_words_round_trips(void **state)
{
    enum { PERIOD = 1000 };
    (void)state;
    struct synthetic trace;
    synthetic_open(&trace, 1, false, 0);
    synthetic_add_paths(&trace, 20);
    for (size_t i = 0; i < 2 * ZS_CHUNK_WORDS; i++) {
        uint64_t step = i % PERIOD;
        struct event event = {.word = (uint32_t)(zs_random(&step) >> 32) % 8};
        assert_true(zs_vec_push(&trace.threads[0], event));
    }
    synthetic_send(&trace, 0, 0);
    struct zs_reader *reader = synthetic_finish(&trace);
    compare_thread(&trace, reader, 0, 0);
    zs_reader_close(reader);
    synthetic_free(&trace);
}

static void more_distinct_words_than_a_chunk_can_number(void **state)
{
    (void)state;
    for (int memory = 0; memory <= 1; memory++) {
        struct synthetic trace;
        synthetic_open(&trace, 1, memory, 0);
        trace.event_interval = 5;
        while (trace.first_of.count < ZS_CHUNK_MAX_NODES + 1000)
            synthetic_add_paths(&trace, 100);
        for (uint32_t id = 0; id < trace.first_of.count; id++)
            assert_true(zs_vec_push(&trace.threads[0], (struct event){.word = id, .value = id}));
        synthetic_send(&trace, 0, 0);
        struct zs_reader *reader = synthetic_finish(&trace);
        assert_false(zs_reader_info(reader)->truncated);
        compare_thread(&trace, reader, 0, 0);
        zs_reader_close(reader);
        synthetic_free(&trace);
    }
}

static void only_paths_that_ran_are_stored(void **state)
{
    (void)state;
    struct synthetic trace;
    synthetic_open(&trace, 1, false, 0);
    synthetic_add_paths(&trace, 5000);
    for (size_t i = 0; i < 4 * ZS_CHUNK_WORDS; i++)
        assert_true(zs_vec_push(&trace.threads[0], (struct event){.word = 1000}));
    synthetic_send(&trace, 0, 0);
    struct zs_reader *reader = synthetic_finish(&trace);
    assert_in_range(zs_reader_info(reader)->insn_count, 1, ZS_PATH_MAX_INSNS);
    assert_in_range(zs_reader_info(reader)->file_bytes, 1, 1500);
    compare_tally(&trace, reader, 0, 0);
    zs_reader_close(reader);
    synthetic_free(&trace);
}

static void a_ring_keeps_the_end_of_each_thread(void **state)
{
    (void)state;
    const uint64_t sizes[] = {1, 4096, 65536};
    for (size_t i = 0; i < 2 * sizeof sizes / sizeof *sizes; i++) {
        struct synthetic trace;
        synthetic_open(&trace, i, i % 2, sizes[i / 2]);
        synthetic_add_paths(&trace, 30);
        synthetic_run(&trace, 1, 50);
        for (int batch = 0; batch < 5; batch++)
            synthetic_run(&trace, 0, 70000);
        struct zs_reader *reader = synthetic_finish(&trace);
        const struct zs_trace_info *info = zs_reader_info(reader);
        assert_int_equal(info->reason_count, 1);
        assert_string_equal(info->reasons[0].name, "ring");
        assert_in_range(info->file_bytes, sizes[i / 2] / 2, sizes[i / 2] + 12000);
        assert_int_equal(info->threads[0].dropped + info->threads[0].instructions,
                         synthetic_instructions(&trace, 0));
        assert_int_equal(info->threads[1].dropped, 0);
        compare_thread(&trace, reader, 1, 0);

        struct zs_error error;
        struct zs_cursor *cursor;
        uint32_t skip;
        size_t index = locate(&trace, 0, info->threads[0].dropped + 1, &skip);
        assert_ok(zs_cursor_open(reader, 0, &cursor, &error));
        assert_ok(zs_cursor_seek(cursor, 1, &error));
        assert_int_equal(synthetic_compare(&trace, 0, reader, cursor, index, skip),
                         trace.threads[0].count);
        zs_cursor_close(cursor);
        zs_reader_close(reader);
        synthetic_free(&trace);
    }
}

static void a_ring_that_drops_nothing_is_complete(void **state)
{
    (void)state;
    struct synthetic trace;
    synthetic_open(&trace, 1, false, 1 << 20);
    synthetic_add_paths(&trace, 30);
    synthetic_run(&trace, 0, 100000);
    struct zs_reader *reader = synthetic_finish(&trace);
    assert_false(zs_reader_info(reader)->truncated);
    compare_thread(&trace, reader, 0, 0);
    zs_reader_close(reader);
    synthetic_free(&trace);
}

static void a_word_that_was_scribbled_on_leaves_a_gap(void **state)
{
    (void)state;
    const uint32_t bad[] = {ZS_TRACE_MAX_IDS,
                            ZS_MARKER_BIT | ZS_MARKER_WORDS,
                            UINT32_MAX,
                            0,
                            zs_event_word(ZS_EVENT_TIME, 1),
                            zs_event_word(ZS_EVENT_TIME, 1)};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        /* The last three are true words, but their values are missing. */
        struct synthetic trace;
        synthetic_open(&trace, i, i % 2, 0);
        synthetic_add_paths(&trace, 30);
        synthetic_run(&trace, 0, 1000);
        zs_writer_append(trace.writer, 0, &bad[i], 1);
        struct event gap = {.word = zs_marker_word(ZS_MARKER_GAP, 0)};
        assert_true(zs_vec_push(&trace.threads[0], gap));
        struct zs_reader *reader = synthetic_finish(&trace);
        assert_true(zs_reader_info(reader)->truncated);
        assert_string_equal(zs_reader_info(reader)->reasons[0].name, "overwritten");
        compare_thread(&trace, reader, 0, 0);
        zs_reader_close(reader);
        synthetic_free(&trace);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_histories_round_trip),
        cmocka_unit_test(long_histories_round_trip),
        cmocka_unit_test(few_words_with_changing_successors_round_trip),
        cmocka_unit_test(a_long_loop_over_few_words_round_trips),
        cmocka_unit_test(more_distinct_words_than_a_chunk_can_number),
        cmocka_unit_test(only_paths_that_ran_are_stored),
        cmocka_unit_test(a_ring_keeps_the_end_of_each_thread),
        cmocka_unit_test(a_ring_that_drops_nothing_is_complete),
        cmocka_unit_test(a_word_that_was_scribbled_on_leaves_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
