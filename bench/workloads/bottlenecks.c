/* Five routines, each built to fill one top-down bucket on any recent x86-64 core.
 *
 *   cc -O2 -g bottlenecks.c -o bottlenecks
 *   ./bottlenecks NAME [SIZE]     runs work_NAME once
 *
 * SIZE is the working set of "memory", in MiB, or in KiB with a K after it: 16K fits in any L1.
 *
 * The routine's own wall time goes to stderr.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ROUTINE __attribute__((noinline, noclone))

static void **chain;

static uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return *state;
}

/* Links every cache line of the working set into one random cycle. */
static void build_chain(size_t bytes)
{
    size_t stride = 64 / sizeof *chain, lines = bytes / 64;
    uint64_t state = 1;
    if (lines < 2 || !(chain = aligned_alloc(64, bytes)))
        abort();
    for (size_t i = 0; i < lines; i++)
        chain[i * stride] = &chain[i * stride];
    for (size_t i = lines - 1; i > 0; i--) {
        void **a = &chain[i * stride], **b = &chain[next_random(&state) % i * stride], *swap = *a;
        *a = *b;
        *b = swap;
    }
}

/* Backend, memory: each load needs the one before it. */
ROUTINE uint64_t work_memory(void)
{
    void **at = chain;
    for (long i = 0; i < 2000000; i++)
        at = *at;
    return (uint64_t)(at - chain);
}

/* Backend, core: one chain of divisions. */
ROUTINE uint64_t work_core(void)
{
    double x = 1e9;
    for (long i = 0; i < 20000000; i++)
        x = 1e18 / x + 1;
    return (uint64_t)x;
}

/* Bad speculation: a coin toss per branch. */
ROUTINE uint64_t work_speculation(void)
{
    uint64_t state = 1, heads = 0;
    for (long i = 0; i < 200000; i++) {
        uint64_t bits = next_random(&state);
        __asm__ volatile(".rept 64; shr $1, %1; jnc 1f; inc %0; 1:; .endr"
                         : "+r"(heads), "+r"(bits)
                         :
                         : "cc");
    }
    return heads;
}

/* Frontend: 3 MiB of straight code made of long, independent instructions. */
ROUTINE uint64_t work_frontend(void)
{
    for (long i = 0; i < 300; i++)
        __asm__ volatile(".rept 300000; movabs $0x1122334455667788, %%rax; .endr" : : : "rax");
    return 0;
}

/* Retiring: independent integer work and loads that hit. */
ROUTINE uint64_t work_retiring(void)
{
    static const uint64_t cell[2] = {1, 2};
    for (long i = 0; i < 5000000; i++)
        __asm__ volatile(".rept 8; add %0, %%r8; add %0, %%r9; add %0, %%r10; add %0, %%r11;"
                         "mov (%0), %%rsi; mov 8(%0), %%rdi; nop; .endr"
                         :
                         : "r"(cell), "m"(cell)
                         : "r8", "r9", "r10", "r11", "rsi", "rdi", "cc");
    return 0;
}

static size_t parse_size(const char *text)
{
    char *unit;
    size_t count = strtoul(text, &unit, 10);
    return count << (*unit == 'K' || *unit == 'k' ? 10 : 20);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        uint64_t (*run)(void);
    } routines[] = {{"memory", work_memory},
                    {"core", work_core},
                    {"frontend", work_frontend},
                    {"speculation", work_speculation},
                    {"retiring", work_retiring}};

    for (size_t i = 0; argc > 1 && i < sizeof routines / sizeof *routines; i++) {
        if (strcmp(argv[1], routines[i].name) != 0)
            continue;
        if (routines[i].run == work_memory)
            build_chain(parse_size(argc > 2 ? argv[2] : "128"));
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        uint64_t checksum = routines[i].run();
        clock_gettime(CLOCK_MONOTONIC, &end);
        printf("%016llx\n", (unsigned long long)checksum);
        fprintf(stderr, "%s: %.4f s\n", argv[1],
                (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
        return 0;
    }
    fputs("usage: bottlenecks memory|core|frontend|speculation|retiring [SIZE]\n", stderr);
    return 2;
}
