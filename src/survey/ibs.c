#include "survey/ibs.h"

#include "base/util.h"

enum {
    FETCH_REGISTERS = 3,
    OP_REGISTERS = 7,
    LOAD_LATENCY_BITS = 0xfff, /* of config1, as are the next two */
    FETCH_LATENCY_BITS = 0x7ff,
    STREAMING_STORE_BIT = 1 << 12,
};

enum zs_ibs_unit zs_ibs_unit_named(const char *pmu)
{
    if (strcmp(pmu, ZS_IBS_OP_PMU) == 0)
        return ZS_IBS_OP;
    return strcmp(pmu, ZS_IBS_FETCH_PMU) == 0 ? ZS_IBS_FETCH : ZS_IBS_NONE;
}

static uint32_t capabilities_of(const struct zs_meta_pmu *pmu)
{
    static const struct {
        const char *name;
        uint32_t bit;
    } names[] = {
        {"zen4_ibs_extensions", ZS_IBS_CAP_ZEN4},       {"ldlat", ZS_IBS_CAP_LOAD_LATENCY},
        {"dtlb_pgsize", ZS_IBS_CAP_PAGE_SIZE},          {"strmst", ZS_IBS_CAP_STREAMING_AND_SOCKET},
        {"rmtsocket", ZS_IBS_CAP_STREAMING_AND_SOCKET},
    };
    uint32_t bits = 0;
    for (size_t i = 0; i < ZS_COUNT(names); i++) {
        const char *value = zs_meta_capability(pmu, names[i].name);
        if (value && value[0] == '1')
            bits |= names[i].bit;
    }
    return bits;
}

static size_t raw_size_of(enum zs_ibs_unit unit, uint32_t capabilities)
{
    uint32_t optional = unit == ZS_IBS_OP ? ZS_IBS_CAP_BRANCH_TARGET | ZS_IBS_CAP_OP_DATA4
                                          : ZS_IBS_CAP_FETCH_EXTENDED;
    size_t count = (unit == ZS_IBS_OP ? OP_REGISTERS : FETCH_REGISTERS) +
                   (size_t)__builtin_popcount(capabilities & optional);
    return sizeof capabilities + count * sizeof(uint64_t);
}

/* A recording that was cut off has lost its list of PMUs, which comes last. */
static enum zs_ibs_unit guess_unit(const struct zs_sample *sample)
{
    for (enum zs_ibs_unit unit = ZS_IBS_OP; unit <= ZS_IBS_FETCH; unit++) {
        struct zs_ibs_sample ibs;
        if (zs_ibs_decode(&(struct zs_ibs_event){.unit = unit}, sample, &ibs) &&
            sample->raw_size == raw_size_of(unit, ibs.event.capabilities))
            return unit;
    }
    return ZS_IBS_NONE;
}

/* The kernel hands precise sampling of cycles and of retired ops to the op unit. */
static bool is_forwarded(const struct perf_event_attr *attr, const struct zs_cpu *cpu)
{
    return cpu->vendor == ZS_VENDOR_AMD && attr->precise_ip &&
           (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_RAW);
}

struct zs_ibs_event zs_ibs_describe(const struct zs_meta *meta, const struct perf_event_attr *attr,
                                    const struct zs_sample *sample)
{
    unsigned family = 0, model = 0;
    struct zs_cpu cpu;
    bool is_amd = zs_meta_amd_cpu(meta, &family, &model);
    zs_cpu_identify(&cpu, is_amd ? "AuthenticAMD" : "", family, model, 0);
    struct zs_ibs_event event = {.errata = cpu.errata, .generation = cpu.facts->generation};

    const struct zs_meta_pmu *pmu = zs_meta_pmu_of_type(meta, attr->type);
    if (is_forwarded(attr, &cpu)) {
        event.unit = ZS_IBS_OP;
    } else if (pmu) {
        event.unit = zs_ibs_unit_named(pmu->name);
        event.capabilities = capabilities_of(pmu);
    } else if (sample && !meta->pmus.count && attr->type >= PERF_TYPE_MAX) {
        event.unit = guess_unit(sample);
        event.guessed = event.unit != ZS_IBS_NONE;
    }
    return event;
}

static void read_fetch(struct zs_scan *in, struct zs_ibs_sample *ibs)
{
    ibs->fetch.value = zs_scan_u64(in);
    ibs->linear = zs_scan_u64(in);
    ibs->physical = zs_scan_u64(in);
    ibs->has_fetch_extended = zs_ibs_has(ibs, ZS_IBS_CAP_FETCH_EXTENDED) && in->left;
    if (ibs->has_fetch_extended)
        ibs->fetch_extended = zs_scan_u64(in);
}

