"""Functions, branches, the order of nodes, refusals, limits, and `tuned info`."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper

from graphs import X, branch, computes, function, is_refused, node, refer, save, value, weight, with_field
from programs import EXAMPLES

FUNCTION_DEFAULT, FUNCTION_OVERLOAD, NODE_OVERLOAD = 11, 13, 8


def leaky(x, alpha):
    return np.where(x < 0, alpha * x, x)


def test_attributes_pass_through_nested_functions(cli):
    inner = function("b = Inner a", node("b = LeakyRelu a", refer("alpha", "slope")))
    with_field(inner, FUNCTION_DEFAULT, helper.make_attribute("slope", 0.25).SerializeToString())
    outer = function("b = Outer a", node("b = local.Inner a", refer("slope", "outer_slope")))
    bare = function("b = Bare a", node("b = LeakyRelu a", refer("alpha", "slope")))
    calls = node("p = local.Outer x", outer_slope=0.5), node("q = local.Outer x"), node("r = local.Bare x")
    model = save(cli, *calls, outputs="pqr", functions=[outer, inner, bare])
    computes(cli, model, {"p": leaky(X, 0.5), "q": leaky(X, 0.25), "r": leaky(X, 0.01)})


def test_calls_share_constants_and_may_omit_inputs_and_outputs(cli):
    clip = function(
        "b same unused = Limit a low high",
        node("two = Constant", value=weight("", 2)),
        node("c = Mul a two"),
        node("b = Clip c low high"),
        node("same = Identity a"),
        node("unused = NonZero a"),
    )
    calls = node("p = local.Limit x _ one"), node("q r = local.Limit x one")
    model = save(cli, *calls, outputs="pqr", weights=[weight("one", 1)], functions=[clip])
    computes(cli, model, {"p": np.minimum(2 * X, 1), "q": np.maximum(2 * X, 1), "r": X})


def test_overloads_have_their_own_bodies_and_opsets(cli):
    old = with_field(function("b = F a", node("b = Softmax a", axis=0), opset=11), FUNCTION_OVERLOAD, b"old")
    new = function("b = F a", node("b = Softmax a", axis=0))
    calls = with_field(node("p = local.F x"), NODE_OVERLOAD, b"old"), node("q = local.F x")
    e = np.exp(X)
    computes(
        cli, save(cli, *calls, outputs="pq", functions=[old, new]), {"p": e / e.sum(), "q": e / e.sum(0)}
    )


def test_a_function_chooses_a_branch_by_its_attribute(cli):
    choose = function(
        "b = Choose a",
        node("flag = Constant", refer("value_int", "leaks", onnx.AttributeProto.INT)),
        node("c = Cast flag", to=onnx.TensorProto.BOOL),
        node(
            "b = If c",
            then_branch=branch("b", node("b = LeakyRelu a", refer("alpha", "slope"))),
            else_branch=branch("t", node("t = Neg a")),
        ),
    )
    calls = node("p = local.Choose x", leaks=1, slope=0.5), node("q = local.Choose x", leaks=0)
    computes(cli, save(cli, *calls, outputs="pq", functions=[choose]), {"p": leaky(X, 0.5), "q": -X})


def test_a_branch_keeps_its_constants_when_open_sizes_build_the_graph_again(cli):
    """Each constant has a factor of its own in the result, so no two can change places unnoticed."""
    steps, expected = [node("t0 = Relu x")], np.maximum(X, 0)
    for i in range(8):
        steps += [node(f"c{i} = Constant", value=weight("", [i, -i, 1])), node(f"d{i} = Sub c{i} t{i}")]
        steps += [node(f"t{i + 1} = Mul d{i} half")]
        expected = (np.float32([i, -i, 1]) - expected) * 0.5
    choice = node("y = If yes", then_branch=branch("t8", *steps), else_branch=branch("x"))
    weights = [weight("yes", True, bool), weight("half", 0.5)]
    computes(cli, save(cli, choice, inputs=[value("x", ["n", 3])], weights=weights), {"y": expected})


def test_nodes_come_in_any_order(cli):
    choice = node(
        "y = If yes",
        then_branch=branch("t", node("t = Add b a")),
        else_branch=branch("t", node("t = Frob a")),
    )
    model = save(
        cli,
        choice,
        node("b = Neg a"),
        node("a = Relu x"),
        node("z = Sub y b"),
        outputs="z",
        weights=[weight("yes", True, bool)],
    )
    computes(cli, model, {"z": np.maximum(X, 0)})
    assert cli.json("tuned", "info", model)["obstacles"] == []


def test_broken_structures_are_refused(cli):
    is_refused(cli, save(cli, node("y = Add x z"), node("z = Neg y")), "depends on itself")
    is_refused(cli, save(cli, node("y = Relu x"), node("y = Neg x")), 'two nodes give the tensor "y"')
    ping, pong = (
        function("b = Ping a", node("b = local.Pong a")),
        function("b = Pong a", node("b = local.Ping a")),
    )
    is_refused(cli, save(cli, node("y = local.Ping x"), functions=[ping, pong]), '"Ping" calls itself')
    is_refused(cli, save(cli, node("y = local.Ping x"), functions=[ping, ping]), "defined twice")
    is_refused(cli, save(cli, node("y = local.Ping x x"), functions=[ping]), "it has 2 inputs")
    is_refused(cli, save(cli, node("y = Elu x", refer("alpha", "a"))), "is in no function")
    hidden = function("b = F a", node("b = Relu x"))
    is_refused(
        cli, save(cli, node("y = local.F x"), functions=[hidden]), 'node "y/b"', 'gives the tensor "x"'
    )


def test_opsets_are_checked(cli):
    is_refused(cli, save(cli, node("y = Gelu x")), "Gelu came with opset 20, and the model has opset 17")
    is_refused(cli, save(cli, node("y = Relu x"), opset=1000), "opset 1000 is newer than")


@pytest.mark.parametrize(
    ("operator", "category"),
    [
        ("StringConcat", "strings"),
        ("ai.onnx.preview.training.Adam", "training"),
        ("DequantizePacked", "packed weights load as"),
    ],
)
def test_out_of_scope_operators_are_refused_by_category(cli, operator, category):
    is_refused(cli, save(cli, node(f"y = {operator} x")), f"{operator} ({category}")


@pytest.mark.parametrize(("code", "saying"), [(8, "strings are out"), (17, "8 bits are out"), (22, "int4")])
def test_out_of_scope_types_are_refused_by_category(cli, code, saying):
    is_refused(cli, save(cli, node("y = Identity x"), inputs=[value("x", [2], code)]), 'input "x"', saying)


def test_a_graph_starts_at_a_tensor_inside_it(cli):
    nodes = "a = local.Unknown x", "b = Abs z", "c = Concat b b", "d = Add a c", "y = Mul d k"
    inputs = [value("x", [2, 3]), value("z", ["rows", 3]), value("k", [1])]
    made = [node(line, **({"axis": 0} if "Concat" in line else {})) for line in nodes]
    model = save(cli, *made, inputs=inputs, value_info=[value("a", [2, 3])])
    options = "--input", "a", "--input", "c", "--const", "k=-2.5"
    computes(cli, model, {"y": -5 * X}, *options, inputs={"a": X, "c": X})
    cli.call("tuned", "verify", "model.so", model, *options[4:])
    is_refused(cli, model, "--input e: cannot tell its type", options=["--input", "e"])


def test_a_number_must_fit_the_type_of_its_constant(cli):
    model = save(cli, node("y = Neg x"), inputs=[value("x", [], onnx.TensorProto.INT8)])
    cli.call("tuned", "tasks", model, "--const", "x=-128")
    for number in "128", "1.5", "true":
        is_refused(cli, model, f"{number} is no value of the type i8", options=["--const", f"x={number}"])


def test_info_groups_obstacles_that_differ_only_in_names_and_numbers(cli):
    nodes = [node(f"t{n} = Softmax x", axis=n) for n in range(5, 50)]
    model = save(cli, *nodes, outputs=[made.output[0] for made in nodes])
    [obstacle] = cli.json("tuned", "info", model)["obstacles"]
    assert obstacle["count"] == 45


def test_a_shape_error_names_only_the_bindings_that_led_there(cli):
    inputs = [value("x", ["n", 3]), value("z", [None]), value("other", ["m"])]
    nodes = "s = Shape z", "zeros = ConstantOfShape s", "y = Add x zeros"
    model = save(cli, *map(node, nodes), inputs=inputs)
    done = cli.call("tuned", "tasks", model, "--dim", "n=2", "--dim", "m=9", "--shape", "z=4", status=1)
    assert 'node "y" (Add of f32[2, 3], f32[4])' in done.stderr
    assert "; with --dim n=2, --shape z=4\n" in done.stderr


def test_expansion_and_nesting_are_limited(cli):
    def tower(levels, *lines):
        steps = [
            function(f"b = F{i} a", *(node(line.format(i + 1)) for line in lines)) for i in range(levels)
        ]
        last = function(f"b = F{levels} a", node("b = Identity a"))
        return save(cli, node("y = local.F0 x"), functions=[*steps, last])

    is_refused(cli, tower(40, "t = local.F{} a", "b = local.F{} t"), "more than the limit of 250000 nodes")
    is_refused(cli, tower(64, "b = local.F{} a"), "nested more than the limit of 64")
    cli.call("tuned", "tasks", tower(63, "b = local.F{} a"))
    inner = node("y = Relu x")
    for _ in range(17):
        inner = node("y = If yes", then_branch=branch("y", inner), else_branch=branch("x"))
    is_refused(cli, save(cli, inner, weights=[weight("yes", True, bool)]), "nested more than 16 deep")


def test_constant_folding_is_limited(cli):
    """Folding all of this would take 16 GiB."""
    nodes = [node("t0 = ConstantOfShape shape")]
    nodes += [node(f"t{i + 1} = Mul t{i} two") for i in range(1024)]
    weights = [weight("shape", [1 << 22], np.int64), weight("two", 2)]
    model = save(cli, *nodes, inputs=[], outputs=["t1024"], weights=weights)
    with cli.start("tuned", "tasks", model) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert usage.ru_maxrss < 2 << 20  # KiB


def test_info_describes_a_model(cli):
    inputs = [value("x", ["batch", 3]), value("w", [3, 5])]
    nodes = node("t = MatMul x w"), node("y = Relu t")
    model = save(
        cli, *nodes, inputs=inputs, outputs=[value("y", ["batch", 5])], weights=[weight("w", np.ones((3, 5)))]
    )
    info = cli.json("tuned", "info", model)
    assert info["inputs"] == [{"name": "x", "type": "f32", "shape": ["batch", 3], "assumed_shape": [1, 3]}]
    assert info["outputs"][0]["shape"] == ["batch", 5]
    assert info["sizes"] == [{"name": "batch", "min": 0, "max": None}]
    assert (info["conditions"], info["obstacles"]) == ([], [])
    info = cli.json("tuned", "info", model, "--dim", "batch=1..8", "--typical", "batch=3")
    assert (info["sizes"][0]["max"], info["typical"]) == (8, [{"sizes": {"batch": 3}, "share": 1}])
    info = cli.json("tuned", "info", model, "--dim", "batch=2")
    assert info["outputs"] == [{"name": "y", "type": "f32", "shape": [2, 5]}]
    assert (info["opset"], info["producer"], info["operators"]) == (17, "test", {"MatMul": 1, "Relu": 1})
    assert (info["weight_bytes"], info["flops"], info["obstacles"]) == (60, 2 * 5 * (2 * 3 + 1), [])
    assert cli.json("tuned", "info", model, "--variant", "batch=2", "--variant", "batch=4") == info
    text = cli.call("tuned", "info", model).stdout
    assert "x: f32[batch, 3]" in text
    assert "batch: any" in text


def test_info_lists_everything_in_the_way(cli):
    inputs = [
        value("x", ["n", 3]),
        value("text", [1], onnx.TensorProto.STRING),
        value("flag", [], onnx.TensorProto.BOOL),
    ]
    nodes = [
        node("a = local.F x"),
        node(
            "b = If flag",
            then_branch=branch("t", node("t = Twiddle x")),
            else_branch=branch("t", node("t = Frob x")),
        ),
        node("c = Relu x", slope=1),
        node("c2 = Relu x", slope=2),
        node("d = Softmax x", axis=7),
        node("e = Repeat x", body=branch("t", node("t = Wiggle x"))),
        node("f = Neg a"),
    ]
    outputs = ["b", "c", "c2", "d", "e", "f"]
    model = save(
        cli, *nodes, inputs=inputs, outputs=outputs, functions=[function("b = F a", node("b = Frob a"))]
    )
    info = cli.json("tuned", "info", model)
    assert sorted(info["unsupported"]) == ["Frob", "Repeat", "Twiddle", "Wiggle"]
    assert (info["operators"]["Frob"], info["flops"], info["unchecked_nodes"]) == (2, None, 1)
    text = cli.call("tuned", "info", model).stdout
    for saying in [
        'input "text"',
        "--define Frob=FILE.te",
        "axis 7",
        '"slope"',
        "(2 nodes)",
    ]:
        assert saying in text
    cli.refuses("tuned", "info", "missing.onnx", saying=["cannot read"])


def test_info_describes_tensor_expressions(cli, matmul):
    info = cli.json("tuned", "info", matmul)
    assert (info["format"], info["flops"], info["obstacles"]) == ("te", 2 * 48 * 80 * 96, [])
    assert info["outputs"] == [{"name": "c", "type": "f32", "shape": [48, 80]}]


def test_the_manual_lists_the_operators(cli):
    table = cli.call("tuned", "info", "--operators").stdout
    assert " Conv, " in table
    assert f"\n\n{table}\n" in (EXAMPLES.parent / "docs/operators.md").read_text(), (
        "run scripts/operator-table"
    )
