/* A context may be suspended on one thread and resumed on another, while walks go thread by thread.
 * So the first walk to meet a real switch scouts all threads of its process together, in the order
 * of their switches, and lists the stack to which each leads. Most traces never need that. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <xxhash.h>

#include "analysis/stacks_private.h"
#include "base/prefix.h"
#include "base/util.h"

#define NO_STACK 0

/* Of a switch that changes the context. */
struct outcome {
    uint64_t position;
    uint32_t sequence; /* its low half */
    uint32_t stack, context;
};

struct saved_frames {
    ZS_VEC(struct zs_saved_frame) all;
    struct zs_map stack_of_hash;
};

struct thread_outcomes {
    ZS_VEC(struct outcome) all;
    const struct saved_frames *_Atomic frames; /* its process's; NULL until that is scouted */
};

struct zs_switches {
    const struct zs_recording *recording;
    struct thread_outcomes *threads;
    ZS_VEC(struct saved_frames *) processes;
    pthread_mutex_t scouting;
    uint32_t contexts; /* that began at a switch */
    atomic_bool has_doubt;
};

struct zs_switches *zs_switches_new(const struct zs_recording *recording)
{
    struct zs_switches *switches = malloc(sizeof *switches);
    struct thread_outcomes *threads = calloc(recording->info->thread_count + 1, sizeof *threads);
    if (!switches || !threads) {
        free(switches);
        free(threads);
        return NULL;
    }
    *switches = (struct zs_switches){recording, threads, .scouting = PTHREAD_MUTEX_INITIALIZER};
    return switches;
}

static void note_doubt(const struct zs_recording *recording, const char *contexts,
                       const char *cause)
{
    const struct zs_query *query = zs_program_query(recording->program);
    if (query->function && query->callees)
        zs_note_incomplete(query->notes,
                           "%s: some %s go on without their callers, so what ran under %s may be "
                           "missing: %s",
                           recording->name, contexts, query->function, cause);
    else
        zs_note(query->notes,
                "%s: some %s go on without their callers, so their stacks may be wrong or cut "
                "short: %s",
                recording->name, contexts, cause);
}

/* A stripped JVM still names the thread that wakes them. */
static bool has_virtual_threads(const struct zs_recording *recording)
{
    for (uint32_t i = 0; i < recording->info->thread_count; i++)
        if (zs_starts_with(recording->info->threads[i].name, "VirtualThread-u"))
            return true;
    for (uint32_t i = 0; i < zs_program_function_count(recording->program); i++)
        if (zs_starts_with(zs_program_function(recording->program, i)->symbol,
                           "_ZN12Continuation12prepare_thaw"))
            return true;
    return false;
}

static void note_doubts(const struct zs_switches *switches)
{
    const struct zs_recording *recording = switches->recording;
    if (has_virtual_threads(recording))
        note_doubt(recording, "virtual threads",
                   "the JVM copies their frames, and each stretch counts under its carrier");
    if (switches->has_doubt)
        note_doubt(recording, "goroutines or coroutines",
                   recording->info->version == 1
                       ? "a trace of version 1 does not record changes of stack; record again"
                       : "they were suspended before the trace began or before their process was "
                         "forked, share one stack, or switch in a way that it does not show");
}

void zs_switches_delete(struct zs_switches *switches)
{
    if (!switches)
        return;
    note_doubts(switches);
    for (uint32_t i = 0; i < switches->recording->info->thread_count; i++)
        zs_vec_free(&switches->threads[i].all);
    zs_vec_each (frames, &switches->processes) {
        zs_vec_free(&(*frames)->all);
        zs_map_free(&(*frames)->stack_of_hash);
        free(*frames);
    }
    zs_vec_free(&switches->processes);
    free(switches->threads);
    free(switches);
}

void zs_walker_doubt(const struct zs_walker *walker)
{
    if (!walker->is_scouting)
        walker->stacks->switches->has_doubt = true;
}

static struct zs_switch announced_switch(const struct zs_walker *walker)
{
    struct zs_switch change;
    memcpy(&change, zs_cursor_event(walker->cursor), sizeof change);
    return change;
}

static int save_stack(struct zs_walker *walker, struct saved_frames *frames, uint32_t *stack)
{
    struct zs_stack_slot *slots = walker->slots.items;
    size_t depth = walker->slots.count;
    while (depth && !slots[depth - 1].saved)
        depth--;
    for (*stack = depth ? slots[depth - 1].saved : NO_STACK; depth < walker->slots.count; depth++) {
        struct zs_stack_slot *slot = &slots[depth];
        struct zs_saved_frame frame = {slot->return_address,   *stack,
                                       (uint32_t)depth + 1,    slot->frame.function,
                                       slot->frame.site,       slot->frame.kind,
                                       slot->frame.signal,     slot->armed,
                                       slot->may_have_callers, 0};
        uint64_t *known = zs_map_insert(&frames->stack_of_hash, XXH3_64bits(&frame, sizeof frame));
        if (known && !*known && frames->all.count < UINT32_MAX && zs_vec_push(&frames->all, frame))
            *known = frames->all.count;
        if (!known || !*known)
            return zs_fail_memory(walker->error);
        *stack = slot->saved = (uint32_t)*known;
    }
    return ZS_OK;
}

