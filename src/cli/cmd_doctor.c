#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "cli/command.h"
#include "cli/self_test.h"
#include "counter/check.h"
#include "host/host.h"
#include "lbr/lbr.h"
#include "survey/sampler.h"

/* Both calls of a kind of lane take its `id`. */
struct kind {
    int (*available)(int id, struct zs_error *error);
    int (*self_test)(int id, char *detail, size_t size, struct zs_error *error);
};

static int tracing_available(int id, struct zs_error *error)
{
    /* The command follows a child, which is allowed in places where the library's helper, which
     * follows its parent, is not. */
    if (id == ZS_BACKEND_RECOMPILE)
        return zs_record_can_recompile(error) ? ZS_OK : error->status;
    return zs_backend_available((enum zs_backend)id, error);
}

static int tracing_self_test(int id, char *detail, size_t size, struct zs_error *error)
{
    return zs_self_test_tracing((enum zs_backend)id, detail, size, error);
}

static int sampling_available(int id, struct zs_error *error)
{
    return zs_survey_available((enum zs_lane)id, error);
}

static int sampling_self_test(int id, char *detail, size_t size, struct zs_error *error)
{
    return zs_survey_self_test((enum zs_lane)id, detail, size, error);
}

static int counting_available(int id, struct zs_error *error)
{
    (void)id;
    return zs_counter_available(error);
}

static int counting_self_test(int id, char *detail, size_t size, struct zs_error *error)
{
    (void)id;
    return zs_counter_self_test(detail, size, error);
}

static const struct kind tracing = {tracing_available, tracing_self_test},
                         sampling = {sampling_available, sampling_self_test},
                         counting = {counting_available, counting_self_test};

static const struct lane {
    const struct kind *kind;
    int id;
    const char *gives;
} lanes[] = {
    {&tracing, ZS_BACKEND_RECOMPILE, "exact traces of any length, at near native speed"},
    {&tracing, ZS_BACKEND_STEP, "exact traces from the library, with no privilege; very slow"},
    {&tracing, ZS_BACKEND_PTRACE, "exact traces by stepping from outside; slower still"},
    {&tracing, ZS_BACKEND_LBR, "exact traces of short runs, with the code in place"},
    {&tracing, ZS_BACKEND_LBR_SNAPSHOT, "one window of branches, read at a routine's exit"},
    {&tracing, ZS_BACKEND_LBR_MSR, "one window of branches, with no interrupt"},
    {&sampling, ZS_LANE_IBS, "precise samples, with data addresses and latencies"},
    {&sampling, ZS_LANE_BRS, "samples of taken branches on Zen 3"},
    {&sampling, ZS_LANE_CYCLES, "samples on the cycle counter"},
    {&sampling, ZS_LANE_TIMER, "samples on a timer"},
    {&counting, 0, "hardware event counts and measured top-down"},
};

static const char *const lane_names[] = {"recompile",    "step",    "ptrace",   "lbr",
                                         "lbr-snapshot", "lbr-msr", "ibs",      "brs",
                                         "cycles",       "timer",   "counters", NULL};
_Static_assert(ZS_COUNT(lane_names) == ZS_COUNT(lanes) + 1, "each lane has a name");

static struct {
    bool self_test, one_lane;
    int lane;
} settings;

static const struct zs_option options[] = {
    {"self-test", .flag = &settings.self_test,
     .help = "check each open lane against a known answer"},
    {"lane", .value = "NAME", .choice = &settings.lane, .choices = lane_names,
     .given = &settings.one_lane, .help = "look at this lane alone, and fail if it is closed"},
    {0},
};

static const struct zs_example examples[] = {
    {"zenscope doctor", "See what this machine offers, and how to open the rest."},
    {"sudo zenscope doctor --self-test", "Confirm every lane on your own hardware."},
    {0},
};

struct finding {
    const char *name, *gives;
    bool available, passed;
    struct zs_error refusal;
    char detail[sizeof(struct zs_error)];
};

struct findings {
    struct finding items[ZS_COUNT(lanes)];
    size_t count;
};

static void examine(size_t index, struct finding *finding)
{
    const struct lane *lane = &lanes[index];
    struct zs_error error = {0};
    *finding = (struct finding){.name = lane_names[index], .gives = lane->gives};
    finding->available = lane->kind->available(lane->id, &error) == ZS_OK;
    if (!finding->available) {
        zs_error_set(&finding->refusal, error.status, "%s", zs_gate_find(error.message));
        zs_error_advise(&finding->refusal, "%s", error.remedy);
    } else if (settings.self_test) {
        finding->passed = lane->kind->self_test(lane->id, finding->detail, sizeof finding->detail,
                                                &error) == ZS_OK;
        if (!finding->passed)
            snprintf(finding->detail, sizeof finding->detail, "%s", error.message);
    }
}

