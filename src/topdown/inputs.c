#include "topdown/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "perf/event.h"
#include "perf/event_names.h"

#define MAX_ALIASES 6

static const char *const names[ZS_IN_COUNT][MAX_ALIASES] = {
    [ZS_IN_CYCLES] = {"cycles", "cpu-cycles", "ls_not_halted_cyc", "cpu_clk_unhalted.thread",
                      "cpu_clk_unhalted.thread_p"},
    [ZS_IN_INSTRUCTIONS] = {"instructions", "ex_ret_instr", "inst_retired.any",
                            "inst_retired.any_p"},
    [ZS_IN_RETIRED_OPS] = {"ex_ret_ops"},
    [ZS_IN_MISPREDICTS] = {"ex_ret_brn_misp", "branch-misses"},
    [ZS_IN_FRONTEND_SLOTS] = {"de_no_dispatch_per_slot.no_ops_from_frontend"},
    [ZS_IN_EMPTY_CYCLES] = {"de_no_dispatch_per_slot.no_ops_from_frontend with cmask"},
    [ZS_IN_BACKEND_SLOTS] = {"de_no_dispatch_per_slot.backend_stalls"},
    [ZS_IN_SMT_SLOTS] = {"de_no_dispatch_per_slot.smt_contention"},
    [ZS_IN_DISPATCHED_OPS] = {"de_src_op_disp.all"},
    [ZS_IN_RESYNCS] = {"resyncs_or_nc_redirects", "bp_redirects.resync", "bp_fe_redir.resync"},
    [ZS_IN_NOT_COMPLETE] = {"ex_no_retire.not_complete"},
    [ZS_IN_LOAD_NOT_COMPLETE] = {"ex_no_retire.load_not_complete"},
    [ZS_IN_MICROCODE_OPS] = {"ex_ret_ucode_ops"},
    [ZS_IN_CORE_CYCLES] = {"cpu_clk_unhalted.thread_any", "cpu_clk_unhalted.thread_p_any"},
    [ZS_IN_ONE_THREAD_ACTIVE] = {"cpu_clk_unhalted.one_thread_active"},
    [ZS_IN_REFERENCE_CLOCK] = {"cpu_clk_unhalted.ref_xclk"},
    [ZS_IN_NOT_DELIVERED] = {"idq_uops_not_delivered.core"},
    [ZS_IN_ISSUED] = {"uops_issued.any"},
    [ZS_IN_RETIRE_SLOTS] = {"uops_retired.retire_slots"},
    [ZS_IN_RECOVERY] = {"int_misc.recovery_cycles"},
    [ZS_IN_CORE_RECOVERY] = {"int_misc.recovery_cycles_any"},
    [ZS_IN_SLOTS] = {"slots", "topdown.slots", "topdown.slots_p", "topdown-total-slots"},
    [ZS_IN_SLOTS_ISSUED] = {"topdown-slots-issued"},
    [ZS_IN_SLOTS_RETIRED] = {"topdown-slots-retired"},
    [ZS_IN_FETCH_BUBBLES] = {"topdown-fetch-bubbles"},
    [ZS_IN_RECOVERY_BUBBLES] = {"topdown-recovery-bubbles"},
    [ZS_IN_METRIC_RETIRING] = {"topdown-retiring"},
    [ZS_IN_METRIC_BAD_SPECULATION] = {"topdown-bad-spec"},
    [ZS_IN_METRIC_FRONTEND] = {"topdown-fe-bound"},
    [ZS_IN_METRIC_BACKEND] = {"topdown-be-bound"},
    [ZS_IN_METRIC_HEAVY] = {"topdown-heavy-ops"},
    [ZS_IN_METRIC_MISPREDICTS] = {"topdown-br-mispredict"},
    [ZS_IN_METRIC_FETCH_LATENCY] = {"topdown-fetch-lat"},
    [ZS_IN_METRIC_MEMORY] = {"topdown-mem-bound"},
    [ZS_IN_DROPPED] = {"int_misc.uop_dropping"},
    [ZS_IN_CLEARS] = {"int_misc.clears_count"},
    [ZS_IN_STALL_FRONTEND] = {"stalled-cycles-frontend", "idle-cycles-frontend",
                              "de_dis_uop_queue_empty_di0"},
    [ZS_IN_STALL_BACKEND] = {"stalled-cycles-backend", "idle-cycles-backend"},
    [ZS_IN_STALL_FETCH] = {"ic_fetch_stall.ic_stall_any"},
    [ZS_IN_STALL_INTEGER_REGISTERS] =
        {"de_dis_dispatch_token_stalls1.int_phy_reg_file_rsrc_stall",
         "de_dis_dispatch_token_stalls1.int_phy_reg_file_token_stall"},
    [ZS_IN_STALL_LOAD_QUEUE] = {"de_dis_dispatch_token_stalls1.load_queue_rsrc_stall",
                                "de_dis_dispatch_token_stalls1.load_queue_token_stall"},
    [ZS_IN_STALL_STORE_QUEUE] = {"de_dis_dispatch_token_stalls1.store_queue_rsrc_stall",
                                 "de_dis_dispatch_token_stalls1.store_queue_token_stall"},
    [ZS_IN_STALL_FP_REGISTERS] = {"de_dis_dispatch_token_stalls1.fp_reg_file_rsrc_stall"},
    [ZS_IN_STALL_FP_SCHEDULER] = {"de_dis_dispatch_token_stalls1.fp_sch_rsrc_stall"},
    [ZS_IN_STALL_RETIRE_QUEUE] = {"de_dis_dispatch_token_stalls2.retire_token_stall",
                                  "de_dis_dispatch_token_stalls0.retire_token_stall"},
};

