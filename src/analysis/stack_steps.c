/* What a walk of the stacks needs to know of each function and instruction, worked out once. */
#include <string.h>
#include <xxhash.h>

#include "analysis/program_private.h"
#include "analysis/stacks_private.h"
#include "base/map.h"
#include "base/prefix.h"
#include "base/util.h"
#include "code/names.h"

/* With or without the suffix of its ABI. */
#define PREEMPTION "runtime.asyncPreempt"

static uint64_t key_of_whole(const struct zs_function *function)
{
    return XXH3_64bits_withSeed(function->symbol, zs_name_length_of_whole(function->symbol),
                                function->module);
}

/* Each block may be a part, so there can be more of those than of functions. False when out of
 * memory. */
static bool join_cold_parts(struct zs_stacks *stacks, uint32_t count)
{
    struct zs_program *program = stacks->recording->program;
    struct zs_map wholes = {0};
    bool fits = true;
    for (uint32_t i = 0; fits && i < count; i++) {
        const struct zs_function *function = zs_program_function(program, i);
        if (zs_name_is_cold_part(function->symbol))
            continue;
        uint64_t *whole = zs_map_insert(&wholes, key_of_whole(function));
        fits = whole;
        if (whole)
            *whole = i;
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct zs_function *function = zs_program_function(program, i);
        if (!zs_name_is_cold_part(function->symbol))
            continue;
        const uint64_t *whole = zs_map_find(&wholes, key_of_whole(function));
        if (whole && zs_image_is_part(zs_program_image_quietly(program, function->module),
                                      function->symbol, function->address))
            stacks->functions[i].owner = (uint32_t)*whole;
    }
    zs_map_free(&wholes);
    return fits;
}

static bool is_glue(const char *name)
{
    static const char *const prefixes[] = {"_dl_runtime_resolve", "__x86_indirect_thunk",
                                           "__x86_return_thunk", "__llvm_retpoline"};
    return zs_starts_with_any(name, prefixes, ZS_COUNT(prefixes)) || zs_name_is_plt_stub(name);
}

static bool describe_functions(struct zs_stacks *stacks, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const char *name = zs_program_function(stacks->recording->program, i)->symbol;
        stacks->functions[i] = (struct zs_function_state){
            .owner = i,
            .is_glue = is_glue(name),
            .is_setjmp = strstr(name, "setjmp"),
            .is_injected = zs_starts_with(name, PREEMPTION) && name[strlen(PREEMPTION)] != '2',
            .ends_thread = zs_name_is(name, "runtime.mstart0"),
            .is_made_up = zs_name_is_made_up(name),
        };
    }
    return join_cold_parts(stacks, count);
}

static void describe_steps(struct zs_stacks *stacks)
{
    const struct zs_recording *recording = stacks->recording;
    const struct zs_trace_info *info = recording->info;
    for (uint32_t id = info->insn_count; id-- > 0;) {
        struct zs_stack_step *step = &stacks->steps[id];
        step->function = stacks->functions[recording->functions[id]].owner;
        step->is_injected = stacks->functions[step->function].is_injected;
        step->flow = info->insns[id].flow;
        step->is_entry = zs_program_is_entry(recording->program, step->function,
                                             zs_recording_module(recording, id),
                                             zs_recording_address(recording, id));
        bool ends = id + 1 == info->insn_count || info->insns[id + 1].first == id + 1 ||
                    zs_flow_is_call(step->flow) || step->flow == ZS_FLOW_RETURN ||
                    step[1].function != step->function;
        step->stretch = ends ? 1 : (uint8_t)(step[1].stretch + 1);
        if (zs_disasm_switches_stack(zs_trace_insn_bytes(info, id), info->insns[id].length))
            stacks->functions[step->function].switches_stack = true;
    }
}

struct zs_stacks *zs_stacks_new(const struct zs_recording *recording)
{
    struct zs_stacks *stacks = calloc(1, sizeof *stacks);
    if (!stacks)
        return NULL;
    uint32_t count = zs_program_function_count(recording->program);
    stacks->recording = recording;
    stacks->function_count = count;
    stacks->functions = calloc(count, sizeof *stacks->functions);
    stacks->steps = calloc((size_t)recording->info->insn_count + 1, sizeof *stacks->steps);
    stacks->switches = zs_switches_new(recording);
    if (!stacks->functions || !stacks->steps || !stacks->switches ||
        !describe_functions(stacks, count)) {
        zs_stacks_delete(stacks);
        return NULL;
    }
    describe_steps(stacks);
    return stacks;
}

const struct zs_recording *zs_stacks_recording(const struct zs_stacks *stacks)
{
    return stacks->recording;
}

void zs_stacks_delete(struct zs_stacks *stacks)
{
    if (!stacks)
        return;
    free(stacks->functions);
    free(stacks->steps);
    zs_switches_delete(stacks->switches);
    free(stacks);
}
