/* kernels NAME [KIB]: arithmetic and streams whose operations and bytes are known. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define KEEP __attribute__((noinline, noclone))
#define TIMES 1000
#define KERNEL(name, before, body)                                                                 \
    KEEP void name(void)                                                                           \
    {                                                                                              \
        __asm__ volatile("" before : : : "rax");                                                   \
        for (long i = 0; i < TIMES; i++)                                                           \
            __asm__ volatile("" body : : "r"(cell), "c"(i) : "memory");                            \
    }

static _Alignas(64) double cell[8];
static double *a, *b, *c;
static long length;

KERNEL(sse, "",
       "addsd %%xmm1, %%xmm0; mulss (%0), %%xmm2; sqrtsd %%xmm3, %%xmm3; divpd %%xmm1, %%xmm4;"
       "subps %%xmm1, %%xmm5; maxpd %%xmm1, %%xmm6; cvtsi2sd %1, %%xmm7; xorps %%xmm1, %%xmm1")
KERNEL(x87, "", "fld1; fld1; fmul %%st(1); faddp; fstp %%st(0)")
KERNEL(avx, "",
       "vfmadd231sd %%xmm1, %%xmm1, %%xmm0; vfnmsub213ps %%ymm1, %%ymm1, %%ymm2;"
       "vaddpd (%0), %%ymm1, %%ymm3; vpaddd %%ymm1, %%ymm1, %%ymm4")
KERNEL(avx512, "",
       "vfmadd231pd (%0)%{1to8%}, %%zmm1, %%zmm0; vmulps %%zmm17, %%zmm17, %%zmm18;"
       "vaddsd %%xmm20, %%xmm20, %%xmm21")
KERNEL(masked, "mov $0xff13, %%eax; kmovw %%eax, %%k1",
       "vfmadd231pd (%0), %%zmm1, %%zmm0%{%%k1%}; kmovw %k1, %%k2;"
       "vaddps %%zmm1, %%zmm1, %%zmm2%{%%k2%}%{z%}; vmulsd %%xmm1, %%xmm1, %%xmm3%{%%k2%}")
KERNEL(integers, "", "pmuludq %%xmm1, %%xmm0; ucomisd (%0), %%xmm1")

KEEP void triad(void)
{
    double *to = a, *first = b, *second = c;
    for (long done = 0; done < 1 << 20; done += length)
        for (long i = 0, end = length; i < end; i += 2)
            __asm__ volatile("movapd %1, %%xmm0; addpd %2, %%xmm0; movapd %%xmm0, %0"
                             : "=m"(to[i])
                             : "m"(first[i]), "m"(second[i])
                             : "xmm0");
}

KEEP void divisions(void)
{
    for (long i = 0; i < 200000; i++)
        __asm__ volatile("xorps %%xmm0, %%xmm0; divsd %%xmm1, %%xmm0" : : : "xmm0");
}

KEEP void both(void)
{
    triad();
    divisions();
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
#define NAMED(function) {#function, function},
    static const struct {
        const char *name;
        void (*run)(void);
    } kernels[] = {NAMED(sse) NAMED(x87) NAMED(avx) NAMED(avx512) NAMED(masked) NAMED(integers)
                       NAMED(triad) NAMED(both)};
    length = argc > 2 ? atol(argv[2]) * 1024 / (long)sizeof *a : 1;
    /* Addresses decide which pages share sets of a cache, so they are the same in every run. */
    a = mmap((void *)0x100000000, 3 * length * sizeof *a, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    b = a + length;
    c = b + length;
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (strcmp(argv[1], kernels[i].name) == 0)
            kernels[i].run();
    return 0;
}
