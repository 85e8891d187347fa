/* Which CPU this is, and the one table of facts about each generation. */
#ifndef ZS_HOST_CPU_H
#define ZS_HOST_CPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum zs_vendor { ZS_VENDOR_OTHER, ZS_VENDOR_AMD, ZS_VENDOR_INTEL };

/* Each vendor's are in order of age. */
enum zs_generation {
    ZS_CPU_UNKNOWN,
    ZS_CPU_ZEN1,
    ZS_CPU_ZEN2,
    ZS_CPU_ZEN3,
    ZS_CPU_ZEN4,
    ZS_CPU_ZEN5,
    ZS_CPU_ZEN6,
    ZS_CPU_SKYLAKE,
    ZS_CPU_ICELAKE,    /* also Tiger and Rocket Lake */
    ZS_CPU_GOLDENCOVE, /* Sapphire Rapids; the performance cores of Alder and Raptor Lake */
    ZS_CPU_GENERATIONS
};

struct zs_cpu_facts {
    enum zs_generation generation;
    enum zs_vendor vendor;
    const char *name;       /* "zen4", as --cpu takes it */
    const char *title;      /* "Zen 4" */
    uint8_t slots;          /* per cycle in top-down formulas; 0 if it has no slot events */
    uint8_t dispatch_width; /* ops per cycle */
    uint8_t counters;       /* general ones, per hardware thread */
};

/* Never NULL; ZS_CPU_UNKNOWN has zeros. */
const struct zs_cpu_facts *zs_cpu_facts(enum zs_generation generation);
/* By `name` or `title`, ignoring case. NULL if there is none. */
const struct zs_cpu_facts *zs_cpu_facts_named(const char *name);

enum zs_erratum {
    ZS_ERRATUM_1197 = 1 << 0,         /* IBS fetch samples at address 0 */
    ZS_ERRATUM_1238 = 1 << 1,         /* IcMiss is not valid */
    ZS_ERRATUM_1293 = 1 << 2,         /* SwPf or DcMissNoMabAlloc spoils L2Miss and OP_DATA2 */
    ZS_ERRATUM_1347 = 1 << 3,         /* L1TlbPgSz has another encoding */
    ZS_ERRATUM_CACHE_HIT_ST = 1 << 4, /* CacheHitSt is not valid */
};

/* What CPUID offers. A hypervisor hides what it does not pass through. */
enum zs_cpu_feature {
    ZS_CPU_HYPERVISOR = 1 << 0,
    ZS_CPU_IBS = 1 << 1,
    ZS_CPU_BRS = 1 << 2,
    ZS_CPU_PERFMON_V2 = 1 << 3,
    ZS_CPU_LBR_V2 = 1 << 4,
    ZS_CPU_LBR_FREEZE = 1 << 5,
};

struct zs_cpu {
    enum zs_vendor vendor;
    uint32_t family, model, stepping;
    const struct zs_cpu_facts *facts; /* never NULL */
    uint32_t errata;                  /* enum zs_erratum */
    char assumption[112];             /* if no table lists the model: what it was taken for */

    /* Only zs_cpu_detect() fills in the rest. */
    char brand[49];
    uint32_t features; /* enum zs_cpu_feature */
    uint32_t ibs_caps; /* CPUID 0x8000001B EAX */
    uint8_t counters;  /* from CPUID if it says, else from the table */
    uint8_t lbr_depth, address_bits;
};

/* The CPU that the caller runs on. CPUID is slow in a guest, so keep the result. */
void zs_cpu_detect(struct zs_cpu *cpu);
/* A CPU described by a recording. `vendor` is CPUID's, such as "AuthenticAMD". */
void zs_cpu_identify(struct zs_cpu *cpu, const char *vendor, uint32_t family, uint32_t model,
                     uint32_t stepping);

static inline bool zs_cpu_is_zen_from(const struct zs_cpu *cpu, enum zs_generation oldest)
{
    return cpu->facts->vendor == ZS_VENDOR_AMD && cpu->facts->generation >= oldest;
}

#endif
