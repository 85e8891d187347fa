/* Recording another process: the calls of one function, or a command's first thread as a whole. */
#include <errno.h>
#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/native/watch.h"
#include "lbr/remote.h"
#include "process/child.h"
#include "process/control.h"

struct recorder {
    struct zs_lbr_recording recording;
    const struct zs_record_options *target;
};

static int enter_call(void *context, struct zs_watch_call *call, struct zs_error *error)
{
    struct recorder *recorder = context;
    if (!call->data)
        call->data = zs_lbr_remote_new(&recorder->recording, call->pid, call->tid);
    if (!call->data)
        return zs_fail_memory(error);
    zs_lbr_remote_begin(call->data, true);
    return ZS_OK;
}

static int leave_call(void *context, struct zs_watch_call *call, struct zs_error *error)
{
    struct recorder *recorder = context;
    enum zs_lbr_ending ending = call->end == ZS_WATCH_RETURNED  ? ZS_LBR_RETURNED
                                : call->end == ZS_WATCH_UNWOUND ? ZS_LBR_ESCAPED
                                                                : ZS_LBR_CUT;
    if (call->data)
        ZS_TRY(zs_lbr_remote_end(call->data, ending, error));
    /* A failure is how a watch is told to let the program go. */
    return recorder->recording.budget ? ZS_OK
                                      : zs_fail(error, ZS_ERR_LIMIT, "the limit was reached");
}

static void release_thread(void *context, void *data)
{
    (void)context;
    zs_lbr_remote_delete(data);
}

static void announce(void *context, pid_t pid)
{
    const struct zs_record_options *target = ((struct recorder *)context)->target;
    if (target->started)
        target->started(target->context, pid);
}

static int record_calls(struct recorder *recorder, struct zs_record_result *result,
                        struct zs_error *error)
{
    const struct zs_record_options *target = recorder->target;
    struct zs_watch_options options = {.command = target->command,
                                       .pid = target->pid,
                                       .function = target->function,
                                       .duration_ns = target->duration_ns,
                                       .stop = target->stop,
                                       .enter = enter_call,
                                       .leave = leave_call,
                                       .release = release_thread,
                                       .started = announce,
                                       .context = recorder};
    struct zs_watch_result watched = {0};
    int status = zs_watch(&options, &watched, error);
    *result = (struct zs_record_result){.ended = watched.ended, .wait_status = watched.wait_status};
    return status == ZS_ERR_LIMIT && !recorder->recording.budget ? ZS_OK : status;
}

struct whole_run {
    struct zs_lbr_recording *recording;
    pid_t pid;
    struct zs_lbr_remote *remote; /* from the first exec on */
};

static int handle_stop(struct whole_run *run, int wait_status, struct zs_error *error)
{
    int status = ZS_OK;
    enum zs_stop stop = zs_stop_of(wait_status);
    if (stop == ZS_STOP_EXEC && !run->remote) {
        run->remote = zs_lbr_remote_new(run->recording, run->pid, run->pid);
        if (!run->remote)
            return zs_fail_memory(error);
        zs_lbr_remote_begin(run->remote, false);
    } else if (stop == ZS_STOP_EXEC || stop == ZS_STOP_SPAWN) {
        zs_writer_truncate(run->recording->writer, "not_followed",
                           "the program started a thread or another program, which the branch "
                           "stack follows only with --function");
    }
    if (run->remote && stop == ZS_STOP_EXIT)
        status = zs_lbr_remote_end(run->remote, ZS_LBR_STOPPED, error);
    zs_tracee_request(run->pid, stop == ZS_STOP_GROUP ? PTRACE_LISTEN : PTRACE_CONT,
                      stop == ZS_STOP_SIGNAL ? WSTOPSIG(wait_status) : 0);
    return status;
}

