/* After a word, a program mostly goes on as it did after that word before. So the packer codes one
 * literal word, and then only how long the history repeats what followed it last time, which it
 * finds at the speed of a memory comparison. A literal is coded as a rank among the successors of
 * the word before it. */
#include "trace/pack.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/large.h"
#include "base/util.h"
#include "trace/numbering.h"
#include "trace/vector.h"

enum { WORDS_PER_STEP = 1024, LITERALS_PER_STEP = 128 };
enum { WINDOW_WORDS = 32, WINDOW_HASH_BITS = 11, MIN_FAR_COPY = 256 };

/* The steps of a chunk, in order. The streams that only some chunks have may be nothing to do. */
enum stage { NUMBERS, WORDS, LAYOUT, ESCAPES, SYMBOLS, LENGTHS, VALUES, EVENTS, FORGET, STAGES };

struct chunk {
    enum stage stage;
    size_t taken;  /* of the input */
    size_t packed; /* of the numbered words */
    size_t frame_start;
    uint32_t announced; /* the nodes that the symbols have introduced */
    size_t symbol_count, length_count, escape_count;
};

struct zs_packer {
    struct zs_pack_input input; /* what is left of it */
    struct zs_packed *packed;
    struct chunk chunk;

    size_t chunk_words;
    ZSTD_CCtx *zstd;
    struct zs_stream_habit layout_habit, escape_habit, symbol_habit, length_habit, value_habit;
    struct zs_bytes layout, long_lengths, coded_events;

    uint32_t windows[1 << WINDOW_HASH_BITS]; /* where each ended; stale ones merely fail to match */
    /* Only as much of these is touched as a chunk needs. The first three are by node. */
    __m128i successors[ZS_CHUNK_MAX_NODES + 1];
    uint32_t sources[ZS_CHUNK_MAX_NODES + 1]; /* the word after its latest literal, or 0 */
    uint8_t victims[ZS_CHUNK_MAX_NODES + 1];  /* the successor to replace next */
    uint8_t symbols[ZS_CHUNK_WORDS], lengths[ZS_CHUNK_WORDS];
    uint16_t escapes[ZS_CHUNK_WORDS];
    struct zs_numbering numbering;
    uint8_t values[ZS_CHUNK_MAX_VALUES * ZS_VALUE_MAX_SIZE];
};

struct zs_packer *zs_packer_new(const struct zs_path_store *paths, bool memory, size_t chunk_words)
{
    struct zs_packer *packer = zs_large(calloc(1, sizeof *packer), sizeof *packer);
    if (!packer)
        return NULL;
    zs_numbering_init(&packer->numbering, paths, memory);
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
    zs_numbering_free(&packer->numbering);
    free(packer);
}

/* Numbers some more words. False once the chunk has all that it can take. */
static bool number_words(struct zs_packer *packer)
{
    struct chunk *chunk = &packer->chunk;
    const struct zs_pack_input *input = &packer->input;
    size_t end = ZS_MIN(input->count, packer->chunk_words);
    size_t enough = ZS_MIN(end - chunk->taken, (size_t)WORDS_PER_STEP);
    size_t taken = zs_numbering_add(&packer->numbering, input->words + chunk->taken, enough,
                                    input->count - chunk->taken);
    chunk->taken += taken;
    return taken >= enough && chunk->taken < end;
}

static void clear_nodes(struct zs_packer *packer)
{
    size_t count = packer->numbering.node_count + (size_t)1;
    memset(packer->successors, 0, count * sizeof *packer->successors);
    memset(packer->sources, 0, count * sizeof *packer->sources);
    memset(packer->victims, 0, count);
}

static inline __m128i compare_nodes(const uint16_t *a, const uint16_t *b)
{
    return _mm_cmpeq_epi16(zs_load_vector(a), zs_load_vector(b));
}

/* A bit for each of 16 nodes that is the same in `a` and `b`. */
static inline uint32_t equal_nodes(const uint16_t *a, const uint16_t *b)
{
    return (uint32_t)_mm_movemask_epi8(
        _mm_packs_epi16(compare_nodes(a, b), compare_nodes(a + 8, b + 8)));
}

/* How many nodes at `at` repeat those at `source`, which comes before it. Most answers take one
 * step, and so no branch that is hard to predict. */
static inline size_t common_nodes(const uint16_t *at, const uint16_t *source)
{
    enum { HALF = ZS_NUMBERING_OVERRUN / 2 };
    for (size_t same = 0;; same += ZS_NUMBERING_OVERRUN) {
        uint32_t differ = ~(equal_nodes(at + same, source + same) |
                            equal_nodes(at + same + HALF, source + same + HALF) << HALF);
        if (differ)
            return same + (unsigned)__builtin_ctz(differ);
    }
}

