#include <math.h>
#include <string.h>

#include "cli/modelled_run.h"
#include "cli/signals.h"
#include "report/view/model_topdown.h"
#include "report/view/topdown.h"
#include "report/view/wording.h"
#include "topdown/given.h"
#include "topdown/live.h"
#include "topdown/stat.h"

static struct {
    const char *function, *from, *cpu, *width, *cycles, *shares;
    bool model;
} settings;

static const char *const cpus[] = {"zen2",    "zen3",    "zen4",       "zen5", "zen6",
                                   "skylake", "icelake", "goldencove", NULL};

static const struct zs_option options[] = {
    {"function", .value = "NAME", .help = "cover only calls of this function",
     .text = &settings.function},
    {"model", .help = "model the pipeline from a trace, even where there are counters",
     .flag = &settings.model},
    {"from", .value = "FILE", .help = "read the output of perf stat (- for standard input)",
     .text = &settings.from},
    {"cpu", .value = "CPU", .help = "the CPU that --from was counted on, such as zen4 or zen5",
     .text = &settings.cpu, .choices = cpus},
    {"width", .value = "N", .help = "slots per cycle, for --shares", .text = &settings.width},
    {"cycles", .value = "N", .help = "the cycle count, for --shares", .text = &settings.cycles},
    {"shares", .value = "LIST", .help = "the percent of slots in each bucket, as NAME=P,...",
     .text = &settings.shares},
    {0},
};

static const struct zs_example examples[] = {
    {"zenscope topdown --function solve -- ./app", "Find what holds one function back."},
    {"zenscope topdown --from stat.txt",
     "Explain what `perf stat -M PipelineL1,PipelineL2` printed."},
    {"zenscope topdown --width 4 --cycles 1e9 --shares "
     "retiring=35,frontend=20,bad_speculation=10,core=15,memory=20",
     "Size the prize from figures that you already have."},
    {0},
};

static int show(struct zs_invocation *call, const struct zs_slots *slots, struct zs_error *error)
{
    struct zs_topdown topdown;
    int status = zs_topdown_partition(slots, &topdown, error);
    if (status < 0)
        return error->status = ZS_ERR_FORMAT; /* the figures are bad, not the usage */
    zs_topdown_view(call->result, &topdown);
    return ZS_OK;
}

/* These two are input, so a bad one is not bad usage. */
static int read_figure(const char *name, const char *text, double *figure, struct zs_error *error)
{
    uint64_t whole;
    if (zs_option_store(&(struct zs_option){name, .count = &whole}, text, error) == ZS_OK)
        *figure = (double)whole;
    else if (zs_option_store(&(struct zs_option){name, .real = figure}, text, error) < 0)
        *figure = NAN;
    if (*figure > 0)
        return ZS_OK;
    return zs_fail(error, ZS_ERR_FORMAT, "--%s must be a finite number above zero, not '%s'", name,
                   text);
}

static int run_given(struct zs_invocation *call, struct zs_error *error)
{
    if (!settings.width || !settings.cycles || !settings.shares)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--%s is missing: typed figures need --width, "
                       "--cycles and --shares",
                       !settings.width    ? "width"
                       : !settings.cycles ? "cycles"
                                          : "shares");
    double width, cycles;
    struct zs_slots slots;
    ZS_TRY(read_figure("width", settings.width, &width, error));
    ZS_TRY(read_figure("cycles", settings.cycles, &cycles, error));
    ZS_TRY(zs_given_slots(width, cycles, settings.shares, &slots, error));
    return show(call, &slots, error);
}

static int find_cpu(const struct zs_cpu_facts **cpu, struct zs_error *error)
{
    *cpu = settings.cpu ? zs_cpu_facts_named(settings.cpu) : NULL;
    if (*cpu || !settings.cpu)
        return ZS_OK;
    zs_error_set(error, ZS_ERR_ARGUMENT, "no CPU is named '%s'", settings.cpu);
    zs_error_advise(error, "use zen2 to zen6, skylake, icelake (also Tiger and Rocket Lake) or "
                           "goldencove (Sapphire Rapids, Alder and Raptor Lake)");
    return ZS_ERR_ARGUMENT;
}

