/* The functions that no symbol names: PLT stubs, and those that the unwind tables delimit. */
#include <elfutils/libdw.h>
#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "code/image_private.h"
#include "code/insn.h"

enum { STUB_ALIGNMENT = 8 };

struct stubs {
    struct zs_image *image;
    struct zs_map slots; /* from the address of a GOT slot to the name of what it will hold */
    struct zs_spans sections;
};

static void add_function(struct zs_image *image, const char *name, uint64_t start, uint64_t size)
{
    if (name && size)
        zs_symtab_add(&image->inferred,
                      &(struct zs_symbol){.name = name, .address = start, .size = size});
}

static const char *relocation_target(struct zs_image *image, const GElf_Shdr *relocations,
                                     const GElf_Rela *relocation)
{
    uint64_t type = GELF_R_TYPE(relocation->r_info);
    if (type == R_X86_64_IRELATIVE) {
        const struct zs_symbol *resolver =
            zs_symtab_find(zs_image_functions(image), (uint64_t)relocation->r_addend);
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

static void add_slot(void *context, const GElf_Shdr *section, const GElf_Rela *relocation)
{
    struct stubs *stubs = context;
    const char *name = relocation_target(stubs->image, section, relocation);
    uint64_t *slot = name ? zs_map_insert(&stubs->slots, relocation->r_offset) : NULL;
    if (slot)
        *slot = (uintptr_t)name;
}

/* Each linker has its own stubs, but all are aligned, and read their slot within a few bytes. */
static void read_stubs(struct stubs *stubs, const uint8_t *code, uint64_t address, size_t size)
{
    /* What comes before the first stub is the lazy binder's trampoline. */
    const char *name = "[lazy binding]@plt";
    size_t start = 0, aligned = 0;
    for (size_t at = 0; at < size;) {
        struct zs_insn insn;
        if (zs_insn_decode(code + at, size - at, address + at, &insn) != ZS_DECODE_OK) {
            at = zs_align_up(at + 1, STUB_ALIGNMENT);
            continue;
        }
        if (at % STUB_ALIGNMENT == 0)
            aligned = at;
        at += insn.length;
        const uint64_t *slot = insn.rip_offset ? zs_map_find(&stubs->slots, insn.target) : NULL;
        if (!slot)
            continue;
        add_function(stubs->image, name, address + start, aligned - start);
        name = zs_intern_format(&stubs->image->texts, "%s@plt", (const char *)(uintptr_t)*slot);
        start = aligned;
    }
    add_function(stubs->image, name, address + start, size - start);
    zs_spans_add(&stubs->sections, address, address + size, 0);
}

/* x86-64 compilers describe a function by a 32-bit relative start and a 32-bit size. Any other
 * encoding gives a range outside the code, and is passed over. */
static void read_unwind_ranges(struct zs_image *image, const struct zs_spans *stubs)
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
        if (zs_spans_find(stubs, start) || zs_symtab_find(zs_image_functions(image), start) ||
            zs_symtab_find(zs_image_functions(image), start + range.size - 1) ||
            !zs_image_bytes_at(image, start, &room) || range.size > room)
            continue;
        add_function(image, zs_intern_format(&image->texts, "sub_%" PRIx64, start), start,
                     range.size);
    }
}

const struct zs_symtab *zs_image_inferred_functions(struct zs_image *image)
{
    if (image->has_inferred_functions)
        return &image->inferred;
    image->has_inferred_functions = true;
    if (zs_elf_file_is_overwritten(&image->file))
        return &image->inferred;
    struct stubs stubs = {.image = image};
    zs_elf_each_relocation(image->elf, add_slot, &stubs);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || !zs_elf_section_is_plt(image->elf, &header))
            continue;
        const Elf_Data *data = elf_getdata(section, NULL);
        if (data && data->d_buf)
            read_stubs(&stubs, data->d_buf, header.sh_addr, data->d_size);
    }
    zs_spans_index(&stubs.sections);
    read_unwind_ranges(image, &stubs.sections);
    zs_spans_free(&stubs.sections);
    zs_map_free(&stubs.slots);
    zs_symtab_index(&image->inferred);
    return &image->inferred;
}
