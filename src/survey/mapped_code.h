/* While recording: gets hold of each mapped file, and of each runtime's map, as the process sees
 * it. At the end, stores the names that would be lost with it. */
#ifndef ZS_SURVEY_MAPPED_CODE_H
#define ZS_SURVEY_MAPPED_CODE_H

#include "perf/meta.h"
#include "process/generated.h"

/* Set the first two members and zero the rest. */
struct zs_mapped_code {
    struct zs_meta *meta; /* gets the sources and the build ids */
    double started;       /* no process is older, in seconds since 1970; or 0 */
    ZS_VEC(struct zs_generated) runtimes;
    struct zs_map runtime_of_pid;
};

/* Takes an MMAP2 record as soon as it comes: its process may be about to end. */
int zs_mapped_code_note(struct zs_mapped_code *code, const struct zs_record *record,
                        struct zs_error *error);
/* `fd` is the recording, a regular file with all its records written. */
int zs_mapped_code_keep_names(struct zs_mapped_code *code, int fd, struct zs_error *error);
void zs_mapped_code_free(struct zs_mapped_code *code);

#endif
