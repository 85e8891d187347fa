/* Linked with a program, it handles its faults in the way that the first argument names. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static sigjmp_buf recovered;

static void die_in_handler(int number)
{
    (void)number;
    abort();
}

static void fault_again(int number)
{
    signal(number, SIG_DFL);
}

static void recover(int number)
{
    siglongjmp(recovered, number);
}

__attribute__((constructor)) static void handle_faults(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "recover") != 0) {
        signal(SIGSEGV, strcmp(argv[1], "abort") == 0 ? die_in_handler : fault_again);
        return;
    }
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovered, 1))
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
    abort();
}
