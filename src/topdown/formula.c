#include "topdown/formula.h"

#include <math.h>
#include <stdio.h>

#include "base/util.h"

#define CLEAR_PENALTY_SLOTS 5 /* Ice Lake books these to bad speculation at each machine clear */

static enum zs_slot_event divisor_of(enum zs_slot_event input)
{
    switch (input) {
    case ZS_IN_RESYNCS:
        return ZS_IN_MISPREDICTS;
    case ZS_IN_LOAD_NOT_COMPLETE:
        return ZS_IN_NOT_COMPLETE;
    case ZS_IN_MICROCODE_OPS:
        return ZS_IN_RETIRED_OPS;
    case ZS_IN_ONE_THREAD_ACTIVE:
        return ZS_IN_REFERENCE_CLOCK;
    default:
        return input > ZS_IN_SLOTS && input <= ZS_IN_CLEARS ? ZS_IN_SLOTS : ZS_IN_CYCLES;
    }
}

/* The mean of each input's readings. */
struct means {
    double sum[ZS_IN_COUNT], count[ZS_IN_COUNT];
};

static void means_add(struct means *means, const struct zs_slot_reading *reading)
{
    means->sum[reading->input] += reading->value;
    means->count[reading->input]++;
}

static double mean_of(const struct means *means, enum zs_slot_event input)
{
    return means->count[input] > 0 ? means->sum[input] / means->count[input] : NAN;
}

/* How good a source is for a ratio. Retired ops are subtracted from dispatched ones, so they are
 * best taken from the same moments. */
enum rank { RANK_NONE, RANK_ACROSS_GROUPS, RANK_ONE_GROUP, RANK_BESIDE_DISPATCH };

struct choice {
    enum rank rank;
    double above, below;
};

static void offer(struct choice *choices, const struct means *means, enum rank rank)
{
    for (enum zs_slot_event input = 0; input < ZS_IN_COUNT; input++) {
        struct choice choice = {rank, mean_of(means, input), mean_of(means, divisor_of(input))};
        if (rank == RANK_ONE_GROUP && input == ZS_IN_RETIRED_OPS &&
            means->count[ZS_IN_DISPATCHED_OPS] > 0)
            choice.rank = RANK_BESIDE_DISPATCH;
        if (!isnan(choice.above + choice.below) && choice.rank > choices[input].rank)
            choices[input] = choice;
    }
}

void zs_counts_add(struct zs_counts *counts, const struct zs_slot_reading *readings, size_t count)
{
    struct choice choices[ZS_IN_COUNT] = {0};
    struct means all = {0}, group = {0};
    for (size_t i = 0; i < count; i++) {
        means_add(&all, &readings[i]);
        means_add(&group, &readings[i]);
        if (i + 1 == count || readings[i + 1].group != readings[i].group) {
            offer(choices, &group, RANK_ONE_GROUP);
            group = (struct means){0};
        }
    }
    offer(choices, &all, RANK_ACROSS_GROUPS);
    for (enum zs_slot_event input = 0; input < ZS_IN_COUNT; input++) {
        if (all.count[input] > 0) {
            counts->has[input] = true;
            counts->total[input] += mean_of(&all, input);
        }
        counts->has_ratio[input] |= choices[input].rank != RANK_NONE;
        counts->above[input] += choices[input].above;
        counts->below[input] += choices[input].below;
    }
}

double zs_counts_ratio(const struct zs_counts *counts, enum zs_slot_event input)
{
    return counts->below[input] > 0 ? counts->above[input] / counts->below[input] : NAN;
}

bool zs_counts_have_any(const struct zs_counts *counts, enum zs_slot_event first,
                        enum zs_slot_event last)
{
    for (enum zs_slot_event input = first; input <= last; input++)
        if (counts->has[input])
            return true;
    return false;
}

static double known_or(double value, double otherwise)
{
    return isnan(value) ? otherwise : value;
}

/* The part of `parent` that a ratio of two other events gives. With no events there is no ratio,
 * which matters only if there is something to divide. */
