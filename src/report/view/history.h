/* What the crash view takes from the history of the faulting pointer. */
#ifndef ZS_REPORT_VIEW_HISTORY_H
#define ZS_REPORT_VIEW_HISTORY_H

#include "analysis/bad_pointer.h"
#include "report/request.h"

struct zs_pointer_history {
    enum zs_pointer_origin origin;
    struct zs_history history;
    struct zs_history pointee; /* of the faulting address, if a load gave that; else empty */
};

/* ZS_ERR_NOT_FOUND if the crash was not about a pointer. Free the history even if this fails. */
int zs_pointer_history_build(const struct zs_recording *recording, const struct zs_query *query,
                             const struct zs_fault *fault, struct zs_pointer_history *pointer,
                             struct zs_error *error);
void zs_pointer_history_free(struct zs_pointer_history *pointer);
/* Where the pointer was loaded from, and who wrote and freed that last. */
void zs_pointer_history_show(struct zs_pointer_history *pointer,
                             const struct zs_recording *recording, struct zs_result *result);
/* Shows people the command for all of its history. */
void zs_pointer_history_suggest(const struct zs_request *request);

#endif
