#include "trace/writer.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "trace/facts_put.h"
#include "trace/pool.h"
#include "trace/ring.h"
#include "trace/slow_calls.h"

enum {
    STAGED_WORDS = 1 << 16,   /* small additions gather until they make a chunk of this size */
    MIN_LENT_WORDS = 1 << 14, /* fewer are worth a copy, rather than a chunk of their own */
    MAX_COPIED_JOBS = 32,
};

struct thread {
    ZS_VEC(uint32_t) staged;
    uint32_t space;
};

struct reason {
    char *name, *text;
};

struct zs_writer {
    /* The calling thread's. */
    char *name;
    bool memory, nameless, has_command, begun;
    struct zs_bytes description;
    ZS_VEC(struct thread) threads;
    ZS_VEC(struct zs_named_module) modules;
    ZS_VEC(struct zs_writer_namer *) namers;
    ZS_VEC(struct zs_path_home) homes; /* by the numbers that callers know modules by */
    ZS_VEC(struct zs_trace_crash) crashes;
    struct zs_path_store paths;
    struct zs_pack_pool *pool;
    struct zs_slow_calls *slow_calls; /* or NULL */

    /* Whichever thread is delivering has these. */
    struct zs_trace_output output;
    struct zs_trace_ring ring;

    pthread_mutex_t lock;
    struct zs_bytes facts; /* not yet handed to the output */
    ZS_VEC(struct reason) reasons;
    struct zs_writer_totals totals;
    struct zs_error error;
    _Atomic bool failed;
};

static void fail(struct zs_writer *writer, const struct zs_error *error)
{
    pthread_mutex_lock(&writer->lock);
    if (!writer->failed)
        writer->error = *error;
    writer->failed = true;
    pthread_mutex_unlock(&writer->lock);
}

void zs_writer_fail_memory(struct zs_writer *writer)
{
    struct zs_error error;
    (void)zs_fail_memory(&error);
    fail(writer, &error);
}

bool zs_writer_has_memory(const struct zs_writer *writer)
{
    return writer->memory;
}

static void hand_over_facts(struct zs_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    zs_bytes_put(&writer->output.facts, writer->facts.items, writer->facts.count);
    writer->output.facts.failed |= writer->facts.failed;
    writer->facts.count = 0;
    pthread_mutex_unlock(&writer->lock);
    zs_trace_output_limit_facts(&writer->output);
}

static void note_output(struct zs_writer *writer, uint64_t instructions, uint64_t calls)
{
    if (writer->output.error.status != ZS_OK)
        fail(writer, &writer->output.error);
    pthread_mutex_lock(&writer->lock);
    writer->totals.instructions += instructions;
    writer->totals.calls += calls;
    writer->totals.bytes = writer->output.bytes;
    pthread_mutex_unlock(&writer->lock);
}

static void deliver(void *context, uint32_t space, const struct zs_packed *packed)
{
    const struct zs_bytes *frames = &packed->frames;
    struct zs_writer *writer = context;
    if (frames->failed)
        zs_writer_fail_memory(writer);
    if (writer->failed)
        return;
    if (packed->has_gap)
        zs_writer_truncate(writer, "overwritten",
                           "the program wrote over a buffer of the trace, and that part is "
                           "missing; it may have a wild pointer, which --backend ptrace tolerates");
    hand_over_facts(writer);
    if (!writer->ring.size)
        zs_trace_output_define(&writer->output, &packed->new_ids);
    uint64_t instructions = 0, calls = 0;
    struct zs_file_frame frame;
    for (size_t at = 0; at < frames->count; at += sizeof frame + frame.size) {
        memcpy(&frame, frames->items + at, sizeof frame);
        instructions += frame.instructions;
        calls += frame.calls;
        if (!writer->ring.size)
            zs_trace_output_chunk(&writer->output, space, frames->items + at);
        else if (!zs_trace_ring_add(&writer->ring, space, frames->items + at))
            zs_writer_fail_memory(writer);
    }
    zs_trace_output_flush(&writer->output);
    note_output(writer, instructions, calls);
}

static void stage(void *context, uint32_t thread, const uint32_t *words, size_t count);

