#include "survey/mapped_code.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/util.h"
#include "process/locate.h"
#include "survey/aggregator.h"

#define NS_PER_SECOND 1e9

/* Our monotonic clock is not the kernel's in a time namespace, which shows in such an age. */
#define OLDEST_RECORD 60.0

static struct zs_mapping mapping_of(const struct zs_mmap_record *record)
{
    return (struct zs_mapping){record->address, record->address + record->size, record->offset,
                               .inode = record->inode, .path = record->path};
}

static int add_file(struct zs_mapped_code *code, const struct zs_mmap_record *record,
                    uint64_t since, struct zs_image *image, struct zs_error *error)
{
    struct zs_code_source *source =
        zs_code_sources_add(&code->meta->sources, record->path, zs_code_source_key(record), since);
    if (!source) {
        zs_image_close(image);
        return zs_fail_memory(error);
    }
    source->image = image;
    source->identity = image ? *zs_image_identity(image) : record->build_id;
    if (!source->identity.size || source->identity.of_content)
        return ZS_OK;
    return zs_meta_add_binary(code->meta, record->path, &source->identity, false, error);
}

static int note_identified_file(struct zs_mapped_code *code, const struct zs_mmap_record *record,
                                struct zs_code_source *known, struct zs_error *error)
{
    if (known && known->image)
        return ZS_OK;
    struct zs_mapping mapping = mapping_of(record);
    struct zs_image *image = zs_mapping_open_build((pid_t)record->tid, &mapping, &record->build_id);
    if (!known)
        return add_file(code, record, 0, image, error);
    known->image = image;
    return ZS_OK;
}

/* Whether the file was written after `time`, and so may no longer be what was mapped then. One that
 * has only lost its last name counts as changed too, but then it is the mapping that led to it. */
static bool changed_after(const struct stat *file, uint64_t time)
{
    double age = (double)(int64_t)(zs_now_ns() - time) / NS_PER_SECOND;
    if (!file->st_nlink || age < 0 || age > OLDEST_RECORD)
        return false;
    /* A time in the future is that of a file server's clock. */
    double now = zs_wall_seconds(), changed = zs_seconds_of(file->st_ctim);
    return changed > now - age && changed <= now;
}

/* Go writes no build id. The kernel also leaves it out before Linux 5.12, or when the file's notes
 * are not in memory. */
static int note_file_by_inode(struct zs_mapped_code *code, const struct zs_mmap_record *record,
                              uint64_t time, const struct zs_code_source *known,
                              struct zs_error *error)
{
    char path[PATH_MAX];
    struct stat status;
    struct zs_mapping mapping = mapping_of(record);
    if (!zs_mapping_locate((pid_t)record->tid, &mapping, path, &status))
        return known ? ZS_OK : add_file(code, record, time, NULL, error);
    if (known && known->image && zs_file_is_unchanged(zs_image_status(known->image), &status))
        return ZS_OK;
    struct zs_image *image = NULL;
    if (!changed_after(&status, time))
        zs_image_open(path, &image, NULL);
    return !image && known && !known->image ? ZS_OK : add_file(code, record, time, image, error);
}

static int note_generated(struct zs_mapped_code *code, const struct zs_mmap_record *record,
                          struct zs_error *error)
{
    uint64_t *number = zs_map_insert(&code->runtime_of_pid, record->pid);
    if (!number || !zs_vec_reserve(&code->runtimes, 1))
        return zs_fail_memory(error);
    if (!*number) {
        struct zs_generated added = zs_generated_open((pid_t)record->pid, code->started);
        code->runtimes.items[code->runtimes.count++] = added;
        *number = code->runtimes.count;
        uint64_t started = (uint64_t)(added.started * NS_PER_SECOND);
        if (!zs_code_sources_add(&code->meta->sources, "", record->pid, started))
            return zs_fail_memory(error);
    }
    struct zs_mapping mapping = mapping_of(record);
    zs_generated_offer(&code->runtimes.items[*number - 1], &mapping);
    return ZS_OK;
}

int zs_mapped_code_note(struct zs_mapped_code *code, const struct zs_record *record,
                        struct zs_error *error)
{
    struct zs_mmap_record mapping;
    if (!zs_record_parse_mmap(record, &mapping))
        return ZS_OK;
    if (zs_listing_is_jitdump(mapping.path))
        return note_generated(code, &mapping, error);
    /* A file in memory may hold generated code, or a whole program. */
    if (zs_mapping_is_anonymous(mapping.path) && !mapping.build_id.size)
        ZS_TRY(note_generated(code, &mapping, error));
    if (mapping.path[0] != '/' || (!mapping.inode && !mapping.build_id.size))
        return ZS_OK;
    uint32_t event = zs_meta_event_of(code->meta, record);
    uint64_t time =
        event == ZS_NO_EVENT ? 0 : zs_record_time(&code->meta->events.items[event].attr, record);
    struct zs_code_source *known = zs_code_sources_find(&code->meta->sources, mapping.path,
                                                        zs_code_source_key(&mapping), time);
    return mapping.build_id.size ? note_identified_file(code, &mapping, known, error)
                                 : note_file_by_inode(code, &mapping, time, known, error);
}

