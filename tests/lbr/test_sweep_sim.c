/* Random programs, crossed with every lever and every fault: a trace is exact or says it is not.
 *
 * `lbr.sweep_sim CASES [FIRST]` runs more than the quick default, or repeats one case. */
#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"
#include "check.h"
#include "lbr/capture.h"
#include "sim/sim.h"

enum { CASES_PER_PROGRAM = 50 };

static uint64_t case_count = 1000, first_case;

/* Beyond those that every simulated machine has. */
static const char *const faults[] = {
    "miscount=100",  "wrong_path=100", "evict=100",           "evict=600",
    "delete=100",    "delete=600",     "erratum=20",          "switch=20",
    "interrupt=100", "drop=50",        "tick=200,rate=20000", "tick=3000,rate=8000",
};

/* Ways in which sound machines differ. Little skid is not real, but only then do windows join. */
static const char *const traits[] = {
    "far=0",      "far=3",     "kernel_entries", "freeze=0",        "user_freeze=0",
    "zen4",       "no_filter", "kernel=6.8",     "kernel=6.17",     "depth=32",
    "debugger=2", "skid=0",    "skid=4",         "freeze=0,skid=4",
};

struct test_case {
    char machine[256];
    struct zs_lbr_options options;
    size_t calls; /* as capture_replayed() takes it */
    bool faulty;
};

static void add_word(struct test_case *test, const char *word)
{
    size_t used = strlen(test->machine);
    snprintf(test->machine + used, sizeof test->machine - used, ",%s", word);
}

static struct test_case draw_case(uint64_t seed)
{
    static const uint64_t sizes[] = {0, 0, 1 << 22, 1, 5000, 20000};
    struct test_case test = {0};
    snprintf(test.machine, sizeof test.machine, "root,seed=%" PRIu64, seed);
    test.options.lane = (enum zs_lbr_lane)(zs_random(&seed) % (ZS_LBR_MSR + 1));
    test.options.period = zs_random(&seed) % 2 ? zs_random(&seed) % 20 : 0;
    test.options.branch_filter = zs_random(&seed) % 3 == 0;
    test.calls = zs_random(&seed) % 3;
    test.options.data_size = sizes[zs_random(&seed) % ZS_COUNT(sizes)];
    for (size_t i = 0; i < ZS_COUNT(traits); i++)
        if (zs_random(&seed) % 10 == 0)
            add_word(&test, traits[i]);
    uint64_t fault_count = zs_random(&seed) % 4;
    test.faulty = fault_count > 0;
    while (fault_count--)
        add_word(&test, faults[zs_random(&seed) % ZS_COUNT(faults)]);
    return test;
}

/* Sixteen taken branches, with the exit; one fewer where only the return can be watched. A tail
 * jump's callee is counted too, which asks for no more than is promised. A system call takes
 * a slot, and may need the counts. */
static bool must_complete(const struct test_case *test, const struct program *program)
{
    bool can_snapshot = zs_lbr_prefers_snapshot(&test->options) &&
                        !strstr(test->machine, "kernel=6.8") && !strstr(test->machine, "debugger");
    bool has_registers = !test->calls || program->exits < 4;
    size_t reach = program->exits <= 4 ? 16 : 15;
    return can_snapshot && has_registers && !test->faulty && !test->options.branch_filter &&
           !program_calls_system(program) && program_taken(program) <= reach;
}

static void sweep(uint64_t first, uint64_t count)
{
    struct program program = {0};
    uint64_t complete = 0, promised = 0, joined = 0;
    for (uint64_t number = first; number < first + count; number++) {
        if (number == first || number % CASES_PER_PROGRAM == 0) {
            uint64_t seed = number / CASES_PER_PROGRAM;
            if (program.memory)
                program_free(&program);
            program_random(&program, seed);
            /* Repetitive arguments make repetitive paths, which are the hard ones to align. */
            uint64_t bits = zs_random(&seed);
            program_record(&program, (long)(seed % 3 ? bits : UINT64_C(1) << bits % 64));
        }
        struct test_case test = draw_case(number);
        struct capture capture;
        sim_boot(test.machine);
        capture_replayed(&program, test.options, test.calls, &capture);
        size_t calls = ZS_MAX(test.calls, 1);
        bool is_promised = must_complete(&test, &program);
        if (!capture_is_true(&capture, &program, calls) ||
            (capture.truncated ? is_promised : capture.calls != calls))
            fail_msg("case %" PRIu64 ": %s, lane %d, period %" PRIu64 ", filter %d, calls %zu\n%s",
                     number, test.machine, test.options.lane, test.options.period,
                     test.options.branch_filter, test.calls, capture.reasons);
        complete += !capture.truncated;
        promised += is_promised;
        joined += !capture.truncated && strcmp(capture.backend, "lbr") == 0;
        assert_int_equal(sim_open_count(), 0);
        capture_free(&capture);
    }
    program_free(&program);
    print_message("%" PRIu64 " cases, none wrong, %" PRIu64 " complete: %" PRIu64
                  " sampled, and all "
                  "%" PRIu64 " that fit a snapshot\n",
                  count, complete, joined, promised);
    /* Truncating everything would never be wrong. */
    assert_true(count < 1000 || (joined > count / 50 && promised > count / 100));
}

static void a_trace_is_exact_or_truncated(void **state)
{
    (void)state;
    sweep(first_case, case_count);
}

/* Two loops within a third. A trip of one is deleted, and more of the other fit the counts. */
static void edges_that_were_pushed_out_do_not_cover_for_a_deleted_one(void **state)
{
    (void)state;
    sweep(87938, 1);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        case_count = strtoull(argv[1], NULL, 0);
    if (argc > 2)
        first_case = strtoull(argv[2], NULL, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trace_is_exact_or_truncated),
        cmocka_unit_test(edges_that_were_pushed_out_do_not_cover_for_a_deleted_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
