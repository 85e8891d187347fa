#include "cli/frame.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/help.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "report/view/wording.h"

int zs_exit_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? ZS_EXIT_SIGNAL + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}

void zs_program_ended(struct zs_invocation *call, int wait_status)
{
    call->exit_status = zs_exit_status_of(wait_status);
    if (WIFSIGNALED(wait_status) && !zs_interrupted)
        zs_result_note(call->result, "the program was killed by signal %d (%s)",
                       WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
}

static int exit_status_for(int status, bool has_target)
{
    if (!has_target)
        return status == ZS_ERR_ARGUMENT ? ZS_EXIT_USAGE : ZS_EXIT_FAILURE;
    return status == ZS_ERR_NO_PROGRAM   ? ZS_EXIT_NO_PROGRAM
           : status == ZS_ERR_CANNOT_RUN ? ZS_EXIT_CANNOT_RUN
                                         : ZS_EXIT_OWN_FAILURE;
}

/* A file opened later must not take the number of a closed standard stream, or messages would land
 * in it. A launched program never sees the stand-in. It refuses use as the closed one would, except
 * for standard error: whoever closes that asks for silence, not for failure. */
static void occupy_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", (fd == STDOUT_FILENO ? O_RDONLY : O_WRONLY) | O_CLOEXEC);
}

static int refuse_same_file(const char *input, const struct stat *output, struct zs_error *error)
{
    struct stat file;
    if (!input || stat(input, &file) != 0 || file.st_dev != output->st_dev ||
        file.st_ino != output->st_ino)
        return ZS_OK;
    zs_error_set(error, ZS_ERR_ARGUMENT, "the output would replace '%s', which is an input", input);
    zs_error_advise(error, "give -o another name");
    return ZS_ERR_ARGUMENT;
}

static int protect_inputs(const struct zs_options *options, const struct zs_invocation *call,
                          const char *name, struct zs_error *error)
{
    struct stat output;
    if (strcmp(name, "-") == 0 || stat(name, &output) != 0 || !S_ISREG(output.st_mode))
        return ZS_OK;
    for (size_t i = 0; i < call->file_count; i++)
        ZS_TRY(refuse_same_file(call->files[i], &output, error));
    for (const struct zs_option *option = options->command->options; option && option->name;
         option++)
        if (option->text && strcmp(zs_option_value_name(option), "FILE") == 0)
            ZS_TRY(refuse_same_file(*option->text, &output, error));
    if (call->command && strchr(call->command[0], '/'))
        return refuse_same_file(call->command[0], &output, error);
    return ZS_OK;
}

static int open_outputs(const struct zs_options *options, struct zs_invocation *call,
                        struct zs_output *output, struct zs_error *error)
{
    const char *recording = options->command->recording;
    const char *name = options->output ? options->output : recording;
    if (name) {
        ZS_TRY(protect_inputs(options, call, name, error));
        ZS_TRY(zs_output_open(recording ? &call->recording : output, name, error));
    }
    if (recording && isatty(call->recording.fd)) {
        zs_error_set(error, ZS_ERR_ARGUMENT, "a recording is binary, and '%s' is a terminal", name);
        zs_error_advise(error, "give -o a file, or pipe the output");
        return ZS_ERR_ARGUMENT;
    }
    call->output = options->output;
    FILE *file = output->file ? output->file : options->has_target ? stderr : stdout;
    call->result = zs_result_new(&(struct zs_result_options){
        .format = call->format,
        .file = file,
        .remarks = stderr,
        .invocation = call->line,
        .colour = zs_terminal_has_colour(file),
        .before_write = isatty(fileno(file)) ? zs_terminal_progress_end : NULL,
    });
    return call->result ? ZS_OK : zs_fail_memory(error);
}

static int run_and_commit(const struct zs_options *options, struct zs_invocation *call,
                          struct zs_output *output, struct zs_error *error)
{
    zs_signals_install(options->has_target, call->pid != 0);
    ZS_TRY(open_outputs(options, call, output, error));
    int status = options->command->run(call, error);
    zs_signals_forward_to(0);
    zs_terminal_progress_end();
    ZS_TRY(status);
    ZS_TRY(zs_output_commit(&call->recording, error));
    ZS_TRY(zs_result_finish(call->result, error));
    return zs_output_commit(output, error);
}

int zs_frame_finish_stdout(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    struct zs_error error;
    zs_error_set_errno(&error, "cannot write to standard output");
    zs_terminal_error(&error);
    return ZS_EXIT_FAILURE;
}

static void name_memory_limit(struct zs_error *error)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        zs_error_advise(error, "raise the limit on address space with ulimit -v");
    else if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        zs_error_advise(error, "raise the limit on data with ulimit -d");
}

int zs_frame_run(const struct zs_command *command, int argc, char **argv)
{
    struct zs_options options;
    char line[ZS_COMMAND_TEXT_SIZE];
    struct zs_invocation call = {.line = zs_command_text((const char *const *)argv, line)};
    struct zs_output output = {0};
    struct zs_error error = {0};
    occupy_closed_streams();
    zs_options_init(&options, command);

    int status = zs_options_parse(&options, argc, argv, &call, &error);
    if (status == ZS_OK && options.help) {
        zs_help_command(stdout, &options);
        call.exit_status = zs_frame_finish_stdout();
    } else if (status == ZS_OK) {
        status = run_and_commit(&options, &call, &output, &error);
    }
    if (status == ZS_ERR_ARGUMENT && !error.remedy[0])
        zs_error_advise(&error, "see 'zenscope %s --help'", command->name);
    if (status == ZS_ERR_MEMORY && !error.remedy[0])
        name_memory_limit(&error);
    if (status < 0)
        zs_terminal_error(&error);

    zs_result_delete(call.result);
    zs_output_discard(&output);
    zs_output_discard(&call.recording);
    zs_options_free(&options);
    return status < 0 ? exit_status_for(status, options.has_target) : call.exit_status;
}
