/* The threads of a watched program, and what each of their stops means. */
#ifndef ZS_ENGINE_NATIVE_WATCH_STOPS_H
#define ZS_ENGINE_NATIVE_WATCH_STOPS_H

#include "base/map.h"
#include "engine/native/watch_thread.h"

struct zs_watcher {
    const struct zs_watch_options *options;
    struct zs_watch_result *result;
    struct zs_watch_files files;
    struct zs_map threads; /* by id, the address of each zs_watch_thread */
    pid_t root;
    size_t root_threads;
    bool started, leaving;
    uint64_t deadline_ns, tick_due_ns;
    pid_t lost; /* a thread that was killed while we made it run something; and its status */
    int lost_status;

    int status; /* the first failure */
    struct zs_error error, scratch;
};

static inline struct zs_watch_thread *zs_watcher_thread(const uint64_t *value)
{
    return value ? (struct zs_watch_thread *)(uintptr_t)*value : NULL;
}

/* Every thread is let go at its next stop. */
void zs_watcher_begin_leaving(struct zs_watcher *watcher);
/* Takes the status of a call that was given `scratch`, and returns whether it succeeded. */
bool zs_watcher_check(struct zs_watcher *watcher, int status);
struct zs_watch_thread *zs_watcher_add_thread(struct zs_watcher *watcher, pid_t tid, pid_t pid);
void zs_watcher_join_space(struct zs_watch_thread *thread, struct zs_watch_space *space);
void zs_watcher_remove_thread(struct zs_watcher *watcher, struct zs_watch_thread *thread);
/* A launched program is our child, and reports its end once its last thread has gone. */
void zs_watcher_handle_end(struct zs_watcher *watcher, struct zs_watch_thread *thread,
                           int wait_status);
void zs_watcher_handle(struct zs_watcher *watcher, pid_t tid, int wait_status);

#endif
