/* How far one setting of the levers reaches on a loop with a direct jump, on a simulated machine.
 *
 *     lbr-reach MACHINE LANE DATA_SIZE PERIOD FILTER
 *
 * Prints the instructions of the longest run that comes back complete; then, for a run twice as
 * long, how many the trace keeps and why it is truncated. */
#include <inttypes.h>
#include <stdio.h>

#include "check.h"
#include "lbr/capture.h"
#include "sim/sim.h"

enum { PER_TRIP = 4, MOST_TRIPS = 1 << 20 };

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
};

static bool is_complete(struct trial *trial, uint64_t trips)
{
    capture_free(&trial->capture);
    stretch(&trial->program, trial->two_trips, trips);
    sim_boot(trial->machine);
    capture_replayed(&trial->program, trial->options, 0, &trial->capture);
    assert_true(capture_is_true(&trial->capture, &trial->program, 1));
    return !trial->capture.truncated;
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
    for (; fails < MOST_TRIPS && is_complete(&trial, fails); fails *= 2)
        fits = fails;
    while (fails - fits > 1) {
        uint64_t middle = (fits + fails) / 2;
        *(is_complete(&trial, middle) ? &fits : &fails) = middle;
    }
    is_complete(&trial, 2 * fails);
    printf("%" PRIu64 " %" PRIu64 " %.*s\n", fits ? fits * PER_TRIP + 2 : 0,
           trial.capture.instructions, (int)strcspn(trial.capture.reasons, ":"),
           trial.capture.reasons);
    capture_free(&trial.capture);
    program_free(&trial.program);
    return 0;
}
