/* The snapshot's group on the real kernel: its program must verify, attach and run, and its
 * breakpoints must write the records that the backend expects. Only the core events, which need a
 * PMU, are replaced: the linker sends zs_door_perf_open() through the wrapper below. */
#include <errno.h>

#include "check.h"
#include "host/door.h"
#include "lbr/drain.h"

enum { DEPTH = 16 };

int __real_zs_door_perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd);
int __wrap_zs_door_perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd)
{
    struct perf_event_attr given = *attr;
    if (given.type == PERF_TYPE_RAW) {
        given.type = PERF_TYPE_SOFTWARE;
        given.config = PERF_COUNT_SW_DUMMY;
        given.sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_STACK;
    }
    return __real_zs_door_perf_open(&given, pid, cpu, group_fd);
}

__asm__(".pushsection .text; watched: nop; watched_exit: ret; .popsection");
__attribute__((visibility("hidden"))) void watched(void), watched_exit(void);

static void capture_calls(const struct zs_host *host, struct zs_lbr_snapshot *snapshot, int calls,
                          struct zs_lbr_evidence *evidence)
{
    struct zs_error error;
    struct zs_lbr_group group;
    struct zs_lbr_group_options options = {.data_size = 1 << 16,
                                           .snapshot = snapshot,
                                           .breakpoints = {.base = (uintptr_t)watched,
                                                           .watches_entry = true,
                                                           .exits = {(uintptr_t)watched_exit},
                                                           .exit_count = 1}};
    assert_ok(zs_lbr_group_open(&group, host, &options, &error));
    watched();
    zs_lbr_group_start(&group);
    for (int i = 0; i < calls; i++)
        watched();
    zs_lbr_group_stop(&group);
    watched();
    assert_ok(zs_lbr_drain_own(&group, evidence, &error));
    zs_lbr_group_close(&group, false);
}

static void each_hit_runs_the_program_and_gives_an_anchor(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_host host;
    struct zs_lbr_snapshot snapshot;
    struct zs_lbr_evidence evidence;
    zs_host_probe(&host);
    /* Whether BPF works at all is asked apart, so that a rejected program fails and never skips. */
    int map = zs_door_bpf_map(8);
    zs_door_close(map);
    if (map < 0 || !host.cap_bpf || !host.cap_perfmon || host.kernel < ZS_KERNEL(5, 16))
        skip_because("needs libbpf, CAP_BPF, CAP_PERFMON and Linux 5.16");
    assert_ok(zs_lbr_snapshot_load(&snapshot, &host, DEPTH, &error));

    capture_calls(&host, &snapshot, 3, &evidence);
    assert_int_equal(evidence.anchors.count, 6);
    assert_int_equal(evidence.open_end, 0);
    for (size_t i = 0; i < evidence.anchors.count; i++)
        assert_int_equal(evidence.anchors.items[i].ip, (uintptr_t)(i % 2 ? watched_exit : watched));
    zs_lbr_evidence_free(&evidence);
    uint64_t hits;
    assert_ok(zs_lbr_snapshot_fetch(&snapshot, &hits, &error));
    assert_int_equal(hits, 6);
    for (uint64_t hit = 0; !host.branch_depth && hit < hits; hit++) {
        const uint8_t *entries;
        assert_int_equal(zs_lbr_snapshot_window(&snapshot, hit, &entries), -ENOENT);
    }

    /* The breakpoints switch themselves off before they could overwrite a window. */
    capture_calls(&host, &snapshot, 1000, &evidence);
    assert_int_equal(evidence.anchors.count, 2 * ZS_LBR_BREAKPOINT_HITS - 1);
    assert_int_equal(evidence.open_end, ZS_LBR_OVERFLOW);
    zs_lbr_evidence_free(&evidence);
    zs_lbr_snapshot_close(&snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_hit_runs_the_program_and_gives_an_anchor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
