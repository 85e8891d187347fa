#include "topdown/partition.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

#define TENTHS 1000.0 /* of a percent, in the whole */
#define EPSILON 1e-9  /* shares closer than this are equal: 0.15 + 0.20 is 0.35 */
#define SHARE_MAX 1e9 /* past this, tenths of a percent no longer add exactly */

static const struct {
    const char *name, *meaning, *experiment;
} buckets[ZS_BUCKET_COUNT] = {
    [ZS_BUCKET_RETIRING] = {"retiring", "useful work",
                            "Do the same job in fewer instructions (vectorise one hot loop, or "
                            "hoist work out of it). Time should fall with the instruction count."},
    [ZS_BUCKET_FRONTEND] = {"frontend", "no op was ready to dispatch",
                            "Halve the hot code (build with -Os, unroll and inline less) and keep "
                            "the data the same. The frontend share should fall."},
    [ZS_BUCKET_BAD_SPECULATION] = {"bad_speculation", "work that was thrown away",
                                   "Sort the input, so that the same branches become predictable. "
                                   "The bad speculation share should fall."},
    [ZS_BUCKET_BACKEND] = {"backend", "the backend could not accept an op",
                           "Halve the working set and keep the instruction count. If the backend "
                           "share falls the cause is memory; if not, it is the core."},
    [ZS_BUCKET_SMT_CONTENTION] = {"smt_contention", "the sibling thread had the slot",
                                  "Pin the program to a core whose sibling thread is idle. The "
                                  "contention share should vanish."},
    [ZS_BUCKET_FASTPATH] = {"fastpath", "simple instructions", NULL},
    [ZS_BUCKET_MICROCODE] = {"microcode", "microcoded instructions", NULL},
    [ZS_BUCKET_FRONTEND_LATENCY] = {"frontend_latency", "whole cycles with no op", NULL},
    [ZS_BUCKET_FRONTEND_BANDWIDTH] = {"frontend_bandwidth", "cycles with too few ops", NULL},
    [ZS_BUCKET_MISPREDICTS] = {"mispredicts", "mispredicted branches", NULL},
    [ZS_BUCKET_RESTARTS] = {"restarts", "pipeline restarts", NULL},
    [ZS_BUCKET_CORE] = {"core", "waiting for a result or an execution unit",
                        "Split the longest dependence chain in two (a second accumulator) and keep "
                        "the data the same. The core share should fall."},
    [ZS_BUCKET_MEMORY] = {"memory", "waiting for a load",
                          "Halve the working set and keep the instruction count. The memory share "
                          "should fall once the data fits a nearer cache."},
};

const char *zs_bucket_name(enum zs_bucket bucket)
{
    return bucket == ZS_BUCKET_NONE ? NULL : buckets[bucket].name;
}

const char *zs_bucket_meaning(enum zs_bucket bucket)
{
    return bucket == ZS_BUCKET_NONE ? NULL : buckets[bucket].meaning;
}

const char *zs_bucket_experiment(enum zs_bucket bucket)
{
    return bucket == ZS_BUCKET_NONE ? NULL : buckets[bucket].experiment;
}

enum zs_bucket zs_bucket_parent(enum zs_bucket bucket)
{
    return bucket < ZS_LEVEL1_COUNT ? ZS_BUCKET_NONE : (bucket - ZS_LEVEL1_COUNT) / 2;
}

enum zs_bucket zs_bucket_first_child(enum zs_bucket bucket)
{
    if (bucket < ZS_BUCKET_RETIRING || bucket > ZS_BUCKET_BACKEND)
        return ZS_BUCKET_NONE;
    return ZS_LEVEL1_COUNT + 2 * bucket;
}

void zs_slots_init(struct zs_slots *slots, enum zs_slots_evidence evidence)
{
    memset(slots, 0, sizeof *slots);
    slots->evidence = evidence;
    slots->width = slots->cycles = slots->instructions = slots->total = NAN;
    slots->modelled_cycles = slots->model_error_percent = NAN;
    for (size_t i = 0; i < ZS_BUCKET_COUNT; i++)
        slots->share[i] = NAN;
}

void zs_slots_note(struct zs_slots *slots, const char *format, ...)
{
    if (slots->note_count == ZS_SLOTS_MAX_NOTES)
        return;
    char *note = slots->notes[slots->note_count];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, ZS_SLOTS_NOTE_SIZE, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < slots->note_count; i++)
        if (strcmp(slots->notes[i], note) == 0)
            return;
    slots->note_count++;
}

static int validate(const struct zs_slots *slots, struct zs_error *error)
{
    if (slots->width <= 0 || isinf(slots->width))
        return zs_fail(error, ZS_ERR_ARGUMENT, "the width must be above zero, not %g",
                       slots->width);
    if (slots->cycles <= 0 || isinf(slots->cycles))
        return zs_fail(error, ZS_ERR_ARGUMENT, "the cycle count must be above zero, not %g",
                       slots->cycles);
    if (slots->instructions < 0 || isinf(slots->instructions) || slots->total <= 0 ||
        isinf(slots->total) || isinf(slots->width * slots->cycles))
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "the count of instructions or slots is out of range");
    for (size_t i = 0; i < ZS_BUCKET_COUNT; i++)
        if (fabs(slots->share[i]) > SHARE_MAX)
            return zs_fail(error, ZS_ERR_ARGUMENT, "the share of %s is out of range: %g%%",
                           buckets[i].name, 100 * slots->share[i]);
    return ZS_OK;
}

