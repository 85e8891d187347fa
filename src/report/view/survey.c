/* Chooses the view of a survey, and gives the summary. */
#include "report/view/survey.h"

#include "analysis/surveyed.h"
#include "base/util.h"
#include "report/view/wording.h"

enum { HOTTEST = 10, COMMAND_WORDS = 64 };

static int finish_profile(const struct zs_surveyed *surveyed, struct zs_error *error)
{
    ZS_TRY(zs_profile_finish(surveyed->profile, surveyed->request, error));
    if (!surveyed->samples)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "no sample passes the filters");
    return ZS_OK;
}

static void show_events(const struct zs_aggregator *aggregator, struct zs_result *result)
{
    static const struct zs_column columns[] = {{.key = "samples"},    {"total", "events in all"},
                                               {"frequency", "Hz"},   {.key = "period"},
                                               {"skewed", ZS_HIDDEN}, {"name", "event"}};
    zs_result_aside(result, "events", "Events", columns, ZS_COUNT(columns));
    zs_vec_each (event, &aggregator->events) {
        const struct perf_event_attr *attr = &event->attr;
        bool has_total =
            !event->discarding_term && (!attr->freq || attr->sample_type & PERF_SAMPLE_PERIOD);
        zs_result_row(result, zs_count(event->samples),
                      has_total ? zs_count(event->period) : zs_null(),
                      attr->freq ? zs_count(attr->sample_freq) : zs_null(),
                      attr->freq ? zs_null() : zs_count(attr->sample_period),
                      zs_flag(event->discarding_term), zs_text(event->name));
    }
    zs_result_close(result);
}

static void show_threads(const struct zs_places *places, struct zs_result *result)
{
    static const struct zs_column columns[] = {
        {.key = "thread"}, {.key = "samples"}, {.key = "pid"}, {.key = "tid"}, {.key = "name"}};
    size_t sampled = 0;
    zs_vec_each (thread, &places->threads)
        sampled += thread->samples != 0;
    zs_result_aside(result, "tasks", sampled > 1 && sampled <= 2 * HOTTEST ? "Threads" : ZS_HIDDEN,
                    columns, ZS_COUNT(columns));
    zs_vec_each (thread, &places->threads)
        if (thread->samples)
            zs_result_row(result, zs_integer(thread - places->threads.items),
                          zs_count(thread->samples), zs_integer((int32_t)thread->pid),
                          zs_integer((int32_t)thread->tid), zs_text(thread->name));
    zs_result_close(result);
}

static void show_facts(const struct zs_surveyed *surveyed)
{
    struct zs_result *result = surveyed->request->result;
    const struct zs_aggregator *aggregator = &surveyed->aggregator;
    const struct zs_meta *machine = &surveyed->machine;
    bool single = surveyed->request->input_count == 1;
    const char *words[COMMAND_WORDS + 1] = {0};
    char command[ZS_COMMAND_TEXT_SIZE];
    for (size_t i = 0; i < ZS_MIN(machine->command.count, COMMAND_WORDS); i++)
        words[i] = machine->command.items[i];
    size_t threads = 0;
    zs_vec_each (thread, &aggregator->places.threads)
        threads += thread->samples != 0;

    zs_result_fact(result, "command", words[0] && single ? NULL : ZS_HIDDEN,
                   zs_text(zs_command_text(words, command)));
    zs_result_fact(result, "samples", NULL, zs_count(surveyed->samples));
    zs_result_fact(
        result, "lost", NULL,
        zs_toned(aggregator->lost ? ZS_TONE_WARN : ZS_TONE_PLAIN, zs_count(aggregator->lost)));
    zs_result_fact(result, "throttled", NULL, zs_count(aggregator->throttles));
    zs_result_fact(result, "threads", "sampled threads", zs_count(threads));
    bool timed = single && aggregator->last_time > aggregator->first_time;
    zs_result_fact(result, "seconds", timed ? "first to last sample" : ZS_HIDDEN,
                   timed
                       ? zs_seconds((double)(aggregator->last_time - aggregator->first_time) / 1e9)
                       : zs_null());
    zs_result_fact(result, "cpu", NULL, zs_text(machine->texts[ZS_META_CPU_NAME]));
    zs_result_fact(result, "cpuid", ZS_HIDDEN, zs_text(machine->texts[ZS_META_CPUID]));
    zs_result_fact(result, "kernel", NULL, zs_text(machine->texts[ZS_META_OS_RELEASE]));
    zs_result_fact(result, "file_bytes", "file size", zs_bytes(surveyed->file_bytes));
}

static void suggest_next(const struct zs_surveyed *surveyed)
{
    const struct zs_request *request = surveyed->request;
    const struct zs_aggregator *aggregator = &surveyed->aggregator;
    zs_result_line(request->result, ZS_TONE_PLAIN, "%s", "");
    zs_suggest_view(request, ZS_VIEW_LINES, NULL, "Next, the hottest lines");
    if (aggregator->with_chain)
        zs_suggest_view(request, ZS_VIEW_CALLS, NULL, "or who called what     ");
    if (aggregator->with_branches)
        zs_suggest_view(request, ZS_VIEW_EDGES, NULL, "or the taken branches  ");
    if (aggregator->with_access)
        zs_suggest_view(request, ZS_VIEW_MEMORY, NULL, "or where data came from");
}

