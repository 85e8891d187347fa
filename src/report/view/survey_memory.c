/* The memory view of a survey: accesses by function, line, data source, page and cache line. */
#include "base/util.h"
#include "report/view/survey.h"
#include "report/view/views.h"

enum { ROWS_FOR_PEOPLE = 30, ROWS_IN_OVERVIEW = 8, COST_COLUMNS = 13, MAX_KEY_COLUMNS = 7 };

const char *const zs_survey_memory_tables[] = {"function", "line",      "source",
                                               "page",     "cacheline", NULL};

static const struct zs_column cost_columns[COST_COLUMNS] = {
    {.key = "samples"},           {"loads", ZS_HIDDEN},   {.key = "stores"},
    {"l1_misses", "L1 misses"},   {"dram", "DRAM"},       {.key = "remote"},
    {"modified", ZS_HIDDEN},      {"timed", ZS_HIDDEN},   {"total_latency", ZS_HIDDEN},
    {"mean_latency", "latency"},  {"max_latency", "max"}, {"l1_tlb_misses", ZS_HIDDEN},
    {"tlb_misses", "TLB misses"},
};

/* A function, or one line of it. */
struct row {
    struct zs_memory_cost cost;
    uint32_t function;
    struct zs_source_frame line;
};

struct table {
    const struct zs_surveyed *surveyed;
    const struct zs_request *request;
    struct zs_program *program;
    struct zs_result *result;
    struct zs_column columns[COST_COLUMNS + MAX_KEY_COLUMNS];
};

/* Returns how many of the rows to show. */
static size_t open_table(struct table *table, const char *key, const char *label,
                         const struct zs_column *keys, size_t key_count, size_t available)
{
    const struct zs_request *request = table->request;
    memcpy(table->columns, cost_columns, sizeof cost_columns);
    memcpy(table->columns + COST_COLUMNS, keys, key_count * sizeof *keys);
    zs_result_table(table->result, key, label, table->columns, COST_COLUMNS + key_count);
    if (request->by || request->top || !zs_result_for_people(table->result))
        return zs_request_rows(request, available, ROWS_FOR_PEOPLE);
    if (available > ROWS_IN_OVERVIEW)
        zs_result_note(table->result,
                       "--by function, line, source, page or cacheline shows more of one table");
    return ZS_MIN(available, ROWS_IN_OVERVIEW);
}

static void show_row(struct table *table, const struct zs_memory_cost *cost,
                     const struct zs_value keys[MAX_KEY_COLUMNS])
{
    struct zs_value cells[COST_COLUMNS + MAX_KEY_COLUMNS] = {
        zs_count(cost->samples),
        zs_count(cost->loads),
        zs_count(cost->stores),
        cost->source_known ? zs_count(cost->l1_misses) : zs_null(),
        cost->source_known ? zs_count(cost->from_memory) : zs_null(),
        cost->source_known ? zs_count(cost->remote) : zs_null(),
        cost->source_known ? zs_count(cost->modified) : zs_null(),
        zs_count(cost->timed),
        zs_count(cost->latency),
        cost->timed ? zs_real((double)cost->latency / (double)cost->timed, 1) : zs_null(),
        cost->timed ? zs_count(cost->max_latency) : zs_null(),
        cost->tlb_known ? zs_count(cost->l1_tlb_misses) : zs_null(),
        cost->tlb_known ? zs_count(cost->tlb_misses) : zs_null(),
    };
    memcpy(cells + COST_COLUMNS, keys, MAX_KEY_COLUMNS * sizeof *keys);
    zs_result_cells(table->result, cells);
}

static int compare_costs(const struct zs_memory_cost *a, const struct zs_memory_cost *b)
{
    return a->samples != b->samples ? ZS_COMPARE(b->samples, a->samples)
                                    : ZS_COMPARE(b->latency, a->latency);
}

static int by_code(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    if (a->function != b->function)
        return ZS_COMPARE(a->function, b->function);
    if (a->line.line != b->line.line)
        return ZS_COMPARE(a->line.line, b->line.line);
    return strcmp(a->line.file ? a->line.file : "", b->line.file ? b->line.file : "");
}

/* Code is ranked by the time that it waited, where that is known. */
static int slowest_code_first(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int order = a->cost.latency != b->cost.latency ? ZS_COMPARE(b->cost.latency, a->cost.latency)
                                                   : compare_costs(&a->cost, &b->cost);
    return order ? order : by_code(a, b);
}

struct rows {
    ZS_VEC(struct row) all;
};

static bool list_code(const struct table *table, bool by_line, struct rows *rows)
{
    const struct zs_histogram *histogram = &table->surveyed->aggregator.histogram;
    for (uint32_t i = 0; i < histogram->accesses.count; i++) {
        const struct zs_binding *at = zs_surveyed_at(table->surveyed, i);
        struct row row = {.cost = histogram->accesses.items[i], .function = at->function};
        if (row.cost.samples && by_line)
            row.line = zs_program_line_at(table->program, at->module, at->address);
        if (row.cost.samples && !zs_vec_push(&rows->all, row))
            return false;
    }
    zs_vec_sort(&rows->all, by_code);
    size_t kept = 0;
    zs_vec_each (row, &rows->all) {
        if (kept && by_code(&rows->all.items[kept - 1], row) == 0)
            zs_memory_cost_add(&rows->all.items[kept - 1].cost, &row->cost);
        else
            rows->all.items[kept++] = *row;
    }
    rows->all.count = kept;
    zs_vec_sort(&rows->all, slowest_code_first);
    return true;
}

