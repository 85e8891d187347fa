/* busy MODE [MILLISECONDS]: spends CPU time in functions whose names say where they ran. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static long milliseconds = 40;
/* It points to itself. A timer stops after a slow instruction, so only a chain of loads is sure to
 * be caught at a load. */
static void *volatile cell = (void *)&cell;

static long thread_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline __attribute__((always_inline)) void inlined_spin(long duration)
{
    void *volatile *link = cell;
    for (long end = thread_time() + duration; thread_time() < end;)
        for (int i = 0; i < 100000; i++)
            link = *(void *volatile *)*link;
}

APART void in_main(void)
{
    inlined_spin(milliseconds * 3);
}

APART void *in_thread(void *unused)
{
    inlined_spin(milliseconds);
    return unused;
}

APART void in_child(void)
{
    inlined_spin(milliseconds);
}

APART int outer(void)
{
    in_main();
    return !cell;
}

/* Runs generated code, and prints the line that a perf map would hold for it. */
static void run_jit(void)
{
    /* dec %rdi; jnz back; ret */
    static const unsigned char code[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    printf("%d %lx %zx\n", (int)getpid(), (unsigned long)page, sizeof code);
    for (long end = thread_time() + milliseconds; thread_time() < end;)
        ((void (*)(long))page)(1000000);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t thread;
    if (argc > 2)
        milliseconds = atol(argv[2]);
    if (strcmp(mode, "jit") == 0) {
        run_jit();
    } else if (strcmp(mode, "family") == 0) {
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
        if (fork() == 0) {
            in_child();
            execl(argv[0], argv[0], "plain", NULL);
        }
        wait(NULL);
    } else if (strcmp(mode, "server") == 0) {
        pthread_create(&thread, NULL, in_thread, NULL);
        puts("ready");
        fflush(stdout);
        return outer();
    } else {
        return outer();
    }
    return 0;
}
