/* Every record of a perf.data file, in order of time. */
#include <inttypes.h>

#include "base/util.h"
#include "report/render/escape.h"
#include "report/render/render.h"
#include "report/view/ibs_text.h"
#include "report/view/survey.h"

enum { RAW_BYTES_A_LINE = 32 };

struct dumper {
    const struct zs_request *request;
    struct zs_aggregator aggregator;
    struct zs_binder binder;
    struct zs_sink detail; /* of the current record: the rest of its line, then further lines */
    struct zs_binding at;  /* of the current sample, if it passed the filters */
    uint64_t shown;
};

static int observe(void *context, const struct zs_observation *seen, struct zs_error *error)
{
    struct dumper *dumper = context;
    struct zs_query own_code = dumper->request->query;
    own_code.callees = false;
    for (size_t i = 0; i < seen->frame_count; i++) {
        ZS_TRY(zs_binder_bind(&dumper->binder, seen->frames[i], error));
        const struct zs_binding *at = &dumper->binder.bindings.items[seen->frames[i]];
        if (zs_program_keeps(dumper->binder.program, &own_code, at->function, at->address))
            dumper->at = dumper->binder.bindings.items[seen->frames[0]];
    }
    return dumper->at.bound;
}

static void write_raw(struct zs_sink *sink, const struct zs_aggregator_event *event,
                      const struct zs_sample *sample)
{
    struct zs_ibs_sample ibs;
    if (zs_ibs_read(&event->ibs, sample, &ibs)) {
        zs_ibs_write(sink, &ibs);
        return;
    }
    for (size_t i = 0; i < sample->raw_size; i++) {
        bool ends_line = i % RAW_BYTES_A_LINE == RAW_BYTES_A_LINE - 1 || i + 1 == sample->raw_size;
        zs_sink_format(sink, "%s %02x%s", i % RAW_BYTES_A_LINE ? "" : "  raw", sample->raw[i],
                       ends_line ? "\n" : "");
    }
}

static void write_lists(struct zs_sink *sink, const struct zs_sample *sample)
{
    for (size_t i = 0; i < sample->read_count; i++)
        zs_sink_format(sink, "  counter %zu: %" PRIu64 "\n", i, zs_sample_counter(sample, i));
    for (size_t i = 0; i < sample->chain_count; i++)
        if (zs_sample_frame(sample, i) < (uint64_t)PERF_CONTEXT_MAX)
            zs_sink_format(sink, "  frame %#" PRIx64 "\n", zs_sample_frame(sample, i));
    for (size_t i = 0; i < sample->branch_count; i++) {
        struct zs_sample_branch branch = zs_sample_branch_at(sample, i);
        zs_sink_format(sink, "  branch %#" PRIx64 " -> %#" PRIx64 "%s%s", branch.from, branch.to,
                       branch.mispredicted ? " mispredicted"
                       : branch.predicted  ? " predicted"
                                           : "",
                       branch.speculation == ZS_SPECULATION_WRONG_PATH ? " wrong-path" : "");
        if (branch.cycles)
            zs_sink_format(sink, " cycles %u", branch.cycles);
        zs_sink_byte(sink, '\n');
    }
}

static void write_sample(struct dumper *dumper, const struct zs_aggregator_event *event,
                         const struct zs_sample *sample)
{
    struct zs_sink *sink = &dumper->detail;
    struct zs_program *program = dumper->binder.program;
    uint64_t type = event->attr.sample_type;
    zs_escape_line(sink, event->name);
    zs_sink_format(sink, " period %" PRIu64 " ip %#" PRIx64, sample->period, sample->ip);
    if (type & PERF_SAMPLE_ADDR)
        zs_sink_format(sink, " addr %#" PRIx64, sample->address);
    if (type & PERF_SAMPLE_PHYS_ADDR)
        zs_sink_format(sink, " phys %#" PRIx64, sample->physical_address);
    if (type & PERF_SAMPLE_DATA_SRC)
        zs_sink_format(sink, " data_src %#" PRIx64, sample->data_source);
    if (type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT))
        zs_sink_format(sink, " weight %" PRIu64, sample->weight);
    zs_sink_byte(sink, ' ');
    zs_escape_line(sink, zs_program_module(program, dumper->at.module)->name);
    zs_sink_format(sink, "+%#" PRIx64 " ", dumper->at.address);
    zs_escape_line(sink, zs_program_name(program, dumper->at.function));
    zs_sink_byte(sink, '\n');
    write_lists(sink, sample);
    write_raw(sink, event, sample);
}

