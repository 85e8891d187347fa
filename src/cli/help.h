/* --help, for the program and for one command. */
#ifndef ZS_CLI_HELP_H
#define ZS_CLI_HELP_H

#include "cli/options.h"

#define ZS_TAGLINE "what ran, where it is hot, and why it is slow"
#define ZS_TARGET_HELP "TARGET is -- COMMAND [ARG...] or --pid PID [--duration SECONDS]."

/* A first session. Ended by {0}. */
extern const struct zs_example zs_first_steps[];

void zs_help_overview(FILE *file);
void zs_help_command(FILE *file, const struct zs_options *options);

/* The option's help, with its choices. */
void zs_help_describe(const struct zs_option *option, char *text, size_t size);

#endif
