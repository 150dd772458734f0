"""Several tuning jobs on one network, whose libraries are compared with each other."""

import argparse
import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.search.paired_runs import relative_times
from bench.shared.catalog import Benchmark
from bench.shared.job import Job
from bench.shared.programs import ROOT
from bench.shared.reference import Reference
from bench.shared.results import Record, processor_folder
from bench.shared.sample import save_sample


def query(database: Path, sql: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(sql, values).fetchall()


@dataclass
class Study:
    benchmark: Benchmark
    options: argparse.Namespace

    @property
    def folder(self) -> Path:
        name = f"{self.benchmark.name} threads {self.options.threads}".replace(" ", "-")
        return processor_folder(self.options.folder) / "tuning" / name

    @property
    def seeds(self) -> range:
        return range(1, self.options.seeds + 1)

    def job(self, name: str) -> Job:
        folder = self.folder / name.replace(" ", "-")
        folder.mkdir(parents=True, exist_ok=True)
        return Job(self.benchmark.model, self.benchmark.bindings, self.options.threads, "native", folder)

    def for_model(self, benchmark: Benchmark) -> "Study":
        return replace(self, benchmark=benchmark)

    def sample(self) -> Path:
        path = self.job("sample").sample
        save_sample(
            path, *Reference(self.benchmark.model, self.benchmark.shapes, self.benchmark.inputs).sample(0)
        )
        return path

    def compare(self, libraries: dict[str, Path], baseline: str) -> dict[str, float]:
        """Each library's time over that of the one named."""
        times = relative_times(libraries, self.options.threads, self.sample(), self.options.rounds)
        return {name: own / times[baseline] for name, own in times.items()}


def tune(
    job: Job, trials: int, seed: int, without: Iterable[str] = (), options: Iterable[str] = ()
) -> Record:
    """Tunes with the default search, less the parts named in `without`. Returns the seconds and trials."""
    search = job.folder / "search.json"
    preset = json.loads((ROOT / "configs/search/default.json").read_text())
    search.write_text(json.dumps(preset | {"without": list(without)}))
    return job.tune(trials, "--seed", seed, "--search", search, *options)


def library_of(job: Job, database: Path | None, name: str = "tuned.so") -> Path:
    job.apply(name, *(["--db", database] if database else []))
    return job.folder / name
