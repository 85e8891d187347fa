/* The ring, the sample parser and the ordering queue. */
#include <stdlib.h>

#include "base/util.h"
#include "check.h"
#include "perf/order.h"
#include "perf/ring.h"

static struct zs_record make_record(uint64_t *words, uint32_t type, size_t count)
{
    struct perf_event_header header = {type, PERF_RECORD_MISC_USER,
                                       (uint16_t)(count * sizeof *words)};
    memcpy(words, &header, sizeof header);
    return zs_record_at((const uint8_t *)words);
}

static void records_come_whole_round_the_end_of_a_ring(void **state)
{
    (void)state;
    enum { WORDS = ZS_PAGE_SIZE / 8, MOST = 60 };
    uint64_t *mapping = calloc(2, ZS_PAGE_SIZE), seed = 1, written = 0, seen = 0, words[MOST];
    struct perf_event_mmap_page *page = (void *)mapping;
    struct zs_ring ring;
    struct zs_record record;
    struct zs_error error;
    assert_ok(zs_ring_init(&ring, mapping, 2 * ZS_PAGE_SIZE, &error));
    for (int pass = 0; pass < 200; pass++) {
        for (size_t count; count = 2 + zs_random(&seed) % (MOST - 1),
                           page->data_head + 8 * count - page->data_tail <= ZS_PAGE_SIZE;) {
            for (size_t i = 1; i < count; i++)
                words[i] = written++;
            make_record(words, PERF_RECORD_SAMPLE, count);
            for (size_t i = 0; i < count; i++, page->data_head += 8)
                mapping[WORDS + page->data_head / 8 % WORDS] = words[i];
        }
        assert_true(zs_ring_begin(&ring) < 8 * MOST);
        while (zs_ring_next(&ring, &record, &error) > 0)
            for (struct zs_scan body = zs_record_body(&record); body.left;)
                assert_int_equal(zs_scan_u64(&body), seen++);
        zs_ring_end(&ring);
        assert_int_equal(seen, written);
    }
    mapping[WORDS + page->data_head / 8 % WORDS] = 0;
    page->data_head += 8;
    zs_ring_begin(&ring);
    assert_int_equal(zs_ring_next(&ring, &record, &error), ZS_ERR_FORMAT);
    zs_ring_free(&ring);
    free(mapping);
}

static void a_sample_with_every_field_parses_and_no_prefix_does(void **state)
{
    (void)state;
    const struct perf_event_attr attr = {
        .sample_type = (PERF_SAMPLE_CODE_PAGE_SIZE - 1) & ~PERF_SAMPLE_AUX,
        .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED,
        .branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_HW_INDEX,
        .sample_regs_user = 0x5,
        .sample_regs_intr = 0x1,
    };
    /* clang-format off */
    uint64_t words[] = {
        0, 7, 0x1234, 6ULL << 32 | 5, 99, 0xadd, 7, 8, 3, 1000, /* up to the period */
        2, 50, 11, 7, 22, 8,                                    /* a group's counters */
        2, 0xa, 0xb,                                            /* the chain */
        0xfeedULL << 32 | 4,                                    /* raw */
        1, 0, 0xf0, 0x70, 1 | 1 << 24,                          /* a branch */
        2, 0x61, 0x62, 8, 0, 8,                                 /* registers and stack */
        77, 0x142, 0, 2, 0x63, 0x9000, 0, 4096,
    };
    /* clang-format on */
    struct zs_sample sample;
    for (size_t count = 1; count < ZS_COUNT(words); count++) {
        struct zs_record cut = make_record(words, PERF_RECORD_SAMPLE, count);
        assert_false(zs_sample_parse(&attr, &cut, &sample));
    }
    struct zs_record record = make_record(words, PERF_RECORD_SAMPLE, ZS_COUNT(words));
    assert_true(zs_sample_parse(&attr, &record, &sample));
    struct zs_sample_branch branch = zs_sample_branch_at(&sample, 0);
    const uint64_t pairs[][2] = {{sample.ip, 0x1234},
                                 {sample.pid, 5},
                                 {sample.tid, 6},
                                 {sample.time, 99},
                                 {sample.address, 0xadd},
                                 {sample.cpu, 3},
                                 {sample.period, 1000},
                                 {zs_sample_counter(&sample, 1), 22},
                                 {zs_sample_frame(&sample, 1), 0xb},
                                 {zs_load_u32(sample.raw), 0xfeed},
                                 {branch.to, 0x70},
                                 {branch.mispredicted, 1},
                                 {branch.speculation, ZS_SPECULATION_WRONG_PATH},
                                 {zs_load_u64(sample.user_registers), 0x61},
                                 {sample.weight, 77},
                                 {sample.data_source, 0x142},
                                 {sample.physical_address, 0x9000},
                                 {sample.data_page_size, 4096},
                                 {zs_record_time(&attr, &record), 99},
                                 {zs_record_event_id(&attr, &record), 7}};
    for (size_t i = 0; i < ZS_COUNT(pairs); i++)
        assert_int_equal(pairs[i][0], pairs[i][1]);
}

