#include "process/locate.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/prefix.h"
#include "base/util.h"

/* From the surest to the least sure. */
enum way { BY_MAPPING, BY_ROOT, BY_PROGRAM, BY_OUR_ROOT, WAY_COUNT };

static bool find_candidate(pid_t pid, const struct zs_mapping *mapping, enum way way,
                           char path[PATH_MAX], struct stat *status)
{
    if (way == BY_MAPPING)
        snprintf(path, PATH_MAX, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
                 mapping->end);
    else if (way == BY_ROOT)
        snprintf(path, PATH_MAX, "/proc/%d/root%s", pid, mapping->path);
    else if (way == BY_PROGRAM)
        snprintf(path, PATH_MAX, "/proc/%d/exe", pid);
    else
        snprintf(path, PATH_MAX, "%s", mapping->path);
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return false;
    /* The plain name outlasts the process, and has the file's debug files beside it. */
    struct stat plain;
    if (stat(mapping->path, &plain) == 0 && zs_file_is_unchanged(status, &plain))
        snprintf(path, PATH_MAX, "%s", mapping->path);
    return true;
}

/* Overlay file systems and btrfs report other devices, and the former may put the number of a layer
 * in the top bits of an inode's. */
bool zs_mapping_has_inode(uint64_t inode, const struct stat *file)
{
    const unsigned layer_bits = 16;
    return (inode ^ file->st_ino) << layer_bits == 0;
}

bool zs_mapping_locate(pid_t pid, const struct zs_mapping *mapping, char path[PATH_MAX],
                       struct stat *status)
{
    for (enum way way = 0; way < WAY_COUNT; way++)
        if (find_candidate(pid, mapping, way, path, status) &&
            zs_mapping_has_inode(mapping->inode, status))
            return true;
    return false;
}

struct zs_image *zs_mapping_open_build(pid_t pid, const struct zs_mapping *mapping,
                                       const struct zs_build_id *id)
{
    for (enum way way = 0; way < WAY_COUNT; way++) {
        char path[PATH_MAX];
        struct stat status;
        struct zs_image *image;
        if (!find_candidate(pid, mapping, way, path, &status) ||
            zs_image_open(path, &image, NULL) != ZS_OK)
            continue;
        if (zs_build_id_equal(id, zs_image_build_id(image)))
            return image;
        zs_image_close(image);
    }
    return NULL;
}

void zs_mapping_drop_deleted(char *path)
{
    char *mark = strrchr(path, ' ');
    if (mark && strcmp(mark, " (deleted)") == 0)
        *mark = '\0';
}

bool zs_mapping_is_anonymous(const char *path)
{
    static const char *const prefixes[] = {
        "//anon", "/dev/zero", "/anon_hugepage", "/memfd:", "/SYSV", "[heap]", "[stack", "[anon"};
    return !*path || zs_starts_with_any(path, prefixes, ZS_COUNT(prefixes));
}

/* Breakpoints and live patches change a few bytes. */
static bool holds_copy(const struct zs_memory *memory, uint64_t address, const uint8_t *original,
                       size_t size)
{
    enum { TOLERATED_SHARE = 16 };
    uint8_t bytes[ZS_PAGE_SIZE];
    size_t differences = 0;
    size = zs_memory_read(memory, address, bytes, ZS_MIN(size, sizeof bytes));
    for (size_t i = 0; i < size; i++)
        differences += bytes[i] != original[i];
    return differences <= size / TOLERATED_SHARE;
}

static bool stands_for(const struct zs_memory *memory, pid_t pid, const struct zs_mapping *file,
                       const struct zs_mapping *anonymous, struct zs_mapping *origin)
{
    char path[PATH_MAX];
    struct stat status;
    struct zs_image *image;
    if (!zs_mapping_locate(pid, file, path, &status) || zs_image_open(path, &image, NULL) != ZS_OK)
        return false;
    uint64_t address, offset;
    size_t size;
    bool is_copy = zs_image_address_of_offset(image, file->offset, &address);
    address += anonymous->start - file->start;
    is_copy = is_copy && zs_image_offset_of_code(image, address, &offset);
    const uint8_t *original = is_copy ? zs_image_bytes_at(image, address, &size) : NULL;
    is_copy = is_copy && (!original || holds_copy(memory, anonymous->start, original, size));
    zs_image_close(image);
    if (!is_copy)
        return false;
    *origin = *file;
    origin->start = anonymous->start;
    origin->end = anonymous->end;
    origin->offset = offset;
    origin->executable = true;
    return true;
}

/* A loaded file has no holes, so a part of it touches the copy on one side at least. */
bool zs_mapping_find_origin(const struct zs_memory *memory, pid_t pid,
                            const struct zs_mapping *anonymous, struct zs_mapping *origin)
{
    if (!zs_mapping_is_anonymous(anonymous->path))
        return false;
    const struct zs_mapping *before = zs_memory_mapping_at(memory, anonymous->start - 1);
    const struct zs_mapping *after = zs_memory_mapping_at(memory, anonymous->end);
    if (before && !zs_mapping_is_anonymous(before->path) &&
        stands_for(memory, pid, before, anonymous, origin))
        return true;
    return after && !zs_mapping_is_anonymous(after->path) &&
           stands_for(memory, pid, after, anonymous, origin);
}