/* What is to be kept of one source. */
struct keeping {
    struct zs_code_source *source;
    struct zs_symtab generated;
    struct zs_map kept; /* by the address of the symbol */
    bool out_of_memory;
};

struct keeper {
    ZS_VEC(struct keeping) all;
    struct zs_map of_source;
};

static int add_keeping(struct keeper *keeper, struct keeping keeping, struct zs_error *error)
{
    uint64_t *index = zs_map_insert(&keeper->of_source, (uintptr_t)keeping.source);
    if (index && zs_vec_push(&keeper->all, keeping)) {
        *index = keeper->all.count - 1;
        return ZS_OK;
    }
    zs_symtab_free(&keeping.generated);
    return zs_fail_memory(error);
}

static bool is_out_of_reach(const struct zs_code_source *source)
{
    struct stat status;
    return source->image && (stat(source->path, &status) != 0 ||
                             !zs_file_is_unchanged(zs_image_status(source->image), &status));
}

static int choose_sources(struct zs_mapped_code *code, struct keeper *keeper,
                          struct zs_error *error)
{
    zs_vec_each (source, &code->meta->sources.all)
        if (is_out_of_reach(*source))
            ZS_TRY(add_keeping(keeper, (struct keeping){.source = *source}, error));
    zs_vec_each (runtime, &code->runtimes) {
        struct keeping keeping = {
            .source = zs_code_sources_find(&code->meta->sources, "", (uint64_t)runtime->pid, 0)};
        /* A map that is too large is no reason to lose the recording. A report will say so. */
        int status =
            zs_generated_read(runtime, &keeping.generated, &keeping.source->is_timed, NULL);
        if (status == ZS_OK && keeping.generated.symbols.count)
            ZS_TRY(add_keeping(keeper, keeping, error));
        else
            zs_symtab_free(&keeping.generated);
    }
    return ZS_OK;
}

static void keep_symbol(void *context, const struct zs_symbol *symbol)
{
    struct keeping *keeping = context;
    uint64_t *kept = zs_map_insert(&keeping->kept, (uintptr_t)symbol);
    if (!kept || (!(*kept)++ && !zs_symtab_add(&keeping->source->names, symbol)))
        keeping->out_of_memory = true;
}

static int keep_located(struct keeper *keeper, const struct zs_places *places,
                        struct zs_error *error)
{
    zs_vec_each (location, &places->locations) {
        const struct zs_code_source *source = places->modules.items[location->module].source;
        const uint64_t *index = zs_map_find(&keeper->of_source, (uintptr_t)source);
        if (!index)
            continue;
        struct keeping *keeping = &keeper->all.items[*index];
        uint64_t address;
        if (!source->image) {
            zs_symtab_each_at(&keeping->generated, location->offset, keep_symbol, keeping);
        } else if (zs_image_address_of_offset(source->image, location->offset, &address)) {
            keeping->source->bias = address - location->offset;
            zs_image_each_name_at(source->image, address, keep_symbol, keeping);
        }
        if (keeping->out_of_memory)
            return zs_fail_memory(error);
    }
    return ZS_OK;
}

/* Where the samples fell is not worked out while recording, since it is seldom needed. */
static int keep_sampled(struct zs_mapped_code *code, struct keeper *keeper, int fd,
                        struct zs_error *error)
{
    struct zs_aggregator aggregator = {
        .options = {ZS_AGGREGATOR_STACKS | ZS_AGGREGATOR_BRANCHES, ZS_ANY_THREAD}};
    struct zs_perf_file file;
    int status = zs_perf_file_open(&file, fd, error);
    if (status == ZS_OK)
        status = zs_aggregator_begin(&aggregator, code->meta, error);
    if (status == ZS_OK)
        status = zs_perf_file_walk(&file, zs_aggregator_visit, &aggregator, error);
    if (status == ZS_OK)
        status = keep_located(keeper, &aggregator.places, error);
    zs_perf_file_close(&file);
    zs_aggregator_free(&aggregator);
    return status;
}

static int reopen_and_keep(struct zs_mapped_code *code, struct keeper *keeper, int written,
                           struct zs_error *error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", written);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return zs_fail_errno(error, "cannot read the recording back");
    int status = keep_sampled(code, keeper, fd, error);
    close(fd);
    return status;
}

int zs_mapped_code_keep_names(struct zs_mapped_code *code, int fd, struct zs_error *error)
{
    struct keeper keeper = {0};
    int status = choose_sources(code, &keeper, error);
    if (status == ZS_OK && keeper.all.count)
        status = reopen_and_keep(code, &keeper, fd, error);
    zs_vec_each (keeping, &keeper.all) {
        zs_symtab_free(&keeping->generated);
        zs_map_free(&keeping->kept);
    }
    zs_vec_free(&keeper.all);
    zs_map_free(&keeper.of_source);
    return status;
}

void zs_mapped_code_free(struct zs_mapped_code *code)
{
    zs_vec_each (runtime, &code->runtimes)
        zs_generated_close(runtime);
    zs_vec_free(&code->runtimes);
    zs_map_free(&code->runtime_of_pid);
}
