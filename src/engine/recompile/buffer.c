#include "engine/recompile/buffer.h"

#include <string.h>

#include "base/util.h"
#include "engine/recompile/stamps.h"
#include "engine/recompile/translate.h"

enum { THREADS_PER_SPARE = 8 };

static size_t slot_offset(uint32_t sequence)
{
    return ZS_BLOCK_SLOTS + sequence % ZS_SLOT_COUNT * (size_t)ZS_SLOT_STRIDE;
}

static _Atomic uint32_t *released(const struct zs_buffer *buffer, uint32_t sequence)
{
    return zs_word(&buffer->block, ZS_BLOCK_RELEASED) + sequence % ZS_SLOT_COUNT;
}

/* A program that has many threads will have more, so it gets several blocks at a time. */
static int add_blocks(struct zs_code_cache *cache, struct zs_injector *injector,
                      struct zs_error *error)
{
    size_t count = cache->agent.is_limited ? 1 : 1 + cache->space->tasks / THREADS_PER_SPARE;
    struct zs_window all;
    if (!zs_vec_reserve(&cache->spare_blocks, count))
        return zs_fail_memory(error);
    ZS_TRY(zs_agent_map(&cache->agent, injector, 0, count * ZS_BLOCK_SIZE, false, &all, error));
    for (size_t i = 0; i < count; i++)
        cache->spare_blocks.items[cache->spare_blocks.count++] =
            zs_window_part(&all, all.address + i * ZS_BLOCK_SIZE, ZS_BLOCK_SIZE);
    return ZS_OK;
}

static void join_group(struct zs_buffer *buffer, struct zs_recompiler *recompiler)
{
    uint32_t group = (uint32_t)buffer->task->tid % ZS_DOORBELL_GROUPS;
    *zs_word(&buffer->block, ZS_BLOCK_GROUP) = group;
    buffer->link = &recompiler->groups[group];
    buffer->next_in_group = *buffer->link;
    if (buffer->next_in_group)
        buffer->next_in_group->link = &buffer->next_in_group;
    *buffer->link = buffer;
}

static void leave_group(struct zs_buffer *buffer)
{
    *buffer->link = buffer->next_in_group;
    if (buffer->next_in_group)
        buffer->next_in_group->link = buffer->link;
}

int zs_buffer_open(struct zs_buffer *buffer, struct zs_task *task, struct zs_code_cache *cache,
                   struct zs_injector *injector, struct zs_error *error)
{
    struct zs_agent *agent = &cache->agent;
    struct zs_window *block = &buffer->block;
    buffer->task = task;
    if (cache->spare_blocks.count == 0)
        ZS_TRY(add_blocks(cache, injector, error));
    *block = cache->spare_blocks.items[--cache->spare_blocks.count];
    memset(block->view, 0, ZS_BLOCK_EXPECTED);
    buffer->return_miss = zs_agent_label(agent, zs_runtime_return_miss);
    *zs_field(block, ZS_BLOCK_CALLOUT) = zs_agent_label(agent, zs_runtime_callout);
    *zs_field(block, ZS_BLOCK_RETURN_ELSEWHERE) =
        zs_agent_label(agent, zs_runtime_return_elsewhere);
    *zs_field(block, ZS_BLOCK_TABLE) = agent->table.address / sizeof(uint64_t);
    *zs_field(block, ZS_BLOCK_CONTROL) = agent->control.address;
    *zs_field(block, ZS_BLOCK_SELF) = block->address;
    *zs_word(block, ZS_BLOCK_INDIRECT_CALL + ZS_CALL_KIND) = ZS_KIND_INDIRECT;
    *zs_word(block, ZS_BLOCK_ROSE_CALL + ZS_CALL_KIND) = ZS_KIND_ROSE;
    if (cache->recompiler->is_scoped)
        *zs_field(block, ZS_BLOCK_LOOKUP) = zs_agent_label(agent, zs_runtime_lookup);
    for (uint32_t i = 0; i < ZS_SLOT_COUNT; i++)
        *released(buffer, i) = i;
    join_group(buffer, cache->recompiler);
    zs_stamps_prepare(task, block, injector);
    return ZS_OK;
}

