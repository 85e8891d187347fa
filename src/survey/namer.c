#include "survey/namer.h"

#include <sys/utsname.h>

#include "base/util.h"
#include "base/worker.h"
#include "code/listing.h"
#include "code/search.h"
#include "survey/machine.h"

#define explain(naming, ...)                                                                       \
    (snprintf((naming)->problem, sizeof(naming)->problem, __VA_ARGS__), ZS_OK)

/* NULL when out of memory. */
static struct zs_symtab *add_table(struct zs_namer *namer)
{
    struct zs_symtab *table = calloc(1, sizeof *table);
    if (table && zs_vec_push(&namer->tables, table))
        return table;
    free(table);
    return NULL;
}

static void *load_running_kernel(void *context)
{
    struct zs_namer *namer = context;
    FILE *file = zs_listing_open("/proc/kallsyms");
    if (file) {
        zs_listing_read_kallsyms(file, &namer->running_kernel, &namer->unwanted,
                                 &namer->load_error);
        fclose(file);
    }
    namer->loaded = true;
    return NULL;
}

static void wait_for_loader(struct zs_namer *namer)
{
    if (namer->loading)
        pthread_join(namer->loader, NULL);
    namer->loading = false;
}

void zs_namer_anticipate(struct zs_namer *namer, const struct zs_meta *meta)
{
    struct zs_build_id running = zs_machine_kernel_build_id();
    bool sees_kernel = false, is_ours = false;
    zs_vec_each (event, &meta->events)
        sees_kernel |= !event->attr.exclude_kernel;
    zs_vec_each (binary, &meta->binaries)
        is_ours |= binary->in_kernel && zs_build_id_equal(&binary->build_id, &running);
    if (sees_kernel && is_ours && !namer->loading && !namer->loaded && zs_worker_limit() > 1)
        namer->loading = zs_worker_start(&namer->loader, load_running_kernel, namer);
}

static bool is_this_machine(const struct zs_sampled_module *module, bool same_release)
{
    struct utsname names;
    return uname(&names) == 0 && module->hostname &&
           strcmp(module->hostname, names.nodename) == 0 &&
           (!same_release ||
            (module->os_release && strcmp(module->os_release, names.release) == 0));
}

static bool is_running(const struct zs_sampled_module *module, const struct zs_build_id *running)
{
    if (module->build_id.size && running->size)
        return zs_build_id_equal(&module->build_id, running);
    return is_this_machine(module, true);
}

/* Sets `*table` to NULL if the kernel's symbols are nowhere to be had. */
static int load_kernel(struct zs_namer *namer, const struct zs_sampled_module *kernel,
                       struct zs_symtab **table, struct zs_error *error)
{
    struct zs_build_id running = zs_machine_kernel_build_id();
    FILE *file = namer->symfs ? zs_listing_open("%s/proc/kallsyms", namer->symfs) : NULL;
    if (!file && is_running(kernel, &running)) {
        wait_for_loader(namer);
        if (!namer->loaded)
            load_running_kernel(namer);
        *table = &namer->running_kernel;
        return namer->load_error.status ? zs_fail_with(error, &namer->load_error) : ZS_OK;
    }
    struct zs_search search = {&kernel->build_id, ZS_KEPT_KALLSYMS, .symfs = namer->symfs};
    while (!file && zs_search_next(&search))
        file = zs_listing_open("%s", search.path);
    *table = file ? add_table(namer) : NULL;
    if (!file)
        return ZS_OK;
    int status = *table ? zs_listing_read_kallsyms(file, *table, &namer->unwanted, error)
                        : zs_fail_memory(error);
    fclose(file);
    return status;
}

