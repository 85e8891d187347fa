/* A cut or damaged file gives its intact beginning, marked truncated, or an error. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "trace/format.h"
#include "trace/synthetic.h"
#include "trace/tally.h"

struct sample {
    struct synthetic trace;
    uint8_t *bytes;
    size_t size;
    ZS_VEC(size_t) frames; /* their offsets, and the file's end */
};

static int make_sample(void **state)
{
    struct sample *sample = *state = calloc(1, sizeof *sample);
    synthetic_open(&sample->trace, 5, true, 0);
    for (uint32_t i = 0; i < 6; i++) {
        synthetic_add_paths(&sample->trace, 2);
        synthetic_run(&sample->trace, i % 2, 40 + i * i * 12);
        zs_writer_end_thread(sample->trace.writer, i % 2);
    }
    struct zs_reader *reader = synthetic_finish(&sample->trace);
    sample->size = zs_reader_info(reader)->file_bytes;
    zs_reader_close(reader);
    sample->bytes = malloc(sample->size);
    assert_int_equal(pread(sample->trace.fd, sample->bytes, sample->size, 0), sample->size);
    struct zs_file_frame frame;
    for (size_t at = sizeof(struct zs_file_header); at < sample->size;
         at += sizeof frame + frame.size) {
        memcpy(&frame, sample->bytes + at, sizeof frame);
        assert_true(zs_vec_push(&sample->frames, at));
    }
    assert_true(zs_vec_push(&sample->frames, sample->size));
    return 0;
}

static int free_sample(void **state)
{
    struct sample *sample = *state;
    synthetic_free(&sample->trace);
    zs_vec_free(&sample->frames);
    free(sample->bytes);
    free(sample);
    return 0;
}

static int open_bytes(const void *bytes, size_t size, struct zs_reader **reader,
                      struct zs_error *error)
{
    int fd = memfd_create("copy", 0);
    assert_int_equal(write(fd, bytes, size), size);
    int status = zs_reader_open_fd(fd, "copy", reader, error);
    close(fd);
    return status;
}

/* Returns the instructions that could be saved. */
static uint64_t expect_noticed(const struct sample *sample, const uint8_t *bytes, size_t size,
                               const char *reason)
{
    struct zs_error error;
    struct zs_reader *reader;
    int status = open_bytes(bytes, size, &reader, &error);
    if (status != ZS_OK) {
        assert_int_equal(status, ZS_ERR_FORMAT);
        assert_contains(error.message, "copy");
        return 0;
    }
    const struct zs_trace_info *info = zs_reader_info(reader);
    assert_true(info->truncated);
    if (reason)
        assert_string_equal(info->reasons[0].name, reason);
    for (uint32_t thread = 0; thread < info->thread_count; thread++) {
        struct zs_cursor *cursor;
        assert_ok(zs_cursor_open(reader, thread, &cursor, &error));
        synthetic_compare(&sample->trace, thread, reader, cursor, 0, 0);
        zs_cursor_close(cursor);
    }
    uint64_t instructions = info->instructions;
    zs_reader_close(reader);
    return instructions;
}

static void a_cut_keeps_what_came_before(void **state)
{
    const struct sample *sample = *state;
    uint64_t saved = 0;
    for (size_t size = 0; size < sample->size; size += size < 40 ? 1 : 37) {
        uint64_t now = expect_noticed(sample, sample->bytes, size, "cut");
        assert_true(now >= saved);
        saved = now;
    }
    for (size_t i = 0; i + 1 < sample->frames.count; i++)
        saved = expect_noticed(sample, sample->bytes, sample->frames.items[i], "cut");
    assert_int_equal(saved, zs_writer_totals(sample->trace.writer).instructions);
}

static void any_changed_bit_is_noticed(void **state)
{
    struct sample *sample = *state;
    for (size_t at = 0; at < sample->size; at += at < 40 || at + 30 > sample->size ? 1 : 29) {
        sample->bytes[at] ^= 1 << at % 8;
        expect_noticed(sample, sample->bytes, sample->size, NULL);
        sample->bytes[at] ^= 1 << at % 8;
    }
}