static int follow_to_end(struct whole_run *run, int *wait_status, struct zs_error *error)
{
    for (;;) {
        pid_t tid = (pid_t)TEMP_FAILURE_RETRY(waitpid(-1, wait_status, __WALL));
        if (tid < 0)
            return zs_fail_errno(error, "cannot wait for the program");
        if (tid != run->pid)
            zs_tracee_request(tid, PTRACE_DETACH, 0);
        else if (zs_stop_of(*wait_status) == ZS_STOP_GONE)
            return run->remote ? zs_lbr_remote_end(run->remote, ZS_LBR_CUT, error) : ZS_OK;
        else
            ZS_TRY(handle_stop(run, *wait_status, error));
    }
}

static int follow_command(struct recorder *recorder, struct zs_child *child,
                          struct zs_record_result *result, struct zs_error *error)
{
    enum { SEE_SPAWNS = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK };
    struct whole_run run = {.recording = &recorder->recording, .pid = child->pid};
    ZS_TRY(zs_tracee_seize(child->pid, SEE_SPAWNS | PTRACE_O_EXITKILL, error));
    ZS_TRY(zs_child_go(child, error));
    announce(recorder, child->pid);
    int status = follow_to_end(&run, &result->wait_status, error);
    if (run.remote)
        zs_lbr_remote_delete(run.remote);
    else
        zs_writer_truncate(run.recording->writer, "killed",
                           "the program ended before tracing began");
    ZS_TRY(status);
    result->ended = true;
    child->pid = 0;
    return zs_child_check_exec(child, error);
}

static int record_command(struct recorder *recorder, struct zs_record_result *result,
                          struct zs_error *error)
{
    struct zs_child child;
    ZS_TRY(zs_child_start(&child, recorder->target->command, recorder->target->streams, error));
    int status = follow_command(recorder, &child, result, error);
    zs_child_close(&child);
    return status;
}

static int open_lane(struct recorder *recorder, const struct zs_lbr_options *options,
                     struct zs_error *error)
{
    const struct zs_record_options *target = recorder->target;
    const char *name = zs_lbr_lane_name(options->lane);
    struct zs_error why;
    if (zs_lbr_lanes_open(&recorder->recording.lanes, options, &why) != ZS_OK) {
        zs_error_set(error, why.status, "cannot use the %s backend: %s", name, why.message);
        zs_error_advise(error, "%s%sleave out --backend to trace without the branch stack",
                        why.remedy, why.remedy[0] ? "; or " : "");
        return why.status;
    }
    recorder->recording.lanes.can_snapshot &= target->function != NULL;
    if (target->memory)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "the branch stack records no data addresses, so "
                       "--memory needs --backend recompile");
    if (!target->function && (!target->command || options->lane == ZS_LBR_MSR))
        return zs_fail(error, ZS_ERR_ARGUMENT, "--backend %s needs --function%s", name,
                       target->command ? "" : " with --pid");
    return ZS_OK;
}

static int record(struct recorder *recorder, struct zs_record_result *result,
                  struct zs_error *error)
{
    struct zs_lbr_recording *recording = &recorder->recording;
    const struct zs_record_options *target = recorder->target;
    recording->builder = zs_builder_new(recording->writer);
    if (!recording->builder)
        return zs_fail_memory(error);
    int status = target->function ? record_calls(recorder, result, error)
                                  : record_command(recorder, result, error);
    zs_builder_delete(recording->builder);
    zs_lbr_recording_begin(recording, recording->lanes.can_snapshot);
    if (!recording->budget)
        zs_writer_truncate(recording->writer, "limit",
                           "the limit of %" PRIu64 " instructions was reached", target->limit);
    if (result->ended)
        zs_writer_set_exit(recording->writer, result->wait_status);
    return status;
}

int zs_lbr_record(const struct zs_record_options *target, const struct zs_lbr_options *options,
                  struct zs_writer *writer, struct zs_record_result *result, struct zs_error *error)
{
    struct recorder recorder = {
        .target = target,
        .recording = {.writer = writer,
                      .modules.writer = writer,
                      .budget = target->limit ? target->limit : UINT64_MAX}};
    *result = (struct zs_record_result){0};
    int status = open_lane(&recorder, options, error);
    if (status == ZS_OK)
        status = record(&recorder, result, error);
    zs_modules_free(&recorder.recording.modules);
    zs_lbr_lanes_close(&recorder.recording.lanes);
    return status;
}
