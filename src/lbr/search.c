#include "lbr/search.h"

#include <string.h>

#include "base/util.h"

/* A search gives up after this many runs. Without counts, a walk ends after this many filtered
 * jumps in a row, by when it is going round. */
enum { MAX_STEPS = 1 << 16, MAX_JUMPS = 32 };

/* One partial explanation. */
struct zs_lbr_walker {
    uint64_t pc;
    struct zs_lbr_counts spent;
    struct zs_lbr_returns returns;
    uint32_t length; /* of its trail */
    uint32_t laps;
    uint8_t edges; /* still to match; the next is edges[edges - 1] */
    uint8_t jumps; /* since the last edge */
    uint8_t system_calls;
    bool locked;
    bool may_delete;
    uint8_t lost;  /* edges before the oldest */
    bool bypassed; /* since the last edge, it left a conditional branch untaken */
};

struct attempt {
    struct zs_lbr_search *search;
    const struct zs_lbr_query *query;
    size_t length; /* the number of edges being tried */
    size_t steps;
    enum zs_lbr_verdict verdict;
    bool doubting; /* it has one path, and looks for another that lost an edge */
};

enum fit { FAR_OFF, CLOSE, EXACT };

void zs_lbr_returns_track(struct zs_lbr_returns *returns, const struct zs_insn *insn)
{
    if (insn->flow == ZS_FLOW_RETURN && returns->count)
        returns->count--;
    if (!zs_lbr_is_call(insn))
        return;
    if (returns->count == ZS_COUNT(returns->addresses))
        memmove(returns->addresses, returns->addresses + 1,
                --returns->count * sizeof returns->addresses[0]);
    returns->addresses[returns->count++] = zs_insn_end(insn);
}

void zs_lbr_search_free(struct zs_lbr_search *search)
{
    zs_vec_free(&search->path);
    zs_vec_free(&search->trail);
    zs_vec_free(&search->pending);
}

/* Close is what one counter's error can explain. That of far transfers enters two differences. */
static enum fit fit_of(const struct attempt *attempt, const struct zs_lbr_walker *walker)
{
    const struct zs_lbr_query *query = attempt->query;
    if (!query->counts)
        return EXACT;
    int64_t taken = query->counts->taken - walker->spent.taken;
    int64_t branches = query->counts->branches - walker->spent.branches;
    int64_t conditional = query->counts->conditional - walker->spent.conditional;
    if (!taken && !branches && !conditional)
        return query->lagging && walker->bypassed ? CLOSE : EXACT;
    if (ZS_MAX(ZS_MAX(llabs(taken), llabs(branches)), llabs(conditional)) > ZS_LBR_COUNT_SLACK)
        return FAR_OFF;
    bool one_is_off = conditional ? !taken && !branches : !taken || !branches || taken == branches;
    bool all_may_be_off = !attempt->doubting && (query->wary || walker->locked);
    return one_is_off || all_may_be_off ? CLOSE : FAR_OFF;
}

static bool is_within_counts(const struct zs_lbr_query *query, const struct zs_lbr_walker *walker)
{
    if (!query->counts)
        return walker->jumps <= MAX_JUMPS;
    return walker->spent.taken <= query->counts->taken + ZS_LBR_COUNT_SLACK &&
           walker->spent.branches <= query->counts->branches + ZS_LBR_COUNT_SLACK &&
           walker->spent.conditional <= query->counts->conditional + ZS_LBR_COUNT_SLACK;
}

static void push(struct attempt *attempt, struct zs_lbr_walker walker, uint64_t pc)
{
    walker.pc = pc;
    if (is_within_counts(attempt->query, &walker) &&
        !zs_vec_push(&attempt->search->pending, walker))
        attempt->search->out_of_memory = true;
}

/* The trail is a candidate. Its last run may have run only in part. */
static void add_candidate(struct attempt *attempt, bool proven)
{
    struct zs_lbr_search *search = attempt->search;
    if (attempt->verdict == ZS_LBR_NO_PATH) {
        search->out_of_memory |= !zs_vec_reserve(&search->path, search->trail.count);
        if (search->out_of_memory)
            return;
        memcpy(search->path.items, search->trail.items,
               search->trail.count * sizeof *search->trail.items);
        search->path.count = search->trail.count - !proven;
        attempt->verdict = proven ? ZS_LBR_ONE_PATH : ZS_LBR_UNPROVEN;
        return;
    }
    size_t whole = search->path.count - (attempt->verdict == ZS_LBR_ONE_PATH), shared = 0;
    while (shared < ZS_MIN(whole, search->trail.count - 1) &&
           search->path.items[shared] == search->trail.items[shared])
        shared++;
    search->path.count = shared;
    attempt->verdict = ZS_LBR_UNPROVEN;
}

