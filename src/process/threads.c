#include "process/threads.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

#include "base/util.h"

static int ascending(const void *a, const void *b)
{
    return ZS_COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

int zs_tids_list(pid_t pid, struct zs_tids *tids, struct zs_error *error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT ? zs_fail(error, ZS_ERR_NOT_FOUND, "there is no process %d", pid)
                               : zs_fail_errno(error, "cannot list the threads of process %d", pid);
    bool stored = true;
    tids->ids.count = 0;
    for (const struct dirent *entry; stored && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            stored = zs_vec_push(&tids->ids, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(folder);
    zs_vec_sort(&tids->ids, ascending);
    return stored ? ZS_OK : zs_fail_memory(error);
}

bool zs_tids_are_among(const struct zs_tids *part, const struct zs_tids *whole)
{
    size_t at = 0;
    zs_vec_each (tid, &part->ids) {
        while (at < whole->ids.count && whole->ids.items[at] < *tid)
            at++;
        if (at == whole->ids.count || whole->ids.items[at] != *tid)
            return false;
    }
    return true;
}
