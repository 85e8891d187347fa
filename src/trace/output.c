#include "trace/output.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"

enum { FLUSH_BYTES = 1 << 20 };

static bool write_all(int fd, const uint8_t *bytes, size_t size)
{
    while (size > 0) {
        ssize_t written = write(fd, bytes, size);
        if (written >= 0) {
            bytes += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

/* A closed pipe and the limit on file size also raise a signal, which would end the process. */
static int write_without_signals(int fd, const uint8_t *bytes, size_t size)
{
    sigset_t raised, before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &before);
    int cause = write_all(fd, bytes, size) ? 0 : errno;
    if (cause == EPIPE || cause == EFBIG)
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause;
}

static void fail_memory(struct zs_trace_output *output)
{
    if (output->error.status == ZS_OK)
        (void)zs_fail_memory(&output->error);
}

static void write_queued(struct zs_trace_output *output)
{
    size_t size = output->queued.count;
    output->queued.count = 0;
    if (output->queued.failed)
        fail_memory(output);
    if (output->error.status != ZS_OK || size == 0)
        return;
    errno = write_without_signals(output->fd, output->queued.items, size);
    if (errno == 0) {
        output->bytes += size;
        return;
    }
    bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    zs_error_set_errno(&output->error, "cannot write %s", output->name);
    if (full)
        zs_error_advise(&output->error, "make room or write elsewhere; --ring, --limit and "
                                        "--function keep a trace small");
}

static void queue_frame(struct zs_trace_output *output, struct zs_file_frame frame,
                        const void *payload)
{
    frame.checksum = output->checksum = zs_file_frame_checksum(&frame, payload, output->checksum);
    zs_bytes_put(&output->queued, &frame, sizeof frame);
    zs_bytes_put(&output->queued, payload, frame.size);
    if (output->queued.count >= FLUSH_BYTES)
        write_queued(output);
}

static void queue_facts(struct zs_trace_output *output)
{
    struct zs_bytes packed = {.failed = output->facts.failed};
    if (output->facts.count > 0 && output->error.status == ZS_OK)
        zs_stream_compress(output->compressor, output->facts.items, output->facts.count, &packed);
    output->facts.count = 0;
    struct zs_file_frame frame = {.thread = ZS_FRAME_FACTS, .size = (uint32_t)packed.count};
    if (packed.failed)
        fail_memory(output);
    else if (frame.size > 0)
        queue_frame(output, frame, packed.items);
    zs_bytes_free(&packed);
}

void zs_trace_output_begin(struct zs_trace_output *output)
{
    output->compressor = ZSTD_createCCtx();
    output->decompressor = ZSTD_createDCtx();
    if (!output->compressor || !output->decompressor)
        fail_memory(output);
    struct zs_file_header header = {.version = ZS_FORMAT_VERSION};
    memcpy(header.magic, ZS_TRACE_MAGIC, sizeof header.magic);
    zs_bytes_put(&output->queued, &header, sizeof header);
    output->checksum = ZS_FORMAT_VERSION;
}

void zs_trace_output_limit_facts(struct zs_trace_output *output)
{
    if (output->facts.count >= FLUSH_BYTES)
        queue_facts(output);
}

/* Many paths are translated ahead and never run, and a ring forgets most of the rest. */
static void define(struct zs_trace_output *output, uint32_t id)
{
    struct zs_stored_path *path = zs_path_store_find(output->paths, id);
    if (path->in_file)
        return;
    path->in_file = true;
    size_t start = zs_fact_open(&output->facts, ZS_FACT_PATH);
    zs_path_put(path, &output->facts);
    zs_fact_close(&output->facts, start);
    zs_trace_output_limit_facts(output);
}

void zs_trace_output_define(struct zs_trace_output *output, const struct zs_bytes *ids)
{
    for (size_t at = 0; at < ids->count; at += sizeof(uint32_t)) {
        uint32_t id;
        memcpy(&id, ids->items + at, sizeof id);
        define(output, id);
    }
}

void zs_trace_output_define_for(struct zs_trace_output *output, const uint8_t *frame)
{
    if (output->error.status != ZS_OK)
        return;
    struct zs_file_frame header;
    memcpy(&header, frame, sizeof header);
    struct zs_byte_span payload = zs_span_of(frame + sizeof header, header.size);
    struct zs_byte_span layout =
        zs_stream_decompress(output->decompressor, &payload, &output->scratch);
    uint32_t word = 0;
    for (uint64_t left = zs_span_number(&layout, ZS_CHUNK_MAX_NODES); left > 0; left--) {
        word += (uint32_t)zs_unzigzag(zs_span_number(&layout, UINT64_MAX));
        if (!zs_word_is_marker(word))
            define(output, word);
    }
    if (layout.failed)
        fail_memory(output);
}

static void enter_space(struct zs_trace_output *output, uint32_t thread, uint32_t space)
{
    while (output->spaces.count <= thread) {
        if (!zs_vec_push(&output->spaces, 0)) {
            fail_memory(output);
            return;
        }
    }
    if (output->spaces.items[thread] == space)
        return;
    output->spaces.items[thread] = space;
    const uint64_t fields[] = {thread, space};
    zs_fact_put(&output->facts, ZS_FACT_SPACE, fields, ZS_COUNT(fields));
}

void zs_trace_output_chunk(struct zs_trace_output *output, uint32_t space, const uint8_t *frame)
{
    if (output->error.status != ZS_OK)
        return;
    struct zs_file_frame header;
    memcpy(&header, frame, sizeof header);
    enter_space(output, header.thread, space);
    queue_facts(output);
    queue_frame(output, header, frame + sizeof header);
}

void zs_trace_output_flush(struct zs_trace_output *output)
{
    queue_facts(output);
    write_queued(output);
}

void zs_trace_output_end(struct zs_trace_output *output)
{
    queue_facts(output);
    queue_frame(output, (struct zs_file_frame){.thread = ZS_FRAME_END}, "");
    write_queued(output);
}

void zs_trace_output_free(struct zs_trace_output *output)
{
    zs_bytes_free(&output->facts);
    zs_bytes_free(&output->queued);
    zs_bytes_free(&output->scratch);
    zs_vec_free(&output->spaces);
    ZSTD_freeCCtx(output->compressor);
    ZSTD_freeDCtx(output->decompressor);
}