const char *zs_slot_event_perf_name(enum zs_slot_event input)
{
    return names[input][0];
}

/* An event as the text gives it: a name, a code, or a name with more bits of code. */
struct spelling {
    const char *name;
    uint64_t config;
};

static bool parse_raw(const char *text, uint64_t *config)
{
    char *end;
    if (text[0] != 'r' || !text[1])
        return false;
    uint64_t value = strtoull(text + 1, &end, 16);
    *config |= *end ? 0 : value;
    return !*end;
}

static bool read_terms(char *terms, struct spelling *spelling)
{
    for (char *text; (text = strsep(&terms, ","));) {
        const char *term = strsep(&text, "=");
        uint64_t value = text ? strtoull(text, NULL, 0) : 1;
        if (strcmp(term, "event") == 0)
            spelling->config |= ZS_RAW_EVENT(value);
        else if (strcmp(term, "umask") == 0)
            spelling->config |= ZS_RAW_UMASK(value);
        else if (strcmp(term, "cmask") == 0)
            spelling->config |= ZS_RAW_CMASK(value);
        else if (strcmp(term, "edge") == 0)
            spelling->config |= value ? ZS_RAW_EDGE : 0;
        else if (strcmp(term, "any") == 0)
            spelling->config |= value ? ZS_RAW_ANY_THREAD : 0;
        else if (strcmp(term, "config") == 0)
            spelling->config |= value;
        else if (text || (*term && spelling->name))
            return false;
        else if (*term)
            spelling->name = term;
    }
    return true;
}

static bool find_input(const char *text, enum zs_slot_event *input)
{
    for (*input = 0; *input < ZS_IN_COUNT; ++*input)
        for (size_t i = 0; i < MAX_ALIASES && names[*input][i]; i++)
            if (strcasecmp(names[*input][i], text) == 0)
                return true;
    return false;
}

static bool identify(struct spelling spelling, struct zs_slot_event_name *name)
{
    if (spelling.name && parse_raw(spelling.name, &spelling.config))
        spelling.name = NULL;
    const struct zs_core_event *event = NULL;
    if (!spelling.name) {
        event = zs_core_event_coded(spelling.config, ZS_CPU_UNKNOWN);
        if (!event)
            event = zs_core_event_coded(spelling.config & ~ZS_RAW_CMASK(0xff), ZS_CPU_UNKNOWN);
        if (!event)
            return false;
        spelling = (struct spelling){event->name, spelling.config & ~event->config};
    }
    if (!find_input(spelling.name, &name->input))
        return false;
    if (name->input == ZS_IN_RESYNCS && !event)
        name->width =
            zs_cpu_facts(zs_core_event_named(spelling.name, ZS_CPU_UNKNOWN)->first)->slots;
    /* Any further bit makes it another event, and only one of those is an input. */
    name->cmask = (uint8_t)ZS_RAW_CMASK_OF(spelling.config);
    if (name->input == ZS_IN_FRONTEND_SLOTS && name->cmask) {
        name->input = ZS_IN_EMPTY_CYCLES;
        return spelling.config == ZS_RAW_CMASK(name->cmask);
    }
    return spelling.config == 0;
}

