#include "engine/native/watch.h"

#include <errno.h>
#include <sys/wait.h>

#include "base/util.h"
#include "engine/native/watch_stops.h"
#include "process/threads.h"

#define FOLLOW (PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK)
#define LONGEST_SLEEP_NS 100000000 /* a signal can slip in between testing `stop` and sleeping */

/* Threads whose parent was killed before it could report them would otherwise wait for ever. */
static bool release_orphans(struct zs_watcher *watcher)
{
    zs_map_each (entry, &watcher->threads)
        if (!zs_watcher_thread(&entry->value)->is_orphan)
            return false;
    while (watcher->threads.count)
        zs_watcher_handle_end(watcher,
                              zs_watcher_thread(&zs_map_next(&watcher->threads, NULL)->value), 0);
    return true;
}

/* Acts on the clock and on `stop`, and returns how long it is safe to sleep. */
static uint64_t keep_time(struct zs_watcher *watcher)
{
    const struct zs_watch_options *options = watcher->options;
    uint64_t now = zs_now_ns(), wake = now + LONGEST_SLEEP_NS;
    if (!options->command && ((options->stop && *options->stop) ||
                              (watcher->deadline_ns && now >= watcher->deadline_ns)))
        zs_watcher_begin_leaving(watcher);
    if (watcher->leaving)
        return LONGEST_SLEEP_NS;
    if (watcher->tick_due_ns && now >= watcher->tick_due_ns) {
        watcher->tick_due_ns +=
            ((now - watcher->tick_due_ns) / options->tick_ns + 1) * options->tick_ns;
        zs_watcher_check(watcher, options->tick(options->context, &watcher->scratch));
    }
    if (watcher->deadline_ns > now)
        wake = ZS_MIN(wake, watcher->deadline_ns);
    return (watcher->tick_due_ns ? ZS_MIN(wake, watcher->tick_due_ns) : wake) - now;
}

static void run(struct zs_watcher *watcher)
{
    const struct zs_watch_options *options = watcher->options;
    bool is_timed = !options->command || options->tick_ns;
    sigset_t child_signal, before;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &child_signal, &before);
    for (;;) {
        struct timespec nap = {.tv_nsec = (long)keep_time(watcher)};
        if (watcher->leaving && release_orphans(watcher) &&
            (!options->command || watcher->result->ended))
            break;
        int wait_status = watcher->lost_status;
        pid_t tid = watcher->lost ? watcher->lost
                                  : waitpid(-1, &wait_status, __WALL | (is_timed ? WNOHANG : 0));
        watcher->lost = 0;
        if (tid > 0)
            zs_watcher_handle(watcher, tid, wait_status);
        else if (tid == 0)
            sigtimedwait(&child_signal, NULL, &nap);
        else if (errno != EINTR)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int launch(struct zs_watcher *watcher, struct zs_error *error)
{
    struct zs_child child;
    ZS_TRY(zs_child_start(&child, watcher->options->command, watcher->options->streams, error));
    watcher->root = child.pid;
    int status = zs_tracee_seize(child.pid, FOLLOW | PTRACE_O_EXITKILL, error);
    if (status == ZS_OK && zs_watcher_add_thread(watcher, child.pid, child.pid) &&
        (status = zs_child_go(&child, error)) == ZS_OK) {
        run(watcher);
        child.pid = watcher->result->ended ? 0 : child.pid;
        status = zs_child_check_exec(&child, error);
    }
    zs_child_close(&child);
    return status;
}

/* Returns how many threads are new. One that a seized thread starts is ours already. */
static size_t seize_threads(struct zs_watcher *watcher, const struct zs_tids *tids,
                            struct zs_watch_space *space)
{
    size_t seized = 0;
    zs_vec_each (tid, &tids->ids) {
        if (zs_map_find(&watcher->threads, (uint64_t)*tid) ||
            zs_tracee_seize(*tid, FOLLOW, &watcher->scratch) < 0)
            continue;
        struct zs_watch_thread *thread = zs_watcher_add_thread(watcher, *tid, watcher->root);
        if (thread)
            zs_watcher_join_space(thread, space);
        zs_tracee_request(*tid, PTRACE_INTERRUPT, 0);
        seized++;
    }
    return seized;
}

static int attach(struct zs_watcher *watcher, struct zs_error *error)
{
    struct zs_tids tids = {0};
    struct zs_watch_space *space = NULL;
    watcher->root = (pid_t)zs_tracee_status(watcher->options->pid, "Tgid");
    if (watcher->root <= 0)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "there is no process %d", watcher->options->pid);
    ZS_TRY(zs_watch_space_new(watcher->root, NULL, &space, error));
    space->needs_setup = true;
    int status = zs_watch_space_search(space, watcher->root, &watcher->files, error);
    /* With no end in sight, a mistyped name would be silence. */
    if (status == ZS_OK && !watcher->files.matched && !watcher->options->duration_ns)
        status = zs_watch_files_explain(&watcher->files, error);
    while (status == ZS_OK && zs_tids_list(watcher->root, &tids, &watcher->scratch) == ZS_OK &&
           seize_threads(watcher, &tids, space) && !watcher->leaving)
        continue;
    zs_vec_free(&tids.ids);
    if (space->threads == 0) {
        zs_watch_space_free(space);
        if (status == ZS_OK)
            zs_watcher_check(watcher, watcher->scratch.status);
        return status;
    }
    /* While SIGCHLD is ignored, stops do not raise it. */
    struct sigaction plain = {.sa_handler = SIG_DFL}, before;
    sigaction(SIGCHLD, &plain, &before);
    run(watcher);
    sigaction(SIGCHLD, &before, NULL);
    return ZS_OK;
}

int zs_watch(const struct zs_watch_options *options, struct zs_watch_result *result,
             struct zs_error *error)
{
    struct zs_watcher watcher = {
        .options = options, .result = result, .files.function = options->function};
    *result = (struct zs_watch_result){0};
    int status = options->command ? launch(&watcher, error) : attach(&watcher, error);
    while (watcher.threads.count)
        zs_watcher_remove_thread(&watcher,
                                 zs_watcher_thread(&zs_map_next(&watcher.threads, NULL)->value));
    if (status == ZS_OK && watcher.status < 0) {
        status = watcher.status;
        zs_error_set(error, status, "%s", watcher.error.message);
        zs_error_advise(error, "%s", watcher.error.remedy);
    }
    if (status == ZS_OK && result->calls == 0)
        status = zs_watch_files_explain(&watcher.files, error);
    zs_map_free(&watcher.threads);
    zs_watch_files_free(&watcher.files);
    return status;
}
