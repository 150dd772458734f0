#include "link/spliced_file.h"

#include "base/file.h"

void spliced_file_clear(SplicedFile *file) {
    g_clear_pointer(&file->rest, g_bytes_unref);
}

bool spliced_file_write(const SplicedFile *file, int descriptor) {
    size_t bytes;
    const char *rest = g_bytes_get_data(file->rest, &bytes);
    return file_write_at(descriptor, rest, file->gap_start, 0) &&
           file_write_at(descriptor, rest + file->gap_start, bytes - file->gap_start,
                         file->gap_start + file->gap_bytes);
}
