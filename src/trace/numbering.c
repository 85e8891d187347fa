#include "trace/numbering.h"

#include <string.h>

#include "base/util.h"

/* The words are in another core's cache. */
enum { PREFETCH_WORDS = 256, WORDS_PER_LINE = 16 };
enum { NODES_PER_STEP = 512 };

_Static_assert(ZS_RECORD_MAX_VALUES < 1 << 12 && ZS_CHUNK_MAX_VALUES < 1 << 20, "they fit a node");

void zs_numbering_init(struct zs_numbering *numbering, const struct zs_path_store *paths,
                       bool has_values)
{
    numbering->paths = paths;
    numbering->has_values = has_values;
    numbering->buckets[0].word = 1;
}

void zs_numbering_free(struct zs_numbering *numbering)
{
    zs_vec_free(&numbering->weight_of_id);
    zs_vec_free(&numbering->events);
}

bool zs_numbering_admit(struct zs_numbering *numbering, uint32_t id_count)
{
    size_t known = numbering->weight_of_id.count;
    if (id_count <= known)
        return true;
    if (!zs_vec_reserve(&numbering->weight_of_id, id_count - known))
        return false;
    memset(numbering->weight_of_id.items + known, 0, id_count - known);
    numbering->weight_of_id.count = id_count;
    return true;
}

/* The traced program can write to the words, so what was checked must not be loaded again. */
static inline uint32_t read_once(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

static inline struct zs_word_bucket *bucket_of(struct zs_numbering *numbering, uint32_t word)
{
    return &numbering->buckets[word % ZS_NUMBERING_BUCKETS];
}

static uint16_t find_in_ring(const struct zs_numbering *numbering, uint16_t first, uint32_t word)
{
    uint16_t node = first;
    while (node && numbering->words[node].word != word) {
        node = numbering->words[node].next_in_bucket;
        if (node == first)
            return 0;
    }
    return node;
}

static uint8_t weight_of(struct zs_numbering *numbering, uint32_t id)
{
    uint8_t *weight = &numbering->weight_of_id.items[id];
    if (*weight == 0) {
        *weight = (uint8_t)(id - zs_path_store_find(numbering->paths, id)->first + 1);
        zs_bytes_put(numbering->new_ids, &id, sizeof id);
    }
    return *weight;
}

/* 0 if the word is bad, its values are not all there, or the chunk has no more numbers. */
static uint16_t add_node(struct zs_numbering *numbering, uint32_t word, size_t words_left)
{
    const struct zs_word_bucket *bucket = bucket_of(numbering, word);
    bool is_record = word < numbering->weight_of_id.count;
    uint32_t values =
        is_record && numbering->has_values ? zs_path_store_values(numbering->paths, word) : 0;
    if (numbering->node_count == ZS_CHUNK_MAX_NODES || 2 * (size_t)values >= words_left ||
        !(is_record || zs_word_is_known_marker(word)))
        return 0;
    uint16_t node = (uint16_t)++numbering->node_count;
    struct zs_numbered_word *added = &numbering->words[node];
    *added = (struct zs_numbered_word){.word = word,
                                       .values = values & 0xfff,
                                       .history = numbering->history_count & 0xfffff,
                                       .next_in_bucket = node};
    if (bucket->word == (word ^ 1) && bucket->weight)
        added->weight = (uint8_t)bucket->weight;
    else if (is_record)
        added->weight = weight_of(numbering, word);
    if (bucket->node) {
        added->next_in_bucket = numbering->words[bucket->node].next_in_bucket;
        numbering->words[bucket->node].next_in_bucket = node;
    }
    for (; values > 0; values--)
        numbering->history[numbering->history_count++] = 0;
    return node;
}

/* Has the word's bucket hold it. False where add_node() fails. */
static bool bring_in(struct zs_numbering *numbering, uint32_t word, size_t words_left)
{
    struct zs_word_bucket *bucket = bucket_of(numbering, word);
    uint16_t node = find_in_ring(numbering, bucket->node, word);
    if (!node)
        node = add_node(numbering, word, words_left);
    if (node)
        *bucket = (struct zs_word_bucket){word, node, numbering->words[node].weight};
    return node;
}

/* Returns how many of a cache line's worth it took. */
static inline size_t take_line(struct zs_numbering *numbering, const uint32_t *words,
                               uint16_t *nodes, uint32_t *instructions)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < WORDS_PER_LINE; i++) {
        uint32_t word = read_once(words + i);
        const struct zs_word_bucket *bucket = bucket_of(numbering, word);
        if (__builtin_expect(bucket->word != word, 0))
            return i;
        nodes[i] = bucket->node;
        *instructions += bucket->weight;
    }
    return WORDS_PER_LINE;
}

