/* The edges and branches of a survey, from branch stacks or from IBS. */
#include "base/util.h"
#include "report/view/edges.h"
#include "report/view/views.h"

enum { ROWS_FOR_PEOPLE = 30 };

static int explain_no_rows(const struct zs_surveyed *surveyed, struct zs_error *error)
{
    ZS_TRY(zs_program_check_module(surveyed->profile->program, error));
    ZS_TRY(zs_program_check_function(surveyed->profile->program, error));
    const struct zs_histogram *histogram = &surveyed->aggregator.histogram;
    if (histogram->edges.count || surveyed->aggregator.counted < surveyed->aggregator.offered)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "no sampled branch passes the filters");
    zs_error_set(error, ZS_ERR_NOT_FOUND, "the samples of %s record no branches",
                 surveyed->query->inputs->name);
    zs_error_advise(
        error, "sample with -b where there is LBR, BRS or IBS; `zenscope trace` works anywhere");
    return ZS_ERR_NOT_FOUND;
}

static void begin(const struct zs_surveyed *surveyed, struct zs_result *result, const char *title)
{
    const struct zs_aggregator *aggregator = &surveyed->aggregator;
    zs_result_begin(result, ZS_EVIDENCE_SAMPLED, title);
    zs_result_fact(result, "samples", "samples with branches", zs_count(aggregator->with_branches));
    zs_result_fact(result, "wrong_path",
                   aggregator->wrong_path ? "dropped: never retired" : ZS_HIDDEN,
                   zs_count(aggregator->wrong_path));
    zs_result_fact(result, "broken_pairs",
                   aggregator->broken_runs ? "dropped: pairs that do not join" : ZS_HIDDEN,
                   zs_count(aggregator->broken_runs));
}

int zs_survey_view_edges(const struct zs_surveyed *surveyed, struct zs_request *request,
                         struct zs_error *error)
{
    if (!surveyed->profile->edges.count)
        return explain_no_rows(surveyed, error);
    begin(surveyed, request->result, "Edges");
    zs_profile_show_edges(surveyed->profile, request);
    return ZS_OK;
}

static int most_mispredicted_first(const void *left, const void *right)
{
    const struct zs_branch_cost *a = left, *b = right;
    if (a->mispredicted != b->mispredicted)
        return ZS_COMPARE(b->mispredicted, a->mispredicted);
    uint64_t a_seen = a->taken + a->not_taken, b_seen = b->taken + b->not_taken;
    if (a_seen != b_seen)
        return ZS_COMPARE(b_seen, a_seen);
    return a->at.module != b->at.module ? ZS_COMPARE(a->at.module, b->at.module)
                                        : ZS_COMPARE(a->at.address, b->at.address);
}

static void show_branches(const struct zs_surveyed *surveyed,
                          const struct zs_branch_costs *branches, const struct zs_request *request)
{
    static const struct zs_column columns[] = {
        {.key = "mispredicted"}, {"mispredicted_percent", "rate"},
        {.key = "taken"},        {.key = "not_taken"},
        {.key = "module"},       {.key = "address"},
        {"place", "line"},       {.key = "function"}};
    struct zs_program *program = surveyed->profile->program;
    begin(surveyed, request->result, "Branches");
    zs_result_table(request->result, "branches", NULL, columns, ZS_COUNT(columns));
    size_t rows = zs_request_rows(request, branches->all.count, ROWS_FOR_PEOPLE);
    for (const struct zs_branch_cost *branch = branches->all.items; rows--; branch++) {
        struct zs_source_frame frame =
            zs_program_line_at(program, branch->at.module, branch->at.address);
        zs_result_row(request->result, branch->judged ? zs_count(branch->mispredicted) : zs_null(),
                      zs_misprediction_rate(branch->mispredicted, branch->judged),
                      zs_count(branch->taken), zs_count(branch->not_taken),
                      zs_text(zs_program_module(program, branch->at.module)->name),
                      zs_address(branch->at.address), zs_text(zs_program_place(program, &frame)),
                      zs_text(zs_program_name(program, branch->at.function)));
    }
    zs_result_close(request->result);
}

int zs_survey_view_branches(const struct zs_surveyed *surveyed, struct zs_request *request,
                            struct zs_error *error)
{
    struct zs_branch_costs branches = {0};
    bool fits = zs_surveyed_list_branches(surveyed, &branches);
    size_t kept = 0;
    zs_vec_each (branch, &branches.all)
        if (zs_surveyed_keeps(surveyed, &branch->at))
            branches.all.items[kept++] = *branch;
    branches.all.count = kept;
    zs_vec_sort(&branches.all, most_mispredicted_first);
    int status = !fits ? zs_fail_memory(error) : !kept ? explain_no_rows(surveyed, error) : ZS_OK;
    if (status == ZS_OK)
        show_branches(surveyed, &branches, request);
    zs_vec_free(&branches.all);
    return status;
}
