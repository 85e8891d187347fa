#include "model/loadstore.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

/* One `rep` can pass over gigabytes, so a bound on instructions alone does not bound the work. */
#define STRING_LINE_BUDGET (UINT64_C(1) << 25)
#define LONGEST_STRING_LINES (UINT64_C(1) << 22)

/* A load that gets a store's data faster than this was given its register at rename. */
#define RENAMED 2.0
/* A load that meets a store by surprise waits for that store's address this many times. */
#define WARY_LOADS 64

void zs_loadstore_init(struct zs_loadstore *unit, const struct zs_machine *machine,
                       struct zs_hierarchy *hierarchy)
{
    unit->machine = machine;
    unit->hierarchy = hierarchy;
    for (int level = ZS_L2; level < ZS_LEVELS; level++) {
        unit->misses[false][level].size = (uint32_t)lround(machine->levels[level].overlap);
        unit->misses[true][level].size = (uint32_t)lround(machine->levels[level].write_overlap);
    }
}

static void count_lookup(const struct zs_step *step, struct zs_lookup found)
{
    for (unsigned level = ZS_L1; level < found.level; level++)
        zs_step_count(step, ZS_MODEL_L1_MISS + level);
    if (found.prefetch)
        zs_step_count(step, ZS_MODEL_PREFETCHED);
    if (found.translation != ZS_TLB1_HIT)
        zs_step_count(step, ZS_MODEL_TLB_MISS);
    if (found.translation == ZS_PAGE_WALK)
        zs_step_count(step, ZS_MODEL_PAGE_WALK);
}

static double translation_cycles(const struct zs_machine *machine, struct zs_lookup found)
{
    return found.translation == ZS_TLB1_HIT   ? 0
           : found.translation == ZS_TLB2_HIT ? machine->tlb1_miss
                                              : machine->tlb2_miss;
}

/* A prefetcher hides a level's latency but not its bandwidth, and runs only so far ahead. */
static double prefetch(struct zs_loadstore *unit, struct zs_lookup found, double now)
{
    const struct zs_level_timing *level = &unit->machine->levels[found.level];
    double cycles = level->read_line;
    if (found.prefetch == ZS_PREFETCH_STRIDE)
        cycles = zs_later(cycles, (level->latency + translation_cycles(unit->machine, found)) /
                                      level->overlap);
    double *stream = &unit->streams[found.level];
    *stream = zs_later(*stream, now - level->latency) + cycles;
    return found.before ? zs_later(*stream, found.before->arrival + level->stream_line) : *stream;
}

static double demand(struct zs_loadstore *unit, struct zs_lookup found, bool writes, double ready)
{
    struct zs_pool *misses = &unit->misses[writes][found.level];
    double arrival = zs_later(ready, zs_pool_opening(misses)) +
                     translation_cycles(unit->machine, found) +
                     unit->machine->levels[found.level].latency;
    zs_pool_take(misses, arrival);
    return arrival;
}

/* A line that is written has to be written back too, which takes bandwidth from its level. */
static void soil(struct zs_loadstore *unit, const struct zs_step *step, struct zs_fill *fill)
{
    const struct zs_level_timing *timing = &unit->machine->levels[fill->level];
    fill->dirty = true;
    unit->streams[fill->level] += zs_later(timing->write_line - timing->read_line, 0);
    for (unsigned level = ZS_L1; level < fill->level; level++)
        zs_step_count(step, ZS_MODEL_L1_WRITE_BACK + level);
}

/* Misses in one set of the first level take turns, which makes a stride of 4 KiB slow. */
static double wait_for_set(struct zs_loadstore *unit, struct zs_lookup found, bool writes,
                           double dispatch)
{
    double *set = &unit->sets[found.fill->line % ZS_COUNT(unit->sets)];
    double start = zs_later(*set, dispatch);
    *set = start + unit->machine->levels[ZS_MIN(found.level, ZS_L3)].set_interval[writes];
    return start;
}

/* Page walks are few at a time. Those of a stream are done ahead of it. */
static double wait_for_walker(struct zs_loadstore *unit, double dispatch)
{
    double start = zs_later(unit->walks, dispatch);
    unit->walks = start + unit->machine->walk_interval;
    return start;
}

