#include "follow/loop.h"

#include <errno.h>
#include <immintrin.h>
#include <sched.h>
#include <sys/wait.h>

#include "base/util.h"

/* Requests come in bursts, and waking from a futex costs tens of microseconds. So after one, spin
 * briefly, then pack, or with nothing to pack keep watch for a while, and only then sleep. */
enum {
    SPIN_NS = 3000,
    WATCH_NS = 200000,
    POLL_NS = 200000, /* between looks at processes that cannot ring */
    CHORE_NS = 20000000,
    /* The kernel looks at every thread to find any that has stopped. With many, the ones that
     * SIGCHLD names are asked, and a sweep is made only this often for each. */
    SWEEP_NS_PER_TASK = 100,
    FEW_TASKS = 200,
    PATIENCE_NS = 1000000000,
};

/* How long processes that outlive a launched command are still followed. */
#define ORPHAN_SECONDS 3

struct loop {
    struct zs_session *session;
    uint64_t attached, started, last_busy, last_chores, root_ended;
    uint64_t sweep_due; /* or 0 */
    unsigned names_seen;
};

static bool is_over(const struct zs_session *session)
{
    return session->tasks.count == 0 && !session->may_have_orphans &&
           (session->result.ended || !session->options->command);
}

static bool reap_named(struct loop *loop)
{
    struct zs_doorbell *doorbell = &loop->session->doorbell;
    unsigned end = doorbell->named_count, count = end - loop->names_seen;
    bool found = false;
    loop->names_seen = end;
    for (unsigned i = end - ZS_MIN(count, ZS_DOORBELL_NAMES); i != end; i++) {
        pid_t tid = doorbell->named[i % ZS_DOORBELL_NAMES];
        int status = 0;
        if (tid <= 0 || waitpid(tid, &status, WNOHANG | __WALL) != tid)
            continue;
        zs_session_handle(loop->session, tid, status);
        found = true;
    }
    return found;
}

static bool sweep(struct zs_session *session)
{
    /* waitpid favours the same threads, so a bounded round is taken before any is resumed. */
    struct {
        pid_t tid;
        int status;
    } round[64];
    size_t count = 0;
    pid_t tid = 0;
    while (count < ZS_COUNT(round) &&
           (tid = waitpid(-1, &round[count].status, WNOHANG | __WALL)) > 0)
        round[count++].tid = tid;
    bool none_left = tid < 0 && errno == ECHILD;
    if (count == ZS_COUNT(round))
        session->doorbell.child_changed = true;
    for (size_t i = 0; i < count; i++)
        zs_session_handle(session, round[i].tid, round[i].status);
    session->may_have_orphans &= !none_left;
    while (none_left && session->tasks.count > 0)
        zs_session_remove(session->tasks.items[0], NULL);
    return count > 0;
}

static bool reap(struct loop *loop)
{
    struct zs_session *session = loop->session;
    bool changed = atomic_exchange(&session->doorbell.child_changed, false);
    if (!changed && !loop->sweep_due)
        return false;
    if (session->tasks.count > FEW_TASKS) {
        uint64_t now = zs_now_ns();
        if (!loop->sweep_due)
            loop->sweep_due = now + session->tasks.count * SWEEP_NS_PER_TASK;
        if (now < loop->sweep_due)
            return reap_named(loop);
    }
    loop->sweep_due = 0;
    return sweep(session);
}

