/* Turns captured values into accesses. Needs no decoder, and nothing of the machine that it runs
 * on. */
#include "code/access.h"

#include <string.h>

#include "base/util.h"

enum { MAX_LANES = 64, MAX_GATHER_LANES = 16 };

static bool fits(uint16_t first, size_t bytes, size_t value_count)
{
    return first != ZS_NO_VALUE && first + (bytes + 7) / 8 <= value_count;
}

static size_t index_size(const struct zs_recipe *recipe)
{
    return recipe->flags & ZS_RECIPE_WIDE_INDICES ? 8 : 4;
}

static bool has_valid_mask(const struct zs_recipe *recipe, size_t value_count)
{
    size_t bytes = recipe->flags & ZS_RECIPE_SIGN_MASK ? (size_t)recipe->lanes * recipe->size : 8;
    return recipe->lanes > 0 && recipe->lanes <= MAX_LANES &&
           fits(recipe->extra, bytes, value_count);
}

bool zs_recipe_is_valid(const struct zs_recipe *recipe, size_t value_count)
{
    const uint16_t used[] = {recipe->base, recipe->index, recipe->segment};
    for (size_t i = 0; i < ZS_COUNT(used); i++)
        if (used[i] != ZS_NO_VALUE && used[i] >= value_count)
            return false;
    if (recipe->size == 0)
        return false;
    switch (recipe->kind) {
    case ZS_RECIPE_PLAIN:
    case ZS_RECIPE_LINE:
        return true;
    case ZS_RECIPE_REPEATED:
        return fits(recipe->extra, 16, value_count);
    case ZS_RECIPE_MASKED:
    case ZS_RECIPE_COMPRESSED:
        return has_valid_mask(recipe, value_count);
    case ZS_RECIPE_BROADCAST:
        return has_valid_mask(recipe, value_count) && recipe->period > 0;
    case ZS_RECIPE_GATHER:
        return has_valid_mask(recipe, value_count) && recipe->lanes <= MAX_GATHER_LANES &&
               fits(recipe->index, recipe->lanes * index_size(recipe), value_count);
    case ZS_RECIPE_BIT:
        return recipe->size <= 8 && fits(recipe->extra, 8, value_count);
    case ZS_RECIPE_STATE:
        return fits(recipe->extra, 8, value_count);
    case ZS_RECIPE_TABLE:
        return fits(recipe->index, 8, value_count);
    case ZS_RECIPE_STAMP_BEFORE:
    case ZS_RECIPE_STAMP_AFTER:
    case ZS_RECIPE_RESULT:
    case ZS_RECIPE_LANES:
        return fits(recipe->base, 8, value_count);
    case ZS_RECIPE_ENTRY:
        return fits(recipe->base, ZS_ENTRY_VALUES * sizeof(uint64_t), value_count);
    default:
        return false;
    }
}

static int64_t sign_extend(uint64_t value, size_t bytes)
{
    size_t spare = 64 - 8 * bytes;
    return (int64_t)(value << spare) >> spare;
}

