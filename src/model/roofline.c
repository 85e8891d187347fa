#include "model/roofline.h"

#include <limits.h>
#include <math.h>

#define GIGA 1e9

const char *zs_roof_name(unsigned roof)
{
    static const char *const names[ZS_ROOFS] = {"l1", "l2", "l3", "dram", "compute"};
    return names[roof];
}

static enum zs_class class_of(struct zs_flops flops)
{
    bool narrow = flops.precision < ZS_DOUBLE;
    switch (flops.arithmetic) {
    case ZS_ADDS:
        return ZS_CLASS_FLOAT_ADD;
    case ZS_FUSES:
        return ZS_CLASS_FLOAT_FUSED;
    case ZS_DIVIDES:
        return narrow ? ZS_CLASS_SINGLE_DIVIDE : ZS_CLASS_DOUBLE_DIVIDE;
    case ZS_ROOTS:
        return narrow ? ZS_CLASS_SINGLE_ROOT : ZS_CLASS_DOUBLE_ROOT;
    default:
        return ZS_CLASS_FLOAT_MULTIPLY;
    }
}

static void add_arithmetic(struct zs_unit_cycles *cycles, const struct zs_machine *machine,
                           struct zs_flops flops, enum zs_vector_width width, double count)
{
    double passes = count * zs_machine_widening(machine, width);
    double own = passes * zs_whole_interval(machine->classes[class_of(flops)].interval);
    if (flops.arithmetic == ZS_DIVIDES || flops.arithmetic == ZS_ROOTS) {
        cycles->divide += own;
        return;
    }
    cycles->arithmetic += passes * zs_whole_interval(machine->float_mixed_interval);
    if (flops.arithmetic == ZS_ADDS)
        cycles->add += own;
    else
        cycles->multiply += own;
}

/* How many of the widest instructions would do the work of one of these. */
static double share_of_widest(const struct zs_core *core, const struct zs_flop_site *site)
{
    if (site->each.precision == ZS_EXTENDED)
        return 1;
    double lanes_on = (double)site->flops / site->each.per_lane / (double)site->ran;
    double bits = site->each.width == ZS_SCALAR ? zs_precision_bits(site->each.precision)
                                                : zs_vector_bits(site->each.width);
    return bits * lanes_on / site->each.lanes / zs_vector_bits(core->widest);
}

/* An instruction that no window met has no `op`, and is taken for one of the general registers. */
static void add_accesses(struct zs_work *work, const struct zs_core *core,
                         const struct zs_flop_site *exact, const struct zs_model_site *modelled)
{
    const double *events = modelled->counts.events, ran = (double)exact->ran;
    double reads = exact->varies ? events[ZS_MODEL_READ] : ran * exact->reads;
    double writes = exact->varies ? events[ZS_MODEL_WRITE] : ran * exact->writes;
    double bytes = exact->varies ? events[ZS_MODEL_BYTES] : ran * exact->bytes;
    if (reads + writes == 0)
        return;
    struct zs_port_timing own = zs_op_ports(&modelled->op, core->machine);
    struct zs_port_timing widest = core->machine->ports[core->widest];
    double vectors = CHAR_BIT * bytes / (reads + writes) / zs_vector_bits(core->widest);
    work->bytes += bytes;
    work->as_built.load += reads * own.load_interval;
    work->as_built.store += writes * own.store_interval;
    work->vectorised.load += reads * fmin(own.load_interval, vectors * widest.load_interval);
    work->vectorised.store += writes * fmin(own.store_interval, vectors * widest.store_interval);
}

void zs_work_add(struct zs_work *work, const struct zs_core *core, const struct zs_flop_site *exact,
                 const struct zs_model_site *modelled)
{
    work->instructions += exact->ran;
    zs_model_counts_add(&work->counts, &modelled->counts);
    add_accesses(work, core, exact, modelled);
    struct zs_flops each = exact->each;
    if (!each.lanes)
        return;
    double ran = (double)exact->ran;
    work->arithmetic_instructions += exact->ran;
    work->flops += exact->flops;
    work->flops_by[each.precision][each.width] += exact->flops;
    add_arithmetic(&work->as_built, core->machine, each, each.width, ran);
    add_arithmetic(&work->vectorised, core->machine, each,
                   each.precision == ZS_EXTENDED ? ZS_SCALAR : core->widest,
                   ran * share_of_widest(core, exact));
}

static double compute_cycles(const struct zs_unit_cycles *cycles)
{
    return fmax(fmax(cycles->add, cycles->multiply), fmax(cycles->divide, cycles->arithmetic));
}

static double port_cycles(const struct zs_unit_cycles *cycles)
{
    return fmax(cycles->load, cycles->store);
}

