#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "engine/record.h"
#include "lbr/lbr.h"
#include "report/report.h"
#include "report/view/wording.h"

enum backend { AUTO, RECOMPILE, PTRACE, LBR, LBR_SNAPSHOT, LBR_MSR };

static const char *const backend_names[] = {"auto",         "recompile", "ptrace", "lbr",
                                            "lbr-snapshot", "lbr-msr",   NULL};

static struct {
    const char *function, *start_at, *stop_at;
    bool memory;
    uint64_t limit, ring, runs, slower_than_ns;
    int backend;
    struct zs_lbr_options lbr;
    bool has_lever;
} settings;

static const struct zs_option options[] = {
    {"function", .value = "NAME", .text = &settings.function,
     .help = "record only inside calls of this function: mangled, demangled or a glob"},
    {"slower-than", .value = "TIME", .time_ns = &settings.slower_than_ns,
     .help = "with --function, keep only calls that take longer, and the totals of the rest"},
    {"start-at", .value = "NAME", .text = &settings.start_at,
     .help = "run natively until this function is first called"},
    {"stop-at", .value = "NAME", .text = &settings.stop_at,
     .help = "when this function is called, let the program run on natively"},
    {"memory", .flag = &settings.memory, .help = "record the address of every data access too"},
    {"limit", .value = "INSTRUCTIONS", .count = &settings.limit, .min = 1,
     .help = "after this many, let the program run on at full speed"},
    {"ring", .value = "SIZE", .size = &settings.ring, .min = 1,
     .help = "keep only the newest SIZE bytes of each thread's trace"},
    {"until-crash", .value = "RUNS", .count = &settings.runs, .min = 1,
     .help = "repeat the command, at most RUNS times, until a signal kills it"},
    {"backend", .value = "NAME", .choice = &settings.backend, .choices = backend_names,
     .help = "how to trace"},
    {"data-size", .value = "SIZE", .size = &settings.lbr.data_size, .given = &settings.has_lever,
     .max = ZS_LBR_MAX_DATA_SIZE, .help = "LBR: bytes of sample ring (default 256K)"},
    {"lbr-period", .value = "N", .count = &settings.lbr.period, .given = &settings.has_lever,
     .help =
         "LBR: sample every N taken branches, and take no snapshots (default: chosen by trial)"},
    {"branch-filter", .flag = &settings.lbr.branch_filter, .given = &settings.has_lever,
     .help = "LBR: leave direct jumps out of the stack, for longer reach"},
    {0},
};

static const struct zs_example examples[] = {
    {"zenscope trace -- gzip -9 -k file", "Record all that a command runs."},
    {"zenscope trace --function 'parse_*' -o parse.trace -- ./server", "Record some functions."},
    {"zenscope trace --until-crash 100 --ring 1M -- ./flaky", "Catch the path to a rare crash."},
    {"zenscope trace --start-at serve --stop-at log_error --ring 1M -- ./server",
     "Skip the start-up, and keep the moments before an event."},
    {"zenscope trace --pid 4321 --function handle --slower-than 5ms",
     "Wait for the slow requests of a server, until Ctrl-C."},
    {"zenscope trace --pid 4321 --duration 2", "Look at a running process, and leave it running."},
    {0},
};

struct outcome {
    struct zs_writer *writer;
    struct zs_record_result result;
    uint64_t runs;
};

static int record(const struct zs_invocation *call, struct outcome *outcome, struct zs_error *error)
{
    /* The program's output would land in the middle of the trace. */
    static const struct zs_child_streams aside = {ZS_CHILD_INHERIT, STDERR_FILENO,
                                                  ZS_CHILD_INHERIT};
    struct zs_record_options target = {
        .backend = settings.backend == RECOMPILE ? ZS_RECORD_RECOMPILE
                   : settings.backend == PTRACE  ? ZS_RECORD_PTRACE
                                                 : ZS_RECORD_AUTO,
        .command = call->command,
        .streams = strcmp(call->recording.name, "-") == 0 ? &aside : NULL,
        .pid = call->pid,
        .function = settings.function,
        .start_at = settings.start_at,
        .stop_at = settings.stop_at,
        .memory = settings.memory,
        .limit = settings.limit,
        .duration_ns = call->duration_ns,
        .stop = &zs_interrupted,
        .started = zs_signals_on_start,
        .progress = zs_terminal_progress("tracing", "instructions"),
    };
    settings.lbr.lane = settings.backend == LBR_SNAPSHOT ? ZS_LBR_SNAPSHOT
                        : settings.backend == LBR_MSR    ? ZS_LBR_MSR
                                                         : ZS_LBR_AUTO;
    int status =
        settings.backend >= LBR
            ? zs_lbr_record(&target, &settings.lbr, outcome->writer, &outcome->result, error)
            : zs_record(&target, outcome->writer, &outcome->result, error);
    zs_signals_forward_to(0);
    zs_terminal_progress_end();
    return status;
}

/* Each run replaces the recording of the one before. */
static int run_once(const struct zs_invocation *call, struct outcome *outcome,
                    struct zs_error *error)
{
    const struct zs_output *file = &call->recording;
    struct zs_writer_options writing = {.fd = file->fd,
                                        .name = file->name,
                                        .function = settings.function,
                                        .command = call->command,
                                        .memory = settings.memory,
                                        .slower_than_ns = settings.slower_than_ns,
                                        .ring_bytes = settings.ring};
    if (outcome->runs++ > 0) {
        zs_writer_close(outcome->writer);
        outcome->writer = NULL;
        if (ftruncate(file->fd, 0) != 0 || lseek(file->fd, 0, SEEK_SET) != 0)
            return zs_fail_errno(error, "cannot start '%s' afresh", file->name);
    }
    ZS_TRY(zs_writer_open(&writing, &outcome->writer, error));
    ZS_TRY(record(call, outcome, error));
    return zs_writer_finish(outcome->writer, error);
}

