#include "perf/input.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "base/util.h"

enum {
    WINDOW_SIZE = 256 << 10,
    /* Even samples with stack dumps that are mostly zeros stay far below this ratio. */
    MAX_COMPRESSION = 2000,
    FREE_UNPACKED_BYTES = 64 << 20,
};

int zs_perf_input_read(int fd, uint64_t position, void *bytes, size_t size, struct zs_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(position + done));
        if (got < 0 && errno != EINTR)
            return zs_fail_errno(error, "cannot read byte %" PRIu64, position + done);
        if (got == 0)
            return zs_fail(error, ZS_ERR_FORMAT, "the file ends early, at byte %" PRIu64,
                           position + done);
        done += (size_t)ZS_MAX(got, 0);
    }
    return ZS_OK;
}

int zs_perf_input_init(struct zs_perf_input *input, int fd, uint64_t start, uint64_t end,
                       struct zs_error *error)
{
    *input = (struct zs_perf_input){.fd = fd, .next = start, .end = end};
    input->stored.bytes = malloc(WINDOW_SIZE);
    input->unpacked.bytes = malloc(WINDOW_SIZE);
    return input->stored.bytes && input->unpacked.bytes ? ZS_OK : zs_fail_memory(error);
}

void zs_perf_input_free(struct zs_perf_input *input)
{
    free(input->stored.bytes);
    free(input->unpacked.bytes);
    ZSTD_freeDCtx(input->zstd);
}

static size_t waiting(const struct zs_perf_input_window *window)
{
    return window->filled - window->at;
}

static void slide(struct zs_perf_input_window *window)
{
    memmove(window->bytes, window->bytes + window->at, waiting(window));
    window->filled -= window->at;
    window->at = 0;
}

/* 1 if a whole record was waiting in the window, 0 if not. */
static inline int take(struct zs_perf_input_window *window, uint64_t position,
                       struct zs_record *record, struct zs_error *error)
{
    if (waiting(window) < ZS_RECORD_HEADER_SIZE)
        return 0;
    *record = zs_record_at(window->bytes + window->at);
    if (record->size < ZS_RECORD_HEADER_SIZE)
        return zs_fail(error, ZS_ERR_FORMAT, "damaged at byte %" PRIu64 ": the record's size is %u",
                       position, record->size);
    if (record->size > waiting(window))
        return 0;
    window->at += record->size;
    return 1;
}

/* Some records are followed by a payload that their size leaves out. */
static void skip_payload(struct zs_perf_input *input, const struct zs_record *record)
{
    struct zs_scan body = zs_record_body(record);
    uint64_t size = record->type == ZS_RECORD_AUXTRACE ? zs_scan_u64(&body) : zs_scan_u32(&body);
    input->stored.at += ZS_MIN(size, waiting(&input->stored));
    input->next += ZS_MIN(size, input->end - input->next + 1);
}

static int next_stored(struct zs_perf_input *input, struct zs_record *record,
                       struct zs_error *error)
{
    struct zs_perf_input_window *window = &input->stored;
    int got;
    while ((got = take(window, input->next, record, error)) == 0) {
        uint64_t unread = input->next + waiting(window);
        if (unread >= input->end)
            return 0;
        slide(window);
        size_t size = ZS_MIN(WINDOW_SIZE - window->filled, input->end - unread);
        ZS_TRY(zs_perf_input_read(input->fd, unread, window->bytes + window->filled, size, error));
        window->filled += size;
    }
    if (got < 0)
        return got;
    input->position = input->next;
    input->next += record->size;
    if (record->type == ZS_RECORD_AUXTRACE || record->type == ZS_RECORD_TRACING_DATA)
        skip_payload(input, record);
    return 1;
}

static int begin_unpacking(struct zs_perf_input *input, const struct zs_record *record,
                           struct zs_error *error)
{
    /* All the compressed records of a file continue one stream. */
    if (!input->zstd && !(input->zstd = ZSTD_createDCtx()))
        return zs_fail_memory(error);
    input->packed = zs_record_body(record);
    if (record->type == ZS_RECORD_COMPRESSED2) {
        uint64_t size = zs_scan_u64(&input->packed);
        if (size > input->packed.left)
            return zs_fail(error, ZS_ERR_FORMAT,
                           "the compressed record at byte %" PRIu64 " claims %" PRIu64
                           " bytes and holds %zu",
                           input->position, size, input->packed.left);
        input->packed.left = size;
    }
    input->packed_bytes += input->packed.left;
    input->compressed = input->unpacking = true;
    return ZS_OK;
}

static int unpack_more(struct zs_perf_input *input, struct zs_error *error)
{
    slide(&input->unpacked);
    ZSTD_inBuffer in = {input->packed.at, input->packed.left, 0};
    ZSTD_outBuffer out = {input->unpacked.bytes, WINDOW_SIZE, input->unpacked.filled};
    size_t code = ZSTD_decompressStream(input->zstd, &out, &in);
    if (ZSTD_isError(code))
        return zs_fail(error, ZS_ERR_FORMAT, "cannot unpack the record at byte %" PRIu64 ": %s",
                       input->position, ZSTD_getErrorName(code));
    zs_scan_take(&input->packed, in.pos, 1);
    input->unpacked_bytes += out.pos - input->unpacked.filled;
    input->unpacked.filled = out.pos;
    input->unpacking = input->packed.left || out.pos == out.size;
    if (input->unpacked_bytes > FREE_UNPACKED_BYTES + input->packed_bytes * MAX_COMPRESSION)
        return zs_fail(error, ZS_ERR_LIMIT,
                       "the records up to byte %" PRIu64 " unpack to over %d times their size",
                       input->position, MAX_COMPRESSION);
    return ZS_OK;
}

int zs_perf_input_next(struct zs_perf_input *input, struct zs_record *record,
                       struct zs_error *error)
{
    for (;;) {
        int got = take(&input->unpacked, input->position, record, error);
        if (got)
            return got;
        if (input->unpacking) {
            ZS_TRY(unpack_more(input, error));
            continue;
        }
        got = next_stored(input, record, error);
        if (got <= 0 ||
            (record->type != ZS_RECORD_COMPRESSED && record->type != ZS_RECORD_COMPRESSED2))
            return got;
        ZS_TRY(begin_unpacking(input, record, error));
    }
}

bool zs_perf_input_is_torn(const struct zs_perf_input *input)
{
    return input->next != input->end || waiting(&input->unpacked);
}
