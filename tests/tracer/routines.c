#include "tracer/routines.h"

#include <stdio.h>
#include <sys/wait.h>

__asm__(
    ".macro routine name\n"
    "    .globl \\name, \\name\\()_end; .type \\name, @function\n"
    "    \\name: .cfi_startproc\n"
    ".endm\n"
    ".macro finish name\n"
    "    .cfi_endproc; \\name\\()_end: .size \\name, . - \\name\n"
    ".endm\n"
    ".text\n"
    "routine sum_down; xor %eax, %eax; 1: add %rdi, %rax; dec %rdi; jnz 1b; ret; finish sum_down\n"
    "routine call_out; push %rbx; call *%rdi; pop %rbx; ret; finish call_out\n"
    "routine read_flags; pushfq; pop %rax; ret; finish read_flags\n"
    "routine syscall_then_fill; mov $39, %eax; syscall; pushfq; pop %rax; mov %rsi, %rcx\n"
    "    rep stosb; ret; finish syscall_then_fill\n"
    "routine break_here; int3; ret; finish break_here\n");

struct zs_tracer *tracer_for(enum zs_backend backend)
{
    struct zs_error error;
    struct zs_tracer *tracer;
    struct zs_tracer_options options = {.size = sizeof options, .backend = backend};
    int status = zs_tracer_new(&options, &tracer, &error);
    if (status == ZS_ERR_PERMISSION)
        skip_because(error.message);
    assert_ok(status);
    assert_ok(zs_tracer_add_region(tracer, "sum_down", REGION(sum_down), &error));
    assert_ok(zs_tracer_add_region(tracer, "call_out", REGION(call_out), &error));
    assert_ok(zs_tracer_add_region(tracer, "read_flags", REGION(read_flags), &error));
    assert_ok(zs_tracer_add_region(tracer, "syscall_then_fill", REGION(syscall_then_fill), &error));
    assert_ok(zs_tracer_add_region(tracer, "break_here", REGION(break_here), &error));
    return tracer;
}

struct listing {
    char text[512];
    size_t length;
    uint64_t instructions, entries;
};

static bool list(void *context, const struct zs_instruction *instruction)
{
    struct listing *listing = context;
    assert_true(listing->length + 32 < sizeof listing->text);
    listing->length += (size_t)sprintf(listing->text + listing->length, " %s%lu",
                                       instruction->starts_block ? "*" : "", instruction->offset);
    listing->instructions++;
    listing->entries += instruction->starts_block;
    return true;
}

void expect_listing(const struct zs_trace *trace, const char *expected)
{
    struct zs_error error;
    struct listing listing = {0};
    assert_ok(zs_trace_iterate(trace, list, &listing, &error));
    assert_string_equal(listing.text + 1, expected);
    assert_int_equal(zs_trace_summarize(trace)->instructions, listing.instructions);
    assert_int_equal(zs_trace_summarize(trace)->block_entries, listing.entries);
}

void expect_complete(struct zs_trace *trace, const char *expected)
{
    if (zs_trace_summarize(trace)->truncated)
        fail_msg("truncated: %s", zs_trace_summarize(trace)->explanations[0]);
    expect_listing(trace, expected);
    zs_trace_delete(trace);
}

enum zs_backend backend_of(void **state)
{
    return (enum zs_backend)(uintptr_t)*state;
}

struct zs_trace *call_region(struct zs_tracer *tracer, const char *region, long first, long second,
                             long *returned)
{
    struct zs_error error;
    struct zs_trace *trace;
    assert_ok(zs_tracer_call(tracer, region, (long[]){first, second}, 2, returned, &trace, &error));
    return trace;
}

void expect_success_of(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

volatile sig_atomic_t signals_seen;
