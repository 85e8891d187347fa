#include "model/pipeline.h"

#include <math.h>

#include "base/util.h"
#include "model/frontend.h"
#include "model/loadstore.h"
#include "model/wrong_path.h"

/* Cycles from dispatch to resolution of the branch on which the penalty is measured. */
#define PROBE_RESOLUTION 2.0
/* Only renaming makes a chain of instructions faster than this. */
#define ELIMINATED 0.75
/* An op is tied to one unit before it is ready, so it can find that one taken while others are
 * free. Its mean delay is the share of the units that older ops have booked, less what steering
 * avoids. */
#define STEERED_SHARE 0.25
/* Cycles for which an op keeps its place in the scheduler after it issues, in case of a replay. */
#define SCHEDULER_HOLD 4.0
#define GATHER_PROBE_LANES 8.0

struct timing {
    double latency;
    float interval;
    struct zs_unit *unit;   /* its own kind, or NULL */
    struct zs_unit *family; /* all the integer or all the vector units, or NULL */
    float family_interval;
    bool serial; /* waits for all that is older */
};

/* An entry of the reorder buffer. */
struct entry {
    double retire;
    double miss_until; /* before this it waits for memory, and after it for the core */
    struct zs_model_counts *counts;
};

struct zs_pipeline {
    struct zs_machine machine;
    struct zs_hierarchy hierarchy;
    struct zs_frontend frontend;
    struct zs_loadstore loadstore;
    struct zs_contention *contention; /* or NULL */
    struct timing timings[ZS_CLASS_UNKNOWN + 1];
    struct zs_unit units[ZS_CLASS_COUNT];
    float widenings[ZS_VECTOR_WIDTHS];

    double now, slot, last_retire;
    bool can_fuse;
    double ready[ZS_REG_COUNT];
    /* What a consumer waits beyond `ready`, unless it is of the class that takes a short cut. */
    float adder_exit, joined_flags, exits[ZS_REG_COUNT];
    struct zs_wrong_path wrong_path;

    struct entry entries[ZS_QUEUE_MAX];
    uint64_t oldest, count, capacity;
    struct zs_pool schedulers[2]; /* integer, vector */
    struct zs_queue integer_registers, vector_registers, loads, stores;
    struct entry missed_store; /* the latest that held up the store queue */
    struct entry starved_load; /* the latest that waited for bandwidth */
};

/* Timing cannot tell which classes share units. These do on every core that we know of. */
static enum zs_class unit_of(enum zs_class class)
{
    switch (class) {
    case ZS_CLASS_WIDE_MULTIPLY:
        return ZS_CLASS_MULTIPLY;
    case ZS_CLASS_DIVIDE_32:
        return ZS_CLASS_DIVIDE_64;
    case ZS_CLASS_FLOAT_FUSED:
    case ZS_CLASS_VECTOR_MULTIPLY:
        return ZS_CLASS_FLOAT_MULTIPLY;
    case ZS_CLASS_SINGLE_DIVIDE:
    case ZS_CLASS_SINGLE_ROOT:
    case ZS_CLASS_DOUBLE_ROOT:
        return ZS_CLASS_DOUBLE_DIVIDE;
    case ZS_CLASS_TRANSFER_CONVERT:
    case ZS_CLASS_FLOAT_TEST:
        return ZS_CLASS_TRANSFER;
    default:
        return class;
    }
}

static double whole_latency(double latency)
{
    return latency < ELIMINATED ? 0 : round(2 * latency) / 2;
}

