#include "trace/replay.h"

#include <inttypes.h>

#include "trace/unpack.h"

struct zs_cursor {
    const struct zs_facts *facts;
    const struct zs_chunk_list *chunks;
    struct zs_unpacker *unpacker;
    size_t next_chunk;
    bool loaded; /* the unpacker holds the chunk before that */
    uint32_t next_word, word_count, next_value;
    uint32_t skip; /* instructions of the next record that a seek has passed */
    uint64_t position;
    const uint64_t *values; /* of the latest run */
};

int zs_cursor_open(const struct zs_reader *reader, uint32_t thread, struct zs_cursor **result,
                   struct zs_error *error)
{
    if (thread >= reader->chunks.count)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "%s has no thread %" PRIu32, reader->name, thread);
    struct zs_cursor *cursor = malloc(sizeof *cursor);
    struct zs_unpacker *unpacker = cursor ? zs_unpacker_new(reader) : NULL;
    if (!unpacker) {
        free(cursor);
        return zs_fail_memory(error);
    }
    *cursor = (struct zs_cursor){
        .facts = &reader->facts, .chunks = &reader->chunks.items[thread], .unpacker = unpacker};
    *result = cursor;
    return ZS_OK;
}

void zs_cursor_close(struct zs_cursor *cursor)
{
    if (cursor)
        zs_unpacker_delete(cursor->unpacker);
    free(cursor);
}

static int enter_chunk(struct zs_cursor *cursor, size_t index, struct zs_error *error)
{
    const struct zs_chunk *chunk = &cursor->chunks->items[index];
    cursor->next_word = cursor->word_count = cursor->next_value = cursor->skip = 0;
    if (!cursor->loaded || cursor->next_chunk != index + 1) {
        cursor->loaded = false;
        cursor->next_chunk = index;
        ZS_TRY(zs_unpacker_load(cursor->unpacker, chunk, cursor->facts->info.memory, error));
    }
    cursor->loaded = true;
    cursor->next_chunk = index + 1;
    cursor->word_count = cursor->unpacker->word_count;
    cursor->position = chunk->position;
    return ZS_OK;
}

/* Returns 1, 0 at the end, or a negative status. */
static int advance(struct zs_cursor *cursor, struct zs_error *error)
{
    if (cursor->loaded) {
        const struct zs_chunk *chunk = &cursor->chunks->items[cursor->next_chunk - 1];
        if (cursor->position != chunk->position + chunk->instructions)
            return zs_unpacker_refuse(cursor->unpacker, chunk, error);
    }
    if (cursor->next_chunk == cursor->chunks->count)
        return 0;
    ZS_TRY(enter_chunk(cursor, cursor->next_chunk, error));
    return 1;
}

int zs_cursor_next(struct zs_cursor *cursor, struct zs_run *run, struct zs_error *error)
{
    if (cursor->next_word == cursor->word_count) {
        int more = advance(cursor, error);
        if (more <= 0)
            return more;
    }
    const struct zs_node *node = zs_unpacker_node_at(cursor->unpacker, cursor->next_word++);
    if (node->instructions == 0) {
        *run = (struct zs_run){.position = cursor->position,
                               .marker = (uint8_t)zs_word_marker(node->word),
                               .argument = (uint8_t)node->word};
        return 1;
    }
    uint32_t count = node->instructions - cursor->skip;
    *run = (struct zs_run){
        .position = cursor->position, .first = node->word + 1 - count, .count = count};
    cursor->skip = 0;
    cursor->position += count;
    cursor->values = cursor->unpacker->values + cursor->next_value;
    cursor->next_value += node->values;
    return 1;
}

int zs_cursor_seek(struct zs_cursor *cursor, uint64_t position, struct zs_error *error)
{
    if (cursor->chunks->count == 0)
        return ZS_OK;
    const struct zs_chunk *last = &cursor->chunks->items[cursor->chunks->count - 1];
    if (position > last->position + last->instructions)
        position = last->position + last->instructions;
    ZS_TRY(enter_chunk(cursor, zs_chunk_list_find(cursor->chunks, position), error));
    while (cursor->position < position && cursor->next_word < cursor->word_count) {
        const struct zs_node *node = zs_unpacker_node_at(cursor->unpacker, cursor->next_word);
        if (node->instructions > position - cursor->position) {
            cursor->skip = (uint32_t)(position - cursor->position);
            cursor->position = position;
            break;
        }
        cursor->next_word++;
        cursor->next_value += node->values;
        cursor->position += node->instructions;
    }
    return ZS_OK;
}

size_t zs_cursor_accesses(const struct zs_cursor *cursor, uint32_t id,
                          struct zs_access accesses[ZS_ACCESS_MAX])
{
    const struct zs_facts *facts = cursor->facts;
    if (!facts->info.memory)
        return 0;
    size_t count = 0;
    const struct zs_insn_plan *plan = &facts->plans.items[id];
    for (uint32_t recipe = plan[0].first_recipe; recipe < plan[1].first_recipe; recipe++)
        count +=
            zs_recipe_evaluate(&facts->recipes.items[recipe], cursor->values, accesses + count);
    return count;
}

static uint64_t *map_chunk(const struct zs_unpacker *unpacker, const uint64_t *by_id, uint64_t *out,
                           const uint64_t *end)
{
    for (size_t i = 0, count = unpacker->word_count; i < count && out < end; i++) {
        struct zs_node node = *zs_unpacker_node_at(unpacker, i);
        for (size_t left = node.instructions; left > 0 && out < end; left--)
            if (by_id[node.word + 1 - left] != UINT64_MAX)
                *out++ = by_id[node.word + 1 - left];
    }
    return out;
}

int zs_replay_mapped(const struct zs_reader *reader, uint32_t thread, const uint64_t *by_id,
                     uint64_t *out, size_t count, struct zs_error *error)
{
    struct zs_cursor *cursor;
    ZS_TRY(zs_cursor_open(reader, thread, &cursor, error));
    const uint64_t *end = out + count;
    int status = ZS_OK;
    for (size_t i = 0; i < cursor->chunks->count && out < end && status == ZS_OK; i++) {
        status = zs_unpacker_load(cursor->unpacker, &cursor->chunks->items[i], false, error);
        if (status == ZS_OK)
            out = map_chunk(cursor->unpacker, by_id, out, end);
    }
    zs_cursor_close(cursor);
    return status;
}
