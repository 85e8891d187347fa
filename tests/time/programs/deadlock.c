/* Two threads take two locks in opposite orders. Once they are stuck, the main thread computes. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;
static volatile pid_t tids[2];
static volatile long sum;

static void take(size_t number, pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both);
    tids[number] = gettid();
    pthread_mutex_lock(second);
    sum++;
}

static void *left_first(void *unused)
{
    take(0, &left, &right);
    return unused;
}

static void *right_first(void *unused)
{
    take(1, &right, &left);
    return unused;
}

static int is_asleep(pid_t tid)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", tid);
    FILE *file = fopen(text, "r");
    int asleep = file && fgets(text, sizeof text, file) && strstr(text, ") S ");
    if (file)
        fclose(file);
    return asleep;
}

APART static void compute(void)
{
    for (int i = 0; i < 4; i++)
        sum += is_asleep(tids[i % 2]);
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&thread, NULL, left_first, NULL);
    pthread_create(&thread, NULL, right_first, NULL);
    while (!is_asleep(tids[0]) || !is_asleep(tids[1]))
        usleep(1000);
    compute();
    return 0;
}
