#include "quantize/samples/magick.h"

#include <dlfcn.h>
#include <glib.h>
#include <stdbool.h>

_Static_assert(QuantumDepth >= 16, "this GraphicsMagick would round pixels to 8 bits");

/* More than any camera gives. A damaged header may claim far more. */
enum { MAX_PIXELS = 1 << 28 };

typedef struct {
    Magick functions;
    tn_status status;
    Error error;
} Loaded;

/* The library would hand PostScript to Ghostscript, and follow the addresses in a drawing. */
static MagickPassFail allow_only_files(const ConfirmAccessMode mode, const char *path,
                                       ExceptionInfo *exception) {
    (void)path;
    (void)exception;
    return mode == FileReadConfirmAccessMode || mode == FileWriteConfirmAccessMode;
}

static tn_status find_functions(Magick *magick, Error *err) {
    void *library = dlopen(TUNED_MAGICK_SONAME, RTLD_NOW | RTLD_LOCAL);
    int missing = 0;
    /* Some builds give each function a prefix through a macro, which G_STRINGIFY expands. */
#define MAGICK_FIND(name) missing += !library || !(magick->name = dlsym(library, G_STRINGIFY(name)));
    MAGICK_FUNCTIONS(MAGICK_FIND)
#undef MAGICK_FIND
    if (missing == 0)
        return TN_OK;

    error_format(err, "reading images needs GraphicsMagick: %s", dlerror());
    return error_hint(err, "install it (libgraphicsmagick-q16-3 in Debian), or calibrate on .npy files");
}

static tn_status start(const Magick *magick, Error *err) {
    ExceptionInfo exception;
    magick->GetExceptionInfo(&exception);
    bool is_started = magick->InitializeMagickEx(NULL, MAGICK_OPT_NO_SIGNAL_HANDER, &exception);
    magick->DestroyExceptionInfo(&exception);
    if (!is_started)
        return error_set(err, "GraphicsMagick, which reads images, failed to start");

    magick->MagickSetConfirmAccessHandler(allow_only_files);
    magick->SetMagickResourceLimit(ThreadsResource, 1);
    magick->SetMagickResourceLimit(PixelsResource, MAX_PIXELS);
    return TN_OK;
}

static void *load(void *unused) {
    (void)unused;
    Loaded *loaded = g_new0(Loaded, 1);
    loaded->status = find_functions(&loaded->functions, &loaded->error);
    if (loaded->status == TN_OK)
        loaded->status = start(&loaded->functions, &loaded->error);
    return loaded;
}

tn_status magick_load(const Magick **magick, Error *err) {
    static GOnce once = G_ONCE_INIT;
    const Loaded *loaded = g_once(&once, load, NULL);
    *magick = &loaded->functions;
    if (loaded->status != TN_OK)
        *err = loaded->error;
    return loaded->status;
}
