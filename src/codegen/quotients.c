/* An f32 quotient by a known divisor, correctly rounded, in fewer cycles than a division takes.
 *
 * With 1 / c as two floats, x * high + x * low is within 2^-46 of the quotient before its one rounding. A
 * quotient that is not exact lies at least 2^-25 / C from any tie, where C is the odd part of c's
 * significand. So for a divisor of few bits, such as 6, 255 or a mean's count, both round to the same float.
 * The exception is a quotient below 2^-105, for which x * low underflows: it may be off in the last place. */
#include "codegen/emitter.h"

#include <math.h>

enum {
    MAX_DIVISOR_BITS = 20,
    MAX_DIVISOR_EXPONENT = 40, /* so that both parts of the reciprocal are normal */
};

LLVMValueRef emit_quotient(const Emitter *emitter, LLVMValueRef x, double divisor) {
    int exponent = 0, lanes = value_lanes(x);
    double fraction = frexp(divisor, &exponent), digits = ldexp(fraction, MAX_DIVISOR_BITS);
    if (!isfinite(divisor) || divisor == 0 || ABS(exponent) > MAX_DIVISOR_EXPONENT || digits != trunc(digits))
        return NULL;

    /* Rounded toward zero, so that both products have one sign, and infinities and zeros keep theirs. */
    float high = (float)(1 / divisor);
    if (fabs(high * divisor) > 1)
        high = nextafterf(high, 0);
    LLVMValueRef factor = emit_constant(emitter, DTYPE_F32, lanes, (Scalar){.real = high});
    if (fabs(fraction) == 0.5)
        return emit_operation(emitter, TE_MUL, DTYPE_F32, x, factor);
    if (!emitter->dialect.has_fused_multiply_add)
        return NULL;

    Scalar low = {.real = (float)((1 - high * divisor) / divisor)};
    LLVMValueRef rest =
        emit_operation(emitter, TE_MUL, DTYPE_F32, x, emit_constant(emitter, DTYPE_F32, lanes, low));
    return emit_multiply_add(emitter, DTYPE_F32, x, factor, rest);
}
