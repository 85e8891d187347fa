#include "survey/stack_dumps.h"

#include <asm/perf_regs.h>

#include "perf/file.h"

enum { DUMP_SIZE = 60 << 10 };

#define BITS(first, last) ((UINT64_C(2) << (last)) - (UINT64_C(1) << (first)))
#define USER_FIELDS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

void zs_stack_dumps_request(struct perf_event_attr *attr)
{
    attr->sample_type |= PERF_SAMPLE_CALLCHAIN | USER_FIELDS;
    attr->sample_regs_user =
        BITS(PERF_REG_X86_AX, PERF_REG_X86_IP) | BITS(PERF_REG_X86_R8, PERF_REG_X86_R15);
    attr->sample_stack_user = DUMP_SIZE;
}

void zs_stack_dumps_withdraw(struct perf_event_attr *attr)
{
    /* The size stays, to tell a reader that the chains were unwound. */
    attr->sample_type &= ~(uint64_t)USER_FIELDS;
    attr->sample_regs_user = 0;
}

/* NULL unless the record is a sample of an event that copies the stack. */
static const struct perf_event_attr *dumping_event(const struct zs_stack_dumps *dumps,
                                                   const struct zs_record *record)
{
    uint32_t event =
        record->type == PERF_RECORD_SAMPLE ? zs_meta_event_of(&dumps->meta, record) : ZS_NO_EVENT;
    if (event == ZS_NO_EVENT)
        return NULL;
    const struct perf_event_attr *attr = &dumps->meta.events.items[event].attr;
    return attr->sample_type & PERF_SAMPLE_STACK_USER ? attr : NULL;
}

static int pass_on(void *context, const struct zs_perf_item *item, struct zs_error *error)
{
    struct zs_stack_dumps *dumps = context;
    const struct perf_event_attr *attr = dumping_event(dumps, &item->record);
    if (!attr) {
        ZS_TRY(zs_places_apply(&dumps->places, item, error));
        return dumps->sink(dumps->context, &item->record, error);
    }
    struct zs_sample sample;
    uint32_t thread;
    if (!zs_sample_parse(attr, &item->record, &sample))
        return zs_perf_item_refuse(item, error);
    ZS_TRY(zs_places_thread(&dumps->places, sample.pid, sample.tid, &thread, error));
    struct zs_sample unwound = sample;
    int end = zs_unwinder_complete(&dumps->unwinder, attr,
                                   dumps->places.threads.items[thread].process, &unwound, error);
    ZS_TRY(end);
    dumps->ends.counts[end]++;
    dumps->latest_end = (enum zs_chain_end)end;
    struct zs_record record = zs_sample_replace_dump(&item->record, &sample, unwound.chain,
                                                     unwound.chain_count, dumps->room);
    return dumps->sink(dumps->context, &record, error);
}

int zs_stack_dumps_begin(struct zs_stack_dumps *dumps, const struct zs_meta *recorded,
                         zs_record_sink *sink, void *context, struct zs_error *error)
{
    dumps->order = (struct zs_order){.meta = &dumps->meta, .visit = pass_on, .context = dumps};
    dumps->unwinder.places = &dumps->places;
    dumps->sink = sink;
    dumps->context = context;
    return zs_places_begin(&dumps->places, recorded, error);
}

int zs_stack_dumps_push(struct zs_stack_dumps *dumps, const struct zs_record *record,
                        struct zs_error *error)
{
    const struct perf_event_attr *attr = dumping_event(dumps, record);
    struct zs_sample sample;
    if (!attr || !zs_sample_parse(attr, record, &sample) || !sample.user_stack)
        return zs_order_push(&dumps->order, record, 0, error);
    struct zs_record trimmed = zs_sample_trim_dump(record, &sample, dumps->room);
    return zs_order_push(&dumps->order, &trimmed, 0, error);
}

int zs_stack_dumps_flush(struct zs_stack_dumps *dumps, struct zs_error *error)
{
    return zs_order_finish(&dumps->order, error);
}

void zs_stack_dumps_free(struct zs_stack_dumps *dumps)
{
    zs_unwinder_free(&dumps->unwinder);
    zs_places_free(&dumps->places);
    zs_order_free(&dumps->order);
    zs_meta_free(&dumps->meta);
}
