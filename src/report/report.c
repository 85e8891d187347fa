#include "report/report.h"

#include <signal.h>
#include <string.h>

#include "analysis/timed_calls.h"
#include "analysis/trace_profile.h"
#include "report/export/export.h"
#include "report/export/profiles.h"
#include "report/view/survey.h"
#include "report/view/views.h"
#include "report/view/wording.h"
#include "trace/clock.h"

/* A view or an export. One that has neither `of_surveys` nor `of_profile` refuses surveys. */
struct view {
    const char *name;
    zs_trace_view *of_traces;
    zs_survey_view *of_surveys;
    zs_profile_view *of_profile; /* for the kinds that have no function of their own */
    unsigned parts;              /* enum zs_profile_part, for the latter two */
    bool by_time;                /* --wall weighs it, or it shows times anyway */
    bool takes_one;              /* it cannot merge traces */
    const char *exports;         /* of an export: the view that describes it */
};

enum {
    TREE = ZS_PROFILE_TREE,
    SITES = TREE | ZS_PROFILE_CALL_SITES,
    INLINED = ZS_PROFILE_INLINED_CALLS,
    EDGES = ZS_PROFILE_EDGES,
    STACKS = ZS_PROFILE_STACK_COSTS,
};

/* clang-format off */
#define VIEWS(X) \
    X("summary", zs_view_summary, zs_survey_view_summary, .by_time = true) \
    X("functions", .of_profile = zs_view_functions, .parts = ZS_PROFILE_COARSE, .by_time = true) \
    X("insns", zs_view_insns, .takes_one = true) \
    X("blocks", zs_view_blocks) \
    X("edges", zs_view_edges, zs_survey_view_edges, .parts = EDGES) \
    X("crash", zs_view_crash, .takes_one = true) \
    X("calls", .of_profile = zs_view_calls, .parts = TREE | ZS_PROFILE_CALL_ORDER | INLINED, .by_time = true) \
    X("annotate", .of_profile = zs_view_annotate, .parts = EDGES, .by_time = true) \
    X("lines", .of_profile = zs_view_lines, .by_time = true) \
    X("coverage", zs_view_coverage) \
    X("memory", zs_view_memory, zs_survey_view_memory, .parts = ZS_PROFILE_ACCESSES) \
    X("sharing", zs_view_sharing, zs_survey_view_sharing, .parts = ZS_PROFILE_SHARING, .takes_one = true) \
    X("history", zs_view_history, .takes_one = true) \
    X("stack", zs_view_stack, .takes_one = true) \
    X("slowest", zs_view_slowest, .by_time = true, .takes_one = true) \
    X("waits", zs_view_waits, .by_time = true, .takes_one = true) \
    X("branches", zs_view_branches, zs_survey_view_branches, .parts = EDGES)

#define EXPORTS(X) \
    X("lcov", zs_view_coverage, .exports = "coverage") \
    X("callgrind", .of_profile = zs_export_callgrind, .parts = SITES, .exports = "calls", .by_time = true) \
    X("perfetto", zs_export_perfetto, .exports = "calls", .by_time = true) \
    X("folded", .of_profile = zs_export_folded, .parts = TREE | INLINED, .exports = "calls", .by_time = true) \
    X("pprof", zs_export_traces_pprof, zs_export_surveys_pprof, .parts = STACKS, .exports = "calls", .by_time = true) \
    X("llvm", zs_export_traces_feedback, zs_export_surveys_feedback, .parts = EDGES, .exports = "edges") \
    X("bolt", zs_export_traces_feedback, zs_export_surveys_feedback, .parts = EDGES, .exports = "edges") \
    X("autofdo", zs_export_traces_feedback, zs_export_surveys_feedback, .parts = EDGES, .exports = "edges")
/* clang-format on */

#define NAME(text, ...) text,
#define ENTRY(text, ...) {.name = text, __VA_ARGS__},

const char *const zs_view_names[] = {VIEWS(NAME) NULL};
const char *const zs_export_names[] = {EXPORTS(NAME) NULL};
const char *const zs_memory_tables[] = {"function",  "line",   "source", "page",
                                        "cacheline", "object", NULL};
static const struct view all_views[] = {VIEWS(ENTRY) EXPORTS(ENTRY)};

static const struct view *view_named(const char *name)
{
    const struct view *view = all_views;
    while (name && strcmp(view->name, name) != 0)
        view++;
    return view;
}

static bool asks_for(const struct zs_request *request, const char *view)
{
    return view_named(request->view) == view_named(view);
}

