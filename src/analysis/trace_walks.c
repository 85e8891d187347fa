/* The counts that need each run in order, and the call stack. */
#include "analysis/inline_chains.h"
#include "analysis/timekeeper.h"
#include "analysis/trace_profile.h"

/* Which code the query's function is. */
struct naming {
    const struct zs_recording *recording;
    bool *inlined; /* by id: it lies in an inlined copy; NULL unless the query takes those in */
};

static int find_naming(struct naming *naming, const struct zs_recording *recording,
                       const struct zs_query *query, struct zs_error *error)
{
    *naming = (struct naming){.recording = recording};
    if (!query->function || !query->inlines)
        return ZS_OK;
    if (!(naming->inlined = calloc((size_t)recording->info->insn_count + 1, sizeof(bool))))
        return zs_fail_memory(error);
    for (uint32_t id = 0; id < recording->info->insn_count; id++)
        naming->inlined[id] =
            zs_program_names_inlined_code(recording->program, zs_recording_module(recording, id),
                                          zs_recording_address(recording, id));
    return ZS_OK;
}

/* Whether the frame is of that function, or was called from an inlined copy of it. */
static bool is_named(const struct naming *naming, const struct zs_frame *frame)
{
    if (naming->inlined && frame->site != ZS_NO_INSN && naming->inlined[frame->site])
        return true;
    return zs_program_function(naming->recording->program, frame->function)->named;
}

struct run_filter {
    struct naming naming;
    uint32_t thread;
    uint64_t named_frames, outermost_calls;
    int (*visit)(void *context, uint32_t thread, const struct zs_run *run,
                 const struct zs_cursor *cursor);
    void *context;
};

static int filter_enter(void *context, struct zs_frame *frame)
{
    struct run_filter *filter = context;
    if (is_named(&filter->naming, frame) && !filter->named_frames++)
        filter->outermost_calls += !frame->resumed;
    return ZS_OK;
}

static void filter_leave(void *context, const struct zs_frame *frame, uint64_t position,
                         enum zs_leaving how)
{
    (void)position, (void)how;
    struct run_filter *filter = context;
    filter->named_frames -= is_named(&filter->naming, frame);
}

static int filter_run(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    struct run_filter *filter = context;
    if (filter->named_frames)
        return filter->visit(filter->context, filter->thread, run, cursor);
    int status = ZS_OK;
    for (uint32_t i = 0; filter->naming.inlined && status == ZS_OK && i < run->count; i++) {
        struct zs_run one = {.position = run->position + i, .first = run->first + i, .count = 1};
        if (filter->naming.inlined[one.first])
            status = filter->visit(filter->context, filter->thread, &one, cursor);
    }
    return status;
}

static int visit_every_run(const struct run_filter *filter, uint64_t last, struct zs_error *error)
{
    struct zs_cursor *cursor;
    ZS_TRY(zs_recording_cursor(filter->naming.recording, filter->thread, last, &cursor, error));
    struct zs_run run;
    int status;
    while ((status = zs_cursor_next(cursor, &run, error)) > 0 &&
           (status = filter->visit(filter->context, filter->thread, &run, cursor)) == ZS_OK)
        continue;
    zs_cursor_close(cursor);
    return status;
}

int zs_recording_each_run(const struct zs_recording *recording, const struct zs_query *query,
                          int (*visit)(void *context, uint32_t thread, const struct zs_run *run,
                                       const struct zs_cursor *cursor),
                          void *context, struct zs_error *error)
{
    struct run_filter filter = {.visit = visit, .context = context};
    ZS_TRY(find_naming(&filter.naming, recording, query, error));
    const struct zs_stack_visitor visitor = {filter_enter, filter_leave, filter_run, &filter,
                                             query->progress};
    int status = ZS_OK;
    if (query->function && query->callees)
        status = zs_recording_walk(recording, query, NULL, &visitor, &filter.thread, error);
    else
        for (; status == ZS_OK && filter.thread < recording->info->thread_count; filter.thread++)
            if (zs_query_has_thread(query, filter.thread))
                status = visit_every_run(&filter, query->last, error);
    free(filter.naming.inlined);
    return status < 0 ? status : ZS_OK;
}

int zs_recording_count_calls(const struct zs_recording *recording, const struct zs_query *query,
                             uint64_t *calls, struct zs_error *error)
{
    struct run_filter filter = {.naming.recording = recording};
    const struct zs_stack_visitor visitor = {filter_enter, filter_leave, NULL, &filter,
                                             query->progress};
    ZS_TRY(zs_recording_walk(recording, query, NULL, &visitor, &filter.thread, error));
    *calls += filter.outermost_calls;
    return ZS_OK;
}