static void annotate(void *writer, const struct zs_annotation *annotation)
{
    zs_writer_annotate(writer, annotation);
}

int zs_writer_open(const struct zs_writer_options *options, struct zs_writer **result,
                   struct zs_error *error)
{
    struct zs_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return zs_fail_memory(error);
    writer->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    writer->name = strdup(options->name ? options->name : "the trace");
    writer->memory = options->memory;
    writer->nameless = options->nameless;
    writer->has_command = options->command;
    writer->ring.size = options->ring_bytes;
    writer->output.fd = options->fd;
    writer->output.name = writer->name;
    writer->output.paths = &writer->paths;
    zs_facts_put_begin(&writer->description, options->function, options->memory,
                       options->ring_bytes, options->command);
    writer->pool = zs_pool_new(&(struct zs_pool_options){
        .paths = &writer->paths,
        .memory = options->memory,
        .chunk_words =
            options->ring_bytes ? zs_trace_ring_chunk_words(options->ring_bytes) : ZS_CHUNK_WORDS,
        .deliver = deliver,
        .context = writer});
    if (options->slower_than_ns)
        writer->slow_calls = zs_slow_calls_new(&(struct zs_slow_calls_options){
            options->slower_than_ns, &writer->paths, options->memory, stage, annotate, writer});
    if (!writer->name || writer->description.failed || !writer->pool ||
        (options->slower_than_ns && !writer->slow_calls)) {
        zs_writer_close(writer);
        return zs_fail_memory(error);
    }
    *result = writer;
    return ZS_OK;
}

void zs_writer_begin(struct zs_writer *writer, const char *backend)
{
    struct zs_trace_output *output = &writer->output;
    writer->begun = true;
    writer->totals.backend = backend;
    zs_trace_output_begin(output);
    size_t start = zs_fact_open(&output->facts, ZS_FACT_BEGIN);
    zs_bytes_put_string(&output->facts, backend);
    zs_bytes_put(&output->facts, writer->description.items, writer->description.count);
    zs_fact_close(&output->facts, start);
    zs_trace_output_flush(output);
    note_output(writer, 0, 0);
}

static uint32_t add_home(struct zs_writer *writer, struct zs_path_home home)
{
    if (zs_vec_push(&writer->homes, home))
        return (uint32_t)writer->homes.count - 1;
    zs_writer_fail_memory(writer);
    return 0;
}

uint32_t zs_writer_add_module(struct zs_writer *writer, const struct zs_trace_module *module,
                              struct zs_image *image)
{
    if (!zs_vec_push(&writer->modules, (struct zs_named_module){module->bias, .image = image})) {
        if (image)
            zs_image_close(image);
        zs_writer_fail_memory(writer);
        return 0;
    }
    /* A build overwrites what it has run. In an attachment, reading would eat the duration. */
    if (image && writer->has_command && !writer->nameless)
        zs_image_secure_names(image);
    pthread_mutex_lock(&writer->lock);
    zs_facts_put_module(&writer->facts, module);
    pthread_mutex_unlock(&writer->lock);
    return add_home(writer, (struct zs_path_home){.module = (uint32_t)writer->modules.count - 1});
}

uint32_t zs_writer_load_module(struct zs_writer *writer, uint32_t module, uint32_t space,
                               uint64_t bias)
{
    if (writer->failed || space == 0)
        return module;
    struct zs_path_home home = {.module = writer->homes.items[module].module};
    home.shift = bias - writer->modules.items[home.module].bias;
    const uint64_t fields[] = {space, home.module, bias};
    pthread_mutex_lock(&writer->lock);
    zs_fact_put(&writer->facts, ZS_FACT_LOAD, fields, ZS_COUNT(fields));
    pthread_mutex_unlock(&writer->lock);
    return home.shift == writer->homes.items[module].shift ? module : add_home(writer, home);
}

uint32_t zs_writer_module_of(const struct zs_writer *writer, uint32_t load)
{
    return load < writer->homes.count ? writer->homes.items[load].module : UINT32_MAX;
}

bool zs_writer_add_namer(struct zs_writer *writer, struct zs_writer_namer *namer)
{
    return zs_vec_push(&writer->namers, namer);
}

