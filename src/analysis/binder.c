#include "analysis/binder.h"

#include "base/vec_reach.h"

enum { MAX_JIT_NOTES = 3 };

static int bind_module(struct zs_binder *binder, uint32_t index, struct zs_bound_module *bound,
                       struct zs_error *error)
{
    const struct zs_sampled_module *sampled = &binder->places->modules.items[index];
    struct zs_program *program = binder->program;
    struct zs_naming naming;
    ZS_TRY(zs_namer_look_up(&binder->namer, binder->places, index, &naming, error));
    bool is_jit = sampled->origin == ZS_ORIGIN_ANONYMOUS;
    if (naming.problem[0] && (!is_jit || binder->jit_notes++ < MAX_JIT_NOTES))
        zs_note(binder->notes, "%s", naming.problem);
    *bound = (struct zs_bound_module){.bound = true, .shift = naming.shift};
    bound->module = is_jit && naming.table
                        ? zs_program_add_generated_module(program)
                        : zs_program_add_module(program, sampled->path, &sampled->build_id);
    if (naming.table)
        zs_program_lend_symbols(program, bound->module, naming.table);
    if (naming.image)
        zs_program_give_image(program, bound->module, naming.image);
    if (sampled->origin == ZS_ORIGIN_FILE)
        bound->image = zs_program_image(program, bound->module);
    return ZS_OK;
}

int zs_binder_bind(struct zs_binder *binder, uint32_t location, struct zs_error *error)
{
    if (!zs_vec_reach(&binder->bindings, location))
        return zs_fail_memory(error);
    struct zs_binding *binding = &binder->bindings.items[location];
    if (binding->bound)
        return ZS_OK;
    struct zs_location sampled = binder->places->locations.items[location];
    if (!zs_vec_reach(&binder->modules, sampled.module))
        return zs_fail_memory(error);
    struct zs_bound_module *module = &binder->modules.items[sampled.module];
    if (!module->bound)
        ZS_TRY(bind_module(binder, sampled.module, module, error));
    uint64_t address = sampled.offset + module->shift;
    if (module->image)
        zs_image_address_of_offset(module->image, sampled.offset, &address);
    uint32_t function = zs_program_function_at(binder->program, module->module, address);
    *binding = (struct zs_binding){address, module->module, function, .bound = true};
    return ZS_OK;
}

int zs_binder_bind_all(struct zs_binder *binder, struct zs_error *error)
{
    for (uint32_t i = 0; i < binder->places->locations.count; i++)
        ZS_TRY(zs_binder_bind(binder, i, error));
    return zs_program_status(binder->program, error);
}

void zs_binder_free(struct zs_binder *binder)
{
    zs_vec_free(&binder->bindings);
    zs_vec_free(&binder->modules);
    zs_namer_free(&binder->namer);
}