void zs_buffer_close(struct zs_buffer *buffer, struct zs_code_cache *cache)
{
    zs_buffer_collect(buffer);
    if (buffer->lent > 0)
        zs_writer_drain(buffer->task->session->writer);
    leave_group(buffer);
    (void)zs_vec_push(&cache->spare_blocks, buffer->block);
}

uint64_t zs_buffer_rewind(struct zs_buffer *buffer)
{
    if (*released(buffer, buffer->collected) != buffer->collected)
        zs_writer_drain(buffer->task->session->writer);
    uint64_t start = buffer->block.address + slot_offset(buffer->collected);
    *zs_field(&buffer->block, ZS_BLOCK_LIMIT) = start + ZS_SLOT_SIZE;
    *zs_field(&buffer->block, ZS_BLOCK_MINUS_LIMIT) = -(start + ZS_SLOT_SIZE);
    *zs_word(&buffer->block, ZS_BLOCK_REQUEST) = ZS_REQUEST_NONE;
    *zs_word(&buffer->block, ZS_BLOCK_WAITING) = 0;
    /* The thread may have been stopped with a pair half written. */
    for (size_t i = 0; i < ZS_RETURN_COUNT; i++)
        zs_field(&buffer->block, ZS_BLOCK_RETURNS)[i] = buffer->return_miss;
    return start;
}

static void set_and_wake(const struct zs_buffer *buffer, _Atomic uint32_t *word, uint32_t value)
{
    *word = value;
    if (*zs_word(&buffer->block, ZS_BLOCK_WAITING))
        zs_futex_wake(word);
}

void zs_buffer_answer(struct zs_buffer *buffer)
{
    set_and_wake(buffer, zs_word(&buffer->block, ZS_BLOCK_REQUEST), ZS_REQUEST_NONE);
}

/* Runs on a worker of the writer. */
static void return_loan(void *context)
{
    struct zs_loan loan = *(struct zs_loan *)context;
    set_and_wake(loan.buffer, released(loan.buffer, loan.sequence), loan.sequence + ZS_SLOT_COUNT);
    loan.buffer->lent--;
}

const uint32_t *zs_buffer_view(const struct zs_buffer *buffer, uint64_t address, size_t words)
{
    uint64_t offset = address - buffer->block.address,
             into = offset - slot_offset(buffer->collected);
    bool fits = into < ZS_SLOT_STRIDE && into + words * sizeof(uint32_t) < ZS_SLOT_STRIDE &&
                into % sizeof(uint32_t) == 0;
    return fits ? (const uint32_t *)(buffer->block.view + offset) : NULL;
}

static uint32_t *current_slot(const struct zs_buffer *buffer)
{
    return (uint32_t *)(buffer->block.view + slot_offset(buffer->collected));
}

void zs_buffer_mend_resumed(struct zs_buffer *buffer)
{
    if (!buffer->resumed.moved)
        return;
    uint32_t *record = current_slot(buffer);
    for (const uint32_t *end = record + ZS_SLOT_SLACK / sizeof *record;
         record < end && zs_word_is_event(*record);)
        record += zs_word_event_size(*record);
    zs_repeat_rewind(&buffer->resumed, record + 1);
    buffer->resumed.moved = 0;
}

static uint64_t catch_up(struct zs_buffer *buffer, uint64_t before);

/* A call may have been suspended in records that another thread has not handed over. So before a
 * switch is applied, the other threads are filtered up to it, where their records lie. Returns a
 * sequence up to which they have no more. */
static uint64_t catch_up_others(struct zs_buffer *buffer, uint64_t before)
{
    uint64_t horizon = UINT64_MAX;
    buffer->is_filtering = true;
    zs_vec_each (task, &buffer->task->session->tasks) {
        struct zs_buffer *other = (*task)->engine_state;
        if ((*task)->space != buffer->task->space || (*task)->state != ZS_TASK_RUNNING || !other ||
            other->is_filtering)
            continue;
        uint64_t awaited = catch_up(other, before);
        horizon = awaited ? ZS_MIN(horizon, awaited) : horizon;
    }
    buffer->is_filtering = false;
    return horizon;
}

/* Filters `count` words of the current slot and returns 0; or stops at a switch whose sequence is
 * at least `before`, and returns that. */
