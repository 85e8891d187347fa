#include "analysis/binder.h"

#include <string.h>

#include "base/vec_reach.h"

enum { MAX_JIT_NOTES = 3 };

/* A file that is known only by its inode, and is no longer there, must not pass for another of that
 * path. */
static struct zs_build_id identity_of(const struct zs_sampled_module *sampled,
                                      const struct zs_image *image)
{
    if (image || sampled->build_id.size || !sampled->inode)
        return sampled->build_id;
    struct zs_build_id id = zs_build_id_of(&sampled->inode, sizeof sampled->inode);
    id.of_content = true;
    return id;
}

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
    *bound = (struct zs_bound_module){
        .bound = true, .has_map = is_jit && naming.table, .shift = naming.shift};
    struct zs_build_id id = identity_of(sampled, naming.image);
    bound->module = bound->has_map ? zs_program_add_generated_module(program)
                                   : zs_program_add_module(program, sampled->path, &id);
    if (naming.table)
        zs_program_lend_symbols(program, bound->module, naming.table);
    if (naming.image)
        zs_program_give_image(program, bound->module, naming.image);
    if (is_jit && !(sampled->source && sampled->source->is_timed))
        bound->untimed = naming.table;
    if (sampled->origin == ZS_ORIGIN_FILE && !naming.table)
        bound->image = zs_program_image(program, bound->module);
    return ZS_OK;
}

static void note_reuse(struct zs_binder *binder, const struct zs_symtab *table, uint64_t address)
{
    const struct zs_symbol *first = zs_symtab_find_at(table, address, 0);
    if (first && strcmp(first->name, zs_symtab_find(table, address)->name) != 0)
        zs_note(binder->notes,
                "some samples fell where a runtime put one function after another, and all go to "
                "the last; `zenscope sample` tells them apart with a jitdump (node --perf-prof)");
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
    if (module->untimed)
        note_reuse(binder, module->untimed, address);
    uint32_t owner = zs_program_module_at(binder->program, module->module, address, sampled.time);
    uint32_t function = zs_program_function_at(binder->program, owner, address);
    *binding =
        (struct zs_binding){address, owner, function, .bound = true, .has_map = module->has_map};
    return ZS_OK;
}

int zs_binder_bind_all(struct zs_binder *binder, struct zs_error *error)
{
    for (uint32_t i = 0; i < binder->places->locations.count; i++)
        ZS_TRY(zs_binder_bind(binder, i, error));
    zs_vec_each (module, &binder->places->modules)
        if (module->has_moved_text)
            zs_note(binder->notes,
                    "anonymous memory was mapped over code of %s, as for huge pages, and is taken "
                    "for a copy of it",
                    basename(module->path));
    return zs_program_status(binder->program, error);
}

void zs_binder_free(struct zs_binder *binder)
{
    zs_vec_free(&binder->bindings);
    zs_vec_free(&binder->modules);
    zs_namer_free(&binder->namer);
}
