#include "analysis/generated_names.h"

#include <string.h>

#include "base/map.h"
#include "code/listing.h"
#include "trace/names.h"

/* A runtime patches an instruction or two of live code. More than that is other code. */
enum { MOST_PATCHED = 2, LARGEST_COMPARED = 16 << 20, INSIDE_INSTRUCTION = UINT8_MAX };

#define NOTABLE_PERCENT 1
#define KEEP_ALL_CODE "the JVM keeps all with -XX:-MethodFlushing"

/* What is known of one symbol that names something. */
struct use {
    /* For a late one. By offset: the length of the newest instruction that started there, or
     * INSIDE_INSTRUCTION, or 0. */
    uint8_t *lengths;
    bool has_reached_older_code;
};

struct resolver {
    const struct zs_trace_info *info;
    struct zs_program *program;
    const uint32_t *modules;
    uint32_t *module_of_id;
    struct zs_map uses; /* by the symbol's own address */
    struct zs_map starts;
    uint32_t nameless; /* the module */
    bool out_of_memory, has_replaced_code, has_rivals;
    const struct zs_symbol *chosen;
};

bool zs_generated_names_exist(const struct zs_reader_module *module)
{
    return module->module.space && module->names.symbols.count;
}

static struct use *use_of(struct resolver *resolver, const struct zs_symbol *symbol)
{
    uint64_t *slot = zs_map_insert(&resolver->uses, (uintptr_t)symbol);
    if (slot && !*slot)
        *slot = (uintptr_t)calloc(1, sizeof(struct use));
    resolver->out_of_memory |= !slot || !*slot;
    return slot ? (struct use *)(uintptr_t)*slot : NULL;
}

/* Whether newer code was cut into other instructions here. If none ran here, this is the newest. */
static bool contradicts(struct use *use, const struct zs_symbol *symbol,
                        const struct zs_trace_insn *insn)
{
    if (!use->lengths && symbol->size <= LARGEST_COMPARED)
        use->lengths = calloc(symbol->size + ZS_INSN_MAX_LENGTH, 1);
    if (!use->lengths)
        return false;
    uint8_t *at = use->lengths + (insn->address - symbol->address);
    if (*at)
        return *at != insn->length;
    *at = insn->length;
    for (size_t i = 1; i < insn->length && !at[i]; i++)
        at[i] = INSIDE_INSTRUCTION;
    return false;
}

static uint64_t time_of(const struct zs_defined_path *path)
{
    return zs_name_since(path->stored_first, UINT32_MAX);
}

static const struct zs_symbol *symbol_of(const struct zs_trace_info *info, uint32_t id,
                                         uint64_t time)
{
    const struct zs_reader_module *module = &info->modules[info->insns[id].module];
    if (!zs_generated_names_exist(module))
        return NULL;
    return zs_symtab_find_at(&module->names, info->insns[id].address, time);
}

/* An unrolled loop or a recursion passes one patched instruction several times in a path. */
static bool is_repeat(const struct zs_trace_info *info, const struct zs_defined_path *path,
                      uint32_t id)
{
    for (uint32_t earlier = path->first; earlier < id; earlier++)
        if (info->insns[earlier].address == info->insns[id].address)
            return true;
    return false;
}

/* A map that is written at the end, as the JVM's is, has only the code that is left. So once a path
 * is found to be other code, it and all older ones there ran before the function came. */
static void compare_with_newer(struct resolver *resolver, const struct zs_defined_path *path)
{
    const struct zs_trace_info *info = resolver->info;
    size_t contradictions = 0;
    for (uint32_t id = path->first; id < path->first + path->count; id++) {
        const struct zs_symbol *symbol = symbol_of(info, id, time_of(path));
        struct use *use = symbol ? use_of(resolver, symbol) : NULL;
        if (!use || symbol->since <= time_of(path))
            continue;
        if (contradicts(use, symbol, &info->insns[id]) && !is_repeat(info, path, id))
            use->has_reached_older_code |= ++contradictions > MOST_PATCHED;
    }
}

static void resolve_path(struct resolver *resolver, const struct zs_defined_path *path)
{
    compare_with_newer(resolver, path);
    for (uint32_t id = path->first; id < path->first + path->count; id++) {
        const struct zs_trace_insn *insn = &resolver->info->insns[id];
        const struct zs_symbol *symbol = symbol_of(resolver->info, id, time_of(path));
        const struct use *use = symbol ? use_of(resolver, symbol) : NULL;
        uint32_t module = resolver->modules[insn->module];
        if (use && use->has_reached_older_code) {
            module = resolver->nameless;
            resolver->has_replaced_code = true;
        } else if (use) {
            module = zs_program_module_at(resolver->program, module, insn->address, time_of(path));
        }
        resolver->module_of_id[id] = module;
    }
}

/* A later function at the same address that names nothing may have run all the same: its code may
 * be equal, or both may have been named late. */
