"""--define, --call and --link, and the examples that the manual shows for them."""

import shutil
import sys

import numpy as np
import pytest
from onnx import TensorProto, load, numpy_helper

from graphs import X, computes, is_refused, node, save, value, weight
from programs import EXAMPLES
from tensor_tuned import Error, Session

SQUAREPLUS = "--define", "com.example.Squareplus=squareplus.te"
DRIVER = "--call", "conv2d_bias_relu_maxpool2d=driver_run", "--link", "driver.c"


def example_results(cli, x):
    w = {t.name: numpy_helper.to_array(t) for t in load(cli.folder / "model.onnx").graph.initializer}
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    sums = np.einsum("nchwij,ocij->nohw", windows, w["w1"]) + w["b1"][:, None, None]
    pooled = np.maximum(sums, 0).reshape(-1, 8, 8, 2, 8, 2).max((3, 5))
    mixed = np.einsum("nchw,oc->nohw", pooled, w["w2"][..., 0, 0])
    return (mixed + np.sqrt(mixed * mixed + 4)) / 2


def test_the_examples(cli):
    shutil.copytree(EXAMPLES / "own_operators", cli.folder, dirs_exist_ok=True)
    cli.call(sys.executable, "make_model.py")
    is_refused(cli, "model.onnx", "--define com.example.Squareplus=FILE.te")
    tasks = cli.json("tuned", "tasks", "model.onnx", *SQUAREPLUS, *DRIVER[:2])
    assert [task["name"].startswith("conv2d_squareplus") for task in tasks] == [True]

    cli.apply("model.onnx", *SQUAREPLUS, *DRIVER)
    x = np.random.default_rng(0).standard_normal((3, 3, 16, 16), np.float32)
    cli.check({"x": x}, {"y": example_results(cli, x)})
    cli.call("tuned", "verify", "model.so", "model.onnx", *SQUAREPLUS, "--dim", "batch=2")
    profile = cli.json("tuned", "bench", "model.so", "--profile", "--dim", "batch=1")
    assert "driver_run" in [kernel["task"] for kernel in profile["kernels"]]


def test_a_definition_takes_sizes_attributes_and_leading_dimensions(cli):
    (cli.folder / "f.te").write_text("""\
size step
input x: f32[n]
input shift: f32[]
input scale: f32[]
const signs: f32[2] = [1, -1]
output sparse[i:(n + step - 1) / step] = x[i * step] * scale[] + shift[]
output total[j:2] = sum(k:n) x[k] * signs[j]
""")
    own = node("p q = local.F x rows", step=2, scale=3)
    model = save(cli, own, outputs="pq", inputs=[value("x", ["m", "k"])], weights=[weight("rows", [10])])
    expected = {"p": X[:, ::2] * 3 + 10, "q": X.sum(1)[:, None] * [1, -1]}
    computes(cli, model, expected, "--define", "local.F=f.te")


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("input x: i64[]\noutput y[] = x[]", "`x` is i64[], and gets f32[2, 3]"),
        ("input x: f32[4]\noutput y[] = x[0]", "`x` must end in the shape [4]"),
        ("input x: f32[n]\noutput y[] = x[5]", "it would read outside a tensor"),
        ("input x: f32[]\ninput b: f32[]\noutput y[] = x[] + b[]", "nor an input for `b`"),
        ("size k\ninput x: f32[]\noutput y[i:k] = x[]", "to the size `k`"),
    ],
)
def test_a_definition_that_does_not_fit_is_refused(cli, text, saying):
    (cli.folder / "f.te").write_text(text)
    is_refused(cli, save(cli, node("y = local.F x")), saying, options=["--define", "local.F=f.te"])


def test_a_function_gets_a_node_that_nothing_defines(cli):
    (cli.folder / "count.c").write_text(r"""
#include "model.h"
#include <string.h>
int count_above(const tuned_node nodes[], int count) {
    const tuned_tensor *x = &nodes->inputs[0];
    const float *values = x->data, limit = nodes->attributes[0].floats[0];
    int64_t *counts = nodes->outputs[0].data;
    if (count != 1 || nodes->inputs[1].data || strcmp(nodes->attributes[1].text, "*/\"\n") || values[0] > 99)
        return 7;
    for (int64_t row = 0; row < x->shape[0]; row++) {
        counts[row] = 0;
        for (int64_t k = 0; k < x->shape[1]; k++)
            counts[row] += *values++ > limit;
    }
    return 0;
}
""")
    nodes = node("c = local.Count x _", limit=0.25, note='*/"\n'), node("y = Neg c")
    noted = [value("c", ["rows"], TensorProto.INT64)]
    model = save(cli, *nodes, inputs=[value("x", ["rows", 3])], value_info=noted)
    cli.apply(model, "--call", "local.Count=count_above", "--link", "count.c", "--threads", 2)
    with Session(cli.folder / "model.so") as session:
        assert session.run(None, {"x": X})[0].tolist() == [-1, -3]
        with pytest.raises(Error, match="the function count_above returned 7"):
            session.run(None, {"x": X + 1000})


def test_names_that_fit_nothing_are_refused(cli):
    model = save(cli, node("y = Relu x"))
    is_refused(cli, model, '"Rleu", which the model does not use', options=["--call", "Rleu=f"])
    is_refused(cli, model, "matches no whole nodes", options=["--call", "dense_bias=f"])
    cli.refuses("tuned", "tasks", model, "--call", "Relu=f();", saying=["name of a C function"], status=2)


def test_a_match_whose_inner_value_is_read_elsewhere_stays_compiled(cli):
    shutil.copytree(EXAMPLES / "own_operators", cli.folder, dirs_exist_ok=True)
    cli.call(sys.executable, "make_model.py")
    options = *DRIVER[:2], "--output", "pooled", "--output", "positive"
    is_refused(cli, "model.onnx", "matches no whole nodes", options=options)
