#include "analysis/stack_costs.h"

#include "analysis/timekeeper.h"
#include "base/util.h"

uint32_t zs_stack_costs_place(struct zs_stack_costs *costs, struct zs_code_place place)
{
    uint64_t *number = zs_map_insert(&costs->by_address, zs_place_key(place.module, place.address));
    if (number && !*number && zs_vec_push(&costs->places, place))
        *number = costs->places.count;
    if (number && *number)
        return (uint32_t)*number - 1;
    costs->out_of_memory = true;
    return 0;
}

uint32_t zs_stack_costs_call(struct zs_stack_costs *costs, uint32_t callers, uint32_t place)
{
    uint32_t node =
        zs_calltree_descend(&costs->callers, callers, &(struct zs_call_node){.function = place});
    costs->out_of_memory |= node == UINT32_MAX;
    return node == UINT32_MAX ? callers : node;
}

static void add_to(struct zs_stack_costs *costs, struct zs_map *map, uint64_t key, uint64_t cost)
{
    uint64_t *sum = zs_map_insert(map, key);
    if (sum)
        *sum += cost;
    costs->out_of_memory |= !sum;
}

void zs_stack_costs_add(struct zs_stack_costs *costs, uint32_t callers, uint32_t place,
                        uint64_t cost)
{
    add_to(costs, &costs->costs, zs_stack_cost_key(callers, place), cost);
    costs->total += cost;
}

int zs_stack_costs_finish(const struct zs_stack_costs *costs, struct zs_error *error)
{
    const struct zs_query *query = zs_program_query(costs->program);
    if (costs->out_of_memory)
        return zs_fail_memory(error);
    if (costs->callers.overflowed)
        zs_note(query->notes,
                "stacks are past their limit of %d levels or %u calls, so some "
                "lack their inner callers",
                ZS_CALLTREE_MAX_DEPTH, ZS_CALLTREE_MAX_NODES);
    if (costs->total || !zs_query_chooses_code(query))
        return ZS_OK;
    ZS_TRY(zs_program_check_function(costs->program, error));
    return zs_fail(error, ZS_ERR_NOT_FOUND, "nothing that ran passes the filters");
}

void zs_stack_costs_free(struct zs_stack_costs *costs)
{
    zs_vec_free(&costs->places);
    zs_map_free(&costs->by_address);
    zs_calltree_free(&costs->callers);
    zs_map_free(&costs->costs);
}

/* Instructions in a row under one stack. They are summed whole, and taken apart afterwards. */
union stretch {
    struct {
        uint32_t first;
        uint32_t callers : 22, count : 9;
        uint32_t inside : 1; /* a call of --function */
    };
    uint64_t key;
};

enum { MAX_NODE = (1 << 22) - 1, MAX_STRETCH = (1 << 9) - 1 };
_Static_assert(ZS_CALLTREE_MAX_NODES - 1 <= MAX_NODE, "a node must fit a stretch");

struct level {
    uint32_t callers, function;
    uint32_t latest; /* the function's own instruction that ran last, or ZS_NO_INSN */
    bool inside;
};

struct walk {
    struct zs_stack_costs *costs;
    const struct zs_recording *recording;
    const struct zs_query *query;
    struct zs_query own_code; /* --function alone, without callees */
    struct zs_timekeeper *keeper;
    uint32_t *places; /* by id */
    ZS_VEC(struct level) levels;
    struct level top;
    uint32_t latest;
    struct zs_map stretches;
    struct zs_error *error;
};

static bool passes(const struct walk *walk, const struct zs_query *query, uint32_t place)
{
    const struct zs_code_place *at = &walk->costs->places.items[place];
    return zs_program_keeps(walk->costs->program, query, at->function, at->address);
}

/* Where the top frame is, when the instruction that leads out of it is not known. */
static uint32_t top_place(struct walk *walk)
{
    if (walk->top.latest != ZS_NO_INSN)
        return walk->places[walk->top.latest];
    const struct zs_function *function =
        zs_program_function(walk->costs->program, walk->top.function);
    return zs_stack_costs_place(
        walk->costs,
        (struct zs_code_place){function->address, function->module, walk->top.function});
}

static int enter(void *context, struct zs_frame *frame)
{
    struct walk *walk = context;
    struct level next = walk->top;
    if (walk->levels.count) {
        uint32_t site = frame->site == ZS_NO_INSN ? top_place(walk) : walk->places[frame->site];
        if (walk->costs->out_of_memory)
            return zs_fail_memory(walk->error);
        if (walk->costs->places.items[site].function != walk->top.function)
            next.callers = zs_stack_costs_call(walk->costs, next.callers, top_place(walk));
        next.callers = zs_stack_costs_call(walk->costs, next.callers, site);
        next.inside = next.inside || passes(walk, &walk->own_code, site);
    }
    next.function = frame->function;
    next.latest = ZS_NO_INSN;
    next.inside = next.inside || zs_program_function(walk->costs->program, frame->function)->named;
    if (!zs_vec_push(&walk->levels, walk->top))
        return zs_fail_memory(walk->error);
    walk->top = next;
    return ZS_OK;
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    (void)frame, (void)position, (void)how;
    struct walk *walk = context;
    walk->top = walk->levels.items[--walk->levels.count];
}

