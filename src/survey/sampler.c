#include "survey/sampler.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sized.h"
#include "base/util.h"
#include "host/door.h"
#include "host/sysfs.h"
#include "survey/backfill.h"
#include "survey/ibs.h"

enum {
    DEFAULT_RING_SIZE = 512 << 10,
    MAX_RING_SIZE = 1 << 30,
    UNWINDING_RING_SIZE = 8 << 20,    /* twice that at a given rate, which may be high */
    UNWINDING_RINGS_SIZE = 128 << 20, /* of all CPUs */
    ATTACH_TRIES = 8,
    KNOWN_FLAGS = ZS_SAMPLER_CALL_CHAINS | ZS_SAMPLER_BRANCHES | ZS_SAMPLER_RAW |
                  ZS_SAMPLER_ALL_CPUS | ZS_SAMPLER_UNWIND | ZS_SAMPLER_WALL,
};

/* What is needed only until the events are open. */
struct setup {
    struct zs_sampler_options options;
    struct zs_numbers cpus, sampled_cpus;
    struct zs_tids threads, threads_after;
};

static int check_options(const struct zs_sampler_options *options, struct zs_error *error)
{
    bool whole_cpus = options->cpus || options->flags & ZS_SAMPLER_ALL_CPUS;
    if (options->flags & ~(uint32_t)KNOWN_FLAGS)
        return zs_fail(error, ZS_ERR_ARGUMENT, "unknown sampler flags in %#x", options->flags);
    if (options->pid < 0 || (options->command && (options->pid || !options->command[0])) ||
        (!options->command && !options->pid && !whole_cpus))
        return zs_fail(error, ZS_ERR_ARGUMENT, "a survey needs either a command or a process");
    if (options->period && options->frequency)
        return zs_fail(error, ZS_ERR_ARGUMENT, "give a period (-c) or a frequency (-F), not both");
    if (options->period > INT64_MAX)
        return zs_fail(error, ZS_ERR_ARGUMENT, "a period must be below 2^63");
    if (options->ring_size > MAX_RING_SIZE)
        return zs_fail(error, ZS_ERR_ARGUMENT, "a ring can be 1 GiB at most");
    return ZS_OK;
}

/* What runs is sampled by the timer, at the rate of the ticks. */
static int adapt_to_wall(struct zs_sampler_options *options, struct zs_error *error)
{
    if (options->events || options->period || options->cpus ||
        options->flags & (ZS_SAMPLER_ALL_CPUS | ZS_SAMPLER_BRANCHES | ZS_SAMPLER_RAW)) {
        zs_error_set(error, ZS_ERR_ARGUMENT, "--wall samples a program's threads by the clock");
        zs_error_advise(error, "drop -e, -c, -a, -C, -b and --raw-samples; -F sets the rate");
        return ZS_ERR_ARGUMENT;
    }
    if (options->frequency > ZS_WALL_MAX_FREQUENCY)
        return zs_fail(error, ZS_ERR_ARGUMENT, "with --wall, the frequency can be %d Hz at most",
                       ZS_WALL_MAX_FREQUENCY);
    options->flags |= ZS_SAMPLER_UNWIND;
    options->frequency = options->frequency ? options->frequency : ZS_WALL_MAX_FREQUENCY;
    return ZS_OK;
}

static size_t default_ring_size(const struct setup *setup)
{
    if (!(setup->options.flags & ZS_SAMPLER_UNWIND))
        return DEFAULT_RING_SIZE;
    size_t share = UNWINDING_RINGS_SIZE / setup->cpus.all.count;
    size_t most = setup->options.frequency || setup->options.period ? 2 * UNWINDING_RING_SIZE
                                                                    : UNWINDING_RING_SIZE;
    return ZS_MAX(ZS_MIN(share, most), DEFAULT_RING_SIZE);
}

static size_t ring_size_for(const struct setup *setup)
{
    size_t wanted = setup->options.ring_size ? setup->options.ring_size : default_ring_size(setup);
    size_t size = ZS_PAGE_SIZE;
    while (size < wanted)
        size *= 2;
    return size;
}

