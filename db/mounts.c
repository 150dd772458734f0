/* The mount table is asked, and not statfs, because only the table tells one FUSE file system from another.
 */
#include "db/mounts.h"

#include <glib.h>
#include <limits.h>
#include <mntent.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static const char *const NETWORK_TYPES[] = {"afs",   "beegfs", "ceph",   "cifs", "coda",  "gfs2",
                                            "gpfs",  "lustre", "nfs",    "nfs4", "ocfs2", "panfs",
                                            "pvfs2", "smb3",   "wekafs", NULL};

/* Most FUSE file systems lead to a server or an object store, so those that do not are listed. */
static const char *const LOCAL_FUSE_TYPES[] = {
    "fuse.bindfs", "fuse.encfs", "fuse.fuse-overlayfs", "fuse.gocryptfs", "fuse.mergerfs", "fuse.shfs", NULL};

static bool is_network_type(const char *type) {
    if (g_str_equal(type, "fuse") || g_str_has_prefix(type, "fuse."))
        return !g_strv_contains(LOCAL_FUSE_TYPES, type);
    return g_strv_contains(NETWORK_TYPES, type);
}

static bool is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return g_str_has_prefix(path, folder) && (length == 1 || path[length] == '/' || !path[length]);
}

char *mounts_network_type(const char *path) {
    /* Unlike realpath, this follows a link to a file that is not there yet. */
    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    char real[PATH_MAX] = "";
    system->xFullPathname(system, path, sizeof real, real);

    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return NULL;
    g_autofree char *type = NULL;
    size_t longest = 0;
    char line[2 * PATH_MAX];
    for (struct mntent mount; getmntent_r(table, &mount, line, sizeof line);) {
        if (strlen(mount.mnt_dir) < longest || !is_within(real, mount.mnt_dir))
            continue;
        longest = strlen(mount.mnt_dir);
        g_free(type);
        type = g_strdup(mount.mnt_type);
    }
    endmntent(table);

    return type && is_network_type(type) ? g_steal_pointer(&type) : NULL;
}
