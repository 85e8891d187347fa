/* The views that list a trace in order: insns, and the dump. */
#include <inttypes.h>
#include <string.h>

#include "analysis/trace_profile.h"
#include "base/intern.h"
#include "base/util.h"
#include "code/disasm.h"
#include "report/view/views.h"
#include "report/view/wording.h"

enum { STOP = 1, ACCESS_TEXT_SIZE = 48 };

struct lister {
    const struct zs_recording *recording;
    const struct zs_request *request;
    uint64_t rows_left;
    bool *kept;         /* by id */
    const char **texts; /* by id, once it has been disassembled */
    struct zs_intern store;
    void (*show)(struct lister *lister, uint32_t thread, uint64_t position, uint32_t id,
                 const struct zs_cursor *cursor);
    bool shows_markers, failed;
};

static const char *disassemble(struct lister *lister, uint32_t id)
{
    if (!lister->texts[id]) {
        char text[ZS_DISASM_SIZE];
        zs_recording_disassemble(lister->recording, id, text);
        lister->texts[id] = zs_intern(&lister->store, text);
    }
    return lister->texts[id];
}

static void show_marker(struct lister *lister, uint32_t thread, const struct zs_run *run)
{
    static const char *const names[] = {"enter", "leave", "signal", "sigreturn", "exec", "gap"};
    char signal[ZS_SIGNAL_NAME_SIZE], text[ZS_DISASM_SIZE];
    snprintf(text, sizeof text, "<%s%s%s>",
             run->marker < ZS_COUNT(names) ? names[run->marker] : "?",
             run->marker == ZS_MARKER_SIGNAL ? " " : "",
             run->marker == ZS_MARKER_SIGNAL ? zs_signal_name(run->argument, signal) : "");
    zs_result_row(lister->request->result, zs_integer(thread), zs_count(run->position), zs_null(),
                  zs_null(), zs_null(), zs_null(), zs_null(),
                  zs_toned(ZS_TONE_STRONG, zs_text(text)), zs_text(""));
}

static int list_run(void *context, uint32_t thread, const struct zs_run *run,
                    const struct zs_cursor *cursor)
{
    struct lister *lister = context;
    if (!run->count && lister->shows_markers)
        show_marker(lister, thread, run);
    for (uint32_t i = 0; i < run->count; i++) {
        if (!lister->kept[run->first + i])
            continue;
        if (!lister->rows_left-- || lister->failed)
            return STOP;
        lister->show(lister, thread, run->position + i, run->first + i, cursor);
    }
    return ZS_OK;
}

static int prepare(struct lister *lister, struct zs_error *error)
{
    const struct zs_recording *recording = lister->recording;
    uint32_t ids = recording->info->insn_count;
    lister->rows_left = lister->request->top ? lister->request->top : UINT64_MAX;
    lister->kept = calloc((size_t)ids + 1, sizeof *lister->kept);
    lister->texts = calloc((size_t)ids + 1, sizeof *lister->texts);
    if (!lister->kept || !lister->texts)
        return zs_fail_memory(error);
    for (uint32_t id = 0; id < ids; id++)
        lister->kept[id] =
            zs_program_keeps(recording->program, &lister->request->query, recording->functions[id],
                             zs_recording_address(recording, id));
    return zs_program_check_function(recording->program, error);
}

/* `introduce` begins the result and opens the table. */
static int list(struct lister *lister, void (*introduce)(const struct lister *lister),
                struct zs_error *error)
{
    int status = prepare(lister, error);
    if (status == ZS_OK) {
        introduce(lister);
        status = zs_recording_each_run(lister->recording, &lister->request->query, list_run, lister,
                                       error);
        zs_result_close(lister->request->result);
    }
    free(lister->kept);
    free(lister->texts);
    zs_intern_free(&lister->store);
    return status;
}

static void introduce_insns(const struct lister *lister)
{
    static const struct zs_column columns[] = {{.key = "thread"},
                                               {.key = "module"},
                                               {.key = "address"},
                                               {NULL, "function"},
                                               {NULL, "instruction"}};
    zs_result_begin(lister->request->result, ZS_EVIDENCE_EXACT, "Instructions");
    zs_result_table(lister->request->result, "insns", NULL, columns, ZS_COUNT(columns));
}

static void show_insn(struct lister *lister, uint32_t thread, uint64_t position, uint32_t id,
                      const struct zs_cursor *cursor)
{
    (void)position, (void)cursor;
    const struct zs_recording *recording = lister->recording;
    struct zs_result *result = lister->request->result;
    bool for_people = zs_result_for_people(result);
    lister->failed = !zs_result_row(
        result, zs_integer(thread),
        zs_text(zs_program_module(recording->program, zs_recording_module(recording, id))->name),
        zs_address(zs_recording_address(recording, id)),
        zs_text(for_people ? zs_program_name(recording->program, recording->functions[id]) : NULL),
        zs_text(for_people ? disassemble(lister, id) : NULL));
}

int zs_view_insns(const struct zs_traces *traces, struct zs_request *request,
                  struct zs_error *error)
{
    struct lister lister = {.recording = traces->all, .request = request, .show = show_insn};
    return list(&lister, introduce_insns, error);
}

