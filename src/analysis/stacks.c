#include "analysis/stacks_private.h"

#include <string.h>

#include "base/util.h"

enum { RUNS_BETWEEN_UPDATES = 1 << 20 };

static struct zs_stack_slot *top(const struct zs_walker *walker)
{
    return &walker->slots.items[walker->slots.count - 1];
}

static uint32_t function_of(const struct zs_walker *walker, uint32_t id)
{
    return walker->steps[id].function;
}

static bool is_entry(const struct zs_walker *walker, uint32_t id)
{
    return walker->steps[id].is_entry;
}

/* Filled in place: a copy of a structure that has just been written stalls the processor. */
static inline struct zs_stack_slot *add_slot(struct zs_walker *walker, uint32_t function,
                                             uint32_t site, unsigned kind, uint64_t return_address)
{
    struct zs_function_state *state = &walker->functions[function];
    uint32_t index = (uint32_t)walker->slots.count;
    if (index == UINT32_MAX - 1 || !zs_vec_reserve(&walker->slots, 1))
        return NULL;
    struct zs_stack_slot *slot = &walker->slots.items[walker->slots.count++];
    slot->frame.function = function;
    slot->frame.site = site;
    slot->frame.entered = walker->position;
    slot->frame.kind = (uint8_t)kind;
    slot->frame.signal = 0;
    slot->frame.resumed = false;
    slot->frame.context = walker->context;
    slot->frame.tag = 0;
    slot->return_address = return_address;
    slot->base = kind == ZS_CALL_TAIL && index ? slot[-1].base : index;
    slot->older = state->newest;
    slot->saved = 0;
    slot->is_glue = state->is_glue && index;
    slot->armed = slot->may_have_callers = false;
    state->newest = index + 1;
    return slot;
}

static inline int announce(struct zs_walker *walker, struct zs_stack_slot *slot)
{
    if (slot->is_glue || !walker->visitor.enter)
        return ZS_OK;
    return walker->visitor.enter(walker->visitor.context, &slot->frame);
}

int zs_walker_push(struct zs_walker *walker, const struct zs_saved_frame *frame, uint32_t saved)
{
    struct zs_stack_slot *slot =
        add_slot(walker, frame->function, frame->site, frame->kind, frame->return_address);
    if (!slot)
        return zs_fail_memory(walker->error);
    slot->frame.signal = frame->signal;
    slot->frame.resumed = true;
    slot->saved = saved;
    slot->armed = frame->armed;
    slot->may_have_callers = frame->may_have_callers;
    walker->functions[frame->function].armed += frame->armed;
    return announce(walker, slot);
}

static inline int push(struct zs_walker *walker, uint32_t function, uint32_t site, unsigned kind,
                       uint8_t signal, uint64_t return_address)
{
    if (walker->functions[function].is_setjmp && walker->slots.count && !top(walker)->armed) {
        top(walker)->armed = true;
        top(walker)->saved = 0;
        walker->functions[top(walker)->frame.function].armed++;
    }
    struct zs_stack_slot *slot = add_slot(walker, function, site, kind, return_address);
    if (!slot)
        return zs_fail_memory(walker->error);
    slot->frame.signal = signal;
    return announce(walker, slot);
}

inline void zs_walker_pop_to(struct zs_walker *walker, size_t depth, enum zs_leaving how)
{
    for (; walker->slots.count > depth; walker->slots.count--) {
        const struct zs_stack_slot *slot = top(walker);
        walker->functions[slot->frame.function].newest = slot->older;
        walker->functions[slot->frame.function].armed -= slot->armed;
        if (!slot->is_glue && walker->visitor.leave)
            walker->visitor.leave(walker->visitor.context, &slot->frame, walker->position, how);
    }
    /* A handler that was left by a jump will never return. */
    while (how != ZS_LEAVE_RETURNED && walker->interruptions.count &&
           walker->interruptions.items[walker->interruptions.count - 1].frame >= depth)
        walker->interruptions.count--;
}

static inline int enter(struct zs_walker *walker, uint32_t id, enum zs_call_kind kind,
                        uint64_t return_address)
{
    return push(walker, function_of(walker, id), walker->previous, kind, 0, return_address);
}

