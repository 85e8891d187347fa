#include "survey/wall.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/uio.h>

#include "base/util.h"
#include "host/sysfs.h"

enum {
    NS_PER_MS = 1000000,
    VISIT_NS = 100000, /* a tick lasts at least this long for each thread */
    LATE_ONE_IN = 20,  /* of the recent time, spent waiting for a CPU, makes the ticks crowded */
    RECENT_TICKS = 16,
    MAX_SAMPLES_AT_ONCE = 64,
    STACK_COPY = 60 << 10,
    STATE_SIZE = 256,
    PROGRESS_SIZE = 64,
};

struct zs_wall_thread {
    uint32_t tid, place;
    ZS_VEC(uint64_t) chain; /* of its latest sample */
    uint8_t end;            /* enum zs_chain_end */
    uint16_t mode;
    int64_t owed_ns;   /* of running that has no sample yet; negative if the timer is ahead */
    uint64_t timed_ns; /* of running that the timer has seen since then */
    /* From the last tick that found it waiting: how long it had been runnable by then, or 0 if that
     * is not known; and the time since that counts as running, or as neither so far. */
    uint64_t runnable_ns, credited_ns, unsure_ns;
    bool was_waiting;
    /* Its schedstat when it was found waiting at `chain`, which holds until that changes. */
    char progress[PROGRESS_SIZE];
    bool is_settled; /* the mappings of that moment had all arrived */
};

static bool read_state(uint32_t tid, char state[STATE_SIZE])
{
    return zs_sysfs_text(state, STATE_SIZE, "/proc/%u/task/%u/syscall", tid, tid);
}

int zs_wall_check_access(pid_t tid, struct zs_error *error)
{
    char state[STATE_SIZE];
    if (read_state((uint32_t)tid, state))
        return ZS_OK;
    if (errno != EACCES && errno != EPERM)
        return zs_fail_errno(error, "--wall cannot read /proc/%d/syscall", (int)tid);
    zs_error_set(error, ZS_ERR_PERMISSION,
                 "--wall reads the stacks of process %d, which takes the right to trace it",
                 (int)tid);
    zs_error_advise(error, "start it with `zenscope sample --wall -- COMMAND`, or run as its user "
                           "with sysctl kernel.yama.ptrace_scope=0");
    return ZS_ERR_PERMISSION;
}

/* Equal periods keep counts of samples in proportion to time. */
static uint64_t tick_length(const struct zs_wall *wall)
{
    return ZS_MAX(wall->period, wall->threads.count * VISIT_NS);
}

static int emit(struct zs_wall *wall, const struct zs_wall_thread *thread, uint64_t ns,
                struct zs_error *error)
{
    uint64_t count = (ns + tick_length(wall) / 2) / tick_length(wall);
    count = ZS_MIN(ZS_MAX(count, 1), MAX_SAMPLES_AT_ONCE);
    struct {
        struct perf_event_header header;
        uint64_t ip;
        uint32_t pid, tid;
        uint64_t time, period, frames;
    } fixed = {.ip = thread->chain.items[1],
               .pid = wall->dumps->places.threads.items[thread->place].pid,
               .tid = thread->tid,
               .time = zs_now_ns(),
               .period = ns / count};
    fixed.frames =
        ZS_MIN(thread->chain.count, (sizeof wall->room - sizeof fixed) / sizeof fixed.ip);
    size_t chain_size = fixed.frames * sizeof fixed.ip;
    fixed.header = (struct perf_event_header){PERF_RECORD_SAMPLE, thread->mode,
                                              (uint16_t)(sizeof fixed + chain_size)};
    memcpy(mempcpy(wall->room, &fixed, sizeof fixed), thread->chain.items, chain_size);
    struct zs_record record = zs_record_at(wall->room);
    wall->ends.counts[thread->end] += count;
    while (count--)
        ZS_TRY(wall->sink(wall->context, &record, error));
    return ZS_OK;
}

/* A chain starts with a marker and the sample's own address. */
static bool has_chain(const struct zs_wall_thread *thread)
{
    return thread->chain.count >= 2;
}

static int keep_chain(struct zs_wall_thread *thread, const struct zs_sample *sample, unsigned mode,
                      enum zs_chain_end end, struct zs_error *error)
{
    thread->chain.count = 0;
    if (!zs_vec_reserve(&thread->chain, sample->chain_count + 1))
        return zs_fail_memory(error);
    while (thread->chain.count < sample->chain_count) {
        uint64_t entry = zs_sample_frame(sample, thread->chain.count);
        thread->chain.items[thread->chain.count++] = entry;
    }
    thread->mode = (uint16_t)mode;
    thread->end = (uint8_t)end;
    return ZS_OK;
}

static uint64_t due(const struct zs_wall_thread *thread)
{
    return (uint64_t)ZS_MAX(thread->owed_ns, (int64_t)thread->timed_ns);
}

