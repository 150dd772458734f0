"""ONNX files, from their tasks to their outputs."""

import json

import onnx
import pytest

from network import Network, classifier


def keys(cli, model, *options):
    return [task["key"] for task in cli.json("tuned", "tasks", model, *options)]


def test_untuned_network_is_right(cli, net):
    assert cli.apply("net.onnx") == {"default"}
    assert not (cli.folder / "tuned.db").exists()
    cli.check(net.inputs, net.outputs)


@pytest.mark.parametrize("program", ["tuned", "tuned-runner"])
def test_tuned_network_runs_and_is_timed(cli, tuned_net, program):
    assert cli.failures() == []
    assert cli.apply("net.onnx", "--require-tuned") == {"exact"}
    cli.check(tuned_net.inputs, tuned_net.outputs, program=program)
    assert cli.json(program, "bench", "model.so")["median_ms"] > 0


def test_new_weights_need_no_tuning(cli, tuned_net):
    retrained = classifier(image_size=23, channels=19, seed=2)
    retrained.save(cli.folder / "retrained.onnx")
    assert cli.apply("retrained.onnx", "--require-tuned") == {"exact"}
    cli.check(retrained.inputs, retrained.outputs)


def test_new_sizes_at_the_same_path_are_not_tuned(cli, tuned_net):
    wider = classifier(image_size=23, channels=21)
    wider.save(cli.folder / "net.onnx")
    cli.refuses("apply-best", "net.onnx", "-o", "model.so", "--require-tuned", saying=["tuned"])
    assert "exact" not in cli.apply("net.onnx")
    cli.check(wider.inputs, wider.outputs)


def test_every_task_reads_back_from_its_text(cli, net):
    for number, key in enumerate(keys(cli, "net.onnx")):
        (cli.folder / "task.te").write_text(cli.call("tuned", "tasks", "net.onnx", "--show", number).stdout)
        assert keys(cli, "task.te") == [key]


def test_task_tuned_from_its_text_serves_the_model(cli, net):
    (cli.folder / "task.te").write_text(cli.call("tuned", "tasks", "net.onnx", "--show", 1).stdout)
    cli.tune("task.te", 4)
    assert "exact" in cli.apply("net.onnx")
    cli.check(net.inputs, net.outputs)


def test_equal_layers_are_one_task_with_a_weight(cli):
    net = Network()
    x = net.input("x", [1, 24])
    for _ in range(3):
        x = net.relu(net.dense(x, 24))
    net.output(x, "y")
    net.save(cli.folder / "net.onnx")
    assert [task["weight"] for task in cli.json("tuned", "tasks", "net.onnx")] == [3]
    cli.tune("net.onnx", 4)
    cli.apply("net.onnx", "--require-tuned")
    cli.check(net.inputs, net.outputs)


def test_shape_dim_and_config_bind_alike(cli):
    net = Network()
    x = net.input("x", [2, 3, 7, 11], declared=["batch", 3, 7, "width"])
    net.output(net.softmax(net.global_average(net.conv(x, 5, 3))), "y")
    net.save(cli.folder / "net.onnx")
    (cli.folder / "config.json").write_text(json.dumps({"shape": ["x=2x3x7x11"]}))
    dims = ["--dim", "batch=2", "--dim", "width=11"]
    assert keys(cli, "net.onnx", "--shape", "x=2x3x7x11") == keys(cli, "net.onnx", *dims)
    cli.tune("net.onnx", 8, *dims)
    cli.apply("net.onnx", "--config", "config.json", "--require-tuned")
    cli.check(net.inputs, net.outputs)


def test_output_cuts_the_graph_and_const_fixes_an_input(cli):
    net = Network()
    x, y = net.input("x", [1, 4, 5, 6]), net.input("y", [1, 4, 5, 6])
    inner = net.conv(net.add(x, y), 7, 3)
    net.output(net.relu(inner), "z")
    net.save(cli.folder / "net.onnx")
    cli.apply("net.onnx", "--output", inner, *cli.bind("--const", {y: net.inputs[y]}))
    cli.check({x: net.inputs[x]}, {inner: net.values[inner]})


def test_model_with_nothing_to_tune(cli):
    net = Network()
    net.output(net.relu(net.input("x", [0, 3])), "y")
    net.save(cli.folder / "net.onnx")
    cli.tune("net.onnx", 10)
    assert cli.query("SELECT * FROM trials") == []
    assert cli.apply("net.onnx", "--require-tuned") == set()
    cli.check(net.inputs, net.outputs)


def test_run_reads_onnx_tensor_files(cli, net):
    cli.apply("net.onnx")
    cli.check(net.inputs, net.outputs)
    onnx.save_tensor(onnx.numpy_helper.from_array(net.inputs["image"]), str(cli.folder / "image.pb"))
    cli.call("tuned", "run", "model.so", "--input", "image=image.pb", "--output-dir", "again")
    assert (cli.folder / "again/logits.npy").read_bytes() == (cli.folder / "outputs/logits.npy").read_bytes()
