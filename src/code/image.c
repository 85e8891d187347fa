/* Opening ELF files and their separate debug files. */
#include "code/image_private.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define PERF_BUILD_ID_SIZE 20
#define LARGEST_COPIED (1 << 20)
#define CRC32_POLYNOMIAL UINT32_C(0xedb88320)

void zs_build_id_format(const struct zs_build_id *id, char text[ZS_BUILD_ID_TEXT])
{
    text[0] = '\0';
    for (size_t i = 0; i < ZS_MIN(id->size, sizeof id->bytes); i++)
        snprintf(text + 2 * i, 3, "%02x", id->bytes[i]);
}

bool zs_build_id_equal(const struct zs_build_id *a, const struct zs_build_id *b)
{
    /* perf.data cuts a long id short, and its older versions pad a short one with zeroes. */
    bool may_be_cut = a->size == PERF_BUILD_ID_SIZE || b->size == PERF_BUILD_ID_SIZE;
    for (size_t i = 0; i < (may_be_cut ? PERF_BUILD_ID_SIZE : sizeof a->bytes); i++)
        if ((i < a->size ? a->bytes[i] : 0) != (i < b->size ? b->bytes[i] : 0))
            return false;
    return true;
}

static struct zs_build_id read_build_id(Elf *elf)
{
    struct zs_build_id id = {0};
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    if (size > 0) {
        id.size = (uint8_t)ZS_MIN((size_t)size, sizeof id.bytes);
        memcpy(id.bytes, bytes, id.size);
    }
    return id;
}

static int open_elf(const char *path, Elf **elf, double *modified, struct zs_error *error)
{
    /* A recording may name what is now a pipe or a device, which opening could block or disturb. */
    struct stat status;
    if (stat(path, &status) != 0)
        return zs_fail_errno(error, "cannot open %s", path);
    if (!S_ISREG(status.st_mode))
        return zs_fail(error, ZS_ERR_FORMAT, "%s is not a regular file", path);
    *modified = zs_seconds_of(status.st_mtim);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return zs_fail_errno(error, "cannot open %s", path);
    elf_version(EV_CURRENT);
    /* A mapping follows its file when that is overwritten, as a plug-in may be between two loads.
     */
    *elf = elf_begin(fd, status.st_size <= LARGEST_COPIED ? ELF_C_READ : ELF_C_READ_MMAP_PRIVATE,
                     NULL);
    bool usable = elf_kind(*elf) == ELF_K_ELF && elf_cntl(*elf, ELF_C_FDREAD) == 0;
    close(fd);
    if (usable)
        return ZS_OK;
    elf_end(*elf);
    *elf = NULL;
    return zs_fail(error, ZS_ERR_FORMAT, "%s is not an ELF file", path);
}

static int read_layout(struct zs_image *image, struct zs_error *error)
{
    image->build_id = read_build_id(image->elf);
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && !zs_vec_push(&image->segments, segment))
            return zs_fail_memory(error);
    return ZS_OK;
}

static int finish_opening(struct zs_image *opened, int status, struct zs_image **image,
                          struct zs_error *error)
{
    if (status == ZS_OK)
        status = read_layout(opened, error);
    if (status == ZS_OK)
        *image = opened;
    else
        zs_image_close(opened);
    return status;
}

int zs_image_open(const char *path, struct zs_image **image, struct zs_error *error)
{
    struct zs_image *opened = calloc(1, sizeof *opened);
    if (!opened)
        return zs_fail_memory(error);
    opened->path = strdup(path);
    int status = opened->path ? open_elf(path, &opened->elf, &opened->modified, error)
                              : zs_fail_memory(error);
    return finish_opening(opened, status, image, error);
}

int zs_image_open_memory(const void *bytes, size_t size, struct zs_image **image,
                         struct zs_error *error)
{
    struct zs_image *opened = calloc(1, sizeof *opened);
    if (!opened)
        return zs_fail_memory(error);
    opened->memory = malloc(size + 1);
    if (!opened->memory)
        return finish_opening(opened, zs_fail_memory(error), image, error);
    elf_version(EV_CURRENT);
    opened->elf = elf_memory(memcpy(opened->memory, bytes, size), size);
    int status = elf_kind(opened->elf) == ELF_K_ELF
                     ? ZS_OK
                     : zs_fail(error, ZS_ERR_FORMAT, "the memory does not hold an ELF image");
    return finish_opening(opened, status, image, error);
}

static void format_build_id_path(char path[PATH_MAX], const char *root,
                                 const struct zs_build_id *id)
{
    char text[ZS_BUILD_ID_TEXT];
    zs_build_id_format(id, text);
    snprintf(path, PATH_MAX, "%s" DEBUG_ROOT "/.build-id/%.2s/%s.debug", root, text, text + 2);
}

static int open_checked(const char *path, const struct zs_build_id *expected,
                        struct zs_image **image, struct zs_error *error)
{
    if (access(path, F_OK) != 0)
        return ZS_ERR_NOT_FOUND;
    struct zs_image *opened = NULL;
    int status = zs_image_open(path, &opened, error);
    if (!opened)
        return status;
    if (!expected || !expected->size || zs_build_id_equal(expected, &opened->build_id)) {
        *image = opened;
        return ZS_OK;
    }
    char then[ZS_BUILD_ID_TEXT], now[ZS_BUILD_ID_TEXT];
    zs_build_id_format(expected, then);
    zs_build_id_format(&opened->build_id, now);
    zs_image_close(opened);
    return zs_fail(error, ZS_ERR_FORMAT,
                   "%s has changed since the recording (build id %.12s, recorded %.12s)", path,
                   now[0] ? now : "none", then);
}

