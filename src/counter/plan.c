#include "counter/plan.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "counter/check.h"
#include "host/host.h"
#include "perf/event_names.h"

/* Longer than the kernel takes to rotate groups that share the PMU. */
#define PROBE_NS 25000000

struct planner {
    struct zs_count_plan *plan;
    struct zs_host host;
    struct zs_error *error;
};

static ZS_PRINTF(2) int add_note(struct planner *planner, const char *format, ...)
{
    char *note;
    va_list arguments;
    va_start(arguments, format);
    int length =
        zs_vec_reserve(&planner->plan->notes, 1) ? vasprintf(&note, format, arguments) : -1;
    va_end(arguments);
    if (length < 0)
        return zs_fail_memory(planner->error);
    planner->plan->notes.items[planner->plan->notes.count++] = note;
    return ZS_OK;
}

static int rule_out(struct planner *planner, struct zs_plan_event *planned, uint32_t status,
                    const char *reason, const char *remedy)
{
    planned->status = status;
    planned->reason = strdup(reason);
    if (!planner->plan->remedy[0])
        snprintf(planner->plan->remedy, sizeof planner->plan->remedy, "%s", remedy);
    return planned->reason ? ZS_OK : zs_fail_memory(planner->error);
}

static bool is_core(const struct zs_event *event)
{
    uint32_t type = event->attr.type;
    return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW;
}

/* Intel's slot count, or one of the fractions of it that must be in a group that it leads. */
static bool is_slot_metric(const struct planner *planner, const struct zs_event *event)
{
    return planner->host.cpu.vendor == ZS_VENDOR_INTEL && event->attr.type == PERF_TYPE_RAW &&
           event->attr.config >= zs_core_event_named("slots", ZS_CPU_UNKNOWN)->config &&
           !(event->attr.config & ~ZS_RAW_UMASK(0xff));
}

