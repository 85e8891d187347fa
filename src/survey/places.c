#include "survey/places.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/prefix.h"
#include "base/util.h"
#include "code/listing.h"
#include "perf/file.h"
#include "process/locate.h"
#include "survey/machine.h"

enum { KSYMBOL_UNREGISTER = 1, MAX_UNKNOWN_ADDRESSES = 1 << 18, HUGE_PAGE_SIZE = 2 << 20 };

static int check_room(size_t count, size_t limit, const char *what, struct zs_error *error)
{
    if (count < limit)
        return ZS_OK;
    return zs_fail(error, ZS_ERR_LIMIT, "the recording has more than %zu %s", limit, what);
}

static int add_process(struct zs_places *places, struct zs_maps space, uint32_t *process,
                       struct zs_error *error)
{
    ZS_TRY(check_room(places->processes.count, ZS_PLACES_MAX_TASKS, "processes", error));
    *process = (uint32_t)places->processes.count;
    struct zs_sampled_process added = {space, .version = ++places->versions};
    return zs_vec_push(&places->processes, added) ? ZS_OK : zs_fail_memory(error);
}

static int find_process(struct zs_places *places, uint32_t pid, uint32_t *process,
                        struct zs_error *error)
{
    uint64_t *slot = zs_map_insert(&places->process_of_pid, pid);
    if (!slot)
        return zs_fail_memory(error);
    *process = (uint32_t)*slot;
    if (*process == ZS_KERNEL_PROCESS)
        ZS_TRY(add_process(places, (struct zs_maps){0}, process, error));
    *slot = *process;
    return ZS_OK;
}

static int find_module(struct zs_places *places, struct zs_sampled_module module, uint32_t *index,
                       struct zs_error *error)
{
    uint64_t id = XXH3_64bits_withSeed(module.build_id.bytes, module.build_id.size, module.inode);
    uint32_t owner = module.origin == ZS_ORIGIN_ANONYMOUS ? module.pid : 0;
    const char *key = zs_intern_format(&places->texts, "%d %u %" PRIx64 " %s", module.origin, owner,
                                       id, module.path);
    module.path = zs_intern(&places->texts, module.path);
    uint64_t *slot =
        key && module.path ? zs_map_insert(&places->module_of_key, (uintptr_t)key) : NULL;
    if (!slot)
        return zs_fail_memory(error);
    if (!*slot) {
        ZS_TRY(check_room(places->modules.count, ZS_PLACES_MAX_MODULES, "modules", error));
        if (!zs_vec_push(&places->modules, module))
            return zs_fail_memory(error);
        *slot = places->modules.count;
    }
    *index = (uint32_t)*slot - 1;
    return ZS_OK;
}

static void forget_recording(struct zs_places *places)
{
    zs_vec_free(&places->processes);
    zs_vec_free(&places->pool.nodes);
    zs_map_free(&places->process_of_pid);
    zs_map_free(&places->thread_of_tid);
    zs_map_free(&places->module_of_key);
    zs_map_free(&places->binary_of_path);
    places->binaries_indexed = 0;
}

int zs_places_begin(struct zs_places *places, const struct zs_meta *meta, struct zs_error *error)
{
    forget_recording(places);
    places->meta = meta;
    if (!places->cache &&
        !(places->cache = calloc(1 << ZS_PLACES_CACHE_BITS, sizeof *places->cache)))
        return zs_fail_memory(error);
    for (uint32_t process = ZS_KERNEL_PROCESS; process != ZS_FOREIGN_PROCESS;)
        ZS_TRY(add_process(places, (struct zs_maps){0}, &process, error));
    struct zs_sampled_module unknown = {.origin = ZS_ORIGIN_UNKNOWN, .path = "[unknown]"};
    ZS_TRY(find_module(places, unknown, &places->unknown_module, error));
    struct zs_sampled_module kernel = {.origin = ZS_ORIGIN_KERNEL, .path = ZS_PERF_KERNEL_NAME};
    ZS_TRY(find_module(places, kernel, &places->kernel_module, error));
    places->modules.items[places->kernel_module].kernel = places->kernel_module;
    return ZS_OK;
}