static int show_summary(const struct zs_surveyed *surveyed, struct zs_error *error)
{
    struct zs_result *result = surveyed->request->result;
    zs_result_begin(result, ZS_EVIDENCE_SAMPLED, "Survey summary");
    show_facts(surveyed);
    show_events(&surveyed->aggregator, result);
    show_threads(&surveyed->aggregator.places, result);
    ZS_TRY(zs_profile_show_modules(surveyed->profile, result, error));
    zs_profile_show_hottest(surveyed->profile, surveyed->request, HOTTEST);
    suggest_next(surveyed);
    return ZS_OK;
}

static const struct {
    zs_survey_view *show;
    unsigned parts;
} views[ZS_VIEW_COUNT] = {
    [ZS_VIEW_SUMMARY] = {show_summary, 0},
    [ZS_VIEW_EDGES] = {zs_survey_view_edges, ZS_AGGREGATOR_BRANCHES},
    [ZS_VIEW_BRANCHES] = {zs_survey_view_branches, ZS_AGGREGATOR_BRANCHES},
    [ZS_VIEW_MEMORY] = {zs_survey_view_memory, ZS_AGGREGATOR_MEMORY},
    [ZS_VIEW_ANNOTATE] = {NULL, ZS_AGGREGATOR_BRANCHES},
};

static bool is_page(const struct zs_request *request)
{
    return zs_request_is(request, ZS_FORMAT_HTML) && request->view == ZS_VIEW_SUMMARY;
}

static int show(const struct zs_surveyed *surveyed, struct zs_request *request,
                struct zs_error *error)
{
    /* A branch stack tells of code in which no sample fell. */
    if (request->view != ZS_VIEW_EDGES && request->view != ZS_VIEW_BRANCHES)
        ZS_TRY(finish_profile(surveyed, error));
    if (!zs_profile_can_show(request))
        return views[request->view].show(surveyed, error);
    ZS_TRY(zs_profile_show(surveyed->profile, request, error));
    if (is_page(request)) {
        zs_result_fact(request->result, "event", NULL, zs_text(surveyed->facts.events));
        show_facts(surveyed);
    }
    return ZS_OK;
}

static int check_options(const struct zs_request *request, struct zs_error *error)
{
    if (request->by_period && !zs_profile_can_show(request))
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--by-period is for the views functions, lines, annotate and calls");
    if (!request->by)
        return ZS_OK;
    if (request->view != ZS_VIEW_MEMORY)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--by is for --view memory");
    for (const char *const *table = zs_survey_memory_tables; *table; table++)
        if (strcmp(*table, request->by) == 0)
            return ZS_OK;
    return zs_fail(error, ZS_ERR_ARGUMENT,
                   "--by takes function, line, source, page or cacheline, not '%s'", request->by);
}

static int check_view(const struct zs_request *request, struct zs_error *error)
{
    enum zs_format format = zs_result_format(request->result);
    bool exact_format = format == ZS_FORMAT_LCOV || format == ZS_FORMAT_PERFETTO;
    if (!exact_format && (zs_profile_can_show(request) || views[request->view].show))
        return ZS_OK;
    zs_error_set(error, ZS_ERR_FORMAT,
                 "%s %s needs a trace, and %s is a survey: its samples do not show all that ran",
                 exact_format ? "--format" : "--view",
                 exact_format ? zs_format_names[format] : zs_view_names[request->view],
                 request->inputs->name);
    zs_error_advise(error, "record with `zenscope trace`");
    return ZS_ERR_FORMAT;
}

int zs_survey_report(struct zs_request *request, struct zs_error *error)
{
    ZS_TRY(check_view(request, error));
    ZS_TRY(check_options(request, error));
    struct zs_profile profile = {.program = zs_program_new(request)};
    if (!profile.program)
        return zs_fail_memory(error);
    unsigned parts = views[request->view].parts |
                     (zs_profile_needs_tree(request) ? ZS_AGGREGATOR_STACKS : 0) |
                     (is_page(request) ? ZS_AGGREGATOR_BRANCHES : 0);
    struct zs_surveyed surveyed;
    int status = zs_surveyed_open(&surveyed, request, parts, &profile, error);
    if (status == ZS_OK)
        status = show(&surveyed, request, error);
    if (status == ZS_OK)
        status = zs_program_status(profile.program, error);
    zs_surveyed_close(&surveyed);
    zs_profile_free(&profile);
    zs_program_free(profile.program);
    return status;
}

int zs_survey_profile(const struct zs_request *request, struct zs_profile *profile,
                      struct zs_survey_facts *facts, struct zs_error *error)
{
    struct zs_surveyed surveyed;
    *profile = (struct zs_profile){.program = profile->program};
    int status = zs_surveyed_open(&surveyed, request, 0, profile, error);
    if (status == ZS_OK)
        status = finish_profile(&surveyed, error);
    *facts = surveyed.facts;
    zs_surveyed_close(&surveyed);
    return status;
}
