/* The functions and variables that an image's symbol tables name. */
#include <string.h>

#include "base/util.h"
#include "code/image_private.h"

/* The table in which the symbol belongs, or NULL. */
static struct zs_symtab *table_for(struct zs_image *image, unsigned type, const GElf_Shdr *section)
{
    switch (type) {
    case STT_FUNC:
    case STT_GNU_IFUNC:
    case STT_NOTYPE:
        return section->sh_flags & SHF_EXECINSTR ? &image->functions : NULL;
    case STT_OBJECT:
        return section->sh_flags & SHF_ALLOC ? &image->variables : NULL;
    case STT_TLS:
        return &image->thread_variables;
    default:
        return NULL;
    }
}

static void add_symbol(struct zs_image *image, struct zs_symtab *table, Elf *elf, size_t names,
                       const GElf_Sym *entry)
{
    unsigned type = GELF_ST_TYPE(entry->st_info);
    GElf_Shdr section;
    if (entry->st_shndx == SHN_UNDEF || entry->st_shndx >= SHN_LORESERVE ||
        !gelf_getshdr(elf_getscn(elf, entry->st_shndx), &section) ||
        table_for(image, type, &section) != table)
        return;
    struct zs_symbol symbol = {
        .name = elf_strptr(elf, names, entry->st_name),
        .address = entry->st_value,
        .size = entry->st_size,
        .is_ifunc = type == STT_GNU_IFUNC,
        .is_label = type == STT_NOTYPE,
        .is_local = GELF_ST_BIND(entry->st_info) == STB_LOCAL,
        .is_unsized = !entry->st_size && table == &image->functions,
    };
    /* Compilers leave markers and local labels that start with a dot. */
    if (!symbol.name || !symbol.name[0] || (symbol.is_label && symbol.name[0] == '.'))
        return;
    uint64_t into = symbol.address - section.sh_addr;
    /* mold names its PLT stubs, but in its own way and not all of them. */
    if (table == &image->functions &&
        (into >= section.sh_size || zs_elf_section_is_plt(elf, &section)))
        return;
    if (symbol.is_unsized)
        symbol.size = section.sh_size - into;
    const char *version = strchr(symbol.name + 1, '@');
    if (version)
        symbol.name =
            zs_intern_format(&image->texts, "%.*s", (int)(version - symbol.name), symbol.name);
    if (symbol.name)
        zs_symtab_add(table, &symbol);
}

static bool read_section(struct zs_image *image, struct zs_symtab *table, Elf *elf,
                         const char *name)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(zs_elf_section(elf, name, &header), NULL);
    GElf_Sym entry;
    for (int i = 0; data && gelf_getsym(data, i, &entry); i++)
        add_symbol(image, table, elf, header.sh_link, &entry);
    return data;
}

/* False if all that there is to read is what the file exports. */
static bool read_symbols(struct zs_image *image, struct zs_symtab *table)
{
    if (read_section(image, table, image->elf, ".symtab") ||
        read_section(image, table, zs_image_debug_file(image), ".symtab"))
        return true;
    /* MiniDebugInfo leaves out what is exported. */
    read_section(image, table, image->elf, ".dynsym");
    return read_section(image, table, zs_image_mini_debug_file(image), ".symtab");
}

const struct zs_symtab *zs_image_functions(struct zs_image *image)
{
    if (image->has_read_functions)
        return &image->functions;
    image->has_read_functions = true;
    if (!zs_elf_file_is_overwritten(&image->file))
        image->has_all_names = read_symbols(image, &image->functions) ||
                               zs_go_read_functions(image, &image->functions);
    zs_symtab_index(&image->functions);
    return &image->functions;
}

static void read_variables(struct zs_image *image)
{
    if (image->has_read_variables)
        return;
    image->has_read_variables = true;
    read_symbols(image, &image->variables);
    zs_symtab_index(&image->variables);
    read_symbols(image, &image->thread_variables);
    zs_symtab_index(&image->thread_variables);
}

const struct zs_symtab *zs_image_variables(struct zs_image *image)
{
    read_variables(image);
    return &image->variables;
}

const struct zs_symtab *zs_image_thread_variables(struct zs_image *image)
{
    read_variables(image);
    return &image->thread_variables;
}

const struct zs_symbol *zs_image_symbol_at(struct zs_image *image, uint64_t address)
{
    const struct zs_symbol *symbol = zs_symtab_find(zs_image_functions(image), address);
    return symbol ? symbol : zs_symtab_find(zs_image_inferred_functions(image), address);
}

uint64_t zs_image_same_symbol_until(struct zs_image *image, uint64_t address)
{
    uint64_t until = zs_symtab_same_until(zs_image_functions(image), address);
    if (zs_symtab_find(zs_image_functions(image), address))
        return until;
    uint64_t inferred = zs_symtab_same_until(zs_image_inferred_functions(image), address);
    return ZS_MIN(until, inferred);
}

void zs_image_each_name_at(struct zs_image *image, uint64_t address,
                           void (*visit)(void *context, const struct zs_symbol *symbol),
                           void *context)
{
    const struct zs_symtab *table = zs_image_functions(image);
    if (!zs_symtab_find(table, address))
        table = zs_image_inferred_functions(image);
    zs_symtab_each_at(table, address, visit, context);
}

void zs_image_each_function(struct zs_image *image,
                            void (*visit)(void *context, const struct zs_symbol *symbol),
                            void *context)
{
    const struct zs_symtab *tables[] = {zs_image_functions(image),
                                        zs_image_inferred_functions(image)};
    for (size_t i = 0; i < ZS_COUNT(tables); i++)
        zs_vec_each (span, &tables[i]->spans.all)
            visit(context, &tables[i]->symbols.items[span->item]);
}
