/* What lets the format grow: facts that a reader skips, shared modules, events, and limits. */
#include "base/util.h"
#include "trace/clock.h"
#include "trace/facts.h"
#include "trace/path.h"
#include "trace/synthetic.h"

static void put_begin(struct zs_bytes *items)
{
    static const uint8_t rest[] = {0, 0, 0, 0, 0, 0, 0};
    size_t start = zs_fact_open(items, ZS_FACT_BEGIN);
    zs_bytes_put_string(items, "test");
    zs_bytes_put(items, rest, sizeof rest);
    zs_fact_close(items, start);
}

static void unknown_facts_and_fields_are_skipped(void **state)
{
    (void)state;
    uint64_t fields[200] = {7, 8, 9, 10, 11};
    struct zs_bytes items = {0};
    put_begin(&items);
    zs_fact_put(&items, 1000, fields, ZS_COUNT(fields));
    zs_fact_put(&items, ZS_FACT_THREAD, fields, ZS_COUNT(fields));
    zs_fact_put(&items, ZS_FACT_EXIT, fields, 1);

    struct zs_facts facts = {.info.version = 2}, cut = facts;
    assert_int_equal(zs_facts_read(&facts, zs_span_of(items.items, items.count)), ZS_OK);
    assert_int_equal(facts.threads.count, 1);
    assert_int_equal(facts.threads.items[0].thread.heap_start, 10);
    assert_int_equal(facts.info.wait_status, 7);
    assert_int_equal(zs_facts_read(&cut, zs_span_of(items.items, items.count - 1)), ZS_ERR_FORMAT);
    zs_facts_free(&facts);
    zs_facts_free(&cut);
    zs_bytes_free(&items);
}

static uint32_t intern_call(struct zs_writer *writer, const uint32_t modules[2],
                            const uint64_t biases[2], uint64_t variant)
{
    const struct zs_insn insns[] = {{.address = biases[0] + 0x10, .bytes = {0x90}, .length = 1},
                                    {.address = biases[1] + 0x20, .bytes = {0xc3}, .length = 1}};
    return zs_writer_intern_path(
        writer, &(struct zs_writer_path){
                    .insns = insns, .count = 2, .modules = modules, .variant = variant});
}

static void a_path_across_modules_has_the_same_ids_at_any_address(void **state)
{
    (void)state;
    static const uint64_t biases[2][2] = {{0x1000, 0x9000}, {0x77000, 0x5000}};
    struct zs_error error;
    struct synthetic trace;
    uint32_t files[2], loaded[2];
    synthetic_open(&trace, 1, false, 0);
    for (size_t i = 0; i < 2; i++)
        files[i] = zs_writer_add_module(
            trace.writer, &(struct zs_trace_module){.path = "/file", .bias = biases[0][i]}, NULL);
    /* The thread runs the path, and then again in another program. */
    for (uint32_t space = 1; space <= 2; space++) {
        for (size_t i = 0; i < 2; i++)
            loaded[i] = zs_writer_load_module(trace.writer, files[i], space, biases[space - 1][i]);
        assert_int_equal(intern_call(trace.writer, loaded, biases[space - 1], 0), 0);
        assert_int_equal(intern_call(trace.writer, loaded, biases[space - 1], 1), 2);
        zs_writer_enter_space(trace.writer, 0, space);
        zs_writer_append(trace.writer, 0, &(uint32_t){1}, 1);
    }
    struct zs_reader *reader = synthetic_finish(&trace);
    const struct zs_trace_info *info = zs_reader_info(reader);
    assert_int_equal(info->insn_count, 2);

    struct zs_cursor *cursor;
    struct zs_run run;
    assert_ok(zs_cursor_open(reader, 0, &cursor, &error));
    for (uint32_t space = 1; space <= 2; space++) {
        assert_int_equal(zs_cursor_next(cursor, &run, &error), 1);
        assert_int_equal(zs_cursor_space(cursor), space);
        for (uint32_t i = 0; i < 2; i++) {
            const struct zs_trace_insn *insn = &info->insns[run.first + i];
            assert_int_equal(insn->address - info->modules[insn->module].module.bias,
                             0x10 * (i + 1));
            assert_int_equal(zs_reader_bias(reader, space, insn->module), biases[space - 1][i]);
        }
    }
    zs_cursor_close(cursor);
    zs_reader_close(reader);
    synthetic_free(&trace);
}

