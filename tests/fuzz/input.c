#include "fuzz/input.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "code/image.h"
#include "report/view/views.h"

/* A fuzzed recording names arbitrary paths, and none of them may be opened. */
int __wrap_zs_image_open_recorded(const char *path, const struct zs_build_id *expected,
                                  const char *symfs, struct zs_image **image,
                                  struct zs_error *error)
{
    (void)expected, (void)symfs, (void)image;
    return zs_fail(error, ZS_ERR_NOT_FOUND, "%s is gone", path);
}

void fuzz_report(const uint8_t *data, size_t size, enum zs_input_kind kind, size_t choice)
{
    /* ZS_VIEW_COUNT stands for the dump. Those that print every instruction are cut short. */
    static const enum zs_view views[] = {ZS_VIEW_SUMMARY,  ZS_VIEW_CALLS,    ZS_VIEW_EDGES,
                                         ZS_VIEW_ANNOTATE, ZS_VIEW_BRANCHES, ZS_VIEW_MEMORY,
                                         ZS_VIEW_COUNT};
    struct zs_input input = {
        .path = "input", .name = "input", .fd = memfd_create("input", 0), .kind = kind};
    FILE *nowhere = fopen("/dev/null", "w");
    if (!nowhere || pwrite(input.fd, data, size, 0) != (ssize_t)size)
        abort();
    enum zs_view view = views[choice % ZS_COUNT(views)];
    struct zs_result_options options = {
        .format = choice / ZS_COUNT(views) % 2 ? ZS_FORMAT_JSON : ZS_FORMAT_TEXT, .file = nowhere};
    struct zs_request request = {.inputs = &input,
                                 .input_count = 1,
                                 .view = view == ZS_VIEW_COUNT ? ZS_VIEW_SUMMARY : view,
                                 .thread = ZS_ALL_THREADS,
                                 .top = 100,
                                 .symfs = "symfs",
                                 .result = zs_result_new(&options)};
    /* The trace's own reader is the subject, and not the model behind these two views. */
    if (kind == ZS_INPUT_TRACE && (view == ZS_VIEW_MEMORY || view == ZS_VIEW_BRANCHES))
        request.view = view == ZS_VIEW_MEMORY ? ZS_VIEW_CRASH : ZS_VIEW_BLOCKS;
    struct zs_error error = {0};
    int status = view == ZS_VIEW_COUNT ? zs_dump(&request, &error) : zs_report(&request, &error);
    if (status == ZS_OK)
        status = zs_result_finish(request.result, &error);
    if (status == ZS_ERR_INTERNAL || (status < 0 && !error.message[0]))
        abort();
    zs_result_free(request.result);
    fclose(nowhere);
    close(input.fd);
}
