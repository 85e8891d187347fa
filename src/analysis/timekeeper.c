#include "analysis/timekeeper.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

#define NO_MORE UINT64_MAX

static int refuse(const struct zs_recording *recording, const char *purpose, struct zs_error *error)
{
    const struct zs_trace_info *info = recording->info;
    if (info->version == 1) {
        zs_error_set(error, ZS_ERR_FORMAT,
                     "%s needs times, and %s has no clock: it is in version 1 of the trace format",
                     purpose, recording->name);
        zs_error_advise(error, "record it again with this zenscope");
    } else {
        zs_error_set(
            error, ZS_ERR_FORMAT,
            "%s needs times, and %s has no clock: it was not recorded with one (backend %s)",
            purpose, recording->name, info->backend);
        zs_error_advise(error,
                        "record it with `zenscope trace` and the backend recompile or ptrace");
    }
    return ZS_ERR_FORMAT;
}

int zs_recording_check_clock(const struct zs_recording *recording, const struct zs_query *query,
                             const char *purpose, struct zs_error *error)
{
    struct zs_trace_clock clock = zs_trace_clock_of(recording->info);
    if (!clock.exists)
        return refuse(recording, purpose, error);
    if (clock.has_failed)
        zs_note_incomplete(query->notes,
                           "clock: the kernel stopped trusting the time-stamp counter while %s was "
                           "recorded, so its times may be wrong; record it again",
                           recording->name);
    if (strcmp(recording->info->backend, "ptrace") == 0)
        zs_note(query->notes, "the program was single-stepped, which makes computing thousands of "
                              "times slower, and adds some microseconds to each system call");
    return ZS_OK;
}

static bool is_timed(const struct zs_run *run)
{
    return !run->count && run->marker == ZS_MARKER_EVENT && (ZS_TIMED_EVENTS >> run->argument & 1);
}

static struct zs_moment moment_of(const struct zs_timekeeper *keeper, const struct zs_run *run,
                                  const uint64_t *values, uint64_t earliest)
{
    uint64_t start = zs_trace_clock_ns(&keeper->clock, values[0]);
    uint64_t end = zs_trace_clock_ns(&keeper->clock, values[0] + values[1]);
    start = ZS_MAX(start, earliest);
    return (struct zs_moment){run->position, start, ZS_MAX(start, end)};
}

/* Reads on to the first event after `position`. */
static int look_ahead(struct zs_timekeeper *keeper, uint64_t position)
{
    while (keeper->after.position <= position) {
        struct zs_run run;
        int more;
        while ((more = zs_cursor_next(keeper->ahead, &run, keeper->error)) > 0 && !is_timed(&run))
            continue;
        ZS_TRY(more);
        struct zs_moment before = keeper->after;
        struct zs_moment after = {NO_MORE, before.end, before.end};
        if (more)
            after = moment_of(keeper, &run, zs_cursor_event(keeper->ahead), before.end);
        /* A ring may have dropped the event before the first instructions. */
        if (before.end == 0)
            before.end = after.start;
        keeper->before = before;
        keeper->after = after;
    }
    keeper->pace = (double)(keeper->after.start - keeper->before.end) /
                   (double)(keeper->after.position - keeper->before.position);
    return ZS_OK;
}

static inline void move_to(struct zs_timekeeper *keeper, uint64_t position)
{
    double ns = keeper->pace * (double)(int64_t)(position - keeper->before.position);
    uint64_t time = ZS_MIN(keeper->before.end + (uint64_t)(int64_t)ns, keeper->after.start);
    keeper->now = ZS_MAX(keeper->now, time);
}

/* Moves to the start of the instruction at `position`. */
static inline int arrive(struct zs_timekeeper *keeper, uint64_t position)
{
    if (position >= keeper->after.position)
        ZS_TRY(look_ahead(keeper, position));
    move_to(keeper, position);
    return ZS_OK;
}

static int enter(void *context, struct zs_frame *frame)
{
    struct zs_timekeeper *keeper = context;
    /* A frame that comes back does so ahead of the events at its position. */
    if (!frame->resumed || keeper->now == 0)
        ZS_TRY(arrive(keeper, frame->entered));
    return keeper->visitor->enter ? keeper->visitor->enter(keeper->visitor->context, frame) : ZS_OK;
}

static void tell_of_suspension(struct zs_timekeeper *keeper, uint64_t position)
{
    keeper->suspended_at = position;
    uint64_t ns =
        zs_recording_suspended_ns(keeper->recording, zs_cursor_thread(keeper->ahead), position);
    if (ns == 0 || !keeper->visitor->run)
        return;
    struct zs_run run = {
        .position = position, .marker = ZS_MARKER_EVENT, .argument = ZS_EVENT_STACK};
    keeper->lapse = (struct zs_lapse){.start = keeper->now, .ns = ns, .activity = ZS_SUSPENDED};
    keeper->visitor->run(keeper->visitor->context, &run, NULL);
}

static void leave(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how)
{
    struct zs_timekeeper *keeper = context;
    if (how == ZS_LEAVE_SUSPENDED && position != keeper->suspended_at)
        tell_of_suspension(keeper, position);
    if (keeper->visitor->leave)
        keeper->visitor->leave(keeper->visitor->context, frame, position, how);
}

