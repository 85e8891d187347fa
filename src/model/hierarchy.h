/* What the caches, TLBs and prefetchers hold. It says where a line was found, never when. */
#ifndef ZS_MODEL_HIERARCHY_H
#define ZS_MODEL_HIERARCHY_H

#include "base/map.h"
#include "model/cache.h"
#include "model/machine.h"

enum zs_translation { ZS_TLB1_HIT, ZS_TLB2_HIT, ZS_PAGE_WALK };
enum zs_prefetch { ZS_PREFETCH_NONE, ZS_PREFETCH_STREAM, ZS_PREFETCH_STRIDE };

/* A line that lately entered the first level. */
struct zs_fill {
    uint64_t line, order;
    double arrival; /* the pipeline's to set */
    uint8_t level;  /* where it came from */
    bool dirty;
};

struct zs_lookup {
    uint8_t level, translation, prefetch;
    struct zs_fill *fill;         /* NULL for a line that has been there for long */
    const struct zs_fill *before; /* the line before it, in a stream; or NULL */
};

#define ZS_FILLS 1024
#define ZS_STRIDES 256

struct zs_hierarchy {
    struct zs_cache data, code, outer[2], tlb1, tlb2, code_tlb1, code_tlb2;
    struct zs_fill fills[ZS_FILLS];
    uint64_t misses;
    struct zs_stride {
        uint64_t last, step;
        unsigned repeats;
    } strides[ZS_STRIDES];
    uint64_t longest_stride;
    struct zs_map pages; /* seen so far, each with whether a stream ran through it */
    size_t page_room, stream_page_room;
    bool overflows; /* streams are known to pass over more than the last cache holds */
    size_t streamed_pages;
    uint64_t streamed_lines; /* from memory, since the last gap */
};

/* `hierarchy` starts zeroed, and is freed even if this fails for lack of memory. */
bool zs_hierarchy_init(struct zs_hierarchy *hierarchy, const struct zs_machine *machine);
void zs_hierarchy_free(struct zs_hierarchy *hierarchy);

/* The model skips `ratio` times as many instructions as it has seen since it last did. */
void zs_hierarchy_skip(struct zs_hierarchy *hierarchy, double ratio);

/* The instruction at `ip` touches the line that holds `address`. */
struct zs_lookup zs_hierarchy_data(struct zs_hierarchy *hierarchy, uint64_t ip, uint64_t address);
struct zs_lookup zs_hierarchy_code(struct zs_hierarchy *hierarchy, uint64_t address);

#endif