/* When the line that holds `address` is there. */
static struct zs_arrival reach_line(struct zs_loadstore *unit, const struct zs_step *step,
                                    uint64_t address, bool writes,
                                    const struct zs_load_times *times)
{
    const struct zs_machine *machine = unit->machine;
    struct zs_lookup found = zs_hierarchy_data(unit->hierarchy, step->address, address);
    /* A non-temporal store moves its line once, to memory, and does not wait for it. */
    if (step->op->traits & ZS_OP_STREAMS && found.level != ZS_L1) {
        found.level = ZS_DRAM;
        found.prefetch = ZS_PREFETCH_STREAM;
        found.fill->dirty = true;
    }
    if (found.level != ZS_L1 || found.translation != ZS_TLB1_HIT)
        count_lookup(step, found);
    double turn = 0, dispatch = times->dispatch - times->head_start;
    if (found.translation == ZS_PAGE_WALK && found.prefetch != ZS_PREFETCH_STREAM)
        turn = wait_for_walker(unit, dispatch);
    if (found.level != ZS_L1 && found.prefetch != ZS_PREFETCH_STREAM)
        turn = zs_later(turn, wait_for_set(unit, found, writes, dispatch));
    double arrival = zs_later(times->issue, turn) + machine->levels[ZS_L1].latency;
    if (found.level == ZS_L1)
        arrival += translation_cycles(machine, found);
    else if (found.prefetch)
        found.fill->arrival = prefetch(unit, found, times->dispatch);
    else
        found.fill->arrival =
            demand(unit, found, writes, zs_later(times->issue - times->head_start, turn));
    if (found.fill && writes && !found.fill->dirty)
        soil(unit, step, found.fill);
    bool late = found.fill && found.fill->arrival > arrival;
    arrival = late ? found.fill->arrival : arrival;
    return (struct zs_arrival){.time = arrival,
                               .missed = arrival > times->issue + machine->levels[ZS_L1].latency,
                               .starved = late && found.prefetch};
}

/* It lies in two lines, and so takes its port twice. */
static bool is_split(const struct zs_access *access)
{
    return access->address % ZS_LINE_BYTES + ZS_MIN(access->size, ZS_LINE_BYTES) > ZS_LINE_BYTES;
}

static struct zs_arrival reach(struct zs_loadstore *unit, const struct zs_step *step,
                               const struct zs_access *access, bool writes,
                               const struct zs_load_times *times)
{
    step->counts->events[ZS_MODEL_BYTES] += step->weight * (double)access->size;
    struct zs_arrival first = reach_line(unit, step, access->address, writes, times);
    if (!is_split(access))
        return first;
    struct zs_arrival second =
        reach_line(unit, step, zs_align_up(access->address, ZS_LINE_BYTES), writes, times);
    return second.time > first.time ? second : first;
}

/* The store that last wrote the byte at `address`, if it has not reached the cache by `time`. */
static const struct zs_store *pending_store(const struct zs_loadstore *unit, uint64_t address,
                                            double time)
{
    const struct zs_store *store = &unit->stores[unit->writers[address % ZS_STORE_BYTES]];
    return store->address <= address && address < store->end && store->commit > time ? store : NULL;
}

/* When the last of the stores to some bytes of `access` reaches the cache, or 0 if all had by
 * `time`. */
static double last_commit(const struct zs_loadstore *unit, const struct zs_access *access,
                          double time)
{
    uint64_t end = access->address + ZS_MIN(access->size, ZS_LINE_BYTES);
    double commit = 0;
    if (unit->line_commits[access->address % ZS_STORE_BYTES / ZS_LINE_BYTES] <= time &&
        unit->line_commits[(end - 1) % ZS_STORE_BYTES / ZS_LINE_BYTES] <= time)
        return commit;
    for (uint64_t address = access->address; address < end; address++) {
        const struct zs_store *store = pending_store(unit, address, time);
        commit = store ? zs_later(commit, store->commit) : commit;
    }
    return commit;
}

