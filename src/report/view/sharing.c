/* The cache lines that passed between threads, from a trace or from IBS samples. */
#include <inttypes.h>

#include "analysis/memory_facts.h"
#include "analysis/sharing_survey.h"
#include "analysis/wrappers.h"
#include "base/util.h"
#include "report/view/stack_value.h"
#include "report/view/views.h"

enum { LINES_FOR_PEOPLE = 12, DETAILS_FOR_PEOPLE = 3, SHARERS_FOR_PEOPLE = 8, TEXT_SIZE = 512 };

static const char *const kind_names[] = {[ZS_SHARING_FALSE] = "false", [ZS_SHARING_TRUE] = "true"};

struct shown {
    struct zs_sharing *sharing;
    struct zs_program *program;
    const struct zs_request *request;
    bool sampled;
};

/* "0-7,16-19". Returns `text`. */
static const char *spell_bytes(uint64_t bytes, char text[TEXT_SIZE])
{
    char *at = text;
    *at = '\0';
    while (bytes) {
        uint64_t rest = bytes & (bytes + (bytes & -bytes)); /* less its lowest run of ones */
        int first = __builtin_ctzll(bytes), count = __builtin_popcountll(bytes ^ rest);
        at += sprintf(at, "%s%d", at == text ? "" : ",", first);
        if (count > 1)
            at += sprintf(at, "-%d", first + count - 1);
        bytes = rest;
    }
    return text;
}

/* "1: 0-7; 2: 8-15", for as many threads as fit. */
static const char *spell_threads(const struct zs_sharer *sharers, size_t count,
                                 char text[TEXT_SIZE])
{
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        char bytes[TEXT_SIZE];
        size_t room = TEXT_SIZE - sizeof "; ..." - used;
        size_t size = (size_t)snprintf(
            text + used, room, "%s%" PRIu32 ": %s", i ? "; " : "", sharers[i].thread,
            spell_bytes(sharers[i].read_bytes | sharers[i].written_bytes, bytes));
        if (size >= room) {
            strcpy(text + used, "; ...");
            break;
        }
        used += size;
    }
    return text;
}

static struct zs_value stack_of(const struct shown *shown, uint32_t stack)
{
    return zs_stack_value(shown->request->result, &shown->sharing->stacks, shown->program, stack);
}

static const char *place_of(const struct shown *shown, const struct zs_sharer *sharer)
{
    struct zs_source_frame frame;
    zs_own_frame_at(shown->program, sharer->module, sharer->code, &frame);
    const char *place = zs_program_place(shown->program, &frame);
    return place ? place : zs_program_module(shown->program, sharer->module)->name;
}

static struct zs_value exactly(const struct shown *shown, uint64_t count)
{
    return shown->sampled ? zs_null() : zs_count(count);
}

static void show_lines(const struct shown *shown, size_t count)
{
    static const struct zs_column columns[] = {{"handoffs", "hand-overs"},
                                               {"possible_handoffs", "possible"},
                                               {"kind", NULL},
                                               {"threads", NULL},
                                               {"address", NULL},
                                               {"object", NULL},
                                               {"true_handoffs", ZS_HIDDEN},
                                               {"ordered_handoffs", ZS_HIDDEN},
                                               {"bytes", ZS_HIDDEN},
                                               {"place", "line"},
                                               {"stack", ZS_HIDDEN},
                                               {"other_object", ZS_HIDDEN},
                                               {"other_place", ZS_HIDDEN},
                                               {"other_stack", ZS_HIDDEN},
                                               {"allocated_by", ZS_HIDDEN}};
    struct zs_result *result = shown->request->result;
    zs_result_table(result, "lines", NULL, columns, ZS_COUNT(columns));
    for (size_t i = 0; i < count; i++) {
        const struct zs_shared_line *line = &shown->sharing->lines.items[i];
        const struct zs_sharer *one = &shown->sharing->sharers.items[line->first_sharer],
                               *other = one + 1;
        char bytes[TEXT_SIZE];
        zs_result_row(result, zs_count(line->handoffs), exactly(shown, line->possible),
                      zs_toned(line->kind == ZS_SHARING_FALSE ? ZS_TONE_BAD : ZS_TONE_PLAIN,
                               zs_text(kind_names[line->kind])),
                      zs_count(line->sharer_count), zs_address(line->address), zs_text(one->object),
                      zs_count(line->true_handoffs), exactly(shown, line->ordered),
                      zs_text(spell_threads(one, line->sharer_count, bytes)),
                      zs_text(place_of(shown, one)), stack_of(shown, one->stack),
                      zs_text(other->object), zs_text(place_of(shown, other)),
                      stack_of(shown, other->stack),
                      one->allocated_by ? stack_of(shown, one->allocated_by) : zs_null());
    }
    zs_result_close(result);
}

static const struct zs_column sharer_columns[] = {{"line_address", ZS_HIDDEN},
                                                  {"thread", NULL},
                                                  {"taken", ZS_HIDDEN},
                                                  {"lost", ZS_HIDDEN},
                                                  {"reads", NULL},
                                                  {"read_bytes", "of bytes"},
                                                  {"writes", NULL},
                                                  {"written_bytes", "of bytes"},
                                                  {"object", NULL},
                                                  {"object_kind", ZS_HIDDEN},
                                                  {"allocated_at", ZS_HIDDEN},
                                                  {"allocated_by", ZS_HIDDEN},
                                                  {"module", ZS_HIDDEN},
                                                  {"address", ZS_HIDDEN},
                                                  {"place", "line"},
                                                  {"stack", NULL}};

