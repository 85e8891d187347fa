#include "model/hierarchy.h"

#include "base/random.h"
#include "base/util.h"

enum {
    PAGE_LINES = ZS_PAGE_SIZE / ZS_LINE_BYTES,
    OUTER_WAYS = 8,
    TLB_WAYS = 8,
    STREAM_MEMORY = 64, /* misses, over which the prefetcher relates neighbouring lines */
    STRIDE_REPEATS = 2, /* before a stride is trusted */
};

static bool init_tlb(struct zs_cache *tlb, double entries)
{
    return zs_cache_init(tlb, entries / TLB_WAYS, TLB_WAYS);
}

static bool init_outer(struct zs_cache *cache, double bytes)
{
    unsigned colours = (unsigned)(bytes / ZS_PAGE_SIZE / OUTER_WAYS + 0.5);
    return zs_cache_init(cache, ZS_MAX(colours, 1) * PAGE_LINES, OUTER_WAYS);
}

bool zs_hierarchy_init(struct zs_hierarchy *hierarchy, const struct zs_machine *machine)
{
    const struct zs_level_timing *levels = machine->levels;
    hierarchy->page_room = (size_t)(levels[ZS_L3].bytes / ZS_PAGE_SIZE);
    hierarchy->stream_page_room = (size_t)(machine->l3_stream_bytes / ZS_PAGE_SIZE);
    hierarchy->longest_stride = (uint64_t)machine->prefetch_stride;
    return zs_cache_init(&hierarchy->data, PAGE_LINES, levels[ZS_L1].bytes / ZS_PAGE_SIZE) &&
           zs_cache_init(&hierarchy->code, PAGE_LINES, machine->code_cache_bytes / ZS_PAGE_SIZE) &&
           init_outer(&hierarchy->outer[0], levels[ZS_L2].bytes) &&
           init_outer(&hierarchy->outer[1], levels[ZS_L3].bytes) &&
           init_tlb(&hierarchy->tlb1, machine->tlb1_entries) &&
           init_tlb(&hierarchy->tlb2, machine->tlb2_entries) &&
           init_tlb(&hierarchy->code_tlb1, machine->tlb1_entries) &&
           init_tlb(&hierarchy->code_tlb2, machine->tlb2_entries);
}

void zs_hierarchy_free(struct zs_hierarchy *hierarchy)
{
    struct zs_cache *caches[] = {&hierarchy->data,      &hierarchy->code,     &hierarchy->outer[0],
                                 &hierarchy->outer[1],  &hierarchy->tlb1,     &hierarchy->tlb2,
                                 &hierarchy->code_tlb1, &hierarchy->code_tlb2};
    for (size_t i = 0; i < ZS_COUNT(caches); i++)
        zs_cache_free(caches[i]);
    zs_map_free(&hierarchy->pages);
}

static uint8_t translate(struct zs_cache *first, struct zs_cache *second, uint64_t page)
{
    return zs_cache_touch_spread(first, page)    ? ZS_TLB1_HIT
           : zs_cache_touch_spread(second, page) ? ZS_TLB2_HIT
                                                 : ZS_PAGE_WALK;
}

/* The outer caches go by physical address, so each page falls on a random run of sets. */
static bool touch_outer(struct zs_cache *cache, uint64_t line)
{
    uint64_t page = line / PAGE_LINES;
    uint32_t colour = zs_spread(zs_random(&page), cache->sets / PAGE_LINES);
    return zs_cache_touch(cache, colour * PAGE_LINES + (uint32_t)(line % PAGE_LINES), line);
}

/* Windows leave out most of a long run, and a function's data was set up before it was called. So a
 * line that the model has not seen is rarely new to the machine: while all the pages seen would fit
 * in the last cache together, it is taken to be there. */
static bool footprint_fits(struct zs_hierarchy *hierarchy, uint64_t line, bool streamed)
{
    if (hierarchy->overflows)
        return false;
    uint64_t *page = zs_map_insert(&hierarchy->pages, line / PAGE_LINES);
    if (page && streamed && !*page) {
        *page = true;
        hierarchy->overflows = ++hierarchy->streamed_pages > hierarchy->stream_page_room;
    }
    return hierarchy->pages.count <=
           (streamed ? hierarchy->stream_page_room : hierarchy->page_room);
}

