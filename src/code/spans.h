/* Address ranges that may nest, searched for the innermost one. A zeroed set is empty. */
#ifndef ZS_CODE_SPANS_H
#define ZS_CODE_SPANS_H

#include <stdint.h>

#include "base/vec.h"

struct zs_span {
    uint64_t start, end;
    uint32_t item;      /* the caller's; of two equal ranges, the higher item is the inner one */
    uint32_t enclosing; /* 1 + the index of the span that was open at `start`, or 0 */
};

struct zs_spans {
    ZS_VEC(struct zs_span) all;
};

/* False when out of memory. An empty range is ignored. */
bool zs_spans_add(struct zs_spans *spans, uint64_t start, uint64_t end, size_t item);
/* Call between adding and finding. */
void zs_spans_index(struct zs_spans *spans);
const struct zs_span *zs_spans_find(const struct zs_spans *spans, uint64_t address);
/* The address up to which zs_spans_find() gives what it gives for this one. */
uint64_t zs_spans_same_until(const struct zs_spans *spans, uint64_t address);
/* The next one outward from `inner` that covers `address` too, or NULL. */
const struct zs_span *zs_spans_outer(const struct zs_spans *spans, const struct zs_span *inner,
                                     uint64_t address);
void zs_spans_free(struct zs_spans *spans);

#endif
