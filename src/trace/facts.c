#include "trace/facts.h"

#include <string.h>

#include "base/util.h"
#include "host/cpu.h"
#include "host/door.h"
#include "trace/path.h"

static void put_cpu(struct zs_bytes *out)
{
    enum { LEAF_VENDOR = 0, LEAF_SIGNATURE = 1 };
    struct zs_cpu cpu;
    zs_cpu_detect(&cpu);
    struct zs_cpuid vendor = zs_door_cpuid(LEAF_VENDOR, 0);
    const uint32_t name[] = {vendor.ebx, vendor.edx, vendor.ecx, 0};
    zs_bytes_put_string(out, (const char *)name);
    zs_bytes_put_string(out, cpu.brand);
    zs_bytes_put_number(out, zs_door_cpuid(LEAF_SIGNATURE, 0).eax);
}

void zs_facts_put_begin(struct zs_bytes *out, const struct zs_writer_options *options)
{
    size_t count = 0;
    while (options->command && options->command[count])
        count++;
    zs_bytes_put_string(out, options->function ? options->function : "");
    zs_bytes_put_number(out, options->memory);
    zs_bytes_put_number(out, options->ring_bytes);
    put_cpu(out);
    zs_bytes_put_number(out, count);
    for (size_t i = 0; i < count; i++)
        zs_bytes_put_string(out, options->command[i]);
}

void zs_facts_put_module(struct zs_bytes *out, const struct zs_trace_module *module)
{
    zs_bytes_put_number(out, ZS_FACT_MODULE);
    zs_bytes_put_string(out, module->path);
    zs_bytes_put_number(out, module->bias);
    zs_bytes_put_number(out, module->build_id.size);
    zs_bytes_put(out, module->build_id.bytes, module->build_id.size);
}

void zs_facts_put_thread(struct zs_bytes *out, const struct zs_trace_thread *thread)
{
    zs_bytes_put_number(out, ZS_FACT_THREAD);
    zs_bytes_put_number(out, (uint32_t)thread->pid);
    zs_bytes_put_number(out, (uint32_t)thread->tid);
    zs_bytes_put_number(out, thread->stack_pointer);
    zs_bytes_put_number(out, thread->heap_start);
}

void zs_facts_put_symbol(struct zs_bytes *out, uint32_t module, const struct zs_symbol *symbol)
{
    zs_bytes_put_number(out, ZS_FACT_SYMBOL);
    zs_bytes_put_number(out, module);
    zs_bytes_put_number(out, symbol->address);
    zs_bytes_put_number(out, symbol->size);
    zs_bytes_put_number(out, symbol->is_ifunc);
    zs_bytes_put_string(out, symbol->name);
}

void zs_facts_put_reason(struct zs_bytes *out, const char *name, const char *text)
{
    zs_bytes_put_number(out, ZS_FACT_REASON);
    zs_bytes_put_string(out, name);
    zs_bytes_put_string(out, text);
}

void zs_facts_put_crash(struct zs_bytes *out, const struct zs_trace_crash *crash)
{
    zs_bytes_put_number(out, ZS_FACT_CRASH);
    zs_bytes_put_number(out, crash->thread);
    zs_bytes_put_number(out, crash->module);
    zs_bytes_put_number(out, (uint32_t)crash->signal);
    zs_bytes_put_number(out, (uint32_t)crash->code);
    zs_bytes_put_number(out, crash->has_fault_address);
    zs_bytes_put_number(out, crash->fault_address);
    zs_bytes_put_number(out, crash->has_registers);
    zs_bytes_put_number(out, crash->rip);
    zs_bytes_put_number(out, crash->rflags);
    for (size_t i = 0; i < ZS_COUNT(crash->gprs); i++)
        zs_bytes_put_number(out, crash->gprs[i]);
}

static uint64_t take_u64(struct zs_byte_span *in)
{
    return zs_span_number(in, UINT64_MAX);
}

static uint32_t take_u32(struct zs_byte_span *in)
{
    return (uint32_t)zs_span_number(in, UINT32_MAX);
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
    return module.path && zs_vec_push(&facts->modules, (struct zs_reader_module){.module = module});
}

