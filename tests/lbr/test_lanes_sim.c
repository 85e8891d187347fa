/* The lanes on a simulated machine, with the routine really running between start and stop. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "check.h"
#include "lbr/capture.h"
#include "sim/branch.h"

#define OPTIONS(...) ((struct zs_lbr_options){__VA_ARGS__})
/* No real machine is like this, but on it windows join. */
#define KIND "user,freeze=0,skid=0,miscount=0"

/* A miscount may truncate any sampled trace, so where one must be complete there is none. */
static void expect_complete(const char *machine, const struct program *program,
                            struct zs_lbr_options options, const char *backend)
{
    struct capture capture;
    char words[128];
    snprintf(words, sizeof words, "%s%s", machine, strcmp(backend, "lbr") ? "" : ",miscount=0");
    sim_boot(words);
    capture_live(program, options, &capture);
    assert_string_equal(capture.reasons, "");
    assert_string_equal(capture.backend, backend);
    assert_true(capture_is_true(&capture, program, 1));
    assert_int_equal(capture.calls, 1);
    assert_int_equal(sim_open_count(), 0);
    capture_free(&capture);
}

static void expect_replay_complete(const char *machine, const struct program *program,
                                   struct zs_lbr_options options, size_t calls)
{
    struct capture capture;
    sim_boot(machine);
    capture_replayed(program, options, calls, &capture);
    assert_string_equal(capture.reasons, "");
    assert_true(capture_is_true(&capture, program, ZS_MAX(calls, 1)));
    capture_free(&capture);
}

static void ten_branches_come_back_whole_in_one_window(void **state)
{
    (void)state;
    struct program program;
    program_ten_branches(&program);
    program_record(&program, 0);
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_AUTO), "lbr-snapshot");
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_SNAPSHOT, .period = 4),
                    "lbr-snapshot");
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_MSR, .branch_filter = true),
                    "lbr-msr");
#ifndef __SANITIZE_ADDRESS__ /* whose checks take slots */
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_MSR), "lbr-msr");
#endif
    program_free(&program);
}

static void a_short_routine_is_sampled_whole_at_any_skid(void **state)
{
    (void)state;
    static const char *const machines[] = {"user",        "user,freeze=0", "user,user_freeze=0",
                                           "user,skid=4", "user,far=3",    "user,kernel_entries"};
    struct program program;
    program_plain_loop(&program);
    program_record(&program, 3);
    for (size_t i = 0; i < ZS_COUNT(machines); i++)
        expect_complete(machines[i], &program, OPTIONS(0), "lbr");
    expect_complete("root", &program, OPTIONS(.period = 15), "lbr");
    program_free(&program);
}

static void windows_join_where_the_stack_runs_on_and_skid_is_small(void **state)
{
    (void)state;
    struct program program;
    program_plain_loop(&program);
    program_record(&program, 300);
    expect_complete("user,freeze=0,skid=4,miscount=0", &program, OPTIONS(0), "lbr");
    expect_complete("user,user_freeze=0,skid=4,miscount=0", &program, OPTIONS(0), "lbr");
    for (uint64_t period = 1; period <= 17; period++)
        expect_replay_complete("user,freeze=0,skid=0,miscount=0,tick=0", &program,
                               OPTIONS(.period = period == 17 ? UINT64_MAX : period), 0);
    program_free(&program);
}

static void real_skid_leaves_what_the_windows_prove(void **state)
{
    (void)state;
    struct program program;
    program_jump_loop(&program);
    program_record(&program, 1000);
    for (int freeze = 0; freeze <= 1; freeze++) {
        struct capture capture;
        sim_boot(freeze ? "user" : "user,freeze=0");
        capture_replayed(&program, OPTIONS(0), 0, &capture);
        assert_contains(capture.reasons, "skid: ");
        assert_true(capture_is_true(&capture, &program, 1));
        assert_in_range(capture.instructions, 100, 1000);
        capture_free(&capture);
    }
    program_free(&program);
}

