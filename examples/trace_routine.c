/* Traces one call of a routine and lists its blocks.
 *
 *   cc -O2 -g trace_routine.c -o trace_routine $(pkg-config --cflags --libs zenscope)
 *   ./trace_routine && zenscope report collatz.trace --view annotate
 */
#include <inttypes.h>
#include <stdio.h>

#include <zenscope/zenscope.h>

/* The linker marks both ends of a named section, which gives a C function a known size. */
extern const char __start_traced[], __stop_traced[];

__attribute__((section("traced"), noinline, used)) long collatz(long n)
{
    long steps = 0;
    for (; n > 1; steps++)
        n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
}

static void print(const struct zs_trace_summary *summary)
{
    printf("%s: %" PRIu64 " instructions\n", zs_backend_name(summary->backend),
           summary->instructions);
    for (size_t i = 0; i < summary->reason_count; i++)
        printf("truncated: %s\n", summary->explanations[i]);
    for (size_t i = 0; i < summary->block_count; i++)
        printf("block +0x%02" PRIx64 " entered %" PRIu64 " times\n", summary->blocks[i].offset,
               summary->blocks[i].entries);
}

int main(void)
{
    struct zs_tracer_options options = {.size = sizeof options};
    struct zs_tracer *tracer = NULL;
    struct zs_trace *trace = NULL;
    struct zs_error error;
    size_t size = (uintptr_t)__stop_traced - (uintptr_t)__start_traced;
    long start = 27, steps;

    bool failed = zs_tracer_new(&options, &tracer, &error) ||
                  zs_tracer_add_region(tracer, "collatz", __start_traced, size, &error) ||
                  zs_tracer_call_escalating(tracer, "collatz", &start, 1, &steps, &trace, &error) ||
                  zs_trace_save(trace, "collatz.trace", &error);
    if (failed) {
        fprintf(stderr, "%s\n%s\n", error.message, error.remedy);
    } else {
        printf("collatz(%ld) = %ld\n", start, steps);
        print(zs_trace_summarize(trace));
    }
    zs_trace_delete(trace);
    zs_tracer_delete(tracer);
    return failed;
}
