/* The first step in packing a chunk: it gives each distinct word a number, its node, and parts the
 * words from their values and from events. It alone reads what the traced program can write to. */
#ifndef ZS_TRACE_NUMBERING_H
#define ZS_TRACE_NUMBERING_H

#include "base/vec.h"
#include "trace/event_stream.h"
#include "trace/format.h"
#include "trace/path.h"

#define ZS_NUMBERING_BUCKETS (1U << 16)
/* The nodes may be read this far past their end, where the first is none that a word has. */
#define ZS_NUMBERING_OVERRUN 32

struct zs_numbered_word {
    uint32_t word;
    uint32_t values : 12, history : 20; /* how many follow it, and where its previous ones are */
    uint16_t next_in_bucket;            /* they form a ring */
    uint8_t weight;                     /* its instructions */
};

/* Holds the latest word with these low bits, so that most need no other memory. */
struct zs_word_bucket {
    uint32_t word; /* with no node, its lowest bit is flipped: then only its weight still holds */
    uint16_t node, weight;
};

/* Only as much of the arrays is touched as a chunk needs. */
struct zs_numbering {
    const struct zs_path_store *paths;
    bool has_values;
    ZS_VEC(uint8_t) weight_of_id; /* 0 until it has come up */
    struct zs_bytes *new_ids;     /* takes each id, in 32 bits, when it does */

    size_t count, value_count; /* of the chunk so far */
    uint32_t node_count, instructions;
    uint32_t history_count;
    ZS_VEC(struct zs_lifted_event) events;
    bool out_of_memory;

    struct zs_word_bucket buckets[ZS_NUMBERING_BUCKETS];
    struct zs_numbered_word words[ZS_CHUNK_MAX_NODES + 1];     /* by node */
    uint16_t nodes[1 + ZS_CHUNK_WORDS + ZS_NUMBERING_OVERRUN]; /* node 0, and then the words' */
    uint64_t history[ZS_CHUNK_MAX_VALUES];
    uint64_t differences[ZS_CHUNK_MAX_VALUES]; /* of each value from the same record's last */
};

/* It must be zeroed. */
void zs_numbering_init(struct zs_numbering *numbering, const struct zs_path_store *paths,
                       bool has_values);
void zs_numbering_free(struct zs_numbering *numbering);

/* Makes the ids below `id_count` known. False when out of memory. */
bool zs_numbering_admit(struct zs_numbering *numbering, uint32_t id_count);
/* Adds to the chunk the items that start among the first `enough` of `count` words, and returns how
 * many words that took. It is fewer at a bad word, or if the nodes run out. */
size_t zs_numbering_add(struct zs_numbering *numbering, const uint32_t *words, size_t enough,
                        size_t count);
/* Forgets some of the chunk. False once it is ready for the next. */
bool zs_numbering_forget(struct zs_numbering *numbering);

#endif