int zs_image_open_recorded(const char *path, const struct zs_build_id *expected, const char *symfs,
                           struct zs_image **image, struct zs_error *error)
{
    char places[5][PATH_MAX];
    size_t count = 0;
    bool identified = expected && expected->size;
    if (symfs) {
        snprintf(places[count++], PATH_MAX, "%s/%s", symfs, path + (path[0] == '/'));
        snprintf(places[count++], PATH_MAX, "%s/%s", symfs, basename(path));
    }
    /* With another machine's files given, ours will do only if they are provably the same. */
    if (path[0] == '/' && (!symfs || identified))
        snprintf(places[count++], PATH_MAX, "%s", path);
    if (identified && symfs)
        format_build_id_path(places[count++], symfs, expected);
    if (identified)
        format_build_id_path(places[count++], "", expected);

    int failure = ZS_ERR_NOT_FOUND;
    for (size_t i = 0; i < count; i++) {
        struct zs_error cause;
        int status = open_checked(places[i], expected, image, &cause);
        if (status == ZS_OK) {
            (*image)->symfs = symfs ? strdup(symfs) : NULL;
            return ZS_OK;
        }
        if (status != ZS_ERR_NOT_FOUND && failure == ZS_ERR_NOT_FOUND)
            failure = zs_fail(error, status, "%s", cause.message);
    }
    if (failure == ZS_ERR_NOT_FOUND)
        zs_error_set(error, failure, "%s is missing", path);
    zs_error_advise(error, "put a copy in a folder and name that with --symfs");
    return failure;
}

static void free_table(struct zs_symbol_table *table)
{
    zs_vec_free(&table->entries);
    zs_spans_free(&table->spans);
}

struct zs_image *zs_image_retain(struct zs_image *image)
{
    if (image)
        image->retains++;
    return image;
}

void zs_image_close(struct zs_image *image)
{
    if (!image || image->retains-- > 0)
        return;
    zs_source_index_free(image->source);
    free_table(&image->named);
    free_table(&image->inferred);
    zs_intern_free(&image->texts);
    zs_vec_free(&image->segments);
    elf_end(image->debug_file);
    elf_end(image->elf);
    free(image->memory);
    free(image->symfs);
    free(image->path);
    free(image);
}

const struct zs_build_id *zs_image_build_id(const struct zs_image *image)
{
    return &image->build_id;
}

double zs_image_modified(const struct zs_image *image)
{
    return image->modified;
}

bool zs_image_address_of_offset(const struct zs_image *image, uint64_t offset, uint64_t *address)
{
    /* Segments may share a page of the file, each at its own address: the executable one wins. */
    bool found = false;
    zs_vec_each (segment, &image->segments) {
        if (offset < zs_align_down(segment->p_offset, ZS_PAGE_SIZE) ||
            offset >= segment->p_offset + segment->p_filesz)
            continue;
        *address = offset - segment->p_offset + segment->p_vaddr;
        found = true;
        if (segment->p_flags & PF_X)
            break;
    }
    return found;
}

const uint8_t *zs_image_bytes_at(const struct zs_image *image, uint64_t address, size_t *size)
{
    size_t file_size = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(image->elf, &file_size);
    zs_vec_each (segment, &image->segments) {
        uint64_t into = address - segment->p_vaddr, offset = segment->p_offset + into;
        if (file && into < segment->p_filesz && offset < file_size) {
            *size = ZS_MIN(segment->p_filesz - into, file_size - offset);
            return file + offset;
        }
    }
    return NULL;
}

Elf_Scn *zs_elf_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *found =
            gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (found && header->sh_type != SHT_NOBITS && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

static uint32_t debuglink_checksum(Elf *elf)
{
    size_t size = 0;
    const uint8_t *bytes = (const uint8_t *)elf_rawfile(elf, &size);
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < CHAR_BIT; bit++)
            crc = crc >> 1 ^ (crc & 1 ? CRC32_POLYNOMIAL : 0);
    }
    return ~crc;
}

static bool try_debug_file(struct zs_image *image, const char *path, uint32_t checksum)
{
    Elf *elf;
    double modified;
    if (open_elf(path, &elf, &modified, NULL) != ZS_OK)
        return false;
    struct zs_build_id id = read_build_id(elf);
    GElf_Shdr header;
    bool matches = image->build_id.size ? zs_build_id_equal(&id, &image->build_id)
                                        : debuglink_checksum(elf) == checksum;
    if (matches && zs_elf_section(elf, ".symtab", &header))
        image->debug_file = elf;
    else
        elf_end(elf);
    return image->debug_file;
}

static bool find_by_build_id(struct zs_image *image, const char *root)
{
    if (!root || !image->build_id.size)
        return false;
    char path[PATH_MAX];
    format_build_id_path(path, root, &image->build_id);
    return try_debug_file(image, path, 0);
}

/* In the places where gdb looks. */
static void find_by_debuglink(struct zs_image *image)
{
    static const struct {
        const char *before, *after;
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
    GElf_Word checksum;
    const char *name = image->path ? dwelf_elf_gnu_debuglink(image->elf, &checksum) : NULL;
    for (size_t i = 0; name && !image->debug_file && i < ZS_COUNT(places); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%.*s%s%s", places[i].before,
                 (int)(basename(image->path) - image->path), image->path, places[i].after, name);
        try_debug_file(image, path, checksum);
    }
}

Elf *zs_image_debug_file(struct zs_image *image)
{
    if (!image->sought_debug_file && !find_by_build_id(image, image->symfs) &&
        !find_by_build_id(image, ""))
        find_by_debuglink(image);
    image->sought_debug_file = true;
    return image->debug_file;
}
