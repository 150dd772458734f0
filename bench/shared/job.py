"""One model on one thread count: a folder with its database, its libraries and what was measured so far."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bench.shared.memory import TreeMemory
from bench.shared.programs import BUILD, BenchError, announce, call
from bench.shared.results import Record, load, processor_folder, store

SAMPLE_SECONDS = 0.2
DATABASE_NAME = "records.db"


def job_folder(root: Path, name: str, target: str, threads: int, is_untuned: bool = False) -> Path:
    """Where a model's job is kept. The benchmarks share it, so that one can reuse another's tuning."""
    words = f"{name} {Path(target).stem} threads {threads}{' untuned' * is_untuned}"
    return processor_folder(root) / words.replace(" ", "-")


@dataclass
class Job:
    model: Path
    bindings: list[str]
    threads: int
    target: str
    folder: Path

    @property
    def database(self) -> Path:
        return self.folder / DATABASE_NAME

    @property
    def result(self) -> Path:
        return self.folder / "result.json"

    @property
    def sample(self) -> Path:
        return self.folder / "sample.npz"

    @property
    def options(self) -> list[str]:
        return [*self.bindings, "--threads", str(self.threads), "--target", self.target]

    def tune(self, trials: int, *options: object) -> Record:
        """Tunes until the job has that many trials. Returns its seconds, peak memory, trials and failures.

        The time and memory are stored as it goes, so an interrupted job adds to them when it resumes.
        """
        path = self.folder / "tuning.json"
        record = {"seconds": 0.0, "peak_bytes": 0, "wanted": -1} | load(path)
        if record["wanted"] >= trials:
            return record

        command = announce(
            BUILD / "tuned", self.model, *self.options, "--db", self.database, "--trials", trials, *options
        )
        start = time.monotonic() - record["seconds"]
        with subprocess.Popen(command, stdout=sys.stderr) as process:
            memory = TreeMemory(process.pid)
            while process.returncode is None:
                record["peak_bytes"] = max(record["peak_bytes"], memory.sample_bytes())
                time.sleep(SAMPLE_SECONDS)
                process.poll()
                record["seconds"] = time.monotonic() - start
                store(path, record)
        if process.returncode:
            raise BenchError(f"tuned ended with status {process.returncode}")

        with closing(sqlite3.connect(self.database)) as database:
            query = "SELECT count(*), total(status != 'ok') FROM trials"
            record["trials"], record["failures"] = map(int, database.execute(query).fetchone())
        record["wanted"] = trials
        store(path, record)
        return record

    def apply(self, library: str, *options: object, model: Path | None = None) -> Record:
        """Builds a library and returns apply-best's report. It is untuned unless the options have --db."""
        output = ["-o", self.folder / library, "--json"]
        text = call(
            BUILD / "apply-best", model or self.model, *self.options, *output, *options, cwd=self.folder
        )
        report: Record = json.loads(text)
        return report

    def build(self, is_tuned: bool) -> tuple[dict[str, Path], Record]:
        """Builds the untuned library, and the tuned one if asked. The report is for the last one built."""
        libraries, report = {"untuned": self.folder / "untuned.so"}, self.apply("untuned.so")
        if is_tuned:
            libraries["tuned"], report = (
                self.folder / "tuned.so",
                self.apply("tuned.so", "--db", self.database),
            )
        return libraries, report
