/* The known answer that `doctor --self-test` holds each tracing lane to. */
#ifndef ZS_CLI_SELF_TEST_H
#define ZS_CLI_SELF_TEST_H

#include <zenscope/trace.h>

/* Traces a routine whose path follows from its argument. `detail` says what was seen. */
int zs_self_test_tracing(enum zs_backend backend, char *detail, size_t size,
                         struct zs_error *error);

#endif
