#include "counter/check.h"

#include <math.h>
#include <stdio.h>

#include "counter/group.h"
#include "host/host.h"

#define ATTEMPTS 3       /* another user of the PMU can take it away during one */
#define TOLERANCE 0.01   /* the reads themselves, and interrupts, add a few instructions */
#define MOST_IPC 16      /* above that of any core */
#define LEAST_SHARE 0.5  /* of the loop's instructions, for a PMU to be believed */
#define MOST_FACTOR 1000 /* the caller may be running under instrumentation */

/* Of user mode, in this order. NAN for one that this PMU lacks. */
enum { INSTRUCTIONS, CYCLES, BRANCHES, EVENTS };

struct loop_counts {
    double of[EVENTS];
    bool ran; /* they were on the PMU for the whole loop */
    bool used_rdpmc;
};

static void run_loop(void)
{
    uint64_t turns = ZS_KNOWN_LOOP_TURNS;
    __asm__ volatile("1: dec %0\n\tjnz 1b" : "+r"(turns) : : "cc", "memory");
}

static int read_either_way(const struct zs_group *group, struct zs_group_reading *reading,
                           bool *used_rdpmc, struct zs_error *error)
{
    *used_rdpmc = zs_group_read_in_user_space(group, reading);
    return *used_rdpmc ? ZS_OK : zs_group_read(group, reading, error);
}

static int count_in(struct zs_group *group, bool try_rdpmc, struct loop_counts *counts,
                    struct zs_error *error)
{
    static const char *const names[EVENTS] = {"instructions:u", "cycles:u", "branches:u"};
    size_t member_of[EVENTS];
    for (size_t i = 0; i < EVENTS; i++) {
        struct zs_event event;
        ZS_TRY(zs_event_parse_one(names[i], &event, error));
        member_of[i] = group->count;
        int status = zs_group_add(group, &event, i == INSTRUCTIONS ? error : NULL);
        if (status < 0 && i == INSTRUCTIONS)
            return status;
        if (status < 0)
            member_of[i] = ZS_GROUP_MAX;
        else if (try_rdpmc)
            zs_group_map(group, member_of[i], NULL);
    }
    ZS_TRY(zs_group_switch(group, true, error));
    for (int attempt = 0; attempt < ATTEMPTS && !counts->ran; attempt++) {
        struct zs_group_reading before, after;
        ZS_TRY(read_either_way(group, &before, &counts->used_rdpmc, error));
        run_loop();
        ZS_TRY(read_either_way(group, &after, &counts->used_rdpmc, error));
        uint64_t running = after.running_ns - before.running_ns;
        counts->ran = running && running == after.enabled_ns - before.enabled_ns;
        for (size_t i = 0; i < EVENTS; i++) {
            size_t member = member_of[i];
            counts->of[i] =
                member < ZS_GROUP_MAX ? (double)(after.raw[member] - before.raw[member]) : NAN;
        }
    }
    return ZS_OK;
}

static int count_loop(bool try_rdpmc, struct loop_counts *counts, struct zs_error *error)
{
    struct zs_group group = {0};
    *counts = (struct loop_counts){0};
    int status = count_in(&group, try_rdpmc, counts, error);
    zs_group_close(&group);
    return status;
}

static int judge(const struct loop_counts *counts, struct zs_error *error)
{
    double expected = ZS_KNOWN_LOOP_INSTRUCTIONS;
    bool bad_instructions = counts->of[INSTRUCTIONS] < LEAST_SHARE * expected ||
                            counts->of[INSTRUCTIONS] > MOST_FACTOR * expected;
    if (!counts->ran || !(bad_instructions || counts->of[CYCLES] < expected / MOST_IPC))
        return ZS_OK;
    zs_gate_refuse(error, ZS_GATE_HYPERVISOR,
                   "the PMU is implausible: it counted %.0f %s in a loop of %.0f instructions",
                   counts->of[bad_instructions ? INSTRUCTIONS : CYCLES],
                   bad_instructions ? "instructions" : "cycles", expected);
    zs_error_advise(error, "`zenscope count --exact` and `zenscope topdown --model` need no PMU");
    return ZS_ERR_UNAVAILABLE;
}

int zs_counter_check_plausible(struct zs_error *error)
{
    struct loop_counts counts;
    return count_loop(false, &counts, NULL) < 0 ? ZS_OK : judge(&counts, error);
}

int zs_counter_available(struct zs_error *error)
{
    struct zs_host host;
    struct loop_counts counts;
    zs_host_probe(&host);
    ZS_TRY(zs_host_offers(&host, ZS_FACILITY_COUNTERS, error));
    ZS_TRY(count_loop(false, &counts, error));
    return judge(&counts, error);
}

static int hold_to_answer(const struct loop_counts *counts, struct zs_error *error)
{
    if (!counts->ran)
        return zs_fail(error, ZS_ERR_UNAVAILABLE,
                       "the events never had the PMU for a whole loop: something else holds it");
    if (fabs(counts->of[INSTRUCTIONS] / ZS_KNOWN_LOOP_INSTRUCTIONS - 1) > TOLERANCE ||
        fabs(counts->of[BRANCHES] / ZS_KNOWN_LOOP_TURNS - 1) > TOLERANCE)
        return zs_fail(error, ZS_ERR_UNAVAILABLE,
                       "%s gave %.0f instructions and %.0f branches for a loop of %d and %d",
                       counts->used_rdpmc ? "rdpmc" : "read()", counts->of[INSTRUCTIONS],
                       counts->of[BRANCHES], ZS_KNOWN_LOOP_INSTRUCTIONS, ZS_KNOWN_LOOP_TURNS);
    return ZS_OK;
}

int zs_counter_self_test(char *detail, size_t size, struct zs_error *error)
{
    struct loop_counts by_read, by_rdpmc;
    ZS_TRY(count_loop(false, &by_read, error));
    ZS_TRY(hold_to_answer(&by_read, error));
    ZS_TRY(count_loop(true, &by_rdpmc, error));
    ZS_TRY(hold_to_answer(&by_rdpmc, error));
    snprintf(detail, size, "counted %.0f instructions in a loop of %d; rdpmc %s",
             by_read.of[INSTRUCTIONS], ZS_KNOWN_LOOP_INSTRUCTIONS,
             by_rdpmc.used_rdpmc ? "agrees" : "is not offered");
    return ZS_OK;
}