static void expect_order_noticed(const struct sample *sample, size_t at, const size_t *middle,
                                 size_t middle_count, size_t resume)
{
    const size_t *frames = sample->frames.items;
    struct zs_bytes copy = {0};
    zs_bytes_put(&copy, sample->bytes, frames[at]);
    for (size_t i = 0; i < middle_count; i++)
        zs_bytes_put(&copy, sample->bytes + frames[middle[i]],
                     frames[middle[i] + 1] - frames[middle[i]]);
    zs_bytes_put(&copy, sample->bytes + frames[resume], sample->size - frames[resume]);
    expect_noticed(sample, copy.items, copy.count, "damaged");
    zs_bytes_free(&copy);
}

static void frames_that_are_dropped_repeated_or_swapped_are_noticed(void **state)
{
    const struct sample *sample = *state;
    assert_true(sample->frames.count > 10);
    for (size_t i = 0; i + 2 < sample->frames.count; i++) {
        expect_order_noticed(sample, i, NULL, 0, i + 1);
        expect_order_noticed(sample, i + 1, (size_t[]){i + 1}, 1, i + 1);
        expect_order_noticed(sample, i, (size_t[]){i + 1, i}, 2, i + 2);
    }
}

/* Changes a few bytes inside one stream of one frame, and makes every checksum right again. */
static void forge(const struct sample *sample, uint64_t *random, struct zs_bytes *out)
{
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    ZSTD_DCtx *decompressor = ZSTD_createDCtx();
    struct zs_bytes payload = {0}, stream = {0};
    uint64_t checksum = ZS_FORMAT_VERSION;
    size_t victim = zs_random(random) % (sample->frames.count - 2);
    zs_bytes_put(out, sample->bytes, sample->frames.items[0]);
    for (size_t i = 0; i + 1 < sample->frames.count; i++) {
        struct zs_file_frame frame;
        const uint8_t *at = sample->bytes + sample->frames.items[i];
        memcpy(&frame, at, sizeof frame);
        struct zs_byte_span in = zs_span_of(at + sizeof frame, frame.size);
        payload.count = 0;
        size_t wanted = frame.thread == ZS_FRAME_FACTS ? 0 : zs_random(random) % 4;
        for (size_t index = 0; i == victim && index <= wanted; index++) {
            zs_stream_decompress(decompressor, &in, &stream);
            for (int k = 0; index == wanted && stream.count > 0 && k < 2; k++)
                stream.items[zs_random(random) % stream.count] = (uint8_t)zs_random(random);
            zs_stream_compress(compressor, stream.items, stream.count, &payload);
        }
        zs_bytes_put(&payload, in.at, (size_t)(in.end - in.at));
        frame.size = (uint32_t)payload.count;
        frame.checksum = checksum = zs_file_frame_checksum(&frame, payload.items, checksum);
        zs_bytes_put(out, &frame, sizeof frame);
        zs_bytes_put(out, payload.items, payload.count);
    }
    zs_bytes_free(&payload);
    zs_bytes_free(&stream);
    ZSTD_freeCCtx(compressor);
    ZSTD_freeDCtx(decompressor);
}

/* Whether it was refused; if not, the replay has stayed within the reader's tables. */
static bool replay_forged(const struct zs_reader *reader, uint32_t thread)
{
    const struct zs_trace_info *info = zs_reader_info(reader);
    struct zs_error error;
    struct zs_cursor *cursor;
    struct zs_run run;
    struct zs_access accesses[ZS_ACCESS_MAX];
    uint64_t instructions = 0;
    int more;
    assert_ok(zs_cursor_open(reader, thread, &cursor, &error));
    zs_cursor_want_events(cursor, ZS_ALL_EVENTS);
    while ((more = zs_cursor_next(cursor, &run, &error)) > 0) {
        assert_true(run.first + run.count <= info->insn_count);
        for (uint32_t id = run.first; id < run.first + run.count; id++, instructions++)
            assert_true(zs_cursor_accesses(cursor, id, accesses) <= ZS_ACCESS_MAX);
    }
    zs_cursor_close(cursor);
    if (more == 0)
        assert_int_equal(instructions, info->threads[thread].instructions);
    return more < 0;
}

