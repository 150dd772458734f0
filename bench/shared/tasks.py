"""A network's tasks, each as a .te file that can be tuned and timed by itself."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.shared.catalog import Benchmark
from bench.shared.programs import BUILD, BenchError, call
from bench.shared.results import Record
from library import Array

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

    def random_values(self, random: np.random.Generator) -> Array:
        """Integers are zero, since they may be indices. Floats are positive, for roots and logarithms."""
        values = random.uniform(0.1, 1.0, self.shape) if "float" in self.dtype else np.zeros(self.shape)
        return values.astype(self.dtype)


def list_tasks(benchmark: Benchmark) -> list[Record]:
    found: list[Record] = json.loads(
        call(BUILD / "tuned", "tasks", benchmark.model, *benchmark.bindings, "--json")
    )
    return found


def task_file(benchmark: Benchmark, number: int, key: str, models: Path) -> Path:
    """The task as a .te file."""
    path = models / "tasks" / f"{key}.te"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            call(BUILD / "tuned", "tasks", benchmark.model, *benchmark.bindings, "--show", number)
        )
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


def extract(benchmark: Benchmark, number: int, models: Path) -> Benchmark:
    found = list_tasks(benchmark)
    if not 0 <= number < len(found):
        raise BenchError(f"{benchmark.name} has the tasks 0 to {len(found) - 1}")
    name, key = found[number]["name"], found[number]["key"]
    return Benchmark(
        f"{benchmark.name} task {number} {name} {key[:8]}", task_file(benchmark, number, key, models)
    )


def const_bindings(file: Path, folder: Path) -> list[str]:
    random = np.random.default_rng(1)
    bindings = []
    for operand in operands(file)["consts"]:
        np.save(folder / f"{operand.name}.npy", operand.random_values(random))
        bindings.append(f"--const={operand.name}={folder / operand.name}.npy")
    return bindings
