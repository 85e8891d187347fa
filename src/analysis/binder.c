#include "analysis/binder.h"

#include <stdio.h>

#include "base/vec_reach.h"

enum { MAX_JIT_NOTES = 3 };

static int bind_module(struct zs_binder *binder, uint32_t index, struct zs_bound_module **bound,
                       struct zs_error *error)
{
    if (!zs_vec_reach(&binder->modules, index))
        return zs_fail_memory(error);
    struct zs_bound_module *module = *bound = &binder->modules.items[index];
    if (module->bound)
        return ZS_OK;
    const struct zs_sampled_module *sampled = &binder->places->modules.items[index];
    struct zs_naming naming;
    ZS_TRY(zs_namer_look_up(&binder->namer, binder->places, index, &naming, error));
    bool is_jit = sampled->origin == ZS_ORIGIN_ANONYMOUS;
    if (naming.problem[0] && binder->notes && (!is_jit || binder->jit_notes++ < MAX_JIT_NOTES))
        zs_note(binder->notes, "%s", naming.problem);
    /* Two processes have different code at the same address. */
    char jit_path[48];
    snprintf(jit_path, sizeof jit_path, "perf-%u.map/%s", sampled->pid,
             is_jit ? sampled->path : "");
    *module = (struct zs_bound_module){
        .bound = true,
        .module = zs_program_add_module(
            binder->program, is_jit && naming.table ? jit_path : sampled->path, &sampled->build_id),
        .table = naming.table,
        .shift = naming.shift,
    };
    if (sampled->origin == ZS_ORIGIN_FILE)
        module->image = zs_program_image(binder->program, module->module);
    return ZS_OK;
}

/* All but the function. The program sorts its symbols whenever one has been added, so it gets
 * either the `whole_table` now, or just the symbols of a batch before the first look-up. */
static int place(struct zs_binder *binder, uint32_t location, bool whole_table,
                 struct zs_error *error)
{
    struct zs_location sampled = binder->places->locations.items[location];
    struct zs_bound_module *module;
    ZS_TRY(bind_module(binder, sampled.module, &module, error));
    struct zs_binding *binding = &binder->bindings.items[location];
    *binding =
        (struct zs_binding){sampled.offset + module->shift, module->module, ZS_UNKNOWN, false};
    if (module->image)
        zs_image_address_of_offset(module->image, sampled.offset, &binding->address);
    if (!module->table || module->has_all_symbols)
        return ZS_OK;
    /* The kernel's modules share its table, and each has few of the symbols. */
    if (whole_table &&
        binder->places->modules.items[sampled.module].origin != ZS_ORIGIN_KERNEL_MODULE) {
        zs_vec_each (symbol, &module->table->symbols)
            if (symbol->size)
                zs_program_add_symbol(binder->program, module->module, symbol);
        module->has_all_symbols = true;
        return ZS_OK;
    }
    const struct zs_symbol *symbol = zs_name_table_find(module->table, binding->address);
    uint64_t *added = symbol ? zs_map_insert(&module->added, (uintptr_t)symbol) : NULL;
    if (added && !(*added)++)
        zs_program_add_symbol(binder->program, module->module, symbol);
    return added || !symbol ? ZS_OK : zs_fail_memory(error);
}

static void name(struct zs_binder *binder, struct zs_binding *binding)
{
    binding->function = zs_program_function_at(binder->program, binding->module, binding->address);
    binding->bound = true;
}

int zs_binder_bind_all(struct zs_binder *binder, struct zs_error *error)
{
    size_t count = binder->places->locations.count;
    if (count && !zs_vec_reach(&binder->bindings, count - 1))
        return zs_fail_memory(error);
    for (uint32_t i = 0; i < count; i++)
        if (!binder->bindings.items[i].bound)
            ZS_TRY(place(binder, i, false, error));
    zs_vec_each (binding, &binder->bindings)
        if (!binding->bound)
            name(binder, binding);
    return zs_program_status(binder->program, error);
}

int zs_binder_bind(struct zs_binder *binder, uint32_t location, struct zs_error *error)
{
    if (!zs_vec_reach(&binder->bindings, location))
        return zs_fail_memory(error);
    if (binder->bindings.items[location].bound)
        return ZS_OK;
    ZS_TRY(place(binder, location, true, error));
    name(binder, &binder->bindings.items[location]);
    return ZS_OK;
}

void zs_binder_free(struct zs_binder *binder)
{
    zs_vec_each (module, &binder->modules)
        zs_map_free(&module->added);
    zs_vec_free(&binder->bindings);
    zs_vec_free(&binder->modules);
    zs_namer_free(&binder->namer);
}
