/* Each allocation, release, read and write of an address. */
#include "report/view/history.h"

#include <inttypes.h>

#include "analysis/crash.h"
#include "analysis/memory_facts.h"
#include "analysis/wrappers.h"
#include "base/util.h"
#include "report/view/stack_value.h"
#include "report/view/views.h"
#include "report/view/wording.h"

enum { ROWS_FOR_PEOPLE = 40, TEXT_SIZE = 256 };

struct spot {
    struct zs_source_frame frame;
    const char *module, *place; /* the module stands in for a place that is not known */
    uint64_t address;
};

static struct spot spot_of(const struct zs_recording *recording, const struct zs_history_row *row)
{
    struct zs_program *program = recording->program;
    uint32_t module = zs_recording_module(recording, row->id);
    struct spot spot = {.module = zs_program_module(program, module)->name,
                        .address = zs_recording_address(recording, row->id)};
    zs_own_frame_at(program, module, spot.address, &spot.frame);
    spot.place = zs_program_place(program, &spot.frame);
    spot.place = spot.place ? spot.place : spot.module;
    return spot;
}

static struct zs_value object_of(struct zs_history *history, const struct zs_recording *recording,
                                 const struct zs_history_row *row, uint64_t address)
{
    return zs_text(
        zs_object_name_at(&row->object, address, recording->program, &history->stacks.texts));
}

static void show_event(struct zs_history *history, const struct zs_recording *recording,
                       const struct zs_history_row *row, const char *key, const char *label,
                       struct zs_result *result)
{
    if (!row->count) {
        zs_result_fact(result, key, ZS_HIDDEN, zs_null());
        return;
    }
    struct spot spot = spot_of(recording, row);
    const char *name = recording->info->threads[row->moment.thread].name;
    const char *source = zs_program_statement(recording->program,
                                              zs_recording_module(recording, row->id), &spot.frame);
    zs_result_object(result, key, label);
    zs_result_fact(result, "action", row->action == ZS_ACTION_KERNEL_WRITE ? NULL : ZS_HIDDEN,
                   zs_text(zs_action_names[row->action]));
    zs_result_fact(result, "thread", NULL, zs_integer(row->moment.thread));
    zs_result_fact(result, "thread_name", *name ? NULL : ZS_HIDDEN, zs_text(name));
    zs_result_fact(result, "position", NULL, zs_integer((int64_t)row->position));
    zs_result_fact(result, "stack", NULL,
                   zs_stack_value(result, &history->stacks, recording->program, row->stack));
    zs_result_fact(result, "place", "line", zs_text(spot.place));
    zs_result_fact(result, "source", *source ? NULL : ZS_HIDDEN, zs_text(*source ? source : NULL));
    if (row == &history->last_write)
        zs_result_fact(result, "contested",
                       history->has_rival_write ? "another may have come later" : ZS_HIDDEN,
                       zs_toned(ZS_TONE_WARN, zs_flag(history->has_rival_write)));
    if (history->read.count && row != &history->read)
        zs_result_fact(result, "ordered", "known to precede the load", zs_flag(row->ordered));
    zs_result_close(result);
}

static void show_object(struct zs_history *history, const struct zs_recording *recording,
                        const struct zs_history_row *row, struct zs_result *result)
{
    const struct zs_object *object = &row->object;
    const char *allocated_at = zs_object_allocated_at(object, recording->program);
    zs_result_fact(result, "address", NULL, zs_address(row->target));
    zs_result_fact(result, "object", object->kind ? NULL : ZS_HIDDEN,
                   object_of(history, recording, row, row->target));
    zs_result_fact(result, "object_kind", object->kind ? "kind" : ZS_HIDDEN,
                   zs_text(zs_object_kind_names[object->kind]));
    zs_result_fact(result, "allocated_at", allocated_at ? NULL : ZS_HIDDEN, zs_text(allocated_at));
}

int zs_pointer_history_build(const struct zs_recording *recording, const struct zs_query *query,
                             const struct zs_fault *fault, struct zs_pointer_history *pointer,
                             struct zs_error *error)
{
    struct zs_history_target target;
    *pointer = (struct zs_pointer_history){0};
    ZS_TRY(zs_bad_pointer_follow(recording, fault, &target, &pointer->origin, error));
    ZS_TRY(zs_history_build(recording, query, &target, &pointer->history, error));
    const struct zs_trace_crash *signal = &fault->signal;
    if (pointer->origin != ZS_POINTER_LOADED || !signal->has_fault_address ||
        !zs_may_be_address(signal->fault_address))
        return ZS_OK;
    target = (struct zs_history_target){
        .space = target.space, .address = signal->fault_address, .size = 1};
    return zs_history_build(recording, query, &target, &pointer->pointee, error);
}

