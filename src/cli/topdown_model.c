#include "cli/topdown_model.h"

#include <math.h>

#include "base/util.h"
#include "cli/repeat.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "engine/record.h"
#include "model/native.h"
#include "model/probes.h"
#include "report/view/model_topdown.h"

enum { MOST_TIMED_RUNS = 5, CLOCK_TRIALS = 200 };
#define TIMING_PATIENCE_NS UINT64_C(1500000000) /* no timed run starts after this */
/* Below this, starting a process or stopping a thread costs more than the work does. */
#define SHORTEST_COMMAND 0.004
/* The kernel tells its time from the program's by sampling, at as few as 100 ticks a second. */
#define SHORTEST_SPLIT 0.02

struct job {
    struct zs_invocation *call;
    const char *function;
    struct zs_calibration calibration;
    struct zs_repeat repeat;
    FILE *trace;
    struct zs_reader *reader;
    int wait_status;
};

static void forward_signals(void *context, pid_t pid)
{
    const struct job *job = context;
    if (job->call->command)
        zs_signals_forward_to(pid);
}

static int record(struct job *job, struct zs_error *error)
{
    const struct zs_invocation *call = job->call;
    ZS_TRY(zs_scratch_file(&job->trace, error));
    struct zs_writer_options file = {.fd = fileno(job->trace),
                                     .name = "the temporary trace in TMPDIR",
                                     .function = job->function,
                                     .command = call->command,
                                     .memory = true};
    struct zs_writer *writer;
    ZS_TRY(zs_writer_open(&file, &writer, error));
    struct zs_record_options options = {.command = call->command,
                                        .pid = call->pid,
                                        .function = job->function,
                                        .memory = true,
                                        .duration_ns = call->duration_ns,
                                        .stop = call->command ? NULL : &zs_interrupted,
                                        .started = forward_signals,
                                        .context = job,
                                        .progress =
                                            zs_terminal_progress("tracing", "instructions")};
    struct zs_record_result result = {0};
    int status = zs_record(&options, writer, &result, error);
    zs_signals_forward_to(0);
    if (status == ZS_OK)
        status = zs_writer_finish(writer, error);
    zs_writer_close(writer);
    zs_terminal_progress_end();
    job->wait_status = result.wait_status;
    if (call->command && zs_interrupted)
        zs_result_incomplete(call->result, "the run was interrupted");
    ZS_TRY(status);
    ZS_TRY(zs_reader_open_fd(file.fd, file.name, &job->reader, error));
    if (zs_reader_info(job->reader)->instructions == 0)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "the target ran no instructions to model");
    return ZS_OK;
}

/* A clock that moves is measured on both sides of the run. */
static int time_once(struct job *job, struct zs_stop_cost stop_cost, struct zs_native_run *run,
                     double *hertz, struct zs_error *error)
{
    struct zs_child_streams streams;
    ZS_TRY(zs_repeat_next(&job->repeat, &streams, error));
    struct zs_native_options options = {.command = job->call->command,
                                        .function = job->function,
                                        .stop_cost = stop_cost,
                                        .streams = &streams,
                                        .started = forward_signals,
                                        .context = job};
    double ghz = zs_probe_clock(CLOCK_TRIALS);
    int status = zs_native_time(&options, run, error);
    zs_signals_forward_to(0);
    *hertz = (ghz + zs_probe_clock(CLOCK_TRIALS)) / 2 * 1e9;
    return status;
}

static const char *objection(const struct job *job, const struct zs_native_run *run)
{
    if (zs_interrupted)
        return "the run was interrupted";
    if (run->too_short)
        return "the function's calls are too short to time; choose one that calls it in a loop";
    if (zs_repeat_ran_dry(&job->repeat))
        return "the program wanted more of its piped input when it was run again";
    if (run->wait_status != job->wait_status)
        return "the program ended differently when it was run again";
    if (job->function && run->calls != zs_reader_info(job->reader)->calls)
        return "the function was called a different number of times when the program was run again";
    if (!job->function && run->cpu_seconds < SHORTEST_COMMAND)
        return "the program's work is too short to time; give it more, or use --function";
    return NULL;
}

