#include "survey/unwinder.h"

#include <asm/perf_regs.h>
#include <stdio.h>

#include "base/util.h"
#include "base/vec_reach.h"
#include "survey/machine.h"

enum { CACHE_BITS = 14, MAX_FRAMES = 4096, TOLERATED_PERCENT = 5 };

struct zs_unwinder_module {
    bool opened;
    struct zs_image *image;
    struct zs_unwind_table *table;
};

/* What is known of one address of one process. */
struct zs_unwinder_code {
    uint64_t key;
    uint32_t version;
    uint8_t end; /* enum zs_chain_end, for a chain that stops here */
    bool is_mapped, may_be_startup;
    const struct zs_unwind_rule *rule;
    struct zs_unwind_table *table;
    uint64_t address; /* in the table */
    uint64_t least_frame;
};

/* One sample's work. */
struct walk {
    struct zs_unwinder *unwinder;
    uint32_t process;
    const struct zs_sample *sample;
    size_t first_user; /* in the sample's own chain: the marker, or the end */
    struct zs_error *error;
};

static struct zs_image *open_image(const struct zs_unwinder *unwinder,
                                   const struct zs_sampled_module *module)
{
    struct zs_image *image = NULL;
    if (module->origin == ZS_ORIGIN_FILE)
        image = zs_sampled_module_open(module, unwinder->symfs);
    if (module->origin != ZS_ORIGIN_VDSO)
        return image;
    image = zs_machine_open_vdso();
    if (!image || !module->build_id.size ||
        zs_build_id_equal(&module->build_id, zs_image_build_id(image)))
        return image;
    zs_image_close(image);
    return NULL;
}

static int open_module(const struct walk *walk, uint32_t index, uint64_t address)
{
    struct zs_unwinder *unwinder = walk->unwinder;
    if (!zs_vec_reach(&unwinder->modules, index))
        return zs_fail_memory(walk->error);
    struct zs_unwinder_module *module = &unwinder->modules.items[index];
    if (module->opened)
        return ZS_OK;
    /* A module gets its build id with its first location. */
    uint32_t location;
    ZS_TRY(zs_places_locate(unwinder->places, walk->process, address, &location, walk->error));
    module->opened = true;
    module->image = open_image(unwinder, &unwinder->places->modules.items[index]);
    if (module->image && !(module->table = zs_unwind_table_new(module->image)))
        return zs_fail_memory(walk->error);
    return ZS_OK;
}

/* The recorder stores the names of a file that has gone. */
static enum zs_chain_end end_without_file(const struct zs_code_source *source, uint64_t offset)
{
    return source &&
                   zs_unwind_is_named_as_root(zs_symtab_find(&source->names, offset + source->bias))
               ? ZS_CHAIN_ROOT
               : ZS_CHAIN_NO_FILE;
}

static int describe(const struct walk *walk, uint64_t address, bool is_return,
                    struct zs_unwinder_code *code)
{
    const struct zs_places *places = walk->unwinder->places;
    const struct zs_extent *extent = zs_maps_find(
        &places->pool, &places->processes.items[walk->process].space, address - is_return);
    *code = (struct zs_unwinder_code){.end = ZS_CHAIN_BROKEN, .is_mapped = extent};
    if (extent) {
        ZS_TRY(open_module(walk, extent->module, address - is_return));
        const struct zs_unwinder_module *module = &walk->unwinder->modules.items[extent->module];
        uint64_t offset = address - is_return - extent->bias;
        if (places->modules.items[extent->module].origin == ZS_ORIGIN_ANONYMOUS)
            code->end = ZS_CHAIN_GENERATED;
        else if (!module->image)
            code->end = end_without_file(places->modules.items[extent->module].source, offset);
        else if (zs_image_address_of_offset(module->image, offset, &code->address))
            code->table = module->table;
        code->address += is_return;
    }
    if (!(code->rule = zs_unwind_table_find(code->table, code->address, is_return)))
        return zs_fail_memory(walk->error);
    if (zs_unwind_rule_is_root(code->rule))
        code->end = ZS_CHAIN_ROOT;
    code->may_be_startup = code->table && is_return && code->end != ZS_CHAIN_ROOT;
    return ZS_OK;
}

