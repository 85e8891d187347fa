/* The file behind another process's mapping. */
#ifndef ZS_PROCESS_LOCATE_H
#define ZS_PROCESS_LOCATE_H

#include <limits.h>
#include <sys/stat.h>

#include "process/memory.h"

/* Finds a name by which we can open the mapped file: the process may see another root, and the file
 * may have been replaced. False if there is none, or it is not a regular file. */
bool zs_mapping_locate(pid_t pid, const struct zs_mapping *mapping, char path[PATH_MAX],
                       struct stat *status);

#endif
