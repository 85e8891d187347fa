/* What the files that implement code/image.h and code/source.h share. */
#ifndef ZS_CODE_IMAGE_PRIVATE_H
#define ZS_CODE_IMAGE_PRIVATE_H

#include <elfutils/libdw.h>
#include <gelf.h>
#include <sys/stat.h>

#include "base/intern.h"
#include "code/image.h"

struct zs_source_frame;

/* A zeroed one is closed. */
struct zs_elf_file {
    Elf *elf;
    char *path;   /* NULL if it has no file, */
    void *memory; /* and then this is behind `elf` */
    struct stat status;
    bool is_mapped; /* and not copied, so that it follows its file when that is overwritten */
};

struct zs_image {
    size_t retains;
    struct zs_elf_file file;
    Elf *elf;    /* that of `file` */
    char *symfs; /* the root under which debug files are sought first, or NULL */
    struct zs_build_id build_id, identity;
    ZS_VEC(GElf_Phdr) segments;
    struct zs_intern texts;

    bool sought_debug_file, sought_mini_debug_file;
    struct zs_elf_file debug_file, mini_debug_file;

    bool has_read_functions, has_inferred_functions, has_read_variables;
    bool has_all_names; /* and not only those that it exports */
    struct zs_symtab functions, variables, thread_variables;
    struct zs_symtab inferred; /* PLT stubs, and what only the unwind tables know */

    struct zs_dwarf *dwarf;
    struct zs_source_index *source;
    struct zs_go_table *go;
    const char *problem; /* see zs_image_problem() */
};

/* Whether the file has been written to since it was mapped. Reading it could then fault. */
bool zs_elf_file_is_overwritten(const struct zs_elf_file *file);
int zs_elf_file_open(struct zs_elf_file *file, const char *path, struct zs_error *error);
/* Takes over `memory`, which is from malloc(), even if it fails. */
bool zs_elf_file_open_memory(struct zs_elf_file *file, void *memory, size_t size);
void zs_elf_file_close(struct zs_elf_file *file);

struct zs_build_id zs_elf_build_id(Elf *elf);
Elf_Scn *zs_elf_section(Elf *elf, const char *name, GElf_Shdr *header);
bool zs_elf_section_is_plt(Elf *elf, const GElf_Shdr *header);
/* Visits the relocations that the loader applies. */
void zs_elf_each_relocation(Elf *elf,
                            void (*visit)(void *context, const GElf_Shdr *section,
                                          const GElf_Rela *relocation),
                            void *context);

/* The separate file that holds the image's symbols and debug information, or NULL. */
Elf *zs_image_debug_file(struct zs_image *image);
/* The symbols that Fedora and its kin pack into a stripped file, or NULL. */
Elf *zs_image_mini_debug_file(struct zs_image *image);
/* Opens the file that dwz shared out of `owner`, which names it by `link` and `id`. */
bool zs_image_open_shared_debug_file(const struct zs_image *image, const struct zs_elf_file *owner,
                                     const char *link, const struct zs_build_id *id,
                                     struct zs_elf_file *file);

/* The image's DWARF or that of its debug file, or NULL. */
Dwarf *zs_image_dwarf(struct zs_image *image);
/* Sets the image's problem to why libdw did not find the split-off part of a unit. */
void zs_dwarf_explain_skeleton(struct zs_image *image, Dwarf_Die *skeleton);
void zs_dwarf_free(struct zs_dwarf *dwarf);

const struct zs_symtab *zs_image_inferred_functions(struct zs_image *image);

/* From the table that Go's runtime keeps. False, or 0 frames, if there is none. */
bool zs_go_read_functions(struct zs_image *image, struct zs_symtab *table);
bool zs_go_has_table(struct zs_image *image);
/* The bytes between the stack pointer and the return address there; negative if not known. */
int32_t zs_go_frame_size(struct zs_image *image, uint64_t address);
size_t zs_go_frames_at(struct zs_image *image, uint64_t address, struct zs_source_frame *frames);

/* The name of a function into which one that `pattern` names was inlined, or NULL. */
const char *zs_source_find_inlined(struct zs_image *image, const char *pattern);
void zs_source_index_free(struct zs_source_index *index);

#endif
