/* After a word, a program mostly goes on as it did after that word before. So the packer codes one
 * literal word, and then only how long the history repeats what followed it last time, which it
 * finds at the speed of a memory comparison. A literal is coded as a rank among the successors of
 * the word before it. */
#include "trace/pack.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/util.h"
#include "base/vec.h"
#include "trace/event_stream.h"
#include "trace/vector.h"

enum { NO_NODE = 0xffff, LITERALS_PER_STEP = 128, BUCKET_BITS = 15 };
enum { WINDOW_WORDS = 32, WINDOW_HASH_BITS = 11, MIN_FAR_COPY = 256 };

/* A distinct word of the chunk. All that a literal needs of it lies together. */
struct node {
    __m128i successors;
    uint32_t word;
    uint32_t source;                    /* the word after its latest literal, or 0 */
    uint32_t values : 12, history : 20; /* how many follow it, and where its previous ones are */
    uint16_t next_in_bucket;
    uint8_t weight; /* its instructions */
    uint8_t victim; /* the successor to replace next */
};

_Static_assert(ZS_RECORD_MAX_VALUES < 1 << 12 && ZS_CHUNK_MAX_VALUES < 1 << 20, "they fit a node");

/* The steps of a chunk, in order. The streams that only some chunks have may be nothing to do. */
enum stage { SPLIT, WORDS, LAYOUT, ESCAPES, SYMBOLS, LENGTHS, VALUES, EVENTS, STAGES };

struct chunk {
    enum stage stage;
    const uint32_t *words; /* without values and events */
    size_t count, packed;
    size_t previous; /* the node of the latest packed word */
    size_t taken;    /* of the input */
    size_t frame_start;
};

struct zs_packer {
    struct zs_pack_input input; /* what is left of it */
    struct zs_bytes *out;
    bool intact;
    struct chunk chunk;

    const struct zs_path_store *paths;
    bool memory;
    size_t chunk_words;
    ZSTD_CCtx *zstd;
    struct zs_stream_habit layout_habit, escape_habit, symbol_habit, length_habit, value_habit;
    ZS_VEC(uint8_t) weight_of_id;
    struct zs_bytes layout, long_lengths, coded_events;
    ZS_VEC(struct zs_lifted_event) events;

    uint32_t node_count; /* those that have a number */
    uint32_t announced;  /* those that the symbols have introduced */
    size_t symbol_count, length_count, escape_count, history_count, value_bytes;

    uint32_t windows[1 << WINDOW_HASH_BITS]; /* where each ended; stale ones merely fail to match */
    uint16_t buckets[1 << BUCKET_BITS];      /* the first node of each, or 0 */
    /* Only as much of these is touched as a chunk needs. */
    struct node nodes[ZS_CHUNK_MAX_NODES + 1];
    uint8_t symbols[ZS_CHUNK_WORDS], lengths[ZS_CHUNK_WORDS];
    uint8_t weights[ZS_CHUNK_WORDS + ZS_SHORT_COPY];
    uint16_t escapes[ZS_CHUNK_WORDS];
    uint32_t records[ZS_CHUNK_WORDS];
    uint64_t history[ZS_CHUNK_MAX_VALUES], differences[ZS_CHUNK_MAX_VALUES];
    uint8_t values[ZS_CHUNK_MAX_VALUES * ZS_VALUE_MAX_SIZE];
};

struct zs_packer *zs_packer_new(const struct zs_path_store *paths, bool memory, size_t chunk_words)
{
    struct zs_packer *packer = calloc(1, sizeof *packer);
    if (!packer)
        return NULL;
    packer->paths = paths;
    packer->memory = memory;
    packer->chunk_words = chunk_words;
    packer->zstd = ZSTD_createCCtx();
    if (packer->zstd)
        return packer;
    free(packer);
    return NULL;
}

void zs_packer_delete(struct zs_packer *packer)
{
    if (!packer)
        return;
    ZSTD_freeCCtx(packer->zstd);
    zs_bytes_free(&packer->layout);
    zs_bytes_free(&packer->long_lengths);
    zs_bytes_free(&packer->coded_events);
    zs_vec_free(&packer->events);
    zs_vec_free(&packer->weight_of_id);
    free(packer);
}

