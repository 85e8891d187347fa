/* Most words are one of the few that have followed their predecessor before, so each is coded as a
 * rank among those, found by one vector comparison. No step of that loop waits for the one before.
 * Between blocks of such literals the packer looks for a long stretch that it has seen already, as
 * loops and recursion leave them, and passes over that at the speed of a memory comparison. */
#include "trace/pack.h"

#include <emmintrin.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum {
    BLOCK_WORDS = 128, /* literals between searches for a copy */
    WINDOW_WORDS = 16, /* hashed to find one */
    MIN_COPY_WORDS = 96,
    WINDOW_HASH_BITS = 11,
    VECTOR_BYTES = sizeof(__m128i),
    NO_NODE = 0xffff,
    WEIGHT_CALL = 0x80, /* a weight is a record's instructions, or this for ZS_MARKER_ENTER */
};

struct entry {
    uint16_t node; /* 0 until the word appears in this chunk */
    uint8_t weight;
    bool known; /* `weight` is set, which outlasts the chunk */
};

struct node {
    uint32_t word;
    uint32_t values, history; /* how many follow it, and where its previous ones are */
    uint8_t victim;           /* the successor to replace next */
};

struct zs_packer {
    const struct zs_path_store *paths;
    bool memory;
    size_t chunk_words;
    ZSTD_CCtx *zstd;
    struct entry *by_id;
    uint32_t id_count, id_capacity;
    struct zs_bytes layout, copies;

    uint32_t node_count; /* those that have a number */
    uint32_t announced;  /* those that the symbols have introduced */
    uint32_t previous;
    size_t symbol_count, escape_count, history_count, value_bytes;

    struct entry by_marker[ZS_MARKER_WORDS];
    uint32_t windows[1 << WINDOW_HASH_BITS]; /* positions; stale ones merely fail to match */
    /* Only as much of these is touched as a chunk needs. */
    __m128i successors[ZS_CHUNK_MAX_NODES + 1];
    struct node nodes[ZS_CHUNK_MAX_NODES + 1];
    uint8_t symbols[ZS_CHUNK_WORDS + 2 * VECTOR_BYTES]; /* each doubled, until they are paired */
    uint8_t weights[ZS_CHUNK_WORDS + VECTOR_BYTES];
    uint16_t escapes[ZS_CHUNK_WORDS];
    uint32_t records[ZS_CHUNK_WORDS];
    uint64_t history[ZS_CHUNK_MAX_VALUES];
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
    zs_bytes_free(&packer->copies);
    free(packer->by_id);
    free(packer);
}

