#include "analysis/lockstep.h"

#include <string.h>

#include "analysis/layout.h"
#include "analysis/trace_profile.h"
#include "base/util.h"

enum { MODULE_SHIFT = 48, RUNS_BETWEEN_UPDATES = 1 << 20, ADDRESS_ALIGNMENT_LIMIT = 256 };

/* The key of an instruction that the filters leave out. */
#define SKIPPED 0

struct interval {
    uint64_t start, end;
};

struct side {
    const struct zs_recording *recording;
    uint64_t *keys; /* by id: equal for the same instruction wherever it was loaded */
    struct zs_cursor *cursor;
    struct zs_run run; /* what is left of the latest one */
    bool ended, skips_loader;

    ZS_VEC(struct interval) calls; /* of --function on this thread */
    size_t next_call;
    bool out_of_memory;
};

struct comparer {
    struct zs_query query;
    bool addresses;
    struct side sides[2];
    struct zs_layout layout;
    uint16_t *alignments; /* by id in the first trace: what the instruction rounds a pointer to */
    struct zs_divergence here;     /* the place that has been reached */
    struct zs_divergence doubtful; /* one that a realigned stack may yet explain */
    struct zs_comparison *comparison;
    struct zs_error *error;
};

/* A copy of a file under another name is the same code. */
static uint32_t identity_of(const struct zs_program *program, uint32_t module)
{
    const struct zs_build_id *id = &zs_program_module(program, module)->build_id;
    for (uint32_t i = 0; id->size && i < module; i++)
        if (zs_build_id_equal(id, &zs_program_module(program, i)->build_id))
            return i;
    return module;
}

static bool is_anonymous(const struct zs_trace_module *module)
{
    return strcmp(module->path, "[anon]") == 0;
}

/* Its string functions branch on the alignment of the stack, which ASLR chooses. */
static bool is_loader(const struct zs_recording *recording, uint32_t id)
{
    const char *name =
        zs_program_module(recording->program, zs_recording_module(recording, id))->name;
    return strncmp(name, "ld-linux", strlen("ld-linux")) == 0 || strcmp(name, "ld.so") == 0;
}

static bool make_keys(struct side *side, const struct zs_query *query)
{
    const struct zs_recording *recording = side->recording;
    const struct zs_trace_info *info = recording->info;
    if (!(side->keys = calloc((size_t)info->insn_count + 1, sizeof *side->keys)))
        return false;
    uint64_t identity = 0;
    for (uint32_t id = 0; id < info->insn_count; id++) {
        const struct zs_trace_insn *insn = &info->insns[id];
        uint64_t address = zs_recording_address(recording, id);
        if (insn->first == id)
            identity = identity_of(recording->program, zs_recording_module(recording, id)) + 1;
        if (!zs_program_keeps(recording->program, query, recording->functions[id], address))
            continue;
        if (!query->module && is_loader(recording, id)) {
            side->skips_loader = true;
            continue;
        }
        /* Generated code moves by whole pages, and may hold addresses that move too. */
        if (is_anonymous(&info->modules[insn->module].module))
            address = address % ZS_PAGE_SIZE +
                      ZS_PAGE_SIZE * ((uint64_t)insn->length << 8 | *zs_trace_insn_bytes(info, id));
        side->keys[id] = identity << MODULE_SHIFT ^ address;
    }
    return true;
}

/* Pairs the nth loading of a module in one trace with its nth in the other. */
static bool add_module_shifts(struct comparer *comparer)
{
    const struct zs_recording *a = comparer->sides[0].recording, *b = comparer->sides[1].recording;
    bool *paired = calloc((size_t)b->info->module_count + 1, sizeof *paired);
    for (uint32_t i = 0; paired && i < a->info->module_count; i++) {
        if (is_anonymous(&a->info->modules[i].module))
            continue;
        uint32_t identity = identity_of(a->program, a->modules[i]), j = 0;
        while (j < b->info->module_count &&
               (paired[j] || identity_of(a->program, b->modules[j]) != identity))
            j++;
        if (j == b->info->module_count)
            continue;
        paired[j] = true;
        zs_layout_add_shift(&comparer->layout, a->info->modules[i].module.bias,
                            b->info->modules[j].module.bias);
    }
    free(paired);
    return paired != NULL;
}