static int restore_frame(struct zs_walker *walker, const struct zs_saved_frame *frame,
                         uint32_t stack)
{
    struct zs_interruption interruption = {.frame = (uint32_t)walker->slots.count,
                                           .previous = frame->site};
    if (frame->kind == ZS_CALL_SIGNAL && !zs_vec_push(&walker->interruptions, interruption))
        return zs_fail_memory(walker->error);
    return zs_walker_push(walker, frame, stack);
}

/* The walker has no frames. Its slots hold the numbers until each is pushed in its place. */
static int restore_stack(struct zs_walker *walker, const struct saved_frames *frames,
                         uint32_t stack)
{
    size_t depth = stack ? frames->all.items[stack - 1].depth : 0;
    if (!zs_vec_reserve(&walker->slots, depth + 1))
        return zs_fail_memory(walker->error);
    for (size_t i = depth; i-- > 0; stack = frames->all.items[stack - 1].caller)
        walker->slots.items[i].saved = stack;
    for (size_t i = 0; i < depth; i++) {
        stack = walker->slots.items[i].saved;
        int status = restore_frame(walker, &frames->all.items[stack - 1], stack);
        if (status != ZS_OK)
            return status;
    }
    return ZS_OK;
}

static int change_context(struct zs_walker *walker, const struct zs_switch *change,
                          const struct saved_frames *frames, const struct outcome *outcome)
{
    bool is_over = walker->is_ending || change->kind == ZS_SWITCH_RESUME;
    zs_walker_pop_to(walker, 0, is_over ? ZS_LEAVE_UNWOUND : ZS_LEAVE_SUSPENDED);
    walker->interruptions.count = 0;
    walker->is_ending = false;
    walker->context = outcome->context;
    walker->is_fresh = outcome->stack == NO_STACK;
    walker->switch_kind = (uint8_t)change->kind;
    bool goes_on = change->kind != ZS_SWITCH_CALLS || change->to;
    walker->landing = goes_on ? ZS_LANDING_AHEAD : ZS_LANDED;
    walker->previous = ZS_NO_INSN;
    if (change->kind == ZS_SWITCH_CALLS && goes_on && walker->is_fresh)
        zs_walker_doubt(walker);
    return restore_stack(walker, frames, outcome->stack);
}

/* One thread's part in the scouting. */
struct scout {
    struct zs_walker *walker;
    struct thread_outcomes *outcomes;
    struct zs_switch next;
    uint32_t space;
    uint64_t top; /* of its context */
};

struct scouting {
    ZS_VEC(struct scout) scouts;
    struct saved_frames *frames;
    struct zs_contexts contexts;
    uint32_t space;
    struct zs_error *error;
};

/* Returns 1 at the next switch, 0 at the end, or a status. */
static int advance(struct scout *scout)
{
    struct zs_run run;
    int more;
    while ((more = zs_walker_next(scout->walker, &run)) > 0) {
        if (run.count || run.marker != ZS_MARKER_EVENT)
            continue;
        scout->next = announced_switch(scout->walker);
        scout->space = zs_cursor_space(scout->walker->cursor);
        break;
    }
    return more;
}

static int take_switch(struct scouting *scouting, struct scout *scout)
{
    struct zs_walker *walker = scout->walker;
    const struct zs_switch *change = &scout->next;
    if (scout->space != scouting->space) {
        zs_contexts_free(&scouting->contexts);
        scouting->space = scout->space;
        scout->top = 0;
    }
    walker->is_ending |= change->kind == ZS_SWITCH_EXIT;
    struct zs_context arrived;
    enum zs_arrival arrival = zs_contexts_take(&scouting->contexts, change, scout->top,
                                               walker->interruptions.count, &arrived);
    if (arrival == ZS_ARRIVAL_SHARED)
        walker->stacks->switches->has_doubt = true;
    if (arrival == ZS_ARRIVAL_SAME)
        return ZS_OK;
    uint32_t left = NO_STACK;
    if (!walker->is_ending && change->kind != ZS_SWITCH_RESUME)
        ZS_TRY(save_stack(walker, scouting->frames, &left));
    zs_contexts_put(&scouting->contexts, change, scout->top,
                    (uint64_t)walker->context << 32 | left);
    scout->top = arrived.top;
    struct outcome outcome = {walker->position, (uint32_t)change->sequence, (uint32_t)arrived.value,
                              (uint32_t)(arrived.value >> 32)};
    if (!outcome.stack)
        outcome.context =
            walker->recording->info->thread_count + walker->stacks->switches->contexts++;
    if (scouting->contexts.out_of_memory || !zs_vec_push(&scout->outcomes->all, outcome))
        return zs_fail_memory(scouting->error);
    return change_context(walker, change, scouting->frames, &outcome);
}