void zs_writer_name_module(struct zs_writer *writer, uint32_t module, struct zs_writer_namer *namer)
{
    if (!writer->failed)
        writer->modules.items[writer->homes.items[module].module].generated = &namer->names;
}

uint32_t zs_writer_next_id(const struct zs_writer *writer)
{
    return writer->paths.id_count;
}

void zs_writer_annotate(struct zs_writer *writer, const struct zs_annotation *annotation)
{
    if (writer->slow_calls)
        zs_slow_calls_observe(writer->slow_calls, annotation);
    pthread_mutex_lock(&writer->lock);
    zs_facts_put_annotation(&writer->facts, annotation);
    pthread_mutex_unlock(&writer->lock);
}

uint32_t zs_writer_add_thread(struct zs_writer *writer, const struct zs_trace_thread *thread)
{
    if (!zs_vec_push(&writer->threads, (struct thread){0})) {
        zs_writer_fail_memory(writer);
        return 0;
    }
    pthread_mutex_lock(&writer->lock);
    zs_facts_put_thread(&writer->facts, thread);
    uint32_t index = writer->totals.threads++;
    pthread_mutex_unlock(&writer->lock);
    return index;
}

void zs_writer_name_thread(struct zs_writer *writer, uint32_t thread, const char *name,
                           uint64_t stack_pointer)
{
    pthread_mutex_lock(&writer->lock);
    zs_facts_put_thread_name(&writer->facts, thread, name, stack_pointer);
    pthread_mutex_unlock(&writer->lock);
}

/* What the names of generated code add to a path's variant, above the caller's own few bits. */
static uint64_t variant_by_names(const struct zs_writer *writer, const struct zs_path_home *homes,
                                 size_t count)
{
    for (size_t i = 0; writer->namers.count && i < count; i++) {
        struct zs_writer_namer *namer =
            (struct zs_writer_namer *)writer->modules.items[homes[i].module].generated;
        if (namer && namer->before_path)
            return namer->before_path(namer, writer->paths.id_count) << 32;
    }
    return 0;
}

uint32_t zs_writer_intern_path(struct zs_writer *writer, const struct zs_writer_path *path)
{
    if (writer->failed)
        return ZS_NO_ID;
    struct zs_path_home homes[UINT8_MAX];
    for (size_t i = 0; i < path->count; i++)
        homes[i] = writer->homes.items[path->modules ? path->modules[i] : path->module];
    struct zs_path_source source = {path->insns, homes, path->count, path->plan, path->variant};
    source.variant ^= variant_by_names(writer, homes, path->count);
    uint32_t first;
    int status = zs_path_store_intern(&writer->paths, &source, &first);
    if (status == ZS_OK)
        return first;
    zs_writer_truncate(writer, "code",
                       "%s at %" PRIu32 " instructions of distinct code, and what ran after that "
                       "is missing; trace fewer programs at a time",
                       status == ZS_ERR_LIMIT ? "the trace was full" : "memory ran out",
                       writer->paths.id_count);
    return ZS_NO_ID;
}

static void submit(struct zs_writer *writer, uint32_t thread, const uint32_t *words, size_t count,
                   void (*done)(void *context), void *context)
{
    struct zs_pack_input input = {.words = words,
                                  .count = count,
                                  .thread = thread,
                                  .space = writer->threads.items[thread].space,
                                  .id_count = writer->paths.id_count};
    if (!writer->failed && zs_pool_submit(writer->pool, input, done, context))
        return;
    zs_writer_fail_memory(writer);
    done(context);
}

static void submit_staged(struct zs_writer *writer, uint32_t thread)
{
    struct thread *state = &writer->threads.items[thread];
    if (state->staged.count == 0)
        return;
    submit(writer, thread, state->staged.items, state->staged.count, free, state->staged.items);
    *state = (struct thread){.space = state->space};
}

/* Unlike lent words, copies have nothing else to bound them. */
static void dispatch_copies(struct zs_writer *writer)
{
    zs_pool_dispatch(writer->pool);
    zs_pool_wait(writer->pool, MAX_COPIED_JOBS);
}

