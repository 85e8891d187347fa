#include "check.h"

#include <pthread.h>

#include "base/util.h"
#include "counter/value.h"
#include "sim/counting.h"

#define SIX "cycles,instructions,branches,branch-misses,cache-references,cache-misses"

static struct zs_error error;
static struct zs_counters *counters;
static struct zs_counter_value values[18];

static void open_on(const char *machine, const char *events)
{
    zs_counters_close(counters);
    counters = NULL;
    assert_int_equal(sim_open_count(), 0);
    sim_boot(machine);
    struct zs_counters_options options = {.size = sizeof options, .events = events};
    assert_ok(zs_counters_open(&options, &counters, &error));
}

static void read_all(void)
{
    assert_ok(zs_counters_read(counters, values, ZS_COUNT(values), &error));
}

static void assert_value(size_t index, uint32_t status, uint64_t value)
{
    assert_int_equal(values[index].status, status);
    assert_int_equal(values[index].value, value);
}

static void multiplexed_counts_are_scaled_and_say_so(void **state)
{
    (void)state;
    open_on("manual,root", "{" SIX "},{" SIX "},{" SIX "}");
    sim_counting_run(1);
    read_all();
    assert_value(0, ZS_COUNTER_COUNTED, SIM_TICK_CYCLES);
    assert_value(6, ZS_COUNTER_NOT_COUNTED, ZS_COUNTER_NO_VALUE);
    sim_counting_run(29);
    read_all();
    for (size_t group = 0; group < 3; group++) {
        assert_value(6 * group, ZS_COUNTER_SCALED, 30 * SIM_TICK_CYCLES);
        assert_int_equal(values[6 * group].raw, 10 * SIM_TICK_CYCLES);
    }
    assert_int_equal(zs_counters_read(counters, values, 17, &error), ZS_ERR_ARGUMENT);
}

static void a_stretch_is_scaled_by_its_own_times(void **state)
{
    (void)state;
    open_on("manual,root", "{" SIX "},{" SIX "}");
    assert_int_equal(zs_counters_end(counters, values, 12, &error), ZS_ERR_STATE);
    sim_counting_run(10);
    assert_ok(zs_counters_begin(counters, &error));
    sim_counting_run(1);
    assert_ok(zs_counters_end(counters, values, 12, &error));
    assert_value(0, ZS_COUNTER_COUNTED, SIM_TICK_CYCLES);
    assert_value(6, ZS_COUNTER_NOT_COUNTED, ZS_COUNTER_NO_VALUE);
}

static void scaling_does_not_overflow(void **state)
{
    (void)state;
    struct zs_counter_value value = {
        .raw = UINT64_C(1) << 60, .enabled_ns = UINT64_C(3) << 50, .running_ns = UINT64_C(1) << 50};
    zs_counter_settle(&value, true);
    assert_int_equal(value.value, UINT64_C(3) << 60);
}

static void a_group_that_cannot_run_is_regrouped(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"root,rdpmc=0,watchdog", "{" SIX "}", "NMI watchdog"},
        {"root,rdpmc=0,taken=2", "{" SIX "}", "something else holds"},
        {"root,rdpmc=0", "{" SIX ",ex_ret_ops}", "does not fit"},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        open_on(cases[i][0], cases[i][1]);
        assert_contains(zs_counters_note(counters, 0), cases[i][2]);
        read_all();
        for (size_t event = 0; event < zs_counters_count(counters); event++)
            assert_int_equal(values[event].status, ZS_COUNTER_SCALED);
    }
    open_on("root,rdpmc=0", "{" SIX "}");
    assert_null(zs_counters_note(counters, 0));
    read_all();
    assert_int_equal(values[5].status, ZS_COUNTER_COUNTED);
}

static void what_has_no_value_has_a_reason(void **state)
{
    (void)state;
    static const size_t unsupported[] = {0, 2, 4, 5};
    open_on("zen3,manual", "{bus-cycles,cycles,LLC-loads,instructions},L1-icache-stores,"
                           "ex_ret_ucode_ops,context-switches");
    sim_counting_run(2);
    read_all();
    assert_value(1, ZS_COUNTER_COUNTED, 2 * SIM_TICK_CYCLES);
    assert_value(3, ZS_COUNTER_COUNTED, 2 * SIM_TICK_INSTRUCTIONS);
    for (size_t i = 0; i < ZS_COUNT(unsupported); i++) {
        assert_value(unsupported[i], ZS_COUNTER_NOT_SUPPORTED, ZS_COUNTER_NO_VALUE);
        assert_contains(zs_counters_reason(counters, unsupported[i]), "no such event");
    }
    /* In user mode alone the kernel would report none, which looks like a count. */
    assert_value(6, ZS_COUNTER_NOT_COUNTED, ZS_COUNTER_NO_VALUE);
    assert_contains(zs_counters_note(counters, 0), "Only user mode");
}

