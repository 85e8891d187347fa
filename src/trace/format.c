#define ZSTD_STATIC_LINKING_ONLY /* for the name of one parameter */
#include "trace/format.h"

#include <string.h>
#include <xxhash.h>

enum {
    LEVEL_WITH_MATCHES = 1,
    LEVEL_FOR_NOISE = -100000, /* looks for next to no matches, which leaves Huffman coding */
    ALWAYS_CODE_LITERALS = 1,
    MIN_MATCH = 7, /* ranks have so few values that shorter ones turn up by chance */
    TRIAL_MIN_BYTES = 2 << 10,
    TRIAL_INTERVAL = 16,
    TOLERATED_PERCENT = 40, /* of growth, for twice the speed */
};

uint64_t zs_file_frame_checksum(const struct zs_file_frame *frame, const void *payload,
                                uint64_t previous)
{
    struct zs_file_frame covered = *frame;
    covered.checksum = XXH3_64bits(payload, frame->size);
    return XXH3_64bits_withSeed(&covered, sizeof covered, previous);
}

size_t zs_fact_open(struct zs_bytes *out, enum zs_fact kind)
{
    zs_bytes_put_number(out, kind);
    return out->count;
}

void zs_fact_close(struct zs_bytes *out, size_t start)
{
    uint8_t length[ZS_NUMBER_MAX_SIZE];
    size_t fields = out->count - start;
    size_t size = (size_t)(zs_number_encode(length, fields) - length);
    if (!zs_bytes_reserve(out, size))
        return;
    memmove(out->items + start + size, out->items + start, fields);
    memcpy(out->items + start, length, size);
    out->count += size;
}

void zs_fact_put(struct zs_bytes *out, enum zs_fact kind, const uint64_t *numbers, size_t count)
{
    size_t start = zs_fact_open(out, kind);
    for (size_t i = 0; i < count; i++)
        zs_bytes_put_number(out, numbers[i]);
    zs_fact_close(out, start);
}

/* Appends the stream, and returns its size. */
static size_t compress(ZSTD_CCtx *context, int level, const void *data, size_t size,
                       struct zs_bytes *out)
{
    size_t bound = ZSTD_compressBound(size);
    uint8_t *at = zs_bytes_reserve(out, bound);
    if (!at)
        return 0;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, MIN_MATCH);
    ZSTD_CCtx_setParameter(context, ZSTD_c_literalCompressionMode, ALWAYS_CODE_LITERALS);
    size_t written = ZSTD_compress2(context, at, bound, data, size);
    out->failed |= ZSTD_isError(written);
    written = out->failed ? 0 : written;
    out->count += written;
    return written;
}

void zs_stream_compress(ZSTD_CCtx *context, const void *data, size_t size, struct zs_bytes *out)
{
    compress(context, LEVEL_WITH_MATCHES, data, size, out);
}

void zs_stream_compress_like(ZSTD_CCtx *context, struct zs_stream_habit *habit, const void *data,
                             size_t size, struct zs_bytes *out)
{
    bool large = size >= TRIAL_MIN_BYTES;
    if (!large || habit->streams++ % TRIAL_INTERVAL != 0) {
        compress(context, large && habit->is_noise ? LEVEL_FOR_NOISE : LEVEL_WITH_MATCHES, data,
                 size, out);
        return;
    }
    size_t plain = compress(context, LEVEL_FOR_NOISE, data, size, out);
    out->count -= plain;
    size_t matched = compress(context, LEVEL_WITH_MATCHES, data, size, out);
    habit->is_noise = plain * 100 <= matched * (100 + TOLERATED_PERCENT);
}

static bool decompress(ZSTD_DCtx *context, struct zs_byte_span *in, struct zs_bytes *out)
{
    size_t left = (size_t)(in->end - in->at);
    size_t stored = ZSTD_findFrameCompressedSize(in->at, left);
    unsigned long long size = ZSTD_getFrameContentSize(in->at, left);
    if (ZSTD_isError(stored) || size > ZS_FRAME_MAX_SIZE)
        return false;
    uint8_t *at = zs_bytes_reserve(out, size + sizeof(uint64_t));
    if (!at || ZSTD_decompressDCtx(context, at, size, zs_span_take(in, stored), stored) != size)
        return false;
    memset(at + size, 0, sizeof(uint64_t));
    out->count = size;
    return true;
}

struct zs_byte_span zs_stream_decompress(ZSTD_DCtx *context, struct zs_byte_span *in,
                                         struct zs_bytes *out)
{
    out->count = 0;
    if (!in->failed && decompress(context, in, out))
        return zs_span_of(out->items, out->count);
    zs_span_fail(in);
    return (struct zs_byte_span){.failed = true};
}

void zs_stream_skip(struct zs_byte_span *in)
{
    size_t stored = ZSTD_findFrameCompressedSize(in->at, (size_t)(in->end - in->at));
    if (ZSTD_isError(stored))
        zs_span_fail(in);
    else
        zs_span_take(in, stored);
}
