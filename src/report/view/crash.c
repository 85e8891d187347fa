/* The signal that killed a program, where, and how it came there. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analysis/crash.h"
#include "base/util.h"
#include "code/disasm.h"
#include "code/names.h"
#include "report/view/history.h"
#include "report/view/views.h"
#include "report/view/wording.h"

enum { ROWS_FOR_PEOPLE = 24, ROWS_FOR_MACHINES = 1000, REGISTERS_IN_A_LINE = 3, TEXT_SIZE = 512 };

/* In instructions: about a minute's work. */
#define LONGEST_UNASKED_REPLAY UINT64_C(4000000000)

struct scene {
    const struct zs_recording *recording;
    struct zs_program *program;
    struct zs_result *result;
    struct zs_trace_crash crash;
    struct zs_fault fault;
    struct zs_crash_story story;
    struct zs_pointer_history pointer;
    bool has_pointer;
    uint32_t module; /* of the instruction that did not retire */
    uint64_t address;
};

static const char *cause_of(const struct zs_trace_crash *crash)
{
    static const struct {
        int signal, code;
        const char *text;
    } causes[] = {
        {SIGSEGV, SEGV_MAPERR, "the address is not mapped"},
        {SIGSEGV, SEGV_ACCERR, "the mapping forbids the access"},
        {SIGSEGV, SI_KERNEL, "a non-canonical or misaligned address, or a privileged instruction"},
        {SIGBUS, BUS_ADRALN, "a misaligned address"},
        {SIGBUS, BUS_ADRERR, "an address past the end of a mapped file"},
        {SIGBUS, SI_KERNEL, "a non-canonical stack address"},
        {SIGFPE, FPE_INTDIV, "integer division by zero, or its overflow"},
        {SIGILL, ILL_ILLOPN, "an invalid instruction"},
        {SIGTRAP, SI_KERNEL, "a breakpoint instruction"},
    };
    for (size_t i = 0; i < ZS_COUNT(causes); i++)
        if (causes[i].signal == crash->signal && causes[i].code == crash->code)
            return causes[i].text;
    if (crash->has_registers && crash->code == SI_TKILL)
        return "sent by raise(), abort() or pthread_kill()";
    if (crash->signal == SIGPIPE)
        return "a write to a pipe with no reader";
    return NULL;
}

static void locate(struct scene *scene)
{
    const struct zs_trace_info *info = scene->recording->info;
    scene->address = scene->crash.rip;
    if (!scene->crash.has_registers || scene->crash.module >= info->module_count)
        return;
    scene->module = scene->recording->modules[scene->crash.module];
    scene->address -= scene->crash.bias;
}

static const char *faulting_instruction(const struct scene *scene, char text[ZS_DISASM_SIZE])
{
    size_t size;
    const uint8_t *bytes = zs_crash_code(scene->recording, &scene->crash, &size);
    return bytes && zs_disasm(bytes, size, scene->address, text) ? text : NULL;
}

static void show_known(struct zs_result *result, const char *key, const char *text)
{
    zs_result_fact(result, key, text && *text ? NULL : ZS_HIDDEN, zs_text(text));
}

static void show_place(const struct scene *scene)
{
    struct zs_result *result = scene->result;
    struct zs_source_frame frame =
        zs_program_line_at(scene->program, scene->module, scene->address);
    char text[ZS_DISASM_SIZE];
    zs_result_fact(result, "function", NULL,
                   zs_text(zs_program_spell(scene->program, frame.function)));
    zs_result_fact(result, "module", NULL,
                   zs_text(zs_program_module(scene->program, scene->module)->name));
    zs_result_fact(result, "address", NULL, zs_address(scene->address));
    show_known(result, "instruction", faulting_instruction(scene, text));
    show_known(result, "place", zs_program_place(scene->program, &frame));
    zs_result_fact(result, "file", ZS_HIDDEN, zs_text(frame.file));
    zs_result_fact(result, "line", ZS_HIDDEN, frame.file ? zs_integer(frame.line) : zs_null());
    show_known(result, "source", zs_program_statement(scene->program, scene->module, &frame));
}