static double forward_latency(const struct zs_machine *machine, const struct zs_store *store,
                              const struct zs_op *load, bool expected)
{
    if ((store->op->traits | load->traits) & ZS_OP_VECTOR)
        return machine->forward_vector;
    if (store->op->traits & load->traits & ZS_OP_STACK)
        return machine->forward_stack;
    /* Renaming rests on a prediction, and works on whole registers. */
    if (!expected || store->end - store->address < sizeof(uint32_t))
        return machine->forward_narrow;
    if (store->op->base == load->base && store->op->index == load->index &&
        store->op->displacement == load->displacement)
        return machine->forward_same;
    return machine->forward_other;
}

static double hit_latency(const struct zs_machine *machine, const struct zs_op *op)
{
    return op->traits & ZS_OP_VECTOR            ? machine->vector_load_latency
           : op->traits & ZS_OP_COMPLEX_ADDRESS ? machine->indexed_load_latency
                                                : machine->levels[ZS_L1].latency;
}

struct zs_arrival zs_loadstore_load(struct zs_loadstore *unit, const struct zs_step *step,
                                    const struct zs_access *access, struct zs_load_times *times)
{
    const struct zs_machine *machine = unit->machine;
    const struct zs_op *op = step->op;
    zs_step_count(step, ZS_MODEL_READ);
    struct zs_habit *habit = &unit->habits[zs_spread(step->address, ZS_HABITS)];
    double ready = times->issue;
    if (machine->store_bypass < 0.5)
        ready = zs_later(ready, unit->addresses_known);
    else if (habit->wariness > 0)
        ready = zs_later(ready, unit->habits[habit->feared].address_known);
    double interval = zs_op_ports(op, machine).load_interval * (1 + is_split(access));
    double issue = times->issue = zs_unit_book(&unit->load_unit, ready, (float)interval);
    double latency = hit_latency(machine, op);

    struct zs_arrival arrival = reach(unit, step, access, false, times);
    arrival.time += latency - machine->levels[ZS_L1].latency;

    const struct zs_store *first = pending_store(unit, access->address, issue);
    double written = last_commit(unit, access, issue);
    bool expected = habit->forwarded;
    habit->forwarded = first != NULL;
    habit->wariness = first && !expected ? WARY_LOADS : habit->wariness - (habit->wariness > 0);
    habit->feared = first ? first->habit : habit->feared;
    /* A load that no one store covers has to wait until they are all in the cache. */
    bool covered =
        first && first->end >= access->address + access->size && first->commit == written;
    if (written > 0 && !covered)
        return (struct zs_arrival){
            .time = zs_later(arrival.time, written + machine->forward_blocked), .missed = true};
    if (first) {
        /* Renaming pairs the load with the last run of one store. */
        bool is_latest = first == &unit->stores[unit->habits[first->habit].latest];
        double forward = forward_latency(machine, first, op, expected && is_latest);
        double earliest = forward < RENAMED ? times->dispatch : issue + latency;
        return (struct zs_arrival){.time = zs_later(earliest, first->data + forward)};
    }
    return arrival;
}

static void remember_store(struct zs_loadstore *unit, const struct zs_store *store)
{
    unit->stores[++unit->latest] = *store;
    size_t at = store->address % ZS_STORE_BYTES;
    size_t size = ZS_MIN(store->end - store->address, ZS_LINE_BYTES);
    unit->line_commits[at / ZS_LINE_BYTES] = store->commit;
    unit->line_commits[(at + size - 1) % ZS_STORE_BYTES / ZS_LINE_BYTES] = store->commit;
    unit->habits[store->habit].latest = unit->latest;
    memset(unit->writers + at, unit->latest, ZS_MIN(size, ZS_STORE_BYTES - at));
}