/* Every branch is miscounted, on one counter or on all of them alike. */
static void a_snapshot_of_sixteen_branches_needs_no_counts(void **state)
{
    (void)state;
    static const char *const machines[] = {"root,miscount=1000", "root,recount=1000",
                                           "root,recount=1000,kernel_entries"};
    static const uint8_t loop_at_entry[] = {0xFF, 0xCF, 0x75, 0xFC, 0xC3};
    static const uint8_t four_exits[] = {
        0x90,             /* nop */
        0xFF, 0xCF,       /* 1: dec edi */
        0x75, 0xFC,       /* jnz 1b */
        0x79, 0x00,       /* jns 2f, which is no taken branch to the simulation */
        0x75, 0x01, 0xC3, /* 2: jnz 3f; ret */
        0x75, 0x01, 0xC3, 0x75, 0x01, 0xC3, 0xC3,
    };
    struct program programs[3];
    program_plain_loop(&programs[0]);
    program_from_bytes(&programs[1], loop_at_entry, sizeof loop_at_entry);
    program_from_bytes(&programs[2], four_exits, sizeof four_exits);
    for (struct program *program = programs; program < programs + ZS_COUNT(programs); program++) {
        for (long trips = 1; trips <= 20; trips++) {
            program_record(program, trips);
            for (size_t i = 0; i < 2 * ZS_COUNT(machines); i++) {
                struct capture capture;
                sim_boot(machines[i / 2]);
                capture_replayed(program, OPTIONS(0), i % 2, &capture);
                assert_string_equal(capture.backend, "lbr-snapshot");
                assert_int_equal(capture.truncated, trips > 16);
                assert_true(capture_is_true(&capture, program, 1));
                capture_free(&capture);
            }
        }
        program_free(program);
    }
}

static void a_miscount_never_adds_a_trip_to_a_sampled_loop(void **state)
{
    (void)state;
    static const uint8_t locking_loop[] = {0x90, 0xF0, 0xFF, 0x44, 0x24, 0xF8, /* 1: lock inc */
                                           0xFF, 0xCF, 0x75, 0xF7, 0xC3};
    struct program programs[2];
    program_plain_loop(&programs[0]);
    program_from_bytes(&programs[1], locking_loop, sizeof locking_loop);
    for (struct program *program = programs; program < programs + ZS_COUNT(programs); program++) {
        program_record(program, 30);
        for (int seed = 0; seed < 30; seed++) {
            char machine[64];
            struct capture capture;
            snprintf(machine, sizeof machine, "freeze=0,skid=4,miscount=30,seed=%d", seed);
            sim_boot(machine);
            capture_replayed(program, OPTIONS(0), 0, &capture);
            assert_true(capture_is_true(&capture, program, 1));
            capture_free(&capture);
        }
        program_free(program);
    }
}

