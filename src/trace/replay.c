#include "trace/replay.h"

#include <inttypes.h>
#include <string.h>

#include "trace/event_stream.h"
#include "trace/unpack.h"

struct zs_cursor {
    const struct zs_facts *facts;
    const struct zs_chunk_list *chunks;
    struct zs_unpacker *unpacker;
    uint32_t thread;
    size_t next_chunk;
    bool loaded; /* the unpacker holds the chunk before that */
    uint32_t next_word, word_count, next_value;
    uint32_t skip; /* instructions of the next record that a seek has passed */
    uint64_t position;
    const uint64_t *values; /* of the latest run */

    uint64_t wanted_events;
    uint32_t stop_word; /* where the next wanted event comes, or else `word_count` */
    enum { NO_EVENT, EVENT_AHEAD, EVENT_ANNOUNCED } event_state; /* of the latest in `events` */
    struct zs_byte_span coded_events;
    struct zs_event_stream events;

    const struct zs_thread_range *range, *end_of_ranges; /* NULL unless it has been narrowed */
    enum { BEFORE_RANGE, IN_RANGE, RANGE_SUSPENDED } range_state;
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
    *cursor = (struct zs_cursor){.facts = &reader->facts,
                                 .chunks = &reader->chunks.items[thread],
                                 .unpacker = unpacker,
                                 .thread = thread};
    *result = cursor;
    return ZS_OK;
}

void zs_cursor_close(struct zs_cursor *cursor)
{
    if (cursor)
        zs_unpacker_delete(cursor->unpacker);
    free(cursor);
}

void zs_cursor_want_events(struct zs_cursor *cursor, uint64_t kinds)
{
    cursor->wanted_events = kinds;
}

uint64_t zs_cursor_wanted_events(const struct zs_cursor *cursor)
{
    return cursor->wanted_events;
}

int zs_cursor_add_events(struct zs_cursor *cursor, uint64_t kinds, struct zs_error *error)
{
    bool must_reload = cursor->loaded && kinds & ~cursor->wanted_events;
    cursor->wanted_events |= kinds;
    if (!must_reload)
        return ZS_OK;
    cursor->loaded = false;
    return zs_cursor_seek(cursor, cursor->position, error);
}

uint32_t zs_cursor_thread(const struct zs_cursor *cursor)
{
    return cursor->thread;
}

const uint64_t *zs_cursor_event(const struct zs_cursor *cursor)
{
    return cursor->events.latest[cursor->events.kind];
}

uint32_t zs_cursor_space(const struct zs_cursor *cursor)
{
    return cursor->loaded ? cursor->chunks->items[cursor->next_chunk - 1].space : 0;
}

/* Decodes up to the chunk's next wanted event that has at least `from` words before it. */
static void find_event(struct zs_cursor *cursor, uint32_t from)
{
    struct zs_event_stream *events = &cursor->events;
    cursor->event_state = NO_EVENT;
    cursor->stop_word = cursor->word_count;
    while (cursor->coded_events.at != cursor->coded_events.end) {
        zs_event_stream_take(events, cursor->word_count, &cursor->coded_events);
        if (!cursor->coded_events.failed && events->words_before >= from &&
            (cursor->wanted_events & ZS_EVENT_BIT(events->kind))) {
            cursor->event_state = EVENT_AHEAD;
            cursor->stop_word = events->words_before;
            return;
        }
    }
}

/* find_event() comes next. */
static int enter_chunk(struct zs_cursor *cursor, size_t index, struct zs_error *error)
{
    const struct zs_chunk *chunk = &cursor->chunks->items[index];
    cursor->next_word = cursor->word_count = cursor->next_value = cursor->skip = 0;
    cursor->stop_word = 0;
    cursor->event_state = NO_EVENT;
    if (!cursor->loaded || cursor->next_chunk != index + 1) {
        cursor->loaded = false;
        cursor->next_chunk = index;
        unsigned extras = ZS_UNPACK_VALUES | (cursor->wanted_events ? ZS_UNPACK_EVENTS : 0);
        ZS_TRY(zs_unpacker_load(cursor->unpacker, chunk, extras, error));
    }
    cursor->loaded = true;
    cursor->next_chunk = index + 1;
    cursor->word_count = cursor->unpacker->word_count;
    cursor->position = chunk->position;
    cursor->coded_events = cursor->unpacker->events;
    if (cursor->coded_events.at != cursor->coded_events.end)
        memset(&cursor->events, 0, sizeof cursor->events);
    return ZS_OK;
}

/* Returns 1, 0 at the end, or a negative status. */
static int advance(struct zs_cursor *cursor, struct zs_error *error)
{
    if (cursor->loaded) {
        const struct zs_chunk *chunk = &cursor->chunks->items[cursor->next_chunk - 1];
        if (cursor->position != chunk->position + chunk->instructions ||
            cursor->coded_events.failed)
            return zs_unpacker_refuse(cursor->unpacker, chunk, error);
    }
    if (cursor->next_chunk == cursor->chunks->count)
        return 0;
    ZS_TRY(enter_chunk(cursor, cursor->next_chunk, error));
    find_event(cursor, 0);
    return 1;
}

