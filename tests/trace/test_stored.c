/* Files that users have kept must stay readable, and the builder must keep every instruction. */
#include <signal.h>
#include <sys/wait.h>

#include "trace/builder.h"
#include "trace/clock.h"
#include "trace/synthetic.h"

/* Each version's file is a recording of data/version1.s. */
static void read_in_full(const char *path, uint32_t version)
{
    struct zs_error error;
    struct zs_reader *reader;
    assert_ok(zs_reader_open(path, &reader, &error));
    const struct zs_trace_info *info = zs_reader_info(reader);
    assert_int_equal(info->version, version);
    assert_int_equal(zs_trace_clock_of(info).exists, version >= 2);
    assert_false(info->truncated);
    assert_string_equal(info->backend, "recompile");
    assert_string_equal(info->command[0], "./version1");
    assert_string_equal(info->cpu.vendor, "AuthenticAMD");
    assert_int_equal(info->instructions, 2 + 7 * 1000);
    assert_int_equal(WTERMSIG(info->wait_status), SIGSEGV);
    assert_int_equal(info->crash_count, 1);
    assert_int_equal(info->crashes[0].fault_address, 16);
    assert_string_equal(
        zs_reader_symbol_at(reader, info->crashes[0].module, info->crashes[0].rip)->name, "_start");

    struct zs_cursor *cursor;
    struct zs_run run;
    struct zs_access accesses[ZS_ACCESS_MAX];
    uint64_t in_fill = 0, read = 0, written = 0;
    assert_ok(zs_cursor_open(reader, 0, &cursor, &error));
    while (zs_cursor_next(cursor, &run, &error) > 0) {
        for (uint32_t id = run.first; id < run.first + run.count; id++) {
            const struct zs_trace_insn *insn = &info->insns[id];
            in_fill +=
                !strcmp(zs_reader_symbol_at(reader, insn->module, insn->address)->name, "fill");
            if (zs_cursor_accesses(cursor, id, accesses) > 0)
                *(accesses[0].reads ? &read : &written) += accesses[0].size;
        }
    }
    assert_int_equal(in_fill, 4 * 1000);
    assert_int_equal(read, 8 * 1000);
    assert_int_equal(written, 8 * 1000 + 1000 * 1001 / 2);
    zs_cursor_close(cursor);
    zs_reader_close(reader);
}

static void a_file_of_each_version_is_read_in_full(void **state)
{
    (void)state;
    read_in_full(ZS_SOURCE_DIR "/tests/trace/data/version1.trace", 1);
    read_in_full(ZS_SOURCE_DIR "/tests/trace/data/version2.trace", 2);
}

/* A load through rax, whose displacement now and then differs at the same address. */
static struct zs_insn next_insn(uint64_t *random, uint64_t *address, uint64_t *rax)
{
    uint64_t choice = zs_random(random);
    if (choice % 90 == 0 || *address > 600)
        *address = (choice >> 8) % 4 * 30;
    *address += 3;
    *rax = choice >> 20;
    return (struct zs_insn){
        .address = *address, .bytes = {0x8a, 0x48, (choice >> 16) % 200 == 0}, .length = 3};
}

static void the_builder_keeps_threads_and_versions_of_code_apart(void **state)
{
    (void)state;
    enum { STEPS = 3000 };
    struct zs_error error;
    struct synthetic trace;
    synthetic_open(&trace, 1, true, 0);
    struct zs_builder *builder = zs_builder_new(trace.writer);
    uint64_t randoms[2] = {0, 1}, addresses[2] = {0}, rax;
    for (uint32_t i = 0; i < 2 * STEPS; i++) {
        struct zs_insn insn = next_insn(&randoms[i % 2], &addresses[i % 2], &rax);
        zs_builder_step(builder, i % 2, 0, &insn, &rax);
    }
    zs_builder_delete(builder);
    struct zs_reader *reader = synthetic_finish(&trace);
    const struct zs_trace_info *info = zs_reader_info(reader);
    assert_int_equal(info->instructions, 2 * STEPS);
    assert_true(info->insn_count < info->instructions);
    for (uint32_t thread = 0; thread < 2; thread++) {
        struct zs_cursor *cursor;
        struct zs_run run;
        struct zs_access accesses[ZS_ACCESS_MAX];
        uint64_t random = thread, address = 0;
        assert_ok(zs_cursor_open(reader, thread, &cursor, &error));
        while (zs_cursor_next(cursor, &run, &error) > 0) {
            for (uint32_t id = run.first; id < run.first + run.count; id++) {
                struct zs_insn insn = next_insn(&random, &address, &rax);
                assert_int_equal(info->insns[id].address, insn.address);
                assert_memory_equal(zs_trace_insn_bytes(info, id), insn.bytes, insn.length);
                assert_int_equal(zs_cursor_accesses(cursor, id, accesses), 1);
                assert_int_equal(accesses[0].address, rax + insn.bytes[2]);
            }
        }
        zs_cursor_close(cursor);
    }
    zs_reader_close(reader);
    synthetic_free(&trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_of_each_version_is_read_in_full),
        cmocka_unit_test(the_builder_keeps_threads_and_versions_of_code_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