int zs_places_adopt(struct zs_places *places, struct zs_meta *meta, struct zs_error *error)
{
    if (!zs_vec_reserve(&places->sources.all, meta->sources.all.count))
        return zs_fail_memory(error);
    zs_vec_each (source, &meta->sources.all)
        places->sources.all.items[places->sources.all.count++] = *source;
    meta->sources.all.count = 0;
    zs_code_sources_free(&meta->sources);
    return ZS_OK;
}

void zs_places_free(struct zs_places *places)
{
    forget_recording(places);
    zs_vec_each (module, &places->modules)
        zs_map_free(&module->location_of_offset);
    zs_vec_free(&places->modules);
    zs_vec_free(&places->locations);
    zs_vec_free(&places->threads);
    zs_code_sources_free(&places->sources);
    zs_intern_free(&places->texts);
    free(places->cache);
}

static int add_thread(struct zs_places *places, uint32_t pid, uint32_t tid, uint32_t *thread,
                      struct zs_error *error)
{
    struct zs_sampled_thread added = {.pid = pid, .tid = tid};
    ZS_TRY(check_room(places->threads.count, ZS_PLACES_MAX_TASKS, "threads", error));
    ZS_TRY(find_process(places, pid, &added.process, error));
    *thread = (uint32_t)places->threads.count;
    uint64_t *slot =
        zs_vec_push(&places->threads, added) ? zs_map_insert(&places->thread_of_tid, tid) : NULL;
    if (!slot)
        return zs_fail_memory(error);
    *slot = *thread;
    return ZS_OK;
}

int zs_places_thread(struct zs_places *places, uint32_t pid, uint32_t tid, uint32_t *thread,
                     struct zs_error *error)
{
    const uint64_t *known = zs_map_find(&places->thread_of_tid, tid);
    if (!known || places->threads.items[*known].pid != pid)
        return add_thread(places, pid, tid, thread, error);
    *thread = (uint32_t)*known;
    return ZS_OK;
}

static int apply_fork(struct zs_places *places, const struct zs_task_record *task, bool made_up,
                      struct zs_error *error)
{
    const uint64_t *parent = zs_map_find(&places->thread_of_tid, task->parent_tid);
    const char *name = parent ? places->threads.items[*parent].name : NULL;
    uint32_t thread;
    /* perf describes the tasks that it finds running by forks, whose parents may have changed. */
    if (made_up)
        return zs_places_thread(places, task->pid, task->tid, &thread, error);
    if (task->pid != task->parent_pid && task->pid == task->tid) {
        uint32_t process;
        ZS_TRY(find_process(places, task->parent_pid, &process, error));
        struct zs_maps space = zs_maps_fork(&places->processes.items[process].space);
        uint32_t program = places->processes.items[process].program;
        ZS_TRY(add_process(places, space, &process, error));
        places->processes.items[process].program = program;
        uint64_t *slot = zs_map_insert(&places->process_of_pid, task->pid);
        if (!slot)
            return zs_fail_memory(error);
        *slot = process;
    }
    ZS_TRY(add_thread(places, task->pid, task->tid, &thread, error));
    places->threads.items[thread].name = name;
    return ZS_OK;
}

static int apply_name(struct zs_places *places, const struct zs_task_record *task,
                      struct zs_error *error)
{
    uint32_t index;
    ZS_TRY(zs_places_thread(places, task->pid, task->tid, &index, error));
    struct zs_sampled_thread *thread = &places->threads.items[index];
    if (task->is_exec)
        places->processes.items[thread->process] =
            (struct zs_sampled_process){.version = ++places->versions};
    thread->name = zs_intern(&places->texts, task->name);
    return thread->name ? ZS_OK : zs_fail_memory(error);
}

static int map_span(struct zs_places *places, uint32_t process, uint32_t module,
                    const struct zs_mmap_record *mapping, uint64_t bias, struct zs_error *error)
{
    if (!mapping->size)
        return ZS_OK;
    uint64_t last = mapping->address + ZS_MIN(mapping->size - 1, UINT64_MAX - mapping->address);
    struct zs_sampled_process *changed = &places->processes.items[process];
    changed->version = ++places->versions;
    return zs_maps_map(&places->pool, &changed->space,
                       &(struct zs_extent){mapping->address, last, bias, module}, error);
}

