#include "cli/command.h"
#include "cli/terminal.h"
#include "report/view/calibration.h"

static bool force;

static const struct zs_option options[] = {
    {"force", 'f', .flag = &force, .help = "measure again, even if a calibration is cached"},
    {0},
};

static int run(struct zs_invocation *call, struct zs_error *error)
{
    struct zs_calibration calibration;
    int status = zs_calibration_get(&calibration, force,
                                    zs_terminal_progress("calibrating", "passes"), error);
    zs_terminal_progress_end();
    if (status == ZS_OK)
        zs_calibration_view(call->result, &calibration);
    return status;
}

static const struct zs_example examples[] = {
    {"zenscope calibrate", "What the model knows of this machine."},
    {"zenscope calibrate --force", "Measure it again, now that it is quiet."},
    {0},
};

const struct zs_command zs_command_calibrate = {
    .name = "calibrate",
    .summary = "measure this machine for the pipeline model, and show the figures",
    .usage = "[OPTION...]",
    .description =
        "Times small pieces of code to find the core's width, queues, latencies, caches and TLBs. "
        "The model does this by itself on first use.\n"
        "The figures are cached for each CPU under $XDG_CACHE_HOME/zenscope or ~/.cache/zenscope. "
        "ZENSCOPE_CALIBRATION names another file, which may come from another machine.",
    .options = options,
    .examples = examples,
    .run = run,
};
