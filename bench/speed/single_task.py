"""Times one task of a network by itself, for `bench/run MODEL --task N`."""

import numpy as np

from bench.shared.comparison import EngineFile
from bench.shared.job import Job
from bench.shared.results import Record
from bench.shared.sample import save_sample
from bench.shared.tasks import operands
from bench.speed.networks import compare_with_peak
from library import Session


def measure(job: Job, is_tuned: bool, rounds: int) -> Record:
    """The untuned library is the reference: no peer has this task."""
    libraries, report = job.build(is_tuned)
    random, found = np.random.default_rng(2), operands(job.model)
    inputs = {operand.name: operand.random_values(random) for operand in found["inputs"]}
    outputs = {operand.name: operand.random_values(random) for operand in found["outputs"]}
    with Session(libraries["untuned"], job.threads, inputs.values(), outputs.values()) as session:
        session.run()
    save_sample(job.sample, inputs, dict(zip(outputs, session.outputs, strict=True)))
    result = compare_with_peak(
        job, {name: EngineFile("ours", path) for name, path in libraries.items()}, rounds
    )
    errors = {name: record["error"] for name, record in result["engines"].items()}
    return result | {"kind": "task", "report": report, "errors": errors}
