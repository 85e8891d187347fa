/* Calibration of the back end: execution units, queues, loads and stores that hit. */
#include <math.h>
#include <string.h>
#include <sys/platform/x86.h>

#include "base/util.h"
#include "host/cpu.h"
#include "model/probes.h"

enum {
    LARGEST_WINDOW = 1280,
    SLOW_CHAIN_OPS = 13,     /* of zs_piece_slow_first */
    STRING_PROBE_LINES = 64, /* by which the long string is longer than the short one */
    SHORT_STRING_LINES = 4,
};

/* The C library's answer includes whether the kernel has enabled the registers. */
static bool can_run(enum zs_class class)
{
    switch (class) {
    case ZS_CLASS_POPULATION:
        return CPU_FEATURE_ACTIVE(POPCNT);
    case ZS_CLASS_DEPOSIT:
        return CPU_FEATURE_ACTIVE(BMI2);
    case ZS_CLASS_CRC:
    case ZS_CLASS_STRING_COMPARE:
        return CPU_FEATURE_ACTIVE(SSE4_2);
    case ZS_CLASS_HORIZONTAL:
        return CPU_FEATURE_ACTIVE(SSE3);
    case ZS_CLASS_PERMUTE:
        return CPU_FEATURE_ACTIVE(AVX);
    case ZS_CLASS_FLOAT_FUSED:
        return CPU_FEATURE_ACTIVE(FMA);
    case ZS_CLASS_AES:
        return CPU_FEATURE_ACTIVE(AES);
    case ZS_CLASS_CARRYLESS:
        return CPU_FEATURE_ACTIVE(PCLMULQDQ);
    case ZS_CLASS_SHA:
        return CPU_FEATURE_ACTIVE(SHA);
    case ZS_CLASS_GATHER:
        return CPU_FEATURE_ACTIVE(AVX2);
    default:
        return true;
    }
}

enum zs_vector_width zs_widest_vector(void)
{
    return CPU_FEATURE_ACTIVE(AVX512F) ? ZS_BITS_512
           : CPU_FEATURE_ACTIVE(AVX)   ? ZS_BITS_256
                                       : ZS_BITS_128;
}

static void time_classes(struct zs_machine *machine, void *scratch)
{
    static const struct {
        zs_probe *latency, *interval;
    } probes[] = {
#define X(constant, name, sample) {zs_probe_##name##_latency, zs_probe_##name##_interval},
        ZS_CLASSES(X)
#undef X
    };
    struct zs_class_timing *classes = machine->classes;
    for (enum zs_class i = 0; i < ZS_CLASS_COUNT; i++) {
        classes[i] = (struct zs_class_timing){0};
        if (!can_run(i))
            continue;
        classes[i].latency = zs_probe_each(probes[i].latency, scratch);
        classes[i].interval = zs_probe_each(probes[i].interval, scratch);
    }

    /* These chains hold more than the instruction that they are about. */
    classes[ZS_CLASS_DIVIDE_32].latency -= 1;
    classes[ZS_CLASS_DIVIDE_64].latency -= 1;
    classes[ZS_CLASS_SINGLE_ROOT].latency -= classes[ZS_CLASS_VECTOR_ALU].latency;
    classes[ZS_CLASS_DOUBLE_ROOT].latency -= classes[ZS_CLASS_VECTOR_ALU].latency;
    classes[ZS_CLASS_FLOAT_TEST].latency -=
        classes[ZS_CLASS_SELECT].latency + classes[ZS_CLASS_TRANSFER].latency;
    machine->adder_exit = zs_probe_each(zs_probe_add_then_multiply, scratch) -
                          classes[ZS_CLASS_FLOAT_ADD].latency -
                          classes[ZS_CLASS_FLOAT_MULTIPLY].latency;
    machine->joined_flags = zs_probe_each(zs_probe_joined_select, scratch) -
                            classes[ZS_CLASS_ALU].latency - classes[ZS_CLASS_SELECT].latency;
    /* Nothing depends on a branch but its own flags, as for an addition. */
    classes[ZS_CLASS_BRANCH].latency = classes[ZS_CLASS_ALU].latency;

    machine->float_mixed_interval = zs_probe_each(zs_probe_float_mixed, scratch);
    double narrow = classes[ZS_CLASS_FLOAT_ADD].interval;
    machine->interval_256 = CPU_FEATURE_ACTIVE(AVX)
                                ? zs_probe_each_wide(zs_probe_wide_256_interval, scratch) / narrow
                                : 2;
    machine->interval_512 = CPU_FEATURE_ACTIVE(AVX512F)
                                ? zs_probe_each_wide(zs_probe_wide_512_interval, scratch) / narrow
                                : 2 * machine->interval_256;
}

/* A width that the CPU lacks is taken for two halves. */
static void time_ports(struct zs_machine *machine, void *scratch)
{
    static zs_probe *const loads[] = {zs_probe_load, zs_probe_load_128, zs_probe_load_256,
                                      zs_probe_load_512};
    static zs_probe *const stores[] = {zs_probe_store, zs_probe_store_128, zs_probe_store_256,
                                       zs_probe_store_512};
    struct zs_port_timing *ports = machine->ports;
    for (enum zs_vector_width width = 0; width < ZS_VECTOR_WIDTHS; width++) {
        bool present = width <= zs_widest_vector();
        ports[width].load_interval = present ? zs_probe_each_wide(loads[width], scratch)
                                             : 2 * ports[width - 1].load_interval;
        ports[width].store_interval = present ? zs_probe_each_wide(stores[width], scratch)
                                              : 2 * ports[width - 1].store_interval;
    }
    memset(scratch, 0, ZS_PROBE_SCRATCH);
}

