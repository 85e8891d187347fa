/* What never ran, and the gate on it. */
#include <math.h>

#include "base/util.h"
#include "report/export/export.h"
#include "report/view/views.h"

enum { MISSES_FOR_PEOPLE = 50, OTHERS_FOR_PEOPLE = 20 };

struct miss {
    const char *what;
    uint64_t address;
    uint32_t function;
    const struct zs_source_frame *frame;
    bool inlined;
};

struct misses {
    ZS_VEC(struct miss) all;
    bool out_of_memory;
};

/* Rounded down, so that 100.0 means all. */
static double percent_of(uint64_t part, uint64_t whole)
{
    return whole ? floor(1000.0 * (double)part / (double)whole) / 10 : NAN;
}

static void show_total(struct zs_result *result, const char *key, const char *label, uint64_t run,
                       uint64_t all)
{
    if (zs_result_for_people(result)) {
        char text[3 * ZS_VALUE_TEXT_SIZE];
        snprintf(text, sizeof text, "%s of %s (%s)", zs_spell(zs_count(run)),
                 zs_spell(zs_count(all)), zs_spell(zs_percent(percent_of(run, all), 1)));
        if (all)
            zs_result_fact(result, key, label,
                           zs_toned(run == all ? ZS_TONE_GOOD : ZS_TONE_PLAIN, zs_text(text)));
        return;
    }
    zs_result_object(result, key, NULL);
    zs_result_fact(result, "covered", NULL, zs_count(run));
    zs_result_fact(result, "total", NULL, zs_count(all));
    zs_result_fact(result, "percent", NULL, zs_percent(percent_of(run, all), 1));
    zs_result_close(result);
}

static void add_miss(struct misses *misses, struct miss miss)
{
    misses->out_of_memory |= !zs_vec_push(&misses->all, miss);
}

/* The directions of a branch that never ran go without saying. */
static void add_direction(struct misses *misses, const struct zs_covered_branch *branch)
{
    if (branch->count && (!branch->taken || !branch->not_taken))
        add_miss(misses,
                 (struct miss){branch->taken ? "branch always taken" : "branch never taken",
                               branch->address, branch->function, &branch->frame, branch->inlined});
}

/* People get one row for a function that never ran, and machines one for each of its blocks. */
static void list_misses(const struct zs_coverage *coverage, bool for_people, struct misses *misses)
{
    zs_vec_each (function, &coverage->inlined) {
        uint64_t address = zs_program_function(coverage->program, function->function)->address;
        if (!function->count)
            add_miss(misses, (struct miss){"inlined function", address, function->function,
                                           &function->frame, true});
    }
    size_t block = 0, branch = 0;
    zs_vec_each (function, &coverage->functions) {
        size_t block_end = block + function->blocks, branch_end = branch + function->directions / 2;
        if (for_people && !function->blocks_run && zs_covered_function_counts(function)) {
            add_miss(misses, (struct miss){function->count ? "own copy of function" : "function",
                                           coverage->blocks.items[block].address,
                                           function->function, &function->frame, false});
            block = block_end;
        }
        for (; block < block_end; block++) {
            const struct zs_covered_block *next = &coverage->blocks.items[block];
            while (branch < branch_end && coverage->branches.items[branch].address < next->address)
                add_direction(misses, &coverage->branches.items[branch++]);
            if (!next->count)
                add_miss(misses, (struct miss){"block", next->address, next->function, &next->frame,
                                               next->inlined});
        }
        while (branch < branch_end)
            add_direction(misses, &coverage->branches.items[branch++]);
    }
}

static void show_misses(struct zs_program *program, const struct misses *misses,
                        const struct zs_request *request)
{
    static const struct zs_column columns[] = {
        {"kind", "what"},   {"module", ZS_HIDDEN}, {.key = "address"},  {"function", ZS_HIDDEN},
        {NULL, "function"}, {NULL, "line"},        {"file", ZS_HIDDEN}, {"line", ZS_HIDDEN},
        {.key = "source"},  {"inlined", ZS_HIDDEN}};
    zs_result_table(request->result, "missed", "Never ran", columns, ZS_COUNT(columns));
    size_t rows = zs_request_rows(request, misses->all.count, MISSES_FOR_PEOPLE);
    for (size_t i = 0; i < rows; i++) {
        const struct miss *miss = &misses->all.items[i];
        const char *module = zs_program_module_name(program, miss->function);
        const char *place = zs_program_place(program, miss->frame);
        const char *name = zs_program_name(program, miss->function);
        const char *inlined =
            miss->inlined ? zs_program_spell(program, miss->frame->function) : NULL;
        zs_result_row(
            request->result, zs_text(miss->what), zs_text(module), zs_address(miss->address),
            zs_text(name), zs_text(inlined ? inlined : name), zs_text(place ? place : module),
            zs_text(miss->frame->file), place ? zs_integer(miss->frame->line) : zs_null(),
            zs_text(zs_program_statement(
                program, zs_program_function(program, miss->function)->module, miss->frame)),
            zs_text(inlined));
    }
    zs_result_close(request->result);
}

static void show_function(struct zs_program *program, const struct zs_covered_function *function,
                          struct zs_result *result)
{
    zs_result_row(result, zs_text(zs_program_name(program, function->function)),
                  zs_text(zs_program_module_name(program, function->function)),
                  zs_count(function->blocks), zs_count(function->blocks_run),
                  zs_count(function->directions), zs_count(function->directions_run),
                  zs_flag(zs_program_function(program, function->function)->is_inlined));
}

