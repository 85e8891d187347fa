#include "survey/access.h"

#include "base/util.h"

const char *zs_data_source_name(enum zs_data_source source)
{
    static const char *const names[ZS_SOURCE_COUNT] = {
        [ZS_SOURCE_L1] = "L1",
        [ZS_SOURCE_IN_FLIGHT] = "miss in flight",
        [ZS_SOURCE_L2] = "L2",
        [ZS_SOURCE_L3] = "L3",
        [ZS_SOURCE_NODE_CACHE] = "cache in this node",
        [ZS_SOURCE_REMOTE_CACHE] = "cache in another node",
        [ZS_SOURCE_DRAM] = "DRAM",
        [ZS_SOURCE_REMOTE_DRAM] = "remote DRAM",
        [ZS_SOURCE_SLOW_DIMM] = "long-latency DIMM",
        [ZS_SOURCE_EXTENSION] = "extension memory",
        [ZS_SOURCE_PEER_AGENT] = "peer agent memory",
        [ZS_SOURCE_IO] = "I/O",
        [ZS_SOURCE_UNCACHED] = "uncached",
        [ZS_SOURCE_BEYOND] = "missed, source untold",
        [ZS_SOURCE_UNKNOWN] = "unknown",
    };
    return names[source];
}

/* What OP_DATA2 says, which holds for loads alone. */
static enum zs_data_source source_beyond_l2(const struct zs_ibs_sample *ibs)
{
    /* No DataSrc means L1, so a gap in these tables is told by that value. */
    static const uint8_t narrow[] = {[2] = ZS_SOURCE_NODE_CACHE,
                                     [3] = ZS_SOURCE_DRAM,
                                     [4] = ZS_SOURCE_REMOTE_CACHE,
                                     [7] = ZS_SOURCE_IO};
    static const uint8_t wide[32] = {
        [1] = ZS_SOURCE_L3,           [2] = ZS_SOURCE_NODE_CACHE, [3] = ZS_SOURCE_DRAM,
        [5] = ZS_SOURCE_REMOTE_CACHE, [6] = ZS_SOURCE_SLOW_DIMM,  [7] = ZS_SOURCE_IO,
        [8] = ZS_SOURCE_EXTENSION,    [12] = ZS_SOURCE_PEER_AGENT};
    if (!ibs->data3.load || zs_ibs_miss_fields_spoiled(ibs))
        return ZS_SOURCE_UNKNOWN;
    const uint8_t *table = zs_ibs_has(ibs, ZS_IBS_CAP_ZEN4) ? wide : narrow;
    enum zs_data_source source = table[zs_ibs_data_source(ibs)];
    if (source == ZS_SOURCE_DRAM && ibs->data2.remote_node)
        return ZS_SOURCE_REMOTE_DRAM;
    return source == ZS_SOURCE_L1 ? ZS_SOURCE_UNKNOWN : source;
}

/* The kernel's rules, in its order. */
static enum zs_data_source source_of_op(const struct zs_ibs_sample *ibs)
{
    enum zs_data_source beyond = source_beyond_l2(ibs);
    if (ibs->data3.uncached)
        return beyond == ZS_SOURCE_IO ? ZS_SOURCE_IO : ZS_SOURCE_UNCACHED;
    if (!ibs->data3.cache_miss)
        return ZS_SOURCE_L1;
    if (!ibs->data3.l2_miss && !zs_ibs_miss_fields_spoiled(ibs))
        return ZS_SOURCE_L2;
    if (beyond != ZS_SOURCE_UNKNOWN)
        return beyond;
    return ibs->data3.joined_miss ? ZS_SOURCE_IN_FLIGHT : ZS_SOURCE_BEYOND;
}

static enum zs_tlb_result tlb_result(bool known, bool l1_miss, bool l2_miss)
{
    if (!known)
        return ZS_TLB_UNKNOWN;
    if (!l1_miss)
        return ZS_TLB_L1_HIT;
    return l2_miss ? ZS_TLB_MISS : ZS_TLB_L2_HIT;
}

