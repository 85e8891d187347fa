#include "backend/recompile/sieve.h"

#include <string.h>

#include "backend/recompile/cache.h"

enum { VALUE_WORDS = 2, MAX_RECORD = 1 + VALUE_WORDS * ZS_PATH_MAX_INSNS * ZS_INSN_MAX_VALUES };
enum { OUTPUT_WORDS = 4 * MAX_RECORD, MAX_MARKERS = 2 };

void zs_sieve_report_damage(struct zs_task *task)
{
    zs_task_abandon(task, "overwritten", "wrote over the tracer's memory");
}

static uint32_t *put_changes(struct zs_task *task, unsigned change, uint32_t *out)
{
    struct zs_session *session = task->session;
    session->calls += (change & ZS_SCOPE_ENTERED) != 0;
    if ((change & ZS_SCOPE_LEFT) && session->budget > 0)
        *out++ = zs_marker_word(ZS_MARKER_LEAVE, 0);
    if ((change & ZS_SCOPE_ENTERED) && session->budget > 0)
        *out++ = zs_marker_word(ZS_MARKER_ENTER, 0);
    return out;
}

/* Copies the record of `id`, without the stack pointer. */
static inline uint32_t *put_record(const struct zs_record_shape *shapes, uint32_t id,
                                   const uint32_t *values, size_t skipped, uint32_t *out)
{
    *out++ = id;
    for (size_t i = skipped; i + 1 < shapes[id].words; i++)
        *out++ = values[i];
    return out;
}

void zs_sieve(struct zs_task *task, const uint32_t *words, size_t count)
{
    struct zs_session *session = task->session;
    if (!zs_sieve_is_needed(session)) {
        zs_writer_append(session->writer, task->thread, words, count);
        return;
    }
    const struct zs_recompiler *recompiler = session->engine_state;
    const struct zs_record_shape *shapes = recompiler->shapes.items;
    const size_t id_count = recompiler->shapes.count,
                 skipped = recompiler->captures_sp ? VALUE_WORDS : 0;
    uint32_t output[OUTPUT_WORDS], *out = output;
    for (const uint32_t *end = words + count; words < end;) {
        uint32_t id = *(const volatile uint32_t *)words;
        if (id >= id_count || shapes[id].words > end - words) {
            zs_sieve_report_damage(task);
            break;
        }
        struct zs_record_shape shape = shapes[id];
        const uint32_t *values = words + 1;
        words += shape.words;
        if (skipped) {
            uint64_t sp;
            memcpy(&sp, values, sizeof sp);
            unsigned change =
                zs_scope_observe(&task->scope, &task->space->memory, shape.landmark, sp);
            task->scope.last_flow = shape.flow;
            if (change)
                out = put_changes(task, change, out);
        }
        if (!skipped || task->scope.active) {
            if (shape.instructions > session->budget) {
                if (session->budget > 0)
                    out = put_record(shapes, id - (uint32_t)(shape.instructions - session->budget),
                                     values, skipped, out);
                zs_session_spend_budget(session);
                break;
            }
            session->budget -= shape.instructions;
            out = put_record(shapes, id, values, skipped, out);
        }
        if (out > output + (OUTPUT_WORDS - MAX_RECORD - MAX_MARKERS)) {
            zs_writer_append(session->writer, task->thread, output, (size_t)(out - output));
            out = output;
        }
    }
    zs_writer_append(session->writer, task->thread, output, (size_t)(out - output));
}

void zs_sieve_settle(struct zs_task *task, uint64_t sp)
{
    uint32_t output[MAX_MARKERS];
    unsigned change = zs_scope_observe(&task->scope, &task->space->memory, ZS_LANDMARK_NONE, sp);
    size_t count = (size_t)(put_changes(task, change, output) - output);
    zs_writer_append(task->session->writer, task->thread, output, count);
}
