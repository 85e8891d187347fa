/* Memory for tables of many megabytes. */
#ifndef ZS_BASE_LARGE_H
#define ZS_BASE_LARGE_H

#include <stddef.h>

/* Asks for huge pages for a block from malloc, if it is large enough to gain by them: in a virtual
 * machine, page faults and TLB misses can take longer than the work. Returns the block, or NULL. */
void *zs_large(void *block, size_t size);

#endif
