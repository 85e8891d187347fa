/* What a person wants first of a trace. */
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "analysis/trace_profile.h"
#include "base/util.h"
#include "code/names.h"
#include "report/view/views.h"
#include "report/view/wording.h"

enum { HOTTEST = 10 };

static uint64_t count_blocks(const struct zs_profile *profile)
{
    uint64_t blocks = 0;
    const struct zs_site *last = NULL;
    zs_vec_each (site, &profile->sites) {
        if (!site->entries)
            continue;
        blocks += !last || last->address != site->address || last->function != site->function;
        last = site;
    }
    return blocks;
}

static void note_other_crashes(const struct zs_recording *recording, struct zs_result *result)
{
    const struct zs_trace_info *info = recording->info;
    char name[ZS_SIGNAL_NAME_SIZE];
    for (size_t i = 0; i < info->crash_count; i++) {
        const struct zs_trace_crash *crash = &info->crashes[i];
        /* That is how pipelines end. */
        if (crash->signal == SIGPIPE || crash->signal == zs_recording_fatal_signal(recording))
            continue;
        zs_result_note(result, "a child process died of %s; see --view crash --thread %" PRIu32,
                       zs_signal_name(crash->signal, name), crash->thread);
        return;
    }
}

static void show_ending(const struct zs_traces *traces, struct zs_result *result)
{
    int signal = 0;
    for (size_t i = 0; i < traces->count; i++) {
        signal = signal ? signal : zs_recording_fatal_signal(&traces->all[i]);
        note_other_crashes(&traces->all[i], result);
    }
    const struct zs_trace_info *info = traces->all->info;
    bool exited = traces->count == 1 && info->has_exit && WIFEXITED(info->wait_status);
    char name[ZS_SIGNAL_NAME_SIZE];
    zs_result_fact(result, "exit_status", exited ? NULL : ZS_HIDDEN,
                   exited ? zs_integer(WEXITSTATUS(info->wait_status)) : zs_null());
    zs_result_fact(result, "signal", ZS_HIDDEN, signal ? zs_integer(signal) : zs_null());
    zs_result_fact(result, "signal_name", signal ? "killed by" : ZS_HIDDEN,
                   zs_toned(ZS_TONE_BAD, zs_text(signal ? zs_signal_name(signal, name) : NULL)));
}

int zs_traces_show_facts(const struct zs_traces *traces, const struct zs_profile *profile,
                         const struct zs_request *request, struct zs_error *error)
{
    struct zs_result *result = request->result;
    const struct zs_trace_info *first = traces->all->info;
    uint64_t threads = 0, calls = 0, bytes = 0;
    for (size_t i = 0; i < traces->count; i++) {
        const struct zs_trace_info *info = traces->all[i].info;
        bool all = request->query.thread == ZS_ALL_THREADS;
        threads += all ? info->thread_count : 1;
        if (request->query.has_call)
            calls++;
        else if (request->query.function)
            ZS_TRY(zs_recording_count_calls(&traces->all[i], &request->query, &calls, error));
        else
            calls += all ? info->calls : info->threads[request->query.thread].calls;
        bytes += info->file_bytes;
    }
    char command[ZS_COMMAND_TEXT_SIZE];
    if (traces->count > 1)
        zs_result_fact(result, "traces", NULL, zs_count(traces->count));
    zs_result_fact(result, "command", first->command[0] && traces->count == 1 ? NULL : ZS_HIDDEN,
                   zs_text(zs_command_text(first->command, command)));
    const char *function = request->query.function ? request->query.function : first->function;
    zs_result_fact(result, "function", function ? NULL : ZS_HIDDEN, zs_text(function));
    zs_result_fact(result, "calls", function || calls ? NULL : ZS_HIDDEN, zs_count(calls));
    bool is_complete = !traces->truncated && !request->query.notes->reasons.count;
    if (zs_result_for_people(result))
        zs_result_fact(result, "complete", NULL,
                       zs_toned(is_complete ? ZS_TONE_GOOD : ZS_TONE_WARN, zs_flag(is_complete)));
    zs_result_fact(result, profile->unit, NULL, zs_count(profile->total));
    zs_result_fact(result, "blocks", "distinct blocks", zs_count(count_blocks(profile)));
    zs_result_fact(result, "threads", NULL, zs_count(threads));
    show_ending(traces, result);
    zs_result_fact(result, "backend", NULL, zs_text(first->backend));
    zs_result_fact(result, "memory", first->memory ? "data addresses" : ZS_HIDDEN,
                   zs_flag(first->memory));
    zs_result_fact(result, "cpu", ZS_HIDDEN, zs_text(first->cpu.brand));
    zs_result_fact(result, "file_bytes", "file size", zs_bytes(bytes));
    return ZS_OK;
}