/* Of several frames of one function, longjmp goes to one that called setjmp. */
static void unwind_into(struct zs_walker *walker, const struct zs_function_state *function)
{
    uint32_t depth = function->newest;
    while (function->armed && !walker->slots.items[depth - 1].armed)
        depth = walker->slots.items[depth - 1].older;
    zs_walker_pop_to(walker, depth, ZS_LEAVE_UNWOUND);
}

/* The frame on top gives way to `id`, as if that had been called in its place. */
static int replace_top(struct zs_walker *walker, uint32_t id)
{
    const struct zs_stack_slot *old = top(walker);
    zs_walker_pop_to(walker, walker->slots.count - 1, ZS_LEAVE_RETURNED);
    return push(walker, function_of(walker, id), old->frame.site, old->frame.kind,
                old->frame.signal, old->return_address);
}

/* Version 1 has no events, so a jump from one stack into another shows only in this. */
static void doubt_unrecorded_switch(const struct zs_walker *walker, uint32_t id)
{
    const struct zs_function_state *source =
        &walker->functions[function_of(walker, walker->previous)];
    if (walker->recording->info->version == 1 && source->switches_stack && !is_entry(walker, id))
        zs_walker_doubt(walker);
}

static int jump(struct zs_walker *walker, uint32_t id)
{
    const struct zs_stack_slot *from = top(walker);
    const struct zs_stack_step *source = &walker->steps[walker->previous];
    const struct zs_function_state *function = &walker->functions[function_of(walker, id)];
    if (from->frame.function == function_of(walker, id))
        return ZS_OK;
    if (from->is_glue)
        return replace_top(walker, id);
    /* Functions that jump to each other for ever, as an interpreter's do, use no stack. */
    if (function->newest > from->base) {
        zs_walker_pop_to(walker, function->newest, ZS_LEAVE_RETURNED);
        return is_entry(walker, id) ? replace_top(walker, id) : ZS_OK;
    }
    if (function->newest && !is_entry(walker, id) && source->flow == ZS_FLOW_INDIRECT_JUMP &&
        walker->functions[source->function].switches_stack) {
        unwind_into(walker, function);
        return ZS_OK;
    }
    /* In a stripped file, only the way in shows that this is a cold part. */
    if (function->is_made_up && (!is_entry(walker, id) || source->flow == ZS_FLOW_CONDITIONAL))
        return ZS_OK;
    if (source->flow == ZS_FLOW_INDIRECT_JUMP)
        doubt_unrecorded_switch(walker, id);
    return enter(walker, id, ZS_CALL_TAIL, from->return_address);
}

static inline int call(struct zs_walker *walker, uint32_t id)
{
    /* A call into the middle of the same function reads the program counter, or is a retpoline. */
    if (top(walker)->frame.function == function_of(walker, id) && !is_entry(walker, id))
        return ZS_OK;
    const struct zs_trace_insn *site = &walker->recording->info->insns[walker->previous];
    return enter(walker, id, ZS_CALL_PLAIN, site->address + site->length);
}

static bool is_return_address(const struct zs_walker *walker, uint32_t id)
{
    const struct zs_stack_slot *from = top(walker);
    return from->return_address == walker->recording->info->insns[id].address && from->base;
}

/* A return that leaves a whole stack for none of its functions has changed stacks unseen. Runtimes
 * that generate code do that on one stack, to replace a frame. */
static bool is_stray_return(const struct zs_walker *walker, uint32_t id)
{
    const struct zs_trace_info *info = walker->recording->info;
    const struct zs_stack_slot *root = walker->slots.items;
    return top(walker)->base && top(walker)->return_address && root->frame.kind == ZS_CALL_PLAIN &&
           info->modules[info->insns[id].module].module.path[0] == '/';
}

