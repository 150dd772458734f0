"""Branches that run side by side, on more threads than this machine may have cores."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphs import node, save, value, weight
from programs import assert_close

THREADS = 32
WIDTH = 32
RANDOM = np.random.default_rng(1)
WEIGHTS = {f"w{b}{d}": RANDOM.uniform(-0.3, 0.3, (WIDTH, WIDTH)) for b in range(3) for d in range(b + 1)}


@pytest.fixture
def many_cpus(cli):
    """An environment in which a program believes that it has 64."""
    header = Path(__file__).parents[2] / "runtime/affinity.h"
    cli.call("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-x", "c", header, "-o", "affinity.so")
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return os.environ | {"LD_PRELOAD": str(cli.folder / "affinity.so"), "ASAN_OPTIONS": options}


def save_towers(cli, rows):
    """Towers of one, two and three layers, whose results are concatenated."""
    nodes = []
    for name in WEIGHTS:
        tower, depth = name[1], int(name[2])
        nodes.append(
            node(f"p{tower}{depth} = MatMul {f'h{tower}{depth - 1}' if depth else f'x{tower}'} {name}")
        )
        nodes.append(node(f"h{tower}{depth} = Tanh p{tower}{depth}"))
    nodes += [node("c = Concat h00 h11 h22", axis=1), node("y = Softmax c")]
    inputs = [value(f"x{tower}", [rows, WIDTH]) for tower in range(3)]
    return save(cli, *nodes, inputs=inputs, weights=[weight(*item) for item in WEIGHTS.items()])


def case(rows):
    inputs = {
        f"x{tower}": np.random.default_rng(tower).random((rows, WIDTH), np.float32) for tower in range(3)
    }
    towers = dict(inputs)
    for name, matrix in WEIGHTS.items():
        towers[f"x{name[1]}"] = np.tanh(towers[f"x{name[1]}"] @ matrix)
    powers = np.exp(np.concatenate(list(towers.values()), 1))
    return inputs, (powers / powers.sum(1, keepdims=True)).astype(np.float32)


def count_barriers(cli, *options):
    words = "tuned", "bench", "model.so", "--threads", THREADS, "--simulate", "--runs", 1
    report = cli.json(*words, "--profile", *options)
    assert report["simulated_ms"] == pytest.approx(sum(kernel["ms"] for kernel in report["kernels"]))
    return report["barriers"], len(report["kernels"])


def check(cli, rows, environment):
    inputs, expected = case(rows)
    for threads in THREADS, 5:
        words = "tuned", "run", "model.so", "--threads", threads, *cli.bind("--input", inputs)
        cli.call(*words, "--output-dir", f"outputs{rows}-{threads}", env=environment)
        assert_close(np.load(cli.folder / f"outputs{rows}-{threads}/y.npy"), expected)


def test_small_branches_share_the_threads(cli, many_cpus):
    cli.apply(save_towers(cli, 24), "--threads", THREADS)
    barriers, calls = count_barriers(cli)
    assert barriers < calls
    check(cli, 24, many_cpus)


def test_they_do_so_only_near_the_typical_sizes(cli, many_cpus):
    cli.apply(save_towers(cli, "rows"), "--threads", THREADS, "--typical", "rows=24")
    for rows, has_teams in (15, False), (16, True), (32, True), (33, False):
        barriers, calls = count_barriers(cli, "--dim", f"rows={rows}")
        assert (barriers < calls) == has_teams
        check(cli, rows, many_cpus)


def test_a_size_that_no_team_meets_is_free(cli):
    model = onnx.load(cli.folder / save_towers(cli, 24))
    model.graph.input.append(value("other", ["count", 1, 1]))
    model.graph.node.append(node("z = Mul other y"))
    model.graph.output.append(value("z"))
    onnx.save(model, cli.folder / "m.onnx")
    cli.apply("m.onnx", "--threads", THREADS, "--typical", "count=4")
    barriers, calls = count_barriers(cli, "--dim", "count=100")
    assert barriers < calls
