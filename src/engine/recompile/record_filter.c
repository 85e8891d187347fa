#include "engine/recompile/record_filter.h"

#include <string.h>

#include "engine/recompile/cache.h"
#include "follow/switches.h"

enum { VALUE_WORDS = 2, MAX_MARKERS = 2 };

void zs_record_filter_report_damage(struct zs_task *task)
{
    zs_task_abandon(task, "overwritten", "wrote over the tracer's memory");
}

static uint32_t *put_changes(struct zs_task *task, unsigned change, uint64_t budget, uint32_t *out)
{
    task->session->calls += (change & ZS_SCOPE_ENTERED) != 0;
    if ((change & ZS_SCOPE_LEFT) && budget > 0)
        *out++ = zs_marker_word(ZS_MARKER_LEAVE, 0);
    if ((change & ZS_SCOPE_ENTERED) && budget > 0)
        *out++ = zs_marker_word(ZS_MARKER_ENTER, 0);
    return out;
}

/* Moves a record's values down. They may overlap where they go. */
static inline uint32_t *put_record(uint32_t id, const uint32_t *values, size_t words, uint32_t *out)
{
    *out++ = id;
    for (const uint32_t *end = values + words; values < end;
         values += VALUE_WORDS, out += VALUE_WORDS) {
        uint64_t value;
        memcpy(&value, values, sizeof value);
        memcpy(out, &value, sizeof value);
    }
    return out;
}

static uint32_t *put_switch(struct zs_task *task, struct zs_switch change, uint64_t budget,
                            uint32_t *out)
{
    bool left;
    unsigned values = zs_task_switch(task, &change, &left);
    out = put_changes(task, left ? ZS_SCOPE_LEFT : 0, budget, out);
    if (!values || budget == 0)
        return out;
    *out++ = zs_event_word(ZS_EVENT_STACK, values);
    return mempcpy(out, &change, values * sizeof(uint64_t));
}

/* The output never overtakes the input: a record's markers take the place of its stack pointer, and
 * those of a switch that of its owner. */
uint64_t zs_record_filter_advance(struct zs_task *task, uint32_t *words, size_t count,
                                  struct zs_filter_pass *pass)
{
    struct zs_session *session = task->session;
    if (!zs_session_is_scoped(session) && !session->options->limit) {
        pass->read = pass->kept = count;
        return 0;
    }
    const struct zs_recompiler *recompiler = session->engine_state;
    const struct zs_record_shape *shapes = recompiler->shapes.items;
    const size_t id_count = recompiler->shapes.count;
    const size_t skipped = 1 + (recompiler->captures_sp ? VALUE_WORDS : 0);
    const uint32_t *at = words + pass->read, *end = words + count;
    uint32_t *out = words + pass->kept;
    uint64_t budget = session->budget, awaited = 0;
    bool is_spent = false;
    while (at < end) {
        uint32_t id = *(const volatile uint32_t *)at;
        if (zs_word_is_event(id) && zs_word_event_size(id) <= (size_t)(end - at)) {
            if (id == zs_event_word(ZS_EVENT_STACK, ZS_SWITCH_VALUES)) {
                struct zs_switch change;
                memcpy(&change, at + 1, sizeof change);
                if (change.sequence >= pass->horizon && (awaited = change.sequence))
                    break;
                out = put_switch(task, change, budget, out);
            } else if (budget > 0 &&
                       (zs_task_is_in_scope(task) || zs_event_outlasts_scope(id, at + 1))) {
                out = put_record(id, at + 1, zs_word_event_size(id) - 1, out);
            }
            at += zs_word_event_size(id);
            continue;
        }
        if (id >= id_count || shapes[id].words > end - at) {
            zs_record_filter_report_damage(task);
            at = end;
            break;
        }
        const struct zs_record_shape *shape = &shapes[id];
        const uint32_t *values = at + skipped;
        if (skipped > 1) {
            uint64_t sp;
            memcpy(&sp, at + 1, sizeof sp);
            unsigned change =
                zs_scope_observe(&task->scope, &task->space->memory, shape->landmark, sp);
            task->scope.last_flow = shape->flow;
            if (change)
                out = put_changes(task, change, budget, out);
        }
        at += shape->words;
        if (skipped > 1 && !task->scope.active)
            continue;
        if (shape->instructions > budget) {
            id -= (uint32_t)(shape->instructions - budget);
            if (budget > 0)
                out = put_record(id, values, shapes[id].words - skipped, out);
            is_spent = true;
            at = end;
            break;
        }
        budget -= shape->instructions;
        out = put_record(id, values, (size_t)(at - values), out);
    }
    session->budget = budget;
    if (is_spent)
        zs_session_spend_budget(session);
    pass->read = (size_t)(at - words);
    pass->kept = (size_t)(out - words);
    return awaited;
}

void zs_record_filter(struct zs_task *task, uint32_t *words, size_t count)
{
    struct zs_filter_pass pass = {.horizon = UINT64_MAX};
    zs_record_filter_advance(task, words, count, &pass);
    zs_writer_append(task->session->writer, task->thread, words, pass.kept);
}

void zs_record_filter_settle(struct zs_task *task, uint64_t sp)
{
    uint32_t output[MAX_MARKERS];
    unsigned change = zs_scope_observe(&task->scope, &task->space->memory, ZS_LANDMARK_NONE, sp);
    size_t count = (size_t)(put_changes(task, change, task->session->budget, output) - output);
    zs_writer_append(task->session->writer, task->thread, output, count);
}
