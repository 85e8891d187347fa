/* Checks a lane against a loop whose every instruction, load and branch is known. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "survey/access.h"
#include "survey/sampler.h"

enum {
    TRIPS = 1000000,
    MIN_RUN_NS = 50000000,
    MAX_RUN_NS = 500000000,
    ENOUGH = 20, /* of samples, and of each thing that they should show */
};

/* Follows a pointer that points to itself, so that the loop is slow beside its caller. */
void zs_known_loop(const void *cell, uint64_t trips);
extern const char zs_known_loop_end[];
__asm__(".pushsection .text\n"
        ".type zs_known_loop, @function\n"
        "zs_known_loop:\n"
        "    mov (%rdi), %rdi\n"
        "    mov (%rdi), %rdi\n"
        "    dec %rsi\n"
        "    jnz zs_known_loop\n"
        "zs_known_loop_end:\n"
        "    ret\n"
        ".size zs_known_loop, . - zs_known_loop\n"
        ".popsection");

struct findings {
    const struct zs_meta *meta;
    const void *cell;
    uint64_t samples, in_loop;
    uint64_t loads, wrong_loads, branches, wrong_branches;
};

static bool is_in_loop(uint64_t address)
{
    return address >= (uintptr_t)zs_known_loop && address < (uintptr_t)zs_known_loop_end;
}

static void check_branch(struct findings *found, uint64_t from, uint64_t to)
{
    /* An interrupt is a branch into the kernel from anywhere. */
    if (!is_in_loop(from) || (int64_t)to < 0)
        return;
    found->branches++;
    found->wrong_branches += to != (uintptr_t)zs_known_loop;
}

static int check_sample(void *context, const struct zs_perf_item *item, struct zs_error *error)
{
    struct findings *found = context;
    const struct perf_event_attr *attr = &found->meta->events.items[0].attr;
    struct zs_sample sample;
    if (item->record.type != PERF_RECORD_SAMPLE)
        return ZS_OK;
    if (!zs_sample_parse(attr, &item->record, &sample))
        return zs_fail(error, ZS_ERR_FORMAT, "a sample lacks fields that were asked for");
    if (zs_record_mode(&item->record) != PERF_RECORD_MISC_USER || sample.tid != (uint32_t)gettid())
        return ZS_OK;
    found->samples++;
    found->in_loop += is_in_loop(sample.ip);
    for (size_t i = 0; i < sample.branch_count; i++) {
        struct zs_sample_branch branch = zs_sample_branch_at(&sample, i);
        if (branch.speculation != ZS_SPECULATION_WRONG_PATH)
            check_branch(found, branch.from, branch.to);
    }
    struct zs_ibs_event event = zs_ibs_describe(found->meta, attr, &sample);
    struct zs_ibs_sample ibs;
    struct zs_sampled_access access;
    if (!zs_ibs_decode(&event, &sample, &ibs) || ibs.data.rip_invalid || !is_in_loop(ibs.rip))
        return ZS_OK;
    if (ibs.data.taken && ibs.branch_target)
        check_branch(found, ibs.rip, ibs.branch_target);
    if (zs_sampled_access_of_ibs(&ibs, &access) && access.address) {
        found->loads++;
        found->wrong_loads +=
            access.kind != ZS_SAMPLED_LOAD || access.address != (uintptr_t)found->cell;
    }
    return ZS_OK;
}

static uint64_t thread_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool has_seen_enough(enum zs_lane lane, const struct findings *found)
{
    return found->in_loop >= ENOUGH && (lane > ZS_LANE_IBS || found->branches >= ENOUGH) &&
           (lane != ZS_LANE_IBS || found->loads >= ENOUGH);
}

static int run(struct zs_sampler *sampler, enum zs_lane lane, struct findings *found,
               struct zs_error *error)
{
    ZS_TRY(zs_sampler_launch(sampler, check_sample, found, error));
    for (uint64_t start = thread_time_ns(), spent = 0;
         spent < (has_seen_enough(lane, found) ? MIN_RUN_NS : MAX_RUN_NS);
         spent = thread_time_ns() - start) {
        zs_known_loop(found->cell, TRIPS);
        ZS_TRY(zs_sampler_poll(sampler, 0, error));
    }
    return zs_sampler_finish(sampler, NULL, NULL, error);
}

static int prepare(enum zs_lane lane, struct zs_sampler **sampler, struct zs_error *error)
{
    struct zs_sampler_options options = {
        .size = sizeof options, .pid = getpid(), .flags = ZS_SAMPLER_BRANCHES};
    return zs_sampler_prepare(&options, &lane, -1, sampler, error);
}

int zs_survey_available(enum zs_lane lane, struct zs_error *error)
{
    struct zs_sampler *sampler;
    int status = prepare(lane, &sampler, error);
    zs_sampler_free(sampler);
    return status;
}

static int judge(enum zs_lane lane, const struct findings *found, const char *detail,
                 struct zs_error *error)
{
    const char *fault = NULL;
    if (found->wrong_loads)
        fault = "loads have the wrong address";
    else if (found->wrong_branches)
        fault = "branches have the wrong target";
    else if (!has_seen_enough(lane, found))
        fault = "too little was sampled";
    else if (found->in_loop * 2 < found->samples)
        fault = "most samples lie outside the loop";
    return fault ? zs_fail(error, ZS_ERR_UNAVAILABLE, "%s: %s", fault, detail) : ZS_OK;
}

int zs_survey_self_test(enum zs_lane lane, char *detail, size_t size, struct zs_error *error)
{
    const void *cell = &cell;
    struct zs_sampler *sampler;
    struct findings found = {.cell = cell};
    int status = prepare(lane, &sampler, error);
    if (status == ZS_OK) {
        found.meta = &sampler->meta;
        status = run(sampler, lane, &found, error);
    }
    zs_sampler_free(sampler);
    ZS_TRY(status);
    char branches[64] = "", loads[64] = "";
    if (lane <= ZS_LANE_IBS)
        snprintf(branches, sizeof branches, ", %" PRIu64 " of %" PRIu64 " branches right",
                 found.branches - found.wrong_branches, found.branches);
    if (lane == ZS_LANE_IBS)
        snprintf(loads, sizeof loads, ", %" PRIu64 " of %" PRIu64 " loads right",
                 found.loads - found.wrong_loads, found.loads);
    snprintf(detail, size, "%" PRIu64 " of %" PRIu64 " samples in a known loop%s%s", found.in_loop,
             found.samples, branches, loads);
    return judge(lane, &found, detail, error);
}
