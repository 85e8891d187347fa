/* The branches and edges of a survey, from branch stacks or from IBS. */
#include "analysis/surveyed.h"
#include "base/util.h"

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

bool zs_surveyed_add_edges(const struct zs_surveyed *surveyed)
{
    zs_vec_each (sampled, &surveyed->aggregator.histogram.edges) {
        const struct zs_binding *from = zs_surveyed_at(surveyed, sampled->from);
        const struct zs_binding *to = zs_surveyed_at(surveyed, sampled->to);
        if (!zs_surveyed_keeps(surveyed, from) && !zs_surveyed_keeps(surveyed, to))
            continue;
        struct zs_edge edge = {.from = from->address,
                               .to = to->address,
                               .from_function = from->function,
                               .to_function = to->function,
                               .count = sampled->count,
                               .judged = sampled->judged,
                               .mispredicted = sampled->mispredicted};
        if (!zs_vec_push(&surveyed->profile->edges, edge))
            return false;
    }
    zs_profile_merge(surveyed->profile);
    return true;
}