/* A long loop is seldom counted exactly, and here the number of laps is not claimed. But an error
 * in the taken branches alone is just what an edge that is missing from the window would look like.
 */
static bool shows_laps(const struct zs_lbr_query *query, const struct zs_lbr_walker *walker,
                       enum fit fit)
{
    bool others_agree = query->counts->branches == walker->spent.branches &&
                        query->counts->conditional == walker->spent.conditional;
    return walker->laps > ZS_LBR_COUNT_SLACK &&
           (fit == EXACT || (fit == CLOSE && !others_agree && !walker->locked));
}

static bool is_on_path(const struct zs_lbr_search *search)
{
    return search->trail.count == search->path.count &&
           memcmp(search->trail.items, search->path.items,
                  search->path.count * sizeof *search->path.items) == 0;
}

/* A trip that is missing from the window could be made up for by taking an old one for new. So with
 * a lagging stack, any path with fewer edges is a rival. */
static void consider(struct attempt *attempt, const struct zs_lbr_walker *walker, enum fit fit)
{
    if (attempt->doubting) {
        bool is_trusted = attempt->length < attempt->query->trusted && !walker->lost;
        if (fit >= (is_trusted ? EXACT : CLOSE) && !is_on_path(attempt->search))
            add_candidate(attempt, false);
    } else if (fit != FAR_OFF || (attempt->query->lagging && attempt->verdict == ZS_LBR_NO_PATH)) {
        attempt->search->system_calls = walker->system_calls;
        add_candidate(attempt, fit == EXACT);
    }
}

/* Returns whether the walk ends here. */
static bool arrive(struct attempt *attempt, const struct zs_lbr_walker *walker)
{
    const struct zs_lbr_query *query = attempt->query;
    enum fit fit = fit_of(attempt, walker);
    if (query->laps)
        fit = shows_laps(query, walker, fit) ? EXACT : FAR_OFF;
    consider(attempt, walker, fit);
    /* With no edges to tell, only the counts say that the thread went on from there. */
    if (query->unrecorded)
        return query->may_pass_end ? fit == EXACT : !walker->returns.count;
    return !query->may_pass_end;
}

static bool passes(const struct zs_insn *insns, size_t count, uint64_t ip)
{
    for (size_t i = 0; i < count; i++)
        if (insns[i].address == ip)
            return true;
    return false;
}

/* The registers report a fused compare and branch at the address of the compare. */
static bool matches(struct zs_lbr_edge edge, const struct zs_insn *insns, size_t count)
{
    const struct zs_insn *branch = &insns[count - 1];
    bool fused =
        branch->flow == ZS_FLOW_CONDITIONAL && count > 1 && edge.from == branch[-1].address;
    return (edge.from == branch->address || fused) &&
           (!zs_lbr_is_direct(branch) || edge.to == branch->target);
}

static void take_unrecorded(struct attempt *attempt, struct zs_lbr_walker walker,
                            const struct zs_insn *branch)
{
    uint64_t target = zs_lbr_is_direct(branch) ? branch->target : 0;
    if (branch->flow == ZS_FLOW_RETURN && walker.returns.count)
        target = walker.returns.addresses[walker.returns.count - 1];
    zs_lbr_returns_track(&walker.returns, branch);
    if (target)
        push(attempt, walker, target);
    else if (is_within_counts(attempt->query, &walker))
        add_candidate(attempt, false); /* it could have gone anywhere */
}

/* As a branch whose edge was pushed out of the window, or else deleted from it. */
static void take_lost(struct attempt *attempt, struct zs_lbr_walker walker,
                      const struct zs_insn *branch)
{
    size_t full = attempt->query->full;
    if (full && walker.edges == full && walker.lost < ZS_LBR_COUNT_SLACK)
        walker.lost++;
    else if (walker.may_delete)
        walker.may_delete = false;
    else
        return;
    push(attempt, walker, branch->target);
}

