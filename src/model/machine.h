/* What the pipeline model knows of a core. Times are in core cycles. */
#ifndef ZS_MODEL_MACHINE_H
#define ZS_MODEL_MACHINE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "code/flops.h"
#include "trace/types.h"

/* Instructions of one class share a latency and a throughput, both measured on one of them:
 * X(constant, name, the instruction that is timed). */
#define ZS_CLASSES(X)                                                                              \
    X(ALU, alu, "add")                                                                             \
    X(MOVE, move, "mov")                                                                           \
    X(SHIFT, shift, "rol")                                                                         \
    X(ADDRESS, address, "lea of three parts")                                                      \
    X(SELECT, select, "cmov")                                                                      \
    X(MULTIPLY, multiply, "imul")                                                                  \
    X(WIDE_MULTIPLY, wide_multiply, "mul")                                                         \
    X(DIVIDE_32, divide_32, "div, 16-bit quotient")                                                \
    X(DIVIDE_64, divide_64, "div, 32-bit quotient")                                                \
    X(POPULATION, population, "popcnt")                                                            \
    X(ZERO_COUNT, zero_count, "tzcnt")                                                             \
    X(BIT_SCAN, bit_scan, "bsr")                                                                   \
    X(DEPOSIT, deposit, "pdep")                                                                    \
    X(CRC, crc, "crc32")                                                                           \
    X(DOUBLE_SHIFT, double_shift, "shld")                                                          \
    X(BRANCH, branch, "jcc, not taken")                                                            \
    X(ATOMIC, atomic, "lock xadd")                                                                 \
    X(FENCE, fence, "mfence")                                                                      \
    X(PAUSE, pause, "pause")                                                                       \
    X(TIMESTAMP, timestamp, "rdtsc")                                                               \
    X(VECTOR_ALU, vector_alu, "paddd")                                                             \
    X(VECTOR_MOVE, vector_move, "movaps")                                                          \
    X(VECTOR_SHIFT, vector_shift, "pslld")                                                         \
    X(VECTOR_MULTIPLY, vector_multiply, "pmuludq")                                                 \
    X(SHUFFLE, shuffle, "pshufd")                                                                  \
    X(PERMUTE, permute, "vperm2f128")                                                              \
    X(HORIZONTAL, horizontal, "haddps")                                                            \
    X(FLOAT_ADD, float_add, "addpd")                                                               \
    X(FLOAT_MULTIPLY, float_multiply, "mulpd")                                                     \
    X(FLOAT_FUSED, float_fused, "vfmadd231pd")                                                     \
    X(FLOAT_COMPARE, float_compare, "maxpd")                                                       \
    X(SINGLE_DIVIDE, single_divide, "divss")                                                       \
    X(DOUBLE_DIVIDE, double_divide, "divsd")                                                       \
    X(SINGLE_ROOT, single_root, "sqrtss")                                                          \
    X(DOUBLE_ROOT, double_root, "sqrtsd")                                                          \
    X(CONVERT, convert, "cvtdq2ps")                                                                \
    X(TRANSFER, transfer, "movq, to and from")                                                     \
    X(TRANSFER_CONVERT, transfer_convert, "cvtsi2sd and cvttsd2si")                                \
    X(FLOAT_TEST, float_test, "ucomisd")                                                           \
    X(STRING_COMPARE, string_compare, "pcmpistrm")                                                 \
    X(AES, aes, "aesenc")                                                                          \
    X(CARRYLESS, carryless, "pclmulqdq")                                                           \
    X(SHA, sha, "sha256rnds2")                                                                     \
    X(GATHER, gather, "vpgatherdd, 8 lanes")

enum zs_class {
#define X(constant, name, sample) ZS_CLASS_##constant,
    ZS_CLASSES(X)
#undef X
        ZS_CLASS_COUNT,
    ZS_CLASS_NONE = ZS_CLASS_COUNT, /* needs no execution unit: a nop, a plain load or store */
    ZS_CLASS_STRING,                /* has a rep prefix, and costs by its length */
    ZS_CLASS_KERNEL,                /* enters the kernel, which is outside the model */
    ZS_CLASS_UNKNOWN,
};

const char *zs_class_name(enum zs_class class);
const char *zs_class_sample(enum zs_class class);

#define ZS_LINE_BYTES 64

enum zs_level { ZS_L1, ZS_L2, ZS_L3, ZS_DRAM, ZS_LEVELS };

