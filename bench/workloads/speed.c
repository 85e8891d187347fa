/* Six routines that strain a tracer in different ways.
 *
 *   cc -O2 -g speed.c -o speed -lz
 *   ./speed NAME [SCALE]      runs work_NAME once; SCALE 1000 takes about half a second
 *
 * The checksum goes to stdout and must not change under a tracer. The routine's own
 * wall time goes to stderr.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zlib.h>

#define ROUTINE __attribute__((noinline, noclone))

static uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return *state;
}

/* One tiny block, so the cost per conditional branch shows. */
ROUTINE uint64_t work_loop(long scale)
{
    uint64_t sum = 0;
    for (long i = 0; i < scale * 1000000; i++) {
        sum += (uint64_t)i ^ (sum >> 3);
        __asm__ volatile("" : "+r"(sum));
    }
    return sum;
}

ROUTINE static uint64_t fib(int n)
{
    if (n < 2)
        return (uint64_t)n;
    uint64_t sum = fib(n - 1) + fib(n - 2);
    __asm__ volatile("" : "+r"(sum));
    return sum;
}

/* Calls and returns. */
ROUTINE uint64_t work_fib(long scale)
{
    uint64_t sum = 0;
    for (long i = 0; i < scale * 20; i++) {
        int n = 20;
        __asm__ volatile("" : "+r"(n));
        sum += fib(n);
    }
    return sum;
}

static int compare_ints(const void *left, const void *right)
{
    int a = *(const int *)left, b = *(const int *)right;
    return (a > b) - (a < b);
}

/* Indirect calls between libc and the program, and branches that cannot be predicted. */
ROUTINE uint64_t work_sort(long scale)
{
    size_t count = (size_t)scale * 4000;
    int *values = malloc(count * sizeof *values);
    uint64_t state = 1, sum = 0;
    if (!values)
        abort();
    for (size_t i = 0; i < count; i++)
        values[i] = (int)next_random(&state);
    qsort(values, count, sizeof *values, compare_ints);
    for (size_t i = 0; i < count; i += 97)
        sum = sum * 31 + (uint64_t)values[i];
    free(values);
    return sum;
}

/* One indirect jump every few instructions. */
ROUTINE uint64_t work_interp(long scale)
{
    uint8_t program[64];
    uint64_t state = 2, a = 1, b = 2;
    for (size_t i = 0; i < sizeof program; i++)
        program[i] = next_random(&state) % 8;
    for (long step = 0; step < scale * 400000; step++) {
        switch (program[step % sizeof program]) {
        case 0:
            a += b;
            break;
        case 1:
            b ^= a >> 5;
            break;
        case 2:
            a *= 0x9e3779b1;
            break;
        case 3:
            b += 77;
            break;
        case 4:
            a -= b << 2;
            break;
        case 5:
            b = ~b;
            break;
        case 6:
            a ^= (uint64_t)step;
            break;
        case 7:
            b |= 1;
            break;
        }
    }
    return a ^ b;
}

/* A real library. */
ROUTINE uint64_t work_deflate(long scale)
{
    static const char *const words[] = {"slot ",  "cycle ",  "branch ", "retire ",
                                        "cache ", "window ", "sample ", "ring\n"};
    size_t size = (size_t)scale * 9000, used = 0;
    uLongf packed_size = compressBound(size);
    unsigned char *text = malloc(size + 8), *packed = malloc(packed_size);
    uint64_t state = 3;
    if (!text || !packed)
        abort();
    while (used < size) {
        const char *word = words[next_random(&state) % 8];
        memcpy(text + used, word, strlen(word));
        used += strlen(word);
    }
    if (compress2(packed, &packed_size, text, size, 6) != Z_OK)
        abort();
    uint64_t sum = adler32(1, packed, (uInt)packed_size);
    free(text);
    free(packed);
    return sum;
}

/* Vector arithmetic in short loops. */
enum { SIDE = 128 };
static float left[SIDE][SIDE], right[SIDE][SIDE], product[SIDE][SIDE];

__attribute__((optimize("O3"))) ROUTINE uint64_t work_matmul(long scale)
{
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) {
            left[i][j] = (float)((i + j) % 3);
            right[i][j] = (float)((i * j) % 2);
        }
    for (long pass = 0; pass < scale * 3; pass++)
        for (int i = 0; i < SIDE; i++)
            for (int k = 0; k < SIDE; k++)
                for (int j = 0; j < SIDE; j++)
                    product[i][j] += left[i][k] * right[k][j];
    return (uint64_t)product[5][7];
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        uint64_t (*run)(long scale);
    } routines[] = {{"loop", work_loop},     {"fib", work_fib},         {"sort", work_sort},
                    {"interp", work_interp}, {"deflate", work_deflate}, {"matmul", work_matmul}};

    for (size_t i = 0; argc > 1 && i < sizeof routines / sizeof *routines; i++) {
        if (strcmp(argv[1], routines[i].name) != 0)
            continue;
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        uint64_t checksum = routines[i].run(argc > 2 ? atol(argv[2]) : 1000);
        clock_gettime(CLOCK_MONOTONIC, &end);
        printf("%016llx\n", (unsigned long long)checksum);
        fprintf(stderr, "%s: %.4f s\n", argv[1],
                (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
        return 0;
    }
    fputs("usage: speed loop|fib|sort|interp|deflate|matmul [SCALE]\n", stderr);
    return 2;
}
