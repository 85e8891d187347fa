/* What the files that implement code/image.h and code/source.h share. */
#ifndef ZS_CODE_IMAGE_PRIVATE_H
#define ZS_CODE_IMAGE_PRIVATE_H

#include <gelf.h>

#include "base/intern.h"
#include "code/image.h"
#include "code/spans.h"

struct zs_symbol_entry {
    struct zs_symbol symbol;
    uint64_t section_end;
    bool is_local, is_label;
};

struct zs_symbol_table {
    bool loaded;
    ZS_VEC(struct zs_symbol_entry) entries;
    struct zs_spans spans; /* one for each function, of its best alias */
};

struct zs_image {
    size_t retains;
    Elf *elf;
    void *memory; /* behind `elf`, if it has no file */
    char *path;   /* NULL if it has no file */
    char *symfs;
    double modified;
    struct zs_build_id build_id;
    ZS_VEC(GElf_Phdr) segments;
    struct zs_intern texts;

    bool sought_debug_file;
    Elf *debug_file;

    bool has_symtab;
    struct zs_symbol_table named;
    struct zs_symbol_table inferred; /* PLT stubs, and what only the unwind tables know */
    struct zs_source_index *source;
};

/* The separate file that holds the image's symbols and debug information, or NULL. */
Elf *zs_image_debug_file(struct zs_image *image);
Elf_Scn *zs_elf_section(Elf *elf, const char *name, GElf_Shdr *header);

/* These load their table on first use. Without memory, it holds fewer symbols. */
const struct zs_symbol_table *zs_image_named_symbols(struct zs_image *image);
const struct zs_symbol_table *zs_image_inferred_symbols(struct zs_image *image);
const struct zs_symbol *zs_symbol_table_find(const struct zs_symbol_table *table, uint64_t address);

/* The name of a function into which one that `pattern` names was inlined, or NULL. */
const char *zs_source_find_inlined(struct zs_image *image, const char *pattern);
void zs_source_index_free(struct zs_source_index *index);

#endif
