/* Files that are installed with the running program, wherever the installation has been moved. */
#pragma once

/* An absolute path stays as it is, and any other starts at the program's folder. The caller frees it. */
char *program_find_beside(const char *path);
