/* The made-up core of machine.json, whose round figures make every answer easy to work out. */
#ifndef ZS_TESTS_MODEL_CORE_H
#define ZS_TESTS_MODEL_CORE_H

#include <math.h>

#include "check.h"
#include "model/machine.h"

static inline struct zs_machine made_up_core(void)
{
    struct zs_machine machine;
    struct zs_error error;
    assert_ok(zs_machine_load(ZS_SOURCE_DIR "/tests/model/machine.json", &machine, &error));
    return machine;
}

#define assert_near(actual, expected, percent)                                                     \
    do {                                                                                           \
        double got = (actual), wanted = (expected);                                                \
        if (!(fabs(got - wanted) <= fabs(wanted) * (percent) / 100))                               \
            fail_msg("%s is %g, not %g", #actual, got, wanted);                                    \
    } while (0)

#endif
