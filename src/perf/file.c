#include "perf/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "perf/features.h"
#include "perf/input.h"

enum {
    MAX_SECTION_SIZE = 64 << 20,
    MAX_CUT_OFF = 1 << 30, /* of features; a section that claims more is damaged, not cut */
    MAX_ATTR_SIZE = 4096,
    UPDATE_NAME = 2, /* the kind of EVENT_UPDATE that names an event */
};

#define fail_at(error, position, format, ...)                                                      \
    zs_fail((error), ZS_ERR_FORMAT, "damaged at byte %" PRIu64 ": " format, (uint64_t)(position),  \
            ##__VA_ARGS__)

static bool is_magic(const void *bytes, const char *magic)
{
    return memcmp(bytes, magic, ZS_PERF_MAGIC_SIZE) == 0;
}

bool zs_perf_file_has_magic(const void *bytes, size_t size)
{
    return size >= ZS_PERF_MAGIC_SIZE &&
           (is_magic(bytes, ZS_PERF_MAGIC) || is_magic(bytes, ZS_PERF_MAGIC_SWAPPED) ||
            is_magic(bytes, ZS_PERF_MAGIC_OLD));
}

int zs_perf_item_refuse(const struct zs_perf_item *item, struct zs_error *error)
{
    const char *name = zs_record_name(item->record.type);
    return fail_at(error, item->position, "the fields of a %s record do not fit in its %u bytes",
                   name ? name : "", item->record.size);
}

static bool lies_inside(const struct zs_perf_file *file, struct zs_perf_section section)
{
    return section.offset <= file->size && section.size <= file->size - section.offset;
}

/* `described_at` is where the section's offset and size are stored. The caller frees the bytes. */
static int load(const struct zs_perf_file *file, struct zs_perf_section section, const char *what,
                uint64_t described_at, uint8_t **bytes, struct zs_error *error)
{
    if (!lies_inside(file, section))
        return fail_at(error, described_at,
                       "%s: %" PRIu64 " bytes at offset %" PRIu64
                       " lie outside the file, which has %" PRIu64,
                       what, section.size, section.offset, file->size);
    if (section.size > MAX_SECTION_SIZE)
        return zs_fail(error, ZS_ERR_LIMIT,
                       "%s, described at byte %" PRIu64 ", take more than %d MiB", what,
                       described_at, MAX_SECTION_SIZE >> 20);
    uint8_t *loaded = malloc(section.size + 1);
    if (!loaded)
        return zs_fail_memory(error);
    int status = zs_perf_input_read(file->fd, section.offset, loaded, section.size, error);
    if (status < 0)
        free(loaded);
    else
        *bytes = loaded;
    return status;
}

static int add_ids(struct zs_meta *meta, struct zs_scan ids, struct zs_error *error)
{
    while (ids.left >= sizeof(uint64_t))
        ZS_TRY(zs_meta_add_id(meta, meta->events.count - 1, zs_scan_u64(&ids), error));
    return ZS_OK;
}

/* `id_bytes` counts what the lists of ids have taken so far: they cannot overlap. */
static int read_event(struct zs_perf_file *file, const uint8_t *entry, size_t size,
                      uint64_t position, uint64_t *id_bytes, struct zs_error *error)
{
    struct zs_perf_section section;
    size_t attr_size = size - sizeof section;
    memcpy(&section, entry + attr_size, sizeof section);
    ZS_TRY(zs_meta_add_event(&file->meta, entry, attr_size, error));
    if (!section.size)
        return ZS_OK;
    uint8_t *ids;
    ZS_TRY(load(file, section, "an event's ids", position + attr_size, &ids, error));
    *id_bytes += section.size;
    int status =
        *id_bytes > file->size
            ? fail_at(error, position + attr_size, "the events' lists of ids overlap")
            : add_ids(&file->meta, (struct zs_scan){.at = ids, .left = section.size}, error);
    free(ids);
    return status;
}

static int read_events(struct zs_perf_file *file, const struct zs_perf_header *header,
                       struct zs_error *error)
{
    uint64_t step = header->entry_size;
    if (step < PERF_ATTR_SIZE_VER0 + sizeof(struct zs_perf_section) || step > MAX_ATTR_SIZE)
        return fail_at(error, offsetof(struct zs_perf_header, entry_size),
                       "an event's description cannot take %" PRIu64 " bytes", step);
    uint64_t described_at = offsetof(struct zs_perf_header, attrs);
    if (!header->attrs.size || header->attrs.size % step)
        return fail_at(error, described_at + offsetof(struct zs_perf_section, size),
                       "%" PRIu64 " bytes are not a list of events of %" PRIu64 " bytes each",
                       header->attrs.size, step);
    uint8_t *entries;
    ZS_TRY(load(file, header->attrs, "the events", described_at, &entries, error));
    int status = ZS_OK;
    uint64_t id_bytes = 0;
    for (uint64_t at = 0; at < header->attrs.size && status == ZS_OK; at += step)
        status = read_event(file, entries + at, step, header->attrs.offset + at, &id_bytes, error);
    free(entries);
    return status;
}

static int parse_feature(struct zs_meta *meta, uint64_t feature, struct zs_scan in,
                         uint64_t position, struct zs_error *error)
{
    ZS_TRY(zs_feature_parse(meta, feature, &in, error));
    if (in.overrun)
        return fail_at(error, position, "feature %" PRIu64 " is shorter than its own counts say",
                       feature);
    return ZS_OK;
}

static int read_feature(struct zs_perf_file *file, unsigned feature, struct zs_perf_section section,
                        uint64_t described_at, struct zs_error *error)
{
    if (!zs_feature_is_known(feature))
        return ZS_OK;
    uint8_t *bytes;
    ZS_TRY(load(file, section, "a feature's contents", described_at, &bytes, error));
    struct zs_scan in = {.at = bytes, .left = section.size};
    int status = parse_feature(&file->meta, feature, in, section.offset, error);
    free(bytes);
    return status;
}

static bool has_feature(const struct zs_perf_header *header, unsigned feature)
{
    return header->features[feature / 64] >> feature % 64 & 1;
}

static void mark_cut(struct zs_perf_file *file, const char *where)
{
    if (!file->cut[0])
        snprintf(file->cut, sizeof file->cut, "the recording is cut off at byte %" PRIu64 ", %s",
                 file->size, where);
}

static int read_features(struct zs_perf_file *file, const struct zs_perf_header *header,
                         struct zs_error *error)
{
    struct zs_perf_section slot = {file->data_end, sizeof slot};
    uint64_t missing_at = 0;
    for (unsigned feature = 0; feature < ZS_PERF_FEATURE_BITS; feature++) {
        if (!has_feature(header, feature))
            continue;
        struct zs_perf_section section = {0};
        bool present = lies_inside(file, slot);
        if (present) {
            ZS_TRY(zs_perf_input_read(file->fd, slot.offset, &section, sizeof section, error));
            present = lies_inside(file, section);
        }
        /* Sections are stored in order, so a cut takes all that follow the first that it takes. */
        bool far_outside =
            !present && (section.size > MAX_CUT_OFF || section.offset > file->size + MAX_CUT_OFF);
        if ((present && missing_at) || far_outside)
            return fail_at(error, far_outside ? slot.offset : missing_at,
                           "a feature's section lies outside the file");
        if (present)
            ZS_TRY(read_feature(file, feature, section, slot.offset, error));
        else if (!missing_at)
            missing_at = slot.offset;
        slot.offset += slot.size;
    }
    if (missing_at)
        mark_cut(file, "after its samples; build ids and facts of the machine may be missing");
    return ZS_OK;
}

static int read_file_layout(struct zs_perf_file *file, const struct zs_perf_header *header,
                            struct zs_error *error)
{
    if (has_feature(header, ZS_FEATURE_DIRECTORY)) {
        zs_error_set(error, ZS_ERR_FORMAT, "its samples are in other files of its directory");
        zs_error_advise(error, "record without perf's --threads option");
        return ZS_ERR_FORMAT;
    }
    ZS_TRY(read_events(file, header, error));
    if (header->data.offset < header->size || header->data.offset > file->size)
        return fail_at(error, offsetof(struct zs_perf_header, data),
                       "the records cannot start at offset %" PRIu64 " in a file of %" PRIu64
                       " bytes",
                       header->data.offset, file->size);
    file->data_start = header->data.offset;
    if (header->data.size && lies_inside(file, header->data)) {
        file->data_end = header->data.offset + header->data.size;
        return read_features(file, header, error);
    }
    if (header->data.size > INT64_MAX)
        return fail_at(error, offsetof(struct zs_perf_header, data.size),
                       "the records cannot take %" PRIu64 " bytes", header->data.size);
    file->data_end = file->size;
    mark_cut(file, header->data.size
                       ? "among its records, and so lacks its table of build ids"
                       : "where its recorder stopped, and so lacks its table of build ids");
    return ZS_OK;
}

static int check_magic(const struct zs_perf_header *header, struct zs_error *error)
{
    if (is_magic(header->magic, ZS_PERF_MAGIC))
        return ZS_OK;
    if (is_magic(header->magic, ZS_PERF_MAGIC_SWAPPED))
        return zs_fail(error, ZS_ERR_FORMAT, "perf.data from a big-endian machine is not read");
    if (is_magic(header->magic, ZS_PERF_MAGIC_OLD))
        return zs_fail(error, ZS_ERR_FORMAT, "perf.data of version 1 (PERFFILE) is not read");
    return zs_fail(error, ZS_ERR_FORMAT, "not perf.data: it does not start with " ZS_PERF_MAGIC);
}

int zs_perf_file_open(struct zs_perf_file *file, int fd, struct zs_error *error)
{
    *file = (struct zs_perf_file){.fd = fd};
    off_t size = lseek(fd, 0, SEEK_END);
    struct stat status;
    if (size < 0 || fstat(fd, &status) != 0)
        return zs_fail_errno(error, "cannot seek");
    file->size = (uint64_t)size;
    file->meta.written = zs_seconds_of(status.st_mtim);
    struct zs_perf_header header = {0};
    ZS_TRY(zs_perf_input_read(fd, 0, &header, ZS_MIN(sizeof header, file->size), error));
    ZS_TRY(check_magic(&header, error));
    file->piped = header.size == ZS_PERF_PIPE_HEADER_SIZE;
    if (file->size < (file->piped ? header.size : sizeof header))
        return zs_fail(error, ZS_ERR_FORMAT,
                       "the recording is cut off at byte %" PRIu64 ", inside its header",
                       file->size);
    if (file->piped) {
        file->data_start = header.size;
        file->data_end = file->size;
        return ZS_OK;
    }
    if (header.size < sizeof header || header.size > file->size)
        return fail_at(error, offsetof(struct zs_perf_header, size),
                       "the header cannot take %" PRIu64 " bytes", header.size);
    return read_file_layout(file, &header, error);
}

void zs_perf_file_close(struct zs_perf_file *file)
{
    zs_meta_free(&file->meta);
}

static int absorb_attr(struct zs_meta *meta, const struct zs_perf_item *item,
                       struct zs_error *error)
{
    struct zs_scan in = zs_record_body(&item->record);
    if (in.left < PERF_ATTR_SIZE_VER0)
        return zs_perf_item_refuse(item, error);
    uint32_t size = zs_load_u32(in.at + offsetof(struct perf_event_attr, size));
    size = size ? size : PERF_ATTR_SIZE_VER0;
    const uint8_t *attr = zs_scan_take(&in, 1, size);
    if (!attr || size < PERF_ATTR_SIZE_VER0)
        return zs_perf_item_refuse(item, error);
    ZS_TRY(zs_meta_add_event(meta, attr, size, error));
    return add_ids(meta, in, error);
}

static int absorb_update(struct zs_meta *meta, struct zs_scan in, struct zs_error *error)
{
    uint64_t kind = zs_scan_u64(&in);
    const uint64_t *event = zs_map_find(&meta->event_of_id, zs_scan_u64(&in));
    const char *name = zs_scan_text(&in, in.left);
    if (kind != UPDATE_NAME || !event || !*name)
        return ZS_OK;
    return zs_meta_set_text(&meta->events.items[*event].name, name, error);
}

/* The pipe layout brings as records what the file layout keeps in its header and features. */
static int absorb(struct zs_perf_file *file, const struct zs_perf_item *item,
                  struct zs_error *error)
{
    struct zs_scan in = zs_record_body(&item->record);
    switch (item->record.type) {
    case ZS_RECORD_ATTR:
        return file->piped ? absorb_attr(&file->meta, item, error) : ZS_OK;
    case ZS_RECORD_EVENT_UPDATE:
        return absorb_update(&file->meta, in, error);
    case ZS_RECORD_BUILD_ID:
        in = (struct zs_scan){.at = item->record.bytes, .left = item->record.size};
        return parse_feature(&file->meta, ZS_FEATURE_BUILD_ID, in, item->position, error);
    case ZS_RECORD_FEATURE: {
        uint64_t feature = zs_scan_u64(&in);
        return parse_feature(&file->meta, feature, in, item->position, error);
    }
    default:
        return ZS_OK;
    }
}

static int queue_records(struct zs_perf_file *file, struct zs_perf_input *input,
                         struct zs_order *order, struct zs_error *error)
{
    struct zs_record record;
    uint64_t described = 0;
    int got;
    while ((got = zs_perf_input_next(input, &record, error)) > 0) {
        if (record.type == ZS_RECORD_FEATURE || record.type == ZS_RECORD_BUILD_ID)
            described += record.size;
        if (described > MAX_SECTION_SIZE)
            return zs_fail(error, ZS_ERR_LIMIT,
                           "the features up to byte %" PRIu64 " take more than %d MiB",
                           input->position, MAX_SECTION_SIZE >> 20);
        if (record.type >= ZS_RECORD_FIRST_TOOL_TYPE)
            ZS_TRY(absorb(file, &(struct zs_perf_item){record, input->position, 0}, error));
        ZS_TRY(zs_order_push(order, &record, input->position, error));
    }
    ZS_TRY(got);
    if (!zs_perf_input_is_torn(input))
        return ZS_OK;
    if (file->data_end < file->size)
        return fail_at(error, input->next < input->end ? input->next : input->position,
                       "a record runs past the end of the records, at byte %" PRIu64,
                       file->data_end);
    mark_cut(file, "inside a record");
    return ZS_OK;
}

int zs_perf_file_walk(struct zs_perf_file *file, zs_perf_visit *visit, void *context,
                      struct zs_error *error)
{
    struct zs_order order = {.meta = &file->meta, .visit = visit, .context = context};
    struct zs_perf_input input;
    int status = zs_perf_input_init(&input, file->fd, file->data_start, file->data_end, error);
    if (status == ZS_OK)
        status = queue_records(file, &input, &order, error);
    if (status == ZS_OK)
        status = zs_order_finish(&order, error);
    file->compressed = input.compressed;
    file->late = order.late;
    zs_perf_input_free(&input);
    zs_order_free(&order);
    return status;
}
