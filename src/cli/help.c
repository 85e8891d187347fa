#include "cli/help.h"

#include <ctype.h>
#include <string.h>

#define LINE_WIDTH 80
#define HELP_COLUMN 28

const struct zs_example zs_first_steps[] = {
    {"zenscope doctor", "See what this machine offers."},
    {"zenscope trace -- ./app", "Record every instruction that ./app runs."},
    {"zenscope report zenscope.trace --view functions", "See where they went."},
    {"zenscope topdown -- ./app", "Ask why it is slow."},
    {0},
};

/* Continues a line that has reached `column`, and ends it. A newline starts a paragraph. */
static void wrap(FILE *file, const char *text, int column, int margin)
{
    for (bool first = true; *text;) {
        int length = (int)strcspn(text, " \n");
        if (!first && column + 1 + length > LINE_WIDTH) {
            fprintf(file, "\n%*s", margin, "");
            column = margin;
            first = true;
        }
        column += fprintf(file, "%s%.*s", first ? "" : " ", length, text);
        text += length;
        size_t gap = strspn(text, " \n");
        first = memchr(text, '\n', gap) && text[gap];
        if (first) {
            fprintf(file, "\n\n%*s", margin, "");
            column = margin;
        }
        text += gap;
    }
    fputc('\n', file);
}

static void print_examples(FILE *file, const struct zs_example *examples)
{
    if (examples)
        fputs("\nExamples:\n", file);
    for (; examples && examples->command; examples++) {
        wrap(file, examples->purpose, fprintf(file, "  "), 2);
        fprintf(file, "    $ %s\n", examples->command);
    }
}

void zs_help_overview(FILE *file)
{
    fputs("zenscope: " ZS_TAGLINE "\n\nUsage: zenscope COMMAND [OPTION...]\n"
          "       zenscope --version\n\nCommands:\n",
          file);
    for (const struct zs_command *const *command = zs_commands; *command; command++) {
        int column = fprintf(file, "  %-11s ", (*command)->name);
        wrap(file, (*command)->summary, column, column);
    }
    print_examples(file, zs_first_steps);
    fputs("\n'zenscope COMMAND --help' shows a command's options and examples.\n", file);
}

void zs_help_describe(const struct zs_option *option, char *text, size_t size)
{
    char choices[512];
    zs_option_list_choices(option, choices, sizeof choices);
    bool listed = option->choice;
    snprintf(text, size, "%s%s%s", option->help, listed ? ": " : "", listed ? choices : "");
}

static void print_option(FILE *file, const struct zs_option *option)
{
    const char *value = zs_option_value_name(option);
    int column =
        option->letter ? fprintf(file, "  -%c, ", option->letter) : fprintf(file, "      ");
    column += fprintf(file, "--%s%s%s", option->name, value ? " " : "", value ? value : "");
    if (column + 2 > HELP_COLUMN) {
        fputc('\n', file);
        column = 0;
    }
    fprintf(file, "%*s", HELP_COLUMN - column, "");
    char help[1024];
    zs_help_describe(option, help, sizeof help);
    wrap(file, help, HELP_COLUMN, HELP_COLUMN);
}

void zs_help_command(FILE *file, const struct zs_options *options)
{
    const struct zs_command *command = options->command;
    char text[1024];
    snprintf(text, sizeof text, "%c%s.", toupper(command->summary[0]), command->summary + 1);
    wrap(file, text, 0, 0);
    fputc('\n', file);
    const char *form = command->usage;
    do {
        int length = (int)strcspn(form, "\n");
        int column = fprintf(file, "%s zenscope %s ", form == command->usage ? "Usage:" : "      ",
                             command->name);
        snprintf(text, sizeof text, "%.*s", length, form);
        wrap(file, text, column, column);
        form += length + (form[length] == '\n');
    } while (*form);
    if (strstr(command->usage, "TARGET"))
        fputs(ZS_TARGET_HELP "\n", file);
    if (command->description) {
        fputc('\n', file);
        wrap(file, command->description, 0, 0);
    }
    fputs("\nOptions:\n", file);
    for (const struct zs_option *option = options->table; option->name; option++)
        print_option(file, option);
    print_examples(file, command->examples);
}
