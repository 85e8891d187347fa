#include "engine/native/watch_space.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "process/control.h"
#include "process/locate.h"

#define INT3 0xcc

int zs_watch_space_new(pid_t pid, const struct zs_watch_space *parent,
                       struct zs_watch_space **result, struct zs_error *error)
{
    struct zs_watch_space *space = calloc(1, sizeof *space);
    if (!space)
        return zs_fail_memory(error);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/statm", pid);
    space->statm_fd = open(path, O_RDONLY | O_CLOEXEC);
    int status = zs_memory_open(&space->memory, pid, error);
    if (parent && status == ZS_OK) {
        bool copied = true;
        zs_vec_each (entry, &parent->entries)
            copied &= zs_vec_push(&space->entries, *entry);
        zs_vec_each (mapping, &parent->searched)
            copied &= zs_vec_push(&space->searched, *mapping);
        status = copied ? ZS_OK : zs_fail_memory(error);
        space->uses_int3 = parent->uses_int3;
        space->trap_action = parent->trap_action;
        space->pages = parent->pages;
        /* The parent's may have changed since the fork, so start from a known state. */
        space->planted = true;
        zs_watch_space_plant(space, false);
    }
    if (status < 0)
        zs_watch_space_free(space);
    else
        *result = space;
    return status;
}

void zs_watch_space_free(struct zs_watch_space *space)
{
    zs_memory_close(&space->memory);
    if (space->statm_fd >= 0)
        close(space->statm_fd);
    zs_vec_free(&space->entries);
    zs_vec_free(&space->searched);
    free(space);
}

bool zs_watch_entry_plant(const struct zs_watch_space *space, const struct zs_watch_entry *entry,
                          bool planted)
{
    uint8_t byte = planted ? INT3 : entry->first_byte;
    return !space->uses_int3 || zs_memory_write(&space->memory, entry->address, &byte, 1);
}

bool zs_watch_space_plant(struct zs_watch_space *space, bool planted)
{
    bool written = true;
    if (space->uses_int3 && space->planted != planted) {
        zs_vec_each (entry, &space->entries)
            written &= zs_watch_entry_plant(space, entry, planted);
        space->planted = planted;
    }
    return written;
}