int zs_profile_show_modules(const struct zs_profile *profile, struct zs_result *result,
                            struct zs_error *error)
{
    uint64_t *costs = calloc(zs_program_module_count(profile->program), sizeof *costs);
    if (!costs)
        return zs_fail_memory(error);
    zs_vec_each (site, &profile->sites)
        costs[site->module] += site->count;
    const struct zs_column columns[] = {
        {.key = "module"}, {.key = profile->unit}, {.key = "path"}, {.key = "build_id"}};
    zs_result_aside(result, "modules", ZS_HIDDEN, columns, ZS_COUNT(columns));
    for (uint32_t i = 0; i < zs_program_module_count(profile->program); i++) {
        const struct zs_module *module = zs_program_module(profile->program, i);
        char id[ZS_BUILD_ID_TEXT];
        zs_build_id_format(&module->build_id, id);
        if (costs[i])
            zs_result_row(result, zs_text(module->name), zs_count(costs[i]), zs_text(module->path),
                          zs_text(id[0] ? id : NULL));
    }
    zs_result_close(result);
    free(costs);
    return ZS_OK;
}

static void suggest_next(const struct zs_profile *profile, const struct zs_request *request)
{
    if (!profile->functions.count)
        return;
    const struct zs_function *hottest =
        zs_program_function(profile->program, profile->functions.items->function);
    char *name = hottest->size ? zs_name_bare(hottest->symbol) : NULL;
    zs_result_line(request->result, ZS_TONE_PLAIN, "%s", "");
    zs_result_line(request->result, ZS_TONE_STRONG, "Next");
    zs_suggest_view(request, "calls", NULL, "who called what");
    zs_suggest_view(request, "annotate",
                    name && zs_name_matches(name, hottest->symbol) ? name : NULL,
                    "the hottest code");
    free(name);
}

/* People get the list only if it is short and has more than one row. */
static void show_threads(const struct zs_trace_info *info, const struct zs_request *request)
{
    static const struct zs_column columns[] = {{.key = "thread"},
                                               {.key = "instructions"},
                                               {.key = "pid"},
                                               {.key = "tid"},
                                               {.key = "name"}};
    bool is_shown = info->thread_count > 1 && info->thread_count <= 2 * HOTTEST &&
                    !zs_query_chooses_code(&request->query);
    zs_result_aside(request->result, "tasks", is_shown ? "Threads" : ZS_HIDDEN, columns,
                    ZS_COUNT(columns));
    for (uint32_t i = 0; i < info->thread_count; i++) {
        const struct zs_reader_thread *thread = &info->threads[i];
        if (zs_query_has_thread(&request->query, i))
            zs_result_row(request->result, zs_integer(i), zs_count(thread->instructions),
                          zs_integer(thread->thread.pid), zs_integer(thread->thread.tid),
                          zs_text(*thread->name ? thread->name : NULL));
    }
    zs_result_close(request->result);
}

static int show_summary(const struct zs_traces *traces, const struct zs_profile *profile,
                        const struct zs_request *request, struct zs_error *error)
{
    zs_result_begin(request->result, ZS_EVIDENCE_EXACT, "Trace summary");
    ZS_TRY(zs_traces_show_facts(traces, profile, request, error));
    if (traces->count == 1)
        show_threads(traces->all->info, request);
    ZS_TRY(zs_profile_show_modules(profile, request->result, error));
    zs_profile_show_hottest(profile, request, HOTTEST);
    suggest_next(profile, request);
    return ZS_OK;
}

int zs_view_summary(const struct zs_traces *traces, struct zs_request *request,
                    struct zs_error *error)
{
    struct zs_profile profile;
    int status = zs_traces_profile(traces, &request->query, ZS_PROFILE_COARSE, &profile, error);
    if (status == ZS_OK)
        status = show_summary(traces, &profile, request, error);
    zs_profile_free(&profile);
    return status;
}
