/* What a system call did to its process's memory, as far as its arguments and result tell. */
#ifndef ZS_ANALYSIS_SYSCALL_EFFECTS_H
#define ZS_ANALYSIS_SYSCALL_EFFECTS_H

#include "trace/replay.h"

enum zs_effect_kind { ZS_EFFECT_MAP, ZS_EFFECT_UNMAP, ZS_EFFECT_WRITE };

struct zs_effect {
    enum zs_effect_kind kind;
    uint64_t address, size;
    bool is_stack; /* of a mapping: so its flags say */
};

#define ZS_EVENT_MAX_EFFECTS 2
/* The kinds of event that can have any. */
#define ZS_EFFECT_EVENTS (ZS_EVENT_BIT(ZS_EVENT_SYSCALL) | ZS_EVENT_BIT(ZS_EVENT_KERNEL_WRITE))

/* `kind` is an enum zs_event_kind. Returns how many effects it wrote. */
size_t zs_event_effects(unsigned kind, const uint64_t *values,
                        struct zs_effect effects[ZS_EVENT_MAX_EFFECTS]);

#endif
