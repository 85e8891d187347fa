/* cmocka, with the headers that it needs first and the assertions that every area shares. */
#ifndef ZS_TESTS_CHECK_H
#define ZS_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/random.h"

/* `call` must pass the address of a struct zs_error named `error`. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != ZS_OK)                                                                       \
            fail_msg("%s: %s", #call, error.message);                                              \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr((text), (part)))                                                               \
            fail_msg("\"%s\" lacks \"%s\"", (text), (part));                                       \
    } while (0)

/* scripts/run-tests lists these lines after the run. */
#define skip_because(reason)                                                                       \
    do {                                                                                           \
        print_message("%s ... skipped '%s'\n", __func__, (reason));                                \
        skip();                                                                                    \
    } while (0)

#endif