/* Noise only slows a run, so the fastest counts. The kernel's share is pooled, being a sample. */
static void time_natively(struct job *job, struct zs_timed *timed, struct zs_error *why)
{
    struct zs_stop_cost stop_cost = {0};
    if (job->function && zs_native_stop_cost(&stop_cost, why) != ZS_OK) {
        timed->why_not = why->message;
        return;
    }
    struct zs_native_run best = {0};
    double cycles = INFINITY, cpu = 0, kernel = 0;
    uint64_t start = zs_now_ns();
    while (timed->runs < MOST_TIMED_RUNS && zs_now_ns() - start < TIMING_PATIENCE_NS) {
        struct zs_native_run run = {0};
        double hertz = 0;
        timed->runs++;
        timed->why_not = time_once(job, stop_cost, &run, &hertz, why) == ZS_OK
                             ? objection(job, &run)
                             : why->message;
        if (timed->why_not)
            return;
        cpu += run.cpu_seconds;
        kernel += run.kernel_seconds;
        if (run.cpu_seconds * hertz < cycles) {
            cycles = run.cpu_seconds * hertz;
            best = run;
        }
    }
    double user_share = cpu < SHORTEST_SPLIT ? 1 : 1 - kernel / cpu;
    timed->seconds = best.seconds;
    timed->user_seconds = best.cpu_seconds * user_share;
    timed->kernel_seconds = cpu < SHORTEST_SPLIT ? NAN : best.cpu_seconds - timed->user_seconds;
    timed->cycles = cycles * user_share >= 1 ? cycles * user_share : NAN;
    timed->why_not = "all of the time was spent in the kernel";
}

static const char *reason_not_to_time(const struct job *job)
{
    return !job->call->command                      ? "a running process cannot be run again"
           : zs_interrupted                         ? "the run was interrupted"
           : zs_reader_info(job->reader)->truncated ? "the trace covers only part of the run"
                                                    : NULL;
}

static int analyse(struct job *job, struct zs_error *error)
{
    struct zs_error why;
    struct zs_timed timed = {.cycles = NAN,
                             .seconds = NAN,
                             .user_seconds = NAN,
                             .kernel_seconds = NAN,
                             .why_not = reason_not_to_time(job)};

    if (!timed.why_not)
        time_natively(job, &timed, &why);

    /* What was recorded before Ctrl-C is still modelled. Another one stops that. */
    zs_interrupted = 0;
    struct zs_model_options options = {.thread = ZS_ALL_THREADS,
                                       .stop = &zs_interrupted,
                                       .progress =
                                           zs_terminal_progress("modelling", "instructions")};
    struct zs_model model;
    int status = zs_model_run(job->reader, &job->calibration.machine, &options, &model, error);
    zs_terminal_progress_end();
    ZS_TRY(status);
    status = zs_model_topdown_view(job->call->result, job->reader, &model, &job->calibration,
                                   &timed, error);
    zs_model_free(&model);
    return status;
}

int zs_topdown_model(struct zs_invocation *call, const char *function, struct zs_error *error)
{
    struct job job = {.call = call, .function = function};
    int status = call->command ? zs_repeat_begin(&job.repeat, error) : ZS_OK;
    /* Tracing comes first, so that a mistyped name is not reported only after calibration. */
    if (status == ZS_OK)
        status = record(&job, error);
    if (status == ZS_OK)
        status = zs_calibration_get(&job.calibration, false,
                                    zs_terminal_progress("calibrating", "passes"), error);
    zs_terminal_progress_end();
    if (status == ZS_OK)
        status = analyse(&job, error);
    if (call->command) {
        zs_repeat_end(&job.repeat);
        call->exit_status = zs_exit_status_of(job.wait_status);
    }
    zs_reader_close(job.reader);
    if (job.trace)
        fclose(job.trace);
    return status;
}
