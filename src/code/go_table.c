/* Names, lines and inlined functions from the table that Go's runtime keeps for its stack traces,
 * and that stripping therefore leaves. runtime/symtab.go defines it. */
#include <string.h>

#include "base/search.h"
#include "base/util.h"
#include "code/image_private.h"
#include "code/source.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

enum {
    POINTER_SIZE = 8,
    INDEX_PAIR_SIZE = 8,
    INLINE_INDEX_TABLE = 2,
    INLINE_TREE_DATA = 3,
    MODULE_TEXT_WORD = 22
};

/* The last five are offsets from its start. */
struct header {
    uint32_t magic;
    uint8_t zeros[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, functions;
};

/* The last byte of its fixed part counts its data. The offsets of its tables and of those data
 * follow. */
struct function {
    uint32_t entry, name, arguments, defer_return;
    uint32_t stack_table, file_table, line_table, table_count, unit;
};

struct layout {
    uint32_t function_size;
    uint32_t call_size, call_name_at; /* of an inlined call; where it was made follows the name */
    uint32_t module_data_word;        /* moduledata.gofunc */
};

static const struct layout layout_1_18 = {40, 20, 12, 38}, layout_1_20 = {44, 16, 4, 40};

struct zs_go_table {
    const struct layout *layout; /* NULL if there is no table */
    struct header header;
    const uint8_t *bytes;
    size_t size;
    uint64_t address, text, function_data;
};

/* All ones outside the table, which no check lets pass. */
static uint32_t word_at(const struct zs_go_table *go, uint64_t offset)
{
    uint32_t word = UINT32_MAX;
    if (offset <= go->size - sizeof word)
        memcpy(&word, go->bytes + offset, sizeof word);
    return word;
}

static const char *text_at(const struct zs_go_table *go, uint64_t offset)
{
    if (offset >= go->size || !go->bytes[offset] ||
        !memchr(go->bytes + offset, 0, go->size - offset))
        return NULL;
    return (const char *)go->bytes + offset;
}

static bool read_header(struct zs_go_table *go, const uint8_t *bytes, size_t size)
{
    struct header header;
    if (size < sizeof header)
        return false;
    memcpy(&header, bytes, sizeof header);
    if ((header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20) || header.zeros[0] ||
        header.zeros[1] || header.instruction_size != 1 || header.pointer_size != POINTER_SIZE)
        return false;
    if (header.names < sizeof header || header.names >= header.units || header.functions >= size ||
        header.function_count >= (size - header.functions) / INDEX_PAIR_SIZE)
        return false;
    *go = (struct zs_go_table){.layout = header.magic == MAGIC_1_18 ? &layout_1_18 : &layout_1_20,
                               .header = header,
                               .bytes = bytes,
                               .size = size};
    return true;
}

/* An external linker may merge the table into another section. */
static bool find_table(struct zs_image *image, struct zs_go_table *go)
{
    static const char *const sections[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    GElf_Shdr section;
    for (size_t i = 0; i < ZS_COUNT(sections); i++) {
        size_t size;
        if (!zs_elf_section(image->elf, sections[i], &section))
            continue;
        const uint8_t *bytes = zs_image_bytes_at(image, section.sh_addr, &size);
        for (size_t at = 0; bytes && at < ZS_MIN(size, section.sh_size); at += POINTER_SIZE) {
            if (read_header(go, bytes + at, size - at)) {
                go->address = section.sh_addr + at;
                return true;
            }
        }
    }
    return false;
}

/* The pointers of the image's writable data, as the loader leaves them for a bias of 0. */
struct pointers {
    const struct zs_image *image;
    struct zs_map relocated; /* lld writes nothing in their place */
};

static void add_pointer(void *context, const GElf_Shdr *section, const GElf_Rela *relocation)
{
    (void)section;
    struct pointers *pointers = context;
    if (GELF_R_TYPE(relocation->r_info) != R_X86_64_RELATIVE)
        return;
    uint64_t *value = zs_map_insert(&pointers->relocated, relocation->r_offset);
    if (value)
        *value = (uint64_t)relocation->r_addend;
}

static uint64_t pointer_at(const struct pointers *pointers, uint64_t address)
{
    const uint64_t *relocated = zs_map_find(&pointers->relocated, address);
    if (relocated)
        return *relocated;
    size_t size;
    uint64_t value = 0;
    const uint8_t *bytes = zs_image_bytes_at(pointers->image, address, &size);
    if (bytes && size >= sizeof value)
        memcpy(&value, bytes, sizeof value);
    return value;
}

/* The runtime's moduledata starts with the addresses of the table and of its names. 0 if none. */
static uint64_t find_module_data(const struct pointers *pointers, const struct zs_go_table *go)
{
    zs_vec_each (segment, &pointers->image->segments) {
        size_t size;
        uint64_t start = zs_align_up(segment->p_vaddr, POINTER_SIZE);
        if (!(segment->p_flags & PF_W) || !zs_image_bytes_at(pointers->image, start, &size))
            continue;
        for (uint64_t at = start; at - start < size; at += POINTER_SIZE)
            if (pointer_at(pointers, at) == go->address &&
                pointer_at(pointers, at + POINTER_SIZE) == go->address + go->header.names)
                return at;
    }
    return 0;
}

static bool locate_code(const struct zs_image *image, struct zs_go_table *go)
{
    struct pointers pointers = {.image = image};
    zs_elf_each_relocation(image->elf, add_pointer, &pointers);
    uint64_t module = find_module_data(&pointers, go);
    go->text = pointer_at(&pointers, module + MODULE_TEXT_WORD * (uint64_t)POINTER_SIZE);
    go->function_data =
        pointer_at(&pointers, module + go->layout->module_data_word * (uint64_t)POINTER_SIZE);
    zs_map_free(&pointers.relocated);
    return module;
}

static const struct zs_go_table *table_of(struct zs_image *image)
{
    if (image->go)
        return image->go->layout ? image->go : NULL;
    GElf_Shdr section;
    struct zs_go_table *go = image->go = calloc(1, sizeof *go);
    if (!go || !(zs_elf_section(image->elf, ".go.buildinfo", &section) ||
                 zs_elf_section(image->elf, ".gopclntab", &section)))
        return NULL;
    if (find_table(image, go) && locate_code(image, go))
        return go;
    go->layout = NULL;
    if (!zs_image_dwarf(image))
        image->problem = "its Go function table is damaged, or not of the kind that Go has written "
                         "since 1.18; build it without -ldflags=-s and -w";
    return NULL;
}

bool zs_go_has_table(struct zs_image *image)
{
    return table_of(image);
}

/* The index has a pair of words for each function: its entry and its description. */
static uint64_t index_entry(const struct zs_go_table *go, uint64_t index)
{
    return go->header.functions + index * INDEX_PAIR_SIZE;
}

static uint64_t entry_of(const struct zs_go_table *go, uint64_t index)
{
    return go->text + word_at(go, index_entry(go, index));
}

/* Returns where the description lies, or 0. */
static uint64_t read_function(const struct zs_go_table *go, uint64_t index,
                              struct function *function)
{
    uint64_t at = go->header.functions + word_at(go, index_entry(go, index) + sizeof(uint32_t));
    if (at > go->size - go->layout->function_size)
        return 0;
    memcpy(function, go->bytes + at, sizeof *function);
    return at;
}

bool zs_go_read_functions(struct zs_image *image, struct zs_symtab *table)
{
    const struct zs_go_table *go = table_of(image);
    for (uint64_t i = 0; go && i < go->header.function_count; i++) {
        struct function function;
        uint64_t start = entry_of(go, i), end = entry_of(go, i + 1);
        if (end <= start || !read_function(go, i, &function))
            continue;
        struct zs_symbol symbol = {.name = text_at(go, go->header.names + function.name),
                                   .address = start,
                                   .size = end - start};
        if (symbol.name)
            zs_symtab_add(table, &symbol);
    }
    return go;
}

static uint32_t take_number(const struct zs_go_table *go, uint64_t *at)
{
    enum { MORE = 0x80, BITS = 7 };
    uint32_t number = 0;
    for (unsigned shift = 0; *at < go->size && shift < 32; shift += BITS) {
        uint8_t byte = go->bytes[(*at)++];
        number |= (uint32_t)(byte & ~MORE) << shift;
        if (!(byte & MORE))
            break;
    }
    return number;
}

/* A table of values alternates a signed change with the length of code that then has the value.
 * Returns that at `offset` in the function, which is negative if there is none. */
static int32_t value_at(const struct zs_go_table *go, uint32_t table, uint64_t offset)
{
    uint32_t value = UINT32_MAX;
    for (uint64_t at = go->header.values + table, end = 0; table && at < go->size;) {
        uint32_t change = take_number(go, &at);
        if (!change && end)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += take_number(go, &at);
        if (offset < end)
            return (int32_t)value;
    }
    return -1;
}

static struct zs_source_frame line_at(const struct zs_go_table *go, const struct function *function,
                                      uint64_t offset)
{
    int32_t file = value_at(go, function->file_table, offset);
    int32_t line = value_at(go, function->line_table, offset);
    if (file < 0 || line <= 0)
        return (struct zs_source_frame){0};
    uint64_t slot = go->header.units + ((uint64_t)function->unit + (uint32_t)file) * sizeof file;
    const char *name = text_at(go, go->header.files + word_at(go, slot));
    return (struct zs_source_frame){.file = name, .line = name ? (uint32_t)line : 0};
}

struct inlined_call {
    uint32_t name, made_at; /* the offset of an instruction that has the line of the call */
};

/* False if the code at `offset` is the function's own. `at` is where its description lies. */
static bool find_inlined_call(const struct zs_image *image, const struct function *function,
                              uint64_t at, uint64_t offset, struct inlined_call *call)
{
    const struct zs_go_table *go = image->go;
    uint64_t tables = at + go->layout->function_size;
    if (function->table_count <= INLINE_INDEX_TABLE || go->bytes[tables - 1] <= INLINE_TREE_DATA)
        return false;
    uint64_t data = tables + function->table_count * sizeof(uint32_t);
    uint32_t tree = word_at(go, data + INLINE_TREE_DATA * sizeof(uint32_t));
    int32_t index =
        value_at(go, word_at(go, tables + INLINE_INDEX_TABLE * sizeof(uint32_t)), offset);
    if (index < 0 || tree == UINT32_MAX)
        return false;
    size_t size;
    uint64_t address = go->function_data + tree + (uint64_t)index * go->layout->call_size;
    const uint8_t *bytes = zs_image_bytes_at(image, address + go->layout->call_name_at, &size);
    if (!bytes || size < sizeof *call)
        return false;
    memcpy(call, bytes, sizeof *call);
    return true;
}

static bool has_started(const void *pair, const void *offset)
{
    uint32_t entry;
    memcpy(&entry, pair, sizeof entry);
    return entry <= *(const uint64_t *)offset;
}

/* As read_function(), for the one that covers `address`, which is at `offset` in it. */
static uint64_t find_function(const struct zs_go_table *go, uint64_t address,
                              struct function *function, uint64_t *offset)
{
    if (!go || address >= entry_of(go, go->header.function_count))
        return 0;
    size_t started = zs_count_before(go->bytes + go->header.functions, go->header.function_count,
                                     INDEX_PAIR_SIZE, has_started, &(uint64_t){address - go->text});
    if (address < go->text || !started)
        return 0;
    *offset = address - entry_of(go, started - 1);
    return read_function(go, started - 1, function);
}

int32_t zs_go_frame_size(struct zs_image *image, uint64_t address)
{
    const struct zs_go_table *go = table_of(image);
    struct function function;
    uint64_t offset;
    if (!find_function(go, address, &function, &offset))
        return -1;
    return value_at(go, function.stack_table, offset);
}

size_t zs_go_frames_at(struct zs_image *image, uint64_t address, struct zs_source_frame *frames)
{
    const struct zs_go_table *go = table_of(image);
    struct function function;
    uint64_t offset;
    uint64_t at = find_function(go, address, &function, &offset);
    if (!at)
        return 0;
    size_t last = 0;
    struct inlined_call call;
    while (last + 1 < ZS_SOURCE_MAX_FRAMES &&
           find_inlined_call(image, &function, at, offset, &call)) {
        frames[last] = line_at(go, &function, offset);
        frames[last++].function = text_at(go, go->header.names + call.name);
        offset = call.made_at;
    }
    frames[last] = line_at(go, &function, offset);
    frames[last].function = text_at(go, go->header.names + function.name);
    return frames[0].file ? last + 1 : 0;
}
