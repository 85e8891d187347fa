/* The one test that times the real machine. It asserts nothing about how fast that is. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core.h"
#include "model/calibrate.h"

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
    assert_true(first.machine.classes[ZS_CLASS_DOUBLE_DIVIDE].interval > 0);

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
