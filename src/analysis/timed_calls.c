#include "analysis/timed_calls.h"

#include <inttypes.h>
#include <string.h>

#include "base/util.h"

/* A piece, with the times that it adds to its call. */
struct piece {
    struct zs_timed_call part;
    struct zs_thread_range range;
    uint32_t context;
    size_t index; /* in the order of the walks */
    bool begins_call, has_beginning;
};

struct finder {
    const struct zs_recording *recording;
    bool by_markers;
    struct zs_timekeeper keeper;
    ZS_VEC(struct piece) pieces;
    struct piece piece;    /* the one under way */
    uint64_t named_frames; /* on the stack */
    bool has_entered;      /* a marker has announced a call, which has no piece yet */
    uint32_t thread;
    bool out_of_memory;
};

static bool is_named(const struct finder *finder, const struct zs_frame *frame)
{
    return zs_program_function(finder->recording->program, frame->function)->named;
}

static int enter(void *context, struct zs_frame *frame)
{
    struct finder *finder = context;
    if (!is_named(finder, frame) || finder->named_frames++ > 0)
        return ZS_OK;
    bool begins = finder->by_markers ? finder->has_entered : !frame->resumed;
    finder->piece = (struct piece){
        .part = {.start = finder->keeper.now, .thread = finder->thread},
        .range = {.thread = finder->thread, .start = frame->entered},
        .context = frame->context,
        .index = finder->pieces.count,
        .begins_call = begins,
        .has_beginning = begins && (finder->by_markers || frame->kind != ZS_CALL_RESUMED)};
    finder->has_entered = false;
    return ZS_OK;
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    struct finder *finder = context;
    if (!is_named(finder, frame) || --finder->named_frames > 0)
        return;
    struct piece *piece = &finder->piece;
    piece->range.end = position;
    piece->part.instructions = position - piece->range.start;
    piece->part.wall_ns = finder->keeper.now - piece->part.start;
    piece->part.is_partial = how == ZS_LEAVE_UNFINISHED || how == ZS_LEAVE_SUSPENDED;
    finder->out_of_memory |= !zs_vec_push(&finder->pieces, *piece);
}

static int take_run(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    struct finder *finder = context;
    (void)cursor;
    const struct zs_lapse *lapse = &finder->keeper.lapse;
    if (run->count)
        return ZS_OK;
    finder->has_entered |= run->marker == ZS_MARKER_ENTER;
    if (finder->named_frames > 0)
        finder->piece.part.ns[lapse->activity] += lapse->ns;
    return ZS_OK;
}

static int earliest_first(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    return a->part.start != b->part.start ? ZS_COMPARE(a->part.start, b->part.start)
                                          : ZS_COMPARE(a->index, b->index);
}

/* Returns how long the call was suspended before the piece. */
static uint64_t extend(struct zs_timed_call *call, const struct zs_timed_call *part)
{
    uint64_t end = call->start + call->wall_ns;
    uint64_t suspended = part->start > end ? part->start - end : 0;
    call->wall_ns += suspended + part->wall_ns;
    call->instructions += part->instructions;
    for (size_t i = 0; i < ZS_ACTIVITIES; i++)
        call->ns[i] += part->ns[i];
    call->ns[ZS_SUSPENDED] += suspended;
    return suspended;
}

struct joining {
    struct zs_timed_calls *calls;
    struct zs_map latest_piece; /* by context: its place among the finder's, plus one */
    const struct piece *pieces;
};

/* False when out of memory. */
static bool join(struct joining *joining, struct piece *piece)
{
    struct zs_timed_calls *calls = joining->calls;
    uint64_t *latest = zs_map_insert(&joining->latest_piece, piece->context);
    if (!latest)
        return false;
    const struct piece *before =
        *latest && !piece->begins_call ? &joining->pieces[*latest - 1] : NULL;
    *latest = (uint64_t)(piece - joining->pieces) + 1;
    struct zs_timed_call part = piece->part;
    part.ns[ZS_COMPUTING] = part.wall_ns;
    for (size_t i = ZS_COMPUTING + 1; i < ZS_ACTIVITIES; i++)
        part.ns[ZS_COMPUTING] -= part.ns[i];

    struct zs_call_piece *kept = &calls->pieces.items[piece->index];
    *kept = (struct zs_call_piece){.range = piece->range, .call = calls->all.count};
    if (before) {
        struct zs_call_piece *previous = &calls->pieces.items[before->index];
        kept->call = previous->call;
        previous->suspended_ns = extend(&calls->all.items[kept->call], &part);
        piece->has_beginning = before->has_beginning;
    } else {
        part.number = calls->all.count;
        if (!zs_vec_push(&calls->all, part))
            return false;
    }
    calls->all.items[kept->call].is_partial = part.is_partial || !piece->has_beginning;
    return true;
}

