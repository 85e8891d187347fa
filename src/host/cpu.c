#include "host/cpu.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"
#include "host/door.h"

static const struct zs_cpu_facts generations[ZS_CPU_GENERATIONS] = {
    {ZS_CPU_UNKNOWN, ZS_VENDOR_OTHER, "unknown", "an unknown CPU", 0, 0, 0},
    {ZS_CPU_ZEN1, ZS_VENDOR_AMD, "zen1", "Zen 1", 0, 6, 6},
    {ZS_CPU_ZEN2, ZS_VENDOR_AMD, "zen2", "Zen 2", 0, 6, 6},
    {ZS_CPU_ZEN3, ZS_VENDOR_AMD, "zen3", "Zen 3", 0, 6, 6},
    {ZS_CPU_ZEN4, ZS_VENDOR_AMD, "zen4", "Zen 4", 6, 6, 6},
    {ZS_CPU_ZEN5, ZS_VENDOR_AMD, "zen5", "Zen 5", 8, 8, 6},
    {ZS_CPU_ZEN6, ZS_VENDOR_AMD, "zen6", "Zen 6", 8, 8, 6},
    {ZS_CPU_SKYLAKE, ZS_VENDOR_INTEL, "skylake", "Skylake", 4, 4, 4},
    {ZS_CPU_ICELAKE, ZS_VENDOR_INTEL, "icelake", "Ice Lake", 5, 5, 8},
    {ZS_CPU_GOLDENCOVE, ZS_VENDOR_INTEL, "goldencove", "Golden Cove", 6, 6, 8},
};

enum {
    MILAN_ERRATA = ZS_ERRATUM_1197 | ZS_ERRATUM_1238 | ZS_ERRATUM_1293 | ZS_ERRATUM_1347 |
                   ZS_ERRATUM_CACHE_HIT_ST
};

/* AMD's are the ranges of the Linux kernel, which are finer than those of perf. */
static const struct model_range {
    enum zs_generation generation;
    uint8_t family, first, last;
    uint32_t errata;
} ranges[] = {
    {ZS_CPU_ZEN1, 0x17, 0x00, 0x2F, 0},
    {ZS_CPU_ZEN2, 0x17, 0x30, 0x4F, 0},
    {ZS_CPU_ZEN1, 0x17, 0x50, 0x5F, 0},
    {ZS_CPU_ZEN2, 0x17, 0x60, 0x7F, 0},
    {ZS_CPU_ZEN2, 0x17, 0x90, 0x91, 0},
    {ZS_CPU_ZEN2, 0x17, 0xA0, 0xAF, 0},
    {ZS_CPU_ZEN3, 0x19, 0x00, 0x0F, MILAN_ERRATA},
    {ZS_CPU_ZEN4, 0x19, 0x10, 0x1F, 0},
    {ZS_CPU_ZEN3, 0x19, 0x20, 0x5F, ZS_ERRATUM_CACHE_HIT_ST},
    {ZS_CPU_ZEN4, 0x19, 0x60, 0xAF, 0},
    {ZS_CPU_ZEN5, 0x1A, 0x00, 0x2F, 0},
    {ZS_CPU_ZEN5, 0x1A, 0x40, 0x4F, 0},
    {ZS_CPU_ZEN6, 0x1A, 0x50, 0x5F, 0},
    {ZS_CPU_ZEN5, 0x1A, 0x60, 0x7F, 0},
    {ZS_CPU_ZEN6, 0x1A, 0x80, 0xAF, 0},
    {ZS_CPU_ZEN6, 0x1A, 0xC0, 0xCF, 0},
    {ZS_CPU_ZEN5, 0x1A, 0xD0, 0xD7, 0},
    {ZS_CPU_ZEN6, 0x1A, 0xD8, 0xEF, 0},
    {ZS_CPU_SKYLAKE, 6, 0x4E, 0x4E, 0},
    {ZS_CPU_SKYLAKE, 6, 0x55, 0x55, 0},
    {ZS_CPU_SKYLAKE, 6, 0x5E, 0x5E, 0},
    {ZS_CPU_SKYLAKE, 6, 0x8E, 0x8E, 0},
    {ZS_CPU_SKYLAKE, 6, 0x9E, 0x9E, 0},
    {ZS_CPU_SKYLAKE, 6, 0xA5, 0xA6, 0},
    {ZS_CPU_ICELAKE, 6, 0x6A, 0x6A, 0},
    {ZS_CPU_ICELAKE, 6, 0x6C, 0x6C, 0},
    {ZS_CPU_ICELAKE, 6, 0x7D, 0x7E, 0},
    {ZS_CPU_ICELAKE, 6, 0x8C, 0x8D, 0},
    {ZS_CPU_ICELAKE, 6, 0xA7, 0xA7, 0},
    {ZS_CPU_GOLDENCOVE, 6, 0x8F, 0x8F, 0},
    {ZS_CPU_GOLDENCOVE, 6, 0x97, 0x97, 0},
    {ZS_CPU_GOLDENCOVE, 6, 0x9A, 0x9A, 0},
    {ZS_CPU_GOLDENCOVE, 6, 0xB7, 0xB7, 0},
    {ZS_CPU_GOLDENCOVE, 6, 0xBA, 0xBA, 0},
    {ZS_CPU_GOLDENCOVE, 6, 0xBF, 0xBF, 0},
};

const struct zs_cpu_facts *zs_cpu_facts(enum zs_generation generation)
{
    return &generations[generation < ZS_CPU_GENERATIONS ? generation : ZS_CPU_UNKNOWN];
}

const struct zs_cpu_facts *zs_cpu_facts_named(const char *name)
{
    for (size_t i = ZS_CPU_UNKNOWN + 1; i < ZS_COUNT(generations); i++)
        if (strcasecmp(name, generations[i].name) == 0 ||
            strcasecmp(name, generations[i].title) == 0)
            return &generations[i];
    return NULL;
}

