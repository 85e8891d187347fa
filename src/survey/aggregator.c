#include "survey/aggregator.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"
#include "perf/event_names.h"

enum {
    LOST_BY_FILTER = 1 << 15, /* in LOST_SAMPLES' misc: a BPF filter dropped them on purpose */
    SMALL_PERIOD = 4096,
    MAX_RUN_BYTES = 1 << 20, /* of code with no taken branch */
};

static const char *name_of(struct zs_aggregator *aggregator, const struct zs_meta_event *event,
                           enum zs_ibs_unit unit)
{
    const struct perf_event_attr *attr = &event->attr;
    struct zs_intern *texts = &aggregator->places.texts;
    char generic[ZS_GENERIC_NAME_SIZE];
    const char *name =
        event->name ? event->name : zs_generic_event_coded(attr->type, attr->config, generic);
    if (name)
        return zs_intern(texts, name);
    if (unit != ZS_IBS_NONE)
        return unit == ZS_IBS_OP ? ZS_IBS_OP_PMU : ZS_IBS_FETCH_PMU;
    return zs_intern_format(texts, "type=%u,config=%#llx", attr->type, attr->config);
}

static bool is_named(const char *name, const char *wanted)
{
    size_t length = strlen(wanted);
    return strncmp(name, wanted, length) == 0 && strchr(":/", name[length]);
}

/* A pipe describes its events piecemeal, so each is looked at only when it has to be. */
static int find_event(struct zs_aggregator *aggregator, uint32_t index,
                      const struct zs_sample *sample, struct zs_aggregator_event **found,
                      struct zs_error *error)
{
    while (aggregator->events.count <= aggregator->first_event + index)
        if (!zs_vec_push(&aggregator->events, (struct zs_aggregator_event){0}))
            return zs_fail_memory(error);
    struct zs_aggregator_event *event = *found =
        &aggregator->events.items[aggregator->first_event + index];
    if (event->name)
        return ZS_OK;
    const struct zs_meta_event *described = &aggregator->places.meta->events.items[index];
    event->attr = described->attr;
    event->ibs = zs_ibs_describe(aggregator->places.meta, &event->attr, sample);
    event->discarding_term = zs_ibs_discarding_term(event->ibs.unit, &event->attr);
    event->name = name_of(aggregator, described, event->ibs.unit);
    if (!event->name)
        return zs_fail_memory(error);
    event->selected =
        !aggregator->options.event || is_named(event->name, aggregator->options.event);
    return ZS_OK;
}

/* A sample on its way through. */
struct visit {
    struct zs_aggregator *aggregator;
    const struct zs_aggregator_event *event;
    struct zs_sample sample;
    unsigned mode;
    uint32_t process, thread;
};

/* The code of a guest or of the hypervisor is in no mapping that we know. */
static int locate(const struct visit *visit, unsigned mode, uint64_t address, uint32_t *location,
                  struct zs_error *error)
{
    uint32_t process = mode == PERF_RECORD_MISC_USER     ? visit->process
                       : mode == PERF_RECORD_MISC_KERNEL ? ZS_KERNEL_PROCESS
                                                         : ZS_FOREIGN_PROCESS;
    return zs_places_locate(&visit->aggregator->places, process, address, location, error);
}

static int locate_branch(const struct visit *visit, uint64_t address, uint32_t *location,
                         struct zs_error *error)
{
    unsigned mode = (int64_t)address < 0 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    return locate(visit, mode, address, location, error);
}

static unsigned mode_of_marker(uint64_t marker)
{
    if (marker == (uint64_t)PERF_CONTEXT_KERNEL)
        return PERF_RECORD_MISC_KERNEL;
    return marker == (uint64_t)PERF_CONTEXT_USER ? PERF_RECORD_MISC_USER
                                                 : PERF_RECORD_MISC_CPUMODE_UNKNOWN;
}