bool zs_slot_event_recognise(const char *text, struct zs_slot_event_name *name)
{
    char copy[ZS_EVENT_NAME_MAX], *rest = copy;
    size_t length = strlen(text);
    if (length >= sizeof copy)
        return false;
    memcpy(copy, text, length + 1);
    *name = (struct zs_slot_event_name){0};

    struct spelling spelling = {0};
    if (strchr(copy, '/')) {
        const char *pmu = strsep(&rest, "/");
        char *terms = strsep(&rest, "/"), *inner_modifiers = terms;
        strsep(&inner_modifiers, ":");
        name->on_atom_core = strcmp(pmu, "cpu_atom") == 0;
        if (!name->on_atom_core && strcmp(pmu, "cpu") != 0 && strcmp(pmu, "cpu_core") != 0)
            spelling.name = pmu;
        if (!rest || !read_terms(terms, &spelling))
            return false;
        rest = inner_modifiers ? inner_modifiers : rest;
    } else {
        spelling.name = strsep(&rest, ":");
    }
    bool user = rest && strchr(rest, 'u'), kernel = rest && strchr(rest, 'k');
    name->scope = user == kernel ? ZS_MODES_BOTH : user ? ZS_MODES_USER : ZS_MODES_KERNEL;
    return identify(spelling, name);
}

#define ZEN_PLAN(width, resyncs)                                                                   \
    "{ls_not_halted_cyc,de_no_dispatch_per_slot.no_ops_from_frontend,"                             \
    "cpu/de_no_dispatch_per_slot.no_ops_from_frontend,cmask=" width "/,"                           \
    "de_no_dispatch_per_slot.backend_stalls,de_no_dispatch_per_slot.smt_contention},"              \
    "{ls_not_halted_cyc,de_src_op_disp.all,ex_ret_ops,ex_ret_ucode_ops,ex_ret_instr},"             \
    "{ex_ret_brn_misp," resyncs ",ex_no_retire.not_complete,ex_no_retire.load_not_complete}"
#define ZEN_STALL_PLAN                                                                             \
    "{cycles,instructions,de_dis_uop_queue_empty_di0,ic_fetch_stall.ic_stall_any,"                 \
    "de_dis_dispatch_token_stalls2.retire_token_stall},"                                           \
    "{cycles,de_dis_dispatch_token_stalls1.int_phy_reg_file_rsrc_stall,"                           \
    "de_dis_dispatch_token_stalls1.load_queue_rsrc_stall,"                                         \
    "de_dis_dispatch_token_stalls1.store_queue_rsrc_stall},"                                       \
    "{cycles,de_dis_dispatch_token_stalls1.fp_reg_file_rsrc_stall,"                                \
    "de_dis_dispatch_token_stalls1.fp_sch_rsrc_stall}"
#define SKYLAKE_PLAN                                                                               \
    "{cycles,idq_uops_not_delivered.core,uops_issued.any,uops_retired.retire_slots},"              \
    "{cycles,instructions,int_misc.recovery_cycles"
#define METRICS_PLAN "{slots,topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound,"

const char *zs_slot_event_plan(enum zs_generation generation, bool smt)
{
    static const char *const plans[ZS_CPU_GENERATIONS] = {
        [ZS_CPU_ZEN2] = ZEN_STALL_PLAN,
        [ZS_CPU_ZEN3] = ZEN_STALL_PLAN,
        [ZS_CPU_ZEN4] = ZEN_PLAN("6", "resyncs_or_nc_redirects"),
        [ZS_CPU_ZEN5] = ZEN_PLAN("8", "bp_redirects.resync"),
        [ZS_CPU_ZEN6] = ZEN_PLAN("8", "bp_fe_redir.resync"),
        [ZS_CPU_SKYLAKE] = SKYLAKE_PLAN "}",
        [ZS_CPU_ICELAKE] =
            METRICS_PLAN "cycles,instructions,int_misc.uop_dropping,int_misc.clears_count}",
        [ZS_CPU_GOLDENCOVE] =
            METRICS_PLAN "topdown-heavy-ops,topdown-br-mispredict,topdown-fetch-lat,"
                         "topdown-mem-bound,cycles,instructions,int_misc.uop_dropping}",
    };
    if (generation == ZS_CPU_SKYLAKE && smt)
        return SKYLAKE_PLAN ",cpu_clk_unhalted.one_thread_active,cpu_clk_unhalted.ref_xclk}";
    return plans[generation];
}
