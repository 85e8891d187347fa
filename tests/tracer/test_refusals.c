/* What the public tracer refuses, and what it does when it is refused itself. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/routines.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH(a_nested_begin_is_refused),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(bad_regions_and_calls_are_refused),
        cmocka_unit_test(stepping_stands_in_where_ptrace_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
