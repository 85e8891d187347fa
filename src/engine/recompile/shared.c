#include "engine/recompile/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

#define NO_FD UINT64_MAX
#define ADVISE_COLLAPSE 25 /* Linux 6.1 */

#define LOWEST_PLACE (UINT64_C(16) << 20)
#define AMPLE_CLEARANCE (UINT64_C(512) << 20)
/* Sanitizers accept mappings only in certain zones, and this is within that of the libraries. */
#define DATA_REACH (UINT64_C(256) << 30)

static int fail_for_room(pid_t pid, struct zs_error *error)
{
    const char *who = pid == getpid() ? "zenscope" : "the program";
    if (zs_tracee_limit(pid, RLIMIT_AS) != RLIM_INFINITY) {
        zs_error_set(error, ZS_ERR_MEMORY, "%s is at its limit on address space", who);
        zs_error_advise(error, "raise it with ulimit -v");
    } else {
        zs_error_set(error, ZS_ERR_MEMORY, "%s is out of memory or of mappings", who);
        zs_error_advise(error, "see ulimit -d, vm.overcommit_memory and vm.max_map_count");
    }
    return ZS_ERR_MEMORY;
}

static int check(long result, const char *call, struct zs_error *error)
{
    if (result >= 0)
        return ZS_OK;
    errno = (int)-result;
    return zs_fail_errno(error, "%s failed in the program", call);
}

static int check_mapping(const struct zs_injector *injector, long result, const char *call,
                         struct zs_error *error)
{
    if (result == -ENOMEM)
        return fail_for_room(injector->tid, error);
    /* After mlockall(MCL_FUTURE). The kernel says EPERM if the limit is 0. */
    if ((result == -EAGAIN || result == -EPERM) &&
        zs_tracee_status(injector->tid, "Seccomp") <= 0) {
        zs_error_set(error, ZS_ERR_MEMORY, "the program is at its limit on locked memory");
        zs_error_advise(error, "raise it with ulimit -l");
        return ZS_ERR_MEMORY;
    }
    return check(result, call, error);
}

/* The place within `reach` that is nearest to the middle of the gap, or 0. */
static uint64_t place_in_gap(struct zs_range gap, struct zs_range reach, uint64_t size)
{
    uint64_t low = ZS_MAX(gap.start, reach.start), high = ZS_MIN(gap.end, reach.end);
    if (low + size > high)
        return 0;
    uint64_t middle = gap.start + (gap.end - gap.start - size) / 2;
    return ZS_MIN(ZS_MAX(middle, low), high - size);
}

uint64_t zs_shared_choose_place(const struct zs_shared *shared, const struct zs_memory *memory,
                                struct zs_range reach, uint64_t size)
{
    uint64_t best = 0, best_clearance = 0, gap_start = LOWEST_PLACE;
    zs_vec_each (mapping, &memory->mappings) {
        if (strcmp(mapping->path, "[stack]") == 0 || best_clearance >= AMPLE_CLEARANCE)
            break;
        if (zs_shared_overlaps(shared, mapping->start, mapping->end))
            continue;
        uint64_t place = place_in_gap((struct zs_range){gap_start, mapping->start}, reach, size);
        uint64_t clearance = place ? ZS_MIN(place - gap_start, mapping->start - place - size) : 0;
        if (place && clearance >= best_clearance) {
            best = place;
            best_clearance = clearance;
        }
        gap_start = ZS_MAX(gap_start, mapping->end);
    }
    while (best > size && zs_shared_overlaps(shared, best, best + size))
        best -= size;
    return zs_align_down(best, ZS_PAGE_SIZE);
}

/* 0 leaves it to the kernel. */
static uint64_t next_place(struct zs_shared *shared, uint64_t size)
{
    shared->lowest -= ZS_MIN(size, shared->lowest);
    return shared->lowest;
}

static int note_range(struct zs_shared *shared, uint64_t address, uint64_t size,
                      struct zs_error *error)
{
    struct zs_range range = {address, address + size};
    return zs_vec_push(&shared->ranges, range) ? ZS_OK : zs_fail_memory(error);
}

/* The window's address is a hint, and becomes the real one. */
static int map_file(struct zs_shared *shared, struct zs_injector *injector, uint64_t fd, bool code,
                    struct zs_window *window, struct zs_error *error)
{
    long place =
        zs_inject(injector, SYS_mmap, window->address, window->size,
                  PROT_READ | (code ? PROT_EXEC : PROT_WRITE), MAP_SHARED, fd, window->offset);
    ZS_TRY(check_mapping(injector, place, "mmap", error));
    window->address = (uint64_t)place;
    zs_inject(injector, SYS_madvise, window->address, window->size, MADV_DONTFORK);
    return note_range(shared, window->address, window->size, error);
}

