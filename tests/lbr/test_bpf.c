/* The snapshot program on the real kernel: it must verify, attach, and run at each breakpoint. */
#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "backend/lbr/snapshot.h"
#include "check.h"
#include "host/door.h"

__attribute__((noipa)) static void watched(void)
{
}

static int open_breakpoint(void)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_BREAKPOINT,
                                   .bp_type = HW_BREAKPOINT_X,
                                   .bp_addr = (uintptr_t)watched,
                                   .bp_len = sizeof(long),
                                   .sample_period = 1,
                                   .disabled = 1,
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1};
    return zs_door_perf_open(&attr, 0, -1, -1);
}

static void the_program_runs_at_each_hit(void **state)
{
    (void)state;
    enum { DEPTH = 16, CALLS = ZS_LBR_SNAPSHOT_SLOTS + 6 };
    struct zs_error error;
    struct zs_host host;
    struct zs_lbr_snapshot snapshot;
    zs_host_probe(&host);
    /* Whether BPF works at all is asked apart, so that a rejected program fails and never skips. */
    int map = zs_door_bpf_map(8), fd = open_breakpoint();
    zs_door_close(map);
    if (map < 0 || fd < 0 || !host.cap_bpf || !host.cap_perfmon || host.kernel < ZS_KERNEL(5, 16)) {
        zs_door_close(fd);
        skip_because("needs libbpf, CAP_BPF, CAP_PERFMON, breakpoints and Linux 5.16");
    }
    assert_ok(zs_lbr_snapshot_load(&snapshot, &host, DEPTH, &error));
    assert_int_equal(
        zs_door_perf_ioctl(fd, PERF_EVENT_IOC_SET_BPF, (unsigned long)snapshot.program_fd), 0);
    assert_int_equal(zs_door_perf_ioctl(fd, PERF_EVENT_IOC_ENABLE, 0), 0);
    for (int i = 0; i < CALLS; i++)
        watched();
    zs_door_close(fd);

    uint64_t hits;
    assert_ok(zs_lbr_snapshot_fetch(&snapshot, &hits, &error));
    assert_int_equal(hits, CALLS);
    for (uint64_t hit = hits - ZS_LBR_SNAPSHOT_SLOTS; !host.branch_depth && hit < hits; hit++) {
        const uint8_t *entries;
        assert_int_equal(zs_lbr_snapshot_window(&snapshot, hit, &entries), -ENOENT);
    }
    zs_lbr_snapshot_close(&snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_program_runs_at_each_hit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