static int run_import(struct zs_invocation *call, struct zs_error *error)
{
    const struct zs_cpu_facts *cpu;
    ZS_TRY(find_cpu(&cpu, error));
    bool is_stdin = strcmp(settings.from, "-") == 0;
    FILE *file = is_stdin ? stdin : fopen(settings.from, "re");
    if (!file)
        return zs_fail_errno(error, "cannot open %s", settings.from);
    struct zs_slots slots;
    int status = zs_stat_import(file, is_stdin ? "the input" : settings.from, cpu, &slots, error);
    if (!is_stdin)
        fclose(file);
    ZS_TRY(status);
    return show(call, &slots, error);
}

static int count_slots(struct zs_invocation *call, const struct zs_live *live,
                       struct zs_error *error)
{
    struct zs_measure_options measure = {.plan = &live->plan,
                                         .command = call->command,
                                         .pid = call->pid,
                                         .function = settings.function,
                                         .duration_ns = call->duration_ns,
                                         .stop = &zs_interrupted,
                                         .started = zs_signals_on_start};
    struct zs_measurement measurement;
    struct zs_slots slots;
    int status = zs_measure(&measure, &measurement, error);
    if (status == ZS_OK)
        status = zs_live_slots(live, &measure, &measurement, &slots, error);
    free(measurement.values);
    ZS_TRY(status);
    ZS_TRY(show(call, &slots, error));

    char command[ZS_COMMAND_TEXT_SIZE];
    if (call->command)
        zs_result_fact(call->result, "command", ZS_HIDDEN,
                       zs_text(zs_command_text((const char *const *)call->command, command)));
    zs_result_fact(call->result, "function", ZS_HIDDEN, zs_text(settings.function));
    zs_result_fact(call->result, "runs", ZS_HIDDEN, zs_count(1));
    if (measurement.has_status)
        zs_program_ended(call, measurement.wait_status);
    return ZS_OK;
}

static int model_slots(struct zs_invocation *call, struct zs_error *error)
{
    struct zs_modelled_run run;
    int status = zs_modelled_run_open(&run, call, settings.function, error);
    if (status == ZS_OK)
        status = zs_modelled_run_replay(&run, error);
    if (status == ZS_OK)
        status = zs_model_topdown_view(call->result, &run.modelled, error);
    zs_modelled_run_close(&run);
    return status;
}

static int run_target(struct zs_invocation *call, struct zs_error *error)
{
    if (settings.model)
        return model_slots(call, error);
    struct zs_live live;
    struct zs_error why;
    bool has_counters = zs_live_prepare(&live, settings.function != NULL, &why) == ZS_OK;
    int status = has_counters ? count_slots(call, &live, error) : ZS_OK;
    zs_live_free(&live);
    if (has_counters)
        return status;
    zs_result_note(call->result, "Slots cannot be counted here (%s), so they are modelled.",
                   why.message);
    return model_slots(call, error);
}

static int run(struct zs_invocation *call, struct zs_error *error)
{
    bool has_target = call->command || call->pid;
    bool is_typed = settings.width || settings.cycles || settings.shares;
    int sources = has_target + is_typed + (settings.from != NULL);
    if (sources != 1)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "give %s of these: a command or --pid; --from FILE; or --width, --cycles "
                       "and --shares",
                       sources ? "only one" : "one");
    if (settings.cpu && !settings.from)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--cpu goes only with --from");
    if (!has_target && (settings.function || settings.model))
        return zs_fail(error, ZS_ERR_ARGUMENT, "--%s needs a command or --pid",
                       settings.model ? "model" : "function");
    return has_target ? run_target(call, error)
           : is_typed ? run_given(call, error)
                      : run_import(call, error);
}

const struct zs_command zs_command_topdown = {
    .name = "topdown",
    .summary = "divide a core's slots among the reasons why it is slow",
    .usage = "[--function NAME] [--model] [-o FILE] TARGET\n"
             "--from FILE [--cpu CPU]\n"
             "--width N --cycles N --shares LIST",
    .description =
        "A core that is W wide offers cycles x W slots. Each goes to one bucket: retiring, "
        "frontend, bad speculation, backend or SMT contention. The largest is the first "
        "hypothesis, shown with an upper bound on the gain and an experiment that tests it.\n"
        "With counters (Zen 4 and later, Intel Skylake and later) the command runs once. Without "
        "them it is traced and timed, and the slots are modelled.",
    .options = options,
    .examples = examples,
    .target = ZS_TARGET_OPTIONAL,
    .extra_formats = ZS_FORMAT_BIT(ZS_FORMAT_HTML),
    .run = run,
};