/* The result is good until the next call. */
static int look_up(const struct walk *walk, uint64_t address, bool is_return,
                   struct zs_unwinder_code **found)
{
    uint32_t version = walk->unwinder->places->processes.items[walk->process].version;
    uint64_t key = 2 * address + is_return;
    uint64_t hash = (key + ((uint64_t)version << 32)) * UINT64_C(0x9e3779b97f4a7c15);
    struct zs_unwinder_code *code = *found = &walk->unwinder->cache[hash >> (64 - CACHE_BITS)];
    if (code->key == key && code->version == version)
        return ZS_OK;
    ZS_TRY(describe(walk, address, is_return, code));
    code->key = key;
    code->version = version;
    return ZS_OK;
}

static bool is_marker(const struct zs_sample *sample, size_t index)
{
    return zs_sample_frame(sample, index) == (uint64_t)PERF_CONTEXT_USER;
}

/* Any pointer to code looks like the return address that is planted below a coroutine. */
static bool is_planted_root(const struct zs_unwind_rule *rule)
{
    return zs_unwind_rule_is_root(rule) && zs_unwind_rule_is_planted(rule);
}

/* Looks up an address of the user's part of a chain. Returns whether what led to it bears out that
 * it is a planted root, if it looks like one; or a status. */
static int look_up_frame(const struct walk *walk, const struct zs_sample *sample, size_t index,
                         struct zs_unwinder_code **code)
{
    size_t first = walk->first_user + 1;
    bool is_return = index > first, is_marked = is_marker(sample, index - 1);
    ZS_TRY(look_up(walk, zs_sample_frame(sample, index), is_return, code));
    if (!is_return || (!is_marked && !is_planted_root((*code)->rule)))
        return true;
    size_t callee = index - 1 - is_marked;
    ZS_TRY(look_up(walk, zs_sample_frame(sample, callee), callee > first, code));
    const struct zs_unwind_rule *rule = (*code)->rule;
    ZS_TRY(look_up(walk, zs_sample_frame(sample, index), !zs_unwind_rule_is_signal(rule), code));
    return is_marked ||
           (zs_unwind_rule_has_frame_pointer(rule) && !zs_unwind_rule_is_assumed(rule));
}

/* A walk of frame pointers may go on into numbers that are no addresses of code. A last frame whose
 * file is missing does not matter if the one before it is a root. */
static int judge(const struct walk *walk, const struct zs_sample *sample)
{
    if (walk->first_user < sample->chain_count && is_marker(sample, sample->chain_count - 1))
        return ZS_CHAIN_ROOT;
    bool lacks_file = false;
    for (size_t i = sample->chain_count; i-- > walk->first_user + 1;) {
        struct zs_unwinder_code *code;
        if (zs_sample_frame(sample, i) >= (uint64_t)PERF_CONTEXT_MAX)
            continue;
        int is_credible = look_up_frame(walk, sample, i, &code);
        ZS_TRY(is_credible);
        if (code->may_be_startup && zs_unwind_table_is_startup(code->table, code->address))
            code->end = ZS_CHAIN_ROOT;
        code->may_be_startup = false;
        if (!code->is_mapped || !is_credible)
            continue;
        if (lacks_file)
            return code->end == ZS_CHAIN_ROOT ? ZS_CHAIN_ROOT : ZS_CHAIN_NO_FILE;
        if (code->end != ZS_CHAIN_NO_FILE)
            return code->end;
        lacks_file = true;
    }
    if (lacks_file)
        return ZS_CHAIN_NO_FILE;
    return walk->first_user + 1 < sample->chain_count ? ZS_CHAIN_BROKEN : ZS_CHAIN_ROOT;
}

static bool load_frame(const struct perf_event_attr *attr, const struct zs_sample *sample,
                       struct zs_unwind_frame *frame)
{
    static const uint8_t perf_numbers[ZS_DWARF_REGISTERS] = {
        PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
        PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
        PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
        PERF_REG_X86_R15, PERF_REG_X86_IP};
    if (!sample->user_registers || !sample->user_stack)
        return false;
    *frame = (struct zs_unwind_frame){.stack = sample->user_stack,
                                      .stack_size = sample->user_stack_size};
    for (unsigned number = 0; number < ZS_DWARF_REGISTERS; number++) {
        uint64_t bit = UINT64_C(1) << perf_numbers[number];
        if (!(attr->sample_regs_user & bit))
            continue;
        size_t index = (size_t)__builtin_popcountll(attr->sample_regs_user & (bit - 1));
        frame->registers[number] = zs_load_u64(sample->user_registers + index * sizeof(uint64_t));
        frame->known |= UINT32_C(1) << number;
    }
    frame->stack_start = frame->registers[ZS_DWARF_RSP];
    return frame->known >> ZS_DWARF_PC & frame->known >> ZS_DWARF_RSP & 1;
}

