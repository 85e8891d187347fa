#include "analysis/stacks.h"

#include <string.h>

#include "base/util.h"
#include "code/names.h"

enum { RUNS_BETWEEN_UPDATES = 1 << 20 };

struct function_state {
    uint32_t owner;  /* itself, or the function whose cold part it is */
    uint32_t newest; /* 1 + the index of its newest frame, or 0 */
    uint32_t armed;  /* how many of its frames have called setjmp */
    bool is_glue, is_setjmp, is_made_up, switches_stack;
};

/* What the walk needs of an instruction, in one place because it is read for every run. */
struct step {
    uint32_t function; /* the owner */
    uint8_t stretch;   /* how many instructions from here leave the stack as it is */
    uint8_t flow;
    bool is_entry;
};

struct slot {
    struct zs_frame frame;
    uint64_t return_address;
    uint32_t base;  /* the index of the frame whose tail calls led here; else its own */
    uint32_t older; /* `newest` of its function before it was entered */
    bool is_glue;   /* a call on its way through a PLT stub, of which the visitor knows nothing */
    bool armed;
};

struct interruption {
    uint32_t frame, previous;
    uint8_t signal; /* another, whose handler had not yet started */
};

struct zs_stacks {
    const struct zs_recording *recording;
    struct function_state *functions; /* as they are with no frame */
    uint32_t function_count;
    struct step *steps; /* by id */
};

struct zs_walker {
    const struct zs_recording *recording;
    const struct step *steps;
    struct function_state *functions;

    struct zs_stack_visitor visitor;
    struct zs_cursor *cursor;
    struct zs_run rest; /* of the cursor's latest run */
    struct zs_error *error;
    ZS_VEC(struct slot) slots;
    ZS_VEC(struct interruption) interruptions;
    uint64_t position;
    uint32_t previous; /* the instruction that ran last, or ZS_NO_INSN */
    uint8_t signal;    /* whose handler starts at the next instruction, or 0 */
};

static void join_cold_parts(struct zs_stacks *stacks, uint32_t count)
{
    const struct zs_program *program = stacks->recording->program;
    for (uint32_t part = 0; part < count; part++) {
        const struct zs_function *cold = zs_program_function(program, part);
        if (!zs_name_is_cold_part(cold->symbol))
            continue;
        size_t length = (size_t)(strstr(cold->symbol, ".cold") - cold->symbol);
        for (uint32_t whole = 0; whole < count; whole++) {
            const struct zs_function *hot = zs_program_function(program, whole);
            if (hot->module == cold->module && strncmp(hot->symbol, cold->symbol, length) == 0 &&
                !hot->symbol[length])
                stacks->functions[part].owner = whole;
        }
    }
}

