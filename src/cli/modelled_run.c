#include "cli/modelled_run.h"

#include <math.h>
#include <unistd.h>

#include "base/util.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "engine/record.h"
#include "model/native.h"
#include "model/pin.h"
#include "model/probes.h"

enum { RUNS_IN_ROUND = 6, ENOUGH_ALONE = 3, WAIT_MICROSECONDS = 30000 };
#define ROUND_NS UINT64_C(1000000000)    /* no timed run of a round starts after this */
#define PATIENCE_NS UINT64_C(2500000000) /* in each round, for a core to itself */
#define LONG_RUN 1.5                     /* seconds: such a program gets one round */
/* Below this, starting a process or stopping a thread costs more than the work does. */
#define SHORTEST_COMMAND 0.004
/* The kernel tells its time from the program's by sampling, at as few as 100 ticks a second. */
#define SHORTEST_SPLIT 0.02
/* Factors between two runs: of cycles, at which the instructions are counted again, and of those.
 */
#define SUSPECT_CYCLES 1.5
#define OTHER_WORK 1.25

/* A later run has `streams` of its own, and its data addresses are not wanted. */
static int record_to(const struct zs_modelled_run *run, FILE *trace,
                     const struct zs_child_streams *streams, struct zs_record_result *result,
                     struct zs_reader **reader, struct zs_error *error)
{
    const struct zs_invocation *call = run->call;
    struct zs_writer_options file = {.fd = fileno(trace),
                                     .name = "the temporary trace in TMPDIR",
                                     .function = run->function,
                                     .command = call->command,
                                     .memory = !streams};
    struct zs_writer *writer;
    ZS_TRY(zs_writer_open(&file, &writer, error));
    struct zs_record_options options = {.command = call->command,
                                        .streams = streams,
                                        .pid = call->pid,
                                        .function = run->function,
                                        .memory = file.memory,
                                        .duration_ns = call->duration_ns,
                                        .stop = call->command ? NULL : &zs_interrupted,
                                        .started = zs_signals_on_start,
                                        .progress =
                                            zs_terminal_progress("tracing", "instructions")};
    int status = zs_record(&options, writer, result, error);
    zs_signals_forward_to(0);
    if (status == ZS_OK)
        status = zs_writer_finish(writer, error);
    zs_writer_close(writer);
    zs_terminal_progress_end();
    ZS_TRY(status);
    return zs_reader_open_fd(file.fd, file.name, reader, error);
}

static int record(struct zs_modelled_run *run, struct zs_error *error)
{
    ZS_TRY(zs_scratch_file(&run->trace, error));
    struct zs_record_result result = {0};
    int status = record_to(run, run->trace, NULL, &result, &run->reader, error);
    run->wait_status = result.wait_status;
    if (run->call->command && zs_interrupted)
        zs_result_incomplete(run->call->result, "the run was interrupted");
    ZS_TRY(status);
    if (zs_reader_info(run->reader)->instructions == 0)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "the target ran no instructions to model");
    return ZS_OK;
}

/* A clock that moves is measured on both sides of the run. */
static int time_once(struct zs_modelled_run *run, struct zs_stop_cost stop_cost,
                     struct zs_native_run *native, double *hertz, struct zs_error *error)
{
    struct zs_child_streams streams;
    ZS_TRY(zs_rerun_next(&run->rerun, &streams, error));
    struct zs_native_options options = {.command = run->call->command,
                                        .function = run->function,
                                        .stop_cost = stop_cost,
                                        .streams = &streams,
                                        .started = zs_signals_on_start};
    double ghz = zs_probe_mean_clock();
    int status = zs_native_time(&options, native, error);
    zs_signals_forward_to(0);
    *hertz = (ghz + zs_probe_mean_clock()) / 2 * 1e9;
    return status;
}

static const char *objection(const struct zs_modelled_run *run, const struct zs_native_run *native)
{
    if (zs_interrupted)
        return "the run was interrupted";
    if (native->other_stacks.is_go)
        return "a native run cannot tell a Go function's time from that of other goroutines";
    if (native->too_short)
        return "the function's calls are too short to time; choose one that calls it in a loop";
    if (zs_rerun_ran_dry(&run->rerun))
        return "the program wanted more of its piped input when it was run again";
    if (native->wait_status != run->wait_status)
        return "the program ended differently when it was run again";
    if (run->function && native->calls != zs_reader_info(run->reader)->calls)
        return "the function was called a different number of times when the program was run again";
    if (!run->function && native->cpu_seconds < SHORTEST_COMMAND)
        return "the program's work is too short to time; give it more, or use --function";
    return NULL;
}

