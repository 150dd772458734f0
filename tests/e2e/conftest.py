"""Tests through the real programs, in a folder for each role:

models     what is imported, and that it computes the right results
numerics   the accuracy contract
int8       quantised models, and `tuned quantize`
libraries  a generated library, as C, Python, build systems and other processors meet it
tuning     a job, its search and what it shows
database   the records and their upkeep
service    the daemon, its clients and its runners
commands   what all commands share: errors, paths, overwriting and installation
manual     the commands and excerpts that the manual shows
release    a database and a C program from version 0.1.0
support    helpers, which any test may import

The folders are not packages, so no two test files may have the same name.
"""

import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from network import classifier

pytest.register_assert_rewrite("fleet", "programs", "quantiser", "wire")

from fleet import Fleet  # noqa: E402
from programs import EXAMPLES, Programs  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=EXAMPLES.parent / "build", help="where the programs are")
    parser.addoption("--moments", type=int, default=2, help="how many seeded moments each kill is tried at")


@pytest.fixture(scope="session")
def build(request):
    return request.config.getoption("--build").resolve()


@pytest.fixture(scope="session", autouse=True)
def _cache_of_the_run(tmp_path_factory):
    """Not the user's. Parallel workers have their folders in the run's, and share this."""
    own = tmp_path_factory.getbasetemp()
    os.environ["TUNED_CACHE_DIR"] = str(
        (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    )
    os.environ.pop("TUNED_CACHE_SIZE", None)


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    """An installation that has been moved since, to a name with a space."""
    cli = Programs(build, tmp_path_factory.mktemp("prefix"))
    cli.call("meson", "install", "-C", build, "--no-rebuild", "--destdir", cli.folder / "staged")
    [programs] = cli.folder.glob("staged/**/bin")
    return programs.parent.rename(cli.folder / "my prefix")


@pytest.fixture
def installed(prefix, monkeypatch):
    monkeypatch.setenv("PATH", f"{prefix / 'bin'}:{os.environ['PATH']}")
    return prefix


@pytest.fixture
def cli(build, tmp_path):
    return Programs(build, tmp_path)


@pytest.fixture
def fleet(cli, tmp_path_factory):
    with closing(Fleet(cli, tmp_path_factory.mktemp("logs"))) as started:
        yield started


@pytest.fixture
def net(cli):
    """A small network, saved as net.onnx."""
    network = classifier(image_size=23, channels=19)
    network.save(cli.folder / "net.onnx")
    return network


@pytest.fixture
def matmul(cli):
    """The name of a model with one task, which has many schedules."""
    (cli.folder / "matmul.te").write_text(
        "input a: f32[48, 96]\ninput b: f32[96, 80]\noutput c[i:48, j:80] = sum(k:96) a[i, k] * b[k, j]\n"
    )
    return "matmul.te"


@pytest.fixture(scope="session")
def tuned_folder(build, tmp_path_factory):
    cli = Programs(build, tmp_path_factory.mktemp("tuned"))
    classifier(image_size=23, channels=19).save(cli.folder / "net.onnx")
    cli.tune("net.onnx", 48, "--threads", 2)
    return cli.folder


@pytest.fixture
def tuned_net(cli, net, tuned_folder):
    """The same, with a tuned.db of 48 trials for two threads."""
    shutil.copytree(tuned_folder, cli.folder, dirs_exist_ok=True)
    return net
