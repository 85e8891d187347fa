/* Handing an image's DWARF to libdw, and saying what of it cannot be read. */
#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "code/image_private.h"

enum { COMPRESSED_WITH_ZSTD = 2 }; /* ELFCOMPRESS_ZSTD, which older headers lack */

#define FIRST_VERSION_WITH_DWP "0.191"

struct zs_dwarf {
    const struct zs_elf_file *source;
    Elf *reopened;
    Dwarf *own, *shared;
    struct zs_elf_file shared_file;
};

static Elf_Scn *debug_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    char plain[32], gnu_compressed[32];
    snprintf(plain, sizeof plain, ".debug_%s", name);
    snprintf(gnu_compressed, sizeof gnu_compressed, ".zdebug_%s", name);
    Elf_Scn *section = zs_elf_section(elf, plain, header);
    return section ? section : zs_elf_section(elf, gnu_compressed, header);
}

/* libdw looks for .dwo and .dwp files beside the one whose descriptor it is given, and an image
 * holds none. Returns -1 if the path no longer leads to the same file. */
static int reopen(const struct zs_elf_file *file)
{
    int fd = file->path ? open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    struct stat now;
    if (fd < 0 || (fstat(fd, &now) == 0 && zs_file_is_unchanged(&file->status, &now)))
        return fd;
    close(fd);
    return -1;
}

/* A linker that discards a function leaves its lines in the table, starting at address 0, from
 * where those of a large one reach over live code. libdw sorts all rows by address and forgets
 * which belong together, so they are moved out of the way before it reads them. */
static void move_discarded_lines(Elf *elf)
{
    const uint64_t nowhere = UINT64_C(1) << 63;
    static const uint8_t start_at_zero[3 + sizeof nowhere] = {0, 1 + sizeof nowhere,
                                                              DW_LNE_set_address};
    GElf_Shdr header;
    const Elf_Data *data = elf_getdata(debug_section(elf, "line", &header), NULL);
    if (!data || !data->d_buf)
        return;
    uint8_t *at = data->d_buf, *end = at + data->d_size;
    while ((at = memmem(at, (size_t)(end - at), start_at_zero, sizeof start_at_zero))) {
        at += sizeof start_at_zero;
        memcpy(at - sizeof nowhere, &nowhere, sizeof nowhere);
    }
}

/* libdw has unpacked by now all that it can. Without some of the sections it would misread. */
static bool check_unpacked(struct zs_image *image, Elf *elf)
{
    static const char *const needed[] = {"info", "abbrev", "line", "str", "line_str", NULL};
    for (const char *const *name = needed; *name; name++) {
        GElf_Shdr header;
        GElf_Chdr packing;
        Elf_Scn *section = debug_section(elf, *name, &header);
        if (!section || !(header.sh_flags & SHF_COMPRESSED) || !gelf_getchdr(section, &packing))
            continue;
        image->problem =
            packing.ch_type != COMPRESSED_WITH_ZSTD
                ? "its compressed debug information is damaged, so it has no source lines"
                : zs_intern_format(&image->texts,
                                   "its debug information is compressed with zstd, which the "
                                   "installed elfutils (%s) cannot read, so it has no source "
                                   "lines; use elfutils 0.189 or later, or link with -gz=zlib",
                                   dwfl_version(NULL));
        return false;
    }
    return true;
}

/* False if libdw would go on to read another build's file, which it does not check. */
static bool join_shared_part(struct zs_image *image, struct zs_dwarf *dwarf)
{
    const char *link;
    const void *bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf->own, &link, &bytes);
    GElf_Shdr header;
    if (size <= 0 && debug_section(dwarf->source->elf, "sup", &header) && !dwarf_getalt(dwarf->own))
        image->problem = "the installed elfutils does not follow .debug_sup to the part that dwz "
                         "shared out, so inlined functions may have no names; run dwz without -5";
    if (size <= 0)
        return true;
    struct zs_build_id id = zs_build_id_of(bytes, (size_t)size);
    if (zs_image_open_shared_debug_file(image, dwarf->source, link, &id, &dwarf->shared_file))
        dwarf->shared = dwarf_begin_elf(dwarf->shared_file.elf, DWARF_C_READ, NULL);
    if (dwarf->shared) {
        dwarf_setalt(dwarf->own, dwarf->shared);
        return true;
    }
    bool is_safe = !dwarf_getalt(dwarf->own);
    image->problem = zs_intern_format(
        &image->texts, "dwz moved a part of its debug information to %s, which %s", link,
        is_safe ? "is missing or unreadable, so inlined functions may have no names"
                : "is of another build, so it has no source lines");
    return is_safe;
}

static void begin_dwarf(struct zs_image *image, struct zs_dwarf *dwarf)
{
    GElf_Shdr header;
    bool has_own = debug_section(image->elf, "info", &header);
    if (!has_own && !zs_image_debug_file(image))
        return;
    dwarf->source = has_own ? &image->file : &image->debug_file;
    int fd = reopen(dwarf->source);
    dwarf->reopened = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    Elf *elf = dwarf->reopened ? dwarf->reopened : dwarf->source->elf;
    dwarf->own = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (fd >= 0) {
        elf_cntl(dwarf->reopened, ELF_C_FDREAD);
        close(fd);
    }
    if (check_unpacked(image, elf) && dwarf->own && join_shared_part(image, dwarf)) {
        move_discarded_lines(elf);
        return;
    }
    dwarf_end(dwarf->own);
    dwarf->own = NULL;
}

Dwarf *zs_image_dwarf(struct zs_image *image)
{
    if (!image->dwarf && (image->dwarf = calloc(1, sizeof *image->dwarf)))
        begin_dwarf(image, image->dwarf);
    return image->dwarf ? image->dwarf->own : NULL;
}

void zs_dwarf_explain_skeleton(struct zs_image *image, Dwarf_Die *skeleton)
{
    char package[PATH_MAX];
    const char *path = image->file.path, *version = dwfl_version(NULL);
    snprintf(package, sizeof package, "%s.dwp", path ? path : "");
    if (path && access(package, F_OK) == 0 && strverscmp(version, FIRST_VERSION_WITH_DWP) < 0) {
        image->problem = zs_intern_format(
            &image->texts,
            "the installed elfutils (%s) is too old to read %s, so inlined functions are not "
            "shown; use elfutils " FIRST_VERSION_WITH_DWP " or later, or keep the .dwo files",
            version, basename(package));
        return;
    }
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &attribute));
    if (!name)
        name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &attribute));
    if (!name || image->problem)
        return;
    const char *suffix = strrchr(name, '.');
    if (suffix && strcmp(suffix, ".o") == 0)
        image->problem =
            zs_intern_format(&image->texts,
                             "its split debug information was left in object files, such as %s, "
                             "where elfutils does not read it, so inlined functions are not shown; "
                             "build with -gsplit-dwarf in place of -gsplit-dwarf=single",
                             name);
    else
        image->problem = zs_intern_format(&image->texts,
                                          "its split debug information, such as %s, is missing or "
                                          "of another build, so inlined functions are not shown",
                                          name);
}

void zs_dwarf_free(struct zs_dwarf *dwarf)
{
    if (!dwarf)
        return;
    dwarf_end(dwarf->own);
    dwarf_end(dwarf->shared);
    elf_end(dwarf->reopened);
    zs_elf_file_close(&dwarf->shared_file);
    free(dwarf);
}