/* A program that wants huge pages maps anonymous memory over its text, and copies that back. No
 * record tells of an unmapping, so generated code may also lie where a library once did; but hardly
 * in just its place, or on whole huge pages. */
static bool note_moved_text(struct zs_places *places, const struct zs_sampled_process *process,
                            const struct zs_mmap_record *mapping)
{
    uint64_t last = mapping->address + mapping->size - 1;
    const struct zs_extent *text = zs_maps_find(&places->pool, &process->space, mapping->address);
    if (!text || last > text->last || places->modules.items[text->module].origin != ZS_ORIGIN_FILE)
        return false;
    bool is_moved = text->module == process->program ||
                    (mapping->address == text->first && last == text->last) ||
                    (mapping->address | mapping->size) % HUGE_PAGE_SIZE == 0;
    places->modules.items[text->module].has_moved_text |= is_moved;
    return is_moved;
}

static int map_generated(struct zs_places *places, uint32_t process,
                         const struct zs_mmap_record *mapping, struct zs_error *error)
{
    if (note_moved_text(places, &places->processes.items[process], mapping))
        return ZS_OK;
    struct zs_sampled_module module = {
        ZS_ORIGIN_ANONYMOUS, "[anon]", .pid = mapping->pid,
        .source = zs_code_sources_find(&places->meta->sources, "", mapping->pid, 0)};
    uint32_t index;
    ZS_TRY(find_module(places, module, &index, error));
    if (zs_listing_is_jitdump(mapping->path))
        places->modules.items[index].jitdump = zs_intern(&places->texts, mapping->path);
    return map_span(places, process, index, mapping, 0, error);
}

static int map_user(struct zs_places *places, const struct zs_mmap_record *mapping, uint64_t time,
                    struct zs_error *error)
{
    uint32_t process, index;
    ZS_TRY(find_process(places, mapping->pid, &process, error));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", mapping->path);
    bool is_vdso = strcmp(path, "[vdso]") == 0;
    struct zs_sampled_module module = {is_vdso ? ZS_ORIGIN_VDSO : ZS_ORIGIN_FILE, path,
                                       mapping->build_id, .pid = mapping->pid};
    if (*path)
        module.source =
            zs_code_sources_find(&places->meta->sources, path, zs_code_source_key(mapping), time);
    if (module.source)
        module.build_id = module.source->identity;
    if (zs_listing_is_jitdump(path) || (zs_mapping_is_anonymous(path) && !module.build_id.size))
        return map_generated(places, process, mapping, error);
    /* With an identity to check, whatever now has the file's name may be tried. */
    if (module.build_id.size)
        zs_mapping_drop_deleted(path);
    else
        module.inode = mapping->inode;
    ZS_TRY(find_module(places, module, &index, error));
    if (!places->processes.items[process].program)
        places->processes.items[process].program = index;
    uint64_t bias = mapping->address - (is_vdso ? 0 : mapping->offset);
    return map_span(places, process, index, mapping, bias, error);
}

/* As kallsyms and perf spell it: /lib/modules/.../snd-pcm.ko.xz is [snd_pcm]. */
static void name_kernel_module(const char *path, char *name, size_t size)
{
    const char *base = strrchr(path, '/');
    const char *suffix = base ? strstr(base, ".ko") : NULL;
    if (!suffix) {
        snprintf(name, size, "%s", path);
        return;
    }
    snprintf(name, size, "[%.*s]", (int)(suffix - base - 1), base + 1);
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
}

