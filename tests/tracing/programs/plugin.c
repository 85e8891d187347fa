#ifndef FACTOR
#define FACTOR 2
#endif

int plugged(int n)
{
    return n * FACTOR;
}
