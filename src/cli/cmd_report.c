#include "cli/reading.h"
#include "report/view/survey.h"
#include "report/view/views.h"

static struct zs_reading settings;
static int view;

static const struct zs_option options[] = {
    {"view", .value = "VIEW", .choice = &view, .choices = zs_view_names,
     .given = &settings.request.view_given, .help = "what to show"},
    ZS_READING_OPTIONS(settings),
    {"event", .value = "EVENT", .text = &settings.request.event,
     .help = "keep only the samples of this event"},
    {"by", .value = "TABLE", .text = &settings.request.by, .choices = zs_survey_memory_tables,
     .help = "show only this table of a survey's memory view"},
    {"by-period", .flag = &settings.request.by_period,
     .help = "weigh each sample by its period, as perf does"},
    {"inlines", .flag = &settings.request.inlines,
     .help = "count inlined functions apart from their callers, and let --function name them"},
    {"inclusive", .flag = &settings.request.inclusive,
     .help = "add the cost of callees to the functions view"},
    {"any-source", .flag = &settings.request.any_source,
     .help = "show a source file even if it is newer than the program"},
    {"fail-under", .value = "PERCENT", .percent = &settings.request.fail_under, .max = 100,
     .given = &settings.request.has_fail_under,
     .help = "exit with 3 if fewer than PERCENT of the blocks ran"},
    {0}};

static const struct zs_example examples[] = {
    {"zenscope report zenscope.trace", "Show the totals and the hottest functions, or the crash."},
    {"zenscope report zenscope.trace --view calls --function main", "Show what main called."},
    {"zenscope report perf.data --view annotate --function parse", "Show where samples fell."},
    {"zenscope report a.trace b.trace --view coverage --fail-under 90",
     "List the blocks that neither run reached, and fail if too few did."},
    {"zenscope report zenscope.trace --format html -o report.html", "Write a page to explore."},
    {0}};

/* An export has a shape of its own, which only one view describes. */
static int check_export(enum zs_view wanted, enum zs_format format, struct zs_error *error)
{
    bool has_calls =
        format == ZS_FORMAT_CALLGRIND || format == ZS_FORMAT_PERFETTO || format == ZS_FORMAT_FOLDED;
    enum zs_view exported = has_calls ? ZS_VIEW_CALLS : ZS_VIEW_COVERAGE;
    if ((!has_calls && format != ZS_FORMAT_LCOV) || wanted == exported)
        return ZS_OK;
    zs_error_set(error, ZS_ERR_ARGUMENT, "--format %s exports the %s view, not %s",
                 zs_format_names[format], zs_view_names[exported], zs_view_names[wanted]);
    zs_error_advise(error, "leave out --view, or choose text, json or csv");
    return ZS_ERR_ARGUMENT;
}

static int check_view(struct zs_request *request, enum zs_format format, struct zs_error *error)
{
    if (request->view_given)
        ZS_TRY(check_export(request->view, format, error));
    if (!request->view_given && (request->has_fail_under || format == ZS_FORMAT_LCOV))
        request->view = ZS_VIEW_COVERAGE;
    else if (!request->view_given &&
             (request->inclusive || (request->inlines && !request->function)))
        request->view = ZS_VIEW_FUNCTIONS;
    if (request->has_fail_under && request->view != ZS_VIEW_COVERAGE)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--fail-under gates the coverage view, not %s",
                       zs_view_names[request->view]);
    if (request->has_fail_under && format > ZS_FORMAT_CSV && format != ZS_FORMAT_LCOV)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--fail-under does not work with --format %s",
                       zs_format_names[format]);
    if (request->inclusive && request->inlines)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--inclusive and --inlines do not go together: inlined code has no calls");
    return ZS_OK;
}

static int run(struct zs_invocation *call, struct zs_error *error)
{
    settings.request.view = (enum zs_view)view;
    ZS_TRY(check_view(&settings.request, call->format, error));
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
    .extra_formats = ZS_FORMAT_BIT(ZS_FORMAT_HTML) | ZS_FORMAT_BIT(ZS_FORMAT_LCOV) |
                     ZS_FORMAT_BIT(ZS_FORMAT_CALLGRIND) | ZS_FORMAT_BIT(ZS_FORMAT_PERFETTO) |
                     ZS_FORMAT_BIT(ZS_FORMAT_FOLDED),
    .run = run,
};