/* Noise only slows a run, so the fastest counts. The kernel's share is pooled, being a sample. */
struct timing {
    struct zs_stop_cost stop_cost;
    struct zs_native_run best;
    double best_cycles, cpu, kernel;
    unsigned alone; /* runs that began and ended with no sibling thread busy */
};

static void add_run(struct zs_modelled_run *run, struct timing *timing)
{
    struct zs_native_run native = {0};
    double hertz = 0;
    run->modelled.timed.runs++;
    run->modelled.timed.why_not =
        time_once(run, timing->stop_cost, &native, &hertz, &run->untimed) == ZS_OK
            ? objection(run, &native)
            : run->untimed.message;
    if (!run->modelled.timed.why_not && native.other_stacks.text[0])
        zs_result_note(run->call->result, "%s", native.other_stacks.text);
    timing->cpu += native.cpu_seconds;
    timing->kernel += native.kernel_seconds;
    if (native.cpu_seconds * hertz < timing->best_cycles) {
        timing->best_cycles = native.cpu_seconds * hertz;
        timing->best = native;
    }
}

/* A busy sibling thread, which in a guest is a stranger's, can take half of a core for seconds. */
static void add_run_alone(struct zs_modelled_run *run, struct timing *timing, struct zs_pin *pin,
                          uint64_t patience_ends)
{
    double width = run->modelled.calibration.machine.sustained_width;
    bool alone = zs_pin_find_core_alone(pin, width);
    while (!alone && timing->alone < ENOUGH_ALONE && zs_now_ns() < patience_ends &&
           !zs_interrupted) {
        usleep(WAIT_MICROSECONDS);
        alone = zs_pin_find_core_alone(pin, width);
    }
    add_run(run, timing);
    timing->alone += alone && zs_dispatch_is_alone(zs_probe_dispatch(), width);
    run->modelled.timed.shared_core = timing->alone == 0;
}

/* Only a program of one thread is pinned. The cost of stops depends on whether it is. */
static void time_round(struct zs_modelled_run *run, struct timing *timing)
{
    if (run->modelled.timed.why_not)
        return;
    struct zs_pin pin = {.cpu = -1};
    bool single = zs_reader_info(run->reader)->thread_count == 1;
    if (single)
        zs_pin_take(&pin);
    if (run->function && zs_native_stop_cost(&timing->stop_cost, &run->untimed) != ZS_OK)
        run->modelled.timed.why_not = run->untimed.message;
    uint64_t start = zs_now_ns();
    for (int i = 0; i < RUNS_IN_ROUND && !run->modelled.timed.why_not; i++) {
        if (single)
            add_run_alone(run, timing, &pin, start + PATIENCE_NS);
        else
            add_run(run, timing);
        if (zs_now_ns() - start > (single && timing->alone < ENOUGH_ALONE ? PATIENCE_NS : ROUND_NS))
            break;
    }
    zs_pin_release(&pin);
}

static void conclude(const struct timing *timing, struct zs_timed *timed)
{
    bool split = timing->cpu >= SHORTEST_SPLIT;
    double user_share = split ? 1 - timing->kernel / timing->cpu : 1;
    timed->seconds = timing->best.seconds;
    timed->user_seconds = timing->best.cpu_seconds * user_share;
    timed->kernel_seconds = split ? timing->best.cpu_seconds - timed->user_seconds : NAN;
    if (timing->best_cycles * user_share >= 1)
        timed->cycles = timing->best_cycles * user_share;
    else
        timed->why_not = "all of the time was spent in the kernel";
}

/* In one more run, or 0 if that fails. */
static uint64_t count_instructions_again(struct zs_modelled_run *run)
{
    FILE *trace;
    struct zs_child_streams streams;
    if (zs_rerun_next(&run->rerun, &streams, &run->untimed) != ZS_OK ||
        zs_scratch_file(&trace, &run->untimed) != ZS_OK)
        return 0;
    struct zs_record_result result;
    struct zs_reader *reader = NULL;
    uint64_t instructions = 0;
    if (record_to(run, trace, &streams, &result, &reader, &run->untimed) == ZS_OK)
        instructions = zs_reader_info(reader)->instructions;
    zs_reader_close(reader);
    fclose(trace);
    return instructions;
}

