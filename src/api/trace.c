#include "api/trace.h"

#include <string.h>

#include "base/map.h"
#include "base/util.h"
#include "trace/tally.h"

/* `previous` is the id of the instruction that ran just before, or else has ZS_MARKER_BIT set. */
static inline bool starts_block(const struct zs_named_region *region,
                                const struct zs_trace_insn *insns, uint32_t previous, uint32_t id)
{
    if (zs_word_is_marker(previous))
        return true;
    const struct zs_trace_insn *before = &insns[previous];
    return zs_flow_is_branch(before->flow) ||
           before->address + before->length != insns[id].address ||
           !zs_region_has(region, before->address);
}

int zs_trace_iterate(const struct zs_trace *trace,
                     bool (*visit)(void *context, const struct zs_instruction *instruction),
                     void *context, struct zs_error *error)
{
    if (!trace || !visit)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the trace or the visitor is NULL");
    const struct zs_trace_info *info = zs_reader_info(trace->reader);
    const struct zs_named_region region = trace->region;
    const struct zs_trace_insn *insns = info->insns;
    struct zs_cursor *cursor;
    if (info->thread_count == 0)
        return ZS_OK;
    ZS_TRY(zs_cursor_open(trace->reader, 0, &cursor, error));
    struct zs_run run;
    uint32_t previous = ZS_WORD_NONE;
    int status = ZS_OK;
    for (bool wanted = true; wanted && (status = zs_cursor_next(cursor, &run, error)) > 0;) {
        if (run.count == 0)
            previous = ZS_WORD_NONE;
        for (uint32_t id = run.first; wanted && id < run.first + run.count; previous = id++) {
            if (!zs_region_has(&region, insns[id].address))
                continue;
            struct zs_instruction instruction = {.offset = insns[id].address - region.base,
                                                 .bytes = zs_trace_insn_bytes(info, id),
                                                 .length = insns[id].length,
                                                 .starts_block =
                                                     starts_block(&region, insns, previous, id)};
            wanted = visit(context, &instruction);
        }
    }
    zs_cursor_close(cursor);
    return status < 0 ? status : ZS_OK;
}

int zs_trace_list(const struct zs_trace *trace, uint64_t *offsets, size_t count,
                  struct zs_error *error)
{
    if (!trace || (!offsets && count > 0) || count > trace->summary.instructions)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "the trace or the array is NULL, or the trace is shorter");
    if (count == 0)
        return ZS_OK;
    const struct zs_trace_info *info = zs_reader_info(trace->reader);
    uint64_t *by_id = calloc(info->insn_count, sizeof *by_id);
    if (!by_id)
        return zs_fail_memory(error);
    for (uint32_t id = 0; id < info->insn_count; id++) {
        uint64_t address = info->insns[id].address;
        by_id[id] =
            zs_region_has(&trace->region, address) ? address - trace->region.base : UINT64_MAX;
    }
    int status = zs_replay_mapped(trace->reader, 0, by_id, offsets, count, error);
    free(by_id);
    return status;
}

/* `places` has each block's index plus one, by offset. */
static bool count_pair(struct zs_trace *trace, const struct zs_pair *pair, struct zs_map *places)
{
    const struct zs_trace_insn *insns = zs_reader_info(trace->reader)->insns;
    for (uint32_t id = pair->first, previous = pair->previous; id <= pair->last; previous = id++) {
        if (!zs_region_has(&trace->region, insns[id].address))
            continue;
        trace->summary.instructions += pair->count;
        if (!starts_block(&trace->region, insns, previous, id))
            continue;
        struct zs_block block = {.offset = insns[id].address - trace->region.base};
        uint64_t *place = zs_map_insert(places, block.offset);
        if (!place || (!*place && !zs_vec_push(&trace->blocks, block)))
            return false;
        *place = *place ? *place : trace->blocks.count;
        trace->blocks.items[*place - 1].entries += pair->count;
        trace->summary.block_entries += pair->count;
    }
    return true;
}

static int compare_order(const void *left, const void *right)
{
    const struct zs_pair *a = left, *b = right;
    return ZS_COMPARE(a->order, b->order);
}

/* The history without its repeats is enough for the totals and for the order of the blocks. */
static int take_aggregator(struct zs_trace *trace, struct zs_error *error)
{
    struct zs_tally tally;
    struct zs_tally_options options = {.thread = ZS_ALL_THREADS};
    ZS_TRY(zs_tally_count(trace->reader, &options, &tally, error));
    qsort(tally.pairs, tally.pair_count, sizeof *tally.pairs, compare_order);
    struct zs_map places = {0};
    bool counted = true;
    for (size_t i = 0; counted && i < tally.pair_count; i++)
        counted =
            zs_word_is_marker(tally.pairs[i].last) || count_pair(trace, &tally.pairs[i], &places);
    zs_map_free(&places);
    zs_tally_free(&tally);
    trace->summary.blocks = trace->blocks.items;
    trace->summary.block_count = trace->blocks.count;
    return counted ? ZS_OK : zs_fail_memory(error);
}

static int describe(struct zs_trace *trace, struct zs_error *error)
{
    const struct zs_trace_info *info = zs_reader_info(trace->reader);
    struct zs_trace_summary *summary = &trace->summary;
    for (enum zs_backend backend = ZS_BACKEND_AUTO; zs_backend_name(backend); backend++)
        if (strcmp(zs_backend_name(backend), info->backend) == 0)
            summary->backend = backend;
    trace->texts = calloc(2 * info->reason_count + 1, sizeof *trace->texts);
    if (!trace->texts)
        return zs_fail_memory(error);
    for (size_t i = 0; i < info->reason_count; i++) {
        trace->texts[i] = info->reasons[i].name;
        trace->texts[info->reason_count + i] = info->reasons[i].text;
    }
    summary->truncated = info->truncated;
    summary->reason_count = info->reason_count;
    summary->reasons = trace->texts;
    summary->explanations = trace->texts + info->reason_count;
    return take_aggregator(trace, error);
}

int zs_trace_new(int fd, const struct zs_named_region *region, struct zs_trace **result,
                 struct zs_error *error)
{
    struct zs_trace *trace = calloc(1, sizeof *trace);
    if (!trace)
        return zs_fail_memory(error);
    trace->region = *region;
    trace->region.name = strdup(region->name);
    int status = trace->region.name ? zs_reader_open_fd(fd, "the capture", &trace->reader, error)
                                    : zs_fail_memory(error);
    if (status == ZS_OK)
        status = describe(trace, error);
    if (status == ZS_OK)
        *result = trace;
    else
        zs_trace_delete(trace);
    return status;
}

const struct zs_trace_summary *zs_trace_summarize(const struct zs_trace *trace)
{
    return trace ? &trace->summary : NULL;
}

void zs_trace_delete(struct zs_trace *trace)
{
    if (!trace)
        return;
    zs_reader_close(trace->reader);
    zs_vec_free(&trace->blocks);
    free(trace->texts);
    free(trace->region.name);
    free(trace);
}