struct tallier {
    struct zs_tally *tally;
    struct zs_map pairs; /* the previous word in the high half, the next in the low */
    uint32_t thread, previous;
    uint64_t position;
    struct zs_error *error;
};

static int tally_run(void *context, uint32_t thread, const struct zs_run *run,
                     const struct zs_cursor *cursor)
{
    (void)cursor;
    struct tallier *tallier = context;
    if (thread != tallier->thread || run->position != tallier->position)
        tallier->previous = ZS_WORD_NONE;
    uint32_t word = run->count ? run->first : zs_marker_word(run->marker, run->argument);
    uint64_t *count = zs_map_insert(&tallier->pairs, (uint64_t)tallier->previous << 32 | word);
    if (!count)
        return zs_fail_memory(tallier->error);
    ++*count;
    tallier->thread = thread;
    tallier->position = run->position + run->count;
    tallier->previous = run->count ? run->first + run->count - 1 : word;
    if (run->count) {
        /* Only starts for now; they become counts at the end. */
        tallier->tally->counts[run->first]++;
        tallier->tally->stops[tallier->previous]++;
        tallier->tally->instructions += run->count;
    }
    return ZS_OK;
}

static int finish_tally(struct tallier *tallier, uint32_t insn_count)
{
    struct zs_tally *tally = tallier->tally;
    for (uint32_t id = 1; id < insn_count; id++)
        tally->counts[id] += tally->counts[id - 1] - tally->stops[id - 1];
    if (!(tally->pairs = calloc(tallier->pairs.count + 1, sizeof *tally->pairs)))
        return zs_fail_memory(tallier->error);
    zs_map_each (entry, &tallier->pairs)
        tally->pairs[tally->pair_count++] =
            (struct zs_pair){.previous = (uint32_t)(entry->key >> 32),
                             .first = (uint32_t)entry->key,
                             .count = entry->value};
    return ZS_OK;
}

int zs_recording_tally_callees(const struct zs_recording *recording, const struct zs_query *query,
                               struct zs_tally *tally, struct zs_error *error)
{
    size_t ids = (size_t)recording->info->insn_count + 1;
    *tally = (struct zs_tally){.counts = calloc(ids, sizeof *tally->counts),
                               .stops = calloc(ids, sizeof *tally->stops)};
    struct tallier tallier = {.tally = tally, .thread = ZS_ALL_THREADS, .error = error};
    int status = tally->counts && tally->stops
                     ? zs_recording_each_run(recording, query, tally_run, &tallier, error)
                     : zs_fail_memory(error);
    if (status == ZS_OK)
        status = finish_tally(&tallier, recording->info->insn_count);
    zs_map_free(&tallier.pairs);
    if (status != ZS_OK)
        zs_tally_free(tally);
    return status;
}

/* Times have this many bits after the point, since an instruction takes less than a nanosecond. */
enum { FRACTION_BITS = 16 };

struct weigher {
    struct run_filter filter; /* first, for its `enter` and `leave` */
    struct zs_timekeeper keeper;
    bool keeps_all, has_suspensions;
    uint64_t *steps; /* by id: how much more time it has than the id before */
    uint32_t latest; /* the instruction that ran last, if it was kept; else ZS_NO_INSN */
    uint64_t ns[ZS_ACTIVITIES];
};

static int weigh_run(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    (void)cursor;
    struct weigher *weigher = context;
    const struct zs_lapse *lapse = &weigher->keeper.lapse;
    const bool *inlined = weigher->filter.naming.inlined;
    uint64_t time = lapse->ns << FRACTION_BITS;
    if (!run->count) {
        if (run->marker != ZS_MARKER_EVENT || !run->position)
            weigher->latest = ZS_NO_INSN;
        if (weigher->latest == ZS_NO_INSN)
            return ZS_OK;
        weigher->ns[lapse->activity] += lapse->ns;
        time = lapse->activity == ZS_PAUSED ? 0 : time;
        weigher->steps[weigher->latest] += time;
        weigher->steps[weigher->latest + 1] -= time;
        return ZS_OK;
    }
    bool keeps_run = weigher->keeps_all || weigher->filter.named_frames;
    uint32_t length = keeps_run || !inlined ? run->count : 1;
    for (uint32_t id = run->first; id < run->first + run->count; id += length) {
        bool keeps = keeps_run || (inlined && inlined[id]);
        weigher->latest = keeps ? id + length - 1 : ZS_NO_INSN;
        weigher->steps[id] += keeps ? time / run->count : 0;
        weigher->steps[id + length] -= keeps ? time / run->count : 0;
    }
    weigher->ns[ZS_COMPUTING] += keeps_run ? lapse->ns : 0;
    return ZS_OK;
}

