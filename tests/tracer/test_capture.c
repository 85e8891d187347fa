/* What the public tracer lists, on each backend that has no ceiling. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "process/memory.h"
#include "trace/reader.h"
#include "tracer/routines.h"

enum { TRAP_FLAG = 0x100 };

static void lists_a_loop(void **state)
{
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    long sum;
    struct zs_trace *trace = call_region(tracer, "sum_down", 3, 0, &sum);
    zs_tracer_delete(tracer);
    const struct zs_trace_summary *summary = zs_trace_summarize(trace);
    const struct zs_block blocks[] = {{0, 1}, {2, 2}, {10, 1}};
    assert_int_equal(sum, 6);
    assert_int_equal(summary->backend, backend_of(state));
    assert_int_equal(summary->block_count, 3);
    assert_memory_equal(summary->blocks, blocks, sizeof blocks);
    expect_complete(trace, "*0 2 5 8 *2 5 8 *2 5 8 *10");
}

static long sum_twice(void)
{
    return sum_down(1) + sum_down(1);
}

static void lists_only_the_region(void **state)
{
    struct zs_error error;
    struct zs_trace *trace;
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    expect_complete(call_region(tracer, "call_out", (long)sum_twice, 0, NULL), "*0 1 *3 4");
    assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
    call_out(sum_twice);
    assert_ok(zs_tracer_end(tracer, &trace, &error));
    expect_complete(trace, "*0 2 5 8 *10 *0 2 5 8 *10");

    assert_ok(zs_tracer_add_region(tracer, "sum_down", (const char *)sum_down + 5, 5, &error));
    assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
    sum_down(2);
    assert_ok(zs_tracer_end(tracer, &trace, &error));
    expect_complete(trace, "*0 3 *0 3");

    assert_ok(zs_tracer_begin(tracer, "read_flags", &error));
    assert_ok(zs_tracer_end(tracer, &trace, &error));
    expect_complete(trace, "");
    zs_tracer_delete(tracer);
}

static void hides_the_trap_flag_and_counts_rep_once(void **state)
{
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    char buffer[50];
    long flags;
    expect_complete(call_region(tracer, "read_flags", 0, 0, &flags), "*0 1 2");
    assert_false(flags & TRAP_FLAG);
    expect_complete(call_region(tracer, "syscall_then_fill", (long)buffer, sizeof buffer, &flags),
                    "*0 5 7 8 9 12 14");
    assert_false(flags & TRAP_FLAG);
    assert_int_equal(buffer[sizeof buffer - 1], (char)flags);
    zs_tracer_delete(tracer);
}

static bool keep_first_byte(void *context, const struct zs_instruction *instruction)
{
    *(uint8_t *)context = instruction->bytes[0];
    return false;
}

static void follows_code_that_is_rewritten_and_unmapped(void **state)
{
    struct zs_error error;
    struct zs_trace *trace;
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    uint8_t *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t first;
    memcpy(code, (uint8_t[]){0x90, 0x90, 0xc3}, 3);
    assert_ok(zs_tracer_add_region(tracer, "generated", code, 3, &error));
    assert_ok(zs_tracer_begin(tracer, "generated", &error));
    ((void (*)(void))code)();
    *(volatile uint8_t *)code = 0x66;
    ((void (*)(void))code)();
    munmap(code, 4096);
    assert_ok(zs_tracer_end(tracer, &trace, &error));
    assert_ok(zs_trace_iterate(trace, keep_first_byte, &first, &error));
    assert_int_equal(first, 0x90);
    expect_complete(trace, "*0 1 2 *0 2");
    zs_tracer_delete(tracer);
}

static void a_saved_trace_holds_the_region_and_its_calls(void **state)
{
    struct zs_error error;
    struct zs_trace *trace;
    struct zs_reader *reader;
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    char path[] = "/tmp/zenscope-saved-XXXXXX";
    close(mkstemp(path));
    assert_ok(zs_tracer_begin(tracer, "call_out", &error));
    call_out(sum_twice);
    call_out(sum_twice);
    assert_ok(zs_tracer_end(tracer, &trace, &error));
    assert_int_equal(zs_trace_save(trace, "/dev/full", &error), ZS_ERR_SYSTEM);
    assert_int_equal(zs_trace_save(trace, "/nonexistent/trace", &error), ZS_ERR_SYSTEM);
    assert_ok(zs_trace_save(trace, path, &error));
    assert_ok(zs_reader_open(path, &reader, &error));
    unlink(path);
    const struct zs_trace_info *info = zs_reader_info(reader);
    assert_false(info->truncated);
    assert_string_equal(info->backend, zs_backend_name(backend_of(state)));
    assert_int_equal(info->instructions, 8);
    assert_int_equal(info->calls, 2);
    uint64_t address = info->insns[0].address - info->modules[0].module.bias;
    assert_string_equal(zs_reader_symbol_at(reader, 0, address)->name, "call_out");
    zs_reader_close(reader);
    zs_trace_delete(trace);
    zs_tracer_delete(tracer);
}

static void a_long_loop_is_complete(void **state)
{
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    struct zs_trace *trace = call_region(tracer, "sum_down", 5000000, 0, NULL);
    assert_false(zs_trace_summarize(trace)->truncated);
    assert_int_equal(zs_trace_summarize(trace)->instructions, 15000002);
    assert_int_equal(zs_trace_summarize(trace)->block_entries, 5000001);
    zs_trace_delete(trace);
    zs_tracer_delete(tracer);
}

static bool fold(void *context, const struct zs_instruction *instruction)
{
    uint64_t state = *(uint64_t *)context + 2 * instruction->offset + instruction->starts_block;
    *(uint64_t *)context = zs_random(&state);
    return true;
}

/* Traces all of libzstd through one decompression. */
static struct zs_trace *trace_library(enum zs_backend backend, uint64_t *digest)
{
    static const char text[] = "a trace, a trace, and a longer trace of a trace, a trace, a trace";
    char packed[128], unpacked[sizeof text];
    size_t size = ZSTD_compress(packed, sizeof packed, text, sizeof text, 1);
    ZSTD_decompress(unpacked, sizeof unpacked, packed, size); /* binds its symbols */
    struct zs_error error;
    struct zs_memory memory;
    struct zs_trace *trace;
    struct zs_tracer *tracer = tracer_for(backend);
    assert_ok(zs_memory_open(&memory, getpid(), &error));
    assert_ok(zs_memory_refresh(&memory, &error));
    const struct zs_mapping *code = zs_memory_mapping_at(&memory, (uintptr_t)ZSTD_decompress);
    assert_ok(
        zs_tracer_add_region(tracer, "zstd", (void *)code->start, code->end - code->start, &error));
    zs_memory_close(&memory);
    assert_ok(zs_tracer_begin(tracer, "zstd", &error));
    ZSTD_decompress(unpacked, sizeof unpacked, packed, size);
    assert_ok(zs_tracer_end(tracer, &trace, &error));
    zs_tracer_delete(tracer);
    assert_false(zs_trace_summarize(trace)->truncated);
    assert_ok(zs_trace_iterate(trace, fold, digest, &error));
    return trace;
}

static void agrees_with_stepping_on_compiled_code(void **state)
{
    uint64_t digests[2] = {0};
    struct zs_trace *trace = trace_library(backend_of(state), &digests[0]);
    struct zs_trace *stepped = trace_library(ZS_BACKEND_STEP, &digests[1]);
    const struct zs_trace_summary *a = zs_trace_summarize(trace), *b = zs_trace_summarize(stepped);
    assert_true(a->instructions > 500);
    assert_int_equal(digests[0], digests[1]);
    assert_int_equal(a->block_count, b->block_count);
    assert_memory_equal(a->blocks, b->blocks, a->block_count * sizeof *a->blocks);
    zs_trace_delete(trace);
    zs_trace_delete(stepped);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH(lists_a_loop),
        ON_EACH(lists_only_the_region),
        ON_EACH(hides_the_trap_flag_and_counts_rep_once),
        ON_EACH(follows_code_that_is_rewritten_and_unmapped),
        ON_EACH(a_saved_trace_holds_the_region_and_its_calls),
        ON(RECOMPILE, agrees_with_stepping_on_compiled_code),
        ON(PTRACE, agrees_with_stepping_on_compiled_code),
        ON(RECOMPILE, a_long_loop_is_complete),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
