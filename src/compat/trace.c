#include "compat/trace.h"

#include <asmtest_trace_auto.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/util.h"

asmtest_trace_t *asmtest_trace_new(size_t insns_cap, size_t blocks_cap)
{
    asmtest_trace_t *trace = malloc(sizeof *trace);
    if (!trace)
        return NULL;
    *trace = (asmtest_trace_t){.insns = insns_cap ? calloc(insns_cap, sizeof(uint64_t)) : NULL,
                               .insns_cap = insns_cap,
                               .blocks = blocks_cap ? calloc(blocks_cap, sizeof(uint64_t)) : NULL,
                               .blocks_cap = blocks_cap};
    if ((trace->insns || !insns_cap) && (trace->blocks || !blocks_cap))
        return trace;
    asmtest_trace_free(trace);
    return NULL;
}

void asmtest_trace_free(asmtest_trace_t *trace)
{
    if (!trace)
        return;
    free(trace->insns);
    free(trace->blocks);
    free(trace);
}

int asmtest_trace_covered(const asmtest_trace_t *trace, uint64_t offset)
{
    for (size_t i = 0; trace && trace->blocks && i < trace->blocks_len; i++)
        if (trace->blocks[i] == offset)
            return 1;
    return 0;
}

int zs_compat_status(int status)
{
    switch (status) {
    case ZS_OK:
        return ASMTEST_HW_OK;
    case ZS_ERR_ARGUMENT:
    case ZS_ERR_NOT_FOUND:
        return ASMTEST_HW_EINVAL;
    case ZS_ERR_STATE:
        return ASMTEST_HW_ESTATE;
    case ZS_ERR_PERMISSION:
        return ASMTEST_HW_EPERM;
    case ZS_ERR_MEMORY:
    case ZS_ERR_LIMIT:
        return ASMTEST_HW_EFULL;
    case ZS_ERR_FORMAT:
        return ASMTEST_HW_EDECODE;
    default:
        return ASMTEST_HW_EUNAVAIL;
    }
}

/* These two return whether everything fitted. */
static bool list_instructions(asmtest_trace_t *to, const struct zs_trace *from)
{
    uint64_t total = zs_trace_summarize(from)->instructions;
    size_t count = to->insns_len < to->insns_cap ? ZS_MIN(total, to->insns_cap - to->insns_len) : 0;
    if (zs_trace_list(from, to->insns + to->insns_len, count, NULL) != ZS_OK)
        return false;
    to->insns_len += count;
    return count == total;
}

static bool list_blocks(asmtest_trace_t *to, const struct zs_trace_summary *from)
{
    struct zs_map listed = {0};
    bool fits = true;
    for (size_t i = 0; fits && i < to->blocks_len; i++)
        fits = zs_map_insert(&listed, to->blocks[i]);
    for (size_t i = 0; fits && i < from->block_count; i++) {
        if (zs_map_find(&listed, from->blocks[i].offset))
            continue;
        fits = to->blocks_len < to->blocks_cap;
        if (fits)
            to->blocks[to->blocks_len++] = from->blocks[i].offset;
    }
    zs_map_free(&listed);
    return fits;
}

void zs_compat_fill(asmtest_trace_t *to, const struct zs_trace *from)
{
    const struct zs_trace_summary *summary = zs_trace_summarize(from);
    to->insns_total += summary->instructions;
    to->blocks_total += summary->block_entries;
    to->truncated |= summary->truncated;
    if (to->insns && to->insns_cap && !list_instructions(to, from))
        to->truncated = true;
    if (to->blocks && to->blocks_cap && !list_blocks(to, summary))
        to->truncated = true;
}

static asmtest_trace_choice_t choice_of(enum zs_backend backend)
{
    switch (backend) {
    case ZS_BACKEND_RECOMPILE:
        return (asmtest_trace_choice_t){.tier = ASMTEST_TIER_DYNAMORIO,
                                        .backend = ASMTEST_HWTRACE_SINGLESTEP,
                                        .mechanism = ASMTEST_TRACE_MECH_DBI};
    case ZS_BACKEND_STEP:
        return (asmtest_trace_choice_t){.backend = ASMTEST_HWTRACE_SINGLESTEP,
                                        .mechanism = ASMTEST_TRACE_MECH_TF_STEP};
    default:
        return (asmtest_trace_choice_t){.backend = ASMTEST_HWTRACE_AMD_LBR,
                                        .mechanism = ASMTEST_TRACE_MECH_HW_BRANCH};
    }
}

static void deliver(const struct zs_tracer *tracer, const struct zs_trace *captured,
                    asmtest_trace_t *trace, asmtest_trace_choice_t *choice)
{
    asmtest_trace_choice_t used = choice_of(zs_trace_summarize(captured)->backend);
    bool escalated = used.backend != choice_of(zs_tracer_backend(tracer)).backend;
    if (escalated)
        *trace = (asmtest_trace_t){.insns = trace->insns,
                                   .insns_cap = trace->insns_cap,
                                   .blocks = trace->blocks,
                                   .blocks_cap = trace->blocks_cap};
    zs_compat_fill(trace, captured);
    if (choice)
        *choice = used;
}

int asmtest_trace_call_auto(const void *code, size_t length, const long *arguments, int count,
                            unsigned policy, long *result, asmtest_trace_t *trace,
                            asmtest_trace_choice_t *choice)
{
    static const char region[] = "routine";
    if (choice)
        *choice = (asmtest_trace_choice_t){.mechanism = ASMTEST_TRACE_MECH_NONE};
    if (!trace || count < 0)
        return ASMTEST_HW_EINVAL;
    struct zs_tracer_options options = {
        .size = sizeof options,
        .policy = policy & ASMTEST_TRACE_CEILING_FREE ? ZS_POLICY_CEILING_FREE : ZS_POLICY_BEST};
    struct zs_tracer *tracer = NULL;
    struct zs_trace *captured = NULL;
    int status = zs_tracer_new(&options, &tracer, NULL);
    if (status == ZS_OK)
        status = zs_tracer_add_region(tracer, region, code, length, NULL);
    if (status == ZS_OK)
        status = zs_tracer_call_escalating(tracer, region, arguments, (size_t)count, result,
                                           &captured, NULL);
    if (status == ZS_OK)
        deliver(tracer, captured, trace, choice);
    zs_trace_delete(captured);
    zs_tracer_delete(tracer);
    return zs_compat_status(status);
}
