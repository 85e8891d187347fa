#include "lbr/output.h"

#include "base/util.h"

static const struct {
    enum zs_lbr_reason reason;
    const char *word, *cause;
    const char *lever, *one_window_lever; /* the second, if a lane that does not sample differs */
} explanations[] = {
    {ZS_LBR_WRONG_THREAD, "wrong_thread",
     "the capture ended on another thread or in a forked child", "end it where it began", NULL},
    {ZS_LBR_CODE_CHANGED, "code_changed", "the code was changed or unmapped before it was decoded",
     "use the recompile backend", NULL},
    {ZS_LBR_THROTTLED, "throttled", "the kernel throttled the sampling interrupt",
     "raise lbr_period (--lbr-period) or kernel.perf_event_max_sample_rate", NULL},
    {ZS_LBR_LOST, "lost_records", "the kernel dropped samples", "raise data_size (--data-size)",
     NULL},
    {ZS_LBR_RING_FULL, "ring_full", "the ring filled, so later samples may have been dropped",
     "raise data_size (--data-size) or lbr_period (--lbr-period)", NULL},
    {ZS_LBR_PREEMPTED, "preempted", "a task switch spoiled the branch stack",
     "try again on a quieter CPU", NULL},
    {ZS_LBR_OVERFLOW, "overflow", "more branches were taken than one window holds",
     "lower lbr_period (--lbr-period) or set branch_filter (--branch-filter)",
     "set branch_filter (--branch-filter), or sample with the lbr backend"},
    {ZS_LBR_STITCH_GAP, "stitch_gap", "the branch records do not prove one path",
     "lower lbr_period (--lbr-period), clear branch_filter, or use the recompile backend",
     "clear branch_filter (--branch-filter), or use the recompile backend"},
    {ZS_LBR_NO_SAMPLE, "no_sample", "no sample covers the start of the region",
     "use the snapshot (--backend lbr-snapshot)",
     "enter the region at its first instruction, or sample with the lbr backend"},
    {ZS_LBR_NO_EXIT, "no_exit", "the branch that leaves the region was not recorded",
     "use the snapshot (--backend lbr-snapshot) or lower lbr_period (--lbr-period)",
     "let the region return before the capture ends, or use the recompile backend"},
};

struct listing {
    const struct zs_lbr_output *output;
    struct zs_lbr_scope scope;
    unsigned reasons;
    bool at_gap;
    bool was_inside, in_call;
    uint8_t last_flow;
    uint64_t depth; /* calls made within the outermost one that have yet to return */
};

static void mark(const struct listing *listing, enum zs_marker marker)
{
    zs_builder_mark(listing->output->builder, listing->output->thread, marker, 0);
}

static void leave_call(struct listing *listing)
{
    if (listing->in_call)
        mark(listing, ZS_MARKER_LEAVE);
    listing->in_call = false;
}

static void note_arrival(struct listing *listing)
{
    if (!listing->in_call) {
        mark(listing, ZS_MARKER_ENTER);
        listing->in_call = true;
    } else if (listing->at_gap || listing->was_inside) {
        return;
    } else if (listing->last_flow != ZS_FLOW_RETURN) {
        listing->depth++; /* called back from outside */
    } else if (listing->depth) {
        listing->depth--;
    }
}

static void track_calls(struct listing *listing, const struct zs_insn *insn, bool inside)
{
    if (!inside) {
        if (listing->was_inside && !listing->depth)
            leave_call(listing);
        return;
    }
    note_arrival(listing);
    /* A call of the next instruction only fetches its address. */
    if (zs_flow_is_call(insn->flow) && insn->target != zs_insn_end(insn))
        listing->depth++;
    else if (insn->flow == ZS_FLOW_RETURN && listing->depth)
        listing->depth--;
}

static void step(void *context, const struct zs_insn *insn)
{
    struct listing *listing = context;
    const struct zs_lbr_output *output = listing->output;
    const struct zs_lbr_scope *scope = &listing->scope;
    if (scope->budget && !*scope->budget)
        return;
    if (scope->budget)
        --*scope->budget;
    bool inside = !scope->size || insn->address - scope->base < scope->size;
    if (scope->size)
        track_calls(listing, insn, inside);
    if (inside) {
        zs_builder_step(output->builder, output->thread,
                        output->module_of(output->context, insn->address), insn, NULL);
        listing->at_gap = false;
    }
    listing->was_inside = inside;
    listing->last_flow = insn->flow;
}

static void gap(void *context, unsigned reasons)
{
    struct listing *listing = context;
    if (!listing->at_gap)
        mark(listing, ZS_MARKER_GAP);
    listing->at_gap = true;
    listing->reasons |= reasons;
}

int zs_lbr_write(const struct zs_lbr_evidence *evidence, struct zs_lbr_code *code,
                 struct zs_lbr_scope scope, const struct zs_lbr_output *output,
                 struct zs_error *error)
{
    struct listing listing = {.output = output, .scope = scope};
    ZS_TRY(zs_lbr_stitch(evidence, code, &(struct zs_lbr_sink){step, gap, &listing}, error));
    /* The last exit that was seen left a nested call, so the outermost ended some other way. */
    if (evidence->ends_at_exit && listing.depth && !listing.reasons)
        gap(&listing, ZS_LBR_NO_EXIT);
    leave_call(&listing);

    bool one_window = scope.lane == ZS_LBR_SNAPSHOT || scope.lane == ZS_LBR_MSR;
    for (size_t i = 0; i < ZS_COUNT(explanations); i++)
        if (listing.reasons & explanations[i].reason)
            zs_writer_truncate(
                output->writer, explanations[i].word, "%s; %s", explanations[i].cause,
                one_window && explanations[i].one_window_lever ? explanations[i].one_window_lever
                                                               : explanations[i].lever);
    return zs_writer_status(output->writer, error);
}
