#include "trace/facts.h"

#include <string.h>

#include "base/util.h"
#include "trace/path.h"

static uint64_t take_u64(struct zs_byte_span *in)
{
    return zs_span_number(in, UINT64_MAX);
}

static uint32_t take_u32(struct zs_byte_span *in)
{
    return (uint32_t)zs_span_number(in, UINT32_MAX);
}

/* A last field that version 1 lacks. */
static uint64_t take_newer(const struct zs_facts *facts, struct zs_byte_span *in,
                           uint64_t otherwise)
{
    return facts->info.version == 1 ? otherwise : take_u64(in);
}

/* An index into a list of `count`. */
static uint32_t take_index(struct zs_byte_span *in, size_t count)
{
    uint32_t index = take_u32(in);
    if (index >= count)
        zs_span_fail(in);
    return index;
}

/* NULL when out of memory. */
static const char *keep(struct zs_facts *facts, const char *string)
{
    char *copy = zs_vec_reserve(&facts->strings, 1) ? strdup(string) : NULL;
    if (copy)
        facts->strings.items[facts->strings.count++] = copy;
    return copy;
}

/* Each of these leaves bad input to the span, and returns false only when out of memory. */
static bool take_begin(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_trace_info *info = &facts->info;
    const char *backend = zs_span_string(in), *function = zs_span_string(in);
    info->memory = zs_span_number(in, true);
    info->ring_bytes = take_u64(in);
    strncpy(info->cpu.vendor, zs_span_string(in), sizeof info->cpu.vendor - 1);
    strncpy(info->cpu.brand, zs_span_string(in), sizeof info->cpu.brand - 1);
    info->cpu.signature = take_u32(in);
    for (uint32_t left = take_u32(in); left > 0 && !in->failed; left--) {
        const char *argument = keep(facts, zs_span_string(in));
        if (!argument || !zs_vec_push(&facts->command, argument))
            return false;
    }
    if (in->failed)
        return true;
    info->backend = keep(facts, backend);
    info->function = *function ? keep(facts, function) : NULL;
    return info->backend && (info->function || !*function);
}

static bool take_module(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_trace_module module = {.path = keep(facts, zs_span_string(in))};
    module.bias = take_u64(in);
    module.build_id.size = (uint8_t)zs_span_number(in, sizeof module.build_id.bytes);
    const uint8_t *build_id = zs_span_take(in, module.build_id.size);
    if (!build_id)
        return true;
    memcpy(module.build_id.bytes, build_id, module.build_id.size);
    module.build_id.of_content = take_newer(facts, in, false);
    module.space = (uint32_t)take_newer(facts, in, 0);
    struct zs_trace_load load = {.module = (uint32_t)facts->modules.count, .bias = module.bias};
    return module.path && zs_vec_push(&facts->loads, load) &&
           zs_vec_push(&facts->modules, (struct zs_reader_module){.module = module});
}

static bool take_thread(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_reader_thread entry = {.name = ""};
    entry.thread.pid = (int32_t)take_u32(in);
    entry.thread.tid = (int32_t)take_u32(in);
    entry.thread.stack_pointer = take_u64(in);
    entry.thread.heap_start = take_u64(in);
    return in->failed || zs_vec_push(&facts->threads, entry);
}

static bool add_plan(struct zs_facts *facts, const struct zs_decoded_path *path)
{
    uint32_t recipe = 0;
    for (uint32_t i = 0; i < path->count; i++) {
        struct zs_insn_plan plan = {.first_recipe = (uint32_t)facts->recipes.count,
                                    .values_through = path->insns[i].values_through};
        if (!zs_vec_push(&facts->plans, plan))
            return false;
        for (; recipe < path->recipe_count && path->recipes[recipe].insn == i; recipe++)
            if (!zs_vec_push(&facts->recipes, path->recipes[recipe]))
                return false;
    }
    return true;
}

