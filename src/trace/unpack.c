#include "trace/unpack.h"

#include <inttypes.h>
#include <string.h>

#include "base/util.h"

enum { LAYOUT, ESCAPES, SYMBOLS, LENGTHS, VALUES, EVENTS };
enum { PREFETCH_NODES = 16 };

struct zs_unpacker *zs_unpacker_new(const struct zs_reader *reader)
{
    struct zs_unpacker *unpacker = calloc(1, sizeof *unpacker);
    if (!unpacker)
        return NULL;
    unpacker->reader = reader;
    unpacker->zstd = ZSTD_createDCtx();
    if (unpacker->zstd)
        return unpacker;
    free(unpacker);
    return NULL;
}

void zs_unpacker_delete(struct zs_unpacker *unpacker)
{
    if (!unpacker)
        return;
    ZSTD_freeDCtx(unpacker->zstd);
    zs_vec_free(&unpacker->copies);
    zs_bytes_free(&unpacker->payload);
    for (size_t i = 0; i < ZS_COUNT(unpacker->streams); i++)
        zs_bytes_free(&unpacker->streams[i]);
    free(unpacker);
}

/* Turns the stored word into the reader's. False if it is no word. */
static bool resolve_node(const struct zs_facts *facts, struct zs_node *node)
{
    if (zs_word_is_known_marker(node->word))
        return true;
    const struct zs_defined_path *path = zs_facts_path_of(facts, node->word);
    if (!path)
        return false;
    node->instructions = node->word - path->stored_first + 1;
    node->word = path->first + node->instructions - 1;
    node->values = facts->info.memory ? facts->plans.items[node->word].values_through : 0;
    return true;
}

static bool take_nodes(struct zs_unpacker *unpacker, struct zs_byte_span *layout)
{
    const struct zs_facts *facts = &unpacker->reader->facts;
    uint32_t count = (uint32_t)zs_span_number(layout, ZS_CHUNK_MAX_NODES), word = 0;
    unpacker->node_count = count;
    unpacker->nodes[0] = (struct zs_node){.word = ZS_WORD_NONE};
    for (uint32_t node = 1; node <= count; node++) {
        word += (uint32_t)zs_unzigzag(zs_span_number(layout, UINT64_MAX));
        unpacker->nodes[node] = (struct zs_node){.word = word};
        __builtin_prefetch(zs_facts_path_hint(facts, word));
    }
    for (uint32_t node = 1; node <= count; node++) {
        uint32_t ahead = unpacker->nodes[ZS_MIN(node + PREFETCH_NODES, count)].word;
        __builtin_prefetch(zs_facts_path_near(facts, ahead));
        if (!resolve_node(facts, &unpacker->nodes[node]))
            return false;
    }
    memset(unpacker->successors, 0, (count + 1) * sizeof *unpacker->successors);
    memset(unpacker->victims, 0, count + 1);
    return !layout->failed;
}

struct decoding {
    struct zs_byte_span layout, escapes, symbols, lengths;
    size_t half_symbols_taken; /* in version 1 */
    uint32_t node, announced;
};

/* The node is 0 if the symbol makes no sense. */
static struct zs_successor add_link(struct zs_unpacker *unpacker, struct decoding *decoding,
                                    uint32_t from, unsigned symbol)
{
    uint16_t to = 0;
    if (symbol == ZS_SYMBOL_NEW_NODE && decoding->announced < unpacker->node_count) {
        to = (uint16_t)++decoding->announced;
    } else if (symbol == ZS_SYMBOL_KNOWN_NODE) {
        const uint8_t *escape = zs_span_take(&decoding->escapes, sizeof to);
        if (escape)
            memcpy(&to, escape, sizeof to);
    }
    if (to == 0 || to > decoding->announced)
        return (struct zs_successor){0};
    struct zs_successor successor = {.node = to, .link = unpacker->link_count++};
    unpacker->links[successor.link] = (struct zs_link){.from = (uint16_t)from, .to = to};
    unpacker->successors[from][unpacker->victims[from]++ % ZS_NODE_SUCCESSORS] = successor;
    return successor;
}

/* False if the symbol makes no sense. */
static inline bool take_literal(struct zs_unpacker *unpacker, struct decoding *decoding,
                                unsigned symbol, size_t at)
{
    struct zs_successor next = symbol < ZS_NODE_SUCCESSORS
                                   ? unpacker->successors[decoding->node][symbol]
                                   : add_link(unpacker, decoding, decoding->node, symbol);
    unpacker->history[at] = next.link;
    decoding->node = next.node;
    return next.node != 0;
}