static uint64_t filter(struct zs_buffer *buffer, size_t count, uint64_t before)
{
    struct zs_task *task = buffer->task;
    struct zs_filter_pass *pass = &buffer->pass;
    bool is_alone = task->space->tasks == 1 || !zs_session_is_scoped(task->session);
    pass->horizon = is_alone ? UINT64_MAX : 0;
    for (;;) {
        uint64_t awaited = zs_record_filter_advance(task, current_slot(buffer), count, pass);
        if (!awaited || awaited >= before)
            return awaited;
        uint64_t horizon = catch_up_others(buffer, awaited);
        pass->horizon = ZS_MIN(ZS_MAX(horizon, awaited + 1), before);
    }
}

/* The words before `end` in the current slot; 0 if it does not lie there. */
static size_t words_before(const struct zs_buffer *buffer, uint64_t end)
{
    const uint32_t *view = zs_buffer_view(buffer, end, 0);
    return view ? (size_t)(view - current_slot(buffer)) : 0;
}

/* Returns as filter() does, and has lent the slot if that is 0. */
static uint64_t lend_slot(struct zs_buffer *buffer, uint64_t before)
{
    struct zs_task *task = buffer->task;
    struct zs_writer *writer = task->session->writer;
    size_t slot = buffer->collected % ZS_SLOT_COUNT, read = buffer->pass.read;
    uint32_t *words = current_slot(buffer);
    size_t count = words_before(buffer, zs_field(&buffer->block, ZS_BLOCK_ENDS)[slot]);
    if (!count)
        zs_record_filter_report_damage(task);
    zs_buffer_mend_resumed(buffer);
    if (!task->releasing && !buffer->is_sampled && read < count)
        zs_translate_sample(task->space->engine_state, words + read, count - read);
    buffer->is_sampled = true;
    uint64_t awaited = filter(buffer, count, before);
    if (awaited && before != UINT64_MAX)
        return awaited;
    buffer->loans[slot] = (struct zs_loan){buffer, buffer->collected};
    buffer->lent++;
    zs_writer_keep_off_cpu(writer, (int)*zs_word(&buffer->block, ZS_BLOCK_CPU));
    zs_writer_lend(writer, task->thread, words, buffer->pass.kept, return_loan,
                   &buffer->loans[slot]);
    buffer->pass = (struct zs_filter_pass){0};
    buffer->is_sampled = false;
    buffer->collected++;
    return 0;
}

static bool has_full_slot(const struct zs_buffer *buffer)
{
    return *zs_word(&buffer->block, ZS_BLOCK_PRODUCED) != buffer->collected;
}

/* The thread runs on meanwhile. What it has written up to its latest switch is final. */
static uint64_t catch_up(struct zs_buffer *buffer, uint64_t before)
{
    for (uint32_t i = 0; i <= ZS_SLOT_COUNT; i++) {
        uint64_t last_word = *zs_field(&buffer->block, ZS_BLOCK_SWITCHED);
        if (!has_full_slot(buffer)) {
            size_t count = words_before(buffer, last_word + sizeof(uint32_t));
            if (count <= buffer->pass.read)
                return 0;
            zs_buffer_mend_resumed(buffer);
            return filter(buffer, count, before);
        }
        uint64_t awaited = lend_slot(buffer, before);
        if (awaited)
            return awaited;
    }
    return 0;
}

bool zs_buffer_collect(struct zs_buffer *buffer)
{
    uint32_t waiting = *zs_word(&buffer->block, ZS_BLOCK_PRODUCED) - buffer->collected;
    for (uint32_t i = 0; i < waiting && i < ZS_SLOT_COUNT; i++)
        lend_slot(buffer, UINT64_MAX);
    return waiting > 0;
}

void zs_buffer_collect_up_to(struct zs_buffer *buffer, uint64_t end)
{
    struct zs_task *task = buffer->task;
    filter(buffer, words_before(buffer, end), UINT64_MAX);
    zs_writer_append(task->session->writer, task->thread, current_slot(buffer), buffer->pass.kept);
    buffer->pass = (struct zs_filter_pass){0};
    *zs_field(&buffer->block, ZS_BLOCK_SWITCHED) = 0;
}
