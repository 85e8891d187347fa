#include "report/view/views.h"

#include <math.h>
#include <string.h>

#include "analysis/memory_facts.h"
#include "base/util.h"
#include "host/cpu.h"
#include "report/view/calibration.h"
#include "report/view/model_place.h"

enum { ROWS_FOR_PEOPLE = 20 };

struct replayed {
    struct zs_calibration calibration;
    struct zs_model_rows rows;
    struct zs_model_counts total; /* of the rows */
    uint64_t instructions, timed;
    double slots; /* of all code, selected or not */
};

static int replay_one(const struct zs_recording *recording, const struct zs_request *request,
                      enum zs_model_grouping grouping, struct replayed *replayed,
                      struct zs_error *error)
{
    const struct zs_machine *machine = &replayed->calibration.machine;
    struct zs_model_options options = {.ranges = recording->ranges.items,
                                       .range_count = recording->ranges.count,
                                       .thread = request->query.thread,
                                       .last = request->query.last,
                                       .progress = request->query.progress};
    struct zs_model model;
    ZS_TRY(zs_model_run(recording->reader, machine, &options, &model, error));
    int status = zs_model_rows_add(&replayed->rows, recording, &model, grouping, error);
    replayed->instructions += model.instructions;
    replayed->timed += model.timed;
    replayed->slots += model.cycles * machine->width;
    zs_model_free(&model);

    struct zs_cpu here;
    zs_cpu_detect(&here);
    if (!strstr(recording->info->cpu.brand, here.brand))
        zs_result_note(request->result, "%s was recorded on another CPU (%s) than this one.",
                       recording->name, recording->info->cpu.brand);
    return status;
}

static int replay(const struct zs_traces *traces, const struct zs_request *request,
                  enum zs_model_grouping grouping, struct replayed *replayed,
                  struct zs_error *error)
{
    if (request->query.callees && !request->query.has_call) {
        zs_error_set(error, ZS_ERR_ARGUMENT, "the %s view cannot select callees", request->view);
        zs_error_advise(error, "record only that function, with trace --function");
        return ZS_ERR_ARGUMENT;
    }
    ZS_TRY(zs_recording_check_function(traces->all, error));
    ZS_TRY(zs_calibration_get(&replayed->calibration, false, request->query.progress, error));
    for (size_t i = 0; i < traces->count; i++)
        ZS_TRY(replay_one(&traces->all[i], request, grouping, replayed, error));
    zs_vec_each (row, &replayed->rows)
        zs_model_counts_add(&replayed->total, &row->counts);
    return ZS_OK;
}

static struct zs_value event(const struct zs_model_counts *counts, enum zs_model_event which)
{
    return zs_count((uint64_t)llround(counts->events[which]));
}

static void finish(const struct replayed *replayed, struct zs_result *result)
{
    zs_result_fact(result, "instructions", ZS_HIDDEN, zs_count(replayed->instructions));
    zs_result_fact(result, "modelled_instructions", ZS_HIDDEN, zs_count(replayed->timed));
    zs_calibration_summary(result, &replayed->calibration);
    if (replayed->timed < replayed->instructions)
        zs_result_note(result,
                       "Every count is scaled up from windows that hold %s of the %s "
                       "instructions, so rare lines may be missing.",
                       zs_spell(zs_count(replayed->timed)),
                       zs_spell(zs_count(replayed->instructions)));
    zs_result_note(result, "These figures come from a model; topdown --model measures its error "
                           "on a program.");
}

static const struct {
    const char *key, *label;
    enum zs_model_event event;
} memory_events[] = {
    {"reads", NULL, ZS_MODEL_READ},
    {"writes", NULL, ZS_MODEL_WRITE},
    {"l1_misses", "L1 misses", ZS_MODEL_L1_MISS},
    {"l2_misses", "L2 misses", ZS_MODEL_L2_MISS},
    {"l3_misses", "L3 misses", ZS_MODEL_L3_MISS},
    {"prefetched", NULL, ZS_MODEL_PREFETCHED},
    {"tlb_misses", ZS_HIDDEN, ZS_MODEL_TLB_MISS},
    {"page_walks", NULL, ZS_MODEL_PAGE_WALK},
};

#define MEMORY_EVENTS ZS_COUNT(memory_events)