static void show_signal(const struct scene *scene, const char *label)
{
    struct zs_result *result = scene->result;
    const struct zs_trace_crash *crash = &scene->crash;
    char name[ZS_SIGNAL_NAME_SIZE];
    zs_result_fact(result, "signal", ZS_HIDDEN, zs_integer(crash->signal));
    zs_result_fact(result, "signal_name", label,
                   zs_toned(ZS_TONE_BAD, zs_text(zs_signal_name(crash->signal, name))));
    show_known(result, "cause", cause_of(crash));
    zs_result_fact(result, "fault_address", crash->has_fault_address ? NULL : ZS_HIDDEN,
                   crash->has_fault_address ? zs_address(crash->fault_address) : zs_null());
    zs_result_fact(result, "thread", NULL, zs_integer(crash->thread));
}

static void show_death(const struct scene *scene)
{
    const struct zs_trace_info *info = scene->recording->info;
    char command[ZS_COMMAND_TEXT_SIZE];
    show_known(scene->result, "command",
               info->command[0] ? zs_command_text(info->command, command) : NULL);
    zs_result_fact(scene->result, "instructions", NULL, zs_count(info->instructions));
    show_signal(scene, "killed by");
}

static void show_handled_fault(const struct scene *scene)
{
    struct scene earlier = {.recording = scene->recording,
                            .program = scene->program,
                            .result = scene->result,
                            .crash = scene->fault.signal};
    locate(&earlier);
    zs_result_object(scene->result, "handled_fault", "It died in the handler of this fault");
    show_signal(&earlier, "signal");
    zs_result_fact(scene->result, "position", NULL, zs_integer((int64_t)scene->fault.position));
    show_place(&earlier);
    zs_result_close(scene->result);
}

static void show_registers(const struct scene *scene)
{
    static const char *const names[] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp",
                                        "rsi", "rdi", "r8",  "r9",  "r10", "r11",
                                        "r12", "r13", "r14", "r15", "rip", "rflags"};
    uint64_t values[ZS_COUNT(names)];
    memcpy(values, scene->crash.gprs, sizeof scene->crash.gprs);
    values[ZS_R15 + 1] = scene->crash.rip;
    values[ZS_R15 + 2] = scene->crash.rflags;
    zs_result_object(scene->result, "registers", ZS_HIDDEN);
    for (size_t i = 0; i < ZS_COUNT(names); i++)
        zs_result_fact(scene->result, names[i], NULL, zs_address(values[i]));
    zs_result_close(scene->result);
    zs_result_line(scene->result, ZS_TONE_PLAIN, "%s", "");
    zs_result_line(scene->result, ZS_TONE_STRONG, "Registers");
    char line[TEXT_SIZE];
    for (size_t i = 0, used = 0; i < ZS_COUNT(names); i++) {
        used += (size_t)snprintf(line + used, sizeof line - used, "%s%-6s 0x%016" PRIx64,
                                 used ? "   " : "  ", names[i], values[i]);
        if ((i + 1) % REGISTERS_IN_A_LINE == 0) {
            zs_result_line(scene->result, ZS_TONE_PLAIN, "%s", line);
            used = 0;
        }
    }
}

/* The stack and the path have the same shape. */
static const struct zs_column columns[] = {
    {"repeats", ZS_HIDDEN}, {"period", ZS_HIDDEN}, {NULL, "times"},   {"module", ZS_HIDDEN},
    {.key = "address"},     {.key = "function"},   {NULL, "line"},    {"file", ZS_HIDDEN},
    {"line", ZS_HIDDEN},    {.key = "event"},      {.key = "source"},
};

static void show_row(const struct scene *scene, const struct zs_crash_step *step, uint32_t module,
                     uint64_t address, const struct zs_source_frame *frame, const char *event)
{
    char times[TEXT_SIZE] = "";
    if (step->repeats > 1)
        snprintf(times, sizeof times, "%s%s%s", step->period > 1 ? "| " : "",
                 step->starts_loop ? "x" : "",
                 step->starts_loop ? zs_spell(zs_count(step->repeats)) : "");
    const char *name = zs_program_module(scene->program, module)->name;
    const char *place = zs_program_place(scene->program, frame);
    const char *source = zs_program_statement(scene->program, module, frame);
    zs_result_row(scene->result, zs_count(step->repeats), zs_count(step->period), zs_text(times),
                  zs_text(name), zs_address(address),
                  zs_text(zs_program_spell(scene->program, frame->function)),
                  zs_text(place ? place : name), zs_text(frame->file),
                  place ? zs_integer(frame->line) : zs_null(), zs_text(event), zs_text(source));
}

