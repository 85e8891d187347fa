#include "survey/histogram.h"

#include "base/util.h"
#include "base/vec_reach.h"

bool zs_histogram_add_hit(struct zs_histogram *histogram, uint32_t location, uint64_t period)
{
    if (!zs_vec_reach(&histogram->hits, location))
        return false;
    histogram->hits.items[location].samples++;
    histogram->hits.items[location].period += period;
    return true;
}

struct zs_branch_hit *zs_histogram_branch(struct zs_histogram *histogram, uint32_t location)
{
    return zs_vec_reach(&histogram->branches, location) ? &histogram->branches.items[location]
                                                        : NULL;
}

bool zs_histogram_add_edge(struct zs_histogram *histogram, uint32_t from, uint32_t to,
                           enum zs_prediction prediction)
{
    uint64_t pair = (uint64_t)from << 32 | to;
    uint64_t *slot = zs_map_find(&histogram->edge_of_pair, pair);
    if (!slot && histogram->edges.count == ZS_HISTOGRAM_MAX_ROWS) {
        histogram->unlisted++;
        return true;
    }
    if (!slot) {
        if (!zs_vec_push(&histogram->edges, (struct zs_sampled_edge){.from = from, .to = to}) ||
            !(slot = zs_map_insert(&histogram->edge_of_pair, pair)))
            return false;
        *slot = histogram->edges.count - 1;
    }
    struct zs_sampled_edge *edge = &histogram->edges.items[*slot];
    edge->count++;
    edge->judged += prediction != ZS_PREDICTION_UNKNOWN;
    edge->mispredicted += prediction == ZS_PREDICTION_WRONG;
    return true;
}

void zs_memory_cost_add(struct zs_memory_cost *sum, const struct zs_memory_cost *part)
{
    sum->samples += part->samples;
    sum->loads += part->loads;
    sum->stores += part->stores;
    sum->timed += part->timed;
    sum->latency += part->latency;
    sum->source_known += part->source_known;
    sum->l1_misses += part->l1_misses;
    sum->from_memory += part->from_memory;
    sum->remote += part->remote;
    sum->modified += part->modified;
    sum->tlb_known += part->tlb_known;
    sum->l1_tlb_misses += part->l1_tlb_misses;
    sum->tlb_misses += part->tlb_misses;
    sum->max_latency = ZS_MAX(sum->max_latency, part->max_latency);
}

static struct zs_memory_cost cost_of(const struct zs_sampled_access *access)
{
    uint32_t latency = access->has_latency ? access->latency : 0;
    return (struct zs_memory_cost){
        .samples = 1,
        .loads = access->kind == ZS_SAMPLED_LOAD,
        .stores = access->kind == ZS_SAMPLED_STORE,
        .timed = access->has_latency,
        .latency = latency,
        .max_latency = latency,
        .source_known = access->source != ZS_SOURCE_UNKNOWN,
        .l1_misses = access->source != ZS_SOURCE_L1 && access->source != ZS_SOURCE_UNKNOWN,
        .from_memory = zs_data_source_is_memory(access->source),
        .remote = access->remote,
        .modified = access->modified,
        .tlb_known = access->tlb != ZS_TLB_UNKNOWN,
        .l1_tlb_misses = access->tlb >= ZS_TLB_L2_HIT,
        .tlb_misses = access->tlb == ZS_TLB_MISS,
    };
}

/* A process and an address do not fit in one key, so the key is a hash, stepped on at a clash. */
static struct zs_memory_block *find_block(struct zs_memory_blocks *blocks, uint32_t pid,
                                          uint64_t address, uint64_t *free_key)
{
    for (uint64_t key = address ^ pid * UINT64_C(0x9e3779b97f4a7c15);; key++) {
        const uint64_t *slot = zs_map_find(&blocks->by_key, key);
        *free_key = key;
        if (!slot)
            return NULL;
        struct zs_memory_block *block = &blocks->all.items[*slot];
        if (block->pid == pid && block->address == address)
            return block;
    }
}