static bool happens_only_in_kernel(const struct zs_event *event)
{
    uint64_t config = event->attr.config;
    return event->attr.type == PERF_TYPE_SOFTWARE &&
           (config == PERF_COUNT_SW_CONTEXT_SWITCHES || config == PERF_COUNT_SW_CPU_MIGRATIONS ||
            config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

/* The check at open assumes an empty PMU, so a group can open and then never be scheduled. */
static int probe_runs(struct zs_group *group, bool *runs, struct zs_error *error)
{
    struct zs_group_reading before, now;
    ZS_TRY(zs_group_read(group, &before, error));
    ZS_TRY(zs_group_switch(group, true, error));
    uint64_t give_up_ns = zs_now_ns() + PROBE_NS;
    do {
        ZS_TRY(zs_group_read(group, &now, error));
        *runs = now.running_ns > before.running_ns;
    } while (!*runs && now.enabled_ns - before.enabled_ns < PROBE_NS && zs_now_ns() < give_up_ns);
    *runs |= now.enabled_ns == before.enabled_ns; /* no evidence */
    return zs_group_switch(group, false, error);
}

/* 1 if the event has joined `trial`, 0 if it must wait for the next group or has been ruled out. */
static int try_event(struct planner *planner, struct zs_group *trial, struct zs_plan_event *planned)
{
    struct zs_event *event = &planned->event;
    struct zs_error why;
    int status = zs_group_add(trial, event, &why);
    if (status == ZS_OK && event->attr.exclude_kernel && happens_only_in_kernel(event)) {
        zs_group_drop_last(trial);
        return rule_out(planner, planned, ZS_COUNTER_NOT_COUNTED,
                        "it happens in the kernel, and only user mode is counted", "");
    }
    if (status == ZS_OK)
        return 1;
    if (status == ZS_ERR_ARGUMENT && trial->count)
        return 0;
    /* The kernel's table of cache events marks those that make no sense as invalid. */
    if (status == ZS_ERR_ARGUMENT && event->attr.type == PERF_TYPE_HW_CACHE)
        return rule_out(planner, planned, ZS_COUNTER_NOT_SUPPORTED, "this CPU has no such event",
                        "");
    if (status == ZS_ERR_UNAVAILABLE) {
        size_t prefix = strlen("cannot open : ") + strlen(event->name);
        return rule_out(planner, planned, ZS_COUNTER_NOT_SUPPORTED,
                        why.message + ZS_MIN(prefix, strlen(why.message)), why.remedy);
    }
    if (planner->error)
        *planner->error = why;
    return status;
}

static size_t core_members(const struct zs_count_plan *plan, const struct zs_plan_group *group)
{
    size_t count = 0;
    for (size_t i = 0; i < group->count; i++)
        count += is_core(&plan->events.items[group->events[i]].event);
    return count;
}

/* Makes the longest group that runs out of the events from `*next` to `end`, and moves `*next` past
 * it. `was_held_off` says that the kernel accepted a longer one, but never ran it. */
static int fill_group(struct planner *planner, struct zs_group *trial, size_t *next, size_t end,
                      struct zs_plan_group *group, bool *was_held_off)
{
    struct zs_count_plan *plan = planner->plan;
    for (; *next < end && group->count < ZS_GROUP_MAX; ++*next) {
        struct zs_plan_event *planned = &plan->events.items[*next];
        int joined = planned->reason ? 0 : try_event(planner, trial, planned);
        ZS_TRY(joined);
        if (joined)
            group->events[group->count++] = (uint16_t)*next;
        else if (!planned->reason)
            break;
    }
    while (core_members(plan, group) > 1) {
        bool runs;
        ZS_TRY(probe_runs(trial, &runs, planner->error));
        if (runs)
            break;
        *was_held_off = true;
        *next = group->events[--group->count];
        zs_group_drop_last(trial);
    }
    return ZS_OK;
}

static int keep_group(struct planner *planner, struct zs_plan_group *group)
{
    struct zs_count_plan *plan = planner->plan;
    group->allows_rdpmc = true;
    for (size_t i = 0; i < group->count; i++) {
        struct zs_plan_event *planned = &plan->events.items[group->events[i]];
        planned->group = (uint16_t)plan->groups.count;
        planned->member = (uint16_t)i;
        group->allows_rdpmc &=
            is_core(&planned->event) && !is_slot_metric(planner, &planned->event);
    }
    return !group->count || zs_vec_push(&plan->groups, *group) ? ZS_OK
                                                               : zs_fail_memory(planner->error);
}

/* The events from `first` to `end` were asked for as one group. */
static int plan_group(struct planner *planner, size_t first, size_t end)
{
    size_t before = planner->plan->groups.count;
    bool was_held_off = false;
    for (size_t next = first; next < end;) {
        struct zs_group trial = {0};
        struct zs_plan_group group = {0};
        int status = fill_group(planner, &trial, &next, end, &group, &was_held_off);
        zs_group_close(&trial);
        ZS_TRY(status);
        ZS_TRY(keep_group(planner, &group));
    }
    size_t made = planner->plan->groups.count - before;
    if (made < 2)
        return ZS_OK;
    const char *why = !was_held_off ? "it does not fit on the PMU's counters"
                      : planner->host.nmi_watchdog
                          ? "it never ran, since the NMI watchdog holds a counter "
                            "(`sysctl kernel.nmi_watchdog=0` frees it)"
                          : "it never ran, since something else holds some of the counters";
    return add_note(planner, "The group led by %s was regrouped into %zu that take turns: %s.",
                    planner->plan->events.items[first].event.name, made, why);
}

/* Rules out what needs no trial, and the core's events if a guest's PMU cannot be believed. */
static int screen(struct planner *planner)
{
    bool has_core = false;
    zs_vec_each (planned, &planner->plan->events)
        has_core |= is_core(&planned->event);
    struct zs_error absent, implausible;
    bool is_absent = has_core && zs_host_offers(&planner->host, ZS_FACILITY_COUNTERS, &absent) < 0;
    bool is_implausible = has_core && !is_absent &&
                          planner->host.cpu.features & ZS_CPU_HYPERVISOR &&
                          zs_counter_check_plausible(&implausible) < 0;
    zs_vec_each (planned, &planner->plan->events) {
        if (planned->event.per_cpu)
            ZS_TRY(rule_out(planner, planned, ZS_COUNTER_NOT_SUPPORTED,
                            "its PMU counts for a whole CPU, not for a program", ""));
        else if (is_absent && is_core(&planned->event))
            ZS_TRY(rule_out(planner, planned, ZS_COUNTER_NOT_SUPPORTED, absent.message,
                            absent.remedy));
        else if (is_implausible && is_core(&planned->event))
            ZS_TRY(rule_out(planner, planned, ZS_COUNTER_NOT_COUNTED, implausible.message,
                            implausible.remedy));
    }
    return ZS_OK;
}

static bool follows(const struct planner *planner, size_t index)
{
    const struct zs_event *event = &planner->plan->events.items[index].event;
    const struct zs_event *previous = &planner->plan->events.items[index - 1].event;
    return event->follows || (is_slot_metric(planner, event) && is_slot_metric(planner, previous));
}

static int note_narrowing(struct planner *planner)
{
    zs_vec_each (planned, &planner->plan->events)
        if (planned->event.attr.exclude_kernel && !planned->event.has_privilege)
            return add_note(planner,
                            "Only user mode is counted, as kernel.perf_event_paranoid is %d. The "
                            "kernel's share needs 1 or less, or CAP_PERFMON.",
                            planner->host.paranoid);
    return ZS_OK;
}

int zs_count_plan_make(struct zs_count_plan *plan, const char *events, struct zs_error *error)
{
    struct planner planner = {.plan = plan, .error = error};
    struct zs_event_list list = {0};
    *plan = (struct zs_count_plan){0};
    ZS_TRY(zs_event_parse(events, &list, error));
    bool stored = true;
    zs_vec_each (event, &list.events)
        stored &= zs_vec_push(&plan->events, (struct zs_plan_event){.event = *event});
    zs_event_list_free(&list);
    if (!stored)
        return zs_fail_memory(error);

    zs_host_probe(&planner.host);
    ZS_TRY(screen(&planner));
    for (size_t first = 0, end; first < plan->events.count; first = end) {
        for (end = first + 1; end < plan->events.count && follows(&planner, end);)
            end++;
        ZS_TRY(plan_group(&planner, first, end));
    }
    return note_narrowing(&planner);
}

void zs_count_plan_free(struct zs_count_plan *plan)
{
    zs_vec_each (planned, &plan->events)
        free(planned->reason);
    zs_vec_each (note, &plan->notes)
        free(*note);
    zs_vec_free(&plan->events);
    zs_vec_free(&plan->groups);
    zs_vec_free(&plan->notes);
}
