/* Ranges and branches as llvm-profgen, llvm-bolt and create_gcov read them. The first and the last
 * take wrong addresses without complaint, and each of the three counts from another origin. */
#include "analysis/feedback.h"

#include <inttypes.h>

#include "base/util.h"
#include "report/export/profiles.h"
#include "report/render/render.h"
#include "report/view/wording.h"

/* For the far end of a branch from another module: no instruction is there. */
enum { LLVM_OUTSIDE = 1, OUTSIDE = 0 };

/* What the commands that use a profile depend on. The names are quoted for a shell. */
struct subject {
    char binary[ZS_COMMAND_TEXT_SIZE];
    const char *file;
    struct zs_image_build build;
};

struct consumer {
    void (*write)(struct zs_sink *sink, const struct zs_feedback *feedback);
    void (*advise)(struct zs_result *result, const struct subject *subject);
    bool needs_lines;
};

static uint64_t llvm_offset(const struct zs_image *image, uint64_t address)
{
    return address == ZS_OUTSIDE ? LLVM_OUTSIDE : address - zs_image_code_start(image);
}

static uint64_t file_offset(const struct zs_image *image, uint64_t address)
{
    uint64_t offset;
    return zs_image_offset_of_code(image, address, &offset) ? offset : OUTSIDE;
}

/* A count, and then as many lines. What leaves the module is of no use to a compiler. */
static void write_list(struct zs_sink *sink, const struct zs_feedback *feedback,
                       const struct zs_passages *passages, const char *separator,
                       uint64_t (*offset)(const struct zs_image *image, uint64_t address))
{
    size_t count = 0;
    zs_vec_each (passage, passages)
        count += passage->to != ZS_OUTSIDE;
    zs_sink_format(sink, "%zu\n", count);
    zs_vec_each (passage, passages)
        if (passage->to != ZS_OUTSIDE)
            zs_sink_format(sink, "%" PRIx64 "%s%" PRIx64 ":%" PRIu64 "\n",
                           offset(feedback->image, passage->from), separator,
                           offset(feedback->image, passage->to), passage->count);
}

static void write_llvm(struct zs_sink *sink, const struct zs_feedback *feedback)
{
    write_list(sink, feedback, &feedback->ranges, "-", llvm_offset);
    write_list(sink, feedback, &feedback->branches, "->", llvm_offset);
}

static void write_autofdo(struct zs_sink *sink, const struct zs_feedback *feedback)
{
    write_list(sink, feedback, &feedback->ranges, "-", file_offset);
    zs_sink_text(sink, "0\n"); /* single addresses, which it ignores where there are ranges */
    write_list(sink, feedback, &feedback->branches, "->", file_offset);
}

static void write_bolt(struct zs_sink *sink, const struct zs_feedback *feedback)
{
    zs_vec_each (branch, &feedback->branches)
        zs_sink_format(sink, "B %" PRIx64 " %" PRIx64 " %" PRIu64 " %" PRIu64 "\n",
                       branch->from == ZS_OUTSIDE ? OUTSIDE : branch->from,
                       branch->to == ZS_OUTSIDE ? OUTSIDE : branch->to, branch->count,
                       branch->mispredicted);
    zs_vec_each (range, &feedback->ranges)
        zs_sink_format(sink, "F %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", range->from, range->to,
                       range->count);
}

static void advise_llvm(struct zs_result *result, const struct subject *subject)
{
    zs_result_note(result, "next: llvm-profgen --binary %s --unsymbolized-profile %s -o llvm.prof",
                   subject->binary, subject->file);
    if (subject->build.has_rust)
        zs_result_note(
            result, "then: a nightly rustc -Zprofile-sample-use=llvm.prof, with the flags of the "
                    "recorded build; give both -g -Zdebug-info-for-profiling");
    else
        zs_result_note(result, "then: clang -fprofile-sample-use=llvm.prof, with the flags of the "
                               "recorded build; give both -g -fdebug-info-for-profiling");
}

static void advise_autofdo(struct zs_result *result, const struct subject *subject)
{
    zs_result_note(result,
                   "next: create_gcov --binary=%s --profiler=text --profile=%s "
                   "--gcov=gcc.afdo --gcov_version=2",
                   subject->binary, subject->file);
    zs_result_note(result, "then: gcc -fauto-profile=gcc.afdo, with the flags of the recorded "
                           "build");
}

static void advise_bolt(struct zs_result *result, const struct subject *subject)
{
    bool moves = subject->build.has_code_relocations;
    if (!moves)
        zs_result_note(result, "BOLT moves functions only in a program linked with "
                               "-Wl,--emit-relocs, so here it can only reorder their blocks");
    zs_result_note(result, "next: llvm-bolt %s --pa -p %s -o bolted --reorder-blocks=ext-tsp%s",
                   subject->binary, subject->file,
                   moves ? " --reorder-functions=hfsort --split-functions" : "");
}

static const struct consumer llvm = {write_llvm, advise_llvm, .needs_lines = true};
static const struct consumer autofdo = {write_autofdo, advise_autofdo, .needs_lines = true};
static const struct consumer bolt = {write_bolt, advise_bolt, .needs_lines = false};

static void export(const struct zs_feedback *feedback, const struct zs_request *request)
{
    const struct consumer *consumer = strcmp(request->export, "llvm") == 0   ? &llvm
                                      : strcmp(request->export, "bolt") == 0 ? &bolt
                                                                             : &autofdo;
    zs_result_begin(request->result, feedback->evidence, NULL);
    consumer->write(&request->result->sink, feedback);
    if (consumer->needs_lines && !feedback->has_lines)
        zs_result_note(request->result,
                       "%s has no source lines, without which the compiler's profile will be "
                       "empty; build it with -g",
                       feedback->module->name);
    char file[ZS_COMMAND_TEXT_SIZE];
    struct subject subject = {.file = zs_output_text(request, file),
                              .build = zs_image_build_of(feedback->image)};
    zs_command_text((const char *[]){feedback->module->path, NULL}, subject.binary);
    if (subject.build.has_go)
        zs_result_note(request->result,
                       "%s is built by Go, which cannot use this profile; `go build -pgo` takes "
                       "--format pprof of a `zenscope sample -g`",
                       feedback->module->name);
    else
        consumer->advise(request->result, &subject);
}

int zs_export_traces_feedback(const struct zs_traces *traces, struct zs_request *request,
                              struct zs_error *error)
{
    struct zs_feedback feedback;
    int status = zs_traces_feedback(traces, &request->query, &feedback, error);
    if (status == ZS_OK)
        export(&feedback, request);
    zs_feedback_free(&feedback);
    return status;
}

int zs_export_surveys_feedback(const struct zs_surveyed *surveyed, struct zs_request *request,
                               struct zs_error *error)
{
    struct zs_feedback feedback;
    int status = zs_surveyed_feedback(surveyed, &feedback, error);
    if (status == ZS_OK)
        export(&feedback, request);
    zs_feedback_free(&feedback);
    return status;
}