static void each_truncation_names_a_lever_that_is_left(void **state)
{
    (void)state;
    static const struct {
        const char *machine;
        struct zs_lbr_options options;
        const char *reason, *lever, *spent;
    } cases[] = {
        {"root", {0}, "overflow: ", "set branch_filter", "lbr_period"},
        {"root", {.branch_filter = true}, "overflow: ", "recompile", "branch_filter"},
        {"root", {.lane = ZS_LBR_MSR}, "overflow: ", "set branch_filter", "lbr_period"},
        {"user", {0}, "skid: ", "snapshot", "lbr_period"},
        {"user,freeze=0", {0}, "skid: ", "recompile", "lower"},
        {"user,freeze=0,skid=6", {.period = 15}, "overflow: ", "lower lbr_period", "clear"},
        {KIND ",delete=1000", {0}, "stitch_gap: ", "recompile", "lower"},
        {KIND ",delete=1000", {.period = 2}, "stitch_gap: ", "recompile", "lower"},
        {KIND ",delete=1000", {.period = 3}, "stitch_gap: ", "lower lbr_period", "clear"},
        {KIND ",drop=50", {0}, "lost_records: ", "data_size", "lower"},
        {KIND, {.data_size = 1}, "ring_full: ", "data_size", "lower"},
        {KIND, {0}, "throttled: ", "raise lbr_period", "lower"},
        {KIND ",rate=8000", {.period = 15}, "throttled: ", "sample_rate", "raise lbr_period"},
        {KIND ",tick=0,drop=1000", {0}, "no_sample: ", "snapshot", "lower"},
        {"root,switch=100", {.lane = ZS_LBR_MSR}, "preempted: ", "again", "lbr_period"},
        {"root,switch=100", {0}, "preempted: ", "again", "lbr_period"},
    };
    struct program program;
    program_jump_loop(&program);
    program_record(&program, 300);
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        struct capture capture;
        sim_boot(cases[i].machine);
        capture_replayed(&program, cases[i].options, 0, &capture);
        assert_contains(capture.reasons, cases[i].reason);
        assert_contains(strstr(capture.reasons, cases[i].reason), cases[i].lever);
        assert_null(strstr(capture.reasons, cases[i].spent));
        assert_true(capture_is_true(&capture, &program, 1));
        capture_free(&capture);
    }
    program_free(&program);
}

static uint64_t one_window(const struct program *program, const char *machine, bool filter)
{
    struct capture capture;
    sim_boot(machine);
    capture_replayed(program, OPTIONS(.lane = ZS_LBR_SNAPSHOT, .branch_filter = filter), 0,
                     &capture);
    assert_true(capture.truncated && capture_is_true(&capture, program, 1));
    capture_free(&capture);
    return capture.instructions;
}

static void the_filter_stretches_a_window_unless_it_is_refused(void **state)
{
    (void)state;
    struct program program;
    program_jump_loop(&program);
    program_record(&program, 100);
    uint64_t plain = one_window(&program, "root", false);
    assert_in_range(one_window(&program, "root,miscount=0", true) * 10 / plain, 17, 21);
    assert_int_equal(one_window(&program, "root,no_filter", true), plain);
    assert_in_range(one_window(&program, "root,depth=32", false) * 10 / plain, 17, 21);
    program_free(&program);
}

static void a_snapshot_that_cannot_be_armed_leaves_sampling(void **state)
{
    (void)state;
    static const char *const machines[] = {KIND, KIND ",root,no_breakpoints",
                                           KIND ",root,no_bpf_attach", KIND ",root,kernel=6.8",
                                           KIND ",root,debugger=3"};
    struct program program;
    program_plain_loop(&program);
    program_record(&program, 3);
    for (size_t i = 0; i < ZS_COUNT(machines); i++)
        expect_complete(machines[i], &program, OPTIONS(.lane = ZS_LBR_SNAPSHOT), "lbr");
    program_free(&program);
}

static void one_call_of_a_region_with_five_exits_is_caught_at_its_return(void **state)
{
    (void)state;
#define LEAVE_AT_ZERO 0xFF, 0xCF, 0x75, 0x01, 0xC3
    static const uint8_t code[] = {LEAVE_AT_ZERO, LEAVE_AT_ZERO, LEAVE_AT_ZERO, LEAVE_AT_ZERO,
                                   0xC3};
    struct program program;
    struct capture capture;
    program_from_bytes(&program, code, sizeof code);
    for (long exit = 1; exit <= 5; exit++) {
        program_record(&program, exit);
        expect_complete("root", &program, OPTIONS(0), "lbr-snapshot");
    }
    capture_replayed(&program, OPTIONS(0), 1, &capture);
    assert_string_equal(capture.backend, "lbr");
    capture_free(&capture);
    program_free(&program);
}

