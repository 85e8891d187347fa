#include "report/view/count_exact.h"

#include <string.h>

#include "analysis/recording.h"
#include "base/near.h"
#include "base/util.h"
#include "report/view/wording.h"

#define FUNCTIONS_FOR_PEOPLE 10
#define FLOW(name) (1U << ZS_FLOW_##name)

enum { INSTRUCTIONS, BRANCHES, CALLS };

/* Each is the instructions of some kinds of control flow. */
static const struct {
    const char *name;
    unsigned flows;
} kinds[] = {
    [INSTRUCTIONS] = {"instructions", ~0U},
    [BRANCHES] = {"branches", ~(FLOW(NEXT) | FLOW(SYSCALL))},
    [CALLS] = {"calls", FLOW(CALL) | FLOW(INDIRECT_CALL)},
    {"returns", FLOW(RETURN)},
    {"conditional-branches", FLOW(CONDITIONAL)},
    {"indirect-branches", FLOW(INDIRECT_JUMP) | FLOW(INDIRECT_CALL)},
    {"syscalls", FLOW(SYSCALL)},
};

struct cost {
    uint32_t function;
    uint64_t of[ZS_COUNT(kinds)];
};

static int find_kind(const char *name, size_t *kind, struct zs_error *error)
{
    struct zs_near near = {.wanted = name};
    if (strcasecmp(name, "branch-instructions") == 0)
        name = kinds[BRANCHES].name;
    for (*kind = 0; *kind < ZS_COUNT(kinds); ++*kind) {
        if (strcasecmp(name, kinds[*kind].name) == 0)
            return ZS_OK;
        zs_near_offer(&near, kinds[*kind].name);
    }
    zs_error_set(error, ZS_ERR_NOT_FOUND, "a trace does not give the event '%s'", name);
    if (!zs_near_advise(&near, error))
        zs_error_advise(error, "--exact counts instructions, branches, calls, returns, "
                               "conditional-branches, indirect-branches and syscalls");
    return ZS_ERR_NOT_FOUND;
}

int zs_exact_events_parse(struct zs_exact_events *events, const char *list, struct zs_error *error)
{
    static const char separators[] = ",{} ";
    for (size_t length; *(list += strspn(list, separators)); list += length) {
        char name[ZS_NEAR_LENGTH + 1];
        length = strcspn(list, separators);
        /* A trace holds only user mode, so :u changes nothing. */
        size_t suffix = length > 2 && strncmp(list + length - 2, ":u", 2) == 0 ? 2 : 0;
        snprintf(name, sizeof name, "%.*s", (int)(length - suffix), list);
        size_t kind;
        ZS_TRY(find_kind(name, &kind, error));
        if (!zs_vec_push(&events->chosen, kind))
            return zs_fail_memory(error);
    }
    return events->chosen.count ? ZS_OK : zs_fail(error, ZS_ERR_ARGUMENT, "-e names no event");
}

static int costliest_first(const void *left, const void *right)
{
    const struct cost *a = left, *b = right;
    int order = ZS_COMPARE(b->of[INSTRUCTIONS], a->of[INSTRUCTIONS]);
    return order ? order : ZS_COMPARE(a->function, b->function);
}

static void add_up(const struct zs_recording *recording, const struct zs_tally *tally,
                   struct cost *functions, uint64_t *modules, struct cost *total)
{
    for (uint32_t id = 0; id < recording->info->insn_count; id++) {
        uint64_t count = tally->counts[id];
        struct cost *cost = &functions[recording->functions[id]];
        cost->function = recording->functions[id];
        modules[zs_recording_module(recording, id)] += count;
        for (size_t kind = 0; count && kind < ZS_COUNT(kinds); kind++) {
            if (kinds[kind].flows >> recording->info->insns[id].flow & 1) {
                cost->of[kind] += count;
                total->of[kind] += count;
            }
        }
    }
}

static void show_facts(struct zs_result *result, const struct zs_recording *recording,
                       uint64_t total)
{
    const struct zs_trace_info *info = recording->info;
    char command[ZS_COMMAND_TEXT_SIZE];
    zs_result_begin(result, ZS_EVIDENCE_EXACT, "Counters");
    zs_result_fact(result, "command", info->command[0] ? NULL : ZS_HIDDEN,
                   zs_text(zs_command_text(info->command, command)));
    zs_result_fact(result, "function", info->function ? NULL : ZS_HIDDEN, zs_text(info->function));
    if (info->function)
        zs_result_fact(result, "calls", "outermost calls", zs_count(info->calls));
    zs_result_fact(result, "instructions", ZS_HIDDEN, zs_count(total));
    zs_result_fact(result, "threads", NULL, zs_count(info->thread_count));
    int exit_status = zs_recording_exit_status(recording);
    int signal = zs_recording_fatal_signal(recording);
    zs_result_fact(result, "exit_status", ZS_HIDDEN,
                   exit_status < 0 ? zs_null() : zs_integer(exit_status));
    zs_result_fact(result, "signal", ZS_HIDDEN, signal ? zs_integer(signal) : zs_null());
    zs_result_fact(result, "backend", NULL, zs_text(info->backend));
    zs_result_object(result, "cpu", ZS_HIDDEN);
    zs_result_fact(result, "vendor", NULL, zs_text(info->cpu.vendor));
    zs_result_fact(result, "brand", NULL, zs_text(info->cpu.brand));
    zs_result_fact(result, "signature", NULL, zs_count(info->cpu.signature));
    zs_result_close(result);
}