/* Gives `node` a place among the successors of `previous`, and returns the symbol that says so. */
static uint8_t add_successor(struct zs_packer *packer, uint16_t previous, uint16_t node)
{
    struct chunk *chunk = &packer->chunk;
    size_t victim = packer->victims[previous]++ % ZS_NODE_SUCCESSORS;
    memcpy((uint8_t *)&packer->successors[previous] + victim * sizeof node, &node, sizeof node);
    bool is_new = node > chunk->announced;
    chunk->announced += is_new;
    packer->escapes[chunk->escape_count] = node;
    chunk->escape_count += !is_new;
    return is_new ? ZS_SYMBOL_NEW_NODE : ZS_SYMBOL_KNOWN_NODE;
}

static inline uint8_t code_literal(struct zs_packer *packer, uint16_t previous, uint16_t node)
{
    __m128i equal = _mm_cmpeq_epi16(packer->successors[previous], _mm_set1_epi16((short)node));
    unsigned found = (unsigned)_mm_movemask_epi8(equal);
    return found ? (uint8_t)((unsigned)__builtin_ctz(found) / sizeof node)
                 : add_successor(packer, previous, node);
}

static void pack_words(struct zs_packer *packer)
{
    struct chunk *chunk = &packer->chunk;
    const uint16_t *nodes = packer->numbering.nodes + 1, *at = nodes + chunk->packed;
    uint8_t *symbol = packer->symbols + chunk->symbol_count;
    uint8_t *length = packer->lengths + chunk->length_count;
    for (const uint8_t *enough = symbol + LITERALS_PER_STEP; *at && symbol < enough;) {
        uint16_t node = *at;
        *symbol++ = code_literal(packer, at[-1], node);
        size_t source = packer->sources[node];
        packer->sources[node] = (uint32_t)(++at - nodes);
        if (source == 0)
            continue;
        size_t same = common_nodes(at, nodes + source);
        at += same;
        *length++ = (uint8_t)ZS_MIN(same, (size_t)ZS_LONG_LENGTH);
        if (same >= ZS_LONG_LENGTH)
            zs_bytes_put_number(&packer->long_lengths, same - ZS_LONG_LENGTH);
    }
    chunk->packed = (size_t)(at - nodes);
    chunk->symbol_count = (size_t)(symbol - packer->symbols);
    chunk->length_count = (size_t)(length - packer->lengths);
}