static int join_pieces(struct zs_timed_calls *calls, struct finder *finder, struct zs_error *error)
{
    struct joining joining = {.calls = calls, .pieces = finder->pieces.items};
    bool joined =
        !finder->out_of_memory && zs_vec_reserve(&calls->pieces, finder->pieces.count + 1);
    zs_vec_sort(&finder->pieces, earliest_first);
    for (size_t i = 0; joined && i < finder->pieces.count; i++)
        joined = join(&joining, &finder->pieces.items[i]);
    zs_map_free(&joining.latest_piece);
    if (!joined)
        return zs_fail_memory(error);
    calls->pieces.count = finder->pieces.count;
    return ZS_OK;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* Counts the calls that were dropped too. Their ranks come in order of start, one after another. */
static void number_among_all(struct zs_timed_calls *calls, const struct zs_trace_info *info)
{
    const struct zs_annotation *ranks = NULL;
    size_t count = 0, at = 0;
    for (const struct zs_annotation *a = info->annotations;
         a && a < info->annotations + info->annotation_count; a++) {
        if (a->kind == ZS_ANNOTATION_FAST_CALLS)
            calls->fast_calls = a->values;
        if (a->kind == ZS_ANNOTATION_CALL_TIMES)
            calls->call_times = a->values;
        if (a->kind == ZS_ANNOTATION_CALL_RANK && count++ == 0)
            ranks = a;
    }
    struct zs_trace_clock clock = zs_trace_clock_of(info);
    for (size_t i = 0; ranks && i < calls->all.count; i++) {
        struct zs_timed_call *call = &calls->all.items[i];
        while (at + 1 < count &&
               distance(zs_trace_clock_ns(&clock, ranks[at + 1].values[0]), call->start) <=
                   distance(zs_trace_clock_ns(&clock, ranks[at].values[0]), call->start))
            at++;
        call->number = ZS_MAX(at + ranks[at].values[1], i ? call[-1].number + 1 : 0);
    }
}

int zs_timed_calls_find(struct zs_timed_calls *calls, const struct zs_recording *recording,
                        const struct zs_query *query, const char *purpose, struct zs_error *error)
{
    *calls = (struct zs_timed_calls){.function = query->function ? query->function
                                                                 : recording->info->function};
    ZS_TRY(zs_recording_check_clock(recording, query, purpose, error));
    if (!calls->function) {
        zs_error_set(
            error, ZS_ERR_ARGUMENT,
            "%s is about the calls of one function, and %s is a trace of the whole program",
            purpose, recording->name);
        zs_error_advise(error, "name one with --function");
        return ZS_ERR_ARGUMENT;
    }
    const char *traced = recording->info->function;
    struct finder finder = {.recording = recording,
                            .by_markers = traced && strcmp(traced, calls->function) == 0};
    const struct zs_stack_visitor visitor = {enter, leave, take_run, &finder, query->progress};
    int status =
        zs_recording_walk_whole(recording, &finder.keeper, &visitor, &finder.thread, error);
    if (status == ZS_OK)
        status = join_pieces(calls, &finder, error);
    zs_vec_free(&finder.pieces);
    if (status == ZS_OK && finder.by_markers)
        number_among_all(calls, recording->info);
    if (calls->fast_calls && calls->fast_calls[ZS_FAST_RANKS_ARE_ESTIMATES])
        zs_note(query->notes, "the numbers of some calls are estimates, because their threads "
                              "handed them over long after other threads' calls");
    if (status == ZS_OK && calls->all.count == 0)
        status = zs_program_check_function(recording->program, error);
    return status;
}

void zs_timed_calls_free(struct zs_timed_calls *calls)
{
    zs_vec_free(&calls->all);
    zs_vec_free(&calls->pieces);
}

static int refuse_number(const struct zs_timed_calls *calls, const struct zs_recording *recording,
                         uint64_t number, struct zs_error *error)
{
    uint64_t count = calls->all.count ? calls->all.items[calls->all.count - 1].number + 1 : 0;
    zs_error_set(error, ZS_ERR_NOT_FOUND, "%s has no call %" PRIu64 " of %s", recording->name,
                 number, calls->function);
    if (count == calls->all.count)
        zs_error_advise(error, "it has %s, counted from 0", zs_grouped(count));
    else
        zs_error_advise(error, "it kept only some of the calls, which --view slowest lists");
    return ZS_ERR_NOT_FOUND;
}

static int narrow(struct zs_recording *recording, const struct zs_timed_calls *calls,
                  const struct zs_query *query, struct zs_error *error)
{
    zs_vec_each (piece, &calls->pieces)
        if (calls->all.items[piece->call].number == query->call &&
            !(zs_vec_push(&recording->suspended_ns, piece->suspended_ns) &&
              zs_vec_push(&recording->ranges, piece->range)))
            return zs_fail_memory(error);
    if (recording->ranges.count == 0)
        return refuse_number(calls, recording, query->call, error);
    return ZS_OK;
}

int zs_recording_choose_call(struct zs_recording *recording, const struct zs_query *query,
                             struct zs_error *error)
{
    struct zs_timed_calls calls;
    int status = zs_timed_calls_find(&calls, recording, query, "--call", error);
    if (status == ZS_OK)
        status = narrow(recording, &calls, query, error);
    zs_timed_calls_free(&calls);
    return status;
}
