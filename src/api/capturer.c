#include "api/capturer.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/helper.h"
#include "api/local.h"
#include "step/step.h"

static int check_not_nested(struct zs_error *error)
{
    if (!zs_step_is_active() && !zs_helper_is_active())
        return ZS_OK;
    zs_error_set(error, ZS_ERR_STATE, "another tracer is capturing this thread");
    zs_error_advise(error, "end that capture first");
    return ZS_ERR_STATE;
}

static int create_file(int *fd, struct zs_error *error)
{
    *fd = memfd_create("zenscope-trace", MFD_CLOEXEC);
    return *fd < 0 ? zs_fail_errno(error, "cannot make a file in memory for the trace") : ZS_OK;
}

/* Only an attach can tell whether attaching is allowed, so this captures nothing, once. */
static int open_helper(struct zs_capturer *capturer, enum zs_record_backend backend,
                       struct zs_error *error)
{
    int fd;
    ZS_TRY(zs_helper_new(backend, &capturer->helper, error));
    ZS_TRY(create_file(&fd, error));
    int status = zs_helper_start(capturer->helper, fd, error);
    if (status == ZS_OK)
        status = zs_helper_finish(capturer->helper, error);
    close(fd);
    return status;
}

static int open_lbr(struct zs_capturer *capturer, enum zs_lbr_lane kind,
                    const struct zs_tracer_options *options, struct zs_error *error)
{
    struct zs_lbr_options levers = {.lane = kind,
                                    .data_size = options->data_size,
                                    .period = options->lbr_period,
                                    .branch_filter = options->branch_filter};
    return zs_lbr_new(&levers, &capturer->lbr, error);
}

static int open_backend(struct zs_capturer *capturer, const struct zs_tracer_options *options,
                        struct zs_error *error)
{
    static const enum zs_lbr_lane by_lever[] = {[ZS_SNAPSHOT_AUTO] = ZS_LBR_AUTO,
                                                [ZS_SNAPSHOT_OFF] = ZS_LBR_SAMPLED,
                                                [ZS_SNAPSHOT_ONLY] = ZS_LBR_SNAPSHOT};
    switch (capturer->backend) {
    case ZS_BACKEND_RECOMPILE:
        return open_helper(capturer, ZS_RECORD_RECOMPILE, error);
    case ZS_BACKEND_PTRACE:
        return open_helper(capturer, ZS_RECORD_PTRACE, error);
    case ZS_BACKEND_LBR:
        return open_lbr(capturer, by_lever[options->snapshot], options, error);
    case ZS_BACKEND_LBR_SNAPSHOT:
        return open_lbr(capturer, ZS_LBR_SNAPSHOT, options, error);
    case ZS_BACKEND_LBR_MSR:
        return open_lbr(capturer, ZS_LBR_MSR, options, error);
    default:
        return ZS_OK;
    }
}

static int try_backend(struct zs_capturer *capturer, enum zs_backend backend,
                       const struct zs_tracer_options *options, struct zs_error *error)
{
    *capturer = (struct zs_capturer){.backend = backend, .pid = getpid()};
    int status = open_backend(capturer, options, error);
    if (status != ZS_OK)
        zs_capturer_close(capturer);
    return status;
}

int zs_capturer_open(struct zs_capturer *capturer, const struct zs_tracer_options *options,
                     struct zs_error *error)
{
    ZS_TRY(check_not_nested(error));
    if (options->backend != ZS_BACKEND_AUTO)
        return try_backend(capturer, options->backend, options, error);
    if (try_backend(capturer, ZS_BACKEND_RECOMPILE, options, NULL) == ZS_OK)
        return ZS_OK;
    return try_backend(capturer, ZS_BACKEND_STEP, options, error);
}

void zs_capturer_close(struct zs_capturer *capturer)
{
    if (capturer->tid && capturer->lbr)
        zs_lbr_stop(capturer->lbr);
    if (capturer->tid)
        zs_capturer_collect(capturer, NULL, NULL);
    zs_helper_delete(capturer->helper);
    zs_lbr_delete(capturer->lbr);
    *capturer = (struct zs_capturer){0};
}

static void end_capture(struct zs_capturer *capturer)
{
    if (capturer->fd >= 0)
        close(capturer->fd);
    free(capturer->region.name);
    capturer->tid = 0;
}

static int check_ready(const struct zs_capturer *capturer, struct zs_error *error)
{
    if (capturer->pid != getpid()) {
        zs_error_set(error, ZS_ERR_STATE, "the tracer belongs to process %d, which forked this one",
                     capturer->pid);
        zs_error_advise(error, "delete it and make a new one");
        return ZS_ERR_STATE;
    }
    if (capturer->tid) {
        zs_error_set(error, ZS_ERR_STATE, "the tracer is already capturing '%s' on thread %d",
                     capturer->region.name, capturer->tid);
        zs_error_advise(error, "captures do not nest: end that one, or give each thread a tracer");
        return ZS_ERR_STATE;
    }
    return check_not_nested(error);
}