/* In a trace of one function, the events that follow a suspension are not the function's. */
static void weigh_leave(void *context, const struct zs_frame *frame, uint64_t position,
                        enum zs_leaving how)
{
    struct weigher *weigher = context;
    weigher->has_suspensions |=
        how == ZS_LEAVE_SUSPENDED && is_named(&weigher->filter.naming, frame);
    filter_leave(context, frame, position, how);
    if (how == ZS_LEAVE_SUSPENDED && weigher->filter.naming.recording->info->function)
        weigher->latest = ZS_NO_INSN;
}

int zs_recording_weigh(const struct zs_recording *recording, const struct zs_query *query,
                       uint64_t *ns_by_id, struct zs_error *error)
{
    struct weigher weigher = {
        .keeps_all = !query->function || !query->callees, .steps = ns_by_id, .latest = ZS_NO_INSN};
    ZS_TRY(find_naming(&weigher.filter.naming, recording, query, error));
    const struct zs_stack_visitor visitor = {filter_enter, weigh_leave, weigh_run, &weigher,
                                             query->progress};
    int status = zs_recording_walk(recording, query, &weigher.keeper, &visitor,
                                   &weigher.filter.thread, error);
    free(weigher.filter.naming.inlined);
    /* What rounding leaves goes to the next instruction that ran, so that the total stays right. */
    uint64_t time = 0, left = 0;
    for (uint32_t id = 0; id < recording->info->insn_count; id++) {
        time += ns_by_id[id];
        left += time;
        ns_by_id[id] = left >> FRACTION_BITS;
        left -= ns_by_id[id] << FRACTION_BITS;
    }
    const uint64_t *ns = weigher.ns;
    zs_note(query->notes,
            "the threads spent %.3f ms computing, which is slower than it is untraced, %.3f ms in "
            "system "
            "calls and %.3f ms preempted; %.3f ms of the tracer's pauses are left out",
            (double)ns[ZS_COMPUTING] / 1e6, (double)ns[ZS_IN_SYSCALL] / 1e6,
            (double)(ns[ZS_PREEMPTED] + ns[ZS_STOPPED]) / 1e6, (double)ns[ZS_PAUSED] / 1e6);
    if (ns[ZS_SUSPENDED])
        zs_note(query->notes,
                "the call was also suspended for %.3f ms, which counts where it gave up its thread",
                (double)ns[ZS_SUSPENDED] / 1e6);
    else if (weigher.has_suspensions && (query->function || recording->info->function))
        zs_note(query->notes, "the time for which calls were suspended is left out; --view slowest "
                              "and --call N have it");
    return status;
}

/* The tag of a frame that lies outside every call of --function. Otherwise a frame's tag is the
 * node to go back to. */
#define OUTSIDE UINT32_MAX

/* In place of the chain of an instruction that is not in the query's source files. */
#define FOREIGN UINT32_MAX

struct grower {
    const struct zs_recording *recording;
    struct naming naming;
    struct zs_inline_chains inlined;
    /* Both are NULL if every instruction counts as its frame's own. */
    uint32_t *chains;   /* by id */
    bool *has_own_code; /* by function: some of it is not foreign */
    struct zs_calltree *tree;
    bool rooted; /* at the calls of --function */
    uint32_t node;
    struct zs_timekeeper *keeper; /* NULL unless the tree is weighed by time */
    uint64_t spent;               /* so far: instructions, or nanoseconds */
    uint32_t latest;              /* the instruction that ran last, or ZS_NO_INSN */
    struct zs_error *error;
};

/* The node in which instruction `id` of the top frame runs. */
static uint32_t node_at(struct grower *grower, uint32_t id)
{
    if (!grower->chains || id == ZS_NO_INSN || grower->chains[id] == FOREIGN)
        return grower->node;
    return zs_inline_chains_descend(&grower->inlined, grower->tree, grower->rooted, grower->node,
                                    grower->chains[id]);
}

static int grow_enter(void *context, struct zs_frame *frame)
{
    struct grower *grower = context;
    frame->tag = OUTSIDE;
    uint32_t caller = node_at(grower, frame->site);
    if (grower->rooted && caller == ZS_CALLTREE_ROOT) {
        if (!is_named(&grower->naming, frame))
            return ZS_OK;
    } else if (grower->has_own_code && !grower->has_own_code[frame->function]) {
        return ZS_OK;
    }
    struct zs_call_node call = {
        .function = frame->function, .kind = frame->kind, .signal = frame->signal};
    if (frame->site != ZS_NO_INSN && caller != ZS_CALLTREE_ROOT)
        call.site = zs_recording_address(grower->recording, frame->site);
    uint32_t next = zs_calltree_descend(grower->tree, caller, &call);
    if (next == UINT32_MAX)
        return zs_fail_memory(grower->error);
    struct zs_call_node *node = &grower->tree->nodes.items[next];
    if (next > caller)
        node->calls += !frame->resumed;
    else if (node->function == frame->function)
        node->recursions += !frame->resumed;
    struct zs_call_total *total = &grower->tree->totals.items[frame->function];
    total->calls += frame->kind != ZS_CALL_RESUMED && !frame->resumed;
    /* The stamp counts the function's frames inside the tree. */
    if (!total->stamp++)
        total->inclusive -= grower->spent;
    frame->tag = grower->node;
    grower->node = next;
    return ZS_OK;
}

