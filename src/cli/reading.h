/* What the commands that read recordings share: report, dump and diff. */
#ifndef ZS_CLI_READING_H
#define ZS_CLI_READING_H

#include "cli/command.h"
#include "report/request.h"

struct zs_reading {
    struct zs_request request;
    uint64_t thread;
    bool has_thread;
};

/* The options that choose what to read, stored in the struct zs_reading `r`. */
/* clang-format off */
#define ZS_READING_OPTIONS(r)                                                                      \
    {"function", .value = "NAME", .text = &(r).request.query.function,                                   \
     .help = "keep only the code of this function: a name, mangled or not, or a glob"},            \
    {"callees", .flag = &(r).request.query.callees,                                                      \
     .help = "with --function, also keep all that it calls"},                                      \
    {"module", .value = "NAME", .text = &(r).request.query.module,                                       \
     .help = "keep only the code of this program or library"},                                     \
    {"source", .value = "GLOB", .texts = &(r).request.query.sources,                               \
     .help = "keep only the code of these source files, or of this folder; may be repeated"},      \
    {"thread", .value = "N", .count = &(r).thread, .given = &(r).has_thread,                       \
     .max = ZS_ALL_THREADS - 1, .help = "keep only this thread, counted from 0"},                  \
    {"last", .value = "N", .count = &(r).request.query.last, .min = 1,                                   \
     .help = "keep only the last N instructions of each thread"},                                  \
    {"top", .value = "N", .count = &(r).request.top, .min = 1, .help = "show N rows"},             \
    {"full-names", .flag = &(r).request.full_names, .help = "do not fold long template names"},    \
    {"symfs", .value = "DIR", .text = &(r).request.query.symfs,                                          \
     .help = "look in DIR for the recorded programs, libraries and sources"}
/* clang-format on */

/* Opens the command's files, calls `show`, and turns a gate that was not met into the exit status.
 */
int zs_reading_run(struct zs_reading *reading, struct zs_invocation *call,
                   int (*show)(struct zs_request *request, struct zs_error *error),
                   struct zs_error *error);

#endif
