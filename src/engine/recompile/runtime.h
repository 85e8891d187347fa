/* The labels of runtime.S, which is copied into each traced process. */
#ifndef ZS_ENGINE_RECOMPILE_RUNTIME_H
#define ZS_ENGINE_RECOMPILE_RUNTIME_H

#include <stdint.h>

extern const uint8_t zs_runtime_start[], zs_runtime_return_elsewhere[], zs_runtime_return_pushed[],
    zs_runtime_return_miss[], zs_runtime_lookup[], zs_runtime_lookup_miss[], zs_runtime_callout[],
    zs_runtime_registers_saved[], zs_runtime_flags_saved[], zs_runtime_events_put[],
    zs_runtime_end[];

static inline uint64_t zs_runtime_offset(const uint8_t *label)
{
    return (uintptr_t)label - (uintptr_t)zs_runtime_start;
}

#endif