static bool find_alignments(struct comparer *comparer)
{
    const struct zs_trace_info *info = comparer->sides->recording->info;
    comparer->alignments = calloc((size_t)info->insn_count + 1, sizeof *comparer->alignments);
    for (uint32_t id = 0; comparer->alignments && id < info->insn_count; id++) {
        uint64_t unit = zs_disasm_alignment(zs_trace_insn_bytes(info, id), info->insns[id].length);
        comparer->alignments[id] = unit <= ADDRESS_ALIGNMENT_LIMIT ? (uint16_t)unit : 0;
    }
    return comparer->alignments;
}

static int note_call(void *context, uint32_t thread, const struct zs_run *run,
                     const struct zs_cursor *cursor)
{
    (void)thread, (void)cursor;
    struct side *side = context;
    size_t count = side->calls.count;
    if (count && side->calls.items[count - 1].end == run->position)
        side->calls.items[count - 1].end += run->count;
    else
        side->out_of_memory |= !zs_vec_push(
            &side->calls, (struct interval){run->position, run->position + run->count});
    return ZS_OK;
}

static int start_thread(struct comparer *comparer, struct side *side, uint32_t thread)
{
    zs_cursor_close(side->cursor);
    side->cursor = NULL;
    side->run.count = 0;
    side->calls.count = side->next_call = 0;
    side->ended = thread >= side->recording->info->thread_count;
    if (side->ended)
        return ZS_OK;
    struct zs_query one = comparer->query;
    one.thread = thread;
    if (one.function)
        ZS_TRY(zs_recording_each_run(side->recording, &one, note_call, side, comparer->error));
    if (side->out_of_memory)
        return zs_fail_memory(comparer->error);
    struct zs_cursor *cursor;
    ZS_TRY(zs_recording_cursor(side->recording, thread, one.last, &cursor, comparer->error));
    side->cursor = cursor;
    return ZS_OK;
}

static void consume(struct side *side, uint32_t count)
{
    side->run.first += count;
    side->run.count -= count;
    side->run.position += count;
}

static bool is_compared(const struct comparer *comparer, struct side *side)
{
    if (side->keys[side->run.first] == SKIPPED)
        return false;
    if (!comparer->query.function)
        return true;
    const struct interval *calls = side->calls.items;
    while (side->next_call < side->calls.count && calls[side->next_call].end <= side->run.position)
        side->next_call++;
    return side->next_call < side->calls.count &&
           calls[side->next_call].start <= side->run.position;
}

/* Moves on to the next instruction that is compared, unless the side is at one. */
static int settle(struct comparer *comparer, struct side *side)
{
    while (!side->ended) {
        if (side->run.count && is_compared(comparer, side))
            break;
        if (side->run.count) {
            consume(side, 1);
            continue;
        }
        int status = zs_cursor_next(side->cursor, &side->run, comparer->error);
        ZS_TRY(status);
        side->ended = status == 0;
        if (status && !side->run.count && side->run.marker == ZS_MARKER_EXEC &&
            side == comparer->sides)
            zs_layout_exec(&comparer->layout);
    }
    return ZS_OK;
}

static uint64_t shift_of(const struct zs_divergence *divergence)
{
    return divergence->accesses[1].address - divergence->accesses[0].address;
}