/* The index of the first entry at or after `address`. */
static size_t lower_bound(const struct zs_watch_space *space, uint64_t address)
{
    size_t low = 0, high = space->entries.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (space->entries.items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool zs_watch_space_has_entry_in(const struct zs_watch_space *space, uint64_t start, uint64_t size)
{
    size_t index = lower_bound(space, start);
    return index < space->entries.count && space->entries.items[index].address - start < size;
}

struct zs_watch_entry *zs_watch_space_entry(const struct zs_watch_space *space, uint64_t address)
{
    return zs_watch_space_has_entry_in(space, address, 1)
               ? &space->entries.items[lower_bound(space, address)]
               : NULL;
}

static int add_entry(struct zs_watch_space *space, uint64_t address, bool is_resolver,
                     struct zs_error *error)
{
    const struct zs_mapping *mapping = zs_memory_mapping_at(&space->memory, address);
    struct zs_watch_entry entry = {address, mapping ? mapping->inode : 0, is_resolver, 0};
    if (zs_watch_space_entry(space, address) ||
        !zs_memory_read(&space->memory, address, &entry.first_byte, 1))
        return ZS_OK;
    if (!zs_vec_reserve(&space->entries, 1))
        return zs_fail_memory(error);
    size_t index = lower_bound(space, address);
    struct zs_watch_entry *place = &space->entries.items[index];
    memmove(place + 1, place, (space->entries.count++ - index) * sizeof *place);
    *place = entry;
    space->version++;
    space->uses_int3 |= space->entries.count > ZS_BREAKPOINT_COUNT;
    if (space->planted)
        zs_watch_entry_plant(space, place, true);
    return ZS_OK;
}

int zs_watch_space_resolve(struct zs_watch_space *space, uint64_t resolver, uint64_t target,
                           struct zs_error *error)
{
    struct zs_watch_entry *entry = zs_watch_space_entry(space, resolver);
    if (entry) {
        zs_watch_entry_plant(space, entry, false);
        size_t after = --space->entries.count - (size_t)(entry - space->entries.items);
        memmove(entry, entry + 1, after * sizeof *entry);
        space->version++;
    }
    return add_entry(space, target, false, error);
}

struct collector {
    struct zs_watch_file *file;
    bool failed;
};

static void collect(void *context, const struct zs_symbol *symbol)
{
    struct collector *collector = context;
    collector->failed |= !zs_vec_push(&collector->file->matches, *symbol);
}

/* Sets `index` to that of the mapped file, or past the end if it is no ELF file that we can read.
 */
static int find_file(struct zs_watch_files *files, pid_t pid, const struct zs_mapping *mapping,
                     size_t *index, struct zs_error *error)
{
    for (*index = 0; *index < files->files.count; ++*index)
        if (files->files.items[*index].inode == mapping->inode &&
            files->files.items[*index].device == mapping->device)
            return ZS_OK;
    char path[PATH_MAX];
    struct stat status;
    struct zs_image *image;
    if (!zs_vec_reserve(&files->files, 1) || !zs_vec_reserve(&files->images, 1))
        return zs_fail_memory(error);
    if (!zs_mapping_locate(pid, mapping, path, &status) || zs_image_open(path, &image, NULL) < 0)
        return ZS_OK;
    files->images.items[files->images.count++] = image;
    struct collector collector = {&files->files.items[files->files.count++], false};
    *collector.file = (struct zs_watch_file){.device = mapping->device, .inode = mapping->inode};
    zs_image_match(image, files->function, collect, &collector);
    files->matched |= collector.file->matches.count > 0;
    return collector.failed ? zs_fail_memory(error) : ZS_OK;
}

static int search_mapping(struct zs_watch_space *space, pid_t pid, const struct zs_mapping *mapping,
                          struct zs_watch_files *files, struct zs_error *error)
{
    size_t index;
    uint64_t first;
    ZS_TRY(find_file(files, pid, mapping, &index, error));
    if (index == files->files.count ||
        !zs_image_address_of_offset(files->images.items[index], mapping->offset, &first))
        return ZS_OK;
    zs_vec_each (symbol, &files->files.items[index].matches)
        if (symbol->address - first < mapping->end - mapping->start)
            ZS_TRY(add_entry(space, mapping->start + (symbol->address - first), symbol->is_ifunc,
                             error));
    return ZS_OK;
}

static bool is_same_code(const struct zs_mapping *a, const struct zs_mapping *b)
{
    return b && b->executable && a->start == b->start && a->end == b->end &&
           a->offset == b->offset && a->inode == b->inode;
}

static void drop_unmapped(struct zs_watch_space *space)
{
    size_t kept = 0;
    zs_vec_each (entry, &space->entries) {
        const struct zs_mapping *mapping = zs_memory_mapping_at(&space->memory, entry->address);
        if (mapping && mapping->inode == entry->inode)
            space->entries.items[kept++] = *entry;
    }
    space->version += kept != space->entries.count;
    space->entries.count = kept;
    kept = 0;
    zs_vec_each (old, &space->searched)
        if (is_same_code(old, zs_memory_mapping_at(&space->memory, old->start)))
            space->searched.items[kept++] = *old;
    space->searched.count = kept;
}

static uint64_t mapped_pages(const struct zs_watch_space *space)
{
    char text[32] = "";
    return pread(space->statm_fd, text, sizeof text - 1, 0) > 0 ? strtoull(text, NULL, 10) : 0;
}

bool zs_watch_space_has_grown(const struct zs_watch_space *space)
{
    return space->pages == 0 || mapped_pages(space) != space->pages;
}

int zs_watch_space_search(struct zs_watch_space *space, pid_t pid, struct zs_watch_files *files,
                          struct zs_error *error)
{
    space->pages = mapped_pages(space);
    /* Failure means that the process is being killed, which its threads will report. */
    int status = zs_memory_refresh(&space->memory, NULL);
    if (status < 0)
        return status == ZS_ERR_MEMORY ? zs_fail_memory(error) : ZS_OK;
    drop_unmapped(space);
    zs_vec_each (mapping, &space->memory.mappings) {
        bool known = !mapping->executable || mapping->shared || mapping->path[0] != '/';
        for (size_t i = 0; i < space->searched.count && !known; i++)
            known = is_same_code(&space->searched.items[i], mapping);
        if (known)
            continue;
        struct zs_mapping searched = *mapping;
        searched.path = NULL;
        if (!zs_vec_push(&space->searched, searched))
            return zs_fail_memory(error);
        ZS_TRY(search_mapping(space, pid, mapping, files, error));
    }
    return ZS_OK;
}

int zs_watch_files_explain(const struct zs_watch_files *files, struct zs_error *error)
{
    if (!files->matched) {
        zs_image_explain_no_match(files->images.items, files->images.count, files->function, error);
        return ZS_ERR_NOT_FOUND;
    }
    zs_error_set(error, ZS_ERR_NOT_FOUND, "'%s' exists but was never called", files->function);
    zs_error_advise(error, "if its callers have it inlined, mark it __attribute__((noinline))");
    return ZS_ERR_NOT_FOUND;
}

void zs_watch_files_free(struct zs_watch_files *files)
{
    zs_vec_each (file, &files->files)
        zs_vec_free(&file->matches);
    zs_vec_each (image, &files->images)
        zs_image_close(*image);
    zs_vec_free(&files->files);
    zs_vec_free(&files->images);
}
