"""Checks a network's libraries against ONNX Runtime, and races them against the peers and the peak."""

import json
from pathlib import Path

import peers
from contest import Entry, contest
from job import BUILD, BenchError, Job, Record, call
from probes import build_probe, peak_gflops
from reference import Reference
from sample import save_sample
from subjects import Subject, with_new_weights


def new_weights_error(job: Job, subject: Subject, models: Path) -> float | None:
    """None if apply-best finds a task without a record."""
    model = with_new_weights(subject, models, job.folder)
    try:
        job.apply("retrained.so", "--db", job.database, "--require-tuned", model=model)
    except BenchError:
        return None
    return Reference(model, subject.shapes, subject.inputs).disagreement(job.folder / "retrained.so")


def race_with_peak(job: Job, entries: dict[str, Entry], rounds: int) -> Record:
    probe = build_probe(job.folder)
    records = contest(entries | {"peak": Entry("peak", probe)}, job.threads, job.sample, rounds)
    return {
        "peak_gflops": peak_gflops(probe, job.threads, records.pop("peak")["times"]),
        "contestants": records,
        "flops": json.loads(call(BUILD / "tuned", "info", job.model, *job.bindings, "--json"))["flops"],
    }


def check(job: Job, subject: Subject, libraries: dict[str, Path]) -> dict[str, float]:
    """Each library's error. Leaves the sample that the race runs on."""
    reference = Reference(subject.model, subject.shapes, subject.inputs)
    save_sample(job.sample, *reference.sample(0))
    return {name: reference.disagreement(library) for name, library in libraries.items()}


def measure(job: Job, subject: Subject, is_tuned: bool, rounds: int, models: Path) -> Record:
    libraries, report = job.build(is_tuned)
    errors = check(job, subject, libraries)
    entries, absent = peers.enter(subject, models, job.sample)
    entries |= {name: Entry("ours", library) for name, library in libraries.items()}
    result = race_with_peak(job, entries, rounds)
    result["contestants"] |= absent
    return result | {"kind": "network", "report": report, "errors": errors}
