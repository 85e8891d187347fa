#include "cli/modelled_run.h"
#include "cli/terminal.h"
#include "report/view/roofline.h"

static struct {
    const char *function;
    uint64_t top;
} settings = {.top = 10};

static const struct zs_option options[] = {
    {"function", .value = "NAME", .help = "cover only calls of this function",
     .text = &settings.function},
    {"top", .value = "N", .help = "show the N hottest functions (default 10)",
     .count = &settings.top, .min = 1},
    {0},
};

static const struct zs_example examples[] = {
    {"zenscope roofline -- ./app", "Find whether arithmetic or memory limits a program."},
    {"zenscope roofline --function solve --format html -o roofline.html -- ./app",
     "Draw the roofs of one function."},
    {0},
};

static int analyse(struct zs_modelled_run *run, struct zs_flop_count *count, struct zs_error *error)
{
    struct zs_result *result = run->call->result;
    int status = zs_flop_count_take(run->reader, zs_terminal_progress("counting", "instructions"),
                                    count, error);
    zs_terminal_progress_end();
    ZS_TRY(status);
    if (count->flops == 0) {
        zs_roofline_view_without_flops(result, run->reader);
        return ZS_OK;
    }
    ZS_TRY(zs_modelled_run_replay(run, error));
    return zs_roofline_view(result, &run->modelled, count, settings.top, error);
}

static int run(struct zs_invocation *call, struct zs_error *error)
{
    struct zs_modelled_run modelled;
    struct zs_flop_count count = {0};
    int status = zs_modelled_run_open(&modelled, call, settings.function, error);
    if (status == ZS_OK)
        status = analyse(&modelled, &count, error);
    zs_flop_count_free(&count);
    zs_modelled_run_close(&modelled);
    return status;
}

const struct zs_command zs_command_roofline = {
    .name = "roofline",
    .summary = "find whether arithmetic or a level of memory limits floating-point code",
    .usage = "[--function NAME] [-o FILE] -- COMMAND...",
    .description =
        "Counts floating-point operations exactly from a trace, takes the bytes at each level of "
        "memory from the cache model, and holds the native time against this machine's roofs. It "
        "says which roof binds, how near the code is, and the most that vectorising or better "
        "locality could gain, for the whole and for each hot function.\n"
        "The command runs once under the tracer, and then several times natively with the same "
        "input and its output discarded.",
    .options = options,
    .examples = examples,
    .target = ZS_TARGET_COMMAND,
    .extra_formats = ZS_FORMAT_BIT(ZS_FORMAT_HTML),
    .run = run,
};
