"""One model on one thread count: a folder with its database, its libraries and what was measured so far."""

import json
import os
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory import TreeMemory

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
SAMPLE_SECONDS = 0.2
REASON_CHARACTERS = 160

Record = dict[str, Any]


class BenchError(Exception):
    pass


def load(path: Path) -> Record:
    record: Record = json.loads(path.read_text()) if path.exists() else {}
    return record


def store(path: Path, record: Record) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(record, indent=1))
    partial.replace(path)


def processor() -> str:
    rows = [line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines()]
    facts = {key.strip(): value.strip() for key, _, value in rows}
    numbers = f"family {facts.get('cpu family', '?')}, model {facts.get('model', '?')}"
    return f"{facts.get('model name', 'unknown processor')} ({numbers}), {len(os.sched_getaffinity(0))} cores"


def processor_folder(root: Path) -> Path:
    return root / re.sub(r"\W+", "-", processor()).lower()


def announce(*words: object) -> list[str]:
    command = [str(word) for word in words]
    print(f"$ {shlex.join(command)}", file=sys.stderr, flush=True)
    return command


def call(*words: object, cwd: Path | None = None) -> str:
    done = subprocess.run(announce(*words), cwd=cwd, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{words[0]} ended with status {done.returncode}")
    return done.stdout


def last_words(status: int, log: Path) -> str:
    """Why a program failed, in a line."""
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    lines = [line.strip() for line in log.read_text(errors="replace").splitlines() if line.strip()]
    # ncnn names the cause first, and then only says that it has no graph.
    causes = [line for line in lines if "not exists or registered" in line]
    return (causes or lines[-1:] or [f"status {status}"])[0][:REASON_CHARACTERS]


@dataclass
class Job:
    model: Path
    bindings: list[str]
    threads: int
    target: str
    folder: Path

    @property
    def database(self) -> Path:
        return self.folder / "records.db"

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
        """Does the trials that are left. Stores time and memory as it goes, in case it is interrupted."""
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
        """apply-best's report. The folder has no tuned.db, so without --db the library is untuned."""
        output = ["-o", self.folder / library, "--json"]
        text = call(
            BUILD / "apply-best", model or self.model, *self.options, *output, *options, cwd=self.folder
        )
        report: Record = json.loads(text)
        return report

    def build(self, is_tuned: bool) -> tuple[dict[str, Path], Record]:
        """The untuned library and perhaps the tuned one, with the last one's report."""
        libraries, report = {"untuned": self.folder / "untuned.so"}, self.apply("untuned.so")
        if is_tuned:
            libraries["tuned"], report = (
                self.folder / "tuned.so",
                self.apply("tuned.so", "--db", self.database),
            )
        return libraries, report
