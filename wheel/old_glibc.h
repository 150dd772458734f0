/* The functions that the programs call and glibc 2.17 lacks. The wheel's build includes this in every file.
 */
#pragma once

#include <linux/memfd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The wheel's GLib has it, but the version that the project is held to does not. */
int g_closefrom(int first);

static inline void closefrom(int first) {
    if (g_closefrom(first) != 0)
        abort();
}

static inline void explicit_bzero(void *data, size_t bytes) {
    memset(data, 0, bytes);
    __asm__ volatile("" : : "r"(data) : "memory");
}

static inline int getentropy(void *data, size_t bytes) {
    return syscall(SYS_getrandom, data, bytes, 0) == (long)bytes ? 0 : -1;
}

static inline int memfd_create(const char *name, unsigned flags) {
    return (int)syscall(SYS_memfd_create, name, flags);
}
