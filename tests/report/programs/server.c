/* usage: server NAME PORT SEED. Fails on a low port. NAME changes only what string routines and the
 * allocator do, and SEED stands for chance. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))

volatile int sink;

APART void greet(const char *name)
{
    size_t size = strlen(name) + sizeof "hello, ";
    char *text = malloc(size * 64);
    strcpy(stpcpy(text, "hello, "), name);
    puts(text);
    free(text);
}

APART void miss(void)
{
    sink++;
}

APART void look_up(int is_cached)
{
    if (!is_cached) /* chance */
        miss();
    sink++;
}

APART void warm_up(int seed)
{
    for (int i = 0; i < 8; i++)
        look_up(seed >> i & 1);
}

APART void complain(void)
{
    sink = -1;
}

APART int check_port(int port)
{
    int is_low = port < 1024;
    if (is_low) /* decides */
        complain();
    sink = port; /* rejoins */
    return is_low;
}

APART void serve(int port)
{
    look_up(port != 8080);
    sink++;
}

int main(int count, char **words)
{
    if (count != 4)
        return 2;
    int port = atoi(words[2]);
    greet(words[1]);
    warm_up(atoi(words[3]));
    if (check_port(port)) /* gives up */
        return 1;
    serve(port);
    return 0;
}