static void awkward_regions_for_breakpoints(void **state)
{
    (void)state;
    static const uint8_t only_return[] = {0xC3};
    static const uint8_t loop_at_entry[] = {0xFF, 0xCF, 0x75, 0xFC, 0xC3};
    static const uint8_t recursive[] = {0xFF, 0xCF, 0x74, 0x05, 0xE8, 0xF7, 0xFF, 0xFF, 0xFF, 0xC3};
    static const struct {
        const uint8_t *code;
        size_t size;
    } routines[] = {{only_return, sizeof only_return},
                    {loop_at_entry, sizeof loop_at_entry},
                    {recursive, sizeof recursive}};
    for (size_t i = 0; i < ZS_COUNT(routines); i++) {
        struct program program;
        program_from_bytes(&program, routines[i].code, routines[i].size);
        program_record(&program, 5);
        expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_SNAPSHOT), "lbr-snapshot");
        program_record(&program, 40);
        struct capture capture;
        capture_live(&program, OPTIONS(0), &capture);
        assert_int_equal(capture.truncated, routines[i].code != only_return);
        assert_true(capture_is_true(&capture, &program, 1));
        capture_free(&capture);
        program_free(&program);
    }
}

static struct zs_lbr *armed(const char *machine, const struct program *program,
                            enum zs_lbr_lane lane)
{
    struct zs_error error;
    struct zs_lbr *lbr;
    sim_boot(machine);
    assert_ok(zs_lbr_new(&OPTIONS(.lane = lane), &lbr, &error));
    assert_ok(zs_lbr_arm(lbr, program->base, program->size, false, &error));
    return lbr;
}

static void expect_truncated(struct zs_lbr *lbr, const char *reason)
{
    struct capture capture;
    capture_collect(lbr, &capture);
    assert_contains(capture.reasons, reason);
    capture_free(&capture);
    zs_lbr_delete(lbr);
    assert_int_equal(sim_open_count(), 0);
}

static void several_calls_and_several_captures(void **state)
{
    (void)state;
    struct zs_error error;
    struct program program;
    program_ten_branches(&program);
    program_record(&program, 0);
    for (enum zs_lbr_lane lane = ZS_LBR_SAMPLED; lane <= ZS_LBR_SNAPSHOT; lane++) {
        struct zs_lbr *lbr = armed(lane == ZS_LBR_SAMPLED ? KIND : "root", &program, lane);
        assert_int_equal(zs_lbr_arm(lbr, program.base, program.size, false, &error), ZS_ERR_STATE);
        for (size_t calls = 0; calls <= 3; calls++) {
            struct capture capture;
            zs_lbr_start(lbr);
            for (size_t i = 0; i < calls; i++)
                ((long (*)(long))program.base)(0);
            zs_lbr_stop(lbr);
            capture_collect(lbr, &capture);
            assert_string_equal(capture.reasons, "");
            assert_int_equal(capture.calls, calls);
            assert_true(calls ? capture_is_true(&capture, &program, calls) : !capture.instructions);
            capture_free(&capture);
            assert_ok(zs_lbr_arm(lbr, program.base, program.size, false, &error));
        }
        zs_lbr_delete(lbr);
    }
    program_free(&program);
}

static void a_long_loop_between_two_calls_hides_neither(void **state)
{
    (void)state;
    static const char *const machines[] = {"root,kernel=6.17,rate=4000", "root,rate=4000",
                                           "root,kernel=6.17,rate=4000,no_bpf_attach"};
    struct program program;
    program_plain_loop(&program);
    long (*routine)(long) = (long (*)(long))program.base;
    for (size_t i = 0; i < ZS_COUNT(machines); i++) {
        struct capture capture;
        struct zs_lbr *lbr = armed(machines[i], &program, ZS_LBR_AUTO);
        zs_lbr_start(lbr);
        routine(3);
        for (int trip = 0; trip < 2000; trip++)
            __asm__ volatile("");
        routine(5);
        zs_lbr_stop(lbr);
        capture_collect(lbr, &capture);
        if (strstr(machines[i], "no_bpf_attach")) {
            assert_contains(capture.reasons, "throttled: ");
        } else {
            assert_string_equal(capture.reasons, "");
            assert_int_equal(capture.instructions, 28);
        }
        capture_free(&capture);
        zs_lbr_delete(lbr);
    }
    program_free(&program);
}

