/* `tensor-tuned` in the wheel, which cannot hold a symbolic link to `tuned`. It may use only the C library.
 */
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STATUS_CANNOT_EXECUTE = 127 }; /* as in a shell */

int main(int argc, char **argv) {
    (void)argc;
    char *self = realpath("/proc/self/exe", NULL), *program;
    if (self && asprintf(&program, "%s/tuned", dirname(self)) > 0)
        execv(program, argv);
    perror("error: cannot start tuned");
    return STATUS_CANNOT_EXECUTE;
}