static void take_edge(struct attempt *attempt, struct zs_lbr_walker walker)
{
    struct zs_lbr_walker again = walker;
    uint64_t target = attempt->query->edges[--walker.edges].to;
    walker.jumps = 0;
    walker.bypassed = false;
    push(attempt, walker, target);
    again.laps++;
    if (attempt->query->laps && again.edges == attempt->length)
        push(attempt, again, target);
}

static void branch_out(struct attempt *attempt, struct zs_lbr_walker walker,
                       const struct zs_insn *insns, size_t count)
{
    const struct zs_insn *last = &insns[count - 1];
    walker.spent.branches += zs_flow_is_branch(last->flow);
    if (last->flow == ZS_FLOW_CONDITIONAL || !zs_flow_is_branch(last->flow)) {
        walker.spent.conditional += last->flow == ZS_FLOW_CONDITIONAL;
        struct zs_lbr_walker past = walker;
        past.bypassed |= last->flow == ZS_FLOW_CONDITIONAL;
        push(attempt, past, zs_insn_end(last));
    }
    if (!zs_flow_is_branch(last->flow))
        return;
    walker.spent.taken++;
    bool is_spared = attempt->query->spared && matches(*attempt->query->spared, insns, count);
    if (attempt->doubting && zs_lbr_is_direct(last) && !is_spared)
        take_lost(attempt, walker, last);
    if (attempt->query->unrecorded) {
        take_unrecorded(attempt, walker, last);
    } else if (attempt->search->jumps_filtered && last->flow == ZS_FLOW_JUMP) {
        walker.jumps++;
        push(attempt, walker, last->target);
    } else if (walker.edges && matches(attempt->query->edges[walker.edges - 1], insns, count)) {
        take_edge(attempt, walker);
    }
}

static void advance(struct attempt *attempt, struct zs_lbr_walker walker)
{
    struct zs_lbr_search *search = attempt->search;
    int64_t index = zs_lbr_code_run(search->code, walker.pc);
    search->trail.count = walker.length++;
    if (index < 0 || !zs_vec_push(&search->trail, (uint32_t)index)) {
        search->out_of_memory = true;
        return;
    }
    const struct zs_lbr_run *run = &search->code->runs.items[index];
    const struct zs_insn *insns = run->count ? search->code->insns.items + run->first : NULL;
    uint64_t end = attempt->query->to;
    walker.locked |= run->locks;
    bool is_at_end = !walker.edges && (walker.pc == end || passes(insns, run->count, end));
    if (!walker.bypassed)
        walker.system_calls = (uint8_t)(walker.system_calls + run->system_calls);
    if (is_at_end && arrive(attempt, &walker))
        return;
    if (insns && !run->dead_end)
        branch_out(attempt, walker, insns, run->count);
}

static bool is_settled(const struct attempt *attempt)
{
    return attempt->search->out_of_memory ||
           (attempt->verdict == ZS_LBR_UNPROVEN && !attempt->search->path.count) ||
           (attempt->verdict == ZS_LBR_ONE_PATH && attempt->query->laps);
}

static void try_length(struct attempt *attempt)
{
    struct zs_lbr_search *search = attempt->search;
    struct zs_lbr_walker start = {.edges = (uint8_t)attempt->length,
                                  .may_delete = attempt->query->has_holes};
    if (attempt->query->unrecorded)
        start.returns = *attempt->query->unrecorded;
    search->pending.count = 0;
    push(attempt, start, attempt->query->from);
    while (search->pending.count && !is_settled(attempt)) {
        advance(attempt, search->pending.items[--search->pending.count]);
        if (++attempt->steps > MAX_STEPS) {
            attempt->verdict = ZS_LBR_UNPROVEN;
            search->path.count = 0;
        }
    }
}

static void try_lengths(struct attempt *attempt)
{
    for (attempt->length = 0; attempt->length <= ZS_LBR_MAX_DEPTH && !is_settled(attempt);
         attempt->length++)
        if (attempt->query->lengths >> attempt->length & 1)
            try_length(attempt);
}

enum zs_lbr_verdict zs_lbr_search(struct zs_lbr_search *search, const struct zs_lbr_query *query)
{
    struct attempt attempt = {.search = search, .query = query};
    search->path.count = 0;
    try_lengths(&attempt);
    attempt.doubting = (query->has_holes || query->full) && attempt.verdict == ZS_LBR_ONE_PATH;
    if (attempt.doubting)
        try_lengths(&attempt);
    return search->out_of_memory ? ZS_LBR_NO_PATH : attempt.verdict;
}
