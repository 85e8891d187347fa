/* The event names that need no sysfs: the kernel's generic ones, and a table of core events. */
#ifndef ZS_PERF_EVENT_NAMES_H
#define ZS_PERF_EVENT_NAMES_H

#include "base/near.h"
#include "host/cpu.h"

/* The fields of a core event's config. AMD's event code has 12 bits, the top four at 32 to 35. */
#define ZS_RAW_EVENT(code) (((uint64_t)(code)&0xff) | ((uint64_t)(code) >> 8) << 32)
#define ZS_RAW_UMASK(mask) ((uint64_t)(mask) << 8)
#define ZS_RAW_EDGE (UINT64_C(1) << 18)
#define ZS_RAW_ANY_THREAD (UINT64_C(1) << 21)
#define ZS_RAW_CMASK(least) ((uint64_t)(least) << 24)
#define ZS_RAW_CMASK_OF(config) ((unsigned)((config) >> 24 & 0xff))

struct zs_core_event {
    const char *name; /* perf's */
    enum zs_generation first, last;
    uint64_t config;
};

/* Names are compared without case. ZS_CPU_UNKNOWN stands for any generation. NULL if none. */
const struct zs_core_event *zs_core_event_named(const char *name, enum zs_generation generation);
const struct zs_core_event *zs_core_event_coded(uint64_t config, enum zs_generation generation);

/* A hardware, cache or software event, such as "cycles", "L1-dcache-loads" or "task-clock". */
bool zs_generic_event_named(const char *name, uint32_t *type, uint64_t *config);

/* The other way round. `buffer` may hold the result, which is NULL if the event has no name. */
#define ZS_GENERIC_NAME_SIZE 32
const char *zs_generic_event_coded(uint32_t type, uint64_t config,
                                   char buffer[ZS_GENERIC_NAME_SIZE]);

/* Offers every name above. */
void zs_event_names_offer(struct zs_near *near);

#endif
