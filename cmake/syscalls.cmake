# The names of the system calls, by number, from the kernel's headers.
find_file(ZS_SYSCALL_HEADER asm/unistd_64.h REQUIRED)
file(STRINGS ${ZS_SYSCALL_HEADER} syscalls REGEX "^#define __NR_[a-z0-9_]+ [0-9]+$")
list(TRANSFORM syscalls REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "[\\2] = \"\\1\",\n")
list(JOIN syscalls "" syscalls)
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/generated/syscall_names.inc CONTENT "${syscalls}")
