/* The Trace Event JSON that Perfetto and speedscope open: a slice for each call.
 *
 * A trace has no clock, so one instruction is drawn as one microsecond, the format's unit. Viewers
 * cannot hold a slice for each of a billion calls, so a heap keeps the longest. A caller lasts at
 * least as long as its callees, so what is kept still nests. */
#include "report/export/export.h"

#include <inttypes.h>

#include "analysis/stacks.h"
#include "base/util.h"
#include "report/render/escape.h"
#include "report/render/render.h"

#define DEFAULT_SLICES 500000
#define MAX_DEPTH 250 /* older Perfetto versions drop slices from a depth of 255 */

enum tag { TAG_SHOWN = 1, TAG_NAMED = 2 };

struct slice {
    uint64_t start, length;
    uint32_t recording, thread, function;
    uint8_t depth, leaving;
};

struct timeline {
    const struct zs_request *request;
    struct zs_program *program;
    ZS_VEC(struct slice) slices; /* a heap with the least on top, once it is full */
    uint64_t limit, calls, too_deep;
    bool out_of_memory;

    uint32_t recording, thread;
    uint64_t depth, named; /* of the frames on the stack that are shown, and that are named */
};

static bool is_less(const struct slice *a, const struct slice *b)
{
    return a->length != b->length ? a->length < b->length : a->depth > b->depth;
}

