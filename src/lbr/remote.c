#include "lbr/remote.h"

#include "follow/codemap.h"
#include "lbr/drain.h"
#include "lbr/msr.h"
#include "lbr/output.h"
#include "process/control.h"

struct zs_lbr_remote {
    struct zs_lbr_recording *recording;
    pid_t pid, tid;
    uint32_t thread;
    struct zs_lbr_snapshot snapshot;

    /* Of the capture in progress. */
    bool in_call, armed, has_memory;
    uint64_t start, return_address;
    struct zs_memory memory;
    struct zs_codemap map;
    struct zs_lbr_group group;
    struct zs_lbr_msr msr;
    long switches;
    bool moved_tracer;
    cpu_set_t tracer_affinity;
};

void zs_lbr_recording_begin(struct zs_lbr_recording *recording, bool with_snapshots)
{
    if (recording->lane != ZS_LBR_AUTO)
        return;
    if (recording->lanes.options.lane == ZS_LBR_MSR)
        recording->lane = ZS_LBR_MSR;
    else
        recording->lane = with_snapshots ? ZS_LBR_SNAPSHOT : ZS_LBR_SAMPLED;
    zs_writer_begin(recording->writer, zs_lbr_lane_name(recording->lane));
}

/* A breakpoint on the return address would fire after the stop has cleared the stack, so this
 * watches the place where it is kept. Each thread's windows need a map of their own. */
static int arm_snapshots(struct zs_lbr_remote *remote, uint64_t return_slot, struct zs_error *error)
{
    const struct zs_lbr_lanes *lanes = &remote->recording->lanes;
    if (!remote->snapshot.value) {
        zs_lbr_snapshot_close(&remote->snapshot);
        ZS_TRY(
            zs_lbr_snapshot_load(&remote->snapshot, &lanes->host, lanes->host.branch_depth, error));
    }
    struct zs_lbr_breakpoints breakpoints = {.return_address = remote->return_address,
                                             .return_slot = return_slot,
                                             .watches_return = true};
    return zs_lbr_lanes_arm_snapshots(lanes, &remote->group, remote->tid, &remote->snapshot,
                                      &breakpoints, error);
}

struct zs_lbr_remote *zs_lbr_remote_new(struct zs_lbr_recording *recording, pid_t pid, pid_t tid)
{
    struct zs_lbr_remote *remote = calloc(1, sizeof *remote);
    if (!remote)
        return NULL;
    struct user_regs_struct registers = {0};
    zs_tracee_get_registers(tid, &registers);
    remote->recording = recording;
    remote->pid = pid;
    remote->tid = tid;
    remote->snapshot = ZS_LBR_NO_SNAPSHOT;

    bool tries_snapshots = recording->lane == ZS_LBR_AUTO && recording->lanes.can_snapshot;
    zs_lbr_recording_begin(recording,
                           tries_snapshots && arm_snapshots(remote, registers.rsp, NULL) == ZS_OK);
    zs_lbr_group_close(&remote->group, false);

    struct zs_trace_thread thread = {pid, tid, registers.rsp, zs_tracee_heap_start(tid)};
    remote->thread = zs_writer_add_thread(recording->writer, &thread);
    return remote;
}

static void disarm(struct zs_lbr_remote *remote)
{
    zs_lbr_group_close(&remote->group, false);
    zs_lbr_msr_close(&remote->msr, false);
    if (remote->moved_tracer)
        sched_setaffinity(0, sizeof remote->tracer_affinity, &remote->tracer_affinity);
    if (remote->has_memory) {
        zs_codemap_free(&remote->map);
        zs_memory_close(&remote->memory);
    }
    remote->armed = remote->moved_tracer = remote->has_memory = false;
}

void zs_lbr_remote_delete(struct zs_lbr_remote *remote)
{
    disarm(remote);
    zs_lbr_snapshot_close(&remote->snapshot);
    zs_builder_flush(remote->recording->builder, remote->thread);
    zs_writer_end_thread(remote->recording->writer, remote->thread);
    free(remote);
}

/* Gives the thread the last CPU that it may use, and moves off it: our branches would be recorded.
 */
static int claim_cpu(struct zs_lbr_remote *remote)
{
    cpu_set_t allowed = {0};
    sched_getaffinity(remote->tid, sizeof allowed, &allowed);
    size_t cpu = CPU_SETSIZE - 1;
    while (cpu > 0 && !CPU_ISSET(cpu, &allowed))
        cpu--;
    if (sched_getaffinity(0, sizeof allowed, &remote->tracer_affinity) == 0) {
        allowed = remote->tracer_affinity;
        CPU_CLR(cpu, &allowed);
        remote->moved_tracer = sched_setaffinity(0, sizeof allowed, &allowed) == 0;
    }
    return (int)cpu;
}