static int name_kernel(struct zs_namer *namer, const struct zs_places *places,
                       const struct zs_sampled_module *part, struct zs_naming *naming,
                       struct zs_error *error)
{
    const struct zs_sampled_module *kernel = &places->modules.items[part->kernel];
    uint64_t *known = zs_map_insert(&namer->kernel_tables, part->kernel);
    if (!known)
        return zs_fail_memory(error);
    struct zs_symtab *table = (struct zs_symtab *)(uintptr_t)*known;
    if (!table)
        ZS_TRY(load_kernel(namer, kernel, &table, error));
    *known = (uintptr_t)table;
    if (!table)
        return explain(naming,
                       "the recorded kernel is not the one running here, so its code has no "
                       "names; --symfs DIR reads DIR/proc/kallsyms, copied from that machine");
    if (!table->symbols.count || !kernel->anchor_address || !kernel->anchor)
        return explain(naming, "kernel addresses are hidden from this user, or were from the "
                               "recorder, so kernel code has no names; use root, or sysctl "
                               "kernel.kptr_restrict=0 kernel.perf_event_paranoid=1");
    zs_vec_each (symbol, &table->symbols) {
        if (strcmp(symbol->name, kernel->anchor) != 0)
            continue;
        /* Each boot moves the kernel as a whole, but its modules each on their own. */
        if (part != kernel && symbol->address != kernel->anchor_address)
            return explain(
                naming,
                "the machine has restarted since the recording, so kernel modules have no names");
        naming->shift = symbol->address - kernel->anchor_address;
        naming->table = table;
        return ZS_OK;
    }
    return explain(naming, "kallsyms lacks %.64s, by which the recording places the kernel",
                   kernel->anchor);
}

static int name_vdso(struct zs_namer *namer, const struct zs_sampled_module *module,
                     struct zs_naming *naming)
{
    if (!namer->vdso)
        namer->vdso = zs_machine_open_vdso();
    if (namer->vdso && is_running(module, zs_image_build_id(namer->vdso)))
        naming->image = zs_image_retain(namer->vdso);
    else if (zs_image_open_recorded(module->path, &module->build_id, namer->symfs, &naming->image,
                                    NULL) != ZS_OK)
        return explain(naming, "the recorded vdso is not this machine's, so its code has no names");
    return ZS_OK;
}

static const char *remedy_for(const struct zs_places *places, uint32_t pid)
{
    zs_vec_each (thread, &places->threads) {
        const char *remedy =
            thread->pid == pid && thread->name ? zs_listing_remedy(thread->name) : NULL;
        if (remedy)
            return remedy;
    }
    return "have its runtime write that file, as node does with --perf-basic-prof";
}

static int name_generated(struct zs_namer *namer, const struct zs_places *places,
                          const struct zs_sampled_module *module, struct zs_naming *naming,
                          struct zs_error *error)
{
    bool local = !module->hostname || is_this_machine(module, false);
    FILE *file =
        namer->symfs ? zs_listing_open("%s/tmp/perf-%u.map", namer->symfs, module->pid) : NULL;
    if (!file && local)
        file = zs_listing_open("/tmp/perf-%u.map", module->pid);
    if (file) {
        struct zs_symtab *table = add_table(namer);
        int status = table ? zs_listing_read_perf_map(file, table, error) : zs_fail_memory(error);
        fclose(file);
        ZS_TRY(status);
        naming->table = table;
        if (table->symbols.count)
            return ZS_OK;
    }
    if (local)
        return explain(naming, "JIT code has no names without /tmp/perf-%u.map; %s", module->pid,
                       remedy_for(places, module->pid));
    return explain(
        naming, "JIT code of another machine has no names; --symfs DIR reads DIR/tmp/perf-PID.map");
}

int zs_namer_look_up(struct zs_namer *namer, const struct zs_places *places, uint32_t module,
                     struct zs_naming *naming, struct zs_error *error)
{
    const struct zs_sampled_module *sampled = &places->modules.items[module];
    *naming = (struct zs_naming){0};
    switch (sampled->origin) {
    case ZS_ORIGIN_KERNEL:
    case ZS_ORIGIN_KERNEL_MODULE:
        return name_kernel(namer, places, sampled, naming, error);
    case ZS_ORIGIN_VDSO:
        return name_vdso(namer, sampled, naming);
    case ZS_ORIGIN_ANONYMOUS:
        return name_generated(namer, places, sampled, naming, error);
    default:
        return ZS_OK;
    }
}

void zs_namer_free(struct zs_namer *namer)
{
    namer->unwanted = true;
    wait_for_loader(namer);
    zs_symtab_free(&namer->running_kernel);
    zs_vec_each (table, &namer->tables) {
        zs_symtab_free(*table);
        free(*table);
    }
    zs_vec_free(&namer->tables);
    zs_map_free(&namer->kernel_tables);
    zs_image_close(namer->vdso);
}