/* An export has a shape of its own, which only one view describes. */
static int check_export(const struct zs_request *request, struct zs_error *error)
{
    const char *exported = view_named(request->export)->exports;
    if (!exported || !request->view || asks_for(request, exported))
        return ZS_OK;
    zs_error_set(error, ZS_ERR_ARGUMENT, "--format %s exports the %s view, not %s", request->export,
                 exported, request->view);
    zs_error_advise(error, "leave out --view, or choose text, json or csv");
    return ZS_ERR_ARGUMENT;
}

static int check_gate(const struct zs_request *request, enum zs_format format,
                      struct zs_error *error)
{
    if (!asks_for(request, "coverage"))
        return zs_fail(error, ZS_ERR_ARGUMENT, "--fail-under gates the coverage view, not %s",
                       request->view);
    if (format > ZS_FORMAT_CSV && view_named(request->export)->of_traces != zs_view_coverage)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--fail-under does not work with --format %s",
                       request->export ? request->export : zs_format_names[format]);
    return ZS_OK;
}

/* `flag` belongs to one view, which cannot do without it. */
static int check_pair(struct zs_request *request, const char *view, const char *flag,
                      const char *value, const char *example, struct zs_error *error)
{
    if (value && !request->view)
        request->view = view;
    if (value && !asks_for(request, view))
        return zs_fail(error, ZS_ERR_ARGUMENT, "%s is for --view %s", flag, view);
    if (!value && asks_for(request, view))
        return zs_fail(error, ZS_ERR_ARGUMENT, "--view %s needs %s, as in %s %s", view, flag, flag,
                       example);
    return ZS_OK;
}

int zs_report_check(struct zs_request *request, enum zs_format format, struct zs_error *error)
{
    const struct zs_query *query = &request->query;
    ZS_TRY(check_pair(request, "history", "--address", request->address, "0x4040, NAME or crash",
                      error));
    ZS_TRY(check_pair(request, "stack", "--at", request->at, "THREAD:POSITION", error));
    ZS_TRY(check_export(request, error));
    if (!request->view && request->has_fail_under)
        request->view = "coverage";
    if (!request->view && format != ZS_FORMAT_HTML &&
        (request->inclusive || (query->inlines && !query->function)))
        request->view = "functions";
    if (request->has_fail_under)
        ZS_TRY(check_gate(request, format, error));
    if (query->has_call && query->last)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--call and --last do not go together");
    if (query->has_call && asks_for(request, "crash"))
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "the crash view is of a whole run, and takes no --call");
    if (request->inclusive && query->inlines)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--inclusive and --inlines do not go together: inlined code has no calls");
    return ZS_OK;
}

/* Ctrl-C is how people end a recording. */
static bool crashed(const struct zs_traces *traces)
{
    int signal = zs_recording_fatal_signal(traces->all);
    return traces->count == 1 && traces->all->info->thread_count && signal && signal != SIGINT;
}

static int add_part(const char *key, zs_trace_view *view, const struct zs_traces *traces,
                    struct zs_request request, struct zs_error *error)
{
    zs_result_object(request.result, key, NULL);
    ZS_TRY(view(traces, &request, error));
    zs_result_close(request.result);
    return ZS_OK;
}

/* Asked for by name, the slowest calls are refused by cause where a trace cannot give them. */
static int add_times(const struct zs_traces *traces, struct zs_request request,
                     struct zs_error *error)
{
    enum { SLOWEST_ON_A_PAGE = 100 };
    const struct zs_trace_info *info = traces->all->info;
    bool is_asked = asks_for(&request, "slowest");
    if (!is_asked && (traces->count > 1 || !zs_trace_clock_of(info).exists))
        return ZS_OK;
    bool has_calls =
        request.query.function ? !request.query.inlines : info->function && info->calls;
    request.top = request.top ? request.top : SLOWEST_ON_A_PAGE;
    if (is_asked || has_calls)
        ZS_TRY(add_part("page_slowest", zs_view_slowest, traces, request, error));
    return zs_export_timeline(traces, &request, error);
}

static int page_of_traces(const struct zs_traces *traces, struct zs_request *request,
                          struct zs_error *error)
{
    struct zs_profile profile;
    int status = zs_traces_profile(traces, &request->query, TREE | INLINED, &profile, error);
    if (status == ZS_OK)
        status = zs_export_html(&profile, request, error);
    if (status == ZS_OK)
        status = zs_traces_show_facts(traces, &profile, request, error);
    if (status == ZS_OK && crashed(traces))
        status = add_part("page_crash", zs_view_crash, traces, *request, error);
    if (status == ZS_OK)
        status = add_times(traces, *request, error);
    zs_profile_free(&profile);
    return status;
}

