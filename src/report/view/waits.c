/* Where threads waited, and who woke them. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analysis/waits.h"
#include "base/util.h"
#include "report/view/stack_value.h"
#include "report/view/views.h"
#include "report/view/wording.h"

enum { ROWS_FOR_PEOPLE = 15, FRAMES_FOR_PEOPLE = 6, LOCK_TEXT_SIZE = 512 };

static const char *lock_of(const struct zs_recording *recording, const struct zs_wait *wait,
                           char text[LOCK_TEXT_SIZE])
{
    if (!wait->lock)
        return "";
    uint64_t offset = 0;
    const struct zs_symbol *variable = zs_wait_lock(wait, recording, &offset);
    const char *name = variable ? zs_program_spell(recording->program, variable->name) : NULL;
    const char *others = wait->has_other_locks ? " and others" : "";
    if (!name)
        snprintf(text, LOCK_TEXT_SIZE, "0x%" PRIx64 "%s", wait->lock, others);
    else if (offset)
        snprintf(text, LOCK_TEXT_SIZE, "%s+0x%" PRIx64 "%s", name, offset, others);
    else
        snprintf(text, LOCK_TEXT_SIZE, "%s%s", name, others);
    return text;
}

/* People get the inner end of a long stack, unless they ask for full names. */
static const char *stack_text(const struct zs_recording *recording, struct zs_waits *waits,
                              uint32_t stack, const struct zs_request *request)
{
    const char *whole = zs_stack_table_text(&waits->stacks, recording->program, stack);
    const char *cut = zs_stack_inner_end(whole, FRAMES_FOR_PEOPLE);
    if (!cut || request->full_names || !zs_result_for_people(request->result))
        return whole;
    const char *inner = zs_intern_format(&waits->stacks.texts, "...%s", cut);
    return inner ? inner : whole;
}

static void show_wait(const struct zs_recording *recording, struct zs_waits *waits,
                      const struct zs_wait *wait, const struct zs_request *request)
{
    struct zs_result *result = request->result;
    char syscall[ZS_ACTIVITY_NAME_SIZE], lock[LOCK_TEXT_SIZE];
    bool has_waker = wait->waker_stack != ZS_NO_WAKER;
    const char *waker = has_waker ? stack_text(recording, waits, wait->waker_stack, request) : "";
    zs_result_row(result, zs_duration(result, wait->wall_ns), zs_count(wait->count),
                  zs_duration(result, wait->longest_ns), zs_integer(wait->thread),
                  zs_text(zs_activity_name(ZS_IN_SYSCALL, wait->syscall, syscall)),
                  zs_text(lock_of(recording, wait, lock)),
                  zs_text(stack_text(recording, waits, wait->stack, request)), zs_text(waker),
                  has_waker ? zs_integer(wait->waker_thread) : zs_null());
    /* Two stacks are too wide for one line. */
    if (has_waker && zs_result_for_people(result)) {
        char line[sizeof "woken by thread 4294967295"];
        snprintf(line, sizeof line, "by thread %" PRIu32, wait->waker_thread);
        struct zs_value blank = zs_text("");
        zs_result_row(result, blank, blank, blank, blank, zs_toned(ZS_TONE_DIM, zs_text("  woken")),
                      zs_toned(ZS_TONE_DIM, zs_text(line)), zs_text(waker), blank, blank);
    }
    if (has_waker && !*waker)
        zs_result_note(result,
                       "a waker with no stack was outside %s; a trace without --function has it",
                       recording->info->function ? recording->info->function : "the trace");
}

static void show_waits(const struct zs_recording *recording, struct zs_waits *waits,
                       const struct zs_request *request)
{
    static const struct zs_column columns[] = {
        {"wall_ns", "wall"}, {.key = "count"},        {"longest_ns", "longest"},
        {.key = "thread"},   {.key = "syscall"},      {.key = "lock"},
        {.key = "stack"},    {"woken_by", ZS_HIDDEN}, {"woken_by_thread", ZS_HIDDEN},
    };
    struct zs_result *result = request->result;
    zs_result_begin(result, ZS_EVIDENCE_EXACT, "Waits");
    zs_result_fact(result, "syscall_ns", "in system calls",
                   zs_duration(result, waits->ns[ZS_IN_SYSCALL]));
    zs_result_fact(result, "preempted_ns", "preempted",
                   zs_duration(result, waits->ns[ZS_PREEMPTED] + waits->ns[ZS_STOPPED]));
    zs_result_fact(result, "computing_ns", "computing, traced",
                   zs_duration(result, waits->ns[ZS_COMPUTING]));
    zs_result_fact(result, "tracer_ns", "tracer's pauses",
                   zs_duration(result, waits->ns[ZS_PAUSED]));
    size_t rows = zs_request_rows(request, waits->all.count, ROWS_FOR_PEOPLE);
    zs_result_table(result, "waits", NULL, columns, ZS_COUNT(columns));
    for (size_t i = 0; i < rows; i++)
        show_wait(recording, waits, &waits->all.items[i], request);
    zs_result_close(result);
}

int zs_view_waits(const struct zs_traces *traces, struct zs_request *request,
                  struct zs_error *error)
{
    ZS_TRY(zs_recording_check_clock(traces->all, &request->query, "--view waits", error));
    struct zs_waits waits;
    int status = zs_waits_find(&waits, traces->all, &request->query, error);
    if (status == ZS_OK)
        status = zs_program_check_function(traces->program, error);
    if (status == ZS_OK)
        show_waits(traces->all, &waits, request);
    zs_waits_free(&waits);
    return status;
}
