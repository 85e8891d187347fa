#include <sys/stat.h>
#include <unistd.h>

#include "analysis/surveyed.h"
#include "base/descriptors.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/live.h"
#include "cli/signals.h"
#include "report/view/wording.h"
#include "survey/sampler.h"

/* Short, because a process's files are best found while it lives. */
enum { POLL_MS = 20 };

enum call_graph { BY_UNWINDING, BY_FRAME_POINTERS };
static const char *const call_graphs[] = {"dwarf", "fp", NULL};

static struct {
    struct zs_strings events;
    struct zs_sampler_options sampler;
    bool chains, branches, all_cpus, raw, live, wall;
    int call_graph;
} settings;

static const struct zs_option options[] = {
    {"event", 'e', "EVENT",
     "sample this event, in perf's syntax; the default is the best lane here",
     .texts = &settings.events},
    {"count", 'c', "PERIOD", "take a sample every PERIOD events", .count = &settings.sampler.period,
     .min = 1, .max = INT64_MAX},
    {"freq", 'F', "HZ", "take this many samples a second (default 4000; 1000 with -g or --wall)",
     .count = &settings.sampler.frequency, .min = 1},
    {"call-chains", 'g', .help = "record call chains; frame pointers are not needed",
     .flag = &settings.chains},
    {"call-graph", .value = "METHOD", .help = "as -g, by unwind tables or by frame pointers alone",
     .choice = &settings.call_graph, .choices = call_graphs, .given = &settings.chains},
    {"wall", .help = "sample each thread whether it runs or waits, with call chains",
     .flag = &settings.wall},
    {"branches", 'b', .help = "record taken branches, for the edges view",
     .flag = &settings.branches},
    {"all-cpus", 'a', .help = "sample everything on every CPU while the target runs",
     .flag = &settings.all_cpus},
    {"cpu", 'C', "CPUS", "the same on these CPUs, such as 0,2-3", .text = &settings.sampler.cpus},
    {"raw-samples", 'R', .help = "keep each event's raw data; that of IBS is always kept",
     .flag = &settings.raw},
    {"live", .help = "show the hot functions and edges on the terminal meanwhile",
     .flag = &settings.live},
    {"data-size", .value = "SIZE", .help = "buffer for each CPU (default 512K; up to 16M with -g)",
     .size = &settings.sampler.ring_size, .min = ZS_PAGE_SIZE},
    {0}};

static const struct zs_example examples[] = {
    {"zenscope sample -g -- ./server", "Find where a program spends its time, with its callers."},
    {"zenscope sample --wall -- ./server",
     "Find where its threads spend their time, waits included."},
    {"zenscope sample -b --pid 4242 --duration 10", "Sample the branches of a running process."},
    {"zenscope sample -a -e ibs_op/l3missonly=1/ --raw-samples -- sleep 5",
     "Find the loads that miss L3 on the whole machine (Zen 4 or later)."},
    {"zenscope sample --live --pid 4242", "Watch the hot functions of a running process."},
    {0}};

static int prepare(const struct zs_invocation *call, struct zs_sampler **sampler,
                   struct zs_error *error)
{
    struct zs_sampler_options wanted = settings.sampler;
    char *events = NULL;
    int status = zs_option_join(&settings.events, &events, error);
    wanted.size = sizeof wanted;
    wanted.command = call->command;
    wanted.pid = call->pid;
    wanted.events = events;
    bool unwinds = settings.chains && settings.call_graph == BY_UNWINDING;
    wanted.flags =
        (settings.chains ? ZS_SAMPLER_CALL_CHAINS : 0) | (unwinds ? ZS_SAMPLER_UNWIND : 0) |
        (settings.branches ? ZS_SAMPLER_BRANCHES : 0) | (settings.raw ? ZS_SAMPLER_RAW : 0) |
        (settings.wall ? ZS_SAMPLER_WALL : 0) | (settings.all_cpus ? ZS_SAMPLER_ALL_CPUS : 0);
    if (!call->command)
        zs_descriptors_allow_many(); /* one for each thread on each CPU */
    if (status == ZS_OK)
        status = zs_sampler_prepare(&wanted, NULL, call->recording.fd, sampler, error);
    free(events);
    return status;
}

/* A failure stays with the sampler, and zs_sampler_finish() reports it. Ctrl-C reaches a command by
 * itself, and its last moments are worth having, so only its end stops its survey. */
static void record(const struct zs_invocation *call, struct zs_sampler *sampler,
                   struct zs_live *live)
{
    uint64_t start = zs_now_ns();
    for (uint64_t spent = 0;
         (call->command || !zs_interrupted) && (!call->duration_ns || spent < call->duration_ns);
         spent = zs_now_ns() - start) {
        uint64_t timeout = live ? ZS_LIVE_POLL_MS : POLL_MS;
        if (call->duration_ns)
            timeout = ZS_MIN(timeout, (call->duration_ns - spent) / 1000000 + 1);
        if (zs_sampler_poll(sampler, (int)timeout, NULL) <= 0)
            return;
        if (live && !zs_live_update(live)) {
            if (call->command)
                kill(sampler->pid, SIGTERM);
            return;
        }
    }
}