static void write_mapping(struct zs_sink *sink, const struct zs_mmap_record *mapping)
{
    char id[ZS_BUILD_ID_TEXT];
    zs_build_id_format(&mapping->build_id, id);
    zs_sink_format(sink, "%s %#" PRIx64 " size %#" PRIx64 " offset %#" PRIx64 "%s%s ",
                   mapping->executable ? "code" : "data", mapping->address, mapping->size,
                   mapping->offset, id[0] ? " build-id " : "", id);
    zs_escape_line(sink, mapping->path);
}

/* A record's own ids go before those of its trailer, which the starting state leaves at 0. */
static void write_other(struct zs_sink *sink, const struct zs_record *record, struct zs_sample *ids)
{
    struct zs_mmap_record mapping;
    struct zs_task_record task;
    uint64_t lost;
    uint32_t type = record->type;
    if ((type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2) &&
        zs_record_parse_mmap(record, &mapping)) {
        ids->pid = mapping.pid;
        ids->tid = mapping.tid;
        write_mapping(sink, &mapping);
    } else if ((type == PERF_RECORD_COMM || type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT) &&
               zs_record_parse_task(record, &task)) {
        ids->pid = task.pid;
        ids->tid = task.tid;
        if (type != PERF_RECORD_COMM)
            zs_sink_format(sink, "parent %d/%d", (int)task.parent_pid, (int)task.parent_tid);
        zs_sink_text(sink, task.is_exec ? "exec " : "");
        zs_escape_line(sink, task.name);
    } else if ((type == PERF_RECORD_LOST || type == PERF_RECORD_LOST_SAMPLES) &&
               zs_record_parse_lost(record, &lost)) {
        zs_sink_format(sink, "%" PRIu64 " lost", lost);
    } else if (type == PERF_RECORD_SWITCH || type == PERF_RECORD_SWITCH_CPU_WIDE) {
        zs_sink_text(sink, record->misc & PERF_RECORD_MISC_SWITCH_OUT ? "out" : "in");
    } else {
        zs_sink_format(sink, "%u bytes", record->size);
    }
    zs_sink_byte(sink, '\n');
}

static void begin(struct dumper *dumper)
{
    static const struct zs_column columns[] = {
        {.key = "position"}, {.key = "type"}, {.key = "time"}, {.key = "cpu"},
        {.key = "pid"},      {.key = "tid"},  {.key = "ip"},   {.key = "detail"}};
    struct zs_result *result = dumper->request->result;
    zs_result_begin(result, ZS_EVIDENCE_SAMPLED, "Records");
    if (!zs_result_for_people(result))
        zs_result_table(result, "records", NULL, columns, ZS_COUNT(columns));
}

static void show(struct dumper *dumper, const struct zs_perf_item *item,
                 const struct zs_sample *sample)
{
    struct zs_result *result = dumper->request->result;
    struct zs_sink *sink = &result->sink;
    char unknown[24];
    const char *type = zs_record_name(item->record.type);
    if (!type)
        snprintf(unknown, sizeof unknown, "TYPE_%u", item->record.type);
    if (!dumper->shown++)
        begin(dumper);
    if (!zs_result_for_people(result)) {
        dumper->detail.data[dumper->detail.used - 1] = '\0';
        zs_result_row(result, zs_count(item->position), zs_text(type ? type : unknown),
                      sample->time ? zs_count(sample->time) : zs_null(), zs_sampled_id(sample->cpu),
                      zs_sampled_id(sample->pid), zs_sampled_id(sample->tid),
                      item->record.type == PERF_RECORD_SAMPLE ? zs_address(sample->ip) : zs_null(),
                      zs_text(dumper->detail.data));
        return;
    }
    zs_sink_format(sink, "%#" PRIx64 " PERF_RECORD_%s", item->position, type ? type : unknown);
    if (sample->time)
        zs_sink_format(sink, " %" PRIu64 ".%09" PRIu64, sample->time / 1000000000,
                       sample->time % 1000000000);
    if (sample->cpu != ZS_SAMPLE_UNKNOWN)
        zs_sink_format(sink, " cpu %u", sample->cpu);
    if (sample->tid != ZS_SAMPLE_UNKNOWN)
        zs_sink_format(sink, " %d/%d", (int)sample->pid, (int)sample->tid);
    zs_sink_text(sink, ": ");
    zs_sink_write(sink, dumper->detail.data, dumper->detail.used);
}