/* The process that a thread belongs to. */
static int find_process(pid_t tid, pid_t *pid, struct zs_error *error)
{
    char path[32], status[1024] = "";
    snprintf(path, sizeof path, "/proc/%d/status", (int)tid);
    const char *line =
        zs_door_read_file(path, status, sizeof status - 1) > 0 ? strstr(status, "\nTgid:") : NULL;
    if (!line)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "there is no process %d", (int)tid);
    *pid = (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10);
    return ZS_OK;
}

/* Whether what a command prints would land in the middle of the recording. */
static bool is_standard_output(int fd)
{
    struct stat file, output;
    return fstat(fd, &file) == 0 && fstat(STDOUT_FILENO, &output) == 0 && !S_ISCHR(file.st_mode) &&
           file.st_dev == output.st_dev && file.st_ino == output.st_ino;
}

static int find_target(struct zs_sampler *sampler, const struct zs_sampler_options *options,
                       struct zs_error *error)
{
    if (options->command) {
        struct zs_child_streams streams = {
            ZS_CHILD_INHERIT, is_standard_output(sampler->fd) ? STDERR_FILENO : ZS_CHILD_INHERIT,
            ZS_CHILD_INHERIT};
        ZS_TRY(zs_child_start(&sampler->child, options->command, &streams, error));
        sampler->has_child = true;
        sampler->pid = sampler->child.pid;
    } else if (options->pid) {
        ZS_TRY(find_process(options->pid, &sampler->pid, error));
    }
    if (sampler->pid)
        sampler->pid_fd = (int)syscall(SYS_pidfd_open, sampler->pid, 0);
    return ZS_OK;
}

static void set_tracking(struct zs_sampler *sampler, size_t tracker)
{
    zs_vec_each (event, &sampler->plan.list.events) {
        struct perf_event_attr *attr = &event->attr;
        bool tracks = event == &sampler->plan.list.events.items[tracker];
        attr->disabled = !event->follows;
        attr->inherit = !sampler->whole_cpus;
        attr->enable_on_exec = sampler->has_child && !sampler->whole_cpus && !event->follows;
        attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = tracks;
        attr->build_id &= tracks;
        sampler->sees_kernel |= !attr->exclude_kernel;
        sampler->totals.skewed |=
            zs_ibs_discarding_term(zs_ibs_unit_named(event->pmu), attr) != NULL;
    }
}

/* A thread that starts while the events are being opened may or may not inherit them. Opening it
 * too could count it twice, so the only sure way is to start again. */
static int attach(struct zs_sampler *sampler, struct setup *setup,
                  const struct zs_taps_request *request, struct zs_error *error)
{
    for (int tries = 0; tries < ATTACH_TRIES; tries++) {
        zs_taps_close(&sampler->taps);
        ZS_TRY(zs_tids_list(sampler->pid, &setup->threads, error));
        ZS_TRY(zs_taps_open(&sampler->taps, request, error));
        ZS_TRY(zs_tids_list(sampler->pid, &setup->threads_after, error));
        if (zs_tids_are_among(&setup->threads_after, &setup->threads))
            return ZS_OK;
    }
    return zs_plan_warn(&sampler->plan, error,
                        "threads kept starting during the attach, so some may be left out");
}

static int describe_events(const struct zs_sampler *sampler, struct zs_meta *meta,
                           struct zs_error *error)
{
    zs_vec_each (event, &sampler->plan.list.events) {
        ZS_TRY(zs_meta_add_event(meta, &event->attr, sizeof event->attr, error));
        ZS_TRY(
            zs_meta_set_text(&meta->events.items[meta->events.count - 1].name, event->name, error));
    }
    zs_vec_each (tap, &sampler->taps.all)
        ZS_TRY(zs_meta_add_id(meta, tap->event, tap->id, error));
    return ZS_OK;
}

static int prepare_to_unwind(struct zs_sampler *sampler, struct zs_error *error)
{
    if (!(sampler->dumps = calloc(1, sizeof *sampler->dumps)))
        return zs_fail_memory(error);
    zs_vec_each (event, &sampler->meta.events)
        zs_stack_dumps_withdraw(&event->attr);
    return describe_events(sampler, &sampler->dumps->meta, error);
}

