/* Calibration of the front end: prediction, the op cache, decoding and fetching. */
#include <math.h>
#include <unistd.h>

#include "base/random.h"
#include "base/util.h"
#include "model/probes.h"

enum {
    COIN_ROUNDS = 32,
    COIN_WORDS = COIN_ROUNDS * 2 * ZS_PROBE_TRIALS + 1,
    PATTERN_WORDS = 4096,
    PATTERN_LAPS = 24,
    SHORTEST_PATTERN = 2 * ZS_PROBE_ROUND,
    MOST_DIRECTIONS = 131072, /* 48 to a word */
    MOST_TARGETS = 16384,     /* 8 to a word */
    FEW_JUMPS = 64,
    MANY_JUMPS = 32768,
    FEW_OPS = 512,
    MANY_OPS = 16384,
    LONGEST_HISTORY = 256,
    TRIP_ROUNDS = 200,
    USUAL_CODE_CACHE = 32768,
};

/* Per branch, over random bits of which those outside `mask` are cleared or those in `set` set. */
static double time_coin(uint64_t mask, uint64_t set)
{
    uint64_t words[COIN_WORDS], seed = zs_now_ns();
    for (size_t i = 0; i < COIN_WORDS; i++)
        words[i] = (zs_random(&seed) & mask) | set;
    uint64_t *cursor = words;
    return zs_probe_time(zs_probe_coin, COIN_ROUNDS, &cursor) / ZS_PROBE_ROUND;
}

static double time_mispredict(void)
{
    double predictable = (time_coin(0, 0) + time_coin(0, UINT64_MAX)) / 2;
    /* Half of all tosses are guessed right. */
    return 2 * (time_coin(UINT64_MAX, 0) - predictable);
}

/* Per branch, once the same `length` of them have run a few times. */
static double time_pattern(zs_probe *probe, const uint64_t *words, size_t length, int laps)
{
    size_t rounds = length / ZS_PROBE_ROUND;
    for (int lap = 0; lap < laps; lap++)
        probe(rounds, &(const uint64_t *){words});
    return zs_probe_once(probe, rounds, &(const uint64_t *){words}) / ZS_PROBE_ROUND;
}

/* The length of a random pattern at which its branches take half as much extra as unseen ones. */
static double learnt_pattern(zs_probe *probe, size_t longest)
{
    uint64_t words[PATTERN_WORDS], seed = zs_now_ns();
    for (size_t i = 0; i < PATTERN_WORDS; i++)
        words[i] = zs_random(&seed);
    double unseen = time_pattern(probe, words, longest / 4, 0);
    double halfway = (time_pattern(probe, words, SHORTEST_PATTERN, PATTERN_LAPS) + unseen) / 2;
    size_t learnt = SHORTEST_PATTERN, too_long = longest;
    while (too_long - learnt > learnt / 4) {
        size_t length = (size_t)sqrt((double)(learnt * too_long));
        if (time_pattern(probe, words, length, PATTERN_LAPS) < halfway)
            learnt = length;
        else
            too_long = length;
    }
    return (double)(learnt + too_long) / 2;
}

static double time_copies(const uint8_t *piece, size_t count, void *scratch)
{
    return zs_probe_loop(&(struct zs_stretch){piece, count}, 1, scratch) / (double)count;
}

/* The most copies of `piece`, between `fits` and `too_many`, that take under `limit` cycles each.
 */
static size_t capacity(const uint8_t *piece, size_t fits, size_t too_many, double limit,
                       void *scratch)
{
    while (too_many - fits > fits / 8) {
        size_t count = (size_t)sqrt((double)(fits * too_many));
        if (time_copies(piece, count, scratch) < limit)
            fits = count;
        else
            too_many = count;
    }
    return fits;
}

/* The longest loop whose end is predicted shows how many taken branches the predictor remembers. */
static double history_length(const struct zs_machine *machine)
{
    double trip = round(machine->classes[ZS_CLASS_MULTIPLY].latency) + 1;
    uint64_t seen = 4, forgotten = LONGEST_HISTORY;
    while (forgotten - seen > 1 + seen / 8) {
        uint64_t trips = (uint64_t)lround(sqrt((double)(seen * forgotten)));
        double cycles = zs_probe_time(zs_probe_trips, TRIP_ROUNDS, &trips);
        if (cycles - (double)trips * trip < machine->mispredict / 2)
            seen = trips;
        else
            forgotten = trips;
    }
    return (double)seen;
}

static void time_branches(struct zs_machine *machine, void *scratch)
{
    machine->mispredict = time_mispredict();
    machine->taken_interval =
        fmin(zs_probe_each(zs_probe_taken, scratch), zs_probe_each(zs_probe_padded_taken, scratch));
    machine->call_interval = zs_probe_each(zs_probe_call, scratch) / 2;
    machine->indirect_interval =
        zs_probe_each(zs_probe_indirect, scratch) - machine->taken_interval;
    machine->target_history =
        zs_probe_each(zs_probe_shared_indirect, scratch) <
        machine->indirect_interval + 2 * machine->taken_interval + machine->mispredict / 4;
    machine->branch_history = history_length(machine);
    machine->direction_pattern = learnt_pattern(zs_probe_coin, MOST_DIRECTIONS);
    machine->target_pattern = learnt_pattern(zs_probe_die, MOST_TARGETS);

    double known = time_copies(zs_piece_jump, FEW_JUMPS, scratch);
    machine->skip_interval = known;
    machine->target_miss = time_copies(zs_piece_jump, MANY_JUMPS, scratch);
    machine->branch_targets = (double)capacity(zs_piece_jump, FEW_JUMPS, MANY_JUMPS,
                                               (known + machine->target_miss) / 2, scratch);
}

static double time_code_line(double bytes, void *scratch)
{
    double length = zs_piece_long_nop[0];
    return time_copies(zs_piece_long_nop, (size_t)(bytes / length), scratch) * ZS_LINE_BYTES /
           length;
}

static void time_fetch(struct zs_machine *machine, void *scratch)
{
    double cached = time_copies(zs_piece_nop, FEW_OPS, scratch);
    machine->decode_interval = time_copies(zs_piece_nop, MANY_OPS, scratch);
    machine->long_decode_interval = time_copies(zs_piece_long_move, MANY_OPS, scratch);
    machine->op_cache = (double)capacity(zs_piece_nop, FEW_OPS, MANY_OPS,
                                         (cached + machine->decode_interval) / 2, scratch);

    /* The op cache hides the edge of this cache from timing, and it is never shared with guests. */
    long reported = sysconf(_SC_LEVEL1_ICACHE_SIZE);
    machine->code_cache_bytes = reported > 0 ? (double)reported : USUAL_CODE_CACHE;

    struct zs_level_timing *levels = machine->levels;
    levels[ZS_L2].code_line = time_code_line(4 * machine->code_cache_bytes, scratch);
    levels[ZS_L3].code_line = time_code_line(3 * levels[ZS_L2].bytes, scratch);
}

void zs_calibrate_frontend(struct zs_machine *machine, void *scratch)
{
    time_branches(machine, scratch);
    time_fetch(machine, scratch);
}
