#include "engine/recompile/record_filter.h"

#include <string.h>

#include "engine/recompile/cache.h"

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

/* The output never overtakes the input: a record's markers take the place of its stack pointer. */
size_t zs_record_filter_in_place(struct zs_task *task, uint32_t *words, size_t count)
{
    struct zs_session *session = task->session;
    if (!zs_session_is_scoped(session) && !session->options->limit)
        return count;
    const struct zs_recompiler *recompiler = session->engine_state;
    const struct zs_record_shape *shapes = recompiler->shapes.items;
    const size_t id_count = recompiler->shapes.count;
    const size_t skipped = 1 + (recompiler->captures_sp ? VALUE_WORDS : 0);
    struct zs_memory *memory = &task->space->memory;
    uint64_t budget = session->budget;
    uint32_t *out = words;
    for (const uint32_t *at = words, *end = words + count; at < end;) {
        uint32_t id = *(const volatile uint32_t *)at;
        if (zs_word_is_event(id) && zs_word_event_size(id) <= (size_t)(end - at)) {
            if (zs_task_is_in_scope(task) && budget > 0)
                out = put_record(id, at + 1, zs_word_event_size(id) - 1, out);
            at += zs_word_event_size(id);
            continue;
        }
        if (id >= id_count || shapes[id].words > end - at) {
            zs_record_filter_report_damage(task);
            break;
        }
        const struct zs_record_shape *shape = &shapes[id];
        const uint32_t *values = at + skipped;
        if (skipped > 1) {
            uint64_t sp;
            memcpy(&sp, at + 1, sizeof sp);
            unsigned change = zs_scope_observe(&task->scope, memory, shape->landmark, sp);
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
            zs_session_spend_budget(session);
            return (size_t)(out - words);
        }
        budget -= shape->instructions;
        out = put_record(id, values, (size_t)(at - values), out);
    }
    session->budget = budget;
    return (size_t)(out - words);
}

void zs_record_filter(struct zs_task *task, uint32_t *words, size_t count)
{
    zs_writer_append(task->session->writer, task->thread, words,
                     zs_record_filter_in_place(task, words, count));
}

void zs_record_filter_settle(struct zs_task *task, uint64_t sp)
{
    uint32_t output[MAX_MARKERS];
    unsigned change = zs_scope_observe(&task->scope, &task->space->memory, ZS_LANDMARK_NONE, sp);
    size_t count = (size_t)(put_changes(task, change, task->session->budget, output) - output);
    zs_writer_append(task->session->writer, task->thread, output, count);
}
