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

static bool is_defined(const GElf_Sym *entry)
{
    return entry->st_shndx != SHN_UNDEF && entry->st_shndx < SHN_LORESERVE;
}

static void add_symbol(struct zs_image *image, struct zs_symtab *table, Elf *elf,
                       const GElf_Shdr *section, const char *name, const GElf_Sym *entry)
{
    unsigned type = GELF_ST_TYPE(entry->st_info);
    if (table_for(image, type, section) != table)
        return;
    struct zs_symbol symbol = {
        .name = name,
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
    uint64_t into = symbol.address - section->sh_addr;
    /* mold names its PLT stubs, but in its own way and not all of them. */
    if (table == &image->functions &&
        (into >= section->sh_size || zs_elf_section_is_plt(elf, section)))
        return;
    if (symbol.is_unsized)
        symbol.size = section->sh_size - into;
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
    GElf_Shdr header, section;
    Elf_Data *data = elf_getdata(zs_elf_section(elf, name, &header), NULL);
    GElf_Sym entry;
    for (int i = 0; data && gelf_getsym(data, i, &entry); i++)
        if (is_defined(&entry) && gelf_getshdr(elf_getscn(elf, entry.st_shndx), &section))
            add_symbol(image, table, elf, &section, elf_strptr(elf, header.sh_link, entry.st_name),
                       &entry);
    return data;
}

/* Zero beyond the file. */
static uint32_t word_at(const struct zs_image *image, uint64_t address)
{
    size_t size;
    uint32_t word = 0;
    const uint8_t *bytes = zs_image_bytes_at(image, address, &size);
    if (bytes && size >= sizeof word)
        memcpy(&word, bytes, sizeof word);
    return word;
}

/* What the dynamic segment has for `tag`, or 0. */
static uint64_t dynamic_value(const struct zs_image *image, int64_t tag)
{
    struct zs_segment segment;
    size_t size = 0;
    const uint8_t *bytes = zs_image_segment(image, PT_DYNAMIC, &segment)
                               ? zs_image_bytes_at(image, segment.address, &size)
                               : NULL;
    Elf64_Dyn entry;
    for (size_t at = 0; bytes && at + sizeof entry <= size; at += sizeof entry) {
        memcpy(&entry, bytes + at, sizeof entry);
        if (entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    }
    return 0;
}

/* Only a hash table tells. GNU's has a header, a filter, buckets, and a word for each symbol from
 * `first` on, which is odd at the end of a bucket's chain. */
static uint64_t count_dynamic_symbols(const struct zs_image *image, uint64_t most)
{
    const uint64_t word = sizeof(uint32_t);
    uint64_t plain = dynamic_value(image, DT_HASH), gnu = dynamic_value(image, DT_GNU_HASH);
    if (plain || !gnu)
        return plain ? ZS_MIN(word_at(image, plain + word), most) : 0;
    uint64_t bucket_count = word_at(image, gnu), first = word_at(image, gnu + word);
    uint64_t buckets = gnu + 4 * word + word_at(image, gnu + 2 * word) * sizeof(uint64_t);
    uint64_t last = 0;
    size_t size;
    if (!zs_image_bytes_at(image, buckets, &size) || bucket_count > size / word)
        return 0;
    for (uint64_t i = 0; i < bucket_count; i++)
        last = ZS_MAX(last, word_at(image, buckets + i * word));
    if (last < first)
        return 0;
    while (last < most && !(word_at(image, buckets + (bucket_count + last - first) * word) & 1))
        last++;
    return ZS_MIN(last + 1, most);
}

/* Segments stand in for the sections that a file does not list. */
static GElf_Shdr section_around(const struct zs_image *image, uint64_t address)
{
    zs_vec_each (segment, &image->segments)
        if (address - segment->p_vaddr < segment->p_memsz)
            return (GElf_Shdr){.sh_flags =
                                   SHF_ALLOC | (segment->p_flags & PF_X ? SHF_EXECINSTR : 0),
                               .sh_addr = segment->p_vaddr,
                               .sh_size = segment->p_memsz};
    return (GElf_Shdr){0};
}

/* Finds the exported symbols as the loader does, which needs no section headers. */
static void read_dynamic_segment(struct zs_image *image, struct zs_symtab *table)
{
    uint64_t entries_at = dynamic_value(image, DT_SYMTAB),
             names_at = dynamic_value(image, DT_STRTAB);
    size_t size, names_size;
    const uint8_t *entries = zs_image_bytes_at(image, entries_at, &size);
    const char *names = (const char *)zs_image_bytes_at(image, names_at, &names_size);
    if (!entries_at || !names_at || !entries || !names || gelf_getclass(image->elf) != ELFCLASS64)
        return;
    GElf_Sym entry;
    uint64_t count = count_dynamic_symbols(image, size / sizeof entry);
    for (uint64_t i = 0; i < count; i++) {
        memcpy(&entry, entries + i * sizeof entry, sizeof entry);
        GElf_Shdr section = section_around(image, entry.st_value);
        /* A label without a size would claim the rest of the segment. */
        if (is_defined(&entry) && entry.st_size && entry.st_name < names_size &&
            memchr(names + entry.st_name, 0, names_size - entry.st_name))
            add_symbol(image, table, NULL, &section, names + entry.st_name, &entry);
    }
}

/* False if all that there is to read is what the file exports. */
static bool read_symbols(struct zs_image *image, struct zs_symtab *table)
{
    if (read_section(image, table, image->elf, ".symtab") ||
        read_section(image, table, zs_image_debug_file(image), ".symtab"))
        return true;
    /* MiniDebugInfo leaves out what is exported. */
    if (!read_section(image, table, image->elf, ".dynsym"))
        read_dynamic_segment(image, table);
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
