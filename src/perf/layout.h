/* The fixed structures of a perf.data file, shared by its reader and its writer. */
#ifndef ZS_PERF_LAYOUT_H
#define ZS_PERF_LAYOUT_H

#include <stdint.h>

#define ZS_PERF_MAGIC "PERFILE2"
#define ZS_PERF_MAGIC_SWAPPED "2ELIFREP"
#define ZS_PERF_MAGIC_OLD "PERFFILE"
#define ZS_PERF_MAGIC_SIZE 8
#define ZS_PERF_PIPE_HEADER_SIZE 16
#define ZS_PERF_FEATURE_BITS 256

struct zs_perf_section {
    uint64_t offset, size;
};

/* A pipe has only the first two fields. */
struct zs_perf_header {
    char magic[ZS_PERF_MAGIC_SIZE];
    uint64_t size;
    uint64_t entry_size; /* of an attr and the section of its ids */
    struct zs_perf_section attrs, data, event_types;
    uint64_t features[ZS_PERF_FEATURE_BITS / 64];
};

enum zs_perf_feature {
    ZS_FEATURE_BUILD_ID = 2,
    ZS_FEATURE_HOSTNAME = 3,
    ZS_FEATURE_OS_RELEASE = 4,
    ZS_FEATURE_VERSION = 5,
    ZS_FEATURE_ARCH = 6,
    ZS_FEATURE_CPU_COUNTS = 7,
    ZS_FEATURE_CPU_NAME = 8,
    ZS_FEATURE_CPUID = 9,
    ZS_FEATURE_COMMAND = 11,
    ZS_FEATURE_EVENT_NAMES = 12,
    ZS_FEATURE_BRANCH_STACK = 15,
    ZS_FEATURE_PMU_MAPPINGS = 16,
    ZS_FEATURE_DIRECTORY = 24,
    ZS_FEATURE_CORE_PMU_CAPABILITIES = 28,
    ZS_FEATURE_PMU_CAPABILITIES = 31,
    ZS_FEATURE_CODE_SOURCES = 250, /* ours; perf numbers its own upward, and has not reached 40 */
};

/* What follows the record header in an entry of the build id table. Then comes the path. */
struct zs_perf_build_id {
    int32_t pid;
    uint8_t bytes[20];
    uint8_t size; /* only with ZS_BUILD_ID_HAS_SIZE in the header's misc */
    uint8_t spare[3];
};
#define ZS_BUILD_ID_HAS_SIZE (1 << 15)

#endif