static int map_kernel(struct zs_places *places, struct zs_mmap_record mapping,
                      struct zs_error *error)
{
    uint32_t index = places->kernel_module;
    if (zs_starts_with(mapping.path, ZS_PERF_KERNEL_NAME)) {
        struct zs_sampled_module *kernel = &places->modules.items[index];
        kernel->anchor = zs_intern(&places->texts, mapping.path + strlen(ZS_PERF_KERNEL_NAME));
        kernel->anchor_address = mapping.offset;
        if (mapping.build_id.size)
            kernel->build_id = mapping.build_id;
        /* perf writes zeros when it may not see kernel addresses. */
        if (!mapping.address && !mapping.size)
            mapping.size = UINT64_MAX;
    } else if (!zs_starts_with(mapping.path, "__entry_SYSCALL_64_trampoline")) {
        char name[NAME_MAX];
        name_kernel_module(mapping.path, name, sizeof name);
        struct zs_sampled_module module = {ZS_ORIGIN_KERNEL_MODULE, name, .kernel = index};
        ZS_TRY(find_module(places, module, &index, error));
    }
    return map_span(places, ZS_KERNEL_PROCESS, index, &mapping, 0, error);
}

static int apply_kernel_symbol(struct zs_places *places, const struct zs_perf_item *item,
                               struct zs_error *error)
{
    struct zs_scan in = zs_record_body(&item->record);
    struct zs_mmap_record mapping = {.address = zs_scan_u64(&in)};
    mapping.size = zs_scan_u32(&in);
    uint32_t flags = zs_scan_u32(&in) >> 16;
    mapping.path = zs_scan_text(&in, in.left);
    if (in.overrun)
        return zs_perf_item_refuse(item, error);
    return flags & KSYMBOL_UNREGISTER ? ZS_OK : map_kernel(places, mapping, error);
}

static uint64_t time_of(const struct zs_places *places, const struct zs_perf_item *item)
{
    if (item->event == ZS_NO_EVENT)
        return 0;
    return zs_record_time(&places->meta->events.items[item->event].attr, &item->record);
}

int zs_places_apply(struct zs_places *places, const struct zs_perf_item *item,
                    struct zs_error *error)
{
    const struct zs_record *record = &item->record;
    struct zs_mmap_record mapping;
    struct zs_task_record task;
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        if (!zs_record_parse_mmap(record, &mapping))
            return zs_perf_item_refuse(item, error);
        if (zs_record_mode(record) == PERF_RECORD_MISC_KERNEL)
            return map_kernel(places, mapping, error);
        if (zs_record_mode(record) == PERF_RECORD_MISC_GUEST_KERNEL || !mapping.executable)
            return ZS_OK;
        return map_user(places, &mapping, time_of(places, item), error);
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
        if (!zs_record_parse_task(record, &task))
            return zs_perf_item_refuse(item, error);
        if (record->type == PERF_RECORD_COMM)
            return apply_name(places, &task, error);
        return apply_fork(places, &task, record->misc & PERF_RECORD_MISC_FORK_EXEC, error);
    case PERF_RECORD_KSYMBOL:
        return apply_kernel_symbol(places, item, error);
    default:
        return ZS_OK;
    }
}

static bool index_binaries(struct zs_places *places)
{
    for (; places->binaries_indexed < places->meta->binaries.count; places->binaries_indexed++) {
        const char *path = places->meta->binaries.items[places->binaries_indexed].path;
        path = zs_intern(&places->texts, path);
        uint64_t *slot = path ? zs_map_insert(&places->binary_of_path, (uintptr_t)path) : NULL;
        if (!slot)
            return false;
        *slot = places->binaries_indexed;
    }
    return true;
}

static const char *keep_text(struct zs_places *places, enum zs_meta_text which)
{
    const char *text = places->meta->texts[which];
    return text ? zs_intern(&places->texts, text) : NULL;
}

/* Left until a module's first sample, because a pipe brings a build id only just before that. */
static bool settle(struct zs_places *places, struct zs_sampled_module *module)
{
    if (!index_binaries(places))
        return false;
    const uint64_t *binary = zs_map_find(&places->binary_of_path, (uintptr_t)module->path);
    if (binary && !module->build_id.size && !module->source)
        module->build_id = places->meta->binaries.items[*binary].build_id;
    module->hostname = keep_text(places, ZS_META_HOSTNAME);
    module->os_release = keep_text(places, ZS_META_OS_RELEASE);
    module->recorded = places->meta->written;
    module->settled = true;
    return module->origin != ZS_ORIGIN_KERNEL_MODULE ||
           settle(places, &places->modules.items[module->kernel]);
}

