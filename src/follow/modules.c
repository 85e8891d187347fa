#include "follow/modules.h"

#include <string.h>

#include "code/listing.h"
#include "process/locate.h"

/* What to assume of a resolver that was written without a size. */
enum { DEFAULT_RESOLVER_SIZE = 256 };

static bool is_file(const struct zs_mapping *mapping)
{
    return mapping->path[0] == '/' && strcmp(mapping->path, "/dev/zero (deleted)") != 0;
}

static struct zs_image *open_vdso(const struct zs_memory *memory, const struct zs_mapping *mapping)
{
    struct zs_image *image = NULL;
    size_t size = mapping->end - mapping->start;
    void *bytes = malloc(size);
    if (bytes && zs_memory_read(memory, mapping->start, bytes, size) == size)
        zs_image_open_memory(bytes, size, &image, NULL);
    free(bytes);
    return image;
}

struct search {
    struct zs_modules *modules;
    struct zs_module_file *file;
};

static void add_landmark(void *context, const struct zs_symbol *symbol)
{
    struct search *search = context;
    struct zs_file_landmark landmark = {
        symbol->address, symbol->size ? symbol->size : DEFAULT_RESOLVER_SIZE,
        symbol->is_ifunc ? ZS_LANDMARK_RESOLVER : ZS_LANDMARK_ENTRY};
    search->modules->matched = true;
    if (!search->modules->twin[0])
        zs_match_describe_twin(zs_image_functions(search->file->image), symbol,
                               search->modules->function, search->modules->twin);
    search->modules->out_of_memory |= !zs_vec_push(&search->file->landmarks, landmark);
}

static void add_stop_point(void *context, const struct zs_symbol *symbol)
{
    struct search *search = context;
    if (symbol->is_ifunc) {
        zs_image_each_implementation(search->file->image, symbol, add_stop_point, search);
        return;
    }
    search->modules->matched_stop = true;
    search->modules->out_of_memory |= !zs_vec_push(&search->file->stop_points, symbol->address);
}

static void find_landmarks(struct zs_modules *modules, struct zs_module_file *file)
{
    struct search search = {modules, file};
    for (const char *const *name = modules->stop_names; file->image && name && *name; name++)
        zs_image_match(file->image, *name, add_stop_point, &search);
    if (!file->image || !modules->function)
        return;
    zs_image_match(file->image, modules->function, add_landmark, &search);
}

/* A file that was written again with what it held before, as a build does, is the same file. */
static struct zs_module_file *twin_of(const struct zs_modules *modules,
                                      const struct zs_module_file *file)
{
    zs_vec_each (at, &modules->files)
        if (file->image && (*at)->image && strcmp((*at)->path, file->path) == 0 &&
            zs_build_id_equal(zs_image_identity((*at)->image), zs_image_identity(file->image)))
            return *at;
    return NULL;
}

static void close_file(struct zs_module_file *file)
{
    zs_image_close(file->image);
    free(file->path);
}

static struct zs_module_file *add_file(struct zs_modules *modules, struct zs_module_file opened)
{
    struct zs_module_file *file = twin_of(modules, &opened);
    if (file) {
        file->device = opened.device;
        file->inode = opened.inode;
        file->changed_ns = opened.changed_ns;
        close_file(&opened);
        return file;
    }
    file = malloc(sizeof *file);
    if (!file || !zs_vec_push(&modules->files, file)) {
        close_file(&opened);
        free(file);
        return NULL;
    }
    *file = opened;
    find_landmarks(modules, file);
    if (file->image && modules->writer)
        file->go = zs_go_runtime_find(file->image);
    modules->has_go |= file->go.image != NULL;
    if (file->image && modules->writer && zs_writer_has_memory(modules->writer))
        modules->out_of_memory |= !zs_allocator_find(&file->allocator, file->image);
    return file;
}

static struct zs_module_file *file_of(struct zs_modules *modules, const struct zs_memory *memory,
                                      pid_t pid, const struct zs_mapping *mapping)
{
    char path[PATH_MAX];
    struct stat status;
    struct zs_module_file key = {0};
    const char *name = is_file(mapping) || zs_mapping_is_vdso(mapping) ? mapping->path : "[anon]";
    bool located = is_file(mapping) && zs_mapping_locate(pid, mapping, path, &status);
    if (is_file(mapping)) {
        key.device = mapping->device;
        key.inode = mapping->inode;
    }
    if (located && !mapping->shared)
        key.changed_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    zs_vec_each (at, &modules->files) {
        struct zs_module_file *file = *at;
        if (file->inode == key.inode && file->device == key.device &&
            file->changed_ns == key.changed_ns && (key.inode || strcmp(file->path, name) == 0))
            return file;
    }

    key.path = strdup(name);
    if (!key.path)
        return NULL;
    if (zs_mapping_is_vdso(mapping))
        key.image = open_vdso(memory, mapping);
    else if (located)
        zs_image_open(path, &key.image, NULL);
    if (key.image)
        zs_mapping_drop_deleted(key.path);
    return add_file(modules, key);
}