static int visit(void *context, const struct zs_perf_item *item, struct zs_error *error)
{
    static const struct perf_event_attr no_event;
    struct dumper *dumper = context;
    const struct zs_request *request = dumper->request;
    struct zs_aggregator *aggregator = &dumper->aggregator;
    dumper->at.bound = false;
    dumper->detail.used = 0;
    ZS_TRY(zs_aggregator_visit(aggregator, item, error));
    bool filtered =
        zs_query_chooses_code(&request->query) || request->query.thread != ZS_ALL_THREADS;
    if ((filtered && !dumper->at.bound) || (request->top && dumper->shown == request->top))
        return ZS_OK;
    const struct perf_event_attr *attr =
        item->event == ZS_NO_EVENT ? &no_event
                                   : &aggregator->places.meta->events.items[item->event].attr;
    struct zs_sample sample;
    if (dumper->at.bound) {
        zs_sample_parse(attr, &item->record, &sample);
        write_sample(dumper, &aggregator->events.items[item->event], &sample);
    } else {
        zs_record_parse_trailer(attr, &item->record, &sample);
        write_other(&dumper->detail, &item->record, &sample);
    }
    if (dumper->detail.failure)
        return zs_fail_memory(error);
    show(dumper, item, &sample);
    return request->result->sink.failure ? zs_sink_flush(&request->result->sink, error) : ZS_OK;
}

static int dump(struct dumper *dumper, struct zs_perf_file *file, struct zs_error *error)
{
    struct zs_result *result = dumper->request->result;
    struct zs_aggregator *aggregator = &dumper->aggregator;
    ZS_TRY(zs_perf_file_open(file, dumper->request->query.inputs->fd, error));
    ZS_TRY(zs_aggregator_begin(aggregator, &file->meta, error));
    int status = zs_perf_file_walk(file, visit, dumper, error);
    /* What came before a fault is what helps to find it. */
    if (zs_result_for_people(result))
        zs_result_flush(result);
    ZS_TRY(status);
    ZS_TRY(zs_aggregator_end(aggregator, error));
    if (!dumper->shown) {
        ZS_TRY(zs_aggregator_check_not_empty(aggregator, error));
        return zs_fail(error, ZS_ERR_NOT_FOUND, "no sample passes the filters");
    }
    if (!zs_result_for_people(result))
        zs_result_close(result);
    if (file->cut[0])
        zs_result_incomplete(result, "%s", file->cut);
    if (!aggregator->samples)
        zs_result_note(result, "there are no samples");
    zs_aggregator_note_doubts(aggregator, zs_result_notes(result));
    return zs_program_status(dumper->binder.program, error);
}

int zs_survey_dump(struct zs_request *request, struct zs_error *error)
{
    struct dumper dumper = {
        .request = request,
        .aggregator.options = {.parts = request->query.callees ? ZS_AGGREGATOR_STACKS : 0,
                               .thread = request->query.thread,
                               .observe = observe,
                               .context = &dumper},
        .binder = {NULL,
                   &dumper.aggregator.places,
                   request->query.notes,
                   {.symfs = request->query.symfs}},
    };
    if (request->query.last)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--last needs a trace");
    if (!(dumper.binder.program = zs_program_new(&request->query)))
        return zs_fail_memory(error);
    struct zs_perf_file file;
    int status = zs_surveyed_blame(request->query.inputs, dump(&dumper, &file, error), error);
    zs_perf_file_close(&file);
    zs_sink_free(&dumper.detail);
    zs_binder_free(&dumper.binder);
    zs_aggregator_free(&dumper.aggregator);
    zs_program_delete(dumper.binder.program);
    return status;
}