static void show_functions(const struct zs_coverage *coverage, struct zs_result *result)
{
    static const struct zs_column columns[] = {{.key = "function"},   {.key = "module"},
                                               {.key = "blocks"},     {.key = "blocks_covered"},
                                               {.key = "directions"}, {.key = "directions_covered"},
                                               {.key = "inlined"}};
    zs_result_aside(result, "by_function", ZS_HIDDEN, columns, ZS_COUNT(columns));
    zs_vec_each (function, &coverage->functions)
        if (!function->is_foreign)
            show_function(coverage->program, function, result);
    zs_vec_each (function, &coverage->inlined)
        show_function(coverage->program, function, result);
    zs_result_close(result);
}

static void show_files(const struct zs_coverage *coverage, struct zs_result *result)
{
    static const struct zs_column columns[] = {
        {"lines_covered", "ran"}, {.key = "lines"}, {"percent", "share"}, {.key = "file"}};
    bool shown = coverage->files.count > 1 && coverage->files.count <= OTHERS_FOR_PEOPLE;
    zs_result_aside(result, "by_file", shown ? "Files" : ZS_HIDDEN, columns, ZS_COUNT(columns));
    zs_vec_each (file, &coverage->files)
        zs_result_row(result, zs_count(file->lines_run), zs_count(file->lines),
                      zs_percent(percent_of(file->lines_run, file->lines), 1), zs_text(file->file));
    zs_result_close(result);
}

static void show_vanished(const struct zs_coverage *coverage, const struct zs_request *request)
{
    static const struct zs_column columns[] = {
        {NULL, "line"}, {"file", ZS_HIDDEN}, {"line", ZS_HIDDEN}, {.key = "source"}};
    zs_result_aside(request->result, "optimised_away_lines",
                    coverage->vanished.count ? "Optimised away" : ZS_HIDDEN, columns,
                    ZS_COUNT(columns));
    size_t rows = zs_request_rows(request, coverage->vanished.count, OTHERS_FOR_PEOPLE);
    for (const struct zs_vanished_line *line = coverage->vanished.items; rows--; line++)
        zs_result_row(request->result, zs_text(zs_program_place(coverage->program, &line->frame)),
                      zs_text(line->frame.file), zs_integer(line->frame.line),
                      zs_text(zs_program_statement(coverage->program, line->module, &line->frame)));
    zs_result_close(request->result);
}

static int show_coverage(const struct zs_coverage *coverage, const struct zs_traces *traces,
                         const struct zs_request *request, struct zs_error *error)
{
    struct zs_result *result = request->result;
    struct misses misses = {0};
    list_misses(coverage, zs_result_for_people(result), &misses);
    if (!misses.out_of_memory) {
        zs_result_begin(result, ZS_EVIDENCE_EXACT, "Coverage");
        zs_result_fact(result, "traces", NULL, zs_count(traces->count));
        zs_result_fact(result, "percent", ZS_HIDDEN,
                       zs_percent(percent_of(coverage->blocks_run, coverage->blocks.count), 1));
        show_total(result, "blocks", NULL, coverage->blocks_run, coverage->blocks.count);
        show_total(result, "directions", "branch directions", coverage->directions_run,
                   2 * coverage->branches.count);
        show_total(result, "lines", NULL, coverage->lines_run, coverage->lines.count);
        show_total(result, "functions", NULL, coverage->functions_run, coverage->function_count);
        zs_result_fact(result, "optimised", ZS_HIDDEN, zs_flag(coverage->is_optimised));
        zs_result_fact(result, "optimised_away",
                       coverage->is_optimised ? "lines optimised away" : ZS_HIDDEN,
                       zs_count(coverage->vanished.count));
        show_functions(coverage, result);
        show_files(coverage, result);
        show_misses(coverage->program, &misses, request);
        show_vanished(coverage, request);
    }
    zs_vec_free(&misses.all);
    return misses.out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

static void judge(const struct zs_coverage *coverage, const struct zs_traces *traces,
                  struct zs_request *request)
{
    bool empty = !coverage->blocks.count;
    for (size_t i = 0; i < traces->count; i++)
        empty |= !traces->all[i].info->instructions;
    if (traces->truncated || empty)
        zs_request_fail_gate(request, "--fail-under cannot pass on %s",
                             empty ? "an empty trace, or with no code to cover"
                                   : "a truncated trace");
    else if (100.0 * (double)coverage->blocks_run <
             request->fail_under * (double)coverage->blocks.count)
        zs_request_fail_gate(
            request, "%s of the blocks ran, which is under %g%%",
            zs_spell(zs_percent(percent_of(coverage->blocks_run, coverage->blocks.count), 1)),
            request->fail_under);
}

int zs_view_coverage(const struct zs_traces *traces, struct zs_request *request,
                     struct zs_error *error)
{
    struct zs_coverage coverage;
    int status = zs_coverage_build(traces, &request->query, &coverage, error);
    if (status == ZS_OK)
        status = request->export ? zs_export_lcov(&coverage, request, error)
                                 : show_coverage(&coverage, traces, request, error);
    if (status == ZS_OK && request->has_fail_under)
        judge(&coverage, traces, request);
    zs_coverage_free(&coverage);
    return status;
}