static void stage(void *context, uint32_t thread, const uint32_t *words, size_t count)
{
    struct zs_writer *writer = context;
    if (writer->failed || count == 0)
        return;
    struct thread *state = &writer->threads.items[thread];
    if (!zs_vec_reserve(&state->staged, count)) {
        zs_writer_fail_memory(writer);
        return;
    }
    memcpy(state->staged.items + state->staged.count, words, count * sizeof *words);
    state->staged.count += count;
    if (state->staged.count >= STAGED_WORDS) {
        submit_staged(writer, thread);
        dispatch_copies(writer);
    }
}

void zs_writer_append(struct zs_writer *writer, uint32_t thread, const uint32_t *words,
                      size_t count)
{
    if (!writer->slow_calls)
        stage(writer, thread, words, count);
    else if (!writer->failed && !zs_slow_calls_add(writer->slow_calls, thread, words, count))
        zs_writer_fail_memory(writer);
}

void zs_writer_add_event(struct zs_writer *writer, uint32_t thread, enum zs_event_kind kind,
                         const uint64_t *values, unsigned count)
{
    uint32_t words[1 + 2 * ZS_EVENT_MAX_VALUES] = {zs_event_word(kind, count)};
    if (count > 0)
        memcpy(words + 1, values, count * sizeof *values);
    zs_writer_append(writer, thread, words, zs_word_event_size(words[0]));
}

void zs_writer_enter_space(struct zs_writer *writer, uint32_t thread, uint32_t space)
{
    zs_writer_end_thread(writer, thread);
    if (!writer->failed)
        writer->threads.items[thread].space = space;
}

void zs_writer_lend(struct zs_writer *writer, uint32_t thread, const uint32_t *words, size_t count,
                    void (*done)(void *context), void *context)
{
    if (writer->failed || writer->slow_calls || count < MIN_LENT_WORDS) {
        zs_writer_append(writer, thread, words, count);
        done(context);
        return;
    }
    submit_staged(writer, thread);
    submit(writer, thread, words, count, done, context);
    zs_pool_dispatch(writer->pool);
}

void zs_writer_keep_off_cpu(struct zs_writer *writer, int cpu)
{
    zs_pool_keep_off_cpu(writer->pool, cpu);
}

bool zs_writer_work(struct zs_writer *writer)
{
    return zs_pool_step(writer->pool);
}

void zs_writer_drain(struct zs_writer *writer)
{
    zs_pool_wait(writer->pool, 0);
}

void zs_writer_end_thread(struct zs_writer *writer, uint32_t thread)
{
    if (writer->failed)
        return;
    if (writer->slow_calls && !zs_slow_calls_end_thread(writer->slow_calls, thread))
        zs_writer_fail_memory(writer);
    submit_staged(writer, thread);
    /* A short trace ends without a worker; a long one has them pick this up in passing. */
    zs_pool_wait(writer->pool, MAX_COPIED_JOBS);
}

/* False when out of memory. */
static bool add_reason(struct zs_writer *writer, const char *name, const char *text)
{
    zs_vec_each (known, &writer->reasons)
        if (strcmp(known->name, name) == 0)
            return true;
    struct reason reason = {.name = strdup(name), .text = strdup(text)};
    if (!reason.name || !reason.text || !zs_vec_push(&writer->reasons, reason)) {
        free(reason.name);
        free(reason.text);
        return false;
    }
    zs_facts_put_reason(&writer->facts, name, text);
    writer->totals.truncation = writer->reasons.items[0].text;
    return true;
}

void zs_writer_truncate(struct zs_writer *writer, const char *reason, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    pthread_mutex_lock(&writer->lock);
    bool added = text && add_reason(writer, reason, text);
    pthread_mutex_unlock(&writer->lock);
    free(text);
    if (!added)
        zs_writer_fail_memory(writer);
}

void zs_writer_add_crash(struct zs_writer *writer, const struct zs_trace_crash *crash)
{
    struct zs_trace_crash stored = *crash;
    if (writer->slow_calls)
        zs_slow_calls_spare(writer->slow_calls, crash->thread);
    if (crash->module < writer->homes.count) {
        struct zs_path_home home = writer->homes.items[crash->module];
        stored.module = home.module;
        stored.bias = writer->modules.items[home.module].bias + home.shift;
    }
    if (!zs_vec_push(&writer->crashes, stored))
        zs_writer_fail_memory(writer);
    pthread_mutex_lock(&writer->lock);
    zs_facts_put_crash(&writer->facts, &stored);
    pthread_mutex_unlock(&writer->lock);
}