static int pay(struct zs_wall *wall, struct zs_wall_thread *thread, struct zs_error *error)
{
    uint64_t ns = due(thread);
    thread->owed_ns -= (int64_t)ns;
    thread->timed_ns = 0;
    if (!has_chain(thread)) {
        wall->stackless_ns += ns;
        return ZS_OK;
    }
    wall->running_ns += ns;
    return ns ? emit(wall, thread, ns, error) : ZS_OK;
}

static int pay_last(struct zs_wall *wall, struct zs_wall_thread *thread, struct zs_error *error)
{
    thread->owed_ns += (int64_t)thread->unsure_ns;
    return pay(wall, thread, error);
}

static int add_new_threads(struct zs_wall *wall, struct zs_error *error)
{
    const struct zs_places *places = &wall->dumps->places;
    for (; wall->threads_seen < places->threads.count; wall->threads_seen++) {
        struct zs_wall_thread thread = {.tid = places->threads.items[wall->threads_seen].tid,
                                        .place = (uint32_t)wall->threads_seen};
        uint64_t *index = zs_map_insert(&wall->thread_of_tid, thread.tid);
        if (index && !*index && zs_vec_push(&wall->threads, thread))
            *index = wall->threads.count;
        if (!index || !*index)
            return zs_fail_memory(error);
        wall->threads.items[*index - 1].place = thread.place;
    }
    return ZS_OK;
}

int zs_wall_take(void *context, const struct zs_record *record, struct zs_error *error)
{
    static const struct perf_event_attr attr = {.sample_type = ZS_WALL_FIELDS};
    struct zs_wall *wall = context;
    struct zs_sample sample;
    if (record->type != PERF_RECORD_SAMPLE)
        return wall->sink(wall->context, record, error);
    ZS_TRY(add_new_threads(wall, error));
    const uint64_t *index = zs_sample_parse(&attr, record, &sample)
                                ? zs_map_find(&wall->thread_of_tid, sample.tid)
                                : NULL;
    if (!index || sample.chain_count < 2)
        return ZS_OK;
    struct zs_wall_thread *thread = &wall->threads.items[*index - 1];
    thread->progress[0] = '\0';
    ZS_TRY(keep_chain(thread, &sample, zs_record_mode(record), wall->dumps->latest_end, error));
    thread->timed_ns += wall->period;
    return due(thread) < tick_length(wall) ? ZS_OK : pay(wall, thread, error);
}

enum sighting { RUNNING, WAITING, UNREADABLE, GONE };

/* The line ends with the stack pointer and the program counter. */
static bool parse_state(const char *state, uint64_t registers[2])
{
    const char *last = strrchr(state, ' ');
    const char *before = last ? memrchr(state, ' ', (size_t)(last - state)) : NULL;
    return before && sscanf(before, "%" SCNx64 " %" SCNx64, &registers[0], &registers[1]) == 2;
}

/* Returns an enum sighting, with the thread's chain up to date if it waits; or a status. */
static int capture(struct zs_wall *wall, struct zs_wall_thread *thread, struct zs_error *error)
{
    static const struct perf_event_attr attr = {.sample_regs_user =
                                                    1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP};
    char state[STATE_SIZE], again[STATE_SIZE];
    uint64_t registers[2];
    if (!read_state(thread->tid, state))
        return errno == EACCES || errno == EPERM ? UNREADABLE : GONE;
    if (!parse_state(state, registers))
        return RUNNING;
    if (!registers[0])
        return GONE; /* a zombie */
    struct iovec ours = {wall->room, STACK_COPY}, theirs = {(void *)registers[0], STACK_COPY};
    ssize_t size = process_vm_readv((pid_t)thread->tid, &ours, 1, &theirs, 1, 0);
    /* A thread that has woken meanwhile leaves only the place where it waited. */
    if (!read_state(thread->tid, again) || strcmp(state, again) != 0)
        size = 0;
    struct zs_sample sample = {.user_registers = (const uint8_t *)registers,
                               .user_stack = wall->room,
                               .user_stack_size = (uint32_t)ZS_MAX(size, 0)};
    uint32_t process = wall->dumps->places.threads.items[thread->place].process;
    int end = zs_unwinder_complete(&wall->dumps->unwinder, &attr, process, &sample, error);
    ZS_TRY(end);
    ZS_TRY(keep_chain(thread, &sample, PERF_RECORD_MISC_USER, (enum zs_chain_end)end, error));
    return WAITING;
}

static int sight(struct zs_wall *wall, struct zs_wall_thread *thread, struct zs_error *error)
{
    char progress[PROGRESS_SIZE];
    zs_sysfs_text(progress, sizeof progress, "/proc/%u/task/%u/schedstat", thread->tid,
                  thread->tid);
    /* A kernel that keeps no such figures has no file, or one of zeros. */
    bool is_still = progress[0] > '0' && strcmp(progress, thread->progress) == 0;
    if (is_still && thread->is_settled)
        return WAITING;
    int sighting = capture(wall, thread, error);
    thread->is_settled = is_still;
    snprintf(thread->progress, sizeof thread->progress, "%s", sighting == WAITING ? progress : "");
    return sighting;
}

