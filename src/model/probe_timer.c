#include <math.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "model/probes.h"
#include "model/statistics.h"

enum {
    /* Long beside a reading of the clock, and short beside the time between interrupts. */
    TRIAL_NS = 20000,
    WIDE_WARM_UP_NS = 1000000,
    CLOCK_ROUNDS = 400,
    MEAN_CLOCK_ROUNDS = 150000, /* long enough to take in a tick of the kernel */
    EMPTY_TRIALS = 4,
    DISPATCH_TRIALS = 16,
    DISPATCH_ROUNDS = 4000,
};

static double run_ns(zs_probe *probe, uint64_t rounds, void *data)
{
    uint64_t start = zs_now_ns();
    probe(rounds, data);
    return (double)(zs_now_ns() - start);
}

/* What timing costs by itself. Without a vdso clock it is a good part of a trial. */
static double empty_ns(void)
{
    double best = INFINITY;
    for (int i = 0; i < EMPTY_TRIALS; i++) {
        uint64_t start = zs_now_ns();
        best = fmin(best, (double)(zs_now_ns() - start));
    }
    return best;
}

double zs_probe_clock(unsigned trials)
{
    double best = INFINITY;
    for (unsigned i = 0; i < trials; i++)
        best = fmin(best, run_ns(zs_probe_alu_latency, CLOCK_ROUNDS, NULL));
    return CLOCK_ROUNDS * ZS_PROBE_ROUND / fmax(best - empty_ns(), 1);
}

double zs_thread_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return zs_seconds_of(time);
}

double zs_probe_mean_clock(void)
{
    double start = zs_thread_seconds();
    zs_probe_alu_latency(MEAN_CLOCK_ROUNDS, NULL);
    return MEAN_CLOCK_ROUNDS * ZS_PROBE_ROUND / (zs_thread_seconds() - start) / 1e9;
}

static double time_trials(zs_probe *probe, uint64_t rounds, void *data, int trials)
{
    double ghz = zs_probe_clock(1), best = INFINITY;
    for (int i = 0; i < trials; i++)
        best = fmin(best, run_ns(probe, rounds, data));
    ghz = fmax(ghz, zs_probe_clock(2));
    return fmax(best - empty_ns(), 1) * ghz / (double)rounds;
}

double zs_probe_time(zs_probe *probe, uint64_t rounds, void *data)
{
    return time_trials(probe, rounds, data, ZS_PROBE_TRIALS);
}

double zs_probe_once(zs_probe *probe, uint64_t rounds, void *data)
{
    return time_trials(probe, rounds, data, 1);
}

static double time_round(zs_probe *probe, void *data)
{
    probe(2, data);
    double round_ns = fmin(run_ns(probe, 1, data), run_ns(probe, 1, data));
    return zs_probe_time(probe, (uint64_t)(TRIAL_NS / fmax(round_ns - empty_ns(), 10)) + 1, data);
}

double zs_probe_each(zs_probe *probe, void *data)
{
    return time_round(probe, data) / ZS_PROBE_ROUND;
}

double zs_probe_each_wide(zs_probe *probe, void *data)
{
    for (uint64_t start = zs_now_ns(); zs_now_ns() - start < WIDE_WARM_UP_NS;)
        probe(CLOCK_ROUNDS, data);
    return zs_probe_each(probe, data);
}

double zs_probe_dispatch(void)
{
    alignas(ZS_LINE_BYTES) char scratch[ZS_PAGE_SIZE] = {0};
    double rates[DISPATCH_TRIALS];
    for (int i = 0; i < DISPATCH_TRIALS; i++)
        rates[i] = ZS_PROBE_ROUND / zs_probe_once(zs_probe_width, DISPATCH_ROUNDS, scratch);
    return zs_quantile(rates, DISPATCH_TRIALS, 0.25);
}

static uint8_t *append(uint8_t *at, const uint8_t *piece)
{
    return mempcpy(at, piece + 1, piece[0]);
}

double zs_probe_loop(const struct zs_stretch *stretches, size_t count, void *data)
{
    size_t size = (size_t)zs_piece_enter[0] + zs_piece_repeat[0];
    for (size_t i = 0; i < count; i++)
        size += stretches[i].piece[0] * stretches[i].count;
    uint8_t *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        return NAN;
    uint8_t *at = append(code, zs_piece_enter);
    for (size_t i = 0; i < count; i++)
        for (size_t n = 0; n < stretches[i].count; n++)
            at = append(at, stretches[i].piece);
    append(at, zs_piece_repeat);

    double cycles = NAN;
    if (mprotect(code, size, PROT_READ | PROT_EXEC) == 0)
        cycles = time_round((zs_probe *)code, data);
    munmap(code, size);
    return cycles;
}
