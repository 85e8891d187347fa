/* stories NAME: does something to memory whose history is known, and prints the addresses. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))

enum { PAGE = 4096, ROUNDS = 20000, TURNS = 8, TABLE_SIZE = 1 << 20, SMALL_STACK = 32 << 10 };

static volatile long value, untouched[8];
static volatile int flag;
static char input[64];
static __thread volatile long hits;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_spinlock_t spinlock;
static void *volatile kept;
static void (*volatile callback)(void);

APART static void touch(const char *name, volatile void *address)
{
    *(volatile char *)address = 1; /* touch */
    printf("%s %p\n", name, (void *)address);
}

APART static void by_malloc(void)
{
    /* NOLINTBEGIN(bugprone-misplaced-pointer-arithmetic-in-alloc): offsets into the blocks */
    touch("malloc", (char *)malloc(100) + 8);
    touch("calloc", (char *)calloc(10, 20) + 199);
    touch("realloc", (char *)realloc(malloc(1), 3000) + 2999);
    touch("reallocarray", (char *)reallocarray(NULL, 30, 20) + 599);
    touch("aligned_alloc", (char *)aligned_alloc(256, 512) + 511);
    touch("large", (char *)malloc(1 << 22) + 0x10000);
    /* NOLINTEND(bugprone-misplaced-pointer-arithmetic-in-alloc) */
    touch("strdup", strdup("some text") + 2);
}

APART static void by_mmap(void)
{
    char *pages = mmap(NULL, 2 * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    touch("mmap", pages + PAGE);
    munmap(pages, 2 * PAGE);
}

static void *in_thread(void *unused)
{
    volatile char local[16];
    touch("thread_stack", local);
    touch("thread_local", &hits);
    return unused;
}

static void beside(void *(*other)(void *), void (*own)(void))
{
    pthread_t thread;
    pthread_create(&thread, NULL, other, NULL);
    if (own)
        own();
    pthread_join(thread, NULL);
}

static void names(void)
{
    volatile char local[16];
    by_malloc();
    beside(in_thread, NULL);
    by_mmap();
    touch("global", &input[5]);
    touch("main_stack", local);
    touch("main_local", &hits);
    touch("sbrk", sbrk(PAGE));
}

APART static void in_coroutine(void)
{
    volatile char local[16];
    touch("coroutine_stack", local);
}

static void start_coroutine(void)
{
    in_coroutine();
    flag = 1;
}

static void *run_coroutine(void *stack)
{
    ucontext_t own, other;
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SMALL_STACK};
    other.uc_link = &own;
    makecontext(&other, start_coroutine, 0);
    swapcontext(&own, &other);
    return in_thread(NULL);
}

/* A coroutine's stack lies just above that of its thread, as it can in Go. */
APART static void neighbours(void)
{
    char *stacks = mmap(NULL, 2 * SMALL_STACK, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stacks, SMALL_STACK);
    pthread_create(&thread, &attributes, run_coroutine, stacks + SMALL_STACK);
    pthread_join(thread, NULL);
}

APART static void set(long to)
{
    value = to; /* set */
}

APART static long get(void)
{
    return value; /* get */
}

