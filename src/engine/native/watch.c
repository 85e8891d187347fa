#include "engine/native/watch.h"

#include <string.h>

#include "engine/native/engine.h"
#include "engine/native/other_stacks.h"

int zs_watch(const struct zs_watch_options *options, struct zs_watch_result *result,
             struct zs_error *error)
{
    struct zs_record_options target = {.command = options->command,
                                       .streams = options->streams,
                                       .pid = options->pid,
                                       .duration_ns = options->duration_ns,
                                       .stop = options->stop,
                                       .started = options->started,
                                       .context = options->context};
    struct zs_native native = {.options = options};
    struct zs_session session = {.options = &target};
    zs_native_install(&native, &session, options->function);
    int status = zs_session_follow(&session, error);
    *result = native.result;
    result->ended = session.result.ended;
    result->wait_status = session.result.wait_status;
    result->gap = session.gap;
    memcpy(result->twin, session.modules.twin, sizeof result->twin);
    if (options->function)
        result->other_stacks = zs_other_stacks_judge(&session.modules, native.has_met_other_stack);
    if (status == ZS_OK && session.status != ZS_OK)
        status = zs_fail_with(error, &session.error);
    if (status == ZS_OK && options->function && result->calls == 0)
        status = zs_session_explain_no_call(&session, error);
    zs_modules_free(&session.modules);
    return status;
}