static double apportion(double parent, double part, double whole, bool counted)
{
    if (!counted)
        return NAN;
    return whole > 0 ? parent * part / whole : parent == 0 ? 0 : NAN;
}

static void zen_level2(const struct zs_counts *counts, struct zs_slots *slots)
{
    double *share = slots->share;
    const double *above = counts->above, *below = counts->below;
    const bool *has = counts->has_ratio;
    share[ZS_BUCKET_MEMORY] =
        apportion(share[ZS_BUCKET_BACKEND], above[ZS_IN_LOAD_NOT_COMPLETE],
                  below[ZS_IN_LOAD_NOT_COMPLETE], has[ZS_IN_LOAD_NOT_COMPLETE]);
    share[ZS_BUCKET_RESTARTS] =
        apportion(share[ZS_BUCKET_BAD_SPECULATION], above[ZS_IN_RESYNCS],
                  above[ZS_IN_RESYNCS] + below[ZS_IN_RESYNCS], has[ZS_IN_RESYNCS]);
    share[ZS_BUCKET_MICROCODE] = apportion(share[ZS_BUCKET_RETIRING], above[ZS_IN_MICROCODE_OPS],
                                           below[ZS_IN_MICROCODE_OPS], has[ZS_IN_MICROCODE_OPS]);
    if (counts->empty_cmask == slots->width)
        share[ZS_BUCKET_FRONTEND_LATENCY] = zs_counts_ratio(counts, ZS_IN_EMPTY_CYCLES);
    else if (counts->has[ZS_IN_EMPTY_CYCLES])
        zs_slots_note(slots,
                      "The frontend is not split: that takes cmask=%g on this CPU, and the "
                      "event had cmask=%u.",
                      slots->width, counts->empty_cmask);
    if (!isnan(share[ZS_BUCKET_MEMORY]))
        zs_slots_note(slots, "Core and memory divide the backend's slots by the ratio of two "
                             "retire-stall counts; they are not counted as slots.");
}

static void zen_shares(const struct zs_counts *counts, struct zs_slots *slots)
{
    double *share = slots->share, width = slots->width;
    slots->has_smt_bucket = true;
    share[ZS_BUCKET_RETIRING] = zs_counts_ratio(counts, ZS_IN_RETIRED_OPS) / width;
    share[ZS_BUCKET_FRONTEND] = zs_counts_ratio(counts, ZS_IN_FRONTEND_SLOTS) / width;
    share[ZS_BUCKET_BAD_SPECULATION] =
        zs_counts_ratio(counts, ZS_IN_DISPATCHED_OPS) / width - share[ZS_BUCKET_RETIRING];
    share[ZS_BUCKET_BACKEND] = zs_counts_ratio(counts, ZS_IN_BACKEND_SLOTS) / width;
    share[ZS_BUCKET_SMT_CONTENTION] = zs_counts_ratio(counts, ZS_IN_SMT_SLOTS) / width;
    zen_level2(counts, slots);
}

static void backend_is_the_rest(struct zs_slots *slots)
{
    double *share = slots->share;
    share[ZS_BUCKET_BACKEND] = 1 - share[ZS_BUCKET_RETIRING] - share[ZS_BUCKET_FRONTEND] -
                               share[ZS_BUCKET_BAD_SPECULATION];
    if (!isnan(share[ZS_BUCKET_BACKEND]))
        zs_slots_note(slots, "This CPU does not count backend slots: they are what the other "
                             "buckets leave.");
}

