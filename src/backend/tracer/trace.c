#include "backend/tracer/trace.h"

#include <string.h>

#include "base/map.h"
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

struct census {
    struct zs_trace *trace;
    const struct zs_trace_insn *insns;
    struct zs_map entries; /* by offset; an entry becomes 0 once the block has its place */
    bool out_of_memory;
};

static void count_arrivals(struct census *census, uint32_t previous, uint32_t id, uint64_t count)
{
    const struct zs_named_region *region = &census->trace->region;
    uint64_t address = census->insns[id].address;
    if (count == 0 || !zs_region_has(region, address))
        return;
    census->trace->summary.instructions += count;
    if (!starts_block(region, census->insns, previous, id))
        return;
    uint64_t *entries = zs_map_insert(&census->entries, address - region->base);
    if (entries)
        *entries += count;
    census->out_of_memory |= !entries;
    census->trace->summary.block_entries += count;
}

static bool place_block(void *context, const struct zs_instruction *instruction)
{
    struct census *census = context;
    uint64_t *entries =
        instruction->starts_block ? zs_map_find(&census->entries, instruction->offset) : NULL;
    if (entries && *entries) {
        census->trace->blocks.items[census->trace->blocks.count++] =
            (struct zs_block){.offset = instruction->offset, .entries = *entries};
        *entries = 0;
    }
    return census->trace->blocks.count < census->entries.count;
}

/* The totals need no replay; the order of the blocks needs one, until the last has turned up. */
static int take_census(struct zs_trace *trace, struct zs_error *error)
{
    const struct zs_trace_info *info = zs_reader_info(trace->reader);
    struct census census = {.trace = trace, .insns = info->insns};
    struct zs_tally tally;
    struct zs_tally_options options = {.thread = ZS_ALL_THREADS};
    ZS_TRY(zs_tally_count(trace->reader, &options, &tally, error));
    for (const struct zs_pair *pair = tally.pairs; pair < tally.pairs + tally.pair_count; pair++)
        if (!zs_word_is_marker(pair->first))
            count_arrivals(&census, pair->previous, pair->first, pair->count);
    for (uint32_t id = 1; id < info->insn_count; id++)
        count_arrivals(&census, id - 1, id, tally.counts[id - 1] - tally.stops[id - 1]);
    zs_tally_free(&tally);

    int status = census.out_of_memory || !zs_vec_reserve(&trace->blocks, census.entries.count)
                     ? zs_fail_memory(error)
                     : zs_trace_iterate(trace, place_block, &census, error);
    zs_map_free(&census.entries);
    trace->summary.blocks = trace->blocks.items;
    trace->summary.block_count = trace->blocks.count;
    return status;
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
    return take_census(trace, error);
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