static int map_page(struct zs_shared *shared, struct zs_injector *injector, uint64_t fd,
                    uint64_t offset, uint64_t *address, struct zs_error *error)
{
    struct zs_window page = {
        .address = next_place(shared, ZS_PAGE_SIZE), .size = ZS_PAGE_SIZE, .offset = offset};
    ZS_TRY(map_file(shared, injector, fd, false, &page, error));
    *address = page.address;
    return ZS_OK;
}

static int survey_space(struct zs_shared *shared, struct zs_injector *injector,
                        struct zs_error *error)
{
    shared->ranges.count = 0;
    shared->gadget = injector->gadget = zs_inject_find_gadget(injector->memory);
    if (!shared->gadget)
        return zs_fail(error, ZS_ERR_UNAVAILABLE, "the program has no syscall instruction");
    struct zs_range reach = {shared->gadget - ZS_MIN(shared->gadget, DATA_REACH),
                             shared->gadget + DATA_REACH};
    shared->lowest = zs_shared_choose_place(shared, injector->memory, reach, ZS_PAGE_SIZE);
    return ZS_OK;
}

int zs_shared_open(struct zs_shared *shared, struct zs_injector *injector, struct zs_error *error)
{
    *shared = (struct zs_shared){.fd = -1};
    ZS_TRY(survey_space(shared, injector, error));
    long theirs = zs_inject(injector, SYS_memfd_create, zs_inject_text(injector, "zenscope"),
                            MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ZS_TRY(check(theirs, "memfd_create", error));

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%ld", injector->tid, theirs);
    shared->fd = open(path, O_RDWR | O_CLOEXEC);
    int status = shared->fd < 0 || fcntl(shared->fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0
                     ? zs_fail_errno(error, "cannot open %s", path)
                     : map_page(shared, injector, (uint64_t)theirs, 0, &shared->anchor, error);
    zs_inject(injector, SYS_close, (uint64_t)theirs);
    return status;
}

void zs_shared_close(struct zs_shared *shared)
{
    zs_vec_each (window, &shared->windows)
        munmap(window->view, window->size);
    if (shared->fd >= 0)
        close(shared->fd);
    zs_vec_free(&shared->windows);
    zs_vec_free(&shared->ranges);
}

/* The first address from `address` on at which huge pages of the file can be mapped. */
static uint64_t congruent(uint64_t address, uint64_t file_offset)
{
    return address + (file_offset - address) % ZS_HUGE_PAGE_SIZE;
}

void zs_window_use_huge_page(const struct zs_window *window, uint64_t address)
{
    uint8_t *page = window->view + (address - window->address);
    madvise(page, ZS_HUGE_PAGE_SIZE, ADVISE_COLLAPSE);
}

static int map_view(struct zs_shared *shared, struct zs_window *window, struct zs_error *error)
{
    /* A window that failed has left the file longer, and it is sealed against shrinking. */
    shared->size = ZS_MAX(shared->size, shared->used + window->size + ZS_PAGE_SIZE);
    if (ftruncate(shared->fd, (off_t)shared->size) != 0)
        return zs_fail_errno(error, "cannot enlarge the code cache");
    if (!zs_vec_reserve(&shared->windows, 1))
        return zs_fail_memory(error);
    int protection = PROT_READ | PROT_WRITE;
    struct zs_window room = {.size = window->size + ZS_PAGE_SIZE + ZS_HUGE_PAGE_SIZE};
    room.view = mmap(NULL, room.size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room.view == MAP_FAILED)
        return fail_for_room(getpid(), error);
    shared->windows.items[shared->windows.count++] = room;
    window->view =
        room.view + (congruent((uintptr_t)room.view, shared->used) - (uintptr_t)room.view);
    if (mmap(window->view, window->size, protection, MAP_SHARED | MAP_FIXED, shared->fd,
             (off_t)shared->used) == MAP_FAILED)
        return fail_for_room(getpid(), error);
    return ZS_OK;
}

int zs_shared_map(struct zs_shared *shared, struct zs_injector *injector, uint64_t address,
                  uint64_t size, bool code, struct zs_window *window, struct zs_error *error)
{
    uint64_t span = size + ZS_PAGE_SIZE;
    uint64_t slack = code && size > ZS_HUGE_PAGE_SIZE ? ZS_HUGE_PAGE_SIZE : 0;
    *window = (struct zs_window){.size = size, .offset = shared->used};
    ZS_TRY(map_view(shared, window, error));
    injector->gadget = shared->gadget;
    if (!address)
        address = next_place(shared, span + slack);
    /* A hint is only that, so this cannot replace what another thread has just mapped. */
    long place = zs_inject(injector, SYS_mmap, address, span + slack, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, NO_FD);
    ZS_TRY(check_mapping(injector, place, "mmap", error));
    ZS_TRY(note_range(shared, (uint64_t)place, span + slack, error));
    if (slack)
        zs_inject(injector, SYS_madvise, (uint64_t)place, span + slack, MADV_DONTFORK);
    window->address = slack ? congruent((uint64_t)place, shared->used) : (uint64_t)place;
    /* With an old size of zero, mremap maps the same file again from the anchor on. The page past
     * the window is the next anchor. */
    long mapped = zs_inject(injector, SYS_mremap, shared->anchor, 0, span,
                            MREMAP_MAYMOVE | MREMAP_FIXED, window->address);
    ZS_TRY(check_mapping(injector, mapped, "mremap", error));
    shared->anchor = window->address + size;
    shared->used += size;
    return code ? check(zs_inject(injector, SYS_mprotect, window->address, size,
                                  PROT_READ | PROT_EXEC),
                        "mprotect", error)
                : ZS_OK;
}

static bool is_same_file(pid_t tid, long theirs, int ours)
{
    char path[64];
    struct stat a, b;
    snprintf(path, sizeof path, "/proc/%d/fd/%ld", tid, theirs);
    return stat(path, &a) == 0 && fstat(ours, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* Returns the process's descriptor, or -errno. */
static long open_ours(struct zs_injector *injector, int fd)
{
    char path[ZS_INJECT_TEXT_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    long theirs =
        zs_inject(injector, SYS_openat, (uint64_t)AT_FDCWD, zs_inject_text(injector, path),
                  O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    /* In another namespace, that number may be some other process. */
    if (theirs < 0 || is_same_file(injector->tid, theirs, fd))
        return theirs;
    zs_inject(injector, SYS_close, (uint64_t)theirs);
    return -ENOENT;
}

uint64_t zs_shared_map_ours(struct zs_shared *shared, struct zs_injector *injector, int fd)
{
    uint64_t address = 0;
    long theirs = fd < 0 ? fd : open_ours(injector, fd);
    if (theirs < 0)
        return 0;
    map_page(shared, injector, (uint64_t)theirs, 0, &address, NULL);
    zs_inject(injector, SYS_close, (uint64_t)theirs);
    return address;
}

int zs_shared_reopen_begin(struct zs_shared *shared, struct zs_injector *injector,
                           struct zs_error *error)
{
    ZS_TRY(survey_space(shared, injector, error));
    long theirs = open_ours(injector, shared->fd);
    shared->their_fd = (uint64_t)theirs;
    return check(theirs, "openat", error);
}

int zs_shared_map_again(struct zs_shared *shared, struct zs_injector *injector, uint64_t address,
                        bool code, struct zs_window *window, struct zs_error *error)
{
    window->address =
        address ? congruent(address, window->offset) : next_place(shared, window->size);
    return map_file(shared, injector, shared->their_fd, code, window, error);
}

int zs_shared_reopen_end(struct zs_shared *shared, struct zs_injector *injector,
                         struct zs_error *error)
{
    int status = map_page(shared, injector, shared->their_fd, shared->used, &shared->anchor, error);
    zs_inject(injector, SYS_close, shared->their_fd);
    return status;
}

uint64_t zs_shared_footprint(const struct zs_shared *shared)
{
    enum { BLOCK = 512 };
    struct stat file;
    return fstat(shared->fd, &file) == 0 ? (uint64_t)file.st_blocks * BLOCK : shared->size;
}

void zs_shared_unmap(struct zs_shared *shared, struct zs_injector *injector)
{
    injector->gadget = shared->gadget;
    zs_vec_each (range, &shared->ranges)
        zs_inject(injector, SYS_munmap, range->start, range->end - range->start);
    shared->ranges.count = 0;
}

bool zs_shared_overlaps(const struct zs_shared *shared, uint64_t start, uint64_t end)
{
    zs_vec_each (range, &shared->ranges)
        if (zs_range_overlaps(*range, start, end))
            return true;
    return false;
}
