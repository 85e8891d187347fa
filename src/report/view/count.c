#include "report/view/count.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "report/view/wording.h"

#define CACHE_MISS (PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

static const char *const status_names[] = {"counted", "scaled", "not_counted", "not_supported"};

/* The rate of an event is its count over that of `per`, times `factor`. */
struct rate_rule {
    uint32_t type, per_type;
    uint64_t config, per_config;
    double factor;
    const char *unit;
};

#define HARDWARE_PER(event, per, factor, unit)                                                     \
    {                                                                                              \
        PERF_TYPE_HARDWARE, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event, PERF_COUNT_HW_##per,        \
            factor, unit                                                                           \
    }

static const struct rate_rule rules[] = {
    {PERF_TYPE_HARDWARE, PERF_TYPE_SOFTWARE, PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_SW_TASK_CLOCK, 1,
     "GHz"},
    HARDWARE_PER(INSTRUCTIONS, CPU_CYCLES, 1, "per cycle"),
    HARDWARE_PER(BRANCH_INSTRUCTIONS, INSTRUCTIONS, 100, "% of instructions"),
    HARDWARE_PER(BRANCH_MISSES, BRANCH_INSTRUCTIONS, 100, "% of branches"),
    HARDWARE_PER(CACHE_MISSES, CACHE_REFERENCES, 100, "% of cache references"),
    HARDWARE_PER(STALLED_CYCLES_FRONTEND, CPU_CYCLES, 100, "% of cycles"),
    HARDWARE_PER(STALLED_CYCLES_BACKEND, CPU_CYCLES, 100, "% of cycles"),
};

struct rate {
    double value;
    const char *unit;
};

/* The values of one stretch of time. */
struct stretch {
    const struct zs_count_plan *plan;
    const struct zs_counter_value *values;
    uint64_t wall_ns;
};

static bool is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}

/* The divisor must count the same modes, and is best from the same group. NAN if there is none. */
static double divisor(const struct stretch *stretch, size_t index, uint32_t type, uint64_t config)
{
    const struct zs_plan_event *of = &stretch->plan->events.items[index];
    double found = NAN;
    for (size_t i = 0; i < stretch->plan->events.count; i++) {
        const struct zs_plan_event *other = &stretch->plan->events.items[i];
        const struct perf_event_attr *attr = &other->event.attr;
        if (attr->type == type && attr->config == config &&
            zs_counter_has_value(&stretch->values[i]) &&
            (is_clock(attr) || (attr->exclude_kernel == of->event.attr.exclude_kernel &&
                                attr->exclude_user == of->event.attr.exclude_user)) &&
            (isnan(found) || other->group == of->group))
            found = (double)stretch->values[i].value;
    }
    return found;
}

static struct rate rate_of(const struct stretch *stretch, size_t index)
{
    const struct zs_event *event = &stretch->plan->events.items[index].event;
    const struct perf_event_attr *attr = &event->attr;
    const struct zs_counter_value *value = &stretch->values[index];
    double count = (double)value->value * event->scale;
    struct rate rate = {NAN, NULL};
    if (!zs_counter_has_value(value))
        return rate;
    if (is_clock(attr))
        rate = (struct rate){count / (double)stretch->wall_ns, "CPUs busy"};
    if (attr->type == PERF_TYPE_HW_CACHE && attr->config & CACHE_MISS)
        rate = (struct rate){100 * count /
                                 divisor(stretch, index, attr->type, attr->config ^ CACHE_MISS),
                             "% of accesses"};
    for (const struct rate_rule *rule = rules; rule < rules + ZS_COUNT(rules); rule++)
        if (rule->type == attr->type && rule->config == attr->config)
            rate = (struct rate){rule->factor * count /
                                     divisor(stretch, index, rule->per_type, rule->per_config),
                                 rule->unit};
    if (!isfinite(rate.value))
        rate = (struct rate){1e9 * count / (double)value->enabled_ns, "per CPU second"};
    return isfinite(rate.value) ? rate : (struct rate){NAN, NULL};
}

