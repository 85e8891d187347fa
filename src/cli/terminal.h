/* What the command says on standard error: errors, warnings and progress. */
#ifndef ZS_CLI_TERMINAL_H
#define ZS_CLI_TERMINAL_H

#include <stdio.h>

#include "base/error.h"
#include "trace/types.h"

/* Whether `file` is a terminal that can take colour, and NO_COLOR does not forbid it. */
bool zs_terminal_has_colour(FILE *file);

/* Each prints one line that starts with "zenscope: ", with the user's bytes escaped. */
void zs_terminal_say(const char *format, ...) ZS_PRINTF(1);
void zs_terminal_error(const struct zs_error *error);

/* A line such as "replaying: 42%", or "tracing: 1.2 G instructions" when the total is unknown. It
 * appears only on a terminal and after half a second. Updates are cheap and may come from any
 * thread. There is one such line; any other output through the frame wipes it. */
struct zs_progress zs_terminal_progress(const char *activity, const char *unit);
void zs_terminal_progress_end(void);

#endif
