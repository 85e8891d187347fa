/* The cache lines that passed between the threads of a process.
 *
 * A line is handed over when a thread reads it after another wrote it, or writes it after another
 * touched it. The hand-over is true if the thread, while it has the line, needs bytes of the
 * other's: it touches what that wrote, or writes what that read. Otherwise it is false. */
#ifndef ZS_ANALYSIS_SHARING_H
#define ZS_ANALYSIS_SHARING_H

#include "analysis/data_walk.h"
#include "base/intern.h"

enum zs_sharing_kind { ZS_SHARING_FALSE, ZS_SHARING_TRUE, ZS_SHARING_KINDS };

/* What one thread did to a line. */
struct zs_sharer {
    uint32_t thread;
    uint64_t read_bytes, written_bytes; /* bit n: byte n of the line */
    uint64_t reads, writes;
    uint64_t taken, lost; /* hand-overs */

    /* Its most usual access. */
    const char *object; /* with the offset */
    uint32_t stack, module;
    uint64_t code;            /* as objdump shows it */
    uint8_t object_kind;      /* enum zs_object_kind */
    uint32_t allocated_by;    /* a stack, for a block */
    const char *allocated_at; /* "file.c:12", or NULL */
    bool is_left_out;         /* by the filters, so that it is only the other side */
};

struct zs_shared_line {
    uint64_t address;
    uint32_t space; /* in a survey, the pid */
    enum zs_sharing_kind kind;
    uint64_t handoffs, true_handoffs;
    uint64_t ordered;  /* the hand-overs whose two accesses are known to be in that order */
    uint64_t possible; /* about how many there would have been, had the threads taken turns */
    size_t first_sharer, sharer_count;
};

struct zs_sharing {
    ZS_VEC(struct zs_shared_line) lines; /* by `handoffs` times `possible`, highest first */
    ZS_VEC(struct zs_sharer) sharers;    /* each line's together, the most involved first */
    struct zs_stack_table stacks;
    struct zs_intern texts;
    uint64_t handoffs[ZS_SHARING_KINDS]; /* by the kind of their line */
    uint64_t accesses;
    uint64_t instructions; /* that were replayed once a second thread had begun */
};

/* Counts the hand-overs whose taker passes the query's filters. Stops after `budget` of
 * `instructions`, unless that is 0. Free the
 * sharing even if this fails. */
int zs_sharing_find(const struct zs_recording *recording, const struct zs_query *query,
                    uint64_t budget, struct zs_sharing *sharing, struct zs_error *error);
/* Sorts the lines and their sharers, and sums the hand-overs. */
void zs_sharing_rank(struct zs_sharing *sharing);

static inline uint64_t zs_sharer_accesses(const struct zs_sharer *sharer)
{
    return sharer->reads + sharer->writes;
}

/* Whether any thread took the line more than once. */
bool zs_sharing_came_back(const struct zs_sharing *sharing, const struct zs_shared_line *line);
void zs_sharing_free(struct zs_sharing *sharing);

/* The bits for the bytes that an access touches in the line at `line`. */
static inline uint64_t zs_line_bytes(uint64_t line, uint64_t address, uint64_t size)
{
    uint64_t first = address > line ? address - line : 0, end = address + size - line;
    return (end < 64 ? (UINT64_C(1) << end) - 1 : UINT64_MAX) & UINT64_MAX << first;
}

#endif
