#include "code/spans.h"

#include "base/search.h"
#include "base/util.h"

bool zs_spans_add(struct zs_spans *spans, uint64_t start, uint64_t end, size_t item)
{
    return end <= start ||
           zs_vec_push(&spans->all,
                       (struct zs_span){.start = start, .end = end, .item = (uint32_t)item});
}

static int outer_first(const void *left, const void *right)
{
    const struct zs_span *a = left, *b = right;
    if (a->start != b->start)
        return ZS_COMPARE(a->start, b->start);
    return a->end != b->end ? ZS_COMPARE(b->end, a->end) : ZS_COMPARE(a->item, b->item);
}

/* Walks outward from span number `last`, counted from 1, to one that has not ended. */
static size_t still_open(const struct zs_spans *spans, size_t last, uint64_t address)
{
    while (last && spans->all.items[last - 1].end <= address)
        last = spans->all.items[last - 1].enclosing;
    return last;
}

void zs_spans_index(struct zs_spans *spans)
{
    size_t ordered = 1;
    while (ordered < spans->all.count &&
           outer_first(&spans->all.items[ordered - 1], &spans->all.items[ordered]) <= 0)
        ordered++;
    if (ordered < spans->all.count)
        zs_vec_sort(&spans->all, outer_first);
    for (size_t i = 0; i < spans->all.count; i++)
        spans->all.items[i].enclosing = (uint32_t)still_open(spans, i, spans->all.items[i].start);
}

static bool has_started(const void *span, const void *address)
{
    return ((const struct zs_span *)span)->start <= *(const uint64_t *)address;
}

const struct zs_span *zs_spans_find(const struct zs_spans *spans, uint64_t address)
{
    size_t started = zs_vec_count_before(&spans->all, has_started, &address);
    size_t found = still_open(spans, started, address);
    return found ? &spans->all.items[found - 1] : NULL;
}

uint64_t zs_spans_same_until(const struct zs_spans *spans, uint64_t address)
{
    size_t started = zs_vec_count_before(&spans->all, has_started, &address);
    size_t found = still_open(spans, started, address);
    uint64_t next = started < spans->all.count ? spans->all.items[started].start : UINT64_MAX;
    return found ? ZS_MIN(next, spans->all.items[found - 1].end) : next;
}

const struct zs_span *zs_spans_outer(const struct zs_spans *spans, const struct zs_span *inner,
                                     uint64_t address)
{
    size_t found = still_open(spans, inner->enclosing, address);
    return found ? &spans->all.items[found - 1] : NULL;
}

void zs_spans_free(struct zs_spans *spans)
{
    zs_vec_free(&spans->all);
}
