#include "lbr/advice.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "lbr/group.h"

enum lever {
    LOWER_PERIOD = 1 << 0,
    RAISE_PERIOD = 1 << 1,
    RAISE_RATE = 1 << 2,
    RAISE_SIZE = 1 << 3,
    SET_FILTER = 1 << 4,
    CLEAR_FILTER = 1 << 5,
    TRY_AGAIN = 1 << 6,
    END_HERE = 1 << 7,
    USE_SNAPSHOT = 1 << 8,
    USE_RECOMPILE = 1 << 9,
};

/* By bit. */
static const char *const lever_texts[] = {
    "lower lbr_period (--lbr-period)",
    "raise lbr_period (--lbr-period)",
    "raise kernel.perf_event_max_sample_rate",
    "raise data_size (--data-size)",
    "set branch_filter (--branch-filter)",
    "clear branch_filter (--branch-filter)",
    "try again",
    "end it where it began",
    "use the snapshot (see `zenscope doctor --lane lbr-snapshot`)",
    "use the recompile backend",
};

static const struct explanation {
    enum zs_lbr_reason reason;
    unsigned levers;
    const char *word, *cause;
} explanations[] = {
    {ZS_LBR_WRONG_THREAD, END_HERE, "wrong_thread",
     "the capture ended on another thread or in a forked child"},
    {ZS_LBR_CODE_CHANGED, USE_RECOMPILE, "code_changed",
     "the code was changed or unmapped before it was decoded"},
    {ZS_LBR_SKID, USE_SNAPSHOT | USE_RECOMPILE, "skid",
     "the sampling interrupt came late, and the branches in between are in no window"},
    {ZS_LBR_THROTTLED, RAISE_PERIOD | RAISE_RATE, "throttled",
     "the kernel throttled the sampling interrupt"},
    {ZS_LBR_LOST, RAISE_SIZE, "lost_records", "the kernel dropped samples"},
    {ZS_LBR_RING_FULL, RAISE_PERIOD | RAISE_SIZE, "ring_full",
     "the ring filled, so later samples may have been dropped"},
    {ZS_LBR_PREEMPTED, TRY_AGAIN, "preempted", "a task switch spoiled the branch stack"},
    {ZS_LBR_OVERFLOW, LOWER_PERIOD | SET_FILTER | USE_RECOMPILE, "overflow",
     "more branches were taken than the windows hold"},
    {ZS_LBR_STITCH_GAP, LOWER_PERIOD | CLEAR_FILTER | TRY_AGAIN | USE_RECOMPILE, "stitch_gap",
     "the branch records do not prove one path"},
    {ZS_LBR_NO_SAMPLE, LOWER_PERIOD | USE_SNAPSHOT | USE_RECOMPILE, "no_sample",
     "no sample covers the start of the region"},
    {ZS_LBR_NO_EXIT, LOWER_PERIOD | USE_SNAPSHOT | USE_RECOMPILE, "no_exit",
     "the branch that leaves the region was not recorded"},
};

/* A frozen stack loses branches at every interrupt, so more of them never help. */
static unsigned spent_levers(const struct zs_lbr_evidence *evidence, uint64_t period)
{
    unsigned spent = evidence->jumps_filtered ? SET_FILTER : CLEAR_FILTER;
    if (!period)
        return spent | LOWER_PERIOD | RAISE_PERIOD | USE_SNAPSHOT;
    if (period <= ZS_LBR_LEAST_PERIOD || evidence->frozen)
        spent |= LOWER_PERIOD;
    if (period >= zs_lbr_longest_period(evidence->depth))
        spent |= RAISE_PERIOD;
    return spent;
}

static void explain(struct zs_writer *writer, const struct explanation *explanation,
                    unsigned levers)
{
    char advice[256] = "";
    for (size_t i = 0; i < ZS_COUNT(lever_texts); i++) {
        size_t used = strlen(advice);
        const char *separator = !used ? "" : levers >> i > 1 ? ", " : ", or ";
        if (levers >> i & 1)
            snprintf(advice + used, sizeof advice - used, "%s%s", separator, lever_texts[i]);
    }
    zs_writer_truncate(writer, explanation->word, "%s; %s", explanation->cause, advice);
}

void zs_lbr_explain(struct zs_writer *writer, unsigned reasons,
                    const struct zs_lbr_evidence *evidence, uint64_t period)
{
    unsigned spent = spent_levers(evidence, period);
    for (size_t i = 0; i < ZS_COUNT(explanations); i++)
        if (reasons & explanations[i].reason)
            explain(writer, &explanations[i], explanations[i].levers & ~spent);
}