/* The module for the file's load number `rank` in an address space. Anonymous code is never shared,
 * since each process has its own names for it. */
static uint32_t module_of(struct zs_modules *modules, struct zs_module_file *file, size_t rank,
                          uint32_t space, uint64_t bias)
{
    if (rank < file->modules.count)
        return file->modules.items[rank];
    struct zs_trace_module module = {.path = file->path, .bias = bias};
    if (!file->image) {
        module.space = space;
        return zs_writer_add_module(modules->writer, &module, NULL);
    }
    module.build_id = *zs_image_identity(file->image);
    uint32_t index = zs_writer_add_module(modules->writer, &module, zs_image_retain(file->image));
    modules->out_of_memory |= !zs_vec_push(&file->modules, index);
    return index;
}

static uint64_t bias_of(const struct zs_module_file *file, const struct zs_mapping *mapping)
{
    uint64_t address = 0;
    if (!file->image)
        return 0;
    if (!zs_image_address_of_offset(file->image, mapping->offset, &address))
        address = mapping->offset;
    return mapping->start - address;
}

bool zs_modules_load(struct zs_modules *modules, struct zs_loads *loads,
                     const struct zs_memory *memory, pid_t pid, const struct zs_mapping *mapping,
                     struct zs_loaded_module *loaded)
{
    struct zs_module_file *file = file_of(modules, memory, pid, mapping);
    if (!file)
        return false;
    uint64_t bias = bias_of(file, mapping);
    size_t rank = 0;
    *loaded = (struct zs_loaded_module){.file = file, .bias = bias};
    if (!modules->writer)
        return !modules->out_of_memory;
    zs_vec_each (known, &loads->all) {
        if (known->file == file && known->bias == bias) {
            *loaded = *known;
            return true;
        }
        rank += known->file == file;
    }
    uint32_t module = module_of(modules, file, rank, loads->space, bias);
    loaded->index = zs_writer_load_module(modules->writer, module, loads->space, bias);
    return zs_vec_push(&loads->all, *loaded) && !modules->out_of_memory;
}

void zs_modules_explain_no_match(const struct zs_modules *modules, const char *name,
                                 struct zs_error *error)
{
    ZS_VEC(struct zs_image *) images = {0};
    bool has_anonymous_code = false, has_runtime = false;
    zs_vec_each (file, &modules->files) {
        has_anonymous_code |= !(*file)->image;
        has_runtime |= zs_listing_remedy(basename((*file)->path)) != NULL;
        if ((*file)->image && !zs_vec_push(&images, (*file)->image))
            break;
    }
    zs_image_explain_no_match(images.items, images.count, name, error);
    if (has_anonymous_code && has_runtime)
        zs_error_advise(error, "if it is generated code, which is named only afterwards, trace the "
                               "whole program and give --function to `zenscope report`");
    zs_vec_free(&images);
}

int zs_modules_explain_no_call(const struct zs_modules *modules, struct zs_error *error)
{
    if (!modules->matched) {
        zs_modules_explain_no_match(modules, modules->function, error);
        return ZS_ERR_NOT_FOUND;
    }
    zs_error_set(error, ZS_ERR_NOT_FOUND, "function %s exists but was never called",
                 modules->function);
    zs_error_advise(error, "its callers may have inlined it; a trace of the whole program shows "
                           "what did run");
    return ZS_ERR_NOT_FOUND;
}

void zs_modules_free(struct zs_modules *modules)
{
    zs_vec_each (at, &modules->files) {
        struct zs_module_file *file = *at;
        close_file(file);
        zs_unwind_table_delete(file->unwind);
        zs_vec_free(&file->landmarks);
        zs_vec_free(&file->stop_points);
        zs_allocator_free(&file->allocator);
        zs_vec_free(&file->modules);
        free(file);
    }
    zs_vec_free(&modules->files);
}