/* This and take_with_values() take words for as long as their buckets hold them. */
static size_t take_plain(struct zs_numbering *numbering, const uint32_t *words, size_t enough)
{
    uint16_t *nodes = numbering->nodes + 1 + numbering->count;
    uint32_t instructions = 0;
    size_t at = 0;
    for (size_t taken = WORDS_PER_LINE; taken == WORDS_PER_LINE && at + taken <= enough;
         at += taken) {
        __builtin_prefetch(words + at + PREFETCH_WORDS);
        taken = take_line(numbering, words + at, nodes + at, &instructions);
    }
    numbering->count += at;
    numbering->instructions += instructions;
    return at;
}

static inline const uint32_t *take_record(struct zs_numbering *numbering,
                                          const struct zs_word_bucket *bucket,
                                          const uint32_t *values)
{
    const struct zs_numbered_word *known = &numbering->words[bucket->node];
    uint64_t *history = numbering->history + known->history;
    uint64_t *difference = numbering->differences + numbering->value_count;
    numbering->nodes[++numbering->count] = bucket->node;
    numbering->instructions += bucket->weight;
    numbering->value_count += known->values;
    for (uint32_t left = known->values; left > 0; left--, history++, values += 2) {
        uint64_t value;
        memcpy(&value, values, sizeof value);
        *difference++ = value - *history;
        *history = value;
    }
    return values;
}

static size_t take_with_values(struct zs_numbering *numbering, const uint32_t *words, size_t enough,
                               size_t count)
{
    enum { RECORD_MAX_WORDS = 1 + 2 * ZS_RECORD_MAX_VALUES };
    const uint32_t *at = words;
    const uint32_t *end = words + ZS_MIN(enough, count - ZS_MIN(count, (size_t)RECORD_MAX_WORDS));
    while (at < end) {
        uint32_t word = read_once(at);
        const struct zs_word_bucket *bucket = bucket_of(numbering, word);
        if (bucket->word != word)
            break;
        __builtin_prefetch(at + PREFETCH_WORDS);
        at = take_record(numbering, bucket, at + 1);
    }
    return (size_t)(at - words);
}

/* Returns how many words the item at `words` takes, or 0 if there is no whole one. */
static size_t take_any(struct zs_numbering *numbering, const uint32_t *words, size_t count)
{
    uint32_t word = read_once(words);
    if (zs_word_is_event(word)) {
        struct zs_lifted_event event = {.words_before = (uint32_t)numbering->count,
                                        .instructions_before = numbering->instructions,
                                        .header = word,
                                        .values = words + 1};
        if (zs_word_event_size(word) > count)
            return 0;
        numbering->out_of_memory |= !zs_vec_push(&numbering->events, event);
        return zs_word_event_size(word);
    }
    const struct zs_word_bucket *bucket = bucket_of(numbering, word);
    if (!bring_in(numbering, word, count) ||
        2 * (size_t)numbering->words[bucket->node].values >= count)
        return 0;
    return (size_t)(take_record(numbering, bucket, words + 1) - words);
}

size_t zs_numbering_add(struct zs_numbering *numbering, const uint32_t *words, size_t enough,
                        size_t count)
{
    size_t at = 0;
    for (size_t size = 1; at < enough && size > 0; at += size) {
        at += numbering->has_values
                  ? take_with_values(numbering, words + at, enough - at, count - at)
                  : take_plain(numbering, words + at, enough - at);
        size = at < enough ? take_any(numbering, words + at, count - at) : 0;
    }
    numbering->nodes[1 + numbering->count] = 0;
    return at;
}

bool zs_numbering_forget(struct zs_numbering *numbering)
{
    for (size_t i = 0; i < NODES_PER_STEP && numbering->node_count > 0; i++) {
        const struct zs_numbered_word *known = &numbering->words[numbering->node_count--];
        *bucket_of(numbering, known->word) =
            (struct zs_word_bucket){.word = known->word ^ 1, .weight = known->weight};
    }
    numbering->count = numbering->value_count = numbering->events.count = 0;
    numbering->instructions = numbering->history_count = 0;
    return numbering->node_count > 0;
}
