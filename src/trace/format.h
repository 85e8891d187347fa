/* The layout of a trace file, which docs/trace-format.md describes. */
#ifndef ZS_TRACE_FORMAT_H
#define ZS_TRACE_FORMAT_H

#include <zstd.h>

#include "code/access.h"
#include "trace/bytes.h"
#include "trace/types.h"

#define ZS_FORMAT_VERSION 2
#define ZS_FORMAT_OLDEST_VERSION 1

struct zs_file_header {
    char magic[ZS_TRACE_MAGIC_SIZE];
    uint32_t version;
};

/* What a frame holds, if it is not a chunk of the thread with that number. */
#define ZS_FRAME_FACTS UINT32_C(0xfffffffe)
#define ZS_FRAME_END UINT32_C(0xffffffff)

/* Of a frame's payload, and of any stream once decompressed. */
#define ZS_FRAME_MAX_SIZE ((size_t)64 << 20)

struct zs_file_frame {
    uint64_t checksum;
    uint32_t size; /* of the payload, which follows */
    uint32_t thread;
    uint32_t instructions, calls;
};

/* Covers the rest of the frame and, through `previous`, every frame before it. */
uint64_t zs_file_frame_checksum(const struct zs_file_frame *frame, const void *payload,
                                uint64_t previous);

enum zs_fact {
    ZS_FACT_BEGIN = 0,
    ZS_FACT_MODULE = 1,
    ZS_FACT_THREAD = 2,
    ZS_FACT_PATH = 3,
    ZS_FACT_SYMBOL = 4,
    ZS_FACT_REASON = 5,
    ZS_FACT_CRASH = 6,
    ZS_FACT_EXIT = 7,
    ZS_FACT_DROPPED = 8,
    ZS_FACT_LOAD = 9,
    ZS_FACT_SPACE = 10,
    ZS_FACT_THREAD_NAME = 11,
    ZS_FACT_ANNOTATION = 12,
    ZS_FACT_FAULT = 13,
};

/* A fact's fields go between these two. The first returns what the second takes. */
size_t zs_fact_open(struct zs_bytes *out, enum zs_fact kind);
void zs_fact_close(struct zs_bytes *out, size_t start);
/* A whole fact of numbers alone. */
void zs_fact_put(struct zs_bytes *out, enum zs_fact kind, const uint64_t *numbers, size_t count);

/* Words of a thread's history in one chunk, values included; the last item may overshoot. */
#define ZS_CHUNK_WORDS ((size_t)1 << 18)
#define ZS_RECORD_MAX_VALUES (ZS_PLAN_MAX_INSNS * ZS_INSN_MAX_VALUES)
#define ZS_CHUNK_MAX_VALUES (ZS_CHUNK_WORDS / 2 + ZS_RECORD_MAX_VALUES)

/* A chunk numbers its distinct words from 1, as they first appear. Node 0 is its start. */
#define ZS_CHUNK_MAX_NODES 0xfffe
#define ZS_NODE_SUCCESSORS 8

/* The symbols below these are ranks among the previous node's successors. */
enum { ZS_SYMBOL_KNOWN_NODE = ZS_NODE_SUCCESSORS, ZS_SYMBOL_NEW_NODE, ZS_SYMBOL_FAR_COPY };

/* The layout has the rest of a copy's length from here on. */
enum { ZS_LONG_LENGTH = 255 };

/* The low bits of a coded value say how many bytes it has: 1, 2, 4, or 8 after this one. */
enum { ZS_VALUE_TAG_BITS = 2, ZS_VALUE_TAG_FULL = 3, ZS_VALUE_MAX_SIZE = 9 };

#define ZS_MARKER_WORDS ((ZS_MARKER_GAP + 1) << 8)

static inline bool zs_word_is_known_marker(uint32_t word)
{
    return word - ZS_MARKER_BIT < ZS_MARKER_WORDS;
}

/* A stream is one zstd frame. Appends it to `out`, to which a failure sticks. */
void zs_stream_compress(ZSTD_CCtx *context, const void *data, size_t size, struct zs_bytes *out);
/* What the earlier streams of one kind were like. A zeroed one knows nothing yet. */
struct zs_stream_habit {
    unsigned streams;
    bool is_noise;
};

/* The same, but it skips the search for matches while trials show that it gains little. */
void zs_stream_compress_like(ZSTD_CCtx *context, struct zs_stream_habit *habit, const void *data,
                             size_t size, struct zs_bytes *out);

/* Takes one from `in` and replaces the contents of `out`, which can be read 8 bytes past its end.
 * Returns a span over them, failed if either argument has failed. */
struct zs_byte_span zs_stream_decompress(ZSTD_DCtx *context, struct zs_byte_span *in,
                                         struct zs_bytes *out);
/* Passes over one without decompressing it. */
void zs_stream_skip(struct zs_byte_span *in);

#endif
