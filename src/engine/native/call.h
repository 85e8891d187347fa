/* What the native engine tells of calls, and to whom. */
#ifndef ZS_ENGINE_NATIVE_CALL_H
#define ZS_ENGINE_NATIVE_CALL_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "code/image.h"
#include "process/child.h"

enum zs_watch_end {
    ZS_WATCH_RETURNED,
    /* By longjmp or an exception. This shows only when the call's stack is next used, so the call
     * appears longer than it was. */
    ZS_WATCH_UNWOUND,
    ZS_WATCH_CUT, /* the thread ended or ran exec, or watching stopped, inside the call */
};

struct zs_watch_call {
    pid_t pid, tid;
    void *data; /* the callbacks' own, kept for the thread's life; NULL at its first call */
    /* For `leave`. */
    enum zs_watch_end end;
    uint64_t
        wall_ns; /* from resuming the thread to seeing it stop: includes one ptrace round trip */
};

struct zs_watch_options {
    /* The target: a command to launch, or else a process to attach to. */
    char *const *command;
    const struct zs_child_streams *streams; /* of the command; may be NULL */
    pid_t pid;
    /* As zs_image_match() takes it. If it is NULL, all that a thread runs of a program is one call,
     * which is cut. */
    const char *function;
    bool needs_debug_registers; /* so inside a call no more than two are taken */

    /* When to let an attached target go. 0 or NULL means never. */
    uint64_t duration_ns;
    const volatile sig_atomic_t *stop;

    /* The thread is stopped during both, or gone if the call was cut. Each `enter` is followed by
     * one `leave`. After a failure the program runs on unwatched, and zs_watch() returns it. */
    int (*enter)(void *context, struct zs_watch_call *call, struct zs_error *error);
    int (*leave)(void *context, struct zs_watch_call *call, struct zs_error *error);
    /* Releases a thread's `data`, if that is not NULL. May be NULL. */
    void (*release)(void *context, void *data);
    /* Called once, when no call can be missed any more. May be NULL. */
    void (*started)(void *context, pid_t pid);
    /* Called every `tick_ns` if that is not 0, while threads run. */
    int (*tick)(void *context, struct zs_error *error);
    uint64_t tick_ns;
    void *context;
};

/* Why the calls may hold the work of other goroutines or coroutines. A result must say so. */
struct zs_other_stacks {
    bool is_go;     /* then calls may be missed too, and how they ended is not known */
    char text[320]; /* empty if nothing suggests it */
};

struct zs_watch_result {
    bool ended;            /* the target has ended, which a launched one always has */
    int wait_status;       /* if so, how */
    uint64_t calls;        /* outermost, on all threads */
    uint64_t unwound, cut; /* of those; a result must say so when either is not 0 */
    uint64_t wall_ns;      /* summed over the calls */
    uint64_t extra_stops;  /* inside calls, beyond the one that ends each */
    struct zs_error gap; /* unless its status is ZS_OK: a process that was let go early, and why */
    char twin[ZS_TWIN_TEXT]; /* says that the function shares its code with another; or empty */
    struct zs_other_stacks other_stacks;
};

#endif