static int prepare_wall(struct zs_sampler *sampler, const struct setup *setup,
                        struct zs_error *error)
{
    enum { NS_PER_SECOND = 1000000000 };
    if (!sampler->has_child)
        ZS_TRY(zs_wall_check_access(setup->threads.ids.items[setup->threads.ids.count - 1], error));
    if (!(sampler->wall = calloc(1, sizeof *sampler->wall)))
        return zs_fail_memory(error);
    sampler->wall->dumps = sampler->dumps;
    sampler->wall->period = NS_PER_SECOND / setup->options.frequency;
    snprintf(sampler->plan.reason, sizeof sampler->plan.reason,
             "the wall clock shows where each thread runs and where it waits");
    snprintf(sampler->plan.list.events.items[0].name,
             sizeof sampler->plan.list.events.items[0].name, ZS_WALL_EVENT);
    if (!sampler->sees_kernel)
        ZS_TRY(zs_plan_warn(
            &sampler->plan, error,
            "time that a thread runs in the kernel goes to its next sample in user mode"));
    return zs_meta_set_text(&sampler->meta.events.items[0].name, ZS_WALL_EVENT, error);
}

static int set_up(struct zs_sampler *sampler, struct setup *setup, const enum zs_lane *lane,
                  struct zs_error *error)
{
    const struct zs_sampler_options *options = &setup->options;
    static const enum zs_lane timer = ZS_LANE_TIMER;
    ZS_TRY(check_options(options, error));
    if (options->flags & ZS_SAMPLER_WALL) {
        ZS_TRY(adapt_to_wall(&setup->options, error));
        lane = &timer;
    }
    ZS_TRY(zs_machine_list_cpus(NULL, &setup->cpus, error));
    ZS_TRY(zs_machine_list_cpus(options->cpus, &setup->sampled_cpus, error));
    ZS_TRY(find_target(sampler, options, error));
    zs_host_probe(&sampler->host);
    sampler->whole_cpus = options->cpus || options->flags & ZS_SAMPLER_ALL_CPUS;
    if (!sampler->whole_cpus)
        ZS_TRY(zs_tids_list(sampler->pid, &setup->threads, error));
    if (!setup->threads.ids.count &&
        !zs_vec_push(&setup->threads.ids, sampler->whole_cpus ? -1 : sampler->pid))
        return zs_fail_memory(error);

    /* The first thread may have ended, leaving the others to run on. */
    struct zs_lane_target target = {setup->threads.ids.items[0], setup->sampled_cpus.all.items[0]};
    struct zs_plan *plan = &sampler->plan;
    int status = ZS_ERR_NOT_FOUND;
    for (size_t i = 0; i < setup->threads.ids.count && status == ZS_ERR_NOT_FOUND; i++) {
        target.pid = setup->threads.ids.items[i];
        status = lane ? zs_plan_take(plan, *lane, &sampler->host, options, target, error)
                      : zs_plan_choose(plan, &sampler->host, options, target, error);
    }
    ZS_TRY(status);
    bool some_cpus = setup->sampled_cpus.all.count < setup->cpus.all.count;
    if (some_cpus)
        ZS_TRY(zs_plan_add_tracker(plan, error));
    set_tracking(sampler, some_cpus ? plan->list.events.count - 1 : 0);

    struct zs_taps_request request = {&plan->list, &setup->threads, &setup->cpus,
                                      &setup->sampled_cpus, ring_size_for(setup)};
    ZS_TRY(sampler->whole_cpus ? zs_taps_open(&sampler->taps, &request, error)
                               : attach(sampler, setup, &request, error));
    ZS_TRY(describe_events(sampler, &sampler->meta, error));
    if (options->flags & ZS_SAMPLER_UNWIND)
        ZS_TRY(prepare_to_unwind(sampler, error));
    if (options->flags & ZS_SAMPLER_WALL)
        ZS_TRY(prepare_wall(sampler, setup, error));
    return zs_machine_describe(&sampler->host, &sampler->meta, error);
}

int zs_sampler_prepare(const struct zs_sampler_options *options, const enum zs_lane *lane, int fd,
                       struct zs_sampler **sampler, struct zs_error *error)
{
    struct setup setup = {0};
    if (!(*sampler = calloc(1, sizeof **sampler)))
        return zs_fail_memory(error);
    (*sampler)->fd = fd;
    (*sampler)->pid_fd = -1;
    ZS_TRY(zs_sized_read(&setup.options, sizeof setup.options, options, error));
    int status = set_up(*sampler, &setup, lane, error);
    zs_vec_free(&setup.cpus.all);
    zs_vec_free(&setup.sampled_cpus.all);
    zs_vec_free(&setup.threads.ids);
    zs_vec_free(&setup.threads_after.ids);
    return status;
}