static int fatal_signal(const struct outcome *outcome)
{
    int status = outcome->result.wait_status;
    return outcome->result.ended && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void show_facts(struct zs_invocation *call, const struct outcome *outcome)
{
    struct zs_writer_totals totals = zs_writer_totals(outcome->writer);
    struct zs_result *result = call->result;
    char quoted[ZS_COMMAND_TEXT_SIZE];
    zs_result_begin(result, ZS_EVIDENCE_EXACT, "Trace");
    zs_result_fact(result, "instructions", NULL, zs_count(totals.instructions));
    zs_result_fact(result, "threads", totals.threads > 1 ? NULL : ZS_HIDDEN,
                   zs_count(totals.threads));
    if (settings.function)
        zs_result_fact(result, "calls", NULL, zs_count(totals.calls));
    if (settings.slower_than_ns)
        zs_result_fact(result, "fast_calls", "faster calls, not kept", zs_count(totals.fast_calls));
    if (settings.runs)
        zs_result_fact(result, "runs", NULL, zs_count(outcome->runs));
    zs_result_fact(result, "signal", ZS_HIDDEN,
                   fatal_signal(outcome) ? zs_integer(fatal_signal(outcome)) : zs_null());
    zs_result_fact(result, "backend", ZS_HIDDEN, zs_text(totals.backend));
    zs_result_fact(result, "file", NULL, zs_text(call->recording.name));
    zs_result_fact(result, "bytes", "size", zs_bytes(totals.bytes));
    if (totals.truncation)
        zs_result_incomplete(result, "%s", totals.truncation);
    if (outcome->result.fallback.status != ZS_OK)
        zs_result_note(result, "the program was single-stepped, which is slow, because %s",
                       outcome->result.fallback.message);
    if (settings.stop_at && !outcome->result.has_stopped && !outcome->result.no_stop.status)
        zs_result_note(result, "%s was never called while tracing, so it did not end the trace",
                       settings.stop_at);
    if (settings.runs && !fatal_signal(outcome))
        zs_result_note(result, "no run crashed, so this is the trace of the last one");
    if (call->recording.temporary)
        zs_result_line(result, ZS_TONE_DIM, "Next: zenscope report %s",
                       zs_command_text((const char *const[]){call->recording.name, NULL}, quoted));
}

static bool shows_crash(const struct zs_invocation *call, const struct outcome *outcome)
{
    int signal = fatal_signal(outcome);
    return signal && signal != SIGPIPE && signal != zs_interrupted && call->recording.temporary &&
           call->format == ZS_FORMAT_TEXT;
}

static int check_settings(const struct zs_invocation *call, struct zs_error *error)
{
    if (settings.has_lever && settings.backend < LBR)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--data-size, --lbr-period and --branch-filter need --backend lbr");
    if ((settings.start_at || settings.stop_at || settings.slower_than_ns) &&
        settings.backend >= LBR)
        return zs_fail(
            error, ZS_ERR_ARGUMENT,
            "--start-at, --stop-at and --slower-than need --backend recompile or ptrace");
    if (settings.start_at && settings.stop_at && strcmp(settings.start_at, settings.stop_at) == 0) {
        zs_error_set(error, ZS_ERR_ARGUMENT,
                     "--start-at and --stop-at name one function, so the trace would be empty");
        zs_error_advise(error, "--function records its calls");
        return ZS_ERR_ARGUMENT;
    }
    if (settings.slower_than_ns && !settings.function)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--slower-than times the calls of a --function");
    if (settings.runs && !call->command)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--until-crash repeats a command, and not a --pid");
    if (settings.runs > 1 && !call->recording.temporary)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--until-crash needs -o to name a regular file");
    return ZS_OK;
}

static int trace(struct zs_invocation *call, struct outcome *outcome, struct zs_error *error)
{
    ZS_TRY(check_settings(call, error));
    do
        ZS_TRY(run_once(call, outcome, error));
    while (outcome->runs < settings.runs && !fatal_signal(outcome) && !zs_interrupted);

    struct zs_error unshown;
    if (shows_crash(call, outcome) &&
        zs_crash_print(call->recording.fd, call->recording.name, stderr,
                       zs_terminal_has_colour(stderr), &unshown) != ZS_OK)
        zs_terminal_error(&unshown);
    show_facts(call, outcome);
    if (call->command)
        call->exit_status = zs_exit_status_of(outcome->result.wait_status);
    /* The trace is good, so it is kept. */
    if (outcome->result.no_stop.status != ZS_OK) {
        zs_terminal_error(&outcome->result.no_stop);
        call->exit_status = ZS_EXIT_OWN_FAILURE;
    }
    return ZS_OK;
}

static int run(struct zs_invocation *call, struct zs_error *error)
{
    struct outcome outcome = {0};
    int status = trace(call, &outcome, error);
    if (outcome.writer)
        zs_writer_close(outcome.writer);
    return status;
}

const struct zs_command zs_command_trace = {
    .name = "trace",
    .summary = "record every instruction that a program runs",
    .usage = "[OPTION...] -- COMMAND [ARG...]\n[OPTION...] --pid PID [--duration SECONDS]",
    .description =
        "Writes an exact, ordered trace of each thread, following children and execs. The file "
        "holds the code that ran, so it can be read on another machine or after the program is "
        "gone.\nThe program keeps its input, output, environment and exit status. What cannot be "
        "followed runs on untraced, and the trace is marked truncated with the cause.",
    .options = options,
    .examples = examples,
    .target = ZS_TARGET_REQUIRED,
    .recording = "zenscope.trace",
    .run = run,
};
