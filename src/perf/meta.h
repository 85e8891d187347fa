/* What a recording says of itself: its events, the machine, and the binaries' build ids. */
#ifndef ZS_PERF_META_H
#define ZS_PERF_META_H

#include "base/map.h"
#include "base/vec.h"
#include "perf/sources.h"

#define ZS_PERF_MAX_EVENTS 16384
#define ZS_PERF_MAX_IDS (1 << 22)
#define ZS_PERF_MAX_PMUS 2048
#define ZS_PERF_MAX_CAPABILITIES 256 /* of one PMU */
#define ZS_PERF_MAX_ARGUMENTS (1 << 20)

/* The PMU whose capabilities have a feature section of their own. */
#define ZS_PERF_CORE_PMU "cpu"
/* The kernel's name among the build ids, and the start of its mapping's name. */
#define ZS_PERF_KERNEL_NAME "[kernel.kallsyms]"

struct zs_meta_event {
    struct perf_event_attr attr; /* cut or zero-extended to the size that we know */
    char *name;                  /* NULL if the recording has none */
    ZS_VEC(uint64_t) ids;        /* one for each descriptor that was opened */
};

struct zs_meta_capability {
    char *name, *value;
};

#define ZS_PMU_TYPE_UNKNOWN UINT32_MAX
struct zs_meta_pmu {
    char *name;
    uint32_t type;
    ZS_VEC(struct zs_meta_capability) capabilities;
};

struct zs_meta_binary {
    char *path;
    struct zs_build_id build_id;
    bool in_kernel;
};

enum zs_meta_text {
    ZS_META_HOSTNAME,
    ZS_META_OS_RELEASE,
    ZS_META_TOOL_VERSION,
    ZS_META_ARCH,
    ZS_META_CPU_NAME,
    ZS_META_CPUID, /* on x86: vendor, family, model, stepping */
    ZS_META_TEXT_COUNT,
};

/* A zeroed one is empty. */
struct zs_meta {
    ZS_VEC(struct zs_meta_event) events;
    struct zs_map event_of_id;
    ZS_VEC(struct zs_meta_pmu) pmus;
    struct zs_map pmu_of_name; /* by a hash */
    ZS_VEC(struct zs_meta_binary) binaries;
    struct zs_code_sources sources;
    ZS_VEC(char *) command;
    char *texts[ZS_META_TEXT_COUNT]; /* each may be NULL */
    uint32_t cpus_available, cpus_online;
    double written; /* when the file last was, in seconds since 1970; 0 while recording */
};

void zs_meta_free(struct zs_meta *meta);

/* These copy their arguments. `attr` is `size` bytes of any version of perf_event_attr. */
int zs_meta_add_event(struct zs_meta *meta, const void *attr, size_t size, struct zs_error *error);
int zs_meta_add_id(struct zs_meta *meta, size_t event, uint64_t id, struct zs_error *error);
int zs_meta_add_binary(struct zs_meta *meta, const char *path, const struct zs_build_id *build_id,
                       bool in_kernel, struct zs_error *error);
int zs_meta_add_argument(struct zs_meta *meta, const char *argument, struct zs_error *error);
/* Finds the PMU or adds it. The pointer is good until the next one is added. */
int zs_meta_add_pmu(struct zs_meta *meta, const char *name, struct zs_meta_pmu **pmu,
                    struct zs_error *error);
int zs_meta_add_capability(struct zs_meta_pmu *pmu, const char *name, const char *value,
                           struct zs_error *error);
/* Replaces an event's name or one of `texts`. */
int zs_meta_set_text(char **slot, const char *text, struct zs_error *error);

/* The index of the event that made a kernel record, or ZS_NO_EVENT. */
#define ZS_NO_EVENT UINT32_MAX
uint32_t zs_meta_event_of(const struct zs_meta *meta, const struct zs_record *record);

/* NULL if the recording does not say. */
const struct zs_meta_pmu *zs_meta_pmu_of_type(const struct zs_meta *meta, uint32_t type);
const char *zs_meta_capability(const struct zs_meta_pmu *pmu, const char *name);

/* The family and model of the recording's CPU; false unless it is known to be AMD's. */
bool zs_meta_amd_cpu(const struct zs_meta *meta, unsigned *family, unsigned *model);

#endif
