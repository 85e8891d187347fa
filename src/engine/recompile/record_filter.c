#include "engine/recompile/record_filter.h"

#include <string.h>

#include "engine/recompile/cache.h"
#include "engine/recompile/stamps_layout.h"
#include "follow/switches.h"
#include "trace/vector.h"

/* The output never overtakes the input: markers take the place of some of an event's values. */
struct filter {
    struct zs_task *task;
    const uint32_t *at, *end;
    uint32_t *out;
    uint64_t budget;
    bool is_spent;
};

void zs_record_filter_report_damage(struct zs_task *task)
{
    zs_task_abandon(task, "overwritten", "wrote over the tracer's memory");
}

static void put(struct filter *filter, const void *words, size_t count)
{
    if (filter->budget == 0)
        return;
    if (filter->out != words)
        memmove(filter->out, words, count * sizeof *filter->out);
    filter->out += count;
}

static void put_word(struct filter *filter, uint32_t word)
{
    put(filter, &word, 1);
}

static void put_time(struct filter *filter, uint64_t time)
{
    put_word(filter, zs_event_word(ZS_EVENT_TIME, 1));
    put(filter, &time, sizeof time / sizeof *filter->out);
}

static void take_place(struct filter *filter, uint32_t header)
{
    struct zs_task *task = filter->task;
    struct {
        uint64_t time, sp;
    } place;
    memcpy(&place, filter->at + 1, sizeof place);
    if (header == ZS_HEADER_ENTERED && zs_scope_enter(&task->scope, place.sp)) {
        task->session->calls++;
        put_word(filter, zs_marker_word(ZS_MARKER_ENTER, 0));
        put_time(filter, place.time);
    }
    if (header == ZS_HEADER_ROSE && zs_scope_return(&task->scope, &task->space->memory, place.sp)) {
        put_time(filter, place.time);
        put_word(filter, zs_marker_word(ZS_MARKER_LEAVE, 0));
    }
}

/* Returns its sequence if it has to wait. */
static uint64_t take_switch(struct filter *filter, uint64_t horizon)
{
    struct zs_switch change;
    memcpy(&change, filter->at + 1, sizeof change);
    if (change.sequence >= horizon && change.sequence != 0)
        return change.sequence;
    bool left;
    unsigned values = zs_task_switch(filter->task, &change, &left);
    /* With a chosen function the time follows, and belongs before a call pauses, goes on or ends.
     */
    const size_t time_size = zs_word_event_size(ZS_HEADER_TIME);
    const uint32_t *stamp =
        filter->at + zs_word_event_size(zs_event_word(ZS_EVENT_STACK, ZS_SWITCH_VALUES));
    if (zs_session_is_scoped(filter->task->session) && (size_t)(filter->end - stamp) >= time_size) {
        if (left || values)
            put(filter, stamp, time_size);
        filter->at += time_size;
    }
    if (left)
        put_word(filter, zs_marker_word(ZS_MARKER_LEAVE, 0));
    if (values) {
        put_word(filter, zs_event_word(ZS_EVENT_STACK, values));
        put(filter, &change, values * sizeof(uint64_t) / sizeof *filter->out);
    }
    return 0;
}

/* Returns as take_switch() does. */
static uint64_t take_event(struct filter *filter, uint32_t header, uint64_t horizon)
{
    if (header == zs_event_word(ZS_EVENT_STACK, ZS_SWITCH_VALUES)) {
        uint64_t awaited = take_switch(filter, horizon);
        if (awaited)
            return awaited;
    } else if (header == ZS_HEADER_ENTERED || header == ZS_HEADER_ROSE) {
        take_place(filter, header);
    } else if (zs_task_is_in_scope(filter->task) ||
               zs_event_outlasts_scope(header, filter->at + 1)) {
        put(filter, filter->at, zs_word_event_size(header));
    }
    filter->at += zs_word_event_size(header);
    return 0;
}

/* Finds the end of the records that come next, and spends the budget on them if they count. Returns
 * NULL at a bad word. */
