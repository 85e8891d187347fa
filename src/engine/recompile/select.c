#include "engine/recompile/select.h"

#include <string.h>

#include "base/util.h"
#include "engine/recompile/rewrite.h"
#include "follow/switches.h"

enum {
    /* Of a first path. */
    MAX_CONDITIONALS = 6,
    MAX_INSNS_BEFORE_JUMP = 12,
    MAX_FIRST_UNROLLED_INSNS = 24,

    /* Of a guided one. */
    FIRMLY = ZS_CERTAIN * 7 / 8,
    MAX_TRIPS = 8,
    MAX_UNROLLED_INSNS = 64,
};

/* How far a guided path goes. Going on repeats code, which pays only where that is very hot. */
struct daring {
    unsigned guess_odds;  /* of an indirect branch's target */
    unsigned inline_odds; /* of coming back out of a callee */
    unsigned onward_odds; /* of getting this far */
    size_t inlined_insns;
    size_t insns_before_joining; /* other hot code */
};

static const struct daring careful = {ZS_CERTAIN * 3 / 4, ZS_CERTAIN * 5 / 8, ZS_CERTAIN / 4, 64,
                                      32};
static const struct daring bold = {ZS_CERTAIN * 5 / 8, ZS_CERTAIN * 3 / 7, ZS_CERTAIN / 8, 120, 80};

struct choice {
    const struct daring *daring;
    const struct zs_selector *selector;
    struct zs_guide *guide;
    struct zs_path *path;
    size_t conditionals;
    bool at_switch; /* of stacks, which is a path of its own */
    unsigned odds;  /* of getting this far */

    size_t depth; /* of calls that the path is inside */
    uint64_t returns[ZS_PATH_MAX_DEPTH];
    size_t outer_call; /* the index of the outermost */
    uint64_t outer_callee;
    bool has_returned;    /* with the latest instruction */
    unsigned odds_inside; /* of getting this far from that call */
};

static enum zs_translated translation_at(const struct choice *choice, uint64_t pc)
{
    return choice->selector->translation_at(choice->selector->context, pc);
}

/* Places that must start a path of their own. */
static bool is_boundary(const struct choice *choice, const struct zs_insn *insn)
{
    return insn->flow == ZS_FLOW_SYSCALL ||
           zs_codemap_landmark(choice->selector->fetcher->code, insn->address) != ZS_LANDMARK_NONE;
}

static void add_page(struct zs_path *path, uint64_t address)
{
    uint64_t page = address / ZS_PAGE_SIZE;
    for (size_t i = path->page_count; i-- > 0;)
        if (path->pages[i] == page)
            return;
    path->pages[path->page_count++] = page;
}

/* Returns the instruction, or NULL if the path must end before it. */
static const struct zs_insn *add_insn(struct choice *choice, uint64_t pc)
{
    const struct zs_selector *selector = choice->selector;
    const struct zs_region *region = &selector->fetcher->region;
    struct zs_path *path = choice->path;
    struct zs_insn *insn = &path->insns[path->count];
    if (path->count == selector->max_insns || path->page_count + 2 > ZS_PATH_MAX_PAGES ||
        zs_codemap_is_stop_point(selector->fetcher->code, pc))
        return NULL;
    if (!zs_fetch_insn(selector->fetcher, pc, insn, &path->obstacle))
        return NULL;
    bool may_switch = selector->fetcher->code->modules->has_go || insn->gprs_written >> ZS_RSP & 1;
    choice->at_switch = may_switch && zs_switch_kind_of(selector->fetcher->code, insn);
    if (path->count > 0 && (choice->at_switch || is_boundary(choice, insn)))
        return NULL;

    add_page(path, region->changeable ? pc : region->range.start);
    if (region->changeable || zs_insn_end(insn) > region->range.end)
        add_page(path, zs_insn_end(insn) - 1);
    unsigned flags = region->changeable ? ZS_STEP_CHANGEABLE : 0U;
    if (region->changeable && !selector->fetcher->is_sealed)
        flags |= ZS_STEP_STORABLE;
    path->changeable |= region->changeable;
    path->modules[path->count] = region->module;
    path->steps[path->count++] = (struct zs_path_step){.flags = (uint8_t)flags, .odds = ZS_CERTAIN};
    return insn;
}