static void skylake_shares(const struct zs_counts *counts, struct zs_slots *slots)
{
    double *share = slots->share;
    slots->width = zs_cpu_facts(ZS_CPU_SKYLAKE)->slots;
    /* With SMT, a thread owns all of a cycle that it runs alone and half of one that it shares. */
    double owned = known_or(zs_counts_ratio(counts, ZS_IN_CORE_CYCLES) / 2,
                            (1 + zs_counts_ratio(counts, ZS_IN_ONE_THREAD_ACTIVE)) / 2);
    double per_cycle = slots->width * known_or(owned, 1);
    double recovery = known_or(zs_counts_ratio(counts, ZS_IN_CORE_RECOVERY) / 2,
                               zs_counts_ratio(counts, ZS_IN_RECOVERY) * known_or(owned, 1));
    slots->total = per_cycle > 0 ? per_cycle * slots->cycles : NAN;
    if (isnan(slots->total))
        return;
    share[ZS_BUCKET_RETIRING] = zs_counts_ratio(counts, ZS_IN_RETIRE_SLOTS) / per_cycle;
    share[ZS_BUCKET_FRONTEND] = zs_counts_ratio(counts, ZS_IN_NOT_DELIVERED) / per_cycle;
    share[ZS_BUCKET_BAD_SPECULATION] =
        (zs_counts_ratio(counts, ZS_IN_ISSUED) + slots->width * recovery) / per_cycle -
        share[ZS_BUCKET_RETIRING];
    backend_is_the_rest(slots);
    if (isnan(owned))
        zs_slots_note(slots, "These shares hold if no sibling thread shared the core.");
}

static void skylake_slot_shares(const struct zs_counts *counts, struct zs_slots *slots)
{
    double *share = slots->share;
    slots->width = zs_cpu_facts(ZS_CPU_SKYLAKE)->slots;
    share[ZS_BUCKET_RETIRING] = zs_counts_ratio(counts, ZS_IN_SLOTS_RETIRED);
    share[ZS_BUCKET_FRONTEND] = zs_counts_ratio(counts, ZS_IN_FETCH_BUBBLES);
    share[ZS_BUCKET_BAD_SPECULATION] = zs_counts_ratio(counts, ZS_IN_SLOTS_ISSUED) -
                                       share[ZS_BUCKET_RETIRING] +
                                       zs_counts_ratio(counts, ZS_IN_RECOVERY_BUBBLES);
    backend_is_the_rest(slots);
}

/* Each metric is the slot count times an 8-bit fraction, so Intel's formulas divide by the sum of
 * the four. A sum far from the slot count is not rounding, and is left to show. */
static void metric_shares(const struct zs_counts *counts, struct zs_slots *slots)
{
    double of[ZS_IN_COUNT], sum = 0, *share = slots->share;
    for (enum zs_slot_event in = ZS_IN_METRIC_RETIRING; in <= ZS_IN_CLEARS; in++) {
        double total = counts->has[in] ? counts->total[in] : NAN;
        of[in] = counts->has[ZS_IN_SLOTS] ? zs_counts_ratio(counts, in) : total;
        sum += in <= ZS_IN_METRIC_BACKEND ? of[in] : 0;
    }
    bool is_whole = counts->has[ZS_IN_SLOTS] ? fabs(sum - 1) <= ZS_SLOTS_TOLERANCE : sum > 0;
    if (!counts->has[ZS_IN_SLOTS] && !is_whole)
        return;
    if (!counts->has[ZS_IN_SLOTS])
        slots->total = sum;
    for (enum zs_slot_event in = ZS_IN_METRIC_RETIRING; in <= ZS_IN_METRIC_MEMORY; in++)
        of[in] /= is_whole ? sum : 1;

    double dropped = known_or(of[ZS_IN_DROPPED] / (counts->has[ZS_IN_SLOTS] ? 1 : sum), 0);
    double cleared = known_or(CLEAR_PENALTY_SLOTS * zs_counts_ratio(counts, ZS_IN_CLEARS), 0);
    if (counts->has[ZS_IN_METRIC_MEMORY] || slots->width > CLEAR_PENALTY_SLOTS)
        cleared = 0;
    dropped = fmin(dropped, known_or(of[ZS_IN_METRIC_FRONTEND], 0));
    cleared = fmin(cleared, known_or(of[ZS_IN_METRIC_BAD_SPECULATION], 0) + dropped);
    share[ZS_BUCKET_RETIRING] = of[ZS_IN_METRIC_RETIRING];
    share[ZS_BUCKET_FRONTEND] = of[ZS_IN_METRIC_FRONTEND] - dropped;
    share[ZS_BUCKET_BACKEND] = of[ZS_IN_METRIC_BACKEND] + cleared;
    share[ZS_BUCKET_BAD_SPECULATION] = of[ZS_IN_METRIC_BAD_SPECULATION] + dropped - cleared;
    share[ZS_BUCKET_MICROCODE] = of[ZS_IN_METRIC_HEAVY];
    share[ZS_BUCKET_MISPREDICTS] = of[ZS_IN_METRIC_MISPREDICTS];
    share[ZS_BUCKET_FRONTEND_LATENCY] = of[ZS_IN_METRIC_FETCH_LATENCY] - dropped;
    share[ZS_BUCKET_MEMORY] = of[ZS_IN_METRIC_MEMORY];
    if (!counts->has[ZS_IN_DROPPED])
        zs_slots_note(slots, "Without int_misc.uop_dropping, the frontend share includes slots "
                             "that Intel's formulas move to bad speculation.");
    if (counts->has[ZS_IN_METRIC_HEAVY])
        zs_slots_note(slots, "On Intel, microcode stands for heavy operations and restarts for "
                             "machine clears.");
}

