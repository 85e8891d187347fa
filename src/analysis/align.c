#include "analysis/align.h"

#include <string.h>

#include "analysis/redispatch.h"
#include "base/util.h"
#include "base/vec_reach.h"

enum {
    CREDIT_PER_STRETCH = 8, /* how many may be read ahead for each that is compared */
    STRETCHES_BETWEEN_UPDATES = 1 << 20,
};

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

struct side {
    struct zs_story *story;
    ZS_VEC(struct zs_aligned_frame) frames; /* by depth */
    size_t unchanged; /* so many of them are as the aligner last copied them */
    struct zs_way *way;
    bool out_of_memory;
};

struct aligner {
    const struct zs_alignment *alignment;
    struct side sides[2];
    int32_t depth; /* at which both ran last */
    uint32_t spot;
    ZS_VEC(struct zs_aligned_frame) parted; /* the stack there */
    uint64_t credit;
    struct zs_error *error;
};

static void take_call(struct side *side, const struct zs_story_stretch *call)
{
    size_t depth = (size_t)call->depth;
    uint32_t function = side->story->code->spots.items[*call->spots].function;
    uint64_t hash = (side->frames.items[depth - 1].hash + function + 1) * HASH_MULTIPLIER;
    side->frames.items[depth] = (struct zs_aligned_frame){function, ZS_NO_SPOT, hash ^ hash >> 32};
    side->unchanged = ZS_MIN(side->unchanged, depth);
}

/* The next code that the side runs, or its end. */
static inline struct zs_story_stretch *look(struct side *side)
{
    for (;;) {
        struct zs_story_stretch *next = zs_story_peek(side->story, 0);
        if (next->count || next->depth == ZS_STORY_END)
            return next;
        if (!zs_vec_reach(&side->frames, (size_t)next->depth)) {
            side->out_of_memory = true;
            return &side->story->end;
        }
        take_call(side, next);
        zs_story_pop(side->story);
    }
}

static inline void consume(struct side *side, struct zs_story_stretch *stretch, uint32_t count)
{
    side->frames.items[stretch->depth].last = stretch->spots[count - 1];
    stretch->spots += count;
    stretch->position += count;
    stretch->count -= count;
    if (!stretch->count)
        zs_story_pop(side->story);
}

/* Runs the side on alone for as long as it is deeper than `depth`. */
static struct zs_story_stretch *rise_to(struct aligner *aligner, struct side *side, int32_t depth)
{
    struct zs_way *way = side->way;
    struct zs_story_stretch *next;
    while ((next = look(side))->depth > depth) {
        /* Frames that are as they were at the parting are not this side's own calls. */
        const struct zs_aligned_frame *frames = side->frames.items;
        bool is_new = (size_t)next->depth >= side->unchanged;
        if (is_new && !way->has_called) {
            way->has_called = true;
            way->first_call = frames[side->unchanged].function;
        }
        uint32_t function = frames[next->depth].function;
        if (is_new && way->first_lone == ZS_UNKNOWN && aligner->alignment->is_lone[function])
            way->first_lone = function;
        consume(side, next, next->count);
        aligner->credit += CREDIT_PER_STRETCH;
    }
    return next;
}

static void pass_dispatches(struct aligner *aligner, struct side *side, uint32_t node,
                            size_t passes)
{
    struct zs_story_stretch *next;
    while (passes && (next = rise_to(aligner, side, aligner->depth))->depth == aligner->depth) {
        passes -= zs_flow_order_node(aligner->alignment->order, *next->spots) == node;
        consume(side, next, 1);
    }
}

static int resume_dispatch(struct aligner *aligner, struct zs_parting *parting)
{
    const struct zs_flow_order *order = aligner->alignment->order;
    struct side *sides = aligner->sides;
    if (order->code->spots.items[aligner->spot].flow != ZS_FLOW_INDIRECT_JUMP ||
        look(&sides[0])->depth != aligner->depth || look(&sides[1])->depth != aligner->depth)
        return ZS_OK;
    uint32_t node = zs_flow_order_node(order, aligner->spot);
    size_t passes[2];
    enum zs_redispatch outcome =
        zs_redispatch((struct zs_story *[]){sides[0].story, sides[1].story}, order, node,
                      &aligner->credit, passes);
    if (outcome == ZS_REDISPATCH_NO_MEMORY)
        return zs_fail_memory(aligner->error);
    parting->lost_step = outcome == ZS_REDISPATCH_TOO_FAR;
    /* As many on each side are as well compared one by one. */
    if (outcome == ZS_REDISPATCH_FOUND && passes[0] != passes[1])
        for (size_t i = 0; i < 2; i++)
            pass_dispatches(aligner, &sides[i], node, passes[i]);
    return ZS_OK;
}

static uint64_t progress_of(const struct aligner *aligner, const struct side *side,
                            const struct zs_story_stretch *next)
{
    return zs_flow_order_progress(aligner->alignment->order, side->frames.items[next->depth].last,
                                  *next->spots);
}