static bool has_modules_of(const struct zs_facts *facts, const struct zs_decoded_path *path)
{
    for (size_t i = 0; i < path->count; i++)
        if (path->insns[i].module >= facts->modules.count)
            return false;
    return true;
}

static bool take_path(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_decoded_path path;
    if (!zs_path_decode(in, facts->info.memory, &path) || !has_modules_of(facts, &path) ||
        facts->insns.count + path.count > ZS_TRACE_MAX_IDS) {
        zs_span_fail(in);
        return true;
    }
    struct zs_defined_path defined = {
        .stored_first = path.first, .first = (uint32_t)facts->insns.count, .count = path.count};
    uint8_t *code = zs_bytes_reserve(&facts->code, (size_t)path.count * ZS_INSN_MAX_LENGTH);
    if (!code || !zs_vec_push(&facts->paths, defined) || !zs_vec_reserve(&facts->insns, path.count))
        return false;
    for (const struct zs_path_insn *insn = path.insns; insn < path.insns + path.count; insn++) {
        facts->insns.items[facts->insns.count++] =
            (struct zs_trace_insn){.address = insn->address,
                                   .first = defined.first,
                                   .module = insn->module,
                                   .code = (uint32_t)facts->code.count,
                                   .length = insn->length,
                                   .flow = insn->flow};
        code = mempcpy(code, insn->bytes, insn->length);
        facts->code.count += insn->length;
    }
    return !facts->info.memory || add_plan(facts, &path);
}

static bool take_symbol(struct zs_facts *facts, struct zs_byte_span *in)
{
    uint32_t module = take_index(in, facts->modules.count);
    struct zs_symbol symbol = {.address = take_u64(in)};
    symbol.size = take_u64(in);
    symbol.is_ifunc = zs_span_number(in, true);
    symbol.name = zs_span_string(in);
    if (facts->info.version > 1 && in->at != in->end) {
        symbol.is_local = zs_span_number(in, true);
        symbol.since = take_u64(in);
    }
    return in->failed || zs_symtab_add(&facts->modules.items[module].names, &symbol);
}

static bool take_reason(struct zs_facts *facts, struct zs_byte_span *in)
{
    const char *name = zs_span_string(in), *text = zs_span_string(in);
    return in->failed || zs_facts_add_reason(facts, name, text) == ZS_OK;
}

static struct zs_trace_crash take_signal(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_trace_crash crash = {.thread = take_index(in, facts->threads.count)};
    crash.module = take_u32(in);
    if (crash.module >= facts->modules.count)
        crash.module = UINT32_MAX;
    crash.signal = (int32_t)take_u32(in);
    crash.code = (int32_t)take_u32(in);
    crash.has_fault_address = zs_span_number(in, true);
    crash.fault_address = take_u64(in);
    crash.has_registers = zs_span_number(in, true);
    crash.rip = take_u64(in);
    crash.rflags = take_u64(in);
    for (size_t i = 0; i < ZS_COUNT(crash.gprs); i++)
        crash.gprs[i] = take_u64(in);
    bool has_module = crash.module != UINT32_MAX;
    crash.bias =
        take_newer(facts, in, has_module ? facts->modules.items[crash.module].module.bias : 0);
    return crash;
}

static bool take_crash(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_trace_crash crash = take_signal(facts, in);
    return in->failed || zs_vec_push(&facts->crashes, crash);
}

static bool take_fault(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_trace_crash fault = take_signal(facts, in);
    fault.is_handled = true;
    return in->failed || zs_vec_push(&facts->faults, fault);
}

static bool take_exit(struct zs_facts *facts, struct zs_byte_span *in)
{
    facts->info.wait_status = (int)take_u32(in);
    facts->info.has_exit = !in->failed;
    return true;
}

static bool take_dropped(struct zs_facts *facts, struct zs_byte_span *in)
{
    uint32_t thread = take_index(in, facts->threads.count);
    uint64_t instructions = take_u64(in);
    if (!in->failed)
        facts->threads.items[thread].dropped = instructions;
    return true;
}

