#include "code/insn.h"
#include "core.h"
#include "model/predictor.h"

static struct zs_predictor predictor;

static void start(bool target_history)
{
    struct zs_machine machine = made_up_core();
    machine.target_history = target_history;
    zs_predictor_free(&predictor);
    predictor = (struct zs_predictor){0};
    assert_true(zs_predictor_init(&predictor, &machine));
}

static unsigned wrong(unsigned flow, uint64_t address, uint64_t next)
{
    return zs_predictor_step(&predictor, flow, address, address + 4, next).wrong;
}

static unsigned wrong_returns(unsigned depth)
{
    unsigned count = 0;
    start(true);
    for (uint64_t i = 0; i < depth; i++)
        count += wrong(ZS_FLOW_CALL, 0x1000 + 16 * i, 0x1010 + 16 * i);
    for (uint64_t i = depth; i-- > 0;)
        count += wrong(ZS_FLOW_RETURN, 0x9000, 0x1004 + 16 * i);
    return count;
}

static void returns_are_predicted_to_the_depth_of_the_stack(void **state)
{
    (void)state;
    assert_int_equal(wrong_returns(ZS_RETURN_STACK), 0);
    assert_int_equal(wrong_returns(ZS_RETURN_STACK + 5), 5);
}

static unsigned wrong_in_interpreter(bool target_history)
{
    unsigned count = 0;
    start(target_history);
    for (unsigned step = 0; step < 20000; step++) {
        uint64_t seed = step % 50;
        unsigned missed = wrong(ZS_FLOW_INDIRECT_JUMP, 0x1000, 0x2000 + zs_random(&seed) % 8 * 16);
        count += step >= 19000 ? missed : 0;
    }
    return count;
}

static void targets_are_learnt_only_by_a_core_that_remembers_them(void **state)
{
    (void)state;
    assert_in_range(wrong_in_interpreter(true), 0, 10);
    assert_in_range(wrong_in_interpreter(false), 700, 1000);
}

/* Only the jump back separates one branch that is not taken from the next. */
static void a_pattern_is_learnt_in_a_loop_without_a_condition(void **state)
{
    (void)state;
    unsigned count = 0;
    start(false);
    for (unsigned trip = 0; trip < 3000; trip++) {
        unsigned missed = wrong(ZS_FLOW_CONDITIONAL, 0x1000, trip % 3 ? 0x1004 : 0x1010);
        wrong(ZS_FLOW_JUMP, 0x1020, 0x1000);
        count += trip >= 2000 ? missed : 0;
    }
    assert_int_equal(count, 0);
}

static unsigned wrong_in_recursion(unsigned depth)
{
    unsigned count = wrong(ZS_FLOW_CONDITIONAL, 0x1000, depth ? 0x1004 : 0x1020);
    if (depth == 0)
        return count;
    count += wrong(ZS_FLOW_CALL, 0x1010, 0x1000) + wrong_in_recursion(depth - 1);
    return count + wrong(ZS_FLOW_RETURN, 0x1020, 0x1014);
}

/* On the way down no conditional branch is taken, so only the calls tell the levels apart. */
static void the_depth_of_a_recursion_is_learnt(void **state)
{
    (void)state;
    start(true);
    for (int i = 0; i < 200; i++)
        wrong_in_recursion(10);
    assert_int_equal(wrong_in_recursion(10), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(returns_are_predicted_to_the_depth_of_the_stack),
        cmocka_unit_test(targets_are_learnt_only_by_a_core_that_remembers_them),
        cmocka_unit_test(a_pattern_is_learnt_in_a_loop_without_a_condition),
        cmocka_unit_test(the_depth_of_a_recursion_is_learnt),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    zs_predictor_free(&predictor);
    return failed;
}