static void consider_rival(void *context, const struct zs_symbol *symbol)
{
    struct resolver *resolver = context;
    const struct zs_symbol *chosen = resolver->chosen;
    resolver->has_rivals |= symbol->since > chosen->since &&
                            !zs_map_find(&resolver->uses, (uintptr_t)symbol) &&
                            strcmp(symbol->name, chosen->name) != 0;
}

static void find_rivals(struct resolver *resolver, const struct zs_defined_path *path)
{
    const struct zs_trace_info *info = resolver->info;
    const struct zs_trace_insn *insn = &info->insns[path->first];
    resolver->chosen = symbol_of(info, path->first, time_of(path));
    if (!resolver->chosen)
        return;
    /* The oldest path at an address has the most rivals. */
    uint64_t *visits =
        zs_map_insert(&resolver->starts, (uint64_t)insn->module << 47 ^ insn->address);
    if (visits && (*visits)++ == 0)
        zs_symtab_each_at(&info->modules[insn->module].names, insn->address, consider_rival,
                          resolver);
}

static int resolve(struct resolver *resolver, struct zs_notes *notes, struct zs_error *error)
{
    const struct zs_trace_info *info = resolver->info;
    for (size_t i = info->path_count; i-- > 0;)
        resolve_path(resolver, &info->paths[i]);
    for (size_t i = 0; i < info->path_count && !resolver->has_rivals; i++)
        find_rivals(resolver, &info->paths[i]);
    zs_map_each (entry, &resolver->uses) {
        struct use *use = (struct use *)(uintptr_t)entry->value;
        free(use ? use->lengths : NULL);
        free(use);
    }
    zs_map_free(&resolver->uses);
    zs_map_free(&resolver->starts);
    if (resolver->has_replaced_code)
        zs_note(notes, "some generated code had been replaced when its runtime wrote the map, and "
                       "is [unknown]; " KEEP_ALL_CODE);
    if (resolver->has_rivals)
        zs_note(notes, "a runtime put one function after another at some addresses, and which of "
                       "them ran cannot always be told: equal code keeps the first name, and in a "
                       "map that was written late the last name wins");
    return resolver->out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

static const char *remedy_for(const struct zs_reader *reader, uint32_t space)
{
    size_t count = zs_reader_info(reader)->module_count;
    const struct zs_trace_load *loads = space ? zs_reader_loads(reader, space, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        const char *path = zs_reader_info(reader)->modules[loads ? loads[i].module : i].module.path;
        const char *remedy = zs_listing_remedy(basename(path));
        if (remedy)
            return remedy;
    }
    return "have its runtime write /tmp/perf-PID.map, as node does with --perf-basic-prof";
}

static void note_nameless(const struct zs_reader *reader, struct zs_notes *notes)
{
    const struct zs_trace_info *info = zs_reader_info(reader);
    struct zs_map seen = {0};
    bool has_anonymous_code = false;
    for (uint32_t i = 0; i < info->module_count; i++)
        has_anonymous_code |= strcmp(info->modules[i].module.path, "[anon]") == 0;
    for (uint32_t id = 0; has_anonymous_code && id < info->insn_count; id++) {
        uint32_t index = info->insns[id].module;
        if (id && index == info->insns[id - 1].module)
            continue;
        const struct zs_reader_module *module = &info->modules[index];
        if (strcmp(module->module.path, "[anon]") != 0 || module->names.symbols.count)
            continue;
        uint64_t *visits = zs_map_insert(&seen, index);
        if (visits && !(*visits)++)
            zs_note(notes, "[anon] is generated code (JIT), which has no names without a map; %s",
                    remedy_for(reader, module->module.space));
    }
    zs_map_free(&seen);
}

int zs_generated_names_resolve(const struct zs_reader *reader, struct zs_program *program,
                               const uint32_t *modules, struct zs_notes *notes,
                               uint32_t **module_of_id, struct zs_error *error)
{
    const struct zs_trace_info *info = zs_reader_info(reader);
    note_nameless(reader, notes);
    bool has_names = false;
    for (uint32_t i = 0; i < info->module_count; i++)
        has_names |= zs_generated_names_exist(&info->modules[i]);
    *module_of_id = has_names ? calloc((size_t)info->insn_count + 1, sizeof **module_of_id) : NULL;
    if (!*module_of_id)
        return has_names ? zs_fail_memory(error) : ZS_OK;
    struct resolver resolver = {info, program, modules, *module_of_id,
                                .nameless = zs_program_add_module(program, "[anon]", NULL)};
    return resolve(&resolver, notes, error);
}

void zs_generated_names_note_gaps(uint64_t nameless, uint64_t all, const char *unit,
                                  struct zs_notes *notes)
{
    double percent = all ? 100.0 * (double)nameless / (double)all : 0;
    if (percent >= NOTABLE_PERCENT)
        zs_note(notes,
                "%.0f%% of the %s in generated code are [unknown], and may belong to any of its "
                "functions: a map lacks code that was discarded before it was written, or made "
                "after; " KEEP_ALL_CODE,
                percent, unit);
}