static void bet(struct choice *choice, struct zs_lean lean)
{
    struct zs_path_step *step = &choice->path->steps[choice->path->count - 1];
    step->odds = (uint16_t)lean.odds;
    if (lean.odds >= FIRMLY)
        step->flags |= ZS_STEP_SELDOM_EXITS;
    choice->path->usual = lean.to;
    choice->odds = choice->odds * lean.odds / ZS_CERTAIN;
    choice->odds_inside = choice->odds_inside * lean.odds / ZS_CERTAIN;
}

static void unroll(struct choice *choice, size_t most)
{
    struct zs_path *path = choice->path;
    size_t body = path->count;
    most = ZS_MIN(most, choice->selector->max_insns);
    /* Bytes are compared after each store, so more trips would only add code. */
    if (path->changeable)
        most /= 2;
    path->steps[body - 1].flags |= ZS_STEP_SELDOM_EXITS;
    for (size_t trip = 1; trip < MAX_TRIPS && path->count + body <= most; trip++) {
        memcpy(path->insns + path->count, path->insns, body * sizeof *path->insns);
        memcpy(path->steps + path->count, path->steps, body * sizeof *path->steps);
        memcpy(path->modules + path->count, path->modules, body * sizeof *path->modules);
        path->count += body;
    }
}

static bool closes_loop(const struct choice *choice, const struct zs_insn *insn)
{
    uint64_t start = choice->path->insns[0].address;
    return choice->depth == 0 && insn->target == start && zs_insn_end(insn) != start &&
           (insn->flow == ZS_FLOW_JUMP || zs_insn_condition(insn) != ZS_ALWAYS);
}

/* Each of the functions that follow returns the address at which the path goes on, or 0. */
static uint64_t pass_first_time(struct choice *choice, const struct zs_insn *insn)
{
    const struct zs_path *path = choice->path;
    if (insn->flow != ZS_FLOW_CONDITIONAL && insn->flow != ZS_FLOW_JUMP)
        return 0;
    /* Where code can change, what has not been reached may not have been written. */
    if (!path->changeable && closes_loop(choice, insn)) {
        unroll(choice, MAX_FIRST_UNROLLED_INSNS);
        return 0;
    }
    if (insn->flow == ZS_FLOW_JUMP) {
        bool is_near = zs_range_has(choice->selector->fetcher->region.range, insn->target);
        bool is_short = path->count <= MAX_INSNS_BEFORE_JUMP;
        return is_near && is_short && !path->changeable ? insn->target : 0;
    }
    if (++choice->conditionals == MAX_CONDITIONALS)
        return 0;
    return translation_at(choice, zs_insn_end(insn)) == ZS_UNTRANSLATED ? zs_insn_end(insn) : 0;
}

/* A loop deserves a path of its own. Inlined callees may come more than once. */
static bool has_passed(const struct choice *choice, uint64_t pc)
{
    const struct zs_path *path = choice->path;
    for (size_t i = choice->depth ? choice->outer_call : 0; i < path->count; i++)
        if (path->insns[i].address == pc)
            return true;
    return false;
}

static uint64_t go_on(const struct choice *choice, const struct zs_insn *insn, uint64_t pc)
{
    if (pc != zs_insn_end(insn) && has_passed(choice, pc))
        return 0;
    if (choice->depth > 0)
        return pc;
    enum zs_translated there = translation_at(choice, pc);
    if (there != ZS_UNTRANSLATED && choice->odds < choice->daring->onward_odds)
        return 0;
    return there == ZS_TRANSLATED_HOT && choice->path->count >= choice->daring->insns_before_joining
               ? 0
               : pc;
}

