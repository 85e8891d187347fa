/* Opening an ELF file, and finding its parts. */
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/prefix.h"
#include "base/util.h"
#include "code/image_private.h"

enum { LARGEST_COPIED = 1 << 20 };

/* A package manager puts a new file in the old one's place. Others write over it, as over a plug-in
 * between two loads. */
static bool may_be_overwritten(const char *path)
{
    static const char *const packaged[] = {"/usr/lib", "/usr/bin/", "/usr/sbin/"};
    return !zs_starts_with_any(path, packaged, ZS_COUNT(packaged));
}

int zs_elf_file_open(struct zs_elf_file *file, const char *path, struct zs_error *error)
{
    /* A recording may name what is now a pipe or a device, which opening could block or disturb. */
    if (stat(path, &file->status) != 0)
        return zs_fail_errno(error, "cannot open %s", path);
    if (!S_ISREG(file->status.st_mode))
        return zs_fail(error, ZS_ERR_FORMAT, "%s is not a regular file", path);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return zs_fail_errno(error, "cannot open %s", path);
    fstat(fd, &file->status);
    elf_version(EV_CURRENT);
    file->is_mapped = file->status.st_size > LARGEST_COPIED || !may_be_overwritten(path);
    file->elf = elf_begin(fd, file->is_mapped ? ELF_C_READ_MMAP_PRIVATE : ELF_C_READ, NULL);
    bool usable = elf_kind(file->elf) == ELF_K_ELF && elf_cntl(file->elf, ELF_C_FDREAD) == 0;
    close(fd);
    file->path = usable ? strdup(path) : NULL;
    if (file->path)
        return ZS_OK;
    zs_elf_file_close(file);
    return usable ? zs_fail_memory(error)
                  : zs_fail(error, ZS_ERR_FORMAT, "%s is not an ELF file", path);
}

bool zs_elf_file_open_memory(struct zs_elf_file *file, void *memory, size_t size)
{
    elf_version(EV_CURRENT);
    *file = (struct zs_elf_file){.elf = elf_memory(memory, size), .memory = memory};
    if (elf_kind(file->elf) != ELF_K_ELF)
        zs_elf_file_close(file);
    return file->elf;
}

void zs_elf_file_close(struct zs_elf_file *file)
{
    elf_end(file->elf);
    free(file->memory);
    free(file->path);
    *file = (struct zs_elf_file){0};
}

bool zs_elf_file_is_overwritten(const struct zs_elf_file *file)
{
    struct stat now;
    const struct stat *then = &file->status;
    return file->is_mapped && stat(file->path, &now) == 0 && now.st_dev == then->st_dev &&
           now.st_ino == then->st_ino && !zs_file_is_unchanged(then, &now);
}

void zs_image_secure_names(struct zs_image *image)
{
    if (!image->file.is_mapped || !may_be_overwritten(image->file.path))
        return;
    zs_image_functions(image);
    zs_image_inferred_functions(image);
}

struct zs_build_id zs_elf_build_id(Elf *elf)
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    return size > 0 ? zs_build_id_of(bytes, (size_t)size) : (struct zs_build_id){0};
}

static const char *section_name(Elf *elf, const GElf_Shdr *header)
{
    size_t names;
    const char *name =
        elf_getshdrstrndx(elf, &names) == 0 ? elf_strptr(elf, names, header->sh_name) : NULL;
    return name ? name : "";
}

Elf_Scn *zs_elf_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
            strcmp(section_name(elf, header), name) == 0)
            return section;
    return NULL;
}

bool zs_elf_section_is_plt(Elf *elf, const GElf_Shdr *header)
{
    static const char *const names[] = {".plt", ".plt.got", ".plt.sec", ".iplt"};
    const char *name = section_name(elf, header);
    for (size_t i = 0; i < ZS_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

void zs_elf_each_relocation(Elf *elf,
                            void (*visit)(void *context, const GElf_Shdr *section,
                                          const GElf_Rela *relocation),
                            void *context)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
            !(header.sh_flags & SHF_ALLOC))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Rela relocation;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
            visit(context, &header, &relocation);
    }
}
