/* What every thread of an address space needs in it: the runtime, the table of indirect targets and
 * the control area. */
#ifndef ZS_ENGINE_RECOMPILE_AGENT_H
#define ZS_ENGINE_RECOMPILE_AGENT_H

#include <pthread.h>

#include "engine/recompile/layout.h"
#include "engine/recompile/runtime.h"
#include "engine/recompile/scope_layout.h"
#include "engine/recompile/shared.h"
#include "follow/session.h"

struct zs_agent {
    struct zs_shared shared;
    struct zs_window runtime, data;
    struct zs_window table, control; /* parts of the data */
    pthread_mutex_t *tracer;         /* once it is held */
    bool is_limited;                 /* in its address space, or it may be */
    struct zs_error failure;         /* of the latest zs_agent_map() */
};

/* zs_agent_close() may follow a failure too. */
int zs_agent_open(struct zs_agent *agent, struct zs_space *space, struct zs_injector *injector,
                  struct zs_error *error);
void zs_agent_close(struct zs_agent *agent);
/* Between zs_shared_reopen_begin() and its end, maps it in another address space; and after that,
 * makes it ready. */
int zs_agent_map_again(struct zs_agent *agent, struct zs_injector *injector,
                       struct zs_error *error);
int zs_agent_start(struct zs_agent *agent, struct zs_space *space, struct zs_injector *injector,
                   struct zs_error *error);

/* zs_shared_map(), and the window is watched. */
int zs_agent_map(struct zs_agent *agent, struct zs_injector *injector, uint64_t address,
                 uint64_t size, bool code, struct zs_window *window, struct zs_error *error);

/* Has system calls that enlarge the address space come to the tracer. */
void zs_agent_set_limited(struct zs_agent *agent);
/* Has system calls that remap any of this range come to the tracer. */
void zs_agent_watch(struct zs_agent *agent, uint64_t start, uint64_t end);
/* Stops that for ranges that lie wholly inside this one. */
void zs_agent_unwatch(struct zs_agent *agent, uint64_t start, uint64_t end);

static inline uint64_t zs_agent_label(const struct zs_agent *agent, const uint8_t *label)
{
    return agent->runtime.address + zs_runtime_offset(label);
}

/* Fields of shared memory, by the offsets of layout.h. */
static inline volatile uint64_t *zs_field(const struct zs_window *window, size_t offset)
{
    return (volatile uint64_t *)(window->view + offset);
}

/* The first of the chain of pads in which that of `pc` belongs. */
static inline volatile uint64_t *zs_agent_bucket(const struct zs_agent *agent, uint64_t pc)
{
    return zs_field(&agent->table, pc % ZS_TABLE_COUNT * sizeof pc);
}

static inline _Atomic uint32_t *zs_word(const struct zs_window *window, size_t offset)
{
    return (_Atomic uint32_t *)(window->view + offset);
}

#endif