static int locate_callers(const struct visit *visit, struct zs_error *error)
{
    __auto_type frames = &visit->aggregator->frames;
    unsigned mode = visit->mode;
    bool first = true, interrupted = true;
    for (size_t i = 0; i < visit->sample.chain_count; i++) {
        uint64_t address = zs_sample_frame(&visit->sample, i);
        if (address >= (uint64_t)PERF_CONTEXT_MAX) {
            mode = mode_of_marker(address);
            interrupted = true;
            continue;
        }
        /* The chain starts with the interrupted address, for which the sample's own stands. A
         * return address may already be in the next function. */
        if (address && !(first && mode == visit->mode))
            ZS_TRY(locate(visit, mode, address - !interrupted, &frames->items[frames->count++],
                          error));
        first = interrupted = false;
    }
    return ZS_OK;
}

/* The code between an older branch's target and the next branch ran straight through. */
static bool count_run(struct zs_aggregator *aggregator, uint32_t start, uint32_t end)
{
    struct zs_location first = aggregator->places.locations.items[start];
    struct zs_location last = aggregator->places.locations.items[end];
    if (first.module != last.module || last.offset - first.offset > MAX_RUN_BYTES) {
        aggregator->broken_runs++;
        return true;
    }
    if (!zs_histogram_branch(&aggregator->histogram, ZS_MAX(start, end)))
        return false;
    aggregator->histogram.branches.items[start].run_starts++;
    aggregator->histogram.branches.items[end].run_ends++;
    return true;
}

static struct zs_branch_hit *count_prediction(struct zs_aggregator *aggregator, uint32_t location,
                                              enum zs_prediction prediction)
{
    struct zs_branch_hit *hit = zs_histogram_branch(&aggregator->histogram, location);
    if (hit) {
        hit->judged += prediction != ZS_PREDICTION_UNKNOWN;
        hit->mispredicted += prediction == ZS_PREDICTION_WRONG;
    }
    return hit;
}

static int count_branch_stack(const struct visit *visit, struct zs_error *error)
{
    struct zs_aggregator *aggregator = visit->aggregator;
    bool unfiltered = visit->event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_ANY;
    uint32_t from, to, newer = UINT32_MAX;
    for (size_t i = 0; i < visit->sample.branch_count; i++) {
        struct zs_sample_branch branch = zs_sample_branch_at(&visit->sample, i);
        aggregator->wrong_path += branch.speculation == ZS_SPECULATION_WRONG_PATH;
        if (branch.speculation == ZS_SPECULATION_WRONG_PATH || (!branch.from && !branch.to))
            continue;
        ZS_TRY(locate_branch(visit, branch.from, &from, error));
        ZS_TRY(locate_branch(visit, branch.to, &to, error));
        enum zs_prediction prediction = branch.mispredicted ? ZS_PREDICTION_WRONG
                                        : branch.predicted  ? ZS_PREDICTION_RIGHT
                                                            : ZS_PREDICTION_UNKNOWN;
        if (!zs_histogram_add_edge(&aggregator->histogram, from, to, prediction) ||
            !count_prediction(aggregator, from, prediction) ||
            (unfiltered && newer != UINT32_MAX && !count_run(aggregator, to, newer)))
            return zs_fail_memory(error);
        newer = from;
    }
    return ZS_OK;
}

static int count_ibs_branch(const struct visit *visit, const struct zs_ibs_sample *ibs,
                            struct zs_error *error)
{
    struct zs_aggregator *aggregator = visit->aggregator;
    enum zs_prediction prediction =
        ibs->data.mispredicted ? ZS_PREDICTION_WRONG : ZS_PREDICTION_RIGHT;
    uint32_t from = aggregator->frames.items[0], to;
    struct zs_branch_hit *hit = count_prediction(aggregator, from, prediction);
    if (!hit)
        return zs_fail_memory(error);
    hit->taken += ibs->data.taken;
    hit->not_taken += !ibs->data.taken;
    if (!ibs->data.taken || !ibs->branch_target)
        return ZS_OK;
    ZS_TRY(locate_branch(visit, ibs->branch_target, &to, error));
    return zs_histogram_add_edge(&aggregator->histogram, from, to, prediction)
               ? ZS_OK
               : zs_fail_memory(error);
}

