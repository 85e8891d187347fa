#include "model/frontend.h"

#include "base/util.h"
#include "model/resource.h"

enum {
    GROUP_OPS = 8,
    OP_CACHE_WAYS = 8,
    RUN_AHEAD = 12,     /* cycles of work that the queue before dispatch holds */
    PREDICTOR_LEAD = 8, /* cycles by which prediction can be ahead of fetching */
    LONG_INSTRUCTION = 10,
    LINES_IN_FLIGHT = 4, /* along a path that is predicted, but not in sequence */
};

bool zs_frontend_init(struct zs_frontend *frontend, const struct zs_machine *machine,
                      struct zs_hierarchy *hierarchy)
{
    frontend->machine = machine;
    frontend->hierarchy = hierarchy;
    frontend->group_size = ZS_MAX(GROUP_OPS, (unsigned)machine->width);
    return zs_predictor_init(&frontend->predictor, machine) &&
           zs_cache_init(&frontend->op_cache,
                         machine->op_cache / frontend->group_size / OP_CACHE_WAYS, OP_CACHE_WAYS);
}

void zs_frontend_free(struct zs_frontend *frontend)
{
    zs_predictor_free(&frontend->predictor);
    zs_cache_free(&frontend->op_cache);
}

static bool starts_group(const struct zs_frontend *frontend, const struct zs_step *step)
{
    return frontend->group_room == 0 || step->address / ZS_LINE_BYTES != frontend->line;
}

static struct zs_lookup open_group(struct zs_frontend *frontend, uint64_t address)
{
    bool new_line = address / ZS_LINE_BYTES != frontend->line;
    frontend->line = address / ZS_LINE_BYTES;
    frontend->group_room = frontend->group_size;
    /* Code in sequence fills the sets evenly. */
    uint32_t set = (uint32_t)(frontend->line % frontend->op_cache.sets);
    frontend->decoding = !zs_cache_touch(&frontend->op_cache, set, address);
    return frontend->decoding && new_line ? zs_hierarchy_code(frontend->hierarchy, address)
                                          : (struct zs_lookup){0};
}

static void stall_until(struct zs_frontend *frontend, double time)
{
    frontend->stalled += zs_later(time - frontend->time, 0);
    frontend->time = zs_later(frontend->time, time);
}

static void wait_for_line(struct zs_frontend *frontend, struct zs_lookup found, bool in_sequence)
{
    const struct zs_machine *machine = frontend->machine;
    const struct zs_level_timing *level = &machine->levels[found.level];
    double streamed = found.level == ZS_DRAM
                          ? zs_later(level->read_line, machine->levels[ZS_L3].code_line)
                          : level->code_line;
    double latency = (found.level == ZS_L1 ? 0 : level->latency) +
                     (found.translation == ZS_PAGE_WALK  ? machine->tlb2_miss
                      : found.translation == ZS_TLB2_HIT ? machine->tlb1_miss
                                                         : 0);
    if (frontend->redirected)
        stall_until(frontend, frontend->time + latency);
    else if (in_sequence)
        stall_until(frontend, frontend->line_start + streamed);
    else
        stall_until(frontend, frontend->line_start + zs_later(streamed, latency / LINES_IN_FLIGHT));
}

double zs_frontend_deliver(struct zs_frontend *frontend, const struct zs_step *step, double now)
{
    const struct zs_machine *machine = frontend->machine;
    if (starts_group(frontend, step)) {
        frontend->time =
            zs_later(frontend->time, zs_later(frontend->earliest, frontend->predicted));
        if (frontend->time < now - RUN_AHEAD) {
            frontend->time = now - RUN_AHEAD;
            frontend->stalled = 0;
        }
        uint64_t previous = frontend->line;
        struct zs_lookup found = open_group(frontend, step->address);
        if (found.level != ZS_L1 || found.translation != ZS_TLB1_HIT)
            wait_for_line(frontend, found, frontend->line == previous + 1);
        if (frontend->line != previous)
            frontend->line_start = frontend->time;
        frontend->redirected = false;
        frontend->earliest = frontend->time + ZS_MIN(1, machine->taken_interval);
    }
    /* A fused pair takes one place. */
    frontend->group_room -= step->flow != ZS_FLOW_CONDITIONAL;
    if (frontend->decoding)
        frontend->time += step->length >= LONG_INSTRUCTION ? machine->long_decode_interval
                                                           : machine->decode_interval;
    return frontend->time;
}

static struct zs_prediction predict(struct zs_frontend *frontend, const struct zs_step *step)
{
    uint64_t end = step->address + step->length;
    if (step->next != end)
        frontend->group_room = 0;
    return zs_predictor_step(&frontend->predictor, step->flow, step->address, end, step->next);
}

static double taken_interval(const struct zs_machine *machine, unsigned flow, bool varies)
{
    /* The probe has two targets in turn, which some cores follow faster than any real pattern. */
    if (varies && flow != ZS_FLOW_CONDITIONAL)
        return zs_later(machine->indirect_interval, machine->call_interval);
    if (zs_flow_is_call(flow) || flow == ZS_FLOW_RETURN)
        return machine->call_interval;
    return machine->taken_interval;
}

/* Whether a taken branch is a short skip, on a core that follows one together with the next. */
static bool can_pair(const struct zs_machine *machine, const struct zs_step *step)
{
    return machine->skip_interval < 0.85 * machine->taken_interval &&
           step->flow == ZS_FLOW_CONDITIONAL && step->next - step->address < ZS_LINE_BYTES;
}

bool zs_frontend_follow(struct zs_frontend *frontend, const struct zs_step *step)
{
    struct zs_prediction prediction = predict(frontend, step);
    if (step->next != step->address + step->length) {
        zs_step_count(step, ZS_MODEL_TAKEN);
        frontend->paired = !frontend->paired && can_pair(frontend->machine, step);
        if (frontend->paired)
            frontend->earliest = 0;
        else
            frontend->predicted = zs_later(frontend->predicted, frontend->time - PREDICTOR_LEAD) +
                                  taken_interval(frontend->machine, step->flow, prediction.varies);
    }
    if (prediction.wrong)
        zs_step_count(step, ZS_MODEL_MISPREDICT);
    else if (prediction.unknown)
        stall_until(frontend, frontend->time + frontend->machine->target_miss);
    return prediction.wrong;
}

void zs_frontend_restart(struct zs_frontend *frontend, double time)
{
    frontend->time = frontend->earliest = frontend->predicted = time;
    frontend->stalled = 0;
    frontend->group_room = 0;
    frontend->redirected = true;
}

void zs_frontend_warm(struct zs_frontend *frontend, const struct zs_step *step)
{
    if (starts_group(frontend, step))
        open_group(frontend, step->address);
    frontend->group_room -= step->flow != ZS_FLOW_CONDITIONAL;
    if (zs_flow_is_branch(step->flow))
        predict(frontend, step);
}
