/* The traced code, decoded on demand into runs: straight lines that end at the first branch. */
#ifndef ZS_LBR_CODE_H
#define ZS_LBR_CODE_H

#include "base/map.h"
#include "base/vec.h"
#include "code/insn.h"

struct zs_lbr_run {
    uint32_t first, count; /* in `insns`; none if the start does not decode */
    uint64_t start;
    uint32_t system_calls;
    bool locks;
    bool dead_end; /* the path cannot be followed past its last instruction */
};

/* Set the first two fields and zero the rest. */
struct zs_lbr_code {
    size_t (*read)(void *context, uint64_t address, void *bytes, size_t size);
    void *context;

    ZS_VEC(struct zs_insn) insns;
    ZS_VEC(struct zs_lbr_run) runs;
    struct zs_map run_at;
};

void zs_lbr_code_free(struct zs_lbr_code *code);

/* The index of the run that starts at `address`, or -1 when out of memory. */
int64_t zs_lbr_code_run(struct zs_lbr_code *code, uint64_t address);

static inline bool zs_lbr_is_direct(const struct zs_insn *insn)
{
    return insn->flow == ZS_FLOW_CONDITIONAL || insn->flow == ZS_FLOW_JUMP ||
           insn->flow == ZS_FLOW_CALL;
}

/* A call of the next instruction only fetches its address. */
static inline bool zs_lbr_is_call(const struct zs_insn *insn)
{
    return insn->flow == ZS_FLOW_INDIRECT_CALL ||
           (insn->flow == ZS_FLOW_CALL && insn->target != zs_insn_end(insn));
}

#endif
