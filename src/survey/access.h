/* The memory access that a sample caught, from IBS registers or from the kernel's data source. */
#ifndef ZS_SURVEY_ACCESS_H
#define ZS_SURVEY_ACCESS_H

#include "survey/ibs.h"

/* Where the data came from, nearest first. */
enum zs_data_source {
    ZS_SOURCE_L1,
    ZS_SOURCE_IN_FLIGHT, /* it joined a miss that was under way */
    ZS_SOURCE_L2,
    ZS_SOURCE_L3,         /* or another core's cache behind the same L3 */
    ZS_SOURCE_NODE_CACHE, /* some cache of this node; from Zen 4, that of another CCX */
    ZS_SOURCE_REMOTE_CACHE,
    ZS_SOURCE_DRAM,
    ZS_SOURCE_REMOTE_DRAM,
    ZS_SOURCE_SLOW_DIMM,
    ZS_SOURCE_EXTENSION, /* CXL */
    ZS_SOURCE_PEER_AGENT,
    ZS_SOURCE_IO,
    ZS_SOURCE_UNCACHED,
    ZS_SOURCE_BEYOND, /* it missed a cache, and who served it is not told */
    ZS_SOURCE_UNKNOWN,
    ZS_SOURCE_COUNT,
};

enum zs_tlb_result { ZS_TLB_UNKNOWN, ZS_TLB_L1_HIT, ZS_TLB_L2_HIT, ZS_TLB_MISS };
enum zs_sampled_kind { ZS_SAMPLED_LOAD, ZS_SAMPLED_STORE, ZS_SAMPLED_FETCH, ZS_SAMPLED_OTHER };

struct zs_sampled_access {
    uint64_t address, physical, page_size; /* each 0 if it is not known */
    uint32_t latency;                      /* in cycles, with has_latency */
    uint32_t size;                         /* in bytes, or 0 if it is not known */
    bool also_stores;                      /* a load that changes what it read */
    bool has_latency;                      /* IBS times fetches, and loads that miss L1 */
    bool remote;                           /* served by another node */
    bool modified;                         /* another cache held the line modified */
    enum zs_sampled_kind kind;
    enum zs_data_source source;
    enum zs_tlb_result tlb;
};

/* Both are false if the sample caught no access. */
bool zs_sampled_access_of_ibs(const struct zs_ibs_sample *ibs, struct zs_sampled_access *access);
bool zs_sampled_access_of_fields(const struct perf_event_attr *attr, const struct zs_sample *sample,
                                 struct zs_sampled_access *access);

const char *zs_data_source_name(enum zs_data_source source);

static inline bool zs_data_source_is_memory(enum zs_data_source source)
{
    return source >= ZS_SOURCE_DRAM && source <= ZS_SOURCE_PEER_AGENT;
}

#endif
