/* One thread of a saved trace, item by item. */
#include <inttypes.h>

#include "api/replay.h"
#include "trace/clock.h"

enum {
    TIMED_KINDS = ZS_ITEM_TIME | ZS_ITEM_SYSCALL | ZS_ITEM_PAUSE,
    ALL_KINDS = 2 * ZS_ITEM_GAP - 1,
};

/* A frame that the walker has entered or left on its way to the latest run. */
struct change {
    uint64_t position;
    uint32_t function;
    enum zs_item_kind kind;
    enum zs_item_cause cause;
};

struct zs_playback {
    const struct zs_replay *replay;
    unsigned kinds;
    struct zs_trace_clock clock;
    struct zs_cursor *cursor;
    struct zs_walker *walker;
    struct zs_error error;
    int status; /* 1 until the walker has ended or failed */

    /* What is still to be given, in this order. */
    ZS_VEC(struct change) changes;
    size_t next_change;
    struct zs_run run;
    bool has_run;
    struct zs_access accesses[ZS_ACCESS_MAX];
    size_t access_count, next_access;
    uint32_t accessors; /* how many of the run's instructions have had their accesses fetched */

    ZS_VEC(const struct zs_replay_function *) stack;
    struct zs_item item;
};

static void add_change(struct zs_playback *playback, struct change change)
{
    if (!zs_vec_push(&playback->changes, change))
        playback->status = zs_fail_memory(&playback->error);
}

static int enter(void *context, struct zs_frame *frame)
{
    static const enum zs_item_cause causes[] = {[ZS_CALL_PLAIN] = ZS_CAUSE_PLAIN,
                                                [ZS_CALL_TAIL] = ZS_CAUSE_TAIL,
                                                [ZS_CALL_SIGNAL] = ZS_CAUSE_SIGNAL,
                                                [ZS_CALL_RESUMED] = ZS_CAUSE_UNSEEN};
    add_change(context, (struct change){frame->entered, frame->function, ZS_ITEM_ENTER,
                                        frame->resumed ? ZS_CAUSE_SWITCH : causes[frame->kind]});
    return ZS_OK;
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    static const enum zs_item_cause causes[] = {[ZS_LEAVE_RETURNED] = ZS_CAUSE_PLAIN,
                                                [ZS_LEAVE_UNWOUND] = ZS_CAUSE_UNWIND,
                                                [ZS_LEAVE_UNFINISHED] = ZS_CAUSE_UNSEEN,
                                                [ZS_LEAVE_SUSPENDED] = ZS_CAUSE_SWITCH};
    add_change(context, (struct change){position, frame->function, ZS_ITEM_LEAVE, causes[how]});
}

static int prepare(struct zs_replay *replay, struct zs_error *error)
{
    const struct zs_recording *recording = replay->traces.all;
    const struct zs_trace_info *info = recording->info;
    if (!replay->stacks && !(replay->stacks = zs_stacks_new(recording)))
        return zs_fail_memory(error);
    if (replay->instructions)
        return ZS_OK;
    if (!(replay->instructions =
              calloc((size_t)info->insn_count + 1, sizeof *replay->instructions)))
        return zs_fail_memory(error);
    for (uint32_t id = 0; id < info->insn_count; id++)
        replay->instructions[id] = (struct zs_replay_instruction){
            .address = zs_recording_address(recording, id),
            .bytes = zs_trace_insn_bytes(info, id),
            .function = &replay->functions[recording->functions[id]],
            .length = info->insns[id].length,
            .is_branch = zs_flow_is_branch(info->insns[id].flow),
        };
    return ZS_OK;
}

static int check_wishes(const struct zs_replay *replay, uint32_t thread, unsigned kinds,
                        struct zs_error *error)
{
    const char *name = replay->input.name;
    if (kinds & ~(unsigned)ALL_KINDS)
        return zs_fail(error, ZS_ERR_ARGUMENT, "this version has no items of the kinds %#x",
                       kinds & ~(unsigned)ALL_KINDS);
    if (thread >= replay->summary.threads)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "%s has no thread %" PRIu32, name, thread);
    if (kinds & TIMED_KINDS && !replay->summary.has_times)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "%s has no times", name);
    if (!(kinds & ZS_ITEM_ACCESS) || replay->summary.has_accesses)
        return ZS_OK;
    zs_error_set(error, ZS_ERR_NOT_FOUND, "%s has no data accesses", name);
    zs_error_advise(error, "record it with `zenscope trace --memory`");
    return ZS_ERR_NOT_FOUND;
}

static int start(struct zs_playback *playback, uint32_t thread)
{
    const struct zs_recording *recording = playback->replay->traces.all;
    playback->clock = zs_trace_clock_of(recording->info);
    ZS_TRY(zs_cursor_open(recording->reader, thread, &playback->cursor, &playback->error));
    if (playback->kinds & TIMED_KINDS)
        zs_cursor_want_events(playback->cursor, ZS_TIMED_EVENTS);
    struct zs_stack_visitor visitor = {.enter = enter, .leave = leave, .context = playback};
    return zs_walker_open(playback->replay->stacks, playback->cursor, &visitor, &playback->walker,
                          &playback->error);
}

