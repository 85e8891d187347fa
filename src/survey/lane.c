#include "survey/lane.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/util.h"
#include "counter/check.h"
#include "host/door.h"
#include "host/sysfs.h"
#include "survey/aggregator.h"
#include "survey/stack_dumps.h"

enum {
    DEFAULT_FREQUENCY = 4000,
    UNWINDING_FREQUENCY = 1000, /* each sample also copies the stack */
    BRS_PERIOD = 100003,        /* taken branches; a prime, so as not to keep step with a loop */
    IBS_OP_MIN_PERIOD = 144,
    LATENCY_STEP = 128, /* cycles; also the least threshold */
    MAX_LOAD_LATENCY = 2048,
    MAX_FETCH_LATENCY = 1920,
    TIMER_MIN_PERIOD = 10000, /* ns */
};

#define TAKEN_BRANCHES "cpu/event=0xc4,name=taken-branches/"

static const struct {
    const char *name, *event, *gives;
} lanes[] = {
    [ZS_LANE_LBR] = {"lbr", TAKEN_BRANCHES,
                     "the branch stack gives edges; samples follow taken branches, not time"},
    [ZS_LANE_BRS] = {"brs", TAKEN_BRANCHES,
                     "branch sampling gives edges; samples follow taken branches, not time"},
    [ZS_LANE_IBS] = {"ibs", "ibs_op//",
                     "IBS tags single ops, with no skid, and tells of their branches and data"},
    [ZS_LANE_CYCLES] = {"cycles", "cycles", "the cycle counter shows where time goes"},
    [ZS_LANE_TIMER] = {"timer", "cpu-clock", "the kernel's timer shows where time goes"},
    [ZS_LANE_GIVEN] = {"given", NULL, "the events were given"},
};

/* One try at a lane. */
struct attempt {
    struct zs_plan *plan;
    const struct zs_host *host;
    const struct zs_sampler_options *options;
    struct zs_lane_target target;
};

const char *zs_lane_name(enum zs_lane lane)
{
    return lanes[lane].name;
}

int zs_plan_warn(struct zs_plan *plan, struct zs_error *error, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length >= 0 && zs_vec_push(&plan->warnings, text))
        return ZS_OK;
    if (length >= 0)
        free(text);
    return zs_fail_memory(error);
}

void zs_plan_free(struct zs_plan *plan)
{
    zs_event_list_free(&plan->list);
    zs_vec_each (warning, &plan->warnings)
        free(*warning);
    zs_vec_free(&plan->warnings);
}

static bool is_software(const struct perf_event_attr *attr, uint64_t first, uint64_t last)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config >= first && attr->config <= last;
}

static int set_rate(const struct attempt *attempt, struct zs_event *event, struct zs_error *error)
{
    const struct zs_sampler_options *options = attempt->options;
    struct perf_event_attr *attr = &event->attr;
    uint64_t limit =
        (uint64_t)zs_sysfs_number(INT64_MAX, ZS_SYSCTL_KERNEL "/perf_event_max_sample_rate");
    if (attr->sample_period) {
        /* The event's own terms come first. */
    } else if (options->period || options->frequency) {
        attr->freq = !options->period;
        attr->sample_period = options->period ? options->period : options->frequency;
    } else if (attempt->host->has_brs && attr->branch_sample_type) {
        attr->sample_period = BRS_PERIOD;
    } else if (attr->type == PERF_TYPE_BREAKPOINT) {
        attr->sample_period = 1;
    } else {
        uint64_t usual =
            options->flags & ZS_SAMPLER_UNWIND ? UNWINDING_FREQUENCY : DEFAULT_FREQUENCY;
        attr->freq = 1;
        attr->sample_freq = ZS_MIN(limit, usual);
    }
    if (!attr->freq && attr->sample_period < TIMER_MIN_PERIOD &&
        is_software(attr, PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK)) {
        attr->sample_period = TIMER_MIN_PERIOD;
        return zs_plan_warn(attempt->plan, error,
                            "%s: the period is raised to %d ns, the timer's least", event->name,
                            TIMER_MIN_PERIOD);
    }
    if (!attr->freq || attr->sample_freq <= limit)
        return ZS_OK;
    attr->sample_freq = limit;
    return zs_plan_warn(attempt->plan, error,
                        "%s: the frequency is lowered to %" PRIu64
                        " Hz, which is kernel.perf_event_max_sample_rate",
                        event->name, limit);
}

static int check_latency_filter(struct zs_event *event, const char *term, uint64_t max,
                                struct zs_error *error)
{
    uint64_t value;
    /* The kernel would ignore a config1 that it has no term for. Setting the term says why. */
    if (!zs_event_get_term(event, term, &value))
        return event->attr.config1 ? zs_event_set_term(event, term, LATENCY_STEP, error) : ZS_OK;
    if (!value || (value >= LATENCY_STEP && value <= max && value % LATENCY_STEP == 0))
        return ZS_OK;
    return zs_fail(error, ZS_ERR_ARGUMENT,
                   "%s: %s must be a multiple of %d from %d to %" PRIu64 " cycles", event->name,
                   term, LATENCY_STEP, LATENCY_STEP, max);
}

