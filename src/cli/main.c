#include <string.h>

#include "base/near.h"
#include "base/util.h"
#include "cli/frame.h"
#include "cli/help.h"
#include "cli/terminal.h"

/* What perf's users will type. */
static const struct {
    const char *theirs, *ours;
} perf_habits[] = {{"record", "'trace' or 'sample'"},
                   {"stat", "'count'"},
                   {"top", "'sample --live' or 'topdown'"},
                   {"annotate", "'report --view annotate'"},
                   {"script", "'dump'"}};

static int refuse_command(const char *name)
{
    struct zs_error error;
    struct zs_near near = {.wanted = name};
    zs_near_offer(&near, name[0] == '-' ? "--help" : "help");
    zs_near_offer(&near, "--version");
    for (const struct zs_command *const *command = zs_commands; *command; command++)
        zs_near_offer(&near, (*command)->name);
    zs_error_set(&error, ZS_ERR_ARGUMENT, "'%s' is not a command", name);
    if (!zs_near_advise(&near, &error))
        zs_error_advise(&error, "%s'zenscope --help' lists them",
                        name[0] == '-' ? "options follow the command, and " : "");
    for (size_t i = 0; i < ZS_COUNT(perf_habits); i++)
        if (strcmp(name, perf_habits[i].theirs) == 0)
            zs_error_advise(&error, "did you mean %s?", perf_habits[i].ours);
    zs_terminal_error(&error);
    return ZS_EXIT_USAGE;
}

static int dispatch(int argc, char **argv)
{
    for (const struct zs_command *const *command = zs_commands; *command; command++)
        if (strcmp((*command)->name, argv[0]) == 0)
            return zs_frame_run(*command, argc, argv);
    return refuse_command(argv[0]);
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        zs_help_overview(stderr);
        return ZS_EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        puts("zenscope " ZS_VERSION_STRING);
        return zs_frame_finish_stdout();
    }
    if (!asks_for_help(argv[1]))
        return dispatch(argc - 1, argv + 1);
    if (argc > 2 && !asks_for_help(argv[2]))
        return dispatch(2, (char *[]){argv[2], "--help", NULL});
    zs_help_overview(stdout);
    return zs_frame_finish_stdout();
}
