#include "trace/names.h"

#include "base/util.h"
#include "trace/facts_put.h"
#include "trace/output.h"

enum { PART_BYTES = 1024, RECENT_FUNCTIONS = 4096 };

struct storing {
    struct zs_trace_output *output;
    const struct zs_named_module *modules;
    struct zs_map *stored; /* for each module: symbols by their pointers, addresses inverted */
    bool out_of_memory;

    uint32_t module;
    uint32_t known_by;              /* a parent's symbols that came after this id are left out */
    const struct zs_symbol *latest; /* of that module's image */
    /* Paths come back to the same code again and again, so this is kept for each part of it. */
    struct recent {
        uint64_t start;
        uint32_t size, module;
    } * recent;
};

static bool is_new(struct storing *storing, uint64_t key)
{
    uint64_t *visits = zs_map_insert(&storing->stored[storing->module], key);
    storing->out_of_memory |= !visits;
    return visits && (*visits)++ == 0;
}

static void store_symbol(void *context, const struct zs_symbol *symbol)
{
    struct storing *storing = context;
    if (zs_name_first_id(symbol) > storing->known_by && zs_name_first_id(symbol) != ZS_NAMED_LATE)
        return;
    if (!is_new(storing, (uintptr_t)symbol))
        return;
    /* The file does not keep all that ranked the names of an address, so it says which lost. */
    struct zs_symbol copy = *symbol;
    copy.is_local =
        storing->latest && symbol != storing->latest && symbol->address == storing->latest->address;
    zs_facts_put_symbol(&storing->output->facts, storing->module, &copy);
    zs_trace_output_limit_facts(storing->output);
}

static void name_generated(struct storing *storing, const struct zs_generated_names *names,
                           uint64_t address)
{
    for (; names; names = names->parent) {
        zs_symtab_each_at(&names->table, address, store_symbol, storing);
        storing->known_by = names->forked_at;
    }
}

/* All of the function, unless another lies inside it. */
static struct recent stretch_around(struct zs_image *image, const struct zs_symbol *function,
                                    uint64_t address)
{
    uint64_t start = function->address, end = zs_image_same_symbol_until(image, start);
    if (end <= address) {
        start = address;
        end = zs_image_same_symbol_until(image, start);
    }
    return (struct recent){.start = start, .size = (uint32_t)ZS_MIN(end - start, UINT32_MAX)};
}

/* `address` is as objdump shows it. */
static void name_address(struct storing *storing, uint32_t index, uint64_t address)
{
    struct recent *recent = &storing->recent[address / PART_BYTES % RECENT_FUNCTIONS];
    if (recent->module == index && address - recent->start < recent->size)
        return;
    const struct zs_named_module *module = &storing->modules[index];
    storing->module = index;
    storing->known_by = UINT32_MAX;
    storing->latest = module->image ? zs_image_symbol_at(module->image, address) : NULL;
    if (storing->latest) {
        zs_image_each_name_at(module->image, address, store_symbol, storing);
        *recent = stretch_around(module->image, storing->latest, address);
        recent->module = index;
    }
    if (module->generated && is_new(storing, ~address))
        name_generated(storing, module->generated, address);
}

bool zs_trace_names_store(struct zs_trace_output *output, const struct zs_named_module *modules,
                          size_t module_count, const struct zs_trace_crash *crashes,
                          size_t crash_count)
{
    struct recent recent[RECENT_FUNCTIONS] = {{0}};
    struct storing storing = {output, modules, .recent = recent,
                              .stored = calloc(module_count + 1, sizeof *storing.stored)};
    if (!storing.stored)
        return false;
    struct zs_decoded_path path;
    for (const struct zs_stored_path *at = output->paths->oldest; at; at = at->next) {
        if (!at->in_file || !zs_path_decode_stored(at, &path))
            continue;
        for (const struct zs_path_insn *insn = path.insns; insn < path.insns + path.count; insn++)
            name_address(&storing, insn->module, insn->address - modules[insn->module].bias);
    }
    for (size_t i = 0; i < crash_count; i++)
        if (crashes[i].module < module_count)
            name_address(&storing, crashes[i].module, crashes[i].rip - crashes[i].bias);
    for (size_t i = 0; i < module_count; i++)
        zs_map_free(&storing.stored[i]);
    free(storing.stored);
    return !storing.out_of_memory;
}
