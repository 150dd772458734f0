"""One task of a network as a model of its own, to tune and time a single layer."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from contest import Entry
from job import BUILD, BenchError, Job, Record, call
from library import Array, Session
from networks import race_with_peak
from sample import save_sample
from subjects import Subject

TYPE_KINDS = {"f": "float", "i": "int", "u": "uint"}


@dataclass
class Operand:
    name: str
    shape: list[int]
    dtype: str

    @classmethod
    def of(cls, name: str, shape: list[int], te_type: str) -> "Operand":
        return cls(name, shape, TYPE_KINDS[te_type[0]] + te_type[1:] if te_type[0] in TYPE_KINDS else te_type)

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def made_up(self, random: np.random.Generator) -> Array:
        """Integers are zero, since they may be indices. Floats are positive, for roots and logarithms."""
        values = random.uniform(0.1, 1.0, self.shape) if "float" in self.dtype else np.zeros(self.shape)
        return values.astype(self.dtype)


def listed(subject: Subject) -> list[Record]:
    found: list[Record] = json.loads(
        call(BUILD / "tuned", "tasks", subject.model, *subject.bindings, "--json")
    )
    return found


def written(subject: Subject, number: int, key: str, models: Path) -> Path:
    """The task as a .te file."""
    path = models / "tasks" / f"{key}.te"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(call(BUILD / "tuned", "tasks", subject.model, *subject.bindings, "--show", number))
    return path


def operands(file: Path) -> dict[str, list[Operand]]:
    """The inputs, outputs and consts of a .te file."""
    info = json.loads(call(BUILD / "tuned", "info", file, "--json"))
    found = {
        role: [Operand.of(value["name"], value["shape"], value["type"]) for value in info[role]]
        for role in ("inputs", "outputs")
    }
    consts = re.findall(r"^const (\w+): (\w+)(\[.*?\])", file.read_text(), re.MULTILINE)
    return found | {"consts": [Operand.of(name, json.loads(shape), kind) for name, kind, shape in consts]}


def extract(subject: Subject, number: int, models: Path) -> Subject:
    found = listed(subject)
    if not 0 <= number < len(found):
        raise BenchError(f"{subject.name} has the tasks 0 to {len(found) - 1}")
    name, key = found[number]["name"], found[number]["key"]
    return Subject(f"{subject.name} task {number} {name} {key[:8]}", written(subject, number, key, models))


def const_bindings(file: Path, folder: Path) -> list[str]:
    random = np.random.default_rng(1)
    bindings = []
    for operand in operands(file)["consts"]:
        np.save(folder / f"{operand.name}.npy", operand.made_up(random))
        bindings.append(f"--const={operand.name}={folder / operand.name}.npy")
    return bindings


def measure(job: Job, is_tuned: bool, rounds: int) -> Record:
    """The untuned library is the reference: no peer has this task."""
    libraries, report = job.build(is_tuned)
    random, found = np.random.default_rng(2), operands(job.model)
    inputs = {operand.name: operand.made_up(random) for operand in found["inputs"]}
    outputs = {operand.name: operand.made_up(random) for operand in found["outputs"]}
    with Session(libraries["untuned"], job.threads, inputs.values(), outputs.values()) as session:
        session.run()
    save_sample(job.sample, inputs, dict(zip(outputs, session.outputs, strict=True)))
    result = race_with_peak(job, {name: Entry("ours", path) for name, path in libraries.items()}, rounds)
    errors = {name: record["error"] for name, record in result["contestants"].items()}
    return result | {"kind": "task", "report": report, "errors": errors}