struct arrivals {
    uint64_t count, time, position;
};

static int check_arrival(void *context, const struct zs_perf_item *item, struct zs_error *error)
{
    (void)error;
    struct arrivals *last = context;
    if (item->record.type != PERF_RECORD_SAMPLE)
        return ZS_OK;
    uint64_t time = zs_load_u64(item->record.bytes + ZS_RECORD_HEADER_SIZE);
    assert_true(time > last->time || (time == last->time && item->position > last->position));
    *last = (struct arrivals){last->count + 1, time, item->position};
    return ZS_OK;
}

/* Rings are read one after another while time goes on, so rounds overlap. */
static void rounds_come_out_in_stable_order_of_time(void **state)
{
    (void)state;
    enum { RINGS = 5, MOST = 40 };
    struct zs_meta meta = {0};
    struct zs_error error;
    struct arrivals last = {0};
    struct zs_order order = {.meta = &meta, .visit = check_arrival, .context = &last};
    uint64_t seed = 2, now = 1, read_at[RINGS] = {1, 1, 1, 1, 1}, pushed = 0, words[2];
    assert_ok(zs_meta_add_event(&meta, &(struct perf_event_attr){.sample_type = PERF_SAMPLE_TIME},
                                PERF_ATTR_SIZE_VER0, &error));
    for (int round = 0; round < 500; round++) {
        for (size_t ring = 0; ring < RINGS; read_at[ring++] = now) {
            now += 1 + zs_random(&seed) % (MOST / RINGS);
            for (words[1] = read_at[ring] + 1; words[1] <= now;
                 words[1] += 1 + zs_random(&seed) % 3) {
                struct zs_record record = make_record(words, PERF_RECORD_SAMPLE, 2);
                assert_ok(zs_order_push(&order, &record, ++pushed, &error));
            }
        }
        struct zs_record end = make_record(words, ZS_RECORD_FINISHED_ROUND, 1);
        assert_ok(zs_order_push(&order, &end, 0, &error));
        assert_true(order.entries.count <= 2 * RINGS * MOST);
    }
    assert_ok(zs_order_finish(&order, &error));
    assert_int_equal(last.count, pushed);
    zs_order_free(&order);
    zs_meta_free(&meta);
}

static void a_file_without_rounds_keeps_to_the_limit_and_owns_up(void **state)
{
    (void)state;
    static uint64_t words[8000];
    struct zs_meta meta = {0};
    struct zs_error error;
    struct arrivals last = {0};
    struct zs_order order = {.meta = &meta, .visit = check_arrival, .context = &last};
    struct perf_event_attr attr = {.sample_type = PERF_SAMPLE_TIME, .sample_id_all = 1};
    assert_ok(zs_meta_add_event(&meta, &attr, sizeof attr, &error));
    struct zs_record record = make_record(words, PERF_RECORD_SAMPLE, ZS_COUNT(words));
    for (words[1] = 10; !last.count; words[1]++)
        assert_ok(zs_order_push(&order, &record, 0, &error));
    assert_true(words[1] < 20 + ZS_ORDER_MAX_BYTES / sizeof words);
    assert_int_equal(order.late, 0);
    words[1] = 5;
    record = make_record(words, PERF_RECORD_MMAP, 2);
    assert_ok(zs_order_push(&order, &record, 0, &error));
    assert_int_equal(order.late, 1);
    zs_order_free(&order);
    zs_meta_free(&meta);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_whole_round_the_end_of_a_ring),
        cmocka_unit_test(a_sample_with_every_field_parses_and_no_prefix_does),
        cmocka_unit_test(rounds_come_out_in_stable_order_of_time),
        cmocka_unit_test(a_file_without_rounds_keeps_to_the_limit_and_owns_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
