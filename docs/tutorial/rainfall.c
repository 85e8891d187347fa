/* rainfall SIDE: finds the wettest of SIDE stations over SIDE days. The search is repeated until it
 * has made 36 million readings, so that every size does the same amount of work. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) void add_up(long side, const int *rain, long *totals)
{
    for (long station = 0; station < side; station++)
        for (long day = 0; day < side; day++)
            totals[station] += rain[day * side + station];
}

int main(int argc, char **argv)
{
    long side = argc > 1 ? atol(argv[1]) : 6000, wettest = 0;
    int *rain = malloc(sizeof *rain * side * side);
    long *totals = calloc(side, sizeof *totals);
    if (side < 1 || !rain || !totals)
        abort();
    for (long i = 0; i < side * side; i++)
        rain[i] = (int)(i * i % 1009);
    for (long readings = 0; readings < 36000000; readings += side * side)
        add_up(side, rain, totals);
    for (long station = 0; station < side; station++)
        wettest = totals[station] > totals[wettest] ? station : wettest;
    printf("station %ld\n", wettest);
    free(rain);
    free(totals);
    return 0;
}
