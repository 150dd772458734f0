/* For LD_PRELOAD. The linker makes the file `called` in the folder STALL, and waits for the file `go`. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void stall(void) {
    const char *path = getenv("STALL");
    if (!path || !strstr(program_invocation_short_name, "lld"))
        return;
    int folder = open(path, O_DIRECTORY);
    if (folder < 0)
        abort();
    close(openat(folder, "called", O_CREAT, 0600));
    while (faccessat(folder, "go", F_OK, 0) != 0)
        usleep(50000);
    close(folder);
}