static void init_timings(struct zs_pipeline *pipeline)
{
    const struct zs_class_timing *classes = pipeline->machine.classes;
    for (enum zs_class i = 0; i < ZS_CLASS_COUNT; i++) {
        enum zs_class family = i < ZS_CLASS_VECTOR_ALU ? ZS_CLASS_ALU : ZS_CLASS_VECTOR_ALU;
        enum zs_class timed = classes[i].interval > 0 ? i : family;
        struct timing *timing = &pipeline->timings[i];
        timing->latency = whole_latency(classes[timed].latency);
        timing->serial = i == ZS_CLASS_ATOMIC || i == ZS_CLASS_FENCE || i == ZS_CLASS_PAUSE;
        if (timing->latency == 0)
            continue;
        timing->interval = (float)zs_whole_interval(classes[timed].interval);
        timing->unit = timed == family ? NULL : &pipeline->units[unit_of(i)];
        timing->family = &pipeline->units[family];
        timing->family_interval = (float)zs_whole_interval(classes[family].interval);
    }
    pipeline->timings[ZS_CLASS_UNKNOWN] = pipeline->timings[ZS_CLASS_ALU];
    pipeline->timings[ZS_CLASS_KERNEL].serial = true;
    pipeline->adder_exit = (float)round(pipeline->machine.adder_exit);
    pipeline->joined_flags = (float)round(pipeline->machine.joined_flags);
    for (enum zs_vector_width width = 0; width < ZS_VECTOR_WIDTHS; width++)
        pipeline->widenings[width] = (float)zs_machine_widening(&pipeline->machine, width);
}

static void init_queues(struct zs_pipeline *pipeline)
{
    const struct zs_machine *machine = &pipeline->machine;
    pipeline->slot = 1 / machine->width;
    pipeline->capacity = (uint64_t)machine->reorder_buffer;
    pipeline->schedulers[0].size = (uint32_t)machine->integer_scheduler;
    pipeline->schedulers[1].size = (uint32_t)machine->vector_scheduler;
    pipeline->integer_registers.size = (uint32_t)machine->integer_registers;
    pipeline->vector_registers.size = (uint32_t)machine->vector_registers;
    pipeline->loads.size = (uint32_t)machine->load_queue;
    pipeline->stores.size = (uint32_t)machine->store_queue;
}

struct zs_pipeline *zs_pipeline_new(const struct zs_machine *machine,
                                    struct zs_contention *contention)
{
    struct zs_pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline)
        return NULL;
    pipeline->machine = *machine;
    machine = &pipeline->machine;
    init_timings(pipeline);
    init_queues(pipeline);
    zs_loadstore_init(&pipeline->loadstore, machine, &pipeline->hierarchy);
    if (contention && contention->by_line.count) {
        pipeline->contention = contention;
        zs_contention_restart(contention);
    }
    if (zs_hierarchy_init(&pipeline->hierarchy, machine) &&
        zs_frontend_init(&pipeline->frontend, machine, &pipeline->hierarchy))
        return pipeline;
    zs_pipeline_delete(pipeline);
    return NULL;
}

void zs_pipeline_delete(struct zs_pipeline *pipeline)
{
    if (!pipeline)
        return;
    zs_frontend_free(&pipeline->frontend);
    zs_hierarchy_free(&pipeline->hierarchy);
    free(pipeline);
}

bool zs_pipeline_lacks(const struct zs_machine *machine, const struct zs_op *op)
{
    return op->class == ZS_CLASS_UNKNOWN ||
           (op->class < ZS_CLASS_COUNT && machine->classes[op->class].interval == 0);
}

struct zs_hierarchy *zs_pipeline_hierarchy(struct zs_pipeline *pipeline)
{
    return &pipeline->hierarchy;
}

double zs_pipeline_now(const struct zs_pipeline *pipeline)
{
    return pipeline->now;
}

/* The one place where time passes, so that no slot is counted twice or not at all. */
static void spend(struct zs_pipeline *pipeline, double until, struct zs_model_counts *counts,
                  enum zs_slot_use use, double weight)
{
    if (until <= pipeline->now)
        return;
    counts->slots[use] += (until - pipeline->now) * pipeline->machine.width * weight;
    pipeline->now = until;
}

/* A full back end is the fault of the oldest op in it, for as long as that is the oldest. */
static void wait_for_retirement(struct zs_pipeline *pipeline, double until, double weight)
{
    if (pipeline->count - pipeline->oldest > pipeline->capacity)
        pipeline->oldest = pipeline->count - pipeline->capacity;
    for (; pipeline->oldest < pipeline->count; pipeline->oldest++) {
        const struct entry *entry = &pipeline->entries[pipeline->oldest % ZS_QUEUE_MAX];
        spend(pipeline, ZS_MIN(until, entry->miss_until), entry->counts, ZS_USE_MEMORY, weight);
        spend(pipeline, ZS_MIN(until, entry->retire), entry->counts, ZS_USE_CORE, weight);
        if (entry->retire >= until)
            return;
    }
}

