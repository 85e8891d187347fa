#include "model/model.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/util.h"
#include "base/vec.h"
#include "model/pipeline.h"

enum {
    DEFAULT_BUDGET = 12000000,
    MOST_LEAD = 4000000,
    WINDOWS = 192,
    WARMING = 4,    /* instructions before a window, for each one in it */
    FILLING = 4096, /* of those, the last are run in full but not counted, to fill the queues */
};

/* A status: the windows so far took for cached what cannot have been. */
enum { OVERFLOWS = 1 };

struct replay {
    const struct zs_reader *reader;
    const struct zs_trace_info *info;
    const struct zs_model_options *options;
    struct zs_model *model;
    struct zs_pipeline *pipeline;

    /* The ranges are laid end to end, and a position counts along all of them. */
    ZS_VEC(struct zs_thread_range) ranges;
    uint64_t lead; /* instructions at their start that only warm the model */
    const struct zs_thread_range *range;
    uint64_t range_start, position;
    uint64_t resumed; /* where the last gap between windows ended */
    bool overflows;   /* as in struct zs_hierarchy, from the start */
    struct zs_cursor *cursor;
    struct zs_run run; /* what is left of the cursor's latest */

    /* Where a branch went shows only in the next run, so it waits here. */
    bool waiting, waiting_timed;
    struct zs_step branch;
    struct zs_access branch_accesses[ZS_ACCESS_MAX];
};

static bool add_range(struct replay *replay, uint32_t thread, uint64_t start, uint64_t end)
{
    return zs_vec_push(&replay->ranges, (struct zs_thread_range){thread, start, end});
}

/* False when out of memory. */
static bool choose_ranges(struct replay *replay)
{
    const struct zs_model_options *options = replay->options;
    bool fits = true;
    for (size_t i = 0; i < options->range_count; i++) {
        struct zs_thread_range range = options->ranges[i];
        if (options->thread != ZS_ALL_THREADS && options->thread != range.thread)
            continue;
        if (replay->ranges.count == 0)
            range.start -= replay->lead = ZS_MIN(range.start, (uint64_t)MOST_LEAD);
        fits &= add_range(replay, range.thread, range.start, range.end);
    }
    for (uint32_t thread = 0; !options->range_count && thread < replay->info->thread_count;
         thread++) {
        uint64_t end = replay->info->threads[thread].instructions;
        if (options->thread == ZS_ALL_THREADS || options->thread == thread)
            fits &= add_range(replay, thread, options->last ? end - ZS_MIN(end, options->last) : 0,
                              end);
    }
    return fits;
}

static uint64_t range_end(const struct replay *replay)
{
    return replay->range_start + replay->range->end - replay->range->start;
}

static void feed(struct replay *replay, const struct zs_step *step, bool timed)
{
    if (timed)
        zs_pipeline_run(replay->pipeline, step);
    else
        zs_pipeline_warm(replay->pipeline, step);
}

/* With nothing known of what follows it, a branch counts as a plain instruction. */
static void release_branch(struct replay *replay, const struct zs_trace_insn *next)
{
    if (!replay->waiting)
        return;
    replay->waiting = false;
    if (next)
        replay->branch.next = next->address;
    else
        replay->branch.flow = ZS_FLOW_NEXT;
    feed(replay, &replay->branch, replay->waiting_timed);
}

static int seek(struct replay *replay, uint64_t position, struct zs_error *error)
{
    release_branch(replay, NULL);
    while (position >= range_end(replay)) {
        replay->range_start = range_end(replay);
        replay->range++;
        zs_cursor_close(replay->cursor);
        replay->cursor = NULL;
    }
    if (!replay->cursor)
        ZS_TRY(zs_cursor_open(replay->reader, replay->range->thread, &replay->cursor, error));
    replay->position = position;
    replay->run.count = 0;
    return zs_cursor_seek(replay->cursor, replay->range->start + position - replay->range_start,
                          error);
}

static int next_run(struct replay *replay, struct zs_error *error)
{
    while (replay->run.count == 0) {
        if (replay->position == range_end(replay))
            ZS_TRY(seek(replay, replay->position, error));
        int status = zs_cursor_next(replay->cursor, &replay->run, error);
        ZS_TRY(status);
        if (status == 0)
            return zs_fail(error, ZS_ERR_FORMAT, "the trace holds fewer instructions than it says");
        replay->run.count =
            (uint32_t)ZS_MIN(replay->run.count, range_end(replay) - replay->position);
        release_branch(replay, replay->run.count ? &replay->info->insns[replay->run.first] : NULL);
    }
    return ZS_OK;
}

