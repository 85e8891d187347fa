#include "backend/recompile/lane.h"

#include <string.h>

#include "backend/recompile/sieve.h"
#include "backend/recompile/translate.h"

static size_t slot_offset(uint32_t sequence)
{
    return ZS_BLOCK_SLOTS + sequence % ZS_SLOT_COUNT * (size_t)ZS_SLOT_STRIDE;
}

static _Atomic uint32_t *released(const struct zs_lane *lane, uint32_t sequence)
{
    return zs_word(&lane->block, ZS_BLOCK_RELEASED) + sequence % ZS_SLOT_COUNT;
}

int zs_lane_open(struct zs_lane *lane, struct zs_task *task, struct zs_cache *cache,
                 struct zs_injector *injector, struct zs_error *error)
{
    struct zs_outpost *outpost = &cache->outpost;
    struct zs_window *block = &lane->block;
    lane->task = task;
    if (cache->spare_blocks.count > 0)
        *block = cache->spare_blocks.items[--cache->spare_blocks.count];
    else
        ZS_TRY(zs_outpost_map(outpost, injector, 0, ZS_BLOCK_SIZE, false, block, error));
    memset(block->view, 0, ZS_BLOCK_EXPECTED);
    lane->return_miss = zs_outpost_label(outpost, zs_runtime_return_miss);
    *zs_field(block, ZS_BLOCK_CALLOUT) = zs_outpost_label(outpost, zs_runtime_callout);
    *zs_field(block, ZS_BLOCK_RETURN_ELSEWHERE) =
        zs_outpost_label(outpost, zs_runtime_return_elsewhere);
    *zs_field(block, ZS_BLOCK_TABLE) = outpost->table.address / sizeof(uint64_t);
    *zs_field(block, ZS_BLOCK_CONTROL) = outpost->control.address;
    *zs_field(block, ZS_BLOCK_SELF) = block->address;
    *zs_word(block, ZS_BLOCK_INDIRECT_CALL + ZS_CALL_KIND) = ZS_KIND_INDIRECT;
    for (uint32_t i = 0; i < ZS_SLOT_COUNT; i++)
        *released(lane, i) = i;
    return ZS_OK;
}

void zs_lane_close(struct zs_lane *lane, struct zs_cache *cache)
{
    zs_lane_collect(lane);
    if (lane->lent > 0)
        zs_writer_drain(lane->task->session->writer);
    (void)zs_vec_push(&cache->spare_blocks, lane->block);
}

uint64_t zs_lane_rewind(struct zs_lane *lane)
{
    if (*released(lane, lane->collected) != lane->collected)
        zs_writer_drain(lane->task->session->writer);
    uint64_t start = lane->block.address + slot_offset(lane->collected);
    *zs_field(&lane->block, ZS_BLOCK_LIMIT) = start + ZS_SLOT_SIZE;
    *zs_field(&lane->block, ZS_BLOCK_MINUS_LIMIT) = -(start + ZS_SLOT_SIZE);
    *zs_word(&lane->block, ZS_BLOCK_REQUEST) = ZS_REQUEST_NONE;
    *zs_word(&lane->block, ZS_BLOCK_WAITING) = 0;
    /* The thread may have been stopped with a pair half written. */
    for (size_t i = 0; i < ZS_RETURN_COUNT; i++)
        zs_field(&lane->block, ZS_BLOCK_RETURNS)[i] = lane->return_miss;
    return start;
}

static void set_and_wake(const struct zs_lane *lane, _Atomic uint32_t *word, uint32_t value)
{
    *word = value;
    if (*zs_word(&lane->block, ZS_BLOCK_WAITING))
        zs_futex_wake(word);
}

void zs_lane_answer(struct zs_lane *lane)
{
    set_and_wake(lane, zs_word(&lane->block, ZS_BLOCK_REQUEST), ZS_REQUEST_NONE);
}

/* Runs on a worker of the writer. */
static void return_loan(void *context)
{
    struct zs_loan loan = *(struct zs_loan *)context;
    set_and_wake(loan.lane, released(loan.lane, loan.sequence), loan.sequence + ZS_SLOT_COUNT);
    loan.lane->lent--;
}

const uint32_t *zs_lane_view(const struct zs_lane *lane, uint64_t address, size_t words)
{
    uint64_t offset = address - lane->block.address, into = offset - slot_offset(lane->collected);
    bool fits = into < ZS_SLOT_STRIDE && into + words * sizeof(uint32_t) < ZS_SLOT_STRIDE &&
                into % sizeof(uint32_t) == 0;
    return fits ? (const uint32_t *)(lane->block.view + offset) : NULL;
}

static uint32_t *current_slot(const struct zs_lane *lane)
{
    return (uint32_t *)(lane->block.view + slot_offset(lane->collected));
}

static void lend_slot(struct zs_lane *lane)
{
    struct zs_task *task = lane->task;
    struct zs_writer *writer = task->session->writer;
    size_t slot = lane->collected % ZS_SLOT_COUNT;
    uint32_t *words = current_slot(lane);
    const uint32_t *end = zs_lane_view(lane, zs_field(&lane->block, ZS_BLOCK_ENDS)[slot], 0);
    size_t count = end ? (size_t)(end - words) : 0;
    if (!end)
        zs_sieve_report_damage(task);
    if (!task->releasing)
        zs_translate_hot(task->space->engine_state, words, count);
    lane->loans[slot] = (struct zs_loan){lane, lane->collected};
    lane->lent++;
    zs_writer_keep_off_cpu(writer, (int)*zs_word(&lane->block, ZS_BLOCK_CPU));
    zs_writer_lend(writer, task->thread, words, zs_sieve_in_place(task, words, count), return_loan,
                   &lane->loans[slot]);
}

bool zs_lane_collect(struct zs_lane *lane)
{
    uint32_t waiting = *zs_word(&lane->block, ZS_BLOCK_PRODUCED) - lane->collected;
    for (uint32_t i = 0; i < waiting && i < ZS_SLOT_COUNT; i++, lane->collected++)
        lend_slot(lane);
    return waiting > 0;
}

void zs_lane_collect_up_to(struct zs_lane *lane, uint64_t end)
{
    uint32_t *words = current_slot(lane);
    zs_sieve(lane->task, words, (size_t)(zs_lane_view(lane, end, 0) - words));
}
