#include <dlfcn.h>
#include <immintrin.h>
#include <sched.h>
#include <time.h>

#include "cases.h"

#ifdef NO_DLOPEN
#define dlopen(path, flags) NULL
#endif

KEEP static int chosen(int n)
{
    return (int)churn(n);
}

static void *resolve(void)
{
    return (void *)chosen;
}

int picked(int n) __attribute__((ifunc("resolve")));

KEEP static void indirect_function(void)
{
    printf("%d %d\n", picked(3), picked(4));
}

/* The second library is likely to get the address of the first. */
static void reloads(void)
{
    for (int i = 0; i < 4; i++) {
        void *library = dlopen(getenv(i % 2 ? "SECOND" : "FIRST"), RTLD_NOW);
        REQUIRE(library);
        printf("%d\n", ((int (*)(int))dlsym(library, "plugged"))(i));
        dlclose(library);
    }
}

static void vdso(void)
{
    struct timespec now;
    printf("%d\n", clock_gettime(CLOCK_MONOTONIC, &now));
}

__attribute__((cold, noinline)) static void rare(int n)
{
    printf("rare %d\n", n);
}

KEEP static unsigned long splits(int n)
{
    if (n == 2) {
        rare(n);
        rare(n + 1);
    }
    return churn(n);
}

static void cold_and_tail(void)
{
    static volatile int two = 2;
    printf("%lx\n", splits(two));
}

__attribute__((always_inline)) static inline int only_inlined(int n)
{
    return (int)churn(n) * 3;
}

static void inlines(void)
{
    printf("%d\n", only_inlined(4));
}

static int table[64] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17};
static _Thread_local long local = 5;

__attribute__((target("avx2"))) KEEP static void vectors(void)
{
    __m256i indices = _mm256_setr_epi32(9, 3, 16, 0, 5, 5, 1, 2);
    __m256i mask = _mm256_setr_epi32(-1, 0, -1, -1, 0, 0, 0, -1);
    __asm__ volatile("" : "+x"(indices), "+x"(mask));
    __m256i got = _mm256_mask_i32gather_epi32(indices, table, indices, mask, 4);
    _mm256_maskstore_epi32(table + 32, mask, got);
    local += (long)(churn(table[34]) & 7);
    printf("%d %ld\n", table[34], local);
}

__attribute__((target("avx512f"))) KEEP static void wide_vectors(void)
{
    __asm__ volatile("vmovdqu32 %1, %%zmm16; vpaddd %1, %%zmm16, %%zmm31; kmovw %2, %%k3"
                     : "+m"(table)
                     : "m"(table), "r"(0x5a5a)
                     : "xmm16", "xmm31", "k3");
    sched_yield();
    churn(3000);
    __asm__ volatile("vmovdqu32 %%zmm31, %0%{%%k3%}; vpgatherdd (%1, %%zmm16, 4), %%zmm31%{%%k3%}"
                     : "+m"(table)
                     : "r"(table)
                     : "xmm31", "k3");
    printf("%d %d\n", table[0], table[1]);
}

MAIN(CASE(indirect_function), CASE(reloads), CASE(vdso), CASE(cold_and_tail), CASE(inlines),
     CASE(vectors), CASE(wide_vectors))