static bool same_access(struct comparer *comparer, bool is_frame)
{
    const struct zs_access *pair = comparer->here.accesses;
    if (pair[0].size != pair[1].size)
        return false;
    if (is_frame) {
        zs_layout_frame(&comparer->layout, pair[0].address, pair[1].address);
        if (comparer->doubtful.kind &&
            shift_of(&comparer->doubtful) == comparer->layout.frame_shift)
            comparer->doubtful.kind = ZS_DIVERGENCE_NONE;
    }
    enum zs_match match = zs_layout_match(&comparer->layout, pair[0].address, pair[1].address);
    if (match != ZS_MATCH_IF_REALIGNED)
        return match == ZS_MATCH_YES;
    if (!comparer->doubtful.kind) {
        comparer->doubtful = comparer->here;
        comparer->doubtful.kind = ZS_DIVERGENCE_ADDRESS;
    }
    return shift_of(&comparer->doubtful) == shift_of(&comparer->here);
}

static bool same_accesses(struct comparer *comparer)
{
    struct zs_divergence *here = &comparer->here;
    struct zs_access accesses[2][ZS_ACCESS_MAX];
    size_t counts[2];
    for (size_t i = 0; i < 2; i++)
        counts[i] = zs_cursor_accesses(comparer->sides[i].cursor, here->ids[i], accesses[i]);
    uint8_t flow = comparer->sides->recording->info->insns[here->ids[0]].flow;
    for (size_t n = 0; n < ZS_MAX(counts[0], counts[1]); n++) {
        for (size_t i = 0; i < 2; i++)
            here->accesses[i] = n < counts[i] ? accesses[i][n] : (struct zs_access){0};
        if (!same_access(comparer, flow == ZS_FLOW_RETURN ||
                                       (zs_flow_is_call(flow) && here->accesses->writes)))
            return false;
    }
    comparer->layout.alignment =
        ZS_MAX(comparer->layout.alignment, comparer->alignments[here->ids[0]]);
    return true;
}

static enum zs_divergence_kind compare_next(struct comparer *comparer)
{
    struct side *a = &comparer->sides[0], *b = &comparer->sides[1];
    struct zs_divergence *here = &comparer->here;
    here->ids[0] = a->ended ? ZS_NO_ID : a->run.first;
    here->ids[1] = b->ended ? ZS_NO_ID : b->run.first;
    if (a->ended || b->ended || a->keys[a->run.first] != b->keys[b->run.first])
        return ZS_DIVERGENCE_PATH;
    if (comparer->addresses && !same_accesses(comparer))
        return ZS_DIVERGENCE_ADDRESS;
    uint32_t count = 1, both = ZS_MIN(a->run.count, b->run.count);
    /* A run lies in one module, so only --function can cut it. */
    if (!comparer->addresses && !comparer->query.function &&
        memcmp(a->keys + a->run.first, b->keys + b->run.first, both * sizeof *a->keys) == 0)
        count = both;
    here->previous = a->run.first + count - 1;
    here->position += count;
    consume(a, count);
    consume(b, count);
    return ZS_DIVERGENCE_NONE;
}

static const struct zs_trace_thread *first_of_process(const struct zs_trace_info *info,
                                                      uint32_t thread)
{
    uint32_t first = 0;
    while (info->threads[first].thread.pid != info->threads[thread].thread.pid)
        first++;
    return &info->threads[first].thread;
}

static void place_thread(struct comparer *comparer, uint32_t thread)
{
    const struct zs_trace_thread *threads[2], *main[2];
    for (size_t i = 0; i < 2; i++) {
        const struct zs_trace_info *info = comparer->sides[i].recording->info;
        if (thread >= info->thread_count)
            return;
        threads[i] = &info->threads[thread].thread;
        main[i] = first_of_process(info, thread);
    }
    zs_layout_enter(&comparer->layout, threads, main);
}

