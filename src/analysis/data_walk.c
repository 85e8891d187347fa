#include "analysis/data_walk.h"

#include <string.h>

#include "analysis/memory_facts.h"
#include "analysis/syscall_effects.h"
#include "analysis/wrappers.h"
#include "base/util.h"

#define LARGEST_ACCESS (UINT64_C(16) << 30)

const char *const zs_action_names[] = {"read", "write", "kernel_write", "allocate", "free"};

enum trait {
    /* What an instruction's recipes call for. */
    ACCESSES = 1 << 0,
    PROBED = 1 << 1,
    CALLS = 1 << 2,
    /* Of a call in a wrapper: whether it is from code that was inlined there and is no wrapper. */
    JUDGED = 1 << 3,
    INLINED_OWNER = 1 << 4,
};

/* A thread's outermost call of an allocator. */
struct call {
    enum zs_probe probe; /* ZS_PROBE_NONE outside one */
    uint64_t sp, arguments[3];
    uint64_t stored;            /* by posix_memalign */
    struct zs_allocation block; /* but for its range */
};

struct thread {
    struct call call;
    uint32_t last_id;
};

struct walker {
    struct zs_data_walk *walk;
    struct zs_objects *objects;
    uint8_t *traits;    /* by id */
    uint8_t *wrappings; /* by function: enum zs_wrapping, or 0 */
    struct thread *threads;
    struct zs_space_objects *space; /* of the touch */
    struct zs_touch touch;          /* with the place that has been reached */
};

static uint8_t *describe_instructions(const struct zs_recording *recording)
{
    const struct zs_trace_info *info = recording->info;
    uint8_t *traits = calloc((size_t)info->insn_count + 1, sizeof *traits);
    for (uint32_t id = 0; traits && id < info->insn_count; id++) {
        size_t count;
        const struct zs_recipe *recipes = zs_reader_recipes(recording->reader, id, &count);
        for (size_t i = 0; i < count; i++) {
            bool is_access = zs_recipe_is_access(&recipes[i]);
            bool shows_segment = is_access && recipes[i].segment != ZS_NO_VALUE;
            traits[id] |= (is_access ? ACCESSES : 0) | (!is_access || shows_segment ? PROBED : 0);
        }
        traits[id] |= zs_flow_is_call(info->insns[id].flow) ? CALLS : 0;
    }
    return traits;
}

/* Whether `function`, where it made the call `site`, allocates for itself. */
static bool owns_block(struct walker *walker, uint32_t function, uint32_t site)
{
    const struct zs_recording *recording = walker->walk->recording;
    uint8_t *wrapping = &walker->wrappings[function];
    if (!*wrapping)
        *wrapping =
            (uint8_t)zs_wrapping_of(zs_program_function(recording->program, function)->symbol);
    if (*wrapping != ZS_WRAPS_ANYTHING || site == ZS_NO_INSN)
        return *wrapping == ZS_WRAPS_NOTHING;
    uint8_t *traits = &walker->traits[site];
    struct zs_source_frame frame;
    if (!(*traits & JUDGED) &&
        zs_own_frame_at(recording->program, zs_recording_module(recording, site),
                        zs_recording_address(recording, site), &frame))
        *traits |= INLINED_OWNER;
    *traits |= JUDGED;
    return *traits & INLINED_OWNER;
}

static uint32_t site_in(const struct walker *walker, size_t depth)
{
    const struct zs_tracker *tracker = walker->touch.slice->tracker;
    return depth < tracker->frames.count ? tracker->frames.items[depth].site : walker->touch.id;
}

/* Names a block after the innermost frame that is no wrapper, leaving out the `skipped` innermost.
 */
static struct zs_allocation describe_origin(struct walker *walker, size_t skipped)
{
    const struct zs_slice *slice = walker->touch.slice;
    const struct zs_frame *frames = slice->tracker->frames.items;
    size_t count = slice->tracker->frames.count;
    struct zs_allocation block = {.since = slice->moment.earliest,
                                  .stack = zs_tracker_stack(slice->tracker),
                                  .site = ZS_NO_INSN};
    if (count == 0)
        return block;
    size_t innermost = count > skipped ? count - skipped : 1, depth = innermost;
    while (depth > 0 && !owns_block(walker, frames[depth - 1].function, site_in(walker, depth)))
        depth--;
    depth = depth ? depth : innermost;
    block.function = frames[depth - 1].function;
    block.site = site_in(walker, depth);
    return block;
}

static void tell(struct walker *walker, enum zs_action action, uint64_t address, uint64_t size)
{
    if (size > LARGEST_ACCESS && action < ZS_ACTION_ALLOCATE) {
        zs_note_incomplete(walker->walk->query->notes, "an access of more than 16 GiB is left out");
        return;
    }
    walker->touch.action = action;
    walker->touch.address = address;
    walker->touch.size = size;
    walker->walk->visit(walker->walk->context, &walker->touch);
}

