#include "model/curves.h"

#include <math.h>

#include "base/util.h"

/* Beyond any real core, so that a wild curve cannot size the probes that follow. */
#define LARGEST_L1 262144.0
#define LARGEST_L2 16777216.0

static double curve_at(const struct zs_curve *curve, double size)
{
    size_t i = 0;
    while (i + 1 < curve->count && curve->size[i] < size)
        i++;
    return curve->cycles[i];
}

/* The size from which on the curve stays above `cycles`. */
static double curve_crossing(const struct zs_curve *curve, double cycles)
{
    size_t i = curve->count - 1;
    while (i > 0 && curve->cycles[i] > cycles)
        i--;
    if (i == curve->count - 1 || curve->cycles[i] > cycles)
        return curve->size[i];
    double part = (cycles - curve->cycles[i]) / (curve->cycles[i + 1] - curve->cycles[i]);
    return curve->size[i] + part * (curve->size[i + 1] - curve->size[i]);
}

/* Spreading the same number of lines over as many pages adds only the cost of translation. */
static void find_tlbs(struct zs_machine *machine, const struct zs_curve *packed,
                      struct zs_curve *spread)
{
    for (size_t i = 0; i < spread->count; i++)
        spread->cycles[i] -= curve_at(packed, spread->size[i]);
    /* More pages than any first level holds, and fewer than any second. */
    const double between = 256;
    machine->tlb1_miss = fmax(curve_at(spread, between), 0);
    machine->tlb2_miss = fmax(spread->cycles[spread->count - 1], machine->tlb1_miss);
    machine->tlb2_entries =
        curve_crossing(spread, (3 * machine->tlb1_miss + machine->tlb2_miss) / 4);
    while (spread->size[spread->count - 1] > between)
        spread->count--;
    machine->tlb1_entries = curve_crossing(spread, machine->tlb1_miss / 2);
}

double zs_curve_translation(const struct zs_machine *machine, double bytes)
{
    double pages = bytes / ZS_PAGE_SIZE;
    return machine->tlb1_miss * fmax(1 - machine->tlb1_entries / pages, 0) +
           (machine->tlb2_miss - machine->tlb1_miss) * fmax(1 - machine->tlb2_entries / pages, 0);
}

static void find_caches(struct zs_machine *machine, struct zs_curve *curve)
{
    for (size_t i = 0; i < curve->count; i++) {
        curve->size[i] *= ZS_LINE_BYTES;
        /* Taking translation off never makes a larger set faster than a smaller one. */
        double least = i ? fmin(curve->cycles[i - 1], curve->cycles[i]) : 1;
        curve->cycles[i] =
            fmax(curve->cycles[i] - zs_curve_translation(machine, curve->size[i]), least);
    }
    struct zs_level_timing *levels = machine->levels;
    levels[ZS_L1].latency = fmin(curve->cycles[0], curve->cycles[1]);
    /* The first level has a whole number of ways, each of one page. */
    double edge = curve_crossing(curve, 1.25 * levels[ZS_L1].latency);
    levels[ZS_L1].bytes = curve->size[0];
    for (size_t i = 0; i < curve->count && curve->size[i] <= fmin(1.1 * edge, LARGEST_L1); i++)
        levels[ZS_L1].bytes = curve->size[i];

    levels[ZS_L2].latency = curve_at(curve, 4 * levels[ZS_L1].bytes);
    edge = curve_crossing(curve, 1.5 * levels[ZS_L2].latency);
    levels[ZS_L3].latency = curve_at(curve, 3 * edge);
    /* Real caches keep part of a cycle that has outgrown them, so the edge comes before halfway. */
    edge = curve_crossing(curve, (2 * levels[ZS_L2].latency + levels[ZS_L3].latency) / 3);
    levels[ZS_L2].bytes = fmin(edge, LARGEST_L2);

    /* In the largest sets the page tables miss too, so memory is timed nearer the last cache. */
    double far = curve->size[curve->count - 1] / 2;
    edge = curve_crossing(curve, (levels[ZS_L3].latency + curve_at(curve, far)) / 2);
    levels[ZS_DRAM].latency = curve_at(curve, fmin(4 * edge, far));
    levels[ZS_L3].bytes =
        curve_crossing(curve, (levels[ZS_L3].latency + levels[ZS_DRAM].latency) / 2);
}

/* A larger set is never faster, and noise only slows: a point above its successor was disturbed. */
static void remove_spikes(struct zs_curve *curve)
{
    for (size_t i = curve->count - 1; i > 0; i--)
        curve->cycles[i - 1] = fmin(curve->cycles[i - 1], curve->cycles[i]);
}

void zs_curves_interpret(struct zs_curve packed, struct zs_curve spread, struct zs_machine *machine)
{
    remove_spikes(&packed);
    remove_spikes(&spread);
    find_tlbs(machine, &packed, &spread);
    find_caches(machine, &packed);
}