static int return_to(struct zs_walker *walker, uint32_t id)
{
    const struct zs_stack_slot *from = top(walker);
    const struct zs_function_state *function = &walker->functions[function_of(walker, id)];
    if (is_return_address(walker, id)) {
        zs_walker_pop_to(walker, from->base, ZS_LEAVE_RETURNED);
        return ZS_OK;
    }
    /* A handler returns to the code that asks the kernel to resume. */
    if (walker->slots.items[from->base].frame.kind == ZS_CALL_SIGNAL &&
        (is_entry(walker, id) || !function->newest)) {
        zs_walker_pop_to(walker, from->base + 1, ZS_LEAVE_RETURNED);
        return ZS_OK;
    }
    if (is_entry(walker, id))
        return jump(walker, id);
    if (function->newest) {
        zs_walker_pop_to(walker, function->newest, ZS_LEAVE_UNWOUND);
        return ZS_OK;
    }
    if (walker->slots.items[from->base].may_have_callers || is_stray_return(walker, id))
        zs_walker_doubt(walker);
    doubt_unrecorded_switch(walker, id);
    zs_walker_pop_to(walker, from->base, ZS_LEAVE_RETURNED);
    return enter(walker, id, ZS_CALL_RESUMED, 0);
}

static int enter_root(struct zs_walker *walker, uint32_t id)
{
    walker->previous = ZS_NO_INSN;
    return enter(walker, id, is_entry(walker, id) ? ZS_CALL_PLAIN : ZS_CALL_RESUMED, 0);
}

/* The rest of the code that switched runs on top of the new context's frames. */
static int begin_landing(struct zs_walker *walker, uint32_t id)
{
    struct zs_saved_frame frame = {
        .function = function_of(walker, id), .site = ZS_NO_INSN, .kind = ZS_CALL_RESUMED};
    walker->landing = ZS_LANDING_BEGUN;
    if (walker->slots.count) {
        if (top(walker)->frame.function == frame.function)
            return ZS_OK;
        frame.kind = ZS_CALL_TAIL;
        frame.return_address = top(walker)->return_address;
    }
    return zs_walker_push(walker, &frame, 0);
}

/* In the middle of a function there may be a trampoline, which never returns. Go has none. */
static int land_on_new_stack(struct zs_walker *walker, uint32_t id)
{
    zs_walker_pop_to(walker, 0, walker->is_fresh ? ZS_LEAVE_RETURNED : ZS_LEAVE_UNWOUND);
    int status = enter_root(walker, id);
    if (status != ZS_OK || is_entry(walker, id) ||
        walker->functions[function_of(walker, id)].ends_thread)
        return status;
    top(walker)->may_have_callers = true;
    if (!walker->is_fresh || walker->switch_kind == ZS_SWITCH_RESUME)
        zs_walker_doubt(walker);
    return ZS_OK;
}

/* That code has returned or jumped to `id`. */
static int land(struct zs_walker *walker, uint32_t id)
{
    const struct zs_function_state *function = &walker->functions[function_of(walker, id)];
    if (walker->is_fresh)
        return land_on_new_stack(walker, id);
    if (is_return_address(walker, id))
        return return_to(walker, id);
    /* A swap may run a function on top of what it resumes. Else the saved context had ended. */
    if (is_entry(walker, id))
        return walker->switch_kind == ZS_SWITCH_SWAP || walker->switch_kind == ZS_SWITCH_CALLS
                   ? jump(walker, id)
                   : land_on_new_stack(walker, id);
    if (!function->newest)
        return land_on_new_stack(walker, id);
    unwind_into(walker, function);
    return ZS_OK;
}

static int begin_handler(struct zs_walker *walker, uint32_t id)
{
    uint8_t signal = walker->signal;
    walker->signal = 0;
    return push(walker, function_of(walker, id), walker->previous, ZS_CALL_SIGNAL, signal, 0);
}

static void end_handler(struct zs_walker *walker)
{
    struct zs_interruption interruption = {.previous = ZS_NO_INSN};
    if (walker->interruptions.count)
        interruption = walker->interruptions.items[--walker->interruptions.count];
    zs_walker_pop_to(walker, interruption.frame, ZS_LEAVE_RETURNED);
    walker->signal = interruption.signal;
    walker->previous = interruption.previous;
    walker->landing = interruption.landing;
    walker->after_handler = true;
}

/* When an injected call returns, control arrives from the instruction that was interrupted. */
static void leave_injected_calls(struct zs_walker *walker)
{
    while (walker->slots.count && walker->previous != ZS_NO_INSN &&
           walker->steps[walker->previous].flow == ZS_FLOW_RETURN &&
           walker->functions[top(walker)->frame.function].is_injected) {
        walker->previous = top(walker)->frame.site;
        zs_walker_pop_to(walker, walker->slots.count - 1, ZS_LEAVE_RETURNED);
    }
}