/* The traced program can write to the words, so what was checked must not be loaded again. */
static inline uint32_t read_once(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

static inline struct entry *entry_of(struct zs_packer *packer, uint32_t word)
{
    if (word < packer->id_count)
        return &packer->by_id[word];
    return zs_word_is_known_marker(word) ? &packer->by_marker[word - ZS_MARKER_BIT] : NULL;
}

static uint8_t weight_of(const struct zs_packer *packer, uint32_t word)
{
    if (zs_word_is_marker(word))
        return zs_word_marker(word) == ZS_MARKER_ENTER ? WEIGHT_CALL : 0;
    return (uint8_t)(word - zs_path_store_find(packer->paths, word)->first + 1);
}

static void clear_node(struct zs_packer *packer, uint32_t node, uint32_t word)
{
    packer->nodes[node] = (struct node){.word = word};
    packer->successors[node] = _mm_set1_epi16((short)NO_NODE);
}

/* False if the chunk has no more numbers. */
static bool add_node(struct zs_packer *packer, uint32_t word, struct entry *entry)
{
    if (packer->node_count == ZS_CHUNK_MAX_NODES)
        return false;
    if (!entry->known)
        *entry = (struct entry){.weight = weight_of(packer, word), .known = true};
    entry->node = (uint16_t)++packer->node_count;
    clear_node(packer, entry->node, word);
    return true;
}

/* Two bits for each successor of `previous` that is `node`. */
static inline unsigned match(const struct zs_packer *packer, size_t previous, uint16_t node)
{
    __m128i equal = _mm_cmpeq_epi16(packer->successors[previous], _mm_set1_epi16((short)node));
    return (unsigned)_mm_movemask_epi8(equal);
}

/* Returns the doubled symbol. */
static uint8_t code_slowly(struct zs_packer *packer, size_t previous, uint16_t node)
{
    unsigned found = match(packer, previous, node);
    if (found)
        return (uint8_t)__builtin_ctz(found);
    size_t victim = packer->nodes[previous].victim++ % ZS_NODE_SUCCESSORS;
    memcpy((uint8_t *)&packer->successors[previous] + victim * sizeof node, &node, sizeof node);
    if (node > packer->announced) {
        packer->announced = node;
        return 2 * ZS_SYMBOL_NEW_NODE;
    }
    packer->escapes[packer->escape_count++] = node;
    return 2 * ZS_SYMBOL_KNOWN_NODE;
}

/* Returns where it stopped, which is `end` unless a word is bad or the nodes have run out. */
static size_t pack_literals(struct zs_packer *packer, const uint32_t *words, size_t at, size_t end)
{
    const struct entry *by_id = packer->by_id;
    const uint32_t id_count = packer->id_count;
    const size_t start = at;
    uint8_t *symbol = packer->symbols + packer->symbol_count;
    size_t previous = packer->previous;
    for (; at < end; at++) {
        uint32_t word = read_once(&words[at]);
        if (__builtin_expect(word < id_count, 1)) {
            uint16_t node = by_id[word].node;
            unsigned found = match(packer, previous, node);
            if (__builtin_expect(found != 0, 1)) {
                packer->weights[at] = by_id[word].weight;
                *symbol++ = (uint8_t)__builtin_ctz(found);
                previous = node;
                continue;
            }
        }
        struct entry *entry = entry_of(packer, word);
        if (!entry || (!entry->node && !add_node(packer, word, entry)))
            break;
        packer->weights[at] = entry->weight;
        *symbol++ = code_slowly(packer, previous, entry->node);
        previous = entry->node;
    }
    packer->previous = (uint32_t)previous;
    packer->symbol_count += at - start;
    return at;
}

static inline __m128i load(const void *bytes)
{
    return _mm_loadu_si128(bytes);
}

static size_t common_words(const uint32_t *a, const uint32_t *b, size_t most)
{
    size_t same = 0;
    for (; same + 16 <= most; same += 16) {
        __m128i differ = _mm_setzero_si128();
#pragma GCC unroll 4
        for (size_t i = same; i < same + 16; i += 4)
            differ = _mm_or_si128(differ, _mm_xor_si128(load(a + i), load(b + i)));
        if (_mm_movemask_epi8(_mm_cmpeq_epi8(differ, _mm_setzero_si128())) != 0xffff)
            break;
    }
    while (same < most && a[same] == b[same])
        same++;
    return same;
}

static uint32_t *window_of(struct zs_packer *packer, const uint32_t *words)
{
    uint64_t pairs[WINDOW_WORDS / 2], hash = 0;
    memcpy(pairs, words, sizeof pairs);
#pragma GCC unroll 8
    for (size_t i = 0; i < ZS_COUNT(pairs); i++)
        hash = (hash << 7 | hash >> 57) + pairs[i];
    return &packer->windows[hash * 0x9e3779b97f4a7c15 >> (64 - WINDOW_HASH_BITS)];
}

struct copy {
    size_t distance, length;
};

/* The word before a copy matches too, so that the copy repeats pairs as well as words. */
static void try_distance(const uint32_t *words, size_t at, size_t count, size_t distance,
                         struct copy *best)
{
    if (distance == 0 || distance >= at)
        return;
    size_t same = common_words(words + at - 1, words + at - 1 - distance, count - at + 1);
    if (same > best->length + 1)
        *best = (struct copy){.distance = distance, .length = same - 1};
}

static struct copy find_copy(struct zs_packer *packer, const uint32_t *words, size_t at,
                             size_t count, size_t last_distance)
{
    struct copy best = {0};
    if (count - at < MIN_COPY_WORDS)
        return best;
    uint32_t *window = window_of(packer, words + at - 1);
    size_t distance = at - *window;
    *window = (uint32_t)at;
    try_distance(words, at, count, distance, &best);
    if (last_distance != distance)
        try_distance(words, at, count, last_distance, &best);
    return best;
}

static bool take_copy(struct zs_packer *packer, const uint32_t *words, size_t at, struct copy copy)
{
    const struct entry *last = entry_of(packer, read_once(&words[at + copy.length - 1]));
    if (!last || !last->node)
        return false;
    packer->previous = last->node;
    zs_repeat_bytes(packer->weights + at, copy.distance, copy.length);
    return true;
}

/* Returns how many of the words it took. */
static size_t pack_words(struct zs_packer *packer, const uint32_t *words, size_t count)
{
    size_t at = 0, literals_from = 0, last_distance = 0;
    while (at < count) {
        size_t end = ZS_MIN(at + BLOCK_WORDS, count);
        at = pack_literals(packer, words, at, end);
        if (at < end)
            break;
        struct copy copy = find_copy(packer, words, at, count, last_distance);
        if (copy.length < MIN_COPY_WORDS || !take_copy(packer, words, at, copy))
            continue;
        zs_bytes_put_number(&packer->copies, at - literals_from);
        zs_bytes_put_number(&packer->copies, copy.distance);
        zs_bytes_put_number(&packer->copies, copy.length);
        last_distance = copy.distance;
        literals_from = at += copy.length;
    }
    return at;
}

static inline uint8_t *put_value(uint8_t *at, uint64_t difference)
{
    uint64_t number = zs_zigzag(difference);
    if (number >> (32 - ZS_VALUE_TAG_BITS)) {
        *at = ZS_VALUE_TAG_FULL;
        memcpy(at + 1, &number, sizeof number);
        return at + ZS_VALUE_MAX_SIZE;
    }
    unsigned tag = (unsigned)(number >= 1 << (8 - ZS_VALUE_TAG_BITS)) +
                   (unsigned)(number >= 1 << (16 - ZS_VALUE_TAG_BITS));
    uint32_t coded = (uint32_t)number << ZS_VALUE_TAG_BITS | tag;
    memcpy(at, &coded, sizeof coded);
    return at + ((size_t)1 << tag);
}

static bool add_node_with_values(struct zs_packer *packer, uint32_t word, struct entry *entry,
                                 size_t words_left)
{
    uint32_t values = zs_word_is_marker(word) ? 0 : zs_path_store_values(packer->paths, word);
    if (2 * (size_t)values >= words_left || !add_node(packer, word, entry))
        return false;
    packer->nodes[entry->node].values = values;
    packer->nodes[entry->node].history = (uint32_t)packer->history_count;
    memset(packer->history + packer->history_count, 0, values * sizeof *packer->history);
    packer->history_count += values;
    return true;
}

/* Moves the records to packer->records, and codes each value against the one that the same record
 * had before. Returns how many words it took. */
static size_t split_values(struct zs_packer *packer, const uint32_t *words, size_t count,
                           size_t *record_count)
{
    const uint32_t *at = words, *end = words + count;
    const uint32_t *enough = words + ZS_MIN(count, packer->chunk_words);
    uint32_t *record = packer->records;
    uint8_t *out = packer->values;
    while (at < enough) {
        uint32_t word = read_once(at);
        struct entry *entry = entry_of(packer, word);
        if (!entry ||
            (!entry->node && !add_node_with_values(packer, word, entry, (size_t)(end - at))))
            break;
        const struct node *node = &packer->nodes[entry->node];
        if (2 * (ptrdiff_t)node->values >= end - at)
            break;
        *record++ = word;
        at++;
        uint64_t *history = packer->history + node->history;
        for (uint32_t left = node->values; left > 0; left--, history++, at += 2) {
            uint64_t value;
            memcpy(&value, at, sizeof value);
            out = put_value(out, value - *history);
            *history = value;
        }
    }
    packer->value_bytes = (size_t)(out - packer->values);
    *record_count = (size_t)(record - packer->records);
    return (size_t)(at - words);
}

static uint32_t sum_halves(__m128i sums)
{
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi64(sums, _mm_srli_si128(sums, 8)));
}

