#include "report/costs.h"

#include "analysis/surveyed.h"
#include "analysis/trace_profile.h"

const char *zs_costs_keep(struct zs_costs *costs, const char *text)
{
    const char *kept = zs_intern(costs->texts, text ? text : "");
    costs->out_of_memory |= !kept;
    return kept ? kept : "";
}

void zs_costs_add_module(struct zs_costs *costs, const char *name, const char *build_id)
{
    struct zs_cost_module module = {zs_costs_keep(costs, name), zs_costs_keep(costs, build_id)};
    costs->out_of_memory |= !zs_vec_push(&costs->modules, module);
}

void zs_costs_add_function(struct zs_costs *costs, const char *module, const char *function,
                           uint64_t cost)
{
    struct zs_named_cost entry = {zs_costs_keep(costs, module), zs_costs_keep(costs, function),
                                  cost};
    costs->out_of_memory |= !zs_vec_push(&costs->functions, entry);
}

static void take_profile(struct zs_costs *costs, const struct zs_profile *profile)
{
    struct zs_program *program = profile->program;
    costs->evidence = profile->evidence;
    costs->unit = profile->unit;
    costs->total = profile->total;
    for (uint32_t i = ZS_UNKNOWN + 1; i < zs_program_module_count(program); i++) {
        char id[ZS_BUILD_ID_TEXT];
        zs_build_id_format(&zs_program_module(program, i)->build_id, id);
        zs_costs_add_module(costs, zs_program_module(program, i)->name, id);
    }
    zs_vec_each (cost, &profile->functions)
        zs_costs_add_function(costs, zs_program_module_name(program, cost->function),
                              zs_program_full_name(program, cost->function), cost->own);
}

static int load_trace(struct zs_costs *costs, struct zs_query *query, struct zs_error *error)
{
    /* A gate on a function must notice a change in what it calls. */
    query->callees = true;
    struct zs_traces traces;
    struct zs_profile profile = {0};
    size_t reasons = query->notes ? query->notes->reasons.count : 0;
    int status = zs_traces_open(&traces, query, error);
    if (status == ZS_OK)
        status = zs_traces_profile(&traces, query, 0, &profile, error);
    if (status == ZS_OK) {
        take_profile(costs, &profile);
        costs->truncated =
            traces.truncated || (query->notes && query->notes->reasons.count > reasons);
        costs->signal = zs_recording_fatal_signal(traces.all);
        costs->exit_status = zs_recording_exit_status(traces.all);
        costs->scope = zs_costs_keep(costs, traces.all->info->function);
        costs->cpu = zs_costs_keep(costs, traces.all->info->cpu.brand);
    }
    zs_profile_free(&profile);
    zs_traces_close(&traces);
    return status;
}

static int load_survey(struct zs_costs *costs, struct zs_query *query, struct zs_error *error)
{
    struct zs_surveyed surveyed;
    int status = zs_surveyed_open(&surveyed, query, 0, error);
    if (status == ZS_OK)
        status = zs_surveyed_finish(&surveyed, error);
    if (status == ZS_OK) {
        take_profile(costs, surveyed.profile);
        costs->truncated = surveyed.facts.truncated;
        costs->events = zs_costs_keep(costs, surveyed.facts.events);
        costs->rates = zs_costs_keep(costs, surveyed.facts.rates);
        costs->cpu = zs_costs_keep(costs, surveyed.facts.cpu);
    }
    zs_surveyed_close(&surveyed);
    return status;
}

int zs_costs_load(struct zs_costs *costs, struct zs_intern *texts, const struct zs_input *input,
                  const struct zs_query *query, struct zs_error *error)
{
    *costs = (struct zs_costs){.texts = texts, .name = input->name, .exit_status = -1};
    costs->scope = costs->events = costs->rates = costs->cpu = zs_costs_keep(costs, NULL);
    struct zs_query one = *query;
    one.inputs = input;
    one.input_count = 1;
    one.names_inputs = true;
    ZS_TRY(input->kind == ZS_INPUT_TRACE    ? load_trace(costs, &one, error)
           : input->kind == ZS_INPUT_SURVEY ? load_survey(costs, &one, error)
                                            : zs_costs_load_json(costs, &one, error));
    return costs->out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

void zs_costs_free(struct zs_costs *costs)
{
    zs_vec_free(&costs->modules);
    zs_vec_free(&costs->functions);
}
