/* The branches and edges of a survey, from branch stacks or from IBS. */
#include "analysis/surveyed.h"
#include "base/util.h"

static bool decode(const struct zs_surveyed *surveyed, const struct zs_binding *at,
                   struct zs_insn *insn)
{
    struct zs_image *image = zs_program_image(surveyed->profile->program, at->module);
    size_t size;
    const uint8_t *bytes = image ? zs_image_bytes_at(image, at->address, &size) : NULL;
    return bytes && zs_insn_decode(bytes, size, at->address, insn) == ZS_DECODE_OK;
}

bool zs_surveyed_is_conditional(const struct zs_surveyed *surveyed, const struct zs_binding *at)
{
    struct zs_insn insn;
    return decode(surveyed, at, &insn) && insn.flow == ZS_FLOW_CONDITIONAL;
}

/* IBS may report a fused compare and branch at the compare. A branch stack does not, and there an
 * edge from any other instruction is an interrupt. */
static struct zs_binding branch_at(const struct zs_surveyed *surveyed, uint32_t location)
{
    const struct zs_histogram *histogram = &surveyed->aggregator.histogram;
    struct zs_binding at = *zs_surveyed_at(surveyed, location), next = at;
    struct zs_insn insn;
    bool is_from_ibs =
        location < histogram->branches.count && (histogram->branches.items[location].taken ||
                                                 histogram->branches.items[location].not_taken);
    if (!is_from_ibs || !decode(surveyed, &at, &insn) || insn.flow != ZS_FLOW_NEXT)
        return at;
    next.address = zs_insn_end(&insn);
    return zs_surveyed_is_conditional(surveyed, &next) ? next : at;
}

static int compare_places(const struct zs_binding *a, const struct zs_binding *b)
{
    return a->module != b->module ? ZS_COMPARE(a->module, b->module)
                                  : ZS_COMPARE(a->address, b->address);
}

struct placed_hit {
    struct zs_binding at;
    uint32_t location;
};

static int by_place(const void *left, const void *right)
{
    return compare_places(&((const struct placed_hit *)left)->at,
                          &((const struct placed_hit *)right)->at);
}

bool zs_surveyed_list_branches(const struct zs_surveyed *surveyed, struct zs_branch_costs *branches)
{
    const struct zs_histogram *histogram = &surveyed->aggregator.histogram;
    size_t count = histogram->branches.count;
    struct placed_hit *order = malloc((count + 1) * sizeof *order);
    if (!order)
        return false;
    for (uint32_t i = 0; i < count; i++)
        order[i] = (struct placed_hit){branch_at(surveyed, i), i};
    qsort(order, count, sizeof *order, by_place);
    bool fits = true;
    uint64_t open_runs = 0;
    for (size_t i = 0; fits && i < count;) {
        struct zs_branch_cost branch = {.at = order[i].at};
        for (; i < count && compare_places(&branch.at, &order[i].at) == 0; i++) {
            const struct zs_branch_hit *hit = &histogram->branches.items[order[i].location];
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
        struct zs_edge edge = {.from = branch_at(surveyed, sampled->from).address,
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