static int arm(struct zs_lbr_remote *remote, struct zs_error *error)
{
    struct zs_lbr_lanes *lanes = &remote->recording->lanes;
    struct user_regs_struct registers;
    if (!zs_tracee_get_registers(remote->tid, &registers))
        return zs_fail(error, ZS_ERR_NOT_FOUND, "thread %d was killed", remote->tid);
    remote->start = registers.rip;
    remote->has_memory = true;
    remote->map = (struct zs_codemap){0};
    ZS_TRY(zs_memory_open(&remote->memory, remote->tid, error));
    ZS_TRY(zs_codemap_init(&remote->map, &remote->recording->modules, &remote->memory, remote->tid,
                           error));
    zs_memory_read(&remote->memory, registers.rsp, &remote->return_address,
                   sizeof remote->return_address);

    if (remote->recording->lane == ZS_LBR_MSR) {
        ZS_TRY(zs_lbr_msr_open(&remote->msr, &lanes->host, remote->tid, claim_cpu(remote),
                               lanes->options.branch_filter, error));
        remote->switches = zs_door_task_switches(remote->tid);
        zs_lbr_msr_switch(&remote->msr, ZS_MSR_LBR_ENABLE);
        return ZS_OK;
    }
    if (remote->recording->lane == ZS_LBR_SNAPSHOT)
        ZS_TRY(arm_snapshots(remote, registers.rsp, error));
    else
        ZS_TRY(zs_lbr_lanes_arm_sampling(lanes, &remote->group, remote->tid, error));
    zs_lbr_group_enable(&remote->group);
    return ZS_OK;
}

void zs_lbr_remote_begin(struct zs_lbr_remote *remote, bool in_call)
{
    struct zs_error error;
    remote->in_call = in_call;
    if (in_call)
        zs_builder_mark(remote->recording->builder, remote->thread, ZS_MARKER_ENTER, 0);
    remote->armed = arm(remote, &error) == ZS_OK;
    if (remote->armed)
        return;
    zs_builder_mark(remote->recording->builder, remote->thread, ZS_MARKER_GAP, 0);
    zs_writer_truncate(remote->recording->writer, "not_armed", "a capture could not start: %s%s%s",
                       error.message, error.remedy[0] ? "; " : "", error.remedy);
    disarm(remote);
}

static size_t read_code(void *context, uint64_t address, void *bytes, size_t size)
{
    struct zs_lbr_remote *remote = context;
    struct zs_region region;
    return zs_codemap_find(&remote->map, address, &region)
               ? zs_memory_read(&remote->memory, address, bytes, size)
               : 0;
}

static uint32_t module_of(void *context, uint64_t address)
{
    struct zs_region region = {0};
    zs_codemap_find(&((struct zs_lbr_remote *)context)->map, address, &region);
    return region.module;
}

static int gather_registers(struct zs_lbr_remote *remote, struct zs_lbr_evidence *evidence,
                            struct zs_error *error)
{
    enum { THE_STOP_ITSELF = 1 };
    zs_lbr_msr_switch(&remote->msr, 0);
    if (zs_door_task_switches(remote->tid) == remote->switches + THE_STOP_ITSELF)
        return zs_lbr_msr_read(&remote->msr, remote->start, remote->return_address, evidence,
                               error);
    evidence->open_start = ZS_LBR_PREEMPTED;
    return ZS_OK;
}

static int gather(struct zs_lbr_remote *remote, enum zs_lbr_ending ending,
                  struct zs_lbr_evidence *evidence, struct zs_error *error)
{
    if (remote->msr.open && ending == ZS_LBR_RETURNED)
        return gather_registers(remote, evidence, error);
    uint8_t byte;
    if (remote->msr.open || ending == ZS_LBR_ESCAPED ||
        !zs_memory_read(&remote->memory, remote->start, &byte, sizeof byte)) {
        evidence->open_end = ZS_LBR_NO_EXIT;
        return ZS_OK;
    }
    struct user_regs_struct registers = {0};
    if (ending != ZS_LBR_CUT)
        zs_tracee_get_registers(remote->tid, &registers);
    struct zs_lbr_stops stops = {.start = remote->start,
                                 .return_address = remote->in_call ? remote->return_address : 0,
                                 .end = registers.rip};
    return zs_lbr_drain_stopped(&remote->group, stops, evidence, error);
}

static int write_capture(struct zs_lbr_remote *remote, enum zs_lbr_ending ending,
                         struct zs_error *error)
{
    struct zs_lbr_recording *recording = remote->recording;
    struct zs_lbr_evidence evidence = {0};
    struct zs_lbr_code code = {.read = read_code, .context = remote};
    struct zs_lbr_output output = {recording->writer, recording->builder, remote->thread, module_of,
                                   remote};
    struct zs_lbr_scope scope = {.period = remote->group.options.period,
                                 .budget = &recording->budget};
    int status = gather(remote, ending, &evidence, error);
    if (status == ZS_OK)
        status = zs_lbr_write(&evidence, &code, scope, &output, error);
    zs_lbr_code_free(&code);
    zs_lbr_evidence_free(&evidence);
    return status == ZS_OK && recording->modules.out_of_memory ? zs_fail_memory(error) : status;
}

int zs_lbr_remote_end(struct zs_lbr_remote *remote, enum zs_lbr_ending ending,
                      struct zs_error *error)
{
    int status = remote->armed ? write_capture(remote, ending, error) : ZS_OK;
    if (remote->in_call && ending != ZS_LBR_CUT)
        zs_builder_mark(remote->recording->builder, remote->thread, ZS_MARKER_LEAVE, 0);
    disarm(remote);
    return status;
}