static void play_run(struct replay *replay, uint32_t count, bool timed, double weight)
{
    struct zs_access accesses[ZS_ACCESS_MAX];
    struct zs_step step = {.weight = weight};
    uint32_t last = replay->run.first + replay->run.count - 1;
    for (uint32_t id = replay->run.first; id < replay->run.first + count; id++) {
        const struct zs_trace_insn *insn = &replay->info->insns[id];
        struct zs_model_site *site = &replay->model->sites[id];
        if (!site->op.slots)
            zs_op_decode(zs_trace_insn_bytes(replay->info, id), insn->length, &site->op);
        bool waits = id == last && zs_flow_is_branch(insn->flow);
        struct zs_access *into = waits ? replay->branch_accesses : accesses;
        step.op = &site->op;
        step.counts = &site->counts;
        step.address = insn->address;
        step.next = id == last ? insn->address + insn->length : insn[1].address;
        step.length = insn->length;
        step.flow = insn->flow;
        step.accesses = into;
        step.access_count =
            site->op.traits & ZS_OP_MEMORY ? zs_cursor_accesses(replay->cursor, id, into) : 0;
        if (waits) {
            replay->branch = step;
            replay->waiting = true;
            replay->waiting_timed = timed;
        } else {
            feed(replay, &step, timed);
        }
    }
    replay->run.first += count;
    replay->run.count -= count;
    replay->position += count;
}

static int play(struct replay *replay, uint64_t until, bool timed, double weight,
                struct zs_error *error)
{
    while (replay->position < until) {
        ZS_TRY(next_run(replay, error));
        play_run(replay, (uint32_t)ZS_MIN(replay->run.count, until - replay->position), timed,
                 weight);
    }
    return ZS_OK;
}

/* Times `length` instructions from `start`, and returns their cycles in `*cycles`. */
static int play_window(struct replay *replay, uint64_t start, uint64_t length, double weight,
                       double *cycles, struct zs_error *error)
{
    uint64_t warming = ZS_MIN(start - replay->position, WARMING * length);
    uint64_t skipped = start - warming - replay->position;
    if (skipped && replay->position) {
        zs_hierarchy_skip(zs_pipeline_hierarchy(replay->pipeline),
                          (double)skipped / (double)(replay->position - replay->resumed));
        replay->resumed = start - warming;
    }
    if (skipped || !replay->cursor)
        ZS_TRY(seek(replay, start - warming, error));
    ZS_TRY(play(replay, start - ZS_MIN(warming, FILLING), false, 0, error));
    ZS_TRY(play(replay, start, true, 0, error));
    double before = zs_pipeline_now(replay->pipeline);
    ZS_TRY(play(replay, start + length, true, weight, error));
    *cycles = zs_pipeline_now(replay->pipeline) - before;
    return ZS_OK;
}

/* One window at a random place in each of equal parts, so that no period of the program can hide
 * from them. The variance comes from the differences between neighbours. */
static int play_windows(struct replay *replay, struct zs_error *error)
{
    const struct zs_model_options *options = replay->options;
    struct zs_model *model = replay->model;
    uint64_t budget = options->budget ? options->budget : DEFAULT_BUDGET, seed = 1;
    uint64_t parts = ZS_MIN(WINDOWS, ZS_MIN(model->instructions, budget));
    bool whole = model->instructions <= budget;
    double sum = 0, squares = 0, previous = 0;
    if (replay->lead) {
        ZS_TRY(seek(replay, 0, error));
        ZS_TRY(play(replay, replay->lead, false, 0, error));
    }
    for (uint64_t i = 0, start = 0; i < parts; i++) {
        if (options->stop && *options->stop)
            return zs_fail(error, ZS_ERR_STATE, "interrupted");
        uint64_t size = (model->instructions - start) / (parts - i);
        uint64_t length = whole ? size : budget / parts;
        double weight = (double)size / (double)length, cycles;
        ZS_TRY(play_window(replay, replay->lead + start + zs_random(&seed) % (size - length + 1),
                           length, weight, &cycles, error));
        if (zs_pipeline_hierarchy(replay->pipeline)->overflows && !replay->overflows)
            return OVERFLOWS;
        cycles *= weight;
        sum += cycles;
        squares += i ? (cycles - previous) * (cycles - previous) / 2 : 0;
        previous = cycles;
        model->timed += length;
        start += size;
        if (options->progress.update)
            options->progress.update(options->progress.context, start, model->instructions);
    }
    release_branch(replay, NULL);
    zs_pipeline_drain(replay->pipeline, 1);
    model->windows = whole ? 1 : parts;
    double unseen = 1 - (double)model->timed / (double)model->instructions;
    model->sampling_error = whole ? 0 : 2 * sqrt(squares * unseen) / sum;
    return ZS_OK;
}

