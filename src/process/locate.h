/* The file behind another process's mapping. */
#ifndef ZS_PROCESS_LOCATE_H
#define ZS_PROCESS_LOCATE_H

#include <limits.h>
#include <sys/stat.h>

#include "code/image.h"
#include "process/memory.h"

/* Finds a name by which we can open the mapped file: the process may see another root, and the file
 * may have been replaced. False if there is none, or it is not a regular file. */
bool zs_mapping_locate(pid_t pid, const struct zs_mapping *mapping, char path[PATH_MAX],
                       struct stat *status);
/* For a mapping of which the kernel gave the build id in place of the inode. NULL if not found. */
struct zs_image *zs_mapping_open_build(pid_t pid, const struct zs_mapping *mapping,
                                       const struct zs_build_id *id);

/* Whether a file has the inode that the kernel gave for a mapping. */
bool zs_mapping_has_inode(uint64_t inode, const struct stat *file);
/* Removes, in place, the mark that the kernel adds to the path of a deleted file. */
void zs_mapping_drop_deleted(char *path);
/* Whether a mapping with this path has no file of its own, but memory that the process filled. */
bool zs_mapping_is_anonymous(const char *path);
/* Programs copy their text over itself to get huge pages. If anonymous code is such a copy, sets
 * `origin` to the mapping of the file that it stands for. Without access to the process's memory,
 * it is enough that the code lies where that of a loaded file belongs. */
bool zs_mapping_find_origin(const struct zs_memory *memory, pid_t pid,
                            const struct zs_mapping *anonymous, struct zs_mapping *origin);

#endif
