/* Reading a trace that `zenscope trace` or zs_trace_save() wrote, in any version of the format.
 *
 * A replay and its playbacks are for one thread at a time; different replays are independent. The
 * library allocates every structure here, and all but an item last until the replay is closed.
 * Later versions add fields at the end of all but struct zs_replay_instruction, and kinds of item
 * that come only if asked for. Errors follow zenscope/error.h: besides those named here, NULL for a
 * required pointer is ZS_ERR_ARGUMENT, and any call that allocates may give ZS_ERR_MEMORY. */
#ifndef ZENSCOPE_REPLAY_H
#define ZENSCOPE_REPLAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <zenscope/error.h>

struct zs_replay;

/* `path` may be "-". `symfs` is a directory with copies of the binaries, or NULL. ZS_ERR_FORMAT if
 * the file is no trace, or damaged from its start. One that is cut or damaged later opens as its
 * intact beginning, and is truncated. */
ZS_API int zs_replay_open(const char *path, const char *symfs, struct zs_replay **result,
                          struct zs_error *error);
/* Close its playbacks first. Accepts NULL. */
ZS_API void zs_replay_close(struct zs_replay *replay);

struct zs_replay_summary {
    const char *backend;
    const char *const *command; /* ended by NULL */
    const char *function;       /* the function or region to which it was limited, or NULL */
    bool truncated;             /* instructions may be missing; those that are listed did run */
    const char *const *reasons; /* why, as sentences; ended by NULL */
    uint64_t instructions;
    uint32_t threads;   /* of all its processes, numbered from 0 in order of creation */
    uint32_t functions; /* their numbers are below this */
    int signal;         /* that killed the program, or 0 */
    int exit_status;    /* or -1 */
    bool has_times, has_accesses;
};

/* NULL for NULL. */
ZS_API const struct zs_replay_summary *zs_replay_summarize(const struct zs_replay *replay);

struct zs_replay_function {
    uint32_t number;
    const char *name;      /* demangled; "[unknown]" for all of a module's code that has none */
    const char *symbol;    /* mangled */
    const char *module;    /* a path, or a name in brackets */
    uint64_t address;      /* as objdump shows it */
    uint64_t instructions; /* its own, on all threads; 0 until zs_replay_profile() is called */
};

/* The functions that ran, costliest first and ended by NULL. Far faster than a playback. */
ZS_API int zs_replay_profile(struct zs_replay *replay,
                             const struct zs_replay_function *const **functions,
                             struct zs_error *error);

struct zs_replay_instruction {
    uint64_t address;     /* as objdump shows it */
    const uint8_t *bytes; /* as they were when it ran */
    const struct zs_replay_function *function;
    uint8_t length;
    bool is_branch; /* a jump, taken or not, a call or a return */
};

/* The source line, and its file; or 0 and NULL if the module has none there, is gone, or has
 * changed. */
ZS_API uint32_t zs_replay_locate(struct zs_replay *replay,
                                 const struct zs_replay_instruction *instruction,
                                 const char **file);

enum zs_item_kind {
    ZS_ITEM_INSTRUCTIONS = 1 << 0,
    ZS_ITEM_ENTER = 1 << 1, /* a frame has been pushed */
    ZS_ITEM_LEAVE = 1 << 2, /* a frame has been popped */
    ZS_ITEM_ACCESS = 1 << 3,
    ZS_ITEM_TIME = 1 << 4,
    ZS_ITEM_SYSCALL = 1 << 5,
    ZS_ITEM_PAUSE = 1 << 6, /* the thread stood still for the tracer, or had no CPU */
    ZS_ITEM_GAP = 1 << 7,   /* instructions are missing here; always given */
};

enum zs_item_cause {
    ZS_CAUSE_PLAIN = 0,  /* a call, or a return */
    ZS_CAUSE_TAIL = 1,   /* entered by a jump; it is left together with its caller */
    ZS_CAUSE_SIGNAL = 2, /* a handler */
    ZS_CAUSE_SWITCH = 3, /* its goroutine or coroutine is resumed or suspended */
    ZS_CAUSE_UNWIND = 4, /* left by longjmp or an exception */
    ZS_CAUSE_UNSEEN = 5, /* entered in the middle, or never left: the trace does not show how */
};

/* Fields that its kind does not use are undefined. */
struct zs_item {
    enum zs_item_kind kind;
    uint64_t position; /* how many of the thread's instructions came before */

    /* `count` that ran in this order, with one stack; or the one that made an access. */
    const struct zs_replay_instruction *instructions;
    size_t count;

    const struct zs_replay_function *function; /* entered or left */
    enum zs_item_cause cause;

    uint64_t address, size; /* of an access, at run time */
    bool reads, writes;

    uint64_t time_ns;     /* since the trace began, on a clock that all its threads share */
    uint64_t duration_ns; /* of a system call or a pause, from that time */
    int64_t syscall, result;
};

struct zs_playback;

/* Reads one thread from its start. Frames that remain at its end are not left. `kinds` is a set of
 * enum zs_item_kind. ZS_ERR_NOT_FOUND if there is no such thread, or if it asks for times or
 * accesses and the trace has none. */
ZS_API int zs_playback_open(struct zs_replay *replay, uint32_t thread, unsigned kinds,
                            struct zs_playback **result, struct zs_error *error);
/* Returns 1 with an item that is good until the next call, 0 at the end, or a status. */
ZS_API int zs_playback_next(struct zs_playback *reading, const struct zs_item **item,
                            struct zs_error *error);
/* The call stack after the latest item, outermost first, and its depth. Good as long as the item.
 */
ZS_API const struct zs_replay_function *const *zs_playback_stack(const struct zs_playback *reading,
                                                                 size_t *depth);
/* Accepts NULL. */
ZS_API void zs_playback_close(struct zs_playback *reading);

#endif