static uint64_t low_bits(unsigned count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

/* A bit for each element in memory that is accessed. */
static uint64_t selected(const struct zs_recipe *recipe, const uint64_t *values)
{
    uint64_t mask = 0;
    if (recipe->flags & ZS_RECIPE_SIGN_MASK) {
        const int8_t *bytes = (const int8_t *)&values[recipe->extra];
        for (size_t lane = 0; lane < recipe->lanes; lane++)
            mask |= (uint64_t)(bytes[(lane + 1) * recipe->size - 1] < 0) << lane;
    } else {
        mask = values[recipe->extra] & low_bits(recipe->lanes);
    }
    if (recipe->kind == ZS_RECIPE_COMPRESSED)
        return low_bits((unsigned)__builtin_popcountll(mask));
    if (recipe->kind != ZS_RECIPE_BROADCAST)
        return mask;
    uint64_t folded = 0;
    for (unsigned lane = 0; lane < recipe->lanes; lane++)
        folded |= (mask >> lane & 1) << lane % recipe->period;
    return folded;
}

static size_t evaluate_masked(const struct zs_recipe *recipe, const uint64_t *values,
                              uint64_t offset, struct zs_access *accesses)
{
    size_t count = 0;
    for (uint64_t mask = selected(recipe, values); mask;) {
        uint64_t rest = mask & (mask + (mask & -mask)); /* less its lowest run of ones */
        uint64_t first = (uint64_t)__builtin_ctzll(mask);
        uint64_t length = (uint64_t)__builtin_popcountll(mask ^ rest);
        accesses[count++] =
            zs_access_at(recipe, values, offset + first * recipe->size, length * recipe->size);
        mask = rest;
    }
    return count;
}

static size_t evaluate_gather(const struct zs_recipe *recipe, const uint64_t *values,
                              struct zs_access *accesses)
{
    const uint8_t *indices = (const uint8_t *)&values[recipe->index];
    size_t count = 0, size = index_size(recipe);
    for (uint64_t mask = selected(recipe, values); mask; mask &= mask - 1) {
        uint64_t index = 0;
        memcpy(&index, indices + (size_t)__builtin_ctzll(mask) * size, size);
        uint64_t offset = (uint64_t)sign_extend(index, size) * recipe->scale;
        accesses[count++] = zs_access_at(recipe, values, offset, recipe->size);
    }
    return count;
}

static size_t evaluate_repeated(const struct zs_recipe *recipe, const uint64_t *values,
                                struct zs_access *access)
{
    uint64_t moved = values[recipe->extra + 1] - values[recipe->extra];
    if (recipe->flags & ZS_RECIPE_ADDRESS_32)
        moved = (uint64_t)sign_extend(moved, sizeof(uint32_t));
    if (moved == 0)
        return 0;
    bool downwards = (int64_t)moved < 0;
    *access = downwards ? zs_access_at(recipe, values, moved + recipe->size, -moved)
                        : zs_access_at(recipe, values, 0, moved);
    return 1;
}

/* From the start of an xsave area to the end of the last component that is asked for. */
static uint64_t state_extent(uint64_t components, enum zs_state_layout layout)
{
    enum { LEGACY_AND_HEADER = 576, FIRST_AFTER_MPX = 5, MPX_ROOM = 256 };
    static const struct {
        uint16_t offset, size;
    } known[] = {[2] = {576, 256}, {960, 64},    {1024, 64},     {1088, 64},
                 {1152, 512},      {1664, 1024}, [9] = {2688, 8}};
    uint64_t extent = LEGACY_AND_HEADER;
    for (size_t i = 0; i < ZS_COUNT(known); i++) {
        if (!(components >> i & 1) || known[i].size == 0)
            continue;
        bool earlier = layout == ZS_STATE_STANDARD_WITHOUT_MPX && i >= FIRST_AFTER_MPX;
        if (layout != ZS_STATE_COMPACTED)
            extent = known[i].offset - (earlier ? MPX_ROOM : 0U);
        extent += known[i].size;
    }
    return extent;
}

/* Apart, so that the common kind needs no registers saved. */
__attribute__((noinline)) static size_t
evaluate_rare(const struct zs_recipe *recipe, const uint64_t *values, struct zs_access *accesses)
{
    if (!zs_recipe_is_access(recipe))
        return 0;
    uint64_t offset = zs_value_or_zero(values, recipe->index) * recipe->scale, size = recipe->size;
    switch (recipe->kind) {
    case ZS_RECIPE_REPEATED:
        return evaluate_repeated(recipe, values, accesses);
    case ZS_RECIPE_MASKED:
    case ZS_RECIPE_COMPRESSED:
    case ZS_RECIPE_BROADCAST:
        return evaluate_masked(recipe, values, offset, accesses);
    case ZS_RECIPE_GATHER:
        return evaluate_gather(recipe, values, accesses);
    case ZS_RECIPE_BIT:
        offset += zs_align_down((uint64_t)(sign_extend(values[recipe->extra], size) >> 3), size);
        break;
    case ZS_RECIPE_TABLE:
        offset = (uint8_t)values[recipe->index];
        break;
    case ZS_RECIPE_STATE:
        size = state_extent(values[recipe->extra] & recipe->size, recipe->period);
        break;
    default:
        break;
    }
    *accesses = zs_access_at(recipe, values, offset, size);
    if (recipe->kind == ZS_RECIPE_LINE)
        accesses->address = zs_align_down(accesses->address, size);
    return 1;
}

size_t zs_recipe_evaluate(const struct zs_recipe *recipe, const uint64_t *values,
                          struct zs_access *accesses)
{
    if (recipe->kind != ZS_RECIPE_PLAIN)
        return evaluate_rare(recipe, values, accesses);
    *accesses = zs_plain_access(recipe, values);
    return 1;
}
