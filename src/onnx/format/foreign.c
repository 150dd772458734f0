#include "onnx/format/foreign.h"

#include <glib.h>

/* Enough for the comments before the first layer of a .prototxt. */
enum { MAX_EXAMINED_BYTES = 1 << 16 };

/* The first whose pattern matches the start of the file counts. */
static const struct {
    const char *pattern;
    ForeignFormat format;
} FORMATS[] = {
    {"GGUF", {"a GGUF file", "GGUF"}},
    {".{4}TFL3", {"a TFLite model", "TFLite"}},
    /* The length of a JSON header in 64 bits, and that header. */
    {".{4}\\x00{4}\\{\\s*\"", {"a safetensors file", "safetensors"}},
    /* A zip archive has the name of its first member at byte 30. */
    {"PK\\x03\\x04.{26}(metadata|config)\\.json", {"a Keras model", "TensorFlow and Keras"}},
    {"PK\\x03\\x04", {"a zip archive, as a PyTorch checkpoint is", "PyTorch"}},
    {"\\x80[\\x02-\\x05]", {"a Python pickle, as an old PyTorch checkpoint is", "PyTorch"}},
    {"\\x89HDF\\r\\n", {"an HDF5 file, as an old Keras model is", "TensorFlow and Keras"}},
    /* Protocol buffers. A SavedModel has its schema's version, which is 1, and then a graph. */
    {"\\x08\\x01\\x12", {"part of a TensorFlow SavedModel", "TensorFlow and Keras"}},
    /* Caffe has the network's name, and then a layer (field 100), an old layer (2) or an input (3). */
    {"\\xa2\\x06|\\x0a[\\x00-\\x7f][ -~]{0,127}(\\xa2\\x06|\\x12|\\x1a)",
     {"a Caffe model's weights", "Caffe"}},
    {"([^\\x00]*\\n)?[ \\t]*layers?\\s*:?\\s*\\{", {"a Caffe model's definition", "Caffe"}},
};

const ForeignFormat *foreign_format_of(const char *data, size_t size) {
    gssize examined = (gssize)MIN(size, MAX_EXAMINED_BYTES);
    for (size_t i = 0; size > 0 && i < G_N_ELEMENTS(FORMATS); i++) {
        g_autoptr(GRegex) regex = g_regex_new(FORMATS[i].pattern, G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
        if (g_regex_match_full(regex, data, examined, 0, G_REGEX_MATCH_ANCHORED, NULL, NULL))
            return &FORMATS[i].format;
    }
    return NULL;
}