/* Any two of a parent and its children give the third. */
static void complete_family(double *parent, double *child)
{
    if (isnan(*parent))
        *parent = child[0] + child[1];
    else if (isnan(child[0]))
        child[0] = *parent - child[1];
    else if (isnan(child[1]))
        child[1] = *parent - child[0];
    if (isnan(*parent))
        child[0] = child[1] = NAN;
}

/* A difference of two multiplexed counts can fall a little below zero. Further below, it stays as
 * it is and shows the contradiction. */
static void check_sign(struct zs_topdown *result, enum zs_bucket bucket)
{
    double *share = &result->slots.share[bucket];
    if (*share < -ZS_SLOTS_TOLERANCE) {
        result->consistent = false;
        zs_slots_note(&result->slots, "%s comes to %.1f%% of slots, and no share can be negative.",
                      buckets[bucket].name, 100 * *share);
    } else if (*share < 0) {
        if (*share * TENTHS <= -0.5)
            zs_slots_note(&result->slots,
                          "%s came to %.1f%%, which is counting noise; it is shown as 0.0.",
                          buckets[bucket].name, 100 * *share);
        *share = 0;
    }
}

static void check_children(struct zs_topdown *result, enum zs_bucket parent)
{
    enum zs_bucket first = zs_bucket_first_child(parent);
    double whole = result->slots.share[parent], *child = &result->slots.share[first];
    if (isnan(child[0]))
        return;
    if (whole < 0) {
        child[0] = child[1] = NAN;
    } else if (fabs(child[0] + child[1] - whole) > ZS_SLOTS_TOLERANCE ||
               fmin(child[0], child[1]) < -ZS_SLOTS_TOLERANCE) {
        result->consistent = false;
        zs_slots_note(&result->slots, "%s (%.1f%%) and %s (%.1f%%) cannot be parts of %s (%.1f%%).",
                      buckets[first].name, 100 * child[0], buckets[first + 1].name, 100 * child[1],
                      buckets[parent].name, 100 * whole);
        child[0] = child[1] = NAN;
    } else {
        child[0] = fmin(fmax(child[0], 0), whole);
        child[1] = whole - child[0];
    }
}

/* Returns the share that no known level 1 bucket claims. */
static double check_total(struct zs_topdown *result)
{
    struct zs_slots *slots = &result->slots;
    double sum = 0;
    for (enum zs_bucket b = 0; b < ZS_LEVEL1_COUNT; b++) {
        if (!isnan(slots->share[b]))
            sum += slots->share[b];
        else if (b != ZS_BUCKET_SMT_CONTENTION || slots->has_smt_bucket)
            result->partial = true;
    }
    if (sum > 1 + ZS_SLOTS_TOLERANCE || (!result->partial && sum < 1 - ZS_SLOTS_TOLERANCE)) {
        result->consistent = false;
        zs_slots_note(slots,
                      "The buckets come to %.1f%% of the slots, which is more than %g points "
                      "from 100.",
                      100 * sum, 100 * ZS_SLOTS_TOLERANCE);
    }
    if (slots->evidence == ZS_SLOTS_COUNTED && slots->share[ZS_BUCKET_RETIRING] == 0 &&
        slots->instructions != 0 && !isnan(slots->instructions)) {
        result->consistent = false;
        zs_slots_note(slots, "Instructions were counted, but no slot retired.");
    }
    return 1 - sum;
}

/* Largest remainder: rounds each known share down to tenths of a percent, then gives the tenths
 * that `total` still lacks to those that lost most. */
static void round_to_total(const double *share, double *percent, size_t count, double total)
{
    double lost[ZS_LEVEL1_COUNT + 1];
    for (size_t i = 0; i < count; i++) {
        percent[i] = floor(share[i] * TENTHS + EPSILON * TENTHS);
        lost[i] = isnan(share[i]) ? -INFINITY : share[i] * TENTHS - percent[i];
        total -= isnan(share[i]) ? 0 : percent[i];
    }
    for (long left = lround(total); left > 0; left--) {
        size_t most = 0;
        for (size_t i = 1; i < count; i++)
            if (lost[i] > lost[most])
                most = i;
        percent[most]++;
        lost[most]--;
    }
    for (size_t i = 0; i < count; i++)
        percent[i] /= 10;
}

