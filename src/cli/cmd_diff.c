#include "cli/reading.h"
#include "report/view/diff.h"

static struct zs_reading settings;
static struct zs_diff_options gates;
static int same, view;

static const char *const samenesses[] = {
    [ZS_SAME_PATH] = "path", [ZS_SAME_ADDRESSES] = "addresses", NULL};

enum { VIEW_FUNCTIONS, VIEW_CALLS };
static const char *const views[] = {[VIEW_FUNCTIONS] = "functions", [VIEW_CALLS] = "calls", NULL};

static const struct zs_option options[] = {
    {"view", .value = "VIEW", .choice = &view, .choices = views,
     .help = "show each function's change in cost, or where two traces part and rejoin"},
    {"noise", .value = "FILE", .text = &gates.noise,
     .help = "with --view calls, drop what also differs in this trace of a second good run"},
    {"fail-over", .value = "PERCENT", .percent = &gates.fail_over, .given = &gates.has_fail_over,
     .help = "exit with 3 if the total rose by more than PERCENT"},
    {"same", .value = "WHAT", .choice = &same, .choices = samenesses, .given = &gates.has_same,
     .help = "compare two traces in order, and exit with 3 unless they have the same"},
    ZS_READING_OPTIONS(settings),
    {"event", .value = "EVENT", .text = &settings.request.query.event,
     .help = "keep only the samples of this event"},
    {0}};

static const struct zs_example examples[] = {
    {"zenscope diff main.trace branch.trace --fail-over 2 --format markdown",
     "Show the change for each function, and fail if the total rose by over 2%."},
    {"zenscope diff good.trace bad.trace --view calls --noise good2.trace",
     "Show where the failing run went its own way."},
    {"zenscope diff key1.trace key2.trace --same addresses",
     "Check that neither the path nor the memory touched depends on a secret."},
    {0}};

static int compare(struct zs_request *request, struct zs_error *error)
{
    gates.same = (enum zs_sameness)same;
    return zs_diff(request, &gates, error);
}

static int run(struct zs_invocation *call, struct zs_error *error)
{
    gates.shows_calls = view == VIEW_CALLS;
    if (gates.noise && !gates.shows_calls)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--noise needs --view calls");
    if (gates.shows_calls && gates.has_same)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--same and --view calls are two comparisons; choose one");
    if (gates.shows_calls && settings.request.query.last)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--view calls compares runs from their start, so --last cannot apply");
    return zs_reading_run(&settings, call, compare, error);
}

const struct zs_command zs_command_diff = {
    .name = "diff",
    .summary = "compare two recordings by cost, by calls, or instruction by instruction",
    .usage = "[OPTION...] BEFORE AFTER",
    .description = "Each file is a trace, a perf.data file, or the JSON of count --exact. For "
                   "traces, --function takes in all that the function calls.\n"
                   "A gate never passes on a truncated or empty recording, or if a signal "
                   "killed one run and the other did not end alike.",
    .options = options,
    .examples = examples,
    .min_files = 2,
    .max_files = 2,
    .extra_formats = ZS_FORMAT_BIT(ZS_FORMAT_MARKDOWN),
    .run = run,
};
