/* How far one setting of the levers reaches on a loop with a direct jump, on a simulated machine.
 *
 *     lbr-reach MACHINE LANE DATA_SIZE PERIOD FILTER
 *
 * Prints the instructions of the longest run that comes back complete for nine seeds in ten; then,
 * for a run of 1,000 trips, how many a trace keeps on average and why the last is truncated. */
#include <inttypes.h>
#include <stdio.h>

#include "check.h"
#include "lbr/capture.h"
#include "sim/sim.h"

enum { PER_TRIP = 4, LONG_RUN = 1000, SEEDS = 20 };

/* Makes the execution of `trips` trips from that of two, since stepping is slow. */
static void stretch(struct program *program, const struct retired *two_trips, uint64_t trips)
{
    const struct retired *first = two_trips + 1, *last = first + PER_TRIP;
    program->execution.count = 0;
    assert_true(zs_vec_push(&program->execution, two_trips[0]));
    for (uint64_t i = 0; i < (trips - 1) * PER_TRIP; i++)
        assert_true(zs_vec_push(&program->execution, first[i % PER_TRIP]));
    for (size_t i = 0; i <= PER_TRIP; i++)
        assert_true(zs_vec_push(&program->execution, last[i]));
}

struct trial {
    const char *machine;
    struct zs_lbr_options options;
    struct program program;
    struct retired two_trips[2 * PER_TRIP + 2];
    struct capture capture;
    uint64_t kept; /* over all seeds */
};

static bool is_complete(struct trial *trial, uint64_t trips)
{
    unsigned complete = 0;
    trial->kept = 0;
    stretch(&trial->program, trial->two_trips, trips);
    for (int seed = 0; seed < SEEDS; seed++) {
        char machine[256];
        snprintf(machine, sizeof machine, "%s,seed=%d", trial->machine, seed);
        sim_boot(machine);
        capture_free(&trial->capture);
        capture_replayed(&trial->program, trial->options, 0, &trial->capture);
        assert_true(capture_is_true(&trial->capture, &trial->program, 1));
        complete += !trial->capture.truncated;
        trial->kept += trial->capture.instructions;
    }
    return complete >= SEEDS * 9 / 10;
}

int main(int argc, char **argv)
{
    if (argc != 6)
        return 2;
    struct trial trial = {.machine = argv[1],
                          .options = {.data_size = strtoull(argv[3], NULL, 0),
                                      .period = strtoull(argv[4], NULL, 0),
                                      .branch_filter = argv[5][0] == '1'}};
    for (enum zs_lbr_lane lane = ZS_LBR_SAMPLED; lane <= ZS_LBR_MSR; lane++)
        if (strcmp(argv[2], zs_lbr_lane_name(lane)) == 0)
            trial.options.lane = lane;
    program_jump_loop(&trial.program);
    program_record(&trial.program, 2);
    memcpy(trial.two_trips, trial.program.execution.items, sizeof trial.two_trips);

    uint64_t fits = 0, fails = 1;
    for (; fails < LONG_RUN && is_complete(&trial, fails); fails *= 2)
        fits = fails;
    while (fails - fits > 1) {
        uint64_t middle = (fits + fails) / 2;
        *(is_complete(&trial, middle) ? &fits : &fails) = middle;
    }
    is_complete(&trial, LONG_RUN);
    printf("%" PRIu64 " %" PRIu64 " %.*s\n", fits ? fits * PER_TRIP + 2 : 0, trial.kept / SEEDS,
           (int)strcspn(trial.capture.reasons, ":"), trial.capture.reasons);
    capture_free(&trial.capture);
    program_free(&trial.program);
    return 0;
}