/* Returns the spot at which they rejoin. */
static uint32_t converge(struct aligner *aligner)
{
    const struct zs_flow_order *order = aligner->alignment->order;
    struct side *a = &aligner->sides[0], *b = &aligner->sides[1];
    for (;;) {
        struct zs_story_stretch *ours = rise_to(aligner, a, aligner->depth);
        struct zs_story_stretch *theirs = rise_to(aligner, b, aligner->depth);
        aligner->depth = ZS_MIN(ours->depth, theirs->depth);
        if (ours->depth != theirs->depth)
            continue;
        if (aligner->depth == ZS_STORY_END)
            return ZS_NO_SPOT;
        uint32_t spot = *ours->spots;
        if (spot == *theirs->spots)
            return spot;
        if (zs_flow_order_node(order, spot) == zs_flow_order_node(order, *theirs->spots)) {
            consume(a, ours, 1);
            consume(b, theirs, 1);
            aligner->spot = spot;
            return spot;
        }
        if (progress_of(aligner, a, ours) <= progress_of(aligner, b, theirs))
            consume(a, ours, 1);
        else
            consume(b, theirs, 1);
    }
}

/* Copies only the frames that have changed, so that a deep stack costs nothing extra. */
static bool keep_stack(struct aligner *aligner)
{
    struct side *side = &aligner->sides[0];
    size_t count = (size_t)aligner->depth + 1;
    if (!zs_vec_reach(&aligner->parted, count))
        return false;
    for (size_t i = side->unchanged; i < count; i++)
        aligner->parted.items[i] = side->frames.items[i];
    aligner->sides[0].unchanged = aligner->sides[1].unchanged = count;
    return true;
}

static int part(struct aligner *aligner, uint32_t thread)
{
    struct zs_parting parting = {.thread = thread, .spot = aligner->spot};
    size_t depth = (size_t)aligner->depth;
    if (!keep_stack(aligner))
        return zs_fail_memory(aligner->error);
    for (size_t i = 0; i < 2; i++) {
        const struct zs_story_stretch *next = look(&aligner->sides[i]);
        parting.sides[i].position = next->position;
        parting.sides[i].first_spot = next->count ? *next->spots : ZS_NO_SPOT;
        aligner->sides[i].way = &parting.sides[i];
    }
    int status = resume_dispatch(aligner, &parting);
    parting.rejoin = converge(aligner);
    for (size_t i = 0; i < 2; i++) {
        uint64_t reached = look(&aligner->sides[i])->position, start = parting.sides[i].position;
        parting.sides[i].instructions = reached > start ? reached - start : 0;
        aligner->sides[i].way = NULL;
    }
    ZS_TRY(status);
    return aligner->alignment->visit(aligner->alignment->context, &parting, aligner->parted.items,
                                     depth);
}

static uint32_t count_alike(const struct zs_story_stretch *a, const struct zs_story_stretch *b)
{
    uint32_t count = a->depth == b->depth ? ZS_MIN(a->count, b->count) : 0, alike = 0;
    while (alike < count && a->spots[alike] == b->spots[alike])
        alike++;
    return alike;
}

static int align(struct aligner *aligner, uint32_t thread)
{
    const struct zs_progress *progress = &aligner->alignment->progress;
    struct side *a = &aligner->sides[0], *b = &aligner->sides[1];
    for (uint64_t steps = 1;; steps++) {
        struct zs_story_stretch *ours = look(a), *theirs = look(b);
        if (ours->depth == ZS_STORY_END && theirs->depth == ZS_STORY_END)
            return ZS_OK;
        if (steps % STRETCHES_BETWEEN_UPDATES == 0 && progress->update)
            progress->update(progress->context, ours->position, a->story->end.position);
        uint32_t alike = count_alike(ours, theirs);
        if (!alike) {
            ZS_TRY(part(aligner, thread));
            continue;
        }
        aligner->depth = ours->depth;
        if (*ours->spots != ZS_BETWEEN_CALLS)
            aligner->spot = ours->spots[alike - 1];
        aligner->credit += CREDIT_PER_STRETCH;
        consume(a, ours, alike);
        consume(b, theirs, alike);
    }
}

int zs_align(const struct zs_alignment *alignment, struct zs_story *first, struct zs_story *second,
             uint32_t thread, struct zs_error *error)
{
    struct aligner aligner = {.alignment = alignment,
                              .sides = {{.story = first}, {.story = second}},
                              .credit = 2 * ZS_LOOKAHEAD,
                              .error = error};
    struct side *sides = aligner.sides;
    bool fits = zs_vec_reach(&sides[0].frames, 0) && zs_vec_reach(&sides[1].frames, 0);
    int status = fits ? align(&aligner, thread) : zs_fail_memory(error);
    for (size_t i = 0; i < 2; i++) {
        if (status == ZS_OK)
            status = sides[i].out_of_memory ? zs_fail_memory(error) : sides[i].story->status;
        zs_vec_free(&sides[i].frames);
    }
    zs_vec_free(&aligner.parted);
    return status;
}