static const uint32_t *walk_records(struct filter *filter, bool counts)
{
    const struct zs_recompiler *recompiler = filter->task->session->engine_state;
    const struct zs_record_shape *shapes = recompiler->shapes.items;
    uint64_t budget = counts ? filter->budget : UINT64_MAX;
    const uint32_t *at = filter->at;
    for (uint32_t id; at < filter->end && !zs_word_is_event(id = *(const volatile uint32_t *)at);) {
        if (id >= recompiler->shapes.count || shapes[id].words > filter->end - at)
            return NULL;
        if (shapes[id].instructions <= budget) {
            budget -= shapes[id].instructions;
            at += shapes[id].words;
            continue;
        }
        put(filter, filter->at, (size_t)(at - filter->at));
        id -= (uint32_t)(shapes[id].instructions - budget);
        if (budget > 0) {
            put_word(filter, id);
            put(filter, at + 1, shapes[id].words - 1U);
        }
        filter->is_spent = true;
        filter->budget = 0;
        return filter->end;
    }
    if (counts) {
        put(filter, filter->at, (size_t)(at - filter->at));
        filter->budget = budget;
    }
    return at;
}

/* False at a bad word. */
static bool take_records(struct filter *filter)
{
    const struct zs_record_options *options = filter->task->session->options;
    bool is_in_scope = zs_task_is_in_scope(filter->task);
    const uint32_t *end;
    if (options->memory || (options->limit && is_in_scope)) {
        end = walk_records(filter, is_in_scope);
    } else {
        end = filter->at + zs_words_before_event(filter->at, (size_t)(filter->end - filter->at));
        if (is_in_scope)
            put(filter, filter->at, (size_t)(end - filter->at));
    }
    if (!end || end == filter->at)
        return false;
    filter->at = end;
    return true;
}

uint64_t zs_record_filter_advance(struct zs_task *task, uint32_t *words, size_t count,
                                  struct zs_filter_pass *pass)
{
    struct zs_session *session = task->session;
    if (!zs_session_is_scoped(session) && !session->options->limit) {
        pass->read = pass->kept = count;
        return 0;
    }
    struct filter filter = {.task = task,
                            .at = words + pass->read,
                            .end = words + count,
                            .out = words + pass->kept,
                            .budget = session->budget};
    uint64_t awaited = 0;
    while (filter.at < filter.end && !awaited) {
        uint32_t word = *(const volatile uint32_t *)filter.at;
        if (zs_word_is_event(word) &&
            zs_word_event_size(word) <= (size_t)(filter.end - filter.at)) {
            awaited = take_event(&filter, word, pass->horizon);
        } else if (!take_records(&filter)) {
            zs_record_filter_report_damage(task);
            filter.at = filter.end;
        }
    }
    session->budget = filter.budget;
    if (filter.is_spent)
        zs_session_spend_budget(session);
    pass->read = (size_t)(filter.at - words);
    pass->kept = (size_t)(filter.out - words);
    return awaited;
}

void zs_record_filter(struct zs_task *task, uint32_t *words, size_t count)
{
    struct zs_filter_pass pass = {.horizon = UINT64_MAX};
    zs_record_filter_advance(task, words, count, &pass);
    zs_writer_append(task->session->writer, task->thread, words, pass.kept);
}

void zs_record_filter_tell_thread(const struct zs_task *task, const struct zs_window *block)
{
    const struct zs_scope *scope = &task->scope;
    *zs_field(block, ZS_BLOCK_NOT_CEILING) = ~(scope->active ? scope->entry_sp : ZS_NO_CEILING);
    *zs_field(block, ZS_BLOCK_NOT_NESTED) = ~(scope->active ? scope->entry_sp : 0);
    *zs_field(block, ZS_BLOCK_ENTRY_SP) = scope->active ? scope->entry_sp : 0;
    *zs_field(block, ZS_BLOCK_OUTER_CEILING) = ZS_NO_CEILING;
    *zs_word(block, ZS_BLOCK_PLACE_HEADER) = 0;
}

void zs_record_filter_settle(struct zs_task *task, uint64_t sp)
{
    struct zs_writer *writer = task->session->writer;
    uint32_t marker = zs_marker_word(ZS_MARKER_LEAVE, 0);
    if (!zs_scope_return(&task->scope, &task->space->memory, sp) || task->session->budget == 0)
        return;
    uint64_t now = zs_clock_now(&task->session->clock);
    zs_writer_add_event(writer, task->thread, ZS_EVENT_TIME, &now, 1);
    zs_writer_append(writer, task->thread, &marker, 1);
}