static int page_of_surveys(const struct zs_surveyed *surveyed, struct zs_request *request,
                           struct zs_error *error)
{
    ZS_TRY(zs_surveyed_finish(surveyed, error));
    ZS_TRY(zs_export_html(surveyed->profile, request, error));
    zs_result_fact(request->result, "event", NULL, zs_text(surveyed->facts.events));
    zs_surveyed_show_facts(surveyed, request->result);
    return ZS_OK;
}

static struct view choose_view(const struct zs_request *request)
{
    /* Any other view becomes plain tables in a page. */
    if (zs_request_is(request, ZS_FORMAT_HTML) && asks_for(request, "summary"))
        return (struct view){"summary",      page_of_traces,  page_of_surveys,
                             zs_export_html, .by_time = true, .parts = TREE | INLINED | EDGES};
    if (zs_request_is(request, ZS_FORMAT_HTML) && asks_for(request, "slowest"))
        return (struct view){"slowest", page_of_traces, .by_time = true, .takes_one = true,
                             .parts = TREE};
    if (asks_for(request, "memory") && request->by && strcmp(request->by, "object") == 0)
        return (struct view){"memory --by object", zs_view_objects, .takes_one = true};
    return *view_named(request->export ? request->export : request->view);
}

/* An attachment has no command line. */
static void name_program(const struct zs_trace_info *info, struct zs_result *result)
{
    char text[ZS_COMMAND_TEXT_SIZE];
    zs_command_text(info->command, text);
    if (!text[0] && info->thread_count && info->threads->name)
        snprintf(text, sizeof text, "%s (process %d)", info->threads->name,
                 (int)info->threads->thread.pid);
    zs_result_name_subject(result, text);
}

static int show_traces(const struct view *view, const struct zs_traces *traces,
                       struct zs_request *request, struct zs_error *error)
{
    ZS_TRY(zs_traces_check_sources(traces, error));
    if (traces->count > 1 && view->takes_one)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the %s view takes one trace, not %zu", view->name,
                       traces->count);
    if (traces->count == 1)
        name_program(traces->all->info, request->result);
    bool by_default =
        view->of_traces == zs_view_summary && !request->view && !request->query.has_call;
    if (by_default && zs_request_is(request, ZS_FORMAT_TEXT) && crashed(traces))
        return zs_view_crash(traces, request, error);
    if (view->of_traces)
        return view->of_traces(traces, request, error);
    struct zs_profile profile;
    int status = zs_traces_profile(traces, &request->query, view->parts, &profile, error);
    if (status == ZS_OK)
        status = view->of_profile(&profile, request, error);
    zs_profile_free(&profile);
    return status;
}

static int apply_times(const struct view *view, struct zs_traces *traces,
                       const struct zs_query *query, struct zs_error *error)
{
    if (query->wall && !view->by_time)
        return zs_fail(error, ZS_ERR_ARGUMENT, "%s %s counts what ran, so --wall cannot weigh it",
                       view->exports ? "--format" : "--view", view->name);
    for (size_t i = 0; query->wall && i < traces->count; i++)
        ZS_TRY(zs_recording_check_clock(&traces->all[i], query, "--wall", error));
    if (!query->has_call)
        return ZS_OK;
    if (traces->count > 1)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--call takes one trace, not %zu", traces->count);
    return zs_recording_choose_call(traces->all, query, error);
}

static int report_traces(const struct view *view, struct zs_request *request,
                         struct zs_error *error)
{
    const struct zs_query *query = &request->query;
    if (query->event || query->by_period)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--event and --by-period apply to surveys, and %s is a trace",
                       query->inputs->name);
    if (request->by && view->of_traces != zs_view_objects &&
        (view->of_traces != zs_view_memory || strcmp(request->by, "line") != 0))
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "%s is a trace, for which --by takes line or object, with --view memory; "
                       "the rest apply to surveys",
                       query->inputs->name);
    struct zs_traces traces;
    int status = zs_traces_open(&traces, query, error);
    if (status == ZS_OK)
        status = apply_times(view, &traces, query, error);
    if (status == ZS_OK)
        status = show_traces(view, &traces, request, error);
    if (status == ZS_OK)
        status = zs_program_status(traces.program, error);
    zs_traces_close(&traces);
    return status;
}