/* Of one function. A PLT stub or a cold part has no frame, so it hangs from the top one here. */
static void charge(struct walk *walk, uint32_t first, uint32_t count, uint64_t cost)
{
    uint32_t callers = walk->top.callers;
    if (walk->recording->functions[first] == walk->top.function)
        walk->top.latest = first + count - 1;
    else if (walk->levels.count)
        callers = zs_stack_costs_call(walk->costs, callers, top_place(walk));
    union stretch stretch = {{first, callers & MAX_NODE, count & MAX_STRETCH, walk->top.inside}};
    if (cost)
        add_to(walk->costs, &walk->stretches, stretch.key, cost);
}

/* What falls to the parts from `from` to `to`, of `count` equal ones. Such shares add up. */
static uint64_t share(uint64_t cost, uint32_t from, uint32_t to, uint32_t count)
{
    uint64_t each = cost / count, rest = cost % count;
    return each * (to - from) + rest * to / count - rest * from / count;
}

static int visit_run(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    (void)cursor;
    struct walk *walk = context;
    const struct zs_lapse *lapse = walk->keeper ? &walk->keeper->lapse : NULL;
    uint64_t ns = lapse && lapse->activity != ZS_PAUSED ? lapse->ns : 0;
    if (!run->count) {
        if (run->marker != ZS_MARKER_EVENT || !run->position)
            walk->latest = ZS_NO_INSN;
        if (ns && walk->latest != ZS_NO_INSN)
            charge(walk, walk->latest, 1, ns);
        return ZS_OK;
    }
    const uint32_t *functions = walk->recording->functions + run->first;
    for (uint32_t from = 0, to; from < run->count; from = to) {
        uint32_t end = ZS_MIN(run->count, from + MAX_STRETCH);
        for (to = from + 1; to < end && functions[to] == functions[from];)
            to++;
        charge(walk, run->first + from, to - from,
               lapse ? share(ns, from, to, run->count) : to - from);
    }
    walk->latest = run->first + run->count - 1;
    return ZS_OK;
}

static int costliest_first(const void *left, const void *right)
{
    const struct zs_map_entry *a = left, *b = right;
    return a->value != b->value ? ZS_COMPARE(b->value, a->value) : ZS_COMPARE(a->key, b->key);
}

/* Returns the cost that lost its callers. */
static uint64_t add_stretch(struct walk *walk, const struct zs_map_entry *entry, size_t limit)
{
    struct zs_stack_costs *costs = walk->costs;
    union stretch stretch = {.key = entry->key};
    uint64_t orphaned = 0;
    for (uint32_t i = 0; i < stretch.count; i++) {
        uint32_t place = walk->places[stretch.first + i];
        uint64_t cost = share(entry->value, i, i + 1, stretch.count);
        if (!cost || !passes(walk, walk->query, place))
            continue;
        if (!stretch.inside && !passes(walk, &walk->own_code, place))
            continue;
        bool fits = costs->costs.count < limit ||
                    zs_map_find(&costs->costs, zs_stack_cost_key(stretch.callers, place));
        zs_stack_costs_add(costs, fits ? stretch.callers : ZS_CALLTREE_ROOT, place, cost);
        orphaned += fits || !stretch.callers ? 0 : cost;
    }
    return orphaned;
}

static int add_recording(struct walk *walk, size_t limit, uint64_t *orphaned)
{
    const struct zs_recording *recording = walk->recording;
    for (uint32_t id = 0; id < recording->info->insn_count; id++)
        walk->places[id] = zs_stack_costs_place(
            walk->costs,
            (struct zs_code_place){zs_recording_address(recording, id),
                                   zs_recording_module(recording, id), recording->functions[id]});
    if (walk->costs->out_of_memory)
        return zs_fail_memory(walk->error);
    const struct zs_stack_visitor visitor = {enter, leave, visit_run, walk, walk->query->progress};
    uint32_t thread;
    ZS_TRY(zs_recording_walk(recording, walk->query, walk->keeper, &visitor, &thread, walk->error));
    ZS_VEC(struct zs_map_entry) ranked = {0};
    zs_map_each (entry, &walk->stretches)
        walk->costs->out_of_memory |= !zs_vec_push(&ranked, *entry);
    zs_vec_sort(&ranked, costliest_first);
    zs_vec_each (entry, &ranked)
        *orphaned += add_stretch(walk, entry, limit);
    zs_vec_free(&ranked);
    return ZS_OK;
}

int zs_traces_stack_costs(const struct zs_traces *traces, const struct zs_query *query,
                          size_t limit, struct zs_stack_costs *costs, struct zs_error *error)
{
    *costs = (struct zs_stack_costs){.program = traces->program};
    uint64_t orphaned = 0;
    for (size_t i = 0; i < traces->count; i++) {
        struct zs_timekeeper keeper;
        struct walk walk = {.costs = costs,
                            .recording = &traces->all[i],
                            .query = query,
                            .own_code = {.function = query->function},
                            .keeper = query->wall ? &keeper : NULL,
                            .top.latest = ZS_NO_INSN,
                            .latest = ZS_NO_INSN,
                            .error = error};
        walk.places = calloc((size_t)walk.recording->info->insn_count + 1, sizeof *walk.places);
        size_t allowed = costs->costs.count + limit / traces->count;
        int status = walk.places ? add_recording(&walk, allowed, &orphaned) : zs_fail_memory(error);
        free(walk.places);
        zs_vec_free(&walk.levels);
        zs_map_free(&walk.stretches);
        ZS_TRY(status);
    }
    if (orphaned)
        zs_note(query->notes,
                "only the %s costliest stacks are whole, and %.2g%% of the cost is shown without "
                "its callers; --top N keeps more",
                zs_grouped(limit), 100.0 * (double)orphaned / (double)costs->total);
    return zs_stack_costs_finish(costs, error);
}
