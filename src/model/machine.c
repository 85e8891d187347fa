#include "model/machine.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

#define KIB 1024.0
#define MIB (1024 * KIB)

#define PARAMETER(name, member, unit, least, most, estimate)                                       \
    {                                                                                              \
        name, unit, offsetof(struct zs_machine, member), least, most, ZS_TAKE_##estimate, false,   \
            NULL                                                                                   \
    }
#define PLAIN(member, ...) PARAMETER(#member, member, __VA_ARGS__)
#define ENTRIES(member, most) PLAIN(member, "entries", 4, most, HIGH)
#define CYCLES(member, estimate) PLAIN(member, "cycles", 0, 2000, estimate)
#define LEVEL(name, level)                                                                         \
    PARAMETER(name "_latency", levels[level].latency, "cycles", 1, 20000, LAST),                   \
        PARAMETER(name "_read_line", levels[level].read_line, "cycles", 0.1, 2000, LOW),           \
        PARAMETER(name "_write_line", levels[level].write_line, "cycles", 0.1, 2000, LOW),         \
        PARAMETER(name "_write_overlap", levels[level].write_overlap, "misses", 1, 256, MEDIAN),   \
        PARAMETER(name "_overlap", levels[level].overlap, "misses", 1, 256, MEDIAN)
#define CLASS(name, member)                                                                        \
    {name, "cycles", offsetof(struct zs_machine, member), 0, 20000, ZS_TAKE_LOW, true, NULL},
#define ADDED(name, member, unit, least, most, estimate, assume)                                   \
    {                                                                                              \
        name, unit, offsetof(struct zs_machine, member), least, most, ZS_TAKE_##estimate, false,   \
            assume                                                                                 \
    }
#define EXTRA(name, member, estimate) ADDED(name, member, "cycles", 0, 2000, estimate, assume_none)
#define PORT(name, member) PARAMETER(name, ports member, "cycles", 0, 2000, LOW)
#define WIDE_PORT(name, member, assume) ADDED(name, ports member, "cycles", 0, 2000, LOW, assume)

static double assume_separate_units(const struct zs_machine *machine)
{
    return machine->classes[ZS_CLASS_FLOAT_ADD].interval / 2;
}

static double assume_none(const struct zs_machine *machine)
{
    (void)machine;
    return 0;
}

static double assume_l3(const struct zs_machine *machine)
{
    return machine->levels[ZS_L3].bytes;
}

static double assume_usual_lap(const struct zs_machine *machine)
{
    return machine->levels[ZS_DRAM].read_line;
}

static double assume_taken(const struct zs_machine *machine)
{
    return machine->taken_interval;
}

static double assume_directions(const struct zs_machine *machine)
{
    (void)machine;
    return 14336;
}

static double assume_targets(const struct zs_machine *machine)
{
    (void)machine;
    return 4608;
}

static double assume_load(const struct zs_machine *machine)
{
    return machine->ports[ZS_BITS_128].load_interval;
}

static double assume_store(const struct zs_machine *machine)
{
    return machine->ports[ZS_BITS_128].store_interval;
}

