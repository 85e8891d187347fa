/* Running one command: its options, its outputs, its error and its exit status. */
#ifndef ZS_CLI_FRAME_H
#define ZS_CLI_FRAME_H

#include "cli/command.h"

/* `argv` starts with the command's name. Returns the exit status. */
int zs_frame_run(const struct zs_command *command, int argc, char **argv);

/* The exit status after printing help or the version on standard output. */
int zs_frame_finish_stdout(void);

#endif