static void nonsense_under_a_right_checksum_does_no_harm(void **state)
{
    uint64_t random = 1;
    unsigned refused = 0;
    for (int round = 0; round < 300; round++) {
        struct zs_bytes forged = {0};
        struct zs_reader *reader;
        struct zs_tally tally;
        forge(*state, &random, &forged);
        if (open_bytes(forged.items, forged.count, &reader, NULL) == ZS_OK) {
            for (uint32_t thread = 0; thread < zs_reader_info(reader)->thread_count; thread++)
                refused += replay_forged(reader, thread);
            struct zs_tally_options options = {.thread = ZS_ALL_THREADS, .last = round % 2 * 100};
            if (zs_tally_count(reader, &options, &tally, NULL) == ZS_OK)
                zs_tally_free(&tally);
            zs_reader_close(reader);
        }
        zs_bytes_free(&forged);
    }
    assert_true(refused > 50);
}

static void other_files_are_refused_by_name(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_reader *reader;
    assert_int_equal(open_bytes("", 0, &reader, &error), ZS_ERR_FORMAT);
    assert_contains(error.message, "empty");
    assert_int_equal(open_bytes(ZS_TRACE_MAGIC "\3\0\0\0", 12, &reader, &error), ZS_ERR_FORMAT);
    assert_contains(error.message, "version 3");
    assert_int_equal(zs_reader_open("/dev/zero", &reader, &error), ZS_ERR_FORMAT);
    assert_contains(error.message, "not a zenscope trace");
    assert_int_equal(zs_reader_open("/", &reader, &error), ZS_ERR_SYSTEM);
    assert_contains(error.message, "directory");
}

static void a_pipe_reads_like_a_file(void **state)
{
    const struct sample *sample = *state;
    struct zs_error error;
    struct zs_reader *reader;
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    assert_int_equal(write(ends[1], sample->bytes, sample->size), sample->size);
    close(ends[1]);
    assert_ok(zs_reader_open_fd(ends[0], "pipe", &reader, &error));
    close(ends[0]);
    assert_false(zs_reader_info(reader)->truncated);
    assert_false(replay_forged(reader, 0));
    zs_reader_close(reader);
}

static void expect_write_failure(int fd, const char *cause)
{
    struct zs_error error;
    struct zs_writer *writer;
    assert_ok(
        zs_writer_open(&(struct zs_writer_options){.fd = fd, .name = "out"}, &writer, &error));
    zs_writer_begin(writer, "test");
    assert_int_equal(zs_writer_finish(writer, &error), ZS_ERR_SYSTEM);
    assert_contains(error.message, "cannot write out");
    assert_contains(error.message, cause);
    zs_writer_close(writer);
    close(fd);
}

static void a_full_disk_or_a_closed_pipe_is_an_error_and_no_signal(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    expect_write_failure(ends[1], "Broken pipe");
    expect_write_failure(open("/dev/full", O_WRONLY), "No space left");

    struct zs_error error;
    struct rlimit before;
    struct synthetic trace;
    synthetic_open(&trace, 1, false, 0);
    synthetic_add_paths(&trace, 50);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, before.rlim_max});
    for (int i = 0; i < 10; i++)
        synthetic_run(&trace, 0, 50000);
    int status = zs_writer_finish(trace.writer, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(status, ZS_ERR_SYSTEM);
    assert_contains(error.remedy, "--ring");
    synthetic_free(&trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_keeps_what_came_before),
        cmocka_unit_test(any_changed_bit_is_noticed),
        cmocka_unit_test(frames_that_are_dropped_repeated_or_swapped_are_noticed),
        cmocka_unit_test(nonsense_under_a_right_checksum_does_no_harm),
        cmocka_unit_test(other_files_are_refused_by_name),
        cmocka_unit_test(a_pipe_reads_like_a_file),
        cmocka_unit_test(a_full_disk_or_a_closed_pipe_is_an_error_and_no_signal),
    };
    return cmocka_run_group_tests(tests, make_sample, free_sample);
}
