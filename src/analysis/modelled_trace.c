#include "analysis/modelled_trace.h"

#include "base/util.h"

/* Instructions to search, which takes a few seconds. */
#define SHARING_BUDGET UINT64_C(150000000)
/* A thread with a smaller share of the instructions is too idle to slow another. */
#define IDLE_SHARE 1e-4

static bool is_busy(const struct zs_trace_info *info, uint32_t thread)
{
    return (double)info->threads[thread].instructions > IDLE_SHARE * (double)info->instructions;
}

/* Whether a process has two busy threads. There are at most 1 / IDLE_SHARE of those. */
static bool may_share(const struct zs_trace_info *info)
{
    for (uint32_t first = 0; first < info->thread_count; first++)
        for (uint32_t other = 0; other < first && is_busy(info, first); other++)
            if (is_busy(info, other) &&
                info->threads[other].thread.pid == info->threads[first].thread.pid)
                return true;
    return false;
}

/* Under the tracer threads take fewer turns than they would natively, so a line that they only
 * happen to share goes by the hand-overs that were possible, as does an atomic variable. Other data
 * is passed on when the program says. Returns whether any thread had to take the line back. */
static bool rate(const struct zs_sharing *sharing, const struct zs_shared_line *line,
                 struct zs_contended_line *rated)
{
    double accesses = 0;
    for (size_t i = 0; i < line->sharer_count; i++)
        accesses += (double)zs_sharer_accesses(&sharing->sharers.items[line->first_sharer + i]);
    rated->atomic_chance = (double)line->possible / accesses;
    rated->chance =
        line->kind == ZS_SHARING_FALSE ? rated->atomic_chance : (double)line->handoffs / accesses;
    return zs_sharing_came_back(sharing, line);
}

static int find_contention(struct zs_modelled_trace *trace, struct zs_error *error)
{
    const struct zs_recording *recording = &trace->recording;
    struct zs_contention *contention = &trace->contention;
    contention->seen = may_share(recording->info) ? 0 : 1;
    if (contention->seen > 0 || !zs_recording_orders_threads(recording))
        return ZS_OK;
    ZS_TRY(zs_sharing_find(recording, &trace->query, SHARING_BUDGET, &trace->sharing, error));
    uint64_t searched = trace->sharing.instructions;
    contention->seen =
        searched < SHARING_BUDGET ? 1 : (double)searched / (double)recording->info->instructions;
    zs_vec_each (line, &trace->sharing.lines) {
        struct zs_contended_line rated = {0};
        if (rate(&trace->sharing, line, &rated)) {
            uint64_t *index = zs_map_insert(&contention->by_line, line->address / ZS_LINE_BYTES);
            if (!index)
                return zs_fail_memory(error);
            *index = contention->lines.count;
        } else {
            contention->uncounted += (double)line->handoffs / contention->seen;
        }
        if (!zs_vec_push(&contention->lines, rated))
            return zs_fail_memory(error);
    }
    return ZS_OK;
}

int zs_modelled_trace_open(struct zs_modelled_trace *trace, struct zs_reader *reader,
                           struct zs_error *error)
{
    struct zs_program *program = trace->recording.program = zs_program_new(&trace->query);
    if (!program)
        return zs_fail_memory(error);
    ZS_TRY(zs_recording_join(&trace->recording, "the trace", reader, program, error));
    return find_contention(trace, error);
}

void zs_modelled_trace_close(struct zs_modelled_trace *trace)
{
    struct zs_program *program = trace->recording.program;
    zs_model_free(&trace->model);
    zs_contention_free(&trace->contention);
    zs_sharing_free(&trace->sharing);
    zs_recording_free(&trace->recording);
    zs_program_delete(program);
}
