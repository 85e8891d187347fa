#include "trace/format.h"

#include <string.h>
#include <xxhash.h>

enum { COMPRESSION_LEVEL = 1 };

uint64_t zs_file_frame_checksum(const struct zs_file_frame *frame, const void *payload,
                                uint64_t previous)
{
    struct zs_file_frame covered = *frame;
    covered.checksum = XXH3_64bits(payload, frame->size);
    return XXH3_64bits_withSeed(&covered, sizeof covered, previous);
}

void zs_stream_compress(ZSTD_CCtx *context, const void *data, size_t size, struct zs_bytes *out)
{
    size_t bound = ZSTD_compressBound(size);
    uint8_t *at = zs_bytes_reserve(out, bound);
    if (!at)
        return;
    size_t written = ZSTD_compressCCtx(context, at, bound, data, size, COMPRESSION_LEVEL);
    if (ZSTD_isError(written))
        out->failed = true;
    else
        out->count += written;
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