static void blame_miss(struct zs_pipeline *pipeline, const struct entry *missed, double until,
                       double weight)
{
    if (missed->counts)
        spend(pipeline, ZS_MIN(until, missed->miss_until), missed->counts, ZS_USE_MEMORY, weight);
}

static void wait_for_backend(struct zs_pipeline *pipeline, const struct zs_step *step, double until)
{
    if (until <= pipeline->now)
        return;
    /* While a stream is behind, the work on its earlier lines is not what sets the pace. */
    blame_miss(pipeline, &pipeline->starved_load, until, step->weight);
    wait_for_retirement(pipeline, until, step->weight);
    spend(pipeline, until, step->counts, ZS_USE_CORE, step->weight);
}

void zs_pipeline_drain(struct zs_pipeline *pipeline, double weight)
{
    wait_for_retirement(pipeline, pipeline->last_retire, weight);
}

static struct zs_pool *scheduler_of(struct zs_pipeline *pipeline, const struct zs_op *op)
{
    return &pipeline->schedulers[(op->traits & ZS_OP_VECTOR) && op->class != ZS_CLASS_NONE];
}

static void wait_for_room(struct zs_pipeline *pipeline, const struct zs_step *step)
{
    const struct zs_op *op = step->op;
    double room = zs_pool_opening(scheduler_of(pipeline, op));
    room = zs_later(
        room, pipeline->entries[(pipeline->count - pipeline->capacity) % ZS_QUEUE_MAX].retire);
    if (op->traits & ZS_OP_NEW_INTEGER)
        room = zs_later(room, zs_queue_opening(&pipeline->integer_registers));
    if (op->traits & ZS_OP_NEW_VECTOR)
        room = zs_later(room, zs_queue_opening(&pipeline->vector_registers));
    if (step->access_count && step->accesses[0].reads)
        room = zs_later(room, zs_queue_opening(&pipeline->loads));
    wait_for_backend(pipeline, step, room);

    if (!step->access_count || !step->accesses[step->access_count - 1].writes)
        return;
    room = zs_queue_opening(&pipeline->stores);
    blame_miss(pipeline, &pipeline->missed_store, room, step->weight);
    wait_for_backend(pipeline, step, room);
}

static void wait_for_frontend(struct zs_pipeline *pipeline, const struct zs_step *step,
                              double until)
{
    if (until <= pipeline->now)
        return;
    double stalled = ZS_MIN(pipeline->frontend.stalled, until - pipeline->now);
    pipeline->frontend.stalled -= stalled;
    spend(pipeline, pipeline->now + stalled, step->counts, ZS_USE_FETCH_LATENCY, step->weight);
    spend(pipeline, until, step->counts, ZS_USE_FETCH_BANDWIDTH, step->weight);
}

struct times {
    double address; /* its registers are ready */
    double issue;   /* it leaves the scheduler */
    double complete, miss_until;
    double load_latency; /* without a head start */
};

static void load(struct zs_pipeline *pipeline, const struct zs_step *step, struct times *times)
{
    for (size_t i = 0; i < step->access_count && step->accesses[i].reads; i++) {
        struct zs_load_times load = {
            .dispatch = pipeline->now,
            .issue = times->address,
            .head_start = zs_wrong_path_head_start(&pipeline->wrong_path, step->op, times->address),
        };
        struct zs_arrival arrival =
            zs_loadstore_load(&pipeline->loadstore, step, &step->accesses[i], &load);
        times->issue = zs_later(times->issue, load.issue);
        times->load_latency = arrival.time - load.issue + (arrival.missed ? load.head_start : 0);
        times->complete = zs_later(times->complete, arrival.time);
        if (arrival.starved)
            pipeline->starved_load = (struct entry){arrival.time, arrival.time, step->counts};
        if (arrival.missed)
            times->miss_until = zs_later(times->miss_until, arrival.time);
    }
}

