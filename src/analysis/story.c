#include "analysis/story.h"

#include <string.h>

enum { BATCH = 1024 };

/* What a frame did to the story. */
enum tag { TAG_NONE, TAG_DEEPER = 1, TAG_HIDDEN = 2, TAG_TURNS = 4 /* `in_routine` */ };

static int add(struct zs_story *story, const uint32_t *spots, uint32_t count, uint64_t position)
{
    struct zs_story_stretch stretch = {spots, position, story->depth, count};
    story->may_call = count > 0;
    story->suspended.count = 0;
    return zs_vec_push(&story->queue, stretch) ? ZS_OK : zs_fail_memory(story->error);
}

/* The program's own code, called from another module. */
static bool is_callback(const struct zs_story *story, const struct zs_frame *frame)
{
    const struct zs_common_function *callee = &story->code->functions[frame->function];
    return callee->role == ZS_ROLE_COMPARED && !callee->in_system_library &&
           frame->site != ZS_NO_INSN &&
           zs_recording_module(story->recording, frame->site) !=
               zs_program_function(story->recording->program, frame->function)->module;
}

static enum zs_function_role role_of(const struct zs_story *story, uint32_t function)
{
    if (story->hidden)
        return ZS_ROLE_HIDDEN;
    if (story->only_named && !story->depth &&
        !zs_program_function(story->code->traces->program, function)->named)
        return ZS_ROLE_TRANSPARENT;
    return story->code->functions[function].role;
}

/* A goroutine that was only preempted, or given a larger stack, never left the story. */
static bool goes_on_unnoticed(const struct zs_story *story, const struct zs_frame *frame)
{
    size_t count = story->suspended.count;
    return frame->resumed && count && story->suspended.items[count - 1] == frame->function;
}

static int enter(void *context, struct zs_frame *frame)
{
    static const uint32_t between_calls = ZS_BETWEEN_CALLS;
    struct zs_story *story = context;
    frame->tag = TAG_NONE;
    enum zs_function_role role = role_of(story, frame->function);
    if (story->in_routine && role != ZS_ROLE_HIDDEN && !is_callback(story, frame))
        return ZS_OK;
    if (role == ZS_ROLE_HIDDEN) {
        frame->tag = TAG_HIDDEN;
        story->hidden++;
    } else if (story->in_routine || role == ZS_ROLE_ROUTINE) {
        frame->tag = TAG_TURNS;
        story->in_routine = !story->in_routine;
    }
    if (role == ZS_ROLE_HIDDEN || role == ZS_ROLE_TRANSPARENT)
        return ZS_OK;
    frame->tag |= TAG_DEEPER;
    if (goes_on_unnoticed(story, frame)) {
        story->suspended.count--;
        story->depth++;
        story->may_call = true;
        return ZS_OK;
    }
    if (!story->may_call)
        ZS_TRY(add(story, &between_calls, 1, frame->entered));
    story->depth++;
    const uint32_t *entry = &story->code->functions[frame->function].spot;
    ZS_TRY(add(story, entry, 0, frame->entered));
    return role == ZS_ROLE_COMPARED ? ZS_OK : add(story, entry, 1, frame->entered);
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    (void)position;
    struct zs_story *story = context;
    story->hidden -= (frame->tag & TAG_HIDDEN) != 0;
    story->in_routine ^= (frame->tag & TAG_TURNS) != 0;
    if (!(frame->tag & TAG_DEEPER))
        return;
    story->depth--;
    story->may_call = false;
    if (how != ZS_LEAVE_SUSPENDED)
        story->suspended.count = 0;
    else if (!zs_vec_push(&story->suspended, frame->function))
        story->status = zs_fail_memory(story->error);
}

int zs_story_open(struct zs_story *story, const struct zs_common_code *code, size_t recording,
                  const struct zs_stacks *stacks, uint32_t thread, struct zs_error *error)
{
    const struct zs_recording *chosen = &code->traces->all[recording];
    *story = (struct zs_story){.code = code,
                               .recording = chosen,
                               .spots_by_id = code->spots_by_id[recording],
                               .error = error,
                               .end.depth = ZS_STORY_END,
                               .has_ended = thread >= chosen->info->thread_count,
                               .only_named = zs_program_query(chosen->program)->function};
    if (story->has_ended)
        return ZS_OK;
    story->end.position = chosen->info->threads[thread].instructions;
    ZS_TRY(zs_cursor_open(chosen->reader, thread, &story->cursor, error));
    struct zs_stack_visitor visitor = {.enter = enter, .leave = leave, .context = story};
    return zs_walker_open(stacks, story->cursor, &visitor, &story->walker, error);
}

void zs_story_close(struct zs_story *story)
{
    zs_walker_close(story->walker);
    zs_cursor_close(story->cursor);
    zs_vec_free(&story->queue);
    zs_vec_free(&story->suspended);
    *story = (struct zs_story){0};
}

static void read_run(struct zs_story *story)
{
    struct zs_run run;
    int status = zs_walker_next(story->walker, &run);
    story->has_ended = status <= 0;
    if (status > 0 && run.count && story->depth && !story->hidden && !story->in_routine &&
        story->spots_by_id[run.first] != ZS_NO_SPOT)
        status = add(story, &story->spots_by_id[run.first], run.count, run.position);
    if (status < 0) {
        story->status = status;
        story->has_ended = true;
    }
}

struct zs_story_stretch *zs_story_read_ahead(struct zs_story *story, size_t ahead)
{
    size_t left = story->queue.count - story->head;
    if (story->head > left) {
        memmove(story->queue.items, story->queue.items + story->head,
                left * sizeof *story->queue.items);
        story->queue.count = left;
        story->head = 0;
    }
    size_t at = story->head + ahead;
    while (!story->has_ended && story->queue.count <= at + BATCH)
        read_run(story);
    return at < story->queue.count ? &story->queue.items[at] : &story->end;
}
