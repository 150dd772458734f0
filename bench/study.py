"""Several jobs on one network, whose libraries race each other."""

import argparse
import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from heat import heat
from job import ROOT, Job, Record, processor_folder
from reference import Reference
from sample import save_sample
from subjects import Subject


def query(database: Path, sql: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(sql, values).fetchall()


@dataclass
class Study:
    subject: Subject
    options: argparse.Namespace

    @property
    def folder(self) -> Path:
        name = f"{self.subject.name} threads {self.options.threads}".replace(" ", "-")
        return processor_folder(self.options.folder) / "tuning" / name

    @property
    def seeds(self) -> range:
        return range(1, self.options.seeds + 1)

    def job(self, name: str) -> Job:
        folder = self.folder / name.replace(" ", "-")
        folder.mkdir(parents=True, exist_ok=True)
        return Job(self.subject.model, self.subject.bindings, self.options.threads, "native", folder)

    def about(self, subject: Subject) -> "Study":
        return replace(self, subject=subject)

    def sample(self) -> Path:
        path = self.job("race").sample
        save_sample(path, *Reference(self.subject.model, self.subject.shapes, self.subject.inputs).sample(0))
        return path

    def race(self, libraries: dict[str, Path], yardstick: str) -> dict[str, float]:
        """Each library's time over that of the one named."""
        times = heat(libraries, self.options.threads, self.sample(), self.options.rounds)
        return {name: own / times[yardstick] for name, own in times.items()}


def tune(
    job: Job, trials: int, seed: int, without: Iterable[str] = (), options: Iterable[str] = ()
) -> Record:
    """With the default search but for some parts. Returns its seconds and trials."""
    search = job.folder / "search.json"
    preset = json.loads((ROOT / "configs/search/default.json").read_text())
    search.write_text(json.dumps(preset | {"without": list(without)}))
    return job.tune(trials, "--seed", seed, "--search", search, *options)


def library_of(job: Job, database: Path | None, name: str = "tuned.so") -> Path:
    job.apply(name, *(["--db", database] if database else []))
    return job.folder / name
