#include "analysis/interleaving.h"

#include "analysis/memory_facts.h"
#include "analysis/stamps.h"
#include "analysis/syscall_effects.h"
#include "base/heap.h"
#include "base/util.h"

#define NEVER UINT64_MAX

struct lane {
    const struct zs_frame_listener *listener;
    struct zs_cursor *cursor; /* open from the thread's start to its end, as is the walker */
    struct zs_walker *walker;
    struct zs_stamps stamps;
    struct zs_stamp before, after; /* around the slice */
    double ns_per_instruction;
    struct zs_run rest; /* of the walker's latest stretch */
    struct zs_slice slice;
};

struct turn {
    uint64_t time;
    struct lane *lane;
};

struct zs_interleaving {
    const struct zs_recording *recording;
    struct zs_frame_listener listener;
    struct zs_stacks *stacks;
    struct zs_trace_clock clock;
    uint8_t *distances; /* NULL if there is nothing to order, or nothing to order it by */
    struct lane *lanes;
    ZS_VEC(struct turn) turns; /* a heap, whose root's slice is the one given last */
    bool begun;
    struct zs_error *error;
};

bool zs_recording_orders_threads(const struct zs_recording *recording)
{
    struct zs_trace_clock clock = zs_trace_clock_of(recording->info);
    return clock.exists && !clock.has_failed;
}

static bool is_earlier(const void *a, const void *b)
{
    return ((const struct turn *)a)->time < ((const struct turn *)b)->time;
}

static int pass_stamp(struct zs_interleaving *interleaving, struct lane *lane)
{
    lane->before = lane->after;
    int more = zs_stamps_next(&lane->stamps, &lane->after, interleaving->error);
    ZS_TRY(more);
    if (!more)
        lane->after = (struct zs_stamp){NEVER, NEVER};
    uint64_t instructions = lane->after.position - lane->before.position;
    lane->ns_per_instruction = 1;
    if (more && instructions)
        lane->ns_per_instruction =
            (double)(lane->after.time - lane->before.time) / (double)instructions;
    return ZS_OK;
}

static int open_stamps(struct zs_interleaving *interleaving, struct lane *lane)
{
    lane->before = lane->after = (struct zs_stamp){0};
    lane->ns_per_instruction = 1;
    if (!interleaving->distances) {
        lane->after = (struct zs_stamp){NEVER, NEVER};
        return ZS_OK;
    }
    ZS_TRY(zs_stamps_open(&lane->stamps, interleaving->recording, &interleaving->clock,
                          interleaving->distances, lane->slice.moment.thread, interleaving->error));
    return pass_stamp(interleaving, lane);
}

static int enter(void *context, struct zs_frame *frame)
{
    const struct lane *lane = context;
    lane->listener->hear(lane->listener->context, lane->slice.moment.thread, ZS_FRAME_ENTERED,
                         frame);
    return ZS_OK;
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    (void)position, (void)how;
    const struct lane *lane = context;
    lane->listener->hear(lane->listener->context, lane->slice.moment.thread, ZS_FRAME_LEFT, frame);
}

static int open_lane(struct zs_interleaving *interleaving, struct lane *lane)
{
    ZS_TRY(open_stamps(interleaving, lane));
    ZS_TRY(zs_recording_event_cursor(interleaving->recording, lane->slice.moment.thread, 0,
                                     ZS_EFFECT_EVENTS, &lane->cursor, interleaving->error));
    lane->slice.cursor = lane->cursor;
    lane->listener = &interleaving->listener;
    struct zs_stack_visitor visitor = {.enter = enter, .leave = leave, .context = lane};
    return zs_walker_open(interleaving->stacks, lane->cursor, &visitor, &lane->walker,
                          interleaving->error);
}

static void close_lane(struct lane *lane)
{
    zs_walker_close(lane->walker);
    zs_cursor_close(lane->cursor);
    lane->walker = NULL;
    lane->cursor = NULL;
    zs_stamps_close(&lane->stamps);
}

/* With no stamp before it, an instruction is put at the one after. */
static uint64_t time_at(const struct lane *lane, uint64_t position)
{
    if (lane->before.time == 0 && lane->after.time != NEVER)
        return lane->after.time;
    double since = (double)(int64_t)(position - lane->before.position) * lane->ns_per_instruction;
    return ZS_MIN(lane->before.time + (uint64_t)(int64_t)since, lane->after.time);
}

