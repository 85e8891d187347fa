#include "trace/slow_calls.h"

#include <string.h>

#include "base/util.h"
#include "base/vec_reach.h"
#include "trace/clock.h"
#include "trace/contexts.h"
#include "trace/ranks.h"

enum {
    MAX_HELD_WORDS = 64 << 20, /* of all threads together */
    SMALL_WORDS = 1 << 14,     /* a thread keeps this much room between calls */
    STEP_BITS = 6,             /* durations are counted in this many bits after the leading one */
    DURATION_BINS = 64 << STEP_BITS,
};

enum phase { OUTSIDE, HOLDING, KEEPING };

struct thread {
    enum phase phase;
    bool is_call; /* and not the rest of one that began in a parent or on another thread */
    bool has_start, has_called, is_spared;
    uint64_t parked_at; /* the sequence of the switch that has suspended the call, or 0 */
    uint64_t start;     /* as the trace has it */
    uint64_t start_ns, now_ns, paused_ns, instructions;
    ZS_VEC(uint32_t) held;
};

struct record_size {
    uint16_t words, instructions;
};

struct zs_slow_calls {
    struct zs_slow_calls_options options;
    struct zs_trace_clock clock;
    ZS_VEC(struct thread) threads;
    ZS_VEC(struct record_size) sizes; /* by id */
    size_t held_words;
    struct zs_ranks ranks;
    uint64_t totals[ZS_ANNOTATION_MAX_VALUES]; /* by enum zs_fast_calls_value */
    uint64_t timed, durations[DURATION_BINS];  /* of all calls that ended where they began */
    bool out_of_memory;
};

/* What is being read of one thread. The words from `from` on have been neither held nor kept. */
struct pass {
    struct zs_slow_calls *calls;
    struct thread *thread;
    uint32_t index;
    const uint32_t *from;
};

struct zs_slow_calls *zs_slow_calls_new(const struct zs_slow_calls_options *options)
{
    struct zs_slow_calls *calls = calloc(1, sizeof *calls);
    if (!calls)
        return NULL;
    calls->options = *options;
    calls->totals[ZS_FAST_THRESHOLD_NS] = options->threshold_ns;
    return calls;
}

void zs_slow_calls_delete(struct zs_slow_calls *calls)
{
    if (!calls)
        return;
    zs_vec_each (thread, &calls->threads)
        zs_vec_free(&thread->held);
    zs_vec_free(&calls->threads);
    zs_vec_free(&calls->sizes);
    zs_ranks_free(&calls->ranks);
    free(calls);
}

void zs_slow_calls_observe(struct zs_slow_calls *calls, const struct zs_annotation *annotation)
{
    zs_trace_clock_observe(&calls->clock, annotation);
}

static bool learn_sizes(struct zs_slow_calls *calls)
{
    const struct zs_path_store *paths = calls->options.paths;
    for (uint32_t id = (uint32_t)calls->sizes.count; id < paths->id_count; id++) {
        uint32_t values = calls->options.memory ? zs_path_store_values(paths, id) : 0;
        struct record_size size = {(uint16_t)(1 + 2 * values),
                                   (uint16_t)(id - zs_path_store_find(paths, id)->first + 1)};
        if (!zs_vec_push(&calls->sizes, size))
            return false;
    }
    return true;
}

static size_t bin_of(uint64_t ns)
{
    unsigned shift = 63U - (unsigned)__builtin_clzll(ns | 1U << STEP_BITS) - STEP_BITS;
    return ((size_t)shift << STEP_BITS) + (ns >> shift);
}

static uint64_t middle_of(size_t bin)
{
    size_t shift = ZS_MAX(bin >> STEP_BITS, 1) - 1;
    return ((bin - (shift << STEP_BITS)) << shift) + (UINT64_C(1) << shift) / 2;
}

static uint64_t duration_of(const struct thread *thread)
{
    uint64_t elapsed = thread->now_ns - thread->start_ns;
    return elapsed - ZS_MIN(elapsed, thread->paused_ns);
}

static void forget_held(struct pass *pass)
{
    pass->calls->held_words -= pass->thread->held.count;
    pass->thread->held.count = 0;
    if (pass->thread->held.capacity > SMALL_WORDS)
        zs_vec_free(&pass->thread->held);
}

static void start_keeping(struct pass *pass)
{
    const struct zs_slow_calls_options *options = &pass->calls->options;
    options->keep(options->context, pass->index, pass->thread->held.items,
                  pass->thread->held.count);
    forget_held(pass);
    pass->thread->phase = KEEPING;
}

