/* Recording another process: the calls of one function, or each thread of a command as a whole. */
#include <inttypes.h>

#include "engine/native/watch.h"
#include "lbr/remote.h"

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
    zs_lbr_remote_begin(call->data, recorder->target->function != NULL);
    return ZS_OK;
}

static int leave_call(void *context, struct zs_watch_call *call, struct zs_error *error)
{
    struct recorder *recorder = context;
    enum zs_lbr_ending ending = call->end == ZS_WATCH_RETURNED  ? ZS_LBR_RETURNED
                                : call->end == ZS_WATCH_UNWOUND ? ZS_LBR_ESCAPED
                                                                : ZS_LBR_CUT;
    ZS_TRY(
        zs_lbr_remote_end(call->data, recorder->target->function ? ending : ZS_LBR_STOPPED, error));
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

static int watch(struct recorder *recorder, struct zs_watch_result *watched, struct zs_error *error)
{
    const struct zs_record_options *target = recorder->target;
    struct zs_watch_options options = {.command = target->command,
                                       .streams = target->streams,
                                       .pid = target->pid,
                                       .function = target->function,
                                       .needs_debug_registers = true,
                                       .duration_ns = target->duration_ns,
                                       .stop = target->stop,
                                       .enter = enter_call,
                                       .leave = leave_call,
                                       .release = release_thread,
                                       .started = announce,
                                       .context = recorder};
    int status = zs_watch(&options, watched, error);
    return status == ZS_ERR_LIMIT && !recorder->recording.budget ? ZS_OK : status;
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
    struct zs_watch_result watched = {0};
    int status = watch(recorder, &watched, error);
    *result = (struct zs_record_result){.ended = watched.ended, .wait_status = watched.wait_status};
    zs_builder_delete(recording->builder);
    zs_lbr_recording_begin(recording, recording->lanes.can_snapshot);
    if (watched.gap.status != ZS_OK)
        zs_writer_truncate(recording->writer, "not_followed", "%s", watched.gap.message);
    else if (watched.calls == 0)
        zs_writer_truncate(recording->writer, "killed", "the program ended before tracing began");
    if (watched.other_stacks.is_go)
        zs_writer_truncate(recording->writer, "stacks", "%s", watched.other_stacks.text);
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
