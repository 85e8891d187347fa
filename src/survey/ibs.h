/* The registers of an Instruction-Based Sampling record. What they mean is decided by the
 * recording (the sample's capability word, the PMU's capabilities, the CPUID), never by the
 * machine that reads it. */
#ifndef ZS_SURVEY_IBS_H
#define ZS_SURVEY_IBS_H

#include "host/cpu.h"
#include "perf/meta.h"

#define ZS_IBS_OP_PMU "ibs_op"
#define ZS_IBS_FETCH_PMU "ibs_fetch"

enum zs_ibs_unit { ZS_IBS_NONE, ZS_IBS_OP, ZS_IBS_FETCH };

/* CPUID 0x8000001B EAX, which the kernel puts at the start of each raw sample. */
enum zs_ibs_capability {
    ZS_IBS_CAP_BRANCH_TARGET = 1 << 5,
    ZS_IBS_CAP_FETCH_EXTENDED = 1 << 9,
    ZS_IBS_CAP_OP_DATA4 = 1 << 10,
    ZS_IBS_CAP_ZEN4 = 1 << 11,
    ZS_IBS_CAP_LOAD_LATENCY = 1 << 12,
    ZS_IBS_CAP_STREAMING_AND_SOCKET = 1 << 16,
    ZS_IBS_CAP_PAGE_SIZE = 1 << 19,
};

/* Periods are multiples of the step. */
#define ZS_IBS_PERIOD_STEP 16

/* clang-format off */
union zs_ibs_fetch_control {
    uint64_t value;
    struct {
        uint64_t max_count : 16, count : 16, latency : 16, enabled : 1, valid : 1, completed : 1,
            cache_miss : 1, physical_valid : 1, page_size : 2, l1_tlb_miss : 1, l2_tlb_miss : 1,
            randomized : 1, l2_miss : 1, l3_miss_only : 1, op_cache_miss : 1, l3_miss : 1;
    };
};

union zs_ibs_op_control {
    uint64_t value;
    struct {
        uint64_t max_count_low : 16, l3_miss_only : 1, enabled : 1, valid : 1, counts_ops : 1,
            max_count_high : 7, : 5, count : 27, latency_threshold : 4, latency_filter : 1;
    };
};

union zs_ibs_op_data {
    uint64_t value;
    struct {
        uint64_t completion_to_retire : 16, tag_to_retire : 16, : 2, is_return : 1, taken : 1,
            mispredicted : 1, is_branch : 1, rip_invalid : 1, fused : 1, microcode : 1;
    };
};

union zs_ibs_op_data2 {
    uint64_t value;
    struct {
        uint64_t source_low : 3, : 1, remote_node : 1, hit_owned : 1, source_high : 2,
            streaming_store : 1, remote_socket : 1;
    };
};

/* With ZS_IBS_CAP_PAGE_SIZE, the two L1 TLB hit bits are one number: 0 4K, 1 2M, 2 1G. */
union zs_ibs_op_data3 {
    uint64_t value;
    struct {
        uint64_t load : 1, store : 1, l1_tlb_miss : 1, l2_tlb_miss : 1, l1_tlb_hit_2m : 1,
            l1_tlb_hit_1g : 1, l2_tlb_hit_2m : 1, cache_miss : 1, misaligned : 1, : 4,
            write_combining : 1, uncached : 1, locked : 1, joined_miss : 1, linear_valid : 1,
            physical_valid : 1, l2_tlb_hit_1g : 1, l2_miss : 1, software_prefetch : 1, width : 4,
            open_requests : 6, miss_latency : 16, tlb_refill_latency : 16;
    };
};
/* clang-format on */

/* What a recording says of one of its events. */
struct zs_ibs_event {
    enum zs_ibs_unit unit;
    uint32_t capabilities; /* those that the PMU's own list implies */
    uint32_t errata;       /* enum zs_erratum */
    enum zs_generation generation;
    bool guessed; /* the recording names no PMUs, so the shape of a sample told the unit */
};

struct zs_ibs_sample {
    struct zs_ibs_event event; /* with the sample's own capabilities added */
    uint64_t linear, physical; /* of the fetch, or of the op's data */
    /* A fetch. */
    union zs_ibs_fetch_control fetch;
    bool has_fetch_extended;
    uint64_t fetch_extended;
    /* An op. */
    union zs_ibs_op_control control;
    union zs_ibs_op_data data;
    union zs_ibs_op_data2 data2;
    union zs_ibs_op_data3 data3;
    uint64_t rip, branch_target; /* the target is 0 where there is none */
};

enum zs_ibs_unit zs_ibs_unit_named(const char *pmu);

/* `sample` is any one of the event's, or NULL. */
struct zs_ibs_event zs_ibs_describe(const struct zs_meta *meta, const struct perf_event_attr *attr,
                                    const struct zs_sample *sample);

/* Takes the registers as they are. False if the sample has none, or too few. */
bool zs_ibs_read(const struct zs_ibs_event *event, const struct zs_sample *sample,
                 struct zs_ibs_sample *ibs);
/* The same, but false too unless they are marked enabled and valid. */
bool zs_ibs_decode(const struct zs_ibs_event *event, const struct zs_sample *sample,
                   struct zs_ibs_sample *ibs);

/* The term by which the hardware discards samples, such as "l3missonly", or NULL. It restarts its
 * period at each discard and does not say how often, so samples times period estimates nothing. */
const char *zs_ibs_discarding_term(enum zs_ibs_unit unit, const struct perf_event_attr *attr);

static inline bool zs_ibs_has(const struct zs_ibs_sample *ibs, enum zs_ibs_capability capability)
{
    return ibs->event.capabilities & capability;
}

/* DataSrc, which Zen 4 widened. */
unsigned zs_ibs_data_source(const struct zs_ibs_sample *ibs);
/* Erratum 1293: L2Miss, the count of open requests and all of OP_DATA2 mean nothing. */
bool zs_ibs_miss_fields_spoiled(const struct zs_ibs_sample *ibs);
/* From Zen 6, a fetch's status fields need a valid physical address. */
bool zs_ibs_fetch_status_valid(const struct zs_ibs_sample *ibs);
/* In bytes; 0 if it is not known. */
uint64_t zs_ibs_page_size(const struct zs_ibs_sample *ibs);

#endif