static int attempt(struct replay replay, const struct zs_machine *machine, struct zs_error *error)
{
    struct zs_model *model = replay.model;
    *model = (struct zs_model){.site_count = replay.info->insn_count,
                               .contention = replay.options->contention};
    zs_vec_each (range, &replay.ranges)
        model->instructions += range->end - range->start;
    model->instructions -= replay.lead;
    replay.range = replay.ranges.items;

    model->sites = calloc(model->site_count + 1, sizeof *model->sites);
    replay.pipeline = zs_pipeline_new(machine, replay.options->contention);
    if (replay.pipeline)
        zs_pipeline_hierarchy(replay.pipeline)->overflows = replay.overflows;
    int status =
        model->sites && replay.pipeline ? play_windows(&replay, error) : zs_fail_memory(error);
    zs_cursor_close(replay.cursor);
    zs_pipeline_delete(replay.pipeline);
    if (status != ZS_OK)
        zs_model_free(model);
    return status;
}

int zs_model_run(const struct zs_reader *reader, const struct zs_machine *machine,
                 const struct zs_model_options *options, struct zs_model *model,
                 struct zs_error *error)
{
    struct replay replay = {
        .reader = reader, .info = zs_reader_info(reader), .options = options, .model = model};
    int status = choose_ranges(&replay) ? attempt(replay, machine, error) : zs_fail_memory(error);
    replay.overflows = status == OVERFLOWS;
    if (replay.overflows)
        status = attempt(replay, machine, error);
    zs_vec_free(&replay.ranges);
    ZS_TRY(status);
    for (size_t id = 0; id < model->site_count; id++)
        if (model->sites[id].op.slots)
            zs_model_counts_add(&model->total, &model->sites[id].counts);
    model->cycles = zs_model_all_slots(&model->total) / machine->width;
    return ZS_OK;
}

void zs_model_free(struct zs_model *model)
{
    free(model->sites);
    *model = (struct zs_model){0};
}

void zs_model_counts_add(struct zs_model_counts *sum, const struct zs_model_counts *counts)
{
    for (int i = 0; i < ZS_USES; i++)
        sum->slots[i] += counts->slots[i];
    for (int i = 0; i < ZS_MODEL_EVENTS; i++)
        sum->events[i] += counts->events[i];
}

double zs_model_all_slots(const struct zs_model_counts *counts)
{
    double slots = 0;
    for (int use = 0; use < ZS_USES; use++)
        slots += counts->slots[use];
    return slots;
}

static const enum zs_bucket buckets[ZS_USES] = {
    [ZS_USE_FASTPATH] = ZS_BUCKET_FASTPATH,
    [ZS_USE_MICROCODE] = ZS_BUCKET_MICROCODE,
    [ZS_USE_FETCH_LATENCY] = ZS_BUCKET_FRONTEND_LATENCY,
    [ZS_USE_FETCH_BANDWIDTH] = ZS_BUCKET_FRONTEND_BANDWIDTH,
    [ZS_USE_MISPREDICT] = ZS_BUCKET_MISPREDICTS,
    [ZS_USE_CORE] = ZS_BUCKET_CORE,
    [ZS_USE_MEMORY] = ZS_BUCKET_MEMORY,
};

double zs_model_slots(const struct zs_model_counts *counts, enum zs_bucket bucket)
{
    double slots = 0;
    for (int use = 0; use < ZS_USES; use++)
        if (buckets[use] == bucket || zs_bucket_parent(buckets[use]) == bucket)
            slots += counts->slots[use];
    return slots;
}
