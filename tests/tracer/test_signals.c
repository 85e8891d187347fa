/* Signals during a capture of the public tracer. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "tracer/routines.h"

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
    expect_complete(call_region(tracer, "break_here", 0, 0, NULL), "*0 *1");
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
    expect_complete(call_region(tracer, "sum_down", 1, 0, NULL), "*0 2 5 8 *10");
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH(leaves_signals_and_new_threads_alone),
        ON_EACH(lists_what_a_handler_calls),
        ON_EACH(counts_what_a_timer_calls_or_truncates),
        ON_EACH(a_handler_that_jumps_out_is_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
