/* secrets MODE SECRET: `check` leaks its secret, or does not, in the way that MODE says. */
#include <stdlib.h>
#include <sys/mman.h>

#define APART __attribute__((noipa))

enum { SMALL = 1 << 16, HUGE = 4 << 20, PAGE = 4096 };

static volatile unsigned char global[SMALL];
static __thread volatile unsigned char local[256];
static volatile unsigned char *heap, *mapped, *huge;
static volatile long sink;

APART void left(void)
{
    sink++;
}

APART void right(void)
{
    sink--;
}

APART void aligned(void)
{
    _Alignas(64) volatile unsigned char block[64];
    block[1] = 1;
    left();
    sink += block[1];
}

/* Sizes its frame by the stack's alignment, as hand-written field arithmetic does. */
APART void shifting(void)
{
    size_t size = 64 + ((size_t)__builtin_frame_address(0) & 0x30);
    volatile unsigned char *frame = __builtin_alloca(size);
    for (size_t i = 0; i < size; i += 16)
        frame[i] = 1;
}

APART static void look_up(long index)
{
    sink += global[index]; /* lookup */
}

APART static void by_line(long secret)
{
    look_up(secret * 64);
}

/* Leaks in every way, one after another. */
APART void several(long secret)
{
    _Alignas(64) volatile unsigned char block[256];
    for (long i = 0; i < 3; i++) {
        for (long j = 0; j < secret + 2; j++) /* trips */
            left();
        by_line(secret);
        look_up(secret);
    }
    block[secret * 64] = 1;                /* realigned */
    sink = sink / (secret + 7) + block[0]; /* division */
}

APART void check(char mode, const char *text)
{
    volatile unsigned char stack[256];
    long secret = text[0] - '0';
    stack[0] = 1;
    /* Every area is touched at a fixed place, except that the one chosen is indexed. */
    sink += global[(mode == 'g') * secret];        /* global */
    sink += stack[(mode == 's') * secret];         /* stack */
    sink += heap[(mode == 'h') * secret];          /* heap */
    sink += mapped[(mode == 'm') * secret * PAGE]; /* mapped */
    sink += huge[(mode == 'u') * secret * PAGE];   /* huge */
    sink += local[(mode == 't') * secret];         /* thread */
    aligned();
    shifting();
    sink += mode == 'e' && getenv("ABSENT");
    if (mode == 'a')
        several(secret);
    if (mode == 'l')
        heap = malloc((size_t)(secret + 1) * PAGE);
    if (mode == 'p') {
        __builtin_prefetch((const void *)&global[secret * PAGE]);
        __builtin_ia32_clflush((const void *)&global[secret * PAGE]);
    }
    if (mode != 'b')
        return;
    /* Both arms run once, so the counts are equal and only their order tells. */
    for (long i = 0; i < 2; i++) {
        if ((i ^ secret) & 1) /* branch */
            left();
        else
            right();
        sink++;
    }
}

static void *map(size_t size)
{
    return mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv)
{
    heap = calloc(1, 256);
    mapped = map(SMALL);
    huge = map(HUGE);
    if (argc == 3)
        check(argv[1][0], argv[2]);
    sink++;
    return 0;
}
