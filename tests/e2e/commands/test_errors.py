"""Bad input gets its cause and what to try, a failing status, and no half-written file."""

import os
import resource
import shlex
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from graphs import node, save, value
from network import Network
from programs import HANG_SECONDS, PROGRAMS, wait_for

READERS = {
    "tune": ["tuned", "--trials", 2],
    "tasks": ["tuned", "tasks"],
    "apply": ["apply-best", "-o", "model.so"],
}


@pytest.fixture(params=READERS)
def reader(request):
    """A command that takes a model as its last word."""
    return READERS[request.param]


@pytest.mark.parametrize("name", ["absent.onnx", "absent.te"])
def test_missing_model(cli, reader, name):
    cli.refuses(*reader, name, saying=[name, "No such file"])


@pytest.mark.parametrize("command", ["tasks", "bench"])
@pytest.mark.parametrize("name", ["folder.onnx", "folder.te"])
def test_folder_for_a_file(cli, command, name):
    (cli.folder / name).mkdir()
    cli.refuses("tuned", command, name, saying=[f"error: {name}: cannot read it: Is a directory\n"])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: b"<html>Not Found</html>\n", "ONNX"),
        (lambda data: np.random.default_rng(1).bytes(4096), "ONNX"),
    ],
    ids=["empty", "half", "one-byte-short", "text", "noise"],
)
def test_spoilt_model(cli, net, reader, spoil, cause):
    (cli.folder / "bad.onnx").write_bytes(spoil((cli.folder / "net.onnx").read_bytes()))
    cli.refuses(*reader, "bad.onnx", saying=["bad.onnx", cause])


def test_unsupported_operator(cli, reader):
    net = Network()
    x = net.input("x", [2, 3])
    net.output(net.node("TfIdfVectorizer", [net.relu(x)], net.values[x]), "y")
    net.save(cli.folder / "net.onnx")
    cli.refuses(*reader, "net.onnx", saying=["net.onnx", "TfIdfVectorizer"])


def test_input_of_unknown_rank(cli, reader):
    save(cli, node("y = Relu pixels"), inputs=[value("pixels", None)], name="net.onnx")
    cli.refuses(*reader, "net.onnx", saying=['"pixels"', "--shape pixels="])


def test_fault_in_an_expression_has_line_and_column(cli, reader):
    (cli.folder / "bad.te").write_text("input a: f32[4]\noutput b[i:4] = wrong[i]\n")
    assert "bad.te:2:17: unknown tensor `wrong`" in cli.call(*reader, "bad.te", status=1).stderr


def test_local_tuning_for_a_target_that_the_processor_lacks(cli, matmul):
    flags = Path("/proc/cpuinfo").read_text().split()
    needs = {"llvm-avx512": "avx512f", "llvm-avx512+vnni": "avx512_vnni", "llvm-avx512+bf16": "avx512_bf16"}
    target = next((target for target, flag in needs.items() if flag not in flags), None)
    if target is None:
        pytest.skip("this processor has every target")
    cli.refuses("tuned", matmul, "--target", target, saying=[target, "lacks"])


def write_text(path):
    path.write_text("These are somebody's notes.\n" * 20)


