#include "counter/measure.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/util.h"
#include "counter/set.h"
#include "process/control.h"

#define LONGEST_SLEEP_NS 100000000 /* a signal can slip in between testing `stop` and sleeping */
#define BLIND_SLEEP_NS 2000000     /* with no pidfd, the end has to be looked for */
#define SHORT_CALL_NS 1000000      /* a ptrace round trip is some percent of this */

/* The counters of a thread that has called the function. They run on between calls, which keeps
 * multiplexed groups taking their turns; only what they gain inside a call is kept. */
struct caller {
    struct zs_counter_set set;
    bool inside;
    struct zs_counter_value kept_up_to[];
};

struct run {
    const struct zs_measure_options *options;
    struct zs_measurement *measurement;
    size_t count;
    struct zs_counter_set whole; /* without a function */
    ZS_VEC(struct caller *) callers;
    bool was_called;
    struct zs_counter_value *totals, *reported, *scratch;
    uint64_t started_ns, reported_ns;
};

static void note_start(void *context, pid_t pid)
{
    struct run *run = context;
    run->started_ns = zs_now_ns();
    if (run->options->started)
        run->options->started(run->options->context, pid);
}

static int collect_from(struct run *run, struct caller *caller, struct zs_error *error)
{
    ZS_TRY(zs_counter_set_read(&caller->set, false, run->scratch, error));
    for (size_t i = 0; i < run->count; i++) {
        struct zs_counter_value gained = run->scratch[i];
        zs_counter_subtract(&gained, &caller->kept_up_to[i]);
        if (caller->inside)
            zs_counter_add(&run->totals[i], &gained);
        caller->kept_up_to[i] = run->scratch[i];
    }
    return ZS_OK;
}

static int update_totals(struct run *run, struct zs_error *error)
{
    if (!run->options->function)
        return zs_counter_set_read(&run->whole, false, run->totals, error);
    zs_vec_each (caller, &run->callers)
        if ((*caller)->inside)
            ZS_TRY(collect_from(run, *caller, error));
    return ZS_OK;
}

/* Events that wait for an exec never start if it is that of a setuid program. */
static bool was_on(const struct run *run)
{
    bool any_time = run->options->function || !run->options->command;
    for (size_t i = 0; i < run->count; i++)
        any_time |= run->totals[i].enabled_ns > 0;
    return any_time;
}

static int report_interval(void *context, struct zs_error *error)
{
    struct run *run = context;
    ZS_TRY(update_totals(run, error));
    uint64_t now = zs_now_ns() - run->started_ns;
    if (run->options->function && !run->was_called) {
        run->reported_ns = now; /* the name may yet prove unknown, and zeros would be wrong */
        return ZS_OK;
    }
    for (size_t i = 0; i < run->count; i++) {
        run->scratch[i] = run->totals[i];
        zs_counter_subtract(&run->scratch[i], &run->reported[i]);
        run->reported[i] = run->totals[i];
    }
    zs_count_plan_settle(run->options->plan, run->scratch, was_on(run));
    run->options->interval(run->options->context, run->reported_ns, now, run->scratch);
    run->reported_ns = now;
    return ZS_OK;
}

static int on_enter(void *context, struct zs_watch_call *call, struct zs_error *error)
{
    struct run *run = context;
    struct caller *caller = call->data;
    if (!caller) {
        caller = calloc(1, sizeof *caller + run->count * sizeof caller->kept_up_to[0]);
        if (!caller || !zs_vec_push(&run->callers, caller)) {
            free(caller);
            return zs_fail_memory(error);
        }
        call->data = caller;
        ZS_TRY(zs_counter_set_open(&caller->set, run->options->plan, call->tid, 0, error));
    }
    ZS_TRY(collect_from(run, caller, error));
    caller->inside = run->was_called = true;
    return ZS_OK;
}

static int on_leave(void *context, struct zs_watch_call *call, struct zs_error *error)
{
    struct caller *caller = call->data;
    int status = collect_from(context, caller, error);
    caller->inside = false;
    return status;
}

static void on_release(void *context, void *data)
{
    struct run *run = context;
    struct caller *caller = data;
    zs_vec_each (place, &run->callers)
        if (*place == caller)
            *place = run->callers.items[--run->callers.count];
    zs_counter_set_close(&caller->set);
    free(caller);
}

static int measure_function(struct run *run, struct zs_error *error)
{
    const struct zs_measure_options *options = run->options;
    struct zs_measurement *measurement = run->measurement;
    struct zs_watch_options watch = {.command = options->command,
                                     .pid = options->pid,
                                     .function = options->function,
                                     .duration_ns = options->duration_ns,
                                     .stop = options->stop,
                                     .enter = on_enter,
                                     .leave = on_leave,
                                     .release = on_release,
                                     .started = note_start,
                                     .tick = report_interval,
                                     .tick_ns = options->interval_ns,
                                     .context = run};
    int status = zs_watch(&watch, &measurement->calls, error);
    measurement->has_status = options->command && measurement->calls.ended;
    measurement->wait_status = measurement->calls.wait_status;
    return status;
}

/* 1 if it has ended, 0 if not, or a negative status. */
static int has_ended(struct run *run, struct zs_child *child, const struct pollfd *process,
                     struct zs_error *error)
{
    if (child)
        return zs_child_poll(child, &run->measurement->wait_status, error);
    return process->fd >= 0 ? process->revents != 0
                            : zs_tracee_status(run->options->pid, "Tgid") < 0;
}