/* Goes on until a word or an event is due. Returns as advance() does. */
static int pass_stop(struct zs_cursor *cursor, struct zs_error *error)
{
    if (cursor->event_state == EVENT_ANNOUNCED)
        find_event(cursor, 0);
    while (cursor->next_word == cursor->word_count && cursor->event_state == NO_EVENT) {
        int more = advance(cursor, error);
        if (more <= 0)
            return more;
    }
    return 1;
}

static inline int next_of_all(struct zs_cursor *cursor, struct zs_run *run, struct zs_error *error)
{
    if (cursor->next_word == cursor->stop_word) {
        int more = pass_stop(cursor, error);
        if (more <= 0)
            return more;
        if (cursor->next_word == cursor->stop_word) {
            cursor->event_state = EVENT_ANNOUNCED;
            *run = (struct zs_run){.position = cursor->position,
                                   .marker = ZS_MARKER_EVENT,
                                   .argument = cursor->events.kind};
            return 1;
        }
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

void zs_cursor_narrow(struct zs_cursor *cursor, const struct zs_thread_range *ranges, size_t count)
{
    cursor->range = ranges;
    cursor->end_of_ranges = ranges + count;
}

static bool changes_stack(const struct zs_run *run)
{
    return !run->count && run->marker == ZS_MARKER_EVENT && run->argument == ZS_EVENT_STACK;
}

/* Only a change of stack belongs to the instructions after it. */
static bool precedes(const struct zs_run *run, const struct zs_thread_range *range)
{
    return !run->count && run->position == range->start && !changes_stack(run);
}

static bool follows(const struct zs_run *run, const struct zs_thread_range *range)
{
    bool is_event = !run->count && run->marker == ZS_MARKER_EVENT;
    return run->position >= range->end + is_event;
}

static int next_in_ranges(struct zs_cursor *cursor, struct zs_run *run, struct zs_error *error)
{
    const struct zs_thread_range *range = cursor->range;
    if (range == cursor->end_of_ranges)
        return 0;
    if (cursor->range_state == BEFORE_RANGE) {
        ZS_TRY(zs_cursor_seek(cursor, range->start, error));
        cursor->range_state = IN_RANGE;
        *run = (struct zs_run){.position = range->start, .marker = ZS_MARKER_ENTER};
        return 1;
    }
    int more = 0;
    while (cursor->range_state == IN_RANGE && (more = next_of_all(cursor, run, error)) > 0 &&
           precedes(run, range))
        continue;
    ZS_TRY(more);
    if (!more || follows(run, range)) {
        cursor->range++;
        cursor->range_state = BEFORE_RANGE;
        *run = (struct zs_run){.position = range->end, .marker = ZS_MARKER_LEAVE};
    } else if (run->position == range->end && changes_stack(run)) {
        cursor->range_state = RANGE_SUSPENDED;
    } else if (run->count > range->end - run->position) {
        run->count = (uint32_t)(range->end - run->position);
    }
    return 1;
}

int zs_cursor_next(struct zs_cursor *cursor, struct zs_run *run, struct zs_error *error)
{
    return cursor->range ? next_in_ranges(cursor, run, error) : next_of_all(cursor, run, error);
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
    find_event(cursor, cursor->next_word + (cursor->skip > 0));
    return ZS_OK;
}

const uint64_t *zs_cursor_values(const struct zs_cursor *cursor)
{
    return cursor->values;
}

static void move_with_module(const struct zs_cursor *cursor, uint32_t module,
                             struct zs_access *accesses, size_t count)
{
    uint64_t bias = zs_reader_bias(cursor->unpacker->reader, zs_cursor_space(cursor), module);
    for (size_t i = 0; i < count; i++)
        accesses[i].address += bias - cursor->facts->modules.items[module].module.bias;
}

size_t zs_cursor_accesses(const struct zs_cursor *cursor, uint32_t id,
                          struct zs_access accesses[ZS_ACCESS_MAX])
{
    const struct zs_facts *facts = cursor->facts;
    size_t count = 0, recipe_count;
    const struct zs_recipe *recipes = zs_facts_recipes(facts, id, &recipe_count);
    for (size_t i = 0; i < recipe_count; i++) {
        const struct zs_recipe *recipe = &recipes[i];
        size_t added = zs_recipe_evaluate(recipe, cursor->values, accesses + count);
        if (recipe->flags & ZS_RECIPE_IN_MODULE)
            move_with_module(cursor, facts->insns.items[id].module, accesses + count, added);
        count += added;
    }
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
        status = zs_unpacker_load(cursor->unpacker, &cursor->chunks->items[i], 0, error);
        if (status == ZS_OK)
            out = map_chunk(cursor->unpacker, by_id, out, end);
    }
    zs_cursor_close(cursor);
    return status;
}
