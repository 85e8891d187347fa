#include "lbr/exits.h"

#include "base/util.h"

/* Beyond these, a region is taken to have too many exits, and its callees to be unknown. */
enum { MOST_REGION_BYTES = 1 << 20, MOST_CALLEE_RUNS = 1024 };

struct survey {
    struct zs_lbr_code *code;
    struct zs_lbr_breakpoints *found;
    ZS_VEC(uint64_t) pending;
    struct zs_map seen;
    bool *covered; /* by offset: an instruction that was visited holds this byte */
    size_t callee_runs;

    bool too_many;     /* exits, or memory ran out */
    bool jumps_away;   /* an indirect or conditional jump may leave, and no breakpoint sees it */
    bool callee_hides; /* a callee may call back, or never return */
    bool loops_to_entry;
};

static bool is_inside(const struct survey *survey, uint64_t address)
{
    return address - survey->found->base < survey->found->size;
}

static void follow(struct survey *survey, uint64_t address)
{
    uint64_t *seen = zs_map_insert(&survey->seen, address);
    if (!seen || (!(*seen)++ && !zs_vec_push(&survey->pending, address)))
        survey->too_many = true;
}

static void note_exit(struct survey *survey, uint64_t address)
{
    struct zs_lbr_breakpoints *found = survey->found;
    if (zs_lbr_is_exit(found, address))
        return;
    if (found->exit_count < ZS_COUNT(found->exits))
        found->exits[found->exit_count++] = address;
    else
        survey->too_many = true;
}

static bool falls_through(const struct zs_insn *insn)
{
    return insn->flow != ZS_FLOW_RETURN && insn->flow != ZS_FLOW_JUMP &&
           insn->flow != ZS_FLOW_INDIRECT_JUMP && !(insn->traits & ZS_INSN_TRAPS);
}

static bool is_indirect(const struct zs_insn *insn)
{
    return insn->flow == ZS_FLOW_INDIRECT_JUMP || insn->flow == ZS_FLOW_INDIRECT_CALL ||
           insn->flow == ZS_FLOW_FAR;
}

static void follow_own(struct survey *survey, const struct zs_insn *last)
{
    bool direct = zs_lbr_is_direct(last), stays = direct && is_inside(survey, last->target);
    if (last->flow == ZS_FLOW_RETURN || (last->flow == ZS_FLOW_JUMP && !stays))
        note_exit(survey, last->address);
    else if (stays || last->flow == ZS_FLOW_CALL)
        follow(survey, last->target);
    else if (last->flow == ZS_FLOW_INDIRECT_CALL)
        survey->callee_hides = true;
    else
        survey->jumps_away |= zs_flow_is_branch(last->flow);
    survey->loops_to_entry |= direct && last->target == survey->found->base;
    if (falls_through(last) && is_inside(survey, zs_insn_end(last)))
        follow(survey, zs_insn_end(last));
    else
        survey->jumps_away |= falls_through(last);
}

static void follow_callee(struct survey *survey, const struct zs_insn *last)
{
    bool direct = zs_lbr_is_direct(last);
    survey->callee_hides |= is_indirect(last) || ++survey->callee_runs > MOST_CALLEE_RUNS ||
                            (direct && is_inside(survey, last->target));
    if (survey->callee_hides)
        return;
    if (direct)
        follow(survey, last->target);
    if (falls_through(last))
        follow(survey, zs_insn_end(last));
}

static void visit(struct survey *survey, uint64_t address)
{
    int64_t index = zs_lbr_code_run(survey->code, address);
    survey->too_many |= index < 0;
    const struct zs_lbr_run *run = index < 0 ? NULL : &survey->code->runs.items[index];
    if (!run || !run->count)
        return;
    const struct zs_insn *last = &survey->code->insns.items[run->first + run->count - 1];
    if (!is_inside(survey, address)) {
        follow_callee(survey, last);
        return;
    }
    for (; address < zs_insn_end(last) && is_inside(survey, address); address++)
        survey->covered[address - survey->found->base] = true;
    if (is_inside(survey, last->address))
        follow_own(survey, last);
    else
        survey->jumps_away = true;
}

/* Whether the code from `address` runs off the region's end without a branch. */
static bool is_padding(struct survey *survey, uint64_t address)
{
    int64_t index = zs_lbr_code_run(survey->code, address);
    const struct zs_lbr_run *run = index < 0 ? NULL : &survey->code->runs.items[index];
    return run && run->count &&
           !is_inside(survey, survey->code->insns.items[run->first + run->count - 1].address);
}

/* Bytes that no direct branch leads to may be the arms of a jump table, or other functions. */
static void visit_region(struct survey *survey)
{
    for (uint64_t offset = 0; offset < survey->found->size && !survey->too_many; offset++) {
        uint64_t address = survey->found->base + offset;
        if (survey->covered[offset])
            continue;
        if (offset && is_padding(survey, address))
            return;
        follow(survey, address);
        while (survey->pending.count && !survey->too_many)
            visit(survey, survey->pending.items[--survey->pending.count]);
    }
}

/* The entry's breakpoint shows calls that never reach an exit, and gives the counts a start. But
 * each hit takes a slot, so a loop through it does better without. */
static bool share_registers(const struct survey *survey)
{
    struct zs_lbr_breakpoints *found = survey->found;
    if (survey->too_many && !found->call_site)
        return false;
    if (survey->too_many)
        found->exit_count = 0;
    size_t left = ZS_LBR_DEBUG_REGISTERS - found->exit_count;
    found->watches_return = found->call_site && left && (survey->too_many || survey->jumps_away);
    left -= found->watches_return;

    bool needs_entry = !found->call_site && (survey->jumps_away || survey->callee_hides);
    bool exits_at_once = zs_lbr_is_exit(found, found->base);
    found->watches_entry = left && !exits_at_once && (needs_entry || !survey->loops_to_entry);
    return found->watches_entry || exits_at_once || !needs_entry;
}

bool zs_lbr_place_breakpoints(struct zs_lbr_code *code, struct zs_lbr_breakpoints *breakpoints)
{
    struct survey survey = {.code = code, .found = breakpoints};
    if (breakpoints->size <= MOST_REGION_BYTES)
        survey.covered = calloc(breakpoints->size, sizeof *survey.covered);
    survey.too_many = !survey.covered;
    if (survey.covered)
        visit_region(&survey);
    free(survey.covered);
    zs_vec_free(&survey.pending);
    zs_map_free(&survey.seen);
    return share_registers(&survey);
}
