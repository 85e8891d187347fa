#include "analysis/objects.h"

#include <elf.h>
#include <inttypes.h>

#include "analysis/memory_facts.h"
#include "analysis/stacks.h"
#include "analysis/wrappers.h"
#include "base/util.h"

/* The kernel keeps mappings at least this far below the first stack. */
#define FIRST_STACK_REACH (UINT64_C(128) << 20)
enum {
    /* Where a stack's bounds are not known, a call this near to it is taken to be on it. */
    LARGEST_FRAME = 64 << 10,
    /* glibc's, from the FS base up. */
    THREAD_DESCRIPTOR_SIZE = 2304,
};

const char *const zs_object_kind_names[] = {"unknown", "global", "module",        "heap",
                                            "mapping", "stack",  "local storage", "arguments"};

static bool holds(struct zs_bounds extent, uint64_t address)
{
    return address >= extent.start && address < extent.end;
}

bool zs_objects_init(struct zs_objects *objects, const struct zs_recording *recording)
{
    *objects = (struct zs_objects){.recording = recording};
    objects->threads = calloc((size_t)recording->info->thread_count + 1, sizeof *objects->threads);
    for (uint32_t i = 0; objects->threads && i < recording->info->thread_count; i++)
        objects->threads[i].space = UINT32_MAX;
    return objects->threads;
}

void zs_objects_free(struct zs_objects *objects)
{
    zs_map_each (entry, &objects->spaces) {
        struct zs_space_objects *space = (void *)(uintptr_t)entry->value;
        if (!space)
            continue;
        zs_blocks_free(&space->heap);
        zs_blocks_free(&space->mappings);
        zs_vec_free(&space->threads);
        zs_vec_free(&space->images);
        free(space);
    }
    zs_map_free(&objects->spaces);
    free(objects->threads);
}

struct zs_space_objects *zs_objects_space(struct zs_objects *objects, uint32_t space)
{
    uint64_t *entry = zs_map_insert(&objects->spaces, space);
    if (entry && *entry)
        return (void *)(uintptr_t)*entry;
    struct zs_space_objects *created = entry ? calloc(1, sizeof *created) : NULL;
    if (!created) {
        objects->out_of_memory = true;
        return NULL;
    }
    created->start = zs_recording_start(objects->recording, space);
    *entry = (uintptr_t)created;
    return created;
}

void zs_objects_enter(struct zs_objects *objects, uint32_t thread, uint32_t space)
{
    struct zs_space_objects *entered = zs_objects_space(objects, space);
    objects->threads[thread] = (struct zs_thread_areas){.space = space};
    if (!entered)
        return;
    entered->living++;
    objects->out_of_memory |= !zs_vec_push(&entered->threads, thread);
}

static void begin_stack(struct zs_thread_areas *thread, const struct zs_space_objects *space,
                        uint64_t slot)
{
    const struct zs_allocation *mapping = zs_blocks_find(&space->mappings, slot, slot + 1);
    uint64_t first_top = space->start ? space->start[ZS_START_STACK] : 0;
    thread->stack_top = slot + sizeof slot;
    thread->stack_is_whole = true;
    if (first_top - slot < FIRST_STACK_REACH) {
        thread->stack_top = first_top;
        thread->stack.start = first_top - FIRST_STACK_REACH;
    } else if (mapping && mapping->is_stack) {
        thread->stack.start = mapping->start;
    } else {
        thread->stack.start = slot;
        thread->stack_is_whole = false;
    }
    thread->stack.end = thread->stack_top;
}

void zs_objects_extend_stack(struct zs_objects *objects, uint32_t thread, uint64_t slot)
{
    struct zs_thread_areas *areas = &objects->threads[thread];
    struct zs_bounds *stack = &areas->stack;
    const struct zs_space_objects *space = zs_objects_space(objects, areas->space);
    objects->changes += !areas->stack_top;
    if (space && !areas->stack_top)
        begin_stack(areas, space, slot);
    else if (slot - stack->end < LARGEST_FRAME)
        stack->end = slot + sizeof slot;
    else if (stack->start - slot < LARGEST_FRAME && !areas->stack_is_whole)
        stack->start = slot;
}

