"""Times the kernels in bench/te as a share of one core's peak.

The clock drifts, so the peak is measured again in every round.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.shared.job import Job
from bench.shared.probes import build_probe, load_probe
from bench.shared.results import Record
from library import Session
from network import Array, relative_error, windows
from timing import time_interleaved

PROBE_STEPS = 1_000_000  # a few milliseconds, like the kernels
TURN_SECONDS = 0.03
TURNS_PER_ROUND = 5


def convolve(a: Array, b: Array) -> Array:
    patches = windows(a.transpose(2, 0, 1)[None], 3, 1, 0.0)[0]
    result: Array = np.einsum("cyxrs,rsco->yxo", patches, b, optimize=True)
    return result


@dataclass
class Kernel:
    """A file in bench/te, whose operands are named a and b."""

    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    is_b_constant: bool
    multiply_adds: int
    reference: Callable[[Array, Array], Array]

    def operands(self) -> list[Array]:
        random = np.random.default_rng(1)
        return [random.standard_normal(shape, np.float32) for shape in self.shapes]

    def bindings(self, folder: Path) -> list[str]:
        if not self.is_b_constant:
            return []
        np.save(folder / "b.npy", self.operands()[1])
        return ["--const", f"b={folder / 'b.npy'}"]


KERNELS = {
    "matmul_512": Kernel(((512, 512), (512, 512)), True, 512**3, np.matmul),
    "matmul_512_inputs": Kernel(((512, 512), (512, 512)), False, 512**3, np.matmul),
    "conv_56x56x64": Kernel(((56, 56, 64), (3, 3, 64, 64)), True, 56 * 56 * 64 * 3 * 3 * 64, convolve),
}


def measure(job: Job, kernel: Kernel, rounds: int) -> Record:
    job.apply("untuned.so")
    report = job.apply("tuned.so", "--db", job.database, "--require-tuned")
    probe = load_probe(build_probe(job.folder), PROBE_STEPS)
    a, b = kernel.operands()
    expected = kernel.reference(a.astype(np.float64), b.astype(np.float64))
    inputs, outputs = [a] if kernel.is_b_constant else [a, b], [expected.astype(np.float32)]
    with (
        Session(job.folder / "untuned.so", 1, inputs, outputs) as untuned,
        Session(job.folder / "tuned.so", 1, inputs, outputs) as tuned,
    ):
        calls = {"peak": probe, "untuned": untuned.run, "tuned": tuned.run}
        times, _ = time_interleaved(calls, rounds * TURNS_PER_ROUND, TURN_SECONDS)
    operations = {"peak": probe(), "untuned": 2 * kernel.multiply_adds, "tuned": 2 * kernel.multiply_adds}
    return {
        "kind": "kernel",
        "report": report,
        "errors": {
            "untuned": relative_error(untuned.outputs[0], expected),
            "tuned": relative_error(tuned.outputs[0], expected),
        },
        "gflops": {name: [operations[name] / ms / 1e6 for ms in times[name]] for name in times},
    }