static void time_loads_and_stores(struct zs_machine *machine, void *scratch)
{
    const struct zs_class_timing *classes = machine->classes;
    machine->indexed_load_latency = zs_probe_each(zs_probe_indexed_load, scratch);
    machine->vector_load_latency =
        zs_probe_each(zs_probe_vector_load_latency, scratch) - classes[ZS_CLASS_TRANSFER].latency;

    machine->forward_same = zs_probe_each(zs_probe_forward_same, scratch) - 1;
    machine->forward_stack = zs_probe_each(zs_probe_forward_stack, scratch) - 1;
    machine->forward_other = zs_probe_each(zs_probe_forward_other, scratch) - 1;
    machine->forward_narrow = zs_probe_each(zs_probe_forward_narrow, scratch) - 1;
    machine->forward_blocked = zs_probe_each(zs_probe_forward_blocked, scratch) - 1;
    machine->forward_vector =
        zs_probe_each(zs_probe_forward_vector, scratch) - classes[ZS_CLASS_VECTOR_ALU].latency;
    machine->store_bypass =
        zs_probe_each(zs_probe_bypass, scratch) < 3 * classes[ZS_CLASS_MULTIPLY].latency;

    double short_copy = zs_probe_each(zs_probe_short_string, scratch);
    double long_copy = zs_probe_each(zs_probe_long_string, scratch);
    machine->string_line = (long_copy - short_copy) / STRING_PROBE_LINES;
    machine->string_start = short_copy - SHORT_STRING_LINES * machine->string_line;
    machine->string_varied =
        zs_probe_each(zs_probe_varied_string, scratch) - SHORT_STRING_LINES * machine->string_line;
    memset(scratch, 0, ZS_PROBE_SCRATCH);
}

struct filler {
    const uint8_t *first, *second;
};

static double time_gap(struct filler filler, size_t count, void *scratch)
{
    const struct zs_stretch loop[] = {
        {zs_piece_slow_first, 1},
        {filler.first, count},
        {zs_piece_slow_second, 1},
        {filler.second, count},
    };
    return zs_probe_loop(loop, ZS_COUNT(loop), scratch);
}

/* Two slow chains run side by side for as long as the core can see past the fillers between them.
 * The most fillers for which they do is the size of whichever queue that kind of filler fills. */
static double queue_size(struct filler filler, double filler_interval, void *scratch)
{
    double together = time_gap(filler, 1, scratch);
    if (isnan(together))
        return NAN;
    size_t fits = 4, too_many = LARGEST_WINDOW;
    while (too_many - fits > 1 + fits / 32) {
        size_t count = (size_t)lround(sqrt((double)(fits * too_many)));
        double unhindered = fmax(together, 2 * (double)count * filler_interval);
        if (time_gap(filler, count, scratch) < unhindered + together / 2)
            fits = count;
        else
            too_many = count;
    }
    return (double)fits;
}

static double uniform_queue_size(const uint8_t *piece, double interval, void *scratch)
{
    return queue_size((struct filler){piece, piece}, interval, scratch);
}

static void size_queues(struct zs_machine *machine, void *scratch)
{
    double integer = machine->classes[ZS_CLASS_ALU].interval;
    double vector = machine->classes[ZS_CLASS_SHUFFLE].interval;
    machine->reorder_buffer =
        uniform_queue_size(zs_piece_fill_nop, 1 / machine->width, scratch) + SLOW_CHAIN_OPS;
    machine->integer_registers = uniform_queue_size(zs_piece_fill_integer, integer, scratch);
    machine->vector_registers =
        uniform_queue_size(zs_piece_fill_vector, vector, scratch) + SLOW_CHAIN_OPS;
    machine->load_queue =
        uniform_queue_size(zs_piece_fill_load, machine->ports[ZS_SCALAR].load_interval, scratch);
    machine->store_queue =
        uniform_queue_size(zs_piece_fill_store, machine->ports[ZS_SCALAR].store_interval, scratch);
    machine->integer_scheduler =
        queue_size((struct filler){zs_piece_wait_integer_first, zs_piece_wait_integer_second},
                   integer, scratch);
    machine->vector_scheduler = queue_size(
        (struct filler){zs_piece_wait_vector_first, zs_piece_wait_vector_second}, vector, scratch);
}

void zs_calibrate_core(struct zs_machine *machine, void *scratch)
{
    memset(scratch, 0, ZS_PROBE_SCRATCH);
    machine->clock_ghz = zs_probe_clock(16);
    /* The probe's own loop and imperfect packing only ever leave it short of a whole number. No
     * loop keeps the widest cores full, so theirs is taken from what is known of them. */
    struct zs_cpu cpu;
    zs_cpu_detect(&cpu);
    double timed_width = ceil(1 / zs_probe_each(zs_probe_width, scratch) - 0.25);
    bool nearly_known = cpu.facts->dispatch_width == timed_width + 1;
    machine->width = nearly_known ? cpu.facts->dispatch_width : timed_width;
    time_classes(machine, scratch);
    time_ports(machine, scratch);
    time_loads_and_stores(machine, scratch);
    size_queues(machine, scratch);
}
