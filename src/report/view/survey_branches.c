/* The edges and branches of a survey, from branch stacks or from IBS. */
#include "analysis/surveyed.h"
#include "base/util.h"

enum { ROWS_FOR_PEOPLE = 30 };

static int compare_places(const struct zs_binding *a, const struct zs_binding *b)
{
    return a->module != b->module ? ZS_COMPARE(a->module, b->module)
                                  : ZS_COMPARE(a->address, b->address);
}

static int by_place(const void *left, const void *right, void *surveyed)
{
    return compare_places(zs_surveyed_at(surveyed, *(const uint32_t *)left),
                          zs_surveyed_at(surveyed, *(const uint32_t *)right));
}

bool zs_surveyed_list_branches(const struct zs_surveyed *surveyed, struct zs_branch_costs *branches)
{
    const struct zs_histogram *histogram = &surveyed->aggregator.histogram;
    size_t count = histogram->branches.count;
    uint32_t *order = malloc((count + 1) * sizeof *order);
    if (!order)
        return false;
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, by_place, (void *)surveyed);
    bool fits = true;
    uint64_t open_runs = 0;
    for (size_t i = 0; fits && i < count;) {
        struct zs_branch_cost branch = {.at = *zs_surveyed_at(surveyed, order[i])};
        for (; i < count && compare_places(&branch.at, zs_surveyed_at(surveyed, order[i])) == 0;
             i++) {
            const struct zs_branch_hit *hit = &histogram->branches.items[order[i]];
            open_runs += hit->run_starts - hit->run_ends;
            branch.taken += hit->run_ends + hit->taken;
            branch.not_taken += hit->not_taken;
            branch.judged += hit->judged;
            branch.mispredicted += hit->mispredicted;
        }
        if (!branch.taken && !branch.not_taken && !branch.judged)
            continue;
        /* The runs that go on past a branch are the times that it fell through. */
        branch.not_taken += (int64_t)open_runs > 0 ? open_runs : 0;
        fits = zs_vec_push(&branches->all, branch);
    }
    free(order);
    return fits;
}

static struct zs_value share(uint64_t part, uint64_t whole)
{
    return whole ? zs_percent(100.0 * (double)part / (double)whole, 1) : zs_null();
}

static int explain_no_rows(const struct zs_surveyed *surveyed, struct zs_error *error)
{
    ZS_TRY(zs_program_check_module(surveyed->profile->program, error));
    ZS_TRY(zs_program_check_function(surveyed->profile->program, error));
    const struct zs_histogram *histogram = &surveyed->aggregator.histogram;
    if (histogram->edges.count || surveyed->aggregator.counted < surveyed->aggregator.offered)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "no sampled branch passes the filters");
    zs_error_set(error, ZS_ERR_NOT_FOUND, "the samples of %s record no branches",
                 surveyed->request->inputs->name);
    zs_error_advise(
        error, "sample with -b where there is LBR, BRS or IBS; `zenscope trace` works anywhere");
    return ZS_ERR_NOT_FOUND;
}