static void show_frame(const struct scene *scene, struct zs_crash_step step, uint32_t module,
                       uint64_t address)
{
    static const char *const entries[] = {"", "tail call", "signal handler", ""};
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t count = zs_program_frames_at(scene->program, module, address, frames);
    for (size_t i = 0; i < count; i++) {
        show_row(scene, &step, module, address, &frames[i],
                 i + 1 < count ? "inlined" : entries[step.kind]);
        step.starts_loop = false;
    }
}

/* Whether the instruction that did not retire is a later one of the innermost frame, and not the
 * first of a call, a tail call or a wild jump. */
static bool is_in_last_frame(const struct scene *scene)
{
    const struct zs_recording *recording = scene->recording;
    const struct zs_crash_step *frame = scene->story.stack.all.items;
    return frame && frame->repeats == 1 &&
           !zs_flow_is_call(recording->info->insns[frame->id].flow) &&
           recording->functions[frame->id] ==
               zs_program_function_at(scene->program, scene->module, scene->address);
}

/* Every signal but SIGKILL leaves a record, unless the program had been let go. */
static bool came_after_trace(const struct scene *scene)
{
    return scene->recording->info->crash_count == 0 && scene->crash.signal != SIGKILL;
}

static void show_stack(const struct scene *scene)
{
    const struct zs_crash_steps *stack = &scene->story.stack;
    zs_result_aside(scene->result, "stack",
                    came_after_trace(scene) ? "Where the trace ends, innermost first"
                                            : "Call stack, innermost first",
                    columns, ZS_COUNT(columns));
    size_t next = 0;
    if (scene->crash.has_registers) {
        struct zs_crash_step step = {.period = 1, .repeats = 1};
        if (is_in_last_frame(scene))
            step = stack->all.items[next++];
        else if (stack->all.count &&
                 !zs_flow_is_call(scene->recording->info->insns[stack->all.items->id].flow) &&
                 scene->recording->info->insns[stack->all.items->id].flow != ZS_FLOW_RETURN)
            step.kind = ZS_CALL_TAIL;
        show_frame(scene, step, scene->module, scene->address);
    }
    for (; next < stack->all.count; next++) {
        uint32_t id = stack->all.items[next].id;
        show_frame(scene, stack->all.items[next], zs_recording_module(scene->recording, id),
                   zs_recording_address(scene->recording, id));
    }
    zs_result_close(scene->result);
    if (stack->has_more)
        zs_result_note(scene->result, "the stack is %s frames deep; --top N shows more of it",
                       zs_spell(zs_count(scene->story.depth)));
}

static const char *describe_step(const struct scene *scene, const struct zs_crash_step *step,
                                 bool is_last, char text[TEXT_SIZE])
{
    const struct zs_recording *recording = scene->recording;
    const struct zs_trace_insn *insn = &recording->info->insns[step->id];
    bool crashed_next = is_last && step->id == scene->story.last && scene->crash.has_registers;
    if (!zs_flow_is_branch(insn->flow))
        return insn->flow == ZS_FLOW_SYSCALL ? "system call"
               : is_last                     ? "last to run"
                                             : "interrupted";
    if (step->next == ZS_NO_INSN && !crashed_next)
        return "branch";
    uint64_t target = crashed_next ? scene->address : zs_recording_address(recording, step->next);
    uint32_t function = crashed_next
                            ? zs_program_function_at(scene->program, scene->module, scene->address)
                            : recording->functions[step->next];
    const struct zs_function *callee = zs_program_function(scene->program, function);
    bool is_entry = callee->size && callee->address == target;
    const char *verb = zs_flow_is_call(insn->flow)                         ? "call"
                       : insn->flow == ZS_FLOW_RETURN                      ? "return to"
                       : function == recording->functions[step->id]        ? NULL
                       : is_entry && !zs_name_is_cold_part(callee->symbol) ? "tail call"
                                                                           : "jump to";
    if (!verb && insn->flow == ZS_FLOW_CONDITIONAL)
        return target == zs_recording_address(recording, step->id) + insn->length ? "not taken"
                                                                                  : "taken";
    if (!verb)
        return "jump";
    if (callee->size)
        snprintf(text, TEXT_SIZE, "%s %s", verb, zs_program_name(scene->program, function));
    else
        snprintf(text, TEXT_SIZE, "%s 0x%" PRIx64, verb, target);
    return text;
}