static void list_stalls(const struct zs_counts *counts, struct zs_slots *slots)
{
    static const struct zs_stall stalls[] = {
        {"frontend", "the frontend had no op ready", 0},
        {"backend", "the backend made no progress", 0},
        {"fetch", "instruction fetch was stalled", 0},
        {"integer_registers", "no integer register was free", 0},
        {"load_queue", "the load queue was full", 0},
        {"store_queue", "the store queue was full", 0},
        {"fp_registers", "no floating-point register was free", 0},
        {"fp_scheduler", "the floating-point scheduler was full", 0},
        {"retire_queue", "the retire queue was full", 0},
    };
    _Static_assert(ZS_COUNT(stalls) == ZS_IN_COUNT - ZS_IN_STALL_FRONTEND, "one for each input");
    for (enum zs_slot_event input = ZS_IN_STALL_FRONTEND; input < ZS_IN_COUNT; input++) {
        struct zs_stall stall = stalls[input - ZS_IN_STALL_FRONTEND];
        stall.percent_of_cycles = 100 * zs_counts_ratio(counts, input);
        if (!isnan(stall.percent_of_cycles))
            slots->stalls[slots->stall_count++] = stall;
    }
}

bool zs_counts_to_slots(const struct zs_counts *counts, const struct zs_cpu_facts *cpu,
                        struct zs_slots *slots)
{
    slots->width = cpu->slots ? (double)cpu->slots : NAN;
    slots->cycles = counts->total[ZS_IN_CYCLES] > 0 ? counts->total[ZS_IN_CYCLES] : NAN;
    slots->instructions = slots->cycles * zs_counts_ratio(counts, ZS_IN_INSTRUCTIONS);
    slots->total = counts->total[ZS_IN_SLOTS] > 0 ? counts->total[ZS_IN_SLOTS] : NAN;

    if (zs_counts_have_any(counts, ZS_IN_METRIC_RETIRING, ZS_IN_METRIC_BACKEND))
        metric_shares(counts, slots);
    else if (zs_counts_have_any(counts, ZS_IN_SLOTS_ISSUED, ZS_IN_RECOVERY_BUBBLES))
        skylake_slot_shares(counts, slots);
    else if (counts->has[ZS_IN_NOT_DELIVERED] || counts->has[ZS_IN_RETIRE_SLOTS])
        skylake_shares(counts, slots);
    else if (cpu->vendor == ZS_VENDOR_AMD && cpu->slots)
        zen_shares(counts, slots);
    list_stalls(counts, slots);

    for (enum zs_bucket bucket = 0; bucket < ZS_LEVEL1_COUNT; bucket++)
        if (!isnan(slots->share[bucket]))
            return true;
    return slots->stall_count > 0;
}