int zs_capturer_arm(struct zs_capturer *capturer, const struct zs_named_region *region,
                    bool for_call, struct zs_error *error)
{
    ZS_TRY(check_ready(capturer, error));
    ZS_TRY(zs_local_check_code(region->name, region->base, error));
    ZS_TRY(create_file(&capturer->fd, error));
    capturer->tid = gettid();
    capturer->region = *region;
    capturer->region.name = strdup(region->name);
    int status;
    if (!capturer->region.name)
        status = zs_fail_memory(error);
    else if (capturer->lbr)
        status = zs_lbr_arm(capturer->lbr, region->base, region->size, for_call, error);
    else if (capturer->helper)
        status = zs_helper_start(capturer->helper, capturer->fd, error);
    else
        status = zs_step_start(&capturer->step, error);
    if (status != ZS_OK)
        end_capture(capturer);
    return status;
}

static int discard(struct zs_capturer *capturer, struct zs_error *error)
{
    if (capturer->lbr)
        zs_lbr_discard(capturer->lbr);
    else if (!capturer->helper)
        zs_step_abandon(capturer->step);
    else if (capturer->pid == getpid())
        return zs_helper_finish(capturer->helper, error);
    return ZS_OK;
}

static int write_local(struct zs_capturer *capturer, struct zs_error *error)
{
    struct zs_local_trace trace;
    const char *name = capturer->lbr ? zs_lbr_lane_name(zs_lbr_lane(capturer->lbr))
                                     : zs_backend_name(capturer->backend);
    int status = zs_local_trace_open(&trace, capturer->fd, name, capturer->tid, error);
    if (status != ZS_OK) {
        discard(capturer, NULL);
        return status;
    }
    struct zs_lbr_output output = {.writer = trace.writer,
                                   .builder = trace.builder,
                                   .module_of = zs_local_trace_module_of,
                                   .context = &trace};
    if (capturer->lbr)
        status = zs_lbr_collect(capturer->lbr, &output, error);
    else
        zs_step_finish(capturer->step, &(struct zs_step_output){trace.writer, trace.builder, 0,
                                                                zs_local_trace_module_of, &trace});
    return zs_local_trace_close(&trace, status, error);
}

/* Where the other thread had got to is a matter of chance, so the trace claims nothing. */
static int write_abandoned(struct zs_capturer *capturer, struct zs_error *error)
{
    struct zs_local_trace trace;
    ZS_TRY(discard(capturer, error));
    close(capturer->fd);
    ZS_TRY(create_file(&capturer->fd, error));
    ZS_TRY(zs_local_trace_open(&trace, capturer->fd, zs_backend_name(capturer->backend),
                               capturer->tid, error));
    zs_writer_truncate(trace.writer, "wrong_thread",
                       "thread %d ended the capture of thread %d, so nothing is listed; end it on "
                       "the thread that began it",
                       gettid(), capturer->tid);
    return zs_local_trace_close(&trace, ZS_OK, error);
}

static int write_file(struct zs_capturer *capturer, bool wanted, struct zs_error *error)
{
    if (capturer->pid != getpid()) {
        discard(capturer, NULL);
        return check_ready(capturer, error);
    }
    if (!wanted)
        return discard(capturer, error);
    if (capturer->tid != gettid())
        return write_abandoned(capturer, error);
    if (capturer->helper)
        return zs_helper_finish(capturer->helper, error);
    if (!capturer->lbr)
        zs_step_stop(capturer->step);
    return write_local(capturer, error);
}

int zs_capturer_collect(struct zs_capturer *capturer, struct zs_trace **result,
                        struct zs_error *error)
{
    int status = write_file(capturer, result, error);
    if (status == ZS_OK && result)
        status = zs_trace_new(capturer->fd, &capturer->region, result, error);
    end_capture(capturer);
    return status;
}

int zs_capturer_call(struct zs_capturer *capturer, const long arguments[ZS_CALL_MAX_ARGUMENTS],
                     long *returned, struct zs_trace **result, struct zs_error *error)
{
    typedef long routine(long, long, long, long, long, long);
    const long *a = arguments;
    long value = capturer->lbr
                     ? zs_lbr_call(capturer->lbr, a)
                     : ((routine *)capturer->region.base)(a[0], a[1], a[2], a[3], a[4], a[5]);
    if (returned)
        *returned = value;
    if (!capturer->tid)
        return zs_fail(error, ZS_ERR_STATE, "the routine ended its own capture");
    return zs_capturer_collect(capturer, result, error);
}