int zs_playback_open(struct zs_replay *replay, uint32_t thread, unsigned kinds,
                     struct zs_playback **result, struct zs_error *error)
{
    if (!replay || !result)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the replay or the result is NULL");
    ZS_TRY(check_wishes(replay, thread, kinds, error));
    ZS_TRY(prepare(replay, error));
    struct zs_playback *playback = malloc(sizeof *playback);
    if (!playback)
        return zs_fail_memory(error);
    *playback = (struct zs_playback){.replay = replay, .kinds = kinds | ZS_ITEM_GAP, .status = 1};
    if (start(playback, thread) == ZS_OK) {
        *result = playback;
        return ZS_OK;
    }
    int status = zs_fail_with(error, &playback->error);
    zs_playback_close(playback);
    return status;
}

void zs_playback_close(struct zs_playback *playback)
{
    if (!playback)
        return;
    zs_walker_close(playback->walker);
    zs_cursor_close(playback->cursor);
    zs_vec_free(&playback->changes);
    zs_vec_free(&playback->stack);
    free(playback);
}

/* Each of these fills the item and returns its kind, or returns 0. */

static unsigned take_change(struct zs_playback *playback)
{
    const struct change *change = &playback->changes.items[playback->next_change++];
    struct zs_item *item = &playback->item;
    item->position = change->position;
    item->function = &playback->replay->functions[change->function];
    item->cause = change->cause;
    if (change->kind == ZS_ITEM_LEAVE)
        playback->stack.count--;
    else if (!zs_vec_push(&playback->stack, item->function))
        playback->status = zs_fail_memory(&playback->error);
    return change->kind;
}

static unsigned take_event(struct zs_playback *playback)
{
    const uint64_t *values = zs_cursor_event(playback->cursor);
    struct zs_item *item = &playback->item;
    uint64_t start = values[ZS_SYSCALL_START];
    item->time_ns = zs_trace_clock_ns(&playback->clock, start);
    if (playback->run.argument == ZS_EVENT_TIME)
        return ZS_ITEM_TIME;
    uint64_t end_ns = zs_trace_clock_ns(&playback->clock, start + values[ZS_SYSCALL_DURATION]);
    item->duration_ns = end_ns > item->time_ns ? end_ns - item->time_ns : 0;
    item->syscall = (int64_t)values[ZS_SYSCALL_NUMBER];
    item->result = (int64_t)values[ZS_SYSCALL_RESULT];
    return playback->run.argument == ZS_EVENT_SYSCALL ? ZS_ITEM_SYSCALL : ZS_ITEM_PAUSE;
}

static unsigned take_run(struct zs_playback *playback)
{
    const struct zs_run *run = &playback->run;
    playback->has_run = false;
    playback->item.position = run->position;
    if (run->count) {
        playback->item.instructions = &playback->replay->instructions[run->first];
        playback->item.count = run->count;
        return ZS_ITEM_INSTRUCTIONS;
    }
    if (run->marker == ZS_MARKER_EVENT && ZS_TIMED_EVENTS & ZS_EVENT_BIT(run->argument))
        return take_event(playback);
    return run->marker == ZS_MARKER_GAP ? ZS_ITEM_GAP : 0;
}

static bool has_access(struct zs_playback *playback)
{
    while (playback->next_access == playback->access_count) {
        if (playback->accessors == playback->run.count)
            return false;
        uint32_t id = playback->run.first + playback->accessors++;
        playback->access_count = zs_cursor_accesses(playback->cursor, id, playback->accesses);
        playback->next_access = 0;
    }
    return true;
}

static unsigned take_access(struct zs_playback *playback)
{
    const struct zs_access *access = &playback->accesses[playback->next_access++];
    struct zs_item *item = &playback->item;
    uint32_t offset = playback->accessors - 1;
    item->position = playback->run.position + offset;
    item->instructions = &playback->replay->instructions[playback->run.first + offset];
    item->count = 1;
    item->address = access->address;
    item->size = access->size;
    item->reads = access->reads;
    item->writes = access->writes;
    return ZS_ITEM_ACCESS;
}

static void walk_on(struct zs_playback *playback)
{
    playback->changes.count = playback->next_change = 0;
    playback->accessors = 0;
    int status = zs_walker_next(playback->walker, &playback->run);
    playback->has_run = status > 0;
    if (status <= 0) {
        playback->status = status;
        playback->run.count = 0;
    }
}

int zs_playback_next(struct zs_playback *playback, const struct zs_item **item,
                     struct zs_error *error)
{
    if (!playback || !item)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the playback or the result is NULL");
    for (unsigned kind = 0; playback->status >= 0;) {
        if (kind & playback->kinds) {
            playback->item.kind = kind;
            *item = &playback->item;
            return 1;
        }
        if (playback->next_change < playback->changes.count)
            kind = take_change(playback);
        else if (playback->has_run)
            kind = take_run(playback);
        else if (playback->kinds & ZS_ITEM_ACCESS && has_access(playback))
            kind = take_access(playback);
        else if (playback->status == 0)
            return 0;
        else
            walk_on(playback);
    }
    return zs_fail_with(error, &playback->error);
}

const struct zs_replay_function *const *zs_playback_stack(const struct zs_playback *playback,
                                                          size_t *depth)
{
    if (depth)
        *depth = playback ? playback->stack.count : 0;
    return playback ? playback->stack.items : NULL;
}
