"""Models, tensors and text files as other tools write them."""

import json
import os
import platform

import numpy as np
import onnx
import pytest

from graphs import X, computes, is_refused, node, save, value, weight


def external(name, shape, location, offset=0):
    tensor = onnx.TensorProto(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    tensor.external_data.add(key="offset", value=str(offset))
    return tensor


def add_external(cli, name, location="m.data", offset=0):
    (cli.folder / name).parent.mkdir(parents=True, exist_ok=True)
    return save(cli, node("y = Add x w"), weights=[external("w", X.shape, location, offset)], name=name)


def test_a_cache_of_linked_blobs_loads_and_reaches_no_further(cli):
    add_external(cli, "blobs/1")
    (cli.folder / "blobs/2").write_bytes(X.tobytes())
    (cli.folder / "private").write_bytes(X.tobytes())
    snapshot = cli.folder / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "m.onnx").symlink_to("../../blobs/1")
    (snapshot / "m.data").symlink_to("../../blobs/2")
    computes(cli, "snapshots/main/m.onnx", {"y": 2 * X})
    (snapshot / "m.data").unlink()
    (snapshot / "m.data").symlink_to("../../private")
    is_refused(cli, "snapshots/main/m.onnx", "outside the model's folder", "cp -L")


def test_weights_lie_beside_the_real_file_at_any_offset(cli):
    add_external(cli, "store/m.onnx", offset=3)
    (cli.folder / "store/m.data").write_bytes(b"pad" + X.tobytes())
    (cli.folder / "link.onnx").symlink_to("store/m.onnx")
    computes(cli, "link.onnx", {"y": 2 * X})


def test_sizes_beyond_32_bits(cli):
    """The files are sparse."""
    offset = 5 << 30
    with (cli.folder / "m.data").open("wb") as file:
        file.seek(offset)
        file.write(X.tobytes())
    computes(cli, add_external(cli, "m.onnx", offset=offset), {"y": 2 * X})
    assert "larger than ONNX's limit" in cli.call("tuned", "info", "m.data", status=1).stderr
    assert "limit" in cli.call("tuned", "info", "m.onnx", "--config", "m.data", status=1).stderr
    (cli.folder / "m.data").unlink()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has a section for large data")
def test_weights_lie_beyond_all_that_code_must_reach(cli):
    """Otherwise 2 GiB of them would not link."""
    cli.apply(save(cli, node("y = Add x w"), weights=[weight("w", X)]))
    symbols = [line.split()[-1] for line in cli.call("nm", "--numeric-sort", "model.so").stdout.splitlines()]
    assert symbols.index("model.weights") > symbols.index("code_for_processor")  # in .bss


def shapes(cli, model, *options):
    return [tensor["shape"] for tensor in cli.json("tuned", "info", model, *options)["inputs"]]


@pytest.mark.parametrize(
    ("label", "length"),
    [
        ("past + 1", 8),
        ("past+past", 14),
        ("2*past - 3", 11),
        ("((past - 1)//2) + 1", 4),
        ("past%4", 3),
        ("past-1", 6),
    ],
)
def test_a_dimension_may_be_an_expression(cli, label, length):
    model = save(cli, node("y = Relu x"), inputs=[value("x", [label]), value("z", ["past"])])
    assert shapes(cli, model, "--dim", "past=7") == [[length], [7]]
    assert shapes(cli, model, "--shape", "z=7") == [[length], [7]]
    assert shapes(cli, model, "--dim", f"{label}=2")[0] == [2]
    assert shapes(cli, model)[1] == ["past"]


@pytest.mark.parametrize(
    "label", ["past//0", "past - 9", "past*9999999999*9999999999", "floor(past/2)", "past-size"]
)
def test_an_expression_without_a_value_stays_open(cli, label):
    model = save(cli, node("y = Relu x"), inputs=[value("x", [label]), value("z", ["past"])])
    assert shapes(cli, model, "--dim", "past=7") == [[label], [7]]


@pytest.mark.parametrize("anything", [-1, None, "?", "-1"])
def test_open_dimensions_are_not_tied_together(cli, anything):
    model = save(cli, node("y = Relu x"), inputs=[value("x", [anything]), value("z", [anything])])
    assert shapes(cli, model, "--shape", "x=2") == [[2], ["z[0]"]]


def test_inputs_without_a_shape_and_stale_notes(cli):
    stale = {"outputs": [value("y", [9], onnx.TensorProto.INT64)], "value_info": [value("t", [1, 1, 1])]}
    model = save(cli, node("t = Neg x"), node("y = Mul t s"), inputs=[value("x"), value("s")], **stale)
    is_refused(cli, model, "has shape unknown")
    inputs = {"x": X, "s": np.float32(3)}
    computes(cli, model, {"y": -3 * X}, "--shape", "x=2x3", "--shape", "s=scalar", inputs=inputs)