static bool show_code(struct table *table, bool by_line)
{
    static const struct zs_column keys[] = {{.key = "module"},
                                            {.key = "function"},
                                            {NULL, "line"},
                                            {"file", ZS_HIDDEN},
                                            {"line", ZS_HIDDEN}};
    struct rows rows = {0};
    bool fits = list_code(table, by_line, &rows);
    size_t count =
        open_table(table, by_line ? "lines" : "functions", by_line ? "By line" : "By function",
                   keys, by_line ? ZS_COUNT(keys) : 2, fits ? rows.all.count : 0);
    for (size_t i = 0; i < count && i < rows.all.count; i++) {
        const struct row *row = &rows.all.items[i];
        const char *place = zs_program_place(table->program, &row->line);
        show_row(table, &row->cost,
                 (const struct zs_value[MAX_KEY_COLUMNS]){
                     zs_text(zs_program_module_name(table->program, row->function)),
                     zs_text(zs_program_name(table->program, row->function)), zs_text(place),
                     zs_text(row->line.file), place ? zs_integer(row->line.line) : zs_null()});
    }
    zs_result_close(table->result);
    zs_vec_free(&rows.all);
    return fits;
}

static bool show_sources(struct table *table, bool unused)
{
    (void)unused;
    const struct zs_memory_cost *costs = table->surveyed->aggregator.histogram.sources;
    open_table(table, "sources", "By data source", &(struct zs_column){.key = "source"}, 1, 0);
    for (enum zs_data_source source = 0; source < ZS_SOURCE_COUNT; source++)
        if (costs[source].samples)
            show_row(
                table, &costs[source],
                (const struct zs_value[MAX_KEY_COLUMNS]){zs_text(zs_data_source_name(source))});
    zs_result_close(table->result);
    return true;
}

static int hottest_block_first(const void *left, const void *right)
{
    const struct zs_memory_block *a = *(const struct zs_memory_block *const *)left;
    const struct zs_memory_block *b = *(const struct zs_memory_block *const *)right;
    int order = compare_costs(&a->cost, &b->cost);
    if (order)
        return order;
    return a->pid != b->pid ? ZS_COMPARE(a->pid, b->pid) : ZS_COMPARE(a->address, b->address);
}

static bool show_blocks(struct table *table, bool by_line)
{
    static const struct zs_column keys[] = {{.key = "pid"},       {.key = "address"},
                                            {.key = "page_size"}, {"physical", ZS_HIDDEN},
                                            {.key = "cpu"},       {.key = "shared"}};
    const struct zs_histogram *histogram = &table->surveyed->aggregator.histogram;
    const struct zs_memory_blocks *blocks = by_line ? &histogram->cache_lines : &histogram->pages;
    const struct zs_memory_block **order = malloc((blocks->all.count + 1) * sizeof *order);
    if (!order)
        return false;
    for (size_t i = 0; i < blocks->all.count; i++)
        order[i] = &blocks->all.items[i];
    qsort(order, blocks->all.count, sizeof *order, hottest_block_first);
    size_t count =
        open_table(table, by_line ? "cache_lines" : "pages", by_line ? "By cache line" : "By page",
                   keys, ZS_COUNT(keys), blocks->all.count);
    for (size_t i = 0; i < count && i < blocks->all.count; i++) {
        const struct zs_memory_block *block = order[i];
        show_row(table, &block->cost,
                 (const struct zs_value[MAX_KEY_COLUMNS]){
                     zs_sampled_id(block->pid), zs_address(block->address),
                     block->page_size ? zs_bytes(block->page_size) : zs_null(),
                     block->physical ? zs_address(block->physical) : zs_null(),
                     block->lead ? zs_sampled_id(block->cpu) : zs_null(), zs_flag(block->shared)});
    }
    zs_result_close(table->result);
    free(order);
    return true;
}

int zs_survey_view_memory(const struct zs_surveyed *surveyed, struct zs_request *request,
                          struct zs_error *error)
{
    /* In the order of their names. */
    static const struct {
        bool (*show)(struct table *table, bool by_line);
        bool by_line;
    } tables[] = {{show_code, false},
                  {show_code, true},
                  {show_sources, false},
                  {show_blocks, false},
                  {show_blocks, true}};
    ZS_TRY(zs_surveyed_finish(surveyed, error));
    struct table table = {surveyed, request, surveyed->profile->program, request->result, {{0}}};
    if (!surveyed->aggregator.with_access) {
        zs_error_set(error, ZS_ERR_NOT_FOUND, "the samples of %s record no memory accesses",
                     request->query.inputs->name);
        zs_error_advise(
            error, "sample with IBS or -e page-faults; `zenscope trace --memory` works anywhere");
        return ZS_ERR_NOT_FOUND;
    }
    zs_result_begin(request->result, ZS_EVIDENCE_SAMPLED, "Memory accesses");
    zs_result_fact(request->result, "samples", NULL, zs_count(surveyed->samples));
    zs_result_fact(request->result, "accesses", "with an access",
                   zs_count(surveyed->aggregator.with_access));
    /* CSV holds one table, and the one that programs want is that of pages. */
    const char *only = !request->by && zs_request_is(request, ZS_FORMAT_CSV) ? "page" : request->by;
    for (size_t i = 0; i < ZS_COUNT(tables); i++)
        if ((!only || strcmp(only, zs_survey_memory_tables[i]) == 0) &&
            !tables[i].show(&table, tables[i].by_line))
            return zs_fail_memory(error);
    return ZS_OK;
}
