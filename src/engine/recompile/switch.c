#include "engine/recompile/switch.h"

#include <string.h>

#include "engine/recompile/stamps_layout.h"

#define EVENT_SIZE (sizeof(uint32_t) + sizeof(struct zs_switch))
#define FIELD(name) (sizeof(uint32_t) + offsetof(struct zs_switch, name))
#define TIME_SIZE (sizeof(uint32_t) + sizeof(uint64_t))

/* A call of the chosen function may pause or go on here, so then the time follows. */
static bool is_timed(const struct zs_code_cache *cache)
{
    return zs_session_is_scoped(cache->space->session);
}

static size_t events_size(const struct zs_code_cache *cache)
{
    return EVENT_SIZE + (is_timed(cache) ? TIME_SIZE : 0);
}

static size_t record_size(const struct zs_code_cache *cache, uint32_t id)
{
    return cache->recompiler->shapes.items[id].words * sizeof(uint32_t);
}

static struct zs_operand in_event(const struct zs_fragment *fragment, size_t offset)
{
    return zs_at(ZS_R11,
                 (int64_t)(record_size(fragment->cache, fragment->state.first_id) + offset));
}

static void store_small(struct zs_fragment *fragment, size_t offset, uint32_t value)
{
    zs_emit_store_word(fragment->code, in_event(fragment, offset), value);
    zs_emit_store_word(fragment->code, in_event(fragment, offset + sizeof value), 0);
}

void zs_switch_begin(struct zs_fragment *fragment, enum zs_switch_kind kind)
{
    struct zs_code *code = fragment->code;
    zs_emit_store_word(code, in_event(fragment, 0),
                       zs_event_word(ZS_EVENT_STACK, ZS_SWITCH_VALUES));
    store_small(fragment, FIELD(kind), kind);
    zs_emit_store(code, in_event(fragment, FIELD(from)), ZS_RSP);
    if (zs_switch_has_owner(kind))
        zs_emit_store(code, in_event(fragment, FIELD(owner)), ZS_R14);
    else
        store_small(fragment, FIELD(owner), 0);
    zs_emit_store_word(code, zs_block(ZS_BLOCK_SWITCH_ID), fragment->state.first_id + 1);
}

void zs_switch_end(struct zs_fragment *fragment)
{
    struct zs_code *code = fragment->code;
    zs_fragment_call_out(fragment, ZS_KIND_SWITCH);
    zs_fragment_borrow_r10(fragment);
    zs_emit_load(code, ZS_R10, zs_block(ZS_BLOCK_SEQUENCE), sizeof(uint64_t));
    zs_emit_store(code, in_event(fragment, FIELD(sequence)), ZS_R10);
    zs_emit_store(code, in_event(fragment, FIELD(to)), ZS_RSP);
    if (is_timed(fragment->cache)) {
        zs_emit_store_word(code, in_event(fragment, EVENT_SIZE), ZS_HEADER_TIME);
        zs_emit_load(code, ZS_R10, zs_block(ZS_BLOCK_SWITCH_TIME), sizeof(uint64_t));
        zs_emit_store(code, in_event(fragment, EVENT_SIZE + sizeof(uint32_t)), ZS_R10);
    }
    zs_fragment_store_id(fragment, 1);
    zs_emit_lea(code, ZS_R11, in_event(fragment, events_size(fragment->cache) - sizeof(uint32_t)));
    fragment->state.phase = ZS_PHASE_CLOSED;
    zs_fragment_mark(fragment);
    zs_emit_store(code, zs_block(ZS_BLOCK_SWITCHED), ZS_R11);
}

uint64_t zs_switch_complete(struct zs_code_cache *cache, const struct zs_window *block, uint32_t id,
                            uint64_t cursor, const struct user_regs_struct *registers)
{
    uint64_t event = cursor + record_size(cache, id);
    if (*zs_word(block, ZS_BLOCK_SWITCH_ID) != id + 1 ||
        event + events_size(cache) - block->address > ZS_BLOCK_SIZE)
        return 0;
    volatile uint64_t *counter = zs_field(&cache->agent.control, ZS_CONTROL_SWITCHES);
    uint64_t sequence = __atomic_add_fetch(counter, 1, __ATOMIC_SEQ_CST);
    uint8_t *view = block->view + (event - block->address);
    memcpy(block->view + (cursor - block->address), &id, sizeof id);
    memcpy(view + FIELD(sequence), &sequence, sizeof sequence);
    memcpy(view + FIELD(to), &registers->rsp, sizeof registers->rsp);
    if (is_timed(cache)) {
        uint64_t now = zs_clock_now(&cache->space->session->clock);
        memcpy(view + EVENT_SIZE, &(uint32_t){ZS_HEADER_TIME}, sizeof(uint32_t));
        memcpy(view + EVENT_SIZE + sizeof(uint32_t), &now, sizeof now);
    }
    return event + events_size(cache);
}
