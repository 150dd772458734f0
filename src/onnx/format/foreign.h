/* Models in other formats than ONNX, which are recognised only to tell the user how to convert them. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *what;   /* such as "a GGUF file" */
    const char *recipe; /* a heading of docs/exporting.md */
} ForeignFormat;

/* For a file that is known not to be ONNX. Looks only at its start, and gives null if that is unfamiliar. */
const ForeignFormat *foreign_format_of(const char *data, size_t size);