/* The last range that starts at or before the CPU's family and model. */
static const struct model_range *range_at_or_before(const struct zs_cpu *cpu)
{
    const struct model_range *best = NULL;
    for (const struct model_range *r = ranges; r < ranges + ZS_COUNT(ranges); r++) {
        bool before =
            r->family < cpu->family || (r->family == cpu->family && r->first <= cpu->model);
        if (generations[r->generation].vendor == cpu->vendor && before &&
            (!best || (r->family << 8 | r->first) > (best->family << 8 | best->first)))
            best = r;
    }
    return best;
}

void zs_cpu_identify(struct zs_cpu *cpu, const char *vendor, uint32_t family, uint32_t model,
                     uint32_t stepping)
{
    *cpu = (struct zs_cpu){.family = family, .model = model, .stepping = stepping};
    cpu->vendor = strcmp(vendor, "AuthenticAMD") == 0   ? ZS_VENDOR_AMD
                  : strcmp(vendor, "GenuineIntel") == 0 ? ZS_VENDOR_INTEL
                                                        : ZS_VENDOR_OTHER;
    cpu->facts = &generations[ZS_CPU_UNKNOWN];
    const struct model_range *range = range_at_or_before(cpu);
    if (range && range->family == family && model <= range->last) {
        cpu->facts = &generations[range->generation];
        cpu->errata = range->errata;
    } else if (range && cpu->vendor == ZS_VENDOR_AMD) {
        /* Intel's model numbers have no order, so only AMD's neighbours say anything. */
        cpu->facts = &generations[range->generation];
        snprintf(cpu->assumption, sizeof cpu->assumption,
                 "family 0x%x model 0x%x is in no table; assuming %s, like the models before it",
                 family, model, cpu->facts->title);
    }
    cpu->counters = cpu->facts->counters;
}

#define LEAF_VENDOR 0x0u
#define LEAF_VERSION 0x1u
#define LEAF_AMD_FEATURES 0x80000001u
#define LEAF_BRAND 0x80000002u
#define LEAF_SIZES 0x80000008u
#define LEAF_IBS 0x8000001Bu
#define LEAF_PERFMON 0x80000022u

static uint32_t bits(uint32_t value, unsigned high, unsigned low)
{
    return value >> low & ((2u << (high - low)) - 1);
}

static const struct {
    uint32_t leaf;
    uint8_t offset, bit;
    enum zs_cpu_feature feature;
} amd_features[] = {
    {LEAF_AMD_FEATURES, offsetof(struct zs_cpuid, ecx), 10, ZS_CPU_IBS},
    {LEAF_SIZES, offsetof(struct zs_cpuid, ebx), 31, ZS_CPU_BRS},
    {LEAF_PERFMON, offsetof(struct zs_cpuid, eax), 0, ZS_CPU_PERFMON_V2},
    {LEAF_PERFMON, offsetof(struct zs_cpuid, eax), 1, ZS_CPU_LBR_V2},
    {LEAF_PERFMON, offsetof(struct zs_cpuid, eax), 2, ZS_CPU_LBR_FREEZE},
};

static void detect_amd_features(struct zs_cpu *cpu)
{
    for (size_t i = 0; i < ZS_COUNT(amd_features); i++) {
        struct zs_cpuid leaf = zs_door_cpuid(amd_features[i].leaf, 0);
        uint32_t word;
        memcpy(&word, (const char *)&leaf + amd_features[i].offset, sizeof word);
        if (word >> amd_features[i].bit & 1)
            cpu->features |= amd_features[i].feature;
    }
    if (cpu->features & ZS_CPU_IBS)
        cpu->ibs_caps = zs_door_cpuid(LEAF_IBS, 0).eax;
    uint32_t sizes = zs_door_cpuid(LEAF_PERFMON, 0).ebx;
    if (cpu->features & ZS_CPU_PERFMON_V2)
        cpu->counters = (uint8_t)bits(sizes, 3, 0);
    if (cpu->features & ZS_CPU_LBR_V2)
        cpu->lbr_depth = (uint8_t)bits(sizes, 9, 4);
}

static void detect_brand(struct zs_cpu *cpu)
{
    struct zs_cpuid parts[4] = {0};
    for (uint32_t i = 0; i < 3; i++)
        parts[i] = zs_door_cpuid(LEAF_BRAND + i, 0);
    const char *text = (const char *)parts;
    text += strspn(text, " ");
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    memcpy(cpu->brand, text, length);
}

void zs_cpu_detect(struct zs_cpu *cpu)
{
    enum { EXTENDED_FAMILY = 0xF, HYPERVISOR_BIT = 31 };
    struct zs_cpuid name = zs_door_cpuid(LEAF_VENDOR, 0), version = zs_door_cpuid(LEAF_VERSION, 0);
    const uint32_t vendor[] = {name.ebx, name.edx, name.ecx, 0};
    uint32_t family = bits(version.eax, 11, 8);
    if (family == EXTENDED_FAMILY)
        family += bits(version.eax, 27, 20);
    uint32_t model = bits(version.eax, 7, 4) + (bits(version.eax, 19, 16) << 4);
    zs_cpu_identify(cpu, (const char *)vendor, family, model, bits(version.eax, 3, 0));

    detect_brand(cpu);
    cpu->address_bits = (uint8_t)bits(zs_door_cpuid(LEAF_SIZES, 0).eax, 15, 8);
    if (version.ecx >> HYPERVISOR_BIT)
        cpu->features |= ZS_CPU_HYPERVISOR;
    if (cpu->vendor == ZS_VENDOR_AMD)
        detect_amd_features(cpu);
}