static void a_pinned_event_without_a_counter_is_not_zero(void **state)
{
    (void)state;
    open_on("manual,root,taken=6", "cycles:D");
    assert_ok(zs_counters_begin(counters, &error));
    sim_counting_run(2);
    assert_ok(zs_counters_end(counters, values, 1, &error));
    assert_value(0, ZS_COUNTER_NOT_COUNTED, ZS_COUNTER_NO_VALUE);
}

static void an_implausible_guest_pmu_is_not_believed(void **state)
{
    (void)state;
    char detail[200];
    open_on("guest,implausible", "cycles");
    read_all();
    assert_value(0, ZS_COUNTER_NOT_COUNTED, ZS_COUNTER_NO_VALUE);
    assert_contains(zs_counters_reason(counters, 0), "implausible");
    assert_int_equal(zs_counter_available(&error), ZS_ERR_UNAVAILABLE);
    assert_int_equal(zs_counter_self_test(detail, sizeof detail, &error), ZS_ERR_UNAVAILABLE);

    open_on("guest", "bus-cycles");
    assert_ok(zs_counter_available(&error));
    assert_ok(zs_counter_self_test(detail, sizeof detail, &error));
    assert_contains(detail, "rdpmc agrees");
}

static void rdpmc_gives_the_count_with_no_system_call(void **state)
{
    (void)state;
    open_on("manual,root", "{cycles,instructions}");
    sim_counting_run(3);
    sim_counting_run_unseen(2); /* the page is now stale, and the TSC must make up for it */
    unsigned reads = sim_counting_reads();
    read_all();
    assert_int_equal(sim_counting_reads(), reads);
    assert_value(0, ZS_COUNTER_COUNTED, 5 * SIM_TICK_CYCLES);
    assert_value(1, ZS_COUNTER_COUNTED, 5 * SIM_TICK_INSTRUCTIONS);
    assert_int_equal(values[0].enabled_ns, 5 * SIM_TICK_NS);
}

static void rdpmc_starts_again_when_the_kernel_intervenes(void **state)
{
    (void)state;
    open_on("manual,root", "cycles");
    sim_counting_run(3);
    sim_counting_interrupt_next_rdpmc();
    read_all();
    assert_int_equal(sim_counting_rdpmcs(), 2);
    assert_value(0, ZS_COUNTER_COUNTED, 4 * SIM_TICK_CYCLES);
}

static void *read_from_another_thread(void *status)
{
    *(int *)status = zs_counters_read(counters, values, ZS_COUNT(values), NULL);
    return NULL;
}

static void read_serves_where_rdpmc_cannot(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"manual,rdpmc=0", "cycles"},
        {"manual,user_time=0", "cycles"},
        {"manual", "{cycles,task-clock}"},
        {"manual,icelake", "cycles:u,slots,topdown-retiring"},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        open_on(cases[i][0], cases[i][1]);
        sim_counting_run(3);
        read_all();
        assert_int_equal(sim_counting_rdpmcs(), i == 3); /* only cycles:u, of them all */
        assert_value(0, ZS_COUNTER_COUNTED, 3 * SIM_TICK_CYCLES);
    }
    assert_int_equal(values[2].value * 100 / values[1].value, SIM_RETIRING);

    pthread_t thread;
    int status = -1;
    open_on("manual", "cycles");
    sim_counting_run(3);
    pthread_create(&thread, NULL, read_from_another_thread, &status);
    pthread_join(thread, NULL);
    assert_int_equal(status, ZS_OK);
    assert_int_equal(sim_counting_rdpmcs(), 0);
    assert_value(0, ZS_COUNTER_COUNTED, 3 * SIM_TICK_CYCLES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplexed_counts_are_scaled_and_say_so),
        cmocka_unit_test(a_stretch_is_scaled_by_its_own_times),
        cmocka_unit_test(scaling_does_not_overflow),
        cmocka_unit_test(a_group_that_cannot_run_is_regrouped),
        cmocka_unit_test(what_has_no_value_has_a_reason),
        cmocka_unit_test(a_pinned_event_without_a_counter_is_not_zero),
        cmocka_unit_test(an_implausible_guest_pmu_is_not_believed),
        cmocka_unit_test(rdpmc_gives_the_count_with_no_system_call),
        cmocka_unit_test(rdpmc_starts_again_when_the_kernel_intervenes),
        cmocka_unit_test(read_serves_where_rdpmc_cannot),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    zs_counters_close(counters);
    return failed;
}
