/* The Trace Event JSON that Perfetto and speedscope open: a slice for each call.
 *
 * The format's unit is the microsecond, and one instruction is drawn as one. With --wall the times
 * are real, and there are slices for what else took time, and arrows from wakers to waiters. */
#include "report/export/export.h"

#include <inttypes.h>

#include "analysis/timeline.h"
#include "analysis/waits.h"
#include "report/render/escape.h"
#include "report/render/render.h"

#define DEFAULT_SLICES 500000

/* Each recording is a process. Viewers treat the id 0 as the idle task, so ids count from 1. */
static void write_track_names(struct zs_sink *sink, const struct zs_request *request,
                              const struct zs_recording *recording, uint32_t number)
{
    zs_sink_format(sink,
                   "%s\n{\"ph\":\"M\",\"pid\":%" PRIu32 ",\"name\":\"process_name\","
                   "\"args\":{\"name\":",
                   number ? "," : "", number + 1);
    zs_escape_json(sink, recording->name, false);
    zs_sink_text(sink, "}}");
    for (uint32_t i = 0; i < recording->info->thread_count; i++) {
        if (!zs_query_has_thread(&request->query, i))
            continue;
        char name[64];
        const char *own = recording->info->threads[i].name;
        snprintf(name, sizeof name, "thread %" PRIu32 "%s%s", i, *own ? ": " : "", own);
        zs_sink_format(sink,
                       ",\n{\"ph\":\"M\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32
                       ",\"name\":\"thread_name\",\"args\":{\"name\":",
                       number + 1, i + 1);
        zs_escape_json(sink, name, false);
        zs_sink_text(sink, "}}");
    }
}

static void write_time(struct zs_sink *sink, const char *key, uint64_t time, bool is_ns)
{
    zs_sink_format(sink, ",\"%s\":%" PRIu64, key, is_ns ? time / 1000 : time);
    if (is_ns)
        zs_sink_format(sink, ".%03" PRIu64, time % 1000);
}

static void write_slice(struct zs_sink *sink, struct zs_program *program,
                        const struct zs_timeline_slice *slice, bool is_ns)
{
    static const char *const endings[] = {
        [ZS_LEAVE_RETURNED] = "}",
        [ZS_LEAVE_UNWOUND] = ",\"args\":{\"ended\":\"unwound\"}}",
        [ZS_LEAVE_UNFINISHED] = ",\"args\":{\"ended\":\"never\"}}",
        [ZS_LEAVE_SUSPENDED] = ",\"args\":{\"ended\":\"suspended\"}}"};
    zs_sink_format(sink, ",\n{\"ph\":\"X\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32,
                   slice->recording + 1, slice->thread + 1);
    write_time(sink, "ts", slice->start, is_ns);
    write_time(sink, "dur", slice->length, is_ns);
    if (slice->activity != ZS_COMPUTING) {
        char text[ZS_ACTIVITY_NAME_SIZE];
        const char *name = zs_activity_name(slice->activity, slice->what, text);
        if (slice->activity == ZS_IN_SYSCALL)
            zs_sink_format(sink, ",\"name\":\"%s\",\"cat\":\"syscall\"}", name);
        else
            zs_sink_format(sink, ",\"name\":\"[%s]\",\"cat\":\"%s\"}", name, name);
        return;
    }
    zs_sink_text(sink, ",\"name\":");
    zs_escape_json(sink, zs_program_name(program, slice->what), false);
    zs_sink_text(sink, ",\"cat\":");
    zs_escape_json(sink, zs_program_module_name(program, slice->what), false);
    zs_sink_text(sink, endings[slice->leaving]);
}

static void write_remarks(struct zs_sink *sink, const char *key, const struct zs_remarks *remarks)
{
    zs_sink_format(sink, ",\"%s\":[", key);
    for (size_t i = 0; i < remarks->count; i++) {
        zs_sink_text(sink, i ? "," : "");
        zs_escape_json(sink, remarks->items[i], false);
    }
    zs_sink_byte(sink, ']');
}

/* Each end of an arrow binds to the slice that its time lies in. */
static void write_arrow_end(struct zs_sink *sink, const char *phase, uint64_t id, uint32_t process,
                            uint32_t thread, uint64_t time)
{
    zs_sink_format(sink,
                   ",\n{\"ph\":%s,\"id\":%" PRIu64 ",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32
                   ",\"name\":\"wake\",\"cat\":\"futex\"",
                   phase, id, process + 1, thread + 1);
    write_time(sink, "ts", time, true);
    zs_sink_byte(sink, '}');
}

static int write_arrows(struct zs_sink *sink, const struct zs_traces *traces,
                        const struct zs_query *query, uint64_t shortest, struct zs_error *error)
{
    uint64_t id = 0;
    for (uint32_t i = 0; i < traces->count; i++) {
        struct zs_waits waits;
        int status = zs_waits_find(&waits, &traces->all[i], query, error);
        zs_vec_each (wakeup, &waits.wakeups) {
            if (wakeup->waited_ns <= shortest || !zs_query_has_thread(query, wakeup->waker))
                continue;
            write_arrow_end(sink, "\"s\"", ++id, i, wakeup->waker, wakeup->sent + 1);
            write_arrow_end(sink, "\"f\",\"bp\":\"e\"", id, i, wakeup->waiter,
                            wakeup->received - 1);
        }
        zs_waits_free(&waits);
        ZS_TRY(status);
    }
    return ZS_OK;
}

static int write_timeline(const struct zs_request *request, const struct zs_traces *traces,
                          const struct zs_timeline *timeline, struct zs_error *error)
{
    struct zs_result *result = request->result;
    struct zs_sink *sink = &result->sink;
    bool wall = request->query.wall;
    zs_result_begin(result, ZS_EVIDENCE_EXACT, NULL);
    zs_sink_text(sink, "{\"traceEvents\":[");
    for (uint32_t i = 0; i < traces->count; i++)
        write_track_names(sink, request, &traces->all[i], i);
    zs_vec_each (slice, &timeline->slices)
        write_slice(sink, traces->program, slice, wall);
    if (wall)
        ZS_TRY(write_arrows(sink, traces, &request->query, timeline->shortest, error));
    zs_sink_format(sink,
                   "\n],%s\"otherData\":{\"evidence\":\"%s\",\"truncated\":%s,\"time\":\"%s\"",
                   wall ? "\"displayTimeUnit\":\"ns\"," : "", zs_evidence_names[result->evidence],
                   result->notes.reasons.count ? "true" : "false",
                   wall ? "from the start of the trace; computing is slower than it is untraced"
                        : "1 us is 1 instruction, counted from the start of each thread");
    write_remarks(sink, "reasons", &result->notes.reasons);
    write_remarks(sink, "notes", &result->notes.others);
    zs_sink_text(sink, "}}\n");
    return ZS_OK;
}

int zs_export_perfetto(const struct zs_traces *traces, struct zs_request *request,
                       struct zs_error *error)
{
    struct zs_timeline timeline;
    int status = zs_timeline_build(&timeline, traces, &request->query,
                                   request->top ? request->top : DEFAULT_SLICES, error);
    if (status == ZS_OK)
        status = write_timeline(request, traces, &timeline, error);
    zs_timeline_free(&timeline);
    return status;
}
