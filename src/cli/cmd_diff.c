#include "cli/reading.h"
#include "report/view/diff.h"

static struct zs_reading settings;
static struct zs_diff_options gates;
static int same;

static const char *const samenesses[] = {
    [ZS_SAME_PATH] = "path", [ZS_SAME_ADDRESSES] = "addresses", NULL};

static const struct zs_option options[] = {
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
    return zs_reading_run(&settings, call, compare, error);
}

const struct zs_command zs_command_diff = {
    .name = "diff",
    .summary = "compare two recordings by cost, or instruction by instruction",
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
