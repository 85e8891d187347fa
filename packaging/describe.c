/* zenscope-describe DIR: writes DIR/man1/ and DIR/completion/, which must exist. */
#include "describe.h"

#include <limits.h>
#include <unistd.h>

#include "cli/terminal.h"

static int write_file(const char *path, void (*write_text)(FILE *), struct zs_error *error)
{
    struct zs_output output;
    ZS_TRY(zs_output_open(&output, path, error));
    write_text(output.file);
    return zs_output_commit(&output, error);
}

static int write_all(const char *directory, struct zs_error *error)
{
    if (chdir(directory) != 0)
        return zs_fail_errno(error, "cannot enter '%s'", directory);
    for (const struct zs_command *const *command = zs_commands; *command; command++) {
        char path[PATH_MAX];
        struct zs_output output;
        snprintf(path, sizeof path, "man1/zenscope-%s.1", (*command)->name);
        ZS_TRY(zs_output_open(&output, path, error));
        write_command_page(output.file, *command);
        ZS_TRY(zs_output_commit(&output, error));
    }
    ZS_TRY(write_file("completion/table.bash", write_bash_completion, error));
    ZS_TRY(write_file("completion/_zenscope", write_zsh_completion, error));
    return write_file("man1/zenscope.1", write_overview_page, error);
}

int main(int argc, char **argv)
{
    struct zs_error error = {.message = "usage: zenscope-describe DIR"};
    if (argc == 2 && write_all(argv[1], &error) == ZS_OK)
        return EXIT_SUCCESS;
    zs_terminal_error(&error);
    return EXIT_FAILURE;
}
