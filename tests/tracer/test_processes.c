/* The public tracer among threads and processes: its client's, and its own helper. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/routines.h"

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
    expect_complete(call_region(handover.tracer, "sum_down", 1, 0, NULL), "*0 2 5 8 *10");

#ifndef __SANITIZE_ADDRESS__ /* Ending a thread takes it as long as starting one. */
    pthread_create(&thread, NULL, begin_and_exit, handover.tracer);
    pthread_join(thread, NULL);
    assert_ok(zs_tracer_end(handover.tracer, &trace, &error));
    assert_true(zs_trace_summarize(trace)->truncated);
    zs_trace_delete(trace);
    expect_complete(call_region(handover.tracer, "sum_down", 1, 0, NULL), "*0 2 5 8 *10");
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
    expect_complete(call_region(tracer, "sum_down", 1, 0, NULL), "*0 2 5 8 *10");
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH(threads_trace_independently),           ON_EACH(an_end_on_another_thread_truncates),
        ON_EACH(a_fork_inside_leaves_the_child_free),   ON_EACH(no_child_is_seen_or_left),
        ON(RECOMPILE, the_helper_ends_with_its_client),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