static int store(void *context, const struct zs_record *record, struct zs_error *error)
{
    struct zs_sampler *sampler = context;
    uint64_t lost;
    sampler->totals.samples += record->type == PERF_RECORD_SAMPLE;
    sampler->totals.throttles += record->type == PERF_RECORD_THROTTLE;
    if ((record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES) &&
        zs_record_parse_lost(record, &lost)) {
        sampler->totals.lost += lost;
        sampler->totals.gaps += !lost;
    }
    if (sampler->order.visit)
        ZS_TRY(zs_order_push(&sampler->order, record, sampler->writer.written, error));
    return sampler->fd < 0 ? ZS_OK : zs_perf_writer_add(&sampler->writer, record, error);
}

/* Takes each record as it comes from a ring, or is made up. */
static int take(void *context, const struct zs_record *record, struct zs_error *error)
{
    struct zs_sampler *sampler = context;
    if (record->type == PERF_RECORD_MMAP2)
        ZS_TRY(zs_mapped_code_note(&sampler->code, record, error));
    return sampler->dumps ? zs_stack_dumps_push(sampler->dumps, record, error)
                          : store(sampler, record, error);
}

static struct zs_backfill backfill_of(struct zs_sampler *sampler)
{
    return (struct zs_backfill){&sampler->meta.events.items[0].attr, take, sampler};
}

static int begin_unwinding(struct zs_sampler *sampler, struct zs_error *error)
{
    struct zs_wall *wall = sampler->wall;
    if (!wall)
        return zs_stack_dumps_begin(sampler->dumps, &sampler->meta, store, sampler, error);
    wall->sink = store;
    wall->context = sampler;
    return zs_stack_dumps_begin(sampler->dumps, &sampler->meta, zs_wall_take, wall, error);
}

int zs_sampler_launch(struct zs_sampler *sampler, zs_perf_visit *visit, void *context,
                      struct zs_error *error)
{
    sampler->order = (struct zs_order){.meta = &sampler->meta, .visit = visit, .context = context};
    sampler->code = (struct zs_mapped_code){.meta = &sampler->meta};
    if (sampler->has_child && !sampler->whole_cpus)
        sampler->code.started = zs_wall_seconds();
    if (sampler->fd >= 0)
        ZS_TRY(zs_perf_writer_begin(&sampler->writer, sampler->fd, &sampler->meta, error));
    if (sampler->dumps)
        ZS_TRY(begin_unwinding(sampler, error));
    struct zs_backfill backfill = backfill_of(sampler);
    if (sampler->sees_kernel)
        ZS_TRY(zs_backfill_kernel(&backfill, error));
    /* Switching on first leaves no moment at which a new mapping is in neither account. */
    if (sampler->whole_cpus || !sampler->has_child) {
        zs_taps_switch(&sampler->taps, true);
        ZS_TRY(zs_backfill_process(&backfill, sampler->whole_cpus ? -1 : sampler->pid, error));
    }
    return sampler->has_child ? zs_child_release(&sampler->child, error) : ZS_OK;
}

int zs_sampler_start(const struct zs_sampler_options *options, int fd, struct zs_sampler **sampler,
                     struct zs_error *error)
{
    if (!options || !sampler || fd < 0)
        return zs_fail(error, ZS_ERR_ARGUMENT, "a sampler needs options, a descriptor and a place");
    int status = zs_sampler_prepare(options, NULL, fd, sampler, error);
    if (status == ZS_OK)
        status = zs_sampler_launch(*sampler, NULL, NULL, error);
    if (status != ZS_OK) {
        zs_sampler_free(*sampler);
        *sampler = NULL;
    }
    return status;
}

const char *zs_sampler_explain(const struct zs_sampler *sampler)
{
    return sampler->plan.reason;
}

