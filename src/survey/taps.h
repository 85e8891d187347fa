/* The open events of a recording: one for each event, thread and CPU, and one ring for each CPU. */
#ifndef ZS_SURVEY_TAPS_H
#define ZS_SURVEY_TAPS_H

#include <poll.h>

#include "perf/ring.h"
#include "process/threads.h"
#include "survey/lane.h"
#include "survey/machine.h"

struct zs_tap {
    int fd;
    uint32_t event, ring;
    uint64_t id;
};

struct zs_tap_ring {
    void *mapping;
    struct zs_ring ring;
    int fd;         /* the one that it was mapped through */
    size_t watched; /* the tap by which it is polled */
    bool was_full;  /* at the last pass that found anything in it */
};

/* Starts zeroed. */
struct zs_taps {
    ZS_VEC(struct zs_tap) all;
    ZS_VEC(struct zs_tap_ring) rings;
    struct pollfd *polled; /* one for each ring, and one more */
    size_t largest_record;
    bool ring_refused; /* for its size */
};

struct zs_taps_request {
    const struct zs_event_list *list;
    const struct zs_tids *threads; /* the one thread -1 for whole CPUs */
    const struct zs_numbers *cpus;
    const struct zs_numbers *sampled_cpus; /* on the others, only the last event is opened */
    size_t ring_size;                      /* halved until this user may lock it */
};

int zs_taps_open(struct zs_taps *taps, const struct zs_taps_request *request,
                 struct zs_error *error);
void zs_taps_close(struct zs_taps *taps);
void zs_taps_switch(const struct zs_taps *taps, bool on);

/* Sleeps until a ring has filled to its mark, or `other_fd` is readable: 1 for that, else 0. */
int zs_taps_wait(struct zs_taps *taps, int other_fd, int timeout_ms, struct zs_error *error);
/* Whether every task that was being sampled has lost its events. */
bool zs_taps_all_hung_up(const struct zs_taps *taps);
/* One pass over the rings. Returns whether there were any records. */
int zs_taps_drain(struct zs_taps *taps,
                  int (*visit)(void *context, const struct zs_record *record,
                               struct zs_error *error),
                  void *context, struct zs_error *error);

/* How many records the kernel has dropped. False if it does not count them. */
bool zs_taps_count_lost(const struct zs_taps *taps, uint64_t *lost);
/* Whether a ring may have dropped records since it last had room to say so. */
bool zs_taps_ended_full(const struct zs_taps *taps);

#endif
