/* Decides whether an address in one run of a program is the same place as one in another run.
 *
 * ASLR moves whole areas, so two addresses match if they differ by the shift of their area. A trace
 * gives the shifts of its modules, its stacks and its heap. Mappings move with the libraries,
 * unless the kernel aligns them to a huge page; such a shift is learnt from the first access, and
 * is never accepted so near a known one that it could be an index into a table. */
#ifndef ZS_ANALYSIS_LAYOUT_H
#define ZS_ANALYSIS_LAYOUT_H

#include "base/vec.h"
#include "trace/reader.h"

enum { ZS_ARGUMENT_SHIFTS = 2 };

/* A zeroed one knows nothing. */
struct zs_layout {
    ZS_VEC(uint64_t) shifts; /* from the first run to the second, modulo 2^64 */
    uint64_t latest;         /* the one that matched last */
    uint64_t heap_start;

    /* A process's first stack moves by any multiple of 16, and its arguments by another amount. */
    bool has_stack, seeks_stack;
    uint64_t stack_pointer, stack_shift;
    uint64_t argument_shifts[ZS_ARGUMENT_SHIFTS];
    size_t argument_shift_count;
    bool arguments_differ; /* in length */

    uint64_t alignment;     /* the largest to which the program has rounded a pointer */
    uint64_t frame_shift;   /* of the stack pointer at the latest call or return */
    size_t learnt, rounded; /* how many areas and accesses were matched on trust */
    bool out_of_memory;
};

enum zs_match {
    ZS_MATCH_NO,
    ZS_MATCH_YES,
    /* Only if a caller that was not traced aligned the stack: zs_layout_frame() will tell. */
    ZS_MATCH_IF_REALIGNED,
};

void zs_layout_add_shift(struct zs_layout *layout, uint64_t first, uint64_t second);
/* Prepares for the accesses of a pair of threads, `main` being the first thread of each one's
 * process. */
void zs_layout_enter(struct zs_layout *layout, const struct zs_trace_thread *const threads[2],
                     const struct zs_trace_thread *const main[2]);
/* The thread runs a new program, whose stack the next call will show. */
void zs_layout_exec(struct zs_layout *layout);
/* Where a call or a return found its return address. No secret index reaches that. */
void zs_layout_frame(struct zs_layout *layout, uint64_t first, uint64_t second);

enum zs_match zs_layout_match(struct zs_layout *layout, uint64_t first, uint64_t second);
void zs_layout_free(struct zs_layout *layout);

#endif