/* False when out of memory. */
static inline bool take_copy(struct zs_unpacker *unpacker, struct decoding *decoding,
                             struct zs_copy copy)
{
    uint32_t *history = unpacker->history;
    zs_repeat_words(history + copy.at, copy.distance, copy.length);
    decoding->node = unpacker->links[history[copy.at + copy.length - 1]].to;
    if (copy.length > 2 * ZS_SHORT_COPY && !zs_vec_push(&unpacker->copies, copy))
        unpacker->payload.failed = true;
    return !unpacker->payload.failed;
}

/* Returns its length, or 0 if it makes no sense. */
static uint32_t take_far_copy(struct zs_unpacker *unpacker, struct decoding *decoding, uint32_t at)
{
    struct zs_copy copy = {.at = at, .distance = (uint32_t)zs_span_number(&decoding->layout, at)};
    copy.length = (uint32_t)zs_span_number(&decoding->layout, unpacker->word_count - at);
    return copy.distance > 0 && take_copy(unpacker, decoding, copy) ? copy.length : 0;
}

static bool take_history(struct zs_unpacker *unpacker, struct decoding *decoding)
{
    const uint32_t count = unpacker->word_count;
    struct zs_byte_span symbols = decoding->symbols, lengths = decoding->lengths;
    memset(unpacker->sources, 0, (unpacker->node_count + 1) * sizeof *unpacker->sources);
    for (uint32_t at = 0; at < count;) {
        if (symbols.at == symbols.end)
            return false;
        unsigned symbol = *symbols.at++;
        if (symbol == ZS_SYMBOL_FAR_COPY) {
            uint32_t length = take_far_copy(unpacker, decoding, at);
            if (length == 0)
                return false;
            at += length;
            continue;
        }
        if (!take_literal(unpacker, decoding, symbol, at++))
            return false;
        uint32_t source = unpacker->sources[decoding->node];
        unpacker->sources[decoding->node] = at;
        if (source == 0)
            continue;
        if (lengths.at == lengths.end)
            return false;
        struct zs_copy copy = {.at = at, .distance = at - source, .length = *lengths.at++};
        if (copy.length == ZS_LONG_LENGTH)
            copy.length += (uint32_t)zs_span_number(&decoding->layout, ZS_CHUNK_WORDS);
        if (copy.length > count - at || !take_copy(unpacker, decoding, copy))
            return false;
        at += copy.length;
    }
    return true;
}

static bool take_literals_of_version_1(struct zs_unpacker *unpacker, struct decoding *decoding,
                                       size_t at, size_t end)
{
    const uint8_t *symbols = decoding->symbols.at;
    size_t halves = 2 * (size_t)(decoding->symbols.end - symbols);
    if (end - at > halves - decoding->half_symbols_taken)
        return false;
    for (; at < end; at++) {
        size_t half = decoding->half_symbols_taken++;
        if (!take_literal(unpacker, decoding, symbols[half / 2] >> half % 2 * 4 & 0xf, at))
            return false;
    }
    return true;
}

static bool take_history_of_version_1(struct zs_unpacker *unpacker, struct decoding *decoding)
{
    struct zs_byte_span *layout = &decoding->layout;
    uint32_t count = unpacker->word_count, at = 0;
    while (layout->at != layout->end) {
        struct zs_copy copy = {.at = at + (uint32_t)zs_span_number(layout, count - at)};
        copy.distance = (uint32_t)zs_span_number(layout, copy.at);
        copy.length = (uint32_t)zs_span_number(layout, count - copy.at);
        if (copy.distance == 0 || copy.length == 0 ||
            !take_literals_of_version_1(unpacker, decoding, at, copy.at) ||
            !take_copy(unpacker, decoding, copy))
            return false;
        at = copy.at + copy.length;
    }
    return take_literals_of_version_1(unpacker, decoding, at, count);
}

static bool take_words(struct zs_unpacker *unpacker, struct decoding *decoding, bool version_1)
{
    if (!take_nodes(unpacker, &decoding->layout))
        return false;
    unpacker->word_count = (uint32_t)zs_span_number(&decoding->layout, ZS_CHUNK_WORDS);
    unpacker->link_count = 0;
    unpacker->copies.count = 0;
    bool sound = version_1 ? take_history_of_version_1(unpacker, decoding)
                           : take_history(unpacker, decoding);
    return sound && !decoding->layout.failed;
}

