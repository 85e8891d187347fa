#include "survey/namer.h"

#include <sys/utsname.h>

#include "base/util.h"
#include "base/worker.h"
#include "code/listing.h"
#include "code/search.h"
#include "process/generated.h"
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

static bool is_running(const struct zs_sampled_module *module, const struct zs_build_id *running)
{
    if (module->build_id.size && running->size)
        return zs_build_id_equal(&module->build_id, running);
    struct utsname names;
    return module->hostname && zs_machine_has_name(module->hostname) && module->os_release &&
           uname(&names) == 0 && strcmp(module->os_release, names.release) == 0;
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

/* Leaves the table empty if the folder has neither the jitdump nor the map. */
static int read_copied_names(const char *symfs, const struct zs_sampled_module *module,
                             struct zs_symtab *table, struct zs_error *error)
{
    FILE *dump = module->jitdump ? zs_listing_open("%s/%s", symfs, module->jitdump) : NULL;
    FILE *file = dump ? dump : zs_listing_open("%s/tmp/perf-%u.map", symfs, module->pid);
    if (!file)
        return ZS_OK;
    int status = dump ? zs_listing_read_jitdump(file, table, error)
                      : zs_listing_read_perf_map(file, table, error);
    fclose(file);
    return status;
}

/* A map may have been asked for after the recording, as with jcmd. */
static int read_local_names(const struct zs_sampled_module *module, struct zs_symtab *table,
                            struct zs_error *error)
{
    double started = module->source ? (double)module->source->since / 1e9 : 0;
    struct zs_generated generated = zs_generated_open((pid_t)module->pid, started);
    if (module->recorded > 0 && generated.started > module->recorded) {
        /* Another process has the pid now, and perhaps the map too. */
        bool has_map = zs_generated_map_size(&generated);
        zs_generated_close(&generated);
        if (has_map)
            return ZS_OK;
        generated = zs_generated_assume((pid_t)module->pid, started);
    }
    generated.jitdump = module->jitdump ? zs_listing_open("%s", module->jitdump) : NULL;
    bool is_timed;
    int status = zs_generated_read(&generated, table, &is_timed, error);
    zs_generated_close(&generated);
    return status;
}

static int name_generated(struct zs_namer *namer, const struct zs_places *places,
                          const struct zs_sampled_module *module, struct zs_naming *naming,
                          struct zs_error *error)
{
    if (naming->table)
        return ZS_OK;
    bool local = !module->hostname || zs_machine_has_name(module->hostname);
    struct zs_symtab *table = add_table(namer);
    if (!table)
        return zs_fail_memory(error);
    if (namer->symfs)
        ZS_TRY(read_copied_names(namer->symfs, module, table, error));
    if (!table->symbols.count && local)
        ZS_TRY(read_local_names(module, table, error));
    if (table->symbols.count)
        naming->table = table;
    else if (local)
        return explain(naming,
                       "[anon] is generated code (JIT), which has no names without "
                       "/tmp/perf-%u.map; %s",
                       module->pid, remedy_for(places, module->pid));
    else
        return explain(naming, "[anon] is generated code (JIT) of another machine, which has no "
                               "names; --symfs DIR reads DIR/tmp/perf-PID.map");
    return ZS_OK;
}

int zs_namer_look_up(struct zs_namer *namer, const struct zs_places *places, uint32_t module,
                     struct zs_naming *naming, struct zs_error *error)
{
    const struct zs_sampled_module *sampled = &places->modules.items[module];
    *naming = (struct zs_naming){0};
    if (sampled->source && sampled->source->names.symbols.count) {
        naming->table = &sampled->source->names;
        naming->shift = sampled->source->bias;
    }
    switch (sampled->origin) {
    case ZS_ORIGIN_FILE:
        naming->image = zs_sampled_module_open(sampled, namer->symfs);
        return ZS_OK;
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
