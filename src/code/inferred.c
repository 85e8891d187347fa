/* The functions that no symbol names: PLT stubs, and those that the unwind tables delimit. */
#include <elfutils/libdw.h>
#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "code/image_private.h"

enum { SMALLEST_STUB = 8, BND_PREFIX = 0xf2 };

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
static const uint8_t jump_through_rip[] = {0xff, 0x25};

static void add_function(struct zs_image *image, const char *name, uint64_t start, uint64_t size)
{
    struct zs_symbol_entry entry = {.symbol = {.name = name, .address = start, .size = size}};
    if (name)
        (void)zs_vec_push(&image->inferred.entries, entry);
}

static const char *relocation_target(struct zs_image *image, const GElf_Shdr *relocations,
                                     const GElf_Rela *relocation)
{
    uint64_t type = GELF_R_TYPE(relocation->r_info);
    if (type == R_X86_64_IRELATIVE) {
        const struct zs_symbol *resolver =
            zs_symbol_table_find(zs_image_named_symbols(image), (uint64_t)relocation->r_addend);
        return resolver ? resolver->name : NULL;
    }
    if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT)
        return NULL;
    Elf_Scn *table = elf_getscn(image->elf, relocations->sh_link);
    GElf_Shdr header;
    GElf_Sym symbol;
    if (!gelf_getshdr(table, &header) ||
        !gelf_getsym(elf_getdata(table, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
        return NULL;
    return elf_strptr(image->elf, header.sh_link, symbol.st_name);
}

/* Maps the address of each GOT slot to the name of the function that it will hold. */
static void read_slots(struct zs_image *image, const char *section, struct zs_map *slots)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(zs_elf_section(image->elf, section, &header), NULL);
    GElf_Rela relocation;
    for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
        const char *name = relocation_target(image, &header, &relocation);
        uint64_t *slot = name ? zs_map_insert(slots, relocation.r_offset) : NULL;
        if (slot)
            *slot = (uintptr_t)name;
    }
}

/* The name of the function to which a stub that starts at `code` jumps, or NULL. */
static const char *stub_target(const uint8_t *code, size_t size, uint64_t address,
                               const struct zs_map *slots)
{
    size_t at = memcmp(code, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    at += code[at] == BND_PREFIX;
    int32_t displacement;
    size_t end = at + sizeof jump_through_rip + sizeof displacement;
    if (end > size || memcmp(code + at, jump_through_rip, sizeof jump_through_rip) != 0)
        return NULL;
    memcpy(&displacement, code + end - sizeof displacement, sizeof displacement);
    const uint64_t *slot = zs_map_find(slots, address + end + (uint64_t)(int64_t)displacement);
    return slot ? (const char *)(uintptr_t)*slot : NULL;
}

static void read_stubs(struct zs_image *image, const char *section, const struct zs_map *slots)
{
    GElf_Shdr header;
    const Elf_Data *data = elf_getdata(zs_elf_section(image->elf, section, &header), NULL);
    if (!data || !data->d_buf)
        return;
    /* What comes before the first stub is the lazy binder's trampoline. */
    const char *name = "[lazy binding]@plt";
    size_t start = 0;
    for (size_t at = 0; at + SMALLEST_STUB <= data->d_size; at += SMALLEST_STUB) {
        const char *target = stub_target((const uint8_t *)data->d_buf + at, data->d_size - at,
                                         header.sh_addr + at, slots);
        if (!target)
            continue;
        add_function(image, name, header.sh_addr + start, at - start);
        name = zs_intern_format(&image->texts, "%s@plt", target);
        start = at;
    }
    add_function(image, name, header.sh_addr + start, data->d_size - start);
}

/* x86-64 compilers describe a function by a 32-bit relative start and a 32-bit size. Any other
 * encoding gives a range outside the code, and is passed over. */
static void read_unwind_ranges(struct zs_image *image, uint64_t stubs_start, uint64_t stubs_end)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(zs_elf_section(image->elf, ".eh_frame", &header), NULL);
    const unsigned char *ident = (const unsigned char *)elf_getident(image->elf, NULL);
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0; data && dwarf_next_cfi(ident, data, true, at, &at, &entry) == 0;) {
        struct {
            int32_t start;
            uint32_t size;
        } range;
        if (dwarf_cfi_cie_p(&entry) || entry.fde.end - entry.fde.start < (ptrdiff_t)sizeof range)
            continue;
        memcpy(&range, entry.fde.start, sizeof range);
        uint64_t start = header.sh_addr + (uint64_t)(entry.fde.start - (uint8_t *)data->d_buf) +
                         (uint64_t)(int64_t)range.start;
        size_t room;
        /* The range of a signal trampoline starts a byte early, so look at both ends. */
        if ((start >= stubs_start && start < stubs_end) ||
            zs_symbol_table_find(zs_image_named_symbols(image), start) ||
            zs_symbol_table_find(zs_image_named_symbols(image), start + range.size - 1) ||
            !zs_image_bytes_at(image, start, &room) || range.size > room)
            continue;
        add_function(image, zs_intern_format(&image->texts, "sub_%" PRIx64, start), start,
                     range.size);
    }
}

const struct zs_symbol_table *zs_image_inferred_symbols(struct zs_image *image)
{
    struct zs_symbol_table *table = &image->inferred;
    if (table->loaded)
        return table;
    table->loaded = true;
    struct zs_map slots = {0};
    read_slots(image, ".rela.plt", &slots);
    read_slots(image, ".rela.dyn", &slots);
    read_stubs(image, ".plt", &slots);
    read_stubs(image, ".plt.got", &slots);
    read_stubs(image, ".plt.sec", &slots);
    read_stubs(image, ".iplt", &slots);
    zs_map_free(&slots);

    uint64_t stubs_start = UINT64_MAX, stubs_end = 0;
    zs_vec_each (stub, &table->entries) {
        stubs_start = ZS_MIN(stubs_start, stub->symbol.address);
        stubs_end = ZS_MAX(stubs_end, stub->symbol.address + stub->symbol.size);
    }
    read_unwind_ranges(image, stubs_start, stubs_end);

    for (size_t i = 0; i < table->entries.count; i++) {
        const struct zs_symbol *symbol = &table->entries.items[i].symbol;
        zs_spans_add(&table->spans, symbol->address, symbol->address + symbol->size, i);
    }
    zs_spans_index(&table->spans);
    return table;
}
