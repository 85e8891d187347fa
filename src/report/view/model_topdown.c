#include "report/view/model_topdown.h"

#include <math.h>

#include "base/util.h"
#include "model/pipeline.h"
#include "report/view/calibration.h"
#include "report/view/model_place.h"
#include "report/view/model_sharing.h"
#include "report/view/topdown.h"

/* People get the few rows that matter, and machines more. */
static const struct cut {
    size_t rows;
    double least_percent;
} for_people = {3, 2}, for_machines = {20, 0.05};

struct view {
    struct zs_result *result;
    struct zs_program *program;
    struct zs_model_rows functions, lines;
    double slots;
    enum zs_bucket buckets[5]; /* largest first, with retiring last */
};

static void order_buckets(struct view *view, const struct zs_topdown *topdown)
{
    static const enum zs_bucket stalls[] = {ZS_BUCKET_FRONTEND, ZS_BUCKET_BAD_SPECULATION,
                                            ZS_BUCKET_CORE, ZS_BUCKET_MEMORY};
    for (size_t i = 0; i < ZS_COUNT(stalls); i++) {
        size_t at = i;
        for (; at > 0 && topdown->percent[view->buckets[at - 1]] < topdown->percent[stalls[i]];
             at--)
            view->buckets[at] = view->buckets[at - 1];
        view->buckets[at] = stalls[i];
    }
    view->buckets[ZS_COUNT(stalls)] = ZS_BUCKET_RETIRING;
}

/* Returns how many rows are worth showing. Each one's rank is its percent of all slots. */
static size_t rank(const struct view *view, struct zs_model_rows *rows, enum zs_bucket bucket)
{
    struct cut cut = zs_result_for_people(view->result) ? for_people : for_machines;
    zs_vec_each (row, rows)
        row->rank = 100 * zs_model_slots(&row->counts, bucket) / view->slots;
    size_t count = zs_model_rows_rank(rows);
    for (count = ZS_MIN(count, cut.rows);
         count > 0 && rows->items[count - 1].rank < cut.least_percent;)
        count--;
    return count;
}

static void show_functions(struct view *view)
{
    static const struct zs_column columns[] = {
        {"bucket", NULL}, {"percent", "of slots"}, {"module", NULL}, {"function", NULL}};
    zs_result_aside(view->result, "functions", "Slots by function", columns, ZS_COUNT(columns));
    for (size_t b = 0; b < ZS_COUNT(view->buckets); b++) {
        size_t count = rank(view, &view->functions, view->buckets[b]);
        for (size_t i = 0; i < count; i++) {
            const struct zs_model_row *row = &view->functions.items[i];
            struct zs_model_place at = zs_model_row_place(view->program, row);
            zs_result_row(view->result, zs_text(zs_bucket_name(view->buckets[b])),
                          zs_percent(row->rank, 1), at.module, at.function);
        }
    }
    zs_result_close(view->result);
}

static void show_lines(struct view *view)
{
    static const struct zs_column columns[] = {
        {"bucket", NULL}, {"percent", "of slots"}, ZS_MODEL_PLACE_COLUMNS};
    zs_result_aside(view->result, "lines", "Slots by line", columns, ZS_COUNT(columns));
    for (size_t b = 0; b < ZS_COUNT(view->buckets); b++) {
        size_t count = rank(view, &view->lines, view->buckets[b]);
        for (size_t i = 0; i < count; i++) {
            const struct zs_model_row *row = &view->lines.items[i];
            struct zs_model_place at = zs_model_row_place(view->program, row);
            zs_result_row(view->result, zs_text(zs_bucket_name(view->buckets[b])),
                          zs_percent(row->rank, 1), ZS_MODEL_PLACE_CELLS(at));
        }
    }
    zs_result_close(view->result);
}

struct lacking {
    uint16_t mnemonic;
    double count;
};

struct lacking_list {
    struct lacking *items;
    size_t count, capacity;
};

static int by_count(const void *left, const void *right)
{
    const struct lacking *a = left, *b = right;
    return a->count != b->count ? ZS_COMPARE(b->count, a->count)
                                : ZS_COMPARE(a->mnemonic, b->mnemonic);
}

static bool list_lacking(const struct zs_model *model, const struct zs_machine *machine,
                         struct lacking_list *list)
{
    for (size_t id = 0; id < model->site_count; id++) {
        const struct zs_model_site *site = &model->sites[id];
        if (site->counts.events[ZS_MODEL_RAN] == 0 || !zs_pipeline_lacks(machine, &site->op))
            continue;
        size_t at = 0;
        while (at < list->count && list->items[at].mnemonic != site->op.mnemonic)
            at++;
        if (at == list->count && !zs_vec_push(list, (struct lacking){site->op.mnemonic, 0}))
            return false;
        list->items[at].count += site->counts.events[ZS_MODEL_RAN];
    }
    zs_vec_sort(list, by_count);
    return true;
}

