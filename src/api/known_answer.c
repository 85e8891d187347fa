#include "api/known_answer.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/capturer.h"

/* Counts its argument down, going one way when it is odd and another when it is even. */
__asm__(".pushsection .text\n"
        "known_start: xor %eax, %eax\n"
        "known_test:  test $1, %dil\n"
        "known_fork:  jz known_even\n"
        "known_odd:   add %rdi, %rax\n"
        "known_skip:  jmp known_count\n"
        "known_even:  inc %rax\n"
        "known_count: dec %rdi\n"
        "known_again: jnz known_test\n"
        "known_ret:   ret\n"
        "known_end:\n"
        ".popsection");

__attribute__((visibility("hidden"))) extern const char known_start[], known_test[], known_fork[],
    known_odd[], known_skip[], known_even[], known_count[], known_again[], known_ret[], known_end[];

enum { MOST_PER_TRIP = 6 };

struct path {
    uint64_t offsets[ZS_KNOWN_MOST_TRIPS * MOST_PER_TRIP + 2];
    size_t count, passed, matched;
    long result;
};

static uint64_t offset_of(const char *label)
{
    return (uintptr_t)label - (uintptr_t)known_start;
}

static void pass(struct path *path, const char *label)
{
    path->offsets[path->count++] = offset_of(label);
}

static void work_out(struct path *path, long trips)
{
    *path = (struct path){0};
    pass(path, known_start);
    for (; trips > 0; trips--) {
        pass(path, known_test);
        pass(path, known_fork);
        pass(path, trips % 2 ? known_odd : known_even);
        if (trips % 2)
            pass(path, known_skip);
        pass(path, known_count);
        pass(path, known_again);
        path->result += trips % 2 ? trips : 1;
    }
    pass(path, known_ret);
}

/* A truncated trace may leave instructions out, but not add or reorder any. */
static bool follow(void *context, const struct zs_instruction *instruction)
{
    struct path *path = context;
    while (path->passed < path->count)
        if (path->offsets[path->passed++] == instruction->offset) {
            path->matched++;
            return true;
        }
    return false;
}

static int judge(const struct zs_trace *trace, struct path *path, struct zs_known_answer *answer,
                 struct zs_error *error)
{
    const struct zs_trace_summary *summary = zs_trace_summarize(trace);
    *answer = (struct zs_known_answer){.backend = summary->backend,
                                       .complete = !summary->truncated,
                                       .listed = summary->instructions,
                                       .expected = path->count};
    if (summary->truncated)
        snprintf(answer->reason, sizeof answer->reason, "%s", summary->reasons[0]);
    ZS_TRY(zs_trace_iterate(trace, follow, path, error));
    if (path->matched != answer->listed)
        return zs_fail(error, ZS_ERR_INTERNAL,
                       "a trace is wrong: after %zu instructions it lists one that did not run",
                       path->matched);
    if (answer->complete && answer->listed != answer->expected)
        return zs_fail(error, ZS_ERR_INTERNAL,
                       "a trace is wrong: it is marked complete with %" PRIu64
                       " of %zu instructions",
                       answer->listed, path->count);
    return ZS_OK;
}

static int trace_once(struct zs_capturer *capturer, long trips, struct zs_known_answer *answer,
                      struct zs_error *error)
{
    struct zs_named_region region = {
        .name = (char[]){"known"}, .base = (uintptr_t)known_start, .size = offset_of(known_end)};
    struct zs_trace *trace;
    struct path path;
    long result;
    work_out(&path, trips);
    ZS_TRY(zs_capturer_arm(capturer, &region, true, error));
    ZS_TRY(
        zs_capturer_call(capturer, (long[ZS_CALL_MAX_ARGUMENTS]){trips}, &result, &trace, error));
    int status = result == path.result
                     ? judge(trace, &path, answer, error)
                     : zs_fail(error, ZS_ERR_INTERNAL, "the routine returned %ld instead of %ld",
                               result, path.result);
    zs_trace_delete(trace);
    return status;
}

int zs_known_answer_trace(const struct zs_tracer_options *options, long trips, int attempts,
                          struct zs_known_answer *answer, struct zs_error *error)
{
    struct zs_capturer capturer;
    ZS_TRY(zs_capturer_open(&capturer, options, error));
    int status;
    do
        status = trace_once(&capturer, trips, answer, error);
    while (status == ZS_OK && !answer->complete && --attempts > 0);
    zs_capturer_close(&capturer);
    return status;
}
