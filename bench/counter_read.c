/* Times zs_counters_read() against a bare read() of the same descriptor.
 *
 *   counter_read EVENTS      one event, or one group; prints the two costs in nanoseconds */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <zenscope/counter.h>

enum { ROUNDS = 4001, READS = 100, MOST_EVENTS = 8 };

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, ROUNDS, sizeof *values, ascending);
    return values[ROUNDS / 2];
}

int main(int argc, char **argv)
{
    struct zs_counters_options options = {.size = sizeof options, .events = argv[argc - 1]};
    struct zs_counters *counters;
    struct zs_error error;
    int fd = zs_counters_open(&options, &counters, &error);
    if (fd < 0 || (fd = zs_counters_fd(counters, 0, &error)) < 0) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    struct zs_counter_value values[MOST_EVENTS];
    uint64_t words[3 + MOST_EVENTS];
    double library[ROUNDS], bare[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = now_ns();
        for (int i = 0; i < READS; i++)
            if (zs_counters_read(counters, values, MOST_EVENTS, &error) < 0)
                return 2;
        double middle = now_ns();
        for (int i = 0; i < READS; i++)
            if (read(fd, words, sizeof words) <= 0)
                return 2;
        library[round] = (middle - start) / READS;
        bare[round] = (now_ns() - middle) / READS;
    }
    printf("%.1f %.1f\n", median(library), median(bare));
    zs_counters_close(counters);
    return 0;
}