static float widening(const struct zs_pipeline *pipeline, const struct zs_step *step)
{
    if (step->op->class == ZS_CLASS_GATHER)
        return (float)((double)step->access_count / GATHER_PROBE_LANES);
    return pipeline->widenings[step->op->width];
}

static double source_ready(const struct zs_pipeline *pipeline, const struct zs_op *op, uint8_t reg)
{
    double ready = pipeline->ready[reg];
    if (op->traits & ZS_OP_JOINS_FLAGS && reg >= ZS_REG_CARRY)
        return ready + pipeline->joined_flags;
    bool short_cut = op->class == ZS_CLASS_FLOAT_ADD || op->class == ZS_CLASS_VECTOR_MOVE;
    return short_cut ? ready : ready + pipeline->exits[reg];
}

static struct times execute(struct zs_pipeline *pipeline, const struct zs_step *step, bool fused)
{
    const struct zs_op *op = step->op;
    const struct timing *timing = &pipeline->timings[op->class];
    double start = timing->serial ? zs_later(pipeline->now, pipeline->last_retire) : pipeline->now;
    struct times times = {
        .address = zs_later(start, zs_later(pipeline->ready[op->base], pipeline->ready[op->index])),
        .complete = start,
    };
    for (size_t i = 0; i < op->source_count; i++)
        times.complete = zs_later(times.complete, source_ready(pipeline, op, op->sources[i]));

    if (op->class == ZS_CLASS_STRING) {
        struct zs_arrival end = zs_loadstore_string(
            &pipeline->loadstore, step, zs_later(times.complete, pipeline->last_retire));
        return (struct times){
            .issue = end.time, .complete = end.time, .miss_until = end.missed ? end.time : 0};
    }
    double sources = times.complete;
    if (step->access_count)
        load(pipeline, step, &times);
    /* These were timed together with their loads. */
    if (op->class == ZS_CLASS_ATOMIC || op->class == ZS_CLASS_GATHER)
        times.complete = zs_later(zs_later(sources, times.address), times.miss_until);
    if (!timing->family || fused)
        return times;

    float scale = op->traits & ZS_OP_VECTOR ? widening(pipeline, step) : 1;
    times.issue = times.complete;
    if (timing->unit)
        times.issue = zs_unit_book(timing->unit, times.issue, timing->interval * scale);
    float share = timing->family_interval * scale;
    times.issue = zs_unit_book(timing->family, times.issue, share);
    double crowding = *zs_unit_used(timing->family, (int64_t)times.issue) - share;
    times.complete = times.issue + timing->latency + zs_later(crowding - STEERED_SHARE, 0);
    return times;
}

static void store(struct zs_pipeline *pipeline, const struct zs_step *step,
                  const struct times *times)
{
    struct zs_store_times store_times = {pipeline->now, times->address, times->complete,
                                         pipeline->last_retire};
    for (size_t i = 0; i < step->access_count; i++) {
        if (!step->accesses[i].writes)
            continue;
        struct zs_arrival commit =
            zs_loadstore_store(&pipeline->loadstore, step, &step->accesses[i], store_times);
        zs_queue_take(&pipeline->stores, commit.time);
        if (commit.missed)
            pipeline->missed_store = (struct entry){commit.time, commit.time, step->counts};
    }
}

static void retire(struct zs_pipeline *pipeline, const struct zs_step *step, struct times *times,
                   bool fused)
{
    const struct zs_op *op = step->op;
    float exit = op->class == ZS_CLASS_FLOAT_ADD     ? pipeline->adder_exit
                 : op->class == ZS_CLASS_VECTOR_MOVE ? pipeline->exits[op->sources[0]]
                                                     : 0;
    for (size_t i = 0; i < op->result_count; i++) {
        pipeline->ready[op->results[i]] = times->complete;
        pipeline->exits[op->results[i]] = exit;
    }
    bool accesses = step->access_count && op->class != ZS_CLASS_STRING;
    bool stores = accesses && step->accesses[step->access_count - 1].writes;
    double done = stores ? zs_later(times->complete, times->address) : times->complete;
    if (stores)
        times->issue = zs_later(times->issue, done);
    double when = pipeline->last_retire = zs_later(pipeline->last_retire, done);

    for (unsigned i = fused; i < op->slots; i++)
        pipeline->entries[pipeline->count++ % ZS_QUEUE_MAX] =
            (struct entry){when, times->miss_until, step->counts};
    if (times->issue > 0)
        zs_pool_take(scheduler_of(pipeline, op), times->issue + SCHEDULER_HOLD);
    if (op->traits & ZS_OP_NEW_INTEGER && op->class != ZS_CLASS_MOVE)
        zs_queue_take(&pipeline->integer_registers, when);
    if (op->traits & ZS_OP_NEW_VECTOR && op->class != ZS_CLASS_VECTOR_MOVE)
        zs_queue_take(&pipeline->vector_registers, when);
    if (accesses && step->accesses[0].reads)
        zs_queue_take(&pipeline->loads, when);
    if (stores)
        store(pipeline, step, times);
}