static void show_counters(struct zs_result *result, const struct zs_exact_events *events,
                          const struct cost *total)
{
    static const struct zs_column columns[] = {
        {"value", NULL}, {"event", NULL}, {"status", NULL}, {"rate", NULL}, {"rate_unit", " "}};
    zs_result_table(result, "counters", NULL, columns, ZS_COUNT(columns));
    zs_vec_each (kind, &events->chosen) {
        bool has_rate = *kind != INSTRUCTIONS;
        double rate = 100 * (double)total->of[*kind] / (double)total->of[INSTRUCTIONS];
        zs_result_row(result, zs_count(total->of[*kind]), zs_text(kinds[*kind].name),
                      zs_text("exact"), has_rate ? zs_real(rate, 3) : zs_null(),
                      zs_text(has_rate                       ? "% of instructions"
                              : zs_result_for_people(result) ? ""
                                                             : NULL));
    }
    zs_result_close(result);
}

static void show_functions(const struct zs_request *request, struct zs_program *program,
                           const struct cost *costs, size_t count, uint64_t total)
{
    static const struct zs_column columns[] = {
        {"instructions", NULL}, {"percent", "share"}, {"branches", NULL},   {"calls", "calls made"},
        {"module", NULL},       {"function", NULL},   {"symbol", ZS_HIDDEN}};
    struct zs_result *result = request->result;
    while (count && !costs[count - 1].of[INSTRUCTIONS])
        count--;
    if (zs_result_for_people(result))
        count = zs_request_rows(request, count, FUNCTIONS_FOR_PEOPLE);
    zs_result_aside(result, "functions", NULL, columns, ZS_COUNT(columns));
    for (const struct cost *cost = costs; cost < costs + count; cost++) {
        const struct zs_function *function = zs_program_function(program, cost->function);
        zs_result_row(result, zs_count(cost->of[INSTRUCTIONS]),
                      zs_percent(100 * (double)cost->of[INSTRUCTIONS] / (double)total, 1),
                      zs_count(cost->of[BRANCHES]), zs_count(cost->of[CALLS]),
                      zs_text(zs_program_module(program, function->module)->name),
                      zs_text(zs_program_name(program, cost->function)), zs_text(function->symbol));
    }
    zs_result_close(result);
}

static void show_modules(struct zs_result *result, const struct zs_program *program,
                         const uint64_t *instructions)
{
    static const struct zs_column columns[] = {
        {"module", NULL}, {"path", NULL}, {"build_id", NULL}, {"instructions", NULL}};
    zs_result_aside(result, "modules", ZS_HIDDEN, columns, ZS_COUNT(columns));
    for (uint32_t index = 0; index < zs_program_module_count(program); index++) {
        if (!instructions[index])
            continue;
        const struct zs_module *module = zs_program_module(program, index);
        char build_id[ZS_BUILD_ID_TEXT];
        zs_build_id_format(&module->build_id, build_id);
        zs_result_row(result, zs_text(module->name), zs_text(module->path),
                      zs_text(*build_id ? build_id : NULL), zs_count(instructions[index]));
    }
    zs_result_close(result);
}

static int show(const struct zs_exact_events *events, const struct zs_request *request,
                const struct zs_recording *recording, const struct zs_tally *tally,
                struct zs_error *error)
{
    struct zs_program *program = recording->program;
    size_t count = zs_program_function_count(program);
    struct cost total = {0}, *functions = calloc(count, sizeof *functions);
    uint64_t *modules = calloc(zs_program_module_count(program), sizeof *modules);
    if (functions && modules) {
        add_up(recording, tally, functions, modules, &total);
        qsort(functions, count, sizeof *functions, costliest_first);
        show_facts(request->result, recording, total.of[INSTRUCTIONS]);
        show_counters(request->result, events, &total);
        show_functions(request, program, functions, count, total.of[INSTRUCTIONS]);
        show_modules(request->result, program, modules);
    }
    int status = functions && modules ? zs_program_status(program, error) : zs_fail_memory(error);
    free(functions);
    free(modules);
    return status;
}

int zs_count_exact_view(const struct zs_exact_events *events, const struct zs_request *request,
                        struct zs_error *error)
{
    struct zs_traces traces;
    struct zs_tally tally = {0};
    struct zs_tally_options everything = {.thread = ZS_ALL_THREADS,
                                          .progress = request->query.progress};
    int status = zs_traces_open(&traces, &request->query, error);
    if (status == ZS_OK)
        status = zs_tally_count(traces.all->reader, &everything, &tally, error);
    if (status == ZS_OK)
        status = show(events, request, traces.all, &tally, error);
    zs_tally_free(&tally);
    zs_traces_close(&traces);
    return status;
}
