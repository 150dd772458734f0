#include "onnx/format/catalog.h"

#include "onnx/format/file.h"

#include <string.h>

/* ONNX Runtime's optimiser writes LayerNormalization into files of any opset, with the meaning that it got in
 * 17. It is therefore not listed. */
// NOLINTBEGIN(bugprone-suspicious-missing-comma): a long list takes several lines
static const char *const INTRODUCED[ONNX_NEWEST_OPSET + 1] = {
    [7] = "Acos Asin Atan Cos Multinomial Sin Tan",
    [8] = "Expand Scan",
    [9] = "Acosh Asinh Atanh Compress ConstantOfShape Cosh Erf EyeLike IsNaN MaxUnpool "
          "MeanVarianceNormalization NonZero OneHot Scatter Shrink Sign Sinh TfIdfVectorizer Where",
    [10] = "ConvInteger DequantizeLinear IsInf MatMulInteger Mod NonMaxSuppression QLinearConv QLinearMatMul "
           "QuantizeLinear Resize ReverseSequence RoiAlign StringNormalizer ThresholdedRelu",
    [11] = "BitShift ConcatFromSequence CumSum Det DynamicQuantizeLinear GatherElements GatherND Range Round "
           "ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase "
           "SequenceInsert SequenceLength SplitToSequence Unique",
    [12] = "Celu Einsum GreaterOrEqual LessOrEqual NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
    [14] = "HardSwish Trilu",
    [15] = "Bernoulli CastLike Optional OptionalGetElement OptionalHasElement",
    [16] = "GridSample",
    [17] = "BlackmanWindow DFT HammingWindow HannWindow MelWeightMatrix STFT SequenceMap",
    [18] = "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im GroupNormalization Mish",
    [19] = "DeformConv",
    [20] = "AffineGrid Gelu ImageDecoder RegexFullMatch StringConcat StringSplit",
    [23] = "Attention RMSNormalization RotaryEmbedding",
    [24] = "Swish TensorScatter",
    [26] = "BitCast CumProd",
    [27] = "CausalConvWithState LinearAttention",
    [28] = "SwiGLU",
    [29] = "DequantizePacked Expm1 GeGLU GroupedMatMul Log1p LogCumSumExp Pack Unpack",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

static const struct {
    const char *reason, *names;
} LEFT_OUT[] = {
    {"strings are out of scope", "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer"},
    {"decoding images is out of scope", "ImageDecoder"},
    {"packed weights load as int4, int2 or MatMulNBits", "DequantizePacked Pack Unpack"},
};

static const struct {
    const char *domain, *reason;
} DOMAINS[] = {
    {"ai.onnx.preview.training", "training is out of scope"},
    {"ai.onnx.training", "training is out of scope"},
    {"ai.onnx.ml", "classical machine learning is out of scope"},
    {"com.microsoft", "one of ONNX Runtime's own that is not supported"},
    {"com.microsoft.nchwc", "tied to one machine; save the model at ONNX Runtime's extended level"},
};

static bool has_word(const char *words, const char *word) {
    size_t wanted = strlen(word);
    while (words && *words) {
        size_t length = strcspn(words, " ");
        if (length == wanted && memcmp(words, word, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

int catalog_first_opset(const char *name) {
    for (int opset = 1; opset <= ONNX_NEWEST_OPSET; opset++)
        if (has_word(INTRODUCED[opset], name))
            return opset;
    return 1;
}

const char *catalog_reason(const char *domain, const char *name) {
    for (size_t i = 0; onnx_domain_is_standard(domain) && i < G_N_ELEMENTS(LEFT_OUT); i++)
        if (has_word(LEFT_OUT[i].names, name))
            return LEFT_OUT[i].reason;
    for (size_t i = 0; i < G_N_ELEMENTS(DOMAINS); i++)
        if (g_str_equal(domain, DOMAINS[i].domain))
            return DOMAINS[i].reason;
    return NULL;
}
