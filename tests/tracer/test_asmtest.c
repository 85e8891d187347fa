/* asm-test's interface. */
#include <asmtest_trace_auto.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer/routines.h"

static int set_up(void **state)
{
    asmtest_hwtrace_options_t options = {.backend = ASMTEST_HWTRACE_SINGLESTEP};
    *state = asmtest_trace_new(16, 4);
    size_t size = (size_t)(sum_down_end - (const char *)sum_down);
    return asmtest_hwtrace_init(&options) ||
           asmtest_hwtrace_register_region("sum", (void *)sum_down, size, *state);
}

static int tear_down(void **state)
{
    asmtest_hwtrace_shutdown();
    asmtest_trace_free(*state);
    return 0;
}

static void capture(long trips)
{
    asmtest_hwtrace_begin("sum");
    sum_down(trips);
    asmtest_hwtrace_end("sum");
}

static void captures_append_until_a_buffer_is_full(void **state)
{
    const asmtest_trace_t *trace = *state;
    capture(1);
    assert_false(asmtest_trace_covered(trace, 2));
    capture(3);
    const uint64_t insns[] = {0, 2, 5, 8, 10, 0, 2, 5, 8, 2, 5, 8, 2, 5, 8, 10},
                   blocks[] = {0, 10, 2};
    assert_false(trace->truncated);
    assert_int_equal(trace->insns_len, 16);
    assert_memory_equal(trace->insns, insns, sizeof insns);
    assert_int_equal(trace->blocks_len, 3);
    assert_memory_equal(trace->blocks, blocks, sizeof blocks);
    assert_true(asmtest_trace_covered(trace, 2));
    capture(1);
    assert_true(trace->truncated);
    assert_int_equal(trace->insns_len, 16);
    assert_int_equal(trace->insns_total, 21);
    assert_int_equal(trace->blocks_total, 8);
}

static void renders_as_snprintf_does(void **state)
{
    (void)state;
    char whole[512], part[10];
    capture(1);
    int length = asmtest_hwtrace_render("sum", whole, sizeof whole);
    assert_int_equal(length, strlen(whole));
    assert_contains(whole, "a:\tret");
    assert_int_equal(asmtest_hwtrace_render("sum", NULL, 0), length);
    assert_int_equal(asmtest_hwtrace_render("sum", part, sizeof part), length);
    assert_int_equal(strlen(part), sizeof part - 1);
    assert_int_equal(asmtest_hwtrace_render("other", part, sizeof part), ASMTEST_HW_EINVAL);
}

static void *end_when_begun(void *begun)
{
    pthread_barrier_wait(begun);
    asmtest_hwtrace_end("sum");
    return NULL;
}

static void one_capture_at_a_time_and_on_one_thread(void **state)
{
    const asmtest_trace_t *trace = *state;
    pthread_t thread;
    pthread_barrier_t begun;
    pthread_barrier_init(&begun, NULL, 2);
    pthread_create(&thread, NULL, end_when_begun, &begun);
    assert_int_equal(asmtest_hwtrace_try_begin("other"), ASMTEST_HW_EINVAL);
    assert_int_equal(asmtest_hwtrace_arm_tid(), -1);
    assert_int_equal(asmtest_hwtrace_try_begin("sum"), ASMTEST_HW_OK);
    assert_int_equal(asmtest_hwtrace_arm_tid(), gettid());
    assert_int_equal(asmtest_hwtrace_try_begin("sum"), ASMTEST_HW_ESTATE);
    assert_false(trace->truncated);
    pthread_barrier_wait(&begun);
    pthread_join(thread, NULL);
    assert_true(trace->truncated);
    assert_int_equal(asmtest_hwtrace_arm_tid(), -1);
}

static void a_forked_test_inherits_the_regions(void **state)
{
    const asmtest_trace_t *trace = *state;
    int status;
    pid_t child = fork();
    if (child == 0) {
        capture(2);
        asmtest_hwtrace_shutdown();
        _exit(trace->truncated || trace->insns_total != 8);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    capture(1);
    assert_int_equal(trace->insns_total, 5);
}

static void calls_generated_code(void **state)
{
    (void)state;
    void *code;
    size_t length;
    long sum, trips = 100;
    uint64_t block;
    asmtest_trace_choice_t choice;
    asmtest_trace_t unbuffered = {0}, small = {.blocks = &block, .blocks_cap = 1};
    assert_int_equal(asmtest_hwtrace_exec_alloc(REGION(sum_down), &code, &length), ASMTEST_HW_OK);
    assert_int_equal(asmtest_trace_call_auto(code, length, &trips, 1, ASMTEST_TRACE_CEILING_FREE,
                                             &sum, &unbuffered, &choice),
                     ASMTEST_HW_OK);
    assert_int_equal(sum, 5050);
    assert_int_equal(unbuffered.insns_total, 302);
    assert_false(unbuffered.truncated);
    assert_int_equal(choice.backend, ASMTEST_HWTRACE_SINGLESTEP);
    assert_int_equal(asmtest_trace_call_auto(code, length, &trips, 1, 0, NULL, &small, NULL),
                     ASMTEST_HW_OK);
    assert_true(small.truncated);
    assert_int_equal(small.blocks_total, 101);

    assert_int_equal(asmtest_trace_call_auto(code, length, &trips, 7, 0, NULL, &small, NULL),
                     ASMTEST_HW_EINVAL);
    assert_int_equal(asmtest_trace_call_auto(NULL, length, &trips, 1, 0, NULL, &small, NULL),
                     ASMTEST_HW_EINVAL);
    asmtest_hwtrace_exec_free(code, length);
    assert_int_equal(asmtest_trace_call_auto((void *)0x1000, 8, NULL, 0, 0, NULL, &small, NULL),
                     ASMTEST_HW_EINVAL);
}

static void says_what_is_available(void **state)
{
    char reason[24];
    asmtest_trace_backend_t backends[4];
    asmtest_hwtrace_options_t options = {.struct_size = sizeof options};
    assert_false(asmtest_hwtrace_available(ASMTEST_HWTRACE_CORESIGHT));
    asmtest_hwtrace_skip_reason(ASMTEST_HWTRACE_INTEL_PT, reason, sizeof reason);
    assert_string_equal(reason, "zenscope has no backend");
    assert_int_equal(asmtest_hwtrace_resolve(ASMTEST_HWTRACE_CEILING_FREE, backends, 4), 1);
    assert_int_equal(asmtest_hwtrace_auto(ASMTEST_HWTRACE_CEILING_FREE),
                     ASMTEST_HWTRACE_SINGLESTEP);
    assert_int_equal(asmtest_hwtrace_register_region("sum", (void *)sum_down, 1, *state),
                     ASMTEST_HW_ESTATE);
    assert_int_equal(asmtest_hwtrace_init(&options), ASMTEST_HW_EUNAVAIL);
    assert_int_equal(asmtest_hwtrace_init(NULL), ASMTEST_HW_EINVAL);
    options.struct_size = SIZE_MAX;
    assert_int_equal(asmtest_hwtrace_init(&options), ASMTEST_HW_EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(captures_append_until_a_buffer_is_full, set_up, tear_down),
        cmocka_unit_test_setup_teardown(renders_as_snprintf_does, set_up, tear_down),
        cmocka_unit_test_setup_teardown(one_capture_at_a_time_and_on_one_thread, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_forked_test_inherits_the_regions, set_up, tear_down),
        cmocka_unit_test(calls_generated_code),
        cmocka_unit_test(says_what_is_available),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
