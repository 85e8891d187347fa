#include "perf/event_names.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <strings.h>

#include "base/util.h"

#define RAW(code, mask) (ZS_RAW_EVENT(code) | ZS_RAW_UMASK(mask))

/* The kernel does not validate a code: one that the CPU lacks opens and counts something else. So
 * each row lists only the generations whose published tables have it. */
static const struct zs_core_event core_events[] = {
    {"ls_not_halted_cyc", ZS_CPU_ZEN1, ZS_CPU_ZEN6, RAW(0x076, 0)},
    {"ex_ret_instr", ZS_CPU_ZEN1, ZS_CPU_ZEN6, RAW(0x0c0, 0)},
    {"ex_ret_ops", ZS_CPU_ZEN2, ZS_CPU_ZEN6, RAW(0x0c1, 0)},
    {"ex_ret_brn", ZS_CPU_ZEN1, ZS_CPU_ZEN6, RAW(0x0c2, 0)},
    {"ex_ret_brn_misp", ZS_CPU_ZEN1, ZS_CPU_ZEN6, RAW(0x0c3, 0)},
    {"ex_ret_brn_tkn", ZS_CPU_ZEN2, ZS_CPU_ZEN6, RAW(0x0c4, 0)},

    {"de_no_dispatch_per_slot.no_ops_from_frontend", ZS_CPU_ZEN4, ZS_CPU_ZEN6, RAW(0x1a0, 0x01)},
    {"de_no_dispatch_per_slot.backend_stalls", ZS_CPU_ZEN4, ZS_CPU_ZEN6, RAW(0x1a0, 0x1e)},
    {"de_no_dispatch_per_slot.smt_contention", ZS_CPU_ZEN4, ZS_CPU_ZEN6, RAW(0x1a0, 0x60)},
    {"de_src_op_disp.all", ZS_CPU_ZEN4, ZS_CPU_ZEN6, RAW(0x0aa, 0x07)},
    {"resyncs_or_nc_redirects", ZS_CPU_ZEN4, ZS_CPU_ZEN4, RAW(0x096, 0)},
    {"bp_redirects.resync", ZS_CPU_ZEN5, ZS_CPU_ZEN5, RAW(0x09f, 0x01)},
    {"bp_fe_redir.resync", ZS_CPU_ZEN6, ZS_CPU_ZEN6, RAW(0x09f, 0x01)},
    {"ex_no_retire.not_complete", ZS_CPU_ZEN4, ZS_CPU_ZEN6, RAW(0x0d6, 0x02)},
    {"ex_no_retire.load_not_complete", ZS_CPU_ZEN4, ZS_CPU_ZEN6, RAW(0x0d6, 0xa2)},
    {"ex_ret_ucode_ops", ZS_CPU_ZEN4, ZS_CPU_ZEN6, RAW(0x1c2, 0)},

    {"de_dis_uop_queue_empty_di0", ZS_CPU_ZEN2, ZS_CPU_ZEN3, RAW(0x0a9, 0)},
    {"ic_fetch_stall.ic_stall_any", ZS_CPU_ZEN2, ZS_CPU_ZEN3, RAW(0x087, 0x04)},
    {"de_dis_dispatch_token_stalls1.int_phy_reg_file_rsrc_stall", ZS_CPU_ZEN2, ZS_CPU_ZEN3,
     RAW(0x0ae, 0x01)},
    {"de_dis_dispatch_token_stalls1.load_queue_rsrc_stall", ZS_CPU_ZEN2, ZS_CPU_ZEN3,
     RAW(0x0ae, 0x02)},
    {"de_dis_dispatch_token_stalls1.store_queue_rsrc_stall", ZS_CPU_ZEN2, ZS_CPU_ZEN3,
     RAW(0x0ae, 0x04)},
    {"de_dis_dispatch_token_stalls1.fp_reg_file_rsrc_stall", ZS_CPU_ZEN2, ZS_CPU_ZEN3,
     RAW(0x0ae, 0x20)},
    {"de_dis_dispatch_token_stalls1.fp_sch_rsrc_stall", ZS_CPU_ZEN2, ZS_CPU_ZEN3, RAW(0x0ae, 0x40)},
    {"de_dis_dispatch_token_stalls2.retire_token_stall", ZS_CPU_ZEN2, ZS_CPU_ZEN3,
     RAW(0x0af, 0x20)},

    {"cpu_clk_unhalted.thread_p", ZS_CPU_SKYLAKE, ZS_CPU_GOLDENCOVE, RAW(0x3c, 0)},
    {"inst_retired.any_p", ZS_CPU_SKYLAKE, ZS_CPU_GOLDENCOVE, RAW(0xc0, 0)},
    {"cpu_clk_unhalted.thread_p_any", ZS_CPU_SKYLAKE, ZS_CPU_SKYLAKE,
     RAW(0x3c, 0) | ZS_RAW_ANY_THREAD},
    {"cpu_clk_unhalted.one_thread_active", ZS_CPU_SKYLAKE, ZS_CPU_SKYLAKE, RAW(0x3c, 0x02)},
    {"cpu_clk_unhalted.ref_xclk", ZS_CPU_SKYLAKE, ZS_CPU_SKYLAKE, RAW(0x3c, 0x01)},
    {"idq_uops_not_delivered.core", ZS_CPU_SKYLAKE, ZS_CPU_SKYLAKE, RAW(0x9c, 0x01)},
    {"uops_issued.any", ZS_CPU_SKYLAKE, ZS_CPU_SKYLAKE, RAW(0x0e, 0x01)},
    {"uops_retired.retire_slots", ZS_CPU_SKYLAKE, ZS_CPU_SKYLAKE, RAW(0xc2, 0x02)},
    {"int_misc.recovery_cycles", ZS_CPU_SKYLAKE, ZS_CPU_SKYLAKE, RAW(0x0d, 0x01)},
    {"int_misc.recovery_cycles_any", ZS_CPU_SKYLAKE, ZS_CPU_SKYLAKE,
     RAW(0x0d, 0x01) | ZS_RAW_ANY_THREAD},

    {"slots", ZS_CPU_ICELAKE, ZS_CPU_GOLDENCOVE, RAW(0, 0x04)},
    {"topdown-retiring", ZS_CPU_ICELAKE, ZS_CPU_GOLDENCOVE, RAW(0, 0x80)},
    {"topdown-bad-spec", ZS_CPU_ICELAKE, ZS_CPU_GOLDENCOVE, RAW(0, 0x81)},
    {"topdown-fe-bound", ZS_CPU_ICELAKE, ZS_CPU_GOLDENCOVE, RAW(0, 0x82)},
    {"topdown-be-bound", ZS_CPU_ICELAKE, ZS_CPU_GOLDENCOVE, RAW(0, 0x83)},
    {"topdown-heavy-ops", ZS_CPU_GOLDENCOVE, ZS_CPU_GOLDENCOVE, RAW(0, 0x84)},
    {"topdown-br-mispredict", ZS_CPU_GOLDENCOVE, ZS_CPU_GOLDENCOVE, RAW(0, 0x85)},
    {"topdown-fetch-lat", ZS_CPU_GOLDENCOVE, ZS_CPU_GOLDENCOVE, RAW(0, 0x86)},
    {"topdown-mem-bound", ZS_CPU_GOLDENCOVE, ZS_CPU_GOLDENCOVE, RAW(0, 0x87)},
    {"int_misc.uop_dropping", ZS_CPU_ICELAKE, ZS_CPU_ICELAKE, RAW(0x0d, 0x10)},
    {"int_misc.uop_dropping", ZS_CPU_GOLDENCOVE, ZS_CPU_GOLDENCOVE, RAW(0xad, 0x10)},
    {"int_misc.clears_count", ZS_CPU_ICELAKE, ZS_CPU_ICELAKE,
     RAW(0x0d, 0x01) | ZS_RAW_EDGE | ZS_RAW_CMASK(1)},
};