static void append(struct zs_unwinder *unwinder, uint64_t entry)
{
    unwinder->chain.items[unwinder->chain.count++] = entry;
}

/* The kernel's own walk of frame pointers is not bound to the copy. If it came through the frame at
 * which unwinding stopped, it knows the rest, up to a function that keeps no frame pointer. Returns
 * whether it added any, or a status. */
static int append_kernels_walk(const struct walk *walk, const struct zs_unwind_frame *frame,
                               uint64_t first_pointer)
{
    size_t at = walk->first_user + 2;
    for (uint64_t pointer = first_pointer; pointer != frame->registers[ZS_DWARF_RBP]; at++)
        if (at >= walk->sample->chain_count || !zs_unwind_read(frame, pointer, &pointer))
            return false;
    size_t before = walk->unwinder->chain.count;
    for (; at < walk->sample->chain_count; at++) {
        struct zs_unwinder_code *code;
        ZS_TRY(look_up(walk, zs_sample_frame(walk->sample, at), true, &code));
        if (!code->is_mapped)
            break;
        append(walk->unwinder, zs_sample_frame(walk->sample, at));
        if (zs_unwind_rule_omits_frame_pointer(code->rule))
            break;
    }
    return walk->unwinder->chain.count > before;
}

/* /proc gives only rsp and rip of a waiting thread. If no callee has saved rbp, it points at the
 * first pair above the function's fixed frame that ends in a return address. */
static int find_frame_pointer(const struct walk *walk, struct zs_unwinder_code *code,
                              struct zs_unwind_frame *frame)
{
    if (code->table && !code->least_frame)
        code->least_frame = zs_unwind_table_least_frame(code->table, code->address);
    uint64_t address;
    for (uint64_t pointer = frame->registers[ZS_DWARF_RSP] + code->least_frame;
         zs_unwind_read(frame, pointer + sizeof address, &address); pointer += sizeof address) {
        struct zs_unwinder_code *caller;
        ZS_TRY(look_up(walk, address, true, &caller));
        if (!caller->table || zs_unwind_rule_is_planted(caller->rule))
            continue;
        frame->registers[ZS_DWARF_RBP] = pointer;
        frame->known |= 1U << ZS_DWARF_RBP;
        break;
    }
    return ZS_OK;
}

/* Returns an enum zs_unwind_result, or a status. */
static int step(const struct walk *walk, struct zs_unwinder_code *code,
                struct zs_unwind_frame *frame)
{
    const struct zs_unwind_rule *rule = code->rule;
    enum zs_unwind_result result = zs_unwind_step(rule, frame);
    if (result != ZS_UNWIND_LOST || frame->known >> ZS_DWARF_RBP & 1 || !code->table ||
        !zs_unwind_rule_has_frame_pointer(rule) ||
        zs_unwind_table_changes_stack(code->table, code->address))
        return (int)result;
    ZS_TRY(find_frame_pointer(walk, code, frame));
    return (int)zs_unwind_step(rule, frame);
}

/* Returns how the last step ended, or a status. A marker goes before each address that is not just
 * after a call, as it does before the first. */
static int unwind(const struct walk *walk, struct zs_unwind_frame *frame)
{
    struct zs_unwinder *unwinder = walk->unwinder;
    uint64_t first_pointer = frame->registers[ZS_DWARF_RBP];
    int result = ZS_UNWIND_INTERRUPTED;
    bool was_assumed = false;
    for (size_t depth = 0; depth < MAX_FRAMES; depth++) {
        struct zs_unwinder_code *code;
        bool is_return = result == ZS_UNWIND_CALLER;
        ZS_TRY(look_up(walk, frame->registers[ZS_DWARF_PC], is_return, &code));
        if (was_assumed && (!code->is_mapped || is_planted_root(code->rule)))
            return ZS_UNWIND_LOST;
        if (depth && !code->is_mapped)
            return frame->registers[ZS_DWARF_PC] || !is_return ? ZS_UNWIND_LOST : ZS_UNWIND_ROOT;
        if (!is_return || zs_unwind_rule_is_planted(code->rule))
            append(unwinder, (uint64_t)PERF_CONTEXT_USER);
        append(unwinder, frame->registers[ZS_DWARF_PC]);
        bool has_frame_pointer = zs_unwind_rule_has_frame_pointer(code->rule);
        was_assumed = zs_unwind_rule_is_assumed(code->rule);
        result = step(walk, code, frame);
        if (result == ZS_UNWIND_CALLER || result == ZS_UNWIND_INTERRUPTED)
            continue;
        if (result < 0 || !has_frame_pointer)
            return result;
        int goes_on = append_kernels_walk(walk, frame, first_pointer);
        ZS_TRY(goes_on);
        return goes_on ? ZS_UNWIND_LOST : result;
    }
    return ZS_UNWIND_BEYOND_COPY;
}

