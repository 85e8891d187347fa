/* While recording: turns samples with copies of the stack into samples with plain call chains.
 * That needs the mappings of each sample's moment, so records leave in order of time. */
#ifndef ZS_SURVEY_STACK_DUMPS_H
#define ZS_SURVEY_STACK_DUMPS_H

#include "survey/unwinder.h"

typedef int zs_record_sink(void *context, const struct zs_record *record, struct zs_error *error);

/* Starts zeroed. */
struct zs_stack_dumps {
    struct zs_meta meta; /* the events as they are opened; for the caller to fill */
    struct zs_chain_ends ends;
    enum zs_chain_end latest_end; /* of the sample that the sink has */

    struct zs_order order;
    struct zs_places places;
    struct zs_unwinder unwinder;
    zs_record_sink *sink;
    void *context;
    uint8_t room[ZS_RECORD_MAX_SIZE];
};

/* The first makes an event take what unwinding needs. The second makes it describe its samples as
 * they leave. */
void zs_stack_dumps_request(struct perf_event_attr *attr);
void zs_stack_dumps_withdraw(struct perf_event_attr *attr);

/* `recorded` describes the records as they leave, and has the mapped files. */
int zs_stack_dumps_begin(struct zs_stack_dumps *dumps, const struct zs_meta *recorded,
                         zs_record_sink *sink, void *context, struct zs_error *error);
/* Any record. It reaches the sink by the end of the second round after its own. */
int zs_stack_dumps_push(struct zs_stack_dumps *dumps, const struct zs_record *record,
                        struct zs_error *error);
/* Passes on all that waits. */
int zs_stack_dumps_flush(struct zs_stack_dumps *dumps, struct zs_error *error);
void zs_stack_dumps_free(struct zs_stack_dumps *dumps);

#endif
