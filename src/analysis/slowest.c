/* Each call that matters is walked again, and its time is added up by place: a node of a call tree
 * and an activity. Some calls of about the median length, averaged, say what is usual there. */
#include "analysis/slowest.h"

#include <math.h>

#include "base/util.h"

enum { USUAL_CALLS = 64, NO_MORE_WANTED = 1 };

struct place {
    uint32_t node, syscall;
    enum zs_activity activity;
    uint64_t ns;       /* in the piece at hand */
    uint64_t usual_ns; /* summed over the usual calls */
};

struct comparer {
    struct zs_slowest *slowest;
    const struct zs_recording *recording;
    struct zs_error *error;
    struct zs_timekeeper keeper;

    struct zs_calltree tree;
    ZS_VEC(struct place) places;
    struct zs_map place_of_key; /* indices, plus one */
    ZS_VEC(uint32_t) computing; /* the same by node, for the most frequent activity; or 0 */
    ZS_VEC(uint32_t) touched;   /* the places that have time in the piece at hand */
    size_t usual_count;

    /* By call: 0 for one that the walks pass over; else 1 for a usual one, or its rank plus one. */
    size_t *wanted;
    bool is_learning;                        /* what is usual */
    const struct zs_call_piece *piece, *end; /* the thread's that are still to come */
    uint64_t named_frames;
    uint32_t node, suspended_at;
};

static bool is_named(const struct comparer *comparer, const struct zs_frame *frame)
{
    return zs_program_function(comparer->recording->program, frame->function)->named;
}

static bool is_adding(const struct comparer *comparer)
{
    return comparer->named_frames > 0 && comparer->wanted[comparer->piece->call];
}

/* Returns the index plus one, or 0 when out of memory. */
static uint32_t find_place(struct comparer *comparer, struct place place)
{
    enum { ACTIVITY_BITS = 3, NODE_BITS = 29 };
    uint64_t key =
        ((uint64_t)place.syscall << NODE_BITS | place.node) << ACTIVITY_BITS | place.activity;
    uint64_t *index = zs_map_insert(&comparer->place_of_key, key);
    if (index && !*index && zs_vec_push(&comparer->places, place))
        *index = comparer->places.count;
    return index ? (uint32_t)*index : 0;
}

static inline int add_time(struct comparer *comparer, uint32_t index, uint64_t ns)
{
    struct place *place = index ? &comparer->places.items[index - 1] : NULL;
    if (!place || (ns && !place->ns && !zs_vec_push(&comparer->touched, index - 1)))
        return zs_fail_memory(comparer->error);
    place->ns += ns;
    return ZS_OK;
}

static uint32_t stack_of(struct comparer *comparer, uint32_t node)
{
    if (node == ZS_CALLTREE_ROOT)
        return ZS_EMPTY_STACK;
    const struct zs_call_node *top = &comparer->tree.nodes.items[node];
    return zs_stack_table_add(&comparer->slowest->stacks, stack_of(comparer, top->parent),
                              top->function);
}

/* How much more than usual was spent in some places, and in which of them most. */
struct excess {
    uint64_t total, most;
    const struct place *place;
};

/* A call that computes for long is likely to be preempted meanwhile. So preemption is the cause
 * only of a call that would hardly be slow without it. */
static void compare_piece(struct comparer *comparer, struct zs_cause *cause)
{
    enum { HARDLY = 10 };
    struct excess preempted = {0}, own = {0};
    zs_vec_each (index, &comparer->touched) {
        const struct place *place = &comparer->places.items[*index];
        struct excess *excess = place->activity == ZS_PREEMPTED ? &preempted : &own;
        uint64_t usual = comparer->usual_count ? place->usual_ns / comparer->usual_count : 0;
        uint64_t more = place->ns > usual ? place->ns - usual : 0;
        excess->total += more;
        if (more > excess->most)
            *excess = (struct excess){excess->total, more, place};
    }
    const struct excess *worst = preempted.total / HARDLY > own.total ? &preempted : &own;
    if (worst->place && worst->most > cause->ns)
        *cause = (struct zs_cause){worst->most, stack_of(comparer, worst->place->node),
                                   worst->place->activity, worst->place->syscall};
}

static int end_piece(struct comparer *comparer)
{
    const struct zs_call_piece *piece = comparer->piece;
    if (piece->suspended_ns) {
        struct place place = {.node = comparer->suspended_at, .activity = ZS_SUSPENDED};
        ZS_TRY(add_time(comparer, find_place(comparer, place), piece->suspended_ns));
    }
    if (!comparer->is_learning)
        compare_piece(comparer,
                      &comparer->slowest->ranked.items[comparer->wanted[piece->call] - 1].cause);
    zs_vec_each (index, &comparer->touched) {
        struct place *place = &comparer->places.items[*index];
        place->usual_ns += comparer->is_learning ? place->ns : 0;
        place->ns = 0;
    }
    comparer->touched.count = 0;
    return ZS_OK;
}