int zs_unwinder_complete(struct zs_unwinder *unwinder, const struct perf_event_attr *attr,
                         uint32_t process, struct zs_sample *sample, struct zs_error *error)
{
    if (!unwinder->cache && !(unwinder->cache = calloc(1 << CACHE_BITS, sizeof *unwinder->cache)))
        return zs_fail_memory(error);
    struct walk walk = {unwinder, process, sample, 0, error};
    while (walk.first_user < sample->chain_count && !is_marker(sample, walk.first_user))
        walk.first_user++;
    struct zs_unwind_frame frame;
    if (!load_frame(attr, sample, &frame))
        return judge(&walk, sample);

    unwinder->chain.count = 0;
    if (!zs_vec_reserve(&unwinder->chain, sample->chain_count + 2 * MAX_FRAMES + 1))
        return zs_fail_memory(error);
    for (size_t i = 0; i < walk.first_user; i++)
        append(unwinder, zs_sample_frame(sample, i));
    int result = unwind(&walk, &frame);
    ZS_TRY(result);
    sample->chain = (const uint8_t *)unwinder->chain.items;
    sample->chain_count = (uint32_t)unwinder->chain.count;
    int end = result == ZS_UNWIND_ROOT ? ZS_CHAIN_ROOT : judge(&walk, sample);
    if (end == ZS_CHAIN_ROOT) {
        append(unwinder, (uint64_t)PERF_CONTEXT_USER);
        sample->chain_count++;
    }
    return end == ZS_CHAIN_BROKEN && result == ZS_UNWIND_BEYOND_COPY ? ZS_CHAIN_BEYOND_COPY : end;
}

void zs_unwinder_free(struct zs_unwinder *unwinder)
{
    zs_vec_each (module, &unwinder->modules) {
        zs_unwind_table_delete(module->table);
        zs_image_close(module->image);
    }
    zs_vec_free(&unwinder->modules);
    zs_vec_free(&unwinder->chain);
    free(unwinder->cache);
}

bool zs_chain_ends_warn(const struct zs_chain_ends *ends, bool were_unwound,
                        char text[ZS_CHAIN_WARNING_SIZE])
{
    static const char *const causes[ZS_CHAIN_END_COUNT] = {
        [ZS_CHAIN_BEYOND_COPY] = "most are deeper than the copy of the stack, which is at its "
                                 "largest with `zenscope sample -g --data-size 8M`; beyond that, "
                                 "build with -fno-omit-frame-pointer, or use `zenscope trace`",
        [ZS_CHAIN_GENERATED] = "most end in generated code, which needs frame pointers, as the "
                               "JVM keeps with -XX:+PreserveFramePointer",
        [ZS_CHAIN_NO_FILE] = "most end in a file that is missing or has changed; give a copy with "
                             "--symfs DIR",
        [ZS_CHAIN_BROKEN] =
            "most end in code that has neither unwind tables nor frame pointers, "
            "are deeper than the copy of the stack, or go on in another stack, as between Go and C "
            "or from a sigaltstack; build with -fno-omit-frame-pointer (for cgo, in CGO_CFLAGS), "
            "or use `zenscope trace`",
    };
    uint64_t total = ends->counts[ZS_CHAIN_ROOT];
    size_t most = ZS_CHAIN_BROKEN;
    for (size_t end = ZS_CHAIN_ROOT + 1; end < ZS_CHAIN_END_COUNT; end++) {
        total += ends->counts[end];
        most = ends->counts[end] > ends->counts[most] ? end : most;
    }
    uint64_t short_ones = total - ends->counts[ZS_CHAIN_ROOT];
    if (short_ones * 100 <= total * TOLERATED_PERCENT)
        return false;
    const char *verb = most == ZS_CHAIN_NO_FILE ? "may be" : "are";
    snprintf(text, ZS_CHAIN_WARNING_SIZE,
             "%.0f%% of the call stacks %s reach a root, so callers %s missing and inclusive "
             "figures %s too low: %s",
             100.0 * (double)short_ones / (double)total,
             most == ZS_CHAIN_NO_FILE ? "may not" : "do not", verb, verb,
             most == ZS_CHAIN_BROKEN && !were_unwound
                 ? "they follow frame pointers, which this code does not keep; record with "
                   "`zenscope sample -g`, which needs none"
                 : causes[most]);
    return true;
}