static int remove_thread(struct zs_wall *wall, struct zs_wall_thread *thread,
                         struct zs_error *error)
{
    ZS_TRY(pay_last(wall, thread, error));
    zs_vec_free(&thread->chain);
    zs_map_remove(&wall->thread_of_tid, thread->tid);
    *thread = wall->threads.items[--wall->threads.count];
    size_t index = (size_t)(thread - wall->threads.items);
    if (index < wall->threads.count)
        *zs_map_find(&wall->thread_of_tid, thread->tid) = index + 1;
    return ZS_OK;
}

/* The kernel's figures lag while a thread runs, so when it woke shows only once it waits again. */
static void count_running(const struct zs_wall *wall, struct zs_wall_thread *thread, uint64_t ns)
{
    if (wall->is_crowded && thread->was_waiting && thread->runnable_ns) {
        thread->unsure_ns += ns;
    } else {
        thread->owed_ns += (int64_t)ns;
        thread->credited_ns += ns;
    }
    thread->was_waiting = false;
}

/* A tick that shares a core with a thread tends to come just after that has run. Then the interval
 * is divided by the kernel's figures, or for want of those by the timer's samples. */
static int count_waiting(struct zs_wall *wall, struct zs_wall_thread *thread, uint64_t ns,
                         struct zs_error *error)
{
    char *rest;
    uint64_t runnable = strtoull(thread->progress, &rest, 10);
    runnable += strtoull(rest, NULL, 10);
    int64_t missed = runnable && thread->runnable_ns
                         ? (int64_t)(runnable - thread->runnable_ns - thread->credited_ns)
                         : -thread->owed_ns;
    missed = wall->is_crowded ? missed : 0;
    ns += thread->unsure_ns;
    uint64_t ran = ZS_MIN((uint64_t)ZS_MAX(missed, 0), ns), waited = ns - ran;
    thread->owed_ns += (int64_t)ran;
    thread->runnable_ns = runnable;
    thread->credited_ns = 0;
    thread->was_waiting = true;
    thread->unsure_ns = wall->is_crowded && waited < tick_length(wall) / 2 ? waited : 0;
    if (thread->unsure_ns)
        return ZS_OK;
    wall->waiting_ns += waited;
    return waited ? emit(wall, thread, waited, error) : ZS_OK;
}

static int visit(struct zs_wall *wall, struct zs_wall_thread *thread, uint64_t ns,
                 struct zs_error *error)
{
    int sighting = sight(wall, thread, error);
    switch (sighting) {
    case RUNNING:
        count_running(wall, thread, ns);
        return ZS_OK;
    case WAITING:
        return count_waiting(wall, thread, ns, error);
    case UNREADABLE:
        wall->unreadable_ns += ns;
        return ZS_OK;
    case GONE:
        return remove_thread(wall, thread, error);
    default:
        return sighting;
    }
}

int zs_wall_timeout_ms(const struct zs_wall *wall)
{
    uint64_t now = zs_now_ns();
    return wall->next_tick > now ? (int)((wall->next_tick - now + NS_PER_MS - 1) / NS_PER_MS) : 0;
}

/* A tick that comes when it is due is a fair sample. One that waits for a CPU is not. */
static void judge_crowding(struct zs_wall *wall, uint64_t ns)
{
    char text[PROGRESS_SIZE], *rest;
    zs_sysfs_text(text, sizeof text, "/proc/thread-self/schedstat");
    bool is_known = strtoull(text, &rest, 10) > 0;
    uint64_t delay = strtoull(rest, NULL, 10);
    wall->recent_delay_ns +=
        (ns ? delay - wall->delay_ns : 0) - wall->recent_delay_ns / RECENT_TICKS;
    wall->delay_ns = delay;
    wall->is_crowded =
        !is_known || wall->recent_delay_ns * LATE_ONE_IN > RECENT_TICKS * tick_length(wall);
    wall->crowded_ns += wall->is_crowded && is_known ? ns : 0;
    wall->elapsed_ns += ns;
}

int zs_wall_tick(struct zs_wall *wall, struct zs_error *error)
{
    uint64_t now = zs_now_ns();
    if (now < wall->next_tick)
        return ZS_OK;
    uint64_t ns = wall->last_tick ? now - wall->last_tick : 0;
    ZS_TRY(zs_stack_dumps_flush(wall->dumps, error));
    ZS_TRY(add_new_threads(wall, error));
    judge_crowding(wall, ns);
    wall->last_tick = now;
    wall->next_tick = now + tick_length(wall);
    for (size_t i = ns ? wall->threads.count : 0; i-- > 0;)
        ZS_TRY(visit(wall, &wall->threads.items[i], ns, error));
    return ZS_OK;
}

int zs_wall_finish(struct zs_wall *wall, struct zs_error *error)
{
    zs_vec_each (thread, &wall->threads)
        ZS_TRY(pay_last(wall, thread, error));
    return ZS_OK;
}

void zs_wall_free(struct zs_wall *wall)
{
    zs_vec_each (thread, &wall->threads)
        zs_vec_free(&thread->chain);
    zs_vec_free(&wall->threads);
    zs_map_free(&wall->thread_of_tid);
}