/* Makes the lane's next slice, and moves its turn to the end of that. Returns 0 if it has none. */
static int advance(struct zs_interleaving *interleaving, struct turn *turn)
{
    struct lane *lane = turn->lane;
    struct zs_run *rest = &lane->rest, *run = &lane->slice.run;
    if (rest->count == 0) {
        int more = zs_walker_next(lane->walker, rest);
        if (more <= 0)
            return more;
        lane->slice.space = zs_cursor_space(lane->cursor);
    }
    *run = *rest;
    if (run->count == 0)
        return 1;
    while (lane->after.position <= run->position)
        ZS_TRY(pass_stamp(interleaving, lane));
    run->count = (uint32_t)ZS_MIN(run->count, lane->after.position - run->position);
    rest->first += run->count;
    rest->count -= run->count;
    rest->position += run->count;
    lane->slice.moment.earliest = lane->before.time;
    lane->slice.moment.latest = lane->after.time;
    turn->time = time_at(lane, rest->position);
    return 1;
}

/* A lane is opened at its first turn, so that memory follows the threads that live at once. */
static int queue_lanes(struct zs_interleaving *interleaving)
{
    for (uint32_t thread = 0; thread < interleaving->recording->info->thread_count; thread++) {
        struct lane *lane = &interleaving->lanes[thread];
        lane->slice = (struct zs_slice){.moment = {.latest = NEVER, .thread = thread}};
        int status = open_stamps(interleaving, lane);
        zs_stamps_close(&lane->stamps);
        ZS_TRY(status);
        struct turn turn = {lane->after.time == NEVER ? 0 : lane->after.time, lane};
        if (!zs_vec_push(&interleaving->turns, turn))
            return zs_fail_memory(interleaving->error);
    }
    for (size_t at = interleaving->turns.count / 2; at-- > 0;)
        zs_vec_sift_down(&interleaving->turns, at, is_earlier);
    return ZS_OK;
}

int zs_interleaving_open(const struct zs_recording *recording, struct zs_notes *notes,
                         struct zs_frame_listener listener, struct zs_interleaving **result,
                         struct zs_error *error)
{
    struct zs_interleaving *interleaving = malloc(sizeof *interleaving);
    if (!interleaving)
        return zs_fail_memory(error);
    bool ordered = recording->info->thread_count > 1 && zs_recording_orders_threads(recording);
    *interleaving = (struct zs_interleaving){
        .recording = recording,
        .listener = listener,
        .stacks = zs_stacks_new(recording),
        .clock = zs_trace_clock_of(recording->info),
        .distances = ordered ? zs_stamp_distances(recording) : NULL,
        .lanes = calloc((size_t)recording->info->thread_count + 1, sizeof(struct lane)),
        .error = error,
    };
    if (ordered && interleaving->clock.ns_per_tick == 0)
        zs_note(notes, "the time-stamp counter was not trusted, so locked instructions order "
                       "nothing; only system calls do");
    else if (!ordered && recording->info->thread_count > 1)
        zs_note_incomplete(notes,
                           "the trace has no clock to trust, so its threads are in no order");
    bool whole =
        interleaving->stacks && interleaving->lanes && (interleaving->distances || !ordered);
    int status = whole ? queue_lanes(interleaving) : zs_fail_memory(error);
    if (status == ZS_OK)
        *result = interleaving;
    else
        zs_interleaving_close(interleaving);
    return status;
}

/* The root's slice has been given, or its lane has yet to be opened. */
static int replace_root(struct zs_interleaving *interleaving)
{
    struct turn *root = interleaving->turns.items;
    int more = advance(interleaving, root);
    ZS_TRY(more);
    if (!more) {
        interleaving->listener.hear(interleaving->listener.context, root->lane->slice.moment.thread,
                                    ZS_FRAMES_ENDED, NULL);
        close_lane(root->lane);
        *root = interleaving->turns.items[--interleaving->turns.count];
    }
    if (interleaving->turns.count > 1)
        zs_vec_sift_down(&interleaving->turns, 0, is_earlier);
    return ZS_OK;
}

int zs_interleaving_next(struct zs_interleaving *interleaving, const struct zs_slice **slice)
{
    if (interleaving->begun && interleaving->turns.count)
        ZS_TRY(replace_root(interleaving));
    interleaving->begun = true;
    while (interleaving->turns.count && !interleaving->turns.items->lane->walker) {
        ZS_TRY(open_lane(interleaving, interleaving->turns.items->lane));
        ZS_TRY(replace_root(interleaving));
    }
    if (interleaving->turns.count == 0)
        return 0;
    *slice = &interleaving->turns.items->lane->slice;
    return 1;
}

void zs_interleaving_close(struct zs_interleaving *interleaving)
{
    if (!interleaving)
        return;
    for (uint32_t i = 0; interleaving->lanes && i < interleaving->recording->info->thread_count;
         i++)
        close_lane(&interleaving->lanes[i]);
    zs_stacks_delete(interleaving->stacks);
    zs_vec_free(&interleaving->turns);
    free(interleaving->distances);
    free(interleaving->lanes);
    free(interleaving);
}