static int check_survey_view(const struct view *view, const struct zs_request *request,
                             struct zs_error *error)
{
    if (!view->of_surveys && !view->of_profile) {
        zs_error_set(
            error, ZS_ERR_FORMAT,
            "%s %s needs a trace, and %s is a survey: its samples do not show all that ran",
            view->exports ? "--format" : "--view", view->name, request->query.inputs->name);
        zs_error_advise(error, "record with `zenscope trace`");
        return ZS_ERR_FORMAT;
    }
    if (request->query.has_call)
        return zs_fail(error, ZS_ERR_FORMAT, "--call needs a trace, and %s is a survey",
                       request->query.inputs->name);
    if (request->query.by_period && !view->of_profile)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--by-period is for the views functions, lines, annotate and calls");
    if (!request->by)
        return ZS_OK;
    if (!asks_for(request, "memory"))
        return zs_fail(error, ZS_ERR_ARGUMENT, "--by is for --view memory");
    for (const char *const *table = zs_survey_memory_tables; *table; table++)
        if (strcmp(*table, request->by) == 0)
            return ZS_OK;
    return zs_fail(error, ZS_ERR_ARGUMENT,
                   "--by takes function, line, source, page or cacheline, not '%s'", request->by);
}

static int show_surveys(const struct view *view, const struct zs_surveyed *surveyed,
                        struct zs_request *request, struct zs_error *error)
{
    char command[ZS_COMMAND_TEXT_SIZE];
    if (request->query.input_count == 1)
        zs_result_name_subject(request->result, zs_surveyed_command(surveyed, command));
    if (view->of_surveys)
        return view->of_surveys(surveyed, request, error);
    ZS_TRY(zs_surveyed_finish(surveyed, error));
    return view->of_profile(surveyed->profile, request, error);
}

static int report_surveys(const struct view *view, struct zs_request *request,
                          struct zs_error *error)
{
    ZS_TRY(check_survey_view(view, request, error));
    struct zs_surveyed surveyed;
    int status = zs_surveyed_open(&surveyed, &request->query, view->parts, error);
    if (status == ZS_OK)
        status = show_surveys(view, &surveyed, request, error);
    if (status == ZS_OK)
        status = zs_program_status(surveyed.profile->program, error);
    zs_surveyed_close(&surveyed);
    return status;
}

static int check_kinds(const struct zs_query *query, struct zs_error *error)
{
    const struct zs_input *first = query->inputs;
    for (const struct zs_input *input = first; input < first + query->input_count; input++) {
        if (input->kind == ZS_INPUT_JSON)
            return zs_fail(error, ZS_ERR_FORMAT, "%s is JSON, not a trace or a perf.data file",
                           input->name);
        if (input->kind != first->kind)
            return zs_fail(error, ZS_ERR_FORMAT,
                           "cannot merge %s and %s: one is an exact trace and the other is sampled",
                           first->name, input->name);
    }
    return ZS_OK;
}

int zs_report(struct zs_request *request, struct zs_error *error)
{
    ZS_TRY(check_kinds(&request->query, error));
    struct view view = choose_view(request);
    /* A tree of one function's own code would be a single node. */
    if (request->inclusive)
        view.parts |= TREE | (asks_for(request, "functions") ? ZS_PROFILE_MERE_CALLERS : 0);
    else if (view.parts & (TREE | STACKS) || asks_for(request, "calls"))
        request->query.callees = true;
    request->query.callees |= request->query.has_call;
    if (request->query.inputs->kind == ZS_INPUT_SURVEY)
        return report_surveys(&view, request, error);
    return report_traces(&view, request, error);
}

int zs_dump(struct zs_request *request, struct zs_error *error)
{
    ZS_TRY(check_kinds(&request->query, error));
    if (request->query.inputs->kind == ZS_INPUT_SURVEY)
        return zs_survey_dump(request, error);
    return report_traces(&(struct view){.of_traces = zs_view_dump}, request, error);
}

int zs_crash_print(int fd, const char *path, FILE *stream, bool colour, struct zs_error *error)
{
    struct zs_result_options options = {.format = ZS_FORMAT_TEXT, .file = stream, .colour = colour};
    struct zs_result *result = zs_result_new(&options);
    if (!result)
        return zs_fail_memory(error);
    struct zs_input input = {.path = path, .name = path, .fd = fd, .kind = ZS_INPUT_TRACE};
    struct zs_request request = {
        .query = {.inputs = &input, .input_count = 1, .thread = ZS_ALL_THREADS}, .view = "crash"};
    zs_request_set_result(&request, result);
    int status = zs_report(&request, error);
    if (status == ZS_OK)
        status = zs_result_finish(result, error);
    zs_result_delete(result);
    return status;
}
