/* The last stage of writing: puts frames into the file, each chunk after the paths that it uses.
 * One thread at a time uses it. The first failure sticks, in `error`. */
#ifndef ZS_TRACE_OUTPUT_H
#define ZS_TRACE_OUTPUT_H

#include "base/vec.h"
#include "trace/format.h"
#include "trace/path.h"

struct zs_trace_output {
    int fd;
    const char *name;
    struct zs_path_store *paths;
    struct zs_bytes facts; /* whole ones, which go out before the next chunk */
    struct zs_error error;
    uint64_t bytes;

    uint64_t checksum;
    ZS_VEC(uint32_t) spaces; /* by thread: that of its latest chunk in the file */
    struct zs_bytes queued, scratch;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
};

/* Set `fd`, `name` and `paths` and zero the rest first. */
void zs_trace_output_begin(struct zs_trace_output *output);
/* Call after each fact, or run of facts, to keep frames small. */
void zs_trace_output_limit_facts(struct zs_trace_output *output);
/* A chunk's paths must be in the file before it. These put in those of some 32-bit ids, and those
 * that a chunk uses. A `frame` need not be aligned, and its payload follows it. */
void zs_trace_output_define(struct zs_trace_output *output, const struct zs_bytes *ids);
void zs_trace_output_define_for(struct zs_trace_output *output, const uint8_t *frame);
void zs_trace_output_chunk(struct zs_trace_output *output, uint32_t space, const uint8_t *frame);
/* Writes what is queued, facts included. */
void zs_trace_output_flush(struct zs_trace_output *output);
void zs_trace_output_end(struct zs_trace_output *output);
void zs_trace_output_free(struct zs_trace_output *output);

#endif
