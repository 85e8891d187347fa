#include "model/verdict.h"

#include <math.h>
#include <stdio.h>

#include "base/util.h"
#include "model/pipeline.h"

/* For each doubt, in percent: up to `high` it does no harm, and past `medium` confidence is low. */
static const struct limits {
    double high, medium;
} model_error = {20, 40}, sampling_error = {10, 30}, lacking_share = {1, 10},
  outside_share = {25, 50}, spinning_share = {5, 25},
  sharing_share = {ZS_SHARING_MATTERS, INFINITY};

/* CPU time for each second of a run, from which on its threads did overlap. */
#define SIDE_BY_SIDE 1.2

const char *zs_confidence_name(enum zs_confidence confidence)
{
    static const char *const names[] = {"unknown", "low", "medium", "high"};
    return names[confidence];
}

/* How many instructions ran that the model has no timing for. */
static double count_lacking(const struct zs_model *model, const struct zs_machine *machine)
{
    double count = 0;
    for (size_t id = 0; id < model->site_count; id++)
        if (model->sites[id].op.slots && zs_pipeline_lacks(machine, &model->sites[id].op))
            count += model->sites[id].counts.events[ZS_MODEL_RAN];
    return count;
}

double zs_model_sharing_percent(const struct zs_model *model, const struct zs_machine *machine)
{
    if (!model->contention)
        return 0;
    /* Lines that pass on once are data in bulk, whose misses overlap. */
    double handoffs = model->total.events[ZS_MODEL_HANDOFF] +
                      model->contention->uncounted / machine->levels[ZS_L3].overlap;
    return fmin(100 * handoffs * zs_machine_handoff(machine) / model->cycles, 100);
}

/* Returns whether the doubt is large enough to mention. */
static bool doubt(enum zs_confidence *confidence, double percent, struct limits limits)
{
    if (!(percent > limits.high))
        return false;
    enum zs_confidence most = percent > limits.medium ? ZS_CONFIDENCE_LOW : ZS_CONFIDENCE_MEDIUM;
    *confidence = ZS_MIN(*confidence, most);
    return true;
}

static void fill_slots(const struct zs_model *model, const struct zs_machine *machine,
                       const struct zs_timed *timed, struct zs_slots *slots)
{
    zs_slots_init(slots, ZS_SLOTS_MODELLED);
    snprintf(slots->source, sizeof slots->source, "a pipeline model");
    slots->width = machine->width;
    slots->instructions = (double)model->instructions;
    slots->modelled_cycles = round(model->cycles);
    slots->cycles = fmax(round(isnan(timed->cycles) ? model->cycles : timed->cycles), 1);
    slots->model_error_percent = 100 * (model->cycles / timed->cycles - 1);
    for (enum zs_bucket bucket = 0; bucket < ZS_BUCKET_COUNT; bucket++)
        if (bucket != ZS_BUCKET_SMT_CONTENTION)
            slots->share[bucket] =
                zs_model_slots(&model->total, bucket) / (model->cycles * machine->width);
}

/* A cause that makes up over half of a bucket brings its own experiment. */
static void offer_experiment(struct zs_slots *slots, enum zs_bucket bucket, double percent,
                             const char *experiment)
{
    if (percent > 100 * slots->share[bucket] / 2)
        slots->experiments[bucket] = experiment;
}