/* A steady pace, which now and then changes, or stands still for a while. */
static void the_ticks_that_are_kept_place_the_others(void **state)
{
    (void)state;
    enum { TICKS = 3000, RECORDS_PER_TICK = 50, TOLERANCE = 1 << 16 };
    static uint64_t times[TICKS];
    struct zs_error error;
    struct synthetic trace;
    synthetic_open(&trace, 1, false, 0);
    synthetic_add_paths(&trace, 1);
    uint64_t pace = 100000, time = 0;
    for (size_t i = 0; i < TICKS; i++) {
        uint64_t random = zs_random(&trace.random);
        pace = random % 200 == 0 ? 50000 + random % 333333 : pace;
        times[i] = time += pace + random % 2000 + (random % 301 == 0 ? 5000000 : 0);
        zs_writer_append(trace.writer, 0, (uint32_t[RECORDS_PER_TICK]){0}, RECORDS_PER_TICK);
        zs_writer_add_event(trace.writer, 0, ZS_EVENT_TICK, &time, 1);
    }
    struct zs_reader *reader = synthetic_finish(&trace);
    struct zs_cursor *cursor;
    struct zs_run run;
    size_t kept = 0, before = 0;
    assert_ok(zs_cursor_open(reader, 0, &cursor, &error));
    zs_cursor_want_events(cursor, ZS_ALL_EVENTS);
    while (zs_cursor_next(cursor, &run, &error) > 0) {
        if (run.count)
            continue;
        size_t tick = run.position / RECORDS_PER_TICK - 1;
        assert_int_equal(run.argument, ZS_EVENT_TIME);
        assert_int_equal(zs_cursor_event(cursor)[0], times[tick]);
        for (size_t i = before + 1; i < tick; i++) {
            uint64_t placed =
                times[before] + (times[tick] - times[before]) * (i - before) / (tick - before);
            assert_in_range(placed + TOLERANCE + 1 - times[i], 0, 2 * TOLERANCE + 2);
        }
        before = tick;
        kept++;
    }
    assert_int_equal(before, TICKS - 1);
    assert_in_range(kept, 20, TICKS / 20);
    zs_cursor_close(cursor);
    zs_reader_close(reader);
    synthetic_free(&trace);
}

static void a_clock_that_failed_says_so_and_keeps_its_good_rate(void **state)
{
    (void)state;
    const struct zs_annotation readings[] = {{ZS_ANNOTATION_CLOCK, {1000, 500}, ""},
                                             {ZS_ANNOTATION_CLOCK, {4000, 1500}, ""},
                                             {ZS_ANNOTATION_CLOCK, {4001, 9500, true}, ""}};
    struct zs_trace_clock clock =
        zs_trace_clock_of(&(struct zs_trace_info){.annotations = readings, .annotation_count = 3});
    assert_true(clock.exists && clock.has_failed);
    assert_in_range(zs_trace_clock_ns(&clock, 7000), 1999, 2000);
    assert_int_equal(zs_trace_clock_ns(&clock, 2500 | ZS_TIME_IN_NS), 2000);
    assert_int_equal(zs_trace_clock_ns(&clock, 3), 0);
}

static void what_was_recorded_outlasts_lack_of_memory(void **state)
{
    (void)state;
    struct synthetic trace;
    synthetic_open(&trace, 1, false, 0);
    synthetic_add_paths(&trace, 30);
    synthetic_run(&trace, 0, 1000);
    zs_writer_end_thread(trace.writer, 0);
    zs_writer_drain(trace.writer);
    uint64_t recorded = synthetic_instructions(&trace, 0);
    zs_writer_fail_memory(trace.writer);
    synthetic_run(&trace, 0, 1000);
    struct zs_reader *reader = synthetic_finish(&trace);
    assert_int_equal(zs_reader_info(reader)->instructions, recorded);
    assert_int_equal(zs_reader_info(reader)->reason_count, 1);
    assert_string_equal(zs_reader_info(reader)->reasons[0].name, "memory");
    zs_reader_close(reader);
    synthetic_free(&trace);
}

/* The ids start near their end, since using them all up takes gigabytes. */
static void a_full_store_refuses_only_new_paths(void **state)
{
    (void)state;
    struct zs_path_store *store = calloc(1, sizeof *store);
    const struct zs_path_home homes[ZS_PATH_IDS_PER_HINT] = {0};
    struct zs_insn insns[ZS_PATH_IDS_PER_HINT];
    for (size_t i = 0; i < ZS_COUNT(insns); i++)
        insns[i] = (struct zs_insn){.address = i, .bytes = {0x90}, .length = 1};
    struct zs_path_source source = {.insns = insns, .homes = homes, .count = ZS_COUNT(insns)};
    uint32_t first, again;
    store->id_count = ZS_TRACE_MAX_IDS - ZS_COUNT(insns);
    assert_int_equal(zs_path_store_intern(store, &source, &first), ZS_OK);
    assert_int_equal(zs_path_store_intern(store, &source, &again), ZS_OK);
    assert_int_equal(again, first);
    source.count = 1;
    assert_int_equal(zs_path_store_intern(store, &source, &again), ZS_ERR_LIMIT);
    zs_path_store_free(store);
    free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_facts_and_fields_are_skipped),
        cmocka_unit_test(a_path_across_modules_has_the_same_ids_at_any_address),
        cmocka_unit_test(the_ticks_that_are_kept_place_the_others),
        cmocka_unit_test(a_clock_that_failed_says_so_and_keeps_its_good_rate),
        cmocka_unit_test(what_was_recorded_outlasts_lack_of_memory),
        cmocka_unit_test(a_full_store_refuses_only_new_paths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