static void tell_of_call(struct walker *walker, enum zs_action action,
                         const struct zs_allocation *origin, uint64_t address, uint64_t size)
{
    walker->touch.origin = origin;
    tell(walker, action, address, size);
    walker->touch.origin = NULL;
}

static void allocate(struct walker *walker, struct zs_blocks *blocks, struct zs_allocation block,
                     uint64_t address, uint64_t size)
{
    block.start = block.base = address;
    block.size = size;
    block.end = address + ZS_MAX(size, 1);
    walker->objects->out_of_memory |= !zs_blocks_add(blocks, &block);
    walker->objects->changes++;
    tell_of_call(walker, ZS_ACTION_ALLOCATE, &block, address, block.end - address);
}

static void release(struct walker *walker, struct zs_space_objects *space, const struct call *call)
{
    uint64_t address = call->arguments[0];
    struct zs_allocation *block = zs_blocks_at(&space->heap, address);
    tell_of_call(walker, ZS_ACTION_FREE, &call->block, address,
                 block ? zs_block_end(block) - address : 1);
    if (block)
        block->freed = true;
    walker->objects->changes++;
}

static bool releases(enum zs_probe probe)
{
    return probe == ZS_PROBE_FREE || probe == ZS_PROBE_REALLOC || probe == ZS_PROBE_REALLOCARRAY;
}

static uint64_t size_asked(const struct call *call)
{
    switch (call->probe) {
    case ZS_PROBE_CALLOC:
        return call->arguments[0] * call->arguments[1];
    case ZS_PROBE_REALLOC:
    case ZS_PROBE_MEMALIGN:
        return call->arguments[1];
    case ZS_PROBE_REALLOCARRAY:
        return call->arguments[1] * call->arguments[2];
    case ZS_PROBE_POSIX_MEMALIGN:
        return call->arguments[2];
    default:
        return call->arguments[0];
    }
}

/* Go starts a function again, elsewhere, once it has grown the stack. */
static void enter_allocator(struct walker *walker, struct zs_space_objects *space,
                            struct call *call, enum zs_probe probe, const uint64_t *values)
{
    bool nested = call->probe && values[ZS_ENTRY_SP] <= call->sp;
    if (nested && call->probe != ZS_PROBE_GO_MALLOC)
        return;
    walker->walk->saw_allocator = true;
    *call = (struct call){.probe = probe, .sp = values[ZS_ENTRY_SP]};
    memcpy(call->arguments, values + ZS_ENTRY_ARGUMENTS, sizeof call->arguments);
    call->block = describe_origin(walker, 1);
    if (releases(probe) && call->arguments[0])
        release(walker, space, call);
}

static void leave_allocator(struct walker *walker, struct zs_space_objects *space,
                            const struct call *call, uint64_t result)
{
    if (call->probe == ZS_PROBE_FREE || (call->probe == ZS_PROBE_GO_MALLOC && !size_asked(call)))
        return;
    if (call->probe == ZS_PROBE_POSIX_MEMALIGN)
        result = (uint32_t)result == 0 ? call->stored : 0;
    if (result) {
        allocate(walker, &space->heap, call->block, result, size_asked(call));
        return;
    }
    /* A realloc that fails gives the block back. */
    struct zs_allocation *old =
        releases(call->probe) ? zs_blocks_at(&space->heap, call->arguments[0]) : NULL;
    if (old && size_asked(call)) {
        struct zs_allocation again = *old;
        again.freed = false;
        allocate(walker, &space->heap, again, again.base, again.size);
    }
}

/* `address` is that of the instruction's own access: a return's slot, or where `value` is stored.
 */
static void take_result(struct walker *walker, struct zs_space_objects *space, struct call *call,
                        uint64_t address, uint64_t value)
{
    if (walker->walk->recording->info->insns[walker->touch.id].flow != ZS_FLOW_RETURN) {
        if (address == call->arguments[0])
            call->stored = value;
        return;
    }
    if (address == call->sp)
        leave_allocator(walker, space, call, value);
    /* A return from further out shows that the call was unwound, unless Go is on another stack. */
    if (address == call->sp || (address > call->sp && call->probe != ZS_PROBE_GO_MALLOC))
        call->probe = ZS_PROBE_NONE;
}

