/* Code that allocates or touches memory only on behalf of its caller, as a standard library does.
 */
#ifndef ZS_ANALYSIS_WRAPPERS_H
#define ZS_ANALYSIS_WRAPPERS_H

#include "analysis/program.h"

enum zs_wrapping {
    ZS_WRAPS_NOTHING = 1,
    ZS_WRAPS_ALLOCATOR, /* a C function such as strdup */
    ZS_WRAPS_ANYTHING,  /* the caller's own code may have been inlined into it */
};

enum zs_wrapping zs_wrapping_of(const char *symbol);

/* Of the function at `address` and those inlined there, the innermost that is no wrapper. If there
 * is none, it gives the innermost and returns false. */
bool zs_own_frame_at(struct zs_program *program, uint32_t module, uint64_t address,
                     struct zs_source_frame *frame);

#endif
