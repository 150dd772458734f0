#include "measure/harness/handover.h"

#include "runtime/kernel.h"

void hand_over(const Bundle *bundle, char *const buffers[], size_t cache_bytes, int thread, int nthreads) {
    for (int b = 0; b < bundle->buffer_count; b++) {
        const BundleBuffer *buffer = &bundle->buffers[b];
        size_t lines = bundle_buffer_bytes(buffer) / TUNED_ALIGNMENT_BYTES;
        if (buffer->role == ROLE_CONSTANT || lines / nthreads * TUNED_ALIGNMENT_BYTES > cache_bytes)
            continue; /* no core keeps these */
        for (size_t line = lines * thread / nthreads; line < lines * (thread + 1) / nthreads; line++) {
            volatile char *byte = buffers[b] + line * TUNED_ALIGNMENT_BYTES;
            char value = *byte;
            if (buffer->role == ROLE_INPUT)
                *byte = value;
        }
    }
}
