"""Looking inside a library and a graph: --profile, verify and --graph."""

import json

import numpy as np
import onnx
import pytest


def nodes_of(net, operator):
    return [node for node in net.graph.node if node.op_type == operator]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_profile_names_every_kernel(cli, net, threads):
    tasks = cli.json("tuned", "tasks", "net.onnx")
    cli.apply("net.onnx", "--name", "other")
    cli.call("strip", "model.so")
    report = cli.json("tuned-runner", "bench", "model.so", "--profile", "--runs", 3, "--threads", threads)
    kernels = report["kernels"]
    assert sorted(k["key"] for k in kernels) == sorted(t["key"] for t in tasks for _ in range(t["weight"]))
    assert all(k["ms"] > 0 and k["gflops"] == pytest.approx(k["flops"] / k["ms"] / 1e6) for k in kernels)
    assert all(
        tasks[k["number"]]["key"] == k["key"] and k["nodes"] in tasks[k["number"]]["nodes"] for k in kernels
    )
    convolutions = [k for k in kernels if k["operator"] == "Conv"]
    for kernel, node in zip(convolutions, nodes_of(net, "Conv"), strict=True):
        assert node.name in kernel["nodes"].split(", ")
    [total] = [row for row in report["operators"] if row["operator"] == "Conv"]
    assert total["calls"] == len(convolutions)
    assert total["ms"] == pytest.approx(sum(k["ms"] for k in convolutions))
    assert (
        nodes_of(net, "Gemm")[0].name
        in cli.call("tuned", "bench", "model.so", "--profile", "--runs", 1).stdout
    )


def test_a_profile_cuts_a_long_name_between_characters(cli, net):
    nodes_of(net, "Conv")[0].name = "卷积" * 40
    net.save(cli.folder / "net.onnx")
    cli.apply("net.onnx")
    assert "卷积" * 33 + "卷..." in cli.call("tuned", "bench", "model.so", "--profile", "--runs", 1).stdout


@pytest.mark.parametrize("threads", [1, 16])
def test_a_simulation_accounts_for_every_kernel(cli, net, threads):
    calls = sum(task["weight"] for task in cli.json("tuned", "tasks", "net.onnx"))
    cli.apply("net.onnx", "--threads", threads)
    words = "tuned", "bench", "model.so", "--threads", threads, "--simulate", "--runs", 3
    report = cli.json(*words, "--profile")
    assert (report["threads"], len(report["kernels"])) == (threads, calls)
    assert report["barriers"] >= calls if threads > 1 else report["barriers"] == 0
    assert report["simulated_ms"] == pytest.approx(sum(kernel["ms"] for kernel in report["kernels"]))
    assert 0 < report["busy_share"] <= 1 + 1e-9
    assert cli.call(*words).stdout.startswith(f"simulated on {threads} cores: ")


def test_a_right_library_is_verified(cli, tuned_net):
    cli.apply("net.onnx", "--require-tuned")
    [report] = cli.json("tuned", "verify", "model.so", "net.onnx", *cli.bind("--input", tuned_net.inputs))
    assert report["inner_tensors"] >= 5
    assert [(output["tensor"], output["agrees"]) for output in report["outputs"]] == [("logits", True)]
    done = cli.call("tuned", "verify", "model.so", "net.onnx", "--tolerance", 1e-12, status=1)
    assert "DIFFERS" in done.stdout


@pytest.mark.parametrize("layer", range(5))
def test_the_first_tensor_that_differs_is_named(cli, net, layer):
    cli.apply("net.onnx")
    convolution = nodes_of(net, "Conv")[layer]
    [weights] = [tensor for tensor in net.graph.initializer if tensor.name == convolution.input[1]]
    weights.CopyFrom(onnx.numpy_helper.from_array(1.1 * onnx.numpy_helper.to_array(weights), weights.name))
    net.save(cli.folder / "changed.onnx")
    done = cli.call("tuned", "verify", "model.so", "changed.onnx", "--json", status=1)
    first = json.loads(done.stdout)[0]["first_difference"]
    assert convolution.name in first["nodes"].split(", ")
    assert first["tensor"] == first["nodes"].split(", ")[-1]
    assert f'the first tensor that differs is "{first["tensor"]}"' in done.stderr


def test_verify_takes_the_outputs_from_the_library(cli, net):
    inner = nodes_of(net, "Add")[0].output[0]
    cli.apply("net.onnx", "--output", inner)
    assert cli.call("tuned", "verify", "model.so", "net.onnx").stdout.startswith(f"{inner}: agrees")


def test_verify_on_expressions(cli, matmul):
    constant = cli.bind("--const", {"b": np.ones((96, 80), np.float32)})
    cli.apply(matmul, *constant)
    cli.call("tuned", "verify", "model.so", matmul, *constant)
    cli.refuses("tuned", "verify", "model.so", matmul, saying=["not this model's", "input 1"])
    np.save(cli.folder / "b.npy", np.full((96, 80), np.nan, np.float32))
    assert "should be nan" in cli.call("tuned", "verify", "model.so", matmul, *constant, status=1).stderr


def test_the_graph_is_printed_after_any_pass(cli, net):
    def graph(name):
        return cli.call("tuned", "tasks", "net.onnx", "--graph", name).stdout

    assert "# batch_norm" in graph("import")
    assert graph("scales").count("\n") < graph("import").count("\n")
    assert "pattern conv2d_bias_relu_maxpool2d" in graph("fusion")
    assert all(graph(name).endswith('  # "logits"\n') for name in ("common", "layout", "cleanup", "unshare"))
    cli.refuses(
        "tuned", "tasks", "net.onnx", "--graph", "other", status=2, saying=["one of import, underflow"]
    )


def test_a_users_pattern_is_tuned_and_applied(cli, net):
    table = {
        "patterns": [
            {"name": "separable", "members": ["depthwise_conv2d", "elementwise*", "conv2d", "bias?"]}
        ]
    }
    (cli.folder / "own.json").write_text("\ufeff" + json.dumps(table, indent=1), newline="\r\n")
    tasks = cli.json("tuned", "tasks", "net.onnx", "--patterns", "own.json")
    assert "separable" in [task["name"] for task in tasks]
    cli.tune("net.onnx", len(tasks), "--patterns", "own.json")
    assert cli.apply("net.onnx", "--patterns", "own.json", "--require-tuned") == {"exact"}
    cli.check(net.inputs, net.outputs)