static void take_probes(struct walker *walker, uint64_t address)
{
    const struct zs_touch *touch = &walker->touch;
    uint32_t thread = touch->slice->moment.thread;
    struct zs_space_objects *space = walker->space;
    struct call *call = &walker->threads[thread].call;
    const uint64_t *values = zs_cursor_values(touch->slice->tracker->cursor);
    size_t count;
    const struct zs_recipe *recipes =
        zs_reader_recipes(walker->walk->recording->reader, touch->id, &count);
    for (const struct zs_recipe *recipe = recipes; recipe < recipes + count; recipe++) {
        if (recipe->kind == ZS_RECIPE_ENTRY)
            enter_allocator(walker, space, call, recipe->period, values + recipe->base);
        else if (recipe->kind == ZS_RECIPE_RESULT && call->probe)
            take_result(walker, space, call, address, values[recipe->base]);
        else if (zs_recipe_is_access(recipe) && recipe->segment != ZS_NO_VALUE)
            walker->objects->threads[thread].fs_base = values[recipe->segment];
    }
}

static void take_instruction(struct walker *walker, uint8_t traits)
{
    const struct zs_slice *slice = walker->touch.slice;
    struct zs_access accesses[ZS_ACCESS_MAX];
    size_t count = traits & ACCESSES
                       ? zs_cursor_accesses(slice->tracker->cursor, walker->touch.id, accesses)
                       : 0;
    uint64_t last = count ? accesses[count - 1].address : 0;
    if ((traits & CALLS) && count) {
        const struct zs_bounds *stack = &walker->objects->threads[slice->moment.thread].stack;
        if (last < stack->start || last >= stack->end)
            zs_objects_extend_stack(walker->objects, slice->moment.thread, last);
    }
    if (traits & PROBED)
        take_probes(walker, last);
    walker->touch.by_allocator = walker->threads[slice->moment.thread].call.probe;
    for (size_t i = 0; i < count; i++)
        tell(walker, accesses[i].writes ? ZS_ACTION_WRITE : ZS_ACTION_READ, accesses[i].address,
             accesses[i].size);
}

static void take_instructions(struct walker *walker)
{
    const struct zs_run *run = &walker->touch.slice->run;
    for (uint32_t i = 0; i < run->count; i++) {
        uint8_t traits = walker->traits[run->first + i];
        if (!traits)
            continue;
        walker->touch.id = run->first + i;
        walker->touch.position = run->position + i;
        take_instruction(walker, traits);
    }
}

/* Another thread may have been given the range before this one read the clock again. */
static void unmap(struct walker *walker, struct zs_space_objects *space, struct zs_effect effect)
{
    uint64_t end = effect.address + effect.size;
    const struct zs_allocation *found = zs_blocks_find(&space->mappings, effect.address, end);
    if (found && found->since > walker->touch.slice->moment.earliest)
        return;
    tell(walker, ZS_ACTION_FREE, effect.address, effect.size);
    struct zs_allocation part = found ? *found : (struct zs_allocation){0};
    part.start = ZS_MAX(part.start, effect.address);
    part.end = ZS_MIN(zs_block_end(&part), end);
    part.freed = true;
    walker->objects->out_of_memory |= !zs_blocks_clear(&space->mappings, effect.address, end) ||
                                      !zs_blocks_add(&space->mappings, &part);
    walker->objects->changes++;
}

/* What an allocator maps is its own business, and only what it hands out gets a name. */
static void take_effect(struct walker *walker, struct zs_effect effect)
{
    struct zs_space_objects *space = walker->space;
    bool in_allocator = walker->threads[walker->touch.slice->moment.thread].call.probe;
    uint64_t end = effect.address + effect.size;
    if (effect.kind == ZS_EFFECT_WRITE) {
        tell(walker, ZS_ACTION_KERNEL_WRITE, effect.address, effect.size);
    } else if (effect.kind == ZS_EFFECT_UNMAP) {
        if (!in_allocator)
            unmap(walker, space, effect);
    } else if (in_allocator) {
        walker->objects->out_of_memory |= !zs_blocks_clear(&space->mappings, effect.address, end);
    } else {
        struct zs_allocation block = describe_origin(walker, 0);
        block.is_stack = effect.is_stack;
        walker->objects->out_of_memory |= !zs_blocks_clear(&space->heap, effect.address, end);
        allocate(walker, &space->mappings, block, effect.address, effect.size);
    }
}

static void take_event(struct walker *walker)
{
    const struct zs_slice *slice = walker->touch.slice;
    struct zs_effect effects[ZS_EVENT_MAX_EFFECTS];
    size_t count =
        zs_event_effects(slice->run.argument, zs_cursor_event(slice->tracker->cursor), effects);
    walker->touch.id = walker->threads[slice->moment.thread].last_id;
    walker->touch.position = slice->run.position - (slice->run.position > 0);
    /* A call outside the chosen function has no instruction in the trace. */
    if (walker->touch.id == ZS_NO_INSN ||
        walker->walk->recording->info->insns[walker->touch.id].flow != ZS_FLOW_SYSCALL)
        return;
    for (size_t i = 0; i < count; i++)
        take_effect(walker, effects[i]);
}

