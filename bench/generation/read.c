/* Reads memory as fast as one core can, to measure its bandwidth. Compiled with -march=native. */

#include <stddef.h>

#ifdef __AVX512F__
enum { VECTOR_BYTES = 64 };
#elif defined __AVX__
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

enum { LINE_BYTES = 64, VECTORS_IN_A_LINE = LINE_BYTES / VECTOR_BYTES };

typedef int Vector __attribute__((vector_size(VECTOR_BYTES)));

void read_probe(const Vector *data, size_t bytes, size_t streams);

/* Reads that many equal parts side by side, since one stream may not keep enough loads in flight. */
void read_probe(const Vector *data, size_t bytes, size_t streams) {
    size_t part = bytes / streams / LINE_BYTES * VECTORS_IN_A_LINE;
    Vector seen = {0};
    for (size_t line = 0; line < part; line += VECTORS_IN_A_LINE) {
        for (size_t stream = 0; stream < streams; stream++) {
            for (size_t i = 0; i < VECTORS_IN_A_LINE; i++)
                seen |= data[(stream * part) + line + i];
        }
    }

    volatile Vector kept = seen;
    (void)kept;
}
