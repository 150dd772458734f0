"""A library with open sizes, as C, Python and the commands meet it."""

import ctypes
import platform
from pathlib import Path

import numpy as np
import pytest

from graphs import node, save, value, weight
from programs import EXAMPLES, Programs, assert_close, need
from tensor_tuned import Session

HERE = Path(__file__).parent
MODEL = """\
input x: f32[m, 24]
input b: f32[m]
const w: f32[24, 40]
product[i:m, j:40] = sum(k:24) x[i, k] * w[k, j]
output y[i:m, j:40] = product[i, j] + b[i]
output z[i:m, k:24] = x[m - 1 - i, k]
"""
WEIGHTS = ("--const", "w=w.npy")


def write_model(cli):
    (cli.folder / "open.te").write_text(MODEL)
    np.save(cli.folder / "w.npy", np.ones((24, 40), np.float32))


@pytest.fixture(scope="module")
def built(build, tmp_path_factory):
    cli = Programs(build, tmp_path_factory.mktemp("open"))
    write_model(cli)
    options = ["--threads", 2, "--typical", "m=64@3", "--typical", "m=2@1", "--target", "native"]
    if platform.machine() == "x86_64":
        options += ["--target", "llvm-avx2"]
    report = cli.json("apply-best", "open.te", *WEIGHTS, "-o", "model.so", *options)
    assert report["sizes"] == {"m": 64}
    return cli.folder


@pytest.fixture
def library(cli, built):
    write_model(cli)
    for name in "model.so", "model.h":
        (cli.folder / name).symlink_to(built / name)
    return "model.so"


def case(rows):
    random = np.random.default_rng(rows)
    x, b = random.random((rows, 24), np.float32), random.random(rows, np.float32)
    return {"x": x, "b": b}, {"y": np.repeat((x.sum(1) + b)[:, None], 40, 1), "z": x[::-1]}


def test_c_runs_it_at_any_size_on_any_threads(cli, library):
    assert 'input 0: "x", f32[m, 24]' in (cli.folder / "model.h").read_text()
    options = ["-D_GNU_SOURCE", "-I.", library, "-pthread", "-Wl,-rpath,$ORIGIN", "-o", "call"]
    cli.call("cc", HERE / "any_size.c", *options)
    for threads in 1, 2, 5:
        cli.call("./call", threads)
    cli.call("cc", EXAMPLES / "meson/call_model.c", *options)
    assert cli.call("./call").stdout.startswith("y: ")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it cross-compiles from x86")
def test_an_archive_for_arm_does_so_too(cli):
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    write_model(cli)
    cli.apply("open.te", *WEIGHTS, "--target", "llvm-neon", output="model.a")
    options = ["-D_GNU_SOURCE", "-I.", "model.a", "-nodefaultlibs", "-lm", "-lpthread", "-lc", "-o", "call"]
    cli.call("aarch64-linux-gnu-gcc", HERE / "any_size.c", *options)
    cli.call("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./call", 1)


def test_python_sets_the_shapes(cli, library):
    with Session(cli.folder / library) as session:
        assert session.get_inputs()[0].shape == [-1, 24]
        inputs, expected = case(9)
        outputs = {name: np.empty(shape, np.float32) for name, shape in session.output_shapes(inputs).items()}
        bound = session.bind(inputs, outputs)
        for rows in 3, 3, 100, 1:
            for actual, wanted in zip(session.run(None, case(rows)[0]), case(rows)[1].values(), strict=True):
                assert_close(actual, wanted)
        assert session.run(["z"], case(0)[0])[0].shape == (0, 24)

        with pytest.raises(ValueError, match='dimension 0 of input "b" is 4, and must be m, where m is 9'):
            session.run(None, inputs | {"b": case(4)[0]["b"]})
        with pytest.raises(ValueError, match=r"must have the shape \[-1, 24\], and has \[9\]"):
            session.run(None, inputs | {"x": inputs["b"]})
        with pytest.raises(ValueError, match=r"output 'y' must have the shape \[4, 40\]"):
            session.bind(case(4)[0], outputs)
        bound()
        assert_close(outputs["y"], expected["y"])


