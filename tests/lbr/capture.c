#include "lbr/capture.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"
#include "sim/branch.h"
#include "trace/replay.h"

static uint32_t only_module(void *context, uint64_t address)
{
    (void)context, (void)address;
    return 0;
}

static void write_trace(struct zs_lbr *lbr, int fd)
{
    struct zs_error error;
    struct zs_lbr_output output = {.module_of = only_module};
    assert_ok(zs_writer_open(&(struct zs_writer_options){.fd = fd, .name = "trace"}, &output.writer,
                             &error));
    zs_writer_begin(output.writer, zs_lbr_lane_name(zs_lbr_lane(lbr)));
    zs_writer_add_module(output.writer, &(struct zs_trace_module){.path = "[anon]"}, NULL);
    output.thread = zs_writer_add_thread(output.writer, &(struct zs_trace_thread){0});
    output.builder = zs_builder_new(output.writer);
    assert_ok(zs_lbr_collect(lbr, &output, &error));
    zs_builder_delete(output.builder);
    assert_ok(zs_writer_finish(output.writer, &error));
    zs_writer_close(output.writer);
}

static void read_history(const struct zs_reader *reader, struct capture *capture)
{
    struct zs_error error;
    struct zs_cursor *cursor;
    struct zs_run run;
    assert_ok(zs_cursor_open(reader, 0, &cursor, &error));
    while (zs_cursor_next(cursor, &run, &error) > 0) {
        if (!run.count && run.marker == ZS_MARKER_GAP)
            assert_true(zs_vec_push(&capture->addresses, GAP));
        for (uint32_t id = run.first; id < run.first + run.count; id++)
            assert_true(
                zs_vec_push(&capture->addresses, zs_reader_info(reader)->insns[id].address));
    }
    zs_cursor_close(cursor);
}

void capture_collect(struct zs_lbr *lbr, struct capture *capture)
{
    struct zs_error error;
    struct zs_reader *reader;
    int fd = memfd_create("trace", MFD_CLOEXEC);
    write_trace(lbr, fd);
    assert_ok(zs_reader_open_fd(fd, "trace", &reader, &error));
    const struct zs_trace_info *info = zs_reader_info(reader);
    *capture = (struct capture){
        .instructions = info->instructions, .calls = info->calls, .truncated = info->truncated};
    snprintf(capture->backend, sizeof capture->backend, "%s", info->backend);
    for (size_t i = 0; i < info->reason_count; i++) {
        size_t used = strlen(capture->reasons);
        snprintf(capture->reasons + used, sizeof capture->reasons - used, "%s: %s\n",
                 info->reasons[i].name, info->reasons[i].text);
    }
    read_history(reader, capture);
    zs_reader_close(reader);
    close(fd);
}

static void capture_calls(const struct program *program, struct zs_lbr_options options,
                          size_t calls, struct capture *capture)
{
    struct zs_error error;
    struct zs_lbr *lbr;
    assert_ok(zs_lbr_new(&options, &lbr, &error));
    assert_ok(zs_lbr_arm(lbr, program->base, program->size, !calls, &error));
    if (calls) {
        zs_lbr_start(lbr);
        for (size_t i = 0; i < calls; i++)
            ((long (*)(long))program->base)(program->argument);
        zs_lbr_stop(lbr);
    } else {
        zs_lbr_call(lbr, (long[6]){program->argument});
    }
    capture_collect(lbr, capture);
    zs_lbr_delete(lbr);
}

void capture_live(const struct program *program, struct zs_lbr_options options,
                  struct capture *capture)
{
    capture_calls(program, options, 0, capture);
}

static void replay(const void *context, uint64_t return_address)
{
    const struct program *program = context;
    const struct retired *last = &program->execution.items[program->execution.count - 1];
    pid_t tid = gettid();
    zs_vec_each (retired, &program->execution)
        sim_branch_retire(tid, &retired->insn, retired == last ? return_address : retired->next);
}

void capture_replayed(const struct program *program, struct zs_lbr_options options, size_t calls,
                      struct capture *capture)
{
    sim_branch_replay(program->base, replay, program);
    capture_calls(program, options, calls, capture);
    sim_branch_replay(0, NULL, NULL);
}

void capture_free(struct capture *capture)
{
    zs_vec_free(&capture->addresses);
}

/* The earliest place from `from` on where `count` addresses occur, or SIZE_MAX. */
static size_t find(const uint64_t *truth, size_t total, size_t from, const uint64_t *wanted,
                   size_t count)
{
    for (size_t at = from; at + count <= total; at++)
        if (truth[at] == wanted[0] && memcmp(truth + at, wanted, count * sizeof *wanted) == 0)
            return at;
    return SIZE_MAX;
}

static bool stretches_ran(const struct capture *capture, const uint64_t *truth, size_t total)
{
    const uint64_t *listed = capture->addresses.items;
    size_t count = capture->addresses.count, position = 0;
    for (size_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count && listed[end] != GAP;)
            end++;
        if (end == start)
            continue;
        /* With no gap before it a stretch is the beginning, and with none after it, the end. */
        size_t length = end - start;
        if (end == count && position + length <= total)
            position = total - length;
        size_t at = find(truth, total, position, listed + start, length);
        if (at == SIZE_MAX || (start == 0 && at != 0))
            return false;
        position = at + length;
    }
    return count > 0;
}

bool capture_is_true(const struct capture *capture, const struct program *program, size_t calls)
{
    ZS_VEC(uint64_t) truth = {0};
    for (size_t call = 0; call < calls; call++)
        zs_vec_each (retired, &program->execution)
            if (retired->insn.address - program->base < program->size)
                assert_true(zs_vec_push(&truth, retired->insn.address));
    bool is_true = stretches_ran(capture, truth.items, truth.count) &&
                   (capture->truncated || (capture->addresses.count == truth.count &&
                                           capture->instructions == truth.count));
    zs_vec_free(&truth);
    return is_true;
}
