#include "cli/options.h"

#include <assert.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "base/near.h"
#include "base/prefix.h"

#define FIRST_LONG_CODE 256
#define BASIC_FORMATS                                                                              \
    (ZS_FORMAT_BIT(ZS_FORMAT_TEXT) | ZS_FORMAT_BIT(ZS_FORMAT_JSON) | ZS_FORMAT_BIT(ZS_FORMAT_CSV))

static void add(struct zs_options *options, struct zs_option option)
{
    size_t count = 0;
    while (options->table[count].name)
        count++;
    assert(count < ZS_MAX_OPTIONS);
    options->table[count] = option;
}

static void add_output_options(struct zs_options *options, const struct zs_command *command)
{
    size_t count = 0;
    for (enum zs_format format = 0; format < ZS_FORMAT_EXPORT; format++) {
        if ((BASIC_FORMATS | command->extra_formats) & ZS_FORMAT_BIT(format)) {
            options->formats[count] = format;
            options->format_names[count++] = zs_format_names[format];
        }
    }
    for (const char *const *name = command->exports; name && *name; name++) {
        assert(count < ZS_MAX_FORMATS);
        options->formats[count] = ZS_FORMAT_EXPORT;
        options->format_names[count++] = *name;
    }
    add(options, (struct zs_option){"format", .value = "FORMAT", .help = "how to write the result",
                                    .choice = &options->format, .choices = options->format_names});
    if (command->recording)
        snprintf(options->output_help, sizeof options->output_help,
                 "record to FILE (default %s); - is standard output", command->recording);
    else
        strcpy(options->output_help, "write the result to FILE; - is standard output");
    add(options,
        (struct zs_option){"output", 'o', "FILE", options->output_help, .text = &options->output});
}

void zs_options_init(struct zs_options *options, const struct zs_command *command)
{
    *options = (struct zs_options){.command = command};
    for (const struct zs_option *option = command->options; option && option->name; option++)
        add(options, *option);
    if (command->target == ZS_TARGET_REQUIRED || command->target == ZS_TARGET_OPTIONAL) {
        add(options, (struct zs_option){"pid", 'p', "PID", "attach to this running process",
                                        .count = &options->pid, .min = 1, .max = INT_MAX});
        add(options, (struct zs_option){"duration", 0, "SECONDS",
                                        "let it go after this long; otherwise at Ctrl-C",
                                        .duration_ns = &options->duration_ns});
    }
    add_output_options(options, command);
    add(options, (struct zs_option){"help", 'h', .help = "show this help", .flag = &options->help});
}

void zs_options_free(struct zs_options *options)
{
    for (struct zs_option *option = options->table; option->name; option++)
        if (option->texts)
            zs_vec_free(option->texts);
}

const char *zs_option_value_name(const struct zs_option *option)
{
    return option->flag ? NULL : option->value ? option->value : "VALUE";
}

static const struct zs_option *find_by_code(const struct zs_options *options, int code)
{
    if (code >= FIRST_LONG_CODE)
        return &options->table[code - FIRST_LONG_CODE];
    for (const struct zs_option *option = options->table; code && option->name; option++)
        if (option->letter == code)
            return option;
    return NULL;
}

static int refuse_unknown(const struct zs_options *options, const char *word,
                          struct zs_error *error)
{
    char typed[ZS_NEAR_LENGTH + 1];
    if (optopt)
        snprintf(typed, sizeof typed, "-%c", optopt);
    else
        snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    struct zs_near near = {.wanted = typed};
    for (const struct zs_option *option = options->table; !optopt && option->name; option++) {
        char name[ZS_NEAR_LENGTH + 1];
        snprintf(name, sizeof name, "--%s", option->name);
        zs_near_offer(&near, name);
    }
    zs_error_set(error, ZS_ERR_ARGUMENT, "%s has no option '%s'", options->command->name, typed);
    zs_near_advise(&near, error);
    return ZS_ERR_ARGUMENT;
}