/* Boyer and Moore's vote. */
static void vote(struct zs_memory_block *block, uint32_t cpu)
{
    if (!block->lead)
        block->cpu = cpu;
    if (block->cpu == cpu)
        block->lead++;
    else
        block->lead--;
}

static bool add_to_block(struct zs_histogram *histogram, struct zs_memory_blocks *blocks,
                         uint64_t size, const struct zs_sample *sample,
                         const struct zs_sampled_access *access)
{
    uint32_t pid = (int64_t)access->address < 0 ? ZS_SAMPLE_UNKNOWN : sample->pid;
    uint64_t address = zs_align_down(access->address, size), key;
    struct zs_memory_block *block = find_block(blocks, pid, address, &key);
    if (!block && blocks->all.count == ZS_HISTOGRAM_MAX_ROWS) {
        histogram->unlisted++;
        return true;
    }
    if (!block) {
        struct zs_memory_block added = {.address = address, .pid = pid, .tid = sample->tid};
        uint64_t *slot =
            zs_vec_push(&blocks->all, added) ? zs_map_insert(&blocks->by_key, key) : NULL;
        if (!slot)
            return false;
        *slot = blocks->all.count - 1;
        block = &blocks->all.items[*slot];
    }
    if (access->physical)
        block->physical = zs_align_down(access->physical, size);
    block->page_size = ZS_MAX(block->page_size, access->page_size);
    block->shared |= block->tid != sample->tid;
    vote(block, sample->cpu);
    struct zs_memory_cost cost = cost_of(access);
    zs_memory_cost_add(&block->cost, &cost);
    return true;
}

/* A sample that does not tell its page's size joins a huge page that another has shown. */
static uint64_t page_unit(struct zs_histogram *histogram, const struct zs_sample *sample,
                          const struct zs_sampled_access *access)
{
    static const uint64_t huge_sizes[] = {UINT64_C(2) << 20, UINT64_C(1) << 30};
    uint32_t pid = (int64_t)access->address < 0 ? ZS_SAMPLE_UNKNOWN : sample->pid;
    for (size_t i = 0; i < ZS_COUNT(huge_sizes); i++) {
        uint64_t size = huge_sizes[i], key;
        if (access->page_size == size)
            return size;
        const struct zs_memory_block *page =
            access->page_size
                ? NULL
                : find_block(&histogram->pages, pid, zs_align_down(access->address, size), &key);
        if (page && page->page_size == size)
            return size;
    }
    return ZS_PAGE_SIZE;
}

bool zs_histogram_add_access(struct zs_histogram *histogram, uint32_t location,
                             const struct zs_sample *sample, const struct zs_sampled_access *access)
{
    if (!zs_vec_reach(&histogram->accesses, location))
        return false;
    struct zs_memory_cost cost = cost_of(access);
    zs_memory_cost_add(&histogram->accesses.items[location], &cost);
    zs_memory_cost_add(&histogram->sources[access->source], &cost);
    if (!access->address)
        return true;
    uint64_t unit = page_unit(histogram, sample, access);
    return add_to_block(histogram, &histogram->pages, unit, sample, access) &&
           add_to_block(histogram, &histogram->cache_lines, ZS_CACHE_LINE_SIZE, sample, access);
}

void zs_histogram_free(struct zs_histogram *histogram)
{
    zs_vec_free(&histogram->hits);
    zs_vec_free(&histogram->branches);
    zs_vec_free(&histogram->accesses);
    zs_vec_free(&histogram->edges);
    zs_map_free(&histogram->edge_of_pair);
    zs_vec_free(&histogram->pages.all);
    zs_map_free(&histogram->pages.by_key);
    zs_vec_free(&histogram->cache_lines.all);
    zs_map_free(&histogram->cache_lines.by_key);
    *histogram = (struct zs_histogram){0};
}
