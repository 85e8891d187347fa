#include "analysis/layout.h"

#include "base/util.h"

#define HUGE_PAGE_SIZE (UINT64_C(2) << 20)
/* The kernel keeps mappings at least this far below the first stack. */
#define STACK_REACH (UINT64_C(128) << 20)
#define ARGUMENT_REACH (UINT64_C(8) << 20)
/* Takes in the program below the heap as well. */
#define HEAP_REACH (UINT64_C(64) << 30)
#define ABI_STACK_ALIGNMENT 16

static uint64_t distance(uint64_t a, uint64_t b)
{
    return ZS_MIN(a - b, b - a);
}

static uint64_t distance_to_known(const struct zs_layout *layout, uint64_t shift)
{
    uint64_t nearest = UINT64_MAX;
    zs_vec_each (known, &layout->shifts)
        nearest = ZS_MIN(nearest, distance(*known, shift));
    return nearest;
}

void zs_layout_add_shift(struct zs_layout *layout, uint64_t first, uint64_t second)
{
    if (distance_to_known(layout, second - first) != 0)
        layout->out_of_memory |= !zs_vec_push(&layout->shifts, second - first);
}

void zs_layout_add_heap(struct zs_layout *layout, uint64_t first, uint64_t second)
{
    layout->heap_start = first;
    if (first && second)
        zs_layout_add_shift(layout, first, second);
}

void zs_layout_add_stack(struct zs_layout *layout, struct zs_paired_stack stack)
{
    layout->seeks_stack = false;
    layout->out_of_memory |= !zs_vec_push(&layout->stacks, stack);
}

void zs_layout_add_mapping(struct zs_layout *layout, uint64_t first, uint64_t second, uint64_t size)
{
    struct zs_paired_mapping mapping = {first, zs_align_up(first + size, ZS_PAGE_SIZE),
                                        second - first};
    layout->out_of_memory |= !zs_vec_push(&layout->mappings, mapping);
}

/* Whether rounding two pointers `base` apart down to a multiple of `unit`, or of a smaller power of
 * two, can leave them `shift` apart. Never if `base` is whole pages. */
static bool is_rounding_of(uint64_t shift, uint64_t base, uint64_t unit)
{
    for (; unit > 1; unit /= 2)
        if (shift % unit == 0 && distance(shift, base) < unit)
            return true;
    return false;
}

/* The stacks of two programs may overlap, so the one that moved most like the address. */
static const struct zs_paired_stack *stack_at(const struct zs_layout *layout, uint64_t address,
                                              uint64_t shift)
{
    const struct zs_paired_stack *best = NULL;
    zs_vec_each (stack, &layout->stacks)
        if (address - (stack->pointer - STACK_REACH) < STACK_REACH + ARGUMENT_REACH &&
            (!best || distance(stack->shift, shift) < distance(best->shift, shift)))
            best = stack;
    return best;
}

void zs_layout_frame(struct zs_layout *layout, uint64_t first, uint64_t second)
{
    uint64_t shift = second - first;
    if (layout->seeks_stack)
        zs_layout_add_stack(layout, (struct zs_paired_stack){
                                        .pointer = first, .shift = shift, .strings_differ = true});
    const struct zs_paired_stack *stack = stack_at(layout, first, shift);
    layout->has_frame = stack && is_rounding_of(shift, stack->shift, ZS_PAGE_SIZE);
    layout->frame_shift = shift;
}

/* Above the first stack pointer lie the vectors, the kernel's own bytes and the strings. */
static bool matches_above_stack(struct zs_layout *layout, const struct zs_paired_stack *stack,
                                uint64_t shift)
{
    if (stack->strings && (shift == stack->kernel_shift || shift == stack->strings_shift))
        return true;
    bool trusted = stack->strings_differ || (!stack->strings && shift % ZS_PAGE_SIZE == 0);
    layout->in_strings += trusted;
    return trusted;
}

static bool matches_stack(struct zs_layout *layout, const struct zs_paired_stack *stack,
                          uint64_t address, uint64_t shift)
{
    if (shift == stack->shift || (layout->has_frame && shift == layout->frame_shift))
        return true;
    if (address > stack->pointer)
        return matches_above_stack(layout, stack, shift);
    /* Until a frame has been seen, a caller that was not traced may have aligned the stack. */
    bool rounded =
        is_rounding_of(shift, stack->shift, layout->has_frame ? layout->alignment : ZS_PAGE_SIZE);
    layout->rounded += rounded;
    return rounded;
}

static bool could_be_new_area(const struct zs_layout *layout, uint64_t address, uint64_t shift)
{
    bool in_heap = layout->heap_start && distance(address, layout->heap_start) < HEAP_REACH;
    return distance_to_known(layout, shift) >= HUGE_PAGE_SIZE ||
           (shift % HUGE_PAGE_SIZE == 0 && !in_heap);
}

/* An address may have been in several mappings, one after another. */
static bool is_shift_of_area(struct zs_layout *layout, uint64_t address, uint64_t shift)
{
    bool mapped = false;
    zs_vec_each (mapping, &layout->mappings) {
        if (address < mapping->start || address >= mapping->end)
            continue;
        if (mapping->shift == shift)
            return true;
        mapped = true;
    }
    if (mapped)
        return false;
    if (distance_to_known(layout, shift) == 0)
        return true;
    if (!could_be_new_area(layout, address, shift))
        return false;
    layout->learnt++;
    zs_layout_add_shift(layout, 0, shift);
    return true;
}

static bool matches_elsewhere(struct zs_layout *layout, uint64_t address, uint64_t shift)
{
    /* Before its first call, a new program has touched only its stack. */
    if (layout->seeks_stack && shift % ABI_STACK_ALIGNMENT == 0)
        return true;
    if (shift % ZS_PAGE_SIZE != 0)
        return false;
    const uint64_t *latest = zs_map_find(&layout->page_shifts, address / ZS_PAGE_SIZE);
    if (latest && *latest == shift)
        return true;
    if (!is_shift_of_area(layout, address, shift))
        return false;
    uint64_t *kept = zs_map_insert(&layout->page_shifts, address / ZS_PAGE_SIZE);
    if (kept)
        *kept = shift;
    return true;
}

enum zs_match zs_layout_match(struct zs_layout *layout, uint64_t first, uint64_t second)
{
    uint64_t shift = second - first;
    const struct zs_paired_stack *stack = stack_at(layout, first, shift);
    if (stack) {
        if (matches_stack(layout, stack, first, shift))
            return ZS_MATCH_SAME;
        uint64_t expected = first + (first > stack->pointer && stack->strings ? stack->strings_shift
                                                                              : stack->shift);
        return expected / ZS_CACHE_LINE_SIZE == second / ZS_CACHE_LINE_SIZE ? ZS_MATCH_OTHER_BYTE
                                                                            : ZS_MATCH_OTHER_LINE;
    }
    if (matches_elsewhere(layout, first, shift))
        return ZS_MATCH_SAME;
    uint64_t line_shift =
        zs_align_down(second, ZS_CACHE_LINE_SIZE) - zs_align_down(first, ZS_CACHE_LINE_SIZE);
    return matches_elsewhere(layout, first, line_shift) ? ZS_MATCH_OTHER_BYTE : ZS_MATCH_OTHER_LINE;
}

void zs_layout_free(struct zs_layout *layout)
{
    zs_vec_free(&layout->stacks);
    zs_vec_free(&layout->mappings);
    zs_vec_free(&layout->shifts);
    zs_map_free(&layout->page_shifts);
}
