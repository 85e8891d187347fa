#include <math.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/util.h"
#include "cli/command.h"
#include "cli/rerun.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "cli/variants.h"
#include "model/native.h"

#define CONFIDENCE_PERCENT (100 * (1 - ZS_EXPERIMENT_RISK))

static struct {
    struct zs_strings vary;
    const char *function;
    uint64_t runs;
    bool quiet;
} settings;

static const struct zs_option options[] = {
    {"vary", .value = "NAME=A,B,...", .texts = &settings.vary,
     .help = "the values that take the place of {NAME}; the first is the baseline"},
    {"function", .value = "NAME", .text = &settings.function,
     .help = "time only the calls of this function, which runs natively"},
    {"runs", .value = "N", .count = &settings.runs, .min = 2, .max = ZS_COMPARISON_MAX_PAIRS,
     .help = "time each variant N times (default: 12 to 96, until the answer is clear)"},
    {"quiet", 'q', .flag = &settings.quiet, .help = "hide the output of the warm-up runs too"},
    {0},
};

struct trial {
    bool has_gap; /* each run's names another process, so only the first is told */
    struct zs_result *result;
    struct zs_variants variants;
    struct zs_rerun rerun;
    struct zs_stop_cost stop_cost;
    struct zs_progress progress;
    uint64_t runs;
    struct seen {
        uint64_t output, calls, runs; /* `output` is a hash */
        bool unsteady;                /* its own runs printed different things */
        double cpu_seconds;           /* summed */
    } seen[ZS_EXPERIMENT_MAX_VARIANTS];
};

/* Returns a hash of what the file holds, which is also written to `echo` unless that is NULL. */
static uint64_t read_back(FILE *file, FILE *echo)
{
    char bytes[1 << 16];
    uint64_t hash = 0;
    ssize_t count;
    for (off_t at = 0; (count = pread(fileno(file), bytes, sizeof bytes, at)) > 0; at += count) {
        hash = XXH3_64bits_withSeed(bytes, (size_t)count, hash);
        if (echo)
            fwrite(bytes, 1, (size_t)count, echo);
    }
    if (echo)
        fflush(echo);
    return hash;
}

static int refuse_failure(const struct trial *trial, size_t variant, int wait_status,
                          struct zs_error *error)
{
    const char *name = trial->variants.name, *value = trial->variants.all[variant].value;
    if (WIFSIGNALED(wait_status))
        zs_error_set(error, ZS_ERR_STATE,
                     "a run with %s=%s failed: it was killed by signal %d (%s)", name, value,
                     WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
    else
        zs_error_set(error, ZS_ERR_STATE, "a run with %s=%s failed with exit status %d", name,
                     value, WEXITSTATUS(wait_status));
    zs_error_advise(error, "the time of a failed run means nothing, so make every variant succeed");
    return ZS_ERR_STATE;
}

static int refuse_short(const struct trial *trial, size_t variant, struct zs_error *error)
{
    zs_error_set(error, ZS_ERR_LIMIT,
                 "%s is too short to time: stopping at its ends takes %s, and a call must last %d "
                 "times that",
                 trial->variants.all[variant].function, zs_spell(zs_seconds(trial->stop_cost.wall)),
                 ZS_NATIVE_SHORTEST_CALL);
    zs_error_advise(error, "time a function that calls it in a loop, or the whole command");
    return ZS_ERR_LIMIT;
}

/* Returns 1 after a good run, 0 if the user interrupted it, or a negative status. */
static int run_variant(struct trial *trial, size_t variant, bool shown, struct zs_native_run *run,
                       struct zs_error *error)
{
    struct zs_child_streams streams;
    ZS_TRY((trial->runs++ ? zs_rerun_next : zs_rerun_first)(&trial->rerun, &streams, error));
    if (shown)
        streams.errors = ZS_CHILD_INHERIT;
    struct zs_native_options native = {.command = trial->variants.all[variant].command,
                                       .function = trial->variants.all[variant].function,
                                       .stop_cost = trial->stop_cost,
                                       .streams = &streams,
                                       .started = zs_signals_on_start};
    int status = zs_interrupted ? ZS_OK : zs_native_time(&native, run, error);
    zs_signals_forward_to(0);
    if (zs_interrupted)
        return 0;
    uint64_t output = read_back(trial->rerun.output, shown ? stdout : NULL);
    if (status != ZS_OK || run->wait_status != 0) {
        zs_terminal_progress_end();
        read_back(trial->rerun.errors, stderr);
        return status != ZS_OK ? status : refuse_failure(trial, variant, run->wait_status, error);
    }
    if (run->too_short)
        return refuse_short(trial, variant, error);

