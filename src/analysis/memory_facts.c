#include "analysis/memory_facts.h"

const uint64_t *zs_recording_start(const struct zs_recording *recording, uint32_t space)
{
    const struct zs_trace_info *info = recording->info;
    for (size_t i = 0; i < info->annotation_count; i++)
        if (info->annotations[i].kind == ZS_ANNOTATION_START &&
            info->annotations[i].values[ZS_START_SPACE] == space)
            return info->annotations[i].values;
    return NULL;
}

int zs_recording_need_memory(const struct zs_recording *recording, struct zs_error *error)
{
    if (recording->info->memory)
        return ZS_OK;
    zs_error_set(error, ZS_ERR_FORMAT, "%s holds no data addresses", recording->name);
    zs_error_advise(error, "record it with `zenscope trace --memory`");
    return ZS_ERR_FORMAT;
}

int zs_recording_event_cursor(const struct zs_recording *recording, uint32_t thread, uint64_t last,
                              uint64_t events, struct zs_cursor **cursor, struct zs_error *error)
{
    struct zs_cursor *opened;
    *cursor = NULL;
    struct zs_recording whole = zs_recording_whole(recording);
    ZS_TRY(zs_recording_cursor(&whole, thread, last, &opened, error));
    int status = zs_cursor_add_events(opened, events, error);
    if (status == ZS_OK)
        *cursor = opened;
    else
        zs_cursor_close(opened);
    return status;
}

static bool lost_its_start(const struct zs_trace_info *info)
{
    for (uint32_t thread = 0; thread < info->thread_count; thread++)
        if (info->threads[thread].dropped)
            return true;
    return false;
}

static bool began_late(const struct zs_trace_info *info)
{
    if (info->version < 2 || info->thread_count == 0)
        return !*info->command;
    for (size_t i = 0; i < info->annotation_count; i++)
        if (info->annotations[i].kind == ZS_ANNOTATION_START &&
            info->annotations[i].values[ZS_START_KERNEL_STACK] ==
                info->threads->thread.stack_pointer)
            return false;
    return true;
}

void zs_recording_note_unseen(const struct zs_recording *recording, const struct zs_query *query,
                              bool from_allocation)
{
    const struct zs_trace_info *info = recording->info;
    if (lost_its_start(info))
        zs_note_incomplete(query->notes, "the history began before the ring's oldest instruction; "
                                         "earlier accesses and allocations are missing");
    else if (began_late(info) && !from_allocation)
        zs_note_incomplete(
            query->notes,
            "the history began before the tracer attached or began to record; earlier "
            "accesses and allocations are missing");
    if (info->function)
        zs_note(
            query->notes,
            "the trace holds only calls of %s; accesses and allocations outside them are missing",
            info->function);
    if (info->version < 2)
        zs_note_incomplete(query->notes,
                           "a trace of version 1 has no allocations, no writes by the "
                           "kernel and no order between threads");
}