static void describe_op(const struct zs_ibs_sample *ibs, struct zs_sampled_access *access)
{
    union zs_ibs_op_data3 data3 = ibs->data3;
    enum zs_data_source source = source_of_op(ibs);
    bool from_cache = source >= ZS_SOURCE_L3 && source <= ZS_SOURCE_REMOTE_CACHE;
    bool has_physical =
        data3.physical_valid && (data3.linear_valid || !zs_ibs_has(ibs, ZS_IBS_CAP_ZEN4));
    bool has_tlb =
        data3.linear_valid && (data3.physical_valid || !zs_ibs_has(ibs, ZS_IBS_CAP_PAGE_SIZE));
    *access = (struct zs_sampled_access){
        .kind = data3.load ? ZS_SAMPLED_LOAD : ZS_SAMPLED_STORE,
        .address = data3.linear_valid ? ibs->linear : 0,
        .size = data3.width ? 1U << (data3.width - 1) : 0,
        .also_stores = data3.load && data3.store,
        .physical = has_physical ? ibs->physical : 0,
        .page_size = zs_ibs_page_size(ibs),
        .has_latency = data3.load && data3.cache_miss && !data3.uncached,
        .latency = data3.miss_latency,
        .source = source,
        .remote = source == ZS_SOURCE_REMOTE_CACHE ||
                  (zs_data_source_is_memory(source) && ibs->data2.remote_node),
        .modified =
            from_cache && !ibs->data2.hit_owned && !(ibs->event.errata & ZS_ERRATUM_CACHE_HIT_ST),
        .tlb = tlb_result(has_tlb, data3.l1_tlb_miss, data3.l2_tlb_miss),
    };
}

static enum zs_data_source source_of_fetch(const struct zs_ibs_sample *ibs)
{
    union zs_ibs_fetch_control fetch = ibs->fetch;
    if (!fetch.completed || !zs_ibs_fetch_status_valid(ibs))
        return ZS_SOURCE_UNKNOWN;
    /* A fetch says that it missed L3, but not who served it then. */
    if (fetch.l2_miss)
        return zs_ibs_has(ibs, ZS_IBS_CAP_ZEN4) && !fetch.l3_miss ? ZS_SOURCE_L3 : ZS_SOURCE_BEYOND;
    if (ibs->event.errata & ZS_ERRATUM_1238)
        return ZS_SOURCE_UNKNOWN;
    return fetch.cache_miss ? ZS_SOURCE_L2 : ZS_SOURCE_L1;
}

bool zs_sampled_access_of_ibs(const struct zs_ibs_sample *ibs, struct zs_sampled_access *access)
{
    if (ibs->event.unit == ZS_IBS_OP) {
        describe_op(ibs, access);
        return ibs->data3.load || ibs->data3.store;
    }
    bool valid = zs_ibs_fetch_status_valid(ibs);
    *access = (struct zs_sampled_access){
        .kind = ZS_SAMPLED_FETCH,
        .address = ibs->linear,
        .physical = ibs->fetch.physical_valid ? ibs->physical : 0,
        .page_size = zs_ibs_page_size(ibs),
        .has_latency = valid && ibs->fetch.completed,
        .latency = ibs->fetch.latency,
        .source = source_of_fetch(ibs),
        .tlb = tlb_result(valid, ibs->fetch.l1_tlb_miss, ibs->fetch.l2_tlb_miss),
    };
    return ibs->linear || !(ibs->event.errata & ZS_ERRATUM_1197);
}

