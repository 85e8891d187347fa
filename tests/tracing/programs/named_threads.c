/* Each thread takes a name, or keeps its creator's, and prints an address in its first frame. */
#include <pthread.h>
#include <stdio.h>

static void *work(void *name)
{
    if (name)
        pthread_setname_np(pthread_self(), name);
    printf("%p\n", __builtin_frame_address(0));
    return NULL;
}

int main(void)
{
    static char *const names[] = {"first \"one\"", NULL, "third"};
    work("boss");
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, names[i]);
        pthread_join(thread, NULL);
    }
    return 0;
}
