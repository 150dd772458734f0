"""Checks a network's libraries against ONNX Runtime, and times them against the peers and the peak."""

import json
import sys
from pathlib import Path

from bench.shared import corpus
from bench.shared.catalog import Benchmark, with_new_weights
from bench.shared.comparison import EngineFile, compare_engines
from bench.shared.job import Job
from bench.shared.probes import build_probe, peak_gflops
from bench.shared.programs import BUILD, BenchError, call
from bench.shared.reference import Reference
from bench.shared.results import Record
from bench.shared.sample import save_sample
from bench.speed import peers


def new_weights_error(job: Job, benchmark: Benchmark, models: Path) -> float | None:
    """The error of a library built from the same records with other weights. None if a task has no record."""
    model = with_new_weights(benchmark, models, job.folder)
    try:
        job.apply("retrained.so", "--db", job.database, "--require-tuned", model=model)
    except BenchError:
        return None
    return Reference(model, benchmark.shapes, benchmark.inputs).disagreement(job.folder / "retrained.so")


def compare_with_peak(job: Job, entries: dict[str, EngineFile], rounds: int) -> Record:
    probe = build_probe(job.folder)
    records = compare_engines(entries | {"peak": EngineFile("peak", probe)}, job.threads, job.sample, rounds)
    return {
        "peak_gflops": peak_gflops(probe, job.threads, records.pop("peak")["times"]),
        "engines": records,
        "flops": json.loads(call(BUILD / "tuned", "info", job.model, *job.bindings, "--json"))["flops"],
    }


def check(job: Job, benchmark: Benchmark, libraries: dict[str, Path]) -> dict[str, float]:
    """Each library's error. It also saves the sample on which the engines are then timed."""
    reference = Reference(benchmark.model, benchmark.shapes, benchmark.inputs)
    save_sample(job.sample, *reference.sample(0))
    return {name: reference.disagreement(library) for name, library in libraries.items()}


def prepare(job: Job, benchmark: Benchmark, models: Path) -> None:
    """Converts the model for the peers ahead of `measure`, which then finds their files."""
    save_sample(job.sample, *Reference(benchmark.model, benchmark.shapes, benchmark.inputs).sample(0))
    for name, record in peers.prepare(benchmark, models, job.sample)[1].items():
        print(f"warning: {benchmark.name}: {name} {record['absent']}", file=sys.stderr)


def measure(job: Job, benchmark: Benchmark, is_tuned: bool, rounds: int, models: Path) -> Record:
    libraries, report = job.build(is_tuned)
    errors = check(job, benchmark, libraries)
    entries, absent = peers.prepare(benchmark, models, job.sample)
    entries |= {name: EngineFile("ours", library) for name, library in libraries.items()}
    result = compare_with_peak(job, entries, rounds)
    result["engines"] |= absent
    overlap = corpus.overlap(benchmark, models) | {"has_device": corpus.has_device(report["device"])}
    return result | {"kind": "network", "report": report, "errors": errors, "corpus": overlap}