static int enter(void *context, struct zs_frame *frame)
{
    struct comparer *comparer = context;
    if (comparer->piece == comparer->end)
        return NO_MORE_WANTED;
    comparer->named_frames += is_named(comparer, frame);
    if (!is_adding(comparer))
        return ZS_OK;
    frame->tag = comparer->node;
    /* Time in code that the filters leave out goes to its caller. */
    if (comparer->node != ZS_CALLTREE_ROOT &&
        !zs_program_selects(comparer->recording->program, frame->function))
        return ZS_OK;
    comparer->node = zs_calltree_descend(&comparer->tree, comparer->node,
                                         &(struct zs_call_node){.function = frame->function});
    if (comparer->node == UINT32_MAX)
        return zs_fail_memory(comparer->error);
    while (comparer->computing.count <= comparer->node) {
        struct place place = {.node = (uint32_t)comparer->computing.count};
        if (!zs_vec_push(&comparer->computing, find_place(comparer, place)))
            return zs_fail_memory(comparer->error);
    }
    return ZS_OK;
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    (void)position, (void)how;
    struct comparer *comparer = context;
    if (comparer->named_frames == 0)
        return;
    bool was_adding = is_adding(comparer);
    if (was_adding)
        comparer->node = frame->tag;
    comparer->named_frames -= is_named(comparer, frame);
    if (comparer->named_frames > 0)
        return;
    if (was_adding && end_piece(comparer) != ZS_OK)
        comparer->slowest->stacks.out_of_memory = true;
    comparer->piece++;
}

static int take_run(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    (void)cursor;
    struct comparer *comparer = context;
    const struct zs_lapse *lapse = &comparer->keeper.lapse;
    if (!is_adding(comparer) || lapse->activity == ZS_PAUSED)
        return ZS_OK;
    if (run->count)
        comparer->suspended_at = comparer->node;
    if (lapse->activity == ZS_COMPUTING)
        return add_time(comparer, comparer->computing.items[comparer->node], lapse->ns);
    struct place place = {
        .node = comparer->node, .activity = lapse->activity, .syscall = lapse->syscall};
    return add_time(comparer, find_place(comparer, place), lapse->ns);
}

/* Walks each thread as far as its last wanted piece. */
static int walk_wanted(struct comparer *comparer, struct zs_stacks *stacks,
                       const struct zs_query *query)
{
    const struct zs_stack_visitor visitor = {enter, leave, take_run, comparer, query->progress};
    const struct zs_call_piece *next = comparer->slowest->calls.pieces.items;
    const struct zs_call_piece *end = next + comparer->slowest->calls.pieces.count;
    while (next < end) {
        uint32_t thread = next->range.thread;
        comparer->piece = comparer->end = next;
        for (; next < end && next->range.thread == thread; next++)
            if (comparer->wanted[next->call])
                comparer->end = next + 1;
        if (comparer->piece < comparer->end)
            ZS_TRY(zs_timekeeper_walk(&comparer->keeper, stacks, thread, 0, &visitor,
                                      comparer->error));
    }
    return ZS_OK;
}

/* The earliest of those in the middle fifth will do, and keep the walk short. */
static void want_usual_calls(struct comparer *comparer)
{
    enum { LOW = 40, MEDIAN = 50, HIGH = 60, MANY = 20 };
    const struct zs_slowest *slowest = comparer->slowest;
    /* Where only slow calls were kept, none of them is usual. */
    if (slowest->lengths.count < 2 || slowest->calls.fast_calls)
        return;
    bool are_many = slowest->lengths.count >= MANY;
    uint64_t low = zs_slowest_percentile(slowest, are_many ? LOW : MEDIAN);
    uint64_t high = zs_slowest_percentile(slowest, are_many ? HIGH : MEDIAN);
    for (size_t i = 0; i < slowest->calls.all.count && comparer->usual_count < USUAL_CALLS; i++) {
        const struct zs_timed_call *call = &slowest->calls.all.items[i];
        uint64_t length = zs_timed_call_own_ns(call);
        comparer->wanted[i] = !call->is_partial && length >= low && length <= high;
        comparer->usual_count += comparer->wanted[i];
    }
}

