#include "analysis/redispatch.h"

#include <xxhash.h>

#include "base/util.h"

/* So many equal targets in a row show that the runs are in step. */
enum { ALIKE = 12 };

struct scout {
    struct zs_story *story;
    int32_t depth;
    size_t ahead;
    uint32_t offset; /* in the stretch */
    bool at_target;
    ZS_VEC(uint32_t) targets; /* ZS_NO_SPOT once the frame has ended */
    size_t real_targets;
    struct zs_map rows; /* by the hash of ALIKE targets: 1 + where they first start */
};

struct search {
    const struct zs_flow_order *order;
    uint32_t node;
    uint64_t credit;
    struct scout scouts[2];
};

/* False if it lies too far ahead. */
static bool next_target(struct search *search, struct scout *scout, uint32_t *target)
{
    for (; scout->ahead < ZS_LOOKAHEAD && search->credit; scout->ahead++, search->credit--) {
        const struct zs_story_stretch *stretch = zs_story_peek(scout->story, scout->ahead);
        *target = ZS_NO_SPOT;
        if (stretch->depth < scout->depth)
            return true;
        while (stretch->depth == scout->depth && scout->offset < stretch->count) {
            bool found = scout->at_target;
            *target = stretch->spots[scout->offset++];
            scout->at_target = zs_flow_order_node(search->order, *target) == search->node;
            if (found)
                return true;
        }
        scout->offset = 0;
    }
    return false;
}

/* Takes in one more target, and looks for the row that it ends among the other side's. */
static enum zs_redispatch take_target(struct search *search, size_t side, uint32_t target,
                                      size_t passes[2])
{
    struct scout *scout = &search->scouts[side];
    if (!zs_vec_push(&scout->targets, target))
        return ZS_REDISPATCH_NO_MEMORY;
    scout->real_targets += target != ZS_NO_SPOT;
    if (scout->targets.count < ALIKE)
        return ZS_REDISPATCH_TOO_FAR;
    size_t start = scout->targets.count - ALIKE;
    uint64_t hash = XXH3_64bits(&scout->targets.items[start], ALIKE * sizeof target);
    const uint64_t *match = zs_map_find(&search->scouts[!side].rows, hash);
    if (match) {
        passes[side] = start;
        passes[!side] = *match - 1;
        return ZS_REDISPATCH_FOUND;
    }
    uint64_t *row = zs_map_insert(&scout->rows, hash);
    if (row && !*row)
        *row = start + 1;
    return row ? ZS_REDISPATCH_TOO_FAR : ZS_REDISPATCH_NO_MEMORY;
}

static enum zs_redispatch find_match(struct search *search, size_t passes[2])
{
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t side = 0; side < 2; side++) {
            struct scout *scout = &search->scouts[side];
            uint32_t target;
            if (scout->targets.count == scout->real_targets + ALIKE ||
                !next_target(search, scout, &target))
                continue;
            moved = true;
            enum zs_redispatch outcome = take_target(search, side, target, passes);
            if (outcome != ZS_REDISPATCH_TOO_FAR)
                return outcome;
        }
    }
    return ZS_REDISPATCH_TOO_FAR;
}

enum zs_redispatch zs_redispatch(struct zs_story *const stories[2],
                                 const struct zs_flow_order *order, uint32_t node, uint64_t *credit,
                                 size_t passes[2])
{
    struct search search = {.order = order, .node = node, .credit = *credit};
    for (size_t side = 0; side < 2; side++)
        search.scouts[side] = (struct scout){.story = stories[side],
                                             .depth = zs_story_peek(stories[side], 0)->depth,
                                             .at_target = true};
    enum zs_redispatch outcome = find_match(&search, passes);
    *credit = search.credit;
    for (size_t side = 0; side < 2; side++) {
        struct scout *scout = &search.scouts[side];
        /* The last operation leaves the frame without passing the jump. */
        if (outcome == ZS_REDISPATCH_FOUND)
            passes[side] = ZS_MIN(passes[side], scout->real_targets - 1);
        zs_vec_free(&scout->targets);
        zs_map_free(&scout->rows);
    }
    return outcome;
}
