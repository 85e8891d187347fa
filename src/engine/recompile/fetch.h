/* Reads the program's code, and chooses the path to translate from an address. */
#ifndef ZS_ENGINE_RECOMPILE_FETCH_H
#define ZS_ENGINE_RECOMPILE_FETCH_H

#include "follow/codemap.h"

#define ZS_CAUSE_GS "uses the GS segment, which --backend ptrace can follow"
#define ZS_PATH_MAX_BYTES (ZS_PATH_MAX_INSNS * ZS_INSN_MAX_LENGTH)

/* The path is the code from `insns[0]` on, past conditional branches and direct jumps. A loop back
 * to its start is unrolled, so that one record covers several trips. */
struct zs_path {
    struct zs_insn insns[ZS_PATH_MAX_INSNS];
    size_t count;
    uint64_t rare_exits; /* bit n: the branch at index n seldom leaves the path */
    uint32_t module;
    bool changeable;
    const char *obstacle; /* if it is empty: why, unless the code cannot be fetched or decoded */
};

struct zs_lean {
    bool taken, firmly;
};

/* Is shown each instruction of a path in turn, and says which way to go on. */
struct zs_guide {
    struct zs_lean (*pass)(struct zs_guide *guide, const struct zs_insn *insn);
};

struct zs_fetcher {
    struct zs_codemap *code;
    uint64_t stop_address;
    struct zs_map page_index; /* by page of unchangeable code: its place in `pages`, plus one */
    ZS_VEC(uint8_t *) pages;

    /* Whether a fragment starts at `pc` already. */
    bool (*is_translated)(void *context, uint64_t pc);
    void *context;
};

/* Without a guide, it takes no conditional branch. False if the path is empty. */
bool zs_fetch_path(struct zs_fetcher *fetcher, uint64_t pc, struct zs_guide *guide,
                   struct zs_path *path);
void zs_fetcher_forget(struct zs_fetcher *fetcher, uint64_t start, uint64_t end);
/* Whether code that we took for unchangeable has changed, as it can through /proc/PID/mem. */
bool zs_fetcher_missed_a_change(const struct zs_fetcher *fetcher, uint64_t start, uint64_t end);
void zs_fetcher_free(struct zs_fetcher *fetcher);

/* Whether the path goes on at the target of instruction `index`, and not after it. */
static inline bool zs_path_takes_branch(const struct zs_path *path, size_t index)
{
    return index + 1 < path->count &&
           path->insns[index + 1].address != zs_insn_end(&path->insns[index]);
}

#endif
