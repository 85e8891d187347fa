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
    struct function_state *functions;
    struct step *steps; /* by id */

    const struct zs_stack_visitor *visitor;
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
    zs_vec_free(&stacks->slots);
    zs_vec_free(&stacks->interruptions);
    free(stacks->functions);
    free(stacks->steps);
    free(stacks);
}

static struct slot *top(const struct zs_stacks *stacks)
{
    return &stacks->slots.items[stacks->slots.count - 1];
}

static uint32_t function_of(const struct zs_stacks *stacks, uint32_t id)
{
    return stacks->steps[id].function;
}

static bool is_entry(const struct zs_stacks *stacks, uint32_t id)
{
    return stacks->steps[id].is_entry;
}

static int push(struct zs_stacks *stacks, struct zs_frame frame, uint64_t return_address)
{
    struct function_state *function = &stacks->functions[frame.function];
    uint32_t index = (uint32_t)stacks->slots.count;
    frame.entered = stacks->position;
    if (function->is_setjmp && index && !top(stacks)->armed) {
        top(stacks)->armed = true;
        stacks->functions[top(stacks)->frame.function].armed++;
    }
    struct slot slot = {
        .frame = frame,
        .return_address = return_address,
        .base = frame.kind == ZS_CALL_TAIL && index ? top(stacks)->base : index,
        .older = function->newest,
        .is_glue = function->is_glue && index,
    };
    if (index == UINT32_MAX - 1 || !zs_vec_push(&stacks->slots, slot))
        return zs_fail_memory(stacks->error);
    function->newest = index + 1;
    if (slot.is_glue || !stacks->visitor->enter)
        return ZS_OK;
    return stacks->visitor->enter(stacks->visitor->context, &top(stacks)->frame);
}

static void pop_to(struct zs_stacks *stacks, size_t depth, enum zs_leaving how)
{
    for (; stacks->slots.count > depth; stacks->slots.count--) {
        const struct slot *slot = top(stacks);
        stacks->functions[slot->frame.function].newest = slot->older;
        stacks->functions[slot->frame.function].armed -= slot->armed;
        if (!slot->is_glue && stacks->visitor->leave)
            stacks->visitor->leave(stacks->visitor->context, &slot->frame, stacks->position, how);
    }
    /* A handler that was left by a jump will never return. */
    while (how != ZS_LEAVE_RETURNED && stacks->interruptions.count &&
           stacks->interruptions.items[stacks->interruptions.count - 1].frame >= depth)
        stacks->interruptions.count--;
}

static int enter(struct zs_stacks *stacks, uint32_t id, enum zs_call_kind kind,
                 uint64_t return_address)
{
    struct zs_frame frame = {
        .function = function_of(stacks, id), .site = stacks->previous, .kind = (uint8_t)kind};
    return push(stacks, frame, return_address);
}

/* Of several frames of one function, longjmp goes to one that called setjmp. */
static void unwind_into(struct zs_stacks *stacks, const struct function_state *function)
{
    uint32_t depth = function->newest;
    while (function->armed && !stacks->slots.items[depth - 1].armed)
        depth = stacks->slots.items[depth - 1].older;
    pop_to(stacks, depth, ZS_LEAVE_UNWOUND);
}

/* The frame on top gives way to `id`, as if that had been called in its place. */
static int replace_top(struct zs_stacks *stacks, uint32_t id)
{
    struct slot slot = *top(stacks);
    pop_to(stacks, stacks->slots.count - 1, ZS_LEAVE_RETURNED);
    slot.frame.function = function_of(stacks, id);
    return push(stacks, slot.frame, slot.return_address);
}

static int jump(struct zs_stacks *stacks, uint32_t id)
{
    const struct slot *from = top(stacks);
    const struct step *source = &stacks->steps[stacks->previous];
    const struct function_state *function = &stacks->functions[function_of(stacks, id)];
    if (from->frame.function == function_of(stacks, id))
        return ZS_OK;
    if (from->is_glue)
        return replace_top(stacks, id);
    /* Functions that jump to each other for ever, as an interpreter's do, use no stack. */
    if (function->newest > from->base) {
        pop_to(stacks, function->newest, ZS_LEAVE_RETURNED);
        return is_entry(stacks, id) ? replace_top(stacks, id) : ZS_OK;
    }
    if (function->newest && !is_entry(stacks, id) && source->flow == ZS_FLOW_INDIRECT_JUMP &&
        stacks->functions[source->function].switches_stack) {
        unwind_into(stacks, function);
        return ZS_OK;
    }
    /* In a stripped file, only the way in shows that this is a cold part. */
    if (function->is_made_up && (!is_entry(stacks, id) || source->flow == ZS_FLOW_CONDITIONAL))
        return ZS_OK;
    return enter(stacks, id, ZS_CALL_TAIL, from->return_address);
}

static int call(struct zs_stacks *stacks, uint32_t id)
{
    /* A call into the middle of the same function reads the program counter, or is a retpoline. */
    if (top(stacks)->frame.function == function_of(stacks, id) && !is_entry(stacks, id))
        return ZS_OK;
    const struct zs_trace_insn *site = &stacks->recording->info->insns[stacks->previous];
    return enter(stacks, id, ZS_CALL_PLAIN, site->address + site->length);
}