static enum zs_data_source source_of_level_number(union perf_mem_data_src data)
{
    enum { LEVEL_UNCACHED = 8, LEVEL_CXL = 9, LEVEL_IO = 10 }; /* newer than some headers */
    switch (data.mem_lvl_num) {
    case PERF_MEM_LVLNUM_L1:
        return ZS_SOURCE_L1;
    case PERF_MEM_LVLNUM_L2:
        return ZS_SOURCE_L2;
    case PERF_MEM_LVLNUM_L3:
        return data.mem_remote ? ZS_SOURCE_REMOTE_CACHE : ZS_SOURCE_L3;
    case PERF_MEM_LVLNUM_L4:
    case PERF_MEM_LVLNUM_ANY_CACHE:
        return data.mem_remote && data.mem_hops != PERF_MEM_HOPS_0 ? ZS_SOURCE_REMOTE_CACHE
                                                                   : ZS_SOURCE_NODE_CACHE;
    case PERF_MEM_LVLNUM_LFB:
        return ZS_SOURCE_IN_FLIGHT;
    case PERF_MEM_LVLNUM_RAM:
        return data.mem_remote ? ZS_SOURCE_REMOTE_DRAM : ZS_SOURCE_DRAM;
    case PERF_MEM_LVLNUM_PMEM:
        return ZS_SOURCE_SLOW_DIMM;
    case LEVEL_CXL:
        return ZS_SOURCE_EXTENSION;
    case LEVEL_IO:
        return ZS_SOURCE_IO;
    case LEVEL_UNCACHED:
        return ZS_SOURCE_UNCACHED;
    default:
        return ZS_SOURCE_UNKNOWN;
    }
}

static enum zs_data_source source_of_fields(union perf_mem_data_src data)
{
    static const struct {
        unsigned bits;
        enum zs_data_source source;
    } levels[] = {
        {PERF_MEM_LVL_L1, ZS_SOURCE_L1},
        {PERF_MEM_LVL_LFB, ZS_SOURCE_IN_FLIGHT},
        {PERF_MEM_LVL_L2, ZS_SOURCE_L2},
        {PERF_MEM_LVL_L3, ZS_SOURCE_L3},
        {PERF_MEM_LVL_LOC_RAM, ZS_SOURCE_DRAM},
        {PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2, ZS_SOURCE_REMOTE_DRAM},
        {PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2, ZS_SOURCE_REMOTE_CACHE},
        {PERF_MEM_LVL_IO, ZS_SOURCE_IO},
        {PERF_MEM_LVL_UNC, ZS_SOURCE_UNCACHED},
    };
    /* A miss names the level that did not have the data. */
    if (data.mem_lvl & PERF_MEM_LVL_MISS)
        return ZS_SOURCE_BEYOND;
    enum zs_data_source source = source_of_level_number(data);
    for (size_t i = 0; i < ZS_COUNT(levels) && source == ZS_SOURCE_UNKNOWN; i++)
        if (data.mem_lvl & levels[i].bits)
            source = levels[i].source;
    return source;
}

bool zs_sampled_access_of_fields(const struct perf_event_attr *attr, const struct zs_sample *sample,
                                 struct zs_sampled_access *access)
{
    union perf_mem_data_src data = {sample->data_source};
    unsigned tlb = data.mem_dtlb;
    *access = (struct zs_sampled_access){
        .kind = data.mem_op & PERF_MEM_OP_LOAD    ? ZS_SAMPLED_LOAD
                : data.mem_op & PERF_MEM_OP_STORE ? ZS_SAMPLED_STORE
                                                  : ZS_SAMPLED_OTHER,
        .address = sample->address,
        .physical = sample->physical_address,
        .page_size = sample->data_page_size,
        .has_latency = sample->weight != 0,
        .latency = (uint32_t)ZS_MIN(sample->weight, UINT32_MAX),
        .source = source_of_fields(data),
        .modified = data.mem_snoop & PERF_MEM_SNOOP_HITM,
        .tlb = tlb_result(tlb & (PERF_MEM_TLB_HIT | PERF_MEM_TLB_MISS),
                          !(tlb & PERF_MEM_TLB_L1) || tlb & PERF_MEM_TLB_MISS,
                          tlb & PERF_MEM_TLB_MISS),
    };
    access->remote = access->source == ZS_SOURCE_REMOTE_CACHE ||
                     access->source == ZS_SOURCE_REMOTE_DRAM ||
                     (zs_data_source_is_memory(access->source) && data.mem_remote);
    /* Page faults and breakpoints give an address and nothing more. */
    return access->kind != ZS_SAMPLED_OTHER ||
           (attr->sample_type & PERF_SAMPLE_ADDR && sample->address);
}