static void take_event(struct zs_timekeeper *keeper, const struct zs_run *run,
                       const uint64_t *values)
{
    enum { BY_SIGNAL = 2 };
    struct zs_moment moment = moment_of(keeper, run, values, keeper->now);
    struct zs_lapse *lapse = &keeper->lapse;
    *lapse = (struct zs_lapse){.start = moment.start, .ns = moment.end - moment.start};
    keeper->now = moment.end;
    if (run->argument == ZS_EVENT_SYSCALL) {
        lapse->activity = ZS_IN_SYSCALL;
        lapse->syscall = (uint32_t)values[ZS_SYSCALL_NUMBER];
        keeper->first_wait_ns += run->position ? 0 : lapse->ns;
    } else if (run->argument == ZS_EVENT_PAUSE) {
        lapse->activity = ZS_PAUSED;
    } else if (run->argument == ZS_EVENT_PREEMPTED) {
        lapse->activity = values[BY_SIGNAL] ? ZS_STOPPED : ZS_PREEMPTED;
    }
}

static int take_run(void *context, const struct zs_run *run, const struct zs_cursor *cursor)
{
    struct zs_timekeeper *keeper = context;
    if (is_timed(run)) {
        take_event(keeper, run, zs_cursor_event(cursor));
    } else if (run->count) {
        ZS_TRY(arrive(keeper, run->position));
        uint64_t start = keeper->now;
        move_to(keeper, run->position + run->count);
        keeper->lapse = (struct zs_lapse){.start = start, .ns = keeper->now - start};
    } else {
        keeper->lapse = (struct zs_lapse){.start = keeper->now};
    }
    return keeper->visitor->run ? keeper->visitor->run(keeper->visitor->context, run, cursor)
                                : ZS_OK;
}

int zs_timekeeper_walk(struct zs_timekeeper *keeper, struct zs_stacks *stacks, uint32_t thread,
                       uint64_t last, const struct zs_stack_visitor *visitor,
                       struct zs_error *error)
{
    const struct zs_recording *recording = zs_stacks_recording(stacks);
    *keeper = (struct zs_timekeeper){.visitor = visitor,
                                     .error = error,
                                     .recording = recording,
                                     .clock = zs_trace_clock_of(recording->info)};
    ZS_TRY(zs_cursor_open(recording->reader, thread, &keeper->ahead, error));
    zs_cursor_want_events(keeper->ahead, ZS_TIMED_EVENTS);
    struct zs_stack_visitor timed = {.enter = enter,
                                     .leave = leave,
                                     .run = take_run,
                                     .context = keeper,
                                     .progress = visitor->progress};
    int status = zs_stacks_walk_events(stacks, thread, last, ZS_TIMED_EVENTS, &timed, error);
    zs_cursor_close(keeper->ahead);
    return status;
}

int zs_recording_walk(const struct zs_recording *recording, const struct zs_query *query,
                      struct zs_timekeeper *keeper, const struct zs_stack_visitor *visitor,
                      uint32_t *thread, struct zs_error *error)
{
    struct zs_stacks *stacks = zs_stacks_new(recording);
    int status = stacks ? ZS_OK : zs_fail_memory(error);
    uint64_t first_waits_ns = 0;
    for (*thread = 0; status == ZS_OK && *thread < recording->info->thread_count; ++*thread) {
        if (!zs_query_has_thread(query, *thread))
            continue;
        status = keeper ? zs_timekeeper_walk(keeper, stacks, *thread, query->last, visitor, error)
                        : zs_stacks_walk(stacks, *thread, query->last, visitor, error);
        first_waits_ns += keeper ? keeper->first_wait_ns : 0;
    }
    if (first_waits_ns && query->wall && !query->function && !recording->info->function)
        zs_note(query->notes,
                "%.3f ms in system calls that were under way when tracing began are left out, "
                "as they follow no instruction; --view waits has them",
                (double)first_waits_ns / 1e6);
    zs_stacks_delete(stacks);
    return status;
}

int zs_recording_walk_whole(const struct zs_recording *recording, struct zs_timekeeper *keeper,
                            const struct zs_stack_visitor *visitor, uint32_t *thread,
                            struct zs_error *error)
{
    const struct zs_query everything = {.thread = ZS_ALL_THREADS};
    struct zs_recording whole = zs_recording_whole(recording);
    return zs_recording_walk(&whole, &everything, keeper, visitor, thread, error);
}

const char *zs_activity_name(enum zs_activity activity, uint32_t syscall,
                             char text[ZS_ACTIVITY_NAME_SIZE])
{
    static const char *const activities[] = {[ZS_COMPUTING] = "computing",
                                             [ZS_PREEMPTED] = "preempted",
                                             [ZS_STOPPED] = "stopped",
                                             [ZS_PAUSED] = "tracer",
                                             [ZS_SUSPENDED] = "suspended"};
    static const char *const syscalls[] = {
#include "syscall_names.inc"
    };
    if (activity != ZS_IN_SYSCALL)
        return activities[activity];
    if (syscall < ZS_COUNT(syscalls) && syscalls[syscall])
        return syscalls[syscall];
    snprintf(text, ZS_ACTIVITY_NAME_SIZE, "syscall_%" PRIu32, syscall);
    return text;
}