static bool take_load(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_trace_load load = {.space = take_u32(in)};
    load.module = take_index(in, facts->modules.count);
    load.bias = take_u64(in);
    return in->failed || zs_vec_push(&facts->loads, load);
}

static bool take_space(struct zs_facts *facts, struct zs_byte_span *in)
{
    uint32_t thread = take_index(in, facts->threads.count), space = take_u32(in);
    if (!in->failed)
        facts->threads.items[thread].last_space = space;
    return true;
}

static bool take_thread_name(struct zs_facts *facts, struct zs_byte_span *in)
{
    uint32_t thread = take_index(in, facts->threads.count);
    const char *name = keep(facts, zs_span_string(in));
    uint64_t stack_pointer = in->at != in->end ? take_u64(in) : 0;
    if (name && !in->failed)
        facts->threads.items[thread].name = name;
    if (stack_pointer && !in->failed)
        facts->threads.items[thread].thread.stack_pointer = stack_pointer;
    return name;
}

static bool take_annotation(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_annotation annotation = {.kind = (enum zs_annotation_kind)take_u32(in)};
    const char *text = zs_span_string(in);
    annotation.text = *text ? keep(facts, text) : "";
    for (size_t i = 0; i < ZS_COUNT(annotation.values) && in->at != in->end; i++)
        annotation.values[i] = take_u64(in);
    return in->failed || (annotation.text && zs_vec_push(&facts->annotations, annotation));
}

static int take_fact(struct zs_facts *facts, uint64_t kind, struct zs_byte_span *in)
{
    static bool (*const takers[])(struct zs_facts *, struct zs_byte_span *) = {
        [ZS_FACT_BEGIN] = take_begin,
        [ZS_FACT_MODULE] = take_module,
        [ZS_FACT_THREAD] = take_thread,
        [ZS_FACT_PATH] = take_path,
        [ZS_FACT_SYMBOL] = take_symbol,
        [ZS_FACT_REASON] = take_reason,
        [ZS_FACT_CRASH] = take_crash,
        [ZS_FACT_FAULT] = take_fault,
        [ZS_FACT_EXIT] = take_exit,
        [ZS_FACT_DROPPED] = take_dropped,
        [ZS_FACT_LOAD] = take_load,
        [ZS_FACT_SPACE] = take_space,
        [ZS_FACT_THREAD_NAME] = take_thread_name,
        [ZS_FACT_ANNOTATION] = take_annotation};
    if (in->failed || (kind == ZS_FACT_BEGIN) != !facts->info.backend)
        return ZS_ERR_FORMAT;
    if (kind < ZS_COUNT(takers) && !takers[kind](facts, in))
        return ZS_ERR_MEMORY;
    return in->failed ? ZS_ERR_FORMAT : ZS_OK;
}

int zs_facts_read(struct zs_facts *facts, struct zs_byte_span items)
{
    while (items.at != items.end) {
        /* In version 1 a fact has no length. */
        if (facts->info.version == 1) {
            uint64_t kind = zs_span_number(&items, ZS_FACT_DROPPED);
            ZS_TRY(take_fact(facts, kind, &items));
            continue;
        }
        uint64_t kind = take_u64(&items), size = take_u64(&items);
        const uint8_t *start = zs_span_take(&items, size);
        if (items.failed)
            break;
        struct zs_byte_span fields = zs_span_of(start, size);
        ZS_TRY(take_fact(facts, kind, &fields));
    }
    return items.failed ? ZS_ERR_FORMAT : ZS_OK;
}

int zs_facts_add_reason(struct zs_facts *facts, const char *name, const char *text)
{
    struct zs_trace_reason reason = {.name = keep(facts, name), .text = keep(facts, text)};
    return reason.name && reason.text && zs_vec_push(&facts->reasons, reason) ? ZS_OK
                                                                              : ZS_ERR_MEMORY;
}

