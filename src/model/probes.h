/* Timing small pieces of machine code in core cycles, on a machine that may be busy. */
#ifndef ZS_MODEL_PROBES_H
#define ZS_MODEL_PROBES_H

#include <stdint.h>

#include "model/curves.h"
#include "model/pin.h"

/* A probe of probes.S does this many of what it measures in each round. */
#define ZS_PROBE_ROUND 96

/* Unless stated, `data` is ZS_PROBE_SCRATCH zeroed bytes, aligned to a page. */
typedef void zs_probe(uint64_t rounds, void *data);
#define ZS_PROBE_SCRATCH 16384

#define X(constant, name, sample) zs_probe zs_probe_##name##_latency, zs_probe_##name##_interval;
ZS_CLASSES(X)
#undef X
zs_probe zs_probe_wide_256_interval, zs_probe_wide_512_interval, zs_probe_width;
zs_probe zs_probe_float_mixed, zs_probe_add_then_multiply, zs_probe_joined_select;
zs_probe zs_probe_load, zs_probe_load_128, zs_probe_load_256, zs_probe_load_512;
zs_probe zs_probe_store, zs_probe_store_128, zs_probe_store_256, zs_probe_store_512;
zs_probe zs_probe_indexed_load, zs_probe_vector_load_latency;
zs_probe zs_probe_forward_same, zs_probe_forward_stack, zs_probe_forward_other;
zs_probe zs_probe_forward_narrow, zs_probe_forward_vector, zs_probe_forward_blocked,
    zs_probe_bypass;
zs_probe zs_probe_short_string, zs_probe_long_string, zs_probe_varied_string;
zs_probe zs_probe_taken, zs_probe_padded_taken, zs_probe_call, zs_probe_indirect,
    zs_probe_shared_indirect;
zs_probe zs_probe_trips; /* a round is a loop of `*data` multiplications and subtractions */

/* For these, `data` is the address of a pointer, which they move on. */
zs_probe zs_probe_coin;    /* branches on 48 bits of each word, and reads one word ahead */
zs_probe zs_probe_die;     /* jumps through a register, by each byte */
zs_probe zs_probe_chase;   /* follows it */
zs_probe zs_probe_scatter; /* loads from each address of a list */
zs_probe zs_probe_scatter_write;
zs_probe zs_probe_stream; /* reads cache lines in sequence */

/* These pass over cache lines, in two streams. `data` is the address of a pointer for each. */
zs_probe zs_probe_read, zs_probe_write;

/* Position-independent code: a size byte, then that many bytes. */
extern const uint8_t zs_piece_enter[], zs_piece_repeat[];
extern const uint8_t zs_piece_nop[], zs_piece_long_nop[], zs_piece_long_move[], zs_piece_jump[];
extern const uint8_t zs_piece_slow_first[], zs_piece_slow_second[];
extern const uint8_t zs_piece_fill_nop[], zs_piece_fill_integer[], zs_piece_fill_vector[];
extern const uint8_t zs_piece_fill_load[], zs_piece_fill_store[];
extern const uint8_t zs_piece_wait_integer_first[], zs_piece_wait_integer_second[];
extern const uint8_t zs_piece_wait_vector_first[], zs_piece_wait_vector_second[];

/* Of the CPU that this runs on. */
enum zs_vector_width zs_widest_vector(void);

/* The core's clock just now, in GHz, from the fastest of `trials` chains of additions. */
double zs_probe_clock(unsigned trials);
/* The cycles that a program gets for each nanosecond of CPU time, which is a little less. */
double zs_probe_mean_clock(void);
/* The CPU time of the calling thread. */
double zs_thread_seconds(void);

/* Ops per cycle that this thread gets just now. It is far less while a sibling thread is busy. */
double zs_probe_dispatch(void);
/* Whether `rate`, of zs_probe_dispatch(), is that of a thread that has its core to itself. */
static inline bool zs_dispatch_is_alone(double rate, double sustained_width)
{
    return rate >= 0.92 * sustained_width;
}

/* Cycles per round, in the fastest of ZS_PROBE_TRIALS trials of `rounds` rounds each. */
#define ZS_PROBE_TRIALS 4
double zs_probe_time(zs_probe *probe, uint64_t rounds, void *data);
double zs_probe_once(zs_probe *probe, uint64_t rounds, void *data);
/* Cycles for each thing that a probe of probes.S measures, over trials of a suitable length. */
double zs_probe_each(zs_probe *probe, void *data);
/* The same for wide vectors, which some cores run several times slower for their first 0.1 ms. */
double zs_probe_each_wide(zs_probe *probe, void *data);

struct zs_stretch {
    const uint8_t *piece;
    size_t count;
};

/* Cycles per pass of a loop made of the stretches. NAN if memory cannot be made executable. */
double zs_probe_loop(const struct zs_stretch *stretches, size_t count, void *data);

/* One pass of each part of calibration. It fills its own members of `machine`. */
void zs_calibrate_core(struct zs_machine *machine, void *scratch);
/* Needs the figures of the core. */
void zs_calibrate_frontend(struct zs_machine *machine, void *scratch);

/* Returns the cycles, or 0 if no second core could be had. */
double zs_calibrate_handoff(const struct zs_pin *pin);

#define ZS_MEMORY_PASSES 9

/* The time of a load at each size, in each pass so far. Starts zeroed. */
struct zs_memory_history {
    size_t passes;
    double packed[ZS_CURVE_POINTS][ZS_MEMORY_PASSES], spread[ZS_CURVE_POINTS][ZS_MEMORY_PASSES];
};

int zs_calibrate_memory(struct zs_machine *machine, struct zs_memory_history *history,
                        struct zs_error *error);

#endif
