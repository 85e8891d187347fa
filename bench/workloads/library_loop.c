/* Times a counted loop under the tracing library, and checks that its trace is complete.
 *
 *   ./library_loop auto|listed TRIPS     asmtest_trace_call_auto(), helper start-up included; the
 *                                        second also fills a buffer with every instruction
 *   ./library_loop BACKEND TRIPS         one capture, on a tracer that exists already
 *
 * Prints the seconds that it took.
 */
#include <asmtest_trace_auto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zenscope/trace.h>

/* xor %eax, %eax; 1: add %rdi, %rax; dec %rdi; jnz 1b; ret */
static const unsigned char loop[] = {0x31, 0xc0, 0x48, 0x01, 0xf8, 0x48,
                                     0xff, 0xcf, 0x75, 0xf8, 0xc3};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* These return the instructions of a complete trace, or 0. */
static uint64_t call_auto(void *code, long trips, size_t capacity, double *seconds)
{
    asmtest_trace_t *trace = asmtest_trace_new(capacity, 16);
    double start = now();
    int status = asmtest_trace_call_auto(code, sizeof loop, &trips, 1, 0, NULL, trace, NULL);
    *seconds = now() - start;
    uint64_t instructions = status == ASMTEST_HW_OK && !trace->truncated ? trace->insns_total : 0;
    asmtest_trace_free(trace);
    return instructions;
}

static uint64_t call_on(const char *backend, void *code, long trips, double *seconds)
{
    struct zs_tracer_options options = {.size = sizeof options};
    struct zs_tracer *tracer = NULL;
    struct zs_trace *trace = NULL;
    while (zs_backend_name(options.backend) &&
           strcmp(zs_backend_name(options.backend), backend) != 0)
        options.backend++;
    zs_tracer_new(&options, &tracer, NULL);
    zs_tracer_add_region(tracer, "loop", code, sizeof loop, NULL);
    double start = now();
    zs_tracer_call(tracer, "loop", &trips, 1, NULL, &trace, NULL);
    *seconds = now() - start;
    const struct zs_trace_summary *summary = zs_trace_summarize(trace);
    uint64_t instructions = summary && !summary->truncated ? summary->instructions : 0;
    zs_trace_delete(trace);
    zs_tracer_delete(tracer);
    return instructions;
}

int main(int argc, char **argv)
{
    void *code;
    long trips = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (trips < 1 || asmtest_hwtrace_exec_alloc(loop, sizeof loop, &code, NULL) != ASMTEST_HW_OK) {
        fputs("usage: library_loop auto|listed|BACKEND TRIPS\n", stderr);
        return 2;
    }
    double seconds;
    uint64_t expected = 2 + 3 * (uint64_t)trips, found;
    if (strcmp(argv[1], "auto") == 0)
        found = call_auto(code, trips, 0, &seconds);
    else if (strcmp(argv[1], "listed") == 0)
        found = call_auto(code, trips, expected, &seconds);
    else
        found = call_on(argv[1], code, trips, &seconds);
    printf("%.6f\n", seconds);
    return found != expected;
}
