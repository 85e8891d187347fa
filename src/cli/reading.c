#include "cli/reading.h"

#include <sys/stat.h>

#include "base/descriptors.h"
#include "cli/terminal.h"

static int check_options(const struct zs_request *request, struct zs_error *error)
{
    if (request->query.callees && !request->query.function)
        return zs_fail(error, ZS_ERR_ARGUMENT, "--callees needs --function");
    struct stat status;
    if (request->query.symfs &&
        (stat(request->query.symfs, &status) != 0 || !S_ISDIR(status.st_mode)))
        return zs_fail(error, ZS_ERR_NOT_FOUND, "--symfs: %s is not a folder",
                       request->query.symfs);
    return ZS_OK;
}

int zs_reading_run(struct zs_reading *reading, struct zs_invocation *call,
                   int (*show)(struct zs_request *request, struct zs_error *error),
                   struct zs_error *error)
{
    struct zs_request *request = &reading->request;
    ZS_TRY(check_options(request, error));
    zs_descriptors_allow_many(); /* the traces of a whole test suite are open at once */
    struct zs_input *inputs = calloc(call->file_count, sizeof *inputs);
    if (!inputs)
        return zs_fail_memory(error);
    request->query.inputs = inputs;
    request->query.thread = reading->has_thread ? (uint32_t)reading->thread : ZS_ALL_THREADS;
    zs_request_set_result(request, call->result);
    request->query.progress = zs_terminal_progress("reading", "instructions");
    int status = ZS_OK;
    for (size_t i = 0; status == ZS_OK && i < call->file_count; i++)
        status = zs_input_open(call->files[i], &inputs[request->query.input_count++], error);
    if (status == ZS_OK)
        status = show(request, error);
    zs_terminal_progress_end();
    if (status == ZS_OK && request->gate_failure[0]) {
        zs_result_flush(call->result);
        zs_terminal_say("%s", request->gate_failure);
        call->exit_status = ZS_EXIT_GATE;
    }
    for (size_t i = 0; i < request->query.input_count; i++)
        zs_input_close(&inputs[i]);
    free(inputs);
    return status;
}
