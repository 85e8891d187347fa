#include "cli/self_test.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "api/known_answer.h"
#include "lbr/skid.h"

/* A task switch may truncate any one LBR capture. */
enum { LBR_ATTEMPTS = 5, SKID_SAMPLES = 24 };

struct detail {
    char *text;
    size_t size;
};

ZS_PRINTF(2) static void add(struct detail detail, const char *format, ...)
{
    size_t used = strlen(detail.text);
    if (used)
        snprintf(detail.text + used, detail.size - used, "; ");
    used = strlen(detail.text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail.text + used, detail.size - used, format, arguments);
    va_end(arguments);
}

static int add_skid(struct detail detail, struct zs_error *error)
{
    struct zs_host host;
    struct zs_lbr_skid skid;
    zs_host_probe(&host);
    ZS_TRY(zs_lbr_measure_skid(&host, SKID_SAMPLES, &skid, error));
    if (!skid.samples)
        add(detail, "skid unknown, as too few samples came");
    else
        add(detail, "skid of %" PRIu64 " to %" PRIu64 " branches (median %" PRIu64 "), %s",
            skid.least, skid.most, skid.median,
            skid.frozen ? "which the frozen stack misses" : "with the stack running");
    return ZS_OK;
}

static int check(const struct zs_tracer_options *options, long trips, struct detail detail,
                 struct zs_error *error)
{
    struct zs_known_answer answer;
    bool is_lbr = options->backend >= ZS_BACKEND_LBR;
    ZS_TRY(zs_known_answer_trace(options, trips, is_lbr ? LBR_ATTEMPTS : 1, &answer, error));
    if (answer.backend != options->backend)
        return zs_fail(error, ZS_ERR_UNAVAILABLE, "it fell back to %s",
                       zs_backend_name(answer.backend));
    if (!answer.complete && !is_lbr)
        return zs_fail(error, ZS_ERR_LIMIT, "the trace was truncated: %s", answer.reason);
    const char *filter = options->branch_filter ? " with the filter" : "";
    if (answer.complete)
        add(detail, "%" PRIu64 " instructions in the known order%s", answer.listed, filter);
    else
        add(detail, "%" PRIu64 " of %" PRIu64 " instructions%s, truncated (%s)", answer.listed,
            answer.expected, filter, answer.reason);
    return ZS_OK;
}

int zs_self_test_tracing(enum zs_backend backend, char *text, size_t size, struct zs_error *error)
{
    struct zs_tracer_options options = {.backend = backend, .snapshot = ZS_SNAPSHOT_OFF};
    struct detail detail = {text, size};
    *text = '\0';
    if (backend < ZS_BACKEND_LBR)
        return check(&options, ZS_KNOWN_MOST_TRIPS, detail, error);
    if (backend == ZS_BACKEND_LBR)
        ZS_TRY(add_skid(detail, error));
    ZS_TRY(check(&options, ZS_KNOWN_WINDOW_TRIPS, detail, error));
    if (backend == ZS_BACKEND_LBR)
        ZS_TRY(check(&options, ZS_KNOWN_STITCHED_TRIPS, detail, error));
    options.branch_filter = 1;
    return check(&options, ZS_KNOWN_WINDOW_TRIPS, detail, error);
}
