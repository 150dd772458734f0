#include "status.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

/* A multiple of TUNED_KEPT_REFUSALS, after which codes repeat. */
enum { REFUSAL_CODE_COUNT = 1 << 30 };

static _Atomic unsigned refusal_count;
static struct {
    _Atomic int code;
    char text[TUNED_REFUSAL_BYTES + 1]; /* the last byte stays 0, even while the rest is rewritten */
} refusals[TUNED_KEPT_REFUSALS];

/* Returns the count before. On arm64, compilers would call their own runtime for an atomic addition. */
static unsigned count_refusal(void) {
#ifdef __aarch64__
    unsigned before, after, failed;
    __asm__ volatile("1: ldxr %w0, [%3]\n add %w1, %w0, #1\n stxr %w2, %w1, [%3]\n cbnz %w2, 1b"
                     : "=&r"(before), "=&r"(after), "=&r"(failed)
                     : "r"(&refusal_count)
                     : "memory");
    return before;
#else
    return refusal_count++;
#endif
}

int tuned_refusal(const char *format, ...) {
    int code = TUNED_FIRST_REFUSAL + (int)(count_refusal() % REFUSAL_CODE_COUNT);
    int place = code % TUNED_KEPT_REFUSALS;
    refusals[place].code = TUNED_OK;

    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(refusals[place].text, TUNED_REFUSAL_BYTES, format, arguments);
    va_end(arguments);
    refusals[place].code = code;
    return code;
}

const char *tuned_status_text(int status) {
    if (status >= TUNED_FIRST_REFUSAL && refusals[status % TUNED_KEPT_REFUSALS].code == status)
        return refusals[status % TUNED_KEPT_REFUSALS].text;
    if (status >= TUNED_FIRST_REFUSAL && (unsigned)(status - TUNED_FIRST_REFUSAL) < refusal_count)
        return "the sizes were refused, too long ago for the reason to be known";

    switch (status) {
    case TUNED_OK: return "success";
    case TUNED_INDEX_OUT_OF_RANGE: return "an index in an input, or one computed from it, is out of range";
    case TUNED_NULL_ARGUMENT: return "the session, an input, a shape or an array of them is a null pointer";
    case TUNED_NO_SUCH_VARIANT: return "the library has no such variant";
    case TUNED_FORKED: return "the session was created before a fork, which its threads do not survive";
    case TUNED_NO_SHAPES: return "the model has open sizes, and the session's shapes have not been set";
    case TUNED_STOPPED: return "the run was stopped";
    case TUNED_DYNAMIC_OUTPUT:
        return "an output whose shape depends on data stays in the session, so its entry in `outputs` must be null";
    default: return "unknown error code";
    }
}
