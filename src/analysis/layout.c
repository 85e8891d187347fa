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
    layout->latest = second - first;
    if (distance_to_known(layout, layout->latest) != 0)
        layout->out_of_memory |= !zs_vec_push(&layout->shifts, layout->latest);
}

static void set_stack(struct zs_layout *layout, uint64_t first, uint64_t second)
{
    layout->has_stack = first && second;
    layout->seeks_stack = !layout->has_stack;
    layout->stack_pointer = first;
    layout->stack_shift = layout->frame_shift = second - first;
    layout->argument_shift_count = 0;
}

void zs_layout_enter(struct zs_layout *layout, const struct zs_trace_thread *const threads[2],
                     const struct zs_trace_thread *const main[2])
{
    set_stack(layout, main[0]->stack_pointer, main[1]->stack_pointer);
    layout->heap_start = threads[0]->heap_start;
    if (threads[0]->heap_start && threads[1]->heap_start)
        zs_layout_add_shift(layout, threads[0]->heap_start, threads[1]->heap_start);
    if (threads[0] != main[0] && threads[0]->stack_pointer && threads[1]->stack_pointer)
        zs_layout_add_shift(layout, threads[0]->stack_pointer, threads[1]->stack_pointer);
}

void zs_layout_exec(struct zs_layout *layout)
{
    set_stack(layout, 0, 0);
    layout->heap_start = 0;
}

/* Whether rounding two pointers `base` apart down to a multiple of `unit`, or of a smaller power of
 * two, can leave them `shift` apart. */
static bool is_rounding_of(uint64_t shift, uint64_t base, uint64_t unit)
{
    for (; unit > 1; unit /= 2)
        if (shift % unit == 0 && distance(shift, base) < unit)
            return true;
    return false;
}

void zs_layout_frame(struct zs_layout *layout, uint64_t first, uint64_t second)
{
    if (layout->seeks_stack)
        set_stack(layout, first, second);
    if (is_rounding_of(second - first, layout->stack_shift, ZS_PAGE_SIZE))
        layout->frame_shift = second - first;
}

static bool is_rounded(struct zs_layout *layout, uint64_t shift, uint64_t base)
{
    bool rounded = is_rounding_of(shift, base, layout->alignment);
    layout->rounded += rounded;
    return rounded;
}

/* Above the first stack pointer lie the arguments and the environment. Those before one of another
 * length move further than those after it. */
static bool match_argument(struct zs_layout *layout, uint64_t shift)
{
    for (size_t i = 0; i < layout->argument_shift_count; i++)
        if (shift == layout->argument_shifts[i] ||
            is_rounded(layout, shift, layout->argument_shifts[i]))
            return true;
    if (layout->argument_shift_count == (layout->arguments_differ ? ZS_ARGUMENT_SHIFTS : 1))
        return false;
    layout->argument_shifts[layout->argument_shift_count++] = shift;
    layout->learnt++;
    return true;
}

static enum zs_match match_stack(struct zs_layout *layout, uint64_t address, uint64_t shift)
{
    if (shift == layout->stack_shift || shift == layout->frame_shift)
        return ZS_MATCH_YES;
    if (address > layout->stack_pointer)
        return match_argument(layout, shift) ? ZS_MATCH_YES : ZS_MATCH_NO;
    if (is_rounded(layout, shift, layout->stack_shift))
        return ZS_MATCH_YES;
    return is_rounding_of(shift, layout->stack_shift, ZS_PAGE_SIZE) ? ZS_MATCH_IF_REALIGNED
                                                                    : ZS_MATCH_NO;
}

static bool could_be_new_area(const struct zs_layout *layout, uint64_t address, uint64_t shift)
{
    if (shift % ZS_PAGE_SIZE != 0)
        return false;
    bool in_heap = layout->heap_start && distance(address, layout->heap_start) < HEAP_REACH;
    return distance_to_known(layout, shift) >= HUGE_PAGE_SIZE ||
           (shift % HUGE_PAGE_SIZE == 0 && !in_heap);
}

enum zs_match zs_layout_match(struct zs_layout *layout, uint64_t first, uint64_t second)
{
    uint64_t shift = second - first;
    if (layout->has_stack &&
        first - (layout->stack_pointer - STACK_REACH) < STACK_REACH + ARGUMENT_REACH)
        return match_stack(layout, first, shift);
    if (layout->shifts.count && shift == layout->latest)
        return ZS_MATCH_YES;
    if (distance_to_known(layout, shift) != 0) {
        /* Before its first call, a new program has touched only its stack. */
        if (layout->seeks_stack && shift % ABI_STACK_ALIGNMENT == 0)
            return ZS_MATCH_YES;
        if (!could_be_new_area(layout, first, shift))
            return ZS_MATCH_NO;
        layout->learnt++;
    }
    zs_layout_add_shift(layout, first, second);
    return ZS_MATCH_YES;
}

void zs_layout_free(struct zs_layout *layout)
{
    zs_vec_free(&layout->shifts);
}