static void read_images(struct zs_objects *objects, struct zs_space_objects *space, uint32_t number)
{
    const struct zs_recording *recording = objects->recording;
    size_t count;
    const struct zs_trace_load *loads = zs_reader_loads(recording->reader, number, &count);
    space->has_images = true;
    for (const struct zs_trace_load *load = loads; load < loads + count; load++) {
        uint32_t module = recording->modules[load->module];
        const struct zs_image *image = zs_program_image(recording->program, module);
        if (!image)
            continue;
        struct zs_segment whole = zs_image_extent(image), local;
        struct zs_loaded_image loaded = {
            {load->bias + whole.address, load->bias + whole.address + whole.size},
            load->bias,
            module};
        objects->out_of_memory |= !zs_vec_push(&space->images, loaded);
        if (zs_image_segment(image, PT_TLS, &local))
            space->local_storage_size += local.size + local.alignment;
    }
}

struct zs_object zs_object_in_module(struct zs_program *program, uint32_t module, uint64_t bias,
                                     uint64_t address)
{
    struct zs_image *image = zs_program_image(program, module);
    const struct zs_symbol *symbol =
        image ? zs_symtab_find(zs_image_variables(image), address) : NULL;
    if (!symbol)
        return (struct zs_object){.kind = ZS_OBJECT_MODULE, .base = bias, .owner = module};
    return (struct zs_object){
        .kind = ZS_OBJECT_GLOBAL,
        .bounds = {bias + symbol->address, bias + symbol->address + symbol->size},
        .base = bias + symbol->address,
        .size = symbol->size,
        .symbol = symbol->name,
        .owner = module};
}

static struct zs_object object_of(const struct zs_recording *recording,
                                  const struct zs_allocation *block, enum zs_object_kind kind)
{
    bool has_site = block->site != ZS_NO_INSN;
    /* A mapping may hold modules, stacks and blocks, so it has no bounds. */
    return (struct zs_object){
        .kind = (uint8_t)kind,
        .bounds = {block->start, kind == ZS_OBJECT_HEAP ? zs_block_end(block) : 0},
        .base = block->base,
        .size = block->size,
        .owner = block->function,
        .stack = block->stack,
        .site_module = has_site ? zs_recording_module(recording, block->site) : ZS_UNKNOWN,
        .site = has_site ? zs_recording_address(recording, block->site) : 0,
        .freed = block->freed};
}

/* The program's own block of local storage lies just below the FS base. */
static const char *local_variable(struct zs_program *program, const struct zs_space_objects *space,
                                  uint64_t below)
{
    zs_vec_each (loaded, &space->images) {
        struct zs_image *image = zs_program_image(program, loaded->module);
        struct zs_segment block;
        if (zs_program_module(program, loaded->module)->is_library ||
            !zs_image_segment(image, PT_TLS, &block))
            continue;
        uint64_t offset = zs_align_up(block.size, ZS_MAX(block.alignment, 1)) - below;
        const struct zs_symbol *symbol = zs_symtab_find(zs_image_thread_variables(image), offset);
        return symbol ? symbol->name : NULL;
    }
    return NULL;
}

/* The newest thread comes first, since it may have the stack of one that has ended. */
static struct zs_object find_in_threads(const struct zs_objects *objects,
                                        const struct zs_space_objects *space, uint32_t number,
                                        uint64_t address)
{
    for (size_t i = space->threads.count; i-- > 0;) {
        uint32_t thread = space->threads.items[i];
        const struct zs_thread_areas *areas = &objects->threads[thread];
        if (areas->space != number)
            continue;
        /* A function that calls nothing has its frame below the lowest return address. */
        struct zs_bounds stack = areas->stack;
        stack.start -= areas->stack_top && !areas->stack_is_whole ? ZS_PAGE_SIZE : 0;
        if (holds(stack, address))
            return (struct zs_object){.kind = ZS_OBJECT_STACK,
                                      .bounds = stack,
                                      .base = areas->stack_top,
                                      .owner = thread};
        struct zs_bounds local = {areas->fs_base - space->local_storage_size,
                                  areas->fs_base + THREAD_DESCRIPTOR_SIZE};
        if (areas->fs_base && holds(local, address))
            return (struct zs_object){.kind = ZS_OBJECT_LOCAL_STORAGE,
                                      .base = areas->fs_base,
                                      .owner = thread,
                                      .symbol = local_variable(objects->recording->program, space,
                                                               areas->fs_base - address)};
    }
    return (struct zs_object){0};
}