enum { TIME, VALUE, EVENT, STATUS, RATE, RATE_TEXT, UNIT, RUNNING, RAW, MODES, REASON, COLUMNS };

static const struct zs_column columns[COLUMNS] = {
    [TIME] = {"time", NULL},          [VALUE] = {"value", NULL},
    [EVENT] = {"event", NULL},        [STATUS] = {"status", NULL},
    [RATE] = {"rate", NULL},          [RATE_TEXT] = {"rate_unit", " "},
    [UNIT] = {"unit", ZS_HIDDEN},     [RUNNING] = {"running_percent", ZS_HIDDEN},
    [RAW] = {"raw", ZS_HIDDEN},       [MODES] = {"modes", ZS_HIDDEN},
    [REASON] = {"reason", ZS_HIDDEN},
};

static struct zs_value shown_value(const struct zs_event *event,
                                   const struct zs_counter_value *value, bool for_people)
{
    if (!zs_counter_has_value(value))
        return zs_null();
    if (for_people && is_clock(&event->attr))
        return zs_seconds((double)value->value / 1e9);
    return event->scale == 1 ? zs_count(value->value)
                             : zs_real((double)value->value * event->scale, 2);
}

/* The row starts at column `first`. */
static void show_row(struct zs_result *result, const struct stretch *stretch, size_t index,
                     size_t first, uint64_t time_ns)
{
    const struct zs_plan_event *planned = &stretch->plan->events.items[index];
    const struct zs_event *event = &planned->event;
    const struct zs_counter_value *value = &stretch->values[index];
    bool for_people = zs_result_for_people(result), has_value = zs_counter_has_value(value);
    double running = 100 * (double)value->running_ns / (double)value->enabled_ns;
    struct rate rate = rate_of(stretch, index);
    char status[48];
    snprintf(status, sizeof status, "%s", status_names[value->status]);
    if (for_people && value->status == ZS_COUNTER_SCALED)
        snprintf(status, sizeof status, "scaled from %.0f%%", running);
    for (char *gap; for_people && (gap = strchr(status, '_'));)
        *gap = ' ';

    struct zs_value cells[COLUMNS] = {
        [TIME] = zs_real((double)time_ns / 1e9, for_people ? 3 : 6),
        [VALUE] = shown_value(event, value, for_people),
        [EVENT] = zs_text(event->name),
        [STATUS] = zs_toned(value->status == ZS_COUNTER_COUNTED ? ZS_TONE_PLAIN : ZS_TONE_WARN,
                            zs_text(status)),
        [RATE] = zs_real(rate.value, for_people && rate.value >= 1000 ? 0 : 3),
        [RATE_TEXT] = zs_text(rate.unit || !for_people ? rate.unit : ""),
        [UNIT] = zs_text(event->unit[0] ? event->unit : NULL),
        [RUNNING] = zs_percent(running, 2),
        [RAW] = has_value ? zs_count(value->raw) : zs_null(),
        [MODES] = zs_text(event->attr.exclude_kernel ? "user"
                          : event->attr.exclude_user ? "kernel"
                                                     : "all"),
        [REASON] = zs_text(planned->reason),
    };
    zs_result_cells(result, cells + first);
}

static void begin(struct zs_count_view *view)
{
    const struct zs_measure_options *options = view->options;
    char command[ZS_COMMAND_TEXT_SIZE];
    view->has_begun = true;
    zs_result_begin(view->result, ZS_EVIDENCE_COUNTED, "Counters");
    if (options->command)
        zs_result_fact(view->result, "command", NULL,
                       zs_text(zs_command_text((const char *const *)options->command, command)));
    else
        zs_result_fact(view->result, "pid", NULL, zs_integer(options->pid));
    zs_result_fact(view->result, "function", options->function ? NULL : ZS_HIDDEN,
                   zs_text(options->function));
}