/* The wrong path fills the reorder buffer at most. From then until the branch resolves, the core
 * would have stalled on the right path too. */
static void recover(struct zs_pipeline *pipeline, const struct zs_step *step, double resolved)
{
    const struct zs_machine *machine = &pipeline->machine;
    double filled = pipeline->now + machine->reorder_buffer * pipeline->slot;
    double resumed = resolved + zs_later(machine->mispredict - PROBE_RESOLUTION, 0);
    zs_wrong_path_begin(&pipeline->wrong_path, pipeline->ready, pipeline->now, resolved);
    spend(pipeline, ZS_MIN(filled, resolved), step->counts, ZS_USE_MISPREDICT, step->weight);
    wait_for_backend(pipeline, step, resolved);
    spend(pipeline, resumed, step->counts, ZS_USE_MISPREDICT, step->weight);
    zs_frontend_restart(&pipeline->frontend, pipeline->now);
}

/* Losing a line throws away the loads that ran ahead, so nothing overlaps the wait for it. */
static void wait_for_lost_line(struct zs_pipeline *pipeline, const struct zs_step *step)
{
    double oldest = zs_later(pipeline->now, pipeline->last_retire);
    double latency = zs_machine_handoff(&pipeline->machine);
    if (!zs_contention_loses(pipeline->contention, step, oldest, latency))
        return;
    zs_step_count(step, ZS_MODEL_HANDOFF);
    wait_for_backend(pipeline, step, oldest);
    spend(pipeline, oldest + latency, step->counts, ZS_USE_MEMORY, step->weight);
}

void zs_pipeline_run(struct zs_pipeline *pipeline, const struct zs_step *step)
{
    const struct zs_op *op = step->op;
    bool fused = pipeline->can_fuse && step->flow == ZS_FLOW_CONDITIONAL;
    pipeline->can_fuse = op->traits & ZS_OP_FUSES;
    zs_step_count(step, ZS_MODEL_RAN);

    double delivered = zs_frontend_deliver(&pipeline->frontend, step, pipeline->now);
    if (!fused) {
        wait_for_room(pipeline, step);
        wait_for_frontend(pipeline, step, delivered);
    }
    if (pipeline->contention && step->access_count)
        wait_for_lost_line(pipeline, step);
    struct times times = execute(pipeline, step, fused);
    if (pipeline->wrong_path.ops_left)
        zs_wrong_path_run(&pipeline->wrong_path, op, pipeline->slot,
                          times.load_latency + pipeline->timings[op->class].latency);
    retire(pipeline, step, &times, fused);
    spend(pipeline, pipeline->now + (op->slots - fused) * pipeline->slot, step->counts,
          op->traits & ZS_OP_MICROCODE ? ZS_USE_MICROCODE : ZS_USE_FASTPATH, step->weight);

    /* The microcode of a `rep` keeps dispatch to itself until it is done. */
    if (op->class == ZS_CLASS_STRING)
        wait_for_backend(pipeline, step, times.complete);
    if (zs_flow_is_branch(step->flow) && zs_frontend_follow(&pipeline->frontend, step))
        recover(pipeline, step, times.complete);
}

void zs_pipeline_warm(struct zs_pipeline *pipeline, const struct zs_step *step)
{
    zs_frontend_warm(&pipeline->frontend, step);
    if (step->access_count)
        zs_loadstore_warm(&pipeline->loadstore, step);
}
