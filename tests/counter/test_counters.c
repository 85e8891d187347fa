/* The public interface on the real kernel, with events that need no PMU. */
#include "check.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <zenscope/counter.h>

static struct zs_error error;
static struct zs_counter_value value;
static volatile uint64_t watched;

/* A breakpoint counts each store to `watched`, which gives an exact answer. */
static struct zs_counters *open_stores(const char *more, pid_t pid, uint32_t flags)
{
    char events[100];
    snprintf(events, sizeof events, "mem:%p/8:w:u%s", (void *)&watched, more);
    struct zs_counters_options options = {sizeof options, events, pid, flags};
    struct zs_counters *counters;
    int status = zs_counters_open(&options, &counters, &error);
    if (status == ZS_ERR_PERMISSION)
        skip_because(error.message);
    assert_ok(status);
    if (zs_counters_reason(counters, 0)) {
        zs_counters_close(counters);
        skip_because("this machine has no hardware breakpoints");
    }
    return counters;
}

static void store(int times)
{
    while (times--)
        watched = 1;
}

static uint64_t total(struct zs_counters *counters)
{
    assert_ok(zs_counters_read(counters, &value, 1, &error));
    return value.value;
}

static void begin_and_end_bracket_exactly(void **state)
{
    (void)state;
    struct zs_counters *counters = open_stores("", 0, ZS_COUNTERS_DISABLED);
    store(1);
    assert_int_equal(total(counters), ZS_COUNTER_NO_VALUE);
    assert_int_equal(value.status, ZS_COUNTER_NOT_COUNTED);
    assert_ok(zs_counters_enable(counters, &error));
    store(5);
    assert_ok(zs_counters_begin(counters, &error));
    store(7);
    assert_ok(zs_counters_end(counters, &value, 1, &error));
    assert_int_equal(value.value, 7);
    assert_int_equal(value.status, ZS_COUNTER_COUNTED);
    assert_ok(zs_counters_disable(counters, &error));
    store(1);
    assert_int_equal(total(counters), 12);
    zs_counters_close(counters);
}

struct worker {
    pthread_t thread;
    sem_t ready, go;
    pid_t tid;
};

static void *work(void *context)
{
    struct worker *worker = context;
    worker->tid = gettid();
    sem_post(&worker->ready);
    sem_wait(&worker->go);
    store(10);
    return NULL;
}

static void start(struct worker *worker)
{
    sem_init(&worker->ready, 0, 0);
    sem_init(&worker->go, 0, 0);
    pthread_create(&worker->thread, NULL, work, worker);
    sem_wait(&worker->ready);
}

static void finish(struct worker *worker)
{
    sem_post(&worker->go);
    pthread_join(worker->thread, NULL);
}

static void flags_choose_the_threads(void **state)
{
    (void)state;
    static const uint32_t flags[] = {0, ZS_COUNTERS_PROCESS, ZS_COUNTERS_CHILDREN,
                                     ZS_COUNTERS_PROCESS | ZS_COUNTERS_CHILDREN};
    static const uint64_t wanted[] = {1, 11, 11, 21};
    zs_counters_close(open_stores("", 0, 0));
    for (size_t i = 0; i < 4; i++) {
        struct worker earlier, later;
        start(&earlier);
        struct zs_counters *counters = open_stores("", 0, flags[i]);
        start(&later);
        store(1);
        finish(&earlier);
        finish(&later);
        assert_int_equal(total(counters), wanted[i]);
        if (flags[i])
            assert_int_equal(zs_counters_fd(counters, 0, &error), ZS_ERR_STATE);
        zs_counters_close(counters);
    }
}

static void poll_tells_of_a_threads_end(void **state)
{
    (void)state;
    struct worker worker;
    zs_counters_close(open_stores("", 0, 0));
    start(&worker);
    struct zs_counters *counters = open_stores("", worker.tid, 0);
    struct pollfd fd = {.fd = zs_counters_fd(counters, 0, &error), .events = POLLIN};
    assert_int_equal(poll(&fd, 1, 0), 0);
    finish(&worker);
    assert_int_equal(poll(&fd, 1, 10000), 1);
    assert_true(fd.revents & POLLHUP);
    assert_int_equal(total(counters), 10);
    zs_counters_close(counters);
}

static void poll_tells_of_each_period(void **state)
{
    (void)state;
    struct zs_counter_value values[2];
    struct zs_counters *counters = open_stores(",task-clock/period=100000/u", 0, 0);
    struct pollfd fd = {.fd = zs_counters_fd(counters, 1, &error), .events = POLLIN};
    /* More wakeups than one page of ring could hold. */
    for (int wakeups = 0, turns = 0; wakeups < 600; turns++) {
        assert_true(turns < 1000000);
        for (volatile int spin = 0; spin < 20000; spin++)
            continue;
        if (poll(&fd, 1, 0) == 1 && fd.revents == POLLIN) {
            assert_ok(zs_counters_read(counters, values, 2, &error));
            wakeups++;
        }
    }
    zs_counters_close(counters);
}

static void a_forked_child_can_read_and_close(void **state)
{
    (void)state;
    struct zs_counter_value values[3];
    struct zs_counters *counters = open_stores(",cycles,page-faults/period=1000/", 0, 0);
    store(4);
    pid_t child = fork();
    if (child == 0) {
        store(1);
        int status = zs_counters_read(counters, values, 3, NULL);
        zs_counters_close(counters);
        _exit(status == ZS_OK ? (int)values[0].value : 99);
    }
    int status;
    waitpid(child, &status, 0);
    assert_int_equal(status, W_EXITCODE(4, 0));
    zs_counters_close(counters);
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    const struct zs_counters_options bad[] = {{0, "cs", 0, 0},
                                              {sizeof *bad, NULL, 0, 0},
                                              {sizeof *bad, "cs", -1, 0},
                                              {sizeof *bad, "cs", 0, 64}};
    struct zs_counters *counters;
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(zs_counters_open(&bad[i], &counters, NULL), ZS_ERR_ARGUMENT);
        assert_null(counters);
    }
    assert_int_equal(zs_counters_open(NULL, &counters, NULL), ZS_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(begin_and_end_bracket_exactly),
        cmocka_unit_test(flags_choose_the_threads),
        cmocka_unit_test(poll_tells_of_a_threads_end),
        cmocka_unit_test(poll_tells_of_each_period),
        cmocka_unit_test(a_forked_child_can_read_and_close),
        cmocka_unit_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