/* Every member is a double, so that calibration can take a quantile of each in the same way. */
struct zs_machine {
    double busy_percent; /* of calibration, during which something else had the core */
    double assumed;      /* how many figures its file lacked, which were derived from the others */
    double clock_ghz, width;
    double sustained_width; /* ops per cycle from the op cache, when no sibling thread is busy */
    double reorder_buffer, integer_scheduler, vector_scheduler, load_queue, store_queue;
    double integer_registers, vector_registers; /* for results in flight */

    /* Both are 0 for a class that the CPU lacks. */
    struct zs_class_timing {
        double latency, interval; /* `interval` lies between independent instructions */
    } classes[ZS_CLASS_COUNT];
    double interval_256, interval_512; /* of vector arithmetic, as multiples of the 128-bit one */
    double adder_exit;   /* what a floating-point sum takes longer to reach any unit but an adder */
    double joined_flags; /* what a select takes longer to wait for a condition of several flags */
    double float_mixed_interval; /* of additions and multiplications in turn */

    struct zs_port_timing {
        double load_interval, store_interval;
    } ports[ZS_VECTOR_WIDTHS]; /* ZS_SCALAR is for the general registers */
    double indexed_load_latency, vector_load_latency;
    /* From a store's data to the result of a load of it. */
    double forward_same, forward_stack, forward_other, forward_narrow, forward_vector,
        forward_blocked;
    double store_bypass; /* 1 if a load may pass an earlier store whose address is not yet known */
    double string_start, string_line;
    double string_varied; /* the start, when the length is not that of the last time */

    double mispredict, taken_interval, call_interval, indirect_interval;
    double target_history; /* 1 if where indirect branches went helps to predict the next */
    double skip_interval;  /* between short jumps forwards, two of which some cores take at once */
    /* The length of a random pattern that repeats, half of which is learnt. */
    double direction_pattern, target_pattern;
    double branch_history, branch_targets, target_miss;
    double op_cache, decode_interval, long_decode_interval, code_cache_bytes;

    struct zs_level_timing {
        double bytes, latency;
        double read_line, write_line, code_line; /* per cache line, in sequence */
        double stream_line;                      /* the same for reading one stream alone */
        double overlap, write_overlap;           /* misses that can be under way at once */
        double set_interval[2]; /* between misses in one set of the first level: reads, writes */
    } levels[ZS_LEVELS];
    /* Where others share the last cache, a line survives there only so long. Streams come back to
     * theirs sooner than a chase does, so for them it is larger. */
    double l3_stream_bytes;
    double memory_best_line; /* `read_line` in the fastest of several laps, for a roof */
    double tlb1_entries, tlb1_miss, tlb2_entries, tlb2_miss;
    double walk_interval;   /* between page walks that do not wait for each other */
    double handoff;         /* of a line, from another core; 0 if it could not be timed */
    double prefetch_stride; /* the longest that a prefetcher follows */
};

/* Noise only ever makes a core look slower, which says what quantile of its trials to believe. */
enum zs_estimate {
    ZS_TAKE_LOW,
    ZS_TAKE_MEDIAN,
    ZS_TAKE_HIGH,
    ZS_TAKE_LAST, /* each pass already takes in those before it */
};

struct zs_parameter {
    const char *name, *unit;
    size_t offset; /* in struct zs_machine */
    double least, most;
    enum zs_estimate estimate;
    bool of_class;
    /* For one that the files of an earlier release lack: its value, from the figures they have. */
    double (*assume)(const struct zs_machine *machine);
};

/* Those that the model uses, the classes last. */
const struct zs_parameter *zs_machine_parameters(size_t *count);
double zs_machine_get(const struct zs_machine *machine, const struct zs_parameter *parameter);
void zs_machine_set(struct zs_machine *machine, const struct zs_parameter *parameter, double value);

/* `handoff`, or what is usual for such a core. */
double zs_machine_handoff(const struct zs_machine *machine);

/* So many to a cycle: what was measured is that whole number, plus the probe's own loop. */
double zs_whole_interval(double interval);
/* How many times as long as on 128 bits arithmetic of that width keeps its unit. */
double zs_machine_widening(const struct zs_machine *machine, enum zs_vector_width width);

/* ZS_ERR_NOT_FOUND if there is no file, ZS_ERR_FORMAT if it is damaged or of another version. */
int zs_machine_load(const char *path, struct zs_machine *machine, struct zs_error *error);
/* Makes the folders that lead to it, and replaces the file in one step. */
int zs_machine_save(const char *path, const struct zs_machine *machine, struct zs_error *error);

#endif
