#include "cli/self_test.h"

#include <stdio.h>

#include "base/error.h"
#include "base/util.h"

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

/* At two taken branches a trip, the first fits one window and the second stays under the kernel's
 * default limit on interrupts. */
enum { WINDOW_TRIPS = 3, STITCHED_TRIPS = 40, MOST_TRIPS = 200, MOST_PER_TRIP = 6 };
/* A task switch may truncate any one LBR capture. */
enum { LBR_ATTEMPTS = 20 };

struct path {
    uint64_t offsets[MOST_TRIPS * MOST_PER_TRIP + 2];
    size_t count, matched;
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

static bool follow(void *context, const struct zs_instruction *instruction)
{
    struct path *path = context;
    bool same = path->matched < path->count && path->offsets[path->matched] == instruction->offset;
    path->matched += same;
    return same;
}

static int judge(const struct zs_trace *trace, enum zs_backend backend, struct path *path,
                 struct zs_error *error)
{
    const struct zs_trace_summary *summary = zs_trace_summarize(trace);
    if (summary->backend != backend)
        return zs_fail(error, ZS_ERR_UNAVAILABLE, "it fell back to %s",
                       zs_backend_name(summary->backend));
    if (summary->truncated)
        return zs_fail(error, ZS_ERR_LIMIT, "every trace was truncated: %s",
                       summary->explanations[0]);
    ZS_TRY(zs_trace_iterate(trace, follow, path, error));
    if (path->matched != path->count || summary->instructions != path->count)
        return zs_fail(error, ZS_ERR_INTERNAL,
                       "a trace marked complete is wrong after %zu of %zu instructions",
                       path->matched, path->count);
    return ZS_OK;
}

static int trace_once(struct zs_tracer *tracer, enum zs_backend backend, long trips,
                      struct path *path, struct zs_error *error)
{
    struct zs_trace *trace;
    long result;
    work_out(path, trips);
    ZS_TRY(zs_tracer_call(tracer, "known", &trips, 1, &result, &trace, error));
    int status = result == path->result
                     ? judge(trace, backend, path, error)
                     : zs_fail(error, ZS_ERR_INTERNAL, "the routine returned %ld instead of %ld",
                               result, path->result);
    zs_trace_delete(trace);
    return status;
}

static int check(struct zs_tracer_options options, long trips, size_t *instructions,
                 struct zs_error *error)
{
    struct zs_tracer *tracer;
    struct path path = {0};
    ZS_TRY(zs_tracer_new(&options, &tracer, error));
    int status = zs_tracer_add_region(tracer, "known", known_start, offset_of(known_end), error);
    int attempts = options.backend >= ZS_BACKEND_LBR ? LBR_ATTEMPTS : 1;
    if (status == ZS_OK)
        do
            status = trace_once(tracer, options.backend, trips, &path, error);
        while (status == ZS_ERR_LIMIT && --attempts > 0);
    zs_tracer_delete(tracer);
    *instructions += path.matched;
    return status;
}

int zs_self_test_tracing(enum zs_backend backend, char *detail, size_t size, struct zs_error *error)
{
    enum { LONGER_PERIOD = 8 };
    struct zs_tracer_options options = {.size = sizeof options, .backend = backend};
    bool is_lbr = backend >= ZS_BACKEND_LBR;
    long trips = !is_lbr ? MOST_TRIPS : backend == ZS_BACKEND_LBR ? STITCHED_TRIPS : WINDOW_TRIPS;
    size_t instructions = 0;
    if (backend == ZS_BACKEND_LBR)
        options.snapshot = ZS_SNAPSHOT_OFF;
    ZS_TRY(check(options, trips, &instructions, error));
    if (is_lbr) {
        options.branch_filter = 1;
        options.lbr_period = LONGER_PERIOD;
        ZS_TRY(check(options, trips, &instructions, error));
    }
    snprintf(detail, size, "%zu instructions in the known order%s", instructions,
             is_lbr ? ", with and without levers" : "");
    return ZS_OK;
}