static int wait_in_steps(struct run *run, struct zs_child *child, struct pollfd *process,
                         struct zs_error *error)
{
    const struct zs_measure_options *options = run->options;
    uint64_t step = options->interval_ns, due = step ? step : UINT64_MAX;
    uint64_t deadline = !child && options->duration_ns ? options->duration_ns : UINT64_MAX;
    for (;;) {
        int ended = has_ended(run, child, process, error);
        ZS_TRY(ended);
        uint64_t now = zs_now_ns() - run->started_ns;
        if (ended || now >= deadline || (!child && options->stop && *options->stop))
            return ZS_OK;
        if (step && now >= due) {
            ZS_TRY(report_interval(run, error));
            due += ((now - due) / step + 1) * step;
            continue;
        }
        uint64_t nap = ZS_MIN(ZS_MIN(due, deadline) - now,
                              process->fd >= 0 ? LONGEST_SLEEP_NS : BLIND_SLEEP_NS);
        ppoll(process, 1, &(struct timespec){.tv_nsec = (long)nap}, NULL);
    }
}

/* `child` is NULL for an attached process. */
static int wait_for_end(struct run *run, pid_t pid, struct zs_child *child, struct zs_error *error)
{
    if (child && !run->options->interval_ns)
        return zs_child_wait(child, &run->measurement->wait_status, error);
    struct pollfd process = {.fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN};
    int status = wait_in_steps(run, child, &process, error);
    if (process.fd >= 0)
        close(process.fd);
    return status;
}

static int count_child(struct run *run, struct zs_child *child, struct zs_error *error)
{
    zs_descriptors_allow_many(); /* one for each event on each thread */
    ZS_TRY(zs_counter_set_open(&run->whole, run->options->plan, child->pid,
                               ZS_COUNTERS_CHILDREN | ZS_COUNTERS_ON_EXEC, error));
    note_start(run, child->pid);
    ZS_TRY(zs_child_release(child, error));
    ZS_TRY(wait_for_end(run, child->pid, child, error));
    run->measurement->has_status = true;
    return ZS_OK;
}

static int measure_whole(struct run *run, struct zs_error *error)
{
    const struct zs_measure_options *options = run->options;
    if (options->command) {
        struct zs_child child;
        ZS_TRY(zs_child_start(&child, options->command, NULL, error));
        int status = count_child(run, &child, error);
        zs_child_close(&child);
        return status;
    }
    zs_descriptors_allow_many(); /* one for each event on each thread */
    ZS_TRY(zs_counter_set_open(&run->whole, options->plan, options->pid,
                               ZS_COUNTERS_PROCESS | ZS_COUNTERS_CHILDREN, error));
    run->measurement->may_miss_threads = run->whole.may_miss_threads;
    note_start(run, options->pid);
    return wait_for_end(run, options->pid, NULL, error);
}

int zs_measure(const struct zs_measure_options *options, struct zs_measurement *measurement,
               struct zs_error *error)
{
    size_t count = options->plan->events.count;
    *measurement =
        (struct zs_measurement){.values = calloc(3 * count, sizeof *measurement->values)};
    if (!measurement->values)
        return zs_fail_memory(error);
    struct run run = {.options = options,
                      .measurement = measurement,
                      .count = count,
                      .totals = measurement->values,
                      .reported = measurement->values + count,
                      .scratch = measurement->values + 2 * count};
    int status = options->function ? measure_function(&run, error) : measure_whole(&run, error);
    measurement->elapsed_ns = zs_now_ns() - run.started_ns;
    if (status == ZS_OK)
        status = options->interval_ns ? report_interval(&run, error) : update_totals(&run, error);
    zs_count_plan_settle(options->plan, run.totals, was_on(&run));
    zs_counter_set_close(&run.whole);
    zs_vec_free(&run.callers);
    return status;
}

void zs_measurement_explain(const struct zs_measure_options *options,
                            const struct zs_measurement *measurement,
                            void (*say)(void *context, bool is_gap, const char *sentence),
                            void *context)
{
    const struct zs_watch_result *calls = &measurement->calls;
    char text[256];
    zs_vec_each (note, &options->plan->notes)
        say(context, false, *note);
    if (measurement->may_miss_threads)
        say(context, true, "The process kept starting threads, and some may not be counted.");
    if (calls->gap.status != ZS_OK)
        say(context, true, calls->gap.message);
    if (calls->twin[0])
        say(context, false, calls->twin);
    if (calls->other_stacks.text[0])
        say(context, calls->other_stacks.is_go, calls->other_stacks.text);
    if (calls->unwound && !calls->other_stacks.is_go) {
        snprintf(text, sizeof text,
                 "%" PRIu64 " of %" PRIu64 " calls ended by longjmp or an exception. That shows "
                 "only at the caller's next call, so their counts run on until then.",
                 calls->unwound, calls->calls);
        say(context, false, text);
    }
    if (calls->cut) {
        snprintf(text, sizeof text,
                 "%" PRIu64 " of %" PRIu64 " calls did not return, and are counted until their "
                 "thread ended or counting stopped.",
                 calls->cut, calls->calls);
        say(context, true, text);
    }
    if (calls->calls && calls->wall_ns / calls->calls < SHORT_CALL_NS) {
        snprintf(text, sizeof text,
                 "The calls last only %.0f microseconds on average, so stopping at each one weighs "
                 "on the figures. Choose a caller, or use `count --exact` or `topdown --model`.",
                 (double)calls->wall_ns / (double)calls->calls / 1000);
        say(context, false, text);
    }
}