static uint8_t find_outside(struct zs_hierarchy *hierarchy, uint64_t line, bool streamed)
{
    if (touch_outer(&hierarchy->outer[0], line))
        return ZS_L2;
    if (touch_outer(&hierarchy->outer[1], line) || footprint_fits(hierarchy, line, streamed))
        return ZS_L3;
    hierarchy->streamed_lines += streamed;
    return ZS_DRAM;
}

/* Streams went on meanwhile, and pushed out of the last cache what the model would find there. */
void zs_hierarchy_skip(struct zs_hierarchy *hierarchy, double ratio)
{
    struct zs_cache *last = &hierarchy->outer[1];
    double ways = ratio * (double)hierarchy->streamed_lines / last->sets;
    if (hierarchy->overflows)
        zs_cache_evict(last, (uint32_t)ZS_MIN(ways + 0.5, last->ways));
    hierarchy->streamed_lines = 0;
}

static const struct zs_fill *missed_lately(const struct zs_hierarchy *hierarchy, uint64_t line)
{
    const struct zs_fill *fill = &hierarchy->fills[zs_spread(line, ZS_FILLS)];
    return fill->line == line && hierarchy->misses - fill->order < STREAM_MEMORY ? fill : NULL;
}

/* The line before this one, if they and a third make a stream, upwards or downwards. */
static const struct zs_fill *stream_before(const struct zs_hierarchy *hierarchy, uint64_t line)
{
    const struct zs_fill *below = missed_lately(hierarchy, line - 1);
    if (below && missed_lately(hierarchy, line - 2))
        return below;
    return missed_lately(hierarchy, line + 2) ? missed_lately(hierarchy, line + 1) : NULL;
}

static bool continues_stride(struct zs_hierarchy *hierarchy, uint64_t ip, uint64_t address)
{
    struct zs_stride *stride = &hierarchy->strides[zs_spread(ip, ZS_STRIDES)];
    uint64_t step = address - stride->last;
    stride->repeats = step == stride->step ? stride->repeats + 1 : 0;
    stride->step = step;
    stride->last = address;
    return stride->repeats >= STRIDE_REPEATS && step &&
           ZS_MIN(step, -step) <= hierarchy->longest_stride;
}

struct zs_lookup zs_hierarchy_data(struct zs_hierarchy *hierarchy, uint64_t ip, uint64_t address)
{
    uint64_t line = address / ZS_LINE_BYTES;
    struct zs_lookup found = {
        .translation = translate(&hierarchy->tlb1, &hierarchy->tlb2, line / PAGE_LINES),
        .fill = &hierarchy->fills[zs_spread(line, ZS_FILLS)],
    };
    bool strided = continues_stride(hierarchy, ip, address);
    if (zs_cache_touch(&hierarchy->data, line % PAGE_LINES, line)) {
        found.fill = found.fill->line == line ? found.fill : NULL;
        return found;
    }
    found.before = stream_before(hierarchy, line);
    found.level = find_outside(hierarchy, line, found.before);
    found.prefetch = found.before ? ZS_PREFETCH_STREAM
                     : strided    ? ZS_PREFETCH_STRIDE
                                  : ZS_PREFETCH_NONE;
    *found.fill =
        (struct zs_fill){.line = line, .order = ++hierarchy->misses, .level = found.level};
    return found;
}

struct zs_lookup zs_hierarchy_code(struct zs_hierarchy *hierarchy, uint64_t address)
{
    uint64_t line = address / ZS_LINE_BYTES;
    struct zs_lookup found = {
        .translation = translate(&hierarchy->code_tlb1, &hierarchy->code_tlb2, line / PAGE_LINES)};
    if (!zs_cache_touch(&hierarchy->code, line % PAGE_LINES, line))
        found.level = find_outside(hierarchy, line, false);
    return found;
}
