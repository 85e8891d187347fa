#include "trace/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/search.h"
#include "base/spool.h"
#include "base/util.h"
#include "trace/file.h"

enum { READ_AHEAD_BYTES = 64 << 10 };

int zs_reader_load(const struct zs_reader *reader, uint64_t offset, size_t size,
                   struct zs_bytes *out, struct zs_error *error)
{
    out->count = 0;
    if (!zs_bytes_reserve(out, size))
        return zs_fail_memory(error);
    while (out->count < size) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(reader->fd, out->items + out->count,
                                               size - out->count, (off_t)(offset + out->count)));
        if (got < 0)
            return zs_fail_errno(error, "cannot read %s", reader->name);
        if (got == 0)
            return zs_fail(error, ZS_ERR_FORMAT, "%s shrank while it was being read", reader->name);
        out->count += (size_t)got;
    }
    return ZS_OK;
}

size_t zs_chunk_list_find(const struct zs_chunk_list *list, uint64_t position)
{
    size_t found = 0;
    for (size_t left = list->count; left > 1; left -= left / 2)
        found += list->items[found + left / 2].position < position ? left / 2 : 0;
    return found;
}

struct scan {
    struct zs_reader *reader;
    uint64_t offset, checksum; /* after the last good frame */
    uint64_t window_offset;
    struct zs_bytes window, items;
    ZSTD_DCtx *zstd;
};

/* What became of a frame, unless it was a negative status. */
enum { FRAME_TAKEN, FRAME_LAST, FRAME_CUT, FRAME_DAMAGED };

/* Points `bytes` at the next `size` bytes of the file. */
static int peek(struct scan *scan, size_t size, const uint8_t **bytes, struct zs_error *error)
{
    uint64_t left = scan->reader->facts.info.file_bytes - scan->offset;
    if (size > left)
        return FRAME_CUT;
    if (scan->offset + size > scan->window_offset + scan->window.count) {
        size_t wanted = ZS_MAX(size + sizeof(struct zs_file_frame), READ_AHEAD_BYTES);
        scan->window_offset = scan->offset;
        ZS_TRY(
            zs_reader_load(scan->reader, scan->offset, ZS_MIN(wanted, left), &scan->window, error));
    }
    *bytes = scan->window.items + (scan->offset - scan->window_offset);
    return FRAME_TAKEN;
}

static int take_facts(struct scan *scan, struct zs_byte_span payload, struct zs_error *error)
{
    struct zs_reader *reader = scan->reader;
    int status =
        zs_facts_read(&reader->facts, zs_stream_decompress(scan->zstd, &payload, &scan->items));
    if (status == ZS_ERR_MEMORY || scan->items.failed)
        return zs_fail_memory(error);
    while (reader->chunks.count < reader->facts.threads.count)
        if (!zs_vec_push(&reader->chunks, (struct zs_chunk_list){0}))
            return zs_fail_memory(error);
    return status == ZS_OK ? FRAME_TAKEN : FRAME_DAMAGED;
}

static int take_chunk(struct scan *scan, const struct zs_file_frame *frame, struct zs_error *error)
{
    struct zs_facts *facts = &scan->reader->facts;
    if (frame->thread >= facts->threads.count)
        return FRAME_DAMAGED;
    struct zs_reader_thread *thread = &facts->threads.items[frame->thread];
    struct zs_chunk chunk = {.offset = scan->offset + sizeof *frame,
                             .position = thread->instructions,
                             .size = frame->size,
                             .instructions = frame->instructions,
                             .space = thread->last_space};
    if (!zs_vec_push(&scan->reader->chunks.items[frame->thread], chunk))
        return zs_fail_memory(error);
    thread->instructions += frame->instructions;
    thread->calls += frame->calls;
    facts->info.instructions += frame->instructions;
    facts->info.calls += frame->calls;
    facts->info.chunks++;
    return FRAME_TAKEN;
}

