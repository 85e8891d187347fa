/* The lanes on a simulated machine, with the routine really running between start and stop. */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "check.h"
#include "lbr/capture.h"
#include "sim/branch.h"

#define OPTIONS(...) ((struct zs_lbr_options){__VA_ARGS__})

static void expect_complete(const char *machine, const struct program *program,
                            struct zs_lbr_options options, const char *backend)
{
    struct capture capture;
    sim_boot(machine);
    capture_live(program, options, &capture);
    assert_string_equal(capture.reasons, "");
    assert_string_equal(capture.backend, backend);
    assert_true(capture_is_true(&capture, program, 1));
    assert_int_equal(capture.calls, 1);
    assert_int_equal(sim_open_count(), 0);
    capture_free(&capture);
}

static void ten_branches_come_back_whole_on_every_lane(void **state)
{
    (void)state;
    struct program program;
    program_ten_branches(&program);
    program_record(&program, 0);
    expect_complete("user", &program, OPTIONS(.lane = ZS_LBR_AUTO), "lbr");
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_AUTO), "lbr");
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_SAMPLED), "lbr");
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_SNAPSHOT), "lbr-snapshot");
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_MSR, .branch_filter = true),
                    "lbr-msr");
#ifndef __SANITIZE_ADDRESS__ /* whose checks take slots */
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_MSR), "lbr-msr");
#endif
    program_free(&program);
}

static void a_300_trip_loop_comes_back_whole_at_every_period(void **state)
{
    (void)state;
    struct program program;
    program_plain_loop(&program);
    program_record(&program, 300);
    expect_complete("user", &program, OPTIONS(0), "lbr");
    expect_complete("root", &program, OPTIONS(0), "lbr");
    for (uint64_t period = 1; period <= 17; period++) {
        struct capture capture;
        sim_boot("user");
        capture_replayed(&program, OPTIONS(.period = period == 17 ? UINT64_MAX : period), &capture);
        assert_string_equal(capture.reasons, "");
        assert_int_equal(capture.instructions, 1 + 300 * 3 + 1);
        capture_free(&capture);
    }
    program_free(&program);
}

static void skid_does_not_lose_trips(void **state)
{
    (void)state;
    struct program program;
    struct capture capture;
    program_plain_loop(&program);
    program_record(&program, 300);
    sim_boot("root,skid=5");
    capture_replayed(&program, OPTIONS(.period = 8), &capture);
    assert_string_equal(capture.reasons, "");
    assert_true(capture_is_true(&capture, &program, 1));
    capture_free(&capture);
    program_free(&program);
}

static void each_truncation_names_its_lever(void **state)
{
    (void)state;
    static const struct {
        const char *machine;
        struct zs_lbr_options options;
        const char *reason, *lever;
    } cases[] = {
        {"root", {.lane = ZS_LBR_SNAPSHOT}, "overflow: ", "branch_filter"},
        {"root", {.lane = ZS_LBR_MSR}, "overflow: ", "branch_filter"},
        {"user,delete=1000", {0}, "stitch_gap: ", "lbr_period"},
        {"user,drop=50", {0}, "lost_records: ", "data_size"},
        {"user", {.data_size = 1}, "ring_full: ", "data_size"},
        {"user,tick=100000", {0}, "throttled: ", "lbr_period"},
        {"user,drop=1000", {0}, "no_sample: ", "snapshot"},
        {"root,switch=100", {.lane = ZS_LBR_MSR}, "preempted: ", "again"},
        {"root,switch=100", {.lane = ZS_LBR_SNAPSHOT}, "preempted: ", "again"},
    };
    struct program program;
    program_jump_loop(&program);
    program_record(&program, 300);
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        struct capture capture;
        sim_boot(cases[i].machine);
        capture_replayed(&program, cases[i].options, &capture);
        assert_contains(capture.reasons, cases[i].reason);
        assert_contains(strstr(capture.reasons, cases[i].reason), cases[i].lever);
        assert_true(capture_is_true(&capture, &program, 1));
        capture_free(&capture);
    }
    program_free(&program);
}

static uint64_t one_window(const struct program *program, const char *machine, bool filter)
{
    struct capture capture;
    sim_boot(machine);
    capture_replayed(program, OPTIONS(.lane = ZS_LBR_SNAPSHOT, .branch_filter = filter), &capture);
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
    assert_in_range(one_window(&program, "root", true) * 10 / plain, 17, 20);
    assert_int_equal(one_window(&program, "root,no_filter", true), plain);
    assert_in_range(one_window(&program, "root,depth=32", false) * 10 / plain, 17, 20);
    program_free(&program);
}

