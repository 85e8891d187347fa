#include "engine/recompile/inlined.h"

#include "engine/recompile/rewrite.h"

struct zs_return_check zs_inlined_plan_return(const struct zs_path *path, size_t call)
{
    struct zs_return_check early = {.at = SIZE_MAX};
    int64_t offset = 0;
    bool knows_slot = true, may_have_changed = false;
    size_t depth = 0, at = call + 1;
    for (; path->insns[at].flow != ZS_FLOW_RETURN || depth > 0; at++) {
        const struct zs_insn *insn = &path->insns[at];
        if (depth == 0 && (insn->traits & ZS_INSN_RESETS_FLAGS))
            early = (struct zs_return_check){at, offset};
        if (insn->traits & ZS_INSN_STORES) {
            early.at = SIZE_MAX;
            may_have_changed |= !zs_flow_is_call(insn->flow) && !zs_insn_pushes_register(insn);
        }
        int64_t change;
        knows_slot &= zs_insn_stack_change(insn, &change);
        offset -= change;
        knows_slot &= offset >= 0 && offset <= INT32_MAX;
        depth += zs_flow_is_call(insn->flow);
        depth -= insn->flow == ZS_FLOW_RETURN;
    }
    knows_slot &= offset == 0;
    if (knows_slot && !may_have_changed)
        return (struct zs_return_check){.at = SIZE_MAX};
    return knows_slot && early.at != SIZE_MAX ? early : (struct zs_return_check){.at = at};
}
