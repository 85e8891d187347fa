/* Captures of the calling thread. */
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/util.h"
#include "lbr/drain.h"
#include "lbr/lanes.h"
#include "lbr/msr.h"
#include "lbr/output.h"
#include "process/memory.h"

/* In routines.S. */
__attribute__((visibility("hidden"))) long zs_lbr_call_known(long a, long b, long c, long d, long e,
                                                             long f, uint64_t routine);
__attribute__((visibility("hidden"))) extern const char zs_lbr_call_site[], zs_lbr_call_return[];

struct zs_lbr {
    struct zs_lbr_lanes lanes;

    bool armed;
    enum zs_lbr_lane lane;
    pid_t pid, tid;
    /* To tell another thread or a forked child without a system call, which would use up slots. */
    void *thread;
    bool *is_parent; /* in a page that a fork wipes */
    uint64_t base, size, code_hash;
    struct zs_memory memory;
    struct zs_lbr_group group;
    struct zs_lbr_msr msr;
    long switches; /* of the thread, when the MSR lane started */
    unsigned spoiled;
};

static int map_parent_flag(struct zs_lbr *lbr, struct zs_error *error)
{
    void *page =
        mmap(NULL, ZS_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return zs_fail_memory(error);
    lbr->is_parent = page;
    return madvise(page, ZS_PAGE_SIZE, MADV_WIPEONFORK) == 0
               ? ZS_OK
               : zs_fail_errno(error, "cannot prepare for a fork");
}

int zs_lbr_new(const struct zs_lbr_options *options, struct zs_lbr **lbr, struct zs_error *error)
{
    struct zs_lbr *made = calloc(1, sizeof *made);
    if (!made)
        return zs_fail_memory(error);
    made->lane = options->lane;
    int status = zs_lbr_lanes_open(&made->lanes, options, error);
    if (status == ZS_OK)
        status = map_parent_flag(made, error);
    if (status == ZS_OK)
        *lbr = made;
    else
        zs_lbr_delete(made);
    return status;
}

void zs_lbr_delete(struct zs_lbr *lbr)
{
    if (!lbr)
        return;
    zs_lbr_discard(lbr);
    zs_lbr_lanes_close(&lbr->lanes);
    if (lbr->is_parent)
        munmap(lbr->is_parent, ZS_PAGE_SIZE);
    free(lbr);
}

static size_t read_code(void *context, uint64_t address, void *bytes, size_t size)
{
    return zs_memory_read(context, address, bytes, size);
}

/* Stops at the first hole, so unmapping changes it too. */
static uint64_t hash_region(const struct zs_lbr *lbr)
{
    uint8_t bytes[ZS_PAGE_SIZE];
    uint64_t hash = 0;
    for (uint64_t done = 0, got = 1; done < lbr->size && got; done += got) {
        got = zs_memory_read(&lbr->memory, lbr->base + done, bytes,
                             ZS_MIN(sizeof bytes, lbr->size - done));
        hash = XXH3_64bits_withSeed(bytes, got, hash);
    }
    return hash;
}

static bool arm_snapshots(struct zs_lbr *lbr, bool for_call)
{
    struct zs_lbr_lanes *lanes = &lbr->lanes;
    struct zs_lbr_code code = {.read = read_code, .context = &lbr->memory};
    struct zs_lbr_breakpoints breakpoints = {.base = lbr->base, .size = lbr->size};
    if (for_call) {
        breakpoints.call_site = (uintptr_t)zs_lbr_call_site;
        breakpoints.return_address = (uintptr_t)zs_lbr_call_return;
    }
    bool placed = zs_lbr_place_breakpoints(&code, &breakpoints);
    zs_lbr_code_free(&code);
    /* With no snapshot at the entry, the first one could keep the tail of an earlier capture. */
    if (placed && !breakpoints.watches_entry)
        placed = zs_lbr_group_try_snapshot(&lanes->snapshot, &lanes->host, NULL) == ZS_OK;
    return placed && zs_lbr_lanes_arm_snapshots(lanes, &lbr->group, 0, &lanes->snapshot,
                                                &breakpoints, NULL) == ZS_OK;
}

static int arm_group(struct zs_lbr *lbr, bool for_call, struct zs_error *error)
{
    lbr->lane = ZS_LBR_SNAPSHOT;
    if (lbr->lanes.can_snapshot && arm_snapshots(lbr, for_call))
        return ZS_OK;
    lbr->lane = ZS_LBR_SAMPLED;
    return zs_lbr_lanes_arm_sampling(&lbr->lanes, &lbr->group, 0, error);
}

static int arm_lane(struct zs_lbr *lbr, bool for_call, struct zs_error *error)
{
    ZS_TRY(zs_memory_open(&lbr->memory, lbr->pid, error));
    lbr->code_hash = hash_region(lbr);
    if (lbr->lane != ZS_LBR_MSR)
        return arm_group(lbr, for_call, error);
    return zs_lbr_msr_open(&lbr->msr, &lbr->lanes.host, lbr->tid, sched_getcpu(),
                           lbr->lanes.options.branch_filter, error);
}

int zs_lbr_arm(struct zs_lbr *lbr, uint64_t base, uint64_t size, bool for_call,
               struct zs_error *error)
{
    if (lbr->armed)
        return zs_fail(error, ZS_ERR_STATE, "a branch capture is already in progress");
    if (!base || !size)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the branch stack needs a region with a size");
    lbr->armed = true;
    lbr->pid = getpid();
    lbr->tid = gettid();
    lbr->thread = __builtin_thread_pointer();
    *lbr->is_parent = true;
    lbr->base = base;
    lbr->size = size;
    lbr->spoiled = ZS_LBR_NO_EXIT;
    int status = arm_lane(lbr, for_call, error);
    if (status != ZS_OK)
        zs_lbr_discard(lbr);
    return status;
}

ZS_LBR_UNCHECKED void zs_lbr_start(struct zs_lbr *lbr)
{
    if (lbr->lane == ZS_LBR_MSR) {
        lbr->switches = zs_door_task_switches(lbr->tid);
        zs_lbr_msr_switch(&lbr->msr, ZS_MSR_LBR_ENABLE);
    } else {
        zs_lbr_group_start(&lbr->group);
    }
}

static void check_msr_capture(struct zs_lbr *lbr)
{
    bool had_cpu = lbr->switches >= 0 && zs_door_task_switches(lbr->tid) == lbr->switches;
    lbr->spoiled = gettid() != lbr->tid ? ZS_LBR_WRONG_THREAD : !had_cpu ? ZS_LBR_PREEMPTED : 0;
}

ZS_LBR_UNCHECKED void zs_lbr_stop(struct zs_lbr *lbr)
{
    /* Checking the thread first would cost slots, and a child that stops its parent's stack has
     * already cost the parent its CPU. */
    if (__builtin_expect(lbr->lane == ZS_LBR_MSR, 1)) {
        zs_lbr_msr_switch(&lbr->msr, 0);
        check_msr_capture(lbr);
    } else if (__builtin_thread_pointer() == lbr->thread && *lbr->is_parent) {
        zs_lbr_group_stop(&lbr->group);
        lbr->spoiled = 0;
    } else {
        lbr->spoiled = ZS_LBR_WRONG_THREAD;
    }
}

ZS_LBR_UNCHECKED long zs_lbr_call(struct zs_lbr *lbr, const long arguments[6])
{
    long (*routine)(long, long, long, long, long, long) = (__typeof__(routine))(uintptr_t)lbr->base;
    long a = arguments[0], b = arguments[1], c = arguments[2], d = arguments[3], e = arguments[4],
         f = arguments[5], result;
    if (lbr->lane == ZS_LBR_MSR) {
        lbr->switches = zs_door_task_switches(lbr->tid);
        zs_lbr_msr_switch(&lbr->msr, ZS_MSR_LBR_ENABLE);
        result = routine(a, b, c, d, e, f);
        zs_lbr_msr_switch(&lbr->msr, 0);
        check_msr_capture(lbr);
    } else if (lbr->lane == ZS_LBR_SNAPSHOT) {
        zs_lbr_group_start(&lbr->group);
        result = zs_lbr_call_known(a, b, c, d, e, f, lbr->base);
        zs_lbr_stop(lbr);
    } else {
        zs_lbr_group_start(&lbr->group);
        result = routine(a, b, c, d, e, f);
        zs_lbr_stop(lbr);
    }
    return result;
}

enum zs_lbr_lane zs_lbr_lane(const struct zs_lbr *lbr)
{
    return lbr->lane;
}

static int gather(struct zs_lbr *lbr, struct zs_lbr_evidence *evidence, struct zs_error *error)
{
    evidence->open_start = lbr->spoiled;
    if (getpid() != lbr->pid)
        evidence->open_start = ZS_LBR_WRONG_THREAD;
    else if (hash_region(lbr) != lbr->code_hash)
        evidence->open_start |= ZS_LBR_CODE_CHANGED;
    if (evidence->open_start)
        return ZS_OK;
    return lbr->lane == ZS_LBR_MSR ? zs_lbr_msr_read(&lbr->msr, 0, 0, evidence, error)
                                   : zs_lbr_drain_own(&lbr->group, evidence, error);
}

int zs_lbr_collect(struct zs_lbr *lbr, const struct zs_lbr_output *output, struct zs_error *error)
{
    if (!lbr->armed)
        return zs_fail(error, ZS_ERR_STATE, "no branch capture is in progress");
    struct zs_lbr_evidence evidence = {0};
    struct zs_lbr_code code = {.read = read_code, .context = &lbr->memory};
    struct zs_lbr_scope scope = {
        .base = lbr->base, .size = lbr->size, .period = lbr->group.options.period};
    int status = gather(lbr, &evidence, error);
    if (status == ZS_OK)
        status = zs_lbr_write(&evidence, &code, scope, output, error);
    zs_lbr_code_free(&code);
    zs_lbr_evidence_free(&evidence);
    zs_lbr_discard(lbr);
    return status;
}

void zs_lbr_discard(struct zs_lbr *lbr)
{
    if (!lbr->armed)
        return;
    bool in_child = getpid() != lbr->pid;
    zs_lbr_group_close(&lbr->group, in_child);
    zs_lbr_msr_close(&lbr->msr, in_child);
    zs_memory_close(&lbr->memory);
    lbr->armed = false;
}
