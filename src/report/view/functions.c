/* The views that rank: functions, and lines. */
#include <string.h>

#include "analysis/listing.h"
#include "base/merge.h"
#include "base/util.h"
#include "report/view/views.h"

enum { ROWS_FOR_PEOPLE = 30 };

static void show_costs(const struct zs_profile *profile, const struct zs_request *request,
                       size_t rows, bool aside)
{
    bool inclusive = request->inclusive && profile->has_tree;
    bool counts_calls = inclusive && profile->evidence == ZS_EVIDENCE_EXACT;
    const struct zs_column columns[] = {
        {.key = profile->unit},
        {"percent", "share"},
        {inclusive ? "inclusive" : NULL, inclusive ? NULL : ZS_HIDDEN},
        {counts_calls ? "calls" : NULL, counts_calls ? NULL : ZS_HIDDEN},
        {.key = "module"},
        {.key = "function"},
        {"address", ZS_HIDDEN},
    };
    (aside ? zs_result_aside : zs_result_table)(request->result, "functions",
                                                aside ? "Hottest functions" : NULL, columns,
                                                ZS_COUNT(columns));
    for (size_t i = 0; i < rows; i++) {
        const struct zs_function_cost *cost = &profile->functions.items[i];
        const struct zs_function *function = zs_program_function(profile->program, cost->function);
        const struct zs_call_total *total = &profile->tree.totals.items[cost->function];
        /* A PLT stub or a cold part has no frame of its own. */
        zs_result_row(request->result, zs_count(cost->own),
                      zs_percent(zs_profile_share(profile, cost->own), 2),
                      zs_count(ZS_MAX(total->inclusive, cost->own)),
                      total->inclusive ? zs_count(total->calls) : zs_null(),
                      zs_text(zs_program_module_name(profile->program, cost->function)),
                      zs_text(zs_program_name(profile->program, cost->function)),
                      function->size ? zs_address(function->address) : zs_null());
    }
    zs_result_close(request->result);
}

void zs_profile_show_hottest(const struct zs_profile *profile, const struct zs_request *request,
                             size_t rows)
{
    show_costs(profile, request,
               ZS_MIN(request->top ? request->top : rows, profile->functions.count), true);
}

static int by_origin(const void *left, const void *right)
{
    const struct zs_line_cost *a = left, *b = right;
    if (a->function != b->function)
        return ZS_COMPARE(a->function, b->function);
    return a->inlined != b->inlined ? ZS_COMPARE(a->inlined, b->inlined)
                                    : strcmp(a->frame.function, b->frame.function);
}

static int costliest_origin_first(const void *left, const void *right)
{
    const struct zs_line_cost *a = left, *b = right;
    return a->count != b->count ? ZS_COMPARE(b->count, a->count) : by_origin(a, b);
}

/* Leaves one entry for each function and each function inlined into it. */
static void merge_by_origin(struct zs_lines *lines)
{
    zs_vec_merge(&lines->all, by_origin, zs_line_cost_absorb);
    zs_vec_sort(&lines->all, costliest_origin_first);
}

static struct zs_value host_of(const struct zs_profile *profile, const struct zs_line_cost *line)
{
    return zs_text(line->inlined ? zs_program_name(profile->program, line->function) : "");
}

static void show_inlined_costs(const struct zs_profile *profile, const struct zs_request *request,
                               struct zs_lines *lines)
{
    merge_by_origin(lines);
    const struct zs_column columns[] = {{.key = profile->unit},
                                        {"percent", "share"},
                                        {.key = "module"},
                                        {.key = "function"},
                                        {.key = "inlined_into"}};
    zs_result_table(request->result, "functions", NULL, columns, ZS_COUNT(columns));
    size_t rows = zs_request_rows(request, lines->all.count, ROWS_FOR_PEOPLE);
    for (size_t i = 0; i < rows; i++) {
        const struct zs_line_cost *cost = &lines->all.items[i];
        zs_result_row(request->result, zs_count(cost->count),
                      zs_percent(zs_profile_share(profile, cost->count), 2),
                      zs_text(zs_program_module_name(profile->program, cost->function)),
                      zs_text(zs_program_spell(profile->program, cost->frame.function)),
                      host_of(profile, cost));
    }
    zs_result_close(request->result);
}

int zs_view_functions(const struct zs_profile *profile, struct zs_request *request,
                      struct zs_error *error)
{
    struct zs_lines lines = {0};
    int status = request->query.inlines ? zs_lines_build(profile, &lines, error) : ZS_OK;
    if (status == ZS_OK) {
        zs_result_begin(request->result, profile->evidence, "Functions");
        zs_result_fact(request->result, profile->unit, NULL, zs_count(profile->total));
        if (request->query.inlines)
            show_inlined_costs(profile, request, &lines);
        else
            show_costs(profile, request,
                       zs_request_rows(request, profile->functions.count, ROWS_FOR_PEOPLE), false);
    }
    zs_vec_free(&lines.all);
    return status;
}

static void show_line(const struct zs_profile *profile, const struct zs_request *request,
                      const struct zs_line_cost *line)
{
    struct zs_program *program = profile->program;
    const char *source = zs_program_statement(
        program, zs_program_function(program, line->function)->module, &line->frame);
    const char *place = zs_program_place(program, &line->frame);
    const char *module = zs_program_module_name(program, line->function);
    if (!place)
        zs_result_note(request->result,
                       "code without line information has one row for each function");
    zs_result_row(request->result, zs_count(line->count),
                  zs_percent(zs_profile_share(profile, line->count), 2),
                  zs_text(place ? place : module), zs_text(line->frame.file),
                  place ? zs_integer(line->frame.line) : zs_null(),
                  zs_text(zs_program_spell(program, line->frame.function)), host_of(profile, line),
                  zs_text(module), zs_text(source));
}

int zs_view_lines(const struct zs_profile *profile, struct zs_request *request,
                  struct zs_error *error)
{
    const struct zs_column columns[] = {
        {.key = profile->unit},      {"percent", "share"},  {NULL, "line"},
        {"file", ZS_HIDDEN},         {"line", ZS_HIDDEN},   {.key = "function"},
        {"inlined_into", ZS_HIDDEN}, {"module", ZS_HIDDEN}, {.key = "source"}};
    struct zs_lines lines;
    int status = zs_lines_build(profile, &lines, error);
    if (status == ZS_OK) {
        zs_result_begin(request->result, profile->evidence, "Source lines");
        zs_result_fact(request->result, profile->unit, NULL, zs_count(profile->total));
        zs_result_table(request->result, "lines", NULL, columns, ZS_COUNT(columns));
        size_t rows = zs_request_rows(request, lines.all.count, ROWS_FOR_PEOPLE);
        for (size_t i = 0; i < rows; i++)
            show_line(profile, request, &lines.all.items[i]);
        zs_result_close(request->result);
    }
    zs_vec_free(&lines.all);
    return status;
}