static struct zs_observation observation_of(const struct visit *visit)
{
    const struct zs_aggregator *aggregator = visit->aggregator;
    return (struct zs_observation){&visit->sample, aggregator->frames.items,
                                   aggregator->frames.count, visit->thread};
}

static int count_details(const struct visit *visit, struct zs_error *error)
{
    struct zs_aggregator *aggregator = visit->aggregator;
    const struct zs_sample *sample = &visit->sample;
    const struct perf_event_attr *attr = &visit->event->attr;
    struct zs_ibs_sample ibs;
    bool decoded = zs_ibs_decode(&visit->event->ibs, sample, &ibs);
    aggregator->undecoded += !decoded && sample->raw_size && visit->event->ibs.unit != ZS_IBS_NONE;

    /* In call-stack mode, the entries are the open calls and not the latest branches. */
    bool has_stack =
        sample->branch_count && !(attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
    bool is_branch = decoded && ibs.data.is_branch && !ibs.data.rip_invalid;
    aggregator->with_branches += has_stack || is_branch;
    if (aggregator->options.parts & ZS_AGGREGATOR_BRANCHES && (has_stack || is_branch))
        ZS_TRY(has_stack ? count_branch_stack(visit, error) : count_ibs_branch(visit, &ibs, error));

    struct zs_sampled_access access;
    if (decoded ? !zs_sampled_access_of_ibs(&ibs, &access)
                : !(sample->address || sample->data_source) ||
                      !zs_sampled_access_of_fields(attr, sample, &access))
        return ZS_OK;
    aggregator->with_access++;
    struct zs_observation observation = observation_of(visit);
    if (aggregator->options.observe_access &&
        !aggregator->options.observe_access(aggregator->options.context, &observation, &access))
        return zs_fail_memory(error);
    if (aggregator->options.parts & ZS_AGGREGATOR_MEMORY &&
        !zs_histogram_add_access(&aggregator->histogram, aggregator->frames.items[0], sample,
                                 &access))
        return zs_fail_memory(error);
    return ZS_OK;
}

static int complete_chain(struct visit *visit, struct zs_error *error)
{
    struct zs_aggregator *aggregator = visit->aggregator;
    const struct perf_event_attr *attr = &visit->event->attr;
    if (!visit->sample.chain_count && !visit->sample.user_stack)
        return ZS_OK;
    int end =
        zs_unwinder_complete(&aggregator->unwinder, attr, visit->process, &visit->sample, error);
    ZS_TRY(end);
    aggregator->chain_ends.counts[end]++;
    aggregator->has_unwound_chains |= attr->sample_stack_user != 0;
    return ZS_OK;
}

static int count_selected(struct visit *visit, struct zs_error *error)
{
    struct zs_aggregator *aggregator = visit->aggregator;
    const struct zs_sample *sample = &visit->sample;
    if (aggregator->options.parts & (ZS_AGGREGATOR_STACKS | ZS_AGGREGATOR_CHAIN_ENDS))
        ZS_TRY(complete_chain(visit, error));
    aggregator->frames.count = 0;
    if (!zs_vec_reserve(&aggregator->frames, sample->chain_count + 1))
        return zs_fail_memory(error);
    ZS_TRY(locate(visit, visit->mode, sample->ip,
                  &aggregator->frames.items[aggregator->frames.count++], error));
    if (aggregator->options.parts & ZS_AGGREGATOR_STACKS)
        ZS_TRY(locate_callers(visit, error));
    if (aggregator->options.observe) {
        struct zs_observation observation = observation_of(visit);
        int verdict = aggregator->options.observe(aggregator->options.context, &observation, error);
        if (verdict <= 0)
            return verdict;
    }
    aggregator->counted++;
    aggregator->with_chain += sample->chain_count != 0;
    if (!zs_histogram_add_hit(&aggregator->histogram, aggregator->frames.items[0], sample->period))
        return zs_fail_memory(error);
    return count_details(visit, error);
}

static int count_sample(struct zs_aggregator *aggregator, const struct zs_perf_item *item,
                        struct zs_error *error)
{
    if (item->event == ZS_NO_EVENT) {
        aggregator->strays++;
        return ZS_OK;
    }
    struct visit visit;
    struct zs_sample *sample = &visit.sample;
    if (!zs_sample_parse(&aggregator->places.meta->events.items[item->event].attr, &item->record,
                         sample))
        return zs_perf_item_refuse(item, error);
    struct zs_aggregator_event *event;
    uint32_t index;
    ZS_TRY(find_event(aggregator, item->event, sample, &event, error));
    ZS_TRY(zs_places_thread(&aggregator->places, sample->pid, sample->tid, &index, error));
    struct zs_sampled_thread *thread = &aggregator->places.threads.items[index];
    aggregator->places.time = sample->time;
    thread->samples++;
    event->samples++;
    event->period += sample->period;
    aggregator->samples++;
    aggregator->first_time = aggregator->first_time ? aggregator->first_time : sample->time;
    aggregator->last_time = sample->time;
    if (!event->selected ||
        (aggregator->options.thread != ZS_ANY_THREAD && aggregator->options.thread != index))
        return ZS_OK;
    aggregator->offered++;
    visit.aggregator = aggregator;
    visit.event = event;
    visit.mode = zs_record_mode(&item->record);
    visit.process = thread->process;
    visit.thread = index;
    return count_selected(&visit, error);
}

static int count_loss(struct zs_aggregator *aggregator, const struct zs_perf_item *item,
                      struct zs_error *error)
{
    uint64_t count;
    if (!zs_record_parse_lost(&item->record, &count))
        return zs_perf_item_refuse(item, error);
    const struct perf_event_attr *attr =
        item->event == ZS_NO_EVENT ? NULL
                                   : &aggregator->places.meta->events.items[item->event].attr;
    if (item->record.type == PERF_RECORD_LOST) {
        aggregator->lost_in_ring += count;
        aggregator->gaps += !count;
    } else if (item->record.misc & LOST_BY_FILTER) {
        return ZS_OK;
    } else if (attr && attr->read_format & PERF_FORMAT_LOST &&
               !zs_record_time(attr, &item->record)) {
        /* perf ends with each event's own total, which takes in what LOST records have told. */
        aggregator->lost_by_count += count;
    } else {
        aggregator->lost += count;
    }
    return ZS_OK;
}

int zs_aggregator_begin(struct zs_aggregator *aggregator, const struct zs_meta *meta,
                        struct zs_error *error)
{
    aggregator->first_event = aggregator->events.count;
    aggregator->unwinder.places = &aggregator->places;
    aggregator->unwinder.symfs = aggregator->options.symfs;
    return zs_places_begin(&aggregator->places, meta, error);
}

int zs_aggregator_visit(void *context, const struct zs_perf_item *item, struct zs_error *error)
{
    struct zs_aggregator *aggregator = context;
    switch (item->record.type) {
    case PERF_RECORD_SAMPLE:
        return count_sample(aggregator, item, error);
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        return count_loss(aggregator, item, error);
    case ZS_RECORD_AUXTRACE:
        aggregator->has_hardware_trace = true;
        return ZS_OK;
    case PERF_RECORD_THROTTLE:
        aggregator->throttles++;
        return ZS_OK;
    default:
        return zs_places_apply(&aggregator->places, item, error);
    }
}

int zs_aggregator_end(struct zs_aggregator *aggregator, struct zs_error *error)
{
    aggregator->lost += ZS_MAX(aggregator->lost_in_ring, aggregator->lost_by_count);
    aggregator->lost_in_ring = aggregator->lost_by_count = 0;
    struct zs_aggregator_event *event;
    for (uint32_t i = 0; i < aggregator->places.meta->events.count; i++)
        ZS_TRY(find_event(aggregator, i, NULL, &event, error));
    return ZS_OK;
}

int zs_aggregator_read(struct zs_aggregator *aggregator, struct zs_perf_file *file,
                       struct zs_error *error)
{
    ZS_TRY(zs_aggregator_begin(aggregator, &file->meta, error));
    ZS_TRY(zs_perf_file_walk(file, zs_aggregator_visit, aggregator, error));
    ZS_TRY(zs_places_adopt(&aggregator->places, &file->meta, error));
    return zs_aggregator_end(aggregator, error);
}

static int refuse_event(const struct zs_aggregator *aggregator, struct zs_error *error)
{
    char names[sizeof error->remedy - 32] = "";
    zs_vec_each (event, &aggregator->events) {
        size_t length = strlen(names);
        if (event->samples)
            snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "",
                     event->name);
    }
    zs_error_set(error, ZS_ERR_NOT_FOUND, "there are no samples of the event '%s'",
                 aggregator->options.event);
    zs_error_advise(error, "there are some of %s", names);
    return ZS_ERR_NOT_FOUND;
}