static bool are_apart(double a, double b, double factor)
{
    return a > b * factor || b > a * factor;
}

/* A first run may fill a cache for the later ones. Threads that spin have no steady count. */
static void check_same_work(struct zs_modelled_run *run, const struct timing *timing)
{
    const struct zs_trace_info *info = zs_reader_info(run->reader);
    if (!are_apart(run->modelled.model.cycles, timing->best_cycles, SUSPECT_CYCLES))
        return;
    uint64_t again = count_instructions_again(run);
    run->modelled.timed.runs++;
    if (!again || !are_apart((double)again, (double)info->instructions, OTHER_WORK))
        return;
    zs_error_set(&run->untimed, ZS_ERR_STATE,
                 "the program did other work when it was run again: %s instructions, not %s",
                 zs_grouped(again), zs_grouped(info->instructions));
    if (info->thread_count == 1)
        run->modelled.timed.why_not = run->untimed.message;
    else
        zs_result_incomplete(run->call->result, "%s, so the time may not fit the trace",
                             run->untimed.message);
}

static const char *reason_not_to_time(const struct zs_modelled_run *run)
{
    if (!run->call->command)
        return "a running process cannot be run again";
    if (zs_interrupted)
        return "the run was interrupted";
    if (zs_reader_info(run->reader)->truncated)
        return "the trace covers only part of the run";
    return NULL;
}

static int model(struct zs_modelled_run *run, struct zs_error *error)
{
    /* What was recorded before Ctrl-C is still modelled. Another one stops that. */
    zs_interrupted = 0;
    struct zs_model_options options = {.thread = ZS_ALL_THREADS,
                                       .stop = &zs_interrupted,
                                       .contention = &run->modelled.contention,
                                       .progress =
                                           zs_terminal_progress("modelling", "instructions")};
    int status = zs_model_run(run->reader, &run->modelled.calibration.machine, &options,
                              &run->modelled.model, error);
    zs_terminal_progress_end();
    return status;
}

int zs_modelled_run_replay(struct zs_modelled_run *run, struct zs_error *error)
{
    int status = zs_calibration_get(&run->modelled.calibration, false,
                                    zs_terminal_progress("calibrating", "passes"), error);
    zs_terminal_progress_end();
    ZS_TRY(status);
    struct zs_result *result = run->call->result;
    run->modelled.query =
        (struct zs_query){.thread = ZS_ALL_THREADS,
                          .notes = zs_result_notes(result),
                          .fold_names = zs_result_for_people(result),
                          .progress = zs_terminal_progress("finding shared lines", "instructions")};
    status = zs_modelled_trace_open(&run->modelled, run->reader, error);
    zs_terminal_progress_end();
    ZS_TRY(status);

    struct timing timing = {.best_cycles = INFINITY};
    run->modelled.timed = (struct zs_timed){.cycles = NAN,
                                            .seconds = NAN,
                                            .user_seconds = NAN,
                                            .kernel_seconds = NAN,
                                            .why_not = reason_not_to_time(run)};
    /* A neighbour's burst of work can last through a round, so the model runs between two. */
    time_round(run, &timing);
    ZS_TRY(model(run, error));
    if (timing.best.seconds < LONG_RUN)
        time_round(run, &timing);
    if (!run->modelled.timed.why_not)
        check_same_work(run, &timing);
    if (!run->modelled.timed.why_not)
        conclude(&timing, &run->modelled.timed);
    return ZS_OK;
}

int zs_modelled_run_open(struct zs_modelled_run *run, struct zs_invocation *call,
                         const char *function, struct zs_error *error)
{
    *run = (struct zs_modelled_run){.call = call, .function = function};
    if (call->command)
        ZS_TRY(zs_rerun_begin(&run->rerun, error));
    return record(run, error);
}

void zs_modelled_run_close(struct zs_modelled_run *run)
{
    if (run->call->command) {
        zs_rerun_end(&run->rerun);
        zs_program_ended(run->call, run->wait_status);
    }
    zs_modelled_trace_close(&run->modelled);
    zs_reader_close(run->reader);
    if (run->trace)
        fclose(run->trace);
}
