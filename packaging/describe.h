/* Manual pages and shell completion, written at build time from the commands' descriptions. */
#ifndef ZS_PACKAGING_DESCRIBE_H
#define ZS_PACKAGING_DESCRIBE_H

#include "cli/help.h"

void write_overview_page(FILE *file);
void write_command_page(FILE *file, const struct zs_command *command);
void write_bash_completion(FILE *file);
void write_zsh_completion(FILE *file);

#endif