def test_empty_tensors_and_outputs_that_alias(cli):
    nodes = "y = Concat x none", "nothing = Relu none", "same = Identity y", "fixed = Identity w"
    model = save(
        cli,
        node(nodes[0], axis=0),
        *map(node, nodes[1:]),
        inputs=[value("x", X.shape), value("none", ["n", 3])],
        outputs=["y", "nothing", "same", "fixed", "w", "x", "none"],
        weights=[weight("w", [4, 5])],
    )
    none, w = np.zeros((0, 3), np.float32), np.array([4, 5])
    expected = {"y": X, "nothing": none, "same": X, "fixed": w, "w": w, "x": X, "none": none}
    computes(cli, model, expected, "--dim", "n=0", inputs={"x": X, "none": none})


@pytest.mark.parametrize("odd", [b"a=b", b"=a,b", b'\xff\xfe "*/\n'])
def test_any_name_passes_through_every_option(cli, odd):
    marks = {role: f"{role}{'#' * len(odd)}" for role in "xcdt"}
    inputs = [value(marks["x"], [None, marks["d"]]), value(marks["c"], [marks["d"]])]
    nodes = node("{t} = Add {x} {c}".format(**marks)), node("y = Frob {t}".format(**marks))
    path = cli.folder / save(cli, *nodes, inputs=inputs)
    data = path.read_bytes()
    for role, mark in marks.items():
        data = data.replace(mark.encode(), odd + role.encode())
    path.write_bytes(data)
    x, c, d, t = (os.fsdecode(odd) + role for role in marks)
    np.save(cli.folder / "c=1.npy", X[0])
    np.save(cli.folder / "x=1.npy", X)
    options = "--shape", f"{x}=2x3", "--dim", f"{d}=3", "--const", f"{c}=c=1.npy", "--output", t
    assert cli.json("tuned", "info", "m.onnx", *options)["obstacles"] == []
    cli.apply("m.onnx", *options)
    cli.call("tuned", "run", "model.so", "--input", f"{x}=x=1.npy", "--output-dir", "out")
    [output] = (cli.folder / "out").iterdir()
    np.testing.assert_array_equal(np.load(output), X + X[0])


def test_npy_files_of_every_order_and_version(cli):
    cli.apply(save(cli, node("y = Neg x")))
    for version in (1, 2, 3):
        for order, dtype in [("C", "<f4"), ("C", ">f4"), ("F", "<f4"), ("F", ">f4")]:
            with (cli.folder / "x.npy").open("wb") as file:
                np.lib.format.write_array(file, X.astype(dtype, order), (version, 0))
            cli.call("tuned", "run", "model.so", "--input", "x=x.npy", "--output-dir", "out")
            np.testing.assert_array_equal(np.load(cli.folder / "out/y.npy"), -X)
    (cli.folder / "x.npy").write_bytes((cli.folder / "x.npy").read_bytes().replace(b"NUMPY\3", b"NUMPY\4"))
    cli.refuses("tuned", "run", "model.so", "--input", "x=x.npy", "--output-dir", "out", saying=["version 4"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_from_windows(cli, encoding):
    program = "# größer\ninput x: f32[2]\nt[i:2] = x[i]\noutput y[i:2] = t[i]\n"
    (cli.folder / "m.te").write_text(program, encoding, newline="\r\n")
    (cli.folder / "c.json").write_text(json.dumps({"output": ["t"]}, indent=1), encoding, newline="\r\n")
    assert cli.json("tuned", "info", "m.te", "--config", "c.json")["outputs"][0]["name"] == "t"


@pytest.mark.parametrize(
    "words",
    [
        ("tuned", "info", "m.onnx", "--config"),
        ("tuned", "info", "m.onnx", "--patterns"),
        ("tuned", "m.onnx", "--search"),
        ("apply-best", "m.onnx", "-o", "m.so", "--target"),
        ("tuned", "quantize", "m.onnx", "out.onnx"),
    ],
    ids=lambda words: words[-1],
)
def test_a_json_error_gives_the_column_and_the_text(cli, words):
    save(cli, node("y = Relu x"))
    status = 2 if words[-1] == "--config" else 1
    for line, column, text in [
        ('"a": 1 // one', 8, "no comments, at `// one`"),
        ('"a": 1,', 7, "last item, at `,`"),
        (r'"a": "C:\data"', 9, r'backslash, at `\data"`'),
    ]:
        (cli.folder / "c.json").write_text(f"{{\n{line}\n}}\n")
        cli.refuses(*words, "c.json", saying=[f"c.json: line 2, column {column} ", text], status=status)