static int compare_paths(const void *left, const void *right)
{
    const struct zs_defined_path *a = left, *b = right;
    return ZS_COMPARE(a->stored_first, b->stored_first);
}

static int compare_loads(const void *left, const void *right)
{
    const struct zs_trace_load *a = left, *b = right;
    return a->space != b->space ? ZS_COMPARE(a->space, b->space) : ZS_COMPARE(a->module, b->module);
}

static bool add_path_hints(struct zs_facts *facts)
{
    const struct zs_defined_path *paths = facts->paths.items;
    if (facts->paths.count == 0)
        return true;
    uint32_t last = (uint32_t)facts->paths.count - 1,
             end = paths[last].stored_first + paths[last].count;
    for (uint32_t id = 0, index = 0; id < end; id += ZS_IDS_PER_PATH_HINT) {
        while (index < last && paths[index + 1].stored_first <= id)
            index++;
        if (!zs_vec_push(&facts->path_hints, index))
            return false;
    }
    return true;
}

int zs_facts_seal(struct zs_facts *facts)
{
    struct zs_insn_plan end = {.first_recipe = (uint32_t)facts->recipes.count};
    zs_vec_each (module, &facts->modules)
        if (!zs_symtab_index(&module->names))
            return ZS_ERR_MEMORY;
    if (!zs_vec_push(&facts->command, NULL) || !zs_vec_push(&facts->plans, end))
        return ZS_ERR_MEMORY;
    zs_vec_sort(&facts->paths, compare_paths);
    zs_vec_sort(&facts->loads, compare_loads);
    if (!add_path_hints(facts))
        return ZS_ERR_MEMORY;

    struct zs_trace_info *info = &facts->info;
    info->command = facts->command.items;
    info->truncated = facts->reasons.count > 0;
    info->reasons = facts->reasons.items;
    info->reason_count = facts->reasons.count;
    info->crashes = facts->crashes.items;
    info->crash_count = facts->crashes.count;
    info->faults = facts->faults.items;
    info->fault_count = facts->faults.count;
    info->threads = facts->threads.items;
    info->thread_count = (uint32_t)facts->threads.count;
    info->modules = facts->modules.items;
    info->module_count = (uint32_t)facts->modules.count;
    info->annotations = facts->annotations.items;
    info->annotation_count = facts->annotations.count;
    info->insns = facts->insns.items;
    info->insn_count = (uint32_t)facts->insns.count;
    info->paths = facts->paths.items;
    info->path_count = facts->paths.count;
    info->code = facts->code.items;
    return ZS_OK;
}

const struct zs_defined_path *zs_facts_path_of(const struct zs_facts *facts, uint32_t stored)
{
    const struct zs_defined_path *path = zs_facts_path_near(facts, stored);
    if (!path)
        return NULL;
    const struct zs_defined_path *last = &facts->paths.items[facts->paths.count - 1];
    for (size_t left = ZS_IDS_PER_PATH_HINT;
         left > 0 && path < last && path[1].stored_first <= stored; left--)
        path++;
    return stored - path->stored_first < path->count ? path : NULL;
}

void zs_facts_free(struct zs_facts *facts)
{
    zs_vec_each (string, &facts->strings)
        free(*string);
    zs_vec_free(&facts->strings);
    zs_vec_free(&facts->command);
    zs_vec_free(&facts->reasons);
    zs_vec_free(&facts->crashes);
    zs_vec_free(&facts->faults);
    zs_vec_free(&facts->threads);
    zs_vec_each (module, &facts->modules)
        zs_symtab_free(&module->names);
    zs_vec_free(&facts->modules);
    zs_vec_free(&facts->loads);
    zs_vec_free(&facts->annotations);
    zs_vec_free(&facts->paths);
    zs_vec_free(&facts->path_hints);
    zs_vec_free(&facts->insns);
    zs_vec_free(&facts->plans);
    zs_vec_free(&facts->recipes);
    zs_bytes_free(&facts->code);
}