static void dump_modules(const struct zs_trace_info *info, struct zs_result *result)
{
    static const struct zs_column columns[] = {
        {.key = "bias"}, {.key = "symbols"}, {.key = "build_id"}, {.key = "path"}};
    zs_result_aside(result, "modules", "Modules", columns, ZS_COUNT(columns));
    for (uint32_t i = 0; i < info->module_count; i++) {
        const struct zs_reader_module *stored = &info->modules[i];
        char id[ZS_BUILD_ID_TEXT];
        zs_build_id_format(&stored->module.build_id, id);
        zs_result_row(result, zs_address(stored->module.bias),
                      zs_count(stored->names.spans.all.count), zs_text(id[0] ? id : NULL),
                      zs_text(stored->module.path));
    }
    zs_result_close(result);
}

static void dump_threads(const struct zs_trace_info *info, struct zs_result *result)
{
    static const struct zs_column columns[] = {
        {.key = "thread"},        {.key = "pid"},        {.key = "tid"},
        {.key = "instructions"},  {.key = "dropped"},    {.key = "calls"},
        {.key = "stack_pointer"}, {.key = "heap_start"}, {.key = "name"}};
    zs_result_aside(result, "threads", "Threads", columns, ZS_COUNT(columns));
    for (uint32_t i = 0; i < info->thread_count; i++) {
        const struct zs_reader_thread *stored = &info->threads[i];
        zs_result_row(result, zs_integer(i), zs_integer(stored->thread.pid),
                      zs_integer(stored->thread.tid), zs_count(stored->instructions),
                      zs_count(stored->dropped), zs_count(stored->calls),
                      zs_address(stored->thread.stack_pointer),
                      zs_address(stored->thread.heap_start), zs_text(stored->name));
    }
    zs_result_close(result);
}

static void introduce_dump(const struct lister *lister)
{
    static const struct zs_column columns[] = {
        {.key = "thread"}, {.key = "position"},    {"runtime_address", "at run time"},
        {.key = "module"}, {.key = "address"},     {.key = "function"},
        {.key = "bytes"},  {.key = "instruction"}, {.key = "accesses"}};
    const struct zs_trace_info *info = lister->recording->info;
    struct zs_result *result = lister->request->result;
    char command[ZS_COMMAND_TEXT_SIZE];
    zs_result_begin(result, ZS_EVIDENCE_EXACT, "Trace");
    zs_result_fact(result, "version", NULL, zs_integer(info->version));
    zs_result_fact(result, "backend", NULL, zs_text(info->backend));
    zs_result_fact(result, "command", NULL, zs_text(zs_command_text(info->command, command)));
    zs_result_fact(result, "function", NULL, zs_text(info->function));
    zs_result_fact(result, "cpu", NULL, zs_text(info->cpu.brand));
    zs_result_fact(result, "memory", NULL, zs_flag(info->memory));
    zs_result_fact(result, "instructions", NULL, zs_count(info->instructions));
    zs_result_fact(result, "ids", "instructions stored", zs_count(info->insn_count));
    zs_result_fact(result, "chunks", NULL, zs_count(info->chunks));
    zs_result_fact(result, "file_bytes", "file size", zs_bytes(info->file_bytes));
    zs_result_fact(result, "wait_status", NULL,
                   info->has_exit ? zs_integer(info->wait_status) : zs_null());
    dump_modules(info, result);
    dump_threads(info, result);
    zs_result_table(result, "insns", "History", columns, ZS_COUNT(columns));
}

static void dump_insn(struct lister *lister, uint32_t thread, uint64_t position, uint32_t id,
                      const struct zs_cursor *cursor)
{
    static const char digits[] = "0123456789abcdef";
    const struct zs_recording *recording = lister->recording;
    const struct zs_trace_insn *insn = &recording->info->insns[id];
    char bytes[2 * ZS_INSN_MAX_LENGTH + 1] = "", touched[ZS_ACCESS_MAX * ACCESS_TEXT_SIZE];
    for (size_t i = 0; i < insn->length; i++) {
        bytes[2 * i] = digits[zs_trace_insn_bytes(recording->info, id)[i] >> 4];
        bytes[2 * i + 1] = digits[zs_trace_insn_bytes(recording->info, id)[i] & 0xf];
    }
    struct zs_access accesses[ZS_ACCESS_MAX];
    size_t count = zs_cursor_accesses(cursor, id, accesses);
    touched[0] = '\0';
    for (size_t i = 0, used = 0; i < count; i++)
        used +=
            (size_t)snprintf(touched + used, sizeof touched - used, "%s%s%s:0x%" PRIx64 ":%" PRIu64,
                             i ? " " : "", accesses[i].reads ? "r" : "",
                             accesses[i].writes ? "w" : "", accesses[i].address, accesses[i].size);
    uint32_t function = recording->functions[id];
    uint64_t address = zs_recording_address(recording, id);
    uint64_t bias = zs_reader_bias(recording->reader, zs_cursor_space(cursor), insn->module);
    lister->failed = !zs_result_row(
        lister->request->result, zs_integer(thread), zs_count(position), zs_address(address + bias),
        zs_text(zs_program_module_name(recording->program, function)), zs_address(address),
        zs_text(zs_program_name(recording->program, function)), zs_text(bytes),
        zs_text(disassemble(lister, id)), zs_text(touched));
}

int zs_view_dump(const struct zs_traces *traces, struct zs_request *request, struct zs_error *error)
{
    struct lister lister = {
        .recording = traces->all, .request = request, .show = dump_insn, .shows_markers = true};
    return list(&lister, introduce_dump, error);
}