static void keep_regardless(struct pass *pass)
{
    pass->calls->totals[ZS_FAST_KEPT_CALLS] += pass->thread->is_call;
    start_keeping(pass);
}

static void begin_call(struct pass *pass, const uint32_t *at, bool is_call)
{
    struct thread *thread = pass->thread;
    pass->calls->ranks.threads += !thread->has_called;
    *thread = (struct thread){.phase = HOLDING,
                              .is_call = is_call,
                              .has_called = true,
                              .is_spared = thread->is_spared,
                              .held = thread->held};
    pass->from = at;
}

/* Its words go up to `end`. */
static void end_call(struct pass *pass, const uint32_t *end, bool has_returned)
{
    struct zs_slow_calls *calls = pass->calls;
    struct thread *thread = pass->thread;
    if (thread->phase == KEEPING) {
        calls->options.keep(calls->options.context, pass->index, pass->from,
                            (size_t)(end - pass->from));
    } else {
        calls->totals[ZS_FAST_CALLS] += thread->is_call;
        calls->totals[ZS_FAST_INSTRUCTIONS] += thread->instructions;
        calls->totals[ZS_FAST_WALL_NS] += duration_of(thread);
        forget_held(pass);
    }
    if (thread->is_call && thread->has_start)
        calls->out_of_memory |=
            !zs_ranks_add(&calls->ranks, thread->start, thread->phase == KEEPING);
    if (thread->is_call && has_returned) {
        calls->durations[bin_of(duration_of(thread))]++;
        calls->timed++;
    }
    thread->phase = OUTSIDE;
    thread->parked_at = 0;
}

static void take_time(struct pass *pass, enum zs_event_kind kind, const uint64_t *values)
{
    struct thread *thread = pass->thread;
    const struct zs_trace_clock *clock = &pass->calls->clock;
    uint64_t from = zs_trace_clock_ns(clock, values[0]);
    uint64_t to = zs_trace_clock_ns(clock, values[0] + values[1]);
    if (!thread->has_start) {
        if (thread->is_call && kind != ZS_EVENT_TIME && kind != ZS_EVENT_SYSCALL)
            return; /* it tells of the time before the call */
        thread->has_start = true;
        thread->start = values[0];
        thread->start_ns = thread->now_ns = from;
    }
    if (kind == ZS_EVENT_PAUSE)
        thread->paused_ns += to - ZS_MIN(to, ZS_MAX(from, thread->start_ns));
    thread->now_ns = ZS_MAX(thread->now_ns, to);
    if (thread->phase == HOLDING && duration_of(thread) > pass->calls->options.threshold_ns)
        start_keeping(pass);
}

/* The call may go on anywhere and at any time, so all of its parts are kept. */
static void end_part(struct pass *pass, const uint32_t *end)
{
    if (pass->thread->phase == HOLDING)
        keep_regardless(pass);
    end_call(pass, end, false);
}

/* A call stays undecided if it is the next to go on, as when Go enlarges its stack. */
static void take_switch(struct pass *pass, const uint32_t *at, const struct zs_switch *change)
{
    struct thread *thread = pass->thread;
    if (thread->parked_at && thread->parked_at == change->owner) {
        thread->parked_at = 0;
        return;
    }
    if (thread->parked_at)
        end_part(pass, at);
    if (thread->phase != OUTSIDE && !change->to && change->sequence) {
        thread->parked_at = change->sequence;
    } else if (thread->phase != OUTSIDE) {
        at += zs_word_event_size(*at);
        end_part(pass, at);
    }
    if (change->to) {
        begin_call(pass, at, false);
        start_keeping(pass);
    }
}

static void take_event(struct pass *pass, const uint32_t *at)
{
    enum zs_event_kind kind = zs_word_event_kind(*at);
    union {
        uint64_t values[ZS_EVENT_MAX_VALUES];
        struct zs_switch change;
    } event = {0};
    memcpy(event.values, at + 1, zs_word_event_values(*at) * sizeof *event.values);
    if (kind == ZS_EVENT_STACK && event.change.kind == ZS_SWITCH_CALLS)
        take_switch(pass, at, &event.change);
    else if (pass->thread->phase != OUTSIDE &&
             (ZS_TIMED_EVENTS >> kind & 1 || kind == ZS_EVENT_TICK))
        take_time(pass, kind, event.values);
}

