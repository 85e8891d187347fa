/* The slowest calls of one function, and where each lost its time. */
#include <inttypes.h>
#include <stdio.h>

#include "analysis/slowest.h"
#include "base/util.h"
#include "report/view/views.h"
#include "report/view/wording.h"

enum { ROWS_FOR_PEOPLE = 10 };

static void show_spread(const struct zs_slowest *slowest, struct zs_result *result)
{
    static const struct {
        const char *key, *label;
        double percent;
    } marks[] = {{"median_ns", "median", 50},
                 {"p90_ns", "90th percentile", 90},
                 {"p99_ns", "99th percentile", 99},
                 {"p999_ns", "99.9th percentile", 99.9},
                 {"max_ns", "longest", 100}};
    zs_result_fact(result, "function", NULL, zs_text(slowest->calls.function));
    const struct zs_timed_calls *calls = &slowest->calls;
    uint64_t dropped = calls->fast_calls ? calls->fast_calls[ZS_FAST_CALLS] : 0;
    zs_result_fact(result, "calls", NULL, zs_count(calls->all.count + dropped));
    if (calls->fast_calls)
        zs_result_fact(result, "kept_calls", "kept", zs_count(calls->all.count));
    for (size_t i = 0; i < ZS_COUNT(marks); i++) {
        struct zs_value length = zs_null();
        if (calls->call_times && marks[i].percent < 100)
            length = zs_duration(result, calls->call_times[i]);
        else if (slowest->lengths.count)
            length = zs_duration(result, zs_slowest_percentile(slowest, marks[i].percent));
        zs_result_fact(result, marks[i].key, marks[i].label, length);
    }
}

static void show_call(struct zs_slowest *slowest, struct zs_program *program,
                      const struct zs_slow_call *row, struct zs_result *result)
{
    const struct zs_timed_call *call = row->call;
    const struct zs_cause *cause = &row->cause;
    char text[ZS_ACTIVITY_NAME_SIZE];
    const char *activity = cause->ns ? zs_activity_name(cause->activity, cause->syscall, text) : "";
    zs_result_row(result, zs_integer((int64_t)call->number), zs_integer(call->thread),
                  zs_duration(result, call->start), zs_duration(result, zs_timed_call_own_ns(call)),
                  zs_duration(result, call->wall_ns), zs_duration(result, call->ns[ZS_IN_SYSCALL]),
                  zs_duration(result, call->ns[ZS_PAUSED]),
                  zs_duration(result, call->ns[ZS_COMPUTING]),
                  zs_duration(result, call->ns[ZS_PREEMPTED] + call->ns[ZS_STOPPED]),
                  zs_duration(result, call->ns[ZS_SUSPENDED]), zs_count(call->instructions),
                  zs_flag(call->is_partial), zs_duration(result, cause->ns), zs_text(activity),
                  zs_text(zs_stack_table_text(&slowest->stacks, program, cause->stack)));
}

static void show_calls(struct zs_slowest *slowest, struct zs_program *program,
                       const struct zs_request *request)
{
    size_t rows = zs_request_rows(request, slowest->ranked.count, ROWS_FOR_PEOPLE);
    bool has[ZS_ACTIVITIES] = {0}, has_partial = false;
    for (size_t i = 0; i < rows; i++) {
        has_partial |= slowest->ranked.items[i].call->is_partial;
        for (size_t activity = 0; activity < ZS_ACTIVITIES; activity++)
            has[activity] |= slowest->ranked.items[i].call->ns[activity] > 0;
    }
    const struct zs_column columns[] = {
        {.key = "call"},
        {.key = "thread"},
        {"start_ns", "start"},
        {"own_ns", "own"},
        {"wall_ns", "wall"},
        {"syscall_ns", "syscalls"},
        {"tracer_ns", "tracer"},
        {"computing_ns", ZS_HIDDEN},
        {"preempted_ns", has[ZS_PREEMPTED] || has[ZS_STOPPED] ? "preempted" : ZS_HIDDEN},
        {"suspended_ns", has[ZS_SUSPENDED] ? "suspended" : ZS_HIDDEN},
        {.key = "instructions"},
        {"partial", has_partial ? NULL : ZS_HIDDEN},
        {"cause_ns", "lost"},
        {"activity", "in"},
        {.key = "cause"},
    };
    zs_result_table(request->result, "slowest", NULL, columns, ZS_COUNT(columns));
    for (size_t i = 0; i < rows; i++)
        show_call(slowest, program, &slowest->ranked.items[i], request->result);
    zs_result_close(request->result);
    if (has_partial)
        zs_result_note(request->result, "a partial call began before the trace or outlasted it, so "
                                        "it took at least as long as is shown");
}

static void suggest_next(const struct zs_slowest *slowest, const struct zs_request *request)
{
    if (slowest->ranked.count == 0 || request->query.has_call)
        return;
    const struct zs_slow_call *first = slowest->ranked.items;
    const char *function = request->query.function;
    bool waited = first->cause.activity == ZS_IN_SYSCALL;
    char number[ZS_GROUPED_SIZE], text[ZS_COMMAND_TEXT_SIZE];
    snprintf(number, sizeof number, "%" PRIu64, first->call->number);
    const char *words[] = {"zenscope",
                           "report",
                           request->query.inputs->path,
                           "--call",
                           number,
                           "--view",
                           waited ? "waits" : "calls",
                           "--wall",
                           function ? "--function" : NULL,
                           function,
                           NULL};
    zs_result_line(request->result, ZS_TONE_DIM, "Next: %s", zs_command_text(words, text));
}

int zs_view_slowest(const struct zs_traces *traces, struct zs_request *request,
                    struct zs_error *error)
{
    struct zs_slowest slowest;
    int status = zs_slowest_find(&slowest, traces->all, &request->query,
                                 zs_request_row_limit(request, ROWS_FOR_PEOPLE), error);
    if (status == ZS_OK) {
        zs_result_begin(request->result, ZS_EVIDENCE_EXACT, "Slowest calls");
        show_spread(&slowest, request->result);
        show_calls(&slowest, traces->program, request);
        suggest_next(&slowest, request);
        zs_result_note(
            request->result,
            "a call's own time is its wall time less the tracer's pauses; waits are real, "
            "and computing is slower than it is untraced");
        if (!traces->all->info->function)
            zs_result_note(request->result,
                           "calls are placed between the trace's stamps by their instructions, to "
                           "some tens of microseconds; `trace --function` stamps each");
    }
    zs_slowest_free(&slowest);
    return status;
}