static void a_call_that_reaches_no_exit_is_a_gap(void **state)
{
    (void)state;
    static const uint8_t leaves_by_a_jump[] = {
        0x85, 0xFF, 0x74, 0x01, 0xC3, /* test edi, edi; jz 1f; ret */
        0xFF, 0xE6,                   /* 1: jmp rsi */
    };
    struct program program;
    program_from_bytes(&program, leaves_by_a_jump, sizeof leaves_by_a_jump);
    struct zs_lbr *lbr = armed("root", &program, ZS_LBR_AUTO);
    zs_lbr_start(lbr);
    for (int stays = 1; stays >= 0; stays--)
        ((void (*)(int, int (*)(int)))program.base)(stays, abs);
    zs_lbr_stop(lbr);
    expect_truncated(lbr, "no_exit: ");
    program_free(&program);
}

static void a_capture_that_stops_inside_the_region_has_no_exit(void **state)
{
    (void)state;
    static const uint8_t calls_back[] = {0x50, 0xFF, 0xD6, 0x58,
                                         0xC3}; /* push; call rsi; pop; ret */
    struct program program;
    program_from_bytes(&program, calls_back, sizeof calls_back);
    struct zs_lbr *lbr = armed("root", &program, ZS_LBR_SNAPSHOT);
    zs_lbr_start(lbr);
    ((void (*)(struct zs_lbr *, void (*)(struct zs_lbr *)))program.base)(lbr, zs_lbr_stop);
    expect_truncated(lbr, "no_exit: ");
    program_free(&program);
}

static void *stop(void *lbr)
{
    zs_lbr_stop(lbr);
    return NULL;
}

static void misuse_truncates(void **state)
{
    (void)state;
    struct program program;
    program_ten_branches(&program);
    for (enum zs_lbr_lane lane = ZS_LBR_AUTO; lane <= ZS_LBR_MSR; lane++) {
        struct zs_lbr *lbr = armed("root", &program, lane);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, stop, lbr), 0);
        pthread_join(thread, NULL);
        expect_truncated(lbr, "wrong_thread: ");

        lbr = armed("root", &program, lane);
        zs_lbr_call(lbr, (long[6]){0});
        *(uint8_t *)(program.base + 1) ^= 1;
        expect_truncated(lbr, "code_changed: ");
    }
    struct zs_lbr *lbr = armed("root", &program, ZS_LBR_AUTO);
    zs_lbr_call(lbr, (long[6]){0});
    munmap((void *)program.base, ZS_PAGE_SIZE);
    expect_truncated(lbr, "code_changed: ");
    program_free(&program);
}

static void the_msr_lane_restores_what_it_changed(void **state)
{
    (void)state;
    struct program program;
    program_ten_branches(&program);
    cpu_set_t before, now;
    sched_getaffinity(0, sizeof before, &before);
    sim_boot("root");
    uint64_t registers = sim_msr_digest();

    struct zs_lbr *lbr = armed("root", &program, ZS_LBR_MSR);
    sched_getaffinity(0, sizeof now, &now);
    assert_int_equal(CPU_COUNT(&now), 1);
    assert_int_not_equal(sim_msr_digest(), registers);
    zs_lbr_start(lbr);
    zs_lbr_delete(lbr);
    assert_int_equal(sim_msr_digest(), registers);

    struct zs_error error;
    sim_boot("root,lockdown");
    assert_ok(zs_lbr_new(&OPTIONS(.lane = ZS_LBR_MSR), &lbr, &error));
    assert_int_equal(zs_lbr_arm(lbr, program.base, program.size, false, &error),
                     ZS_ERR_UNAVAILABLE);
    assert_contains(error.message, "lockdown");
    zs_lbr_delete(lbr);
    sched_getaffinity(0, sizeof now, &now);
    assert_true(CPU_EQUAL(&before, &now));
    program_free(&program);
}