static void do_chores(struct loop *loop, uint64_t now)
{
    struct zs_session *session = loop->session;
    const struct zs_record_options *options = session->options;
    struct zs_error error;
    loop->last_chores = now;
    zs_clock_store_if_due(&session->clock, session->writer);
    if (options->progress.update && session->writer)
        options->progress.update(options->progress.context,
                                 zs_writer_totals(session->writer).instructions, 0);
    if (session->modules.out_of_memory) {
        (void)zs_fail_memory(&error);
        zs_session_fail(session, &error);
    }
    /* An orphan stops at once. What is left after that is a child that we never traced. */
    if (session->tasks.count == 0 && now - loop->last_busy >= PATIENCE_NS)
        session->may_have_orphans = false;
    if (session->ending)
        return;
    if (session->writer && zs_writer_status(session->writer, &error) != ZS_OK)
        zs_session_fail(session, &error);

    /* The duration counts from when tracing begins, which in a stopped process it may never do. */
    if (!session->has_run && now - loop->attached < PATIENCE_NS)
        loop->started = now;
    /* A launched program gets Ctrl-C too, and decides for itself what to do about it. */
    bool stopped = options->stop && *options->stop;
    if (!options->command &&
        (stopped || (options->duration_ns && now - loop->started >= options->duration_ns)))
        zs_session_end(session);

    if (!session->result.ended || session->tasks.count == 0)
        return;
    if (!loop->root_ended)
        loop->root_ended = now;
    if (now - loop->root_ended >= ORPHAN_SECONDS * UINT64_C(1000000000)) {
        zs_session_truncate(session, "outlived",
                            "process %d outlived the command by %d s and ran on untraced; have the "
                            "command wait for it",
                            session->tasks.items[0]->pid, ORPHAN_SECONDS);
        zs_session_end(session);
    }
}

static uint32_t publish_cpu(struct zs_doorbell_page *page)
{
    uint32_t cpu = (uint32_t)sched_getcpu() + 1;
    if (page->tracer_cpu != cpu)
        page->tracer_cpu = cpu;
    return cpu;
}

/* Passes a moment. False once it is time to sleep. */
static bool stay_awake(struct loop *loop, uint64_t now)
{
    struct zs_session *session = loop->session;
    struct zs_doorbell_page *page = session->doorbell.page;
    bool shares_core =
        !session->has_spare_core || !page->caller_cpu || page->caller_cpu == publish_cpu(page);
    uint64_t idle_ns = now - loop->last_busy;
    if (idle_ns >= SPIN_NS && ((session->engine->work && session->engine->work(session)) ||
                               zs_writer_work(session->writer)))
        return true;
    if (shares_core)
        sched_yield();
    else
        _mm_pause();
    return idle_ns < WATCH_NS;
}

static void wait_for_ring(struct loop *loop, uint32_t seen, uint64_t now)
{
    struct zs_session *session = loop->session;
    /* Threads that run natively are being measured, and should have the cores to themselves. */
    while (session->writer && session->doorbell.page->rings == seen && stay_awake(loop, now)) {
        now = zs_now_ns();
        bool polls = session->needs_polling || session->deferring_tasks || loop->sweep_due;
        if (polls || now - loop->last_chores >= CHORE_NS)
            return;
    }
    bool polls = session->needs_polling || session->deferring_tasks || loop->sweep_due;
    uint64_t nap = polls ? POLL_NS : CHORE_NS;
    if (session->wake_ns)
        nap = ZS_MIN(nap, session->wake_ns - ZS_MIN(now, session->wake_ns));
    if (session->doorbell.page->rings == seen)
        zs_doorbell_sleep(&session->doorbell, seen, nap);
}

void zs_session_run(struct zs_session *session)
{
    struct loop loop = {.session = session};
    loop.attached = loop.started = loop.last_busy = loop.last_chores = zs_now_ns();
    while (!is_over(session)) {
        uint32_t seen = session->doorbell.page->rings;
        publish_cpu(session->doorbell.page);
        bool busy = session->engine->serve && session->engine->serve(session);
        busy |= reap(&loop);
        if (session->is_handing_over)
            zs_handover_try_to_end(session);
        uint64_t now = zs_now_ns();
        if (busy)
            loop.last_busy = now;
        if (session->deferring_tasks > 0)
            zs_timer_throttle_expire(session, now);
        if (now - loop.last_chores >= CHORE_NS)
            do_chores(&loop, now);
        if (!is_over(session) && !session->doorbell.child_changed)
            wait_for_ring(&loop, seen, now);
    }
}