static void grow_leave(void *context, const struct zs_frame *frame, uint64_t position,
                       enum zs_leaving how)
{
    (void)position;
    struct grower *grower = context;
    if (frame->tag == OUTSIDE)
        return;
    struct zs_call_total *total = &grower->tree->totals.items[frame->function];
    if (!--total->stamp)
        total->inclusive += grower->spent;
    grower->tree->nodes.items[grower->node].unwound += how == ZS_LEAVE_UNWOUND;
    grower->node = frame->tag;
}

static inline void charge(struct grower *grower, uint32_t id, uint64_t cost)
{
    if (grower->chains && id != ZS_NO_INSN && grower->chains[id] == FOREIGN)
        return;
    uint32_t node = node_at(grower, id);
    if (node != ZS_CALLTREE_ROOT)
        grower->tree->nodes.items[node].own += cost;
}

static int grow_run(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    (void)cursor;
    struct grower *grower = context;
    uint64_t cost = run->count;
    if (grower->keeper)
        cost = grower->keeper->lapse.activity == ZS_PAUSED ? 0 : grower->keeper->lapse.ns;
    grower->spent += cost;
    if (!run->position)
        grower->latest = ZS_NO_INSN;
    if (run->count)
        grower->latest = run->first + run->count - 1;
    if (!grower->chains || !run->count) {
        charge(grower, cost ? grower->latest : ZS_NO_INSN, cost);
        return ZS_OK;
    }
    for (uint32_t from = 0, to; from < run->count; from = to) {
        const uint32_t *chains = grower->chains + run->first;
        for (to = from + 1; to < run->count && chains[to] == chains[from];)
            to++;
        charge(grower, run->first + from, cost * to / run->count - cost * from / run->count);
    }
    return ZS_OK;
}

static int find_chains(struct grower *grower, bool with_inlines)
{
    const struct zs_recording *recording = grower->recording;
    grower->chains = calloc((size_t)recording->info->insn_count + 1, sizeof *grower->chains);
    grower->has_own_code = calloc(zs_program_function_count(recording->program), sizeof(bool));
    if (!grower->chains || !grower->has_own_code)
        return zs_fail_memory(grower->error);
    for (uint32_t id = 0; id < recording->info->insn_count; id++) {
        uint32_t module = zs_recording_module(recording, id);
        uint64_t address = zs_recording_address(recording, id);
        if (!zs_program_is_in_sources(recording->program, module, address)) {
            grower->chains[id] = FOREIGN;
            continue;
        }
        grower->has_own_code[recording->functions[id]] = true;
        if (with_inlines)
            grower->chains[id] = zs_inline_chains_at(&grower->inlined, module, address);
    }
    return ZS_OK;
}

static int grow(struct grower *grower, const struct zs_query *query, bool with_inlines)
{
    const struct zs_recording *recording = grower->recording;
    ZS_TRY(find_naming(&grower->naming, recording, query, grower->error));
    if (with_inlines || query->sources.count)
        ZS_TRY(find_chains(grower, with_inlines));
    if (!zs_calltree_total(grower->tree, zs_program_function_count(recording->program)))
        return zs_fail_memory(grower->error);
    const struct zs_stack_visitor visitor = {grow_enter, grow_leave, grow_run, grower,
                                             query->progress};
    uint32_t thread;
    ZS_TRY(zs_recording_walk(recording, query, grower->keeper, &visitor, &thread, grower->error));
    return grower->inlined.out_of_memory ? zs_fail_memory(grower->error) : ZS_OK;
}

int zs_recording_grow_tree(const struct zs_recording *recording, const struct zs_query *query,
                           bool with_inlines, struct zs_calltree *tree, struct zs_error *error)
{
    struct zs_timekeeper keeper;
    struct grower grower = {.recording = recording,
                            .keeper = query->wall ? &keeper : NULL,
                            .latest = ZS_NO_INSN,
                            .inlined.program = recording->program,
                            .tree = tree,
                            .rooted = query->function && query->callees,
                            .error = error};
    int status = grow(&grower, query, with_inlines);
    free(grower.naming.inlined);
    free(grower.chains);
    free(grower.has_own_code);
    zs_inline_chains_free(&grower.inlined);
    return status;
}
