/* Chooses the path to translate from an address.
 *
 * A first path takes no conditional branch, and ends at any call, return or indirect jump. A guided
 * one goes the way that the program has been seen to go: through an indirect branch to its usual
 * target, and into a short callee if it comes back out of it. A loop back to the start of a path is
 * unrolled, so that one record covers several trips. */
#ifndef ZS_ENGINE_RECOMPILE_SELECT_H
#define ZS_ENGINE_RECOMPILE_SELECT_H

#include "engine/recompile/fetch.h"

#define ZS_CERTAIN 256 /* odds are out of this */
#define ZS_PATH_MAX_DEPTH 4
#define ZS_PATH_MAX_PAGES 16

enum zs_step_flag {
    ZS_STEP_SELDOM_EXITS = 1 << 0,
    ZS_STEP_CHANGEABLE = 1 << 1,
    ZS_STEP_STORABLE = 1 << 2, /* a store can change it */
};

/* How an instruction lies on a path. */
struct zs_path_step {
    uint8_t flags;
    uint16_t odds; /* that the path goes on, and with `usual` at its end that that is so */
};

struct zs_path {
    size_t count;
    struct zs_insn insns[ZS_PATH_MAX_INSNS];
    struct zs_path_step steps[ZS_PATH_MAX_INSNS];
    uint32_t modules[ZS_PATH_MAX_INSNS];
    uint64_t usual; /* where its last instruction, a branch, mostly leads; or 0 */
    bool changeable;
    /* Its code comes from these pages. For unchangeable code the first stands for the region. */
    uint64_t pages[ZS_PATH_MAX_PAGES];
    size_t page_count;
    const char *obstacle; /* if it is empty: see zs_fetch_insn() */
};

/* Where a branch mostly leads. `to` is 0 if nothing is known. */
struct zs_lean {
    uint64_t to;
    unsigned odds;
};

/* Is shown each instruction of a path in turn. */
struct zs_guide {
    struct zs_lean (*pass)(struct zs_guide *guide, const struct zs_insn *insn);
    bool is_very_hot;
};

enum zs_translated { ZS_UNTRANSLATED, ZS_TRANSLATED, ZS_TRANSLATED_HOT };

struct zs_selector {
    struct zs_fetcher *fetcher;
    size_t max_insns;
    bool passes_transfers; /* a path may have calls, returns and indirect jumps inside it */

    enum zs_translated (*translation_at)(void *context, uint64_t pc);
    void *context;
};

/* Whether a guide has anything to say of such an instruction. */
static inline bool zs_flow_has_choice(unsigned flow)
{
    return flow == ZS_FLOW_CONDITIONAL || flow == ZS_FLOW_INDIRECT_JUMP ||
           flow == ZS_FLOW_INDIRECT_CALL;
}

/* `guide` may be NULL. False if the path is empty. */
bool zs_select_path(const struct zs_selector *selector, uint64_t pc, struct zs_guide *guide,
                    struct zs_path *path);

/* Whether the path goes on at the target of instruction `index`, and not after it. */
static inline bool zs_path_takes_branch(const struct zs_path *path, size_t index)
{
    return index + 1 < path->count &&
           path->insns[index + 1].address != zs_insn_end(&path->insns[index]);
}

#endif
