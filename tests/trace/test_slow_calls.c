/* Which calls are kept, on made-up times. */
#include <string.h>

#include "base/random.h"
#include "check.h"
#include "trace/slow_calls.h"

enum { THRESHOLD = 1000, CALLS = 2000, MAX_WORDS = CALLS * 20 };

struct words {
    uint32_t items[MAX_WORDS];
    size_t count;
    uint64_t totals[ZS_ANNOTATION_MAX_VALUES], median;
};

static void keep(void *context, uint32_t thread, const uint32_t *items, size_t count)
{
    struct words *words = context;
    assert_int_equal(thread, 0);
    for (size_t i = 0; i < count; i++)
        words->items[words->count++] = items[i];
}

static void annotate(void *context, const struct zs_annotation *annotation)
{
    struct words *words = context;
    if (annotation->kind == ZS_ANNOTATION_FAST_CALLS)
        memcpy(words->totals, annotation->values, sizeof words->totals);
    if (annotation->kind == ZS_ANNOTATION_CALL_TIMES)
        words->median = annotation->values[0];
}

static void put_event(struct words *words, enum zs_event_kind kind, uint64_t time, uint64_t length)
{
    const uint64_t values[] = {time | ZS_TIME_IN_NS, length};
    unsigned count = kind == ZS_EVENT_TIME ? 1 : 2;
    words->items[words->count++] = zs_event_word(kind, count);
    memcpy(words->items + words->count, values, count * sizeof *values);
    words->count += 2 * (size_t)count;
}

static void put_call(struct words *words, uint64_t start, uint64_t own, uint64_t pause)
{
    words->items[words->count++] = zs_marker_word(ZS_MARKER_ENTER, 0);
    put_event(words, ZS_EVENT_TIME, start, 0);
    put_event(words, ZS_EVENT_PAUSE, start + own / 2, pause);
    put_event(words, ZS_EVENT_TIME, start + own + pause, 0);
    words->items[words->count++] = zs_marker_word(ZS_MARKER_LEAVE, 0);
}

static void pauses_do_not_count_however_the_words_are_split(void **state)
{
    (void)state;
    static struct words all, expected, kept;
    static const struct zs_path_store no_paths;
    uint64_t seed = 1, fast = 0, fast_ns = 0;
    for (uint64_t call = 0, start = 0; call < CALLS; call++, start += 100 * THRESHOLD) {
        uint64_t own = call * 7 % CALLS, pause = zs_random(&seed) % (50 * THRESHOLD);
        put_event(&all, ZS_EVENT_SYSCALL, start, 0);
        put_call(&all, start, own, pause);
        if (own > THRESHOLD)
            put_call(&expected, start, own, pause);
        fast += own <= THRESHOLD;
        fast_ns += own <= THRESHOLD ? own : 0;
    }
    struct zs_slow_calls *calls = zs_slow_calls_new(
        &(struct zs_slow_calls_options){THRESHOLD, &no_paths, false, keep, annotate, &kept});
    for (size_t from = 0, to = 0; from < all.count; from = to) {
        for (uint64_t items = 1 + zs_random(&seed) % 12; items > 0 && to < all.count; items--)
            to += zs_word_is_event(all.items[to]) ? zs_word_event_size(all.items[to]) : 1;
        assert_true(zs_slow_calls_add(calls, 0, all.items + from, to - from));
    }
    assert_true(zs_slow_calls_end_thread(calls, 0));
    assert_int_equal(zs_slow_calls_finish(calls), fast);
    zs_slow_calls_delete(calls);
    assert_int_equal(kept.count, expected.count);
    assert_memory_equal(kept.items, expected.items, kept.count * sizeof *kept.items);
    assert_int_equal(kept.totals[ZS_FAST_WALL_NS], fast_ns);
    assert_in_range(kept.median, 990, 1010);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pauses_do_not_count_however_the_words_are_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