static int compare_thread(struct comparer *comparer, uint32_t thread)
{
    struct zs_divergence *here = &comparer->here;
    struct side *a = &comparer->sides[0], *b = &comparer->sides[1];
    const struct zs_progress *progress = &comparer->query.progress;
    *here = (struct zs_divergence){.thread = thread, .previous = ZS_NO_ID};
    ZS_TRY(start_thread(comparer, a, thread));
    ZS_TRY(start_thread(comparer, b, thread));
    place_thread(comparer, thread);
    for (uint64_t steps = 1; !here->kind; steps++) {
        ZS_TRY(settle(comparer, a));
        ZS_TRY(settle(comparer, b));
        if (a->ended && b->ended)
            break;
        here->kind = compare_next(comparer);
        if (steps % RUNS_BETWEEN_UPDATES == 0 && progress->update)
            progress->update(progress->context, comparer->comparison->instructions + here->position,
                             a->recording->info->instructions);
    }
    comparer->comparison->first = comparer->doubtful.kind ? comparer->doubtful : *here;
    comparer->comparison->instructions += comparer->comparison->first.position;
    return ZS_OK;
}

static void note_trust(const struct comparer *comparer, struct zs_notes *notes)
{
    const struct zs_layout *layout = &comparer->layout;
    if (comparer->sides->skips_loader)
        zs_note(notes, "the dynamic loader's own code is not compared, since ASLR steers it");
    if (layout->learnt)
        zs_note(notes,
                "the shift of %zu memory area(s), such as the arguments or a large mapping, "
                "was taken from the first access to each",
                layout->learnt);
    if (layout->rounded)
        zs_note(notes,
                "%zu stack access(es) match only because the program rounds pointers to %d "
                "bytes; record under `setarch -R` to rule that out",
                layout->rounded, (int)layout->alignment);
}

static size_t length_of_arguments(const struct side *side)
{
    size_t length = 0;
    for (const char *const *word = side->recording->info->command; *word; word++)
        length += strlen(*word) + 1;
    return length;
}

static int compare(struct comparer *comparer)
{
    comparer->layout.arguments_differ =
        length_of_arguments(&comparer->sides[0]) != length_of_arguments(&comparer->sides[1]);
    uint32_t threads = 0;
    for (struct side *side = comparer->sides; side < comparer->sides + 2; side++) {
        if (comparer->addresses && !side->recording->info->memory) {
            zs_error_set(comparer->error, ZS_ERR_FORMAT, "%s holds no data addresses",
                         side->recording->name);
            zs_error_advise(comparer->error, "record both with `zenscope trace --memory`");
            return ZS_ERR_FORMAT;
        }
        if (!make_keys(side, &comparer->query))
            return zs_fail_memory(comparer->error);
        threads = ZS_MAX(threads, side->recording->info->thread_count);
    }
    if (comparer->addresses && (!add_module_shifts(comparer) || !find_alignments(comparer)))
        return zs_fail_memory(comparer->error);
    for (uint32_t thread = 0; thread < threads && !comparer->comparison->first.kind; thread++)
        if (zs_query_has_thread(&comparer->query, thread))
            ZS_TRY(compare_thread(comparer, thread));
    if (!comparer->comparison->first.kind && comparer->query.notes)
        note_trust(comparer, comparer->query.notes);
    return comparer->layout.out_of_memory ? zs_fail_memory(comparer->error) : ZS_OK;
}

int zs_traces_compare(const struct zs_traces *traces, const struct zs_query *query,
                      enum zs_sameness sameness, struct zs_comparison *comparison,
                      struct zs_error *error)
{
    *comparison = (struct zs_comparison){0};
    struct comparer comparer = {
        .query = *query,
        .addresses = sameness == ZS_SAME_ADDRESSES,
        .sides = {{.recording = &traces->all[0]}, {.recording = &traces->all[1]}},
        .comparison = comparison,
        .error = error,
    };
    comparer.query.callees = true;
    int status = compare(&comparer);
    for (struct side *side = comparer.sides; side < comparer.sides + 2; side++) {
        zs_cursor_close(side->cursor);
        zs_vec_free(&side->calls);
        free(side->keys);
    }
    free(comparer.alignments);
    zs_layout_free(&comparer.layout);
    return status;
}
