/* The allocators that a trace with data addresses watches, known by the names of their functions.
 */
#ifndef ZS_CODE_ALLOCATOR_H
#define ZS_CODE_ALLOCATOR_H

#include "base/map.h"
#include "code/image.h"
#include "code/insn.h"

/* Where an image's allocator is. A zeroed one has none. */
struct zs_allocator {
    struct zs_map entries;                /* enum zs_probe, by address as objdump shows it */
    uint64_t storing_start, storing_size; /* the function of ZS_PROBE_POSIX_MEMALIGN */
};

bool zs_name_is_allocator(const char *symbol);

/* False when out of memory. */
bool zs_allocator_find(struct zs_allocator *allocator, struct zs_image *image);
void zs_allocator_free(struct zs_allocator *allocator);

/* What to capture at `insn`, in a copy of the image that was loaded with `bias`. */
enum zs_probe zs_allocator_probe(const struct zs_allocator *allocator, uint64_t bias,
                                 const struct zs_insn *insn);

#endif