static void show_machine(struct zs_result *result)
{
    struct zs_host host;
    zs_host_probe(&host);
    const struct zs_cpu *cpu = &host.cpu;
    char identity[160];
    snprintf(identity, sizeof identity, "%s (%s; family 0x%x, model 0x%x)", cpu->brand,
             cpu->facts->title, cpu->family, cpu->model);
    zs_result_fact(result, "cpu", "CPU", zs_text(identity));
    zs_result_fact(result, "generation", ZS_HIDDEN, zs_text(cpu->facts->name));
    zs_result_fact(result, "virtual_machine", NULL, zs_flag(cpu->features & ZS_CPU_HYPERVISOR));
    zs_result_fact(result, "kernel", NULL, zs_text(host.release));
    zs_result_fact(result, "perf_event_paranoid", "perf_event_paranoid",
                   host.has_perf_events ? zs_integer(host.paranoid) : zs_null());
    zs_result_fact(result, "cap_perfmon", "CAP_PERFMON", zs_flag(host.cap_perfmon));
    zs_result_fact(result, "branch_depth", host.branch_depth ? NULL : ZS_HIDDEN,
                   host.branch_depth ? zs_count(host.branch_depth) : zs_null());
    if (cpu->assumption[0])
        zs_result_note(result, "%s", cpu->assumption);
    if (host.core_pmu && host.nmi_watchdog)
        zs_result_note(
            result,
            "the NMI watchdog holds one counter; `sudo sysctl kernel.nmi_watchdog=0` frees it");
}

static struct zs_value verdict(const struct finding *finding)
{
    if (!settings.self_test)
        return zs_null();
    if (!finding->available)
        return zs_toned(ZS_TONE_DIM, zs_text("skipped"));
    return finding->passed ? zs_toned(ZS_TONE_GOOD, zs_text("passed"))
                           : zs_toned(ZS_TONE_BAD, zs_text("failed"));
}

static void show_lanes(struct zs_result *result, const struct findings *findings)
{
    const char *if_tested = settings.self_test ? NULL : ZS_HIDDEN;
    const struct zs_column columns[] = {
        {"name", "lane"},
        {"available", NULL},
        {"reason", ZS_HIDDEN},
        {"remedy", ZS_HIDDEN},
        {"self_test", if_tested},
        {"detail", if_tested},
        {"gives", settings.self_test ? ZS_HIDDEN : NULL},
    };
    zs_result_table(result, "lanes", NULL, columns, ZS_COUNT(columns));
    for (const struct finding *f = findings->items; f < findings->items + findings->count; f++)
        zs_result_row(result, zs_text(f->name),
                      zs_toned(f->available ? ZS_TONE_GOOD : ZS_TONE_DIM, zs_flag(f->available)),
                      zs_text(f->refusal.message), zs_text(f->refusal.remedy), verdict(f),
                      zs_text(f->detail), zs_text(f->gives));
    zs_result_close(result);
}

/* Lanes that one gate closes are explained together. */
static void show_refusals(struct zs_result *result, const struct findings *findings)
{
    bool shown[ZS_COUNT(lanes)] = {0};
    for (size_t i = 0; i < findings->count; i++) {
        const struct zs_error *refusal = &findings->items[i].refusal;
        if (findings->items[i].available || shown[i])
            continue;
        char names[160] = "";
        for (size_t j = i; j < findings->count; j++) {
            if (strcmp(findings->items[j].refusal.message, refusal->message) != 0)
                continue;
            size_t used = strlen(names);
            snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "",
                     findings->items[j].name);
            shown[j] = true;
        }
        zs_result_line(result, ZS_TONE_PLAIN, "%s", "");
        zs_result_line(result, ZS_TONE_STRONG, "%s", names);
        zs_result_line(result, ZS_TONE_PLAIN, "  %s", refusal->message);
        if (refusal->remedy[0])
            zs_result_line(result, ZS_TONE_PLAIN, "  fix: %s", refusal->remedy);
    }
}

static bool is_open(const struct findings *findings, const char *name)
{
    for (size_t i = 0; i < findings->count; i++)
        if (strcmp(findings->items[i].name, name) == 0)
            return findings->items[i].available;
    return false;
}

static void show_what_still_works(struct zs_result *result, const struct findings *findings)
{
    bool traces = is_open(findings, "recompile") || is_open(findings, "ptrace");
    if (traces && !is_open(findings, "counters"))
        zs_result_note(result,
                       "without counters, `count --exact` and `topdown --model` work from a trace");
    if (is_open(findings, "timer") && !is_open(findings, "cycles") && !is_open(findings, "ibs"))
        zs_result_note(result, "`sample` uses the timer here");
    if (!traces && is_open(findings, "step"))
        zs_result_note(result, "without ptrace, the library still traces with the step backend");
}

static int run(struct zs_invocation *call, struct zs_error *error)
{
    (void)error;
    struct findings findings = {0};
    for (size_t i = 0; i < ZS_COUNT(lanes); i++) {
        if (settings.one_lane && i != (size_t)settings.lane)
            continue;
        struct finding *finding = &findings.items[findings.count++];
        examine(i, finding);
        if (finding->available ? settings.self_test && !finding->passed : settings.one_lane)
            call->exit_status = ZS_EXIT_FAILURE;
    }
    zs_result_begin(call->result, ZS_EVIDENCE_EXACT, "This machine");
    show_machine(call->result);
    show_lanes(call->result, &findings);
    show_refusals(call->result, &findings);
    if (!settings.one_lane)
        show_what_still_works(call->result, &findings);
    return ZS_OK;
}

const struct zs_command zs_command_doctor = {
    .name = "doctor",
    .summary = "show what this machine offers, and why not the rest",
    .usage = "[--self-test] [--lane NAME]",
    .description =
        "Tries each lane. For one that is closed, it names the gate that refused (silicon, "
        "hypervisor, kernel, privilege, seccomp or build) and the smallest fix.\nThe self-test "
        "exits with 1 if an open lane gives a wrong answer or none; an LBR trace that says it is "
        "truncated is no failure. Where lbr-msr is open, testing it "
        "writes model-specific registers, which marks the kernel as tainted until the next boot.",
    .options = options,
    .examples = examples,
    .run = run,
};