struct zs_arrival zs_loadstore_store(struct zs_loadstore *unit, const struct zs_step *step,
                                     const struct zs_access *access, struct zs_store_times times)
{
    const struct zs_machine *machine = unit->machine;
    const struct zs_op *op = step->op;
    zs_step_count(step, ZS_MODEL_WRITE);
    unit->addresses_known = zs_later(unit->addresses_known, times.address);
    uint32_t habit = zs_spread(step->address, ZS_HABITS);
    unit->habits[habit].address_known = times.address;
    struct zs_arrival line =
        reach(unit, step, access, true,
              &(struct zs_load_times){.dispatch = times.dispatch, .issue = times.address});

    /* Stores reach the cache in order, after they retire. */
    double interval = zs_op_ports(op, machine).store_interval * (1 + is_split(access));
    double turn = zs_later(times.retire, unit->last_commit + interval);
    unit->last_commit = zs_later(turn, line.time);
    remember_store(unit, &(struct zs_store){access->address, access->address + access->size,
                                            times.data, unit->last_commit, op, habit});
    return (struct zs_arrival){.time = unit->last_commit,
                               .missed = line.missed && line.time > turn};
}

static uint64_t lines_of(const struct zs_access *access)
{
    return (access->address % ZS_LINE_BYTES + access->size + ZS_LINE_BYTES - 1) / ZS_LINE_BYTES;
}

/* The cost per line of one side of a `rep`. Past the budget, the last of its size stands in. */
static const struct zs_string_cost *pass_over(struct zs_loadstore *unit, uint64_t ip,
                                              const struct zs_access *access)
{
    uint64_t lines = ZS_MAX(ZS_MIN(lines_of(access), LONGEST_STRING_LINES), 1);
    struct zs_string_cost *cost = &unit->string_costs[access->writes][__builtin_clzll(lines)];
    if (unit->string_lines > STRING_LINE_BUDGET)
        return cost;
    unit->string_lines += lines;
    *cost = (struct zs_string_cost){0};
    double share = 1 / (double)lines;
    for (uint64_t i = 0; i < lines; i++) {
        unsigned found =
            zs_hierarchy_data(unit->hierarchy, ip, access->address + i * ZS_LINE_BYTES).level;
        const struct zs_level_timing *level = &unit->machine->levels[found];
        cost->cycles += share * (access->writes ? level->write_line : level->read_line);
        for (unsigned missed = ZS_L1; missed < found; missed++)
            cost->misses[missed] += share;
    }
    return cost;
}

struct zs_arrival zs_loadstore_string(struct zs_loadstore *unit, const struct zs_step *step,
                                      double start)
{
    double moving = 0, waiting = 0, *events = step->counts->events;
    for (size_t i = 0; i < step->access_count; i++) {
        const struct zs_access *access = &step->accesses[i];
        const struct zs_string_cost *cost = pass_over(unit, step->address, access);
        double lines = (double)lines_of(access), weight = lines * step->weight;
        moving = zs_later(moving, lines * unit->machine->string_line);
        waiting = zs_later(waiting, lines * cost->cycles);
        events[access->writes ? ZS_MODEL_WRITE : ZS_MODEL_READ] += weight;
        events[ZS_MODEL_PREFETCHED] += weight * cost->misses[ZS_L1];
        events[ZS_MODEL_BYTES] += step->weight * (double)access->size;
        for (int level = ZS_L1; level < ZS_DRAM; level++) {
            events[ZS_MODEL_L1_MISS + level] += weight * cost->misses[level];
            events[ZS_MODEL_L1_WRITE_BACK + level] += access->writes * weight * cost->misses[level];
        }
    }
    struct zs_habit *habit = &unit->habits[zs_spread(step->address, ZS_HABITS)];
    uint64_t size = step->access_count ? step->accesses[0].size : 0;
    start +=
        size == habit->string_size ? unit->machine->string_start : unit->machine->string_varied;
    habit->string_size = size;
    return (struct zs_arrival){.time = start + zs_later(moving, waiting),
                               .missed = waiting > moving};
}

void zs_loadstore_warm(struct zs_loadstore *unit, const struct zs_step *step)
{
    for (size_t i = 0; i < step->access_count; i++) {
        if (step->op->class == ZS_CLASS_STRING)
            pass_over(unit, step->address, &step->accesses[i]);
        else
            zs_hierarchy_data(unit->hierarchy, step->address, step->accesses[i].address);
    }
}
