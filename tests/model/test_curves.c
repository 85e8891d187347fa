#include "core.h"
#include "model/curves.h"

/* A random load from `count` things finds `room` of them near. */
static double missed(double room, double count)
{
    return fmax(1 - room / count, 0);
}

/* A cycle that outgrows a cache misses it every time; a TLB sees its pages in random order. */
static struct zs_curve curve_of(const struct zs_machine *machine, bool spread)
{
    struct zs_curve curve = {.count = spread ? 21 : ZS_CURVE_POINTS};
    for (size_t i = 0; i < curve.count; i++) {
        double lines = ldexp((spread ? 8 : 128) * (i % 2 ? 1.5 : 1), (int)i / 2);
        int level = ZS_L1;
        while (level < ZS_DRAM && lines * 64 > machine->levels[level].bytes)
            level++;
        double first =
            spread ? lines > machine->tlb1_entries : missed(machine->tlb1_entries, lines / 64);
        double second =
            spread ? lines > machine->tlb2_entries : missed(machine->tlb2_entries, lines / 64);
        curve.size[i] = lines;
        curve.cycles[i] = machine->levels[level].latency + first * machine->tlb1_miss +
                          second * (machine->tlb2_miss - machine->tlb1_miss);
    }
    return curve;
}

static void a_known_machine_is_read_back(void **state)
{
    (void)state;
    const double sizes[][3] = {{32, 512, 4096}, {48, 2048, 32768}, {32, 256, 8192}};
    for (size_t i = 0; i < 3; i++) {
        struct zs_machine real = made_up_core(), found = {0};
        for (int level = ZS_L1; level < ZS_DRAM; level++)
            real.levels[level].bytes = sizes[i][level] * 1024;
        struct zs_curve packed = curve_of(&real, false);
        packed.cycles[2] *= 3; /* one disturbed point */
        zs_curves_interpret(packed, curve_of(&real, true), &found);
        /* An edge is known only to lie between two points. */
        assert_near(found.levels[ZS_L1].bytes, real.levels[ZS_L1].bytes, 0);
        assert_near(found.levels[ZS_L2].bytes, real.levels[ZS_L2].bytes, 30);
        assert_near(found.levels[ZS_L3].bytes, real.levels[ZS_L3].bytes, 30);
        assert_near(found.tlb1_entries, real.tlb1_entries, 30);
        assert_near(found.tlb2_entries, real.tlb2_entries, 30);
        assert_near(found.tlb2_miss, real.tlb2_miss, 10);
        for (int level = ZS_L1; level < ZS_LEVELS; level++)
            assert_near(found.levels[level].latency, real.levels[level].latency, 10);
    }
}

/* The sizes found decide how much memory later probes pass over. */
static void wild_timings_give_bounded_sizes(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct zs_machine real = made_up_core(), found = {0};
    for (int trial = 0; trial < 5000; trial++) {
        struct zs_curve curves[] = {curve_of(&real, false), curve_of(&real, true)};
        for (int spikes = 0; spikes < 8; spikes++) {
            struct zs_curve *curve = &curves[spikes % 2];
            curve->cycles[zs_random(&seed) % curve->count] *= (double)(1 + zs_random(&seed) % 50);
        }
        zs_curves_interpret(curves[0], curves[1], &found);
        assert_true(found.levels[ZS_L1].bytes <= 1 << 18 && found.levels[ZS_L2].bytes <= 1 << 24);
        for (int level = ZS_L1; level < ZS_LEVELS; level++)
            assert_true(found.levels[level].latency >= 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_known_machine_is_read_back),
        cmocka_unit_test(wild_timings_give_bounded_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