static void show_lacking(struct zs_result *result, const struct lacking_list *list, bool sampled)
{
    const struct zs_column columns[] = {{"mnemonic", "instruction"},
                                        {"count", sampled ? "estimated count" : NULL}};
    zs_result_aside(result, "unmodelled",
                    list->count ? "Not in the model, and taken for additions" : ZS_HIDDEN, columns,
                    ZS_COUNT(columns));
    zs_vec_each (entry, list)
        zs_result_row(result, zs_text(zs_op_mnemonic(entry->mnemonic)),
                      zs_count((uint64_t)llround(entry->count)));
    zs_result_close(result);
}

static void show_trust(struct zs_result *result, const struct zs_model *model,
                       const struct zs_timed *timed, enum zs_confidence confidence)
{
    double cpu = timed->user_seconds + timed->kernel_seconds;
    bool sampled = model->timed < model->instructions;
    const char *if_timed = isnan(timed->cycles) ? ZS_HIDDEN : NULL;
    zs_result_line(result, ZS_TONE_PLAIN, "%s", "");
    zs_result_fact(result, "confidence", NULL,
                   zs_toned(confidence == ZS_CONFIDENCE_HIGH ? ZS_TONE_GOOD : ZS_TONE_WARN,
                            zs_text(zs_confidence_name(confidence))));
    zs_result_fact(result, "runs", "runs of the program", zs_count(1 + timed->runs));
    zs_result_fact(result, "timed_cycles", ZS_HIDDEN, zs_real(timed->cycles, 0));
    zs_result_fact(result, "seconds", ZS_HIDDEN, zs_seconds(timed->seconds));
    zs_result_fact(result, "user_seconds", if_timed ? if_timed : "time in the program",
                   zs_seconds(timed->user_seconds));
    zs_result_fact(result, "kernel_seconds",
                   if_timed ? if_timed : "in the kernel, outside the model",
                   zs_seconds(timed->kernel_seconds));
    zs_result_fact(result, "kernel_percent", ZS_HIDDEN,
                   zs_percent(100 * timed->kernel_seconds / cpu, 1));
    zs_result_fact(result, "instructions", NULL, zs_count(model->instructions));
    zs_result_fact(result, "modelled_instructions", sampled ? "in the model's windows" : ZS_HIDDEN,
                   zs_count(model->timed));
    zs_result_fact(result, "sampling_error_percent", sampled ? "sampling error" : ZS_HIDDEN,
                   zs_percent(100 * model->sampling_error, 1));
}

static int gather(struct view *view, const struct zs_modelled_trace *trace,
                  struct lacking_list *lacking, struct zs_error *error)
{
    if (!list_lacking(&trace->model, &trace->calibration.machine, lacking))
        return zs_fail_memory(error);
    ZS_TRY(zs_model_rows_add(&view->functions, &trace->recording, &trace->model,
                             ZS_ROWS_BY_FUNCTION, error));
    return zs_model_rows_add(&view->lines, &trace->recording, &trace->model, ZS_ROWS_BY_LINE,
                             error);
}

int zs_model_topdown_view(struct zs_result *result, struct zs_modelled_trace *trace,
                          struct zs_error *error)
{
    const struct zs_machine *machine = &trace->calibration.machine;
    const struct zs_model *model = &trace->model;
    struct zs_slots slots;
    struct zs_topdown topdown;
    enum zs_confidence confidence = zs_model_judge(model, machine, &trace->timed, &slots);
    ZS_TRY(zs_topdown_partition(&slots, &topdown, error));

    struct view view = {result, trace->recording.program, .slots = model->cycles * machine->width};
    struct lacking_list lacking = {0};
    int status = gather(&view, trace, &lacking, error);
    if (status == ZS_OK) {
        order_buckets(&view, &topdown);
        zs_topdown_view(result, &topdown);
        zs_model_sharing_view(result, trace);
        show_functions(&view);
        show_lines(&view);
        show_lacking(result, &lacking, model->timed < model->instructions);
        show_trust(result, model, &trace->timed, confidence);
        zs_calibration_summary(result, &trace->calibration);
        const struct zs_trace_info *info = trace->recording.info;
        for (size_t i = 0; i < info->reason_count; i++)
            zs_result_incomplete(result, "%s", info->reasons[i].text);
    }
    zs_vec_free(&lacking);
    zs_vec_free(&view.functions);
    zs_vec_free(&view.lines);
    return status;
}
