"""Random small graphs against ONNX Runtime, by way of bench/conformance/random_graphs.py."""

import pytest

from programs import EXAMPLES, python_with_onnx_runtime

ROOT = EXAMPLES.parent


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return [python_with_onnx_runtime(), "-m", "bench.conformance.random_graphs", "--folder", "kept"]


@pytest.mark.parametrize(
    ("count", "options"), [(24, []), (12, ["--open"]), (6, ["--dynamic"])], ids=["fixed", "open", "dynamic"]
)
def test_random_graphs_agree_with_onnx_runtime(cli, driver, count, options):
    done = cli.call(*driver, "--build", cli.build, "--seed", 0, "--count", count, *options)
    assert done.stdout == f"of {count} graphs, 0 differ\n"


def test_a_difference_names_its_seed_and_keeps_the_model(cli, driver):
    """With a runner that spoils its outputs."""
    (cli.folder / "apply-best").symlink_to(cli.build / "apply-best")
    runner = cli.folder / "tuned-runner"
    runner.write_text(
        f"#!{driver[0]}\n"
        "import pathlib, subprocess, sys, numpy\n"
        f"subprocess.run([{str(cli.build / 'tuned-runner')!r}, *sys.argv[1:]], check=True)\n"
        "for path in pathlib.Path(sys.argv[-1]).iterdir():\n"
        "    values = numpy.load(path)\n"
        "    numpy.save(path, (values * 1.001).astype(values.dtype))\n"
    )
    runner.chmod(0o755)
    done = cli.call(*driver, "--build", cli.folder, "--seed", 7, "--count", 1, status=1)
    assert done.stdout.startswith("--seed 7 --count 1: g7_")
    assert (cli.folder / "kept/random-7/model.onnx").exists()