static int compare_calls(struct comparer *comparer, struct zs_stacks *stacks,
                         const struct zs_query *query, size_t rows)
{
    const struct zs_slowest *slowest = comparer->slowest;
    comparer->is_learning = true;
    want_usual_calls(comparer);
    ZS_TRY(walk_wanted(comparer, stacks, query));

    comparer->is_learning = false;
    for (size_t i = 0; i < slowest->calls.all.count; i++)
        comparer->wanted[i] = 0;
    for (size_t i = 0; i < ZS_MIN(rows, slowest->ranked.count); i++)
        comparer->wanted[slowest->ranked.items[i].call - slowest->calls.all.items] = i + 1;
    ZS_TRY(walk_wanted(comparer, stacks, query));
    return slowest->stacks.out_of_memory ? zs_fail_memory(comparer->error) : ZS_OK;
}

static int find_causes(struct zs_slowest *slowest, const struct zs_recording *recording,
                       const struct zs_query *query, size_t rows, struct zs_error *error)
{
    struct zs_recording whole = zs_recording_whole(recording);
    struct comparer comparer = {.slowest = slowest,
                                .recording = &whole,
                                .error = error,
                                .wanted =
                                    calloc(slowest->calls.all.count + 1, sizeof *comparer.wanted)};
    struct zs_stacks *stacks = zs_stacks_new(&whole);
    int status = stacks && comparer.wanted ? compare_calls(&comparer, stacks, query, rows)
                                           : zs_fail_memory(error);
    zs_stacks_delete(stacks);
    zs_calltree_free(&comparer.tree);
    zs_vec_free(&comparer.places);
    zs_map_free(&comparer.place_of_key);
    zs_vec_free(&comparer.computing);
    zs_vec_free(&comparer.touched);
    free(comparer.wanted);
    return status;
}

static int longest_first(const void *left, const void *right)
{
    const struct zs_timed_call *a = ((const struct zs_slow_call *)left)->call;
    const struct zs_timed_call *b = ((const struct zs_slow_call *)right)->call;
    uint64_t a_ns = zs_timed_call_own_ns(a), b_ns = zs_timed_call_own_ns(b);
    return a_ns != b_ns ? ZS_COMPARE(b_ns, a_ns) : ZS_COMPARE(a->number, b->number);
}

static int rising(const void *left, const void *right)
{
    return ZS_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* The calls that a query keeps by their place in a thread are those that end there. */
static int rank(struct zs_slowest *slowest, const struct zs_recording *recording,
                const struct zs_query *query, struct zs_error *error)
{
    const struct zs_timed_calls *calls = &slowest->calls;
    bool *is_kept = calloc(calls->all.count + 1, sizeof *is_kept);
    bool ranked = is_kept;
    for (size_t i = 0; ranked && i < calls->pieces.count; i++) {
        const struct zs_call_piece *piece = &calls->pieces.items[i];
        is_kept[piece->call] |=
            zs_recording_keeps(recording, query, piece->range.thread, piece->range.end);
    }
    for (size_t i = 0; ranked && i < calls->all.count; i++) {
        const struct zs_timed_call *call = &calls->all.items[i];
        if (is_kept[i])
            ranked = zs_vec_push(&slowest->ranked, (struct zs_slow_call){.call = call});
        if (!call->is_partial && zs_query_has_thread(query, call->thread))
            ranked &= zs_vec_push(&slowest->lengths, zs_timed_call_own_ns(call));
    }
    free(is_kept);
    zs_vec_sort(&slowest->ranked, longest_first);
    zs_vec_sort(&slowest->lengths, rising);
    return ranked ? ZS_OK : zs_fail_memory(error);
}

int zs_slowest_find(struct zs_slowest *slowest, const struct zs_recording *recording,
                    const struct zs_query *query, size_t rows, struct zs_error *error)
{
    *slowest = (struct zs_slowest){0};
    ZS_TRY(zs_timed_calls_find(&slowest->calls, recording, query, "--view slowest", error));
    ZS_TRY(rank(slowest, recording, query, error));
    if (slowest->calls.fast_calls)
        zs_note(query->notes,
                "no usual call was kept to compare with, so a cause is where its call spent most; "
                "a usual call may spend up to the median there too");
    return find_causes(slowest, recording, query, rows, error);
}

void zs_slowest_free(struct zs_slowest *slowest)
{
    zs_timed_calls_free(&slowest->calls);
    zs_vec_free(&slowest->ranked);
    zs_vec_free(&slowest->lengths);
    zs_stack_table_free(&slowest->stacks);
}

uint64_t zs_slowest_percentile(const struct zs_slowest *slowest, double percent)
{
    size_t rank = (size_t)ceil((double)slowest->lengths.count * percent / 100);
    return slowest->lengths.items[ZS_MAX(rank, 1) - 1];
}
