/* Chooses the view. */
#include "report/view/views.h"

#include <signal.h>

#include "analysis/trace_profile.h"
#include "report/export/export.h"
#include "report/view/model.h"
#include "report/view/survey.h"

/* Any other view becomes plain tables in a page. */
static bool is_page(const struct zs_request *request)
{
    return zs_request_is(request, ZS_FORMAT_HTML) && request->view == ZS_VIEW_SUMMARY;
}

static zs_profile_view *profile_view(const struct zs_request *request)
{
    static zs_profile_view *const by_format[ZS_FORMAT_COUNT] = {
        [ZS_FORMAT_CALLGRIND] = zs_export_callgrind, [ZS_FORMAT_FOLDED] = zs_export_folded};
    static zs_profile_view *const by_view[ZS_VIEW_COUNT] = {
        [ZS_VIEW_FUNCTIONS] = zs_view_functions,
        [ZS_VIEW_CALLS] = zs_view_calls,
        [ZS_VIEW_ANNOTATE] = zs_view_annotate,
        [ZS_VIEW_LINES] = zs_view_lines,
    };
    if (is_page(request))
        return zs_export_html;
    zs_profile_view *whole = request->result ? by_format[zs_result_format(request->result)] : NULL;
    return whole ? whole : by_view[request->view];
}

bool zs_profile_can_show(const struct zs_request *request)
{
    return profile_view(request);
}

bool zs_profile_needs_tree(const struct zs_request *request)
{
    return request->view == ZS_VIEW_CALLS || request->inclusive || is_page(request) ||
           zs_request_is(request, ZS_FORMAT_CALLGRIND) || zs_request_is(request, ZS_FORMAT_FOLDED);
}

int zs_profile_show(const struct zs_profile *profile, struct zs_request *request,
                    struct zs_error *error)
{
    ZS_TRY(profile_view(request)(profile, request, error));
    return zs_program_status(profile->program, error);
}

static int show_profile(const struct zs_traces *traces, struct zs_request *request,
                        struct zs_error *error)
{
    struct zs_profile profile;
    int status = zs_traces_profile(traces, request, &profile, NULL, error);
    if (status == ZS_OK)
        status = zs_profile_show(&profile, request, error);
    if (status == ZS_OK && is_page(request))
        status = zs_traces_show_facts(traces, &profile, request, error);
    zs_profile_free(&profile);
    return status;
}

/* Ctrl-C is how people end a recording. */
static bool crashed(const struct zs_traces *traces)
{
    int signal = zs_recording_fatal_signal(traces->all);
    return traces->count == 1 && traces->all->info->thread_count && signal && signal != SIGINT;
}

static int show_view(const struct zs_traces *traces, struct zs_request *request,
                     struct zs_error *error)
{
    static const struct {
        zs_trace_view *show;
        bool merges;
    } views[ZS_VIEW_COUNT] = {
        [ZS_VIEW_SUMMARY] = {zs_view_summary, true}, [ZS_VIEW_INSNS] = {zs_view_insns, false},
        [ZS_VIEW_BLOCKS] = {zs_view_blocks, true},   [ZS_VIEW_EDGES] = {zs_view_edges, true},
        [ZS_VIEW_CRASH] = {zs_view_crash, false},    [ZS_VIEW_COVERAGE] = {zs_view_coverage, true},
        [ZS_VIEW_MEMORY] = {zs_view_memory, true},   [ZS_VIEW_BRANCHES] = {zs_view_branches, true},
    };
    if (zs_request_is(request, ZS_FORMAT_PERFETTO))
        return zs_export_perfetto(traces, request, error);
    if (zs_request_is(request, ZS_FORMAT_LCOV))
        return zs_view_coverage(traces, request, error);
    if (zs_profile_can_show(request))
        return show_profile(traces, request, error);
    if (!request->view_given && request->view == ZS_VIEW_SUMMARY &&
        zs_request_is(request, ZS_FORMAT_TEXT) && crashed(traces))
        request->view = ZS_VIEW_CRASH;
    if (traces->count > 1 && !views[request->view].merges)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the %s view takes one trace, not %zu",
                       zs_view_names[request->view], traces->count);
    return views[request->view].show(traces, request, error);
}

static int with_traces(zs_trace_view *show, struct zs_request *request, struct zs_error *error)
{
    struct zs_traces traces;
    int status = zs_traces_open(&traces, request, error);
    if (status == ZS_OK)
        status = show(&traces, request, error);
    if (status == ZS_OK)
        status = zs_program_status(traces.program, error);
    zs_traces_close(&traces);
    return status;
}

static int check_kinds(const struct zs_request *request, struct zs_error *error)
{
    const struct zs_input *first = request->inputs;
    for (const struct zs_input *input = first; input < first + request->input_count; input++) {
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
    ZS_TRY(check_kinds(request, error));
    /* A tree of one function's own code would be a single node. */
    request->callees |= zs_profile_needs_tree(request) && !request->inclusive;
    if (request->inputs->kind == ZS_INPUT_SURVEY)
        return zs_survey_report(request, error);
    if (request->event || request->by || request->by_period)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--event, --by and --by-period apply to surveys, and %s is a trace",
                       request->inputs->name);
    return with_traces(show_view, request, error);
}

int zs_dump(struct zs_request *request, struct zs_error *error)
{
    ZS_TRY(check_kinds(request, error));
    if (request->inputs->kind == ZS_INPUT_SURVEY)
        return zs_survey_dump(request, error);
    return with_traces(zs_view_dump, request, error);
}

int zs_crash_print(int fd, const char *path, FILE *stream, bool colour, struct zs_error *error)
{
    struct zs_result_options options = {.format = ZS_FORMAT_TEXT, .file = stream, .colour = colour};
    struct zs_request request = {
        .inputs = &(struct zs_input){.path = path, .name = path, .fd = fd, .kind = ZS_INPUT_TRACE},
        .input_count = 1,
        .view = ZS_VIEW_CRASH,
        .thread = ZS_ALL_THREADS,
        .result = zs_result_new(&options),
    };
    if (!request.result)
        return zs_fail_memory(error);
    int status = with_traces(zs_view_crash, &request, error);
    if (status == ZS_OK)
        status = zs_result_finish(request.result, error);
    zs_result_free(request.result);
    return status;
}