static int prepare_ibs(struct zs_plan *plan, struct zs_event *event, enum zs_ibs_unit unit,
                       struct zs_error *error)
{
    struct perf_event_attr *attr = &event->attr;
    attr->sample_type |= PERF_SAMPLE_RAW | PERF_SAMPLE_CPU;
    /* We decode the registers ourselves; these are for perf's memory reports. */
    if (unit == ZS_IBS_OP)
        attr->sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT;
    ZS_TRY(unit == ZS_IBS_OP ? check_latency_filter(event, "ldlat", MAX_LOAD_LATENCY, error)
                             : check_latency_filter(event, "fetchlat", MAX_FETCH_LATENCY, error));
    if (!attr->freq && attr->sample_period % ZS_IBS_PERIOD_STEP) {
        attr->sample_period =
            ZS_MAX(zs_align_down(attr->sample_period, ZS_IBS_PERIOD_STEP), ZS_IBS_PERIOD_STEP);
        ZS_TRY(zs_plan_warn(plan, error,
                            "%s: the period is taken as %llu, since IBS counts in steps of %d",
                            event->name, attr->sample_period, ZS_IBS_PERIOD_STEP));
    }
    const char *term = zs_ibs_discarding_term(unit, attr);
    if (!term)
        return ZS_OK;
    char skew[ZS_SKEW_TEXT_SIZE];
    zs_aggregator_describe_skew(event->name, term, attr, skew);
    return zs_plan_warn(plan, error, "%s", skew);
}

static void set_branch_filter(struct perf_event_attr *attr)
{
    attr->branch_sample_type = PERF_SAMPLE_BRANCH_ANY |
                               (attr->exclude_user ? 0 : PERF_SAMPLE_BRANCH_USER) |
                               (attr->exclude_kernel ? 0 : PERF_SAMPLE_BRANCH_KERNEL);
}

static int prepare(const struct attempt *attempt, struct zs_event *event, bool with_stack,
                   struct zs_error *error)
{
    uint32_t flags = attempt->options->flags;
    struct perf_event_attr *attr = &event->attr;
    enum zs_ibs_unit unit = zs_ibs_unit_named(event->pmu);
    attr->sample_type =
        PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
        (attempt->plan->list.events.count > 1 || attempt->options->cpus ? PERF_SAMPLE_IDENTIFIER
                                                                        : 0) |
        (attempt->target.pid == -1 ? PERF_SAMPLE_CPU : 0) |
        (flags & ZS_SAMPLER_CALL_CHAINS ? PERF_SAMPLE_CALLCHAIN : 0) |
        (flags & ZS_SAMPLER_RAW ? PERF_SAMPLE_RAW : 0);
    if (attr->type == PERF_TYPE_BREAKPOINT ||
        is_software(attr, PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS) ||
        is_software(attr, PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_PAGE_FAULTS_MAJ))
        attr->sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU;
    if (with_stack && unit != ZS_IBS_OP) {
        attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
        set_branch_filter(attr);
    }
    if (flags & ZS_SAMPLER_UNWIND)
        zs_stack_dumps_request(attr);
    attr->exclude_callchain_kernel = attr->exclude_kernel;
    attr->disabled = attr->sample_id_all = attr->build_id = 1;
    attr->read_format = PERF_FORMAT_LOST;
    /* The clock of jitdump files, and the one by which a mapping can be held against its file. */
    attr->use_clockid = 1;
    attr->clockid = CLOCK_MONOTONIC;
    ZS_TRY(set_rate(attempt, event, error));
    /* With a fixed period, this field would make a software event sample at every count. */
    if (attr->freq)
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    return unit == ZS_IBS_NONE ? ZS_OK : prepare_ibs(attempt->plan, event, unit, error);
}

static bool filters_privilege(const struct perf_event_attr *attr)
{
    return attr->exclude_user || attr->exclude_kernel || attr->exclude_hv;
}

/* Gives up one thing that the kernel may have refused the event for. False if none is left. */
static bool concede(struct zs_event *event, int cause)
{
    struct perf_event_attr *attr = &event->attr;
    uint64_t filtered;
    if (cause == EACCES) {
        if (attr->exclude_kernel || event->has_privilege)
            return false;
        attr->exclude_kernel = attr->exclude_hv = attr->exclude_callchain_kernel = 1;
        if (attr->branch_sample_type)
            set_branch_filter(attr);
    } else if (cause == EINVAL && filters_privilege(attr) &&
               zs_event_get_term(event, "swfilt", &filtered) && !filtered) {
        return zs_event_set_term(event, "swfilt", 1, NULL) == ZS_OK;
    } else if (cause == EINVAL && attr->read_format) {
        attr->read_format = 0;
    } else if (cause == EINVAL && attr->build_id) {
        attr->build_id = 0;
    } else if (event->max_precise && attr->precise_ip) {
        attr->precise_ip--;
    } else {
        return false;
    }
    return true;
}

