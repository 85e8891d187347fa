/* stress SEED: threads that come and go, under a 1 ms timer, each rewriting code of its own through
 * a second mapping and calling shared code that the main thread keeps patching.
 * What it counts of its own work goes to standard error, as JSON. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

enum { THREADS = 12, WAVES = 2, ROUNDS = 60, SPACING = 64, SIZE = 4096, VALUE_AT = 4 };

__asm__(".text\n template: nop; nop; nop; mov $0, %eax; ret\n template_end:");
extern const char template[], template_end[];

static char *writable, *runnable;
static unsigned long seed;
static atomic_int running;
static atomic_ulong ticks, comparisons;
static unsigned waves_done, patched_sum; /* of the first thread */

static int run(size_t slot)
{
    return ((int (*)(void))(runnable + slot * SPACING))();
}

static void patch(size_t slot, int value)
{
    *(volatile int *)(writable + slot * SPACING + VALUE_AT) = value;
}

static void on_timer(int signal)
{
    ticks++;
    churn(signal);
}

static int compare(const void *a, const void *b)
{
    comparisons++;
    return *(const unsigned char *)a - *(const unsigned char *)b;
}

static void *work(void *argument)
{
    size_t slot = (size_t)argument;
    unsigned long sum = seed + slot;
    unsigned char bytes[200];
    for (int round = 0; round < ROUNDS; round++) {
        patch(slot, (int)sum);
        if (slot == 0 && !waves_done)
            patched_sum += (unsigned)sum;
        REQUIRE(run(slot) == (int)sum && run(THREADS) % 7 == 0);
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (sum = sum * 6364136223846793005 + 1) >> 56;
        qsort(bytes, sizeof bytes, 1, compare);
        sum += churn(bytes[100] * 40) + bytes[7];
    }
    running--;
    return (void *)sum;
}

int main(int argc, char **argv)
{
    int fd = memfd_create("code", 0), status = 0;
    REQUIRE(argc == 2 && ftruncate(fd, SIZE) == 0);
    seed = strtoul(argv[1], NULL, 10);
    writable = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    runnable = mmap(NULL, SIZE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
    for (size_t slot = 0; slot <= THREADS; slot++)
        memcpy(writable + slot * SPACING, template, template_end - template);
    signal(SIGALRM, on_timer);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (; waves_done < WAVES; waves_done++) {
        pthread_t ids[THREADS];
        running = THREADS;
        for (size_t i = 0; i < THREADS; i++)
            REQUIRE(pthread_create(&ids[i], NULL, work, (void *)i) == 0);
        if (fork() == 0)
            _exit((int)(churn(seed % 100) & 63));
        for (int i = 0; running > 0; i++, usleep(300))
            patch(THREADS, 7 * i);
        REQUIRE(wait(&status) > 0);
        for (size_t i = 0; i < THREADS; i++) {
            void *sum;
            pthread_join(ids[i], &sum);
            printf("%p %x\n", sum, status);
        }
    }
    signal(SIGALRM, SIG_IGN);
    fprintf(stderr, "{\"on_timer\": %lu, \"compare\": %lu, \"generated\": %d, \"patched\": %u}\n",
            ticks, comparisons, WAVES * THREADS * ROUNDS * 2, patched_sum);
    return 0;
}