void zs_count_view_interval(struct zs_count_view *view, uint64_t start_ns, uint64_t end_ns,
                            const struct zs_counter_value *values)
{
    struct stretch stretch = {view->options->plan, values, end_ns - start_ns};
    if (!view->has_begun) {
        begin(view);
        zs_result_table(view->result, "intervals", NULL, columns, COLUMNS);
    }
    for (size_t i = 0; i < stretch.plan->events.count; i++)
        if (!stretch.plan->events.items[i].reason || !zs_result_for_people(view->result))
            show_row(view->result, &stretch, i, TIME, end_ns);
    zs_result_flush(view->result);
}

static void say(void *result, bool is_gap, const char *sentence)
{
    (is_gap ? zs_result_incomplete : zs_result_note)(result, "%s", sentence);
}

static void explain_missing(struct zs_result *result, const struct stretch *stretch)
{
    const struct zs_count_plan *plan = stretch->plan;
    bool lacks_instructions = false;
    for (size_t i = 0; i < plan->events.count; i++) {
        const struct zs_plan_event *planned = &plan->events.items[i];
        const struct perf_event_attr *attr = &planned->event.attr;
        if (planned->reason)
            zs_result_note(result, "%s: %s.",
                           planned->status == ZS_COUNTER_NOT_COUNTED ? "Not counted"
                                                                     : "Not supported",
                           planned->reason);
        else if (stretch->values[i].status == ZS_COUNTER_NOT_COUNTED)
            zs_result_note(result, "%s",
                           stretch->values[i].enabled_ns
                               ? "Not counted: an event never had its turn on the counters. Ask "
                                 "for fewer, or measure a longer run."
                               : "Not counted: the kernel takes counters off a setuid program.");
        else if (stretch->values[i].status == ZS_COUNTER_SCALED)
            zs_result_note(result, "A scaled value is an estimate: its event was on a counter for "
                                   "only part of the time.");
        lacks_instructions |= planned->reason && attr->type == PERF_TYPE_HARDWARE &&
                              attr->config == PERF_COUNT_HW_INSTRUCTIONS;
    }
    if (plan->remedy[0])
        zs_result_note(result, "What to do: %s.", plan->remedy);
    if (lacks_instructions && !strstr(plan->remedy, "--exact"))
        zs_result_note(result,
                       "`zenscope count --exact` counts instructions and branches with no PMU.");
}

void zs_count_view_totals(struct zs_count_view *view, const struct zs_measurement *measurement)
{
    struct zs_result *result = view->result;
    const struct zs_watch_result *calls = &measurement->calls;
    const char *function = view->options->function;
    struct stretch stretch = {view->options->plan, measurement->values,
                              function ? calls->wall_ns : measurement->elapsed_ns};
    if (view->has_begun)
        zs_result_close(result);
    else
        begin(view);
    zs_result_fact(result, "seconds", "elapsed", zs_seconds((double)measurement->elapsed_ns / 1e9));
    if (function) {
        zs_result_fact(result, "calls", NULL, zs_count(calls->calls));
        zs_result_fact(result, "seconds_in_calls", "in calls",
                       zs_seconds((double)calls->wall_ns / 1e9));
        zs_result_fact(result, "stops", ZS_HIDDEN, zs_count(calls->calls + calls->extra_stops));
        zs_result_note(result,
                       "Watching the calls stopped them %s time%s. Each stop adds a context switch "
                       "and some kernel work to the counts; events with :u leave that out.",
                       zs_spell(zs_count(calls->calls + calls->extra_stops)),
                       calls->calls + calls->extra_stops == 1 ? "" : "s");
    }
    zs_result_table(result, "counters", NULL, columns + VALUE, COLUMNS - VALUE);
    for (size_t i = 0; i < stretch.plan->events.count; i++)
        show_row(result, &stretch, i, VALUE, 0);
    zs_result_close(result);
    explain_missing(result, &stretch);
    zs_measurement_explain(view->options, measurement, say, result);
}
