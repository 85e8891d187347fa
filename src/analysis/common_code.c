#include "analysis/common_code.h"

#include <fnmatch.h>
#include <string.h>

#include "base/prefix.h"
#include "code/names.h"
#include "code/routines.h"

struct numbering {
    struct zs_common_code *code;
    struct zs_program *program;
    struct zs_map spots;
    bool out_of_memory;
};

static uint32_t number(struct numbering *numbering, uint64_t key, struct zs_spot spot)
{
    struct zs_common_code *code = numbering->code;
    uint64_t *known = zs_map_insert(&numbering->spots, key);
    if (known && *known)
        return (uint32_t)*known;
    if (!known || !zs_vec_push(&code->spots, spot)) {
        numbering->out_of_memory = true;
        return ZS_NO_SPOT;
    }
    *known = code->spots.count - 1;
    return (uint32_t)*known;
}

/* Go's scheduler and collector run when they please, and its maps hash at random. */
static enum zs_function_role role_in_go_runtime(const char *symbol)
{
    static const char callers[] =
        "runtime.@(main|doInit*|goexit*|call+([0-9])*|corostart|"
        "deferreturn|deferCallSave|runOpenDeferFrame|?(asm)cgocall?(back*)?(.abi0))";
    if (fnmatch(callers, symbol, FNM_EXTMATCH) == 0)
        return ZS_ROLE_TRANSPARENT;
    if (fnmatch("runtime.@(throw|fatal*)", symbol, FNM_EXTMATCH) == 0)
        return ZS_ROLE_ROUTINE;
    if (fnmatch("runtime.@(*[pP]anic*|Goexit)", symbol, FNM_EXTMATCH) == 0)
        return ZS_ROLE_CALLER;
    return ZS_ROLE_HIDDEN;
}

static enum zs_function_role role_of(const struct zs_program *program, uint32_t number,
                                     const struct zs_map *variants)
{
    const struct zs_function *function = zs_program_function(program, number);
    const struct zs_module *module = zs_program_module(program, function->module);
    const struct zs_query *query = zs_program_query(program);
    if (query->function && function->named)
        return ZS_ROLE_COMPARED;
    /* Which call of a function comes first, and has it bound, is no difference of its own. */
    if (strcmp(function->symbol, "_dl_fixup") == 0 || zs_name_is_plt_stub(function->symbol))
        return ZS_ROLE_HIDDEN;
    if (zs_module_is_loader(module->name))
        return ZS_ROLE_TRANSPARENT;
    if (fnmatch("@(runtime.*|_rt0_amd64*|gogo)", function->symbol, FNM_EXTMATCH) == 0)
        return role_in_go_runtime(function->symbol);
    /* The vDSO retries when the clock ticks. */
    bool is_routine = zs_name_is_routine(function->symbol) || strcmp(module->name, "[vdso]") == 0 ||
                      zs_map_find(&variants[function->module], function->address);
    return is_routine ? ZS_ROLE_ROUTINE : ZS_ROLE_COMPARED;
}

static void describe_functions(struct numbering *numbering, const struct zs_map *variants)
{
    struct zs_common_code *code = numbering->code;
    for (uint32_t i = 0; i < code->function_count; i++) {
        const struct zs_function *function = zs_program_function(numbering->program, i);
        const struct zs_module *module = zs_program_module(numbering->program, function->module);
        uint32_t spot = number(numbering, zs_place_key(module->identity + 1, function->address),
                               (struct zs_spot){function->address, i, 0});
        bool in_system = module->is_library && (zs_starts_with(module->path, "/lib") ||
                                                zs_starts_with(module->path, "/usr/lib"));
        code->functions[i] =
            (struct zs_common_function){code->spots.items[spot].function, spot,
                                        role_of(numbering->program, i, variants), in_system};
    }
}

static void number_functions(struct numbering *numbering)
{
    uint32_t count = zs_program_module_count(numbering->program);
    struct zs_map *variants = calloc(count, sizeof *variants);
    if (!variants) {
        numbering->out_of_memory = true;
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct zs_image *image = zs_program_image(numbering->program, i);
        numbering->out_of_memory |= image && !zs_routines_find_variants(image, &variants[i]);
    }
    describe_functions(numbering, variants);
    for (uint32_t i = 0; i < count; i++)
        zs_map_free(&variants[i]);
    free(variants);
}

static uint32_t *number_instructions(struct numbering *numbering,
                                     const struct zs_recording *recording)
{
    struct zs_common_code *code = numbering->code;
    const struct zs_trace_info *info = recording->info;
    uint32_t *spots = calloc((size_t)info->insn_count + 1, sizeof *spots);
    for (uint32_t id = 0; spots && id < info->insn_count; id++) {
        const struct zs_common_function *function = &code->functions[recording->functions[id]];
        if (function->role >= ZS_ROLE_CALLER)
            continue;
        struct zs_spot spot = {zs_recording_address(recording, id), function->function, 0};
        spots[id] = number(numbering, zs_recording_code_key(recording, id), spot);
        code->spots.items[spots[id]].flow = info->insns[id].flow;
    }
    numbering->out_of_memory |= !spots;
    return spots;
}

int zs_common_code_init(struct zs_common_code *code, const struct zs_traces *traces,
                        struct zs_error *error)
{
    uint32_t function_count = zs_program_function_count(traces->program);
    *code = (struct zs_common_code){
        .traces = traces,
        .spots_by_id = calloc(traces->count, sizeof *code->spots_by_id),
        .functions = calloc(function_count, sizeof *code->functions),
        .function_count = function_count,
    };
    if (!code->spots_by_id || !code->functions)
        return zs_fail_memory(error);
    while (code->spots.count < ZS_FIRST_SPOT)
        if (!zs_vec_push(&code->spots, (struct zs_spot){0}))
            return zs_fail_memory(error);
    struct numbering numbering = {.code = code, .program = traces->program};
    number_functions(&numbering);
    for (size_t i = 0; i < traces->count; i++)
        code->spots_by_id[i] = number_instructions(&numbering, &traces->all[i]);
    zs_map_free(&numbering.spots);
    return numbering.out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

void zs_common_code_free(struct zs_common_code *code)
{
    for (size_t i = 0; code->spots_by_id && i < code->traces->count; i++)
        free(code->spots_by_id[i]);
    free(code->spots_by_id);
    free(code->functions);
    zs_vec_free(&code->spots);
}
