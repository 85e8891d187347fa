/* Decides whether an address in one run of a program is the same place as one in another run.
 *
 * ASLR moves whole areas, so two addresses match if they differ by the shift of their area. A trace
 * gives the shifts of its modules, its stacks, its heap and the mappings that it saw made. That of
 * any other mapping is learnt from the first access, and is never accepted so near a known one that
 * it could be an index into a table. */
#ifndef ZS_ANALYSIS_LAYOUT_H
#define ZS_ANALYSIS_LAYOUT_H

#include "base/map.h"
#include "base/vec.h"
#include "trace/reader.h"

/* Every shift is from the first run to the second, modulo 2^64. */
struct zs_paired_mapping {
    uint64_t start, end, shift;
};

/* The stack that a process starts on. */
struct zs_paired_stack {
    uint64_t pointer, shift;
    uint64_t kernel_shift;           /* of what the auxiliary vector points to */
    uint64_t strings, strings_shift; /* of the arguments and the environment; 0 if not known */
    bool strings_differ;             /* so that each may have a shift of its own */
};

/* A zeroed one knows nothing. */
struct zs_layout {
    ZS_VEC(struct zs_paired_stack) stacks;
    ZS_VEC(struct zs_paired_mapping) mappings;
    ZS_VEC(uint64_t) shifts;   /* of the areas whose bounds are not known */
    struct zs_map page_shifts; /* the one that matched last, by page */
    uint64_t heap_start;

    /* For a first stack that the tracer did not align, which moves by any multiple of 16. */
    bool knows_starts, seeks_stack, has_frame;
    uint64_t alignment;   /* the largest to which the program has rounded a pointer */
    uint64_t frame_shift; /* of the stack pointer at the latest call or return */

    size_t learnt, rounded, in_strings; /* how many areas and accesses were matched on trust */
    bool out_of_memory;
};

/* In order of how much an observer could tell. */
enum zs_match { ZS_MATCH_SAME, ZS_MATCH_OTHER_BYTE, ZS_MATCH_OTHER_LINE };

void zs_layout_add_shift(struct zs_layout *layout, uint64_t first, uint64_t second);
void zs_layout_add_heap(struct zs_layout *layout, uint64_t first, uint64_t second);
void zs_layout_add_stack(struct zs_layout *layout, struct zs_paired_stack stack);
void zs_layout_add_mapping(struct zs_layout *layout, uint64_t first, uint64_t second,
                           uint64_t size);
/* Where a call or a return found its return address. No secret index reaches that. */
void zs_layout_frame(struct zs_layout *layout, uint64_t first, uint64_t second);

enum zs_match zs_layout_match(struct zs_layout *layout, uint64_t first, uint64_t second);
void zs_layout_free(struct zs_layout *layout);

#endif
