/* Packs a thread's words into chunks. A packer belongs to one thread at a time. */
#ifndef ZS_TRACE_PACK_H
#define ZS_TRACE_PACK_H

#include "trace/format.h"
#include "trace/path.h"

struct zs_pack_input {
    const uint32_t *words; /* may change meanwhile, which spoils the chunk and nothing else */
    size_t count;
    uint32_t thread, space;
    uint32_t id_count; /* of the store when the words were handed over; never less than before */
};

/* Lack of memory sticks to `frames`. */
struct zs_packed {
    struct zs_bytes frames;  /* whole ones, still without checksums */
    struct zs_bytes new_ids; /* those that no earlier frame of this packer has, in 32 bits each */
    bool has_gap;            /* a word made no sense, and ZS_MARKER_GAP stands for the rest */
};

struct zs_packer;

/* A chunk takes up to `chunk_words`, at most ZS_CHUNK_WORDS. NULL when out of memory. */
struct zs_packer *zs_packer_new(const struct zs_path_store *paths, bool memory, size_t chunk_words);
void zs_packer_delete(struct zs_packer *packer);

/* From here to zs_packer_end(), it adds to `packed`. */
void zs_packer_begin(struct zs_packer *packer, struct zs_pack_input input,
                     struct zs_packed *packed);
/* Does some microseconds of the work. False if none was left. */
bool zs_packer_step(struct zs_packer *packer);
/* Does all that is left. */
void zs_packer_end(struct zs_packer *packer);

#endif