static void closed_lanes_name_their_gate(void **state)
{
    (void)state;
    static const struct {
        const char *machine;
        enum zs_lbr_lane lane;
        const char *gate, *remedy;
    } cases[] = {
        {"zen3,root", ZS_LBR_SAMPLED, "silicon: ", "Zen 4"},
        {"skylake,root", ZS_LBR_MSR, "silicon: ", "Zen 4"},
        {"guest,root", ZS_LBR_SNAPSHOT, "hypervisor: ", "bare metal"},
        {"kernel=5.15", ZS_LBR_SAMPLED, "kernel: ", "6.1 "},
        {"kernel=6.8,root", ZS_LBR_SNAPSHOT, "kernel: ", "6.10"},
        {"kernel=6.8,user", ZS_LBR_SNAPSHOT, "kernel: ", "6.10"},
        {"paranoid=3", ZS_LBR_SAMPLED, "privilege: ", "paranoid=2"},
        {"seccomp", ZS_LBR_SAMPLED, "seccomp: ", "PERFMON"},
        {"user", ZS_LBR_SNAPSHOT, "privilege: ", "sudo"},
        {"user", ZS_LBR_MSR, "privilege: ", "sudo"},
        {"root,no_msr", ZS_LBR_MSR, "kernel: ", "modprobe"},
        {"root,msr_busy", ZS_LBR_MSR, "kernel: ", "stop it"},
    };
    struct zs_error error;
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        sim_boot(cases[i].machine);
        assert_true(zs_lbr_available(cases[i].lane, &error) < 0);
        assert_contains(error.message, cases[i].gate);
        assert_contains(error.remedy, cases[i].remedy);
        assert_int_equal(sim_open_count(), 0);
    }
    struct zs_lbr *lbr;
    sim_boot("user,mlock=516");
    assert_int_equal(zs_lbr_new(&OPTIONS(.data_size = 513 << 10), &lbr, &error), ZS_ERR_PERMISSION);
    assert_contains(error.message, "1024 KiB");
    assert_int_equal(zs_lbr_new(&OPTIONS(.data_size = UINT64_MAX), &lbr, &error), ZS_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_branches_come_back_whole_in_one_window),
        cmocka_unit_test(a_short_routine_is_sampled_whole_at_any_skid),
        cmocka_unit_test(windows_join_where_the_stack_runs_on_and_skid_is_small),
        cmocka_unit_test(real_skid_leaves_what_the_windows_prove),
        cmocka_unit_test(a_snapshot_of_sixteen_branches_needs_no_counts),
        cmocka_unit_test(a_miscount_never_adds_a_trip_to_a_sampled_loop),
        cmocka_unit_test(each_truncation_names_a_lever_that_is_left),
        cmocka_unit_test(the_filter_stretches_a_window_unless_it_is_refused),
        cmocka_unit_test(a_snapshot_that_cannot_be_armed_leaves_sampling),
        cmocka_unit_test(one_call_of_a_region_with_five_exits_is_caught_at_its_return),
        cmocka_unit_test(awkward_regions_for_breakpoints),
        cmocka_unit_test(several_calls_and_several_captures),
        cmocka_unit_test(a_long_loop_between_two_calls_hides_neither),
        cmocka_unit_test(a_call_that_reaches_no_exit_is_a_gap),
        cmocka_unit_test(a_capture_that_stops_inside_the_region_has_no_exit),
        cmocka_unit_test(misuse_truncates),
        cmocka_unit_test(the_msr_lane_restores_what_it_changed),
        cmocka_unit_test(closed_lanes_name_their_gate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