static void show_memory(struct replayed *replayed, struct zs_program *program,
                        const struct zs_request *request)
{
    struct zs_result *result = request->result;
    zs_result_begin(result, ZS_EVIDENCE_MODELLED, "Cache and TLB misses by line");
    struct zs_column columns[] = {[MEMORY_EVENTS] = {"stall_percent", "of slots"},
                                  ZS_MODEL_PLACE_COLUMNS};
    for (size_t i = 0; i < MEMORY_EVENTS; i++) {
        columns[i] = (struct zs_column){memory_events[i].key, memory_events[i].label};
        zs_result_fact(result, columns[i].key, columns[i].label,
                       event(&replayed->total, memory_events[i].event));
    }
    /* Slots lost come first. Misses that cost none, and then accesses, order the rest. */
    const double lesser = 1e-6;
    zs_vec_each (row, &replayed->rows) {
        const double *events = row->counts.events;
        row->rank = row->counts.slots[ZS_USE_MEMORY] + events[ZS_MODEL_L1_MISS] +
                    lesser * (events[ZS_MODEL_READ] + events[ZS_MODEL_WRITE]);
    }
    size_t count = zs_request_rows(request, zs_model_rows_rank(&replayed->rows), ROWS_FOR_PEOPLE);
    zs_result_table(result, "lines", NULL, columns, ZS_COUNT(columns));
    for (size_t n = 0; n < count; n++) {
        const struct zs_model_row *row = &replayed->rows.items[n];
        struct zs_model_place at = zs_model_row_place(program, row);
        struct zs_value cells[] = {[MEMORY_EVENTS] = zs_percent(
                                       100 * row->counts.slots[ZS_USE_MEMORY] / replayed->slots, 1),
                                   ZS_MODEL_PLACE_CELLS(at)};
        for (size_t i = 0; i < MEMORY_EVENTS; i++)
            cells[i] = event(&row->counts, memory_events[i].event);
        zs_result_cells(result, cells);
    }
    zs_result_close(result);
    if (zs_result_for_people(result))
        zs_result_note(result, "--by object ranks globals, heap blocks and stacks instead.");
    finish(replayed, result);
}

int zs_view_memory(const struct zs_traces *traces, struct zs_request *request,
                   struct zs_error *error)
{
    for (size_t i = 0; i < traces->count; i++)
        ZS_TRY(zs_recording_need_memory(&traces->all[i], error));
    struct replayed replayed = {0};
    int status = replay(traces, request, ZS_ROWS_BY_LINE, &replayed, error);
    if (status == ZS_OK)
        show_memory(&replayed, traces->program, request);
    zs_vec_free(&replayed.rows);
    return status;
}

static struct zs_value mispredicted_share(const struct zs_model_counts *counts)
{
    return zs_percent(100 * counts->events[ZS_MODEL_MISPREDICT] / counts->events[ZS_MODEL_RAN], 1);
}

static void show_branches(struct replayed *replayed, struct zs_program *program,
                          const struct zs_request *request)
{
    static const struct zs_column columns[] = {{"mispredicted", NULL},
                                               {"mispredicted_percent", "rate"},
                                               {"branches", NULL},
                                               {"taken", NULL},
                                               ZS_MODEL_PLACE_COLUMNS};
    struct zs_result *result = request->result;
    const struct zs_model_counts *total = &replayed->total;
    zs_result_begin(result, ZS_EVIDENCE_MODELLED, "Mispredicted branches by line");
    zs_result_fact(result, "branches", NULL, event(total, ZS_MODEL_RAN));
    zs_result_fact(result, "taken", NULL, event(total, ZS_MODEL_TAKEN));
    zs_result_fact(result, "mispredicted", NULL, event(total, ZS_MODEL_MISPREDICT));
    zs_result_fact(result, "mispredicted_percent", "rate", mispredicted_share(total));

    /* The second term is below one, so it only orders lines with equal mispredictions. */
    zs_vec_each (row, &replayed->rows)
        row->rank = round(row->counts.events[ZS_MODEL_MISPREDICT]) +
                    row->counts.events[ZS_MODEL_RAN] / (total->events[ZS_MODEL_RAN] + 1);
    size_t count = zs_request_rows(request, zs_model_rows_rank(&replayed->rows), ROWS_FOR_PEOPLE);
    zs_result_table(result, "lines", NULL, columns, ZS_COUNT(columns));
    for (size_t n = 0; n < count; n++) {
        const struct zs_model_counts *counts = &replayed->rows.items[n].counts;
        struct zs_model_place at = zs_model_row_place(program, &replayed->rows.items[n]);
        zs_result_row(result, event(counts, ZS_MODEL_MISPREDICT), mispredicted_share(counts),
                      event(counts, ZS_MODEL_RAN), event(counts, ZS_MODEL_TAKEN),
                      ZS_MODEL_PLACE_CELLS(at));
    }
    zs_result_close(result);
    finish(replayed, result);
}

int zs_view_branches(const struct zs_traces *traces, struct zs_request *request,
                     struct zs_error *error)
{
    struct replayed replayed = {0};
    int status = replay(traces, request, ZS_ROWS_OF_BRANCHES, &replayed, error);
    if (status == ZS_OK)
        show_branches(&replayed, traces->program, request);
    zs_vec_free(&replayed.rows);
    return status;
}
