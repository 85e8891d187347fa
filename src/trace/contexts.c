#include "trace/contexts.h"

#include <string.h>

enum {
    GRANULE = 256,         /* no two stacks have their pointers this close */
    SMALLEST_STACK = 512,  /* so a shorter move stays on its stack */
    RETURN_ADDRESS = 8,    /* a swap saves rsp with or without it */
    LONGJMP_FRAMES = 2048, /* what may lie between a saved rsp and the jump that leaves it */
    LARGEST_STACK = 64 << 20,
};

/* Keys of names and of stack pointers are apart in their lowest bit. */
static uint64_t key_of_name(uint64_t name)
{
    return name << 1 | 1;
}

static uint64_t key_of_sp(uint64_t sp)
{
    return sp / GRANULE << 1;
}

/* A slot stays with its key, and is vacant while its sequence is 0. */
static struct zs_context *slot_of(const struct zs_contexts *contexts, uint64_t key)
{
    const uint64_t *slot = zs_map_find(&contexts->slot_of_key, key);
    return slot && *slot ? &contexts->slots.items[*slot - 1] : NULL;
}

static struct zs_context *find(const struct zs_contexts *contexts, uint64_t key)
{
    struct zs_context *context = slot_of(contexts, key);
    return context && context->sequence ? context : NULL;
}

static struct zs_context *find_below(const struct zs_contexts *contexts, uint64_t sp,
                                     uint64_t reach)
{
    struct zs_context *latest = NULL;
    for (uint64_t below = 0; below < reach + GRANULE; below += GRANULE) {
        struct zs_context *context = find(contexts, key_of_sp(sp - below));
        if (!context || sp - context->sp > reach || (context->top && sp > context->top))
            continue;
        if (!latest || context->sequence > latest->sequence)
            latest = context;
    }
    return latest;
}

const struct zs_context *zs_contexts_below(const struct zs_contexts *contexts, uint64_t sp,
                                           uint64_t reach)
{
    return find_below(contexts, sp, reach);
}

static bool is_short(const struct zs_switch *change)
{
    return change->to - change->from + SMALLEST_STACK < 2 * SMALLEST_STACK;
}

bool zs_switch_looks_local(const struct zs_switch *change)
{
    return (change->kind == ZS_SWITCH_JUMP || change->kind == ZS_SWITCH_LOAD) &&
           (is_short(change) || change->to - change->from < LARGEST_STACK);
}

static enum zs_arrival take(struct zs_context *context, uint64_t top, struct zs_context *arrived)
{
    if (!context) {
        *arrived = (struct zs_context){.top = top};
        return ZS_ARRIVAL_OTHER;
    }
    *arrived = *context;
    context->sequence = 0;
    return ZS_ARRIVAL_RESUMED;
}

/* A context that was displaced had not ended after all, if the same place is resumed twice. */
static bool is_shared(const struct zs_contexts *contexts, const struct zs_switch *change)
{
    const struct zs_context *last = slot_of(contexts, key_of_sp(change->to));
    return change->kind == ZS_SWITCH_SWAP && last && last->has_displaced &&
           change->to + GRANULE < last->top;
}

static enum zs_arrival take_by_sp(struct zs_contexts *contexts, const struct zs_switch *change,
                                  uint64_t top, bool in_handler, struct zs_context *arrived)
{
    bool is_jump = change->kind == ZS_SWITCH_JUMP;
    struct zs_context *context = find_below(
        contexts, change->to, is_jump && !is_short(change) ? LONGJMP_FRAMES : RETURN_ADDRESS);
    bool leaves_top = change->from <= top && change->to > top + RETURN_ADDRESS;
    bool stays = change->kind == ZS_SWITCH_LOAD || is_short(change) || (is_jump && in_handler) ||
                 (zs_switch_looks_local(change) && !leaves_top);
    if (!context && stays)
        return ZS_ARRIVAL_SAME;
    /* Its first frame may have been laid out for it, and be popped before it runs. */
    enum zs_arrival arrival = take(context, change->to + GRANULE, arrived);
    return !context && is_shared(contexts, change) ? ZS_ARRIVAL_SHARED : arrival;
}

enum zs_arrival zs_contexts_take(struct zs_contexts *contexts, const struct zs_switch *change,
                                 uint64_t top, bool in_handler, struct zs_context *arrived)
{
    switch (change->kind) {
    case ZS_SWITCH_SWAP:
    case ZS_SWITCH_JUMP:
    case ZS_SWITCH_LOAD:
        return take_by_sp(contexts, change, top, in_handler, arrived);
    case ZS_SWITCH_PARK:
        return take(NULL, 0, arrived);
    case ZS_SWITCH_RESUME:
        return take(find(contexts, key_of_name(change->owner)), 0, arrived);
    case ZS_SWITCH_CALLS:
        return take(find(contexts, key_of_name(change->to)), 0, arrived);
    default:
        return ZS_ARRIVAL_SAME;
    }
}

uint64_t zs_contexts_put(struct zs_contexts *contexts, const struct zs_switch *change, uint64_t top,
                         uint64_t value)
{
    /* Go's scheduler starts afresh each time. */
    if (change->kind == ZS_SWITCH_RESUME || (change->kind == ZS_SWITCH_CALLS && !change->from))
        return 0;
    uint64_t key = change->kind == ZS_SWITCH_PARK    ? key_of_name(change->owner)
                   : change->kind == ZS_SWITCH_CALLS ? key_of_name(change->from)
                                                     : key_of_sp(change->from);
    uint64_t *slot = zs_map_insert(&contexts->slot_of_key, key);
    if (slot && !*slot && zs_vec_push(&contexts->slots, (struct zs_context){0}))
        *slot = contexts->slots.count;
    if (!slot || !*slot) {
        contexts->out_of_memory = true;
        return 0;
    }
    struct zs_context *context = &contexts->slots.items[*slot - 1];
    uint64_t displaced = context->sequence ? context->value : 0;
    bool has_displaced = context->has_displaced || context->sequence;
    *context = (struct zs_context){change->from, change->from <= top ? top : 0, change->sequence,
                                   value, has_displaced};
    return displaced;
}

bool zs_contexts_copy(struct zs_contexts *to, const struct zs_contexts *from)
{
    zs_vec_each (context, &from->slots)
        if (!zs_vec_push(&to->slots, *context))
            return false;
    zs_map_each (entry, &from->slot_of_key) {
        uint64_t *slot = zs_map_insert(&to->slot_of_key, entry->key);
        if (!slot)
            return false;
        *slot = entry->value;
    }
    return true;
}

void zs_contexts_free(struct zs_contexts *contexts)
{
    zs_vec_free(&contexts->slots);
    zs_map_free(&contexts->slot_of_key);
}