static int take_frame(struct scan *scan, struct zs_error *error)
{
    struct zs_file_frame frame;
    const uint8_t *bytes;
    int outcome = peek(scan, sizeof frame, &bytes, error);
    if (outcome != FRAME_TAKEN)
        return outcome;
    memcpy(&frame, bytes, sizeof frame);
    if (frame.size > ZS_FRAME_MAX_SIZE)
        return FRAME_DAMAGED;
    outcome = peek(scan, sizeof frame + frame.size, &bytes, error);
    if (outcome != FRAME_TAKEN)
        return outcome;
    if (zs_file_frame_checksum(&frame, bytes + sizeof frame, scan->checksum) != frame.checksum)
        return FRAME_DAMAGED;

    if (frame.thread == ZS_FRAME_END)
        outcome = FRAME_LAST;
    else if (frame.thread == ZS_FRAME_FACTS)
        outcome = take_facts(scan, zs_span_of(bytes + sizeof frame, frame.size), error);
    else
        outcome = take_chunk(scan, &frame, error);
    if (outcome == FRAME_TAKEN || outcome == FRAME_LAST) {
        scan->offset += sizeof frame + frame.size;
        scan->checksum = frame.checksum;
    }
    return outcome;
}

static int check_magic(void *context, const char *head, size_t size, struct zs_error *error)
{
    const struct zs_reader *reader = context;
    if (size > 0 && memcmp(head, ZS_TRACE_MAGIC, ZS_MIN(size, ZS_TRACE_MAGIC_SIZE)) == 0)
        return ZS_OK;
    zs_error_set(error, ZS_ERR_FORMAT, "%s is %s", reader->name,
                 size ? "not a zenscope trace" : "empty");
    zs_error_advise(error, "record one with: zenscope trace -- COMMAND");
    return ZS_ERR_FORMAT;
}

static int take_header(struct scan *scan, struct zs_error *error)
{
    struct zs_trace_info *info = &scan->reader->facts.info;
    const char *name = scan->reader->name;
    struct zs_file_header header = {0};
    size_t size = ZS_MIN(info->file_bytes, sizeof header);
    ZS_TRY(zs_reader_load(scan->reader, 0, size, &scan->window, error));
    memcpy(&header, scan->window.items, size);
    ZS_TRY(check_magic(scan->reader, (const char *)&header, size, error));
    if (size == sizeof header &&
        (header.version < ZS_FORMAT_OLDEST_VERSION || header.version > ZS_FORMAT_VERSION)) {
        zs_error_set(error, ZS_ERR_FORMAT,
                     "%s is damaged, or has version %" PRIu32 " of the trace format, not %d to %d",
                     name, header.version, ZS_FORMAT_OLDEST_VERSION, ZS_FORMAT_VERSION);
        zs_error_advise(error, "read it with the zenscope that wrote it");
        return ZS_ERR_FORMAT;
    }
    scan->checksum = info->version = header.version;
    scan->offset = size;
    return ZS_OK;
}

static int note_ending(struct scan *scan, int outcome, struct zs_error *error)
{
    struct zs_facts *facts = &scan->reader->facts;
    if (!facts->info.backend) {
        zs_error_set(error, ZS_ERR_FORMAT, "%s is %s before anything that it recorded",
                     scan->reader->name, outcome == FRAME_CUT ? "cut off" : "damaged");
        zs_error_advise(error, "copy or record it again");
        return ZS_ERR_FORMAT;
    }
    if (outcome == FRAME_LAST && scan->offset == facts->info.file_bytes)
        return ZS_OK;
    static const char *const texts[] = {
        [FRAME_LAST] = "other data follows the end of the trace, and is ignored",
        [FRAME_CUT] = "the file ends early: its writer was stopped, or a copy is incomplete",
        [FRAME_DAMAGED] = "the file is damaged"};
    char text[192];
    snprintf(text, sizeof text, "%s; the first %" PRIu64 " of its %" PRIu64 " bytes are intact",
             texts[outcome], scan->offset, facts->info.file_bytes);
    if (zs_facts_add_reason(facts, outcome == FRAME_CUT ? "cut" : "damaged", text) != ZS_OK)
        return zs_fail_memory(error);
    return ZS_OK;
}

