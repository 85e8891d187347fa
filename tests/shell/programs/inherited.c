/* Prints what a program inherits: its signal state, descriptors, umask and environment. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int main(void)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            printf("ignored %d\n", number);
        if (sigismember(&mask, number) == 1)
            printf("blocked %d\n", number);
    }
    for (int fd = 0; fd < 2048; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf("open %d\n", fd);
    printf("umask %o\n", umask(0));
    for (char **entry = environ; *entry; entry++)
        puts(*entry);
    return 0;
}
