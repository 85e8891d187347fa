/* A BPF program that copies the branch stack each time a breakpoint fires. */
#ifndef ZS_LBR_SNAPSHOT_H
#define ZS_LBR_SNAPSHOT_H

#include "host/host.h"
#include "lbr/evidence.h"

/* The latest this many windows are kept. */
#define ZS_LBR_SNAPSHOT_SLOTS 128

struct zs_lbr_snapshot {
    int map_fd, program_fd;
    size_t slot_size;
    uint8_t *value; /* a copy of the map's, as of the last fetch */
};

#define ZS_LBR_NO_SNAPSHOT ((struct zs_lbr_snapshot){.map_fd = -1, .program_fd = -1})

/* A refusal names its gate. zs_lbr_snapshot_close() may follow a failure too. */
int zs_lbr_snapshot_load(struct zs_lbr_snapshot *snapshot, const struct zs_host *host,
                         unsigned depth, struct zs_error *error);
void zs_lbr_snapshot_close(struct zs_lbr_snapshot *snapshot);

/* Copies the windows from the kernel, and says how often the program has run since it was loaded.
 */
int zs_lbr_snapshot_fetch(struct zs_lbr_snapshot *snapshot, uint64_t *hits, struct zs_error *error);

/* The entries of hit number `hit`, newest first, and how many there are; or the helper's negative
 * errno. The kernel always returns a full window, whose tail may be stale or repeated. */
int64_t zs_lbr_snapshot_window(const struct zs_lbr_snapshot *snapshot, uint64_t hit,
                               const uint8_t **entries);

#endif
