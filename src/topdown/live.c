#include "topdown/live.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "host/host.h"
#include "host/sysfs.h"
#include "topdown/formula.h"

#define PLAN_TEXT_SIZE 1024

static bool has_event(const struct zs_host *host, const char *name)
{
    return zs_sysfs_exists(ZS_SYSFS_PMUS "/%s/events/%s", host->core_pmu, name);
}

/* Intel's slot metrics are there when sysfs says so, whatever the model number. */
static enum zs_generation formulas_for(const struct zs_host *host)
{
    enum zs_generation generation = host->cpu.facts->generation;
    if (host->cpu.vendor != ZS_VENDOR_INTEL)
        return generation;
    if (has_event(host, "slots") && has_event(host, "topdown-retiring"))
        return has_event(host, "topdown-mem-bound") ? ZS_CPU_GOLDENCOVE : ZS_CPU_ICELAKE;
    return generation == ZS_CPU_SKYLAKE ? generation : ZS_CPU_UNKNOWN;
}

static void spell_plan(const char *plan, bool user_only, char text[PLAN_TEXT_SIZE])
{
    for (char *end = text + PLAN_TEXT_SIZE - sizeof "}:u"; *plan && text < end; plan++) {
        *text++ = *plan;
        if (*plan == '}' && user_only)
            text = stpcpy(text, ":u");
    }
    *text = '\0';
}

int zs_live_prepare(struct zs_live *live, bool user_only, struct zs_error *error)
{
    struct zs_host host;
    zs_host_probe(&host);
    *live = (struct zs_live){.cpu = host.cpu};
    ZS_TRY(zs_host_offers(&host, ZS_FACILITY_COUNTERS, error));
    bool smt = zs_sysfs_number(0, "/sys/devices/system/cpu/smt/active");
    const char *plan = zs_slot_event_plan(formulas_for(&host), smt);
    if (!plan)
        return zs_fail(error, ZS_ERR_UNAVAILABLE, "this PMU has no slot events that are known (%s)",
                       host.cpu.brand);
    char text[PLAN_TEXT_SIZE];
    spell_plan(plan, user_only, text);
    ZS_TRY(zs_count_plan_make(&live->plan, text, error));
    const struct zs_plan_event *leader = &live->plan.events.items[0];
    return leader->reason ? zs_fail(error, ZS_ERR_UNAVAILABLE, "%s", leader->reason) : ZS_OK;
}

void zs_live_free(struct zs_live *live)
{
    zs_count_plan_free(&live->plan);
}

static void add_note(void *context, bool is_gap, const char *sentence)
{
    struct zs_slots *slots = context;
    slots->truncated |= is_gap;
    zs_slots_note(slots, "%s", sentence);
}

static int collect(const struct zs_count_plan *plan, const struct zs_counter_value *values,
                   struct zs_counts *counts, struct zs_slots *slots, struct zs_error *error)
{
    struct zs_slot_reading *readings = calloc(plan->events.count, sizeof *readings);
    if (!readings)
        return zs_fail_memory(error);
    size_t count = 0;
    double least_running = 1;
    for (size_t i = 0; i < plan->events.count; i++) {
        const struct zs_plan_event *planned = &plan->events.items[i];
        struct zs_slot_event_name name;
        if (planned->reason) {
            zs_slots_note(slots, "%s is missing: %s.", planned->event.name, planned->reason);
        } else if (!zs_counter_has_value(&values[i])) {
            add_note(slots, true,
                     "Some events never had their turn on the counters. Give them a "
                     "run of a tenth of a second or more.");
        } else if (zs_slot_event_recognise(planned->event.name, &name)) {
            readings[count++] =
                (struct zs_slot_reading){name.input, planned->group, (double)values[i].value};
            counts->empty_cmask = ZS_MAX(counts->empty_cmask, name.cmask);
            least_running =
                fmin(least_running, (double)values[i].running_ns / (double)values[i].enabled_ns);
        }
    }
    zs_counts_add(counts, readings, count);
    free(readings);
    if (least_running < 1)
        zs_slots_note(slots,
                      "One run, in which groups of events took turns on the counters (the "
                      "least for %.0f%% of the time), so the counts are scaled estimates.",
                      100 * least_running);
    return ZS_OK;
}

int zs_live_slots(const struct zs_live *live, const struct zs_measure_options *options,
                  const struct zs_measurement *measurement, struct zs_slots *slots,
                  struct zs_error *error)
{
    const struct zs_cpu_facts *facts = live->cpu.facts;
    struct zs_counts counts = {0};
    zs_slots_init(slots, ZS_SLOTS_COUNTED);
    snprintf(slots->source, sizeof slots->source, "the counters of %s", facts->title);
    zs_measurement_explain(options, measurement, add_note, slots);
    ZS_TRY(collect(&live->plan, measurement->values, &counts, slots, error));
    if (!zs_counts_to_slots(&counts, facts, slots)) {
        zs_error_set(error, ZS_ERR_UNAVAILABLE, "no cycles were counted");
        zs_error_advise(error, "measure a target that runs for longer, or use --model");
        return ZS_ERR_UNAVAILABLE;
    }
    if (live->cpu.assumption[0])
        zs_slots_note(slots, "%s", live->cpu.assumption);
    if (slots->stall_count)
        zs_slots_note(slots, "%s has no events that divide its slots; --model estimates them.",
                      facts->title);
    if (options->function)
        zs_slots_note(slots, "Only user mode is counted, which leaves out the stops at each call.");
    return ZS_OK;
}