/* Returns the next word to read. What makes no sense is kept, for the packer to report. */
static const uint32_t *take_word(struct pass *pass, const uint32_t *at, const uint32_t *end)
{
    const struct zs_slow_calls *calls = pass->calls;
    uint32_t word = *at;
    if (zs_word_is_event(word) && zs_word_event_size(word) <= (size_t)(end - at)) {
        take_event(pass, at);
        return at + zs_word_event_size(word);
    }
    if (pass->thread->parked_at)
        end_part(pass, at);
    if (pass->thread->phase == OUTSIDE)
        begin_call(pass, at, word == zs_marker_word(ZS_MARKER_ENTER, 0));
    if (word == zs_marker_word(ZS_MARKER_LEAVE, 0))
        end_call(pass, at + 1, true);
    if (zs_word_is_marker(word))
        return at + 1;
    if (word >= calls->sizes.count || calls->sizes.items[word].words > end - at) {
        start_keeping(pass);
        return end;
    }
    uint64_t instructions = 0;
    for (; at < end && (word = *at) < calls->sizes.count; at += calls->sizes.items[word].words)
        instructions += calls->sizes.items[word].instructions;
    pass->thread->instructions += instructions;
    return ZS_MIN(at, end);
}

bool zs_slow_calls_add(struct zs_slow_calls *calls, uint32_t thread, const uint32_t *words,
                       size_t count)
{
    if (!learn_sizes(calls) || !zs_vec_reach(&calls->threads, thread))
        return false;
    struct pass pass = {calls, &calls->threads.items[thread], thread, words};
    const uint32_t *end = words + count;
    for (const uint32_t *at = words; at < end;)
        at = take_word(&pass, at, end);
    size_t rest = (size_t)(end - pass.from);
    if (pass.thread->phase == HOLDING &&
        (calls->held_words + rest > MAX_HELD_WORDS || !zs_vec_reserve(&pass.thread->held, rest)))
        keep_regardless(&pass);
    if (pass.thread->phase == KEEPING)
        calls->options.keep(calls->options.context, thread, pass.from, rest);
    if (pass.thread->phase == HOLDING) {
        memcpy(pass.thread->held.items + pass.thread->held.count, pass.from, rest * sizeof *words);
        pass.thread->held.count += rest;
        calls->held_words += rest;
    }
    return !calls->out_of_memory;
}

void zs_slow_calls_spare(struct zs_slow_calls *calls, uint32_t thread)
{
    if (zs_vec_reach(&calls->threads, thread))
        calls->threads.items[thread].is_spared = true;
}

bool zs_slow_calls_end_thread(struct zs_slow_calls *calls, uint32_t thread)
{
    if (thread >= calls->threads.count)
        return true;
    static const uint32_t nothing[1];
    struct pass pass = {calls, &calls->threads.items[thread], thread, nothing};
    if (pass.thread->phase != OUTSIDE && (pass.thread->is_spared || pass.thread->parked_at))
        end_part(&pass, nothing);
    else if (pass.thread->phase != OUTSIDE)
        end_call(&pass, nothing, false);
    zs_vec_free(&pass.thread->held);
    return !calls->out_of_memory;
}

static uint64_t percentile(const struct zs_slow_calls *calls, double share)
{
    uint64_t below = 0;
    for (size_t bin = 0; calls->timed && bin < DURATION_BINS; bin++)
        if ((double)(below += calls->durations[bin]) >= share * (double)calls->timed)
            return middle_of(bin);
    return 0;
}

uint64_t zs_slow_calls_finish(struct zs_slow_calls *calls)
{
    const struct zs_slow_calls_options *options = &calls->options;
    calls->totals[ZS_FAST_RANKS_ARE_ESTIMATES] = !zs_ranks_settle(&calls->ranks);
    struct zs_annotation totals = {.kind = ZS_ANNOTATION_FAST_CALLS};
    memcpy(totals.values, calls->totals, sizeof totals.values);
    options->annotate(options->context, &totals);
    options->annotate(
        options->context,
        &(struct zs_annotation){.kind = ZS_ANNOTATION_CALL_TIMES,
                                .values = {percentile(calls, 0.5), percentile(calls, 0.9),
                                           percentile(calls, 0.99), percentile(calls, 0.999)}});
    zs_vec_each (rank, &calls->ranks.kept)
        options->annotate(options->context,
                          &(struct zs_annotation){.kind = ZS_ANNOTATION_CALL_RANK,
                                                  .values = {rank->start, rank->dropped_before}});
    return calls->totals[ZS_FAST_CALLS];
}