static void take_slice(struct walker *walker, const struct zs_slice *slice)
{
    struct thread *thread = &walker->threads[slice->moment.thread];
    uint32_t space = zs_cursor_space(slice->tracker->cursor);
    walker->touch.slice = slice;
    if (!walker->space || walker->touch.space != space)
        walker->space = zs_objects_space(walker->objects, space);
    walker->touch.space = space;
    if (walker->objects->threads[slice->moment.thread].space != space) {
        zs_objects_enter(walker->objects, slice->moment.thread, space);
        *thread = (struct thread){.last_id = ZS_NO_INSN};
    }
    if (walker->objects->out_of_memory)
        return;
    if (slice->run.count) {
        take_instructions(walker);
        thread->last_id = slice->run.first + slice->run.count - 1;
    } else if (slice->run.marker == ZS_MARKER_EVENT) {
        take_event(walker);
    } else if (slice->run.marker == ZS_MARKER_LEAVE || slice->run.marker == ZS_MARKER_GAP) {
        *thread = (struct thread){.last_id = ZS_NO_INSN};
    }
}

static int take_slices(struct walker *walker, struct zs_error *error)
{
    struct zs_data_walk *walk = walker->walk;
    struct zs_interleaving *interleaving;
    ZS_TRY(zs_interleaving_open(walk->recording, walk->query, walk->stacks, &interleaving, error));
    const struct zs_slice *slice;
    int status = ZS_OK;
    while (!walk->objects.out_of_memory &&
           (status = zs_interleaving_next(interleaving, &slice)) > 0) {
        take_slice(walker, slice);
        if (walk->instructions || slice->moment.thread)
            walk->instructions += slice->run.count;
        if (walk->budget && walk->instructions >= walk->budget) {
            status = ZS_OK;
            break;
        }
    }
    zs_interleaving_close(interleaving);
    return walk->objects.out_of_memory || walk->stacks->out_of_memory ? zs_fail_memory(error)
                                                                      : status;
}

int zs_data_walk_run(struct zs_data_walk *walk, struct zs_error *error)
{
    const struct zs_recording *recording = walk->recording;
    ZS_TRY(zs_recording_need_memory(recording, error));
    struct walker walker = {
        .walk = walk,
        .objects = &walk->objects,
        .traits = describe_instructions(recording),
        .wrappings =
            calloc(zs_program_function_count(recording->program), sizeof *walker.wrappings),
        .threads = calloc((size_t)recording->info->thread_count + 1, sizeof *walker.threads),
    };
    bool ready = zs_objects_init(&walk->objects, recording) && walker.traits && walker.wrappings &&
                 walker.threads;
    int status = ready ? take_slices(&walker, error) : zs_fail_memory(error);
    free(walker.traits);
    free(walker.wrappings);
    free(walker.threads);
    return status;
}

void zs_data_walk_free(struct zs_data_walk *walk)
{
    zs_objects_free(&walk->objects);
}

static bool is_inside_named(const struct zs_program *program, const struct zs_tracker *tracker)
{
    zs_vec_each (frame, &tracker->frames)
        if (zs_program_function(program, frame->function)->named)
            return true;
    return false;
}

static bool keeps_code(const struct zs_recording *recording, const struct zs_query *query,
                       uint32_t id)
{
    return id != ZS_NO_INSN && zs_program_keeps(recording->program, query, recording->functions[id],
                                                zs_recording_address(recording, id));
}

/* Allocators and system calls act for their callers. */
static bool is_asked_by_kept_code(const struct zs_data_walk *walk, const struct zs_touch *touch)
{
    if (touch->action < ZS_ACTION_KERNEL_WRITE)
        return false;
    if (touch->origin && keeps_code(walk->recording, walk->query, touch->origin->site))
        return true;
    if (walk->query->function && !walk->query->callees)
        return false;
    zs_vec_each (frame, &touch->slice->tracker->frames)
        if (keeps_code(walk->recording, walk->query, frame->site))
            return true;
    return false;
}

bool zs_data_walk_keeps(const struct zs_data_walk *walk, const struct zs_touch *touch)
{
    const struct zs_recording *recording = walk->recording;
    const struct zs_query *query = walk->query;
    if (!zs_recording_keeps(recording, query, touch->slice->moment.thread, touch->position + 1))
        return false;
    if (query->function && query->callees &&
        !is_inside_named(recording->program, touch->slice->tracker))
        return false;
    return keeps_code(recording, query, touch->id) || is_asked_by_kept_code(walk, touch);
}
