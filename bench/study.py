"""Several jobs on one network, whose libraries race each other."""

import argparse
import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from contest import Entry, contest
from job import ROOT, BenchError, Job, Record, processor_folder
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

    def race(
        self, libraries: dict[str, Path], yardstick: str, peers: dict[str, Entry] | None = None
    ) -> dict[str, float]:
        """Each library's time over the yardstick's: the median over the rounds."""
        sample = self.job("race").sample
        reference = Reference(self.subject.model, self.subject.shapes, self.subject.inputs)
        save_sample(sample, *reference.sample(0))
        entries = {name: Entry("ours", library) for name, library in libraries.items()} | (peers or {})
        records = contest(entries, self.options.threads, sample, self.options.rounds)
        if "absent" in records[yardstick]:
            raise BenchError(f"{yardstick} {records[yardstick]['absent']}")
        theirs = records[yardstick]["times"]
        return {
            name: median(own / other for own, other in zip(record["times"], theirs, strict=True))
            for name, record in records.items()
        }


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
