#include "analysis/timeline.h"

#include "base/heap.h"
#include "base/util.h"

enum tag { TAG_SHOWN = 1, TAG_NAMED = 2 };

struct builder {
    struct zs_timeline *timeline; /* once full, its slices are a heap with the least on top */
    const struct zs_query *query;
    struct zs_program *program;
    uint64_t limit, offered, too_deep;
    bool out_of_memory;

    struct zs_timekeeper keeper;
    uint32_t recording, thread;
    uint64_t depth, named; /* of the frames on the stack that are shown, and that are named */
    uint64_t starts[ZS_TIMELINE_MAX_DEPTH]; /* of those that are shown */
};

static bool is_less(const void *left, const void *right)
{
    const struct zs_timeline_slice *a = left, *b = right;
    return a->length != b->length ? a->length < b->length : a->depth > b->depth;
}

static void offer(struct builder *builder, struct zs_timeline_slice slice)
{
    __typeof__(builder->timeline->slices) *slices = &builder->timeline->slices;
    slice.recording = builder->recording;
    slice.thread = builder->thread;
    slice.depth = (uint8_t)ZS_MIN(builder->depth, ZS_TIMELINE_MAX_DEPTH);
    builder->offered++;
    if (slices->count < builder->limit) {
        builder->out_of_memory |= !zs_vec_push(slices, slice);
        for (size_t i = slices->count == builder->limit ? slices->count / 2 : 0; i-- > 0;)
            zs_vec_sift_down(slices, i, is_less);
    } else if (is_less(&slices->items[0], &slice)) {
        slices->items[0] = slice;
        zs_vec_sift_down(slices, 0, is_less);
    }
}

static int enter(void *context, struct zs_frame *frame)
{
    struct builder *builder = context;
    const struct zs_function *function = zs_program_function(builder->program, frame->function);
    bool wanted = function->named || (builder->query->callees && builder->named);
    bool shown = wanted && zs_program_selects(builder->program, frame->function);
    frame->tag = (shown ? TAG_SHOWN : 0U) | (function->named ? TAG_NAMED : 0U);
    builder->named += function->named;
    if (shown && builder->depth < ZS_TIMELINE_MAX_DEPTH)
        builder->starts[builder->depth] =
            builder->query->wall ? builder->keeper.now : frame->entered;
    builder->depth += shown;
    return ZS_OK;
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    struct builder *builder = context;
    builder->named -= (frame->tag & TAG_NAMED) != 0;
    if (!(frame->tag & TAG_SHOWN))
        return;
    if (--builder->depth >= ZS_TIMELINE_MAX_DEPTH) {
        builder->too_deep++;
        return;
    }
    uint64_t start = builder->starts[builder->depth];
    uint64_t end = builder->query->wall ? builder->keeper.now : position;
    offer(builder, (struct zs_timeline_slice){.start = start,
                                              .length = end - start,
                                              .what = frame->function,
                                              .leaving = (uint8_t)how});
}

static int take_lapse(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    (void)run, (void)cursor;
    struct builder *builder = context;
    const struct zs_lapse *lapse = &builder->keeper.lapse;
    if (lapse->activity != ZS_COMPUTING && lapse->activity != ZS_SUSPENDED &&
        (builder->depth > 0 || !zs_query_chooses_code(builder->query)))
        offer(builder, (struct zs_timeline_slice){.start = lapse->start,
                                                  .length = lapse->ns,
                                                  .what = lapse->syscall,
                                                  .activity = (uint8_t)lapse->activity});
    return ZS_OK;
}

static int walk(struct builder *builder, const struct zs_recording *recording,
                struct zs_error *error)
{
    const struct zs_query *query = builder->query;
    const struct zs_stack_visitor visitor = {.enter = enter,
                                             .leave = leave,
                                             .run = query->wall ? take_lapse : NULL,
                                             .context = builder,
                                             .progress = query->progress};
    ZS_TRY(zs_recording_walk(recording, query, query->wall ? &builder->keeper : NULL, &visitor,
                             &builder->thread, error));
    return builder->out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

static int compare_slices(const void *left, const void *right)
{
    const struct zs_timeline_slice *a = left, *b = right;
    return a->recording != b->recording ? ZS_COMPARE(a->recording, b->recording)
           : a->thread != b->thread     ? ZS_COMPARE(a->thread, b->thread)
           : a->start != b->start       ? ZS_COMPARE(a->start, b->start)
           : a->length != b->length     ? ZS_COMPARE(b->length, a->length)
                                        : ZS_COMPARE(a->depth, b->depth);
}

int zs_timeline_build(struct zs_timeline *timeline, const struct zs_traces *traces,
                      const struct zs_query *query, size_t limit, struct zs_error *error)
{
    *timeline = (struct zs_timeline){0};
    struct builder builder = {
        .timeline = timeline, .query = query, .program = traces->program, .limit = limit};
    ZS_TRY(zs_program_check_function(traces->program, error));
    for (; builder.recording < traces->count; builder.recording++)
        ZS_TRY(walk(&builder, &traces->all[builder.recording], error));
    if (builder.offered > timeline->slices.count) {
        timeline->shortest = timeline->slices.items[0].length;
        zs_note(query->notes, "only the %s longest of %s calls are drawn; --top N draws N",
                zs_grouped(timeline->slices.count), zs_grouped(builder.offered));
    }
    if (builder.too_deep)
        zs_note(query->notes, "%s calls more than %d deep are drawn as part of their callers",
                zs_grouped(builder.too_deep), ZS_TIMELINE_MAX_DEPTH);
    zs_vec_sort(&timeline->slices, compare_slices);
    return ZS_OK;
}

void zs_timeline_free(struct zs_timeline *timeline)
{
    zs_vec_free(&timeline->slices);
}