/* May read up to 8 bytes past the value. */
static inline const uint8_t *take_value(const uint8_t *at, uint64_t *difference)
{
    unsigned tag = *at & ((1U << ZS_VALUE_TAG_BITS) - 1);
    uint64_t number;
    if (tag == ZS_VALUE_TAG_FULL) {
        memcpy(&number, at + 1, sizeof number);
        *difference = zs_unzigzag(number);
        return at + ZS_VALUE_MAX_SIZE;
    }
    memcpy(&number, at, sizeof number);
    number &= (UINT64_C(1) << (8U << tag)) - 1;
    *difference = zs_unzigzag(number >> ZS_VALUE_TAG_BITS);
    return at + ((size_t)1 << tag);
}

static bool take_values(struct zs_unpacker *unpacker, struct zs_byte_span in)
{
    uint32_t used = 0;
    memset(unpacker->latest_at, 0, (unpacker->node_count + 1) * sizeof *unpacker->latest_at);
    for (size_t i = 0; i < unpacker->word_count; i++) {
        uint16_t node = unpacker->links[unpacker->history[i]].to;
        uint32_t count = unpacker->nodes[node].values, latest = unpacker->latest_at[node];
        if (count > ZS_COUNT(unpacker->values) - used)
            return false;
        unpacker->latest_at[node] = used + 1;
        for (uint32_t k = 0; k < count; k++) {
            uint64_t difference;
            if (in.at >= in.end)
                return false;
            in.at = take_value(in.at, &difference);
            unpacker->values[used++] = (latest ? unpacker->values[latest - 1 + k] : 0) + difference;
        }
    }
    return !in.failed && in.at == in.end;
}

static struct zs_byte_span take_stream(struct zs_unpacker *unpacker, struct zs_byte_span *payload,
                                       size_t index)
{
    struct zs_byte_span stream =
        zs_stream_decompress(unpacker->zstd, payload, &unpacker->streams[index]);
    unpacker->payload.failed |= unpacker->streams[index].failed;
    return stream;
}

static bool unpack(struct zs_unpacker *unpacker, unsigned extras)
{
    bool has_values = unpacker->reader->facts.info.memory;
    bool with_values = has_values && (extras & ZS_UNPACK_VALUES);
    struct zs_byte_span payload = zs_span_of(unpacker->payload.items, unpacker->payload.count);
    bool version_1 = unpacker->reader->facts.info.version == 1;
    struct decoding decoding = {0};
    struct zs_byte_span values = {0};
    decoding.layout = take_stream(unpacker, &payload, LAYOUT);
    decoding.escapes = take_stream(unpacker, &payload, ESCAPES);
    decoding.symbols = take_stream(unpacker, &payload, SYMBOLS);
    if (!version_1)
        decoding.lengths = take_stream(unpacker, &payload, LENGTHS);
    if (with_values)
        values = take_stream(unpacker, &payload, VALUES);
    else if (has_values)
        zs_stream_skip(&payload);
    unpacker->events = (struct zs_byte_span){0};
    if ((extras & ZS_UNPACK_EVENTS) && payload.at != payload.end)
        unpacker->events = take_stream(unpacker, &payload, EVENTS);
    return !payload.failed && take_words(unpacker, &decoding, version_1) &&
           (!with_values || take_values(unpacker, values));
}

int zs_unpacker_load(struct zs_unpacker *unpacker, const struct zs_chunk *chunk, unsigned extras,
                     struct zs_error *error)
{
    ZS_TRY(zs_reader_load(unpacker->reader, chunk->offset, chunk->size, &unpacker->payload, error));
    if (unpack(unpacker, extras))
        return ZS_OK;
    return unpacker->payload.failed ? zs_fail_memory(error)
                                    : zs_unpacker_refuse(unpacker, chunk, error);
}

int zs_unpacker_refuse(const struct zs_unpacker *unpacker, const struct zs_chunk *chunk,
                       struct zs_error *error)
{
    zs_error_set(error, ZS_ERR_FORMAT, "%s is damaged: the chunk at byte %" PRIu64 " is malformed",
                 unpacker->reader->name, chunk->offset - sizeof(struct zs_file_frame));
    zs_error_advise(error, "record it again");
    return ZS_ERR_FORMAT;
}