static int take(struct zs_options *options, int code, const char *word, struct zs_error *error)
{
    bool mistake = code == ':' || code == '?';
    const struct zs_option *option = find_by_code(options, mistake ? optopt : code);
    if (!option)
        return refuse_unknown(options, word, error);
    if (code == '?')
        return zs_fail(error, ZS_ERR_ARGUMENT, "--%s takes no argument", option->name);
    if (code == ':' || (optarg && strcmp(optarg, "--") == 0))
        return zs_fail(error, ZS_ERR_ARGUMENT, "--%s needs an argument, %s", option->name,
                       zs_option_value_name(option));
    return zs_option_store(option, optarg, error);
}

static int take_all(struct zs_options *options, int argc, char **argv, struct zs_error *error)
{
    struct option longs[ZS_MAX_OPTIONS + 1] = {0};
    char letters[2 * ZS_MAX_OPTIONS + sizeof "+:"];
    /* The options end where the program's own words begin. */
    char *end = stpcpy(letters, options->command->target == ZS_TARGET_NONE ? ":" : "+:");
    for (int i = 0; options->table[i].name; i++) {
        const struct zs_option *option = &options->table[i];
        longs[i] = (struct option){option->name, option->flag ? no_argument : required_argument,
                                   NULL, FIRST_LONG_CODE + i};
        if (option->letter)
            end += sprintf(end, option->flag ? "%c" : "%c:", option->letter);
    }
    optind = 0;
    opterr = 0;
    for (int code; !options->help && (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;)
        ZS_TRY(take(options, code, argv[optind - 1], error));
    return ZS_OK;
}

static int take_files(const struct zs_command *command, char **words, size_t count,
                      struct zs_invocation *call, struct zs_error *error)
{
    if (count > command->max_files)
        return zs_fail(error, ZS_ERR_ARGUMENT, "%s does not expect '%s'", command->name,
                       words[command->max_files]);
    if (count < command->min_files)
        return zs_fail(error, ZS_ERR_ARGUMENT, "%s needs %zu file%s to read", command->name,
                       command->min_files, command->min_files == 1 ? "" : "s");
    call->files = words;
    call->file_count = count;
    return ZS_OK;
}

static int take_target(const struct zs_options *options, char **words, struct zs_invocation *call,
                       struct zs_error *error)
{
    const struct zs_command *command = options->command;
    if (words[0] && options->pid)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--pid and the command '%s' are two targets",
                       words[0]);
    if (words[0] && options->duration_ns) {
        zs_error_set(error, ZS_ERR_ARGUMENT, "--duration goes with --pid, not with a command");
        zs_error_advise(error, "to end a command early, start it with timeout(1)");
        return ZS_ERR_ARGUMENT;
    }
    if (!words[0] && !options->pid && command->target != ZS_TARGET_OPTIONAL) {
        zs_error_set(error, ZS_ERR_ARGUMENT, "%s needs a target", command->name);
        zs_error_advise(error, "end the line with -- COMMAND%s",
                        command->target == ZS_TARGET_COMMAND ? "" : ", or give --pid PID");
        return ZS_ERR_ARGUMENT;
    }
    call->command = words[0] ? words : NULL;
    call->pid = (pid_t)options->pid;
    call->duration_ns = options->duration_ns;
    return ZS_OK;
}

/* Judged from the bare words, since a mistake before the target ends the parsing. */
static bool mentions_target(const struct zs_command *command, char **argv)
{
    if (command->target != ZS_TARGET_OPTIONAL || command->recording)
        return command->target != ZS_TARGET_NONE;
    for (; *argv; argv++)
        if (strcmp(*argv, "--") == 0 || strncmp(*argv, "-p", 2) == 0 ||
            zs_starts_with(*argv, "--pid"))
            return true;
    return false;
}

int zs_options_parse(struct zs_options *options, int argc, char **argv, struct zs_invocation *call,
                     struct zs_error *error)
{
    const struct zs_command *command = options->command;
    options->has_target = mentions_target(command, argv);
    ZS_TRY(take_all(options, argc, argv, error));
    if (options->help)
        return ZS_OK;
    call->format = options->formats[options->format];
    if (call->format == ZS_FORMAT_EXPORT)
        call->export = options->format_names[options->format];
    if (command->target == ZS_TARGET_NONE)
        return take_files(command, argv + optind, (size_t)(argc - optind), call, error);
    options->has_target |= optind < argc || options->pid;
    return take_target(options, argv + optind, call, error);
}
