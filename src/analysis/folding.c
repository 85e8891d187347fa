#include "analysis/folding.h"

struct zs_fold zs_fold_end(const uint64_t *steps, size_t count)
{
    struct zs_fold best = {1, 1};
    for (size_t period = 1; period <= ZS_LONGEST_PERIOD && 2 * period <= count; period++) {
        /* A multiple of a period that already repeats past it can cover no more. */
        if (period % best.period == 0 && best.period * best.repeats >= 2 * period)
            continue;
        size_t matched = 0;
        while (matched + period < count &&
               steps[count - 1 - matched] == steps[count - 1 - matched - period])
            matched++;
        size_t repeats = 1 + matched / period;
        if (repeats > 1 && period * repeats > best.period * best.repeats)
            best = (struct zs_fold){period, repeats};
    }
    return best;
}
