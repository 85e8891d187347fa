#include <string.h>

#include "cli/command.h"
#include "cli/rerun.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "engine/record.h"
#include "report/view/count.h"
#include "report/view/count_exact.h"

#define DEFAULT_EVENTS                                                                             \
    "task-clock,context-switches,cpu-migrations,page-faults,{cycles,instructions},"                \
    "{branches,branch-misses}"
#define DEFAULT_EXACT_EVENTS "instructions,branches,calls"
#define LONGEST_INTERVAL_MS 86400000

static struct {
    struct zs_strings events;
    uint64_t interval_ms, top;
    const char *function;
    bool exact;
} settings;

static const struct zs_option options[] = {
    {"events", 'e', .value = "LIST", .help = "count these events, in perf's syntax",
     .texts = &settings.events},
    {"interval", 'I', .value = "MS", .help = "also show the counts of every MS milliseconds",
     .count = &settings.interval_ms, .min = 1, .max = LONGEST_INTERVAL_MS},
    {"exact", .help = "count instructions, branches and calls exactly, with no PMU",
     .flag = &settings.exact},
    {"function", .value = "NAME", .help = "count only inside calls of this function",
     .text = &settings.function},
    {"top", .value = "N", .help = "with --exact, list N functions in text (default 10)",
     .count = &settings.top, .min = 1},
    {0},
};

static const struct zs_example examples[] = {
    {"zenscope count -- ./app", "Count time, faults, cycles, instructions and branches."},
    {"zenscope count -e '{cycles,instructions}' -I 100 --pid 1234 --duration 5",
     "Follow the IPC of a running process."},
    {"zenscope count --exact --function parse --format json -o new.json -- ./app",
     "Get a number that is steady enough for CI, to compare with `zenscope diff`."},
    {0},
};

static void show_interval(void *context, uint64_t start_ns, uint64_t end_ns,
                          const struct zs_counter_value *values)
{
    zs_count_view_interval(context, start_ns, end_ns, values);
}

static int count_plan(struct zs_invocation *call, const struct zs_count_plan *plan,
                      struct zs_error *error)
{
    struct zs_count_view view = {.result = call->result};
    struct zs_measure_options measure = {.plan = plan,
                                         .command = call->command,
                                         .pid = call->pid,
                                         .function = settings.function,
                                         .duration_ns = call->duration_ns,
                                         .stop = &zs_interrupted,
                                         .interval_ns = settings.interval_ms * 1000000,
                                         .interval = show_interval,
                                         .started = zs_signals_on_start,
                                         .context = &view};
    struct zs_measurement measurement;
    view.options = &measure;
    int status = zs_measure(&measure, &measurement, error);
    if (status == ZS_OK)
        zs_count_view_totals(&view, &measurement);
    if (measurement.has_status)
        zs_program_ended(call, measurement.wait_status);
    free(measurement.values);
    return status;
}

static int count_events(struct zs_invocation *call, const char *events, struct zs_error *error)
{
    struct zs_count_plan plan;
    int status = zs_count_plan_make(&plan, events, error);
    if (status == ZS_ERR_PERMISSION) {
        struct zs_error why = *error;
        zs_error_advise(error, "%s; `count --exact` needs no perf_event access", why.remedy);
    }
    if (status == ZS_OK)
        status = count_plan(call, &plan, error);
    zs_count_plan_free(&plan);
    return status;
}

static int record(struct zs_invocation *call, int fd, struct zs_error *error)
{
    struct zs_writer *writer;
    ZS_TRY(zs_writer_open(&(struct zs_writer_options){.fd = fd,
                                                      .name = "the temporary trace",
                                                      .function = settings.function,
                                                      .command = call->command},
                          &writer, error));
    struct zs_record_options recording = {.command = call->command,
                                          .pid = call->pid,
                                          .function = settings.function,
                                          .duration_ns = call->duration_ns,
                                          .stop = call->command ? NULL : &zs_interrupted,
                                          .started = zs_signals_on_start};
    struct zs_record_result result;
    int status = zs_record(&recording, writer, &result, error);
    zs_signals_forward_to(0);
    if (status == ZS_OK)
        status = zs_writer_finish(writer, error);
    if (status == ZS_OK && call->command)
        zs_program_ended(call, result.wait_status);
    zs_writer_close(writer);
    return status;
}

static int count_exactly(struct zs_invocation *call, const char *list, struct zs_error *error)
{
    struct zs_exact_events events = {0};
    FILE *trace = NULL;
    int status = zs_exact_events_parse(&events, list, error);
    if (status == ZS_OK)
        status = zs_scratch_file(&trace, error);
    if (status == ZS_OK)
        status = record(call, fileno(trace), error);
    if (status == ZS_OK) {
        struct zs_input input = {.path = "the run", .name = "the run", .fd = fileno(trace)};
        struct zs_request request = {
            .query = {.inputs = &input,
                      .input_count = 1,
                      .thread = ZS_ALL_THREADS,
                      .progress = zs_terminal_progress("counting", "instructions")},
            .top = settings.top};
        zs_request_set_result(&request, call->result);
        status = zs_count_exact_view(&events, &request, error);
    }
    if (trace)
        fclose(trace);
    zs_vec_free(&events.chosen);
    return status;
}

/* Every -e, as one list. NULL when out of memory. */
static int run(struct zs_invocation *call, struct zs_error *error)
{
    if (settings.exact && settings.interval_ms)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "-I does not go with --exact, which gives only totals");
    if (settings.top && !settings.exact)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--top goes only with --exact");
    char *given;
    ZS_TRY(zs_option_join(&settings.events, &given, error));
    int status = settings.exact ? count_exactly(call, given ? given : DEFAULT_EXACT_EVENTS, error)
                                : count_events(call, given ? given : DEFAULT_EVENTS, error);
    free(given);
    return status;
}

const struct zs_command zs_command_count = {
    .name = "count",
    .summary = "count events, with the PMU or exactly from a trace",
    .usage = "[-e LIST] [-I MS] [--exact] [--function NAME] [-o FILE] TARGET",
    .description =
        "Threads and children are included. Each value says whether it was counted, was scaled up "
        "from part of the time, never ran or is not supported; none of those is shown as zero.\n"
        "--exact needs no PMU and leaves no trace file. It counts user mode only, for each "
        "function "
        "too, and gives the same number whenever the program takes the same path.",
    .options = options,
    .examples = examples,
    .target = ZS_TARGET_REQUIRED,
    .run = run,
};