static void show_sharers(const struct shown *shown, const struct zs_shared_line *line, size_t most)
{
    for (size_t i = 0; i < ZS_MIN(line->sharer_count, most); i++) {
        const struct zs_sharer *sharer = &shown->sharing->sharers.items[line->first_sharer + i];
        char read[TEXT_SIZE], written[TEXT_SIZE];
        zs_result_row(
            shown->request->result, zs_address(line->address), zs_integer(sharer->thread),
            zs_count(sharer->taken), exactly(shown, sharer->lost), zs_count(sharer->reads),
            zs_text(spell_bytes(sharer->read_bytes, read)), zs_count(sharer->writes),
            zs_text(spell_bytes(sharer->written_bytes, written)), zs_text(sharer->object),
            zs_text(zs_object_kind_names[sharer->object_kind]), zs_text(sharer->allocated_at),
            sharer->allocated_by ? stack_of(shown, sharer->allocated_by) : zs_null(),
            zs_text(zs_program_module(shown->program, sharer->module)->name),
            zs_address(sharer->code), zs_text(place_of(shown, sharer)),
            stack_of(shown, sharer->stack));
    }
}

static void show_detail(const struct shown *shown, const struct zs_shared_line *line)
{
    struct zs_result *result = shown->request->result;
    const struct zs_sharer *first = &shown->sharing->sharers.items[line->first_sharer];
    char heading[TEXT_SIZE];
    int used = snprintf(heading, sizeof heading, "Line 0x%" PRIx64 ": %s sharing", line->address,
                        kind_names[line->kind]);
    if (first->allocated_at)
        snprintf(heading + used, sizeof heading - (size_t)used, ", in a block from %s",
                 first->allocated_at);
    zs_result_aside(result, NULL, heading, sharer_columns, ZS_COUNT(sharer_columns));
    show_sharers(shown, line, SHARERS_FOR_PEOPLE);
    zs_result_close(result);
    if (line->sharer_count > SHARERS_FOR_PEOPLE)
        zs_result_note(result, "a line shows its %d most involved threads; JSON has them all",
                       SHARERS_FOR_PEOPLE);
}

static void show(const struct shown *shown)
{
    const struct zs_sharing *sharing = shown->sharing;
    struct zs_result *result = shown->request->result;
    size_t count = zs_request_rows(shown->request, sharing->lines.count, LINES_FOR_PEOPLE);
    zs_result_fact(result, "accesses", NULL, zs_count(sharing->accesses));
    zs_result_fact(result, "shared_lines", NULL, zs_count(sharing->lines.count));
    zs_result_fact(result, "false_handoffs", "false hand-overs",
                   zs_count(sharing->handoffs[ZS_SHARING_FALSE]));
    zs_result_fact(result, "true_handoffs", "true hand-overs",
                   zs_count(sharing->handoffs[ZS_SHARING_TRUE]));
    if (!count)
        zs_result_note(result, shown->sampled ? "no sample caught a line on its way between threads"
                                              : "no cache line passed between threads");
    if (count || !zs_result_for_people(result))
        show_lines(shown, count);
    if (zs_result_for_people(result)) {
        for (size_t i = 0; i < (shown->request->top ? count : ZS_MIN(count, DETAILS_FOR_PEOPLE));
             i++)
            show_detail(shown, &sharing->lines.items[i]);
    } else if (!zs_request_is(shown->request, ZS_FORMAT_CSV)) {
        zs_result_aside(result, "sharers", "Each thread's part", sharer_columns,
                        ZS_COUNT(sharer_columns));
        for (size_t i = 0; i < count; i++)
            show_sharers(shown, &sharing->lines.items[i], SIZE_MAX);
        zs_result_close(result);
    }
}

static bool has_several_processes(const struct zs_trace_info *info)
{
    for (uint32_t thread = 1; thread < info->thread_count; thread++)
        if (info->threads[thread].thread.pid != info->threads->thread.pid)
            return true;
    return false;
}

int zs_view_sharing(const struct zs_traces *traces, struct zs_request *request,
                    struct zs_error *error)
{
    struct zs_sharing sharing;
    ZS_TRY(zs_recording_check_function(traces->all, error));
    int status = zs_sharing_find(traces->all, &request->query, 0, &sharing, error);
    if (status == ZS_OK) {
        zs_result_begin(request->result, ZS_EVIDENCE_EXACT,
                        "Cache lines that passed between threads");
        show(&(struct shown){&sharing, traces->program, request, false});
        zs_result_note(request->result,
                       "counts of hand-overs belong to this run's timing, which tracing changes; "
                       "between two readings of the clock, the order of threads is an estimate");
        if (has_several_processes(traces->all->info))
            zs_result_note(request->result,
                           "memory that processes share with each other is not followed");
        zs_recording_note_unseen(traces->all, &request->query, false);
    }
    zs_sharing_free(&sharing);
    return status;
}

int zs_survey_view_sharing(const struct zs_surveyed *surveyed, struct zs_request *request,
                           struct zs_error *error)
{
    struct zs_sharing sharing;
    int status = zs_sharing_of_survey(surveyed, &sharing, error);
    if (status == ZS_OK) {
        zs_result_begin(request->result, ZS_EVIDENCE_SAMPLED,
                        "Cache lines that passed between threads");
        show(&(struct shown){&sharing, surveyed->profile->program, request, true});
        zs_result_note(
            request->result,
            "counts of hand-overs are of samples, and belong to this run's timing; bytes "
            "that no sample caught can make true sharing look false");
    }
    zs_sharing_free(&sharing);
    return status;
}
