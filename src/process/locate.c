#include "process/locate.h"

#include <inttypes.h>
#include <stdio.h>

bool zs_mapping_locate(pid_t pid, const struct zs_mapping *mapping, char path[PATH_MAX],
                       struct stat *status)
{
    for (int way = 0; way < 4; way++) {
        if (way == 0)
            snprintf(path, PATH_MAX, "%s", mapping->path);
        else if (way == 1)
            snprintf(path, PATH_MAX, "/proc/%d/root%s", pid, mapping->path);
        else if (way == 2)
            snprintf(path, PATH_MAX, "/proc/%d/exe", pid);
        else
            snprintf(path, PATH_MAX, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
                     mapping->end);
        /* Overlay file systems report other devices, so only inodes are compared. */
        if (stat(path, status) == 0 && status->st_ino == mapping->inode)
            return S_ISREG(status->st_mode);
    }
    return false;
}