static void a_snapshot_that_cannot_be_armed_leaves_sampling(void **state)
{
    (void)state;
    static const char *const machines[] = {"user", "root,no_breakpoints", "root,no_bpf_attach",
                                           "root,kernel=6.8"};
    struct program program;
    program_ten_branches(&program);
    program_record(&program, 0);
    for (size_t i = 0; i < ZS_COUNT(machines); i++)
        expect_complete(machines[i], &program, OPTIONS(.lane = ZS_LBR_SNAPSHOT), "lbr");
    program_free(&program);

    static const uint8_t two_exits[] = {0x85, 0xFF, 0x74, 0x01, 0xC3, 0xC3};
    program_from_bytes(&program, two_exits, sizeof two_exits);
    program_record(&program, 0);
    expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_SNAPSHOT), "lbr");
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
        expect_complete("root", &program, OPTIONS(.lane = ZS_LBR_AUTO), "lbr");
        program_free(&program);
    }
}

static struct zs_lbr *armed(const struct program *program, enum zs_lbr_lane lane)
{
    struct zs_error error;
    struct zs_lbr *lbr;
    sim_boot("root");
    assert_ok(zs_lbr_new(&OPTIONS(.lane = lane), &lbr, &error));
    assert_ok(zs_lbr_arm(lbr, program->base, program->size, &error));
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
    for (enum zs_lbr_lane lane = ZS_LBR_AUTO; lane <= ZS_LBR_SNAPSHOT; lane++) {
        struct zs_lbr *lbr = armed(&program, lane);
        assert_int_equal(zs_lbr_arm(lbr, program.base, program.size, &error), ZS_ERR_STATE);
        for (size_t calls = 1; calls <= 3; calls++) {
            struct capture capture;
            zs_lbr_start(lbr);
            for (size_t i = 0; i < calls; i++)
                ((long (*)(long))program.base)(0);
            zs_lbr_stop(lbr);
            capture_collect(lbr, &capture);
            assert_string_equal(capture.reasons, "");
            assert_int_equal(capture.calls, calls);
            assert_true(capture_is_true(&capture, &program, calls));
            capture_free(&capture);
            assert_ok(zs_lbr_arm(lbr, program.base, program.size, &error));
        }
        zs_lbr_delete(lbr);
    }
    program_free(&program);
}

static void a_capture_that_stops_inside_the_region_has_no_exit(void **state)
{
    (void)state;
    static const uint8_t calls_back[] = {0x50, 0xFF, 0xD6, 0x58,
                                         0xC3}; /* push; call rsi; pop; ret */
    struct program program;
    program_from_bytes(&program, calls_back, sizeof calls_back);
    struct zs_lbr *lbr = armed(&program, ZS_LBR_SNAPSHOT);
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
        struct zs_lbr *lbr = armed(&program, lane);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, stop, lbr), 0);
        pthread_join(thread, NULL);
        expect_truncated(lbr, "wrong_thread: ");

        lbr = armed(&program, lane);
        zs_lbr_call(lbr, (long[6]){0});
        *(uint8_t *)(program.base + 1) ^= 1;
        expect_truncated(lbr, "code_changed: ");
    }
    struct zs_lbr *lbr = armed(&program, ZS_LBR_AUTO);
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

    struct zs_lbr *lbr = armed(&program, ZS_LBR_MSR);
    sched_getaffinity(0, sizeof now, &now);
    assert_int_equal(CPU_COUNT(&now), 1);
    assert_int_not_equal(sim_msr_digest(), registers);
    zs_lbr_start(lbr);
    zs_lbr_delete(lbr);
    assert_int_equal(sim_msr_digest(), registers);

    struct zs_error error;
    sim_boot("root,lockdown");
    assert_ok(zs_lbr_new(&OPTIONS(.lane = ZS_LBR_MSR), &lbr, &error));
    assert_int_equal(zs_lbr_arm(lbr, program.base, program.size, &error), ZS_ERR_UNAVAILABLE);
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
        cmocka_unit_test(ten_branches_come_back_whole_on_every_lane),
        cmocka_unit_test(a_300_trip_loop_comes_back_whole_at_every_period),
        cmocka_unit_test(skid_does_not_lose_trips),
        cmocka_unit_test(each_truncation_names_its_lever),
        cmocka_unit_test(the_filter_stretches_a_window_unless_it_is_refused),
        cmocka_unit_test(a_snapshot_that_cannot_be_armed_leaves_sampling),
        cmocka_unit_test(awkward_regions_for_breakpoints),
        cmocka_unit_test(several_calls_and_several_captures),
        cmocka_unit_test(a_capture_that_stops_inside_the_region_has_no_exit),
        cmocka_unit_test(misuse_truncates),
        cmocka_unit_test(the_msr_lane_restores_what_it_changed),
        cmocka_unit_test(closed_lanes_name_their_gate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
