/* What every thread of an address space needs in it: the runtime, the table of indirect targets and
 * the control area. */
#ifndef ZS_BACKEND_RECOMPILE_OUTPOST_H
#define ZS_BACKEND_RECOMPILE_OUTPOST_H

#include <pthread.h>

#include "backend/follow/session.h"
#include "backend/recompile/layout.h"
#include "backend/recompile/runtime.h"
#include "backend/recompile/shared.h"

struct zs_outpost {
    struct zs_shared shared;
    struct zs_window runtime, table, control;
    pthread_mutex_t *tracer; /* once it is held */
};

/* zs_outpost_close() may follow a failure too. */
int zs_outpost_open(struct zs_outpost *outpost, struct zs_space *space,
                    struct zs_injector *injector, struct zs_error *error);
void zs_outpost_close(struct zs_outpost *outpost);

/* zs_shared_map(), and the window is watched. */
int zs_outpost_map(struct zs_outpost *outpost, struct zs_injector *injector, uint64_t address,
                   uint64_t size, bool code, struct zs_window *window, struct zs_error *error);

/* Has system calls that remap any of this range come to the tracer. */
void zs_outpost_watch(struct zs_outpost *outpost, uint64_t start, uint64_t end);
/* Stops that for ranges that lie wholly inside this one. */
void zs_outpost_unwatch(struct zs_outpost *outpost, uint64_t start, uint64_t end);

static inline uint64_t zs_outpost_label(const struct zs_outpost *outpost, const uint8_t *label)
{
    return outpost->runtime.address + zs_runtime_offset(label);
}

/* Fields of shared memory, by the offsets of layout.h. */
static inline volatile uint64_t *zs_field(const struct zs_window *window, size_t offset)
{
    return (volatile uint64_t *)(window->view + offset);
}

static inline _Atomic uint32_t *zs_word(const struct zs_window *window, size_t offset)
{
    return (_Atomic uint32_t *)(window->view + offset);
}

#endif