static uint64_t pass_direct(struct choice *choice, const struct zs_insn *insn, struct zs_lean lean)
{
    bool is_conditional = insn->flow == ZS_FLOW_CONDITIONAL;
    if (!is_conditional)
        lean = (struct zs_lean){insn->target, ZS_CERTAIN};
    else if (zs_insn_condition(insn) == ZS_ALWAYS || lean.to == 0)
        lean = (struct zs_lean){zs_insn_end(insn), ZS_CERTAIN / 2};
    if (closes_loop(choice, insn) && (lean.to == insn->target || lean.odds < FIRMLY)) {
        unsigned odds = lean.to == insn->target ? lean.odds : ZS_CERTAIN - lean.odds;
        bet(choice, (struct zs_lean){insn->target, odds});
        unroll(choice, MAX_UNROLLED_INSNS);
        return 0;
    }
    bet(choice, lean);
    return go_on(choice, insn, lean.to);
}

static uint64_t pass_call(struct choice *choice, const struct zs_insn *insn, uint64_t callee)
{
    if (choice->depth == ZS_PATH_MAX_DEPTH)
        return 0;
    if (choice->depth == 0) {
        choice->outer_call = choice->path->count - 1;
        choice->outer_callee = callee;
        choice->odds_inside = ZS_CERTAIN;
    }
    choice->returns[choice->depth++] = zs_insn_end(insn);
    return callee;
}

static uint64_t pass_guided(struct choice *choice, const struct zs_insn *insn, struct zs_lean lean)
{
    if (insn->flow == ZS_FLOW_CONDITIONAL || insn->flow == ZS_FLOW_JUMP)
        return pass_direct(choice, insn, lean);
    if (!choice->selector->passes_transfers)
        return 0;
    if (insn->flow == ZS_FLOW_CALL)
        return pass_call(choice, insn, insn->target);
    if (insn->flow == ZS_FLOW_RETURN) {
        if (choice->depth == 0 || zs_insn_popped_bytes(insn))
            return 0;
        choice->has_returned = true;
        return choice->returns[--choice->depth];
    }
    if (lean.to == 0 || lean.odds < choice->daring->guess_odds)
        return 0;
    bet(choice, lean);
    return insn->flow == ZS_FLOW_INDIRECT_CALL ? pass_call(choice, insn, lean.to)
                                               : go_on(choice, insn, lean.to);
}

static uint64_t pass(struct choice *choice, const struct zs_insn *insn)
{
    struct zs_lean lean = {0};
    if (choice->guide)
        lean = choice->guide->pass(choice->guide, insn);
    choice->path->usual = 0;
    choice->has_returned = false;
    /* After a popf, a trap that the program asked for must find the thread in code of ours. */
    if (insn->traits & (ZS_INSN_TRAPS | ZS_INSN_POPS_FLAGS) || insn->flow == ZS_FLOW_SYSCALL)
        return 0;
    if (insn->flow == ZS_FLOW_NEXT)
        return zs_insn_end(insn);
    return choice->guide ? pass_guided(choice, insn, lean) : pass_first_time(choice, insn);
}

static bool is_lost_inside(const struct choice *choice)
{
    return choice->depth > 0 &&
           (choice->odds_inside < choice->daring->inline_odds ||
            choice->path->count - choice->outer_call > choice->daring->inlined_insns);
}

bool zs_select_path(const struct zs_selector *selector, uint64_t pc, struct zs_guide *guide,
                    struct zs_path *path)
{
    struct choice choice = {.selector = selector, .guide = guide, .path = path, .odds = ZS_CERTAIN};
    choice.daring = guide && guide->is_very_hot ? &bold : &careful;
    path->count = path->page_count = path->usual = 0;
    path->changeable = false;
    path->obstacle = NULL;
    zs_fetcher_refresh(selector->fetcher);
    do {
        const struct zs_insn *insn = add_insn(&choice, pc);
        pc = insn && !choice.at_switch ? pass(&choice, insn) : 0;
    } while (pc != 0 && !is_lost_inside(&choice));

    /* A callee that the path does not come back from is really called. */
    if (choice.depth > 0 || choice.has_returned) {
        path->count = choice.outer_call + 1;
        path->usual = choice.outer_callee;
    }
    return path->count > 0;
}