static void *set_under_mutex(void *unused)
{
    pthread_mutex_lock(&mutex);
    set(1);
    flag = 1;
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void get_under_mutex(void)
{
    for (int seen = 0; !seen; pthread_mutex_unlock(&mutex)) {
        pthread_mutex_lock(&mutex);
        if ((seen = flag))
            get();
    }
}

/* After the first turn nothing is new to the tracer, so only the lock reads the clock. */
static void *set_under_spinlock(void *unused)
{
    for (int turn = 0; turn < TURNS; turn++) {
        pthread_spin_lock(&spinlock);
        set(0);
        flag = 1;
        pthread_spin_unlock(&spinlock);
        while (flag)
            continue;
    }
    return unused;
}

static void get_under_spinlock(void)
{
    for (int turn = 0; turn < TURNS; turn++) {
        while (!flag)
            continue;
        pthread_spin_lock(&spinlock);
        flag = (int)get();
        pthread_spin_unlock(&spinlock);
    }
}

static void mutexed(void)
{
    beside(set_under_mutex, get_under_mutex);
}

static void spinlocked(void)
{
    pthread_spin_init(&spinlock, 0);
    beside(set_under_spinlock, get_under_spinlock);
}

static void *set_often(void *unused)
{
    while (flag != 1)
        set(1);
    return unused;
}

static void get_often(void)
{
    for (long changes = 0; changes < 20; value = 0)
        changes += get();
    flag = 1;
}

static void raced(void)
{
    beside(set_often, get_often);
}

static void repeats(void)
{
    for (long i = 0; i < ROUNDS; i++)
        set(i);
    for (long i = 0; i < ROUNDS; i++) {
        for (long j = 0; j < i % 3; j++)
            get();
        set(i);
    }
    value = 0; /* last */
}

APART static void receive(void)
{
    int ends[2];
    struct iovec parts[] = {{input, 2}, {input + 32, 8}};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || write(ends[1], "0123456789abcde", 15) != 15 ||
        read(ends[0], input + 16, 4) != 4 || readv(ends[0], parts, 1) != 2 ||
        recv(ends[0], input + 24, 3, 0) != 3 ||
        recvmsg(ends[0], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) != 6)
        abort();
}

APART static void drop(void)
{
    free(kept);
}

static void freed_twice(void)
{
    kept = malloc(40);
    drop();
    drop();
}

static void *drop_in_thread(void *unused)
{
    drop();
    return unused;
}

static void freed_by_thread(void)
{
    kept = malloc(40);
    touch("block", kept);
    beside(drop_in_thread, NULL);
}

static void *drop_under_key(void *unused)
{
    pthread_key_t key;
    pthread_key_create(&key, free);
    pthread_setspecific(key, kept = malloc(40));
    return drop_in_thread(unused);
}

static void freed_by_key(void)
{
    beside(drop_under_key, NULL);
}

static void unmapped(void)
{
    kept = malloc(1 << 22);
    drop();
    value = ((volatile unsigned char *)kept)[PAGE];
}

static void wild_index(void)
{
    kept = input;
    set(1L << 40);
    value = ((long *)kept)[value];
}

static void wild_text(void)
{
    kept = (void *)0x10; /* text */
    printf("%s %d\n", (char *)kept, flag);
}

static void wild_call(void)
{
    callback = (void (*)(void))0x1000; /* wild */
    callback();
    value = 1;
}

APART static void fill(volatile char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = 'A'; /* overflow */
}

static void smashed(void)
{
    volatile char small[8];
    fill(small, 64);
    value = (unsigned char)small[0];
}

APART static char *make_table(void)
{
    return calloc(TABLE_SIZE, 1);
}

static void scattered(void)
{
    volatile char *table = make_table();
    for (size_t i = 0, at = 0; i < ROUNDS; i++, at = (at * 5 + 12289) % TABLE_SIZE)
        set(table[at]);
}

static void without_counter(void)
{
    mutexed();
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    flag = 0;
    mutexed();
}

static void waits(void)
{
    puts("ready");
    fflush(stdout);
    for (;; usleep(1000))
        set(untouched[0]);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } stories[] = {{"names", names},
                   {"neighbours", neighbours},
                   {"mutexed", mutexed},
                   {"spinlocked", spinlocked},
                   {"raced", raced},
                   {"repeats", repeats},
                   {"receive", receive},
                   {"freed_twice", freed_twice},
                   {"freed_by_thread", freed_by_thread},
                   {"freed_by_key", freed_by_key},
                   {"unmapped", unmapped},
                   {"wild_index", wild_index},
                   {"wild_text", wild_text},
                   {"wild_call", wild_call},
                   {"smashed", smashed},
                   {"scattered", scattered},
                   {"without_counter", without_counter},
                   {"waits", waits}};
    for (size_t i = 0; argc == 2 && i < sizeof stories / sizeof *stories; i++)
        if (strcmp(argv[1], stories[i].name) == 0)
            stories[i].run();
    return 0;
}