void zs_writer_set_exit(struct zs_writer *writer, int wait_status)
{
    pthread_mutex_lock(&writer->lock);
    zs_fact_put(&writer->facts, ZS_FACT_EXIT, &(uint64_t){(uint32_t)wait_status}, 1);
    pthread_mutex_unlock(&writer->lock);
}

struct zs_writer_totals zs_writer_totals(struct zs_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct zs_writer_totals totals = writer->totals;
    pthread_mutex_unlock(&writer->lock);
    return totals;
}

int zs_writer_status(struct zs_writer *writer, struct zs_error *error)
{
    if (!writer->failed)
        return ZS_OK;
    if (error)
        *error = writer->error;
    return writer->error.status;
}

void zs_writer_truncate_for_memory(struct zs_writer *writer)
{
    zs_writer_truncate(writer, "memory",
                       "zenscope ran out of memory, and the program ran on untraced; allow it "
                       "more, or trace less with --function");
}

/* What was written before memory ran out is a true beginning of each thread, and worth keeping. */
static bool recover(struct zs_writer *writer)
{
    if (!writer->failed || writer->error.status != ZS_ERR_MEMORY ||
        writer->output.error.status != ZS_OK)
        return false;
    writer->failed = false;
    zs_writer_truncate_for_memory(writer);
    return true;
}

int zs_writer_finish(struct zs_writer *writer, struct zs_error *error)
{
    if (!writer->begun)
        return zs_fail(error, ZS_ERR_STATE, "nothing was recorded for %s", writer->name);
    for (uint32_t thread = 0; thread < writer->threads.count; thread++)
        zs_writer_end_thread(writer, thread);
    zs_writer_drain(writer);
    bool lacked_memory = recover(writer);
    ZS_TRY(zs_writer_status(writer, error));

    if (writer->slow_calls && !lacked_memory)
        writer->totals.fast_calls = zs_slow_calls_finish(writer->slow_calls);
    if (writer->ring.dropped)
        zs_writer_truncate(writer, "ring",
                           "the ring kept only the newest %" PRIu64 " of %" PRIu64
                           " instructions; a larger --ring reaches further back",
                           writer->ring.instructions, writer->totals.instructions);
    hand_over_facts(writer);
    if (writer->ring.size) {
        zs_trace_ring_write(&writer->ring, &writer->output);
        writer->totals.instructions = writer->ring.instructions;
    }
    /* A report can take the names from the binaries. */
    if (!writer->nameless && !lacked_memory &&
        !zs_trace_names_store(&writer->output, writer->modules.items, writer->modules.count,
                              writer->crashes.items, writer->crashes.count))
        zs_writer_fail_memory(writer);
    if (!writer->failed)
        zs_trace_output_end(&writer->output);
    note_output(writer, 0, 0);
    return zs_writer_status(writer, error);
}

void zs_writer_close(struct zs_writer *writer)
{
    if (!writer)
        return;
    zs_pool_delete(writer->pool);
    zs_slow_calls_delete(writer->slow_calls);
    zs_vec_each (thread, &writer->threads)
        zs_vec_free(&thread->staged);
    zs_vec_each (module, &writer->modules)
        if (module->image)
            zs_image_close(module->image);
    zs_vec_each (reason, &writer->reasons) {
        free(reason->name);
        free(reason->text);
    }
    zs_vec_free(&writer->threads);
    zs_vec_free(&writer->modules);
    zs_vec_each (namer, &writer->namers)
        (*namer)->delete (*namer);
    zs_vec_free(&writer->namers);
    zs_vec_free(&writer->homes);
    zs_vec_free(&writer->reasons);
    zs_vec_free(&writer->crashes);
    zs_bytes_free(&writer->description);
    zs_bytes_free(&writer->facts);
    zs_trace_ring_free(&writer->ring);
    zs_trace_output_free(&writer->output);
    zs_path_store_free(&writer->paths);
    free(writer->name);
    free(writer);
}
