#include "access/machine.h"

#include <inttypes.h>
#include <stdio.h>

static const uint64_t *source_of(const struct zs_capture *capture, const struct machine *state)
{
    static const uint64_t clock = 1;
    switch (capture->kind) {
    case ZS_CAPTURE_CLOCK:
        return &clock;
    case ZS_CAPTURE_GPR:
        return &state->gprs[capture->reg];
    case ZS_CAPTURE_FS_BASE:
        return &state->fs_base;
    case ZS_CAPTURE_GS_BASE:
        return &state->gs_base;
    case ZS_CAPTURE_MASK:
        return &state->masks[capture->reg];
    default:
        return state->vectors[capture->reg];
    }
}

size_t accesses_of(const struct zs_access_plan *plan, const struct machine *states, size_t index,
                   struct zs_access accesses[ZS_ACCESS_MAX])
{
    uint64_t values[ZS_PLAN_MAX_INSNS * ZS_INSN_MAX_VALUES];
    size_t value_count = 0, count = 0;
    for (size_t i = 0; i < plan->capture_count && plan->captures[i].insn <= index; i++) {
        const struct zs_capture *capture = &plan->captures[i];
        memcpy(values + value_count, source_of(capture, &states[capture->insn + capture->after]),
               capture->values * sizeof *values);
        if (capture->mask_bits == 16)
            values[value_count] &= 0xffff;
        value_count += capture->values;
    }
    assert_int_equal(value_count, plan->values_through[index]);
    for (size_t i = 0; i < plan->recipe_count; i++) {
        if (plan->recipes[i].insn != index)
            continue;
        assert_true(zs_recipe_is_valid(&plan->recipes[i], value_count));
        count += zs_recipe_evaluate(&plan->recipes[i], values, accesses + count);
    }
    return count;
}

void describe_accesses(const struct zs_access *accesses, size_t count, char text[1024])
{
    *text = '\0';
    for (size_t i = 0; i < count; i++)
        text +=
            sprintf(text, "%s%s%s%" PRIx64 ":%" PRIu64, i ? " " : "", accesses[i].reads ? "r" : "",
                    accesses[i].writes ? "w" : "", accesses[i].address, accesses[i].size);
}
