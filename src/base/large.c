#include "base/large.h"

#include <stdint.h>
#include <sys/mman.h>

#include "base/util.h"

enum { LARGE_SIZE = 4 << 20 };

void *zs_large(void *block, size_t size)
{
    /* All of its pages, so that its mapping stays in one piece and can still be moved. */
    size_t lead = (uintptr_t)block % ZS_PAGE_SIZE;
    if (block && size >= LARGE_SIZE)
        madvise((char *)block - lead, zs_align_up(lead + size, ZS_PAGE_SIZE), MADV_HUGEPAGE);
    return block;
}
