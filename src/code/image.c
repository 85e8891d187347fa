/* An image's life, identity and layout. */
#include "code/image_private.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/util.h"

#define PERF_BUILD_ID_SIZE 20

struct zs_build_id zs_build_id_of(const void *bytes, size_t size)
{
    struct zs_build_id id = {.size = (uint8_t)ZS_MIN(size, sizeof id.bytes)};
    memcpy(id.bytes, bytes, id.size);
    return id;
}

void zs_build_id_format(const struct zs_build_id *id, char text[ZS_BUILD_ID_TEXT])
{
    text[0] = '\0';
    for (size_t i = 0; !id->of_content && i < ZS_MIN(id->size, sizeof id->bytes); i++)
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

bool zs_file_is_unchanged(const struct stat *then, const struct stat *now)
{
    return then->st_dev == now->st_dev && then->st_ino == now->st_ino &&
           then->st_size == now->st_size && then->st_mtim.tv_sec == now->st_mtim.tv_sec &&
           then->st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

static int read_layout(struct zs_image *image, struct zs_error *error)
{
    image->elf = image->file.elf;
    image->build_id = zs_elf_build_id(image->elf);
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
    return finish_opening(opened, zs_elf_file_open(&opened->file, path, error), image, error);
}

int zs_image_open_memory(const void *bytes, size_t size, struct zs_image **image,
                         struct zs_error *error)
{
    struct zs_image *opened = calloc(1, sizeof *opened);
    if (!opened)
        return zs_fail_memory(error);
    void *copy = malloc(size + 1);
    if (!copy)
        return finish_opening(opened, zs_fail_memory(error), image, error);
    int status = zs_elf_file_open_memory(&opened->file, memcpy(copy, bytes, size), size)
                     ? ZS_OK
                     : zs_fail(error, ZS_ERR_FORMAT, "the memory does not hold an ELF image");
    return finish_opening(opened, status, image, error);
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
    zs_dwarf_free(image->dwarf);
    free(image->go);
    zs_symtab_free(&image->functions);
    zs_symtab_free(&image->inferred);
    zs_symtab_free(&image->variables);
    zs_symtab_free(&image->thread_variables);
    zs_intern_free(&image->texts);
    zs_vec_free(&image->segments);
    zs_elf_file_close(&image->mini_debug_file);
    zs_elf_file_close(&image->debug_file);
    zs_elf_file_close(&image->file);
    free(image->symfs);
    free(image);
}

const struct zs_build_id *zs_image_build_id(const struct zs_image *image)
{
    return &image->build_id;
}

const struct zs_build_id *zs_image_identity(struct zs_image *image)
{
    if (image->build_id.size)
        return &image->build_id;
    if (!image->identity.size) {
        size_t size = 0;
        const char *bytes = elf_rawfile(image->elf, &size);
        XXH128_hash_t hash = XXH3_128bits(bytes, size);
        image->identity = zs_build_id_of(&hash, sizeof hash);
        image->identity.of_content = true;
    }
    return &image->identity;
}

const struct stat *zs_image_status(const struct zs_image *image)
{
    return &image->file.status;
}

double zs_image_modified(const struct zs_image *image)
{
    return zs_seconds_of(image->file.status.st_mtim);
}

const char *zs_image_problem(const struct zs_image *image)
{
    return image->problem;
}

struct zs_image_build zs_image_build_of(struct zs_image *image)
{
    GElf_Shdr header;
    struct zs_image_build build = {
        .has_go = zs_go_has_table(image),
        .has_code_relocations = zs_elf_section(image->elf, ".rela.text", &header),
    };
    zs_vec_each (function, &zs_image_functions(image)->symbols)
        build.has_rust |= strcmp(function->name, "rust_eh_personality") == 0;
    return build;
}

bool zs_image_segment(const struct zs_image *image, uint32_t type, struct zs_segment *segment)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(image->elf, i, &header); i++) {
        if (header.p_type == type) {
            *segment = (struct zs_segment){header.p_vaddr, header.p_memsz, header.p_align};
            return true;
        }
    }
    return false;
}

struct zs_segment zs_image_extent(const struct zs_image *image)
{
    uint64_t start = image->segments.count ? UINT64_MAX : 0, end = 0;
    zs_vec_each (segment, &image->segments) {
        start = ZS_MIN(start, segment->p_vaddr);
        end = ZS_MAX(end, segment->p_vaddr + segment->p_memsz);
    }
    return (struct zs_segment){.address = start, .size = end - start};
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

uint64_t zs_image_code_start(const struct zs_image *image)
{
    zs_vec_each (segment, &image->segments)
        if (segment->p_flags & PF_X)
            return zs_align_down(segment->p_vaddr, ZS_PAGE_SIZE);
    return 0;
}

bool zs_image_offset_of_code(const struct zs_image *image, uint64_t address, uint64_t *offset)
{
    zs_vec_each (segment, &image->segments) {
        if (segment->p_flags & PF_X && address >= zs_align_down(segment->p_vaddr, ZS_PAGE_SIZE) &&
            address < segment->p_vaddr + segment->p_filesz) {
            *offset = address - segment->p_vaddr + segment->p_offset;
            return true;
        }
    }
    return false;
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