/* Whether the time decides which of a runtime's functions had the address. */
static bool is_reused(const struct zs_sampled_module *module, uint64_t address)
{
    const struct zs_code_source *source = module->source;
    return source && source->is_timed &&
           zs_symtab_find_at(&source->names, address, 0) != zs_symtab_find(&source->names, address);
}

static int locate_afresh(struct zs_places *places, const struct zs_maps *space, uint64_t address,
                         uint32_t *location, struct zs_error *error)
{
    const struct zs_extent *span = zs_maps_find(&places->pool, space, address);
    struct zs_location place = {address, places->unknown_module, UINT64_MAX};
    if (span)
        place = (struct zs_location){address - span->bias, span->module, UINT64_MAX};
    struct zs_sampled_module *module = &places->modules.items[place.module];
    /* A call chain through code without frame pointers is full of arbitrary numbers, which must
     * not use up the locations. */
    if (!span && module->location_of_offset.count >= MAX_UNKNOWN_ADDRESSES)
        place.offset = 0;
    uint64_t key = place.offset;
    if (is_reused(module, address)) {
        place.time = zs_symtab_find_at(&module->source->names, address, places->time)->since;
        key = XXH3_64bits_withSeed(&address, sizeof address, place.time);
    }
    uint64_t *slot = zs_map_insert(&module->location_of_offset, key);
    if (!slot || (!module->settled && !settle(places, module)))
        return zs_fail_memory(error);
    if (!*slot) {
        ZS_TRY(check_room(places->locations.count, ZS_PLACES_MAX_LOCATIONS,
                          "distinct code addresses", error));
        if (!zs_vec_push(&places->locations, place))
            return zs_fail_memory(error);
        *slot = places->locations.count;
    }
    *location = (uint32_t)*slot - 1;
    return ZS_OK;
}

int zs_places_locate(struct zs_places *places, uint32_t process, uint64_t address,
                     uint32_t *location, struct zs_error *error)
{
    const struct zs_sampled_process *in = &places->processes.items[process];
    uint64_t hash = (address + ((uint64_t)in->version << 32)) * UINT64_C(0x9e3779b97f4a7c15);
    struct zs_places_cached *cached = &places->cache[hash >> (64 - ZS_PLACES_CACHE_BITS)];
    if (cached->address != address || cached->version != in->version) {
        ZS_TRY(locate_afresh(places, &in->space, address, location, error));
        if (places->locations.items[*location].time != UINT64_MAX)
            return ZS_OK;
        *cached = (struct zs_places_cached){address, in->version, *location};
    }
    *location = cached->location;
    return ZS_OK;
}

/* With no identity to go by, a file is the recorded one unless it shows signs of being another. */
static bool looks_replaced(const struct zs_sampled_module *module, const struct zs_image *image)
{
    bool is_newer = module->recorded > 0 && zs_image_modified(image) > module->recorded;
    if (module->source)
        return true; /* our recorder would have identified it, had it still been there */
    if (!module->hostname || !zs_machine_has_name(module->hostname))
        return false;
    return is_newer || !zs_mapping_has_inode(module->inode, zs_image_status(image));
}

struct zs_image *zs_sampled_module_open(const struct zs_sampled_module *module, const char *symfs)
{
    if (module->source && module->source->image)
        return zs_image_retain(module->source->image);
    struct zs_image *image = NULL;
    zs_image_open_recorded(module->path, &module->build_id, symfs, &image, NULL);
    if (!image && module->build_id.size) {
        /* The process may still run, in its container. */
        char root[32];
        snprintf(root, sizeof root, "/proc/%u/root", module->pid);
        zs_image_open_recorded(module->path, &module->build_id, root, &image, NULL);
    }
    if (!image || symfs || module->build_id.size || !module->inode ||
        !looks_replaced(module, image))
        return image;
    zs_image_close(image);
    return NULL;
}
