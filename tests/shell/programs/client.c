/* A user's program, built against an installed tree through the compatibility headers. */
#include <asmtest_hwtrace.h>
#include <asmtest_trace.h>
#include <stdio.h>
#include <zenscope/zenscope.h>

int main(void)
{
    printf("%d\n", asmtest_hwtrace_available(ASMTEST_HWTRACE_SINGLESTEP));
    return 0;
}
