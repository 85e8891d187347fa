/* Trace files, through the reader and into a view. Checksums are repaired first, and half of the
 * mutations are made inside a compressed stream, so that they reach the decoders behind both. */
#include <string.h>

#include "fuzz/input.h"
#include "trace/format.h"

enum { MAX_STREAM_SIZE = 1 << 16 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* The frame at `at`, if its payload is there too. */
static bool frame_at(const uint8_t *data, size_t size, size_t at, struct zs_file_frame *frame)
{
    if (at + sizeof *frame > size)
        return false;
    memcpy(frame, data + at, sizeof *frame);
    return frame->size <= size - at - sizeof *frame;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *repaired = malloc(size + 1);
    memcpy(repaired, data, size);
    struct zs_file_frame frame = {0};
    struct zs_file_header header = {0};
    if (size >= sizeof header)
        memcpy(&header, data, sizeof header);
    uint64_t checksum = header.version;
    for (size_t at = sizeof(struct zs_file_header); frame_at(data, size, at, &frame);
         at += sizeof frame + frame.size) {
        checksum = frame.checksum =
            zs_file_frame_checksum(&frame, data + at + sizeof frame, checksum);
        memcpy(repaired + at, &frame, sizeof frame);
    }
    fuzz_report(repaired, size, ZS_INPUT_TRACE, checksum);
    free(repaired);
    return 0;
}

/* Returns the file's new size, or 0 if no stream starts at `stream`, or the new one does not fit.
 */
static size_t mutate_stream(uint8_t *data, size_t size, size_t max_size, size_t stream)
{
    static uint8_t plain[MAX_STREAM_SIZE], packed[ZSTD_COMPRESSBOUND(MAX_STREAM_SIZE)];
    struct zs_file_frame frame;
    size_t at = sizeof(struct zs_file_header);
    while (frame_at(data, size, at, &frame) && at + sizeof frame + frame.size <= stream)
        at += sizeof frame + frame.size;
    size_t old_size = ZSTD_findFrameCompressedSize(data + stream, size - stream);
    if (!frame_at(data, size, at, &frame) || ZSTD_isError(old_size))
        return 0;
    size_t length = ZSTD_decompress(plain, sizeof plain, data + stream, old_size);
    if (ZSTD_isError(length))
        return 0;
    size_t new_size = ZSTD_compress(packed, sizeof packed, plain,
                                    LLVMFuzzerMutate(plain, length, sizeof plain), 1);
    if (size - old_size + new_size > max_size)
        return 0;
    memmove(data + stream + new_size, data + stream + old_size, size - stream - old_size);
    memcpy(data + stream, packed, new_size);
    frame.size += (uint32_t)(new_size - old_size);
    memcpy(data + at, &frame, sizeof frame);
    return size - old_size + new_size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    const uint32_t magic = ZSTD_MAGICNUMBER;
    size_t from = size ? seed / 2 % size : 0;
    const uint8_t *stream = memmem(data + from, size - from, &magic, sizeof magic);
    stream = stream ? stream : memmem(data, size, &magic, sizeof magic);
    size_t mutated =
        stream && seed % 2 ? mutate_stream(data, size, max_size, (size_t)(stream - data)) : 0;
    return mutated ? mutated : LLVMFuzzerMutate(data, size, max_size);
}
