/* The contexts of one address space that no thread is running: goroutines, coroutines and fibers.
 * Tells which of them a change of stack leads to. The tracer and the analysis both go by this. */
#ifndef ZS_TRACE_CONTEXTS_H
#define ZS_TRACE_CONTEXTS_H

#include "base/map.h"
#include "base/vec.h"
#include "code/switch_site.h"

/* The values of a ZS_EVENT_STACK, which follows the instruction that caused it. */
struct zs_switch {
    uint64_t kind;     /* enum zs_switch_kind */
    uint64_t sequence; /* rises in the order of an address space's switches, from 1 */
    uint64_t from, to; /* rsp before and after; for ZS_SWITCH_CALLS, names of calls, or 0 */
    uint64_t owner; /* r14 in Go's runtime; for ZS_SWITCH_CALLS, the sequence that suspended `to`;
                       or 0 */
};
#define ZS_SWITCH_VALUES (sizeof(struct zs_switch) / sizeof(uint64_t))

struct zs_context {
    uint64_t sp;        /* when it was suspended */
    uint64_t top;       /* when it began; 0 if that was not seen */
    uint64_t sequence;  /* of its suspension */
    uint64_t value;     /* the user's own */
    bool has_displaced; /* another, which had ended or else takes turns with it on one stack */
};

/* A zeroed one is empty. */
struct zs_contexts {
    ZS_VEC(struct zs_context) slots;
    struct zs_map slot_of_key; /* plus one */
    bool out_of_memory;
};

enum zs_arrival {
    ZS_ARRIVAL_SAME,    /* the context goes on, though perhaps with fewer frames */
    ZS_ARRIVAL_RESUMED, /* at one that was suspended */
    ZS_ARRIVAL_OTHER,   /* at a new one, or at one whose suspension was not seen */
    ZS_ARRIVAL_SHARED,  /* at one of several that were suspended in the same place */
};

/* Whether this is a jump up the stack that it starts on, as far as can be told with no history. */
bool zs_switch_looks_local(const struct zs_switch *change);

/* Says where a switch leads a thread whose context began at `top`, and unless that is the same,
 * takes it out as `arrived`. `in_handler`: the thread may be on its stack for signals. */
enum zs_arrival zs_contexts_take(struct zs_contexts *contexts, const struct zs_switch *change,
                                 uint64_t top, bool in_handler, struct zs_context *arrived);
/* Keeps the context that the switch leaves. Returns the value of one that it displaces, or 0. */
uint64_t zs_contexts_put(struct zs_contexts *contexts, const struct zs_switch *change, uint64_t top,
                         uint64_t value);
/* The latest to be suspended with its stack pointer at most `reach` below `sp`, or NULL. */
const struct zs_context *zs_contexts_below(const struct zs_contexts *contexts, uint64_t sp,
                                           uint64_t reach);

bool zs_contexts_copy(struct zs_contexts *to, const struct zs_contexts *from);
void zs_contexts_free(struct zs_contexts *contexts);

#endif