static void show_result(const struct zs_invocation *call, const struct zs_sampler *sampler)
{
    struct zs_result *result = call->result;
    const struct zs_survey_totals *totals = &sampler->totals;
    zs_result_begin(result, ZS_EVIDENCE_SAMPLED, "Survey");
    zs_result_fact(
        result, "samples", NULL,
        zs_toned(totals->samples ? ZS_TONE_PLAIN : ZS_TONE_BAD, zs_count(totals->samples)));
    zs_result_fact(result, "lost", NULL, zs_count(totals->lost));
    zs_result_fact(result, "throttled", NULL, zs_count(totals->throttles));
    if (sampler->wall) {
        zs_result_fact(result, "running_seconds", "threads ran",
                       zs_seconds((double)sampler->wall->running_ns / 1e9));
        zs_result_fact(result, "waiting_seconds", "and waited",
                       zs_seconds((double)sampler->wall->waiting_ns / 1e9));
    }
    zs_result_fact(result, "lane", NULL, zs_text(zs_lane_name(sampler->plan.lane)));
    zs_result_fact(result, "reason", "why", zs_text(sampler->plan.reason));
    zs_vec_each (event, &sampler->plan.list.events)
        if (zs_result_for_people(result))
            zs_result_fact(result, "event", NULL, zs_text(event->name));
    zs_result_list(result, "events", ZS_HIDDEN);
    zs_vec_each (event, &sampler->plan.list.events)
        zs_result_fact(result, NULL, NULL, zs_text(event->name));
    zs_result_close(result);
    zs_result_fact(result, "file", NULL, zs_text(call->recording.name));
    zs_result_fact(result, "file_bytes", "file size", zs_bytes(sampler->writer.written));
    char next[ZS_COMMAND_TEXT_SIZE];
    if (totals->samples && call->recording.temporary)
        zs_result_line(result, ZS_TONE_DIM, "Next: zenscope report %s%s",
                       settings.wall ? "--wall " : "",
                       zs_command_text((const char *[]){call->recording.name, NULL}, next));
    zs_vec_each (warning, &sampler->plan.warnings)
        zs_result_note(result, "%s", *warning);
    zs_survey_note_losses(totals, zs_result_notes(result));
    if (!totals->samples)
        zs_result_note(
            result, "no samples were taken: the target ran too briefly, slept, or never caused the "
                    "event; sample for longer, or more often with -F or -c");
}

/* As with perf: kernel addresses, and what other users run, are not for everyone to read. */
static void keep_private(const struct zs_output *recording)
{
    if (recording->temporary && access(recording->destination, F_OK) != 0)
        fchmod(recording->fd, S_IRUSR | S_IWUSR);
}

static int survey(struct zs_invocation *call, struct zs_sampler *sampler, struct zs_live **live,
                  struct zs_error *error)
{
    if (sampler->sees_kernel || sampler->whole_cpus)
        keep_private(&call->recording);
    if (settings.live)
        ZS_TRY(zs_live_open(sampler, live, error));
    ZS_TRY(zs_sampler_launch(sampler, *live ? zs_live_visit : NULL, *live, error));
    if (call->command)
        zs_signals_forward_to(sampler->pid);
    record(call, sampler, *live);
    zs_live_leave_screen(*live);
    int wait_status;
    ZS_TRY(zs_sampler_finish(sampler, NULL, &wait_status, error));
    zs_program_ended(call, wait_status);
    show_result(call, sampler);
    return ZS_OK;
}

static int run(struct zs_invocation *call, struct zs_error *error)
{
    if (!call->command && !call->pid && !settings.all_cpus && !settings.sampler.cpus) {
        zs_error_set(error, ZS_ERR_ARGUMENT, "sample needs a target");
        zs_error_advise(error, "end the line with -- COMMAND, or give --pid PID or -a");
        return ZS_ERR_ARGUMENT;
    }
    if (settings.wall && settings.call_graph == BY_FRAME_POINTERS)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--wall always unwinds, so drop --call-graph fp");
    struct zs_sampler *sampler = NULL;
    struct zs_live *live = NULL;
    int status = prepare(call, &sampler, error);
    if (status == ZS_OK)
        status = survey(call, sampler, &live, error);
    zs_live_close(live);
    zs_sampler_free(sampler);
    return status;
}

const struct zs_command zs_command_sample = {
    .name = "sample",
    .summary = "find what is hot by sampling at full speed, into perf.data",
    .usage = "[OPTION...] -- COMMAND [ARG...]\n"
             "[OPTION...] --pid PID [--duration SECONDS]",
    .description =
        "Samples a program with its threads and children. Without -e it takes the best lane that "
        "opens, and says why: the branch stack if -b asks for edges, then IBS, cycles, and the "
        "timer.\n"
        "A sample shows that code ran; the lack of one shows nothing. Read the file with "
        "`zenscope report`, or with perf.",
    .options = options,
    .examples = examples,
    .target = ZS_TARGET_OPTIONAL,
    .recording = "perf.data",
    .run = run,
};
