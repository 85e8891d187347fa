/* Calibration of how long a cache line takes to pass from one core to another. */
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/util.h"
#include "model/probes.h"
#include "model/statistics.h"

enum {
    RALLIES = 200,
    /* Each side reads the other's write, and then takes the line again to write. */
    HANDOFFS_IN_RALLY = 4,
    SPINS_BETWEEN_CLOCKS = 4096,
};
#define PATIENCE_NS UINT64_C(30000000)

enum turn { OURS, THEIRS, OVER };

static void *answer(void *context)
{
    atomic_int *turn = context;
    for (int seen; (seen = atomic_load(turn)) != OVER;)
        if (seen == THEIRS)
            atomic_compare_exchange_strong(turn, &seen, OURS);
    return NULL;
}

static bool rally(atomic_int *turn, uint64_t deadline)
{
    atomic_store(turn, THEIRS);
    for (unsigned spins = 1; atomic_load(turn) != OURS; spins++)
        if (spins % SPINS_BETWEEN_CLOCKS == 0 && zs_now_ns() > deadline)
            return false;
    return true;
}

/* Returns 0 if the other thread got no core of its own in time. */
static double time_rallies(atomic_int *turn)
{
    double times[RALLIES];
    uint64_t deadline = zs_now_ns() + PATIENCE_NS;
    for (size_t i = 0; i < RALLIES; i++) {
        uint64_t start = zs_now_ns();
        if (!rally(turn, deadline))
            return 0;
        times[i] = (double)(zs_now_ns() - start);
    }
    return zs_quantile(times, RALLIES, 0.5) * zs_probe_clock(ZS_PROBE_TRIALS) / HANDOFFS_IN_RALLY;
}

double zs_calibrate_handoff(const struct zs_pin *pin)
{
    if (pin->cpu < 0 || CPU_COUNT(&pin->allowed) < 2)
        return 0;
    cpu_set_t others = pin->allowed;
    CPU_CLR((size_t)pin->cpu, &others);
    alignas(ZS_LINE_BYTES) atomic_int turn[ZS_LINE_BYTES / sizeof(int)] = {OURS};
    pthread_attr_t attributes;
    pthread_t other;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof others, &others);
    bool started = pthread_create(&other, &attributes, answer, turn) == 0;
    pthread_attr_destroy(&attributes);
    if (!started)
        return 0;
    double cycles = time_rallies(turn);
    atomic_store(turn, OVER);
    pthread_join(other, NULL);
    return cycles;
}
