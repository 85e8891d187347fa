/* The functions that an image's symbol tables name. */
#include <string.h>

#include "base/util.h"
#include "code/image_private.h"

static void add_symbol(struct zs_image *image, Elf *elf, size_t names, const GElf_Sym *symbol)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
        symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE)
        return;
    GElf_Shdr section;
    if (!gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section) ||
        !(section.sh_flags & SHF_EXECINSTR) ||
        symbol->st_value - section.sh_addr >= section.sh_size)
        return;
    const char *name = elf_strptr(elf, names, symbol->st_name);
    /* Compilers leave markers and local labels that start with a dot. */
    if (!name || !name[0] || (type == STT_NOTYPE && name[0] == '.'))
        return;
    const char *version = strchr(name + 1, '@');
    if (version && !(name = zs_intern_format(&image->texts, "%.*s", (int)(version - name), name)))
        return;
    struct zs_symbol_entry entry = {
        .symbol = {name, symbol->st_value, symbol->st_size, type == STT_GNU_IFUNC},
        .section_end = section.sh_addr + section.sh_size,
        .is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL,
        .is_label = type == STT_NOTYPE,
    };
    (void)zs_vec_push(&image->named.entries, entry);
}

static bool read_table(struct zs_image *image, Elf *elf, const char *name)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(zs_elf_section(elf, name, &header), NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
        add_symbol(image, elf, header.sh_link, &symbol);
    return data;
}

/* Of the aliases of one address, the name that a programmer wrote comes first: `malloc` before
 * `__libc_malloc`. */
static int by_address_then_merit(const void *left, const void *right)
{
    const struct zs_symbol_entry *a = left, *b = right;
    if (a->symbol.address != b->symbol.address)
        return ZS_COMPARE(a->symbol.address, b->symbol.address);
    int order = ZS_COMPARE(!a->symbol.size, !b->symbol.size);
    if (!order)
        order = ZS_COMPARE(a->is_label, b->is_label);
    if (!order)
        order = ZS_COMPARE(a->is_local, b->is_local);
    if (!order)
        order = ZS_COMPARE(strspn(a->symbol.name, "_"), strspn(b->symbol.name, "_"));
    if (!order)
        order = ZS_COMPARE(strlen(a->symbol.name), strlen(b->symbol.name));
    return order ? order : strcmp(a->symbol.name, b->symbol.name);
}

/* A symbol with no size, as hand-written code has, reaches to the next one, unless it is only a
 * label inside a function that has a size. */
static void index_table(struct zs_symbol_table *table)
{
    zs_vec_sort(&table->entries, by_address_then_merit);
    struct zs_symbol_entry *entries = table->entries.items;
    uint64_t covered_until = 0;
    for (size_t i = 0, next; i < table->entries.count; i = next) {
        struct zs_symbol *best = &entries[i].symbol;
        uint64_t end = entries[i].section_end;
        for (next = i + 1; next < table->entries.count; next++) {
            if (entries[next].symbol.address != best->address) {
                end = ZS_MIN(end, entries[next].symbol.address);
                break;
            }
        }
        if (best->size)
            covered_until = ZS_MAX(covered_until, best->address + best->size);
        else if (best->address >= covered_until)
            best->size = end - best->address;
        zs_spans_add(&table->spans, best->address, best->address + best->size, i);
    }
    zs_spans_index(&table->spans);
}

const struct zs_symbol_table *zs_image_named_symbols(struct zs_image *image)
{
    if (!image->named.loaded) {
        image->named.loaded = true;
        image->has_symtab = read_table(image, image->elf, ".symtab") ||
                            read_table(image, zs_image_debug_file(image), ".symtab");
        if (!image->has_symtab)
            read_table(image, image->elf, ".dynsym");
        index_table(&image->named);
    }
    return &image->named;
}

const struct zs_symbol *zs_symbol_table_find(const struct zs_symbol_table *table, uint64_t address)
{
    const struct zs_span *span = zs_spans_find(&table->spans, address);
    return span ? &table->entries.items[span->item].symbol : NULL;
}

const struct zs_symbol *zs_image_symbol_at(struct zs_image *image, uint64_t address)
{
    const struct zs_symbol *symbol = zs_symbol_table_find(zs_image_named_symbols(image), address);
    return symbol ? symbol : zs_symbol_table_find(zs_image_inferred_symbols(image), address);
}

void zs_image_each_function(struct zs_image *image,
                            void (*visit)(void *context, const struct zs_symbol *symbol),
                            void *context)
{
    const struct zs_symbol_table *tables[] = {zs_image_named_symbols(image),
                                              zs_image_inferred_symbols(image)};
    for (size_t i = 0; i < ZS_COUNT(tables); i++)
        zs_vec_each (span, &tables[i]->spans.all)
            visit(context, &tables[i]->entries.items[span->item].symbol);
}
