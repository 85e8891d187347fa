/* The one test that times the real machine. Its ranges take in every x86-64 core since 2011, and a
 * busy one: they catch a probe that measures the wrong thing, and say nothing of speed. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "core.h"
#include "model/calibrate.h"

static void assert_plausible(const struct zs_machine *machine)
{
    const double kib = 1024, mib = kib * kib;
    const struct zs_class_timing *classes = machine->classes;
    const struct zs_level_timing *levels = machine->levels;
#define RANGE(figure, least, most)                                                                 \
    {                                                                                              \
#figure, figure, least, most                                                               \
    }
    const struct {
        const char *name;
        double value, least, most;
    } ranges[] = {
        RANGE(machine->clock_ghz, 0.5, 7),
        RANGE(machine->width, 2, 12),
        RANGE(machine->reorder_buffer, 32, 1000),
        RANGE(machine->store_queue, 12, 250),
        RANGE(machine->mispredict, 6, 50),
        RANGE(machine->taken_interval, 0.3, 4),
        RANGE(classes[ZS_CLASS_ALU].latency, 0.8, 1.3),
        RANGE(classes[ZS_CLASS_ALU].interval, 0.1, 1),
        RANGE(classes[ZS_CLASS_MULTIPLY].latency, 2.5, 7),
        RANGE(classes[ZS_CLASS_FLOAT_ADD].latency, 1.5, 7),
        RANGE(classes[ZS_CLASS_FLOAT_MULTIPLY].interval, 0.2, 2.5),
        RANGE(classes[ZS_CLASS_DOUBLE_DIVIDE].latency, 8, 45),
        RANGE(machine->float_mixed_interval, 0.15, 2),
        RANGE(machine->interval_256, 1, 2.6),
        RANGE(machine->interval_512, 1, 5.2),
        RANGE(machine->ports[ZS_SCALAR].load_interval, 0.15, 1.5),
        RANGE(machine->ports[ZS_BITS_512].store_interval, 0.3, 12),
        RANGE(levels[ZS_L1].latency, 2.5, 7),
        RANGE(levels[ZS_L1].bytes, 12 * kib, 128 * kib),
        RANGE(levels[ZS_L2].latency, 8, 40),
        RANGE(levels[ZS_L2].bytes, 96 * kib, 8 * mib),
        RANGE(levels[ZS_L2].read_line, 0.5, 12),
        RANGE(levels[ZS_L3].latency, levels[ZS_L2].latency, levels[ZS_DRAM].latency),
        RANGE(levels[ZS_DRAM].latency, 80, 2500),
        RANGE(levels[ZS_DRAM].read_line, levels[ZS_L2].read_line, 150),
    };
    for (size_t i = 0; i < ZS_COUNT(ranges); i++)
        if (!(ranges[i].value >= ranges[i].least && ranges[i].value <= ranges[i].most))
            fail_msg("%s is %g, not from %g to %g", ranges[i].name, ranges[i].value,
                     ranges[i].least, ranges[i].most);
}

static void a_damaged_cache_is_measured_again_and_then_kept(void **state)
{
    (void)state;
    char folder[] = "/tmp/zenscope-test-XXXXXX", path[PATH_MAX];
    assert_non_null(mkdtemp(folder));
    setenv("XDG_CACHE_HOME", folder, 1);
    unsetenv("ZENSCOPE_CALIBRATION");
    zs_calibration_cache_path(path);
    assert_memory_equal(path, folder, strlen(folder));

    struct zs_error error;
    struct zs_calibration first, second;
    struct zs_machine machine = made_up_core();
    assert_ok(zs_machine_save(path, &machine, &error));
    assert_int_equal(truncate(path, 100), 0);

    assert_ok(zs_calibration_get(&first, false, (struct zs_progress){0}, &error));
    assert_true(first.measured);
    assert_contains(first.damaged.message, "damaged");
    assert_int_equal(first.unsaved.status, ZS_OK);
    assert_plausible(&first.machine);

    assert_ok(zs_calibration_get(&second, false, (struct zs_progress){0}, &error));
    assert_false(second.measured);
    assert_memory_equal(&first.machine, &second.machine, sizeof machine);

    assert_int_equal(unlink(path), 0);
    *strrchr(path, '/') = '\0';
    assert_int_equal(rmdir(path), 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_damaged_cache_is_measured_again_and_then_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