static int drain(struct zs_sampler *sampler, struct zs_error *error)
{
    static const struct perf_event_header round_end = {ZS_RECORD_FINISHED_ROUND, 0,
                                                       sizeof round_end};
    struct zs_record record = zs_record_at((const uint8_t *)&round_end);
    int any = zs_taps_drain(&sampler->taps, take, sampler, error);
    ZS_TRY(any);
    /* An empty round is not worth storing, but it lets a listener catch up. */
    bool holds_some = sampler->dumps && sampler->dumps->order.entries.count;
    if (sampler->wall)
        ZS_TRY(zs_wall_tick(sampler->wall, error));
    if (!any && !holds_some && !sampler->wall)
        return sampler->order.visit ? zs_order_push(&sampler->order, &record, 0, error) : ZS_OK;
    ZS_TRY(take(sampler, &record, error));
    return sampler->fd < 0 ? ZS_OK : zs_perf_writer_flush(&sampler->writer, error);
}

static bool is_exiting(pid_t pid)
{
    enum { PF_EXITING = 4 };
    char text[1024];
    unsigned flags;
    const char *name_end =
        zs_sysfs_text(text, sizeof text, "/proc/%d/stat", (int)pid) ? strrchr(text, ')') : NULL;
    return !name_end || sscanf(name_end, ") %*s %*s %*s %*s %*s %*s %u", &flags) != 1 ||
           flags & PF_EXITING;
}

/* The kernel takes its events off a process that changes its privilege by an exec. */
static int notice_cut_off(struct zs_sampler *sampler, struct zs_error *error)
{
    if (sampler->cut_off || !zs_taps_all_hung_up(&sampler->taps) || is_exiting(sampler->pid))
        return ZS_OK;
    sampler->cut_off = true;
    struct zs_backfill backfill = backfill_of(sampler);
    ZS_TRY(zs_backfill_loss(&backfill, sampler->taps.all.items[0].id, 0, error));
    return zs_plan_warn(&sampler->plan, error,
                        "the kernel stopped sampling before the process ended, as it does at the "
                        "exec of a setuid program; -a samples those");
}

static int poll_once(struct zs_sampler *sampler, int timeout_ms, struct zs_error *error)
{
    int until_tick = sampler->wall ? zs_wall_timeout_ms(sampler->wall) : timeout_ms;
    if (timeout_ms < 0 || until_tick < timeout_ms)
        timeout_ms = until_tick;
    int ended = zs_taps_wait(&sampler->taps, sampler->pid_fd, timeout_ms, error);
    ZS_TRY(ended);
    if (sampler->has_child)
        ended =
            sampler->child.pid ? zs_child_poll(&sampler->child, &sampler->wait_status, error) : 1;
    else if (sampler->pid && sampler->pid_fd < 0)
        ended = kill(sampler->pid, 0) < 0 && errno == ESRCH;
    ZS_TRY(ended);
    ZS_TRY(drain(sampler, error));
    if (!ended)
        ZS_TRY(notice_cut_off(sampler, error));
    return !ended;
}

static int report_failure(const struct zs_sampler *sampler, struct zs_error *error)
{
    if (error && sampler->failure.status)
        *error = sampler->failure;
    return sampler->failure.status;
}

int zs_sampler_poll(struct zs_sampler *sampler, int timeout_ms, struct zs_error *error)
{
    if (sampler->finished)
        return zs_fail(error, ZS_ERR_STATE, "the sampler has finished");
    int running = sampler->failure.status ? -1 : poll_once(sampler, timeout_ms, &sampler->failure);
    return running < 0 ? report_failure(sampler, error) : running;
}

/* The kernel reports a loss only ahead of a later record, and now none will come. */
static int store_last_loss(struct zs_sampler *sampler, struct zs_error *error)
{
    struct zs_backfill backfill = backfill_of(sampler);
    uint64_t id = sampler->taps.all.items[0].id, lost;
    if (!zs_taps_count_lost(&sampler->taps, &lost))
        return zs_taps_ended_full(&sampler->taps) ? zs_backfill_loss(&backfill, id, 0, error)
                                                  : ZS_OK;
    return lost > sampler->totals.lost
               ? zs_backfill_loss(&backfill, id, lost - sampler->totals.lost, error)
               : ZS_OK;
}

