/* Captures of one thread of another process, each from one ptrace stop to a later one. */
#ifndef ZS_LBR_REMOTE_H
#define ZS_LBR_REMOTE_H

#include "follow/modules.h"
#include "lbr/lanes.h"

/* What the threads of a recording share. */
struct zs_lbr_recording {
    struct zs_lbr_lanes lanes;
    struct zs_writer *writer;
    struct zs_builder *builder;
    struct zs_modules modules;
    uint64_t budget;       /* instructions that may still be listed */
    enum zs_lbr_lane lane; /* of every capture; ZS_LBR_AUTO until the trace is begun */
};

/* Settles the lane and begins the trace under its name, unless that has been done. The first thread
 * does it, because only then is it known whether ptrace leaves a debug register for the snapshot.
 */
void zs_lbr_recording_begin(struct zs_lbr_recording *recording, bool with_snapshots);

struct zs_lbr_remote;

/* NULL when out of memory. */
struct zs_lbr_remote *zs_lbr_remote_new(struct zs_lbr_recording *recording, pid_t pid, pid_t tid);
void zs_lbr_remote_delete(struct zs_lbr_remote *remote);

/* The thread is stopped; if `in_call`, at the first instruction of a function. A capture that
 * cannot be armed truncates the trace. */
void zs_lbr_remote_begin(struct zs_lbr_remote *remote, bool in_call);

enum zs_lbr_ending {
    ZS_LBR_RETURNED, /* the thread is stopped at the return address */
    ZS_LBR_STOPPED,  /* it is stopped anywhere */
    ZS_LBR_CUT,      /* it has not left, and may be running or gone */
    ZS_LBR_ESCAPED,  /* it left at an unknown point, so nothing can be listed */
};

int zs_lbr_remote_end(struct zs_lbr_remote *remote, enum zs_lbr_ending ending,
                      struct zs_error *error);

#endif
