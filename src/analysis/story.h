/* One thread of one run as it is compared with another: a queue of stretches of code, each at its
 * depth of calls, and of the calls that lead to them.
 *
 * A routine shows as one instruction. A call that follows no instruction of its caller comes after
 * the spot ZS_BETWEEN_CALLS at the caller's depth, so the end of every frame shows. */
#ifndef ZS_ANALYSIS_STORY_H
#define ZS_ANALYSIS_STORY_H

#include "analysis/common_code.h"
#include "analysis/stacks.h"

#define ZS_STORY_END (-1)

struct zs_story_stretch {
    const uint32_t *spots;
    uint64_t position; /* in the thread */
    int32_t depth;     /* 1 in an outermost function; ZS_STORY_END after the last */
    uint32_t count;    /* 0 for a call, of the function whose entry `spots` points at */
};

struct zs_story {
    const struct zs_common_code *code;
    const struct zs_recording *recording;
    const uint32_t *spots_by_id;
    struct zs_cursor *cursor;
    struct zs_walker *walker;
    struct zs_error *error;
    int status; /* the first failure */

    ZS_VEC(struct zs_story_stretch) queue;
    size_t head;
    struct zs_story_stretch end;
    bool has_ended;

    int32_t depth;
    ZS_VEC(uint32_t) suspended; /* the functions of such frames, until anything else shows */
    uint32_t hidden;            /* how many frames are */
    bool in_routine;            /* and not in a callback from it */
    bool only_named;            /* nothing shows outside the calls of the query's function */
    bool may_call;              /* the latest stretch is of the top frame */
};

/* A thread that the recording lacks has an empty story. It must not move. Close it even if this
 * fails. */
int zs_story_open(struct zs_story *story, const struct zs_common_code *code, size_t recording,
                  const struct zs_stacks *stacks, uint32_t thread, struct zs_error *error);
void zs_story_close(struct zs_story *story);

struct zs_story_stretch *zs_story_read_ahead(struct zs_story *story, size_t ahead);

/* The stretch that comes after `ahead` others. Good until the next look. */
static inline struct zs_story_stretch *zs_story_peek(struct zs_story *story, size_t ahead)
{
    size_t at = story->head + ahead;
    return at < story->queue.count ? &story->queue.items[at] : zs_story_read_ahead(story, ahead);
}

/* Drops the first, which has been peeked at and is not the end. */
static inline void zs_story_pop(struct zs_story *story)
{
    story->head++;
}

#endif