/* The limits are far beyond any real core. They keep a damaged file from sizing the model. */
static const struct zs_parameter parameters[] = {
    PLAIN(busy_percent, "of calibration", 0, 100, LAST),
    PLAIN(clock_ghz, "GHz", 0.01, 20, MEDIAN),
    PLAIN(width, "ops per cycle", 1, 16, HIGH),
    ADDED("sustained_width", sustained_width, "ops per cycle", 0, 16, HIGH, assume_none),
    ENTRIES(reorder_buffer, 2000),
    ENTRIES(integer_scheduler, 2000),
    ENTRIES(vector_scheduler, 2000),
    ENTRIES(load_queue, 2000),
    ENTRIES(store_queue, 2000),
    ENTRIES(integer_registers, 2000),
    ENTRIES(vector_registers, 2000),
    PLAIN(interval_256, "times 128-bit", 1, 16, MEDIAN),
    PLAIN(interval_512, "times 128-bit", 1, 16, MEDIAN),
    EXTRA("adder_exit", adder_exit, MEDIAN),
    EXTRA("joined_flags", joined_flags, MEDIAN),
    ADDED("float_mixed_interval", float_mixed_interval, "cycles", 0, 2000, LOW,
          assume_separate_units),
    PORT("load_interval", [ZS_SCALAR].load_interval),
    PORT("vector_load_interval", [ZS_BITS_128].load_interval),
    WIDE_PORT("load_interval_256", [ZS_BITS_256].load_interval, assume_load),
    WIDE_PORT("load_interval_512", [ZS_BITS_512].load_interval, assume_load),
    PORT("store_interval", [ZS_SCALAR].store_interval),
    PORT("vector_store_interval", [ZS_BITS_128].store_interval),
    WIDE_PORT("store_interval_256", [ZS_BITS_256].store_interval, assume_store),
    WIDE_PORT("store_interval_512", [ZS_BITS_512].store_interval, assume_store),
    CYCLES(indexed_load_latency, LOW),
    CYCLES(vector_load_latency, MEDIAN),
    CYCLES(forward_same, LOW),
    CYCLES(forward_stack, LOW),
    CYCLES(forward_other, LOW),
    CYCLES(forward_narrow, LOW),
    CYCLES(forward_vector, LOW),
    CYCLES(forward_blocked, LOW),
    PLAIN(store_bypass, "1 if allowed", 0, 1, MEDIAN),
    CYCLES(string_start, MEDIAN),
    CYCLES(string_varied, LOW),
    CYCLES(string_line, LOW),
    CYCLES(mispredict, MEDIAN),
    CYCLES(taken_interval, LOW),
    CYCLES(call_interval, LOW),
    CYCLES(indirect_interval, LOW),
    PLAIN(branch_history, "taken branches", 8, 256, MEDIAN),
    PLAIN(target_history, "1 if used", 0, 1, MEDIAN),
    ADDED("skip_interval", skip_interval, "cycles", 0, 2000, LOW, assume_taken),
    ADDED("direction_pattern", direction_pattern, "branches", 256, 1 << 20, MEDIAN,
          assume_directions),
    ADDED("target_pattern", target_pattern, "branches", 64, 1 << 20, MEDIAN, assume_targets),
    ENTRIES(branch_targets, 65536),
    CYCLES(target_miss, LOW),
    PLAIN(op_cache, "ops", 64, 65536, MEDIAN),
    CYCLES(decode_interval, LOW),
    CYCLES(long_decode_interval, LOW),
    PLAIN(code_cache_bytes, "bytes", 4 * KIB, MIB, MEDIAN),
    PARAMETER("l2_code_line", levels[ZS_L2].code_line, "cycles", 0.1, 2000, LOW),
    PARAMETER("l3_code_line", levels[ZS_L3].code_line, "cycles", 0.1, 2000, LOW),
    PARAMETER("l1_bytes", levels[ZS_L1].bytes, "bytes", 4 * KIB, MIB, LAST),
    PARAMETER("l2_bytes", levels[ZS_L2].bytes, "bytes", 32 * KIB, 256 * MIB, LAST),
    PARAMETER("l3_bytes", levels[ZS_L3].bytes, "bytes", 32 * KIB, 256 * MIB, LAST),
    PARAMETER("l1_latency", levels[ZS_L1].latency, "cycles", 1, 2000, LAST),
    LEVEL("l2", ZS_L2),
    LEVEL("l3", ZS_L3),
    LEVEL("memory", ZS_DRAM),
    EXTRA("l3_stream_line", levels[ZS_L3].stream_line, LOW),
    EXTRA("memory_stream_line", levels[ZS_DRAM].stream_line, MEDIAN),
    ADDED("l3_stream_bytes", l3_stream_bytes, "bytes", 32 * KIB, 256 * MIB, MEDIAN, assume_l3),
    ADDED("memory_best_line", memory_best_line, "cycles", 0.1, 2000, LOW, assume_usual_lap),
    EXTRA("l2_set_interval", levels[ZS_L2].set_interval[false], LOW),
    EXTRA("l2_set_write_interval", levels[ZS_L2].set_interval[true], LOW),
    EXTRA("l3_set_interval", levels[ZS_L3].set_interval[false], LOW),
    EXTRA("l3_set_write_interval", levels[ZS_L3].set_interval[true], LOW),
    PLAIN(tlb1_entries, "entries", 4, 1024, LAST),
    CYCLES(tlb1_miss, LAST),
    PLAIN(tlb2_entries, "entries", 4, 65536, LAST),
    CYCLES(tlb2_miss, LAST),
    EXTRA("walk_interval", walk_interval, LOW),
    EXTRA("handoff", handoff, HIGH),
    PLAIN(prefetch_stride, "bytes", 0, MIB, MEDIAN),
#define X(constant, name, sample)                                                                  \
    CLASS(#name "_latency", classes[ZS_CLASS_##constant].latency)                                  \
    CLASS(#name "_interval", classes[ZS_CLASS_##constant].interval)
    ZS_CLASSES(X)
#undef X
};

static const struct {
    const char *name, *sample;
} classes[] = {
#define X(constant, name, sample) {#name, sample},
    ZS_CLASSES(X)
#undef X
};

const char *zs_class_name(enum zs_class class)
{
    return classes[class].name;
}

const char *zs_class_sample(enum zs_class class)
{
    return classes[class].sample;
}

const struct zs_parameter *zs_machine_parameters(size_t *count)
{
    *count = ZS_COUNT(parameters);
    return parameters;
}

double zs_machine_get(const struct zs_machine *machine, const struct zs_parameter *parameter)
{
    double value;
    memcpy(&value, (const char *)machine + parameter->offset, sizeof value);
    return value;
}

void zs_machine_set(struct zs_machine *machine, const struct zs_parameter *parameter, double value)
{
    memcpy((char *)machine + parameter->offset, &value, sizeof value);
}

double zs_machine_handoff(const struct zs_machine *machine)
{
    return fmax(machine->handoff, 2 * machine->levels[ZS_L3].latency);
}

double zs_whole_interval(double interval)
{
    double whole = interval < 1 ? 1 / round(1 / fmax(interval, 0.01)) : round(interval);
    return fabs(whole - interval) < 0.05 * interval ? whole : interval;
}

double zs_machine_widening(const struct zs_machine *machine, enum zs_vector_width width)
{
    double measured = width == ZS_BITS_512   ? machine->interval_512
                      : width == ZS_BITS_256 ? machine->interval_256
                                             : 1;
    return round(2 * measured) / 2;
}
