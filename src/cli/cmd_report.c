#include "cli/reading.h"
#include "report/report.h"
#include "report/view/survey.h"

static struct zs_reading settings;
static int view = -1;

static const struct zs_option options[] = {
    {"view", .value = "VIEW", .choice = &view, .choices = zs_view_names, .help = "what to show"},
    ZS_READING_OPTIONS(settings),
    {"event", .value = "EVENT", .text = &settings.request.query.event,
     .help = "keep only the samples of this event"},
    {"by", .value = "TABLE", .text = &settings.request.by, .choices = zs_memory_tables,
     .help = "what the memory view ranks: for a trace, line or object; for a survey, function, "
             "line, source, page or cacheline"},
    {"address", .value = "WHERE", .text = &settings.request.address,
     .help = "show the history of an address, of a global, of GLOBAL+OFFSET, or of `crash`"},
    {"at", .value = "THREAD:POSITION", .text = &settings.request.at,
     .help = "show the call stack at this instruction"},
    {"by-period", .flag = &settings.request.query.by_period,
     .help = "weigh each sample by its period, as perf does"},
    {"call", .value = "N", .count = &settings.request.query.call,
     .given = &settings.request.query.has_call,
     .help = "keep only this call of the chosen function, as --view slowest numbers them"},
    {"wall", .flag = &settings.request.query.wall,
     .help = "weigh by time on the wall clock, waits included"},
    {"inlines", .flag = &settings.request.query.inlines,
     .help = "count inlined functions apart from their callers, and let --function name them"},
    {"inclusive", .flag = &settings.request.inclusive,
     .help = "add the cost of callees to the functions view"},
    {"any-source", .flag = &settings.request.query.any_source,
     .help = "show a source file even if it is newer than the program"},
    {"fail-under", .value = "PERCENT", .percent = &settings.request.fail_under, .max = 100,
     .given = &settings.request.has_fail_under,
     .help = "exit with 3 if fewer than PERCENT of the blocks ran"},
    {0}};

static const struct zs_example examples[] = {
    {"zenscope report zenscope.trace", "Show the totals and the hottest functions, or the crash."},
    {"zenscope report zenscope.trace --view calls --function main", "Show what main called."},
    {"zenscope report zenscope.trace --view slowest --function handle",
     "Find the slow calls of handle, and their causes."},
    {"zenscope report perf.data --view annotate --function parse", "Show where samples fell."},
    {"zenscope report zenscope.trace --view sharing",
     "List the cache lines that passed between threads, in a trace made with --memory."},
    {"zenscope report zenscope.trace --view history --address crash",
     "Show who wrote and freed the memory that the faulting pointer came from."},
    {"zenscope report a.trace b.trace --view coverage --fail-under 90",
     "List the blocks that neither run reached, and fail if too few did."},
    {"zenscope report zenscope.trace --format html -o report.html", "Write a page to explore."},
    {"zenscope report a.trace b.trace --format llvm -o app.llvm",
     "Write a profile for clang, and show the commands that use it."},
    {0}};

static int run(struct zs_invocation *call, struct zs_error *error)
{
    settings.request.view = view < 0 ? NULL : zs_view_names[view];
    settings.request.export = call->export;
    settings.request.output = call->output;
    ZS_TRY(zs_report_check(&settings.request, call->format, error));
    return zs_reading_run(&settings, call, zs_report, error);
}

const struct zs_command zs_command_report = {
    .name = "report",
    .summary = "show what a trace or a survey holds",
    .usage = "[OPTION...] FILE...",
    .description =
        "Each FILE is a trace or a perf.data file; several of one kind are merged. The default "
        "view "
        "is a summary, or the crash if a signal killed the program.\n"
        "Text shows the first rows of a long table, and the other formats show them all.",
    .options = options,
    .examples = examples,
    .min_files = 1,
    .max_files = SIZE_MAX,
    .extra_formats = ZS_FORMAT_BIT(ZS_FORMAT_HTML),
    .exports = zs_export_names,
    .run = run,
};
