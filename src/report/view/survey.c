/* The summary of a survey. */
#include "report/view/survey.h"

#include "base/util.h"
#include "report/view/views.h"
#include "report/view/wording.h"

enum { HOTTEST = 10, COMMAND_WORDS = 64 };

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

const char *zs_surveyed_command(const struct zs_surveyed *surveyed, char text[ZS_COMMAND_TEXT_SIZE])
{
    const char *words[COMMAND_WORDS + 1] = {0};
    for (size_t i = 0; i < ZS_MIN(surveyed->machine.command.count, COMMAND_WORDS); i++)
        words[i] = surveyed->machine.command.items[i];
    return zs_command_text(words, text);
}

void zs_surveyed_show_facts(const struct zs_surveyed *surveyed, struct zs_result *result)
{
    const struct zs_aggregator *aggregator = &surveyed->aggregator;
    const struct zs_meta *machine = &surveyed->machine;
    bool single = surveyed->query->input_count == 1;
    char command[ZS_COMMAND_TEXT_SIZE];
    zs_surveyed_command(surveyed, command);
    size_t threads = 0;
    zs_vec_each (thread, &aggregator->places.threads)
        threads += thread->samples != 0;

    zs_result_fact(result, "command", command[0] && single ? NULL : ZS_HIDDEN, zs_text(command));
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

static void suggest_next(const struct zs_surveyed *surveyed, const struct zs_request *request)
{
    const struct zs_aggregator *aggregator = &surveyed->aggregator;
    zs_result_line(request->result, ZS_TONE_PLAIN, "%s", "");
    zs_suggest_view(request, "lines", NULL, "Next, the hottest lines");
    if (aggregator->with_chain)
        zs_suggest_view(request, "calls", NULL, "or who called what     ");
    if (aggregator->with_branches)
        zs_suggest_view(request, "edges", NULL, "or the taken branches  ");
    if (aggregator->with_access)
        zs_suggest_view(request, "memory", NULL, "or where data came from");
}

int zs_survey_view_summary(const struct zs_surveyed *surveyed, struct zs_request *request,
                           struct zs_error *error)
{
    struct zs_result *result = request->result;
    ZS_TRY(zs_surveyed_finish(surveyed, error));
    zs_result_begin(result, ZS_EVIDENCE_SAMPLED, "Survey summary");
    zs_surveyed_show_facts(surveyed, result);
    show_events(&surveyed->aggregator, result);
    show_threads(&surveyed->aggregator.places, result);
    ZS_TRY(zs_profile_show_modules(surveyed->profile, result, error));
    zs_profile_show_hottest(surveyed->profile, request, HOTTEST);
    suggest_next(surveyed, request);
    return ZS_OK;
}