static int finish_wall(struct zs_sampler *sampler, struct zs_error *error)
{
    struct zs_wall *wall = sampler->wall;
    ZS_TRY(zs_wall_finish(wall, error));
    uint64_t kept = wall->running_ns + wall->waiting_ns;
    if (wall->unreadable_ns)
        ZS_TRY(zs_plan_warn(&sampler->plan, error,
                            "%.3f s of threads that this user may not trace are left out",
                            (double)wall->unreadable_ns / 1e9));
    if (wall->stackless_ns > kept / 100)
        ZS_TRY(
            zs_plan_warn(&sampler->plan, error,
                         "%.3f s of threads that ended before the timer sampled them are left out",
                         (double)wall->stackless_ns / 1e9));
    if (wall->crowded_ns > wall->elapsed_ns / 4)
        ZS_TRY(zs_plan_warn(
            &sampler->plan, error,
            "zenscope had to wait for a CPU in %.0f%% of the run, so a wait of about a "
            "tick or less may count under a neighbouring one",
            100.0 * (double)wall->crowded_ns / (double)wall->elapsed_ns));
    struct zs_backfill backfill = backfill_of(sampler);
    uint64_t missed = wall->unreadable_ns / wall->period;
    return missed ? zs_backfill_loss(&backfill, sampler->taps.all.items[0].id, 0, error) : ZS_OK;
}

static int finish_unwinding(struct zs_sampler *sampler, struct zs_error *error)
{
    char warning[ZS_CHAIN_WARNING_SIZE];
    if (!sampler->dumps)
        return ZS_OK;
    ZS_TRY(zs_stack_dumps_flush(sampler->dumps, error));
    if (sampler->wall)
        ZS_TRY(finish_wall(sampler, error));
    if (!zs_chain_ends_warn(sampler->wall ? &sampler->wall->ends : &sampler->dumps->ends, true,
                            warning))
        return ZS_OK;
    return zs_plan_warn(&sampler->plan, error, "%s", warning);
}

/* A pipe has its features at the start, and cannot be read back. */
static int keep_names(struct zs_sampler *sampler, struct zs_error *error)
{
    struct zs_error cause;
    ZS_TRY(zs_perf_writer_flush(&sampler->writer, error));
    if (sampler->writer.piped ||
        zs_mapped_code_keep_names(&sampler->code, sampler->fd, &cause) == ZS_OK)
        return ZS_OK;
    return zs_plan_warn(&sampler->plan, error,
                        "the names of generated code and of files out of reach are not stored: %s",
                        cause.message);
}

static int complete(struct zs_sampler *sampler, struct zs_error *error)
{
    zs_taps_switch(&sampler->taps, false);
    ZS_TRY(drain(sampler, error));
    ZS_TRY(finish_unwinding(sampler, error));
    ZS_TRY(store_last_loss(sampler, error));
    if (sampler->order.visit)
        ZS_TRY(zs_order_finish(&sampler->order, error));
    if (sampler->fd < 0)
        return ZS_OK;
    ZS_TRY(keep_names(sampler, error));
    return zs_perf_writer_finish(&sampler->writer, error);
}

int zs_sampler_finish(struct zs_sampler *sampler, struct zs_survey_totals *totals, int *wait_status,
                      struct zs_error *error)
{
    if (sampler->finished)
        return zs_fail(error, ZS_ERR_STATE, "the sampler has finished");
    sampler->finished = true;
    if (!sampler->failure.status)
        complete(sampler, &sampler->failure);
    zs_taps_close(&sampler->taps);
    if (sampler->has_child && sampler->child.pid)
        ZS_TRY(zs_child_wait(&sampler->child, &sampler->wait_status, error));
    if (wait_status)
        *wait_status = sampler->wait_status;
    ZS_TRY(report_failure(sampler, error));
    return totals ? zs_sized_write(totals, &sampler->totals, sizeof sampler->totals, error) : ZS_OK;
}

void zs_sampler_free(struct zs_sampler *sampler)
{
    if (!sampler)
        return;
    zs_taps_close(&sampler->taps);
    if (sampler->has_child)
        zs_child_close(&sampler->child);
    if (sampler->pid_fd >= 0)
        close(sampler->pid_fd);
    if (sampler->dumps)
        zs_stack_dumps_free(sampler->dumps);
    free(sampler->dumps);
    if (sampler->wall)
        zs_wall_free(sampler->wall);
    free(sampler->wall);
    zs_order_free(&sampler->order);
    zs_perf_writer_free(&sampler->writer);
    zs_mapped_code_free(&sampler->code);
    zs_meta_free(&sampler->meta);
    zs_plan_free(&sampler->plan);
    free(sampler);
}
