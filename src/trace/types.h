/* The vocabulary that writing and reading a trace share.
 *
 * A path is a run of up to ZS_PATH_MAX_INSNS instructions in execution order. It may pass through
 * branches, taken or not, into other modules, and repeat an instruction. Every instruction of every
 * path has an id; those of one path are consecutive. A thread's history is a list of 32-bit words:
 *   - a record: the id of the last instruction that ran of a path, which ran from its start;
 *   - a marker;
 *   - or the header of an event, which its 64-bit values follow, as two words each, low word first.
 * In a trace with data addresses, each record is followed in the same way by the values that its
 * path's plan (code/access.h) captured for those instructions. */
#ifndef ZS_TRACE_TYPES_H
#define ZS_TRACE_TYPES_H

#include <stdbool.h>
#include <stdint.h>

#include "code/image.h"
#include "trace/kinds.h"

#define ZS_TRACE_MAGIC "\x89ZSTRACE"
#define ZS_TRACE_MAGIC_SIZE 8

#define ZS_PATH_MAX_INSNS 160 /* the format allows up to UINT8_MAX */
#define ZS_TRACE_MAX_IDS (UINT32_C(1) << 27)

/* Trace files store these values. */
enum zs_marker {
    ZS_MARKER_ENTER = 0,     /* an outermost call of the chosen function or region begins */
    ZS_MARKER_LEAVE = 1,     /* it has returned or been unwound */
    ZS_MARKER_SIGNAL = 2,    /* a handler begins; the argument is the signal */
    ZS_MARKER_SIGRETURN = 3, /* the interrupted code resumes */
    ZS_MARKER_EXEC = 4,      /* the thread runs a new program */
    ZS_MARKER_GAP = 5,       /* instructions are missing here */
    ZS_MARKER_EVENT = 255,   /* never stored: a cursor announces an event with it */
};

#define ZS_MARKER_BIT UINT32_C(0x80000000)
/* Stands before a thread's first word. It has ZS_MARKER_BIT set, but is no marker. */
#define ZS_WORD_NONE UINT32_MAX

static inline uint32_t zs_marker_word(enum zs_marker marker, uint8_t argument)
{
    return ZS_MARKER_BIT | (uint32_t)marker << 8 | argument;
}

static inline bool zs_word_is_marker(uint32_t word)
{
    return word & ZS_MARKER_BIT;
}

static inline enum zs_marker zs_word_marker(uint32_t word)
{
    return (enum zs_marker)(uint8_t)(word >> 8);
}

#define ZS_EVENT_BITS UINT32_C(0xc0000000)
#define ZS_EVENT_KINDS 64
#define ZS_EVENT_MAX_VALUES 15

/* The header of an event with `count` values. */
static inline uint32_t zs_event_word(enum zs_event_kind kind, unsigned count)
{
    return ZS_EVENT_BITS | (uint32_t)kind << 8 | count;
}

static inline bool zs_word_is_event(uint32_t word)
{
    return (word & ~((ZS_EVENT_KINDS - 1U) << 8 | ZS_EVENT_MAX_VALUES)) == ZS_EVENT_BITS;
}

static inline enum zs_event_kind zs_word_event_kind(uint32_t word)
{
    return (enum zs_event_kind)(word >> 8 & (ZS_EVENT_KINDS - 1));
}

static inline unsigned zs_word_event_values(uint32_t word)
{
    return word & ZS_EVENT_MAX_VALUES;
}

/* The words that an event takes, with its header. */
static inline size_t zs_word_event_size(uint32_t word)
{
    return 1 + 2 * (size_t)zs_word_event_values(word);
}

#define ZS_ANNOTATION_MAX_VALUES 6

/* A fact about the trace as a whole. A thread, module or the like among its values is unchecked. */
struct zs_annotation {
    enum zs_annotation_kind kind;
    uint64_t values[ZS_ANNOTATION_MAX_VALUES];
    const char *text; /* a writer takes NULL for "" */
};

/* Processes that load one file share its module and its paths, which have the addresses of the
 * first load. Within one address space a module has one bias, and another bias is another module.
 */
struct zs_trace_module {
    const char *path; /* absolute, or "[vdso]" or "[anon]" */
    uint64_t bias;    /* an instruction's address less this is the one that objdump shows */
    struct zs_build_id build_id;
    uint32_t space; /* the one address space that has it, as with generated code; or 0 */
};

struct zs_trace_thread {
    int32_t pid, tid;
    uint64_t stack_pointer; /* when tracing of it began */
    uint64_t heap_start;    /* its process's initial program break, or 0 */
};

/* The signal that killed a process, or the last fault that a handler got in one that failed. */
struct zs_trace_crash {
    uint32_t thread;
    int32_t signal, code;
    bool has_fault_address, has_registers, is_handled;
    uint64_t fault_address;
    uint64_t gprs[16], rip, rflags; /* by enum zs_gpr; the instruction at rip did not retire */
    uint32_t module;                /* that of rip, or UINT32_MAX */
    uint64_t bias;                  /* of that module in this process; the writer fills it in */
};

/* Lets long work show its progress. `total` is 0 when it is not known. */
struct zs_progress {
    void (*update)(void *context, uint64_t done, uint64_t total);
    void *context;
};

#endif
