/* A command's whole table of options, its own and the frame's, and parsing a command line by it. */
#ifndef ZS_CLI_OPTIONS_H
#define ZS_CLI_OPTIONS_H

#include "cli/command.h"

#define ZS_MAX_OPTIONS 48
#define ZS_MAX_FORMATS 24

/* It points into itself, so it is never copied. */
struct zs_options {
    const struct zs_command *command;
    struct zs_option table[ZS_MAX_OPTIONS + 1]; /* ended by {0} */

    const char *format_names[ZS_MAX_FORMATS + 1];
    enum zs_format formats[ZS_MAX_FORMATS];
    char output_help[128];

    /* What the frame's own options store. */
    int format;
    const char *output;
    uint64_t pid, duration_ns;
    bool help;

    bool has_target; /* the line names one or must; known even if it has a mistake */
};

void zs_options_init(struct zs_options *options, const struct zs_command *command);
void zs_options_free(struct zs_options *options);

/* `argv` starts with the command's name. Fills in the files, target and format of `call`. */
int zs_options_parse(struct zs_options *options, int argc, char **argv, struct zs_invocation *call,
                     struct zs_error *error);

/* "a, b or c", or nothing. */
void zs_option_list_choices(const struct zs_option *option, char *text, size_t size);
/* What help calls its argument, or NULL if it takes none. */
const char *zs_option_value_name(const struct zs_option *option);

#endif
