/* The inside of a reader, for the code that decodes its chunks. */
#ifndef ZS_TRACE_FILE_H
#define ZS_TRACE_FILE_H

#include "trace/facts.h"

struct zs_chunk {
    uint64_t offset;   /* of its payload in the file */
    uint64_t position; /* of its first instruction in its thread */
    uint32_t size, instructions;
    uint32_t space;
};

struct zs_chunk_list {
    struct zs_chunk *items;
    size_t count, capacity;
};

struct zs_reader {
    int fd;
    char *name;
    struct zs_facts facts;
    ZS_VEC(struct zs_chunk_list) chunks; /* by thread */
};

/* Replaces the contents of `out`. */
int zs_reader_load(const struct zs_reader *reader, uint64_t offset, size_t size,
                   struct zs_bytes *out, struct zs_error *error);

/* The index of the last chunk that starts before `position`, or 0. */
size_t zs_chunk_list_find(const struct zs_chunk_list *list, uint64_t position);

#endif
