/* What a command is. src/cli/cmd_NAME.c defines zs_command_NAME, and the build finds it there. Its
 * help, manual page and completion all come from that one description.
 *
 *     static struct { uint64_t top; } settings = {.top = 20};
 *     static const struct zs_option options[] = {
 *         {"top", .value = "N", .help = "show N rows (default 20)", .count = &settings.top}, {0}};
 *     static const struct zs_example examples[] = {{"zenscope hot a.trace", "What ran most."},
 * {0}}; static int run(struct zs_invocation *call, struct zs_error *error) { ... call->result ... }
 *     const struct zs_command zs_command_hot = {
 *         .name = "hot", .summary = "show the hottest functions", .usage = "[OPTION...] FILE",
 *         .min_files = 1, .max_files = 1, .options = options, .examples = examples, .run = run};
 *
 * The frame adds --help, --format, -o and the target's options; opens the outputs before `run`;
 * finishes and commits them if it succeeds; and otherwise discards them and prints its error. */
#ifndef ZS_CLI_COMMAND_H
#define ZS_CLI_COMMAND_H

#include <sys/types.h>

#include "base/vec.h"
#include "cli/output.h"
#include "report/render/result.h"

struct zs_option {
    const char *name;  /* without the dashes */
    char letter;       /* or 0 */
    const char *value; /* what help calls its argument; FILE and DIR complete as such */
    const char *help;  /* lower case, no full stop; the choices are added to it */

    /* Exactly one of these says what it takes and where that goes. */
    bool *flag;
    const char **text;
    struct zs_strings *texts; /* may be repeated; the frame frees the list */
    uint64_t *count;          /* 5000, 5,000, 5k, 2M, 1G, 1e9, 0x10; k is 1000 */
    uint64_t *size;           /* 4096, 64K, 1.5MiB; K is 1024 */
    uint64_t *time_ns;        /* 5ms, 200us: always with a unit; above zero */
    uint64_t *duration_ns;    /* 2, 0.5, 250ms, 3m; above zero */
    double *percent;          /* 5, 2.5%; not negative */
    double *real;
    int *choice; /* an index into `choices` */

    const char *const *choices; /* ended by NULL; with `text`, only offered for completion */
    uint64_t min, max;          /* of a count, size or percent; a max of 0 means none */
    bool *given;                /* may be NULL */
};

struct zs_example {
    const char *command, *purpose;
};

enum zs_target_rule {
    ZS_TARGET_NONE,
    ZS_TARGET_REQUIRED, /* -- COMMAND, or --pid with or without --duration */
    ZS_TARGET_OPTIONAL, /* with no target and no recording, it acts as a command that runs none */
    ZS_TARGET_COMMAND,  /* -- COMMAND only */
};

enum zs_exit {
    ZS_EXIT_FAILURE = 1,
    ZS_EXIT_USAGE = 2,
    ZS_EXIT_GATE = 3,
    ZS_EXIT_OWN_FAILURE = 125,
    ZS_EXIT_CANNOT_RUN = 126,
    ZS_EXIT_NO_PROGRAM = 127,
    ZS_EXIT_SIGNAL = 128,
};

struct zs_invocation {
    const char *line; /* as it was typed, from the name of the command on */
    char *const *files;
    size_t file_count;

    char *const *command; /* ended by NULL; or NULL */
    pid_t pid;            /* or 0 */
    uint64_t duration_ns; /* or 0 */

    enum zs_format format;
    const char *export;         /* with ZS_FORMAT_EXPORT, which of the command's; else NULL */
    const char *output;         /* -o, or NULL */
    struct zs_result *result;   /* ready for zs_result_begin() */
    struct zs_output recording; /* open, if the command makes one; it may commit this early */

    int exit_status; /* for `run` to set: ZS_EXIT_GATE, or zs_exit_status_of() the program */
};

#define ZS_FORMAT_BIT(format) (1u << (format))

struct zs_command {
    const char *name;
    const char *summary;               /* lower case, no full stop */
    const char *usage;                 /* what follows the name, one form a line */
    const char *description;           /* sentences; a newline starts a paragraph; may be NULL */
    const struct zs_option *options;   /* ended by {0}; may be NULL */
    const struct zs_example *examples; /* ended by {0} */

    enum zs_target_rule target;
    size_t min_files, max_files; /* operands of a command without a target; SIZE_MAX for any */
    unsigned extra_formats;      /* ZS_FORMAT_BIT of each one beyond text, JSON and CSV */
    const char *const *exports;  /* the names of its other formats, ended by NULL; may be NULL */
    const char *recording;       /* if -o names a recording and not the result, its default */

    /* ZS_ERR_ARGUMENT is bad usage. */
    int (*run)(struct zs_invocation *call, struct zs_error *error);
};

/* Every command, in order of name and ended by NULL. */
extern const struct zs_command *const zs_commands[];

/* The program's exit status, or 128 + n for signal n. */
int zs_exit_status_of(int wait_status);
/* Takes that for the invocation's, and notes a signal that killed the program. */
void zs_program_ended(struct zs_invocation *call, int wait_status);

/* Reads `text` as the argument of `option`, for values inside a larger argument. */
int zs_option_store(const struct zs_option *option, const char *text, struct zs_error *error);
/* Makes one list, for the caller to free, of a repeated option's lists. NULL if there are none. */
int zs_option_join(const struct zs_strings *lists, char **joined, struct zs_error *error);

#endif
