#include "analysis/data_walk.h"

#include "analysis/memory_facts.h"
#include "analysis/syscall_effects.h"
#include "analysis/wrappers.h"
#include "base/util.h"

#define LARGEST_ACCESS (UINT64_C(16) << 30)

const char *const zs_action_names[] = {"read", "write", "kernel_write", "allocate", "free"};

enum { INSTRUCTIONS_BETWEEN_UPDATES = 1 << 22 };

/* Of a call in a wrapper: whether it is from code that was inlined there and is no wrapper. */
enum verdict { UNJUDGED, WRAPPING, INLINED_OWNER };

/* A thread's outermost call of an allocator. */
struct call {
    enum zs_probe probe; /* ZS_PROBE_NONE outside one */
    uint64_t sp, arguments[3];
    uint64_t stored;            /* by posix_memalign */
    struct zs_allocation block; /* but for its range */
};

struct thread {
    struct call call;
    struct zs_tracker tracker;
};

struct walker {
    struct zs_data_walk *walk;
    struct zs_objects *objects;
    uint8_t *verdicts;  /* by id */
    uint8_t *wrappings; /* by function: enum zs_wrapping, or 0 */
    struct thread *threads;
    struct call *call; /* of the touch, as is the space */
    struct zs_space_objects *space;
    struct zs_touch touch; /* with the place that has been reached */
};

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
    uint8_t *verdict = &walker->verdicts[site];
    struct zs_source_frame frame;
    if (*verdict == UNJUDGED)
        *verdict = zs_own_frame_at(recording->program, zs_recording_module(recording, site),
                                   zs_recording_address(recording, site), &frame)
                       ? INLINED_OWNER
                       : WRAPPING;
    return *verdict == INLINED_OWNER;
}

static uint32_t site_in(const struct walker *walker, size_t depth)
{
    const struct zs_tracker *tracker = walker->touch.tracker;
    return depth < tracker->frames.count ? tracker->frames.items[depth].site : walker->touch.id;
}

/* Names a block after the innermost frame that is no wrapper, leaving out the `skipped` innermost.
 */