static void add_up_weights(uint8_t *weights, size_t count, struct zs_file_frame *frame)
{
    const __m128i zero = _mm_setzero_si128(), call = _mm_set1_epi8((char)WEIGHT_CALL);
    __m128i all = zero, calls = zero;
    memset(weights + count, 0, VECTOR_BYTES);
    for (size_t i = 0; i < count; i += VECTOR_BYTES) {
        __m128i some = load(weights + i);
        all = _mm_add_epi64(all, _mm_sad_epu8(some, zero));
        calls = _mm_add_epi64(calls, _mm_sad_epu8(_mm_and_si128(some, call), zero));
    }
    frame->instructions = sum_halves(all) - sum_halves(calls);
    frame->calls = sum_halves(calls) / WEIGHT_CALL;
}

/* Turns two doubled symbols, a byte each, into the two halves of the low byte. */
static inline __m128i join_symbols(__m128i pairs)
{
    __m128i joined = _mm_or_si128(_mm_srli_epi16(pairs, 1), _mm_srli_epi16(pairs, 5));
    return _mm_and_si128(joined, _mm_set1_epi16(0xff));
}

/* In place. Returns how many bytes they now take. */
static size_t pair_symbols(uint8_t *symbols, size_t count)
{
    memset(symbols + count, 0, 2 * VECTOR_BYTES);
    for (size_t i = 0; i < count; i += 2 * VECTOR_BYTES) {
        __m128i low = join_symbols(load(symbols + i));
        __m128i high = join_symbols(load(symbols + i + VECTOR_BYTES));
        _mm_storeu_si128((void *)(symbols + i / 2), _mm_packus_epi16(low, high));
    }
    return (count + 1) / 2;
}