static void sift_down(struct slice *heap, size_t count, size_t at)
{
    struct slice moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_less(&heap[child + 1], &heap[child]);
        if (!is_less(&heap[child], &moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void keep(struct timeline *timeline, struct slice slice)
{
    __typeof__(timeline->slices) *slices = &timeline->slices;
    if (slices->count < timeline->limit) {
        timeline->out_of_memory |= !zs_vec_push(slices, slice);
        for (size_t i = slices->count == timeline->limit ? slices->count / 2 : 0; i-- > 0;)
            sift_down(slices->items, slices->count, i);
    } else if (is_less(&slices->items[0], &slice)) {
        slices->items[0] = slice;
        sift_down(slices->items, slices->count, 0);
    }
}

static int enter(void *context, struct zs_frame *frame)
{
    struct timeline *timeline = context;
    const struct zs_function *function = zs_program_function(timeline->program, frame->function);
    bool wanted = function->named || (timeline->request->query.callees && timeline->named);
    bool shown = wanted && zs_program_selects(timeline->program, frame->function);
    frame->tag = (shown ? TAG_SHOWN : 0u) | (function->named ? TAG_NAMED : 0u);
    timeline->named += function->named;
    timeline->depth += shown;
    return ZS_OK;
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    struct timeline *timeline = context;
    timeline->named -= (frame->tag & TAG_NAMED) != 0;
    if (!(frame->tag & TAG_SHOWN))
        return;
    if (--timeline->depth >= MAX_DEPTH) {
        timeline->too_deep++;
        return;
    }
    timeline->calls++;
    keep(timeline,
         (struct slice){frame->entered, position - frame->entered, timeline->recording,
                        timeline->thread, frame->function, (uint8_t)timeline->depth, (uint8_t)how});
}

static bool wants_thread(const struct zs_request *request, uint32_t thread)
{
    return request->query.thread == ZS_ALL_THREADS || request->query.thread == thread;
}

static int walk(struct timeline *timeline, const struct zs_recording *recording,
                struct zs_error *error)
{
    const struct zs_request *request = timeline->request;
    struct zs_stack_visitor visitor = {
        .enter = enter, .leave = leave, .context = timeline, .progress = request->query.progress};
    struct zs_stacks *stacks = zs_stacks_new(recording);
    int status = stacks ? ZS_OK : zs_fail_memory(error);
    for (uint32_t i = 0; i < recording->info->thread_count && status == ZS_OK; i++) {
        timeline->thread = i;
        if (wants_thread(request, i))
            status = zs_stacks_walk(stacks, i, request->query.last, &visitor, error);
    }
    zs_stacks_free(stacks);
    return status == ZS_OK && timeline->out_of_memory ? zs_fail_memory(error) : status;
}

static int compare_slices(const void *left, const void *right)
{
    const struct slice *a = left, *b = right;
    return a->recording != b->recording ? ZS_COMPARE(a->recording, b->recording)
           : a->thread != b->thread     ? ZS_COMPARE(a->thread, b->thread)
           : a->start != b->start       ? ZS_COMPARE(a->start, b->start)
           : a->length != b->length     ? ZS_COMPARE(b->length, a->length)
                                        : ZS_COMPARE(a->depth, b->depth);
}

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
        if (!wants_thread(request, i))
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

static void write_slice(struct zs_sink *sink, struct zs_program *program, const struct slice *slice)
{
    static const char *const endings[] = {
        [ZS_LEAVE_RETURNED] = "}",
        [ZS_LEAVE_UNWOUND] = ",\"args\":{\"ended\":\"unwound\"}}",
        [ZS_LEAVE_UNFINISHED] = ",\"args\":{\"ended\":\"never\"}}",
        [ZS_LEAVE_SUSPENDED] = ",\"args\":{\"ended\":\"suspended\"}}"};
    uint32_t module = zs_program_function(program, slice->function)->module;
    zs_sink_format(sink,
                   ",\n{\"ph\":\"X\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"ts\":%" PRIu64
                   ",\"dur\":%" PRIu64 ",\"name\":",
                   slice->recording + 1, slice->thread + 1, slice->start, slice->length);
    zs_escape_json(sink, zs_program_name(program, slice->function), false);
    zs_sink_text(sink, ",\"cat\":");
    zs_escape_json(sink, zs_program_module(program, module)->name, false);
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

static void write_timeline(struct zs_result *result, const struct zs_traces *traces,
                           const struct timeline *timeline)
{
    struct zs_sink *sink = &result->sink;
    if (timeline->calls > timeline->slices.count)
        zs_result_note(result, "only the %s longest of %s calls are drawn; --top N draws N",
                       zs_spell(zs_count(timeline->slices.count)),
                       zs_spell(zs_count(timeline->calls)));
    if (timeline->too_deep)
        zs_result_note(result, "%s calls more than %d deep are drawn as part of their callers",
                       zs_spell(zs_count(timeline->too_deep)), MAX_DEPTH);
    zs_sink_text(sink, "{\"traceEvents\":[");
    for (uint32_t i = 0; i < traces->count; i++)
        write_track_names(sink, timeline->request, &traces->all[i], i);
    zs_vec_each (slice, &timeline->slices)
        write_slice(sink, traces->program, slice);
    zs_sink_format(sink,
                   "\n],\"otherData\":{\"evidence\":\"%s\",\"truncated\":%s,\"time\":"
                   "\"1 us is 1 instruction, counted from the start of each thread\"",
                   zs_evidence_names[result->evidence],
                   result->notes.reasons.count ? "true" : "false");
    write_remarks(sink, "reasons", &result->notes.reasons);
    write_remarks(sink, "notes", &result->notes.others);
    zs_sink_text(sink, "}}\n");
}

int zs_export_perfetto(const struct zs_traces *traces, struct zs_request *request,
                       struct zs_error *error)
{
    struct timeline timeline = {.request = request,
                                .program = traces->program,
                                .limit = request->top ? request->top : DEFAULT_SLICES};
    int status = zs_program_check_function(traces->program, error);
    for (; timeline.recording < traces->count && status == ZS_OK; timeline.recording++)
        status = walk(&timeline, &traces->all[timeline.recording], error);
    if (status == ZS_OK) {
        zs_vec_sort(&timeline.slices, compare_slices);
        zs_result_begin(request->result, ZS_EVIDENCE_EXACT, NULL);
        write_timeline(request->result, traces, &timeline);
    }
    zs_vec_free(&timeline.slices);
    return status;
}