static bool is_glue(const char *name)
{
    static const char *const prefixes[] = {"_dl_runtime_resolve", "__x86_indirect_thunk",
                                           "__x86_return_thunk", "__llvm_retpoline"};
    for (size_t i = 0; i < ZS_COUNT(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return zs_name_is_plt_stub(name);
}

static void describe_functions(struct zs_stacks *stacks, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const char *name = zs_program_function(stacks->recording->program, i)->symbol;
        stacks->functions[i] = (struct function_state){
            .owner = i,
            .is_glue = is_glue(name),
            .is_setjmp = strstr(name, "setjmp"),
            .is_made_up = zs_name_is_made_up(name),
        };
    }
    join_cold_parts(stacks, count);
}

static void describe_steps(struct zs_stacks *stacks)
{
    const struct zs_recording *recording = stacks->recording;
    const struct zs_trace_info *info = recording->info;
    for (uint32_t id = info->insn_count; id-- > 0;) {
        struct step *step = &stacks->steps[id];
        step->function = stacks->functions[recording->functions[id]].owner;
        step->flow = info->insns[id].flow;
        const struct zs_function *function =
            zs_program_function(recording->program, step->function);
        step->is_entry = function->size && function->address == zs_recording_address(recording, id);
        bool ends = id + 1 == info->insn_count || info->insns[id + 1].first == id + 1 ||
                    zs_flow_is_call(step->flow) || step->flow == ZS_FLOW_RETURN ||
                    step[1].function != step->function;
        step->stretch = ends ? 1 : (uint8_t)(step[1].stretch + 1);
        if (zs_disasm_switches_stack(zs_trace_insn_bytes(info, id), info->insns[id].length))
            stacks->functions[step->function].switches_stack = true;
    }
}

struct zs_stacks *zs_stacks_new(const struct zs_recording *recording)
{
    struct zs_stacks *stacks = calloc(1, sizeof *stacks);
    if (!stacks)
        return NULL;
    uint32_t count = zs_program_function_count(recording->program);
    stacks->recording = recording;
    stacks->function_count = count;
    stacks->functions = calloc(count, sizeof *stacks->functions);
    stacks->steps = calloc((size_t)recording->info->insn_count + 1, sizeof *stacks->steps);
    if (!stacks->functions || !stacks->steps) {
        zs_stacks_free(stacks);
        return NULL;
    }
    describe_functions(stacks, count);
    describe_steps(stacks);
    return stacks;
}

void zs_stacks_free(struct zs_stacks *stacks)
{
    if (!stacks)
        return;
    free(stacks->functions);
    free(stacks->steps);
    free(stacks);
}

static struct slot *top(const struct zs_walker *walker)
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

static int push(struct zs_walker *walker, struct zs_frame frame, uint64_t return_address)
{
    struct function_state *function = &walker->functions[frame.function];
    uint32_t index = (uint32_t)walker->slots.count;
    frame.entered = walker->position;
    if (function->is_setjmp && index && !top(walker)->armed) {
        top(walker)->armed = true;
        walker->functions[top(walker)->frame.function].armed++;
    }
    struct slot slot = {
        .frame = frame,
        .return_address = return_address,
        .base = frame.kind == ZS_CALL_TAIL && index ? top(walker)->base : index,
        .older = function->newest,
        .is_glue = function->is_glue && index,
    };
    if (index == UINT32_MAX - 1 || !zs_vec_push(&walker->slots, slot))
        return zs_fail_memory(walker->error);
    function->newest = index + 1;
    if (slot.is_glue || !walker->visitor.enter)
        return ZS_OK;
    return walker->visitor.enter(walker->visitor.context, &top(walker)->frame);
}

static void pop_to(struct zs_walker *walker, size_t depth, enum zs_leaving how)
{
    for (; walker->slots.count > depth; walker->slots.count--) {
        const struct slot *slot = top(walker);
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

static int enter(struct zs_walker *walker, uint32_t id, enum zs_call_kind kind,
                 uint64_t return_address)
{
    struct zs_frame frame = {
        .function = function_of(walker, id), .site = walker->previous, .kind = (uint8_t)kind};
    return push(walker, frame, return_address);
}

/* Of several frames of one function, longjmp goes to one that called setjmp. */
static void unwind_into(struct zs_walker *walker, const struct function_state *function)
{
    uint32_t depth = function->newest;
    while (function->armed && !walker->slots.items[depth - 1].armed)
        depth = walker->slots.items[depth - 1].older;
    pop_to(walker, depth, ZS_LEAVE_UNWOUND);
}

/* The frame on top gives way to `id`, as if that had been called in its place. */
static int replace_top(struct zs_walker *walker, uint32_t id)
{
    struct slot slot = *top(walker);
    pop_to(walker, walker->slots.count - 1, ZS_LEAVE_RETURNED);
    slot.frame.function = function_of(walker, id);
    return push(walker, slot.frame, slot.return_address);
}

static int jump(struct zs_walker *walker, uint32_t id)
{
    const struct slot *from = top(walker);
    const struct step *source = &walker->steps[walker->previous];
    const struct function_state *function = &walker->functions[function_of(walker, id)];
    if (from->frame.function == function_of(walker, id))
        return ZS_OK;
    if (from->is_glue)
        return replace_top(walker, id);
    /* Functions that jump to each other for ever, as an interpreter's do, use no stack. */
    if (function->newest > from->base) {
        pop_to(walker, function->newest, ZS_LEAVE_RETURNED);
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
    return enter(walker, id, ZS_CALL_TAIL, from->return_address);
}

static int call(struct zs_walker *walker, uint32_t id)
{
    /* A call into the middle of the same function reads the program counter, or is a retpoline. */
    if (top(walker)->frame.function == function_of(walker, id) && !is_entry(walker, id))
        return ZS_OK;
    const struct zs_trace_insn *site = &walker->recording->info->insns[walker->previous];
    return enter(walker, id, ZS_CALL_PLAIN, site->address + site->length);
}

static int return_to(struct zs_walker *walker, uint32_t id)
{
    const struct slot *from = top(walker);
    const struct function_state *function = &walker->functions[function_of(walker, id)];
    if (from->return_address == walker->recording->info->insns[id].address && from->base) {
        pop_to(walker, from->base, ZS_LEAVE_RETURNED);
        return ZS_OK;
    }
    /* A handler returns to the code that asks the kernel to resume. */
    if (walker->slots.items[from->base].frame.kind == ZS_CALL_SIGNAL &&
        (is_entry(walker, id) || !function->newest)) {
        pop_to(walker, from->base + 1, ZS_LEAVE_RETURNED);
        return ZS_OK;
    }
    if (is_entry(walker, id))
        return jump(walker, id);
    if (function->newest) {
        pop_to(walker, function->newest, ZS_LEAVE_UNWOUND);
        return ZS_OK;
    }
    pop_to(walker, from->base, ZS_LEAVE_RETURNED);
    return enter(walker, id, ZS_CALL_RESUMED, 0);
}

static int begin_handler(struct zs_walker *walker, uint32_t id)
{
    struct zs_frame frame = {.function = function_of(walker, id),
                             .site = walker->previous,
                             .kind = ZS_CALL_SIGNAL,
                             .signal = walker->signal};
    walker->signal = 0;
    return push(walker, frame, 0);
}

static void end_handler(struct zs_walker *walker)
{
    struct interruption interruption = {.previous = ZS_NO_INSN};
    if (walker->interruptions.count)
        interruption = walker->interruptions.items[--walker->interruptions.count];
    pop_to(walker, interruption.frame, ZS_LEAVE_RETURNED);
    walker->signal = interruption.signal;
    walker->previous = interruption.previous;
}

/* Brings the stack up to date for the arrival of control at `id`. */
static int arrive(struct zs_walker *walker, uint32_t id)
{
    if (walker->signal)
        return begin_handler(walker, id);
    if (walker->previous == ZS_NO_INSN || !walker->slots.count)
        return enter(walker, id, is_entry(walker, id) ? ZS_CALL_PLAIN : ZS_CALL_RESUMED, 0);
    uint8_t flow = walker->steps[walker->previous].flow;
    if (zs_flow_is_call(flow))
        return call(walker, id);
    if (flow == ZS_FLOW_RETURN)
        return return_to(walker, id);
    return function_of(walker, id) == function_of(walker, walker->previous) ? ZS_OK
                                                                            : jump(walker, id);
}

static int take_marker(struct zs_walker *walker, const struct zs_run *run)
{
    if (run->marker == ZS_MARKER_SIGNAL) {
        struct interruption interruption = {(uint32_t)walker->slots.count, walker->previous,
                                            walker->signal};
        if (!zs_vec_push(&walker->interruptions, interruption))
            return zs_fail_memory(walker->error);
        walker->signal = run->argument;
    } else if (run->marker == ZS_MARKER_SIGRETURN) {
        end_handler(walker);
    } else {
        bool returned = run->marker == ZS_MARKER_LEAVE && walker->previous != ZS_NO_INSN &&
                        walker->recording->info->insns[walker->previous].flow == ZS_FLOW_RETURN;
        enum zs_leaving otherwise =
            run->marker == ZS_MARKER_LEAVE ? ZS_LEAVE_UNWOUND : ZS_LEAVE_UNFINISHED;
        pop_to(walker, 0, returned ? ZS_LEAVE_RETURNED : otherwise);
        walker->previous = ZS_NO_INSN;
    }
    return ZS_OK;
}

int zs_walker_open(const struct zs_stacks *stacks, struct zs_cursor *cursor,
                   const struct zs_stack_visitor *visitor, struct zs_walker **result,
                   struct zs_error *error)
{
    size_t size = stacks->function_count * sizeof *stacks->functions;
    struct zs_walker *walker = malloc(sizeof *walker);
    struct function_state *functions = walker ? malloc(size) : NULL;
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
                                 .previous = ZS_NO_INSN};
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

static inline int next_stretch(struct zs_walker *walker, struct zs_run *run, bool *more)
{
    struct zs_run *rest = &walker->rest;
    if (!rest->count) {
        int status = zs_cursor_next(walker->cursor, rest, walker->error);
        *more = status > 0;
        if (!*more)
            return status;
    }
    *run = *rest;
    walker->position = run->position;
    if (!run->count)
        return run->marker == ZS_MARKER_EVENT ? ZS_OK : take_marker(walker, run);
    run->count = ZS_MIN(rest->count, walker->steps[run->first].stretch);
    int status = arrive(walker, run->first);
    rest->first += run->count;
    rest->count -= run->count;
    walker->previous = rest->first - 1;
    walker->position = rest->position += run->count;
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
    pop_to(walker, 0, ZS_LEAVE_UNFINISHED);
    return ZS_OK;
}

int zs_stacks_walk(struct zs_stacks *stacks, uint32_t thread, uint64_t last,
                   const struct zs_stack_visitor *visitor, struct zs_error *error)
{
    struct zs_cursor *cursor;
    struct zs_walker *walker = NULL;
    ZS_TRY(zs_recording_cursor(stacks->recording, thread, last, &cursor, error));
    int status = zs_walker_open(stacks, cursor, visitor, &walker, error);
    if (status == ZS_OK)
        status = walk(walker, stacks->recording->info->threads[thread].instructions);
    zs_walker_close(walker);
    zs_cursor_close(cursor);
    return status;
}