struct zs_object zs_objects_find(struct zs_objects *objects, uint32_t space, uint64_t address)
{
    struct zs_space_objects *within = zs_objects_space(objects, space);
    if (!within)
        return (struct zs_object){0};
    if (!within->has_images)
        read_images(objects, within, space);
    const struct zs_allocation *block = zs_blocks_find(&within->heap, address, address + 1);
    if (block)
        return object_of(objects->recording, block, ZS_OBJECT_HEAP);
    zs_vec_each (image, &within->images)
        if (holds(image->extent, address))
            return zs_object_in_module(objects->recording->program, image->module, image->bias,
                                       address - image->bias);
    struct zs_object of_thread = find_in_threads(objects, within, space, address);
    if (of_thread.kind)
        return of_thread;
    const uint64_t *start = within->start;
    if (start && address >= start[ZS_START_STACK] && address < start[ZS_START_STRINGS_END])
        return (struct zs_object){.kind = ZS_OBJECT_ARGUMENTS, .base = start[ZS_START_STACK]};
    block = zs_blocks_find(&within->mappings, address, address + 1);
    return block ? object_of(objects->recording, block, ZS_OBJECT_MAPPING) : (struct zs_object){0};
}

static const char *allocating_function(const struct zs_object *object, struct zs_program *program)
{
    struct zs_source_frame frame;
    bool known = object->site_module != ZS_UNKNOWN &&
                 zs_own_frame_at(program, object->site_module, object->site, &frame);
    return known ? zs_program_spell(program, frame.function)
                 : zs_program_name(program, object->owner);
}

const char *zs_object_name(const struct zs_object *object, struct zs_program *program,
                           struct zs_intern *texts)
{
    switch (object->kind) {
    case ZS_OBJECT_GLOBAL:
        return zs_program_spell(program, object->symbol);
    case ZS_OBJECT_MODULE:
        return zs_program_module(program, object->owner)->name;
    case ZS_OBJECT_HEAP:
    case ZS_OBJECT_MAPPING:
        return allocating_function(object, program);
    case ZS_OBJECT_STACK:
    case ZS_OBJECT_LOCAL_STORAGE:
        return zs_intern_format(texts, "thread %" PRIu32 " %s", object->owner,
                                zs_object_kind_names[object->kind]);
    case ZS_OBJECT_ARGUMENTS:
        return "arguments and environment";
    default:
        return "[unknown]";
    }
}

const char *zs_object_name_at(const struct zs_object *object, uint64_t address,
                              struct zs_program *program, struct zs_intern *texts)
{
    if (object->kind == ZS_OBJECT_UNKNOWN)
        return zs_intern_format(texts, "0x%" PRIx64, address);
    const char *name = zs_object_name(object, program, texts);
    if (!name)
        return NULL;
    bool below = address < object->base;
    const char *placed = zs_intern_format(texts, "%s%c0x%" PRIx64, name, below ? '-' : '+',
                                          below ? object->base - address : address - object->base);
    if (!placed || object->kind != ZS_OBJECT_LOCAL_STORAGE || !object->symbol)
        return placed;
    return zs_intern_format(texts, "%s (%s)", placed, zs_program_spell(program, object->symbol));
}

const char *zs_object_allocated_at(const struct zs_object *object, struct zs_program *program)
{
    struct zs_source_frame frame;
    if (object->site_module == ZS_UNKNOWN)
        return NULL;
    zs_own_frame_at(program, object->site_module, object->site, &frame);
    return zs_program_place(program, &frame);
}