static int scan_frames(struct scan *scan, struct zs_error *error)
{
    ZS_TRY(take_header(scan, error));
    int outcome = FRAME_TAKEN;
    while (outcome == FRAME_TAKEN)
        outcome = take_frame(scan, error);
    ZS_TRY(outcome);
    ZS_TRY(note_ending(scan, outcome, error));
    return zs_facts_seal(&scan->reader->facts) == ZS_OK ? ZS_OK : zs_fail_memory(error);
}

/* Gives the reader a descriptor of its own, in which it can seek. */
static int adopt(struct zs_reader *reader, int fd, struct zs_error *error)
{
    struct stat file;
    ZS_TRY(zs_spool(fd, reader->name, check_magic, reader, &reader->fd, error));
    if (fstat(reader->fd, &file) != 0)
        return zs_fail_errno(error, "cannot read %s", reader->name);
    reader->facts.info.file_bytes = (uint64_t)file.st_size;
    return ZS_OK;
}

int zs_reader_open_fd(int fd, const char *name, struct zs_reader **result, struct zs_error *error)
{
    struct zs_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return zs_fail_memory(error);
    reader->fd = -1;
    reader->name = strdup(name);
    struct scan scan = {.reader = reader, .zstd = ZSTD_createDCtx()};
    int status = reader->name && scan.zstd ? adopt(reader, fd, error) : zs_fail_memory(error);
    if (status == ZS_OK)
        status = scan_frames(&scan, error);
    zs_bytes_free(&scan.window);
    zs_bytes_free(&scan.items);
    ZSTD_freeDCtx(scan.zstd);
    if (status == ZS_OK)
        *result = reader;
    else
        zs_reader_close(reader);
    return status;
}

int zs_reader_open(const char *path, struct zs_reader **result, struct zs_error *error)
{
    if (strcmp(path, "-") == 0)
        return zs_reader_open_fd(STDIN_FILENO, "standard input", result, error);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return zs_fail_errno(error, "cannot open %s", path);
    int status = zs_reader_open_fd(fd, path, result, error);
    close(fd);
    return status;
}

void zs_reader_close(struct zs_reader *reader)
{
    if (!reader)
        return;
    if (reader->fd >= 0)
        close(reader->fd);
    zs_vec_each (list, &reader->chunks)
        free(list->items);
    zs_vec_free(&reader->chunks);
    zs_facts_free(&reader->facts);
    free(reader->name);
    free(reader);
}

const struct zs_trace_info *zs_reader_info(const struct zs_reader *reader)
{
    return &reader->facts.info;
}

const struct zs_recipe *zs_reader_recipes(const struct zs_reader *reader, uint32_t id,
                                          size_t *count)
{
    return zs_facts_recipes(&reader->facts, id, count);
}

static bool is_load_before(const void *item, const void *key)
{
    const struct zs_trace_load *load = item;
    return ((uint64_t)load->space << 32 | load->module) < *(const uint64_t *)key;
}

/* The index of the first load that does not sort before this space and module. */
static size_t find_load(const struct zs_facts *facts, uint64_t space, uint32_t module)
{
    uint64_t key = space << 32 | module;
    return zs_vec_count_before(&facts->loads, is_load_before, &key);
}

const struct zs_trace_load *zs_reader_loads(const struct zs_reader *reader, uint32_t space,
                                            size_t *count)
{
    size_t first = find_load(&reader->facts, space, 0);
    *count = find_load(&reader->facts, space, UINT32_MAX) - first;
    return *count ? &reader->facts.loads.items[first] : NULL;
}

uint64_t zs_reader_bias(const struct zs_reader *reader, uint32_t space, uint32_t module)
{
    const struct zs_facts *facts = &reader->facts;
    size_t index = find_load(facts, space, module);
    const struct zs_trace_load *load = &facts->loads.items[index];
    bool found = index < facts->loads.count && load->space == space && load->module == module;
    return found ? load->bias : facts->modules.items[module].module.bias;
}

const struct zs_symbol *zs_reader_symbol_at(const struct zs_reader *reader, uint32_t module,
                                            uint64_t address)
{
    if (module >= reader->facts.modules.count)
        return NULL;
    return zs_symtab_find(&reader->facts.modules.items[module].names, address);
}