void zs_pointer_history_free(struct zs_pointer_history *pointer)
{
    zs_history_free(&pointer->history);
    zs_history_free(&pointer->pointee);
}

void zs_pointer_history_show(struct zs_pointer_history *pointer,
                             const struct zs_recording *recording, struct zs_result *result)
{
    static const struct {
        const char *word, *heading;
    } origins[] = {
        [ZS_POINTER_LOADED] = {"loaded", "The faulting pointer was loaded from"},
        [ZS_POINTER_COMPUTED] = {"computed", "The faulting address, which no recent load gave"},
        [ZS_POINTER_FREED] = {"freed", "The block that was being freed"},
    };
    struct zs_history *history = &pointer->history;
    zs_result_object(result, "pointer", origins[pointer->origin].heading);
    zs_result_fact(result, "origin", ZS_HIDDEN, zs_text(origins[pointer->origin].word));
    show_object(history, recording, &history->read, result);
    if (history->read.object.freed)
        zs_result_fact(result, "freed", "already freed", zs_toned(ZS_TONE_BAD, zs_flag(true)));
    if (pointer->origin == ZS_POINTER_LOADED && !history->last_write.count)
        zs_result_fact(result, NULL, "last written", zs_text("by nothing in the trace"));
    zs_result_close(result);
    if (pointer->origin == ZS_POINTER_LOADED)
        show_event(history, recording, &history->read, "load", "Loaded by", result);
    show_event(history, recording, &history->last_write, "last_writer", "Last writer", result);
    show_event(history, recording, &history->last_free, "last_free", "Last freed by", result);
    if (pointer->pointee.read.object.freed)
        show_event(&pointer->pointee, recording, &pointer->pointee.last_free, "pointee_free",
                   "What it points to was freed by", result);
}

void zs_pointer_history_suggest(const struct zs_request *request)
{
    const char *words[] = {"zenscope",  "report", request->query.inputs->path,
                           "--address", "crash",  NULL};
    char text[ZS_COMMAND_TEXT_SIZE];
    zs_result_line(request->result, ZS_TONE_PLAIN, "  %s   # all that happened to that memory",
                   zs_command_text(words, text));
}

static void show_row(struct zs_history *history, const struct zs_recording *recording,
                     const struct zs_history_row *row, struct zs_result *result)
{
    struct spot spot = spot_of(recording, row);
    bool after_free = row->after_free;
    char times[TEXT_SIZE] = "", action[TEXT_SIZE];
    if (row->count > 1 || row->in_loop)
        snprintf(times, sizeof times, "%sx%s", row->in_loop ? "| " : "", zs_grouped(row->count));
    snprintf(action, sizeof action, "%s%s", zs_action_names[row->action],
             after_free ? " after free" : "");
    zs_result_row(
        result, zs_integer(row->moment.thread),
        zs_text(recording->info->threads[row->moment.thread].name),
        zs_integer((int64_t)row->position), zs_text(zs_action_names[row->action]),
        zs_toned(after_free ? ZS_TONE_BAD : ZS_TONE_PLAIN, zs_text(action)), zs_count(row->count),
        zs_text(times), zs_integer((int64_t)row->first_position), zs_flag(row->in_loop),
        zs_flag(row->ordered), zs_toned(ZS_TONE_WARN, zs_text(row->ordered ? "" : "unordered")),
        zs_address(row->address), zs_count(row->size),
        object_of(history, recording, row, ZS_MAX(row->address, row->target)), zs_flag(after_free),
        zs_text(spot.module), zs_address(spot.address), zs_text(spot.place),
        zs_text(spot.frame.file), spot.frame.file ? zs_integer(spot.frame.line) : zs_null(),
        zs_stack_value(result, &history->stacks, recording->program, row->stack));
}

/* The newest rows are the ones to keep. */
static void show_rows(struct zs_history *history, const struct zs_recording *recording,
                      const struct zs_request *request)
{
    static const struct zs_column columns[] = {{"thread", NULL},
                                               {"thread_name", "name"},
                                               {"position", NULL},
                                               {"action", ZS_HIDDEN},
                                               {NULL, "action"},
                                               {"count", ZS_HIDDEN},
                                               {NULL, "times"},
                                               {"first_position", ZS_HIDDEN},
                                               {"in_loop", ZS_HIDDEN},
                                               {"ordered", ZS_HIDDEN},
                                               {NULL, "order"},
                                               {"data_address", ZS_HIDDEN},
                                               {"size", "bytes"},
                                               {"object", NULL},
                                               {"after_free", ZS_HIDDEN},
                                               {"module", ZS_HIDDEN},
                                               {"address", ZS_HIDDEN},
                                               {NULL, "line"},
                                               {"file", ZS_HIDDEN},
                                               {"line", ZS_HIDDEN},
                                               {"stack", NULL}};
    size_t all = history->rows.count, count = zs_request_rows(request, all, ROWS_FOR_PEOPLE);
    bool unordered = false, looped = false;
    zs_result_table(request->result, "history",
                    count < all ? "The last, oldest first" : "Oldest first", columns,
                    ZS_COUNT(columns));
    for (size_t i = all - count; i < all; i++) {
        show_row(history, recording, &history->rows.items[i], request->result);
        unordered |= !history->rows.items[i].ordered;
        looped |= history->rows.items[i].in_loop;
    }
    zs_result_close(request->result);
    if (unordered)
        zs_result_note(request->result,
                       "an unordered row is not known to follow the one above (in a loop: every "
                       "time), since no locked instruction or system call shows it");
    if (looped)
        zs_result_note(
            request->result,
            "the rows of a loop (|) took turns, and are in the order of their last times");
}

