#include "model/native.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "engine/native/watch.h"
#include "model/statistics.h"

#define NS 1e-9

/* The kinds of a process's CPU clock, in the low bits of its id. The first two count ticks. */
enum { CLOCK_ALL_TICKS = 0, CLOCK_USER_TICKS = 1, CLOCK_KIND_MASK = 3 };

enum {
    EMPTY_CALLS = 200,
    AMPLE_CPU = 15,        /* times the CPU cost of the stops */
    PATIENCE_CALLS = 5000, /* stopping at every call of a tiny function could take hours */
};

struct usage {
    double cpu, ticks, user_ticks; /* all in seconds; `cpu` is NAN if it cannot be read */
};

static double read_clock(clockid_t clock, int kind)
{
    struct timespec time;
    if (clock_gettime((clock & ~CLOCK_KIND_MASK) | kind, &time) != 0)
        return NAN;
    return (double)time.tv_sec + (double)time.tv_nsec * NS;
}

/* The scheduler's figure is exact for a stopped thread. Another process's ticks are on offer only
 * for all of its threads together. */
static struct usage read_usage(const struct zs_watch_call *call)
{
    struct usage usage = {NAN, NAN, NAN};
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/task/%d/schedstat", call->pid, call->tid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        ssize_t length = read(fd, text, sizeof text - 1);
        close(fd);
        text[ZS_MAX(length, 0)] = '\0';
        unsigned long long nanoseconds = strtoull(text, NULL, 10);
        usage.cpu = nanoseconds ? (double)nanoseconds * NS : NAN;
    }
    clockid_t clock;
    if (clock_getcpuclockid(call->pid, &clock) == 0) {
        usage.ticks = read_clock(clock, CLOCK_ALL_TICKS);
        usage.user_ticks = read_clock(clock, CLOCK_USER_TICKS);
    }
    return usage;
}

struct watcher {
    const struct zs_native_options *options;
    struct usage total;
    double wall;
    uint64_t calls;
    bool gave_up;
    int go; /* the child of zs_native_stop_cost() waits for a byte here */
    size_t count;
    double walls[EMPTY_CALLS], cpus[EMPTY_CALLS]; /* of the first calls */
};

static int on_enter(void *context, struct zs_watch_call *call, struct zs_error *error)
{
    (void)context;
    if (!call->data && !(call->data = malloc(sizeof(struct usage))))
        return zs_fail_memory(error);
    *(struct usage *)call->data = read_usage(call);
    return ZS_OK;
}

/* On a busy machine, waiting for a core lengthens a few calls, and may lengthen the stops. So CPU
 * time can clear a function, and the usual call can condemn it. */
static bool too_short(struct watcher *watcher, uint64_t stops)
{
    struct zs_stop_cost cost = watcher->options->stop_cost;
    if (watcher->total.cpu >= AMPLE_CPU * (double)stops * cost.cpu)
        return false;
    double least = (ZS_NATIVE_SHORTEST_CALL + 1) * cost.wall;
    return watcher->wall < (double)stops * least ||
           zs_quantile(watcher->walls, ZS_MAX(watcher->count, 1), 0.5) < least;
}

static int on_leave(void *context, struct zs_watch_call *call, struct zs_error *error)
{
    struct watcher *watcher = context;
    const struct usage *before = call->data, after = read_usage(call);
    double wall = (double)call->wall_ns * NS;
    double cpu = isnan(after.cpu - before->cpu) ? wall : after.cpu - before->cpu;
    watcher->total.cpu += cpu;
    if (!isnan(after.ticks - before->ticks + after.user_ticks - before->user_ticks)) {
        watcher->total.ticks += after.ticks - before->ticks;
        watcher->total.user_ticks += after.user_ticks - before->user_ticks;
    }
    if (watcher->count < EMPTY_CALLS) {
        watcher->walls[watcher->count] = wall;
        watcher->cpus[watcher->count++] = cpu;
    }
    watcher->wall += wall;
    watcher->gave_up = ++watcher->calls % PATIENCE_CALLS == 0 && too_short(watcher, watcher->calls);
    return watcher->gave_up ? zs_fail(error, ZS_ERR_LIMIT, "the calls are too short") : ZS_OK;
}

static void on_release(void *context, void *data)
{
    (void)context;
    free(data);
}