/* The traced program can write to the words, so what was checked must not be loaded again. */
static inline uint32_t read_once(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

/* A table by id would be simpler, but far larger than the processor's caches. */
static inline uint16_t *bucket_of(struct zs_packer *packer, uint32_t word)
{
    return &packer->buckets[word * UINT32_C(0x9e3779b1) >> (32 - BUCKET_BITS)];
}

/* 0 if the word has not appeared in this chunk. */
static inline uint16_t find_node(struct zs_packer *packer, uint32_t word)
{
    uint16_t node = *bucket_of(packer, word);
    while (node && packer->nodes[node].word != word)
        node = packer->nodes[node].next_in_bucket;
    return node;
}

static void clear_node(struct zs_packer *packer, uint32_t node, uint32_t word)
{
    packer->nodes[node] = (struct node){.successors = _mm_set1_epi16((short)NO_NODE), .word = word};
}

/* 0 if the word is bad, or the chunk has no more numbers. */
static uint16_t add_node(struct zs_packer *packer, uint32_t word)
{
    bool is_record = word < packer->input.id_count;
    if (packer->node_count == ZS_CHUNK_MAX_NODES || !(is_record || zs_word_is_known_marker(word)))
        return 0;
    uint16_t node = (uint16_t)++packer->node_count, *bucket = bucket_of(packer, word);
    clear_node(packer, node, word);
    packer->nodes[node].weight = is_record ? packer->weight_of_id.items[word] : 0;
    packer->nodes[node].next_in_bucket = *bucket;
    return *bucket = node;
}

/* Gives `node` a place among the successors of `previous`, and returns the symbol that says so. */
static uint8_t add_successor(struct zs_packer *packer, size_t previous, uint16_t node)
{
    size_t victim = packer->nodes[previous].victim++ % ZS_NODE_SUCCESSORS;
    memcpy((uint8_t *)&packer->nodes[previous].successors + victim * sizeof node, &node,
           sizeof node);
    if (node > packer->announced) {
        packer->announced = node;
        return ZS_SYMBOL_NEW_NODE;
    }
    packer->escapes[packer->escape_count++] = node;
    return ZS_SYMBOL_KNOWN_NODE;
}

static inline uint8_t code_literal(struct zs_packer *packer, size_t previous, uint16_t node)
{
    __m128i equal =
        _mm_cmpeq_epi16(packer->nodes[previous].successors, _mm_set1_epi16((short)node));
    unsigned found = (unsigned)_mm_movemask_epi8(equal);
    return found ? (uint8_t)((unsigned)__builtin_ctz(found) / sizeof node)
                 : add_successor(packer, previous, node);
}

static inline void put_length(struct zs_packer *packer, size_t length)
{
    packer->lengths[packer->length_count++] = (uint8_t)ZS_MIN(length, (size_t)ZS_LONG_LENGTH);
    if (length >= ZS_LONG_LENGTH)
        zs_bytes_put_number(&packer->long_lengths, length - ZS_LONG_LENGTH);
}

/* Packs some more of the chunk. It ends early at a bad word, or if the nodes run out. */
static void pack_words(struct zs_packer *packer)
{
    struct chunk *chunk = &packer->chunk;
    const uint32_t *words = chunk->words;
    const size_t count = chunk->count;
    size_t at = chunk->packed, previous = chunk->previous;
    for (size_t literals = 0; at < count && literals < LITERALS_PER_STEP; literals++) {
        uint32_t word = read_once(&words[at]);
        uint16_t node = find_node(packer, word);
        if (!node && !(node = add_node(packer, word))) {
            chunk->count = at;
            break;
        }
        packer->weights[at++] = packer->nodes[node].weight;
        size_t source = packer->nodes[node].source;
        packer->nodes[node].source = (uint32_t)at;
        packer->symbols[packer->symbol_count++] = code_literal(packer, previous, node);
        previous = node;
        if (source == 0)
            continue;

        size_t length = zs_common_words(words + at, words + source, count - at);
        uint16_t last = find_node(packer, read_once(&words[at + length - 1]));
        if (last)
            previous = last;
        else
            length = 0; /* the program has just written over them */
        put_length(packer, length);
        zs_repeat_elements(packer->weights + at, at - source, length, sizeof *packer->weights);
        at += length;
    }
    chunk->packed = at;
    chunk->previous = previous;
}

/* Copies what followed the latest words when they last came, if that goes on for long. */
static void try_far_copy(struct zs_packer *packer)
{
    struct chunk *chunk = &packer->chunk;
    const uint32_t *words = chunk->words;
    size_t at = chunk->packed;
    if (at < WINDOW_WORDS || chunk->count - at < MIN_FAR_COPY)
        return;
    uint64_t hash = XXH3_64bits(words + at - WINDOW_WORDS, WINDOW_WORDS * sizeof *words);
    uint32_t *window = &packer->windows[hash >> (64 - WINDOW_HASH_BITS)];
    size_t source = *window;
    *window = (uint32_t)at;
    if (source == 0 || source >= at)
        return;
    /* The word before it matches too, so that it repeats pairs as well as words. */
    size_t same = zs_common_words(words + at - 1, words + source - 1, chunk->count - at + 1);
    uint16_t last = same > MIN_FAR_COPY ? find_node(packer, read_once(&words[at + same - 2])) : 0;
    if (!last)
        return;
    packer->symbols[packer->symbol_count++] = ZS_SYMBOL_FAR_COPY;
    zs_bytes_put_number(&packer->long_lengths, at - source);
    zs_bytes_put_number(&packer->long_lengths, same - 1);
    zs_repeat_bytes(packer->weights + at, at - source, same - 1);
    chunk->packed += same - 1;
    chunk->previous = last;
}

/* Returns how many words the event at `words` takes, or 0 if there is no whole one. */
static size_t take_event(struct zs_packer *packer, const uint32_t *words, size_t words_left,
                         size_t words_before)
{
    struct zs_lifted_event event = {(uint32_t)words_before, read_once(words), words + 1};
    if (!zs_word_is_event(event.header) || zs_word_event_size(event.header) > words_left)
        return 0;
    packer->coded_events.failed |= !zs_vec_push(&packer->events, event);
    return zs_word_event_size(event.header);
}

/* Takes the events out of a chunk's worth of words, and returns the rest. Those are copied only if
 * an event comes between them. */
static const uint32_t *split_events(struct zs_packer *packer, struct zs_pack_input input,
                                    size_t *count)
{
    const uint32_t *kept = input.words;
    const size_t enough = ZS_MIN(input.count, packer->chunk_words);
    *count = 0;
    for (size_t at = 0, event_size = 1; at < enough && event_size > 0; at += event_size) {
        size_t length = zs_words_before_event(input.words + at, enough - at);
        if (*count == 0) {
            kept = input.words + at;
        } else if (length > 0) {
            if (kept != packer->records)
                kept = memcpy(packer->records, kept, *count * sizeof *kept);
            memcpy(packer->records + *count, input.words + at, length * sizeof *kept);
        }
        *count += length;
        at += length;
        if (at < enough)
            event_size = take_event(packer, input.words + at, input.count - at, *count);
    }
    return kept;
}

/* Codes the events that come with the first `count` words. Returns how many words they took. */
static size_t code_events(struct zs_packer *packer, size_t count)
{
    size_t taken = 0, event_count = 0;
    zs_vec_each (event, &packer->events) {
        if (event->words_before > count)
            break;
        taken += zs_word_event_size(event->header);
        event_count++;
    }
    if (event_count > 0)
        zs_event_stream_write(packer->events.items, event_count, packer->weights,
                              &packer->coded_events);
    return taken;
}

static inline uint8_t *put_value(uint8_t *at, uint64_t difference)
{
    static const size_t sizes[] = {1, 2, 4};
    uint64_t number = zs_zigzag(difference);
    if (__builtin_expect(number >= 1 << (32 - ZS_VALUE_TAG_BITS), 0)) {
        *at = ZS_VALUE_TAG_FULL;
        memcpy(at + 1, &number, sizeof number);
        return at + ZS_VALUE_MAX_SIZE;
    }
    size_t tag = (size_t)2 - (number < 1 << (8 - ZS_VALUE_TAG_BITS)) -
                 (number < 1 << (16 - ZS_VALUE_TAG_BITS));
    uint32_t coded = (uint32_t)((number << ZS_VALUE_TAG_BITS) + tag);
    memcpy(at, &coded, sizeof coded);
    return at + sizes[tag];
}

/* A pass of its own, or each load of the history would wait to learn where these stores go. */
static void put_values(struct zs_packer *packer, size_t count)
{
    uint8_t *out = packer->values;
    for (size_t i = 0; i < count; i++)
        out = put_value(out, packer->differences[i]);
    packer->value_bytes = (size_t)(out - packer->values);
}

/* NULL if the word is bad, its values are not all there, or the nodes have run out. */
static const struct node *admit_record(struct zs_packer *packer, uint32_t word, size_t words_left)
{
    uint16_t number = find_node(packer, word);
    if (number)
        return 2 * (size_t)packer->nodes[number].values < words_left ? &packer->nodes[number]
                                                                     : NULL;
    uint32_t values = word < packer->input.id_count ? zs_path_store_values(packer->paths, word) : 0;
    number = 2 * (size_t)values < words_left ? add_node(packer, word) : 0;
    if (!number)
        return NULL;
    struct node *node = &packer->nodes[number];
    node->values = values & 0xfff;
    node->history = packer->history_count & 0xfffff;
    memset(packer->history + packer->history_count, 0, values * sizeof *packer->history);
    packer->history_count += values;
    return node;
}

/* Moves the records to packer->records, and codes each value against the one that the same record
 * had before. Returns how many words it took. */
__attribute__((noinline)) static size_t
split_values(struct zs_packer *packer, const uint32_t *words, size_t count, size_t *record_count)
{
    enum { RECORD_MAX_WORDS = 1 + 2 * ZS_RECORD_MAX_VALUES, PREFETCH_WORDS = 256 };
    const uint32_t *at = words, *enough = words + ZS_MIN(count, packer->chunk_words);
    const uint32_t *near_end = words + (count > RECORD_MAX_WORDS ? count - RECORD_MAX_WORDS : 0);
    uint32_t *record = packer->records;
    uint64_t *difference = packer->differences;
    while (at < enough) {
        uint32_t word = read_once(at);
        const struct node *node = &packer->nodes[find_node(packer, word)];
        if (__builtin_expect(at < near_end && node != packer->nodes, 1)) {
            /* The words are in another core's cache. */
            __builtin_prefetch(at + PREFETCH_WORDS);
        } else if (zs_word_is_event(word)) {
            size_t size = take_event(packer, at, count - (size_t)(at - words),
                                     (size_t)(record - packer->records));
            if (size == 0)
                break;
            at += size;
            continue;
        } else {
            node = admit_record(packer, word, count - (size_t)(at - words));
            if (!node)
                break;
        }
        uint64_t *history = packer->history + node->history;
        uint32_t left = node->values;
        *record++ = word;
        for (at++; left > 0; left--, history++, at += 2) {
            uint64_t value;
            memcpy(&value, at, sizeof value);
            *difference++ = value - *history;
            *history = value;
        }
    }
    put_values(packer, (size_t)(difference - packer->differences));
    *record_count = (size_t)(record - packer->records);
    return (size_t)(at - words);
}

static void put_layout(struct zs_packer *packer, size_t count, struct zs_bytes *out)
{
    struct zs_bytes *layout = &packer->layout;
    layout->count = 0;
    zs_bytes_put_number(layout, packer->node_count);
    uint8_t *at = zs_bytes_reserve(layout, packer->node_count * (size_t)ZS_NUMBER_MAX_SIZE);
    for (uint32_t node = 1; at && node <= packer->node_count; node++) {
        uint64_t difference = (uint64_t)packer->nodes[node].word - packer->nodes[node - 1].word;
        at = zs_number_encode(at, zs_zigzag(difference));
        layout->count = (size_t)(at - layout->items);
    }
    zs_bytes_put_number(layout, count);
    zs_bytes_put(layout, packer->long_lengths.items, packer->long_lengths.count);
    out->failed |= layout->failed || packer->long_lengths.failed;
    zs_stream_compress_like(packer->zstd, &packer->layout_habit, layout->items, layout->count, out);
}

static bool begins_call(uint32_t word)
{
    return (word & ~(uint32_t)UINT8_MAX) == zs_marker_word(ZS_MARKER_ENTER, 0);
}

static uint32_t count_calls(const struct zs_packer *packer, const uint32_t *words, size_t count)
{
    bool has_calls = false;
    for (uint32_t node = 1; node <= packer->node_count; node++)
        has_calls |= begins_call(packer->nodes[node].word);
    uint32_t calls = 0;
    for (size_t i = 0; has_calls && i < count; i++)
        calls += begins_call(words[i]);
    return calls;
}

static void begin_chunk(struct zs_packer *packer)
{
    struct chunk *chunk = &packer->chunk;
    clear_node(packer, 0, 0);
    chunk->words = packer->records;
    if (packer->memory)
        chunk->taken =
            split_values(packer, packer->input.words, packer->input.count, &chunk->count);
    else
        chunk->words = split_events(packer, packer->input, &chunk->count);
}

static void begin_frame(struct zs_packer *packer)
{
    struct chunk *chunk = &packer->chunk;
    size_t event_words = code_events(packer, chunk->count);
    if (!packer->memory)
        chunk->taken = chunk->count + event_words;
    struct zs_file_frame frame = {.thread = packer->input.thread,
                                  .instructions = zs_add_up_bytes(packer->weights, chunk->count),
                                  .calls = count_calls(packer, chunk->words, chunk->count)};
    chunk->frame_start = packer->out->count;
    zs_bytes_put(packer->out, &frame, sizeof frame);
    packer->out->failed |= packer->coded_events.failed;
}

static void put_stream(struct zs_packer *packer, enum stage stage)
{
    ZSTD_CCtx *zstd = packer->zstd;
    struct zs_bytes *out = packer->out;
    if (stage == LAYOUT)
        put_layout(packer, packer->chunk.count, out);
    else if (stage == ESCAPES)
        zs_stream_compress_like(zstd, &packer->escape_habit, packer->escapes,
                                packer->escape_count * sizeof *packer->escapes, out);
    else if (stage == SYMBOLS)
        zs_stream_compress_like(zstd, &packer->symbol_habit, packer->symbols, packer->symbol_count,
                                out);
    else if (stage == LENGTHS)
        zs_stream_compress_like(zstd, &packer->length_habit, packer->lengths, packer->length_count,
                                out);
    else if (stage == VALUES && packer->memory)
        zs_stream_compress_like(zstd, &packer->value_habit, packer->values, packer->value_bytes,
                                out);
    else if (stage == EVENTS && packer->coded_events.count > 0)
        zs_stream_compress(zstd, packer->coded_events.items, packer->coded_events.count, out);
}

static void reset(struct zs_packer *packer)
{
    for (uint32_t node = 1; node <= packer->node_count; node++)
        *bucket_of(packer, packer->nodes[node].word) = 0;
    packer->node_count = packer->announced = 0;
    packer->symbol_count = packer->length_count = packer->escape_count = packer->history_count = 0;
    packer->long_lengths.count = packer->events.count = packer->coded_events.count = 0;
    packer->chunk = (struct chunk){0};
}

static void end_chunk(struct zs_packer *packer)
{
    static const uint32_t gap = ZS_MARKER_BIT | ZS_MARKER_GAP << 8;
    const struct chunk *chunk = &packer->chunk;
    struct zs_bytes *out = packer->out;
    uint32_t size = (uint32_t)(out->count - chunk->frame_start - sizeof(struct zs_file_frame));
    if (!out->failed)
        memcpy(out->items + chunk->frame_start + offsetof(struct zs_file_frame, size), &size,
               sizeof size);
    packer->input.words += chunk->taken;
    packer->input.count -= chunk->taken;
    if (chunk->taken == 0) {
        out->count = chunk->frame_start;
        packer->intact = false;
        packer->input.words = &gap;
        packer->input.count = 1;
    }
    reset(packer);
}

static bool admit_ids(struct zs_packer *packer, uint32_t id_count)
{
    size_t known = packer->weight_of_id.count;
    if (id_count <= known)
        return true;
    if (!zs_vec_reserve(&packer->weight_of_id, id_count - known))
        return false;
    const struct zs_stored_path *path = zs_path_store_find(packer->paths, (uint32_t)known);
    for (uint32_t id = (uint32_t)known; id < id_count; id++) {
        if (id == path->first + path->count)
            path = path->next;
        packer->weight_of_id.items[id] = (uint8_t)(id - path->first + 1);
    }
    packer->weight_of_id.count = id_count;
    return true;
}

void zs_packer_begin(struct zs_packer *packer, struct zs_pack_input input, struct zs_bytes *out)
{
    out->failed |= !admit_ids(packer, input.id_count);
    packer->input = input;
    packer->out = out;
    packer->intact = true;
}

bool zs_packer_step(struct zs_packer *packer)
{
    struct chunk *chunk = &packer->chunk;
    if (chunk->stage == SPLIT && (packer->input.count == 0 || packer->out->failed))
        return false;
    if (chunk->stage == SPLIT) {
        begin_chunk(packer);
    } else if (chunk->stage == WORDS) {
        pack_words(packer);
        try_far_copy(packer);
        if (chunk->packed < chunk->count)
            return true;
        begin_frame(packer);
    } else {
        put_stream(packer, chunk->stage);
    }
    if (++chunk->stage == STAGES)
        end_chunk(packer);
    return true;
}

bool zs_packer_end(struct zs_packer *packer)
{
    while (zs_packer_step(packer))
        continue;
    return packer->intact;
}