static struct zs_allocation describe_origin(struct walker *walker, size_t skipped)
{
    struct zs_tracker *tracker = walker->touch.tracker;
    const struct zs_frame *frames = tracker->frames.items;
    size_t count = tracker->frames.count;
    struct zs_allocation block = {.since = walker->touch.moment.earliest,
                                  .stack = zs_tracker_stack(tracker),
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
static void enter_allocator(struct walker *walker, const struct zs_data_step *step)
{
    struct call *call = walker->call;
    bool nested = call->probe && step->address <= call->sp;
    if (nested && call->probe != ZS_PROBE_GO_MALLOC)
        return;
    walker->walk->saw_allocator = true;
    *call = (struct call){.probe = step->detail,
                          .sp = step->address,
                          .arguments = {step->value, step[1].address, step[1].value}};
    call->block = describe_origin(walker, 1);
    if (releases(call->probe) && call->arguments[0])
        release(walker, walker->space, call);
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

static void take_return(struct walker *walker, uint64_t slot, uint64_t value)
{
    struct call *call = walker->call;
    if (call->probe && slot == call->sp)
        leave_allocator(walker, walker->space, call, value);
    /* A return from further out shows that the call was unwound, unless Go is on another stack. */
    if (slot == call->sp || (slot > call->sp && call->probe != ZS_PROBE_GO_MALLOC))
        call->probe = ZS_PROBE_NONE;
}

static void take_call(struct walker *walker, uint64_t slot)
{
    uint32_t thread = walker->touch.moment.thread;
    const struct zs_bounds *stack = &walker->objects->threads[thread].stack;
    if (slot >= stack->start && slot < stack->end)
        return;
    const struct zs_tracker *tracker = walker->touch.tracker;
    bool in_coroutine = tracker->frames.count && tracker->frames.items[0].context != thread;
    if (!in_coroutine)
        zs_objects_extend_stack(walker->objects, thread, slot);
}

/* Another thread may have been given the range before this one read the clock again. */
static void unmap(struct walker *walker, struct zs_space_objects *space, struct zs_effect effect)
{
    uint64_t end = effect.address + effect.size;
    const struct zs_allocation *found = zs_blocks_find(&space->mappings, effect.address, end);
    if (found && found->since > walker->touch.moment.earliest)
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
    bool in_allocator = walker->call->probe;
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

static void leave_space(struct walker *walker, uint32_t thread)
{
    uint32_t number = walker->objects->threads[thread].space;
    struct zs_space_objects *space =
        number == UINT32_MAX ? NULL : zs_objects_space(walker->objects, number);
    if (space && --space->living == 0 && walker->walk->forget)
        walker->walk->forget(walker->walk->context, number);
}

static void take_turn(struct walker *walker, const struct zs_data_step *step)
{
    uint32_t thread = step->turn.thread, space = step->turn.space;
    struct zs_touch *touch = &walker->touch;
    if (!walker->space || touch->space != space)
        walker->space = zs_objects_space(walker->objects, space);
    touch->space = space;
    touch->moment = (struct zs_moment){step->turn.earliest, step->turn.latest, thread};
    touch->tracker = &walker->threads[thread].tracker;
    walker->call = &walker->threads[thread].call;
    if (walker->objects->threads[thread].space != space) {
        leave_space(walker, thread);
        zs_objects_enter(walker->objects, thread, space);
        walker->call->probe = ZS_PROBE_NONE;
    }
}

static void take_frame(struct walker *walker, const struct zs_data_step *step)
{
    struct zs_tracker *tracker = &walker->threads[step->frame.thread].tracker;
    if (step->kind == ZS_STEP_ENTER) {
        zs_tracker_enter(tracker, &(struct zs_frame){.function = step->frame.function,
                                                     .site = step->frame.site,
                                                     .kind = step->detail,
                                                     .context = step->frame.context});
    } else if (step->kind == ZS_STEP_LEAVE) {
        zs_tracker_leave(tracker, step->detail);
    } else {
        leave_space(walker, step->frame.thread);
        zs_tracker_close(tracker);
    }
}

static void take_deed(struct walker *walker, const struct zs_data_step *step)
{
    walker->touch.id = step->id;
    walker->touch.position = step->position;
    walker->touch.by_allocator = walker->call->probe;
    if (step->kind <= ZS_STEP_WRITE) {
        tell(walker, step->kind == ZS_STEP_READ ? ZS_ACTION_READ : ZS_ACTION_WRITE, step->address,
             step->size);
        return;
    }
    switch (step->kind) {
    case ZS_STEP_CALL:
        take_call(walker, step->address);
        break;
    case ZS_STEP_FS_BASE:
        walker->objects->threads[walker->touch.moment.thread].fs_base = step->address;
        break;
    case ZS_STEP_ALLOCATOR:
        enter_allocator(walker, step);
        break;
    case ZS_STEP_RETURN:
        take_return(walker, step->address, step->value);
        break;
    case ZS_STEP_STORE:
        if (step->address == walker->call->arguments[0])
            walker->call->stored = step->value;
        break;
    case ZS_STEP_EFFECT:
        take_effect(walker,
                    (struct zs_effect){step->detail, step->address, step->size, step->is_stack});
        break;
    default:
        break;
    }
}

static void take_batch(struct walker *walker, const struct zs_data_batch *batch)
{
    struct zs_data_walk *walk = walker->walk;
    if (walk->foresee)
        walk->foresee(walk->context, batch->cold_lines.items, batch->cold_lines.count);
    for (size_t i = 0; i < batch->steps.count && !walk->objects.out_of_memory; i++) {
        const struct zs_data_step *step = &batch->steps.items[i];
        __builtin_prefetch(step + ZS_STEPS_AHEAD);
        bool has_turn = walker->space && walker->call;
        if (step->kind < ZS_STEP_TURN && has_turn)
            take_deed(walker, step);
        else if (step->kind == ZS_STEP_TURN)
            take_turn(walker, step);
        else if (step->kind == ZS_STEP_GAP && has_turn)
            walker->call->probe = ZS_PROBE_NONE;
        else if (step->kind >= ZS_STEP_ENTER)
            take_frame(walker, step);
    }
    walk->instructions = batch->shared_instructions;
}

static int take_batches(struct walker *walker, struct zs_error *error)
{
    struct zs_data_walk *walk = walker->walk;
    const struct zs_progress *progress = &walk->query->progress;
    struct zs_data_steps *steps;
    ZS_TRY(zs_data_steps_open(walk->recording, walk->query->notes, walk->budget, &steps, error));
    const struct zs_data_batch *batch;
    uint64_t shown = 0;
    int status = ZS_OK;
    while (!walk->objects.out_of_memory &&
           (status = zs_data_steps_next(steps, &batch, error)) > 0) {
        take_batch(walker, batch);
        if (progress->update && batch->instructions - shown >= INSTRUCTIONS_BETWEEN_UPDATES) {
            shown = batch->instructions;
            progress->update(progress->context, shown, walk->recording->info->instructions);
        }
    }
    zs_data_steps_close(steps);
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
        .verdicts = calloc((size_t)recording->info->insn_count + 1, sizeof *walker.verdicts),
        .wrappings =
            calloc(zs_program_function_count(recording->program), sizeof *walker.wrappings),
        .threads = calloc((size_t)recording->info->thread_count + 1, sizeof *walker.threads),
    };
    bool ready = zs_objects_init(&walk->objects, recording) && walker.verdicts &&
                 walker.wrappings && walker.threads;
    size_t threads = walker.threads ? recording->info->thread_count : 0;
    for (size_t i = 0; i < threads; i++)
        walker.threads[i].tracker.table = walk->stacks;
    int status = ready ? take_batches(&walker, error) : zs_fail_memory(error);
    for (size_t i = 0; i < threads; i++)
        zs_tracker_close(&walker.threads[i].tracker);
    free(walker.verdicts);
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
    zs_vec_each (frame, &touch->tracker->frames)
        if (keeps_code(walk->recording, walk->query, frame->site))
            return true;
    return false;
}

bool zs_data_walk_keeps(const struct zs_data_walk *walk, const struct zs_touch *touch)
{
    const struct zs_recording *recording = walk->recording;
    const struct zs_query *query = walk->query;
    if (!zs_recording_keeps(recording, query, touch->moment.thread, touch->position + 1))
        return false;
    if (query->function && query->callees && !is_inside_named(recording->program, touch->tracker))
        return false;
    return keeps_code(recording, query, touch->id) || is_asked_by_kept_code(walk, touch);
}
