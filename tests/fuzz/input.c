#include "fuzz/input.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "code/image.h"
#include "report/report.h"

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
    /* NULL stands for the dump. Those that print every instruction are cut short. The trace's own
     * reader is the subject, and not the model behind its views of branches and memory. */
    enum { VIEWS = 9 };
    static const char *const views[][VIEWS] = {
        [ZS_INPUT_TRACE] = {"summary", "calls", "edges", "annotate", "blocks", "crash", "slowest",
                            "waits", NULL},
        [ZS_INPUT_SURVEY] = {"summary", "calls", "edges", "annotate", "branches", "memory",
                             "functions", "lines", NULL}};
    struct zs_input input = {
        .path = "input", .name = "input", .fd = memfd_create("input", 0), .kind = kind};
    FILE *nowhere = fopen("/dev/null", "w");
    if (!nowhere || pwrite(input.fd, data, size, 0) != (ssize_t)size)
        abort();
    struct zs_result_options options = {
        .format = choice / VIEWS % 2 ? ZS_FORMAT_JSON : ZS_FORMAT_TEXT, .file = nowhere};
    struct zs_request request = {
        .query = {.inputs = &input, .input_count = 1, .thread = ZS_ALL_THREADS, .symfs = "symfs"},
        .view = views[kind][choice % VIEWS],
        .top = 100};
    zs_request_set_result(&request, zs_result_new(&options));
    struct zs_error error = {0};
    int status = request.view ? zs_report(&request, &error) : zs_dump(&request, &error);
    if (status == ZS_OK)
        status = zs_result_finish(request.result, &error);
    if (status == ZS_ERR_INTERNAL || (status < 0 && !error.message[0]))
        abort();
    zs_result_delete(request.result);
    fclose(nowhere);
    close(input.fd);
}
