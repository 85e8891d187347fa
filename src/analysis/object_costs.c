#include "analysis/object_costs.h"

#include <xxhash.h>

#include "base/util.h"
#include "model/hierarchy.h"

/* Threads share the modelled caches of this many cores, in turn. */
enum { CORES = 16, MEMOS = 4096 };

/* The object that an instruction touched last. */
struct memo {
    struct zs_bounds bounds;
    uint64_t changes;
    uint32_t space, cost;
};

struct counter {
    struct zs_data_walk walk;
    const struct zs_machine *machine;
    struct zs_hierarchy *cores[CORES];
    struct memo memos[MEMOS];
    struct zs_map by_key; /* an index into the costs, plus one */
    struct zs_object_costs *costs;
    bool out_of_memory;
};

static bool is_block(const struct zs_object *object)
{
    return object->kind == ZS_OBJECT_HEAP || object->kind == ZS_OBJECT_MAPPING;
}

/* NULL when out of memory. */
static struct zs_object_cost *cost_of(struct counter *counter, const struct zs_object *object)
{
    const uint64_t parts[] = {object->kind, object->owner, object->stack, (uintptr_t)object->symbol,
                              object->site};
    uint64_t *index = zs_map_insert(&counter->by_key, XXH3_64bits(parts, sizeof parts));
    struct zs_object_cost fresh = {.object = *object,
                                   .blocks = !is_block(object),
                                   .bytes = is_block(object) ? 0 : object->size};
    if (index && !*index && zs_vec_push(&counter->costs->all, fresh))
        *index = counter->costs->all.count;
    counter->out_of_memory |= !index || !*index;
    return index && *index ? &counter->costs->all.items[*index - 1] : NULL;
}

static struct zs_object_cost *cost_at(struct counter *counter, const struct zs_touch *touch)
{
    struct zs_objects *objects = &counter->walk.objects;
    struct memo *memo = &counter->memos[touch->id % MEMOS];
    if (touch->address >= memo->bounds.start && touch->address < memo->bounds.end &&
        memo->space == touch->space && memo->changes == objects->changes)
        return &counter->costs->all.items[memo->cost];
    struct zs_object object = zs_objects_find(objects, touch->space, touch->address);
    struct zs_object_cost *cost = cost_of(counter, &object);
    if (cost)
        *memo = (struct memo){object.bounds, objects->changes, touch->space,
                              (uint32_t)(cost - counter->costs->all.items)};
    return cost;
}

/* NULL when out of memory. */
static struct zs_hierarchy *caches_of(struct counter *counter, uint32_t thread)
{
    struct zs_hierarchy **core = &counter->cores[thread % CORES];
    if (!*core) {
        *core = calloc(1, sizeof **core);
        counter->out_of_memory |= !*core || !zs_hierarchy_init(*core, counter->machine);
    }
    return counter->out_of_memory ? NULL : *core;
}

static void count_access(struct counter *counter, const struct zs_touch *touch)
{
    struct zs_hierarchy *caches = caches_of(counter, touch->moment.thread);
    struct zs_object_cost ignored = {0};
    struct zs_object_cost *cost =
        zs_data_walk_keeps(&counter->walk, touch) ? cost_at(counter, touch) : &ignored;
    if (!caches || !cost)
        return;
    *(touch->action == ZS_ACTION_READ ? &cost->reads : &cost->writes) += 1;
    uint64_t ip = counter->walk.recording->info->insns[touch->id].address;
    for (uint64_t address = touch->address; address < touch->address + touch->size;
         address = zs_align_down(address, ZS_CACHE_LINE_SIZE) + ZS_CACHE_LINE_SIZE) {
        struct zs_lookup found = zs_hierarchy_data(caches, ip, address);
        for (unsigned level = ZS_L1; level < found.level; level++)
            cost->misses[level]++;
        cost->prefetched += found.level > ZS_L1 && found.prefetch;
        cost->page_walks += found.translation == ZS_PAGE_WALK;
    }
}

static void visit(void *context, const struct zs_touch *touch)
{
    struct counter *counter = context;
    if (touch->action == ZS_ACTION_READ || touch->action == ZS_ACTION_WRITE) {
        count_access(counter, touch);
    } else if (touch->action == ZS_ACTION_ALLOCATE) {
        struct zs_object object =
            zs_objects_find(&counter->walk.objects, touch->space, touch->address);
        struct zs_object_cost *cost = is_block(&object) ? cost_of(counter, &object) : NULL;
        if (cost) {
            cost->blocks++;
            cost->bytes += object.size;
        }
    }
}

static uint64_t weight_of(const struct zs_object_cost *cost)
{
    return cost->misses[ZS_L1] + cost->misses[ZS_L2] + cost->misses[ZS_L3];
}

static int costliest_first(const void *left, const void *right)
{
    const struct zs_object_cost *a = left, *b = right;
    if (weight_of(a) != weight_of(b))
        return ZS_COMPARE(weight_of(b), weight_of(a));
    if (a->reads + a->writes != b->reads + b->writes)
        return ZS_COMPARE(b->reads + b->writes, a->reads + a->writes);
    return ZS_COMPARE(a->object.base, b->object.base);
}

static void rank(struct zs_object_costs *costs)
{
    zs_vec_sort(&costs->all, costliest_first);
    while (costs->all.count && !costs->all.items[costs->all.count - 1].reads &&
           !costs->all.items[costs->all.count - 1].writes)
        costs->all.count--;
}

int zs_object_costs_count(const struct zs_recording *recording, const struct zs_query *query,
                          const struct zs_machine *machine, struct zs_object_costs *costs,
                          struct zs_error *error)
{
    *costs = (struct zs_object_costs){0};
    struct counter *counter = calloc(1, sizeof *counter);
    if (!counter)
        return zs_fail_memory(error);
    counter->walk = (struct zs_data_walk){.recording = recording,
                                          .query = query,
                                          .stacks = &costs->stacks,
                                          .visit = visit,
                                          .context = counter};
    counter->machine = machine;
    counter->costs = costs;
    int status = zs_data_walk_run(&counter->walk, error);
    if (counter->out_of_memory)
        status = zs_fail_memory(error);
    costs->saw_allocator = counter->walk.saw_allocator;
    rank(costs);
    for (size_t i = 0; i < CORES; i++) {
        if (counter->cores[i])
            zs_hierarchy_free(counter->cores[i]);
        free(counter->cores[i]);
    }
    zs_data_walk_free(&counter->walk);
    zs_map_free(&counter->by_key);
    free(counter);
    return status;
}

void zs_object_costs_free(struct zs_object_costs *costs)
{
    zs_vec_free(&costs->all);
    zs_stack_table_free(&costs->stacks);
}