def test_python_reuses_an_outputs_memory_only_when_no_view_of_it_is_left(cli, library):
    with Session(cli.folder / library) as session:
        [first] = session.run(["y"], case(1000)[0])
        address, row, buffer = first.ctypes.data, first[5:][0], memoryview(first[7])
        del first
        assert session.run(["y"], case(1001)[0])[0].ctypes.data != address
        assert_close(row, case(1000)[1]["y"][5])
        del row
        [second] = session.run(["y"], case(1002)[0])
        assert_close(np.asarray(buffer), case(1000)[1]["y"][7])
        del buffer
        [third] = session.run(["y"], case(999)[0])
    assert third.ctypes.data == address
    assert_close(second, case(1002)[1]["y"])
    assert_close(third, case(999)[1]["y"])


def test_run_takes_its_shapes_from_the_files(cli, library):
    cli.check(*case(7))
    wrong = cli.bind("--input", case(7)[0] | {"b": case(2)[0]["b"]})
    cli.refuses("tuned", "run", library, *wrong, "--output-dir", "out", saying=['input "b" is 2', "m is 7"])
    cli.refuses("tuned", "run", library, "--output-dir", "out", saying=["f32[?, 24]"], status=2)


def test_bench_takes_them_from_options_or_else_the_typical_ones(cli, library):
    def bench(*options):
        return cli.json("tuned-runner", "bench", library, "--runs", 1, "--profile", *options)

    reports = [bench(), bench("--dim", "m=3"), bench("--shape", "b=0")]
    assert [report["sizes"]["m"] for report in reports] == [64, 3, 0]
    assert [report["kernels"][0]["flops"] for report in reports] == [m * 40 * 49 for m in (64, 3, 0)]
    for options, saying in [
        (["--dim", "n=3"], "open sizes are: m"),
        (["--dim", "m=1..4"], "one whole number"),
        (["--dim", "m=3", "--shape", "b=4"], "shapes make it 4"),
    ]:
        assert saying in cli.call("tuned", "bench", library, *options, status=2).stderr


@pytest.mark.parametrize("rows", [0, 5])
def test_verify_checks_it_at_the_given_sizes(cli, library, rows):
    given = cli.bind("--input", {"b": case(rows)[0]["b"]})
    [report] = cli.json("tuned", "verify", library, "open.te", *WEIGHTS, *given)
    assert report["sizes"] == {"m": rows}
    assert [output["agrees"] for output in report["outputs"]] == [True, True]


@pytest.mark.parametrize("fixed", [[], ["--dim", "n=29"]], ids=["open", "fixed"])
def test_a_tie_in_a_nearest_resize_survives_the_rounding_of_its_scale(cli, fixed):
    """Element 15 lies at 15 * 29 / 30 = 14.5, which is 14.500001 in f32."""
    resize = node("y = Resize x _ _ to", coordinate_transformation_mode="asymmetric")
    save(cli, resize, inputs=[value("x", ["n"])], weights=[weight("to", [30], np.int64)])
    cli.apply("m.onnx", *fixed)
    cli.check({"x": np.arange(29, dtype=np.float32)}, {"y": np.ceil(np.arange(30) * 29 / 30 - 0.5)})


def test_a_network_runs_and_verifies_at_sizes_far_apart(cli):
    """It has temporaries that share memory, and a concatenation in place at an open offset."""
    w = np.random.default_rng(0).random((16, 16), np.float32)
    lines = ["a = MatMul x w", "b = MatMul u w", "d = MatMul c w", "e = MatMul d w", "y = Add e d"]
    nodes = [*map(node, lines), node("c = Concat a b", axis=0)]
    save(cli, *nodes, inputs=[value("x", ["n", 16]), value("u", ["m", 16])], weights=[weight("w", w)])
    cli.apply("m.onnx")
    with Session(cli.folder / "model.so") as session:
        for n, m in (1, 700), (0, 3), (300, 0), (5, 5):
            rows = np.random.default_rng(n).random((n + m, 16), np.float32)
            d = rows @ w @ w
            assert_close(session.run(None, {"x": rows[:n], "u": rows[n:]})[0], d @ w + d)
    for n, m in (3, 7), (0, 2), (0, 0):
        cli.call("tuned", "verify", "model.so", "m.onnx", "--dim", f"n={n}", "--dim", f"m={m}")