static inline int follow_flow(struct zs_walker *walker, uint32_t id)
{
    const struct zs_stack_step *source = &walker->steps[walker->previous];
    if (zs_flow_is_call(source->flow))
        return call(walker, id);
    if (source->flow == ZS_FLOW_RETURN)
        return return_to(walker, id);
    return function_of(walker, id) == source->function ? ZS_OK : jump(walker, id);
}

static int arrive_unusually(struct zs_walker *walker, uint32_t id)
{
    bool after_handler = walker->after_handler;
    walker->after_handler = false;
    if (walker->signal)
        return begin_handler(walker, id);
    if (walker->landing == ZS_LANDING_AHEAD)
        return begin_landing(walker, id);
    if (after_handler && walker->functions[function_of(walker, id)].is_injected &&
        is_entry(walker, id))
        return enter(walker, id, ZS_CALL_PLAIN, 0);
    leave_injected_calls(walker);
    if (walker->previous == ZS_NO_INSN || !walker->slots.count)
        return enter_root(walker, id);
    if (walker->landing == ZS_LANDED)
        return follow_flow(walker, id);
    uint8_t flow = walker->steps[walker->previous].flow;
    if (flow >= ZS_FLOW_INDIRECT_JUMP)
        walker->landing = ZS_LANDED;
    return flow == ZS_FLOW_RETURN || flow == ZS_FLOW_INDIRECT_JUMP ? land(walker, id)
                                                                   : follow_flow(walker, id);
}

/* Brings the stack up to date for the arrival of control at `id`. */
static inline int arrive(struct zs_walker *walker, uint32_t id)
{
    if (walker->is_usual && !walker->steps[walker->previous].is_injected)
        return follow_flow(walker, id);
    int status = arrive_unusually(walker, id);
    walker->is_usual = walker->landing == ZS_LANDED && walker->slots.count;
    return status;
}

static int take_marker(struct zs_walker *walker, const struct zs_run *run)
{
    if (run->marker == ZS_MARKER_SIGNAL) {
        struct zs_interruption interruption = {(uint32_t)walker->slots.count, walker->previous,
                                               walker->signal, walker->landing};
        if (!zs_vec_push(&walker->interruptions, interruption))
            return zs_fail_memory(walker->error);
        walker->signal = run->argument;
        walker->landing = ZS_LANDED;
    } else if (run->marker == ZS_MARKER_SIGRETURN) {
        end_handler(walker);
    } else {
        bool returned = run->marker == ZS_MARKER_LEAVE && walker->previous != ZS_NO_INSN &&
                        walker->recording->info->insns[walker->previous].flow == ZS_FLOW_RETURN;
        /* Frames that a switch has just brought back, and that never ran, were not unwound. */
        bool unwound = run->marker == ZS_MARKER_LEAVE && walker->previous != ZS_NO_INSN;
        enum zs_leaving otherwise = unwound ? ZS_LEAVE_UNWOUND : ZS_LEAVE_UNFINISHED;
        zs_walker_pop_to(walker, 0, returned ? ZS_LEAVE_RETURNED : otherwise);
        walker->previous = ZS_NO_INSN;
        walker->landing = ZS_LANDED;
    }
    return ZS_OK;
}

int zs_walker_open(const struct zs_stacks *stacks, struct zs_cursor *cursor,
                   const struct zs_stack_visitor *visitor, struct zs_walker **result,
                   struct zs_error *error)
{
    uint64_t wanted = zs_cursor_wanted_events(cursor);
    ZS_TRY(zs_cursor_add_events(cursor, ZS_EVENT_BIT(ZS_EVENT_STACK), error));
    size_t size = stacks->function_count * sizeof *stacks->functions;
    struct zs_walker *walker = malloc(sizeof *walker);
    struct zs_function_state *functions = walker ? malloc(size) : NULL;
    if (!functions) {
        free(walker);
        return zs_fail_memory(error);
    }
    *walker = (struct zs_walker){.recording = stacks->recording,
                                 .steps = stacks->steps,
                                 .functions = memcpy(functions, stacks->functions, size),
                                 .visitor = *visitor,
                                 .cursor = cursor,
                                 .error = error,
                                 .previous = ZS_NO_INSN,
                                 .stacks = stacks,
                                 .context = zs_cursor_thread(cursor),
                                 .hides_switches = !(wanted & ZS_EVENT_BIT(ZS_EVENT_STACK))};
    *result = walker;
    return ZS_OK;
}

