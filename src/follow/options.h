/* What to follow and for how long, and how that ended. */
#ifndef ZS_FOLLOW_OPTIONS_H
#define ZS_FOLLOW_OPTIONS_H

#include <signal.h>
#include <sys/types.h>

#include "process/child.h"
#include "trace/writer.h"

enum zs_record_backend { ZS_RECORD_AUTO, ZS_RECORD_RECOMPILE, ZS_RECORD_PTRACE };

struct zs_record_options {
    enum zs_record_backend backend;

    /* The target: a command to launch, or else a process to attach to. */
    char *const *command;
    const struct zs_child_streams *streams; /* of the command; may be NULL */
    pid_t pid;
    bool one_thread; /* `pid` is a thread: follow it alone, and none that it creates */

    const char *function; /* record only inside calls of this, or NULL */
    uint64_t entry;       /* or only inside calls of the code at this address, or 0 */
    bool memory;          /* as the writer was told */

    const char *start_at; /* run natively until this function is first called, or NULL */

    /* When to let the target go on untraced. 0 or NULL means never. */
    uint64_t limit;        /* instructions; truncates the trace */
    uint64_t duration_ns;  /* since attaching */
    uint64_t stop_address; /* the target is about to run the instruction here */
    const char *stop_at;   /* or to call this function */
    const volatile sig_atomic_t *stop;

    /* Called once, when nothing that the target does can be missed any more. May be NULL. */
    void (*started)(void *context, pid_t pid);
    void *context;
    struct zs_progress progress; /* of instructions */
};

struct zs_record_result {
    bool ended;               /* the target has ended, which a launched one always has */
    int wait_status;          /* if so, how */
    bool has_stopped;         /* at `stop_at` or `stop_address` */
    struct zs_error no_stop;  /* unless its status is ZS_OK: why `stop_at` names no function */
    struct zs_error fallback; /* unless its status is ZS_OK: why ZS_RECORD_AUTO had to step */
};

#endif
