/* Surveys: sampling a program at full speed into perf.data, and reading such files.
 *
 * A survey is never a trace. A sample shows that an instruction ran; the lack of one shows nothing.
 * A sampler or a survey is for one thread at a time; different ones are independent. Each
 * structure that starts with `size` is zeroed by the caller, who then sets that to its sizeof. */
#ifndef ZENSCOPE_SURVEY_H
#define ZENSCOPE_SURVEY_H

#include <stddef.h>
#include <stdint.h>

#include <zenscope/error.h>

enum zs_sampler_flag {
    ZS_SAMPLER_CALL_CHAINS = 1 << 0, /* by frame pointers */
    ZS_SAMPLER_BRANCHES = 1 << 1,    /* prefer a lane that shows edges */
    ZS_SAMPLER_RAW = 1 << 2,         /* each event's raw data; that of IBS is always kept */
    ZS_SAMPLER_ALL_CPUS = 1 << 3,    /* all that runs; the target only says for how long */
    ZS_SAMPLER_UNWIND = 1 << 4,      /* call chains by unwind tables, with no frame pointers */
    /* Each thread by the wall clock, whether it runs or waits, with unwound call chains. Takes no
     * events, period, CPUs or branches; the frequency is 1000 at most, and by default. */
    ZS_SAMPLER_WALL = 1 << 5,
};

struct zs_sampler_options {
    size_t size;
    char *const *command; /* a program to start, ended by NULL; or else */
    int32_t pid;          /* a running process, which may be the caller; 0 for neither */
    uint32_t flags;       /* enum zs_sampler_flag */
    const char *events;   /* in perf's syntax; NULL takes the best lane that opens */
    const char *cpus;     /* such as "0,2-3": as ZS_SAMPLER_ALL_CPUS, on these alone; or NULL */
    uint64_t period;      /* events between samples; or else */
    uint64_t frequency;   /* samples a second; with neither, 4000, or 1000 to unwind */
    uint64_t ring_size;   /* bytes of buffer for each CPU; 0 for 512 KiB, or more to unwind */
};

struct zs_survey_totals {
    size_t size;
    uint64_t samples;
    uint64_t lost;      /* records that the kernel dropped */
    uint64_t gaps;      /* further losses, of unknown size */
    uint64_t throttles; /* times that the kernel paused sampling to hold down its rate */
    uint32_t truncated; /* 1 if the file was cut short */
    uint32_t skewed;    /* 1 if a hardware filter makes samples times period meaningless */
};

struct zs_sampler;

/* Starts sampling the target with its threads and the children that it starts. perf.data goes to
 * `fd`, which stays the caller's; in the pipe layout unless it is a file at offset 0. If that is
 * standard output, a command's goes to standard error. Fails with ZS_ERR_UNAVAILABLE or
 * ZS_ERR_PERMISSION, naming the gate, with ZS_ERR_ARGUMENT or ZS_ERR_NOT_FOUND for bad options, or
 * as the command's exec does. */
ZS_API int zs_sampler_start(const struct zs_sampler_options *options, int fd,
                            struct zs_sampler **sampler, struct zs_error *error);
/* A sentence on the lane that was taken and why. The sampler owns it. */
ZS_API const char *zs_sampler_explain(const struct zs_sampler *sampler);
/* Waits up to `timeout_ms` (less if a signal comes) and stores what has been sampled. Call it in a
 * loop, or records are lost. Returns 1 while the target runs, 0 once it has ended, or a status. */
ZS_API int zs_sampler_poll(struct zs_sampler *sampler, int timeout_ms, struct zs_error *error);
/* Stops sampling, completes the file, and waits for a command that still runs. Once only.
 * `totals` and `wait_status` may be NULL; the latter is 0 if there was no command. */
ZS_API int zs_sampler_finish(struct zs_sampler *sampler, struct zs_survey_totals *totals,
                             int *wait_status, struct zs_error *error);
/* Kills a command that has not been waited for. Accepts NULL. */
ZS_API void zs_sampler_free(struct zs_sampler *sampler);

/* One sampled instruction. The survey owns the texts. */
struct zs_survey_spot {
    size_t size;
    const char *module;   /* a path, or a name in brackets */
    const char *function; /* mangled; NULL if it has no name, or its file is gone or changed */
    uint64_t address;     /* as objdump shows it; without the file, an offset in it */
    uint64_t samples;
};

struct zs_survey;

/* Reads perf.data from anyone's recorder. `event` picks one of several by name, and `symfs` is a
 * directory with copies of the binaries; either may be NULL. A cut file gives what is intact.
 * ZS_ERR_FORMAT for damage, with its position; ZS_ERR_NOT_FOUND if there is no such sample. */
ZS_API int zs_survey_open(const char *path, const char *event, const char *symfs,
                          struct zs_survey **survey, struct zs_error *error);
/* ZS_ERR_ARGUMENT if `size` has not been set. */
ZS_API int zs_survey_get_totals(const struct zs_survey *survey, struct zs_survey_totals *totals,
                                struct zs_error *error);
/* The spots, hottest first: 1 if there is one at `index`, 0 past the last, or a status. */
ZS_API int zs_survey_get_spot(struct zs_survey *survey, size_t index, struct zs_survey_spot *spot,
                              struct zs_error *error);
/* Accepts NULL. */
ZS_API void zs_survey_close(struct zs_survey *survey);

#endif