def write_other_database(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE trials(patient, dose)")


@pytest.mark.parametrize("write", [write_text, write_other_database, Path.mkdir])
@pytest.mark.parametrize("command", ["tune", "apply"])
def test_file_that_is_not_our_database(cli, matmul, command, write):
    write(cli.folder / "theirs.db")
    cli.refuses(*READERS[command], matmul, "--db", "theirs.db", saying=["theirs.db"])


@pytest.mark.parametrize("command", ["tune", "apply"])
def test_database_from_a_later_version(cli, tuned_net, command):
    cli.query("PRAGMA user_version = 9999")
    cli.refuses(*READERS[command], "net.onnx", saying=["tuned.db", "9999"])


def test_offered_settings_can_be_pasted(cli, matmul):
    for device in ["Bob's board", "plain"]:
        cli.tune(matmul, 1, "--device", device)
    offer = (
        cli.call(*READERS["apply"], matmul, status=1).stderr.splitlines()[1].removesuffix("(1 of 1 tasks)")
    )
    assert cli.json(*READERS["apply"], matmul, *shlex.split(offer))["device"] == "Bob's board"


def test_named_database_is_missing(cli, matmul):
    cli.refuses(*READERS["apply"], matmul, "--db", "absent.db", saying=["absent.db"])


def test_unwritable_database(cli, matmul):
    cli.refuses(*READERS["tune"], matmul, "--db", "absent/tuned.db", saying=["absent/tuned.db"])


@pytest.mark.parametrize("output", ["absent/model.so", "matmul.te/model.a"])
def test_unwritable_output(cli, matmul, output):
    cli.refuses("apply-best", matmul, "-o", output, saying=[output])


@pytest.mark.parametrize("obstacle", ["model.so", "model.h"])
def test_library_and_header_come_together_or_not_at_all(cli, matmul, obstacle):
    (cli.folder / obstacle).mkdir()
    cli.refuses(*READERS["apply"], matmul, saying=[obstacle])


@pytest.mark.parametrize("name", ["model.so", "model.h"])
def test_output_that_is_an_input(cli, tuned_net, name):
    (cli.folder / "tuned.db").rename(cli.folder / name)
    cli.refuses(*READERS["apply"], "net.onnx", "--db", f"./{name}", saying=[f"destroy the input ./{name}"])
    (cli.folder / "net.onnx").rename(cli.folder / name)
    cli.refuses(*READERS["apply"], name, saying=[f"destroy the input {name}"])


def test_full_disk_keeps_the_earlier_library(cli, net, matmul):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    cli.apply(matmul)
    cli.refuses(*READERS["apply"], "net.onnx", saying=["too large"], preexec_fn=limit_file_size)


def test_tuning_outlives_the_reader_of_its_output(cli, matmul):
    reading, writing = os.pipe()
    os.close(reading)
    with cli.start("tuned", matmul, "--trials", 3, stdout=writing, stderr=writing) as process:
        os.close(writing)
        assert process.wait(HANG_SECONDS) == 1
    assert cli.names() == [matmul, "tuned.db"]
    assert cli.query("SELECT state, trials_done FROM jobs") == [("done", 3)]


def test_closed_terminal_leaves_no_files(cli, matmul):
    def heed_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    slow_compiler = "sh -c 'touch started; exec sleep 300'"
    with cli.start(*READERS["apply"], matmul, "--cc", slow_compiler, preexec_fn=heed_hangups) as process:
        wait_for((cli.folder / "started").exists)
        os.killpg(process.pid, signal.SIGHUP)
        assert process.wait(HANG_SECONDS) == 130
    assert cli.names() == [matmul, "started"]


def test_compiler_that_is_not_there(cli, matmul):
    cli.refuses(*READERS["apply"], matmul, "--cc", "absent-cc", saying=["absent-cc"])


def test_run_with_the_wrong_files(cli, net):
    cli.apply("net.onnx")
    inputs = cli.bind("--input", {"image": net.inputs["image"][:, :2]})
    cli.refuses(
        "tuned", "run", "model.so", *inputs, "--output-dir", "out", saying=["image", "[1, 3, 23, 23]"]
    )
    cli.refuses("tuned", "run", "net.onnx", *inputs, "--output-dir", "out", saying=["net.onnx"])


@pytest.mark.parametrize(
    ("words", "culprit"),
    [
        ("tuned matmul.te --trails 5", "--trails"),
        ("tuned matmul.te --trials many", "many"),
        ("tuned matmul.te --threads 0", "--threads"),
        ("tuned matmul.te --time-limit soon", "soon"),
        ("tuned matmul.te --target llvm-z80", "llvm-z80"),
        ("tuned tasks", "one model"),
        ("tuned tasks matmul.te --show 7", "--show"),
        ("apply-best matmul.te", "-o"),
        ("apply-best matmul.te -o model.exe", ".so"),
        ("apply-best matmul.te -o model.so --name 9-lives", "9-lives"),
    ],
)
def test_wrong_usage(cli, matmul, words, culprit):
    before = cli.files()
    assert culprit in cli.call(*words.split(), status=2).stderr
    assert cli.files() == before


@pytest.mark.parametrize(
    ("config", "culprit"), [('{"seed": 9007199254740993}', "--seed"), ('{"threads": 0.1}', 'not "0.1"')]
)
def test_number_in_a_config_file_is_not_changed(cli, matmul, config, culprit):
    (cli.folder / "config.json").write_text(config)
    assert culprit in cli.call(*READERS["tune"], matmul, "--config", "config.json", status=2).stderr


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_is_not_an_error(cli, program):
    assert program in cli.call(program, "--help").stdout
