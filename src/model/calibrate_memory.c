/* Calibration of caches, TLBs and memory, from the time of a load in working sets of every size.
 * The sizes are the effective ones: a guest gets a share of the last cache, whatever CPUID says. */
#include <math.h>
#include <string.h>
#include <sys/mman.h>

#include "base/random.h"
#include "base/util.h"
#include "model/probes.h"
#include "model/statistics.h"

#define ARENA_BYTES ((size_t)256 << 20)

enum {
    SMALLEST_SET = 8192,

    FEWEST_PAGES = 8,
    TLB_POINTS = 21,       /* up to 8192 pages */
    PAGE_SCRAMBLER = 2741, /* odd, so that its multiples visit every page, far apart */
    CHASE_ROUNDS = 16,
    CHASE_ATTEMPTS = 6,
    LONGEST_WARM_UP = 1 << 18, /* loads */
    MEMORY_LAPS = 2,
    CACHED_LAPS = 5,
    SCATTER_ROUNDS = 32,
    SCATTER_ADDRESSES = SCATTER_ROUNDS * ZS_PROBE_ROUND * ZS_PROBE_TRIALS,
    SWEEP_BYTES = ZS_PROBE_ROUND * ZS_LINE_BYTES,
    PAGE_LINES = ZS_PAGE_SIZE / ZS_LINE_BYTES,
};

/* 1, 1.5, 2, 3, 4, 6 ... times `first`. */
static size_t step(size_t first, size_t index)
{
    return (index % 2 ? first * 3 / 2 : first) << index / 2;
}

/* With `spread`, each node has a page of its own, and the nodes fill all sets of a cache evenly. */
static void **node(char *arena, size_t index, bool spread)
{
    size_t line = spread ? index * PAGE_LINES + (index + index / PAGE_LINES) % PAGE_LINES : index;
    return (void **)(arena + line * ZS_LINE_BYTES);
}

/* Whatever ran while this thread was off its core has emptied the caches, so a small cycle gets
 * several attempts, each after a lap. */
static double time_chase(void **at, size_t nodes)
{
    double best = INFINITY;
    for (size_t loads = 0, attempt = 0; attempt < CHASE_ATTEMPTS && loads < LONGEST_WARM_UP;
         attempt++) {
        zs_probe_chase(ZS_MIN(nodes, LONGEST_WARM_UP) / ZS_PROBE_ROUND + 1, at);
        best = fmin(best, zs_probe_time(zs_probe_chase, CHASE_ROUNDS, at) / ZS_PROBE_ROUND);
        loads += nodes;
    }
    return best;
}

/* Grows one random cycle of pointers, and times a step along it at each size. */
static void trace_curve(char *arena, size_t first, size_t points, bool spread,
                        struct zs_curve *curve)
{
    uint64_t seed = zs_now_ns();
    void *at = *node(arena, 0, spread) = node(arena, 0, spread);
    size_t nodes = 1;
    for (curve->count = 0; curve->count < points; curve->count++) {
        for (; nodes < step(first, curve->count); nodes++) {
            void **added = node(arena, nodes, spread);
            void **before = node(arena, zs_random(&seed) % nodes, spread);
            *added = *before;
            *before = added;
        }
        curve->size[curve->count] = (double)nodes;
        curve->cycles[curve->count] = time_chase(&at, nodes);
    }
}

/* Adds this pass's curve to the earlier ones, and replaces it by what they say together. Figures
 * that come from differences between points are only as good as the worse point. */
static void settle(struct zs_curve *curve, double seen[][ZS_MEMORY_PASSES], size_t pass)
{
    for (size_t i = 0; i < curve->count; i++) {
        seen[i][pass] = curve->cycles[i];
        curve->cycles[i] = zs_quantile(seen[i], pass + 1, 0.25);
    }
}

/* Whole laps are timed. A short burst is faster than what a level keeps up. */
static double time_sweep(zs_probe *probe, char *arena, size_t bytes)
{
    size_t rounds = bytes / SWEEP_BYTES;
    double best = INFINITY;
    for (int lap = 0; lap < (bytes < ARENA_BYTES ? CACHED_LAPS : 1); lap++) {
        char *cursors[2] = {arena, arena + rounds * SWEEP_BYTES / 2};
        best = fmin(best, zs_probe_once(probe, rounds, cursors));
    }
    return best / ZS_PROBE_ROUND;
}

static double time_scatter(zs_probe *probe, char *arena, size_t bytes, char **addresses)
{
    uint64_t seed = zs_now_ns();
    for (size_t i = 0; i < SCATTER_ADDRESSES; i++)
        addresses[i] = arena + zs_random(&seed) % (bytes / ZS_LINE_BYTES) * ZS_LINE_BYTES;
    return zs_probe_time(probe, SCATTER_ROUNDS, &addresses) / ZS_PROBE_ROUND;
}

/* Independent accesses to one line of each of `pages`, a power of two. The lines fill the sets of a
 * cache evenly, or with `aliased` all fall in one set of the first level. */
static double time_pages(zs_probe *probe, char *arena, size_t pages, bool aliased, char **addresses)
{
    for (size_t i = 0; i < SCATTER_ADDRESSES; i++) {
        size_t page = i * PAGE_SCRAMBLER % pages;
        addresses[i] = aliased ? arena + page * ZS_PAGE_SIZE : (char *)node(arena, page, true);
    }
    char **cursor = addresses;
    probe(SCATTER_ADDRESSES / ZS_PROBE_ROUND, &cursor);
    return zs_probe_time(probe, SCATTER_ROUNDS, &addresses) / ZS_PROBE_ROUND;
}

