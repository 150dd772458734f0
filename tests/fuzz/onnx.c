/* An ONNX file, through model_info_read, which goes furthest, and through all passes to tasks. The
 * model is never run, and loading must end even if its loops do not. */
#include "onnx/model_info.h"
#include "tests/fuzz/fuzz.h"
#include "tests/graph/onnx_text.h"

/* Every seed in text starts with these. */
static const char DATA[] =
    "input x 4x3; floats half - 0.5; bools yes - 1; ints n - 3; ints k 1 2; ints first 1 0;";

static const char *const TEXTS[] = {
    /* Branches and loops. */
    "graph t; u = Concat x x axis=0; output u; end; graph e; output x; end; y = If yes then_branch=@t else_branch=@e; given yes",
    "graph b i c v; w = Add v x; output c w v; end; z,y = Loop n yes x body=@b; given n",
    ("graph b i c v; graph t; u = Concat v x axis=0; output u; end; graph e; output v; end; d = Less i n;"
     "w = If d then_branch=@t else_branch=@e; output d w; end; y = Loop _ yes x body=@b"),
    "graph inner j d v; w = Mul v half; output d w; end; graph b i c p; q = Loop i c p body=@inner; output c q; end; y = Loop n yes x body=@b",
    "graph b s v; t = Add s v; output t t; end; weight a 4; z,y = Scan a x body=@b num_scan_inputs=1 scan_input_axes=[1] scan_output_directions=[1]",
    "input s Nx1x2; weight w 2x4x2; weight r 2x4x1; y = LSTM s w r hidden_size=1 direction=bidirectional",
    "input s Nx1x2; weight w 1x3x2; weight r 1x3x1; z,y = GRU s w r hidden_size=1 linear_before_reset=1",

    /* Loops that never end, though all that they read is constant. */
    "graph b i c v; w = Add v half; output c w; end; y = Loop _ yes half body=@b",
    "graph b i c v; w = Concat v v axis=0; output c w; end; y = Loop _ _ k body=@b",

    /* Sequences and optionals. */
    "s = SplitToSequence x axis=1; e = SequenceErase s; y = SequenceAt e n; given n",
    ("e = SequenceEmpty dtype=1; graph b i c v; w = SequenceInsert v x; output c w; end; s = Loop n yes e body=@b;"
     "y = ConcatFromSequence s axis=0 new_axis=1; given n"),
    ("graph t; p = Optional x; output p; end; graph e; q = Optional; output q; end; o = If yes then_branch=@t else_branch=@e;"
     "y = OptionalGetElement o; given yes"),

    /* Sizes and operands that data decides. */
    "g = Greater x half; p = NonZero g; i = Transpose p; v = GatherND x i; u = Softmax v; y = ScatterND x i u",
    "bools m 4 1,0,1,1; c = Compress x m axis=0; u,i,j,y = Unique c axis=0; given m",
    "input boxes 1xNx4; input scores 1x2xN; y = NonMaxSuppression boxes scores k half",
    "v,i = TopK x k; u = ScatterElements x i v axis=1 reduction=add; y = CumSum u n; given k n",
    "ints p 4 0,1,1,0; s = Slice x first k; t = Pad s p mode=edge; y = Tile t r; ints r 2 2,1; given k p r",
    "ints one - 1; ints s 2 2,-1; r = Range one n one; e = Expand r k; y = Reshape e s; given n k s",
    "input s 1xNx1; y = DFT s n onesided=1; given n",

    /* ONNX Runtime's operators. */
    "weight g 3; a = com.microsoft.BiasGelu x g; b = com.microsoft.SkipLayerNormalization a x g g; y = com.microsoft.FusedMatMul b x transB=1",
    "input s 1xNx2; weight w 2x6; weight b 6; y = com.microsoft.Attention s w b num_heads=2 unidirectional=1",
    "input s 1xNx2; weight t 4x1; r = com.microsoft.RotaryEmbedding s first t t; y = com.microsoft.MultiHeadAttention r s s num_heads=1",
    "weight w 3x2; q = com.microsoft.QuantizeLinear w half; y = com.microsoft.DynamicQuantizeMatMul x q half",
};

bool fuzz_read(Arena *arena, const char *data, size_t size, Error *err) {
    const char *path = fuzz_file(arena, "model.onnx", data, size);
    ModelInfo info;
    if (model_info_read(arena, path, &(Bindings){0}, &info, err) != TN_OK)
        return false;
    g_autoptr(Model) model = NULL;
    bool loads = model_load(path, NULL, &model, err) == TN_OK;
    if (loads != (info.obstacle_count == 0))
        g_error("model_info_read and model_load disagree: %s",
                loads ? info.obstacles[0].message : err->message);
    return true;
}

void fuzz_seeds(GPtrArray *seeds) {
    fuzz_add_files(seeds, "tests/cases/*/model.onnx");

    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++) {
        g_autofree char *text = g_strconcat(DATA, TEXTS[i], "; output y", NULL);
        g_ptr_array_add(seeds, onnx_text_bytes(text));
    }
}