static double peak_gflops(const struct zs_work *work, const struct zs_core *core)
{
    uint64_t flops[ZS_PRECISIONS] = {0};
    enum zs_precision main = ZS_HALF;
    for (enum zs_precision precision = 0; precision < ZS_PRECISIONS; precision++) {
        for (int width = 0; width < ZS_VECTOR_WIDTHS; width++)
            flops[precision] += work->flops_by[precision][width];
        main = flops[precision] > flops[main] ? precision : main;
    }
    if (main == ZS_EXTENDED)
        return NAN;
    const struct zs_machine *machine = core->machine;
    double fused = machine->classes[ZS_CLASS_FLOAT_FUSED].interval;
    double interval = zs_whole_interval(fused > 0 ? fused : 2 * machine->float_mixed_interval) *
                      zs_machine_widening(machine, core->widest);
    double lanes = (double)zs_vector_bits(core->widest) / zs_precision_bits(main);
    return 2 * lanes / interval * core->hertz / GIGA;
}

/* Returns the least seconds. Memory has a clock of its own, so its cycles are those of calibration,
 * sped up to its fastest laps.
 */
static double move_lines(const struct zs_core *core, enum zs_level level, double fills,
                         double write_backs)
{
    const struct zs_level_timing *timing = &core->machine->levels[level];
    double hertz = core->hertz;
    if (level == ZS_DRAM)
        hertz =
            core->machine->clock_ghz * GIGA * timing->read_line / core->machine->memory_best_line;
    double extra = fmax(timing->write_line - timing->read_line, 0);
    return fmax(fills * timing->read_line + write_backs * extra, write_backs * timing->write_line) /
           hertz;
}

/* Fills in the bytes of each level, and the least seconds under each roof. */
static void find_least(const struct zs_work *work, const struct zs_core *core, double scale,
                       double bytes[ZS_LEVELS], double least[ZS_ROOFS])
{
    const double *events = work->counts.events;
    least[ZS_ROOF_COMPUTE] = compute_cycles(&work->as_built) / core->hertz;
    least[ZS_L1] = port_cycles(&work->as_built) / core->hertz;
    bytes[ZS_L1] = work->bytes;
    for (enum zs_level level = ZS_L2; level < ZS_LEVELS; level++) {
        double fills = scale * events[ZS_MODEL_L1_MISS + level - ZS_L2];
        double write_backs = scale * events[ZS_MODEL_L1_WRITE_BACK + level - ZS_L2];
        bytes[level] = (fills + write_backs) * ZS_LINE_BYTES;
        least[level] = move_lines(core, level, fills, write_backs);
    }
}

/* Wider vectors speed up the units by so much at most, and move the same lines. */
static double vector_gain(const struct zs_work *work, const struct zs_core *core,
                          const double least[ZS_ROOFS], double seconds)
{
    if (zs_work_is_scant(work))
        return 1;
    double compute = compute_cycles(&work->vectorised) / core->hertz;
    double ports = port_cycles(&work->vectorised) / core->hertz;
    double floor = fmax(compute, ports);
    for (enum zs_level level = ZS_L2; level < ZS_LEVELS; level++)
        floor = fmax(floor, least[level]);
    return fmax(fmin(seconds / floor, least[ZS_ROOF_COMPUTE] / compute), 1);
}

/* With all data in the first level, no slot waits for memory, and two roofs are left. */
static double locality_gain(const struct zs_work *work, const double least[ZS_ROOFS],
                            double seconds)
{
    double slots = zs_model_all_slots(&work->counts);
    double without_stalls = slots / (slots - work->counts.slots[ZS_USE_MEMORY]);
    return fmax(fmin(seconds / fmax(least[ZS_ROOF_COMPUTE], least[ZS_L1]), without_stalls), 1);
}

struct zs_roofline zs_roofline_of(const struct zs_work *work, const struct zs_core *core,
                                  double seconds_per_slot)
{
    /* The windows only estimate how much of this code ran, and that is known exactly. */
    double scale = (double)work->instructions / work->counts.events[ZS_MODEL_RAN];
    double gigaflops = (double)work->flops / GIGA, least[ZS_ROOFS];
    struct zs_roofline line = {
        .seconds = scale * zs_model_all_slots(&work->counts) * seconds_per_slot,
        .peak_gflops = peak_gflops(work, core),
    };
    line.gflops = gigaflops / line.seconds;
    find_least(work, core, scale, line.bytes, least);
    for (unsigned roof = 0; roof < ZS_ROOFS; roof++)
        line.roofs[roof] = gigaflops / least[roof];
    for (unsigned level = ZS_L1; level < ZS_LEVELS; level++) {
        line.intensity[level] = (double)work->flops / line.bytes[level];
        line.gigabytes[level] = line.bytes[level] / GIGA / least[level];
        line.memory_bound = least[level] > least[line.memory_bound] ? level : line.memory_bound;
    }
    line.bound =
        least[line.memory_bound] > least[ZS_ROOF_COMPUTE] ? line.memory_bound : ZS_ROOF_COMPUTE;
    line.percent_of_roof = 100 * least[line.bound] / line.seconds;
    line.vector_gain = vector_gain(work, core, least, line.seconds);
    line.locality_gain = locality_gain(work, least, line.seconds);
    return line;
}