static void round_shares(struct zs_topdown *result, double residual)
{
    double share[ZS_LEVEL1_COUNT + 1], percent[ZS_LEVEL1_COUNT + 1];
    memcpy(share, result->slots.share, ZS_LEVEL1_COUNT * sizeof *share);
    share[ZS_LEVEL1_COUNT] = residual;
    round_to_total(share, percent, ZS_COUNT(share), TENTHS);
    memcpy(result->percent, percent, ZS_LEVEL1_COUNT * sizeof *percent);
    result->unattributed = percent[ZS_LEVEL1_COUNT];

    for (enum zs_bucket parent = 0; parent <= ZS_BUCKET_BACKEND; parent++) {
        enum zs_bucket first = zs_bucket_first_child(parent);
        result->percent[first] = result->percent[first + 1] = NAN;
        if (!isnan(result->slots.share[first]))
            round_to_total(&result->slots.share[first], &result->percent[first], 2,
                           round(result->percent[parent] * 10));
    }
}

/* Larger both as measured and as shown, so that rounding neither makes nor hides a lead. */
static bool exceeds(const struct zs_topdown *result, enum zs_bucket a, enum zs_bucket b)
{
    return result->slots.share[a] > result->slots.share[b] + EPSILON &&
           result->percent[a] > result->percent[b];
}

static enum zs_bucket largest_stall(const struct zs_topdown *result)
{
    const double *share = result->slots.share;
    enum zs_bucket largest = ZS_BUCKET_NONE;
    for (enum zs_bucket b = ZS_BUCKET_FRONTEND; b < ZS_LEVEL1_COUNT; b++)
        if (!isnan(share[b]) && (largest == ZS_BUCKET_NONE || share[b] > share[largest] + EPSILON))
            largest = b;
    return largest;
}

static enum zs_bucket choose_hypothesis(struct zs_topdown *result, double residual)
{
    const double *share = result->slots.share;
    enum zs_bucket choice = largest_stall(result);
    if (!isnan(share[ZS_BUCKET_RETIRING]) &&
        (choice == ZS_BUCKET_NONE || exceeds(result, ZS_BUCKET_RETIRING, choice)))
        choice = ZS_BUCKET_RETIRING;
    if (choice == ZS_BUCKET_NONE)
        return choice;
    if (result->partial && share[choice] <= residual + EPSILON) {
        zs_slots_note(&result->slots, "A bucket that was not measured could be the largest.");
        return ZS_BUCKET_NONE;
    }
    if (choice == ZS_BUCKET_RETIRING)
        return choice;
    for (enum zs_bucket b = ZS_BUCKET_FRONTEND; b < ZS_LEVEL1_COUNT; b++)
        if (b != choice && !isnan(share[b]) && !exceeds(result, choice, b))
            zs_slots_note(&result->slots, "%s is as large as %s: test both.", buckets[b].name,
                          buckets[choice].name);
    if (choice == ZS_BUCKET_BACKEND && exceeds(result, ZS_BUCKET_MEMORY, ZS_BUCKET_CORE))
        return ZS_BUCKET_MEMORY;
    if (choice == ZS_BUCKET_BACKEND && exceeds(result, ZS_BUCKET_CORE, ZS_BUCKET_MEMORY))
        return ZS_BUCKET_CORE;
    return choice;
}

static void derive_rates(struct zs_topdown *result)
{
    struct zs_slots *slots = &result->slots;
    double retiring = slots->share[ZS_BUCKET_RETIRING];
    if (isnan(slots->total))
        slots->total = slots->width * slots->cycles;
    result->ops_per_cycle = retiring * slots->width;
    result->ipc = slots->instructions / slots->cycles;
    result->cpi = result->ipc > 0 ? 1 / result->ipc : NAN;
    result->speedup_ceiling = NAN;
    if (result->hypothesis > ZS_BUCKET_RETIRING && retiring > 0)
        result->speedup_ceiling = (retiring + slots->share[result->hypothesis]) / retiring;
    result->ipc_ceiling = result->ipc * result->speedup_ceiling;
    result->headroom = result->ipc_ceiling - result->ipc;

    double own_slots =
        slots->evidence == ZS_SLOTS_MODELLED ? slots->width * slots->modelled_cycles : slots->total;
    result->instructions_per_op = retiring > 0 ? slots->instructions / (retiring * own_slots) : NAN;
    result->ipc_limit = slots->width * result->instructions_per_op;
}

int zs_topdown_partition(const struct zs_slots *slots, struct zs_topdown *result,
                         struct zs_error *error)
{
    ZS_TRY(validate(slots, error));
    *result = (struct zs_topdown){.slots = *slots, .consistent = true};
    double *share = result->slots.share;
    bool any = false;
    for (enum zs_bucket b = 0; b < ZS_LEVEL1_COUNT; b++) {
        enum zs_bucket first = zs_bucket_first_child(b);
        if (first != ZS_BUCKET_NONE)
            complete_family(&share[b], &share[first]);
        check_sign(result, b);
        if (first != ZS_BUCKET_NONE)
            check_children(result, b);
        any |= !isnan(share[b]);
    }
    double residual = check_total(result);
    round_shares(result, residual);
    if (!any)
        result->unattributed = NAN;
    result->hypothesis = result->consistent ? choose_hypothesis(result, residual) : ZS_BUCKET_NONE;
    derive_rates(result);
    return ZS_OK;
}
