#include "perf/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

enum {
    FLUSH_SIZE = 256 << 10,
    FEATURE_END = 32, /* an empty feature of this number ends those of a pipe */
};

static uint64_t position(const struct zs_perf_writer *writer)
{
    return writer->written + writer->pending.bytes.count;
}

int zs_perf_writer_flush(struct zs_perf_writer *writer, struct zs_error *error)
{
    if (writer->pending.failed)
        return zs_fail_memory(error);
    for (size_t done = 0; done < writer->pending.bytes.count;) {
        ssize_t wrote = write(writer->fd, writer->pending.bytes.items + done,
                              writer->pending.bytes.count - done);
        if (wrote < 0 && errno != EINTR)
            return zs_fail_errno(error, "cannot write the recording");
        done += (size_t)ZS_MAX(wrote, 0);
    }
    writer->written += writer->pending.bytes.count;
    writer->pending.bytes.count = 0;
    return ZS_OK;
}

static size_t id_bytes(const struct zs_meta_event *event)
{
    return event->ids.count * sizeof(uint64_t);
}

static void begin_file(struct zs_perf_writer *writer)
{
    struct zs_perf_bytes *out = &writer->pending;
    struct zs_perf_header *header = &writer->header;
    uint32_t attr_size = zs_feature_attr_size(writer->meta);
    header->size = sizeof *header;
    header->entry_size = attr_size + sizeof(struct zs_perf_section);
    header->attrs.offset = sizeof *header;
    zs_vec_each (event, &writer->meta->events)
        header->attrs.offset += id_bytes(event);
    header->attrs.size = header->entry_size * writer->meta->events.count;
    header->data.offset = header->attrs.offset + header->attrs.size;

    zs_perf_bytes_put(out, header, sizeof *header);
    zs_vec_each (event, &writer->meta->events)
        zs_perf_bytes_put(out, event->ids.items, id_bytes(event));
    struct zs_perf_section ids = {sizeof *header, 0};
    zs_vec_each (event, &writer->meta->events) {
        ids = (struct zs_perf_section){ids.offset + ids.size, id_bytes(event)};
        zs_feature_put_attr(out, &event->attr, attr_size);
        zs_perf_bytes_put(out, &ids, sizeof ids);
    }
}

/* Pads the record that starts at `start` and fills in its header. False if it is too long. */
static bool close_record(struct zs_perf_bytes *out, size_t start, uint32_t type)
{
    static const uint8_t zeros[sizeof(uint64_t)];
    zs_perf_bytes_put(out, zeros, (start - out->bytes.count) % sizeof zeros);
    size_t size = out->bytes.count - start;
    struct perf_event_header header = {.type = type, .size = (uint16_t)size};
    if (!out->failed)
        memcpy(out->bytes.items + start, &header, sizeof header);
    return size <= ZS_RECORD_MAX_SIZE;
}

static size_t open_record(struct zs_perf_bytes *out)
{
    size_t start = out->bytes.count;
    zs_perf_bytes_put(out, &(struct perf_event_header){0}, ZS_RECORD_HEADER_SIZE);
    return start;
}

static int begin_pipe(struct zs_perf_writer *writer, struct zs_error *error)
{
    struct zs_perf_bytes *out = &writer->pending;
    writer->header.size = ZS_PERF_PIPE_HEADER_SIZE;
    zs_perf_bytes_put(out, &writer->header, ZS_PERF_PIPE_HEADER_SIZE);
    uint32_t attr_size = zs_feature_attr_size(writer->meta);
    zs_vec_each (event, &writer->meta->events) {
        size_t start = open_record(out);
        zs_feature_put_attr(out, &event->attr, attr_size);
        zs_perf_bytes_put(out, event->ids.items, id_bytes(event));
        if (!close_record(out, start, ZS_RECORD_ATTR)) {
            zs_error_set(error, ZS_ERR_LIMIT,
                         "%zu descriptors of one event do not fit in a pipe's header",
                         event->ids.count);
            zs_error_advise(error, "record to a file");
            return ZS_ERR_LIMIT;
        }
    }
    /* Build ids are not known yet; the mappings carry them. */
    for (uint64_t feature = ZS_FEATURE_BUILD_ID + 1; feature <= FEATURE_END; feature++) {
        size_t start = open_record(out);
        zs_perf_bytes_put(out, &feature, sizeof feature);
        bool wanted =
            feature == FEATURE_END || zs_feature_format(writer->meta, (unsigned)feature, out);
        if (!wanted || !close_record(out, start, ZS_RECORD_FEATURE))
            out->bytes.count = start;
    }
    return ZS_OK;
}

static bool can_rewrite_start(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0 &&
           !(fcntl(fd, F_GETFL) & O_APPEND);
}

int zs_perf_writer_begin(struct zs_perf_writer *writer, int fd, const struct zs_meta *meta,
                         struct zs_error *error)
{
    *writer = (struct zs_perf_writer){.fd = fd, .piped = !can_rewrite_start(fd), .meta = meta};
    memcpy(writer->header.magic, ZS_PERF_MAGIC, ZS_PERF_MAGIC_SIZE);
    if (writer->piped)
        ZS_TRY(begin_pipe(writer, error));
    else
        begin_file(writer);
    return zs_perf_writer_flush(writer, error);
}

int zs_perf_writer_add(struct zs_perf_writer *writer, const struct zs_record *record,
                       struct zs_error *error)
{
    zs_perf_bytes_put(&writer->pending, record->bytes, record->size);
    return writer->pending.bytes.count >= FLUSH_SIZE ? zs_perf_writer_flush(writer, error) : ZS_OK;
}

static void put_features(struct zs_perf_writer *writer)
{
    struct zs_perf_section table[ZS_PERF_FEATURE_BITS];
    struct zs_perf_bytes sections = {0};
    size_t count = 0;
    for (unsigned feature = 0; feature < ZS_PERF_FEATURE_BITS; feature++) {
        size_t start = sections.bytes.count;
        if (!zs_feature_format(writer->meta, feature, &sections))
            continue;
        table[count++] = (struct zs_perf_section){start, sections.bytes.count - start};
        writer->header.features[feature / 64] |= UINT64_C(1) << feature % 64;
    }
    for (size_t i = 0; i < count; i++)
        table[i].offset += position(writer) + count * sizeof *table;
    zs_perf_bytes_put(&writer->pending, table, count * sizeof *table);
    zs_perf_bytes_put(&writer->pending, sections.bytes.items, sections.bytes.count);
    writer->pending.failed |= sections.failed;
    zs_vec_free(&sections.bytes);
}

int zs_perf_writer_finish(struct zs_perf_writer *writer, struct zs_error *error)
{
    /* A data size of 0 would mean a cut, so there is always this one record. */
    close_record(&writer->pending, open_record(&writer->pending), ZS_RECORD_FINISHED_ROUND);
    if (writer->piped)
        return zs_perf_writer_flush(writer, error);
    writer->header.data.size = position(writer) - writer->header.data.offset;
    put_features(writer);
    ZS_TRY(zs_perf_writer_flush(writer, error));
    if (pwrite(writer->fd, &writer->header, sizeof writer->header, 0) != sizeof writer->header)
        return zs_fail_errno(error, "cannot write the recording's header");
    return ZS_OK;
}

void zs_perf_writer_free(struct zs_perf_writer *writer)
{
    zs_vec_free(&writer->pending.bytes);
}
