#include "link/spliced_file.h"

#include <errno.h>
#include <unistd.h>

void spliced_file_clear(SplicedFile *file) {
    g_clear_pointer(&file->rest, g_bytes_unref);
}

gboolean write_at(int descriptor, const void *data, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = pwrite(descriptor, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return FALSE;
        done += (size_t)MAX(written, 0);
    }
    return TRUE;
}

gboolean spliced_file_write(const SplicedFile *file, int descriptor) {
    size_t bytes;
    const char *rest = g_bytes_get_data(file->rest, &bytes);
    return write_at(descriptor, rest, file->gap_start, 0) &&
           write_at(descriptor, rest + file->gap_start, bytes - file->gap_start,
                    file->gap_start + file->gap_bytes);
}
