/* The public tracer. Most tests run once on each backend that has no ceiling. */
#include <dirent.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zstd.h>

#include "process/memory.h"
#include "trace/reader.h"
#include "tracer/routines.h"

enum { TRAP_FLAG = 0x100 };

static enum zs_backend backend_of(void **state)
{
    return (enum zs_backend)(uintptr_t)*state;
}

static struct zs_trace *call(struct zs_tracer *tracer, const char *region, long first, long second,
                             long *returned)
{
    struct zs_error error;
    struct zs_trace *trace;
    assert_ok(zs_tracer_call(tracer, region, (long[]){first, second}, 2, returned, &trace, &error));
    return trace;
}

static void expect_success_of(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void lists_a_loop(void **state)
{
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    long sum;
    struct zs_trace *trace = call(tracer, "sum_down", 3, 0, &sum);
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
    expect_complete(call(tracer, "call_out", (long)sum_twice, 0, NULL), "*0 1 *3 4");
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
    expect_complete(call(tracer, "read_flags", 0, 0, &flags), "*0 1 2");
    assert_false(flags & TRAP_FLAG);
    expect_complete(call(tracer, "syscall_then_fill", (long)buffer, sizeof buffer, &flags),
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

static volatile sig_atomic_t signals_seen;

static void count_signal(int signal)
{
    (void)signal;
    signals_seen++;
}

static void *sum_on_thread(void *argument)
{
    (void)argument;
    return (void *)sum_down(4);
}

static bool is_blocked(int signal)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, signal);
}

static void leaves_signals_and_new_threads_alone(void **state)
{
    struct zs_error error;
    struct zs_trace *trace;
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    sigset_t all, before;
    pthread_t thread;
    void *sum;
    signals_seen = 0;
    signal(SIGUSR1, count_signal);
    signal(SIGTRAP, count_signal);
    expect_complete(call(tracer, "break_here", 0, 0, NULL), "*0 *1");
    assert_ptr_equal(signal(SIGTRAP, SIG_DFL), count_signal);

    sigfillset(&all);
    assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
    raise(SIGUSR1);
    sigprocmask(SIG_BLOCK, &all, &before);
    bool blocked_inside = is_blocked(SIGTRAP);
#ifndef __SANITIZE_ADDRESS__ /* It takes millions of instructions to start a thread. */
    pthread_create(&thread, NULL, sum_on_thread, NULL);
#endif
    sum_down(1);
    assert_ok(zs_tracer_end(tracer, &trace, &error));
#ifdef __SANITIZE_ADDRESS__
    pthread_create(&thread, NULL, sum_on_thread, NULL);
#endif
    pthread_join(thread, &sum);
    expect_complete(trace, "*0 2 5 8 *10");
    expect_complete(call(tracer, "sum_down", 1, 0, NULL), "*0 2 5 8 *10");
    assert_true(blocked_inside && is_blocked(SIGTRAP));
    sigprocmask(SIG_SETMASK, &before, NULL);
    assert_int_equal((long)sum, 10);
    assert_int_equal(signals_seen, 2);
    zs_tracer_delete(tracer);
}

static sigjmp_buf way_out;

static void jump_out(int signal)
{
    siglongjmp(way_out, signal);
}

static void a_handler_that_jumps_out_is_followed(void **state)
{
    struct zs_error error;
    struct zs_trace *trace;
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    signal(SIGUSR1, jump_out);
    assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
    if (!sigsetjmp(way_out, 1))
        raise(SIGUSR1);
    sum_down(1);
    assert_ok(zs_tracer_end(tracer, &trace, &error));
    expect_complete(trace, "*0 2 5 8 *10");
    zs_tracer_delete(tracer);
}

static void sum_in_handler(int signal)
{
    (void)signal;
    /* NOLINTNEXTLINE(bugprone-signal-handler): it only computes */
    signals_seen += (sig_atomic_t)sum_down(1);
}

static void lists_what_a_handler_calls(void **state)
{
    struct zs_error error;
    struct zs_trace *trace;
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    struct sigaction blocks_all = {.sa_handler = sum_in_handler}, former;
    sigfillset(&blocks_all.sa_mask);
    signals_seen = 0;
    signal(SIGUSR1, sum_in_handler);
    assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
    raise(SIGUSR1);
    sum_down(2);
    sigaction(SIGUSR2, &blocks_all, NULL);
    sigaction(SIGUSR1, NULL, &former);
    raise(SIGUSR2);
    assert_ok(zs_tracer_end(tracer, &trace, &error));
    expect_complete(trace, "*0 2 5 8 *10 *0 2 5 8 *2 5 8 *10 *0 2 5 8 *10");
    assert_ptr_equal(former.sa_handler, sum_in_handler);
    assert_ptr_equal(signal(SIGUSR1, SIG_DFL), sum_in_handler);
    assert_ptr_equal(signal(SIGUSR2, SIG_DFL), sum_in_handler);
    assert_false(is_blocked(SIGTRAP));
    zs_tracer_delete(tracer);
}

static void counts_what_a_timer_calls_or_truncates(void **state)
{
    enum { TRIPS = 2000 };
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    for (suseconds_t period = 100; period <= 10000; period *= 10) {
        struct zs_error error;
        struct zs_trace *trace;
        signals_seen = 0;
        signal(SIGALRM, sum_in_handler);
        assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
        if (period > 100 || backend_of(state) != ZS_BACKEND_PTRACE) /* which is slower still */
            setitimer(ITIMER_REAL, &(struct itimerval){{0, period}, {0, period}}, NULL);
        sum_down(TRIPS);
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
        signal(SIGALRM, SIG_IGN);
        assert_ok(zs_tracer_end(tracer, &trace, &error));
        const struct zs_trace_summary *summary = zs_trace_summarize(trace);
        if (summary->truncated)
            assert_non_null(strstr(summary->explanations[0], "outpaces"));
        else
            assert_int_equal(summary->instructions, 2 + 3 * TRIPS + 5 * signals_seen);
        zs_trace_delete(trace);
    }
    zs_tracer_delete(tracer);
}

static void *trace_repeatedly(void *tracer)
{
    for (long trips = 1; trips <= 10; trips++) {
        struct zs_trace *trace;
        if (zs_tracer_call(tracer, "sum_down", &trips, 1, NULL, &trace, NULL) != ZS_OK)
            return "failed";
        bool right = !zs_trace_summarize(trace)->truncated &&
                     zs_trace_summarize(trace)->instructions == 2 + 3 * (uint64_t)trips;
        zs_trace_delete(trace);
        if (!right)
            return "wrong";
    }
    return "right";
}

static void threads_trace_independently(void **state)
{
    struct zs_tracer *tracers[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        tracers[i] = tracer_for(backend_of(state));
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, trace_repeatedly, tracers[i]);
    for (int i = 0; i < 3; i++) {
        void *outcome;
        pthread_join(threads[i], &outcome);
        assert_string_equal(outcome, "right");
        zs_tracer_delete(tracers[i]);
    }
}

static void a_nested_begin_is_refused(void **state)
{
    struct zs_error error;
    struct zs_trace *trace;
    struct zs_tracer *tracer = tracer_for(backend_of(state)), *other = tracer_for(ZS_BACKEND_STEP);
    assert_int_equal(zs_tracer_end(tracer, &trace, &error), ZS_ERR_STATE);
    assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
    int again = zs_tracer_begin(tracer, "read_flags", NULL);
    int another = zs_tracer_begin(other, "read_flags", NULL);
    sum_down(1);
    assert_ok(zs_tracer_end(tracer, &trace, &error));
    assert_int_equal(again, ZS_ERR_STATE);
    assert_int_equal(another, ZS_ERR_STATE);
    expect_complete(trace, "*0 2 5 8 *10");
    zs_tracer_delete(other);
    zs_tracer_delete(tracer);
}

struct handover {
    struct zs_tracer *tracer;
    pthread_barrier_t begun;
};

static void *end_for_another(void *argument)
{
    struct handover *handover = argument;
    struct zs_trace *trace = NULL;
    pthread_barrier_wait(&handover->begun);
    zs_tracer_end(handover->tracer, &trace, NULL);
    return trace;
}

static void *begin_and_exit(void *tracer)
{
    zs_tracer_begin(tracer, "sum_down", NULL);
    return NULL;
}

static void an_end_on_another_thread_truncates(void **state)
{
    struct zs_error error;
    struct handover handover = {.tracer = tracer_for(backend_of(state))};
    struct zs_trace *trace;
    pthread_t thread;
    pthread_barrier_init(&handover.begun, NULL, 2);
    pthread_create(&thread, NULL, end_for_another, &handover);
    assert_ok(zs_tracer_begin(handover.tracer, "sum_down", &error));
    pthread_barrier_wait(&handover.begun);
    pthread_join(thread, (void **)&trace);
    assert_non_null(trace);
    assert_string_equal(zs_trace_summarize(trace)->reasons[0], "wrong_thread");
    zs_trace_delete(trace);
    expect_complete(call(handover.tracer, "sum_down", 1, 0, NULL), "*0 2 5 8 *10");

#ifndef __SANITIZE_ADDRESS__ /* Ending a thread takes it as long as starting one. */
    pthread_create(&thread, NULL, begin_and_exit, handover.tracer);
    pthread_join(thread, NULL);
    assert_ok(zs_tracer_end(handover.tracer, &trace, &error));
    assert_true(zs_trace_summarize(trace)->truncated);
    zs_trace_delete(trace);
    expect_complete(call(handover.tracer, "sum_down", 1, 0, NULL), "*0 2 5 8 *10");
#endif
    (void)begin_and_exit;
    zs_tracer_delete(handover.tracer);
}

static void a_fork_inside_leaves_the_child_free(void **state)
{
    struct zs_error error;
    struct zs_trace *trace;
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
    pid_t child = fork();
    long sum = sum_down(child ? 1 : 3);
    int status = zs_tracer_end(tracer, &trace, &error);
    if (child == 0) {
        bool refused = zs_tracer_begin(tracer, "sum_down", NULL) == ZS_ERR_STATE;
        zs_tracer_delete(tracer);
        _exit(!(sum == 6 && status == ZS_ERR_STATE && refused));
    }
    assert_ok(status);
    expect_success_of(child);
    expect_complete(trace, "*0 2 5 8 *10");
    expect_complete(call(tracer, "sum_down", 1, 0, NULL), "*0 2 5 8 *10");
    zs_tracer_delete(tracer);
}

static size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *directory = opendir("/proc/self/fd");
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void no_child_is_seen_or_left(void **state)
{
    struct zs_error error;
    size_t descriptors = count_descriptors();
    int ends[2];
    char byte;
    assert_int_equal(pipe(ends), 0);
    signals_seen = 0;
    signal(SIGCHLD, count_signal);
    struct zs_tracer *tracer = tracer_for(backend_of(state));
    close(ends[1]);
    assert_int_equal(read(ends[0], &byte, 1), 0);
    close(ends[0]);
    assert_true(wait(NULL) < 0 && errno == ECHILD);
    assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
    zs_tracer_delete(tracer);
    assert_true(waitpid(-1, NULL, __WALL) < 0 && errno == ECHILD);
    signal(SIGCHLD, SIG_DFL);
    assert_int_equal(signals_seen, 0);
    assert_int_equal(count_descriptors(), descriptors);
}

/* As a subreaper, we inherit whatever the client leaves, and so can wait for all of it to end. */
static void the_helper_ends_with_its_client(void **state)
{
    zs_tracer_delete(tracer_for(backend_of(state)));
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (int way = 0; way < 3; way++) {
        pid_t client = fork();
        if (client == 0) {
            struct zs_tracer *tracer = tracer_for(backend_of(state));
            if (way > 0)
                zs_tracer_begin(tracer, "sum_down", NULL);
            if (way == 2)
                execl("/bin/true", "true", NULL);
            syscall(SYS_exit_group, 0);
        }
        expect_success_of(client);
        alarm(60);
        while (waitpid(-1, NULL, __WALL) > 0)
            continue;
        alarm(0);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 0);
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
    struct zs_trace *trace = call(tracer, "sum_down", 5000000, 0, NULL);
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

static void bad_options_are_refused(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_tracer *tracer;
    struct {
        struct zs_tracer_options options;
        uint64_t later;
    } grown = {{.size = sizeof grown, .backend = ZS_BACKEND_STEP}, 0};
    assert_ok(zs_tracer_new(&grown.options, &tracer, &error));
    zs_tracer_delete(tracer);
    assert_int_equal(zs_tracer_new(&grown.options, NULL, &error), ZS_ERR_ARGUMENT);
    grown.later = 1;
    assert_int_equal(zs_tracer_new(&grown.options, &tracer, &error), ZS_ERR_ARGUMENT);
    assert_int_equal(zs_tracer_new(NULL, &tracer, &error), ZS_ERR_ARGUMENT);
    const size_t size = sizeof(struct zs_tracer_options);
    const struct zs_tracer_options bad[] = {{.size = 0},
                                            {.size = SIZE_MAX},
                                            {.size = size, .backend = 99},
                                            {.size = size, .policy = -1},
                                            {.size = size, .snapshot = 3}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_int_equal(zs_tracer_new(&bad[i], &tracer, &error), ZS_ERR_ARGUMENT);
    assert_int_equal(zs_backend_available(99, &error), ZS_ERR_ARGUMENT);
}

static void bad_regions_and_calls_are_refused(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_tracer *tracer = tracer_for(ZS_BACKEND_STEP);
    long arguments[7] = {0};
    assert_int_equal(zs_tracer_begin(tracer, "nowhere", &error), ZS_ERR_NOT_FOUND);
    assert_contains(error.message, "nowhere");
    assert_int_equal(zs_tracer_begin(tracer, NULL, &error), ZS_ERR_ARGUMENT);
    assert_int_equal(zs_tracer_begin(NULL, "sum_down", &error), ZS_ERR_ARGUMENT);
    assert_int_equal(zs_tracer_add_region(tracer, "empty", arguments, 0, &error), ZS_ERR_ARGUMENT);
    assert_int_equal(zs_tracer_add_region(tracer, "all", arguments, SIZE_MAX, &error),
                     ZS_ERR_ARGUMENT);
    assert_int_equal(zs_tracer_call(tracer, "sum_down", arguments, 7, NULL, NULL, &error),
                     ZS_ERR_ARGUMENT);
    assert_int_equal(zs_tracer_call(tracer, "sum_down", NULL, 1, NULL, NULL, &error),
                     ZS_ERR_ARGUMENT);
    assert_ok(zs_tracer_add_region(tracer, "hole", (void *)0x1000, 16, &error));
    assert_int_equal(zs_tracer_call(tracer, "hole", NULL, 0, NULL, NULL, &error), ZS_ERR_ARGUMENT);
    assert_contains(error.message, "not mapped");
    assert_ok(zs_tracer_add_region(tracer, "data", arguments, 16, &error));
    assert_int_equal(zs_tracer_call(tracer, "data", NULL, 0, NULL, NULL, &error), ZS_ERR_ARGUMENT);
    assert_contains(error.message, "not executable");
    zs_tracer_delete(tracer);
}

static bool falls_back_without_ptrace(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
    struct zs_error error;
    struct zs_tracer *tracer;
    struct zs_tracer_options options = {.size = sizeof options, .policy = ZS_POLICY_CEILING_FREE};
    return zs_backend_available(ZS_BACKEND_RECOMPILE, &error) == ZS_ERR_PERMISSION &&
           strstr(error.message, "seccomp") && zs_tracer_new(&options, &tracer, &error) == ZS_OK &&
           zs_tracer_backend(tracer) == ZS_BACKEND_STEP && waitpid(-1, NULL, __WALL) < 0;
}

static void stepping_stands_in_where_ptrace_is_refused(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0)
        _exit(!falls_back_without_ptrace());
    expect_success_of(child);
}

#define ON(backend, test)                                                                          \
    {                                                                                              \
        .name = #test " on " #backend, .test_func = (test),                                        \
        .initial_state = (void *)ZS_BACKEND_##backend                                              \
    }
#define ON_EACH(test) ON(STEP, test), ON(RECOMPILE, test), ON(PTRACE, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH(lists_a_loop),
        ON_EACH(lists_only_the_region),
        ON_EACH(hides_the_trap_flag_and_counts_rep_once),
        ON_EACH(follows_code_that_is_rewritten_and_unmapped),
        ON_EACH(leaves_signals_and_new_threads_alone),
        ON_EACH(lists_what_a_handler_calls),
        ON_EACH(counts_what_a_timer_calls_or_truncates),
        ON_EACH(a_handler_that_jumps_out_is_followed),
        ON_EACH(threads_trace_independently),
        ON_EACH(a_nested_begin_is_refused),
        ON_EACH(an_end_on_another_thread_truncates),
        ON_EACH(a_fork_inside_leaves_the_child_free),
        ON_EACH(no_child_is_seen_or_left),
        ON_EACH(a_saved_trace_holds_the_region_and_its_calls),
        ON(RECOMPILE, the_helper_ends_with_its_client),
        ON(RECOMPILE, agrees_with_stepping_on_compiled_code),
        ON(PTRACE, agrees_with_stepping_on_compiled_code),
        ON(RECOMPILE, a_long_loop_is_complete),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(bad_regions_and_calls_are_refused),
        cmocka_unit_test(stepping_stands_in_where_ptrace_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
