/* list_transfers TRACE: which calls, returns and indirect branches lie inside a path that ran, and
 * not at its end, as the name of each kind with its count. */
#include <err.h>
#include <stdio.h>

#include "trace/reader.h"

int main(int argc, char **argv)
{
    static const char *const names[] = {[ZS_FLOW_INDIRECT_JUMP] = "indirect_jump",
                                        [ZS_FLOW_CALL] = "call",
                                        [ZS_FLOW_INDIRECT_CALL] = "indirect_call",
                                        [ZS_FLOW_RETURN] = "return"};
    struct zs_error error = {0};
    struct zs_reader *reader;
    if (argc != 2 || zs_reader_open(argv[1], &reader, &error) != ZS_OK)
        errx(1, "%s", error.message);
    const struct zs_trace_info *info = zs_reader_info(reader);
    unsigned counts[ZS_FLOW_FAR + 1] = {0};
    for (uint32_t id = 0; id + 1 < info->insn_count; id++)
        counts[info->insns[id].flow] += info->insns[id + 1].first == info->insns[id].first;
    for (unsigned flow = ZS_FLOW_INDIRECT_JUMP; flow <= ZS_FLOW_RETURN; flow++)
        printf("%s %u\n", names[flow], counts[flow]);
    zs_reader_close(reader);
    return 0;
}