static void read_op(struct zs_scan *in, struct zs_ibs_sample *ibs)
{
    ibs->control.value = zs_scan_u64(in);
    ibs->rip = zs_scan_u64(in);
    ibs->data.value = zs_scan_u64(in);
    ibs->data2.value = zs_scan_u64(in);
    ibs->data3.value = zs_scan_u64(in);
    ibs->linear = zs_scan_u64(in);
    ibs->physical = zs_scan_u64(in);
    /* The size cannot tell this register from OP_DATA4. */
    if (zs_ibs_has(ibs, ZS_IBS_CAP_BRANCH_TARGET) && ibs->data.is_branch && in->left)
        ibs->branch_target = zs_scan_u64(in);
}

bool zs_ibs_read(const struct zs_ibs_event *event, const struct zs_sample *sample,
                 struct zs_ibs_sample *ibs)
{
    if (event->unit == ZS_IBS_NONE || !sample->raw_size)
        return false;
    struct zs_scan in = {.at = sample->raw, .left = sample->raw_size};
    *ibs = (struct zs_ibs_sample){.event = *event};
    ibs->event.capabilities |= zs_scan_u32(&in);
    if (event->unit == ZS_IBS_OP)
        read_op(&in, ibs);
    else
        read_fetch(&in, ibs);
    return !in.overrun;
}

bool zs_ibs_decode(const struct zs_ibs_event *event, const struct zs_sample *sample,
                   struct zs_ibs_sample *ibs)
{
    return zs_ibs_read(event, sample, ibs) &&
           (event->unit == ZS_IBS_OP ? ibs->control.enabled && ibs->control.valid
                                     : ibs->fetch.enabled && ibs->fetch.valid);
}

const char *zs_ibs_discarding_term(enum zs_ibs_unit unit, const struct perf_event_attr *attr)
{
    /* An event's config has the layout of its control register. */
    if (unit == ZS_IBS_FETCH) {
        if ((union zs_ibs_fetch_control){attr->config}.l3_miss_only)
            return "l3missonly";
        return attr->config1 & FETCH_LATENCY_BITS ? "fetchlat" : NULL;
    }
    if (unit != ZS_IBS_OP || attr->type < PERF_TYPE_MAX)
        return NULL;
    if ((union zs_ibs_op_control){attr->config}.l3_miss_only)
        return "l3missonly";
    if (attr->config1 & LOAD_LATENCY_BITS)
        return "ldlat";
    return attr->config1 & STREAMING_STORE_BIT ? "strmst" : NULL;
}

unsigned zs_ibs_data_source(const struct zs_ibs_sample *ibs)
{
    unsigned high = zs_ibs_has(ibs, ZS_IBS_CAP_ZEN4) ? ibs->data2.source_high : 0;
    return high << 3 | ibs->data2.source_low;
}

bool zs_ibs_miss_fields_spoiled(const struct zs_ibs_sample *ibs)
{
    return ibs->event.errata & ZS_ERRATUM_1293 &&
           (ibs->data3.software_prefetch || ibs->data3.joined_miss);
}

bool zs_ibs_fetch_status_valid(const struct zs_ibs_sample *ibs)
{
    return ibs->fetch.physical_valid || ibs->event.generation < ZS_CPU_ZEN6;
}

uint64_t zs_ibs_page_size(const struct zs_ibs_sample *ibs)
{
    enum { KIB = 1 << 10, MIB = 1 << 20, GIB = 1 << 30 };
    static const uint64_t sizes[] = {4 * KIB, 2 * MIB, GIB, 0};
    static const uint64_t sizes_1347[] = {4 * KIB, 16 * KIB, 2 * MIB, GIB};
    if (ibs->event.unit == ZS_IBS_FETCH) {
        const uint64_t *table = ibs->event.errata & ZS_ERRATUM_1347 ? sizes_1347 : sizes;
        return ibs->fetch.physical_valid ? table[ibs->fetch.page_size] : 0;
    }
    union zs_ibs_op_data3 data3 = ibs->data3;
    if (zs_ibs_has(ibs, ZS_IBS_CAP_PAGE_SIZE))
        return data3.physical_valid ? sizes[data3.l1_tlb_hit_1g << 1 | data3.l1_tlb_hit_2m] : 0;
    if (data3.l1_tlb_hit_1g || data3.l2_tlb_hit_1g)
        return GIB;
    if (data3.l1_tlb_hit_2m || data3.l2_tlb_hit_2m)
        return 2 * MIB;
    /* These bits tell of hits only: after a walk of the page table, the size is open. */
    return data3.linear_valid && !data3.l2_tlb_miss ? 4 * KIB : 0;
}