static void put_layout(struct zs_packer *packer, size_t count, struct zs_bytes *out)
{
    struct zs_bytes *layout = &packer->layout;
    layout->count = 0;
    zs_bytes_put_number(layout, packer->node_count);
    for (uint32_t node = 1; node <= packer->node_count; node++) {
        uint64_t difference = (uint64_t)packer->nodes[node].word - packer->nodes[node - 1].word;
        zs_bytes_put_number(layout, zs_zigzag(difference));
    }
    zs_bytes_put_number(layout, count);
    zs_bytes_put(layout, packer->copies.items, packer->copies.count);
    out->failed |= layout->failed || packer->copies.failed;
    zs_stream_compress(packer->zstd, layout->items, layout->count, out);
}

static void put_frame(struct zs_packer *packer, uint32_t thread, size_t count, struct zs_bytes *out)
{
    struct zs_file_frame frame = {.thread = thread};
    add_up_weights(packer->weights, count, &frame);
    size_t start = out->count;
    zs_bytes_put(out, &frame, sizeof frame);
    put_layout(packer, count, out);
    zs_stream_compress(packer->zstd, packer->escapes,
                       packer->escape_count * sizeof *packer->escapes, out);
    zs_stream_compress(packer->zstd, packer->symbols,
                       pair_symbols(packer->symbols, packer->symbol_count), out);
    if (packer->memory)
        zs_stream_compress(packer->zstd, packer->values, packer->value_bytes, out);
    if (out->failed)
        return;
    frame.size = (uint32_t)(out->count - start - sizeof frame);
    memcpy(out->items + start, &frame, sizeof frame);
}

static void reset(struct zs_packer *packer)
{
    for (uint32_t node = 1; node <= packer->node_count; node++)
        entry_of(packer, packer->nodes[node].word)->node = 0;
    packer->node_count = packer->announced = packer->previous = 0;
    packer->symbol_count = packer->escape_count = packer->history_count = 0;
    packer->copies.count = 0;
}

/* Returns how many words it took: none if the first is bad. */
static size_t pack_chunk(struct zs_packer *packer, struct zs_pack_input input, struct zs_bytes *out)
{
    size_t taken, count;
    clear_node(packer, 0, 0);
    if (packer->memory) {
        taken = split_values(packer, input.words, input.count, &count);
        pack_words(packer, packer->records, count);
    } else {
        taken = count = pack_words(packer, input.words, ZS_MIN(input.count, packer->chunk_words));
    }
    if (count > 0)
        put_frame(packer, input.thread, count, out);
    reset(packer);
    return taken;
}

/* A new table rather than a longer one leaves the pages of ids that never run untouched. */
static bool admit_ids(struct zs_packer *packer, uint32_t id_count)
{
    if (id_count > packer->id_capacity) {
        free(packer->by_id);
        uint32_t capacity = ZS_MIN(2 * id_count, ZS_TRACE_MAX_IDS);
        packer->by_id = calloc(capacity, sizeof *packer->by_id);
        packer->id_capacity = packer->by_id ? capacity : 0;
    }
    packer->id_count = ZS_MIN(id_count, packer->id_capacity);
    return packer->id_count == id_count;
}

bool zs_packer_pack(struct zs_packer *packer, struct zs_pack_input input, struct zs_bytes *out)
{
    out->failed |= !admit_ids(packer, input.id_count);
    while (input.count > 0 && !out->failed) {
        size_t taken = pack_chunk(packer, input, out);
        if (taken == 0) {
            uint32_t gap = zs_marker_word(ZS_MARKER_GAP, 0);
            input.words = &gap;
            input.count = 1;
            pack_chunk(packer, input, out);
            return false;
        }
        input.words += taken;
        input.count -= taken;
    }
    return true;
}