static int return_to(struct zs_stacks *stacks, uint32_t id)
{
    const struct slot *from = top(stacks);
    const struct function_state *function = &stacks->functions[function_of(stacks, id)];
    if (from->return_address == stacks->recording->info->insns[id].address && from->base) {
        pop_to(stacks, from->base, ZS_LEAVE_RETURNED);
        return ZS_OK;
    }
    /* A handler returns to the code that asks the kernel to resume. */
    if (stacks->slots.items[from->base].frame.kind == ZS_CALL_SIGNAL &&
        (is_entry(stacks, id) || !function->newest)) {
        pop_to(stacks, from->base + 1, ZS_LEAVE_RETURNED);
        return ZS_OK;
    }
    if (is_entry(stacks, id))
        return jump(stacks, id);
    if (function->newest) {
        pop_to(stacks, function->newest, ZS_LEAVE_UNWOUND);
        return ZS_OK;
    }
    pop_to(stacks, from->base, ZS_LEAVE_RETURNED);
    return enter(stacks, id, ZS_CALL_RESUMED, 0);
}

static int begin_handler(struct zs_stacks *stacks, uint32_t id)
{
    struct zs_frame frame = {.function = function_of(stacks, id),
                             .site = stacks->previous,
                             .kind = ZS_CALL_SIGNAL,
                             .signal = stacks->signal};
    stacks->signal = 0;
    return push(stacks, frame, 0);
}

static void end_handler(struct zs_stacks *stacks)
{
    struct interruption interruption = {.previous = ZS_NO_INSN};
    if (stacks->interruptions.count)
        interruption = stacks->interruptions.items[--stacks->interruptions.count];
    pop_to(stacks, interruption.frame, ZS_LEAVE_RETURNED);
    stacks->signal = interruption.signal;
    stacks->previous = interruption.previous;
}

/* Brings the stack up to date for the arrival of control at `id`. */
static int arrive(struct zs_stacks *stacks, uint32_t id)
{
    if (stacks->signal)
        return begin_handler(stacks, id);
    if (stacks->previous == ZS_NO_INSN || !stacks->slots.count)
        return enter(stacks, id, is_entry(stacks, id) ? ZS_CALL_PLAIN : ZS_CALL_RESUMED, 0);
    uint8_t flow = stacks->steps[stacks->previous].flow;
    if (zs_flow_is_call(flow))
        return call(stacks, id);
    if (flow == ZS_FLOW_RETURN)
        return return_to(stacks, id);
    return function_of(stacks, id) == function_of(stacks, stacks->previous) ? ZS_OK
                                                                            : jump(stacks, id);
}

static int take_marker(struct zs_stacks *stacks, const struct zs_run *run)
{
    if (run->marker == ZS_MARKER_SIGNAL) {
        struct interruption interruption = {(uint32_t)stacks->slots.count, stacks->previous,
                                            stacks->signal};
        if (!zs_vec_push(&stacks->interruptions, interruption))
            return zs_fail_memory(stacks->error);
        stacks->signal = run->argument;
    } else if (run->marker == ZS_MARKER_SIGRETURN) {
        end_handler(stacks);
    } else {
        bool returned = run->marker == ZS_MARKER_LEAVE && stacks->previous != ZS_NO_INSN &&
                        stacks->recording->info->insns[stacks->previous].flow == ZS_FLOW_RETURN;
        enum zs_leaving otherwise =
            run->marker == ZS_MARKER_LEAVE ? ZS_LEAVE_UNWOUND : ZS_LEAVE_UNFINISHED;
        pop_to(stacks, 0, returned ? ZS_LEAVE_RETURNED : otherwise);
        stacks->previous = ZS_NO_INSN;
    }
    return ZS_OK;
}

/* Uses up `run`, a stretch at a time. */
static int take_run(struct zs_stacks *stacks, struct zs_run *run, const struct zs_cursor *cursor)
{
    const struct zs_stack_visitor *visitor = stacks->visitor;
    stacks->position = run->position;
    if (!run->count) {
        ZS_TRY(take_marker(stacks, run));
        return visitor->run ? visitor->run(visitor->context, run, cursor) : ZS_OK;
    }
    for (uint32_t left = run->count; left; left -= run->count) {
        run->count = ZS_MIN(left, stacks->steps[run->first].stretch);
        int status = arrive(stacks, run->first);
        if (status == ZS_OK && visitor->run)
            status = visitor->run(visitor->context, run, cursor);
        if (status != ZS_OK)
            return status;
        run->first += run->count;
        stacks->previous = run->first - 1;
        stacks->position = run->position += run->count;
    }
    return ZS_OK;
}

int zs_stacks_walk(struct zs_stacks *stacks, uint32_t thread, uint64_t last,
                   const struct zs_stack_visitor *visitor, struct zs_error *error)
{
    static const struct zs_stack_visitor nobody = {0};
    struct zs_cursor *cursor;
    ZS_TRY(zs_recording_cursor(stacks->recording, thread, last, &cursor, error));
    stacks->visitor = visitor;
    stacks->error = error;
    stacks->previous = ZS_NO_INSN;
    stacks->signal = 0;
    struct zs_run run;
    int status;
    for (uint64_t runs = 1; (status = zs_cursor_next(cursor, &run, error)) > 0; runs++) {
        if ((status = take_run(stacks, &run, cursor)) != ZS_OK)
            break;
        if (runs % RUNS_BETWEEN_UPDATES == 0 && visitor->progress.update)
            visitor->progress.update(visitor->progress.context, run.position,
                                     stacks->recording->info->threads[thread].instructions);
    }
    zs_cursor_close(cursor);
    if (status != ZS_OK)
        stacks->visitor = &nobody;
    pop_to(stacks, 0, ZS_LEAVE_UNFINISHED);
    return status;
}
