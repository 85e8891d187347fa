/* Kernels whose floating-point operations are known, each built to reach one roof.
 *
 *   cc -O3 -march=native -g roofs.c -o roofs
 *   ./roofs NAME [KIB]     runs work_NAME once, on arrays of that size, and prints its operations
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUTINE __attribute__((noinline, noclone))
#define FORGET_MEMORY() __asm__ volatile("" : : : "memory")

#if defined __AVX512F__
enum { VECTOR_BYTES = 64 };
#elif defined __AVX__
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

typedef double vector __attribute__((vector_size(VECTOR_BYTES)));
enum { LANES = sizeof(vector) / sizeof(double), CHAINS = 12, STEPS = 20000000 };

static vector *a, *b, *c;
static long length, passes;

/* Twelve independent chains of multiplications and additions. */
ROUTINE long work_compute(void)
{
    vector chains[CHAINS], factor = b[0], term = c[0];
    memcpy(chains, a, sizeof chains);
    for (long step = 0; step < STEPS; step++)
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++)
            chains[i] = chains[i] * factor + term;
    memcpy(a, chains, sizeof chains);
    return 2L * LANES * CHAINS * STEPS;
}

ROUTINE long work_triad(void)
{
    vector *to = a, *first = b, *second = c;
    for (long pass = 0; pass < passes; pass++) {
        for (long i = 0, end = length; i < end; i++)
            to[i] = first[i] + 3 * second[i];
        FORGET_MEMORY();
    }
    return 2 * LANES * length * passes;
}

ROUTINE long work_dot(void)
{
    vector sums[4] = {0};
    for (long pass = 0; pass < passes; pass++)
        for (long i = 0; i < length; i += 4)
            for (int k = 0; k < 4; k++)
                sums[k] += b[i + k] * c[i + k];
    memcpy(a, sums, sizeof sums);
    return 2 * LANES * length * passes;
}

static vector *make_array(size_t bytes)
{
    vector *array = aligned_alloc(sizeof(vector), bytes);
    if (!array)
        abort();
    for (size_t i = 0; i < bytes / sizeof *array; i++)
        array[i] = (vector){0} + 0.5;
    return array;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        long (*run)(void);
    } routines[] = {{"compute", work_compute}, {"triad", work_triad}, {"dot", work_dot}};

    size_t bytes = (argc > 2 ? strtoul(argv[2], NULL, 10) : 1) << 10;
    for (size_t i = 0; argc > 1 && bytes && i < sizeof routines / sizeof *routines; i++) {
        if (strcmp(argv[1], routines[i].name) != 0)
            continue;
        a = make_array(bytes);
        b = make_array(bytes);
        c = make_array(bytes);
        length = (long)(bytes / sizeof(vector));
        passes = 1 + (1L << 30) / (long)bytes;
        printf("%ld\n", routines[i].run());
        return 0;
    }
    fputs("usage: roofs compute|triad|dot [KIB]\n", stderr);
    return 2;
}