/* Copies what followed the latest words when they last came, if that goes on for long. */
static void try_far_copy(struct zs_packer *packer)
{
    struct chunk *chunk = &packer->chunk;
    const uint16_t *nodes = packer->numbering.nodes + 1;
    size_t at = chunk->packed;
    if (at < WINDOW_WORDS)
        return;
    uint64_t hash = XXH3_64bits(nodes + at - WINDOW_WORDS, WINDOW_WORDS * sizeof *nodes);
    uint32_t *window = &packer->windows[hash >> (64 - WINDOW_HASH_BITS)];
    size_t source = *window;
    *window = (uint32_t)at;
    if (source == 0 || source >= at)
        return;
    /* The word before it matches too, so that it repeats pairs as well as words. */
    size_t same = common_nodes(nodes + at - 1, nodes + source - 1);
    if (same <= MIN_FAR_COPY)
        return;
    packer->symbols[chunk->symbol_count++] = ZS_SYMBOL_FAR_COPY;
    zs_bytes_put_number(&packer->long_lengths, at - source);
    zs_bytes_put_number(&packer->long_lengths, same - 1);
    chunk->packed += same - 1;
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

/* Returns their size. */
static size_t put_values(struct zs_packer *packer)
{
    uint8_t *out = packer->values;
    for (size_t i = 0, count = packer->numbering.value_count; i < count; i++)
        out = put_value(out, packer->numbering.differences[i]);
    return (size_t)(out - packer->values);
}

static void put_layout(struct zs_packer *packer, struct zs_bytes *out)
{
    const struct zs_numbering *numbering = &packer->numbering;
    const struct zs_numbered_word *words = numbering->words;
    struct zs_bytes *layout = &packer->layout;
    layout->count = 0;
    zs_bytes_put_number(layout, numbering->node_count);
    uint8_t *at = zs_bytes_reserve(layout, numbering->node_count * (size_t)ZS_NUMBER_MAX_SIZE);
    for (uint32_t node = 1; at && node <= numbering->node_count; node++) {
        at = zs_number_encode(at, zs_zigzag((uint64_t)words[node].word - words[node - 1].word));
        layout->count = (size_t)(at - layout->items);
    }
    zs_bytes_put_number(layout, numbering->count);
    zs_bytes_put(layout, packer->long_lengths.items, packer->long_lengths.count);
    out->failed |= layout->failed || packer->long_lengths.failed;
    zs_stream_compress_like(packer->zstd, &packer->layout_habit, layout->items, layout->count, out);
}

static bool begins_call(uint32_t word)
{
    return (word & ~(uint32_t)UINT8_MAX) == zs_marker_word(ZS_MARKER_ENTER, 0);
}

static uint32_t count_calls(const struct zs_numbering *numbering)
{
    bool has_calls = false;
    for (uint32_t node = 1; node <= numbering->node_count; node++)
        has_calls |= begins_call(numbering->words[node].word);
    uint32_t calls = 0;
    for (size_t i = 1; has_calls && i <= numbering->count; i++)
        calls += begins_call(numbering->words[numbering->nodes[i]].word);
    return calls;
}

static void begin_frame(struct zs_packer *packer)
{
    struct zs_numbering *numbering = &packer->numbering;
    if (numbering->events.count > 0)
        zs_event_stream_write(numbering->events.items, numbering->events.count,
                              &packer->coded_events);
    struct zs_file_frame frame = {.thread = packer->input.thread,
                                  .instructions = numbering->instructions,
                                  .calls = count_calls(numbering)};
    packer->chunk.frame_start = packer->packed->frames.count;
    zs_bytes_put(&packer->packed->frames, &frame, sizeof frame);
    packer->packed->frames.failed |=
        packer->coded_events.failed || numbering->out_of_memory || numbering->new_ids->failed;
}

static void put_stream(struct zs_packer *packer, enum stage stage)
{
    const struct chunk *chunk = &packer->chunk;
    ZSTD_CCtx *zstd = packer->zstd;
    struct zs_bytes *out = &packer->packed->frames;
    if (stage == LAYOUT)
        put_layout(packer, out);
    else if (stage == ESCAPES)
        zs_stream_compress_like(zstd, &packer->escape_habit, packer->escapes,
                                chunk->escape_count * sizeof *packer->escapes, out);
    else if (stage == SYMBOLS)
        zs_stream_compress_like(zstd, &packer->symbol_habit, packer->symbols, chunk->symbol_count,
                                out);
    else if (stage == LENGTHS)
        zs_stream_compress_like(zstd, &packer->length_habit, packer->lengths, chunk->length_count,
                                out);
    else if (stage == VALUES && packer->numbering.has_values)
        zs_stream_compress_like(zstd, &packer->value_habit, packer->values, put_values(packer),
                                out);
    else if (stage == EVENTS && packer->coded_events.count > 0)
        zs_stream_compress(zstd, packer->coded_events.items, packer->coded_events.count, out);
}

static void end_chunk(struct zs_packer *packer)
{
    static const uint32_t gap = ZS_MARKER_BIT | ZS_MARKER_GAP << 8;
    const struct chunk *chunk = &packer->chunk;
    struct zs_bytes *out = &packer->packed->frames;
    uint32_t size = (uint32_t)(out->count - chunk->frame_start - sizeof(struct zs_file_frame));
    if (!out->failed)
        memcpy(out->items + chunk->frame_start + offsetof(struct zs_file_frame, size), &size,
               sizeof size);
    packer->input.words += chunk->taken;
    packer->input.count -= chunk->taken;
    if (chunk->taken == 0) {
        out->count = chunk->frame_start;
        packer->packed->has_gap = true;
        packer->input.words = &gap;
        packer->input.count = 1;
    }
    packer->long_lengths.count = packer->coded_events.count = 0;
    packer->chunk = (struct chunk){0};
}

void zs_packer_begin(struct zs_packer *packer, struct zs_pack_input input, struct zs_packed *packed)
{
    packed->frames.failed |= !zs_numbering_admit(&packer->numbering, input.id_count);
    packer->numbering.new_ids = &packed->new_ids;
    packer->input = input;
    packer->packed = packed;
}

bool zs_packer_step(struct zs_packer *packer)
{
    struct chunk *chunk = &packer->chunk;
    if (chunk->stage == NUMBERS && (packer->input.count == 0 || packer->packed->frames.failed))
        return false;
    if (chunk->stage == NUMBERS) {
        if (number_words(packer))
            return true;
        clear_nodes(packer);
    } else if (chunk->stage == WORDS) {
        pack_words(packer);
        try_far_copy(packer);
        if (chunk->packed < packer->numbering.count)
            return true;
        begin_frame(packer);
    } else if (chunk->stage == FORGET) {
        if (zs_numbering_forget(&packer->numbering))
            return true;
    } else {
        put_stream(packer, chunk->stage);
    }
    if (++chunk->stage == STAGES)
        end_chunk(packer);
    return true;
}

void zs_packer_end(struct zs_packer *packer)
{
    while (zs_packer_step(packer))
        continue;
}
