/* What `doctor --self-test` asks of each tracing lane. */
#ifndef ZS_CLI_SELF_TEST_H
#define ZS_CLI_SELF_TEST_H

#include <zenscope/trace.h>

/* Fails for a wrong trace, but not for one that an LBR lane honestly truncates. `text` says what
 * was seen. */
int zs_self_test_tracing(enum zs_backend backend, char *text, size_t size, struct zs_error *error);

#endif
