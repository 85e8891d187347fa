/* callback WORD: the C library calls back a writer, which goes by the word. */
#include <stdio.h>

static volatile int balance;

__attribute__((noipa)) static void credit(void)
{
    balance++;
}

__attribute__((noipa)) static void debit(void)
{
    balance--;
}

static ssize_t book(void *word, const char *bytes, size_t size)
{
    (void)bytes;
    if (*(const char *)word == 'c')
        credit();
    else
        debit();
    return (ssize_t)size;
}

int main(int argc, char **argv)
{
    FILE *file = fopencookie(argv[1], "w", (cookie_io_functions_t){.write = book});
    setvbuf(file, NULL, _IONBF, 0);
    return fprintf(file, "%d %s\n", argc, argv[1]) < 0;
}
