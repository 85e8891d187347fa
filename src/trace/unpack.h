/* Decodes one chunk at a time, trusting nothing in it. */
#ifndef ZS_TRACE_UNPACK_H
#define ZS_TRACE_UNPACK_H

#include "trace/file.h"
#include "trace/vector.h"

struct zs_node {
    uint32_t word;         /* in the reader's ids; ZS_WORD_NONE for node 0 */
    uint32_t instructions; /* 0 for a marker */
    uint32_t values;
};

/* One node came after another. The same two may have several links. */
struct zs_link {
    uint16_t from, to;
};

struct zs_copy {
    uint32_t at, distance, length;
};

/* The decoded chunk is good until the next. Only as much of the arrays is touched as it needs. */
struct zs_unpacker {
    const struct zs_reader *reader;
    uint32_t word_count, node_count, link_count;
    ZS_VEC(struct zs_copy) copies; /* long stretches of `history` that repeat what came before */
    struct zs_node nodes[ZS_CHUNK_MAX_NODES + 1];
    struct zs_link links[ZS_CHUNK_WORDS];
    uint32_t history[ZS_CHUNK_WORDS + ZS_SHORT_COPY]; /* the link that led to each word */
    uint64_t values[ZS_CHUNK_MAX_VALUES];
    struct zs_byte_span events; /* see trace/event_stream.h */

    ZSTD_DCtx *zstd;
    struct zs_bytes payload, streams[6];
    struct zs_successor {
        uint32_t node, link;
    } successors[ZS_CHUNK_MAX_NODES + 1][ZS_NODE_SUCCESSORS];
    uint8_t victims[ZS_CHUNK_MAX_NODES + 1];
    uint32_t sources[ZS_CHUNK_MAX_NODES + 1];   /* the word after each node's latest literal */
    uint32_t latest_at[ZS_CHUNK_MAX_NODES + 1]; /* where each node's latest values start, plus 1 */
};

/* NULL when out of memory. */
struct zs_unpacker *zs_unpacker_new(const struct zs_reader *reader);
void zs_unpacker_delete(struct zs_unpacker *unpacker);

/* What to decode besides the words, where a chunk has it. */
enum { ZS_UNPACK_VALUES = 1 << 0, ZS_UNPACK_EVENTS = 1 << 1 };

int zs_unpacker_load(struct zs_unpacker *unpacker, const struct zs_chunk *chunk, unsigned extras,
                     struct zs_error *error);
/* For a chunk that passed its checksum and yet contradicts itself. */
int zs_unpacker_refuse(const struct zs_unpacker *unpacker, const struct zs_chunk *chunk,
                       struct zs_error *error);

static inline const struct zs_node *zs_unpacker_node_at(const struct zs_unpacker *unpacker,
                                                        size_t index)
{
    return &unpacker->nodes[unpacker->links[unpacker->history[index]].to];
}

#endif
