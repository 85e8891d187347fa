/* The public tracer over the simulated branch stack: policies, levers and escalation. */
#include <asmtest_trace_auto.h>

#include "sim/sim.h"
#include "tracer/routines.h"

__asm__(".pushsection .text; two_exits: test %edi, %edi; jz 1f; ret; 1: ret; two_exits_end:"
        ".popsection");
__attribute__((visibility("hidden"))) void two_exits(int);
__attribute__((visibility("hidden"))) extern const char two_exits_end[];

static struct zs_tracer *tracer_with(struct zs_tracer_options options)
{
    struct zs_error error;
    struct zs_tracer *tracer;
    options.size = sizeof options;
    assert_ok(zs_tracer_new(&options, &tracer, &error));
    assert_ok(zs_tracer_add_region(tracer, "sum_down", REGION(sum_down), &error));
    return tracer;
}

static bool chooses_lbr(const char *machine, enum zs_policy policy)
{
    sim_boot(machine);
    struct zs_tracer *tracer = tracer_with((struct zs_tracer_options){.policy = policy});
    enum zs_backend backend = zs_tracer_backend(tracer);
    zs_tracer_delete(tracer);
    assert_int_equal(sim_open_count(), 0);
    return backend == ZS_BACKEND_LBR;
}

static void only_the_best_policy_picks_lbr(void **state)
{
    (void)state;
    struct zs_error error;
    assert_true(chooses_lbr("zen5,root", ZS_POLICY_BEST));
    assert_int_equal(asmtest_hwtrace_auto(ASMTEST_HWTRACE_BEST), ASMTEST_HWTRACE_AMD_LBR);
    assert_false(chooses_lbr("zen5,root", ZS_POLICY_CEILING_FREE));
    assert_false(chooses_lbr("zen5,guest", ZS_POLICY_BEST));
    assert_int_equal(zs_backend_available(ZS_BACKEND_LBR, &error), ZS_ERR_UNAVAILABLE);
    assert_contains(error.message, "hypervisor");
}

static void the_best_policy_wants_a_known_answer(void **state)
{
    (void)state;
    assert_true(chooses_lbr("user,freeze=0,skid=2,miscount=0", ZS_POLICY_BEST));
    assert_false(chooses_lbr("root,forget=1000", ZS_POLICY_BEST));
    assert_false(chooses_lbr("root,kernel=6.8", ZS_POLICY_BEST));
    assert_false(chooses_lbr("user,skid=4", ZS_POLICY_BEST));
    assert_false(chooses_lbr("user,freeze=0", ZS_POLICY_BEST));
    assert_false(chooses_lbr("user", ZS_POLICY_BEST));
    assert_int_equal(asmtest_hwtrace_auto(ASMTEST_HWTRACE_BEST), ASMTEST_HWTRACE_SINGLESTEP);
    assert_true(asmtest_hwtrace_available(ASMTEST_HWTRACE_AMD_LBR));
}

static void a_region_that_no_snapshot_covers_goes_past_sampling(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_trace *trace;
    sim_boot("root,debugger=2");
    struct zs_tracer *tracer = tracer_with((struct zs_tracer_options){0});
    assert_int_equal(zs_tracer_backend(tracer), ZS_BACKEND_LBR);
    assert_ok(zs_tracer_add_region(tracer, "two_exits", REGION(two_exits), &error));
    for (int round = 0; round < 2; round++) {
        assert_ok(zs_tracer_begin(tracer, "two_exits", &error));
        assert_int_equal(zs_tracer_begin(tracer, "sum_down", &error), ZS_ERR_STATE);
        two_exits(1);
        assert_ok(zs_tracer_end(tracer, &trace, &error));
        assert_true(zs_trace_summarize(trace)->backend < ZS_BACKEND_LBR);
        expect_complete(trace, "*0 2 *4");
        assert_ok(zs_tracer_call(tracer, "sum_down", (long[]){2}, 1, NULL, &trace, &error));
        assert_int_equal(zs_trace_summarize(trace)->backend, ZS_BACKEND_LBR_SNAPSHOT);
        zs_trace_delete(trace);
    }
    zs_tracer_delete(tracer);
}

static void every_lane_lists_a_short_routine(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_trace *trace;
    for (enum zs_backend backend = ZS_BACKEND_LBR; backend <= ZS_BACKEND_LBR_MSR; backend++) {
        /* With no skid, sampling does not depend on how many branches this test itself takes. */
        sim_boot(backend == ZS_BACKEND_LBR ? "user,freeze=0,skid=0,miscount=0" : "zen5,root");
        struct zs_tracer *tracer = tracer_with((struct zs_tracer_options){.backend = backend});
        assert_ok(zs_tracer_call(tracer, "sum_down", (long[]){2}, 1, NULL, &trace, &error));
        assert_int_equal(zs_trace_summarize(trace)->backend, backend);
        expect_complete(trace, "*0 2 5 8 *2 5 8 *10");
        assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
        sum_down(2);
        assert_ok(zs_tracer_end(tracer, &trace, &error));
        expect_complete(trace, "*0 2 5 8 *2 5 8 *10");
        assert_ok(zs_tracer_begin(tracer, "sum_down", &error));
        zs_tracer_delete(tracer);
        assert_int_equal(sim_open_count(), 0);
    }
}

static void a_truncated_capture_escalates_only_when_asked(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_trace *trace;
    long trips = 100, sum;
    sim_boot("zen5,root");
    struct zs_tracer *tracer =
        tracer_with((struct zs_tracer_options){.snapshot = ZS_SNAPSHOT_ONLY});
    assert_ok(zs_tracer_call(tracer, "sum_down", &trips, 1, &sum, &trace, &error));
    assert_true(zs_trace_summarize(trace)->truncated);
    assert_in_range(zs_trace_summarize(trace)->instructions, 1, 301);
    zs_trace_delete(trace);
    assert_ok(zs_tracer_call_escalating(tracer, "sum_down", &trips, 1, &sum, &trace, &error));
    assert_false(zs_trace_summarize(trace)->truncated);
    assert_true(zs_trace_summarize(trace)->backend < ZS_BACKEND_LBR);
    assert_int_equal(zs_trace_summarize(trace)->instructions, 302);
    assert_int_equal(sum, 5050);
    zs_trace_delete(trace);
    zs_tracer_delete(tracer);
}

static void call_auto_empties_the_trace_before_it_calls_again(void **state)
{
    (void)state;
    asmtest_trace_t trace = {0};
    asmtest_trace_choice_t choice;
    long trips = 10;
    sim_boot("zen5,root");
    assert_int_equal(asmtest_trace_call_auto(REGION(sum_down), &trips, 1, 0, NULL, &trace, &choice),
                     0);
    assert_int_equal(choice.mechanism, ASMTEST_TRACE_MECH_HW_BRANCH);
    assert_int_equal(trace.insns_total, 32);
    trips = 200;
    assert_int_equal(asmtest_trace_call_auto(REGION(sum_down), &trips, 1, 0, NULL, &trace, &choice),
                     0);
    assert_int_equal(choice.backend, ASMTEST_HWTRACE_SINGLESTEP);
    assert_int_equal(trace.insns_total, 602);
    assert_false(trace.truncated);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_best_policy_picks_lbr),
        cmocka_unit_test(the_best_policy_wants_a_known_answer),
        cmocka_unit_test(a_region_that_no_snapshot_covers_goes_past_sampling),
        cmocka_unit_test(every_lane_lists_a_short_routine),
        cmocka_unit_test(a_truncated_capture_escalates_only_when_asked),
        cmocka_unit_test(call_auto_empties_the_trace_before_it_calls_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
