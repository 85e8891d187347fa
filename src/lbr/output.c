#include "lbr/output.h"

#include "lbr/advice.h"

struct listing {
    const struct zs_lbr_output *output;
    struct zs_lbr_scope scope;
    unsigned reasons;
    bool at_gap;
    bool was_inside, in_call;
    bool was_outermost; /* the last instruction inside was not in a nested call */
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
    listing->was_outermost = !listing->depth;
    if (zs_lbr_is_call(insn))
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

static bool leave(void *context)
{
    struct listing *listing = context;
    if (!listing->was_outermost)
        return false;
    leave_call(listing);
    return true;
}

int zs_lbr_write(const struct zs_lbr_evidence *evidence, struct zs_lbr_code *code,
                 struct zs_lbr_scope scope, const struct zs_lbr_output *output,
                 struct zs_error *error)
{
    struct listing listing = {.output = output, .scope = scope};
    ZS_TRY(zs_lbr_stitch(evidence, code, &(struct zs_lbr_sink){step, gap, leave, &listing}, error));
    leave_call(&listing);
    zs_lbr_explain(output->writer, listing.reasons, evidence, scope.period);
    return zs_writer_status(output->writer, error);
}