static void show_path(const struct scene *scene)
{
    const struct zs_crash_steps *path = &scene->story.path;
    zs_result_table(scene->result, "path",
                    path->has_more ? "The last branches, oldest first"
                                   : "Every branch, oldest first",
                    columns, ZS_COUNT(columns));
    zs_vec_each (step, &path->all) {
        /* The row of the signal says where the last block ended. */
        if (scene->crash.has_registers && step->id == scene->story.last &&
            step->next == ZS_NO_INSN &&
            scene->recording->info->insns[step->id].flow == ZS_FLOW_NEXT)
            continue;
        char text[TEXT_SIZE];
        uint32_t module = zs_recording_module(scene->recording, step->id);
        uint64_t address = zs_recording_address(scene->recording, step->id);
        struct zs_source_frame frame = zs_program_line_at(scene->program, module, address);
        show_row(scene, step, module, address, &frame,
                 describe_step(scene, step, step + 1 == path->all.items + path->all.count, text));
    }
    if (scene->crash.has_registers) {
        char name[ZS_SIGNAL_NAME_SIZE];
        struct zs_source_frame frame =
            zs_program_line_at(scene->program, scene->module, scene->address);
        show_row(scene, &(struct zs_crash_step){.period = 1, .repeats = 1}, scene->module,
                 scene->address, &frame, zs_signal_name(scene->crash.signal, name));
    }
    zs_result_close(scene->result);
}

static int follow_pointer(struct scene *scene, const struct zs_query *query, struct zs_error *error)
{
    if (!scene->recording->info->memory)
        return ZS_OK;
    if (scene->recording->info->instructions > LONGEST_UNASKED_REPLAY) {
        zs_note(query->notes, "the trace is too long to replay unasked; --address crash finds who "
                              "wrote the faulting pointer");
        return ZS_OK;
    }
    int status =
        zs_pointer_history_build(scene->recording, query, &scene->fault, &scene->pointer, error);
    scene->has_pointer = status == ZS_OK;
    return status == ZS_ERR_NOT_FOUND ? ZS_OK : status;
}

static void suggest_views(const struct scene *scene, const struct zs_request *request)
{
    zs_result_line(request->result, ZS_TONE_STRONG, "Next");
    if (scene->pointer.history.rows.count)
        zs_pointer_history_suggest(request);
    zs_suggest_view(request, "summary", NULL, "the totals and the hottest functions");
}

int zs_view_crash(const struct zs_traces *traces, struct zs_request *request,
                  struct zs_error *error)
{
    struct scene scene = {
        .recording = traces->all, .program = traces->program, .result = request->result};
    ZS_TRY(zs_recording_find_crash(scene.recording, request->query.thread, &scene.crash, error));
    ZS_TRY(zs_recording_find_fault(scene.recording, &scene.crash, &scene.fault, error));
    locate(&scene);
    if (came_after_trace(&scene))
        zs_result_incomplete(scene.result, "the signal came after tracing had ended, so the stack "
                                           "and the branches are not those of the crash");
    ZS_TRY(zs_recording_check_function(scene.recording, error));
    size_t rows = request->top
                      ? request->top
                      : ZS_MIN(zs_request_row_limit(request, ROWS_FOR_PEOPLE), ROWS_FOR_MACHINES);
    int status = zs_crash_story_build(scene.recording, &request->query, scene.crash.thread, rows,
                                      &scene.story, error);
    if (status == ZS_OK)
        status = follow_pointer(&scene, &request->query, error);
    if (status == ZS_OK) {
        zs_result_begin(scene.result, ZS_EVIDENCE_EXACT, "Crash");
        show_death(&scene);
        if (scene.crash.has_registers) {
            show_place(&scene);
            show_registers(&scene);
        }
        if (scene.fault.signal.is_handled)
            show_handled_fault(&scene);
        if (scene.has_pointer)
            zs_pointer_history_show(&scene.pointer, scene.recording, scene.result);
        show_stack(&scene);
        show_path(&scene);
        suggest_views(&scene, request);
    }
    zs_crash_story_free(&scene.story);
    zs_pointer_history_free(&scene.pointer);
    return status;
}