static void close_scout(struct scouting *scouting, struct scout *scout)
{
    struct zs_cursor *cursor = scout->walker->cursor;
    zs_walker_close(scout->walker);
    zs_cursor_close(cursor);
    *scout = scouting->scouts.items[--scouting->scouts.count];
}

static int advance_or_close(struct scouting *scouting, struct scout *scout)
{
    int more = advance(scout);
    if (more == 0)
        close_scout(scouting, scout);
    return more;
}

static int open_scout(struct scouting *scouting, const struct zs_stacks *stacks, uint32_t thread)
{
    struct zs_cursor *cursor;
    struct scout scout = {.outcomes = &stacks->switches->threads[thread]};
    scout.outcomes->all.count = 0;
    if (!zs_vec_reserve(&scouting->scouts, 1))
        return zs_fail_memory(scouting->error);
    ZS_TRY(zs_cursor_open(stacks->recording->reader, thread, &cursor, scouting->error));
    zs_cursor_want_events(cursor, ZS_EVENT_BIT(ZS_EVENT_STACK));
    int status = zs_walker_open(stacks, cursor, &(struct zs_stack_visitor){0}, &scout.walker,
                                scouting->error);
    if (status != ZS_OK) {
        zs_cursor_close(cursor);
        return status;
    }
    scout.walker->is_scouting = true;
    scouting->scouts.items[scouting->scouts.count] = scout;
    return advance_or_close(scouting, &scouting->scouts.items[scouting->scouts.count++]);
}

static struct scout *earliest(const struct scouting *scouting)
{
    struct scout *first = scouting->scouts.items;
    zs_vec_each (scout, &scouting->scouts)
        if (scout->space != first->space ? scout->space < first->space
                                         : scout->next.sequence < first->next.sequence)
            first = scout;
    return first;
}

static int run_scouts(struct scouting *scouting, const struct zs_stacks *stacks, int32_t pid)
{
    const struct zs_trace_info *info = stacks->recording->info;
    for (uint32_t i = 0; i < info->thread_count; i++)
        if (info->threads[i].thread.pid == pid)
            ZS_TRY(open_scout(scouting, stacks, i));
    while (scouting->scouts.count) {
        struct scout *scout = earliest(scouting);
        ZS_TRY(take_switch(scouting, scout));
        ZS_TRY(advance_or_close(scouting, scout));
    }
    for (uint32_t i = 0; i < info->thread_count; i++)
        if (info->threads[i].thread.pid == pid)
            stacks->switches->threads[i].frames = scouting->frames;
    return ZS_OK;
}

static int scout_process(const struct zs_stacks *stacks, int32_t pid, struct zs_error *error)
{
    struct scouting scouting = {.frames = calloc(1, sizeof *scouting.frames), .error = error};
    if (!scouting.frames || !zs_vec_push(&stacks->switches->processes, scouting.frames)) {
        free(scouting.frames);
        return zs_fail_memory(error);
    }
    int status = run_scouts(&scouting, stacks, pid);
    while (scouting.scouts.count)
        close_scout(&scouting, scouting.scouts.items);
    zs_vec_free(&scouting.scouts);
    zs_contexts_free(&scouting.contexts);
    return status;
}

/* Walks may run on several cores. */
static int have_scouted(const struct zs_walker *walker, uint32_t thread)
{
    struct zs_switches *switches = walker->stacks->switches;
    int32_t pid = walker->recording->info->threads[thread].thread.pid;
    int status = ZS_OK;
    pthread_mutex_lock(&switches->scouting);
    if (!switches->threads[thread].frames)
        status = scout_process(walker->stacks, pid, walker->error);
    pthread_mutex_unlock(&switches->scouting);
    return status;
}

/* NULL if the switch stays in its context. */
static const struct outcome *find_outcome(struct zs_walker *walker,
                                          const struct thread_outcomes *outcomes, uint64_t sequence)
{
    for (; walker->next_outcome < outcomes->all.count; walker->next_outcome++) {
        const struct outcome *outcome = &outcomes->all.items[walker->next_outcome];
        if (outcome->position > walker->position)
            break;
        if (outcome->position == walker->position && outcome->sequence == (uint32_t)sequence)
            return outcome;
    }
    return NULL;
}

int zs_walker_switch(struct zs_walker *walker)
{
    if (walker->is_scouting)
        return ZS_OK;
    uint32_t thread = zs_cursor_thread(walker->cursor);
    const struct thread_outcomes *outcomes = &walker->stacks->switches->threads[thread];
    struct zs_switch change = announced_switch(walker);
    if (change.kind == ZS_SWITCH_COPY) {
        zs_walker_doubt(walker);
        return ZS_OK;
    }
    if (!outcomes->frames) {
        if (zs_switch_looks_local(&change))
            return ZS_OK;
        ZS_TRY(have_scouted(walker, thread));
    }
    walker->is_ending |= change.kind == ZS_SWITCH_EXIT;
    const struct outcome *outcome = find_outcome(walker, outcomes, change.sequence);
    return outcome ? change_context(walker, &change, outcomes->frames, outcome) : ZS_OK;
}