static bool take_thread(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_reader_thread entry = {0};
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

static bool take_path(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_decoded_path path;
    if (!zs_path_decode(in, facts->info.memory, &path) || path.module >= facts->modules.count ||
        facts->insns.count + path.count > ZS_TRACE_MAX_IDS) {
        zs_span_fail(in);
        return true;
    }
    struct zs_defined_path defined = {
        .stored_first = path.first, .first = (uint32_t)facts->insns.count, .count = path.count};
    if (!zs_vec_push(&facts->paths, defined) || !zs_vec_reserve(&facts->insns, path.count))
        return false;
    for (const struct zs_path_insn *insn = path.insns; insn < path.insns + path.count; insn++) {
        facts->insns.items[facts->insns.count++] =
            (struct zs_trace_insn){.address = insn->address,
                                   .first = defined.first,
                                   .module = path.module,
                                   .code = (uint32_t)facts->code.count,
                                   .length = insn->length,
                                   .flow = insn->flow};
        zs_bytes_put(&facts->code, insn->bytes, insn->length);
    }
    return !facts->code.failed && (!facts->info.memory || add_plan(facts, &path));
}

static bool take_symbol(struct zs_facts *facts, struct zs_byte_span *in)
{
    struct zs_module_symbol entry = {.module = take_index(in, facts->modules.count)};
    entry.symbol.address = take_u64(in);
    entry.symbol.size = take_u64(in);
    entry.symbol.is_ifunc = zs_span_number(in, true);
    entry.symbol.name = keep(facts, zs_span_string(in));
    return in->failed || (entry.symbol.name && zs_vec_push(&facts->unsorted_symbols, entry));
}

static bool take_reason(struct zs_facts *facts, struct zs_byte_span *in)
{
    const char *name = zs_span_string(in), *text = zs_span_string(in);
    return in->failed || zs_facts_add_reason(facts, name, text) == ZS_OK;
}

static bool take_crash(struct zs_facts *facts, struct zs_byte_span *in)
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
    return in->failed || zs_vec_push(&facts->crashes, crash);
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

int zs_facts_read(struct zs_facts *facts, struct zs_byte_span items)
{
    static bool (*const takers[])(struct zs_facts *, struct zs_byte_span *) = {
        [ZS_FACT_BEGIN] = take_begin,    [ZS_FACT_MODULE] = take_module,
        [ZS_FACT_THREAD] = take_thread,  [ZS_FACT_PATH] = take_path,
        [ZS_FACT_SYMBOL] = take_symbol,  [ZS_FACT_REASON] = take_reason,
        [ZS_FACT_CRASH] = take_crash,    [ZS_FACT_EXIT] = take_exit,
        [ZS_FACT_DROPPED] = take_dropped};
    while (items.at != items.end) {
        uint32_t kind = take_index(&items, ZS_COUNT(takers));
        if (items.failed || (kind == ZS_FACT_BEGIN) != !facts->info.backend)
            return ZS_ERR_FORMAT;
        if (!takers[kind](facts, &items))
            return ZS_ERR_MEMORY;
    }
    return items.failed ? ZS_ERR_FORMAT : ZS_OK;
}

int zs_facts_add_reason(struct zs_facts *facts, const char *name, const char *text)
{
    struct zs_trace_reason reason = {.name = keep(facts, name), .text = keep(facts, text)};
    return reason.name && reason.text && zs_vec_push(&facts->reasons, reason) ? ZS_OK
                                                                              : ZS_ERR_MEMORY;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct zs_module_symbol *a = left, *b = right;
    return a->module != b->module ? ZS_COMPARE(a->module, b->module)
                                  : ZS_COMPARE(a->symbol.address, b->symbol.address);
}

static bool sort_symbols(struct zs_facts *facts)
{
    zs_vec_sort(&facts->unsorted_symbols, compare_symbols);
    struct zs_symbol *symbol = calloc(facts->unsorted_symbols.count + 1, sizeof *symbol);
    facts->symbols = symbol;
    if (!symbol)
        return false;
    zs_vec_each (entry, &facts->unsorted_symbols) {
        struct zs_reader_module *module = &facts->modules.items[entry->module];
        if (module->symbol_count++ == 0)
            module->symbols = symbol;
        *symbol++ = entry->symbol;
    }
    zs_vec_free(&facts->unsorted_symbols);
    return true;
}

static int compare_paths(const void *left, const void *right)
{
    const struct zs_defined_path *a = left, *b = right;
    return ZS_COMPARE(a->stored_first, b->stored_first);
}

int zs_facts_seal(struct zs_facts *facts)
{
    struct zs_insn_plan end = {.first_recipe = (uint32_t)facts->recipes.count};
    if (!sort_symbols(facts) || !zs_vec_push(&facts->command, NULL) ||
        !zs_vec_push(&facts->plans, end))
        return ZS_ERR_MEMORY;
    zs_vec_sort(&facts->paths, compare_paths);

    struct zs_trace_info *info = &facts->info;
    info->command = facts->command.items;
    info->truncated = facts->reasons.count > 0;
    info->reasons = facts->reasons.items;
    info->reason_count = facts->reasons.count;
    info->crashes = facts->crashes.items;
    info->crash_count = facts->crashes.count;
    info->threads = facts->threads.items;
    info->thread_count = (uint32_t)facts->threads.count;
    info->modules = facts->modules.items;
    info->module_count = (uint32_t)facts->modules.count;
    info->insns = facts->insns.items;
    info->insn_count = (uint32_t)facts->insns.count;
    info->code = facts->code.items;
    return ZS_OK;
}

uint32_t zs_facts_id_of(const struct zs_facts *facts, uint32_t stored)
{
    if (facts->paths.count == 0)
        return UINT32_MAX;
    const struct zs_defined_path *path = facts->paths.items;
    for (size_t left = facts->paths.count; left > 1; left -= left / 2)
        path += path[left / 2].stored_first <= stored ? left / 2 : 0;
    uint32_t index = stored - path->stored_first;
    return index < path->count ? path->first + index : UINT32_MAX;
}

void zs_facts_free(struct zs_facts *facts)
{
    zs_vec_each (string, &facts->strings)
        free(*string);
    zs_vec_free(&facts->strings);
    zs_vec_free(&facts->command);
    zs_vec_free(&facts->reasons);
    zs_vec_free(&facts->crashes);
    zs_vec_free(&facts->threads);
    zs_vec_free(&facts->modules);
    zs_vec_free(&facts->unsorted_symbols);
    free(facts->symbols);
    zs_vec_free(&facts->paths);
    zs_vec_free(&facts->insns);
    zs_vec_free(&facts->plans);
    zs_vec_free(&facts->recipes);
    zs_bytes_free(&facts->code);
}
