#include "core.h"
#include "model/verdict.h"

static struct zs_slots slots;

static enum zs_confidence judge(double timed_cycles, double kernel_seconds)
{
    struct zs_machine machine = made_up_core();
    struct zs_model model = {.instructions = 1000,
                             .cycles = 1000,
                             .total.slots = {[ZS_USE_FASTPATH] = 1000, [ZS_USE_MEMORY] = 3000}};
    struct zs_timed timed = {1, timed_cycles,   1 + kernel_seconds,
                             1, kernel_seconds, .why_not = "of a reason"};
    enum zs_confidence confidence = zs_model_judge(&model, &machine, &timed, &slots);
    /* Whatever the timed run says, the model's figures stay as they are. */
    assert_near(slots.modelled_cycles, 1000, 0);
    assert_near(slots.share[ZS_BUCKET_MEMORY], 0.75, 0);
    return confidence;
}

static void a_larger_error_lowers_the_confidence(void **state)
{
    (void)state;
    assert_int_equal(judge(1100, 0), ZS_CONFIDENCE_HIGH);
    assert_int_equal(slots.note_count, 0);
    assert_int_equal(judge(800, 0), ZS_CONFIDENCE_MEDIUM);
    assert_near(slots.model_error_percent, 25, 1e-9);
    assert_int_equal(judge(2000, 0), ZS_CONFIDENCE_LOW);
    assert_contains(slots.notes[0], "50% fewer");
    assert_int_equal(judge(NAN, NAN), ZS_CONFIDENCE_UNKNOWN);
    assert_true(isnan(slots.model_error_percent));
    assert_contains(slots.notes[0], "of a reason");
}

static void time_in_the_kernel_is_outside_the_model(void **state)
{
    (void)state;
    assert_int_equal(judge(1000, 3), ZS_CONFIDENCE_LOW);
    assert_contains(slots.notes[0], "75% of the CPU time is in the kernel");
}

static void shared_lines_keep_the_confidence_from_high(void **state)
{
    (void)state;
    struct zs_machine machine = made_up_core();
    struct zs_contention contention = {.seen = 1};
    struct zs_timed timed = {.runs = 1, .cycles = 1000, .seconds = 1, .user_seconds = 1};
    struct zs_model model = {.instructions = 1000,
                             .cycles = 1000,
                             .contention = &contention,
                             .total.slots = {[ZS_USE_FASTPATH] = 1000, [ZS_USE_MEMORY] = 3000}};
    assert_int_equal(zs_model_judge(&model, &machine, &timed, &slots), ZS_CONFIDENCE_HIGH);
    contention.seen = 0.1;
    assert_int_equal(zs_model_judge(&model, &machine, &timed, &slots), ZS_CONFIDENCE_MEDIUM);
    assert_contains(slots.notes[0], "Only 10%");
    contention.seen = 1;
    model.total.events[ZS_MODEL_HANDOFF] = 5;
    assert_int_equal(zs_model_judge(&model, &machine, &timed, &slots), ZS_CONFIDENCE_MEDIUM);
    assert_contains(slots.notes[0], "40% of the cycles");
    assert_contains(slots.experiments[ZS_BUCKET_MEMORY], "line of its own");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_larger_error_lowers_the_confidence),
        cmocka_unit_test(shared_lines_keep_the_confidence_from_high),
        cmocka_unit_test(time_in_the_kernel_is_outside_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
