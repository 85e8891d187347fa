/* The call stack at one instruction. */
#include <inttypes.h>

#include "analysis/stack_table.h"
#include "base/util.h"
#include "code/names.h"
#include "report/view/views.h"

enum { FRAMES_FOR_PEOPLE = 100 };

struct moment {
    uint64_t thread, position;
    uint32_t id;
    uint32_t own_id; /* the latest in the innermost frame's own code, which glue is not */
};

/* Positions may be copied from text, with their commas. Returns where the number ends, or NULL. */
static const char *parse_count(const char *text, uint64_t *count)
{
    const char *at = text;
    for (*count = 0; (*at >= '0' && *at <= '9') || (*at == ',' && at > text); at++)
        if (*at != ',' && (__builtin_mul_overflow(*count, 10, count) ||
                           __builtin_add_overflow(*count, *at - '0', count)))
            return NULL;
    return at > text ? at : NULL;
}

static int parse_moment(const struct zs_recording *recording, const char *text,
                        struct moment *moment, struct zs_error *error)
{
    const struct zs_trace_info *info = recording->info;
    const char *colon = parse_count(text, &moment->thread);
    const char *end = colon && *colon == ':' ? parse_count(colon + 1, &moment->position) : NULL;
    if (!end || *end)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--at takes THREAD:POSITION, as in 1:48213, not '%s'", text);
    if (moment->thread >= info->thread_count)
        return zs_fail(error, ZS_ERR_NOT_FOUND,
                       "%s has no thread %" PRIu64 ": it has %" PRIu32 ", counted from 0",
                       recording->name, moment->thread, info->thread_count);
    uint64_t length = info->threads[moment->thread].instructions;
    if (moment->position >= length)
        return zs_fail(error, ZS_ERR_NOT_FOUND,
                       "thread %" PRIu64 " has no position %" PRIu64 ": it ran %" PRIu64
                       " instructions, counted from 0",
                       moment->thread, moment->position, length);
    return ZS_OK;
}

/* A PLT stub or the lazy binder, which runs in its caller's frame. */
static bool is_glue(const struct zs_recording *recording, const struct zs_frame *frame, uint32_t id)
{
    if (id == ZS_NO_INSN || recording->functions[id] == frame->function)
        return false;
    const char *name = zs_program_function(recording->program, recording->functions[id])->symbol;
    return !zs_name_is_cold_part(name) && !zs_name_is_made_up(name);
}

/* Each frame's tag is the latest instruction of its own code, since no stack is numbered yet. */
static int walk_to(const struct zs_recording *recording, struct zs_tracker *tracker,
                   struct moment *moment, struct zs_error *error)
{
    struct zs_run run;
    int status;
    while ((status = zs_walker_next(tracker->walker, &run)) > 0) {
        if (!run.count || !tracker->frames.count)
            continue;
        struct zs_frame *top = &tracker->frames.items[tracker->frames.count - 1];
        bool arrives = moment->position - run.position < run.count;
        moment->id =
            run.first + (arrives ? (uint32_t)(moment->position - run.position) : run.count - 1);
        if (!is_glue(recording, top, moment->id))
            top->tag = moment->id;
        moment->own_id = top->tag;
        if (top > tracker->frames.items && !top->resumed && is_glue(recording, top - 1, top->site))
            top->site = top[-1].tag;
        if (arrives)
            return tracker->table->out_of_memory ? zs_fail_memory(error) : ZS_OK;
    }
    return status < 0 ? status
                      : zs_fail(error, ZS_ERR_FORMAT, "the thread ends before its stated length");
}

