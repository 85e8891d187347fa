#include "cli/reading.h"
#include "report/report.h"

static struct zs_reading settings;

static const struct zs_option options[] = {ZS_READING_OPTIONS(settings), {0}};

static const struct zs_example examples[] = {
    {"zenscope dump zenscope.trace | less", "Read a trace instruction by instruction."},
    {"zenscope dump zenscope.trace --last 50", "Show how each thread ended."},
    {"zenscope dump perf.data", "Show every record of a survey."},
    {0}};

static int run(struct zs_invocation *call, struct zs_error *error)
{
    return zs_reading_run(&settings, call, zs_dump, error);
}

const struct zs_command zs_command_dump = {
    .name = "dump",
    .summary = "print everything in a trace or a survey, in order",
    .usage = "[OPTION...] FILE",
    .options = options,
    .examples = examples,
    .min_files = 1,
    .max_files = 1,
    .run = run,
};