static void time_conflicts(struct zs_machine *machine, char *arena, char **addresses)
{
    static const size_t pages[] = {[ZS_L2] = 64, [ZS_L3] = 1024};
    machine->walk_interval =
        time_pages(zs_probe_scatter, arena, step(FEWEST_PAGES, TLB_POINTS - 1), false, addresses);
    for (int level = ZS_L2; level <= ZS_L3; level++) {
        double *interval = machine->levels[level].set_interval;
        interval[false] = time_pages(zs_probe_scatter, arena, pages[level], true, addresses);
        interval[true] = time_pages(zs_probe_scatter_write, arena, pages[level], true, addresses);
    }
}

static double time_best_lap(const struct zs_machine *machine, char *arena)
{
    double best = machine->levels[ZS_DRAM].read_line;
    for (int lap = 0; lap < MEMORY_LAPS; lap++)
        best = fmin(best, time_sweep(zs_probe_read, arena, ARENA_BYTES));
    return best;
}

/* The size at which a sweep has gone a quarter of the way from the pace of the last cache to that
 * of memory. The rise is slow, since a cache keeps a part of what has outgrown it. */
static double stream_capacity(const struct zs_machine *machine, char *arena)
{
    const struct zs_level_timing *levels = machine->levels;
    double slowed = (3 * levels[ZS_L3].read_line + levels[ZS_DRAM].read_line) / 4;
    size_t bytes = (size_t)levels[ZS_L3].bytes;
    while (bytes < ARENA_BYTES / 2 && time_sweep(zs_probe_read, arena, bytes * 4 / 3) < slowed)
        bytes = bytes * 4 / 3;
    return (double)bytes;
}

static void time_bandwidth(struct zs_machine *machine, char *arena, char **addresses)
{
    struct zs_level_timing *levels = machine->levels;
    const double sets[ZS_LEVELS] = {
        [ZS_L2] = 4 * levels[ZS_L1].bytes,
        [ZS_L3] = sqrt(levels[ZS_L2].bytes * levels[ZS_L3].bytes),
        [ZS_DRAM] = (double)ARENA_BYTES,
    };
    for (int i = ZS_L2; i < ZS_LEVELS; i++) {
        size_t bytes = ZS_MAX((size_t)fmin(sets[i], (double)ARENA_BYTES), SWEEP_BYTES);
        levels[i].write_line = time_sweep(zs_probe_write, arena, bytes);
        levels[i].read_line = time_sweep(zs_probe_read, arena, bytes);
        levels[i].stream_line = time_sweep(zs_probe_stream, arena, bytes);
        /* Over more than this, the page tables miss too. */
        bytes = ZS_MIN(bytes, ARENA_BYTES / 2);
        double alone = levels[i].latency + zs_curve_translation(machine, (double)bytes);
        levels[i].overlap = alone / time_scatter(zs_probe_scatter, arena, bytes, addresses);
        levels[i].write_overlap =
            alone / time_scatter(zs_probe_scatter_write, arena, bytes, addresses);
    }
}

/* A chain with a constant stride, over more lines than the second level holds. */
static bool stride_is_prefetched(const struct zs_machine *machine, char *arena, size_t stride)
{
    size_t nodes =
        ZS_MIN((size_t)(2 * machine->levels[ZS_L2].bytes) / ZS_LINE_BYTES, ARENA_BYTES / stride);
    for (size_t i = 0; i < nodes; i++)
        *(void **)(arena + i * stride) = arena + (i + 1) % nodes * stride;
    void *at = arena;
    zs_probe_chase(nodes / ZS_PROBE_ROUND + 1, &at);
    double cycles = zs_probe_time(zs_probe_chase, CHASE_ROUNDS, &at) / ZS_PROBE_ROUND;
    return cycles < 0.75 * machine->levels[ZS_L3].latency;
}

static double longest_stride(const struct zs_machine *machine, char *arena)
{
    /* An odd number of lines, to use every set of the caches. */
    size_t lines = 2;
    while (lines <= 2 * PAGE_LINES &&
           stride_is_prefetched(machine, arena, (lines + 1) * ZS_LINE_BYTES))
        lines *= 2;
    return (double)lines / 2 * ZS_LINE_BYTES;
}

int zs_calibrate_memory(struct zs_machine *machine, struct zs_memory_history *history,
                        struct zs_error *error)
{
    /* Pages are of whatever size the system gives a program that does not ask. */
    size_t size = ARENA_BYTES + SCATTER_ADDRESSES * sizeof(char *);
    char *arena =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (arena == MAP_FAILED)
        return zs_fail_errno(error, "cannot map %zu MiB for calibration", size >> 20);

    struct zs_curve packed, spread;
    trace_curve(arena, FEWEST_PAGES, TLB_POINTS, true, &spread);
    trace_curve(arena, SMALLEST_SET / ZS_LINE_BYTES, ZS_CURVE_POINTS, false, &packed);
    settle(&spread, history->spread, history->passes);
    settle(&packed, history->packed, history->passes++);
    zs_curves_interpret(packed, spread, machine);
    time_bandwidth(machine, arena, (char **)(arena + ARENA_BYTES));
    machine->memory_best_line = time_best_lap(machine, arena);
    time_conflicts(machine, arena, (char **)(arena + ARENA_BYTES));
    machine->l3_stream_bytes = stream_capacity(machine, arena);
    machine->prefetch_stride = longest_stride(machine, arena);
    munmap(arena, size);
    return ZS_OK;
}