static const struct {
    const char *name;
    uint32_t type, config;
} generic_events[] = {
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"bus-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES},
    {"stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
    {"idle-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
    {"stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
    {"idle-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
    {"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
    {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
    {"alignment-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS},
    {"emulation-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
    {"dummy", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY},
    {"cgroup-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CGROUP_SWITCHES},
};

/* A cache event's name is one of each, in the order of the kernel's numbers. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                     "iTLB",      "branch",    "node"};
static const char *const cache_outcomes[] = {"loads",        "load-misses", "stores",
                                             "store-misses", "prefetches",  "prefetch-misses"};
#define CACHE_EVENTS (ZS_COUNT(caches) * ZS_COUNT(cache_outcomes))

static uint64_t cache_event(size_t index, char name[ZS_GENERIC_NAME_SIZE])
{
    size_t cache = index / ZS_COUNT(cache_outcomes), outcome = index % ZS_COUNT(cache_outcomes);
    size_t operation = outcome / 2, missed = outcome % 2;
    snprintf(name, ZS_GENERIC_NAME_SIZE, "%s-%s", caches[cache], cache_outcomes[outcome]);
    return cache | operation << 8 | missed << 16;
}

static bool is_on(const struct zs_core_event *event, enum zs_generation generation)
{
    return generation == ZS_CPU_UNKNOWN ||
           (generation >= event->first && generation <= event->last);
}

const struct zs_core_event *zs_core_event_named(const char *name, enum zs_generation generation)
{
    for (size_t i = 0; i < ZS_COUNT(core_events); i++)
        if (is_on(&core_events[i], generation) && strcasecmp(core_events[i].name, name) == 0)
            return &core_events[i];
    return NULL;
}

const struct zs_core_event *zs_core_event_coded(uint64_t config, enum zs_generation generation)
{
    for (size_t i = 0; i < ZS_COUNT(core_events); i++)
        if (is_on(&core_events[i], generation) && core_events[i].config == config)
            return &core_events[i];
    return NULL;
}

bool zs_generic_event_named(const char *name, uint32_t *type, uint64_t *config)
{
    for (size_t i = 0; i < ZS_COUNT(generic_events); i++) {
        if (strcasecmp(generic_events[i].name, name) == 0) {
            *type = generic_events[i].type;
            *config = generic_events[i].config;
            return true;
        }
    }
    for (size_t i = 0; i < CACHE_EVENTS; i++) {
        char known[ZS_GENERIC_NAME_SIZE];
        uint64_t code = cache_event(i, known);
        if (strcasecmp(known, name) == 0) {
            *type = PERF_TYPE_HW_CACHE;
            *config = code;
            return true;
        }
    }
    return false;
}

const char *zs_generic_event_coded(uint32_t type, uint64_t config,
                                   char buffer[ZS_GENERIC_NAME_SIZE])
{
    for (size_t i = 0; i < ZS_COUNT(generic_events); i++)
        if (generic_events[i].type == type && generic_events[i].config == config)
            return generic_events[i].name;
    for (size_t i = 0; i < CACHE_EVENTS && type == PERF_TYPE_HW_CACHE; i++)
        if (cache_event(i, buffer) == config)
            return buffer;
    return NULL;
}

void zs_event_names_offer(struct zs_near *near)
{
    for (size_t i = 0; i < ZS_COUNT(generic_events); i++)
        zs_near_offer(near, generic_events[i].name);
    for (size_t i = 0; i < CACHE_EVENTS; i++) {
        char name[ZS_GENERIC_NAME_SIZE];
        cache_event(i, name);
        zs_near_offer(near, name);
    }
    for (size_t i = 0; i < ZS_COUNT(core_events); i++)
        zs_near_offer(near, core_events[i].name);
}
