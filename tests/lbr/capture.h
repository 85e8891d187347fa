/* Captures a program through the whole backend, reads the trace back, and judges it. */
#ifndef ZS_TESTS_LBR_CAPTURE_H
#define ZS_TESTS_LBR_CAPTURE_H

#include "lbr/lbr.h"
#include "lbr/program.h"

#define GAP 0

struct capture {
    ZS_VEC(uint64_t) addresses; /* with GAP for each gap */
    uint64_t instructions, calls;
    bool truncated;
    char backend[16];
    char reasons[2048]; /* "word: text\n" for each */
};

/* Ends the capture that `lbr` holds. */
void capture_collect(struct zs_lbr *lbr, struct capture *capture);
/* On the machine last booted. The first runs the program, and the second replays its recording:
 * once through zs_lbr_call() if `calls` is 0, and else that often between start and stop. */
void capture_live(const struct program *program, struct zs_lbr_options options,
                  struct capture *capture);
void capture_replayed(const struct program *program, struct zs_lbr_options options, size_t calls,
                      struct capture *capture);
void capture_free(struct capture *capture);

/* Whether it lists exactly what the recording holds of the region, `calls` times over, or else is
 * truncated and every stretch between its gaps ran, in that order. */
bool capture_is_true(const struct capture *capture, const struct program *program, size_t calls);

#endif