static void begin(const struct zs_surveyed *surveyed, const char *title)
{
    struct zs_result *result = surveyed->request->result;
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

struct edge {
    const struct zs_binding *from, *to;
    uint64_t count, judged, mispredicted;
};

struct edges {
    ZS_VEC(struct edge) all;
};

static int by_ends(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    int order = compare_places(a->from, b->from);
    return order ? order : compare_places(a->to, b->to);
}

static int most_taken_first(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->count != b->count ? ZS_COMPARE(b->count, a->count) : by_ends(a, b);
}

static bool list_edges(const struct zs_surveyed *surveyed, struct edges *edges)
{
    zs_vec_each (sampled, &surveyed->aggregator.histogram.edges) {
        struct edge edge = {zs_surveyed_at(surveyed, sampled->from),
                            zs_surveyed_at(surveyed, sampled->to), sampled->count, sampled->judged,
                            sampled->mispredicted};
        if ((zs_surveyed_keeps(surveyed, edge.from) || zs_surveyed_keeps(surveyed, edge.to)) &&
            !zs_vec_push(&edges->all, edge))
            return false;
    }
    zs_vec_sort(&edges->all, by_ends);
    size_t kept = 0;
    zs_vec_each (edge, &edges->all) {
        struct edge *last = kept ? &edges->all.items[kept - 1] : NULL;
        if (!last || by_ends(last, edge) != 0) {
            edges->all.items[kept++] = *edge;
            continue;
        }
        last->count += edge->count;
        last->judged += edge->judged;
        last->mispredicted += edge->mispredicted;
    }
    edges->all.count = kept;
    zs_vec_sort(&edges->all, most_taken_first);
    return true;
}

static void show_edges(const struct zs_surveyed *surveyed, const struct edges *edges)
{
    static const struct zs_column columns[] = {{.key = "from_module"},
                                               {.key = "from"},
                                               {.key = "to_module"},
                                               {.key = "to"},
                                               {.key = "count"},
                                               {.key = "mispredicted"},
                                               {"mispredicted_percent", "rate"},
                                               {.key = "from_function"},
                                               {.key = "to_function"}};
    const struct zs_request *request = surveyed->request;
    struct zs_program *program = surveyed->profile->program;
    begin(surveyed, "Edges");
    zs_result_table(request->result, "edges", NULL, columns, ZS_COUNT(columns));
    size_t rows = zs_request_rows(request, edges->all.count, ROWS_FOR_PEOPLE);
    for (const struct edge *edge = edges->all.items; rows--; edge++)
        zs_result_row(request->result,
                      zs_text(zs_program_module(program, edge->from->module)->name),
                      zs_address(edge->from->address),
                      zs_text(zs_program_module(program, edge->to->module)->name),
                      zs_address(edge->to->address), zs_count(edge->count),
                      edge->judged ? zs_count(edge->mispredicted) : zs_null(),
                      share(edge->mispredicted, edge->judged),
                      zs_text(zs_program_name(program, edge->from->function)),
                      zs_text(zs_program_name(program, edge->to->function)));
    zs_result_close(request->result);
}

int zs_survey_view_edges(const struct zs_surveyed *surveyed, struct zs_error *error)
{
    struct edges edges = {0};
    int status = !list_edges(surveyed, &edges) ? zs_fail_memory(error)
                 : !edges.all.count            ? explain_no_rows(surveyed, error)
                                               : ZS_OK;
    if (status == ZS_OK)
        show_edges(surveyed, &edges);
    zs_vec_free(&edges.all);
    return status;
}

static int most_mispredicted_first(const void *left, const void *right)
{
    const struct zs_branch_cost *a = left, *b = right;
    if (a->mispredicted != b->mispredicted)
        return ZS_COMPARE(b->mispredicted, a->mispredicted);
    uint64_t a_seen = a->taken + a->not_taken, b_seen = b->taken + b->not_taken;
    return a_seen != b_seen ? ZS_COMPARE(b_seen, a_seen) : compare_places(&a->at, &b->at);
}

static void show_branches(const struct zs_surveyed *surveyed,
                          const struct zs_branch_costs *branches)
{
    static const struct zs_column columns[] = {
        {.key = "mispredicted"}, {"mispredicted_percent", "rate"},
        {.key = "taken"},        {.key = "not_taken"},
        {.key = "module"},       {.key = "address"},
        {"place", "line"},       {.key = "function"}};
    const struct zs_request *request = surveyed->request;
    struct zs_program *program = surveyed->profile->program;
    begin(surveyed, "Branches");
    zs_result_table(request->result, "branches", NULL, columns, ZS_COUNT(columns));
    size_t rows = zs_request_rows(request, branches->all.count, ROWS_FOR_PEOPLE);
    for (const struct zs_branch_cost *branch = branches->all.items; rows--; branch++) {
        struct zs_source_frame frame =
            zs_program_line_at(program, branch->at.module, branch->at.address);
        zs_result_row(request->result, branch->judged ? zs_count(branch->mispredicted) : zs_null(),
                      share(branch->mispredicted, branch->judged), zs_count(branch->taken),
                      zs_count(branch->not_taken),
                      zs_text(zs_program_module(program, branch->at.module)->name),
                      zs_address(branch->at.address), zs_text(zs_program_place(program, &frame)),
                      zs_text(zs_program_name(program, branch->at.function)));
    }
    zs_result_close(request->result);
}

int zs_survey_view_branches(const struct zs_surveyed *surveyed, struct zs_error *error)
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
        show_branches(surveyed, &branches);
    zs_vec_free(&branches.all);
    return status;
}