static int explain_unfiltered_ibs(const struct attempt *attempt, const struct zs_event *asked,
                                  struct zs_error *error)
{
    if (asked->has_privilege) {
        int status = zs_gate_refuse(error, ZS_GATE_KERNEL,
                                    "%s: IBS cannot tell user from kernel mode without "
                                    "the term swfilt, which Linux %s lacks",
                                    asked->name, attempt->host->release);
        zs_error_advise(error, "drop the modifier, or boot Linux 6.14 or later");
        return status;
    }
    struct zs_error why;
    int status = zs_event_explain(asked, attempt->target.pid, EACCES, &why);
    bool whole_cpu = attempt->target.pid == -1;
    zs_error_set(error, status, "%s%s", why.message,
                 whole_cpu ? "" : ", and IBS cannot leave the kernel out without swfilt");
    zs_error_advise(error, "%s%s", why.remedy, whole_cpu ? "" : ", or boot Linux 6.14 or later");
    return status;
}

static int explain(const struct attempt *attempt, const struct zs_event *asked,
                   const struct zs_event *tried, int cause, struct zs_error *error)
{
    const struct perf_event_attr *attr = &tried->attr;
    enum zs_ibs_unit unit = zs_ibs_unit_named(tried->pmu);
    uint64_t filtered;
    if (cause == EINVAL && unit != ZS_IBS_NONE && attempt->target.pid != -1 &&
        attempt->host->kernel < ZS_KERNEL(6, 2)) {
        int status =
            zs_gate_refuse(error, ZS_GATE_KERNEL, "before Linux 6.2, IBS samples only whole CPUs");
        zs_error_advise(error, "add -a, or boot a newer kernel");
        return status;
    }
    if (cause == EINVAL && unit != ZS_IBS_NONE && filters_privilege(attr) &&
        !zs_event_get_term(tried, "swfilt", &filtered))
        return explain_unfiltered_ibs(attempt, asked, error);
    if (cause == EINVAL && unit == ZS_IBS_OP && !attr->freq &&
        attr->sample_period < IBS_OP_MIN_PERIOD)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "%s: this kernel takes no period below %d for IBS ops", tried->name,
                       IBS_OP_MIN_PERIOD);
    if (cause == EINVAL && attr->branch_sample_type && attempt->host->has_brs)
        return zs_fail(
            error, ZS_ERR_ARGUMENT,
            "%s: Zen 3 samples branches only with the event rc4 and a period (-c) above %u",
            tried->name, attempt->host->branch_depth);
    if (cause == EOPNOTSUPP && attr->branch_sample_type &&
        (attr->type == PERF_TYPE_SOFTWARE || unit != ZS_IBS_NONE))
        return zs_fail(error, ZS_ERR_ARGUMENT, "%s cannot record branches; drop -b, or drop -e",
                       tried->name);
    return zs_event_explain(tried, attempt->target.pid, cause, error);
}

static int settle(const struct attempt *attempt, struct zs_event *event, struct zs_error *error)
{
    const struct zs_event asked = *event;
    if (event->unsupported)
        return zs_event_explain(event, attempt->target.pid, ENOENT, error);
    for (;;) {
        struct perf_event_attr attr = event->attr;
        int fd = zs_door_perf_open(&attr, attempt->target.pid, attempt->target.cpu, -1);
        int cause = errno;
        zs_door_close(fd);
        if (fd >= 0)
            break;
        if (!concede(event, cause))
            return explain(attempt, &asked, event, cause, error);
    }
    if (event->attr.exclude_kernel == asked.attr.exclude_kernel)
        return ZS_OK;
    size_t length = strlen(event->name);
    snprintf(event->name + length, sizeof event->name - length, "%s",
             strpbrk(event->name, "/:") ? "u" : ":u");
    return zs_plan_warn(attempt->plan, error,
                        "only user mode is sampled, since kernel.perf_event_paranoid is %d",
                        attempt->host->paranoid);
}

