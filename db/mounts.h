/* Private to db/: whether a file is on a network file system. */
#pragma once

/* The type of that file system, such as "nfs4", or null if it is local. The file need not exist. The caller
 * frees the result. */
char *mounts_network_type(const char *path);