void zs_walker_close(struct zs_walker *walker)
{
    if (!walker)
        return;
    zs_vec_free(&walker->slots);
    zs_vec_free(&walker->interruptions);
    free(walker->functions);
    free(walker);
}

/* Returns 1 with the cursor's next run in `rest`, 0 at the end, or a status. */
static inline int next_run(struct zs_walker *walker)
{
    struct zs_run *run = &walker->rest;
    for (;;) {
        int more = zs_cursor_next(walker->cursor, run, walker->error);
        if (more <= 0 || run->count || run->marker != ZS_MARKER_EVENT ||
            run->argument != ZS_EVENT_STACK)
            return more;
        walker->position = run->position;
        walker->is_usual = false;
        walker->verdict = zs_walker_switch(walker);
        if (walker->verdict != ZS_OK)
            return 0;
        if (!walker->hides_switches)
            return 1;
    }
}

/* Returns as next_run() does. A marker or an event leaves `rest` empty. */
static inline int refill(struct zs_walker *walker)
{
    const struct zs_run *run = &walker->rest;
    int more = next_run(walker);
    if (more <= 0)
        return more;
    walker->position = run->position;
    if (run->count || run->marker == ZS_MARKER_EVENT)
        return 1;
    walker->is_usual = false;
    walker->verdict = take_marker(walker, run);
    return walker->verdict == ZS_OK;
}

static inline __attribute__((always_inline)) int next_stretch(struct zs_walker *walker,
                                                              struct zs_run *run, bool *more)
{
    struct zs_run *rest = &walker->rest;
    if (!rest->count) {
        int status = refill(walker);
        if (status <= 0) {
            *more = false;
            return status ? status : walker->verdict;
        }
        if (!rest->count) {
            *run = *rest;
            return ZS_OK;
        }
    }
    uint32_t first = rest->first, count = ZS_MIN(rest->count, walker->steps[first].stretch);
    *run = (struct zs_run){.position = walker->position, .first = first, .count = count};
    int status = arrive(walker, first);
    rest->first = first + count;
    rest->count -= count;
    walker->previous = first + count - 1;
    walker->position += count;
    return status;
}

int zs_walker_next(struct zs_walker *walker, struct zs_run *run)
{
    bool more = true;
    ZS_TRY(next_stretch(walker, run, &more));
    return more;
}

static int walk(struct zs_walker *walker, uint64_t instructions)
{
    const struct zs_stack_visitor *visitor = &walker->visitor;
    struct zs_run run;
    bool more = true;
    for (uint64_t runs = 1;; runs++) {
        int status = next_stretch(walker, &run, &more);
        if (status == ZS_OK && more && visitor->run)
            status = visitor->run(visitor->context, &run, walker->cursor);
        if (status != ZS_OK)
            return status;
        if (!more)
            break;
        if (runs % RUNS_BETWEEN_UPDATES == 0 && visitor->progress.update)
            visitor->progress.update(visitor->progress.context, run.position, instructions);
    }
    zs_walker_pop_to(walker, 0, ZS_LEAVE_UNFINISHED);
    return ZS_OK;
}

int zs_stacks_walk(struct zs_stacks *stacks, uint32_t thread, uint64_t last,
                   const struct zs_stack_visitor *visitor, struct zs_error *error)
{
    return zs_stacks_walk_events(stacks, thread, last, 0, visitor, error);
}

int zs_stacks_walk_events(struct zs_stacks *stacks, uint32_t thread, uint64_t last, uint64_t kinds,
                          const struct zs_stack_visitor *visitor, struct zs_error *error)
{
    struct zs_cursor *cursor;
    struct zs_walker *walker = NULL;
    ZS_TRY(zs_recording_cursor(stacks->recording, thread, last, &cursor, error));
    int status = zs_cursor_add_events(cursor, kinds, error);
    if (status == ZS_OK)
        status = zs_walker_open(stacks, cursor, visitor, &walker, error);
    if (status == ZS_OK)
        status = walk(walker, stacks->recording->info->threads[thread].instructions);
    zs_walker_close(walker);
    zs_cursor_close(cursor);
    return status;
}
