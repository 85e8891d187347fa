#include <ctype.h>
#include <string.h>

#include "describe.h"

/* Characters that roff would obey, or would set as something that a shell does not take. */
static const char *roff_spelling(char c)
{
    switch (c) {
    case '\\':
        return "\\e";
    case '-':
        return "\\-";
    case '\'':
        return "\\(aq";
    case '`':
        return "\\(ga";
    case '^':
        return "\\(ha";
    case '~':
        return "\\(ti";
    default:
        return NULL;
    }
}

static void write_span(FILE *file, const char *text, size_t length)
{
    fputs(*text == '.' ? "\\&" : "", file);
    for (size_t i = 0; i < length; i++) {
        const char *spelling = roff_spelling(text[i]);
        if (spelling)
            fputs(spelling, file);
        else
            fputc(text[i], file);
    }
}

/* Writes each line of `text` that is not empty, with markup around it. */
static void write_lines(FILE *file, const char *before, const char *text, const char *after)
{
    while (*(text += strspn(text, "\n"))) {
        size_t length = strcspn(text, "\n");
        fputs(before, file);
        write_span(file, text, length);
        fputs(after, file);
        text += length;
    }
}

static void write_head(FILE *file, const char *name, const char *summary)
{
    fputs(".TH ", file);
    for (const char *at = name; *at; at++)
        fputc(toupper(*at), file);
    fputs(" 1 \"\" \"zenscope " ZS_VERSION_STRING "\" \"User Commands\"\n.nh\n.ad l\n", file);
    write_lines(file, ".SH NAME\n", name, " \\- ");
    write_lines(file, "", summary, "\n.SH SYNOPSIS\n");
}

static void write_examples(FILE *file, const struct zs_example *examples)
{
    fputs(".SH EXAMPLES\n", file);
    for (; examples && examples->command; examples++) {
        write_lines(file, ".TP\n", examples->purpose, "\n");
        write_lines(file, "\\fB", examples->command, "\\fR\n");
    }
}

static void write_exit_status(FILE *file, bool with_target, bool without_target)
{
    fputs(".SH EXIT STATUS\n", file);
    if (with_target)
        fprintf(file,
                ".PP\nWhen it runs a program: that program's status, or %d + n if signal n ended "
                "it.\n%d if zenscope itself failed, %d if the program cannot be run, and %d if it "
                "was not found.\n",
                ZS_EXIT_SIGNAL, ZS_EXIT_OWN_FAILURE, ZS_EXIT_CANNOT_RUN, ZS_EXIT_NO_PROGRAM);
    if (without_target)
        fprintf(file,
                ".PP\n%s0 on success, %d for bad input or a failure, %d for bad usage, and %d when "
                "a gate is not met.\n",
                with_target ? "Otherwise: " : "", ZS_EXIT_FAILURE, ZS_EXIT_USAGE, ZS_EXIT_GATE);
}

void write_overview_page(FILE *file)
{
    write_head(file, "zenscope", ZS_TAGLINE);
    fputs("\\fBzenscope\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR...]\n.br\n"
          "\\fBzenscope\\fR \\-\\-help | \\-\\-version\n"
          ".SH DESCRIPTION\n"
          "zenscope traces, samples and counts programs on x86\\-64 Linux.\n"
          "Every result names its evidence (exact, counted, sampled, modelled or given), and a\n"
          "result that is incomplete says so.\n"
          ".PP\nA command that runs a program leaves its input, output and environment alone, and\n"
          "writes its own result to standard error.\nOther commands write to standard output.\n"
          ".SH COMMANDS\n",
          file);
    for (const struct zs_command *const *command = zs_commands; *command; command++) {
        write_lines(file, ".TP\n.BR zenscope\\-", (*command)->name, " (1)\n");
        write_lines(file, "", (*command)->summary, "\n");
    }
    write_exit_status(file, true, true);
    fputs(".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nIf it is not empty, turns off colour and progress.\n",
          file);
    write_examples(file, zs_first_steps);
    fputs(".SH SEE ALSO\n.BR perf (1)\n.PP\nThe full manual is installed in share/doc/zenscope.\n",
          file);
}

static void write_option(FILE *file, const struct zs_option *option)
{
    fputs(".TP\n", file);
    if (option->letter)
        fprintf(file, "\\fB\\-%c\\fR, ", option->letter);
    write_lines(file, "\\fB\\-\\-", option->name, "\\fR");
    if (!option->flag)
        write_lines(file, " \\fI", zs_option_value_name(option), "\\fR");
    char help[1024];
    zs_help_describe(option, help, sizeof help);
    write_lines(file, "\n", help, "\n");
}

void write_command_page(FILE *file, const struct zs_command *command)
{
    char text[128];
    snprintf(text, sizeof text, "zenscope-%s", command->name);
    write_head(file, text, command->summary);
    snprintf(text, sizeof text, ".SY \"zenscope %s\"\n", command->name);
    write_lines(file, text, *command->usage ? command->usage : "[OPTION...]", "\n.YS\n");
    if (strstr(command->usage, "TARGET"))
        write_lines(file, ".PP\n", ZS_TARGET_HELP, "\n");
    if (command->description) {
        fputs(".SH DESCRIPTION\n", file);
        write_lines(file, ".PP\n", command->description, "\n");
    }
    struct zs_options options;
    zs_options_init(&options, command);
    fputs(".SH OPTIONS\n", file);
    for (const struct zs_option *option = options.table; option->name; option++)
        write_option(file, option);
    write_exit_status(file, command->target != ZS_TARGET_NONE,
                      command->target == ZS_TARGET_NONE ||
                          (command->target == ZS_TARGET_OPTIONAL && !command->recording));
    write_examples(file, command->examples);
    fputs(".SH SEE ALSO\n.BR zenscope (1)\n", file);
}