static void show_frame(const struct zs_recording *recording, size_t depth,
                       const struct zs_frame *frame, uint32_t id, struct zs_result *result)
{
    static const char *const entries[] = {[ZS_CALL_PLAIN] = "",
                                          [ZS_CALL_TAIL] = "tail call",
                                          [ZS_CALL_SIGNAL] = "signal handler",
                                          [ZS_CALL_RESUMED] = "resumed"};
    struct zs_program *program = recording->program;
    bool known = id != ZS_NO_INSN;
    uint32_t module = known ? zs_recording_module(recording, id)
                            : zs_program_function(program, frame->function)->module;
    uint64_t address = known ? zs_recording_address(recording, id) : 0;
    struct zs_source_frame sources[ZS_SOURCE_MAX_FRAMES] = {
        {.function = zs_program_function(program, frame->function)->symbol}};
    size_t count = known ? zs_program_frames_at(program, module, address, sources) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *name = zs_program_module(program, module)->name;
        const char *place = zs_program_place(program, &sources[i]);
        zs_result_row(
            result, zs_count(depth), zs_text(name), known ? zs_address(address) : zs_null(),
            zs_text(zs_program_spell(program, sources[i].function)), zs_text(place ? place : name),
            zs_text(sources[i].file), place ? zs_integer(sources[i].line) : zs_null(),
            zs_integer((int64_t)frame->entered),
            zs_text(i + 1 < count ? "inlined" : entries[frame->kind]),
            zs_text(zs_program_statement(program, module, &sources[i])));
    }
}

static void show(const struct zs_recording *recording, struct zs_tracker *tracker,
                 const struct moment *moment, const struct zs_request *request)
{
    static const struct zs_column columns[] = {
        {"depth", ZS_HIDDEN}, {"module", ZS_HIDDEN}, {"address", NULL},   {"function", NULL},
        {NULL, "line"},       {"file", ZS_HIDDEN},   {"line", ZS_HIDDEN}, {"entered", "entered at"},
        {"event", NULL},      {"source", NULL}};
    struct zs_result *result = request->result;
    const struct zs_reader_thread *thread = &recording->info->threads[moment->thread];
    char text[ZS_DISASM_SIZE];
    zs_result_begin(result, ZS_EVIDENCE_EXACT, "Stack");
    zs_result_fact(result, "thread", NULL, zs_integer((int64_t)moment->thread));
    zs_result_fact(result, "thread_name", *thread->name ? NULL : ZS_HIDDEN, zs_text(thread->name));
    zs_result_fact(result, "position", NULL, zs_integer((int64_t)moment->position));
    zs_result_fact(result, "instruction", NULL,
                   zs_text(zs_recording_disassemble(recording, moment->id, text)));
    zs_result_fact(result, "stack", ZS_HIDDEN,
                   zs_text(zs_stack_table_text(tracker->table, recording->program,
                                               zs_tracker_stack(tracker))));
    size_t depth = tracker->frames.count, rows = zs_request_rows(request, depth, FRAMES_FOR_PEOPLE);
    zs_result_table(result, "frames", "Innermost first", columns, ZS_COUNT(columns));
    if (moment->own_id != moment->id)
        show_frame(recording, depth,
                   &(struct zs_frame){.function = recording->functions[moment->id],
                                      .entered = moment->position},
                   moment->id, result);
    for (uint32_t id = moment->own_id; rows > 0; rows--) {
        const struct zs_frame *frame = &tracker->frames.items[--depth];
        show_frame(recording, depth, frame, id, result);
        id = frame->site;
    }
    zs_result_close(result);
    if (thread->dropped || recording->info->function ||
        (tracker->frames.count && tracker->frames.items->kind == ZS_CALL_RESUMED &&
         !*recording->info->command))
        zs_result_note(result, "the stack lacks the calls that were made out of the trace's sight");
}

int zs_view_stack(const struct zs_traces *traces, struct zs_request *request,
                  struct zs_error *error)
{
    struct moment moment = {0};
    struct zs_cursor *cursor;
    ZS_TRY(parse_moment(traces->all, request->at, &moment, error));
    struct zs_stacks *stacks = zs_stacks_new(traces->all);
    if (!stacks)
        return zs_fail_memory(error);
    struct zs_stack_table table = {0};
    struct zs_tracker tracker = {0};
    int status = zs_cursor_open(traces->all->reader, (uint32_t)moment.thread, &cursor, error);
    if (status == ZS_OK)
        status = zs_tracker_open(&tracker, stacks, cursor, &table, error);
    if (status == ZS_OK)
        status = walk_to(traces->all, &tracker, &moment, error);
    if (status == ZS_OK)
        show(traces->all, &tracker, &moment, request);
    zs_tracker_close(&tracker);
    zs_stack_table_free(&table);
    zs_stacks_delete(stacks);
    return status;
}
