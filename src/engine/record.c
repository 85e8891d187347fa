#include "engine/record.h"

#include <stdarg.h>
#include <stdio.h>

#include "engine/native/engine.h"
#include "engine/recompile/engine.h"
#include "engine/stepper/stepper.h"
#include "follow/session.h"

static void note(struct zs_writer *writer, const char *format, ...) ZS_PRINTF(2);

static void note(struct zs_writer *writer, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    zs_writer_annotate(writer, &(struct zs_annotation){.kind = ZS_ANNOTATION_NOTE, .text = text});
}

static void note_window(struct zs_session *session)
{
    const struct zs_record_options *options = session->options;
    if (options->start_at)
        note(session->writer, "the trace began at the first call of %s", options->start_at);
    if (options->stop_at && session->result.has_stopped)
        note(session->writer, "the trace ended at the first call of %s", options->stop_at);
    if (options->stop_at && !session->modules.matched_stop)
        zs_modules_explain_no_match(&session->modules, options->stop_at, &session->result.no_stop);
}

static int conclude(struct zs_session *session, struct zs_error *error)
{
    const struct zs_record_options *options = session->options;
    if (session->status == ZS_ERR_MEMORY && session->begun && session->writer) {
        zs_writer_truncate_for_memory(session->writer);
        session->status = ZS_OK;
    }
    if (session->status != ZS_OK && session->has_run)
        return zs_fail_with(error, &session->error);
    if (session->status != ZS_OK) {
        struct zs_error *cause = &session->error;
        if (options->command)
            zs_error_set(error, cause->status, "cannot trace '%s': %s", options->command[0],
                         cause->message);
        else
            zs_error_set(error, cause->status, "cannot trace process %d: %s", options->pid,
                         cause->message);
        zs_error_advise(error, "%s", cause->remedy);
        return cause->status;
    }
    if (!session->writer)
        return zs_session_explain_no_call(session, error);
    if (!session->begun) {
        zs_writer_begin(session->writer, session->engine->name);
        if (!zs_writer_totals(session->writer).truncation)
            zs_writer_truncate(
                session->writer, session->result.ended ? "killed" : "stopped",
                session->result.ended
                    ? "the program ended before tracing began"
                    : "the process was stopped, so nothing ran; continue it with SIGCONT");
    }
    note_window(session);
    if (session->result.ended)
        zs_writer_set_exit(session->writer, session->result.wait_status);
    /* If tracing ended early, the function may have been called after that. */
    bool truncated = zs_writer_totals(session->writer).truncation;
    if (options->function && session->calls == 0 && !(truncated && session->modules.matched))
        return zs_session_explain_no_call(session, error);
    return ZS_OK;
}

int zs_record(const struct zs_record_options *options, struct zs_writer *writer,
              struct zs_record_result *result, struct zs_error *error)
{
    struct zs_recorder recorder = {
        .engine = options->backend == ZS_RECORD_PTRACE ? &zs_stepper_engine : &zs_recompile_engine,
        .fallback = options->backend == ZS_RECORD_AUTO ? &zs_stepper_engine : NULL,
        .writer = writer,
    };
    struct zs_session session = {.options = options};
    struct zs_native native = {.options = &(struct zs_watch_options){0}};
    if (options->start_at) {
        zs_native_install(&native, &session, options->start_at);
        session.sequel = recorder;
    } else {
        zs_session_install(&session, recorder);
    }
    int status = zs_session_follow(&session, error);
    if (status == ZS_OK)
        status = conclude(&session, error);
    *result = session.result;
    zs_modules_free(&session.modules);
    return status;
}

bool zs_record_can_recompile(struct zs_error *why)
{
    return zs_engine_try(&zs_recompile_engine, why) == ZS_OK;
}