static int offers(const struct zs_host *host, enum zs_lane lane, struct zs_error *error)
{
    switch (lane) {
    case ZS_LANE_LBR:
        /* Intel's stack serves a survey as well as AMD's. */
        return host->branch_depth && !host->has_brs ? ZS_OK
                                                    : zs_host_offers(host, ZS_FACILITY_LBR, error);
    case ZS_LANE_BRS:
        return zs_host_offers(host, ZS_FACILITY_BRS, error);
    case ZS_LANE_IBS:
        return zs_host_offers(host, ZS_FACILITY_IBS, error);
    case ZS_LANE_CYCLES:
        if (host->core_pmu && strcmp(host->core_pmu, ZS_PERF_CORE_PMU) != 0)
            return zs_gate_refuse(error, ZS_GATE_SILICON, "each kind of core has its own counters");
        ZS_TRY(zs_host_offers(host, ZS_FACILITY_COUNTERS, error));
        return host->cpu.features & ZS_CPU_HYPERVISOR ? zs_counter_check_plausible(error) : ZS_OK;
    default:
        return ZS_OK;
    }
}

static const char *events_of(const struct attempt *attempt, enum zs_lane lane)
{
    if (lane == ZS_LANE_GIVEN)
        return attempt->options->events;
    /* Edges are in proportion only if the period counts branches or ops, and not cycles. */
    if (lane == ZS_LANE_IBS && attempt->options->flags & ZS_SAMPLER_BRANCHES)
        return "ibs_op/cnt_ctl=1/";
    if (lane == ZS_LANE_LBR && attempt->host->cpu.vendor != ZS_VENDOR_AMD)
        return "branches";
    return lanes[lane].event;
}

int zs_plan_take(struct zs_plan *plan, enum zs_lane lane, const struct zs_host *host,
                 const struct zs_sampler_options *options, struct zs_lane_target target,
                 struct zs_error *error)
{
    struct attempt attempt = {plan, host, options, target};
    bool with_stack =
        lane <= ZS_LANE_BRS || (lane == ZS_LANE_GIVEN && options->flags & ZS_SAMPLER_BRANCHES);
    zs_plan_free(plan);
    plan->lane = lane;
    snprintf(plan->reason, sizeof plan->reason, "%s", lanes[lane].gives);
    ZS_TRY(offers(host, lane, error));
    ZS_TRY(zs_event_parse(events_of(&attempt, lane), &plan->list, error));
    zs_vec_each (event, &plan->list.events) {
        ZS_TRY(prepare(&attempt, event, with_stack, error));
        ZS_TRY(settle(&attempt, event, error));
    }
    return ZS_OK;
}

static bool is_refusal(int status)
{
    return status == ZS_ERR_UNAVAILABLE || status == ZS_ERR_PERMISSION || status == ZS_ERR_ARGUMENT;
}

int zs_plan_choose(struct zs_plan *plan, const struct zs_host *host,
                   const struct zs_sampler_options *options, struct zs_lane_target target,
                   struct zs_error *error)
{
    if (options->events)
        return zs_plan_take(plan, ZS_LANE_GIVEN, host, options, target, error);
    bool for_edges = options->flags & ZS_SAMPLER_BRANCHES;
    enum zs_lane stack = host->cpu.facts->generation == ZS_CPU_ZEN3 ? ZS_LANE_BRS : ZS_LANE_LBR;
    char passed_over[sizeof plan->reason - 128] = "";
    struct zs_error why;
    int status;
    for (enum zs_lane lane = for_edges ? stack : ZS_LANE_IBS;;
         lane = ZS_MAX(lane + 1, ZS_LANE_IBS)) {
        status = zs_plan_take(plan, lane, host, options, target, &why);
        if (!is_refusal(status) || lane == ZS_LANE_TIMER)
            break;
        size_t length = strlen(passed_over);
        snprintf(passed_over + length, sizeof passed_over - length, "; no %s lane (%.250s)",
                 lanes[lane].name, why.message);
    }
    if (status != ZS_OK) {
        if (error)
            *error = why;
        return status;
    }
    snprintf(plan->reason, sizeof plan->reason, "%.100s%s", lanes[plan->lane].gives, passed_over);
    if (for_edges && plan->lane > ZS_LANE_IBS)
        return zs_plan_warn(plan, error,
                            "no lane that opens here records branches, so the survey has no edges; "
                            "`zenscope trace` finds them on any machine");
    return ZS_OK;
}

int zs_plan_add_tracker(struct zs_plan *plan, struct zs_error *error)
{
    const struct perf_event_attr *first = &plan->list.events.items[0].attr;
    struct zs_event tracker = {
        .name = "dummy:u",
        .pmu = "software",
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .size = first->size,
                 .config = PERF_COUNT_SW_DUMMY,
                 .sample_period = 1,
                 .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
                 .read_format = first->read_format,
                 .exclude_kernel = 1,
                 .exclude_hv = 1,
                 .sample_id_all = 1,
                 .build_id = first->build_id,
                 .use_clockid = first->use_clockid,
                 .clockid = first->clockid},
    };
    return zs_vec_push(&plan->list.events, tracker) ? ZS_OK : zs_fail_memory(error);
}
