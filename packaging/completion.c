#include <string.h>

#include "describe.h"

enum argument {
    ARGUMENT_NONE,
    ARGUMENT_CHOICE,
    ARGUMENT_FILE,
    ARGUMENT_DIR,
    ARGUMENT_PID,
    ARGUMENT_ANY
};

static enum argument argument_of(const struct zs_option *option)
{
    const char *name = zs_option_value_name(option);
    return !name                       ? ARGUMENT_NONE
           : option->choices           ? ARGUMENT_CHOICE
           : strcmp(name, "FILE") == 0 ? ARGUMENT_FILE
           : strcmp(name, "DIR") == 0  ? ARGUMENT_DIR
           : strcmp(name, "PID") == 0  ? ARGUMENT_PID
                                       : ARGUMENT_ANY;
}

/* Inside single quotes, with a backslash before each of `special`. */
static void write_quoted(FILE *file, const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", file);
        else
            fprintf(file, "%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void write_choices(FILE *file, const struct zs_option *option)
{
    for (const char *const *choice = option->choices; *choice; choice++)
        fprintf(file, "%s%s", choice == option->choices ? "" : " ", *choice);
}

static void write_bash_option(FILE *file, const struct zs_option *option)
{
    static const char *const kinds[] = {
        [ARGUMENT_NONE] = "",   [ARGUMENT_CHOICE] = "words ", [ARGUMENT_FILE] = "file",
        [ARGUMENT_DIR] = "dir", [ARGUMENT_PID] = "pid",       [ARGUMENT_ANY] = "any"};
    enum argument argument = argument_of(option);
    fprintf(file, "            [--%s]='%s", option->name, kinds[argument]);
    if (argument == ARGUMENT_CHOICE)
        write_choices(file, option);
    if (option->letter)
        fprintf(file, "' [-%c]='%s", option->letter, kinds[argument]);
    if (option->letter && argument == ARGUMENT_CHOICE)
        write_choices(file, option);
    fputs("'\n", file);
}

/* The table that the function in completion.bash reads. */
void write_bash_completion(FILE *file)
{
    fputs("_zenscope_describe() {\n    commands='", file);
    for (const struct zs_command *const *command = zs_commands; *command; command++)
        fprintf(file, "%s ", (*command)->name);
    fputs("'\n    case $1 in\n", file);
    for (const struct zs_command *const *command = zs_commands; *command; command++) {
        struct zs_options options;
        zs_options_init(&options, *command);
        fprintf(file, "    %s)\n        operand=%s\n        options=(\n", (*command)->name,
                (*command)->target != ZS_TARGET_NONE ? "command"
                : (*command)->max_files              ? "file"
                                                     : "option");
        for (const struct zs_option *option = options.table; option->name; option++)
            write_bash_option(file, option);
        fputs("        ) ;;\n", file);
    }
    fputs("    esac\n}\n\n", file);
}

static void write_zsh_option(FILE *file, const struct zs_option *option)
{
    static const char *const actions[] = {[ARGUMENT_CHOICE] = "(",
                                          [ARGUMENT_FILE] = "_files",
                                          [ARGUMENT_DIR] = "_directories",
                                          [ARGUMENT_PID] = "_pids",
                                          [ARGUMENT_ANY] = " "};
    enum argument argument = argument_of(option);
    fprintf(file, "        %s", option->texts ? "'*'" : "");
    if (option->letter)
        fprintf(file, "{-%c%s,", option->letter, option->flag ? "" : "+");
    fprintf(file, "--%s%s%s'[", option->name, option->flag ? "" : "=", option->letter ? "}" : "");
    write_quoted(file, option->help, "[]\\");
    fputc(']', file);
    if (argument != ARGUMENT_NONE) {
        fputc(':', file);
        write_quoted(file, zs_option_value_name(option), ":\\");
        fprintf(file, ":%s", actions[argument]);
    }
    if (argument == ARGUMENT_CHOICE) {
        write_choices(file, option);
        fputc(')', file);
    }
    fputs("' \\\n", file);
}

static void write_zsh_command(FILE *file, const struct zs_command *command)
{
    struct zs_options options;
    zs_options_init(&options, command);
    bool has_target = command->target != ZS_TARGET_NONE;
    fprintf(file, "%s)\n    _arguments -s -S %s\\\n", command->name, has_target ? "-A '-*' " : "");
    for (const struct zs_option *option = options.table; option->name; option++)
        write_zsh_option(file, option);
    fprintf(file, "        %s\n    ;;\n",
            has_target           ? "'*:::command:_normal'"
            : command->max_files ? "'*:file:_files'"
                                 : "");
}

void write_zsh_completion(FILE *file)
{
    fputs("#compdef zenscope\n\nlocal -a subcommands=(\n", file);
    for (const struct zs_command *const *command = zs_commands; *command; command++) {
        fprintf(file, "    '%s:", (*command)->name);
        write_quoted(file, (*command)->summary, "\\");
        fputs("'\n", file);
    }
    fputs(")\nif (( CURRENT == 2 )) || [[ $words[2] == help ]]; then\n"
          "    _describe command subcommands || compadd -- --help --version\n"
          "    return\nfi\nshift words\n(( CURRENT-- ))\n\ncase $words[1] in\n",
          file);
    for (const struct zs_command *const *command = zs_commands; *command; command++)
        write_zsh_command(file, *command);
    fputs("esac\n", file);
}
