/* Exact traces from AMD's branch stack, with the code running in place.
 *
 * A badly set lever costs completeness, never correctness: a stretch of the run is written only if
 * one path alone explains the evidence for it, and anything else becomes a gap and a truncation. */
#ifndef ZS_LBR_LBR_H
#define ZS_LBR_LBR_H

#include "engine/record.h"
#include "lbr/evidence.h"
#include "trace/builder.h"

enum zs_lbr_lane {
    ZS_LBR_AUTO,     /* as ZS_LBR_SNAPSHOT, but sampled if a period is given */
    ZS_LBR_SAMPLED,  /* windows from counter interrupts, and no snapshots */
    ZS_LBR_SNAPSHOT, /* a window at each exit and no interrupts; sampled if it cannot be armed */
    ZS_LBR_MSR,      /* one window, read from the registers */
};

#define ZS_LBR_DEFAULT_DATA_SIZE (UINT64_C(256) << 10)
#define ZS_LBR_MAX_DATA_SIZE (UINT64_C(1) << 30)

struct zs_lbr_options {
    enum zs_lbr_lane lane;
    uint64_t data_size; /* bytes of ring, rounded up to a power of two of pages; 0 is the default */
    uint64_t period;    /* taken branches per interrupt, clamped below the depth; 0 chooses */
    bool branch_filter; /* the hardware leaves out direct jumps, and the decoder follows them */
};

static inline bool zs_lbr_prefers_snapshot(const struct zs_lbr_options *options)
{
    return options->lane == ZS_LBR_SNAPSHOT || (options->lane == ZS_LBR_AUTO && !options->period);
}

/* "lbr", "lbr-snapshot" or "lbr-msr". */
const char *zs_lbr_lane_name(enum zs_lbr_lane lane);

/* ZS_OK, or the gate that refuses the lane and the smallest fix. Found by trying; writes no MSR. */
int zs_lbr_available(enum zs_lbr_lane lane, struct zs_error *error);

/* Traces the calling thread. One thread uses it at a time. */
struct zs_lbr;

/* Fails as zs_lbr_available() does, except that a refused snapshot leaves sampling. */
int zs_lbr_new(const struct zs_lbr_options *options, struct zs_lbr **lbr, struct zs_error *error);
/* Also ends a capture in progress, from any thread or in a forked child. Accepts NULL. */
void zs_lbr_delete(struct zs_lbr *lbr);

/* A capture is arm, then start and stop or else, if `for_call`, call; then collect or discard.
 * The trace lists the instructions in the range given, and no others. */
int zs_lbr_arm(struct zs_lbr *lbr, uint64_t base, uint64_t size, bool for_call,
               struct zs_error *error);
/* Every taken branch between these two uses up reach, so start last and stop first. Stopping is
 * harmless on another thread and in a forked child, where the capture comes back truncated. */
void zs_lbr_start(struct zs_lbr *lbr);
void zs_lbr_stop(struct zs_lbr *lbr);
/* Start, a call of `base`, and stop, with the fewest branches between them. */
long zs_lbr_call(struct zs_lbr *lbr, const long arguments[6]);

struct zs_lbr_output {
    struct zs_writer *writer; /* takes the reasons for truncation */
    struct zs_builder *builder;
    uint32_t thread;
    uint32_t (*module_of)(void *context, uint64_t address);
    void *context;
};

/* The lane that serves the capture. Known once it is armed. */
enum zs_lbr_lane zs_lbr_lane(const struct zs_lbr *lbr);
/* Rebuilds the path from the code as it is now, and writes it with its ENTER, LEAVE and GAP
 * markers. An incomplete capture is a truncated trace and no error. Ends the capture either way. */
int zs_lbr_collect(struct zs_lbr *lbr, const struct zs_lbr_output *output, struct zs_error *error);
void zs_lbr_discard(struct zs_lbr *lbr);

/* zs_record() for these lanes; `target->backend` is ignored. A lane that this machine does not
 * offer, and `memory`, are refused before anything runs. */
int zs_lbr_record(const struct zs_record_options *target, const struct zs_lbr_options *options,
                  struct zs_writer *writer, struct zs_record_result *result,
                  struct zs_error *error);

#endif
