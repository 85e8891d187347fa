/* Stays busy for a second under a 1 kHz timer, and prints the percentage of its ticks that came. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

static volatile sig_atomic_t ticks;

static void on_tick(int signal)
{
    (void)signal;
    ticks++;
}

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

int main(void)
{
    static int numbers[10000];
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    double start = milliseconds();
    while (milliseconds() - start < 1000) {
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            numbers[i] = rand() % 100000;
        qsort(numbers, sizeof numbers / sizeof *numbers, sizeof *numbers, compare);
    }
    printf("%.1f\n", 100 * ticks / (milliseconds() - start));
    return 0;
}