    struct seen *seen = &trial->seen[variant];
    seen->unsteady |= trial->runs > trial->variants.count && output != seen->output;
    seen->output = output;
    seen->calls = run->calls;
    if (run->gap.status != ZS_OK && !trial->has_gap)
        zs_result_incomplete(trial->result, "%s", run->gap.message);
    trial->has_gap |= run->gap.status != ZS_OK;
    if (run->other_stacks.is_go)
        zs_result_incomplete(trial->result, "%s", run->other_stacks.text);
    else if (run->other_stacks.text[0])
        zs_result_note(trial->result, "%s", run->other_stacks.text);
    if (run->unfinished && !run->other_stacks.is_go)
        zs_result_note(trial->result, "Some calls did not return, so their time runs to the end of "
                                      "the thread or the next use of their stack.");
    if (zs_rerun_ran_dry(&trial->rerun))
        zs_result_incomplete(trial->result, "later runs got only as much of the piped input as the "
                                            "first had read; redirect it from a file");
    return 1;
}

static int time_variant(void *context, size_t variant, double *seconds, struct zs_error *error)
{
    struct trial *trial = context;
    struct zs_native_run run = {0};
    int status = run_variant(trial, variant, false, &run, error);
    *seconds = run.seconds;
    trial->seen[variant].cpu_seconds += status > 0 ? run.cpu_seconds : 0;
    trial->seen[variant].runs += status > 0;
    if (trial->progress.update)
        trial->progress.update(trial->progress.context, trial->runs,
                               settings.runs ? (settings.runs + 1) * trial->variants.count : 0);
    return status;
}

static const char *verdict(const struct zs_comparison *comparison)
{
    return !comparison->differs ? "inconclusive" : comparison->change < 0 ? "faster" : "slower";
}

static bool output_differs(const struct trial *trial, size_t variant)
{
    return trial->seen[variant].output != trial->seen[0].output;
}

static void show_variants(const struct trial *trial, const struct zs_experiment *experiment)
{
    const struct zs_column columns[] = {
        {"value", trial->variants.name},
        {"seconds", "median"},
        {"fastest_seconds", "fastest"},
        {"cpu_seconds", "mean CPU"},
        {"calls", settings.function ? NULL : ZS_HIDDEN},
        {"change_percent", "change"},
        {"interval", "interval, %"},
        {"output_differs", ZS_HIDDEN},
        {"verdict", NULL},
    };
    zs_result_table(trial->result, "variants", NULL, columns, ZS_COUNT(columns));
    for (size_t i = 0; i < trial->variants.count; i++) {
        const struct zs_variant *variant = &experiment->variants[i];
        const struct zs_comparison *comparison = &variant->comparison;
        const struct seen *seen = &trial->seen[i];
        bool people = zs_result_for_people(trial->result), blank = people && i == 0;
        uint8_t places = people ? 1 : 3;
        enum zs_tone tone = !comparison->differs     ? ZS_TONE_PLAIN
                            : comparison->change < 0 ? ZS_TONE_GOOD
                                                     : ZS_TONE_BAD;
        zs_result_row(
            trial->result, zs_text(trial->variants.all[i].value), zs_seconds(variant->seconds),
            zs_seconds(variant->fastest), zs_seconds(seen->cpu_seconds / (double)seen->runs),
            settings.function ? zs_count(seen->calls) : zs_null(),
            blank ? zs_null() : zs_toned(tone, zs_percent_change(comparison->change, places)),
            blank ? zs_null() : zs_range(comparison->low, comparison->high, places),
            zs_flag(output_differs(trial, i)),
            zs_toned(tone, zs_text(i ? verdict(comparison) : "baseline")));
    }
    zs_result_close(trial->result);
}

static void conclude(const struct trial *trial, const struct zs_experiment *experiment)
{
    const struct zs_variants *variants = &trial->variants;
    zs_result_line(trial->result, ZS_TONE_PLAIN, "%s", "");
    for (size_t i = 1; i < variants->count; i++) {
        const struct zs_comparison *comparison = &experiment->variants[i].comparison;
        if (comparison->differs)
            zs_result_line(trial->result, ZS_TONE_STRONG, "%s=%s takes %.1f%% %s time than %s=%s.",
                           variants->name, variants->all[i].value, fabs(comparison->change),
                           comparison->change < 0 ? "less" : "more", variants->name,
                           variants->all[0].value);
        if (comparison->assumes_normal)
            zs_result_note(trial->result, "With so few runs, the intervals assume normal noise.");
    }
    if (!experiment->conclusive)
        zs_result_line(trial->result, ZS_TONE_WARN,
                       "The experiment is inconclusive: every interval includes zero. More runs or "
                       "a quieter machine would narrow them.");
}

static void warn_of_output(const struct trial *trial)
{
    const struct zs_variants *variants = &trial->variants;
    bool differs = false;
    for (size_t i = 1; i < variants->count; i++) {
        if (!output_differs(trial, i))
            continue;
        differs = true;
        zs_result_note(trial->result, "Warning: the output differs between %s=%s and %s=%s%s.",
                       variants->name, variants->all[0].value, variants->name,
                       variants->all[i].value,
                       trial->seen[0].unsteady ? ", as it does from one run to the next"
                                               : ", so they may not be doing the same job");
    }
    zs_result_fact(trial->result, "output_differs", ZS_HIDDEN, zs_flag(differs));
}

static void show(const struct trial *trial, const struct zs_experiment *experiment)
{
    struct zs_result *result = trial->result;
    zs_result_begin(result, ZS_EVIDENCE_COUNTED, "Experiment");
    zs_result_fact(result, "name", ZS_HIDDEN, zs_text(trial->variants.name));
    zs_result_fact(result, "function", settings.function ? NULL : ZS_HIDDEN,
                   zs_text(settings.function));
    zs_result_fact(result, "runs", "timed runs of each", zs_count(experiment->rounds));
    zs_result_fact(result, "confidence_percent", "confidence", zs_percent(CONFIDENCE_PERCENT, 0));
    if (settings.function)
        zs_result_fact(result, "stop_seconds", "taken off each call",
                       zs_seconds(trial->stop_cost.wall));
    zs_result_fact(result, "conclusive", ZS_HIDDEN, zs_flag(experiment->conclusive));
    show_variants(trial, experiment);
    conclude(trial, experiment);
    warn_of_output(trial);
    if (experiment->stopped)
        zs_result_incomplete(result, "interrupted after %zu runs of each", experiment->rounds);
}

static int conduct(struct trial *trial, struct zs_error *error)
{
    for (size_t i = 0; i < trial->variants.count; i++) {
        struct zs_native_run warm_up = {0};
        ZS_TRY(run_variant(trial, i, !settings.quiet, &warm_up, error));
    }
    trial->progress = zs_terminal_progress("timing", "runs");
    struct zs_experiment_options plan = {.variants = trial->variants.count,
                                         .rounds = settings.runs,
                                         .seed = zs_now_ns(),
                                         .time = time_variant,
                                         .context = trial};
    struct zs_experiment experiment;
    int status = zs_experiment_run(&plan, &experiment, error);
    zs_terminal_progress_end();
    if (status == ZS_OK)
        show(trial, &experiment);
    return status;
}

static int check_vary(struct zs_error *error)
{
    if (settings.vary.count == 1)
        return ZS_OK;
    if (settings.vary.count == 0) {
        zs_error_set(error, ZS_ERR_ARGUMENT, "nothing to vary");
        zs_error_advise(error, "add --vary NAME=A,B and write {NAME} in the command");
    } else {
        zs_error_set(error, ZS_ERR_ARGUMENT,
                     "--vary is given %zu times, and an experiment tests one cause at a time",
                     settings.vary.count);
        zs_error_advise(error, "fix all but one name, and run an experiment for each");
    }
    return ZS_ERR_ARGUMENT;
}

static int run(struct zs_invocation *call, struct zs_error *error)
{
    ZS_TRY(check_vary(error));
    struct trial trial = {.result = call->result};
    int status = zs_variants_make(&trial.variants, settings.vary.items[0], call->command,
                                  settings.function, error);
    if (status == ZS_OK && settings.function)
        status = zs_native_stop_cost(&trial.stop_cost, error);
    if (status == ZS_OK) {
        status = zs_rerun_begin(&trial.rerun, error);
        if (status == ZS_OK)
            status = conduct(&trial, error);
        zs_rerun_end(&trial.rerun);
    }
    zs_variants_free(&trial.variants);
    if (zs_interrupted)
        call->exit_status = ZS_EXIT_SIGNAL + zs_interrupted;
    return status;
}

static const struct zs_example examples[] = {
    {"zenscope experiment --vary level=1,6,9 -q -- gzip -c -{level} big.txt",
     "What each level of compression costs."},
    {"zenscope experiment --vary build=old,new --function parse -- ./{build}/app input",
     "Whether a change made one function faster."},
    {0},
};

const struct zs_command zs_command_experiment = {
    .name = "experiment",
    .summary = "time variants of a command that differ in one thing",
    .usage = "--vary NAME=A,B,... [OPTION...] -- COMMAND [ARG...]",
    .description =
        "Runs the command with each value in the place of {NAME}: once to warm up, and then in "
        "rounds, each in a random order. Shows each variant's change in time against the first, "
        "with a 99% confidence interval, and says so when that proves nothing.\n"
        "Every run gets the same standard input. The output of the warm-up runs is shown; that of "
        "all runs is compared between the variants.",
    .options = options,
    .examples = examples,
    .target = ZS_TARGET_COMMAND,
    .run = run,
};