def test_a_size_that_no_input_tells_is_refused(cli):
    (cli.folder / "t.te").write_text("input x: f32[m * n]\noutput y[i:m] = x[0]\n")
    cli.refuses("apply-best", "t.te", "-o", "t.so", saying=["m"])


def test_shapes_select_a_variant(cli):
    save(cli, node("y = Neg x"), inputs=[value("x", ["n", 3])])
    cli.apply("m.onnx", "--variant", "n=2", "--variant", "n=5")
    assert cli.json("tuned", "bench", "model.so", "--shape", "x=5x3", "--runs", 1)["variant"] == 1

    library = ctypes.CDLL(str(cli.folder / "model.so"))
    library.model_create.restype = ctypes.c_void_p
    library.model_strerror.restype = ctypes.c_char_p
    library.model_output_data.restype = ctypes.POINTER(ctypes.c_float)
    session = ctypes.c_void_p(library.model_create(1))
    fitting, other, x = np.array([5, 3]), np.array([4, 3]), np.arange(15, dtype=np.float32)

    def addresses(array):
        return (ctypes.c_void_p * 1)(array.ctypes.data)

    assert library.model_set_shapes(session, addresses(fitting)) == 0
    message = library.model_strerror(library.model_set_shapes(session, addresses(other)))
    assert b'dimension 0 of input "x" is 4, and must be 5' in message
    assert library.model_run(session, addresses(x), (ctypes.c_void_p * 1)()) == 0
    assert library.model_output_data(session, 0)[:15] == list(-x)
    library.model_destroy(session)


def test_verify_refuses_sizes_that_it_cannot_check(cli):
    inputs = [value("x", ["n", "width"]), value("mask", ["mask_n", "width"])]
    save(cli, node("y = Mul x mask"), inputs=inputs)
    shared = ["--dim", "width=3", "--dim", "n=1..9"]
    cli.apply("m.onnx", *shared)
    [report] = cli.json("tuned", "verify", "model.so", "m.onnx", *shared, "--dim", "mask_n=2")
    assert report["sizes"] == {"n": 2}

    for options, saying, status in [
        (["--dim", "n=-1"], "n=-1", 2),
        (["--dim", "n=99999999999999"], "one whole number", 2),
        (["--dim", "n=2", "--dim", "n=3"], "already 2", 2),
        (["--dim", "n=2", "--dim", "mask_n=3"], "mask_n=3", 2),
        (["--shape", "x=2x-3"], "x=2x-3", 2),
        (["--dim", "wdith=3"], "wdith", 1),
        (["--dim", "width=4"], "width", 1),
        (["--shape", "msak=2x3"], "msak", 1),
    ]:
        assert saying in cli.call("tuned", "verify", "model.so", "m.onnx", *options, status=status).stderr


def test_a_hyphen_and_a_digit_are_part_of_a_name(cli):
    save(cli, node("y = Neg x"), inputs=[value("x", ["dim-0", "dim-1"])])
    cli.apply("m.onnx")
    report = cli.json("tuned", "bench", "model.so", "--shape", "x=3x7", "--runs", 1)
    assert report["sizes"] == {"dim-0": 3, "dim-1": 7}


def test_work_is_counted_at_the_typical_sizes(cli):
    write_model(cli)
    options = ["open.te", *WEIGHTS, "--typical", "m=7@60", "--typical", "m=100"]
    assert cli.json("tuned", "tasks", *options)[0]["flops"] == 7 * 40 * 49
    assert "0.014 MFLOP in 1 task at m=7" in cli.call("tuned", "info", *options).stdout
    assert "# in its first call, n0 is m\n" in cli.call("tuned", "tasks", *options, "--show", 0).stdout


def test_typical_sizes_stay_within_memory(cli):
    save(cli, node("y = Neg x"), inputs=[value("x", list("abcdef"))])
    for typical in cli.json("tuned", "info", "m.onnx")["typical"]:
        assert 1000 < np.prod(list(typical["sizes"].values())) <= 2**27
    cli.refuses("tuned", "m.onnx", "--typical", "a=100000,b=100000", saying=["--typical", "elements"])


def test_a_negative_extent_is_named_as_the_cause(cli):
    (cli.folder / "t.te").write_text("input x: f32[n]\noutput y[i:n - 3] = x[i]\n")
    assert "since t must have no negative extent" in cli.call("tuned", "info", "t.te").stdout