int zs_aggregator_check_not_empty(const struct zs_aggregator *aggregator, struct zs_error *error)
{
    uint32_t thread = aggregator->options.thread;
    if (aggregator->offered)
        return ZS_OK;
    if (!aggregator->samples && aggregator->strays)
        return zs_fail(error, ZS_ERR_FORMAT,
                       "none of its %" PRIu64 " samples is of an event that it describes",
                       aggregator->strays);
    if (!aggregator->samples && aggregator->has_hardware_trace)
        return zs_fail(error, ZS_ERR_NOT_FOUND,
                       "there are no samples, only a hardware trace, which is not decoded");
    if (!aggregator->samples) {
        zs_error_set(error, ZS_ERR_NOT_FOUND, "there are no samples");
        zs_error_advise(error, "sample for longer, or more often with -F or -c");
        return ZS_ERR_NOT_FOUND;
    }
    if (thread == ZS_ANY_THREAD)
        return refuse_event(aggregator, error);
    if (thread >= aggregator->places.threads.count)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "there is no thread %u; the last is %zu", thread,
                       aggregator->places.threads.count - 1);
    return zs_fail(error, ZS_ERR_NOT_FOUND, "thread %u has no samples%s", thread,
                   aggregator->options.event ? " of that event" : "");
}

void zs_aggregator_free(struct zs_aggregator *aggregator)
{
    zs_unwinder_free(&aggregator->unwinder);
    zs_places_free(&aggregator->places);
    zs_histogram_free(&aggregator->histogram);
    zs_vec_free(&aggregator->events);
    zs_vec_free(&aggregator->frames);
}

void zs_aggregator_describe_skew(const char *event, const char *term,
                                 const struct perf_event_attr *attr, char text[ZS_SKEW_TEXT_SIZE])
{
    char advice[64];
    if (attr->freq)
        snprintf(advice, sizeof advice, "a smaller period, such as -c %d,", SMALL_PERIOD);
    else
        snprintf(advice, sizeof advice, "a smaller period (-c) than %llu", attr->sample_period);
    snprintf(
        text, ZS_SKEW_TEXT_SIZE,
        "%.256s: %.16s skews the sampling period, which the hardware restarts at each sample that "
        "it discards, so the samples are not scaled into totals of cycles, ops or misses; %s "
        "gives more samples and less skew",
        event, term, advice);
}