static void show(struct zs_pointer_history *pointer, bool of_crash,
                 const struct zs_recording *recording, const struct zs_request *request)
{
    static const char *const totals[ZS_ACTIONS] = {"reads", "writes", "kernel_writes",
                                                   "allocations", "frees"};
    struct zs_history *history = &pointer->history;
    zs_result_begin(request->result, ZS_EVIDENCE_EXACT, "History");
    if (!of_crash)
        show_object(history, recording, &history->rows.items[history->rows.count - 1],
                    request->result);
    for (size_t i = 0; i < ZS_ACTIONS; i++)
        zs_result_fact(request->result, totals[i], history->counts[i] ? NULL : ZS_HIDDEN,
                       zs_count(history->counts[i]));
    if (of_crash)
        zs_pointer_history_show(pointer, recording, request->result);
    show_rows(history, recording, request);
}

static int refuse_untouched(const struct zs_history *history, const struct zs_request *request,
                            struct zs_error *error)
{
    const struct zs_query *query = &request->query;
    const struct zs_remarks *reasons = &query->notes->reasons;
    bool filtered = query->function || query->module || query->sources.count || query->last ||
                    query->thread != ZS_ALL_THREADS;
    char text[TEXT_SIZE];
    snprintf(text, sizeof text, "%s", request->address);
    if (strcmp(text, "crash") == 0)
        snprintf(text, sizeof text, "the faulting address 0x%" PRIx64 ", which no recent load gave",
                 history->read.target);
    zs_error_set(error, ZS_ERR_NOT_FOUND, "nothing in the trace%s touched %s",
                 filtered ? " that passes the filters" : "", text);
    if (reasons->count)
        zs_error_advise(error, "%s", reasons->items[reasons->count - 1]);
    else
        zs_error_advise(
            error,
            "addresses change from run to run, and `--view memory --by object` lists this run's; "
            "the kernel's writes are known for common calls only");
    return ZS_ERR_NOT_FOUND;
}

static int follow_crash(const struct zs_recording *recording, const struct zs_query *query,
                        struct zs_pointer_history *pointer, struct zs_error *error)
{
    struct zs_trace_crash crash;
    struct zs_fault fault;
    int status = zs_recording_find_crash(recording, ZS_ALL_THREADS, &crash, error);
    if (status == ZS_OK)
        status = zs_recording_find_fault(recording, &crash, &fault, error);
    if (status == ZS_OK)
        status = zs_pointer_history_build(recording, query, &fault, pointer, error);
    if (status != ZS_ERR_NOT_FOUND || recording->info->fault_count == 0)
        return status;
    ZS_TRY(zs_recording_find_last_fault(recording, query->notes, &fault, error));
    return zs_pointer_history_build(recording, query, &fault, pointer, error);
}

static int build(const struct zs_recording *recording, const struct zs_request *request,
                 struct zs_pointer_history *pointer, struct zs_error *error)
{
    if (strcmp(request->address, "crash") == 0)
        return follow_crash(recording, &request->query, pointer, error);
    struct zs_history_target target;
    ZS_TRY(
        zs_history_target_parse(recording, request->address, request->query.notes, &target, error));
    return zs_history_build(recording, &request->query, &target, &pointer->history, error);
}

int zs_view_history(const struct zs_traces *traces, struct zs_request *request,
                    struct zs_error *error)
{
    struct zs_pointer_history pointer = {0};
    ZS_TRY(zs_recording_need_memory(traces->all, error));
    ZS_TRY(zs_recording_check_function(traces->all, error));
    int status = build(traces->all, request, &pointer, error);
    if (status == ZS_OK && pointer.history.rows.count == 0)
        status = refuse_untouched(&pointer.history, request, error);
    if (status == ZS_OK)
        show(&pointer, strcmp(request->address, "crash") == 0, traces->all, request);
    zs_pointer_history_free(&pointer);
    return status;
}