static void tell_caller(void *context, pid_t pid)
{
    const struct zs_native_options *options = ((struct watcher *)context)->options;
    if (options->started)
        options->started(options->context, pid);
}

static int watch(struct zs_watch_options options, struct watcher *watcher,
                 struct zs_watch_result *result, struct zs_error *error)
{
    options.enter = on_enter;
    options.leave = on_leave;
    options.release = on_release;
    options.context = watcher;
    return zs_watch(&options, result, error);
}

static int time_function(const struct zs_native_options *options, struct zs_native_run *run,
                         struct zs_error *error)
{
    struct watcher watcher = {.options = options};
    struct zs_watch_result result = {0};
    int status = watch((struct zs_watch_options){.command = options->command,
                                                 .function = options->function,
                                                 .streams = options->streams,
                                                 .started = tell_caller},
                       &watcher, &result, error);
    ZS_TRY(watcher.gave_up ? ZS_OK : status);
    const struct usage *total = &watcher.total;
    uint64_t stops = watcher.calls + result.extra_stops;
    double cpu_stops = (double)stops * options->stop_cost.cpu;
    double kernel = total->ticks > 0 ? total->cpu * (1 - total->user_ticks / total->ticks) : 0;
    *run = (struct zs_native_run){
        .wait_status = result.wait_status,
        .seconds = fmax(watcher.wall - (double)stops * options->stop_cost.wall, 0),
        .cpu_seconds = fmax(total->cpu - cpu_stops, 0),
        .kernel_seconds = fmax(kernel - cpu_stops, 0),
        .calls = watcher.calls,
        .unfinished = result.unwound + result.cut,
        .gap = result.gap,
        .other_stacks = result.other_stacks,
        .too_short = watcher.gave_up || too_short(&watcher, stops),
    };
    return ZS_OK;
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static int time_command(const struct zs_native_options *options, struct zs_native_run *run,
                        struct zs_error *error)
{
    struct zs_child child;
    *run = (struct zs_native_run){0};
    ZS_TRY(zs_child_start(&child, options->command, options->streams, error));
    if (options->started)
        options->started(options->context, child.pid);
    uint64_t start = zs_now_ns();
    int status = zs_child_release(&child, error);
    if (status == ZS_OK)
        status = zs_child_wait(&child, &run->wait_status, error);
    run->seconds = (double)(zs_now_ns() - start) * NS;
    run->kernel_seconds = seconds_of(child.usage.ru_stime);
    run->cpu_seconds = seconds_of(child.usage.ru_utime) + run->kernel_seconds;
    zs_child_close(&child);
    return status;
}

int zs_native_time(const struct zs_native_options *options, struct zs_native_run *run,
                   struct zs_error *error)
{
    return options->function ? time_function(options, run, error)
                             : time_command(options, run, error);
}

static void release_child(void *context, pid_t pid)
{
    (void)pid;
    send(((struct watcher *)context)->go, "", 1, MSG_NOSIGNAL);
}

/* The function is the C library's, whose name survives in a stripped program. */
static _Noreturn void call_empty_function(int go)
{
    long (*volatile empty)(long) = labs;
    char byte;
    for (int i = read(go, &byte, 1) == 1 ? EMPTY_CALLS : 0; i > 0; i--)
        empty(i);
    _exit(0);
}

int zs_native_stop_cost(struct zs_stop_cost *cost, struct zs_error *error)
{
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
        return zs_fail_errno(error, "cannot make a socket pair");
    pid_t pid = fork();
    if (pid == 0) {
        close(channel[0]);
        call_empty_function(channel[1]);
    }
    struct watcher watcher = {.options = &(struct zs_native_options){0}, .go = channel[0]};
    struct zs_watch_result result = {0};
    int status = pid < 0 ? zs_fail_errno(error, "cannot start a process")
                         : watch((struct zs_watch_options){.pid = pid,
                                                           .function = "labs",
                                                           .started = release_child},
                                 &watcher, &result, error);
    close(channel[0]);
    close(channel[1]);
    if (pid > 0 && !result.ended)
        waitpid(pid, NULL, 0);
    ZS_TRY(status);
    cost->wall = zs_quantile(watcher.walls, ZS_MAX(watcher.count, 1), 0.5);
    cost->cpu = zs_quantile(watcher.cpus, ZS_MAX(watcher.count, 1), 0.5);
    return ZS_OK;
}