static void doubt_threads(const struct zs_model *model, const struct zs_machine *machine,
                          const struct zs_timed *timed, enum zs_confidence *confidence,
                          struct zs_slots *slots)
{
    if (!model->contention)
        return;
    double percent = zs_model_sharing_percent(model, machine);
    offer_experiment(slots, ZS_BUCKET_MEMORY, percent,
                     "Give each thread's data a cache line of its own, and keep the "
                     "instruction count. The memory share should fall.");
    if (doubt(confidence, percent, sharing_share))
        zs_slots_note(
            slots,
            "Cache lines that pass between threads may cost %.0f%% of the cycles. That "
            "depends on the threads' timing and their cores, which the model only guesses.",
            percent);
    if (percent > sharing_share.high && timed->user_seconds < SIDE_BY_SIDE * timed->seconds)
        zs_slots_note(slots, "In the fastest run the threads hardly ran side by side, so that run "
                             "paid little for the sharing.");
    if (model->contention->seen >= 1)
        return;
    *confidence = ZS_MIN(*confidence, ZS_CONFIDENCE_MEDIUM);
    zs_slots_note(slots,
                  "Only %.0f%% of the instructions were searched for lines that threads share.",
                  100 * model->contention->seen);
}

static void doubt_spinning(const struct zs_model *model, enum zs_confidence *confidence,
                           struct zs_slots *slots)
{
    double spinning = 0;
    for (size_t id = 0; id < model->site_count; id++)
        if (model->sites[id].op.slots && model->sites[id].op.class == ZS_CLASS_PAUSE)
            spinning += zs_model_all_slots(&model->sites[id].counts);
    double percent = 100 * spinning / zs_model_all_slots(&model->total);
    offer_experiment(
        slots, ZS_BUCKET_CORE, percent,
        "Have threads sleep while they wait, or choose the work with --function. The core "
        "share should fall.");
    if (doubt(confidence, percent, spinning_share))
        zs_slots_note(
            slots,
            "%.0f%% of the modelled cycles are waits in spin loops, which last as long as "
            "they did under the tracer. For OpenMP, set OMP_WAIT_POLICY=passive.",
            percent);
}

enum zs_confidence zs_model_judge(const struct zs_model *model, const struct zs_machine *machine,
                                  const struct zs_timed *timed, struct zs_slots *slots)
{
    fill_slots(model, machine, timed, slots);
    enum zs_confidence confidence = ZS_CONFIDENCE_HIGH;
    if (isnan(timed->cycles)) {
        confidence = ZS_CONFIDENCE_UNKNOWN;
        zs_slots_note(slots, "The model's error is unknown, and cycles and IPC are its own: %s.",
                      timed->why_not);
    }
    double error = slots->model_error_percent;
    if (doubt(&confidence, fabs(error), model_error))
        zs_slots_note(slots, "The model gives %.0f%% %s cycles than the timed run took, so %s.",
                      fabs(error), error < 0 ? "fewer" : "more",
                      error < 0 ? "it misses a cause, or the machine was busy"
                                : "it overrates a cause");
    if (timed->shared_core && !isnan(timed->cycles))
        zs_slots_note(slots, "A sibling thread shared the core in every timed run, which slows "
                             "those and not the model.");
    if (doubt(&confidence, 100 * model->sampling_error, sampling_error))
        zs_slots_note(slots, "The run is uneven, so its windows fix the cycles only to %.0f%%.",
                      100 * model->sampling_error);
    double lacking = 100 * count_lacking(model, machine) / (double)model->instructions;
    if (doubt(&confidence, lacking, lacking_share))
        zs_slots_note(slots, "The model has no timing for %.1f%% of the instructions.", lacking);
    doubt_threads(model, machine, timed, &confidence, slots);
    doubt_spinning(model, &confidence, slots);

    double cpu = timed->user_seconds + timed->kernel_seconds;
    if (doubt(&confidence, 100 * timed->kernel_seconds / cpu, outside_share))
        zs_slots_note(slots,
                      "%.0f%% of the CPU time is in the kernel, outside the model: look at "
                      "system calls and page faults first.",
                      100 * timed->kernel_seconds / cpu);
    if (100 * (1 - cpu / timed->seconds) > outside_share.medium)
        zs_slots_note(slots,
                      "For %.0f%% of its time the program was asleep or waiting for a core, which "
                      "is outside the model.",
                      100 * (1 - cpu / timed->seconds));
    return confidence;
}
